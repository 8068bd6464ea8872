/* When the work off the request path is done. */
#include "internal.h"

#include <malloc.h>

#define QUIET (500 * CFS_MILLISECOND)
/* A view that is never quiet still has its files sealed, this many seal delays late. */
#define BUSY_DELAYS 8
#define RETRY_AFTER (2 * CFS_SECOND)
#define JOURNAL_MAX (3 * CHECKPOINT_AT)
#define DEFERRED_MAX (256 * CFS_MIB)
#define IDLE_TREE_BYTES (512 * CFS_KIB)

void cfs_view_on_wake(struct cfs_view *view, void (*wake)(void *context), void *context)
{
    VIEW_GUARD(view_lock(view));
    view->wake = wake;
    view->wake_context = context;
}

void view_schedule(struct cfs_view *view, int64_t when)
{
    if (when >= view->background_at)
        return;
    view->background_at = when;
    if (view->wake)
        view->wake(view->wake_context);
}

void view_use(struct cfs_view *view)
{
    view->used_at = cfs_monotonic();
    view->resting = false;
    view_schedule(view, view->used_at + IDLE_AFTER);
}

static uint64_t journal_size(const struct cfs_view *view)
{
    return view->journal.size[0] + view->journal.size[1];
}

int view_keep_up(struct cfs_view *view)
{
    bool checkpoint = false;
    bool collect = false;
    {
        VIEW_GUARD(view_lock(view));
        checkpoint = journal_size(view) > JOURNAL_MAX;
        collect = view->deferred_work.size &&
                  view->deferred_bytes > CFS_MIN(DEFERRED_MAX, view->options.limits.quota);
    }
    if (!collect && !checkpoint)
        return 0;
    CFS_TRY(view_slow_begin(view));
    int rc = collect ? view_collect_work(view) : 0;
    if (rc == 0 && checkpoint)
        rc = view_checkpoint(view);
    view_slow_end(view);
    return rc;
}

/* When sealing should next run. It waits for a quiet moment, within reason. */
static int64_t seal_time(const struct cfs_view *view)
{
    int64_t due = view_next_due(view);
    if (due == NEVER || view->inline_bytes > INLINE_TOTAL_MAX * 3 / 4)
        return due;
    return CFS_MIN(CFS_MAX(due, view->used_at + QUIET),
                   due + BUSY_DELAYS * view->options.seal_delay);
}

static int collect(struct cfs_view *view)
{
    CFS_TRY(view_sweep(view));
    CFS_TRY(view_collect_work(view));
    return view_collect_refs(view);
}

static int commit_audit(struct cfs_view *view)
{
    return view->audit ? cfs_audit_commit(view->audit, true) : 0;
}

static int commit_audit_if_due(struct cfs_view *view)
{
    return view->audit && cfs_audit_due(view->audit) ? cfs_audit_commit(view->audit, false) : 0;
}

static int checkpoint_if_due(struct cfs_view *view)
{
    bool due = false;
    {
        VIEW_GUARD(view_lock(view));
        due = journal_size(view) > CHECKPOINT_AT;
    }
    return due ? view_checkpoint(view) : 0;
}

typedef int step(struct cfs_view *view);
static step *const WHILE_BUSY[] = {collect, checkpoint_if_due, commit_audit_if_due, NULL};
static step *const TO_SAVE[] = {collect, view_checkpoint, commit_audit, view_status_save, NULL};
static step *const TO_THROW_AWAY[] = {commit_audit, view_status_save, NULL};

/* Each step is tried whatever became of the last: on a full disk, one may make room for another. */
static int take_steps(struct cfs_view *view, step *const *steps)
{
    cfs_autofree char *reason = NULL;
    int rc = 0;
    for (; *steps; steps++) {
        int result = (*steps)(view);
        if (result < 0 && rc == 0) {
            rc = result;
            reason = cfs_strdup(cfs_error());
        }
    }
    return rc < 0 ? cfs_fail(rc, "%s", reason) : 0;
}

static void give_back_memory(struct cfs_view *view)
{
    {
        VIEW_GUARD(view_lock(view));
        cfs_reader_rest(view->reader);
        cfs_tree_trim(view->tree, IDLE_TREE_BYTES);
        cfs_buf_clear(&view->txn);
        cfs_buf_clear(&view->spare);
        for (size_t i = 0; i < OPEN_WORK_FILES; i++)
            if (view->open_work[i])
                view_work_close(view, view->open_work[i]);
    }
    (void)malloc_trim(0);
}

