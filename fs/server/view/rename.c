/* Renaming. A base directory moves as one name: its entries stay where they are in the base. */
#include "internal.h"

#include <stdio.h>

struct side {
    struct lookup dir, child;
    const char *text;
    bool exists;
};

static bool is_dir(const struct side *side)
{
    return side->exists && S_ISDIR(side->child.attrs.mode);
}

/* Only directories that have nodes count; those of a base are bounded when it is made. */
static bool is_taller(const struct node *dir, unsigned levels)
{
    if (levels == 0)
        return true;
    size_t at = 0;
    for (const struct name *name; (name = view_next_name(dir, &at));)
        if (name->child && name->child->listing && is_taller(name->child, levels - 1))
            return true;
    return false;
}

static bool contains(const struct node *dir, const struct node *other)
{
    while (other != dir && other->names)
        other = other->names->dir;
    return other == dir;
}

static int check_move(const struct side *from, const struct side *to)
{
    if (!is_dir(from))
        return 0;
    if (contains(from->child.node, to->dir.node))
        return -EINVAL;
    unsigned depth = view_depth(to->dir.node);
    if (depth > view_depth(from->dir.node) &&
        is_taller(from->child.node, CFS_DEPTH_MAX - CFS_MIN(depth, CFS_DEPTH_MAX)))
        return -ENAMETOOLONG;
    return 0;
}

static int check_replace(struct cfs_view *view, const struct side *from, struct side *to)
{
    if (!to->exists)
        return 0;
    if (is_dir(to) && contains(to->child.node, from->dir.node))
        return -ENOTEMPTY;
    if (is_dir(from) != is_dir(to))
        return is_dir(from) ? -ENOTDIR : -EISDIR;
    return is_dir(to) ? view_vacate(view, &to->child) : 0;
}

static int find_side(struct cfs_view *view, uint64_t dir, const char *text, struct side *out)
{
    CFS_TRY(view_get_dir(view, dir, &out->dir));
    int rc = view_find_to_change(view, &out->dir, text, &out->child);
    out->text = text;
    out->exists = rc == 0;
    return rc == -ENOENT ? 0 : rc;
}

static void record_moved(struct cfs_view *view, const struct node *node, struct timespec now)
{
    struct attrs attrs = node->attrs;
    attrs.ctime = now;
    record_node(&view->txn, node->id, &attrs);
}

static int commit_rename(struct cfs_view *view, const struct cfs_caller *caller,
                         const struct side *from, const struct side *to, bool exchange)
{
    struct attrs source = from->dir.node->attrs;
    struct attrs other = to->dir.node->attrs;
    struct attrs *target = from->dir.id == to->dir.id ? &source : &other;
    struct timespec now = view_stamp(view);
    struct cfs_buf *txn = view_begin(view);

    view_record_link(view, from->dir.id, &source, from->text, exchange ? to->child.id : NO_CHILD);
    /* In the old name's place if it can be: a listing that renames each entry then comes to an end.
     */
    const struct name *old = view_name(view, from->dir.id, from->text);
    if (target == &source && !name_shadows(old) && !view_name(view, to->dir.id, to->text))
        record_name(txn, to->dir.id, to->text, old->cookie, from->child.id);
    else
        view_record_link(view, to->dir.id, target, to->text, from->child.id);
    record_moved(view, from->child.node, now);
    if (exchange)
        record_moved(view, to->child.node, now);
    else if (to->exists)
        view_record_unlinked(view, to->child.node, now);

    source.nlink += (exchange && is_dir(to)) - is_dir(from);
    target->nlink += is_dir(from) - is_dir(to);
    source.mtime = source.ctime = target->mtime = target->ctime = now;
    record_node(txn, from->dir.id, &source);
    if (target != &source)
        record_node(txn, to->dir.id, target);
    return view_commit(view, caller, 0, CHANGE_ADDS);
}

int cfs_view_rename(struct cfs_view *view, const struct cfs_caller *caller, uint64_t from_dir,
                    const char *from_name, uint64_t to_dir, const char *to_name, unsigned flags)
{
    CFS_TRY(view_keep_up(view));
    VIEW_GUARD(view_enter(view));
    if (view_answered(view, caller))
        return 0;
    if (flags && flags != RENAME_NOREPLACE && flags != RENAME_EXCHANGE)
        return -EINVAL;
    bool exchange = flags == RENAME_EXCHANGE;
    struct side from;
    struct side to;
    /* The target first: clearing a hidden one away may take other nodes with it. */
    CFS_TRY(find_side(view, to_dir, to_name, &to));
    CFS_TRY(find_side(view, from_dir, from_name, &from));
    if (!from.exists || (exchange && !to.exists))
        return -ENOENT;
    if (to.exists && flags == RENAME_NOREPLACE)
        return -EEXIST;
    if (to.exists && from.child.id == to.child.id)
        return 0;
    CFS_TRY(check_move(&from, &to));
    CFS_TRY(exchange ? check_move(&to, &from) : check_replace(view, &from, &to));
    return commit_rename(view, caller, &from, &to, exchange);
}
