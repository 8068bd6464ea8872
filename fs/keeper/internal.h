/* What the parts of the keeper share. */
#ifndef CARRELFS_KEEPER_INTERNAL_H
#define CARRELFS_KEEPER_INTERNAL_H

#include "carrelfs/keeper.h"
#include "carrelfs/server.h"

#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Both work in their view's folder, which is how `umount` finds it. */
#define KEEPER_NAME "carrelfs-keeper"
#define SERVER_NAME "carrelfs-server"

/* ---- record.c: mount.json in the view's folder, about its present or last mount ---- */

enum mount_phase { PHASE_SERVING, PHASE_SAVING, PHASE_ENDED };
struct mount_record {
    char dir[PATH_MAX];
    dev_t device;
    pid_t keeper_pid, server_pid;
    uint64_t restarts;
    enum mount_phase phase;
    char failure[1024];
};
/* A record that is missing or torn reads as zeros. */
void keeper_record_load(int folder_fd, struct mount_record *out);
void keeper_record_save(int folder_fd, const struct mount_record *record);

/* ---- point.c: mount points. None of these but the last sends the server a request. ---- */

struct mount_point {
    char path[PATH_MAX]; /* absolute, with no symlink */
    dev_t device;
    bool is_view; /* a carrelfs mount is on it */
};
int keeper_point_find(const char *dir, struct mount_point *out);
/* Mounts, and gives the descriptor that requests come from. */
int keeper_point_attach(const char *path, uid_t owner);
int keeper_point_detach(const char *path, bool even_if_busy);
bool keeper_point_is_dead(const struct mount_point *point);

/* ---- keeper.c ---- */

/* What a new keeper tells the process that started it. */
struct keeper_report {
    int result;
    pid_t pid;
    char message[2048];
};
/* The keeper's whole life; gives its exit status. It holds the view's lock through `lock_fd`. */
int keeper_main(const struct cfs_store *store, const struct cfs_mount_options *options,
                const char *path, int lock_fd, int report_fd);

/* ---- dedup.c ---- */

/* Takes one message from a server, which is not trusted, and does what it asks. Gives its kind, or
 * 0 if there will be no more. It is `paced` while an agent could be timing it. */
int keeper_answer(const struct cfs_store *store, int refs_fd, int server_fd, bool paced);

/* ---- packs.c, control.c ---- */

/* Opens the packs of the view's base, and leaves them open. */
void keeper_pin_packs(const struct cfs_store *store, const char *name);
int keeper_control_listen(int folder_fd);

#endif
