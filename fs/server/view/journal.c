/* The journal: two files that take turns, so that a checkpoint can empty one while the other grows.
 *
 * A transaction is five little-endian 64-bit fields, and then its records (see records.c): the
 * salted XXH3-64 of the rest; the records' size; a sequence number, from 1; the FUSE request's id,
 * with 0 for none and all ones to forget the last; and its answer, a node id or a count of bytes.
 * Opening a view applies transactions from either file for as long as their numbers follow on.
 *
 * A blob and its reference are durable before a transaction points a file at them. After a failed
 * sync, nothing counts as durable until a checkpoint has passed it. */
#include "internal.h"

#include <endian.h>
#include <sys/mman.h>

#define HEADER_SIZE (5 * sizeof(uint64_t))
#define FILE_MAX (4 * CFS_GIB)
#define LONG_JOURNAL (4 * CFS_MIB)
/* Kept allocated past the end, so that deleting works on a full disk. */
#define RESERVE (256 * CFS_KIB)
#define RESERVE_VITAL (64 * CFS_KIB) /* the last of it */
#define RESERVE_STEP_MAX (4 * CFS_MIB)

static const char *const FILE_NAMES[] = {CFS_STATE_JOURNAL_0, CFS_STATE_JOURNAL_1};

static uint64_t checksum(const struct cfs_view *view, const uint8_t *txn, size_t size)
{
    return XXH3_64bits_withSeed(txn + sizeof(uint64_t), size - sizeof(uint64_t),
                                view->identity.salt);
}

struct cfs_buf *view_begin(struct cfs_view *view)
{
    view->txn.size = 0;
    (void)cfs_buf_grow(&view->txn, HEADER_SIZE);
    return &view->txn;
}

/* Sees that `least` bytes are allocated past the end, and if they are not, asks for `more`. */
static int allocate(struct cfs_view *view, uint64_t least, uint64_t more)
{
    struct journal *journal = &view->journal;
    uint64_t end = journal->size[journal->active];
    if (end + least <= journal->reserved)
        return 0;
    if (view->io->fallocate(journal->fd[journal->active], FALLOC_FL_KEEP_SIZE, (off_t)end,
                            (off_t)more) < 0 &&
        errno != EOPNOTSUPP)
        return cfs_errno();
    journal->reserved = end + more;
    return 0;
}

int view_journal_reserve(struct cfs_view *view, size_t size)
{
    uint64_t end = view->journal.size[view->journal.active];
    uint64_t ahead = size ? CFS_MIN(end + RESERVE, RESERVE_STEP_MAX) : 0;
    return allocate(view, size + RESERVE, size + RESERVE + ahead);
}

/* A view that is not in use needs no room kept for it, unless it could not get that back. */
void view_journal_release(struct cfs_view *view)
{
    struct journal *journal = &view->journal;
    uint64_t end = journal->size[journal->active];
    if (journal->reserved >= end + RESERVE)
        (void)ftruncate(journal->fd[journal->active], (off_t)end);
}

static void advance(struct cfs_view *view, uint64_t request, uint64_t answer)
{
    view->position.sequence++;
    if (request) {
        view->position.request = request;
        view->position.answer = answer;
    }
}

static int append(struct cfs_view *view, enum change change)
{
    struct journal *journal = &view->journal;
    int rc = view_journal_reserve(view, view->txn.size);
    if (rc < 0 && change == CHANGE_TIDIES)
        rc = allocate(view, view->txn.size + RESERVE_VITAL, view->txn.size + RESERVE_VITAL);
    if (rc < 0 && change != CHANGE_VITAL)
        return rc;
    uint64_t end = journal->size[journal->active];
    ssize_t count =
        view_pwrite(view, journal->fd[journal->active], view->txn.data, view->txn.size, end);
    if (count < (ssize_t)view->txn.size)
        return count < 0 ? (int)count : cfs_errno();
    journal->size[journal->active] += view->txn.size;
    if (end > CHECKPOINT_AT)
        view_schedule(view, view->retry_at);
    return 0;
}

