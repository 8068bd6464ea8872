/* Making and removing names. */
#include "internal.h"

unsigned view_depth(const struct node *dir)
{
    unsigned depth = 0;
    for (; dir->names; dir = dir->names->dir)
        depth++;
    return depth;
}

void view_record_link(struct cfs_view *view, uint64_t dir, struct attrs *attrs, const char *text,
                      uint64_t child)
{
    const struct name *name = view_name(view, dir, text);
    if (name && child == NO_CHILD && !name_shadows(name))
        child = NO_NAME;
    record_name(&view->txn, dir, text, name ? name->cookie : attrs->next_cookie++, child);
}

void view_record_unlinked(struct cfs_view *view, const struct node *node, struct timespec now)
{
    struct attrs attrs = node->attrs;
    attrs.nlink = S_ISDIR(attrs.mode) ? 0 : attrs.nlink - 1;
    attrs.ctime = now;
    record_node(&view->txn, node->id, &attrs);
}

static const struct name *any_child(const struct node *dir, size_t *at)
{
    const struct name *name = NULL;
    do
        name = view_next_name(dir, at);
    while (name && !name->child);
    return name;
}

static int purge_children(struct cfs_view *view, struct node *dir)
{
    /* Removing a name may move the others. */
    cfs_autostrings struct cfs_strings texts = {0};
    size_t at = 0;
    for (const struct name *name; (name = any_child(dir, &at));)
        cfs_strings_add(&texts, name->text);
    for (size_t i = 0; i < texts.count; i++)
        CFS_TRY(view_purge(view, dir, texts.items[i]));
    return 0;
}

int view_purge(struct cfs_view *view, struct node *dir, const char *text)
{
    struct node *child = view_name(view, dir->id, text)->child;
    CFS_TRY(purge_children(view, child));
    struct attrs parent = dir->attrs;
    struct cfs_buf *txn = view_begin(view);
    view_record_link(view, dir->id, &parent, text, NO_CHILD);
    parent.nlink -= S_ISDIR(child->attrs.mode);
    record_node(txn, dir->id, &parent);
    if (S_ISDIR(child->attrs.mode) || child->attrs.nlink == 1)
        record_drop(txn, child->id);
    else
        view_record_unlinked(view, child, child->attrs.ctime);
    return view_commit(view, NULL, 0, CHANGE_VITAL);
}

int view_find_to_change(struct cfs_view *view, struct lookup *dir, const char *text,
                        struct lookup *out)
{
    if (!*text || strchr(text, '/') || strcmp(text, ".") == 0 || strcmp(text, "..") == 0)
        return -EINVAL;
    CFS_TRY(view_copy_up(view, dir));
    CFS_TRY(view_find_name(view, dir, text, out));
    CFS_TRY(view_copy_up(view, out));
    if (!out->hidden)
        return 0;
    CFS_TRY(view_purge(view, dir->node, text));
    dir->attrs = dir->node->attrs;
    return -ENOENT;
}

/* Readies `parent` for a new name. */
static int find_vacancy(struct cfs_view *view, uint64_t dir, const char *text,
                        struct lookup *parent)
{
    struct lookup child;
    CFS_TRY(view_get_dir(view, dir, parent));
    int rc = view_find_to_change(view, parent, text, &child);
    if (rc == -ENOENT)
        return 0;
    return rc < 0 ? rc : -EEXIST;
}

static int commit_in_dir(struct cfs_view *view, const struct cfs_caller *caller,
                         struct lookup *parent, const char *text, uint64_t child,
                         struct timespec now, enum change change)
{
    view_record_link(view, parent->id, &parent->attrs, text, child);
    parent->attrs.mtime = parent->attrs.ctime = now;
    record_node(&view->txn, parent->id, &parent->attrs);
    return view_commit(view, caller, child, change);
}

/* What root makes is the owner's, so that an operator's touch leaves the cache usable. Any other
 * user must own what they make, or they could not go on to change it. */
static void set_maker(const struct cfs_view *view, const struct cfs_caller *caller,
                      const struct attrs *parent, struct attrs *attrs)
{
    bool owner = !caller || caller->uid == 0 || caller->uid == view->options.uid;
    attrs->uid = owner ? OWNER : caller->uid;
    attrs->gid = owner ? OWNER : caller->gid;
    if (parent->mode & S_ISGID) {
        attrs->gid = parent->gid;
        attrs->mode |= S_ISDIR(attrs->mode) ? S_ISGID : 0;
    }
}

static int check_kind(mode_t mode, size_t target_size)
{
    if (S_ISCHR(mode) || S_ISBLK(mode))
        return -EPERM;
    if (S_ISLNK(mode) && (target_size == 0 || target_size > CFS_TARGET_MAX))
        return target_size ? -ENAMETOOLONG : -ENOENT;
    bool known =
        S_ISREG(mode) || S_ISDIR(mode) || S_ISLNK(mode) || S_ISFIFO(mode) || S_ISSOCK(mode);
    return known ? 0 : -EINVAL;
}

