/* Operations on a directory, by system calls that follow no symlink. */
#include "actor.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/xattr.h>
#include <unistd.h>

#define XATTR_ROOM 4096

static int result(long rc)
{
    return rc < 0 ? cfs_errno() : (int)rc;
}

static int open_parent(struct actor *actor, const char *path, const char **name)
{
    cfs_autoclose int dir = dup(actor->root);
    path += *path == '/';
    for (const char *slash; (slash = strchr(path, '/')); path = slash + 1) {
        cfs_autofree char *part = cfs_memdup(path, (size_t)(slash - path));
        cfs_autoclose int above = dir;
        dir = openat(above, part, O_PATH | O_DIRECTORY | O_NOFOLLOW);
        if (dir < 0)
            return cfs_errno();
    }
    *name = *path ? path : ".";
    return cfs_steal_fd(&dir);
}

static int64_t find(struct actor *actor, const char *path)
{
    const char *name = NULL;
    cfs_autoclose int dir = open_parent(actor, path, &name);
    struct stat file;
    CFS_TRY(dir < 0 ? dir : result(fstatat(dir, name, &file, AT_SYMLINK_NOFOLLOW)));
    int flags = S_ISDIR(file.st_mode) ? O_RDONLY : O_PATH;
    return result(openat(dir, name, O_NOFOLLOW | (S_ISREG(file.st_mode) ? O_RDWR : flags)));
}

static void release(struct actor *actor, int64_t file)
{
    (void)actor;
    (void)close((int)file);
}

static int change_name(struct actor *actor, const struct op *op)
{
    const char *name = NULL;
    const char *other = NULL;
    cfs_autoclose int dir = open_parent(actor, op->path, &name);
    CFS_TRY(dir);
    cfs_autoclose int fd = -1;
    switch (op->kind) {
    case OP_CREATE:
        fd = result(openat(dir, name, O_WRONLY | O_CREAT | O_EXCL, op_mode(op)));
        return CFS_MIN(fd, 0);
    case OP_MKDIR:
        return result(mkdirat(dir, name, op_mode(op)));
    case OP_SYMLINK:
        return result(symlinkat(op->other, dir, name));
    case OP_FIFO:
        return result(mkfifoat(dir, name, op_mode(op)));
    case OP_UNLINK:
    case OP_RMDIR:
        return result(unlinkat(dir, name, op->kind == OP_RMDIR ? AT_REMOVEDIR : 0));
    default:
        CFS_TRY(fd = open_parent(actor, op->other, &other));
        return result(op->kind == OP_LINK ? linkat(dir, name, fd, other, 0)
                                          : renameat2(dir, name, fd, other, op_rename_flags(op)));
    }
}

static int change_file(struct actor *actor, int64_t file, const struct op *op)
{
    (void)actor;
    int fd = (int)file;
    struct timespec time = {(time_t)op->offset, (long)op->size};
    switch (op->kind) {
    case OP_CHMOD:
        return result(fchmod(fd, op_mode(op)));
    case OP_UTIME:
        return result(futimens(fd, (struct timespec[]){time, time}));
    case OP_TRUNCATE:
        return result(ftruncate(fd, (off_t)op->offset));
    case OP_SETXATTR:
        return result(fsetxattr(fd, op_xattr_name(op), op_data(op->variant), op->variant,
                                op_xattr_flags(op)));
    case OP_REMOVEXATTR:
        return result(fremovexattr(fd, op_xattr_name(op)));
    case OP_WRITE:
        return result(pwrite(fd, op_data(op->variant), op->size, (off_t)op->offset));
    case OP_FALLOCATE:
        return result(fallocate(fd, op_fallocate_mode(op), (off_t)op->offset, (off_t)op->size));
    default:
        return result(fsync(fd));
    }
}

/* Past the kernel's cache, so that a mount's server is really asked. */
static int stat_file(struct actor *actor, int64_t file, struct stat *out)
{
    (void)actor;
    struct statx fresh;
    CFS_TRY(result(
        statx((int)file, "", AT_EMPTY_PATH | AT_STATX_FORCE_SYNC, STATX_BASIC_STATS, &fresh)));
    return result(fstat((int)file, out));
}

static int stat_tree(struct actor *actor, struct statvfs *out)
{
    return result(fstatvfs(actor->root, out));
}

static ssize_t read_file(struct actor *actor, int64_t file, uint64_t offset, size_t size, void *out)
{
    (void)actor;
    ssize_t count = readlinkat((int)file, "", out, size);
    if (count >= 0)
        return count;
    (void)posix_fadvise((int)file, 0, 0, POSIX_FADV_DONTNEED);
    return cfs_pread_all((int)file, out, size, offset);
}

static int list(struct actor *actor, int64_t file, struct cfs_strings *out)
{
    (void)actor;
    cfs_autodir DIR *dir = fdopendir(openat((int)file, ".", O_RDONLY));
    if (!dir)
        return cfs_errno();
    for (const struct dirent *entry; (entry = readdir(dir));)
        cfs_strings_add(out, entry->d_name);
    return 0;
}

static int xattr(struct actor *actor, int64_t file, const char *name, struct cfs_buf *out)
{
    (void)actor;
    char value[XATTR_ROOM];
    int size = result(name ? fgetxattr((int)file, name, value, sizeof value)
                           : flistxattr((int)file, value, sizeof value));
    CFS_TRY(size);
    cfs_buf_add(out, value, (size_t)size);
    return 0;
}

struct actor actor_on_dir(const char *path, enum detail detail)
{
    static const struct backend BACKEND = {change_name, find,      release, change_file, stat_file,
                                           stat_tree,   read_file, list,    xattr};
    (void)umask(0);
    int root = cfs_open_dir(AT_FDCWD, path);
    if (root < 0)
        abort();
    return (struct actor){&BACKEND, detail, .root = root};
}
