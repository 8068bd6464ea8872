/* Reading a file's bytes, wherever they are. */
#include "internal.h"

int view_peek_work_fd(const struct node *node, int fd, uint64_t offset, size_t size,
                      struct cfs_buf *spare, const void **out)
{
    uint64_t start = offset, end = offset + size;
    if (node->extra[EXTRA_SEAL]) {
        start -= start % CFS_CHUNK;
        end = CFS_MIN((end + CFS_CHUNK - 1) / CFS_CHUNK * CFS_CHUNK, node->attrs.size);
    }
    spare->size = 0;
    uint8_t *room = cfs_buf_grow(spare, end - start);
    *out = room + (offset - start);
    ssize_t count = cfs_pread_all(fd, room, end - start, start);
    if (count < 0)
        return cfs_fail_errno("cannot read its work file");
    if ((uint64_t)count < end - start)
        return cfs_fail(-EIO, "its work file is too short");
    return node->extra[EXTRA_SEAL] ? view_work_seal_check(node, room, start, end - start) : 0;
}

int view_peek_work(struct cfs_view *view, struct node *node, uint64_t offset, size_t size,
                   struct cfs_buf *spare, const void **out)
{
    if (node->damaged)
        return cfs_fail(-EIO, CFS_SEAL_BROKEN);
    int fd = view_work_fd(view, node);
    return fd < 0 ? fd : view_peek_work_fd(node, fd, offset, size, spare, out);
}

int view_peek(struct cfs_view *view, const struct lookup *file, uint64_t offset, size_t size,
              struct cfs_buf *spare, const void **out)
{
    if (file->attrs.place == PLACE_INLINE) {
        *out = file->node->data + offset;
        return 0;
    }
    int rc = 0;
    if (file->attrs.place == PLACE_WORK) {
        rc = view_peek_work(view, file->node, offset, size, spare, out);
    } else {
        struct cfs_content content;
        view_content(file, &content);
        CFS_TRY(view_audit(view, CFS_AUDIT_DELIVERED, file));
        rc = cfs_reader_peek(view->reader, &content, offset, size, out);
    }
    return rc < 0 ? view_damage(view, file->node) : 0;
}

int view_get_file(struct cfs_view *view, uint64_t id, struct lookup *out)
{
    CFS_TRY(view_get(view, id, out));
    if (S_ISREG(out->attrs.mode))
        return 0;
    return S_ISDIR(out->attrs.mode) ? -EISDIR : -EINVAL;
}

int cfs_view_deliver(struct cfs_view *view, uint64_t node, uint64_t offset, size_t size,
                     cfs_deliver *deliver, void *context)
{
    VIEW_GUARD(view_enter(view));
    struct lookup file;
    CFS_TRY(view_get_file(view, node, &file));
    size = offset < file.attrs.size ? CFS_MIN(size, file.attrs.size - offset) : 0;
    const void *data = "";
    if (size)
        CFS_TRY(view_peek(view, &file, offset, size, &view->spare, &data));
    if (file.attrs.origin != CFS_ORIGIN_SELF)
        view->status.hit_bytes += size;
    deliver(context, data, size);
    return 0;
}

int64_t cfs_view_seek(struct cfs_view *view, uint64_t node, uint64_t offset, int whence)
{
    VIEW_GUARD(view_enter(view));
    struct lookup file;
    CFS_TRY(view_get_file(view, node, &file));
    if (whence != SEEK_DATA && whence != SEEK_HOLE)
        return -EINVAL;
    struct holes holes;
    view_holes_load(file.node, &holes);
    uint64_t at = view_holes_seek(&holes, offset, whence == SEEK_HOLE);
    if (offset >= file.attrs.size || (whence == SEEK_DATA && at >= file.attrs.size))
        return -ENXIO;
    return (int64_t)CFS_MIN(at, file.attrs.size);
}
