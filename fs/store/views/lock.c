/* A view's lock, which lets one mount or one command change the view at a time. */
#include "internal.h"

#include "carrelfs/common/layout.h"
#include "keeper/shared/shared.h"

#define RETRY_US 10000
/* Bytes of the lock file. */
enum { LOCK_IN_USE, LOCK_MOUNTED };

static int lock_byte(int fd, int command, short type, off_t byte)
{
    struct flock lock = {.l_type = type, .l_whence = SEEK_SET, .l_start = byte, .l_len = 1};
    if (fcntl(fd, command, &lock) < 0)
        return cfs_errno();
    return command == F_OFD_GETLK && lock.l_type != F_UNLCK;
}

/* The lock file says so from before the keeper starts, and for a mount of an earlier release. */
static bool is_mounted(int folder_fd, int lock_fd)
{
    return lock_byte(lock_fd, F_OFD_GETLK, F_WRLCK, LOCK_MOUNTED) > 0 ||
           keeper_folder_use(folder_fd) != FOLDER_UNMOUNTED;
}

void views_read_locks(int folder_fd, struct cfs_view_info *info)
{
    cfs_autoclose int lock = openat(folder_fd, CFS_VIEW_LOCK, O_RDONLY | O_CLOEXEC);
    info->mounted = is_mounted(folder_fd, lock);
    info->keeper_died = keeper_folder_use(folder_fd) == FOLDER_KEEPER_DIED;
}

/* Gives 1 if it has the lock, and 0 to try again. */
static int try_lock(const struct cfs_store *store, const char *name, int folder, int fd)
{
    int rc = lock_byte(fd, F_OFD_SETLK, F_WRLCK, LOCK_IN_USE);
    if (is_mounted(folder, fd))
        return cfs_fail(-EBUSY,
                        "the view of %s is mounted; 'carrelfs view show %s' says where, "
                        "and 'carrelfs umount' unmounts it",
                        name, name);
    if (rc == -EAGAIN || rc == -EACCES) {
        (void)usleep(RETRY_US);
        return 0;
    }
    if (rc < 0)
        return cfs_fail(rc, "cannot lock the view of %s: %s", name, strerror(-rc));
    /* It may have been removed or reset since the file was opened. */
    struct stat locked;
    struct stat present;
    return fstat(fd, &locked) == 0 &&
           fstatat(store->fd, cfs_view_path(name, CFS_VIEW_LOCK).text, &present, 0) == 0 &&
           locked.st_ino == present.st_ino;
}

int views_finish_rebase(int folder_fd)
{
    if (!cfs_view_rebase_is_pending(folder_fd))
        return 0;
    int rc = faccessat(folder_fd, CFS_VIEW_NEXT_STATE, F_OK, 0);
    if (rc == 0) {
        CFS_TRY(cfs_remove_tree(folder_fd, CFS_VIEW_STATE));
        rc = renameat(folder_fd, CFS_VIEW_NEXT_STATE, folder_fd, CFS_VIEW_STATE);
    } else if (errno == ENOENT) {
        rc = 0;
    }
    if (rc < 0 || fsync(folder_fd) < 0 ||
        renameat(folder_fd, CFS_VIEW_NEXT_IDENTITY, folder_fd, CFS_VIEW_IDENTITY) < 0 ||
        fsync(folder_fd) < 0)
        return cfs_fail_errno("cannot put the view's new state in place");
    return 0;
}

int cfs_views_lock(const struct cfs_store *store, const char *name, bool mounting)
{
    for (;;) {
        cfs_autoclose int folder = cfs_views_folder(store, name);
        CFS_TRY(folder);
        cfs_autoclose int fd = openat(folder, CFS_VIEW_LOCK, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
        if (fd < 0)
            return cfs_fail_errno("cannot lock the view of %s", name);
        int rc = try_lock(store, name, folder, fd);
        CFS_TRY(rc);
        if (rc == 0)
            continue;
        CFS_TRY(views_finish_rebase(folder));
        if (mounting && lock_byte(fd, F_OFD_SETLK, F_WRLCK, LOCK_MOUNTED) < 0)
            return cfs_fail_errno("cannot lock the view of %s", name);
        return cfs_steal_fd(&fd);
    }
}
