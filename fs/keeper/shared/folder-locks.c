/* How a command sees that a view is mounted. The view's lock file would do, but someone may delete
 * it, so a mount also locks bytes of the folder itself. A folder cannot be opened for writing, so
 * these are read locks: each side takes its own, and then looks for another's. */
#include "shared.h"

/* The keeper and its server hold the first, and the keeper alone the second. */
enum { BYTE_MOUNTED, BYTE_KEEPER };

static bool is_held(int fd, off_t byte)
{
    struct flock lock = {.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = byte, .l_len = 1};
    return fcntl(fd, F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
}

static int hold(int folder_fd, off_t byte)
{
    cfs_autoclose int fd = cfs_open_dir(folder_fd, ".");
    CFS_TRY(fd);
    struct flock lock = {.l_type = F_RDLCK, .l_whence = SEEK_SET, .l_start = byte, .l_len = 1};
    if (fcntl(fd, F_OFD_SETLK, &lock) < 0)
        return cfs_fail_errno("cannot lock the view's folder");
    if (is_held(fd, byte))
        return cfs_fail(-EBUSY, "the view is already mounted; a view has one mount at a time");
    return cfs_steal_fd(&fd);
}

int keeper_folder_lock(int folder_fd, int *keeper_fd, int *mounted_fd)
{
    CFS_TRY(*keeper_fd = hold(folder_fd, BYTE_KEEPER));
    CFS_TRY(*mounted_fd = hold(folder_fd, BYTE_MOUNTED));
    return 0;
}

enum folder_use keeper_folder_use(int folder_fd)
{
    /* The keeper's byte is looked at on both sides, in case a mount starts or ends in between. */
    bool had_keeper = is_held(folder_fd, BYTE_KEEPER);
    if (!is_held(folder_fd, BYTE_MOUNTED))
        return FOLDER_UNMOUNTED;
    return had_keeper || is_held(folder_fd, BYTE_KEEPER) ? FOLDER_MOUNTED : FOLDER_KEEPER_DIED;
}
