/* Checkpoints: writing the changes in the journal into the index. The view is locked only while
 * what changed is copied. */
#include "internal.h"

void view_mark_indexed(struct cfs_view *view)
{
    for (struct node *node; (node = view->dirty_nodes);) {
        view->dirty_nodes = node->dirty_next;
        node->dirty_prev = node->dirty_next = NULL;
        node->indexed = true;
    }
    for (struct name *name; (name = view->dirty_names);) {
        view->dirty_names = name->dirty_next;
        name->dirty_prev = name->dirty_next = NULL;
        name->indexed = true;
    }
}

static void record_whole_node(struct cfs_buf *out, const struct node *node)
{
    record_node(out, node->id, &node->attrs);
    if (node->data)
        record_data(out, node->id, 0, node->data, node->attrs.size);
    for (enum extra kind = 0; kind < EXTRA_KINDS; kind++)
        if (node->extra[kind] && (kind != EXTRA_SEAL || node->seal_saved))
            record_extra(out, node->id, kind, node->extra[kind]->data, node->extra[kind]->size);
}

static void gather_rows(struct cfs_view *view)
{
    view->pending_rows = view->deleted_rows;
    view->deleted_rows = (struct cfs_buf){0};
    cfs_autobuf struct cfs_buf record = {0};
    for (const struct node *node = view->dirty_nodes; node; node = node->dirty_next) {
        record.size = 0;
        record_whole_node(&record, node);
        view_row_add(&view->pending_rows, ROW_NODE, node->id, 0, &record);
    }
    for (const struct name *name = view->dirty_names; name; name = name->dirty_next) {
        record.size = 0;
        record_name(&record, name->dir_id, name->text, name->cookie,
                    name->child ? name->child->id : NO_CHILD);
        view_row_add(&view->pending_rows, ROW_NAME, name->dir_id, name->cookie, &record);
    }
    view_mark_indexed(view);
    view->pending_position = view->position;
}

/* Gives the other file its turn, if it is empty and the disk has room for its reserve. */
static void take_turns(struct cfs_view *view)
{
    struct journal *journal = &view->journal;
    struct journal before = *journal;
    if (journal->size[!journal->active])
        return;
    journal->active = !journal->active;
    journal->reserved = 0;
    if (view_journal_reserve(view, 0) < 0)
        *journal = before;
}

static int checkpoint_once(struct cfs_view *view)
{
    struct journal *journal = &view->journal;
    {
        VIEW_GUARD(view_lock(view));
        /* Rows from a checkpoint that failed go first, and alone. */
        if (view->pending_position.sequence <= view->checkpointed) {
            take_turns(view);
            gather_rows(view);
        }
    }
    if (view->pending_position.sequence > view->checkpointed)
        CFS_TRY(view_index_write(view, &view->pending_rows, &view->pending_position));
    cfs_buf_clear(&view->pending_rows);

    int emptied = !journal->active;
    int rc = view->io->ftruncate(journal->fd[emptied], 0) < 0
                 ? cfs_fail_errno("cannot empty the journal")
                 : 0;
    VIEW_GUARD(view_lock(view));
    view->checkpointed = view->pending_position.sequence;
    journal->synced = CFS_MAX(journal->synced, view->checkpointed);
    view_journal_note_synced(view);
    if (rc == 0)
        journal->size[emptied] = 0;
    return rc;
}

int view_checkpoint(struct cfs_view *view)
{
    (void)pthread_mutex_lock(&view->checkpoint_lock);
    bool behind = false;
    bool empty = false;
    {
        VIEW_GUARD(view_lock(view));
        const struct journal *journal = &view->journal;
        behind =
            view->pending_position.sequence > view->checkpointed || journal->size[!journal->active];
        empty = !behind && !journal->size[journal->active];
    }
    int rc = behind ? checkpoint_once(view) : 0;
    if (rc == 0 && !empty)
        rc = checkpoint_once(view);
    (void)pthread_mutex_unlock(&view->checkpoint_lock);
    return rc;
}