int cfs_view_make(struct cfs_view *view, const struct cfs_caller *caller, uint64_t dir,
                  const char *name, mode_t mode, const char *target, struct stat *out)
{
    CFS_TRY(view_keep_up(view));
    VIEW_GUARD(view_enter(view));
    const uint64_t *answer = view_answered(view, caller);
    if (answer)
        return view_stat_id(view, *answer, out);
    size_t target_size = S_ISLNK(mode) && target ? strlen(target) : 0;
    CFS_TRY(check_kind(mode, target_size));
    struct lookup parent;
    CFS_TRY(find_vacancy(view, dir, name, &parent));

    struct attrs attrs = {.mode = mode & (S_IFMT | ALLPERMS), .nlink = 1, .size = target_size};
    set_maker(view, caller, &parent.attrs, &attrs);
    if (S_ISDIR(mode)) {
        if (view_depth(parent.node) >= CFS_DEPTH_MAX)
            return -ENAMETOOLONG;
        attrs.nlink = 2;
        attrs.size = CFS_BLOCK;
        attrs.first_added = attrs.next_cookie = FIRST_COOKIE;
        parent.attrs.nlink++;
    }
    CFS_TRY(view_admit(view, NULL, &attrs, target_size));
    attrs.atime = attrs.mtime = attrs.ctime = view_stamp(view);
    attrs.written = view->last_stamp;

    uint64_t id = view->position.next_id;
    struct cfs_buf *txn = view_begin(view);
    record_node(txn, id, &attrs);
    if (target_size)
        record_extra(txn, id, EXTRA_TARGET, target, target_size);
    CFS_TRY(commit_in_dir(view, caller, &parent, name, id, attrs.ctime, CHANGE_ADDS));
    view->status.written_files += S_ISREG(mode);
    return view_stat_id(view, id, out);
}

int cfs_view_link(struct cfs_view *view, const struct cfs_caller *caller, uint64_t node,
                  uint64_t dir, const char *name, struct stat *out)
{
    CFS_TRY(view_keep_up(view));
    VIEW_GUARD(view_enter(view));
    if (view_answered(view, caller))
        return view_stat_id(view, node, out);
    struct lookup parent;
    struct lookup file;
    CFS_TRY(find_vacancy(view, dir, name, &parent));
    CFS_TRY(view_get(view, node, &file));
    if (S_ISDIR(file.attrs.mode))
        return -EPERM;
    if (!file.attrs.nlink)
        return -ENOENT;
    if (file.attrs.nlink >= CFS_LINKS_MAX)
        return -EMLINK;
    CFS_TRY(view_copy_up(view, &file));
    file.attrs.nlink++;
    CFS_TRY(view_admit(view, file.node, &file.attrs, view_metadata(file.node)));
    file.attrs.ctime = view_stamp(view);
    record_node(view_begin(view), node, &file.attrs);
    CFS_TRY(commit_in_dir(view, caller, &parent, name, node, file.attrs.ctime, CHANGE_ADDS));
    return view_stat_id(view, node, out);
}

static int refuse_child(void *context, const char *text, const struct lookup *child,
                        uint64_t cookie)
{
    (void)context, (void)text, (void)child, (void)cookie;
    return -ENOTEMPTY;
}

int view_vacate(struct cfs_view *view, struct lookup *dir)
{
    CFS_TRY(view_each_child(view, dir, 0, refuse_child, NULL));
    return purge_children(view, dir->node);
}

static int remove_name(struct cfs_view *view, const struct cfs_caller *caller, uint64_t dir,
                       const char *name, bool directory)
{
    (void)view_keep_up(view);
    VIEW_GUARD(view_enter(view));
    if (view_answered(view, caller))
        return 0;
    struct lookup parent;
    struct lookup child;
    CFS_TRY(view_get_dir(view, dir, &parent));
    CFS_TRY(view_find_to_change(view, &parent, name, &child));
    if (S_ISDIR(child.attrs.mode) != directory)
        return directory ? -ENOTDIR : -EISDIR;
    if (directory) {
        CFS_TRY(view_vacate(view, &child));
        parent.attrs.nlink--;
    }
    struct timespec now = view_stamp(view);
    (void)view_begin(view);
    view_record_unlinked(view, child.node, now);
    return commit_in_dir(view, caller, &parent, name, NO_CHILD, now, view_removal(&child.attrs));
}

int cfs_view_unlink(struct cfs_view *view, const struct cfs_caller *caller, uint64_t dir,
                    const char *name)
{
    return remove_name(view, caller, dir, name, false);
}

int cfs_view_rmdir(struct cfs_view *view, const struct cfs_caller *caller, uint64_t dir,
                   const char *name)
{
    return remove_name(view, caller, dir, name, true);
}

void cfs_view_forget(struct cfs_view *view, uint64_t node)
{
    VIEW_GUARD(view_lock(view));
    const struct node *forgotten = view_node(view, node);
    if (!forgotten || forgotten->attrs.nlink)
        return;
    /* If this fails, the node goes when the view is next opened. */
    view_use(view);
    record_drop(view_begin(view), node);
    (void)view_commit(view, NULL, 0, view_removal(&forgotten->attrs));
}
