/* What a view is charged. It follows from sizes and counts alone, never from what is stored, so
 * sealing and deduplication cannot show in statfs or in an error. */
#include "internal.h"

size_t view_metadata(const struct node *node)
{
    return extra_size(node, EXTRA_XATTRS) + extra_size(node, EXTRA_TARGET);
}

static struct charge charge_for(const struct attrs *attrs, size_t metadata)
{
    struct charge charge = {.bytes = metadata, .metadata = metadata};
    if (!S_ISDIR(attrs->mode) && attrs->nlink > 1)
        charge.files = attrs->nlink - 1;
    if (attrs->origin != CFS_ORIGIN_SELF)
        return charge;
    charge.files++;
    if (!S_ISLNK(attrs->mode))
        charge.bytes += blocks_in(attrs->size) * CFS_BLOCK;
    if (S_ISREG(attrs->mode))
        charge.logical = attrs->size;
    return charge;
}

void view_account(struct cfs_view *view, const struct node *node, bool add)
{
    struct charge charge = charge_for(&node->attrs, view_metadata(node));
    struct charge *total = node->attrs.nlink ? &view->linked : &view->unlinked;
    uint64_t sign = add ? 1 : UINT64_MAX;
    total->bytes += sign * charge.bytes;
    total->files += sign * charge.files;
    total->metadata += sign * charge.metadata;
    total->logical += sign * charge.logical;
}

static bool exceeds(uint64_t total, uint64_t before, uint64_t after, uint64_t limit)
{
    return after > before && (total > limit || after - before > limit - total);
}

/* Unlinked files are credited at once, because the kernel says only later that they are closed.
 * They have an allowance of their own, as large as the limits; past it, nothing may grow. */
int view_admit(const struct cfs_view *view, const struct node *node, const struct attrs *attrs,
               size_t metadata)
{
    const struct cfs_limits *limits = &view->options.limits;
    struct charge before =
        node ? charge_for(&node->attrs, view_metadata(node)) : (struct charge){0};
    struct charge after = charge_for(attrs, metadata);
    const struct charge *total = attrs->nlink ? &view->linked : &view->unlinked;
    if (exceeds(total->bytes, before.bytes, after.bytes, limits->quota) ||
        exceeds(total->files, before.files, after.files, limits->max_files) ||
        exceeds(total->metadata, before.metadata, after.metadata, CFS_METADATA_MAX))
        return -EDQUOT;
    bool grows = after.bytes > before.bytes || after.files > before.files;
    bool hoards = view->unlinked.bytes > limits->quota ||
                  view->unlinked.files > limits->max_files ||
                  view->unlinked.metadata > CFS_METADATA_MAX;
    return grows && hoards ? -EDQUOT : 0;
}

int cfs_view_statfs(struct cfs_view *view, struct statvfs *out)
{
    VIEW_GUARD(view_lock(view));
    const struct cfs_limits *limits = &view->options.limits;
    uint64_t free_blocks = (limits->quota - CFS_MIN(view->linked.bytes, limits->quota)) / CFS_BLOCK;
    uint64_t free_files = limits->max_files - CFS_MIN(view->linked.files, limits->max_files);
    *out = (struct statvfs){.f_bsize = CFS_BLOCK,
                            .f_frsize = CFS_BLOCK,
                            .f_blocks = limits->quota / CFS_BLOCK,
                            .f_bfree = free_blocks,
                            .f_bavail = free_blocks,
                            .f_files = limits->max_files,
                            .f_ffree = free_files,
                            .f_favail = free_files,
                            .f_namemax = CFS_NAME_MAX};
    return 0;
}
