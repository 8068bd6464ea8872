/* Opening, locking and closing a view. */
#include "internal.h"

/* Enough for the objects of a directory of millions of entries, which must not be read anew for
 * each request. An idle view keeps far less. */
#define BUSY_TREE_BYTES (512 * CFS_MIB)

struct cfs_view *view_lock(struct cfs_view *view)
{
    (void)pthread_mutex_lock(&view->lock);
    return view;
}

struct cfs_view *view_enter(struct cfs_view *view)
{
    view_use(view_lock(view));
    cfs_tree_trim(view->tree, BUSY_TREE_BYTES);
    return view;
}

void cfs_view_on_slow(struct cfs_view *view, struct cfs_slow_hooks hooks)
{
    view->slow = hooks;
}

int view_slow_begin(const struct cfs_view *view)
{
    return !view->slow.begin || view->slow.begin() ? 0 : -EWOULDBLOCK;
}

void view_slow_end(const struct cfs_view *view)
{
    if (view->slow.end)
        view->slow.end();
}

void view_leave(struct cfs_view **view)
{
    (void)pthread_mutex_unlock(&(*view)->lock);
}

static int load_signer(int folder, struct cfs_signer *out)
{
    cfs_autobuf struct cfs_buf file = {0};
    CFS_TRY(cfs_read_file(folder, CFS_VIEW_SIGNER, CFS_KIB, &file));
    struct cfs_cursor cursor = {file.data, file.size, false};
    cfs_take_into(&cursor, out, sizeof *out);
    return cursor.bad || cursor.left ? cfs_fail(-EBADMSG, "its signer file is damaged") : 0;
}

/* A snapshot has no lock, so a rebase may change both between the one and the other. */
static int open_identity_and_state(struct cfs_view *view, int folder)
{
    struct cfs_view_identity after;
    CFS_TRY(cfs_view_identity_load(folder, &view->identity));
    bool pending = cfs_view_rebase_is_pending(folder);
    CFS_TRY(view->state_fd = cfs_open_dir(folder, CFS_VIEW_STATE));
    CFS_TRY(cfs_view_identity_load(folder, &after));
    if (pending || after.salt != view->identity.salt)
        return cfs_fail(-EAGAIN, "it is being rebased: try again");
    return 0;
}

static int prepare(struct cfs_view *view, int folder, const struct cfs_view_identity *next)
{
    if (next) {
        view->identity = *next;
        CFS_TRY(view->state_fd = cfs_open_dir(folder, CFS_VIEW_NEXT_STATE));
    } else {
        CFS_TRY(open_identity_and_state(view, folder));
    }
    CFS_TRY(view->refs_fd = cfs_open_dir(folder, CFS_VIEW_REFS));
    CFS_TRY(cfs_key_load(folder, CFS_VIEW_KEY, &view->key));
    CFS_TRY(load_signer(folder, &view->signer));
    if (view->options.mode != CFS_VIEW_SNAPSHOT && !cfs_views_is_scratch(view->name))
        CFS_TRY(view->audit_fd = cfs_make_dir(view->store->fd, cfs_audit_path(view->name).text));
    return cfs_base_open(view->store, &view->identity.base, &view->base);
}

static int open_base(struct cfs_view *view)
{
    CFS_TRY(cfs_revoked_load(view->store, &view->identity.base, &view->revoked));
    view->barred = view_barred_load(view->store);
    CFS_TRY(cfs_reader_new(view->store, view->refs_fd, &view->reader));
    view->tree = cfs_tree_new(view->base, view->reader);

    struct cfs_entry entry = view->base->root;
    entry.mode = S_IFDIR | S_IRWXU;
    entry.mtime = view->identity.created;
    entry.origin = CFS_ORIGIN_BASE;
    struct lookup root;
    view_lookup_from_entry(view, &entry, &root);
    cfs_autobuf struct cfs_buf record = {0};
    record_node(&record, CFS_ROOT, &root.attrs);
    return view_apply(view, record.data, record.size);
}

static int open_audit(struct cfs_view *view)
{
    if (view->audit_fd < 0)
        return 0;
    CFS_TRY(cfs_audit_open(view->audit_fd, view->name, view->key, &view->signer,
                           view->options.audit_size, &view->audit));
    cfs_audit_anchor(view->audit, view->state_fd);
    return 0;
}

