/* The locks among the operator's commands and the keepers. */
#include "common/store/internal.h"

#include <fcntl.h>
#include <sys/file.h>

int cfs_store_lock(const struct cfs_store *store, const char *name, bool exclusive)
{
    cfs_autofree char *path = cfs_format(CFS_DIR_LOCKS "/%s", name);
    cfs_autoclose int fd = openat(store->fd, path, O_RDONLY | O_CREAT | O_CLOEXEC, 0600);
    /* A read-only store can still be checked. No one has ever taken this lock in it. */
    if (fd < 0 && errno == EROFS)
        return cfs_open_dir(store->fd, ".");
    if (fd < 0 && errno == ENOENT)
        return cfs_fail(-ENOENT,
                        "the folder %s/locks is missing; 'carrelfs fsck --repair' makes it",
                        store->path);
    if (fd < 0 || cfs_flock(fd, exclusive ? LOCK_EX : LOCK_SH) < 0)
        return cfs_fail_errno("cannot lock %s/%s", store->path, path);
    return cfs_steal_fd(&fd);
}

bool cfs_store_is_locked(const struct cfs_store *store, const char *name)
{
    cfs_autofree char *path = cfs_format(CFS_DIR_LOCKS "/%s", name);
    cfs_autoclose int fd = openat(store->fd, path, O_RDONLY | O_CLOEXEC);
    return fd >= 0 && cfs_flock(fd, LOCK_EX | LOCK_NB) < 0;
}
