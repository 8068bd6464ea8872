/* Confining the server, so that an agent that took it over would gain only its own view. */
#include "internal.h"

#include "carrelfs/confine.h"

int cfs_confine(const struct cfs_store *store, const char *name)
{
    cfs_autofree char *state = cfs_format("views/%s/state", name);
    cfs_autofree char *refs = cfs_format("views/%s/refs", name);
    cfs_autofree char *audit = cfs_format("audit/%s", name);
    const struct cfs_allowed_path paths[] = {
        {store->fd, "packs", CFS_ACCESS_READ},
        {store->fd, "revoked", CFS_ACCESS_READ},
        {store->fd, refs, CFS_ACCESS_READ},
        {store->fd, state, CFS_ACCESS_FILES},
        {store->fd, audit, CFS_ACCESS_FILES, .optional = cfs_views_is_scratch(name)},
    };
    return cfs_confine_process(&(struct cfs_confinement){paths, CFS_COUNT(paths)});
}
