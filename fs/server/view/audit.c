/* Telling the audit log what the view produced and was given. What cannot be logged is not given.
 */
#include "internal.h"

static int add_event(struct cfs_view *view, const struct cfs_audit_event *event)
{
    int rc = view->audit ? cfs_audit_add(view->audit, event) : 0;
    if (rc >= 0)
        return 0;
    cfs_log("cannot write the audit log: %s", cfs_error());
    return rc == -ENOSPC ? rc : -EIO;
}

int view_audit(struct cfs_view *view, enum cfs_audit_kind kind, const struct lookup *found)
{
    enum cfs_origin origin = found->attrs.origin;
    if (origin == CFS_ORIGIN_SELF || found->id == CFS_ROOT ||
        (kind != CFS_AUDIT_DELIVERED && origin != CFS_ORIGIN_PROMOTED) ||
        view->options.mode == CFS_VIEW_SNAPSHOT)
        return 0;
    /* A file that a rebase kept from an earlier base has no entry, and no path, in this one. */
    bool in_base = found->id <= view->base->root.span;
    if (in_base && !view->audited)
        view->audited = cfs_alloc(view->base->root.span);
    if (in_base && (view->audited[found->id - 1] & (1U << kind)))
        return 0;

    cfs_autobuf struct cfs_buf path = {0};
    (void)cfs_buf_grow(&path, 0);
    if (in_base && cfs_tree_path(view->tree, found->id - 1, &path) < 0)
        return view_damage(view, NULL);
    struct cfs_content content = {0};
    if (S_ISREG(found->attrs.mode))
        view_content(found, &content);
    struct cfs_audit_event event = {.kind = kind,
                                    .time = cfs_now(),
                                    .origin = origin,
                                    .digest = content.digest,
                                    .size = content.size,
                                    .path = (const char *)path.data};
    CFS_TRY(add_event(view, &event));
    if (in_base) {
        view->audited[found->id - 1] |= 1U << kind;
        view->status.hit_files += kind == CFS_AUDIT_DELIVERED;
    }
    return 0;
}

int view_audit_produced(struct cfs_view *view, const struct node *node)
{
    if (!view->audit)
        return 0;
    cfs_autofree char *path = view_node_path(node);
    /* The path is the present one, so the time is that of the last change, a rename included. */
    struct timespec changed = node->attrs.ctime;
    struct cfs_audit_event event = {.kind = CFS_AUDIT_PRODUCED,
                                    .time = changed.tv_sec * CFS_SECOND + changed.tv_nsec,
                                    .origin = CFS_ORIGIN_SELF,
                                    .digest = node->attrs.seal.digest,
                                    .size = node->attrs.size,
                                    .path = path};
    return add_event(view, &event);
}
