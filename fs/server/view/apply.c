/* Applying records to the tree in memory: the only way that it changes. */
#include "internal.h"

static size_t inline_size(const struct attrs *attrs)
{
    return S_ISREG(attrs->mode) && attrs->place == PLACE_INLINE ? attrs->size : 0;
}

/* Lets go of the bytes that `node` has and `next` has not, and makes room for the reverse. */
static void move_bytes(struct cfs_view *view, struct node *node, const struct attrs *next)
{
    const struct attrs *last = &node->attrs;
    if (next->place == PLACE_REF)
        view_hold(view, &next->seal.digest);
    if (last->place == PLACE_REF)
        view_unhold(view, &last->seal.digest);
    if (last->place == PLACE_WORK && (next->place != PLACE_WORK || next->work != last->work)) {
        view_work_close(view, node);
        view_defer_free_work(view, last->work, last->size);
    }

    size_t had = inline_size(last);
    size_t needs = inline_size(next);
    view->inline_bytes += needs - had;
    if (needs == 0) {
        free(cfs_steal(node->data));
    } else if (needs != had) {
        node->data = cfs_resize(node->data, needs, 1);
        if (needs > had)
            memset(node->data + had, 0, needs - had);
    }
}

static bool apply_node(struct cfs_view *view, uint64_t id, struct cfs_cursor *cursor)
{
    struct attrs next;
    if (!record_take_attrs(cursor, &next) || id == 0 || id > INT64_MAX ||
        (next.place == PLACE_BASE && !is_base_id(id)))
        return false;
    struct node *node = view_node(view, id);
    if (node) {
        if (((node->attrs.mode ^ next.mode) & S_IFMT) ||
            node->attrs.first_added != next.first_added)
            return false;
        view_account(view, node, false);
    } else {
        node = view_node_add(view, id);
        if (S_ISDIR(next.mode))
            node->listing = cfs_alloc(sizeof *node->listing);
    }

    bool rewritten = node->attrs.written != next.written || node->attrs.size != next.size;
    if (!rewritten && !next.sealed && node->attrs.sealed) {
        next.sealed = true;
        next.seal = node->attrs.seal;
    }
    if (rewritten || next.place != PLACE_WORK)
        view_work_seal_drop(node);
    bool requeue = rewritten || next.place != node->attrs.place || !next.nlink;
    if (requeue)
        view_dequeue(view, node);
    node->version += rewritten;
    move_bytes(view, node, &next);
    node->attrs = next;
    if (requeue)
        view_enqueue(view, node);
    view_account(view, node, true);
    view_node_dirty(view, node);
    return true;
}

static bool apply_data(struct cfs_view *view, struct node *node, struct cfs_cursor *cursor)
{
    uint64_t offset = cfs_take_u32(cursor);
    uint32_t size = cfs_take_u32(cursor);
    const uint8_t *data = cfs_take(cursor, size);
    if (cursor->bad || offset + size > inline_size(&node->attrs))
        return false;
    if (size)
        memcpy(node->data + offset, data, size);
    view_node_dirty(view, node);
    return true;
}

static bool apply_extra(struct cfs_view *view, struct node *node, struct cfs_cursor *cursor)
{
    uint8_t kind = cfs_take_u8(cursor);
    uint32_t size = cfs_take_u32(cursor);
    const uint8_t *data = cfs_take(cursor, size);
    if (cursor->bad || kind >= EXTRA_KINDS || (kind == EXTRA_TARGET && size > CFS_TARGET_MAX))
        return false;
    if (kind == EXTRA_SEAL && !view_work_seal_apply(node, data, size))
        return false;
    view_account(view, node, false);
    free(cfs_steal(node->extra[kind]));
    if (size) {
        struct bytes *bytes = cfs_alloc(sizeof *bytes + size + 1);
        bytes->size = size;
        memcpy(bytes->data, data, size);
        node->extra[kind] = bytes;
    }
    view_account(view, node, true);
    view_node_dirty(view, node);
    return true;
}

static bool apply_name(struct cfs_view *view, struct node *dir, struct cfs_cursor *cursor)
{
    uint64_t cookie = cfs_take_u64(cursor);
    uint64_t child_id = cfs_take_u64(cursor);
    uint8_t size = cfs_take_u8(cursor);
    char text[CFS_NAME_MAX + 1] = "";
    cfs_take_into(cursor, text, size);
    if (cursor->bad || !dir->listing || size == 0 || strlen(text) != size || strchr(text, '/'))
        return false;

    struct name *name = view_name(view, dir->id, text);
    bool shadows = cookie < dir->attrs.first_added;
    if (name && name->cookie != cookie)
        return false;
    if (child_id == NO_NAME) {
        if (!name || shadows)
            return false;
        view_name_remove(view, name);
        return true;
    }
    struct node *child = view_node(view, child_id);
    if (!child && !(child_id == NO_CHILD && shadows))
        return false;
    const struct slots *added = &dir->listing->added;
    size_t at = view_slot_after(added, cookie - 1);
    if (cookie < FIRST_COOKIE ||
        (!name && at < added->count && added->items[at].cookie == cookie && added->items[at].name))
        return false;
    view_name_point(view, name ? name : view_name_add(view, dir, text, cookie), child);
    return true;
}

static bool apply_drop(struct cfs_view *view, struct node *node)
{
    if (node->names || node->id == CFS_ROOT)
        return false;
    view_dequeue(view, node);
    view_account(view, node, false);
    move_bytes(view, node, &(struct attrs){0});
    view_node_remove(view, node);
    return true;
}

static bool apply_record(struct cfs_view *view, struct cfs_cursor *cursor)
{
    uint8_t kind = cfs_take_u8(cursor);
    uint64_t id = cfs_take_u64(cursor);
    if (kind == RECORD_NODE)
        return apply_node(view, id, cursor);
    struct node *node = view_node(view, id);
    if (!node)
        return false;
    switch (kind) {
    case RECORD_DATA:
        return apply_data(view, node, cursor);
    case RECORD_EXTRA:
        return apply_extra(view, node, cursor);
    case RECORD_NAME:
        return apply_name(view, node, cursor);
    case RECORD_DROP:
        return apply_drop(view, node);
    default:
        return false;
    }
}

int view_apply(struct cfs_view *view, const void *records, size_t size)
{
    struct cfs_cursor cursor = {records, size, false};
    while (cursor.left)
        if (!apply_record(view, &cursor))
            return cfs_fail(-EBADMSG, "a record does not fit the tree");
    return 0;
}