static int background_step(struct cfs_view *view)
{
    int64_t now = cfs_monotonic();
    bool seal = false;
    {
        VIEW_GUARD(view_lock(view));
        /* Nobody needs to wake a thread that is about to plan its next turn. */
        view->background_at = 0;
        if (now < view->retry_at)
            return 0;
        seal = seal_time(view) <= now;
    }
    enum seal_goal goal = view->options.throwaway ? GOAL_LOGGED : GOAL_STORED;
    int sealed = seal ? view_seal_batch(view, now + view->options.seal_delay / 4, goal) : 0;
    if (sealed < 0)
        cfs_log("%s", cfs_error());
    bool idle = false;
    {
        VIEW_GUARD(view_lock(view));
        view->resting &= !seal;
        idle = !view->resting && now >= view->used_at + IDLE_AFTER &&
               seal_time(view) > cfs_monotonic();
        view->resting |= idle;
    }
    int rc = take_steps(view, idle ? TO_SAVE : WHILE_BUSY);
    if (idle)
        give_back_memory(view);
    return rc < 0 ? rc : sealed;
}

int64_t cfs_view_background_work(struct cfs_view *view)
{
    if (view->options.mode == CFS_VIEW_SNAPSHOT)
        return -1;
    (void)pthread_mutex_lock(&view->background_lock);
    int rc = background_step(view);
    (void)pthread_mutex_unlock(&view->background_lock);

    VIEW_GUARD(view_lock(view));
    int64_t now = cfs_monotonic();
    if (rc < 0) {
        cfs_log("will try again: %s", cfs_error());
        view->retry_at = now + CFS_MIN(RETRY_AFTER, 2 * view->options.seal_delay);
        view->resting = false;
    }
    int64_t next = CFS_MIN(seal_time(view), view->resting ? NEVER : view->used_at + IDLE_AFTER);
    if (journal_size(view) > CHECKPOINT_AT)
        next = now;
    view->background_at = CFS_MAX(next, view->retry_at);
    return next == NEVER ? -1 : CFS_MAX(view->background_at - now, 0);
}

/* What could not be stored stays in the view, so it must be as safe there. */
static int sync_leftovers(struct cfs_view *view)
{
    cfs_autobuf struct cfs_buf ids = {0};
    {
        VIEW_GUARD(view_lock(view));
        for (size_t level = 0; level < BACKOFF_LEVELS; level++)
            for (const struct node *node = view->queue[level]; node; node = node->queue_next)
                cfs_buf_u64(&ids, node->id);
    }
    for (struct cfs_cursor cursor = {ids.data, ids.size, false}; cursor.left;)
        CFS_TRY(cfs_view_fsync(view, cfs_take_u64(&cursor)));
    return view_sync(view);
}

static int save_all(struct cfs_view *view, const struct cfs_progress *progress)
{
    int sealed = view_seal_all(view, GOAL_STORED, progress);
    cfs_autofree char *reason = sealed < 0 ? cfs_strdup(cfs_error()) : NULL;
    int synced = sealed < 0 ? sync_leftovers(view) : 0;
    int saved = take_steps(view, TO_SAVE);
    if (synced < 0)
        return cfs_fail(synced, "cannot save the view: %s", strerror(-synced));
    if (saved < 0)
        (void)view_sync(view);
    return sealed < 0 ? cfs_fail(sealed, "%s", reason) : saved;
}

static int save_log(struct cfs_view *view, const struct cfs_progress *progress)
{
    int logged = view->audit ? view_seal_all(view, GOAL_LOGGED, progress) : 0;
    cfs_autofree char *reason = logged < 0 ? cfs_strdup(cfs_error()) : NULL;
    int saved = take_steps(view, TO_THROW_AWAY);
    return logged < 0 ? cfs_fail(logged, "%s", reason) : saved;
}

static int flush(struct cfs_view *view, bool log_only, const struct cfs_progress *progress)
{
    if (view->options.mode == CFS_VIEW_SNAPSHOT)
        return cfs_fail(-EROFS, "a snapshot cannot be changed");
    (void)pthread_mutex_lock(&view->background_lock);
    int rc = log_only ? save_log(view, progress) : save_all(view, progress);
    (void)pthread_mutex_unlock(&view->background_lock);
    return rc;
}

int cfs_view_flush(struct cfs_view *view)
{
    return flush(view, false, NULL);
}

int cfs_view_end(struct cfs_view *view, const struct cfs_progress *progress)
{
    cfs_view_forget_all(view);
    return flush(view, view->options.throwaway, progress);
}
