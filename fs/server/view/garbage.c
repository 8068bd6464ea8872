/* Letting go of work files and references. Each waits until the change that freed it is durable:
 * after a power cut the tree could otherwise go back to bytes that are gone. */
#include "internal.h"

/* Replaying the journal frees nothing here. view_sweep() and view_work_reconcile() look for
 * what is unused afterwards. */
void view_defer_free_ref(struct cfs_view *view, const struct cfs_digest *digest)
{
    if (!view->recovering)
        cfs_buf_add(&view->deferred_refs, digest, sizeof *digest);
}

void view_defer_free_work(struct cfs_view *view, uint64_t work, uint64_t size)
{
    if (view->recovering)
        return;
    cfs_buf_u64(&view->deferred_work, work);
    view->deferred_bytes += CFS_MAX(size, INLINE_MAX);
}

static struct cfs_buf take_all(struct cfs_buf *list)
{
    struct cfs_buf taken = *list;
    *list = (struct cfs_buf){0};
    return taken;
}

static void put_back(struct cfs_view *view, struct cfs_buf *list, const struct cfs_buf *taken)
{
    VIEW_GUARD(view_lock(view));
    cfs_buf_add(list, taken->data, taken->size);
}

int view_collect_work(struct cfs_view *view)
{
    cfs_autobuf struct cfs_buf unused = {0};
    uint64_t bytes = 0;
    {
        VIEW_GUARD(view_lock(view));
        unused = take_all(&view->deferred_work);
        bytes = view->deferred_bytes - view->collecting_bytes;
        view->collecting_bytes += bytes;
    }
    int rc = unused.size ? view_sync(view) : 0;
    if (rc < 0)
        put_back(view, &view->deferred_work, &unused);
    for (struct cfs_cursor cursor = {unused.data, unused.size, false}; rc == 0 && cursor.left;) {
        struct cfs_text name = view_work_name(cfs_take_u64(&cursor));
        if (view->io->unlinkat(view->work_fd, name.text, 0) < 0 && errno != ENOENT)
            cfs_log("cannot remove work file %s: %s", name.text, strerror(errno));
    }
    VIEW_GUARD(view_lock(view));
    view->collecting_bytes -= bytes;
    view->deferred_bytes -= rc == 0 ? bytes : 0;
    return rc;
}

static int release(struct cfs_view *view, const struct cfs_digest *digests, size_t count)
{
    const struct cfs_dedup *dedup = view->options.dedup;
    return dedup->release(dedup->context, view->store, view->refs_fd, digests, count);
}

/* Runs under `background_lock`, as sealing does, so nothing comes to hold a reference meanwhile. */
int view_collect_refs(struct cfs_view *view)
{
    cfs_autobuf struct cfs_buf unused = {0};
    size_t count = 0;
    {
        VIEW_GUARD(view_lock(view));
        unused = take_all(&view->deferred_refs);
        struct cfs_digest *digests = (struct cfs_digest *)unused.data;
        for (size_t i = 0; i < unused.size / sizeof *digests; i++)
            if (!view_holds(view, &digests[i]))
                digests[count++] = digests[i];
        unused.size = count * sizeof *digests;
    }
    if (!count)
        return 0;
    int rc = view_sync(view);
    if (rc == 0)
        rc = release(view, (const struct cfs_digest *)unused.data, count);
    if (rc < 0) {
        put_back(view, &view->deferred_refs, &unused);
        return rc;
    }
    /* An open descriptor would keep a blob's blocks from being freed. */
    VIEW_GUARD(view_lock(view));
    cfs_reader_rest(view->reader);
    return 0;
}

/* Finds the references that a crash left without a file. */
int view_sweep(struct cfs_view *view)
{
    if (view->swept)
        return 0;
    cfs_autostrings struct cfs_strings names = {0};
    CFS_TRY(cfs_list_dir(view->refs_fd, ".", &names));
    for (size_t i = 0; i < names.count; i++) {
        struct cfs_digest digest;
        if (cfs_digest_parse(names.items[i], &digest) < 0)
            continue;
        VIEW_GUARD(view_lock(view));
        if (!view_holds(view, &digest))
            view_defer_free_ref(view, &digest);
    }
    view->swept = true;
    return 0;
}
