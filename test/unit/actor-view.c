/* Operations on a view, with the kernel's part played here: walking paths, and forgetting. */
#include "actor.h"
#include "local-view.h"

#include <string.h>

static int64_t find(struct actor *actor, const char *path)
{
    struct stat file = {.st_ino = CFS_ROOT};
    cfs_autofree char *copy = cfs_strdup(path);
    char *rest = NULL;
    for (const char *part = strtok_r(copy, "/", &rest); part; part = strtok_r(NULL, "/", &rest))
        CFS_TRY(cfs_view_lookup(actor->view, file.st_ino, part, &file));
    return (int64_t)file.st_ino;
}

static void release(struct actor *actor, int64_t file)
{
    for (size_t i = 0; i < HANDLES; i++)
        if (actor->handles[i] == file)
            return;
    if (file > 0)
        cfs_view_forget(actor->view, (uint64_t)file);
}

static int find_parent(struct actor *actor, const char *path, uint64_t *dir, const char **name)
{
    const char *slash = strrchr(path, '/');
    *name = slash ? slash + 1 : path;
    cfs_autofree char *above = cfs_memdup(path, (size_t)(*name - path));
    int64_t found = find(actor, above);
    struct stat file;
    CFS_TRY(found < 0 ? found : cfs_view_getattr(actor->view, (uint64_t)found, &file));
    *dir = (uint64_t)found;
    return S_ISDIR(file.st_mode) ? 0 : -ENOTDIR;
}

static int change_two_names(struct actor *actor, const struct op *op, uint64_t dir,
                            const char *name)
{
    uint64_t other_dir = 0;
    const char *other = NULL;
    CFS_TRY(find_parent(actor, op->other, &other_dir, &other));
    if (op->kind == OP_RENAME)
        return cfs_view_rename(actor->view, &actor->caller, dir, name, other_dir, other,
                               op_rename_flags(op));
    struct stat file;
    CFS_TRY(cfs_view_lookup(actor->view, dir, name, &file));
    return cfs_view_link(actor->view, &actor->caller, file.st_ino, other_dir, other, &file);
}

static int change_name(struct actor *actor, const struct op *op)
{
    static const mode_t TYPES[] = {[OP_CREATE] = S_IFREG,
                                   [OP_MKDIR] = S_IFDIR,
                                   [OP_SYMLINK] = S_IFLNK | 0777,
                                   [OP_FIFO] = S_IFIFO};
    uint64_t dir = 0;
    const char *name = NULL;
    CFS_TRY(find_parent(actor, op->path, &dir, &name));
    struct stat file;
    if (op->kind <= OP_FIFO)
        return cfs_view_make(actor->view, &actor->caller, dir, name, TYPES[op->kind] | op_mode(op),
                             op->other, &file);
    int64_t victim = find(actor, op->kind >= OP_RENAME ? op->other : op->path);
    int rc = 0;
    if (op->kind == OP_UNLINK)
        rc = cfs_view_unlink(actor->view, &actor->caller, dir, name);
    else if (op->kind == OP_RMDIR)
        rc = cfs_view_rmdir(actor->view, &actor->caller, dir, name);
    else
        rc = change_two_names(actor, op, dir, name);
    release(actor, victim);
    return rc;
}

static int change_file(struct actor *actor, int64_t file, const struct op *op)
{
    struct cfs_view *view = actor->view;
    const struct cfs_caller *caller = &actor->caller;
    uint64_t node = (uint64_t)file;
    struct timespec time = {(time_t)op->offset, (long)op->size};
    struct stat values = {
        .st_mode = op_mode(op), .st_size = (off_t)op->offset, .st_atim = time, .st_mtim = time};
    struct stat after;
    switch (op->kind) {
    case OP_CHMOD:
        return cfs_view_setattr(view, caller, node, CFS_SET_MODE, &values, &after);
    case OP_UTIME:
        return cfs_view_setattr(view, caller, node, CFS_SET_ATIME | CFS_SET_MTIME, &values, &after);
    case OP_TRUNCATE:
        return cfs_view_setattr(view, caller, node, CFS_SET_SIZE, &values, &after);
    case OP_SETXATTR:
        return cfs_view_setxattr(view, caller, node, op_xattr_name(op), op_data(op->variant),
                                 op->variant, op_xattr_flags(op));
    case OP_REMOVEXATTR:
        return cfs_view_removexattr(view, caller, node, op_xattr_name(op));
    case OP_WRITE:
        return (int)cfs_view_write(view, caller, node, op->offset, op_data(op->variant), op->size);
    case OP_FALLOCATE:
        return cfs_view_fallocate(view, caller, node, op_fallocate_mode(op), op->offset, op->size);
    default:
        return cfs_view_fsync(view, node);
    }
}

static int stat_file(struct actor *actor, int64_t file, struct stat *out)
{
    return cfs_view_getattr(actor->view, (uint64_t)file, out);
}

static int stat_tree(struct actor *actor, struct statvfs *out)
{
    return cfs_view_statfs(actor->view, out);
}

static ssize_t read_file(struct actor *actor, int64_t file, uint64_t offset, size_t size, void *out)
{
    char target[CFS_TARGET_MAX + 1];
    if (cfs_view_readlink(actor->view, (uint64_t)file, target) < 0)
        return local_view_read(actor->view, (uint64_t)file, offset, size, out);
    size = CFS_MIN(size, strlen(target));
    memcpy(out, target, size);
    return (ssize_t)size;
}

struct page {
    struct cfs_strings *names;
    uint64_t cookie;
    unsigned room;
};

static bool take_name(void *context, const char *name, const struct stat *attributes, uint64_t next)
{
    (void)attributes;
    struct page *page = context;
    if (!page->room)
        return false;
    page->room--;
    page->cookie = next;
    cfs_strings_add(page->names, name);
    return true;
}

/* In pages of three, so that going on from a cookie is tried everywhere. */
static int list(struct actor *actor, int64_t file, struct cfs_strings *out)
{
    for (struct page page = {out}; !page.room;) {
        page.room = 3;
        CFS_TRY(cfs_view_readdir(actor->view, (uint64_t)file, page.cookie, take_name, &page));
    }
    return 0;
}

static int xattr(struct actor *actor, int64_t file, const char *name, struct cfs_buf *out)
{
    return name ? cfs_view_getxattr(actor->view, (uint64_t)file, name, out)
                : cfs_view_listxattr(actor->view, (uint64_t)file, out);
}

struct actor actor_on_view(struct cfs_view *view, enum detail detail)
{
    static const struct backend BACKEND = {change_name, find,      release, change_file, stat_file,
                                           stat_tree,   read_file, list,    xattr};
    return (struct actor){&BACKEND, detail, view, .root = -1};
}
