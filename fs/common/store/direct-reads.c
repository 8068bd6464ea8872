/* Views share stored files, so a read that goes through the host's page cache tells one view what
 * another has read. Some filesystems accept O_DIRECT and use that cache all the same, so this file
 * tests what a store's filesystem really does. */
#include "carrelfs/common/direct-reads.h"

#include "common/store/internal.h"

#include <fcntl.h>
#include <linux/fiemap.h>
#include <linux/fs.h>
#include <linux/magic.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#define ZFS_MAGIC 0x2fc12fc1
/* Kept once the whole test has passed, so that a mount can repeat its main part with no write. */
#define PROBE_FILE CFS_FILE_PROBE
#define PROBE_PAGES 8
#define PROBE_SIZE (PROBE_PAGES * CFS_ALIGN)
#define SMALL_PROBE_SIZE 100 /* which a filesystem may keep with the inode */
#define TRIES 3              /* the kernel may decline to drop a page that is busy */
#define EXTENTS_AT_ONCE 64

static bool is_on(int fd, unsigned magic)
{
    struct statfs filesystem;
    return fstatfs(fd, &filesystem) == 0 && (unsigned)filesystem.f_type == magic;
}

/* btrfs reads through the page cache what it has compressed. It does not compress a file that has
 * had space preallocated, even under compress-force. */
int cfs_direct_reads_prepare(int fd)
{
    if (is_on(fd, BTRFS_SUPER_MAGIC) && fallocate(fd, FALLOC_FL_KEEP_SIZE, 0, CFS_ALIGN) < 0)
        return cfs_fail_errno("cannot allocate space in the store");
    return 0;
}

/* The same goes for a file of less than a block, which btrfs keeps among its metadata whatever the
 * file asks for. The end of a longer file gets a block of its own, so this clones such an end. */
int cfs_direct_reads_finish(int dirfd, const char *name)
{
    struct stat file;
    if (!is_on(dirfd, BTRFS_SUPER_MAGIC) || fstatat(dirfd, name, &file, 0) < 0 ||
        file.st_size == 0 || file.st_size >= file.st_blksize || file.st_nlink > 1)
        return 0;
    cfs_autobuf struct cfs_buf bytes = {0};
    CFS_TRY(cfs_read_file(dirfd, name, (size_t)file.st_size, &bytes));
    cfs_autoclose int longer = openat(dirfd, ".", O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
    cfs_autoclose int fd = openat(dirfd, name, O_WRONLY | O_TRUNC | O_CLOEXEC);
    struct file_clone_range end = {.src_fd = longer, .src_offset = (uint64_t)file.st_blksize};
    if (longer < 0 || fd < 0 || cfs_direct_reads_prepare(longer) < 0 ||
        cfs_pwrite_all(longer, bytes.data, bytes.size, end.src_offset) < 0 ||
        ioctl(fd, FICLONERANGE, &end) < 0)
        return cfs_fail_errno("cannot write a small file in the store");
    return 0;
}

/* 1 if any page of the file is in the page cache. */
static int is_cached(int fd, size_t size)
{
    unsigned char pages[PROBE_PAGES] = {0};
    void *map = mmap(NULL, size, PROT_READ, MAP_SHARED, fd, 0);
    int rc = map == MAP_FAILED || mincore(map, size, pages) < 0
                 ? cfs_fail_errno("cannot look at the page cache")
                 : 0;
    if (map != MAP_FAILED)
        (void)munmap(map, size);
    for (size_t i = 0; rc == 0 && i < PROBE_PAGES; i++)
        rc = pages[i] & 1;
    return rc;
}

/* Reads the file as a view's server would. */
static int check_probe(const struct cfs_store *store, const char *name, size_t size)
{
    cfs_autoclose int fd = cfs_object_open(store, store->fd, name);
    if (fd < 0)
        return cfs_fail(fd, "cannot open %s: %s", name, strerror(-fd));
    for (int i = 0; i < TRIES; i++) {
        (void)posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED);
        void *buffer = cfs_map(PROBE_SIZE);
        int rc = buffer ? cfs_read_aligned(fd, buffer, size, 0) : -ENOMEM;
        cfs_unmap(buffer, PROBE_SIZE);
        if (rc < 0)
            return cfs_fail(rc, "cannot read %s: %s", name, strerror(-rc));
        rc = is_cached(fd, size);
        if (rc <= 0)
            return rc;
    }
    return cfs_fail(CFS_READS_LEAK, "its filesystem serves direct reads from the page cache, as "
                                    "ext4 does with data=journal or inline_data");
}

