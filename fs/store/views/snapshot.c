/* A view's tree, as a confined process reports it. Paths are put together here, from names that
 * are checked here, so no answer can lead a command outside the view. */
#include "carrelfs/store/snapshot.h"

#include "carrelfs/store/view-admin.h"
#include "common/store/internal.h"
#include "worker.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* A folder at the deepest level that a view allows may have a base's deepest tree moved into it. */
#define WALK_DEPTH_MAX (2 * CFS_DEPTH_MAX + 1)
/* The listings of all the directories that a walk is in. */
#define WALK_MEMORY_MAX (2 * CFS_GIB)

int cfs_snapshot_open(const struct cfs_store *store, const char *name, struct cfs_snapshot **out)
{
    cfs_autoclose int folder = cfs_views_folder(store, name);
    CFS_TRY(folder);
    if (cfs_view_rebase_is_pending(folder)) {
        cfs_autoclose int lock = cfs_views_lock(store, name, false);
        CFS_TRY(lock);
    }
    cfs_auto(cfs_snapshot) snapshot = cfs_alloc(sizeof *snapshot);
    snapshot->name = cfs_strdup(name);
    cfs_autofree struct cfs_spawn *launch = cfs_spawn_new(store, name, NULL);
    launch->job = CFS_JOB_SNAPSHOT;
    CFS_TRY(worker_start(store, launch, -1, &snapshot->worker));
    CFS_TRY(worker_take_answer(snapshot->worker, NULL, NULL));
    *out = cfs_steal(snapshot);
    return 0;
}

void cfs_snapshot_free(struct cfs_snapshot *snapshot)
{
    if (!snapshot)
        return;
    worker_autop(&snapshot->worker);
    free(snapshot->name);
    free(snapshot);
}

static int take_file(void *context, struct cfs_cursor *item)
{
    cfs_view_file_take(item, context);
    return 0;
}

int cfs_snapshot_resolve(struct cfs_snapshot *snapshot, const char *path, struct cfs_view_file *out)
{
    *out = (struct cfs_view_file){0};
    cfs_autobuf struct cfs_buf request = {0};
    cfs_buf_u8(&request, CFS_REQUEST_RESOLVE);
    cfs_buf_add(&request, path, strlen(path));
    return worker_ask(snapshot->worker, &request, take_file, out);
}

/* ---- Walking ---- */

struct walk {
    struct cfs_snapshot *snapshot;
    bool changes_only;
    cfs_file_visitor *visit;
    void *context;
    struct cfs_buf path;
    uint64_t entries, memory;
};

/* A directory's entries. Each is a struct cfs_view_file, then its name and a NUL. */
struct listing {
    struct walk *walk;
    struct cfs_buf entries;
    size_t last_name; /* where it starts */
};

static int take_entry(void *context, struct cfs_cursor *item)
{
    struct listing *listing = context;
    struct walk *walk = listing->walk;
    struct cfs_view_file file;
    cfs_view_file_take(item, &file);
    cfs_autofree char *name = cfs_take_text(item);
    size_t size = strlen(name);
    item->bad |= !cfs_entry_name_valid(name, size) ||
                 (listing->entries.size &&
                  strcmp((const char *)listing->entries.data + listing->last_name, name) >= 0);
    walk->memory += sizeof file + size + 1;
    if (++walk->entries > CFS_WALK_ENTRIES_MAX || walk->memory > WALK_MEMORY_MAX)
        return cfs_fail(-EMSGSIZE, "it has too many files");
    cfs_buf_add(&listing->entries, &file, sizeof file);
    listing->last_name = listing->entries.size;
    cfs_buf_add(&listing->entries, name, size + 1);
    return 0;
}

static int list(struct walk *walk, uint64_t dir, struct cfs_buf *out)
{
    cfs_autobuf struct cfs_buf request = {0};
    cfs_buf_u8(&request, CFS_REQUEST_LIST);
    cfs_buf_u64(&request, dir);
    cfs_buf_u8(&request, walk->changes_only);
    struct listing listing = {walk};
    int rc = worker_ask(walk->snapshot->worker, &request, take_entry, &listing);
    *out = listing.entries;
    return rc < 0 ? cfs_context(rc, "cannot list the view of %s", walk->snapshot->name) : 0;
}

static int walk_dir(struct walk *walk, uint64_t dir, unsigned depth)
{
    if (depth > WALK_DEPTH_MAX)
        return cfs_fail(-ELOOP, "the view of %s is too deep", walk->snapshot->name);
    cfs_autobuf struct cfs_buf entries = {0};
    CFS_TRY(list(walk, dir, &entries));
    size_t length = walk->path.size;
    for (struct cfs_cursor cursor = {entries.data, entries.size}; cursor.left;) {
        struct cfs_view_file file;
        cfs_take_into(&cursor, &file, sizeof file);
        const char *name = (const char *)cursor.data;
        (void)cfs_take(&cursor, strlen(name) + 1);
        walk->path.size = length;
        cfs_buf_printf(&walk->path, "%s%s", length ? "/" : "", name);
        int rc = walk->visit(walk->context, (const char *)walk->path.data, &file);
        CFS_TRY(rc);
        if (rc != CFS_WALK_SKIP && S_ISDIR(file.attributes.st_mode))
            CFS_TRY(walk_dir(walk, file.attributes.st_ino, depth + 1));
    }
    walk->memory -= entries.size;
    return 0;
}

