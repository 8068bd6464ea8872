/* Whole reads and writes, atomic replacement, and folders. */
#include "carrelfs/common/util.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <sodium.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#define READ_STEP (16 * CFS_KIB)
#define NO_OFFSET UINT64_MAX

int cfs_pwrite_all(int fd, const void *data, size_t size, uint64_t offset)
{
    for (size_t done = 0; done < size;) {
        const char *from = (const char *)data + done;
        ssize_t count = offset == NO_OFFSET ? write(fd, from, size - done)
                                            : pwrite(fd, from, size - done, (off_t)(offset + done));
        if (count < 0 && errno == EINTR)
            continue;
        if (count <= 0)
            return count < 0 ? cfs_errno() : -(errno = EIO);
        done += (size_t)count;
    }
    return 0;
}

int cfs_write_all(int fd, const void *data, size_t size)
{
    return cfs_pwrite_all(fd, data, size, NO_OFFSET);
}

ssize_t cfs_pread_all(int fd, void *data, size_t size, uint64_t offset)
{
    size_t done = 0;
    while (done < size) {
        char *to = (char *)data + done;
        ssize_t count = offset == NO_OFFSET ? read(fd, to, size - done)
                                            : pread(fd, to, size - done, (off_t)(offset + done));
        if (count < 0 && errno == EINTR)
            continue;
        if (count < 0)
            return cfs_errno();
        if (count == 0)
            break;
        done += (size_t)count;
    }
    return (ssize_t)done;
}

ssize_t cfs_read_all(int fd, void *data, size_t size)
{
    return cfs_pread_all(fd, data, size, NO_OFFSET);
}

int cfs_read_file(int dirfd, const char *name, size_t limit, struct cfs_buf *out)
{
    cfs_autoclose int fd = openat(dirfd, name, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    if (fd < 0)
        return cfs_fail_errno("cannot open %s", name);
    char piece[READ_STEP];
    for (size_t total = 0;;) {
        ssize_t count = cfs_read_all(fd, piece, sizeof piece);
        if (count < 0)
            return cfs_fail_errno("cannot read %s", name);
        total += (size_t)count;
        if (total > limit)
            return cfs_fail(-EFBIG, "%s is larger than %s", name, cfs_size_text(limit).text);
        cfs_buf_add(out, piece, (size_t)count);
        if ((size_t)count < sizeof piece)
            return 0;
    }
}

int cfs_replace_file(int dirfd, const char *name, const void *data, size_t size)
{
    const char *slash = strrchr(name, '/');
    cfs_autofree char *folder =
        slash ? cfs_memdup(name, (size_t)(slash + 1 - name)) : cfs_strdup(".");
    cfs_autoclose int parent = cfs_open_dir(dirfd, folder);
    CFS_TRY(parent);
    struct cfs_text temporary = cfs_random_name(".tmp-");
    cfs_autoclose int fd =
        openat(parent, temporary.text, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0)
        return cfs_fail_errno("cannot write %s", name);
    if (cfs_write_all(fd, data, size) < 0 || fsync(fd) < 0 ||
        renameat(parent, temporary.text, parent, slash ? slash + 1 : name) < 0) {
        int rc = cfs_fail_errno("cannot write %s", name);
        (void)unlinkat(parent, temporary.text, 0);
        return rc;
    }
    return fsync(parent) < 0 ? cfs_fail_errno("cannot sync the folder of %s", name) : 0;
}

int cfs_open_dir(int dirfd, const char *name)
{
    int fd = openat(dirfd, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return fd < 0 ? cfs_fail_errno("cannot open the folder %s", name) : fd;
}

int cfs_make_dir(int dirfd, const char *name)
{
    if (mkdirat(dirfd, name, 0700) < 0 && errno != EEXIST)
        return cfs_fail_errno("cannot make the folder %s", name);
    return cfs_open_dir(dirfd, name);
}

int cfs_make_path(const char *path, mode_t mode)
{
    cfs_autofree char *partial = cfs_strdup(path);
    for (char *at = partial + (*partial != '\0');; at++) {
        char here = *at;
        if (here != '/' && here != '\0')
            continue;
        *at = '\0';
        if (mkdir(partial, mode) < 0 && errno != EEXIST)
            return cfs_fail_errno("cannot make the folder %s", partial);
        if (!here)
            return 0;
        *at = here;
    }
}

int cfs_list_dir(int dirfd, const char *name, struct cfs_strings *out)
{
    cfs_autoclose int fd = cfs_open_dir(dirfd, name);
    CFS_TRY(fd);
    cfs_autodir DIR *dir = fdopendir(fd);
    if (!dir)
        return cfs_fail_errno("cannot list %s", name);
    (void)cfs_steal_fd(&fd);
    for (;;) {
        errno = 0;
        const struct dirent *entry = readdir(dir);
        if (!entry)
            break;
        if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
            cfs_strings_add(out, entry->d_name);
    }
    if (errno)
        return cfs_fail_errno("cannot list %s", name);
    cfs_strings_sort(out);
    return 0;
}

static bool is_mount_point(int fd)
{
    struct statx file;
    return statx(fd, "", AT_EMPTY_PATH, 0, &file) == 0 &&
           (file.stx_attributes & STATX_ATTR_MOUNT_ROOT);
}

int cfs_remove_tree(int dirfd, const char *name)
{
    if (unlinkat(dirfd, name, 0) == 0 || errno == ENOENT)
        return 0;
    if (errno != EISDIR)
        return cfs_fail_errno("cannot remove %s", name);
    cfs_autoclose int fd = openat(dirfd, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0)
        return errno == ENOENT ? 0 : cfs_fail_errno("cannot remove %s", name);
    if (is_mount_point(fd))
        return cfs_fail(-EBUSY, "cannot remove %s: something is mounted on it", name);
    /* Go, for one, leaves read-only directories. */
    if (faccessat(fd, ".", W_OK | X_OK, AT_EACCESS) < 0)
        (void)fchmod(fd, 0700);
    cfs_autostrings struct cfs_strings names = {0};
    CFS_TRY(cfs_list_dir(fd, ".", &names));
    for (size_t i = 0; i < names.count; i++)
        CFS_TRY(cfs_remove_tree(fd, names.items[i]));
    if (unlinkat(dirfd, name, AT_REMOVEDIR) < 0 && errno != ENOENT)
        return cfs_fail_errno("cannot remove %s", name);
    return 0;
}

struct cfs_text cfs_random_name(const char *prefix)
{
    uint64_t random = 0;
    randombytes_buf(&random, sizeof random);
    struct cfs_text name;
    (void)snprintf(name.text, sizeof name.text, "%s%016" PRIx64, prefix, random);
    return name;
}

void cfs_close_others(const int *keep, size_t count)
{
    for (unsigned first = STDERR_FILENO + 1;;) {
        unsigned kept = UINT_MAX;
        for (size_t i = 0; i < count; i++)
            if (keep[i] >= (int)first)
                kept = CFS_MIN(kept, (unsigned)keep[i]);
        if (kept > first)
            (void)close_range(first, kept - 1, 0);
        if (kept == UINT_MAX)
            return;
        first = kept + 1;
    }
}

int cfs_flock(int fd, int operation)
{
    while (flock(fd, operation) < 0)
        if (errno != EINTR)
            return cfs_errno();
    return 0;
}

int cfs_sync_dir(int dirfd, const char *name)
{
    cfs_autoclose int fd = cfs_open_dir(dirfd, name);
    CFS_TRY(fd);
    return fsync(fd) < 0 ? cfs_fail_errno("cannot sync the folder %s", name) : 0;
}
