/* Changing a file's bytes. Shared bytes are copied first: to the journal if the file is small, else
 * to a work file. */
#include "internal.h"

/* One change: the size becomes attrs->size, and `size` bytes at `offset` become `data`, or zeros
 * if that is NULL. */
struct edit {
    const struct cfs_caller *caller;
    struct lookup *file;
    struct attrs *attrs;
    struct holes holes;
    uint64_t offset, size;
    const void *data;
};

static int commit_edit(struct cfs_view *view, const struct edit *edit)
{
    view_holes_record(view, edit->file->node, &edit->holes);
    if (extra_size(edit->file->node, EXTRA_EARLIER_SIGNER))
        record_extra(&view->txn, edit->file->id, EXTRA_EARLIER_SIGNER, NULL, 0);
    bool shrinks = edit->attrs->size < edit->file->attrs.size;
    return view_commit(view, edit->caller, edit->size,
                       shrinks ? view_removal(&edit->file->attrs) : CHANGE_ADDS);
}

static int edit_inline(struct cfs_view *view, struct edit *edit, uint64_t keep)
{
    const struct lookup *file = edit->file;
    const void *kept = NULL;
    if (keep && file->attrs.place != PLACE_INLINE)
        CFS_TRY(view_peek(view, file, 0, keep, &view->spare, &kept));
    edit->attrs->place = PLACE_INLINE;
    struct cfs_buf *txn = view_begin(view);
    record_node(txn, file->id, edit->attrs);
    if (kept)
        record_data(txn, file->id, 0, kept, keep);
    cfs_autofree void *zeros = edit->data || !edit->size ? NULL : cfs_alloc(edit->size);
    if (edit->size)
        record_data(txn, file->id, edit->offset, zeros ? zeros : edit->data, edit->size);
    return commit_edit(view, edit);
}

/* `length` is the work file's. A short write makes the edit smaller. */
static int change_work_file(struct cfs_view *view, struct edit *edit, int fd, uint64_t length)
{
    if (edit->data) {
        ssize_t count = view_pwrite(view, fd, edit->data, edit->size, edit->offset);
        if (count < 0)
            return (int)count;
        edit->size = (uint64_t)count;
        edit->attrs->size = CFS_MAX(length, edit->offset + edit->size);
        return 0;
    }
    if (edit->attrs->size > length && view->io->ftruncate(fd, (off_t)edit->attrs->size) < 0)
        return cfs_errno();
    if (edit->size && view->io->fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
                                          (off_t)edit->offset, (off_t)edit->size) < 0)
        return cfs_errno();
    return 0;
}

static int edit_work_file(struct cfs_view *view, struct edit *edit, int fd, uint64_t length)
{
    CFS_TRY(change_work_file(view, edit, fd, length));
    edit->attrs->place = PLACE_WORK;
    record_node(view_begin(view), edit->file->id, edit->attrs);
    return commit_edit(view, edit);
}

static int edit_in_place(struct cfs_view *view, struct edit *edit)
{
    struct node *node = edit->file->node;
    uint64_t length = node->attrs.size;
    int fd = view_work_fd(view, node);
    CFS_TRY(fd);
    /* The bytes change before the journal does, so find out first whether it has room. */
    if (edit->size)
        CFS_TRY(view_journal_reserve(view, CFS_BLOCK));
    node->version++;
    int rc = edit_work_file(view, edit, fd, length);
    if (rc < 0 || node->attrs.size < length) {
        /* Opening it again trims it to the node's size. */
        view_work_close(view, node);
        (void)view_work_fd(view, node);
    }
    return rc;
}

static int edit_in_copy(struct cfs_view *view, struct edit *edit, uint64_t keep)
{
    cfs_autoclose int fd = view_work_create(view, edit->file, keep, &edit->attrs->work);
    CFS_TRY(fd);
    /* Other changes may have used up the quota during the copy. */
    const struct node *node = edit->file->node;
    int rc = view_admit(view, node, edit->attrs, view_metadata(node));
    if (rc == 0)
        rc = edit_work_file(view, edit, fd, keep);
    if (rc < 0)
        (void)view->io->unlinkat(view->work_fd, view_work_name(edit->attrs->work).text, 0);
    else
        view_work_adopt(view, edit->file->node, cfs_steal_fd(&fd));
    return rc;
}

