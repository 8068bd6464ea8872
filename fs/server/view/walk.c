/* A view by path, for the operator's commands. */
#include "internal.h"

#define EXPORT_STEP CFS_MIB
#define WALK_DEPTH_MAX (2 * CFS_DEPTH_MAX + 1)

static void describe(const struct cfs_view *view, const struct lookup *found,
                     struct cfs_view_file *out)
{
    *out = (struct cfs_view_file){.origin = found->attrs.origin};
    view_stat(view, found, &out->attributes);
    if (!S_ISREG(found->attrs.mode))
        return;
    out->stored = found->attrs.place >= PLACE_REF;
    out->content.size = found->attrs.size;
    if (out->stored)
        view_content(found, &out->content);
}

/* Also gives the path without "." and doubled slashes. */
static int resolve(struct cfs_view *view, const char *path, struct lookup *out,
                   struct cfs_buf *plain)
{
    CFS_TRY(view_get(view, CFS_ROOT, out));
    (void)cfs_buf_grow(plain, 0);
    cfs_autofree char *copy = cfs_strdup(path);
    char *rest = NULL;
    for (const char *part = strtok_r(copy, "/", &rest); part; part = strtok_r(NULL, "/", &rest)) {
        if (strcmp(part, "..") == 0)
            return cfs_fail(-EINVAL, "%s: a path in a view cannot have '..' in it", path);
        if (strcmp(part, ".") == 0)
            continue;
        struct lookup dir = *out;
        int rc = S_ISDIR(dir.attrs.mode) ? view_find_name(view, &dir, part, out) : -ENOTDIR;
        if (rc == 0 && out->hidden)
            rc = -ENOENT;
        if (rc < 0)
            return cfs_fail(rc, "%s in the view of %s: %s", path, view->name, strerror(-rc));
        cfs_buf_printf(plain, "%s%s", plain->size ? "/" : "", part);
    }
    return 0;
}

int cfs_view_resolve(struct cfs_view *view, const char *path, struct cfs_view_file *out)
{
    VIEW_GUARD(view_enter(view));
    struct lookup found;
    cfs_autobuf struct cfs_buf plain = {0};
    CFS_TRY(resolve(view, path, &found, &plain));
    describe(view, &found, out);
    return 0;
}

struct walk {
    struct cfs_view *view;
    bool changes_only;
    cfs_file_visitor *visit;
    void *context;
    struct cfs_buf path;
};

static int add_text(void *context, const char *text, const struct lookup *child, uint64_t cookie)
{
    (void)child, (void)cookie;
    cfs_strings_add(context, text);
    return 0;
}

int view_child_names(struct cfs_view *view, uint64_t id, bool changes_only, struct cfs_strings *out)
{
    struct lookup dir;
    CFS_TRY(view_get_dir(view, id, &dir));
    if (!changes_only)
        return view_each_child(view, &dir, 0, add_text, out);
    size_t at = 0;
    for (const struct name *name; dir.node && (name = view_next_name(dir.node, &at));)
        if (name->child)
            cfs_strings_add(out, name->text);
    return 0;
}

static int describe_child(struct cfs_view *view, uint64_t id, const char *text,
                          struct cfs_view_file *out)
{
    VIEW_GUARD(view_enter(view));
    struct lookup dir;
    struct lookup child;
    CFS_TRY(view_get_dir(view, id, &dir));
    CFS_TRY(view_find_name(view, &dir, text, &child));
    if (child.hidden)
        return -ENOENT;
    describe(view, &child, out);
    return 0;
}

static int walk_dir(struct walk *walk, uint64_t id, unsigned depth)
{
    if (depth > WALK_DEPTH_MAX)
        return cfs_fail(-ELOOP, "the view of %s is too deep", walk->view->name);
    cfs_autostrings struct cfs_strings texts = {0};
    {
        VIEW_GUARD(view_enter(walk->view));
        CFS_TRY(view_child_names(walk->view, id, walk->changes_only, &texts));
    }
    cfs_strings_sort(&texts);
    size_t length = walk->path.size;
    for (size_t i = 0; i < texts.count; i++) {
        struct cfs_view_file file;
        int rc = describe_child(walk->view, id, texts.items[i], &file);
        if (rc == -ENOENT)
            continue;
        CFS_TRY(rc);
        walk->path.size = length;
        cfs_buf_printf(&walk->path, "%s%s", length ? "/" : "", texts.items[i]);
        rc = walk->visit(walk->context, (const char *)walk->path.data, &file);
        CFS_TRY(rc);
        if (rc != CFS_WALK_SKIP && S_ISDIR(file.attributes.st_mode))
            CFS_TRY(walk_dir(walk, file.attributes.st_ino, depth + 1));
    }
    return 0;
}

int cfs_view_walk(struct cfs_view *view, const char *path, bool changes_only,
                  cfs_file_visitor *visit, void *context)
{
    struct walk walk = {view, changes_only, visit, context};
    struct lookup top;
    int rc = 0;
    {
        VIEW_GUARD(view_enter(view));
        rc = resolve(view, path, &top, &walk.path);
    }
    if (rc == 0 && S_ISDIR(top.attrs.mode))
        rc = walk_dir(&walk, top.id, 0);
    cfs_buf_clear(&walk.path);
    return rc;
}

int cfs_view_export(struct cfs_view *view, uint64_t node)
{
    cfs_autoclose int fd = openat(view->store->fd, "tmp", O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
    if (fd < 0)
        return cfs_fail_errno("cannot make a file in %s/tmp", view->store->path);
    cfs_autofree void *piece = cfs_resize(NULL, EXPORT_STEP, 1);
    uint64_t size = 0;
    for (ssize_t count; (count = cfs_view_read(view, node, size, EXPORT_STEP, piece));) {
        if (count < 0)
            return count == -EIO ? cfs_context(-EIO, "cannot read a file of %s", view->name)
                                 : cfs_fail((int)count, "cannot read a file of %s: %s", view->name,
                                            strerror((int)-count));
        if (!cfs_all_zero(piece, (size_t)count) &&
            cfs_pwrite_all(fd, piece, (size_t)count, size) < 0)
            return cfs_fail_errno("cannot write a file in %s/tmp", view->store->path);
        size += (uint64_t)count;
    }
    if (ftruncate(fd, (off_t)size) < 0)
        return cfs_fail_errno("cannot write a file in %s/tmp", view->store->path);
    return cfs_steal_fd(&fd);
}
