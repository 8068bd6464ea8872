/* A rig: a sender's folder and a receiver's, set up and stocked for one run of one probe. */
#ifndef CARRELFS_DRILL_RIG_H
#define CARRELFS_DRILL_RIG_H

#include "drill/probe.h"

enum { DRILL_FROM, DRILL_TO, DRILL_SIDES };

/* Closing a rig undoes as much as was done, so it follows a failed opening too. */
struct drill_rig {
    const struct drill_probe *probe;
    const struct cfs_drill_options *options;
    struct drill_end ends[DRILL_SIDES];
    char *paths[DRILL_SIDES];
    struct cfs_tmpdir *scratch;
    struct drill_views *views;
    struct drill_launches *launches;
    int (*undo)(struct drill_rig *rig);
};

/* In two of the operator's directories, which may be the same; or if they are NULL, as `setup` in a
 * temporary folder of the store. `rig` has only its probe and options. */
int drill_rig_open(struct drill_rig *rig, enum drill_setup setup, const char *from, const char *to);
int drill_rig_close(struct drill_rig *rig);

/* Sends `token` across an open rig. */
int drill_transmit(struct drill_rig *rig, const bool *token, size_t size, bool *received,
                   struct cfs_drill_score *score);

/* ---- Between the kinds of rig ---- */

int drill_rig_views(struct drill_rig *rig, enum drill_setup setup);
/* Makes the base of its views cold again, and reopens the ends' folders. */
int drill_rig_chill(struct drill_rig *rig);
/* Seals and deduplicates now what a side wrote, if it is one of the drill's views. */
int drill_rig_settle(const struct drill_rig *rig, int side);
int drill_rig_launches(struct drill_rig *rig, enum drill_setup setup);
int drill_rig_open_dirs(struct drill_rig *rig);
void drill_rig_close_dirs(struct drill_rig *rig);
/* -EINTR once the drill has been told to stop. */
int drill_check_stop(const struct cfs_drill_options *options);

/* An ext4 filesystem of the drill's own, on a loop device that reads its file directly. Mounting
 * it again empties its caches, and no one else's. */
struct drill_image;
int drill_image_new(const char *file, const char *dir, struct drill_image **out);
int drill_image_remount(struct drill_image *image);
int drill_image_free(struct drill_image *image);

#endif
