/* Temporary folders in the store. */
#include "common/store/internal.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <unistd.h>

#define TRIES 8

/* -ENOENT if gc took the folder before it was locked. */
static int make_locked_folder(const char *path)
{
    cfs_autoclose int fd = cfs_make_dir(AT_FDCWD, path);
    CFS_TRY(fd);
    if (cfs_flock(fd, LOCK_EX) < 0 || access(path, F_OK) < 0)
        return cfs_fail_errno("cannot lock %s", path);
    return cfs_steal_fd(&fd);
}

int cfs_tmpdir_new(const struct cfs_store *store, struct cfs_tmpdir **out)
{
    int fd = -ENOENT;
    for (int i = 0; i < TRIES && fd == -ENOENT; i++) {
        cfs_autofree char *path =
            cfs_format("%s/" CFS_DIR_TMP "/%s", store->path, cfs_random_name("").text);
        fd = make_locked_folder(path);
        if (fd >= 0) {
            *out = cfs_alloc(sizeof **out);
            **out = (struct cfs_tmpdir){.path = cfs_steal(path), .fd = fd};
            return 0;
        }
    }
    return fd;
}

int cfs_tmpdir_take(const struct cfs_store *store, int dirfd, const char *name,
                    struct cfs_tmpdir **out)
{
    cfs_autoclose int fd = cfs_open_dir(dirfd, name);
    CFS_TRY(fd);
    cfs_autofree char *path =
        cfs_format("%s/" CFS_DIR_TMP "/%s", store->path, cfs_random_name("").text);
    if (cfs_flock(fd, LOCK_EX) < 0 || renameat(dirfd, name, AT_FDCWD, path) < 0)
        return cfs_fail_errno("cannot move %s to %s", name, path);
    *out = cfs_alloc(sizeof **out);
    **out = (struct cfs_tmpdir){.path = cfs_steal(path), .fd = cfs_steal_fd(&fd)};
    return 0;
}

void cfs_tmpdir_free(struct cfs_tmpdir *tmpdir)
{
    if (!tmpdir)
        return;
    /* This runs while a failure is on its way to the caller, so the message must stay. */
    cfs_autofree char *message = cfs_strdup(cfs_error());
    if (cfs_remove_tree(AT_FDCWD, tmpdir->path) < 0)
        cfs_error_set("%s", message);
    cfs_closep(&tmpdir->fd);
    free(tmpdir->path);
    free(tmpdir);
}
