/* Work files: the private copies of large files that are being written. One is never shorter than
 * its node says, because it grows before the journal does and shrinks after. */
#include "internal.h"

#include "carrelfs/common/layout.h"

#include <stdio.h>

#define COPY_STEP CFS_MIB
#define LARGE_COPY (4 * CFS_MIB)

struct cfs_text view_work_name(uint64_t work)
{
    struct cfs_text name;
    (void)snprintf(name.text, sizeof name.text, "%" PRIu64, work);
    return name;
}

ssize_t view_pwrite(const struct cfs_view *view, int fd, const void *data, size_t size,
                    uint64_t offset)
{
    size_t done = 0;
    while (done < size) {
        ssize_t count =
            view->io->pwrite(fd, (const char *)data + done, size - done, (off_t)(offset + done));
        if (count < 0 && errno == EINTR)
            continue;
        if (count <= 0) {
            /* The host's own quota is not the view's. */
            errno = count == 0 || errno == EDQUOT ? ENOSPC : errno;
            return done ? (ssize_t)done : cfs_errno();
        }
        done += (size_t)count;
    }
    return (ssize_t)done;
}

void view_work_close(struct cfs_view *view, struct node *node)
{
    if (node->fd < 0)
        return;
    for (size_t i = 0; i < OPEN_WORK_FILES; i++)
        if (view->open_work[i] == node)
            view->open_work[i] = NULL;
    cfs_closep(&node->fd);
}

void view_work_adopt(struct cfs_view *view, struct node *node, int fd)
{
    struct node **slot = &view->open_work[view->next_open++ % OPEN_WORK_FILES];
    if (*slot)
        cfs_closep(&(*slot)->fd);
    *slot = node;
    node->fd = fd;
}

int view_work_fd(struct cfs_view *view, struct node *node)
{
    if (node->fd >= 0)
        return node->fd;
    bool writing = view->options.mode != CFS_VIEW_SNAPSHOT;
    struct cfs_text name = view_work_name(node->attrs.work);
    cfs_autoclose int fd =
        view->io->openat(view->work_fd, name.text, (writing ? O_RDWR : O_RDONLY) | O_CLOEXEC, 0);
    struct stat file;
    if (fd < 0 || fstat(fd, &file) < 0)
        return cfs_fail(errno == ENOENT ? -EIO : cfs_errno(), "cannot open work file %s",
                        name.text);
    /* What lies past the node's size is from a change that never reached the journal. */
    if (writing && (uint64_t)file.st_size > node->attrs.size &&
        view->io->ftruncate(fd, (off_t)node->attrs.size) < 0)
        return cfs_fail_errno("cannot trim work file %s", name.text);
    view_work_adopt(view, node, cfs_steal_fd(&fd));
    return node->fd;
}

static int write_piece(const void *view, int fd, const void *data, size_t size, uint64_t offset)
{
    return view_pwrite(view, fd, data, size, offset) < (ssize_t)size ? cfs_errno() : 0;
}

/* The first `keep` bytes of a file, as it was when the view was last locked. */
struct original {
    uint64_t id, version, keep;
    struct attrs attrs;
    struct cfs_content content;
    struct holes holes;
    /* The bytes of an inline file, or the EXTRA_SEAL and a descriptor of a sealed work file. */
    const uint8_t *data;
    struct bytes *seal;
    int fd;
    bool unreadable;
};

static bool is_unchanged(struct cfs_view *view, const struct original *original)
{
    const struct node *node = view_node(view, original->id);
    return node && node->version == original->version &&
           node->attrs.place == original->attrs.place &&
           memcmp(&node->attrs.ctime, &original->attrs.ctime, sizeof node->attrs.ctime) == 0;
}

static int peek_original(const struct original *original, struct cfs_reader *reader, uint64_t at,
                         size_t size, struct cfs_buf *spare, const void **out)
{
    if (original->data) {
        *out = original->data + at;
        return 0;
    }
    if (original->attrs.place != PLACE_WORK)
        return cfs_reader_peek(reader, &original->content, at, size, out);
    struct node sealed = {.attrs = original->attrs};
    sealed.extra[EXTRA_SEAL] = original->seal;
    return view_peek_work_fd(&sealed, original->fd, at, size, spare, out);
}

/* It needs no lock, as it has a reader of its own. */
static int copy_bytes(const struct cfs_view *view, struct original *original, int fd)
{
    cfs_auto(cfs_reader) reader = NULL;
    CFS_TRY(cfs_reader_new(view->store, view->refs_fd, &reader));
    cfs_autobuf struct cfs_buf spare = {0};
    for (uint64_t at = 0; (at = view_holes_seek(&original->holes, at, false)) < original->keep;) {
        size_t size = CFS_MIN(COPY_STEP, original->keep - at);
        const void *data = NULL;
        original->unreadable = peek_original(original, reader, at, size, &spare, &data) < 0;
        CFS_TRY(original->unreadable
                    ? -EIO
                    : cfs_write_sparse_with(write_piece, view, fd, data, size, at));
        at += size;
    }
    return view->io->ftruncate(fd, (off_t)original->keep) < 0 ? cfs_errno() : 0;
}

/* Unlocked. The journal is about to say that this is the only copy, so it is synced. */
static int copy_durably(struct cfs_view *view, struct original *original, int fd)
{
    {
        /* The copy that this one waited for may have been of the same file. */
        VIEW_GUARD(view_lock(view));
        if (!is_unchanged(view, original))
            return -ERESTART;
    }
    CFS_TRY(copy_bytes(view, original, fd));
    return view->io->fsync(fd) < 0 || view->io->fsync(view->work_fd) < 0 ? cfs_errno() : 0;
}