int view_commit(struct cfs_view *view, const struct cfs_caller *caller, uint64_t answer,
                enum change change)
{
    if (view->options.mode == CFS_VIEW_SNAPSHOT)
        return cfs_fail(-EROFS, "a snapshot cannot be changed");
    struct cfs_buf *txn = &view->txn;
    uint64_t request = caller ? caller->request : 0;
    uint64_t header[] = {0, htole64(txn->size - HEADER_SIZE), htole64(view->position.sequence + 1),
                         htole64(request), htole64(answer)};
    memcpy(txn->data, header, HEADER_SIZE);
    header[0] = htole64(checksum(view, txn->data, txn->size));
    memcpy(txn->data, header, sizeof header[0]);

    int rc = append(view, change);
    if (rc < 0) {
        cfs_error_set("cannot write the journal: %s", strerror(-rc));
        cfs_log("%s", cfs_error());
        /* The host's own quota is not the view's. */
        return rc == -EDQUOT ? -ENOSPC : rc;
    }
    advance(view, request, answer);
    if (view_apply(view, txn->data + HEADER_SIZE, txn->size - HEADER_SIZE) < 0) {
        /* A bug. Take the transaction back, so that the view opens again. */
        struct journal *journal = &view->journal;
        cfs_log("cannot apply a change: %s", cfs_error());
        (void)view->io->ftruncate(journal->fd[journal->active],
                                  (off_t)(journal->size[journal->active] - txn->size));
        abort();
    }
    return 0;
}

int view_replay(struct cfs_view *view, const struct cfs_buf *file, uint64_t *end)
{
    struct cfs_cursor cursor = {file->data, file->size, false};
    for (*end = 0;; *end = file->size - cursor.left) {
        const uint8_t *txn = cursor.data;
        uint64_t sum = cfs_take_u64(&cursor);
        uint64_t size = cfs_take_u64(&cursor);
        uint64_t sequence = cfs_take_u64(&cursor);
        uint64_t request = cfs_take_u64(&cursor);
        uint64_t answer = cfs_take_u64(&cursor);
        const uint8_t *records = cfs_take(&cursor, size);
        if (cursor.bad || checksum(view, txn, HEADER_SIZE + size) != sum ||
            sequence > view->position.sequence + 1)
            return 0;
        if (sequence <= view->position.sequence)
            continue;
        if (view_apply(view, records, size) < 0)
            return cfs_context(-EBADMSG, "transaction %" PRIu64 " of the journal", sequence);
        advance(view, request, answer);
    }
}

/* A crash can tear only what was not synced. So each sync is followed by a note of how far it
 * reached, and a journal that ends before that point is damaged. The note itself is not synced: if
 * it is old, torn or missing, it only claims less. */
struct synced_note {
    uint64_t checksum, sequence;
};

void view_journal_note_synced(const struct cfs_view *view)
{
    struct synced_note note = {.sequence = htole64(view->journal.synced)};
    note.checksum = htole64(checksum(view, (const uint8_t *)&note, sizeof note));
    (void)cfs_pwrite_all(view->journal.synced_fd, &note, sizeof note, 0);
}

static uint64_t last_synced(const struct cfs_view *view)
{
    struct synced_note note;
    cfs_autoclose int fd = openat(view->state_fd, CFS_STATE_SYNCED, O_RDONLY | O_CLOEXEC);
    if (fd < 0 || cfs_read_all(fd, &note, sizeof note) != sizeof note ||
        le64toh(note.checksum) != checksum(view, (const uint8_t *)&note, sizeof note))
        return 0;
    return le64toh(note.sequence);
}

