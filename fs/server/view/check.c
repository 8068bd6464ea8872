/* Checking a view's own records, for fsck. */
#include "internal.h"

#define CHECK_DEPTH_MAX (2 * CFS_DEPTH_MAX + 2)

static bool reaches_root(const struct node *node)
{
    for (unsigned depth = 0; node->names && depth < CHECK_DEPTH_MAX; depth++)
        node = node->names->dir;
    return node->id == CFS_ROOT && !node->names;
}

static const char *signature_fault(struct cfs_view *view, const struct node *node,
                                   const struct cfs_keyring *ring)
{
    struct lookup file;
    if (view_find_id(view, node->id, &file) < 0)
        return "it cannot be read";
    struct provenance provenance;
    view_provenance(view, &file, &provenance);
    if (!cfs_statement_check(&provenance.statement, &provenance.signer.key, &provenance.signature))
        return "its signature does not hold";
    if (node->extra[EXTRA_EARLIER_SIGNER] &&
        !cfs_signer_check(&provenance.signer, CFS_OPERATOR, ring))
        return "its signer is not trusted";
    return NULL;
}

static const char *fault(struct cfs_view *view, struct node *node, const struct cfs_keyring *ring)
{
    uint32_t names = node->id == CFS_ROOT;
    for (const struct name *name = node->names; name; name = name->link_next)
        names++;
    uint32_t expected = S_ISDIR(node->attrs.mode) ? node->attrs.nlink > 0 : node->attrs.nlink;
    if (names != expected)
        return "its link count does not match its names";
    if (names && !reaches_root(node))
        return "no path leads to it";
    /* A mounted view may have let go of the work file since the snapshot was made. */
    if (names && view_work_seal_is_broken(view, node) &&
        (node->fd >= 0 || !view_journal_has_moved(view)))
        return CFS_SEAL_BROKEN;
    return node->attrs.sealed ? signature_fault(view, node, ring) : NULL;
}

int cfs_view_check(struct cfs_view *view, const struct cfs_keyring *ring,
                   void (*problem)(void *context, const char *message), void *context)
{
    cfs_autostrings struct cfs_strings lines = {0};
    if (view_index_check(view) < 0)
        cfs_strings_add(&lines, cfs_error());
    if (!cfs_signer_check(&view->signer, view->name, ring) ||
        memcmp(&view->signer.key, cfs_key_public(view->key), sizeof view->signer.key) != 0)
        cfs_strings_add(&lines, "its key is not certified by this store");
    {
        VIEW_GUARD(view_enter(view));
        for (struct node *node = view->nodes; node; node = node->hh.next) {
            const char *what = fault(view, node, ring);
            if (!what)
                continue;
            cfs_autofree char *path = view_node_path(node);
            cfs_autofree char *shown = cfs_escape(path);
            cfs_strings_addf(&lines, "node %" PRIu64 " (%s): %s", node->id, shown, what);
        }
    }
    for (size_t i = 0; i < lines.count; i++)
        problem(context, lines.items[i]);
    return (int)lines.count;
}
