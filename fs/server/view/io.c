/* The real clock and system calls, and the default options. */
#include "internal.h"

static int system_openat(int dirfd, const char *name, int flags, mode_t mode)
{
    return openat(dirfd, name, flags, mode);
}

const struct cfs_io cfs_system_io = {
    .now = cfs_now,
    .openat = system_openat,
    .pwrite = pwrite,
    .ftruncate = ftruncate,
    .fallocate = fallocate,
    .fsync = fsync,
    .unlinkat = unlinkat,
};

struct cfs_view_options cfs_view_options(const struct cfs_config *config)
{
    struct cfs_config defaults;
    if (!config) {
        cfs_config_defaults(&defaults);
        config = &defaults;
    }
    return (struct cfs_view_options){
        .mode = CFS_VIEW_WRITE,
        .uid = geteuid(),
        .gid = getegid(),
        .limits = {config->quota, config->max_files, config->max_file_size},
        .seal_delay = (int64_t)config->seal_delay_ms * CFS_MILLISECOND,
        .audit_size = config->audit_size,
        .io = &cfs_system_io,
    };
}