/* Opens the files for appending, and cuts off what a crash tore or left without its past. */
static int take_over(struct cfs_view *view, const struct cfs_buf *files)
{
    struct journal *journal = &view->journal;
    journal->synced_fd =
        openat(view->state_fd, CFS_STATE_SYNCED, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    for (int i = 0; i < 2; i++) {
        journal->fd[i] = view->io->openat(view->state_fd, FILE_NAMES[i], O_RDWR | O_CLOEXEC, 0);
        if (journal->fd[i] < 0)
            return cfs_fail_errno("cannot open %s", FILE_NAMES[i]);
        if (journal->size[i] == files[i].size)
            continue;
        cfs_log("%s: dropped %" PRIu64 " bytes after its last whole transaction", FILE_NAMES[i],
                files[i].size - journal->size[i]);
        if (view->io->ftruncate(journal->fd[i], (off_t)journal->size[i]) < 0 ||
            view->io->fsync(journal->fd[i]) < 0)
            return cfs_fail_errno("cannot mend %s", FILE_NAMES[i]);
    }
    return 0;
}

/* Most of the time to replay a long journal would go on page faults, which huge pages save. */
static int read_whole(const struct cfs_view *view, const char *name, struct cfs_buf *out)
{
    struct stat file;
    if (fstatat(view->state_fd, name, &file, 0) == 0 && (uint64_t)file.st_size > LONG_JOURNAL) {
        size_t size = CFS_MIN((uint64_t)file.st_size, CHECKPOINT_AT);
        uint8_t *room = cfs_buf_grow(out, size);
        (void)madvise(room - (uintptr_t)room % (uintptr_t)getpagesize(), size, MADV_HUGEPAGE);
        out->size = 0;
    }
    return cfs_read_file(view->state_fd, name, FILE_MAX, out);
}

static int recover_from(struct cfs_view *view, struct cfs_buf *files)
{
    uint64_t synced = last_synced(view);
    /* The journal is read before the index: what a live server's checkpoint then takes out of it is
     * in the index. */
    for (int i = 0; i < 2; i++)
        CFS_TRY(read_whole(view, FILE_NAMES[i], &files[i]));
    int rc = view_index_load(view);
    if (rc == -EBADMSG || rc == -EIO || rc == -ENOENT)
        return cfs_context(
            rc, "its index is damaged, and 'carrelfs view reset %s' starts the view afresh",
            view->name);
    CFS_TRY(rc);
    struct journal *journal = &view->journal;
    view->checkpointed = journal->synced = view->position.sequence;

    /* Either file may hold the earlier transactions. */
    for (int turn = 0; turn < 3; turn++) {
        int i = turn % 2;
        uint64_t before = view->position.sequence;
        CFS_TRY(view_replay(view, &files[i], &journal->size[i]));
        if (view->position.sequence > before)
            journal->active = i;
    }
    if (view->position.sequence < synced)
        return cfs_fail(
            CFS_JOURNAL_DAMAGED,
            "its journal is damaged: changes %" PRIu64 " to %" PRIu64 " were synced and "
            "cannot be read. 'carrelfs fsck --repair' keeps a copy of the journal, and takes "
            "the view back to before them",
            view->position.sequence + 1, synced);
    return view->options.mode == CFS_VIEW_SNAPSHOT ? 0 : take_over(view, files);
}

bool view_journal_has_moved(const struct cfs_view *view)
{
    return last_synced(view) > view->position.sequence;
}

int view_recover(struct cfs_view *view)
{
    struct cfs_buf files[2] = {0};
    view->recovering = true;
    int rc = recover_from(view, files);
    view->recovering = false;
    cfs_buf_clear(&files[0]);
    cfs_buf_clear(&files[1]);
    return rc;
}

int view_sync(struct cfs_view *view)
{
    struct journal *journal = &view->journal;
    struct journal before;
    uint64_t sequence = 0;
    {
        VIEW_GUARD(view_lock(view));
        before = *journal;
        sequence = view->position.sequence;
        if (journal->sync_failed_at <= view->checkpointed)
            before.sync_failed_at = 0;
    }
    if (before.synced >= sequence)
        return 0;
    /* The kernel forgets the pages that it could not write, so a second sync proves nothing. */
    if (before.sync_failed_at)
        return view_checkpoint(view);

    int rc = 0;
    for (int i = 0; i < 2 && rc == 0; i++)
        if (before.size[i] && view->io->fsync(before.fd[i]) < 0)
            rc = cfs_fail_errno("cannot sync the journal");
    VIEW_GUARD(view_lock(view));
    if (rc < 0)
        journal->sync_failed_at = view->position.sequence;
    else if (journal->sync_failed_at > view->checkpointed)
        rc = cfs_fail(-EIO, "cannot sync the journal");
    else
        journal->synced = CFS_MAX(journal->synced, sequence);
    if (rc == 0)
        view_journal_note_synced(view);
    return rc;
}
