/* A file's holes, as sorted ranges of blocks. They are the view's own record, since those of the
 * file behind would show whether it was deduplicated. Past HOLES_MAX the smallest count as data. */
#include "internal.h"

void view_holes_load(const struct node *node, struct holes *out)
{
    out->count = CFS_MIN(extra_size(node, EXTRA_HOLES) / sizeof(struct hole), HOLES_MAX);
    if (!out->count)
        return;
    struct cfs_cursor cursor = {node->extra[EXTRA_HOLES]->data, node->extra[EXTRA_HOLES]->size};
    for (size_t i = 0; i < out->count; i++) {
        out->items[i].first = cfs_take_u64(&cursor);
        out->items[i].end = cfs_take_u64(&cursor);
    }
}

static void append(struct holes *holes, uint64_t first, uint64_t end)
{
    if (first >= end)
        return;
    if (holes->count && holes->items[holes->count - 1].end == first)
        holes->items[holes->count - 1].end = end;
    else if (holes->count < CFS_COUNT(holes->items))
        holes->items[holes->count++] = (struct hole){first, end};
}

static void drop_smallest(struct holes *holes)
{
    struct hole *items = holes->items;
    size_t least = 0;
    for (size_t i = 1; i < holes->count; i++)
        if (items[i].end - items[i].first < items[least].end - items[least].first)
            least = i;
    holes->count--;
    memmove(&items[least], &items[least + 1], (holes->count - least) * sizeof *items);
}

void view_holes_mark(struct holes *holes, uint64_t first, uint64_t end, bool hole)
{
    if (first >= end || (!hole && !holes->count))
        return;
    struct hole before[CFS_COUNT(holes->items)];
    size_t count = holes->count;
    memcpy(before, holes->items, count * sizeof *before);
    holes->count = 0;
    for (size_t i = 0; i < count; i++)
        append(holes, before[i].first, CFS_MIN(before[i].end, first));
    if (hole)
        append(holes, first, end);
    for (size_t i = 0; i < count; i++)
        append(holes, CFS_MAX(before[i].first, end), before[i].end);
    while (holes->count > HOLES_MAX)
        drop_smallest(holes);
}

void view_holes_record(struct cfs_view *view, const struct node *node, const struct holes *holes)
{
    cfs_autobuf struct cfs_buf bytes = {0};
    for (size_t i = 0; i < holes->count; i++) {
        cfs_buf_u64(&bytes, holes->items[i].first);
        cfs_buf_u64(&bytes, holes->items[i].end);
    }
    if (bytes.size != extra_size(node, EXTRA_HOLES) ||
        (bytes.size && memcmp(bytes.data, node->extra[EXTRA_HOLES]->data, bytes.size) != 0))
        record_extra(&view->txn, node->id, EXTRA_HOLES, bytes.data, bytes.size);
}

uint64_t view_holes_blocks(const struct node *node)
{
    struct holes holes;
    view_holes_load(node, &holes);
    uint64_t blocks = 0;
    for (size_t i = 0; i < holes.count; i++)
        blocks += holes.items[i].end - holes.items[i].first;
    return blocks;
}

/* The first offset from `offset` that is in a hole (UINT64_MAX if none is), or that is not. */
uint64_t view_holes_seek(const struct holes *holes, uint64_t offset, bool hole)
{
    for (size_t i = 0; i < holes->count; i++) {
        uint64_t start = holes->items[i].first * CFS_BLOCK;
        uint64_t end = holes->items[i].end * CFS_BLOCK;
        if (offset >= end)
            continue;
        if (hole)
            return CFS_MAX(offset, start);
        return offset < start ? offset : end;
    }
    return hole ? UINT64_MAX : offset;
}
