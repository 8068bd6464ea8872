/* For a test that opens a view in its own process, and so has no keeper to deduplicate for it. */
#ifndef CARRELFS_TEST_LOCAL_VIEW_H
#define CARRELFS_TEST_LOCAL_VIEW_H

#include "carrelfs/common/view.h"

extern const struct cfs_dedup local_dedup;

/* cfs_view_prepare() and cfs_view_load(), with no confinement between them. */
int local_view_open(const struct cfs_store *store, const char *name,
                    const struct cfs_view_options *options, struct cfs_view **out);
/* cfs_view_deliver() into a buffer. Gives the count. */
ssize_t local_view_read(struct cfs_view *view, uint64_t node, uint64_t offset, size_t size,
                        void *out);

#endif
