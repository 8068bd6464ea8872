/* The tables of nodes, names and held content. */
#include "internal.h"

#define PATH_PARTS_MAX (2 * CFS_DEPTH_MAX + 2)

struct node *view_node(struct cfs_view *view, uint64_t id)
{
    struct node *node = NULL;
    HASH_FIND(hh, view->nodes, &id, sizeof id, node);
    return node;
}

struct node *view_node_add(struct cfs_view *view, uint64_t id)
{
    struct node *node = cfs_alloc(sizeof *node);
    node->id = id;
    node->fd = -1;
    node->durable = view->recovering;
    HASH_ADD(hh, view->nodes, id, sizeof node->id, node);
    if (id >= view->position.next_id)
        view->position.next_id = id + 1;
    return node;
}

void view_node_dirty(struct cfs_view *view, struct node *node)
{
    if (!node->dirty_prev)
        DL_APPEND2(view->dirty_nodes, node, dirty_prev, dirty_next);
}

static void node_free(struct node *node)
{
    for (size_t i = 0; i < EXTRA_KINDS; i++)
        free(node->extra[i]);
    if (node->listing) {
        free(node->listing->shadows.items);
        free(node->listing->added.items);
    }
    cfs_closep(&node->fd);
    free(node->listing);
    free(node->data);
    free(node);
}

static void name_free(struct cfs_view *view, struct name *name)
{
    if (name->child)
        DL_DELETE2(name->child->names, name, link_prev, link_next);
    if (name->dirty_prev)
        DL_DELETE2(view->dirty_names, name, dirty_prev, dirty_next);
    if (name->indexed)
        view_row_add(&view->deleted_rows, ROW_NAME, name->dir_id, name->cookie, NULL);
    // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): the table has it, so is not empty
    HASH_DELETE(hh, view->names, name);
    free(name);
}

void view_node_remove(struct cfs_view *view, struct node *node)
{
    size_t at = 0;
    for (struct name *name; (name = view_next_name(node, &at));)
        name_free(view, name);
    if (node->dirty_prev)
        DL_DELETE2(view->dirty_nodes, node, dirty_prev, dirty_next);
    if (node->indexed)
        view_row_add(&view->deleted_rows, ROW_NODE, node->id, 0, NULL);
    HASH_DELETE(hh, view->nodes, node);
    node_free(node);
}

struct name *view_name(struct cfs_view *view, uint64_t dir, const char *text)
{
    char key[sizeof dir + CFS_NAME_MAX];
    size_t size = strlen(text);
    if (size > CFS_NAME_MAX)
        return NULL;
    memcpy(key, &dir, sizeof dir);
    memcpy(key + sizeof dir, text, size); // NOLINT(bugprone-not-null-terminated-result): a key
    struct name *name = NULL;
    HASH_FIND(hh, view->names, key, sizeof dir + size, name);
    return name;
}

struct name *view_name_add(struct cfs_view *view, struct node *dir, const char *text,
                           uint64_t cookie)
{
    size_t size = strlen(text);
    struct name *name = cfs_alloc(sizeof *name + size + 1);
    name->dir = dir;
    name->dir_id = dir->id;
    name->cookie = cookie;
    memcpy(name->text, text, size + 1);
    HASH_ADD(hh, view->names, dir_id, sizeof name->dir_id + size, name);

    struct slots *slots = name_shadows(name) ? &dir->listing->shadows : &dir->listing->added;
    size_t at = name_shadows(name) ? slots->count : view_slot_after(slots, cookie - 1);
    if (at < slots->count && slots->items[at].cookie == cookie) {
        slots->items[at].name = name;
        slots->removed--;
        return name;
    }
    if (slots->count == slots->capacity) {
        slots->capacity = slots->capacity ? 2 * slots->capacity : 2;
        slots->items = cfs_resize(slots->items, slots->capacity, sizeof *slots->items);
    }
    memmove(&slots->items[at + 1], &slots->items[at], (slots->count++ - at) * sizeof *slots->items);
    slots->items[at] = (struct slot){cookie, name};
    return name;
}

void view_name_point(struct cfs_view *view, struct name *name, struct node *child)
{
    if (name->child)
        DL_DELETE2(name->child->names, name, link_prev, link_next);
    name->child = child;
    if (child)
        DL_APPEND2(child->names, name, link_prev, link_next);
    if (!name->dirty_prev)
        DL_APPEND2(view->dirty_names, name, dirty_prev, dirty_next);
}

size_t view_slot_after(const struct slots *slots, uint64_t cookie)
{
    size_t low = 0;
    for (size_t high = slots->count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (slots->items[middle].cookie <= cookie)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* Only added names are removed: a base entry's place is kept, to say that it was deleted. */
void view_name_remove(struct cfs_view *view, struct name *name)
{
    struct slots *slots = &name->dir->listing->added;
    slots->items[view_slot_after(slots, name->cookie) - 1].name = NULL;
    name_free(view, name);
    if (++slots->removed * 2 <= slots->count)
        return;
    size_t kept = 0;
    for (size_t i = 0; i < slots->count; i++)
        if (slots->items[i].name)
            slots->items[kept++] = slots->items[i];
    slots->count = kept;
    slots->removed = 0;
    if (slots->capacity > 4 * (kept + 1)) {
        slots->capacity = 2 * (kept + 1);
        slots->items = cfs_resize(slots->items, slots->capacity, sizeof *slots->items);
    }
}

struct name *view_next_name(const struct node *dir, size_t *at)
{
    const struct listing *listing = dir->listing;
    while (listing && *at < listing->shadows.count + listing->added.count) {
        size_t i = (*at)++;
        struct name *name = i < listing->shadows.count
                                ? listing->shadows.items[i].name
                                : listing->added.items[i - listing->shadows.count].name;
        if (name)
            return name;
    }
    return NULL;
}

char *view_node_path(const struct node *node)
{
    const char *parts[PATH_PARTS_MAX];
    size_t count = 0;
    for (; node->names && count < PATH_PARTS_MAX; node = node->names->dir)
        parts[count++] = node->names->text;
    struct cfs_buf path = {0};
    (void)cfs_buf_grow(&path, 0);
    while (count--) {
        cfs_buf_add(&path, parts[count], strlen(parts[count]));
        if (count)
            cfs_buf_u8(&path, '/');
    }
    return (char *)path.data;
}

bool view_holds(struct cfs_view *view, const struct cfs_digest *digest)
{
    return cfs_table_find(&view->ref_counts, digest) != NULL;
}

void view_hold(struct cfs_view *view, const struct cfs_digest *digest)
{
    struct ref_count *held = cfs_table_add(&view->ref_counts, digest);
    held->count++;
}

void view_unhold(struct cfs_view *view, const struct cfs_digest *digest)
{
    struct ref_count *held = cfs_table_find(&view->ref_counts, digest);
    if (!held || --held->count)
        return;
    view_defer_free_ref(view, digest);
    cfs_table_remove(&view->ref_counts, digest);
}

#define FREE_TABLE(table, release)                                                                 \
    do {                                                                                           \
        __typeof__(table) item = (table);                                                          \
        HASH_CLEAR(hh, table);                                                                     \
        while (item) {                                                                             \
            void *following = item->hh.next;                                                       \
            release(item);                                                                         \
            item = following;                                                                      \
        }                                                                                          \
    } while (0)

void view_tables_free(struct cfs_view *view)
{
    FREE_TABLE(view->names, free);
    FREE_TABLE(view->nodes, node_free);
    cfs_table_clear(&view->ref_counts);
}
