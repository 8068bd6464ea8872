/* A view's references: hard links to blobs, and symlinks into packs. */
#include "common/store/internal.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

/* There is one staging name. The lock on refs/ keeps other processes from it, and this keeps apart
 * the threads that work under one such lock. */
static pthread_mutex_t staging = PTHREAD_MUTEX_INITIALIZER;

int cfs_refs_lock(int refs_fd)
{
    cfs_autoclose int fd = cfs_open_dir(refs_fd, ".");
    CFS_TRY(fd);
    return cfs_flock(fd, LOCK_EX) < 0 ? cfs_fail_errno("cannot lock refs") : cfs_steal_fd(&fd);
}

int cfs_refs_link(int from_fd, const char *from, int refs_fd, const char *name)
{
    if (linkat(from_fd, from, refs_fd, name, 0) == 0)
        return 0;
    if (errno != EEXIST)
        return cfs_errno();
    (void)pthread_mutex_lock(&staging);
    (void)unlinkat(refs_fd, CFS_REFS_STAGED, 0);
    int rc = 0;
    if (linkat(from_fd, from, refs_fd, CFS_REFS_STAGED, 0) < 0 ||
        renameat(refs_fd, CFS_REFS_STAGED, refs_fd, name) < 0)
        rc = cfs_errno();
    /* Renaming one link of an inode over another leaves both. */
    (void)unlinkat(refs_fd, CFS_REFS_STAGED, 0);
    (void)pthread_mutex_unlock(&staging);
    return rc;
}

/* The link is durable before a symlink depends on it. Other references may depend on a link to an
 * older inode, so that gives way only to a pack that is sound throughout. */
static int hold_pack(const struct cfs_store *store, int refs_fd, const struct cfs_digest *id)
{
    struct cfs_name pack = cfs_name_of(CFS_DIR_PACKS "/", id),
                    link = cfs_name_of(CFS_PACK_LINK_PREFIX, id);
    struct stat wanted, held;
    if (fstatat(store->fd, pack.text, &wanted, 0) < 0)
        return cfs_fail_errno("cannot find %s", pack.text);
    bool has_link = fstatat(refs_fd, link.text, &held, 0) == 0;
    if (has_link && held.st_ino == wanted.st_ino)
        return 0;
    if (has_link && cfs_pack_check(store, store->fd, pack.text, id) < 0)
        return cfs_fail(-EIO, "%s is damaged; run carrelfs fsck --repair", pack.text);
    int rc = cfs_refs_link(store->fd, pack.text, refs_fd, link.text);
    if (rc == 0 && fsync(refs_fd) < 0)
        rc = cfs_errno();
    return rc < 0 ? cfs_fail(rc, "cannot link %s into refs: %s", pack.text, strerror(-rc)) : 0;
}

int cfs_refs_point(const struct cfs_store *store, int refs_fd, const struct cfs_content *content)
{
    CFS_TRY(hold_pack(store, refs_fd, &content->pack));
    struct cfs_name target = cfs_ref_text(content);
    const char *text = target.text;
    struct cfs_hex name = cfs_hex(&content->digest);
    if (symlinkat(text, refs_fd, name.text) == 0)
        return 0;
    if (errno == EEXIST) {
        (void)pthread_mutex_lock(&staging);
        (void)unlinkat(refs_fd, CFS_REFS_STAGED, 0);
        bool replaced = symlinkat(text, refs_fd, CFS_REFS_STAGED) == 0 &&
                        renameat(refs_fd, CFS_REFS_STAGED, refs_fd, name.text) == 0;
        (void)pthread_mutex_unlock(&staging);
        if (replaced)
            return 0;
    }
    return cfs_fail_errno("cannot make refs/%s", name.text);
}

/* Another view may link it between the two calls. That view keeps its content, since its link is
 * what it reads; only sharing is lost, until gc lists the blob again. */
void cfs_blob_drop_unused(const struct cfs_store *store, const struct cfs_digest *digest)
{
    struct cfs_name blob = cfs_blob_name(digest);
    struct stat file;
    if (fstatat(store->fd, blob.text, &file, AT_SYMLINK_NOFOLLOW) == 0 && file.st_nlink == 1)
        (void)unlinkat(store->fd, blob.text, 0);
}

int cfs_blobs_release(const struct cfs_store *store, int refs_fd, const struct cfs_digest *digest)
{
    cfs_autoclose int lock = cfs_refs_lock(refs_fd);
    CFS_TRY(lock);
    struct cfs_hex name = cfs_hex(digest);
    if (unlinkat(refs_fd, name.text, 0) < 0 && errno != ENOENT)
        return cfs_fail_errno("cannot remove refs/%s", name.text);
    cfs_blob_drop_unused(store, digest);
    return 0;
}