static int copy_unlocked(struct cfs_view *view, struct original *original, int fd)
{
    bool large = original->keep > LARGE_COPY;
    (void)pthread_mutex_unlock(&view->lock);
    int rc = view_slow_begin(view);
    bool began = rc == 0;
    if (began && large)
        (void)pthread_mutex_lock(&view->copy_lock);
    if (began) {
        rc = copy_durably(view, original, fd);
        view_slow_end(view);
    }
    (void)pthread_mutex_lock(&view->lock);
    if (began && large)
        (void)pthread_mutex_unlock(&view->copy_lock);
    return rc;
}

static int copy_into(struct cfs_view *view, struct lookup *file, uint64_t keep, int fd)
{
    struct node *node = file->node;
    struct original original = {file->id, node->version, keep, node->attrs, .data = node->data};
    view_content(file, &original.content);
    view_holes_load(node, &original.holes);
    if (node->data && !node->durable)
        return copy_bytes(view, &original, fd);

    CFS_TRY(view_audit(view, CFS_AUDIT_DELIVERED, file));
    cfs_autofree uint8_t *data = node->data ? cfs_memdup(node->data, keep) : NULL;
    const struct bytes *seal = node->extra[EXTRA_SEAL];
    cfs_autofree struct bytes *kept_seal =
        seal ? cfs_memdup(seal, sizeof *seal + seal->size) : NULL;
    cfs_autoclose int source = -1;
    if (node->attrs.place == PLACE_WORK && view_work_fd(view, node) < 0)
        return view_damage(view, node);
    if (node->attrs.place == PLACE_WORK && (source = fcntl(node->fd, F_DUPFD_CLOEXEC, 0)) < 0)
        return cfs_errno();
    original.data = data;
    original.seal = kept_seal;
    original.fd = source;
    int rc = copy_unlocked(view, &original, fd);
    if (!is_unchanged(view, &original))
        return -ERESTART;
    if (original.unreadable)
        return view_damage(view, node);
    CFS_TRY(rc);
    /* It may have been revoked meanwhile. */
    return view_get(view, file->id, file);
}

int view_work_create(struct cfs_view *view, struct lookup *file, uint64_t keep, uint64_t *work)
{
    *work = view->next_work = CFS_MAX(view->next_work, view->position.sequence) + 1;
    struct cfs_text name = view_work_name(*work);
    cfs_autoclose int fd =
        view->io->openat(view->work_fd, name.text, O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    if (fd < 0)
        return cfs_errno();
    view->work_dir_changes++;
    int rc = keep ? copy_into(view, file, keep, fd) : 0;
    if (rc < 0) {
        (void)view->io->unlinkat(view->work_fd, name.text, 0);
        return rc;
    }
    return cfs_steal_fd(&fd);
}

/* What a work file has in a hole is from a write that never reached the journal. */
static int clear_holes(struct cfs_view *view, const struct node *node)
{
    struct holes holes;
    view_holes_load(node, &holes);
    if (!holes.count)
        return 0;
    struct cfs_text name = view_work_name(node->attrs.work);
    cfs_autoclose int fd = view->io->openat(view->work_fd, name.text, O_RDWR | O_CLOEXEC, 0);
    int rc = CFS_MIN(fd, 0);
    for (const struct hole *at = holes.items; rc == 0 && at < holes.items + holes.count; at++)
        rc = view->io->fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
                                 (off_t)(at->first * CFS_BLOCK),
                                 (off_t)((at->end - at->first) * CFS_BLOCK));
    return rc < 0 && errno != EOPNOTSUPP ? cfs_fail_errno("cannot mend work file %s", name.text)
                                         : 0;
}

/* A power cut can leave a work file that was never synced short, or not there. */
static int reconcile(struct cfs_view *view, struct node *node)
{
    /* It was synced with its seal, so a difference is damage, and must not be made to look right.
     */
    if (node->seal_saved)
        return 0;
    struct stat file = {0};
    struct cfs_text name = view_work_name(node->attrs.work);
    if (fstatat(view->work_fd, name.text, &file, 0) < 0 && errno != ENOENT)
        return cfs_fail_errno("cannot find work file %s", name.text);
    if (file.st_size > 0 && (uint64_t)file.st_size >= node->attrs.size)
        return clear_holes(view, node);
    struct attrs attrs = node->attrs;
    attrs.size = (uint64_t)file.st_size;
    if (!attrs.size)
        attrs.place = PLACE_INLINE;
    struct cfs_buf *txn = view_begin(view);
    record_node(txn, node->id, &attrs);
    record_extra(txn, node->id, EXTRA_HOLES, NULL, 0);
    return view_commit(view, NULL, 0, CHANGE_VITAL);
}

int view_work_reconcile(struct cfs_view *view)
{
    cfs_autostrings struct cfs_strings names = {0};
    CFS_TRY(cfs_list_dir(view->work_fd, ".", &names));
    cfs_autotable struct cfs_table used = CFS_SET_OF(uint64_t);
    for (struct node *node = view->nodes; node; node = node->hh.next) {
        if (node->attrs.place != PLACE_WORK)
            continue;
        view->next_work = CFS_MAX(view->next_work, node->attrs.work);
        cfs_table_add(&used, &node->attrs.work);
        CFS_TRY(reconcile(view, node));
    }
    for (size_t i = 0; i < names.count; i++) {
        uint64_t work = 0;
        if (cfs_parse_count(names.items[i], &work) < 0 || cfs_table_find(&used, &work))
            continue;
        view->next_work = CFS_MAX(view->next_work, work);
        view_defer_free_work(view, work, 0);
    }
    view->work_dir_changes++;
    return 0;
}
