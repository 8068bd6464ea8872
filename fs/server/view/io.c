/* The real clock and system calls. */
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
