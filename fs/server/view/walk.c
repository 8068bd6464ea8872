/* A view by path, for the operator's commands. */
#include "internal.h"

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

int cfs_view_resolve(struct cfs_view *view, const char *path, struct cfs_view_file *out)
{
    cfs_autobuf struct cfs_buf plain = {0};
    if (cfs_path_normalise(path, &plain) < 0)
        return cfs_fail(-EINVAL, "%s: a path in a view cannot have '..' in it", path);
    VIEW_GUARD(view_enter(view));
    struct lookup found;
    CFS_TRY(view_get(view, CFS_ROOT, &found));
    char *rest = NULL;
    for (const char *part = strtok_r((char *)plain.data, "/", &rest); part;
         part = strtok_r(NULL, "/", &rest)) {
        struct lookup dir = found;
        int rc = S_ISDIR(dir.attrs.mode) ? view_find_name(view, &dir, part, &found) : -ENOTDIR;
        if (rc == 0 && found.hidden)
            rc = -ENOENT;
        if (rc < 0)
            return cfs_fail(rc, "%s in the view of %s: %s", path, view->name, strerror(-rc));
    }
    describe(view, &found, out);
    return 0;
}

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
    struct lookup child;
    CFS_TRY(view_get_child(view, id, text, &child));
    describe(view, &child, out);
    return 0;
}

int cfs_view_list(struct cfs_view *view, uint64_t dir, bool changes_only, cfs_file_visitor *visit,
                  void *context)
{
    cfs_autostrings struct cfs_strings names = {0};
    {
        VIEW_GUARD(view_enter(view));
        CFS_TRY(view_child_names(view, dir, changes_only, &names));
    }
    cfs_strings_sort(&names);
    for (size_t i = 0; i < names.count; i++) {
        struct cfs_view_file file;
        int rc = describe_child(view, dir, names.items[i], &file);
        if (rc == -ENOENT)
            continue;
        CFS_TRY(rc);
        CFS_TRY(visit(context, names.items[i], &file));
    }
    return 0;
}