static bool fits_inline(const struct cfs_view *view, const struct attrs *before, uint64_t size)
{
    uint64_t held = before->place == PLACE_INLINE ? before->size : 0;
    if (size <= held)
        return true;
    return before->place != PLACE_WORK && size <= INLINE_MAX &&
           view->inline_bytes - held + size <= INLINE_TOTAL_MAX;
}

/* A file that is written again after each seal, as a log is, waits longer each time. */
static void back_off(struct cfs_view *view, struct node *node, enum place was, uint64_t keep)
{
    if (keep && was != PLACE_REF)
        return;
    view_dequeue(view, node);
    node->backoff = keep ? CFS_MIN(node->backoff + 1, BACKOFF_LEVELS - 1) : 0;
    view_enqueue(view, node);
}

/* Checks the edit against the limits, and starts its holes. */
static int edit_prepare(struct cfs_view *view, struct edit *edit)
{
    struct lookup *file = edit->file;
    struct attrs *attrs = edit->attrs;
    if (attrs->size > file->attrs.size && attrs->size > view->options.limits.max_file_size)
        return -EFBIG;
    CFS_TRY(view_copy_up(view, file));
    attrs->origin = CFS_ORIGIN_SELF;
    attrs->sealed = false;
    attrs->mode = view_mode_after(edit->caller, attrs->mode);
    CFS_TRY(view_admit(view, file->node, attrs, view_metadata(file->node)));
    view_holes_load(file->node, &edit->holes);
    view_holes_mark(&edit->holes, blocks_in(file->attrs.size), blocks_in(attrs->size), true);
    view_holes_mark(&edit->holes, blocks_in(attrs->size), UINT64_MAX, false);
    return 0;
}

/* The caller has stamped the attributes. */
static int edit_apply(struct cfs_view *view, struct edit *edit)
{
    const struct attrs before = edit->file->attrs;
    struct attrs *attrs = edit->attrs;
    attrs->written = view->last_stamp + (view->last_stamp == before.written);
    uint64_t keep = CFS_MIN(before.size, attrs->size);
    if (keep && edit->file->node->damaged)
        return -EIO;
    if (fits_inline(view, &before, attrs->size))
        CFS_TRY(edit_inline(view, edit, keep));
    else if (before.place == PLACE_WORK && !before.sealed)
        CFS_TRY(edit_in_place(view, edit));
    else
        CFS_TRY(edit_in_copy(view, edit, keep));

    struct node *node = edit->file->node;
    back_off(view, node, before.place, keep);
    node->durable = keep && (node->durable || before.place >= PLACE_REF);
    if (node->damaged && !keep) {
        node->damaged = false;
        view_enqueue(view, node);
    }
    view->status.written_files += before.origin != CFS_ORIGIN_SELF;
    return 0;
}

int view_resize(struct cfs_view *view, const struct cfs_caller *caller, struct lookup *file,
                struct attrs *attrs)
{
    struct edit edit = {caller, file, attrs};
    CFS_TRY(edit_prepare(view, &edit));
    return edit_apply(view, &edit);
}

static ssize_t try_write(struct cfs_view *view, const struct cfs_caller *caller, uint64_t node,
                         uint64_t offset, const void *data, size_t size)
{
    CFS_TRY(view_keep_up(view));
    VIEW_GUARD(view_enter(view));
    const uint64_t *answer = view_answered(view, caller);
    if (answer)
        return (ssize_t)*answer;
    struct lookup file;
    CFS_TRY(view_get_file(view, node, &file));
    if (!size)
        return 0;
    if (size > INT64_MAX || offset > INT64_MAX - size)
        return -EFBIG;
    struct attrs attrs = file.attrs;
    attrs.size = CFS_MAX(attrs.size, offset + size);
    struct edit edit = {caller, &file, &attrs, .offset = offset, .size = size, .data = data};
    CFS_TRY(edit_prepare(view, &edit));
    view_holes_mark(&edit.holes, offset / CFS_BLOCK, blocks_in(offset + size), false);
    attrs.mtime = attrs.ctime = view_stamp(view);
    CFS_TRY(edit_apply(view, &edit));
    view->status.written_bytes += edit.size;
    return (ssize_t)edit.size;
}