int cfs_snapshot_walk(struct cfs_snapshot *snapshot, const char *path, bool changes_only,
                      cfs_file_visitor *visit, void *context)
{
    struct cfs_view_file top;
    CFS_TRY(cfs_snapshot_resolve(snapshot, path, &top));
    struct walk walk = {snapshot, changes_only, visit, context};
    int rc = cfs_path_normalise(path, &walk.path);
    if (rc == 0 && S_ISDIR(top.attributes.st_mode))
        rc = walk_dir(&walk, top.attributes.st_ino, 0);
    cfs_buf_clear(&walk.path);
    return rc;
}

/* ---- Bytes ---- */

struct room {
    uint8_t *data;
    size_t size, used;
};

static int take_bytes(void *context, struct cfs_cursor *item)
{
    struct room *room = context;
    size_t size = CFS_MIN(item->left, room->size - room->used);
    cfs_take_into(item, room->data + room->used, size);
    room->used += size;
    return 0;
}

static int ask_for_bytes(struct cfs_snapshot *snapshot, const struct cfs_buf *request,
                         struct room *room)
{
    int rc = worker_ask(snapshot->worker, request, take_bytes, room);
    return rc < 0 ? cfs_context(rc, "cannot read a file of %s", snapshot->name) : 0;
}

ssize_t cfs_snapshot_read(struct cfs_snapshot *snapshot, uint64_t node, uint64_t offset,
                          size_t size, void *out)
{
    size_t done = 0;
    while (done < size) {
        struct room room = {(uint8_t *)out + done, CFS_MIN(size - done, CFS_JOB_READ_MAX)};
        cfs_autobuf struct cfs_buf request = {0};
        cfs_buf_u8(&request, CFS_REQUEST_READ);
        cfs_buf_u64(&request, node);
        cfs_buf_u64(&request, offset + done);
        cfs_buf_u32(&request, (uint32_t)room.size);
        CFS_TRY(ask_for_bytes(snapshot, &request, &room));
        done += room.used;
        if (room.used < room.size)
            break;
    }
    return (ssize_t)done;
}

int cfs_snapshot_readlink(struct cfs_snapshot *snapshot, uint64_t node, char *target)
{
    cfs_autobuf struct cfs_buf request = {0};
    cfs_buf_u8(&request, CFS_REQUEST_READLINK);
    cfs_buf_u64(&request, node);
    struct room room = {(uint8_t *)target, CFS_TARGET_MAX};
    int rc = ask_for_bytes(snapshot, &request, &room);
    target[room.used] = '\0';
    return rc;
}

int cfs_snapshot_export(struct cfs_snapshot *snapshot, uint64_t node)
{
    const struct cfs_store *store = snapshot->worker->store;
    cfs_autoclose int fd = openat(store->fd, CFS_DIR_TMP, O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
    if (fd < 0)
        return cfs_fail_errno("cannot make a file in %s/" CFS_DIR_TMP, store->path);
    cfs_autofree void *piece = cfs_resize(NULL, CFS_JOB_READ_MAX, 1);
    uint64_t size = 0;
    for (ssize_t count = CFS_JOB_READ_MAX; count == CFS_JOB_READ_MAX; size += (uint64_t)count) {
        CFS_TRY(count = cfs_snapshot_read(snapshot, node, size, CFS_JOB_READ_MAX, piece));
        if (size + (uint64_t)count > CFS_EXPORT_MAX)
            return cfs_fail(-EFBIG, "a file of %s is larger than %s", snapshot->name,
                            cfs_size_text(CFS_EXPORT_MAX).text);
        if (cfs_write_sparse(fd, piece, (size_t)count, size) < 0)
            return cfs_fail_errno("cannot write a file in %s/" CFS_DIR_TMP, store->path);
    }
    if (ftruncate(fd, (off_t)size) < 0)
        return cfs_fail_errno("cannot write a file in %s/" CFS_DIR_TMP, store->path);
    return cfs_steal_fd(&fd);
}

/* ---- Checking ---- */

struct listener {
    void (*problem)(void *context, const char *message);
    void *context;
};

static int take_problem(void *context, struct cfs_cursor *item)
{
    const struct listener *listener = context;
    cfs_autofree char *line = worker_take_line(item);
    listener->problem(listener->context, line);
    return 0;
}

int cfs_snapshot_check(struct cfs_snapshot *snapshot,
                       void (*problem)(void *context, const char *message), void *context)
{
    cfs_autobuf struct cfs_buf request = {0};
    cfs_buf_u8(&request, CFS_REQUEST_CHECK);
    return worker_ask(snapshot->worker, &request, take_problem,
                      &(struct listener){problem, context});
}
