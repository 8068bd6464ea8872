/* How much disk the store takes. */
#include "carrelfs/common/package-log.h"
#include "common/store/internal.h"

#include <fcntl.h>
#include <sys/stat.h>

struct usage {
    dev_t device;
    uint64_t bytes;
    ino_t log_folders[2];    /* which are not entered, or 0 */
    struct cfs_table linked; /* the inodes that have several names, and were counted */
};

/* Views change meanwhile, so a name that has gone is no error. */
static int add_tree(struct usage *usage, int dirfd, const char *name)
{
    struct stat file;
    if (fstatat(dirfd, name, &file, AT_SYMLINK_NOFOLLOW) < 0)
        return errno == ENOENT || errno == ENOTCONN ? 0 : cfs_fail_errno("cannot stat %s", name);
    uint64_t inode = file.st_ino;
    if (file.st_dev != usage->device || cfs_table_find(&usage->linked, &inode))
        return 0;
    if (!S_ISDIR(file.st_mode) && file.st_nlink > 1)
        cfs_table_add(&usage->linked, &inode);
    usage->bytes += (uint64_t)file.st_blocks * S_BLKSIZE;
    if (!S_ISDIR(file.st_mode) || file.st_ino == usage->log_folders[0] ||
        file.st_ino == usage->log_folders[1])
        return 0;
    cfs_autoclose int fd = cfs_open_dir(dirfd, name);
    cfs_autostrings struct cfs_strings names = {0};
    int rc = fd < 0 ? fd : cfs_list_dir(fd, ".", &names);
    for (size_t i = 0; rc == 0 && i < names.count; i++)
        rc = add_tree(usage, fd, names.items[i]);
    return rc == -ENOENT ? 0 : rc;
}

static ino_t inode_of(const struct cfs_store *store, const char *path)
{
    struct stat file;
    return fstatat(store->fd, path, &file, 0) == 0 ? file.st_ino : 0;
}

static int measure(const struct cfs_store *store, bool with_logs, uint64_t *bytes)
{
    struct stat root;
    if (fstat(store->fd, &root) < 0)
        return cfs_fail_errno("cannot stat %s", store->path);
    struct usage usage = {.device = root.st_dev, .linked = CFS_SET_OF(uint64_t)};
    if (!with_logs) {
        usage.log_folders[0] = inode_of(store, CFS_DIR_AUDIT);
        usage.log_folders[1] = inode_of(store, CFS_PACKAGE_LOGS);
    }
    int rc = add_tree(&usage, store->fd, ".");
    if (rc == 0 && !with_logs)
        rc = add_tree(&usage, store->fd, cfs_audit_path(CFS_OPERATOR).text);
    cfs_table_clear(&usage.linked);
    *bytes = usage.bytes;
    return rc;
}

int cfs_store_disk_usage(const struct cfs_store *store, uint64_t *bytes)
{
    return measure(store, true, bytes);
}

int cfs_store_disk_usage_but_logs(const struct cfs_store *store, uint64_t *bytes)
{
    return measure(store, false, bytes);
}
