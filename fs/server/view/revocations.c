/* Following the operator: revocations, and content that was set aside. */
#include "internal.h"

void cfs_changes_add(struct cfs_buf *changes, uint64_t dir, const char *name, uint64_t node)
{
    cfs_buf_u64(changes, dir);
    cfs_buf_u64(changes, node);
    cfs_buf_add(changes, name, strlen(name) + 1);
}

static void note_names(struct cfs_buf *changes, const struct node *node)
{
    for (const struct name *name = node->names; name; name = name->link_next)
        cfs_changes_add(changes, name->dir_id, name->text, node->id);
    if (!node->names)
        cfs_changes_add(changes, 0, "", node->id);
}

static bool is_lost(struct cfs_view *view, struct node *node)
{
    if (node->names && view_work_seal_is_broken(view, node))
        return true;
    struct stat file;
    return node->attrs.place == PLACE_REF && node->names &&
           fstatat(view->refs_fd, cfs_hex(&node->attrs.seal.digest).text, &file,
                   AT_SYMLINK_NOFOLLOW) < 0 &&
           errno == ENOENT;
}

int view_drop_lost(struct cfs_view *view, struct cfs_buf *changes)
{
    struct stat file;
    if (fstatat(view->state_fd, CFS_STATE_LOST, &file, 0) < 0)
        return 0;
    for (struct node *node = view->nodes, *next; node; node = next) {
        next = node->hh.next;
        if (!is_lost(view, node))
            continue;
        note_names(changes, node);
        for (uint32_t links = node->attrs.nlink; links; links--) {
            cfs_autofree char *text = cfs_strdup(node->names->text);
            CFS_TRY(view_purge(view, node->names->dir, text));
        }
    }
    const struct journal *journal = &view->journal;
    if (view->io->fsync(journal->fd[0]) < 0 || view->io->fsync(journal->fd[1]) < 0 ||
        view->io->unlinkat(view->state_fd, CFS_STATE_LOST, 0) < 0)
        return cfs_fail_errno("cannot save the removal of lost files");
    return 0;
}

struct barred view_barred_load(const struct cfs_store *store)
{
    struct barred barred = {0};
    barred.all = cfs_revoked_purls_read(store, &barred.purls) < 0;
    if (barred.all)
        cfs_log("all prefetched files are hidden: %s", cfs_error());
    return barred;
}

bool view_bars(const struct barred *barred, const char *purl)
{
    return barred->all || cfs_purl_set_covers(&barred->purls, purl);
}

bool view_is_barred(const struct barred *barred, const struct node *node)
{
    cfs_autofree char *purl =
        barred->all || !cfs_purl_set_is_empty(&barred->purls) ? view_prefetched_purl(node) : NULL;
    return purl && view_bars(barred, purl);
}

static bool is_in_revoked_package(const struct cfs_view *view, const struct node *node)
{
    return is_base_id(node->id) && cfs_revoked_number(view->revoked->strict, node->id - 1);
}

/* A promotion makes the folders that lead to its files, and they are revoked with them; the view's
 * own files must not go too. A package's folder is another matter: half of one would be trusted. */
void view_mark_own_folders(struct cfs_view *view)
{
    for (const struct node *node = view->nodes; node && view->revoked->range_count;
         node = node->hh.next) {
        if (node->attrs.origin != CFS_ORIGIN_SELF || S_ISDIR(node->attrs.mode))
            continue;
        for (const struct name *name = node->names; name; name = name->link_next)
            for (struct node *dir = name->dir;
                 !dir->has_own_files && dir->names && !is_in_revoked_package(view, dir);
                 dir = dir->names->dir)
                dir->has_own_files = true;
    }
}

/* Notes the base entries that are in a range of `one` and in none of `other`. */
static void note_ranges(struct cfs_view *view, const struct cfs_revoked *one,
                        const struct cfs_revoked *other, struct cfs_buf *changes)
{
    for (size_t i = 0; i < one->range_count; i++) {
        uint64_t end = CFS_MIN(one->ranges[i].first + one->ranges[i].count, view->base->root.span);
        for (uint64_t number = CFS_MAX(one->ranges[i].first, 1); number < end; number++) {
            if (cfs_revoked_number(other, number))
                continue;
            const struct node *node = view_node(view, number + 1);
            struct cfs_entry entry;
            if (node)
                note_names(changes, node);
            else if (cfs_tree_get(view->tree, number, &entry) == 0)
                cfs_changes_add(changes, entry.parent + 1, entry.name, number + 1);
        }
    }
}

int cfs_view_reload_revocations(struct cfs_view *view, struct cfs_buf *changes)
{
    cfs_auto(cfs_revoked) fresh = NULL;
    CFS_TRY(cfs_revoked_load(view->store, &view->identity.base, &fresh));
    struct barred barred = view_barred_load(view->store);
    VIEW_GUARD(view_enter(view));

    struct barred was_barred = view->barred;
    view->barred = barred;
    for (const struct node *node = view->nodes; node; node = node->hh.next)
        if (view_is_barred(&was_barred, node) || view_is_barred(&barred, node))
            note_names(changes, node);
    cfs_purl_set_clear(&was_barred.purls);

    cfs_auto(cfs_revoked) old = view->revoked;
    view->revoked = cfs_steal(fresh);
    view_mark_own_folders(view);
    /* An earlier server may have died before it told the kernel. */
    const struct cfs_revoked nothing = {0};
    const struct cfs_revoked *told = view->options.mode == CFS_VIEW_RESUME ? &nothing : old;
    note_ranges(view, old, view->revoked, changes);
    note_ranges(view, view->revoked, told, changes);
    /* Files that a rebase kept from an earlier base are in no range. And a folder that stayed for
     * the view's own files may now be hidden, as part of a revoked package. */
    for (const struct node *node = view->nodes; node; node = node->hh.next) {
        const struct cfs_digest *digest = &node->attrs.seal.digest;
        bool kept =
            node->extra[EXTRA_EARLIER_SIGNER] &&
            (cfs_revoked_content(old, digest, node->attrs.origin, node->attrs.written) ||
             cfs_revoked_content(view->revoked, digest, node->attrs.origin, node->attrs.written));
        if (kept || (node->has_own_files && is_in_revoked_package(view, node)))
            note_names(changes, node);
    }
    cfs_reader_rest(view->reader);
    return view->options.mode == CFS_VIEW_SNAPSHOT ? 0 : view_drop_lost(view, changes);
}
