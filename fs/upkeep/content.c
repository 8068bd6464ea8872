/* Finding and copying content, for both gc and fsck. */
#include "upkeep/internal.h"

int upkeep_open_refs(const struct cfs_store *store, const char *view)
{
    cfs_autoclose int folder = cfs_views_folder(store, view);
    return folder < 0 ? folder : cfs_open_dir(folder, "refs");
}

int upkeep_list_blobs(const struct cfs_store *store, struct cfs_buf *out)
{
    cfs_autostrings struct cfs_strings folders = {0};
    CFS_TRY(cfs_list_dir(store->fd, "blobs", &folders));
    for (size_t i = 0; i < folders.count; i++) {
        cfs_autofree char *path = cfs_format("blobs/%s", folders.items[i]);
        cfs_autofree struct cfs_digest *digests = NULL;
        size_t count = 0;
        int rc = cfs_list_digests(store->fd, path, &digests, &count);
        if (rc < 0 && rc != -ENOTDIR)
            return rc;
        cfs_buf_add(out, digests, count * sizeof *digests);
    }
    return 0;
}

int upkeep_export(const struct cfs_store *store, int refs_fd, const struct cfs_content *content)
{
    cfs_autoclose int fd = openat(store->fd, "tmp", O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
    if (fd < 0)
        return cfs_fail_errno("cannot make a file in %s/tmp", store->path);
    cfs_auto(cfs_reader) reader = NULL;
    CFS_TRY(cfs_reader_new(store, refs_fd, &reader));
    CFS_TRY(cfs_reader_export(reader, content, fd));
    return cfs_steal_fd(&fd);
}

int upkeep_adopt(const struct cfs_store *store, int refs_fd, const struct cfs_content *content,
                 int fd)
{
    struct cfs_offer offer = {.content = *content, .source = {.fd = fd, .size = content->size}};
    cfs_blobs_replace(store, refs_fd, &offer, 1);
    return offer.result;
}
