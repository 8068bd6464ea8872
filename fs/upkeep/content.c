/* Finding content, for both gc and fsck. */
#include "upkeep/internal.h"

int upkeep_open_refs(const struct cfs_store *store, const char *view)
{
    cfs_autoclose int folder = cfs_views_folder(store, view);
    return folder < 0 ? folder : cfs_open_dir(folder, CFS_VIEW_REFS);
}

int upkeep_list_blobs(const struct cfs_store *store, struct cfs_buf *out)
{
    cfs_autostrings struct cfs_strings folders = {0};
    CFS_TRY(cfs_list_dir(store->fd, CFS_DIR_BLOBS, &folders));
    for (size_t i = 0; i < folders.count; i++) {
        cfs_autofree char *path = cfs_format(CFS_DIR_BLOBS "/%s", folders.items[i]);
        cfs_autofree struct cfs_digest *digests = NULL;
        size_t count = 0;
        int rc = cfs_list_digests(store->fd, path, &digests, &count);
        if (rc < 0 && rc != -ENOTDIR)
            return rc;
        cfs_buf_add(out, digests, count * sizeof *digests);
    }
    return 0;
}
