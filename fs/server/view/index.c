/* The index: a SQLite file with the records of every node and name, as of one transaction. It is
 * open only while it is loaded or written, so an idle view pays nothing for it. */
#include "internal.h"

#include <sqlite3.h>
#include <stdio.h>

#define VFS_NAME "carrelfs"
#define BUSY_MILLISECONDS 60000

static const char SCHEMA[] =
    "PRAGMA auto_vacuum = FULL; PRAGMA temp_store = MEMORY; PRAGMA synchronous = EXTRA;"
    "BEGIN IMMEDIATE;"
    "CREATE TABLE IF NOT EXISTS mark(sequence, request, answer, next_id);"
    "CREATE TABLE IF NOT EXISTS nodes(id INTEGER PRIMARY KEY, checksum, record);"
    "CREATE TABLE IF NOT EXISTS names(dir, cookie, checksum, record, PRIMARY KEY(dir, cookie))"
    "  WITHOUT ROWID;"
    "DELETE FROM mark;";

CFS_DEFINE_AUTO(sqlite3, sqlite3_close)
CFS_DEFINE_AUTO(sqlite3_stmt, sqlite3_finalize)

void view_row_add(struct cfs_buf *rows, enum row kind, uint64_t id, uint64_t cookie,
                  const struct cfs_buf *record)
{
    cfs_buf_u8(rows, kind);
    cfs_buf_u64(rows, id);
    cfs_buf_u64(rows, cookie);
    cfs_buf_u32(rows, record ? (uint32_t)record->size : 0);
    if (record)
        cfs_buf_add(rows, record->data, record->size);
}

/* SQLite would turn /proc/self/fd/N back into the store's path, which a confined server may not be
 * allowed to walk. */
static int keep_path(sqlite3_vfs *vfs, const char *path, int size, char *out)
{
    (void)vfs;
    return snprintf(out, (size_t)size, "%s", path) < size ? SQLITE_OK : SQLITE_CANTOPEN;
}

static void register_vfs(void)
{
    static sqlite3_vfs vfs;
    vfs = *sqlite3_vfs_find("unix");
    vfs.zName = VFS_NAME;
    vfs.xFullPathname = keep_path;
    (void)sqlite3_vfs_register(&vfs, 0);
}

/* -EIO is reported as damage, with the advice to reset the view. So a failure that says nothing of
 * the file's contents gets another number. */
static int error_of(sqlite3 *db)
{
    switch (sqlite3_errcode(db)) {
    case SQLITE_FULL:
        return -ENOSPC;
    case SQLITE_NOMEM:
        return -ENOMEM;
    case SQLITE_BUSY:
        return -ETIMEDOUT;
    case SQLITE_READONLY:
        return -EROFS;
    case SQLITE_CANTOPEN:
        return sqlite3_system_errno(db) == ENOSPC ? -ENOSPC : -EACCES;
    default:
        return -EIO;
    }
}

static int failed(sqlite3 *db)
{
    return cfs_fail(error_of(db), CFS_STATE_INDEX ": %s", sqlite3_errmsg(db));
}

static int index_open(const struct cfs_view *view, sqlite3 **db)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    (void)pthread_once(&once, register_vfs);
    cfs_autofree char *path = cfs_format("/proc/self/fd/%d/" CFS_STATE_INDEX, view->state_fd);
    if (sqlite3_open_v2(path, db, SQLITE_OPEN_READWRITE, VFS_NAME) != SQLITE_OK)
        return failed(*db);
    (void)sqlite3_busy_timeout(*db, BUSY_MILLISECONDS);
    return 0;
}

static int run(sqlite3 *db, const char *sql)
{
    return sqlite3_exec(db, sql, NULL, NULL, NULL) == SQLITE_OK ? 0 : failed(db);
}

static int prepare(sqlite3 *db, const char *sql, sqlite3_stmt **out)
{
    return sqlite3_prepare_v2(db, sql, -1, out, NULL) == SQLITE_OK ? 0 : failed(db);
}

static sqlite3_int64 checksum(const struct cfs_view *view, const void *record, size_t size)
{
    return (sqlite3_int64)XXH3_64bits_withSeed(record, size, view->identity.salt);
}

/* Gives 0 if there was never a checkpoint, else 1. */
static int open_if_written(const struct cfs_view *view, sqlite3 **db)
{
    struct stat file;
    bool checkpointed = fstatat(view->state_fd, CFS_STATE_CHECKPOINTED, &file, 0) == 0;
    if (fstatat(view->state_fd, CFS_STATE_INDEX, &file, 0) < 0)
        return cfs_fail_errno("cannot find " CFS_STATE_INDEX);
    if (file.st_size == 0)
        return checkpointed
                   ? cfs_fail(-EBADMSG, CFS_STATE_INDEX ": it was written, and is now empty")
                   : 0;
    CFS_TRY(index_open(view, db));
    CFS_TRY(run(*db, "BEGIN"));
    cfs_auto(sqlite3_stmt) query = NULL;
    CFS_TRY(prepare(*db, "SELECT count(*) FROM sqlite_master", &query));
    return sqlite3_step(query) == SQLITE_ROW ? sqlite3_column_int(query, 0) > 0 : failed(*db);
}

static int load_rows(struct cfs_view *view, sqlite3 *db, const char *sql)
{
    cfs_auto(sqlite3_stmt) query = NULL;
    CFS_TRY(prepare(db, sql, &query));
    int step = 0;
    while ((step = sqlite3_step(query)) == SQLITE_ROW) {
        const void *record = sqlite3_column_blob(query, 1);
        size_t size = (size_t)sqlite3_column_bytes(query, 1);
        if (checksum(view, record, size) != sqlite3_column_int64(query, 0))
            return cfs_fail(-EBADMSG, CFS_STATE_INDEX ": a row is damaged");
        if (view_apply(view, record, size) < 0)
            return cfs_context(-EBADMSG, CFS_STATE_INDEX);
    }
    return step == SQLITE_DONE ? 0 : failed(db);
}