/* Writes bytes that compress well, as a blob is written. */
static int write_probe(const struct cfs_store *store, const char *name, size_t size)
{
    cfs_autofree char *bytes = memset(cfs_alloc(size), 'p', size);
    cfs_autoclose int fd = openat(store->fd, name, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    if (fd < 0 || cfs_direct_reads_prepare(fd) < 0 || cfs_write_all(fd, bytes, size) < 0 ||
        cfs_direct_reads_finish(store->fd, name) < 0 || fdatasync(fd) < 0)
        return cfs_fail_errno("cannot write a file to test direct reads");
    return 0;
}

/* Whether btrfs has any of the file compressed, or among its metadata. */
static bool is_encoded(int dirfd, const char *name)
{
    cfs_autoclose int fd = openat(dirfd, name, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
    cfs_autofree struct fiemap *map =
        cfs_alloc(sizeof *map + EXTENTS_AT_ONCE * sizeof *map->fm_extents);
    for (uint64_t at = 0; fd >= 0;) {
        *map = (struct fiemap){.fm_start = at,
                               .fm_length = FIEMAP_MAX_OFFSET - at,
                               .fm_extent_count = EXTENTS_AT_ONCE};
        if (ioctl(fd, FS_IOC_FIEMAP, map) < 0 || map->fm_mapped_extents == 0)
            break;
        for (size_t i = 0; i < map->fm_mapped_extents; i++) {
            const struct fiemap_extent *extent = &map->fm_extents[i];
            if (extent->fe_flags & (FIEMAP_EXTENT_ENCODED | FIEMAP_EXTENT_DATA_INLINE))
                return true;
            at = extent->fe_logical + extent->fe_length;
        }
    }
    return false;
}

static int check_folder(const struct cfs_store *store, const char *folder)
{
    cfs_autostrings struct cfs_strings names = {0};
    (void)cfs_list_dir(store->fd, folder, &names);
    for (size_t i = 0; i < names.count; i++) {
        cfs_autofree char *path = cfs_format("%s/%s", folder, names.items[i]);
        if (is_encoded(store->fd, path))
            return cfs_fail(CFS_READS_LEAK,
                            "btrfs has compressed or inlined %s, and so reads it through the page "
                            "cache; that comes of an older carrelfs, of copying the store or of "
                            "defragmenting it",
                            path);
    }
    return 0;
}

static int check_stored_files(const struct cfs_store *store)
{
    CFS_TRY(check_folder(store, CFS_DIR_PACKS));
    for (unsigned byte = 0; byte <= UINT8_MAX; byte++)
        CFS_TRY(check_folder(store, cfs_blob_folder(&(struct cfs_digest){{byte}}).text));
    return 0;
}

static int check_all(const struct cfs_store *store, const char *name)
{
    if (is_on(store->fd, BTRFS_SUPER_MAGIC))
        CFS_TRY(check_stored_files(store));
    static const size_t SIZES[] = {SMALL_PROBE_SIZE, PROBE_SIZE};
    for (size_t i = 0; i < CFS_COUNT(SIZES); i++) {
        CFS_TRY(write_probe(store, name, SIZES[i]));
        CFS_TRY(check_probe(store, name, SIZES[i]));
    }
    return 0;
}

int cfs_direct_reads_check(const struct cfs_store *store, bool quick)
{
    /* All of a tmpfs is in memory, whoever has read it. */
    if (store->cached_reads || is_on(store->fd, TMPFS_MAGIC))
        return 0;
    if (is_on(store->fd, ZFS_MAGIC))
        return cfs_fail(CFS_READS_LEAK, "ZFS serves reads from a cache of its own");
    if (quick && check_probe(store, PROBE_FILE, PROBE_SIZE) == 0)
        return 0;
    struct cfs_text name = cfs_random_name(".tmp-");
    int rc = check_all(store, name.text);
    if (rc < 0 || renameat(store->fd, name.text, store->fd, PROBE_FILE) < 0)
        (void)unlinkat(store->fd, name.text, 0);
    if (rc == CFS_READS_LEAK)
        (void)unlinkat(store->fd, PROBE_FILE, 0);
    return rc;
}