/* A new mount's request ids start over, and nothing is open in it. */
static int forget_last_mount(struct cfs_view *view)
{
    struct cfs_buf *txn = view_begin(view);
    size_t empty = txn->size;
    for (const struct node *node = view->nodes; node; node = node->hh.next)
        if (!node->attrs.nlink)
            record_drop(txn, node->id);
    if (txn->size == empty && (!view->position.request || view->position.request == NO_REQUEST))
        return 0;
    return view_commit(view, &(struct cfs_caller){.request = NO_REQUEST}, 0, CHANGE_VITAL);
}

void cfs_view_forget_all(struct cfs_view *view)
{
    VIEW_GUARD(view_lock(view));
    (void)forget_last_mount(view);
}

static int open_for_writing(struct cfs_view *view)
{
    CFS_TRY(open_audit(view));
    (void)view_journal_reserve(view, 0);
    if (view->options.mode == CFS_VIEW_WRITE)
        CFS_TRY(forget_last_mount(view));
    view->resumed = view->position;
    CFS_TRY(view_work_reconcile(view));
    /* Under a live mount that waits for the next reload of the revocations, which can tell the
     * kernel. */
    cfs_autobuf struct cfs_buf changes = {0};
    return view->options.mode == CFS_VIEW_RESUME ? 0 : view_drop_lost(view, &changes);
}

static int load(struct cfs_view *view)
{
    CFS_TRY(view->work_fd = cfs_open_dir(view->state_fd, CFS_STATE_WORK));
    (void)cfs_view_status_load(view->state_fd, &view->status);
    view->status.backlog_files = view->status.backlog_bytes = 0;
    CFS_TRY(open_base(view));
    CFS_TRY(view_recover(view));
    view_mark_own_folders(view);
    return view->options.mode == CFS_VIEW_SNAPSHOT ? 0 : open_for_writing(view);
}

int cfs_view_prepare(const struct cfs_store *store, const char *name,
                     const struct cfs_view_identity *next, const struct cfs_view_options *options,
                     struct cfs_view **out)
{
    cfs_autoclose int folder = cfs_views_folder(store, name);
    CFS_TRY(folder);
    cfs_auto(cfs_view) view = cfs_alloc(sizeof *view);
    *view = (struct cfs_view){.store = store,
                              .name = cfs_strdup(name),
                              .options = *options,
                              .io = options->io ? options->io : &cfs_system_io,
                              .state_fd = -1,
                              .work_fd = -1,
                              .refs_fd = -1,
                              .audit_fd = -1,
                              .background_lock = PTHREAD_MUTEX_INITIALIZER,
                              .checkpoint_lock = PTHREAD_MUTEX_INITIALIZER,
                              .lock = PTHREAD_MUTEX_INITIALIZER,
                              .copy_lock = PTHREAD_MUTEX_INITIALIZER,
                              .offer_lock = PTHREAD_MUTEX_INITIALIZER,
                              .ref_counts = CFS_TABLE(struct cfs_digest, struct ref_count),
                              .position.next_id = FIRST_OWN_ID,
                              .journal = {.fd = {-1, -1}, .synced_fd = -1},
                              .used_at = cfs_monotonic()};
    int rc = prepare(view, folder, next);
    if (rc < 0)
        return cfs_context(rc, "cannot open the view of %s", name);
    *out = cfs_steal(view);
    return 0;
}

int cfs_view_load(struct cfs_view *view)
{
    int rc = load(view);
    return rc < 0 ? cfs_context(rc, "cannot open the view of %s", view->name) : 0;
}

void cfs_view_free(struct cfs_view *view)
{
    if (!view)
        return;
    struct journal *journal = &view->journal;
    view_journal_release(view);
    view_tables_free(view);
    cfs_audit_free(view->audit);
    cfs_tree_free(view->tree);
    cfs_reader_autop(&view->reader);
    cfs_revoked_autop(&view->revoked);
    cfs_purl_set_clear(&view->barred.purls);
    cfs_base_autop(&view->base);
    cfs_key_autop(&view->key);
    int *fds[] = {&view->state_fd, &view->work_fd,  &view->refs_fd,     &view->audit_fd,
                  &journal->fd[0], &journal->fd[1], &journal->synced_fd};
    for (size_t i = 0; i < CFS_COUNT(fds); i++)
        cfs_closep(fds[i]);
    struct cfs_buf *bufs[] = {&view->txn,          &view->spare,         &view->deleted_rows,
                              &view->pending_rows, &view->deferred_work, &view->deferred_refs};
    for (size_t i = 0; i < CFS_COUNT(bufs); i++)
        cfs_buf_clear(bufs[i]);
    free(view->audited);
    free(view->name);
    free(view);
}
