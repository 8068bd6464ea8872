/* A view's folder, views/<name>/, as every program reads it. The server writes only under state/.
 * docs/formats.md describes the files.
 *
 * A view's name is its principal. A scratch view, for the operator's own passing use, has a name
 * that starts with '+', which no principal can; it keeps no audit log. */
#ifndef CARRELFS_COMMON_VIEW_FOLDER_H
#define CARRELFS_COMMON_VIEW_FOLDER_H

#include "carrelfs/common/paths.h"
#include "carrelfs/common/view.h"

struct cfs_text cfs_views_scratch_name(void);
bool cfs_views_is_scratch(const char *name);
int cfs_views_check_name(const char *name);
/* Opens views/<name>/, after checking the name. */
int cfs_views_folder(const struct cfs_store *store, const char *name);

/* view.json. Only the operator's commands write it. */
struct cfs_view_identity {
    struct cfs_digest base;
    int64_t created;
    uint64_t salt; /* of the checksums, so that file content cannot pose as a record */
};
/* If a rebase is committed but its files are not all in place, this gives the new identity. */
int cfs_view_identity_load(int folder_fd, struct cfs_view_identity *out);
/* Whether that is so. Taking the view's lock puts the files in place. */
bool cfs_view_rebase_is_pending(int folder_fd);

json_t *cfs_view_status_to_json(const struct cfs_view_status *status);
void cfs_view_status_from_json(const json_t *json, struct cfs_view_status *out);
/* The most that a server's status may take as JSON, on its socket or saved in status.json. */
#define CFS_STATUS_MAX 8192
/* Reads the status that a server last saved, and gives the time of that, or 0 if there is none.
 * A file that is damaged or too large counts as none. */
int64_t cfs_view_status_load(int state_fd, struct cfs_view_status *out);

#endif
