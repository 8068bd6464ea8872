#include "local-view.h"

#include <string.h>

static void adopt_here(void *context, const struct cfs_store *store, int refs_fd,
                       struct cfs_offer *offers, size_t count)
{
    (void)context;
    (void)cfs_blobs_adopt(store, refs_fd, offers, count);
}

static int release_here(void *context, const struct cfs_store *store, int refs_fd,
                        const struct cfs_digest *digests, size_t count)
{
    (void)context;
    return cfs_blobs_release_paced(store, refs_fd, digests, count, false);
}

const struct cfs_dedup local_dedup = {adopt_here, release_here};

int local_view_open(const struct cfs_store *store, const char *name,
                    const struct cfs_view_options *options, struct cfs_view **out)
{
    cfs_auto(cfs_view) view = NULL;
    CFS_TRY(cfs_view_prepare(store, name, NULL, options, &view));
    CFS_TRY(cfs_view_load(view));
    *out = cfs_steal(view);
    return 0;
}

struct copy {
    void *to;
    size_t size;
};

static void copy_out(void *context, const void *data, size_t size)
{
    struct copy *copy = context;
    copy->size = size;
    if (size)
        memcpy(copy->to, data, size);
}

ssize_t local_view_read(struct cfs_view *view, uint64_t node, uint64_t offset, size_t size,
                        void *out)
{
    struct copy copy = {out, 0};
    CFS_TRY(cfs_view_deliver(view, node, offset, size, copy_out, &copy));
    return (ssize_t)copy.size;
}
