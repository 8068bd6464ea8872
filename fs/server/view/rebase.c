/* Moving a view to another base. Its changes are made again in a new state folder, which the
 * operator's command then puts in the place of the old one. */
#include "internal.h"

struct graft {
    struct cfs_view *old, *new;
    /* An old base entry that has to become the view's own gets its old id plus this. */
    uint64_t kept_ids;
    void (*hold)(const struct cfs_content *content);
};

static void record_extras(struct cfs_buf *txn, uint64_t id, const struct node *node)
{
    for (enum extra kind = 0; node && kind < EXTRA_KINDS; kind++)
        if (node->extra[kind])
            record_extra(txn, id, kind, node->extra[kind]->data, node->extra[kind]->size);
}

/* Gives an entry of the new base the attributes that the agent gave its old self. */
static int merge(struct cfs_view *view, const struct lookup *old, struct lookup *new)
{
    CFS_TRY(view_copy_up(view, new));
    struct attrs attrs = new->attrs;
    attrs.mode = old->attrs.mode;
    attrs.uid = old->attrs.uid;
    attrs.gid = old->attrs.gid;
    attrs.atime = old->attrs.atime;
    attrs.mtime = old->attrs.mtime;
    attrs.ctime = old->attrs.ctime;
    struct cfs_buf *txn = view_begin(view);
    record_node(txn, new->id, &attrs);
    record_extras(txn, new->id, old->node);
    return view_commit(view, NULL, 0, CHANGE_ADDS);
}

/* Adds to the transaction what an old base entry needs to stand without its base. */
static int record_earlier_signer(struct graft *graft, const struct lookup *old, uint64_t id,
                                 struct attrs attrs)
{
    struct cfs_buf *txn = &graft->new->txn;
    const struct cfs_entry *entry = &old->entry;
    if (S_ISLNK(attrs.mode)) {
        attrs.place = PLACE_INLINE;
        record_node(txn, id, &attrs);
        record_extra(txn, id, EXTRA_TARGET, entry->target, strlen(entry->target));
        return 0;
    }
    if (attrs.size)
        graft->hold(&entry->content);
    attrs.place = attrs.size ? PLACE_REF : PLACE_INLINE;
    attrs.written = entry->time;
    attrs.seal = (struct seal){entry->content.digest, entry->content.chunks, *entry->signature};
    record_node(txn, id, &attrs);
    cfs_autobuf struct cfs_buf signer = {0};
    cfs_buf_add(&signer, entry->signer, sizeof *entry->signer);
    if (entry->purl)
        cfs_buf_add(&signer, entry->purl, strlen(entry->purl));
    record_extra(txn, id, EXTRA_EARLIER_SIGNER, signer.data, signer.size);
    return 0;
}

/* Makes `text`, which is free in `dir`, lead to a node of the view's own that is like `old`. */
static int copy_node(struct graft *graft, const struct lookup *old, struct node *dir,
                     const char *text, uint64_t *id)
{
    struct cfs_view *view = graft->new;
    if (old->attrs.place == PLACE_WORK)
        return cfs_fail(-EIO, "one of its files could not be stored");
    *id = is_base_id(old->id) ? old->id + graft->kept_ids : old->id;
    const struct node *linked = view_node(view, *id);
    struct attrs attrs = linked ? linked->attrs : old->attrs;
    struct attrs parent = dir->attrs;
    attrs.nlink = linked ? attrs.nlink + 1 : 1;
    if (S_ISDIR(attrs.mode)) {
        attrs.nlink = 2;
        attrs.first_added = attrs.next_cookie = FIRST_COOKIE;
        parent.nlink++;
    }
    struct cfs_buf *txn = view_begin(view);
    if (attrs.place == PLACE_BASE)
        CFS_TRY(record_earlier_signer(graft, old, *id, attrs));
    else
        record_node(txn, *id, &attrs);
    record_extras(txn, *id, old->node);
    view_record_link(view, dir->id, &parent, text, *id);
    record_node(txn, dir->id, &parent);
    return view_commit(view, NULL, 0, CHANGE_ADDS);
}

/* Gives 1 if the new base has `text` in `dir`, whether or not it shows. */
static int find_new(struct cfs_view *view, uint64_t dir, const char *text, struct lookup *out)
{
    struct lookup parent;
    CFS_TRY(view_find_id(view, dir, &parent));
    int rc = view_find_name(view, &parent, text, out);
    if (rc < 0)
        return rc == -ENOENT ? 0 : rc;
    return 1;
}

