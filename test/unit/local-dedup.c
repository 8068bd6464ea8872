#include "local-dedup.h"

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
