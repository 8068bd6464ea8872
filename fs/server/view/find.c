/* Finding nodes: the view's own changes first, then the base, less what is revoked. */
#include "internal.h"

#define IO_SIZE (64 * CFS_KIB) /* what stdio and cp take as a hint: fewer, larger requests */
#define SECTOR 512

int view_damage(struct cfs_view *view, const struct node *node)
{
    cfs_autofree char *path = node ? view_node_path(node) : cfs_strdup("");
    cfs_autofree char *shown = cfs_escape(path);
    view->status.integrity_failures++;
    if (view->options.mode != CFS_VIEW_SNAPSHOT)
        cfs_log("refused a read with EIO: %s%s%s", shown, *shown ? ": " : "", cfs_error());
    /* If it is mended, the next read must open it afresh. */
    cfs_reader_rest(view->reader);
    return -EIO;
}

static struct timespec to_timespec(int64_t time)
{
    int64_t rest = time % CFS_SECOND;
    return (struct timespec){time / CFS_SECOND - (rest < 0), rest < 0 ? rest + CFS_SECOND : rest};
}

/* Never the same twice, so that a changed time always shows a change. */
struct timespec view_stamp(struct cfs_view *view)
{
    int64_t now = view->io->now();
    bool stuck = now <= view->last_stamp && view->last_stamp - now < CFS_SECOND;
    view->last_stamp = stuck ? view->last_stamp + 1 : now;
    return to_timespec(view->last_stamp);
}

static bool is_hidden(const struct cfs_view *view, const struct lookup *found)
{
    const struct attrs *attrs = &found->attrs;
    if (found->id == CFS_ROOT)
        return false;
    if (attrs->origin == CFS_ORIGIN_SELF && !S_ISDIR(attrs->mode))
        return view_is_barred(&view->barred, found->node);
    if (is_base_id(found->id) && cfs_revoked_number(view->revoked, found->id - 1))
        return !found->node || !found->node->has_own_files ||
               cfs_revoked_number(view->revoked->strict, found->id - 1);
    if (attrs->place == PLACE_BASE)
        return cfs_revoked_entry(view->revoked, &found->entry);
    return S_ISREG(attrs->mode) &&
           cfs_revoked_content(view->revoked, &attrs->seal.digest, attrs->origin, attrs->written);
}

void view_lookup_from_entry(const struct cfs_view *view, const struct cfs_entry *entry,
                            struct lookup *out)
{
    struct timespec time = to_timespec(entry->mtime);
    out->id = entry->number + 1;
    out->node = NULL;
    out->entry = *entry;
    out->attrs = (struct attrs){.mode = entry->mode,
                                .uid = OWNER,
                                .gid = OWNER,
                                .nlink = 1,
                                .atime = time,
                                .mtime = time,
                                .ctime = time,
                                .origin = (uint8_t)entry->origin,
                                .place = PLACE_BASE};
    if (S_ISDIR(entry->mode)) {
        out->attrs.nlink = 2 + entry->subdirs;
        out->attrs.size = CFS_BLOCK;
        out->attrs.place = PLACE_INLINE;
        out->attrs.first_added = out->attrs.next_cookie = FIRST_COOKIE + entry->children;
    } else {
        out->attrs.size = S_ISLNK(entry->mode) ? strlen(entry->target) : entry->content.size;
    }
    out->hidden = is_hidden(view, out);
}

static int get_entry(struct cfs_view *view, uint64_t id, struct cfs_entry *out)
{
    int rc = id && is_base_id(id) ? cfs_tree_get(view->tree, id - 1, out) : -ENOENT;
    if (rc == -ENOENT)
        return -ESTALE;
    return rc < 0 ? view_damage(view, NULL) : 0;
}

static int found_node(struct cfs_view *view, struct node *node, struct lookup *out)
{
    out->id = node->id;
    out->node = node;
    out->attrs = node->attrs;
    if (node->attrs.place == PLACE_BASE) {
        /* Its entry may be hidden because it cannot be read. */
        if (cfs_revoked_number(view->revoked, node->id - 1)) {
            out->entry = (struct cfs_entry){0};
            out->hidden = true;
            return 0;
        }
        CFS_TRY(get_entry(view, node->id, &out->entry));
        if ((out->entry.mode ^ node->attrs.mode) & S_IFMT)
            return -ESTALE;
    }
    out->hidden = is_hidden(view, out);
    return 0;
}

int view_find_id(struct cfs_view *view, uint64_t id, struct lookup *out)
{
    struct node *node = view_node(view, id);
    if (node)
        return found_node(view, node, out);
    struct cfs_entry entry;
    CFS_TRY(get_entry(view, id, &entry));
    if (view_name(view, entry.parent + 1, entry.name))
        return -ESTALE;
    view_lookup_from_entry(view, &entry, out);
    return 0;
}