static int clear_name(struct cfs_view *view, uint64_t dir, const char *text)
{
    struct lookup found;
    int rc = find_new(view, dir, text, &found);
    if (rc <= 0)
        return rc;
    CFS_TRY(view_copy_up(view, &found));
    return view_purge(view, view_node(view, dir), text);
}

/* Whether a node is the base entry that was always at this name. */
static bool is_in_place(struct cfs_view *view, const struct name *name)
{
    struct cfs_entry entry;
    return name && name_shadows(name) &&
           cfs_tree_lookup(view->tree, name->dir_id - 1, name->text, &entry) == 0 &&
           entry.number + 1 == name->child->id;
}

static int graft_dir(struct graft *graft, uint64_t from, uint64_t to, bool whole);

static int graft_name(struct graft *graft, uint64_t from, uint64_t to, const char *text, bool whole)
{
    struct lookup dir;
    struct lookup old;
    struct lookup new;
    CFS_TRY(view_find_id(graft->old, from, &dir));
    CFS_TRY(view_find_name(graft->old, &dir, text, &old));
    if (old.hidden)
        return 0;
    const struct name *name = view_name(graft->old, from, text);
    bool in_place = !whole && is_in_place(graft->old, name);
    int there = find_new(graft->new, to, text, &new);
    CFS_TRY(there);
    bool alike = there && !new.hidden && !((new.attrs.mode ^ old.attrs.mode) & S_IFMT);

    /* A base file that was only touched gives way to whatever the new base has. */
    if (in_place && old.attrs.place == PLACE_BASE && old.attrs.nlink == 1)
        return alike && cfs_digest_equal(&old.entry.content.digest, &new.entry.content.digest)
                   ? merge(graft->new, &old, &new)
                   : 0;
    /* A directory takes in the new base's, unless it was put in the place of the old base's. */
    bool added = name && !is_base_id(old.id) && !name_shadows(name);
    if (S_ISDIR(old.attrs.mode) && alike && (in_place || added)) {
        CFS_TRY(merge(graft->new, &old, &new));
        return graft_dir(graft, old.id, new.id, false);
    }
    uint64_t id = 0;
    CFS_TRY(clear_name(graft->new, to, text));
    CFS_TRY(copy_node(graft, &old, view_node(graft->new, to), text, &id));
    return S_ISDIR(old.attrs.mode) ? graft_dir(graft, old.id, id, !in_place) : 0;
}

/* With `whole`, the directory was moved, so what it has from the old base comes too. */
static int graft_dir(struct graft *graft, uint64_t from, uint64_t to, bool whole)
{
    const struct node *dir = view_node(graft->old, from);
    size_t at = 0;
    for (const struct name *name; dir && (name = view_next_name(dir, &at));)
        if (!name->child)
            CFS_TRY(clear_name(graft->new, to, name->text));
    cfs_autostrings struct cfs_strings texts = {0};
    CFS_TRY(view_child_names(graft->old, from, !whole, &texts));
    for (size_t i = 0; i < texts.count; i++)
        CFS_TRY(graft_name(graft, from, to, texts.items[i], whole));
    return 0;
}

/* No other thread has either view, so neither is locked. */
int cfs_view_rebase(struct cfs_view *old, struct cfs_view *new,
                    void (*hold)(const struct cfs_content *content))
{
    old->options.limits = new->options.limits = old->status.limits;
    /* Afterwards no byte is in the old state folder. */
    old->leaves_no_work_files = true;
    CFS_TRY(cfs_view_flush(old));
    cfs_audit_free(cfs_steal(old->audit));
    CFS_TRY(cfs_view_load(new));
    struct graft graft = {old, new, old->position.next_id, hold};
    new->position.next_id = old->position.next_id;
    new->status = old->status;
    struct lookup old_root;
    struct lookup new_root;
    CFS_TRY(view_find_id(old, CFS_ROOT, &old_root));
    CFS_TRY(view_find_id(new, CFS_ROOT, &new_root));
    CFS_TRY(merge(new, &old_root, &new_root));
    CFS_TRY(graft_dir(&graft, CFS_ROOT, CFS_ROOT, false));
    CFS_TRY(view_checkpoint(new));
    return view_status_save(new);
}
