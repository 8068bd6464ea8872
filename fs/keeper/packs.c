/* Direct reads keep shared content out of the host's caches, but not its inode or its block map. If
 * those were cold, a view's first read would be slower only when no other view had read that pack
 * or blob. So every keeper loads them all before its agent can ask, and holds those of the packs.
 */
#include "internal.h"

#include <linux/fiemap.h>
#include <linux/fs.h>
#include <sys/ioctl.h>
#include <sys/resource.h>

/* Descriptors left for deduplication. */
#define SPARE_FDS 768

static void load_block_map(int fd)
{
    struct fiemap map = {.fm_length = FIEMAP_MAX_OFFSET, .fm_flags = FIEMAP_FLAG_CACHE};
    if (ioctl(fd, FS_IOC_FIEMAP, &map) < 0)
        (void)ioctl(fd, FS_IOC_FIEMAP, &(struct fiemap){.fm_length = FIEMAP_MAX_OFFSET});
}

/* All of them, since agents could write their way past any limit. They are too many to hold. Small
 * ones count too: ext4 has their map in the inode, but caches it apart at its first use. */
static void load_blobs(const struct cfs_store *store, const char *name)
{
    cfs_autofree char *path =
        cfs_format("%s/%s", store->path, cfs_view_path(name, CFS_VIEW_REFS).text);
    cfs_autodir DIR *refs = opendir(path);
    for (const struct dirent *ref = NULL; refs && (ref = readdir(refs));) {
        struct stat blob;
        if (fstatat(dirfd(refs), ref->d_name, &blob, AT_SYMLINK_NOFOLLOW) < 0 ||
            !S_ISREG(blob.st_mode))
            continue;
        cfs_autoclose int fd = openat(dirfd(refs), ref->d_name, O_RDONLY | O_CLOEXEC | O_NOFOLLOW);
        if (fd >= 0)
            load_block_map(fd);
    }
}

void keeper_pin_packs(const struct cfs_store *store, const char *name, int folder_fd)
{
    load_blobs(store, name);
    struct cfs_view_identity identity;
    cfs_auto(cfs_base) base = NULL;
    struct rlimit files;
    if (cfs_view_identity_load(folder_fd, &identity) < 0 ||
        cfs_base_open(store, &identity.base, &base) < 0 || getrlimit(RLIMIT_NOFILE, &files) < 0)
        return;
    for (size_t i = 0; i < base->pack_count; i++) {
        cfs_autofree char *path = cfs_format(CFS_DIR_PACKS "/%s", cfs_hex(&base->packs[i].id).text);
        cfs_autoclose int fd = openat(store->fd, path, O_RDONLY | O_CLOEXEC);
        if (fd < 0)
            continue;
        load_block_map(fd);
        if ((rlim_t)fd + SPARE_FDS < files.rlim_cur)
            (void)cfs_steal_fd(&fd);
    }
}