int view_index_load(struct cfs_view *view)
{
    cfs_auto(sqlite3) db = NULL;
    int written = open_if_written(view, &db);
    if (written <= 0)
        return written;
    CFS_TRY(load_rows(view, db, "SELECT checksum, record FROM nodes"));
    CFS_TRY(load_rows(view, db, "SELECT checksum, record FROM names ORDER BY dir, cookie"));
    cfs_auto(sqlite3_stmt) query = NULL;
    CFS_TRY(prepare(db, "SELECT sequence, request, answer, next_id FROM mark", &query));
    if (sqlite3_step(query) != SQLITE_ROW)
        return cfs_fail(-EBADMSG, CFS_STATE_INDEX ": its position in the journal is missing");
    view->position.sequence = (uint64_t)sqlite3_column_int64(query, 0);
    view->position.request = (uint64_t)sqlite3_column_int64(query, 1);
    view->position.answer = (uint64_t)sqlite3_column_int64(query, 2);
    view->position.next_id =
        CFS_MAX(view->position.next_id, (uint64_t)sqlite3_column_int64(query, 3));
    view_mark_indexed(view);
    return 0;
}

static int step_once(sqlite3 *db, sqlite3_stmt *statement)
{
    int rc = sqlite3_step(statement) == SQLITE_DONE ? 0 : failed(db);
    (void)sqlite3_reset(statement);
    return rc;
}

static int write_rows(const struct cfs_view *view, sqlite3 *db, const struct cfs_buf *rows)
{
    cfs_auto(sqlite3_stmt) put_node = NULL;
    cfs_auto(sqlite3_stmt) put_name = NULL;
    cfs_auto(sqlite3_stmt) drop_node = NULL;
    cfs_auto(sqlite3_stmt) drop_name = NULL;
    CFS_TRY(prepare(db, "REPLACE INTO nodes VALUES(?1, ?3, ?4)", &put_node));
    CFS_TRY(prepare(db, "REPLACE INTO names VALUES(?1, ?2, ?3, ?4)", &put_name));
    CFS_TRY(prepare(db, "DELETE FROM nodes WHERE id = ?1", &drop_node));
    CFS_TRY(prepare(db, "DELETE FROM names WHERE dir = ?1 AND cookie = ?2", &drop_name));
    sqlite3_stmt *const statements[2][2] = {
        [ROW_NODE] = {drop_node, put_node}, [ROW_NAME] = {drop_name, put_name}};

    for (struct cfs_cursor cursor = {rows->data, rows->size, false}; cursor.left;) {
        bool is_name = cfs_take_u8(&cursor) == ROW_NAME;
        uint64_t id = cfs_take_u64(&cursor);
        uint64_t cookie = cfs_take_u64(&cursor);
        uint32_t size = cfs_take_u32(&cursor);
        const uint8_t *record = cfs_take(&cursor, size);
        sqlite3_stmt *statement = statements[is_name][size > 0];
        (void)sqlite3_bind_int64(statement, 1, (sqlite3_int64)id);
        if (is_name)
            (void)sqlite3_bind_int64(statement, 2, (sqlite3_int64)cookie);
        if (size) {
            (void)sqlite3_bind_int64(statement, 3, checksum(view, record, size));
            (void)sqlite3_bind_blob(statement, 4, record, (int)size, SQLITE_STATIC);
        }
        CFS_TRY(step_once(db, statement));
    }
    return 0;
}

int view_index_write(const struct cfs_view *view, const struct cfs_buf *rows,
                     const struct journal_position *position)
{
    cfs_auto(sqlite3) db = NULL;
    CFS_TRY(index_open(view, &db));
    CFS_TRY(run(db, SCHEMA));
    CFS_TRY(write_rows(view, db, rows));
    cfs_auto(sqlite3_stmt) put_mark = NULL;
    CFS_TRY(prepare(db, "INSERT INTO mark VALUES(?, ?, ?, ?)", &put_mark));
    const uint64_t values[] = {position->sequence, position->request, position->answer,
                               position->next_id};
    for (size_t i = 0; i < CFS_COUNT(values); i++)
        (void)sqlite3_bind_int64(put_mark, (int)i + 1, (sqlite3_int64)values[i]);
    CFS_TRY(step_once(db, put_mark));
    CFS_TRY(run(db, "COMMIT"));
    /* This file lets an index that was later emptied be told from a new one. The checkpoint is
     * whole without it, so making it may fail. */
    int checkpointed =
        openat(view->state_fd, CFS_STATE_CHECKPOINTED, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    cfs_closep(&checkpointed);
    return 0;
}

int view_index_check(const struct cfs_view *view)
{
    cfs_auto(sqlite3) db = NULL;
    int written = open_if_written(view, &db);
    if (written <= 0)
        return written;
    cfs_auto(sqlite3_stmt) query = NULL;
    CFS_TRY(prepare(db, "PRAGMA integrity_check(1)", &query));
    if (sqlite3_step(query) != SQLITE_ROW)
        return failed(db);
    const char *verdict = (const char *)sqlite3_column_text(query, 0);
    return strcmp(verdict, "ok") == 0 ? 0 : cfs_fail(-EBADMSG, CFS_STATE_INDEX ": %s", verdict);
}
