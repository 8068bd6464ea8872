/* The views of a store, as folders: making, locking, listing and removing them.
 *
 * A view's name is its principal. A scratch view, for the operator's own passing use, has a name
 * that starts with '+', which no principal can; it keeps no audit log. */
#ifndef CARRELFS_VIEW_ADMIN_H
#define CARRELFS_VIEW_ADMIN_H

#include "carrelfs/view.h"

struct cfs_text cfs_views_scratch_name(void);
bool cfs_views_is_scratch(const char *name);

/* Sorted. Scratch views are left out unless `scratch`. */
int cfs_views_list(const struct cfs_store *store, bool scratch, struct cfs_strings *out);
/* Opens views/<name>/, after checking the name. */
int cfs_views_folder(const struct cfs_store *store, const char *name);

/* Makes the view on `base` (NULL: the current one) if it is missing. A view that exists keeps its
 * base, and it is -EEXIST to ask for another. */
int cfs_views_ensure(const struct cfs_store *store, const char *name,
                     const struct cfs_digest *base);

/* Gives a descriptor that holds the view's lock until it and its copies are closed. Waits for
 * another command, but is -EBUSY if the view is mounted. `mounting` marks it as mounted. */
int cfs_views_lock(const struct cfs_store *store, const char *name, bool mounting);

struct cfs_view_info {
    struct cfs_digest base;
    int64_t created, last_used;
    bool mounted;
    bool logged;                   /* its audit log has begun */
    struct cfs_view_status status; /* as last saved; cfs_mount_status() has it live */
};
/* Costs the same for any size of view. -ENOENT if there is no such view. */
int cfs_views_info(const struct cfs_store *store, const char *name, struct cfs_view_info *out);
/* The views, scratch ones too, that are on a base. */
int cfs_views_on_base(const struct cfs_store *store, const struct cfs_digest *base,
                      struct cfs_strings *out);

json_t *cfs_view_status_to_json(const struct cfs_view_status *status);
void cfs_view_status_from_json(const json_t *json, struct cfs_view_status *out);

/* These take the view's lock, so they are -EBUSY while it is mounted. None touches its audit log,
 * and each is all or nothing. */
int cfs_views_remove(const struct cfs_store *store, const char *name);
/* Drops all that the view changed, and puts it on the current base. */
int cfs_views_reset(const struct cfs_store *store, const char *name);
/* Puts it on the current base and keeps its changes. */
int cfs_views_rebase(const struct cfs_store *store, const char *name);

/* Says that references were taken out of the view's refs/. At its next refresh or opening, the
 * view removes the files that had them. */
int cfs_views_mark_lost(const struct cfs_store *store, const char *name);

#endif
