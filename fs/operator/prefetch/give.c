/* Writing the gathered files into a view. They go in through the mount, as any file of the view's
 * own does, so the view shares no inode or page with the pool, and their times are those of now.
 * Gathering has just read or written every one of them, so each is as quick to copy as if no other
 * launch had ever touched it. */
#include "operator/prefetch/internal.h"

#include "carrelfs/package-log.h"

#include <linux/openat2.h>
#include <stdio.h>
#include <sys/fsuid.h>
#include <sys/syscall.h>
#include <sys/wait.h>

/* A copy gets its name only when it is whole. */
#define UNFINISHED ".prefetch"
#define BLOCK CFS_MIB

/* The view may be one that an agent has used, so none of its symlinks is followed. */
static int open_beneath(int dirfd, const char *path, uint64_t flags, uint64_t mode)
{
    struct open_how how = {flags | O_CLOEXEC, mode,
                           RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS | RESOLVE_NO_XDEV};
    int fd = (int)syscall(SYS_openat2, dirfd, path, &how, sizeof how);
    return fd < 0 ? cfs_errno() : fd;
}

/* Opens the folder that is to hold `path`, making it and those above it if need be. Every look at a
 * missing name is a request to the view's server, so it does not look first: the list is sorted,
 * and the folders that `path` has in common with the one `before` it are known to be there. */
static int open_parent(int view_fd, const char *path, const char *before, bool *is_new)
{
    const char *slash = strrchr(path, '/');
    cfs_autofree char *folder = slash ? cfs_memdup(path, (size_t)(slash - path)) : cfs_strdup(".");
    *is_new = false;
    if (!slash || strncmp(path, before, (size_t)(slash - path) + 1) == 0)
        return open_beneath(view_fd, folder, O_PATH | O_DIRECTORY, 0);
    cfs_autoclose int above = open_parent(view_fd, folder, before, is_new);
    CFS_TRY(above);
    *is_new = mkdirat(above, basename(folder), 0755) == 0;
    if (!*is_new && errno != EEXIST)
        return cfs_errno();
    return open_beneath(above, basename(folder), O_PATH | O_DIRECTORY, 0);
}

static int write_copy(int view_fd, int from_fd, const struct wanted *item, const char *before,
                      uint8_t *block)
{
    bool is_new = false;
    cfs_autoclose int folder = open_parent(view_fd, item->match.copy, before, &is_new);
    CFS_TRY(folder);
    const char *name = basename(item->match.copy);
    struct stat file;
    if (!is_new && item->match.class != CFS_ROUTE_METADATA &&
        fstatat(folder, name, &file, AT_SYMLINK_NOFOLLOW) == 0)
        return 0;
    cfs_autoclose int fd = open_beneath(view_fd, UNFINISHED, O_WRONLY | O_CREAT | O_EXCL, 0644);
    CFS_TRY(fd);
    for (uint64_t at = 0; at < item->header.size; at += BLOCK) {
        size_t size = CFS_MIN(BLOCK, item->header.size - at);
        if (cfs_pread_all(from_fd, block, size, POOL_HEADER_SIZE + at) != (ssize_t)size)
            return -EIO;
        CFS_TRY(cfs_write_all(fd, block, size));
    }
    return renameat(view_fd, UNFINISHED, folder, name) < 0 ? cfs_errno() : 0;
}

static int write_all(const struct cfs_prefetch *prefetch, int view_fd)
{
    const struct cfs_view_options *view = &prefetch->options.mount->view;
    cfs_autofree uint8_t *block = cfs_resize(NULL, BLOCK, 1);
    (void)unlinkat(view_fd, UNFINISHED, 0);
    (void)umask(0);
    (void)setfsgid(view->gid);
    int rc = 0;
    const char *before = "";
    for (const struct wanted *item = prefetch->items;
         rc == 0 && item < prefetch->items + prefetch->count; item++) {
        if (!item->ready)
            continue;
        cfs_autoclose int from =
            openat(prefetch->tmpdir->fd, cfs_hex(&item->key).text, O_RDONLY | O_CLOEXEC);
        (void)setfsuid(view->uid);
        rc = write_copy(view_fd, from, item, before, block);
        before = item->match.copy;
        (void)setfsuid(geteuid());
    }
    (void)unlinkat(view_fd, UNFINISHED, 0);
    return rc;
}

/* In a child, because changing ids makes a process forget its parent-death signal. */
static int write_as_owner(const struct cfs_prefetch *prefetch, const char *view_dir)
{
    cfs_autoclose int view_fd = open(view_dir, O_PATH | O_DIRECTORY | O_CLOEXEC);
    pid_t pid = view_fd < 0 ? -1 : fork();
    if (pid == 0)
        _exit(-write_all(prefetch, view_fd));
    int status = 0;
    if (pid < 0 || TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)) < 0)
        return cfs_errno();
    return WIFEXITED(status) ? -WEXITSTATUS(status) : -EINTR;
}

static int log_packages(const struct cfs_prefetch *prefetch)
{
    const struct cfs_store *store = prefetch->store;
    cfs_auto(cfs_package_log) log = NULL;
    CFS_TRY(cfs_package_log_open(store, prefetch->options.mount->name, store->base_name, &log));
    for (const struct wanted *item = prefetch->items; item < prefetch->items + prefetch->count;
         item++)
        if (item->ready && item->match.class == CFS_ROUTE_ARCHIVE)
            CFS_TRY(
                cfs_package_log_add(log, item->match.purl, item->header.size, CFS_FROM_PREFETCH));
    return 0;
}

void cfs_prefetch_give(struct cfs_prefetch *prefetch, const char *view_dir)
{
    size_t ready = 0;
    for (size_t i = 0; i < prefetch->count; i++)
        ready += prefetch->items[i].ready;
    if (!ready)
        return;
    /* The log comes first, so that a revocation can list everyone who may have got a package. */
    if (log_packages(prefetch) < 0) {
        prefetch_note(&prefetch->options, "nothing is prefetched: %s", cfs_error());
        return;
    }
    int rc = write_as_owner(prefetch, view_dir);
    if (rc < 0)
        prefetch_note(&prefetch->options,
                      "not all is prefetched: cannot write " CFS_COPIES "/ in the view: %s",
                      strerror(-rc));
    cfs_tmpdir_free(cfs_steal(prefetch->tmpdir));
}