int view_find_name(struct cfs_view *view, const struct lookup *dir, const char *text,
                   struct lookup *out)
{
    if (strlen(text) > CFS_NAME_MAX)
        return -ENAMETOOLONG;
    const struct name *name = dir->node ? view_name(view, dir->id, text) : NULL;
    if (name)
        return name->child ? found_node(view, name->child, out) : -ENOENT;
    if (dir->attrs.first_added == FIRST_COOKIE)
        return -ENOENT;
    struct cfs_entry entry;
    int rc = cfs_tree_lookup(view->tree, dir->id - 1, text, &entry);
    if (rc < 0)
        return rc == -ENOENT || cfs_revoked_all(view->revoked, view->base)
                   ? -ENOENT
                   : view_damage(view, NULL);
    view_lookup_from_entry(view, &entry, out);
    return 0;
}

int view_get(struct cfs_view *view, uint64_t id, struct lookup *out)
{
    CFS_TRY(view_find_id(view, id, out));
    return out->hidden ? cfs_fail(-EIO, "it was revoked") : 0;
}

int view_get_dir(struct cfs_view *view, uint64_t id, struct lookup *out)
{
    CFS_TRY(view_find_id(view, id, out));
    if (!S_ISDIR(out->attrs.mode))
        return -ENOTDIR;
    return out->hidden || !out->attrs.nlink ? -ENOENT : 0;
}

int view_get_child(struct cfs_view *view, uint64_t dir, const char *text, struct lookup *out)
{
    struct lookup parent;
    CFS_TRY(view_get_dir(view, dir, &parent));
    CFS_TRY(view_find_name(view, &parent, text, out));
    return out->hidden ? -ENOENT : 0;
}

int view_copy_up(struct cfs_view *view, struct lookup *found)
{
    if (!found->node)
        found->node = view_node(view, found->id);
    if (!found->node) {
        struct lookup parent;
        CFS_TRY(view_find_id(view, found->entry.parent + 1, &parent));
        if (!parent.attrs.nlink)
            return -ESTALE;
        CFS_TRY(view_copy_up(view, &parent));
        struct cfs_buf *txn = view_begin(view);
        record_node(txn, found->id, &found->attrs);
        record_name(txn, parent.id, found->entry.name, FIRST_COOKIE + found->entry.index,
                    found->id);
        CFS_TRY(view_commit(view, NULL, 0, CHANGE_TIDIES));
        found->node = view_node(view, found->id);
    }
    found->attrs = found->node->attrs;
    return 0;
}

void view_content(const struct lookup *found, struct cfs_content *out)
{
    const struct attrs *attrs = &found->attrs;
    if (attrs->place == PLACE_BASE)
        *out = found->entry.content;
    else
        *out = (struct cfs_content){attrs->seal.digest, attrs->seal.chunks, attrs->size};
}

/* Every field comes from the view's own state, none from the files behind it. */
void view_stat(const struct cfs_view *view, const struct lookup *found, struct stat *out)
{
    const struct attrs *attrs = &found->attrs;
    uint64_t blocks = S_ISLNK(attrs->mode) ? 0 : blocks_in(attrs->size);
    blocks -= CFS_MIN(blocks, view_holes_blocks(found->node));
    *out = (struct stat){.st_ino = found->id,
                         .st_mode = attrs->mode,
                         .st_nlink = attrs->nlink,
                         .st_uid = attrs->uid == OWNER ? view->options.uid : attrs->uid,
                         .st_gid = attrs->gid == OWNER ? view->options.gid : attrs->gid,
                         .st_size = (off_t)attrs->size,
                         .st_blksize = IO_SIZE,
                         .st_blocks = (blkcnt_t)(blocks * (CFS_BLOCK / SECTOR)),
                         .st_atim = attrs->atime,
                         .st_mtim = attrs->mtime,
                         .st_ctim = attrs->ctime};
}

int view_stat_id(struct cfs_view *view, uint64_t id, struct stat *out)
{
    struct lookup found;
    CFS_TRY(view_get(view, id, &found));
    view_stat(view, &found, out);
    return 0;
}

int cfs_view_getattr(struct cfs_view *view, uint64_t node, struct stat *out)
{
    VIEW_GUARD(view_enter(view));
    return view_stat_id(view, node, out);
}

int cfs_view_lookup(struct cfs_view *view, uint64_t dir, const char *name, struct stat *out)
{
    VIEW_GUARD(view_enter(view));
    struct lookup child;
    CFS_TRY(view_get_child(view, dir, name, &child));
    CFS_TRY(view_audit(view, CFS_AUDIT_LOOKED_UP, &child));
    view_stat(view, &child, out);
    return 0;
}

int cfs_view_readlink(struct cfs_view *view, uint64_t node, char *target)
{
    VIEW_GUARD(view_enter(view));
    struct lookup link;
    CFS_TRY(view_get(view, node, &link));
    if (!S_ISLNK(link.attrs.mode))
        return -EINVAL;
    const char *text = "";
    if (link.attrs.place == PLACE_BASE)
        text = link.entry.target;
    else if (extra_size(link.node, EXTRA_TARGET))
        text = (const char *)link.node->extra[EXTRA_TARGET]->data;
    memcpy(target, text, strlen(text) + 1);
    return 0;
}
