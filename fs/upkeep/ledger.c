/* What gc frees. A file's blocks go with its last link. */
#include "upkeep/internal.h"

uint64_t gc_count_link(struct gc *gc, const struct stat *file)
{
    uint64_t number = file->st_ino, left = 0;
    struct gc_inode *inode = gc->options->dry_run ? cfs_table_find(&gc->inodes, &number) : NULL;
    if (inode && inode->links == 0)
        return 0;
    if (!S_ISDIR(file->st_mode))
        left = (inode ? inode->links : file->st_nlink) - 1;
    if (gc->options->dry_run) {
        inode = cfs_table_add(&gc->inodes, &number);
        inode->links = left;
    }
    if (left == 0)
        gc->report->freed_bytes += (uint64_t)file->st_blocks * S_BLKSIZE;
    return left;
}

void gc_count_ref(struct gc *gc, const struct stat *file, const struct cfs_digest *digest)
{
    struct stat blob;
    if (gc_count_link(gc, file) != 1 ||
        fstatat(gc->store->fd, cfs_blob_name(digest).text, &blob, AT_SYMLINK_NOFOLLOW) < 0 ||
        blob.st_ino != file->st_ino)
        return;
    blob.st_nlink = 1;
    (void)gc_count_link(gc, &blob);
    gc->report->blobs++;
}

static void count_tree(struct gc *gc, int dirfd, const char *name, dev_t device, bool in_refs)
{
    struct stat file;
    struct cfs_digest digest;
    if (fstatat(dirfd, name, &file, AT_SYMLINK_NOFOLLOW) < 0 || file.st_dev != device)
        return;
    if (in_refs && S_ISREG(file.st_mode) && cfs_name_parse(name, "", &digest))
        gc_count_ref(gc, &file, &digest);
    else
        (void)gc_count_link(gc, &file);
    cfs_autoclose int fd = S_ISDIR(file.st_mode) ? cfs_open_dir(dirfd, name) : -1;
    cfs_autostrings struct cfs_strings names = {0};
    if (fd < 0 || cfs_list_dir(fd, ".", &names) < 0)
        return;
    for (size_t i = 0; i < names.count; i++)
        count_tree(gc, fd, names.items[i], device, strcmp(name, CFS_VIEW_REFS) == 0);
}

void gc_count_tree(struct gc *gc, int dirfd, const char *name)
{
    struct stat store;
    if (fstat(gc->store->fd, &store) == 0)
        count_tree(gc, dirfd, name, store.st_dev, false);
}

void gc_warn(struct gc *gc, int rc)
{
    if (rc < 0)
        cfs_strings_add(&gc->report->warnings, cfs_error());
}