ssize_t cfs_view_write(struct cfs_view *view, const struct cfs_caller *caller, uint64_t node,
                       uint64_t offset, const void *data, size_t size)
{
    ssize_t count = -ERESTART;
    while (count == -ERESTART)
        count = try_write(view, caller, node, offset, data, size);
    return count;
}

/* Nothing is reserved on the disk: the size is charged, and the quota is the promise of room. */
static int fill_holes(struct cfs_view *view, const struct cfs_caller *caller, struct lookup *file,
                      uint64_t offset, uint64_t end)
{
    if (!extra_size(file->node, EXTRA_HOLES))
        return 0;
    struct holes holes;
    view_holes_load(file->node, &holes);
    view_holes_mark(&holes, offset / CFS_BLOCK, blocks_in(end), false);
    struct cfs_buf *txn = view_begin(view);
    file->attrs.ctime = view_stamp(view);
    record_node(txn, file->id, &file->attrs);
    view_holes_record(view, file->node, &holes);
    return view_commit(view, caller, 0, CHANGE_ADDS);
}

static int try_fallocate(struct cfs_view *view, const struct cfs_caller *caller, uint64_t node,
                         int mode, uint64_t offset, uint64_t size)
{
    CFS_TRY(view_keep_up(view));
    VIEW_GUARD(view_enter(view));
    if (view_answered(view, caller))
        return 0;
    bool punch = mode == (FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE);
    bool zero = punch || (mode & ~FALLOC_FL_KEEP_SIZE) == FALLOC_FL_ZERO_RANGE;
    if (!zero && (mode & ~FALLOC_FL_KEEP_SIZE))
        return -EOPNOTSUPP;
    struct lookup file;
    CFS_TRY(view_get_file(view, node, &file));
    if (!size)
        return -EINVAL;
    if (size > INT64_MAX || offset > INT64_MAX - size)
        return -EFBIG;

    uint64_t end = offset + size;
    struct attrs attrs = file.attrs;
    if (!(mode & FALLOC_FL_KEEP_SIZE))
        attrs.size = CFS_MAX(attrs.size, end);
    struct edit edit = {caller, &file, &attrs, .offset = offset};
    if (zero && offset < file.attrs.size)
        edit.size = CFS_MIN(end, file.attrs.size) - offset;
    if (!edit.size && attrs.size == file.attrs.size)
        return punch ? 0 : fill_holes(view, caller, &file, offset, end);

    CFS_TRY(edit_prepare(view, &edit));
    if (punch)
        view_holes_mark(&edit.holes, blocks_in(offset),
                        end < attrs.size ? end / CFS_BLOCK : blocks_in(attrs.size), true);
    else
        view_holes_mark(&edit.holes, offset / CFS_BLOCK, blocks_in(end), false);
    attrs.mtime = attrs.ctime = view_stamp(view);
    return edit_apply(view, &edit);
}

int cfs_view_fallocate(struct cfs_view *view, const struct cfs_caller *caller, uint64_t node,
                       int mode, uint64_t offset, uint64_t size)
{
    int rc = -ERESTART;
    while (rc == -ERESTART)
        rc = try_fallocate(view, caller, node, mode, offset, size);
    return rc;
}

static int sync_work_file(struct cfs_view *view, uint64_t id)
{
    cfs_autoclose int fd = -1;
    bool dir_changed = false;
    uint64_t changes = 0;
    {
        VIEW_GUARD(view_enter(view));
        struct node *node = view_node(view, id);
        if (!node)
            return 0;
        node->durable = true;
        if (node->attrs.place != PLACE_WORK)
            return 0;
        CFS_TRY(view_work_fd(view, node));
        fd = fcntl(node->fd, F_DUPFD_CLOEXEC, 0);
        changes = view->work_dir_changes;
        dir_changed = changes > view->work_dir_synced;
    }
    if (fd < 0 || view->io->fsync(fd) < 0 || (dir_changed && view->io->fsync(view->work_fd) < 0))
        return cfs_fail_errno("cannot sync a work file");
    VIEW_GUARD(view_lock(view));
    view->work_dir_synced = CFS_MAX(view->work_dir_synced, changes);
    return 0;
}

int cfs_view_fsync(struct cfs_view *view, uint64_t node)
{
    CFS_TRY(view_slow_begin(view));
    int rc = sync_work_file(view, node);
    if (rc == 0)
        rc = view_sync(view);
    view_slow_end(view);
    return rc;
}
