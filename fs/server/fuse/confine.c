/* Confining the server, so that an agent that took it over would gain only its own view. */
#include "internal.h"

int cfs_confine(const struct cfs_store *store, const char *name)
{
    struct cfs_path refs = cfs_view_path(name, CFS_VIEW_REFS);
    struct cfs_path state = cfs_view_path(name, CFS_VIEW_STATE);
    struct cfs_path next_state = cfs_view_path(name, CFS_VIEW_NEXT_STATE);
    struct cfs_path audit = cfs_audit_path(name);
    const struct cfs_allowed_path paths[] = {
        {store->fd, CFS_DIR_PACKS, CFS_ACCESS_READ},
        {store->fd, CFS_DIR_REVOKED, CFS_ACCESS_READ},
        {store->fd, refs.text, CFS_ACCESS_READ},
        {store->fd, state.text, CFS_ACCESS_FILES},
        {store->fd, next_state.text, CFS_ACCESS_FILES, .optional = true},
        {store->fd, audit.text, CFS_ACCESS_FILES, .optional = true},
    };
    return cfs_confine_process(&(struct cfs_confinement){paths, CFS_COUNT(paths)});
}
