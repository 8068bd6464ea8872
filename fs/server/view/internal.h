/* How a view is held in memory, shared by the files of this folder.
 *
 * Only what the view changed is held: nodes, and the names that lead to them from the root. All
 * else is read from the base, whose entry number n is node id n + 1. A change is a transaction of
 * records, which is appended to the journal and then applied; recovery applies the same records.
 *
 * Unless a comment says otherwise, these functions need the view locked. */
#ifndef CARRELFS_VIEW_INTERNAL_H
#define CARRELFS_VIEW_INTERNAL_H

#include "carrelfs/common/audit.h"
#include "carrelfs/common/revoked-purls.h"
#include "carrelfs/common/view-folder.h"

#include <fcntl.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <xxhash.h>

#define HASH_FUNCTION(key, size, out) ((out) = (unsigned)XXH3_64bits(key, size))
#define uthash_fatal(message) abort()
#include <uthash.h>
#include <utlist.h>

#define FIRST_OWN_ID (UINT64_C(1) << 31)
#define FIRST_COOKIE 3   /* after "." and ".."; base entries come next, then added names */
#define OWNER UINT32_MAX /* as a uid or gid: whoever owns the present mount */
#define INLINE_MAX CFS_CHUNK
#define INLINE_TOTAL_MAX (64 * CFS_MIB)
#define BACKOFF_LEVELS 10
#define OPEN_WORK_FILES 64
#define OPEN_RUNS 16
#define IDLE_AFTER (2 * CFS_SECOND)
#define CHECKPOINT_AT (96 * CFS_MIB) /* of journal, in a view that is never idle */
#define NEVER INT64_MAX
#define NO_REQUEST UINT64_MAX /* the last request, before a mount has made one */

/* Where a regular file's bytes are. */
enum place {
    PLACE_INLINE, /* in memory, and so in the journal or the index */
    PLACE_WORK,   /* in a work file */
    PLACE_REF,    /* in refs/ */
    PLACE_BASE,   /* in its base entry, as is a base symlink's target */
};

struct seal {
    struct cfs_digest digest, chunks;
    struct cfs_signature signature;
};

struct attrs {
    uint32_t mode, uid, gid, nlink;
    uint64_t size;
    struct timespec atime, mtime, ctime;
    uint8_t origin, place;
    /* A seal is saved only with bytes that are durable and fixed, so that no crash can leave it
     * on other bytes. */
    bool sealed;
    struct seal seal;
    int64_t written; /* a file's: the time of the last write */
    uint64_t work;   /* the number of its work file */
    /* A directory's: cookies below `first_added` are the places of its base entries. */
    uint64_t first_added, next_cookie;
};

enum extra {
    EXTRA_XATTRS,
    EXTRA_TARGET,
    EXTRA_HOLES,
    EXTRA_EARLIER_SIGNER, /* the signer and purl of a file that came from an earlier base */
    EXTRA_SEAL,           /* of a work file: a struct seal, and the digest of each chunk */
    EXTRA_KINDS,
};

struct bytes {
    size_t size;
    uint8_t data[]; /* and a NUL */
};

struct slot {
    uint64_t cookie;
    struct name *name; /* NULL once removed */
};
struct slots {
    struct slot *items;
    size_t count, capacity, removed;
};
struct listing {
    struct slots shadows; /* names that stand in a base entry's place */
    struct slots added;   /* the others, by cookie */
};

struct node {
    uint64_t id;
    struct attrs attrs;
    struct bytes *extra[EXTRA_KINDS];
    uint8_t *data;           /* PLACE_INLINE */
    struct listing *listing; /* a directory's */
    struct name *names;      /* those that lead here */

    uint64_t version; /* moves whenever the bytes do */
    uint64_t logged;  /* one more than the version that the audit log has */
    int64_t due;      /* when to seal, if queued */
    int fd;           /* of the work file, or -1 */
    uint8_t backoff;
    bool durable;       /* a power cut must not lose the bytes that it has had */
    bool has_own_files; /* a directory that has files of the view's own: see CFS_HIDE_EMPTIED */
    bool seal_saved;    /* EXTRA_SEAL is in the journal or the index, and not only here */
    bool damaged, indexed;
    bool in_batch; /* a thread is sealing it */
    struct node *dirty_prev, *dirty_next, *queue_prev, *queue_next;
    UT_hash_handle hh;
};

struct name {
    struct node *dir;
    struct node *child; /* NULL: a base entry that was deleted */
    uint64_t cookie;
    bool indexed;
    struct name *link_prev, *link_next, *dirty_prev, *dirty_next;
    UT_hash_handle hh;
    uint64_t dir_id; /* with `text`, the key */
    char text[];
};

struct ref_count {
    struct cfs_digest digest;
    uint64_t count;
};

struct charge {
    uint64_t bytes, files, metadata, logical;
};

/* How far the view has come, and what it last answered. */
struct journal_position {
    uint64_t sequence, request, answer, next_id;
};

struct journal {
    int fd[2];
    uint64_t size[2];
    uint64_t reserved; /* of the active file */
    int synced_fd;     /* of CFS_STATE_SYNCED, or -1 */
    int active;
    uint64_t synced; /* every transaction up to this one is durable */
    uint64_t
        sync_failed_at; /* a sync failed: only a checkpoint past this makes things durable again */
};

/* The packages whose prefetched files are hidden. */
struct barred {
    struct cfs_purl_set purls;
    bool all; /* the list could not be read */
};

/* Base files of one directory that were read one after another. */
struct run {
    uint64_t next, files;
};

struct cfs_view {
    const struct cfs_store *store;
    char *name;
    struct cfs_view_options options;
    const struct cfs_io *io;
    struct cfs_view_identity identity;
    int state_fd, work_fd, refs_fd, audit_fd;
    struct cfs_key *key;
    struct cfs_signer signer;
    struct cfs_audit *audit;
    struct cfs_base *base;
    struct cfs_reader *reader;
    struct cfs_tree *tree;
    struct cfs_revoked *revoked;
    struct barred barred;
    uint8_t *audited; /* for each base entry, a bit for each kind of audit record made */
    struct run runs[OPEN_RUNS];

    /* Taken in this order. */
    pthread_mutex_t background_lock, checkpoint_lock, lock;
    /* Each is taken with `lock` free. One large copy at a time bounds the disk that is in use and
     * not yet charged; one offer at a time is all that the keeper takes. */
    pthread_mutex_t copy_lock, offer_lock;
    _Atomic uint64_t sparse_bytes_hashed;
    bool leaves_no_work_files; /* when it is flushed, however long that takes */
    struct cfs_slow_hooks slow;

    struct node *nodes;
    struct name *names;
    struct cfs_table ref_counts; /* of struct ref_count */
    struct charge linked, unlinked;
    uint64_t inline_bytes;
    struct journal_position position;
    struct journal_position resumed; /* where the last server of this mount stopped */
    int64_t last_stamp;
    bool recovering;

    struct journal journal;
    struct cfs_buf txn, spare;
    struct node *dirty_nodes;
    struct name *dirty_names;
    struct cfs_buf deleted_rows;
    struct cfs_buf pending_rows; /* rows that the index has yet to take, up to `pending_position` */
    struct journal_position pending_position;
    uint64_t checkpointed;

    struct node *open_work[OPEN_WORK_FILES];
    size_t next_open;
    uint64_t next_work;
    uint64_t work_dir_changes, work_dir_synced; /* how many there were, and are durable */
    /* What may go once the journal is durable. */
    struct cfs_buf deferred_work, deferred_refs;
    uint64_t deferred_bytes, collecting_bytes;

    struct node *queue[BACKOFF_LEVELS];
    int64_t used_at, background_at, retry_at;
    bool resting, swept;
    void (*wake)(void *context);
    void *wake_context;
    struct cfs_view_status status;
};

/* ---- open.c ---- */

struct cfs_view *view_lock(struct cfs_view *view);
/* Locks for a tree operation, which counts as use. */
struct cfs_view *view_enter(struct cfs_view *view);
void view_leave(struct cfs_view **view);
/* Unlocked: around the slow part of a tree operation. See struct cfs_slow_hooks. */
int view_slow_begin(const struct cfs_view *view);
void view_slow_end(const struct cfs_view *view);
/* Notes that the view is not idle. */
void view_use(struct cfs_view *view);
#define VIEW_GUARD(locked)                                                                         \
    __attribute__((cleanup(view_leave), unused)) struct cfs_view *guard = (locked)

/* ---- status.c ---- */

int view_status_save(struct cfs_view *view); /* unlocked */

/* ---- nodes.c: the tables ---- */

static inline bool is_base_id(uint64_t id)
{
    return id < FIRST_OWN_ID;
}
static inline size_t extra_size(const struct node *node, enum extra kind)
{
    return node && node->extra[kind] ? node->extra[kind]->size : 0;
}
static inline bool name_shadows(const struct name *name)
{
    return name->cookie < name->dir->attrs.first_added;
}
struct node *view_node(struct cfs_view *view, uint64_t id);
struct node *view_node_add(struct cfs_view *view, uint64_t id);
void view_node_remove(struct cfs_view *view, struct node *node);
void view_node_dirty(struct cfs_view *view, struct node *node);
struct name *view_name(struct cfs_view *view, uint64_t dir, const char *text);
struct name *view_name_add(struct cfs_view *view, struct node *dir, const char *text,
                           uint64_t cookie);
void view_name_point(struct cfs_view *view, struct name *name, struct node *child);
void view_name_remove(struct cfs_view *view, struct name *name);
/* The first added name whose cookie is above `cookie`, as an index. */
size_t view_slot_after(const struct slots *slots, uint64_t cookie);
/* Steps through all of a directory's names; `*at` starts at 0. */
struct name *view_next_name(const struct node *dir, size_t *at);
/* One path to the node, or what is left of it. The caller frees it. */
char *view_node_path(const struct node *node);
void view_hold(struct cfs_view *view, const struct cfs_digest *digest);
void view_unhold(struct cfs_view *view, const struct cfs_digest *digest);
bool view_holds(struct cfs_view *view, const struct cfs_digest *digest);
void view_tables_free(struct cfs_view *view);

/* ---- records.c and apply.c ---- */

enum record { RECORD_NODE = 1, RECORD_DATA, RECORD_EXTRA, RECORD_NAME, RECORD_DROP };
#define NO_CHILD 0         /* in a name record: a deleted base entry */
#define NO_NAME UINT64_MAX /* in a name record: the name goes */
void record_node(struct cfs_buf *out, uint64_t id, const struct attrs *attrs);
void record_data(struct cfs_buf *out, uint64_t id, uint64_t offset, const void *data, size_t size);
void record_extra(struct cfs_buf *out, uint64_t id, enum extra kind, const void *data, size_t size);
void record_name(struct cfs_buf *out, uint64_t dir, const char *text, uint64_t cookie,
                 uint64_t child);
void record_drop(struct cfs_buf *out, uint64_t id);
bool record_take_attrs(struct cfs_cursor *cursor, struct attrs *out);
/* -EBADMSG if the records are malformed or do not fit the tree. */
int view_apply(struct cfs_view *view, const void *records, size_t size);

/* ---- journal.c ---- */

/* Starts a transaction, to which records are then added. */
struct cfs_buf *view_begin(struct cfs_view *view);
/* How much a change may use of the room that is kept for a full disk. */
enum change {
    CHANGE_ADDS,   /* none */
    CHANGE_TIDIES, /* all but the last part */
    CHANGE_VITAL,  /* all: it may give room back, or the view cannot open without it */
};
static inline enum change view_removal(const struct attrs *attrs)
{
    return attrs->place == PLACE_WORK || attrs->place == PLACE_REF ? CHANGE_VITAL : CHANGE_TIDIES;
}
/* Journals and applies it. */
int view_commit(struct cfs_view *view, const struct cfs_caller *caller, uint64_t answer,
                enum change change);
/* The recorded answer to a request that was carried out before, or NULL. A killed server may have
 * had slow requests too. The kernel resends in any order, so those may make their changes first. */
static inline const uint64_t *view_answered(const struct cfs_view *view,
                                            const struct cfs_caller *caller)
{
    if (!caller || !caller->request)
        return NULL;
    if (caller->request == view->resumed.request)
        return &view->resumed.answer;
    return caller->request == view->position.request ? &view->position.answer : NULL;
}
/* Loads the index and replays the journal. */
int view_recover(struct cfs_view *view);
/* Applies the transactions in `file` that follow on from the view's position. `end` is set to where
 * the last one that the view now has ends. */
int view_replay(struct cfs_view *view, const struct cfs_buf *file, uint64_t *end);
/* Whether a live server has synced changes that this snapshot lacks. */
bool view_journal_has_moved(const struct cfs_view *view);
/* Writes down how far the journal is durable, so that recovery can tell damage from a torn end. */
void view_journal_note_synced(const struct cfs_view *view);
int view_journal_reserve(struct cfs_view *view, size_t size);
void view_journal_release(struct cfs_view *view);
int view_sync(struct cfs_view *view); /* unlocked */

/* ---- index.c and checkpoint.c ---- */

enum row { ROW_NODE, ROW_NAME };
/* A row with no record is a deletion. */
void view_row_add(struct cfs_buf *rows, enum row kind, uint64_t id, uint64_t cookie,
                  const struct cfs_buf *record);
int view_index_load(struct cfs_view *view);
/* Notes that the index has, or is about to have, every node and name as it is now. */
void view_mark_indexed(struct cfs_view *view);
/* These three are called unlocked. */
int view_index_write(const struct cfs_view *view, const struct cfs_buf *rows,
                     const struct journal_position *position);
int view_index_check(const struct cfs_view *view);
int view_checkpoint(struct cfs_view *view);

/* ---- find.c: the tree as the agent sees it ---- */

struct lookup {
    uint64_t id;
    struct node *node; /* NULL for a base entry that the view never touched */
    struct attrs attrs;
    struct cfs_entry entry; /* filled in if there is no node, or its place is PLACE_BASE */
    bool hidden;            /* revoked */
};
/* These find hidden nodes too. */
int view_find_id(struct cfs_view *view, uint64_t id, struct lookup *out);
int view_find_name(struct cfs_view *view, const struct lookup *dir, const char *text,
                   struct lookup *out);
void view_lookup_from_entry(const struct cfs_view *view, const struct cfs_entry *entry,
                            struct lookup *out);
/* A hidden node is -EIO. */
int view_get(struct cfs_view *view, uint64_t id, struct lookup *out);
/* A directory that is hidden or was removed is -ENOENT. */
int view_get_dir(struct cfs_view *view, uint64_t id, struct lookup *out);
/* So is a name in it that is hidden. */
int view_get_child(struct cfs_view *view, uint64_t dir, const char *text, struct lookup *out);
/* Gives `found` a node, and so every directory above it, with no change that shows. */
int view_copy_up(struct cfs_view *view, struct lookup *found);
void view_stat(const struct cfs_view *view, const struct lookup *found, struct stat *out);
int view_stat_id(struct cfs_view *view, uint64_t id, struct stat *out);
void view_content(const struct lookup *found, struct cfs_content *out);
/* Logs and counts cfs_error() as damage, and gives -EIO. */
int view_damage(struct cfs_view *view, const struct node *node);
struct timespec view_stamp(struct cfs_view *view);

/* ---- list.c ---- */

/* Visits the names that show, after `cookie`, until `visit` gives other than 0, and gives that. */
typedef int view_child_visitor(void *context, const char *text, const struct lookup *child,
                               uint64_t cookie);
int view_each_child(struct cfs_view *view, const struct lookup *dir, uint64_t cookie,
                    view_child_visitor *visit, void *context);

/* ---- names.c ---- */

/* Finds a name that is about to be changed. A hidden one is removed for good, and is -ENOENT. */
int view_find_to_change(struct cfs_view *view, struct lookup *dir, const char *text,
                        struct lookup *out);
/* Removes a name and all below it, whether or not it shows. */
int view_purge(struct cfs_view *view, struct node *dir, const char *text);
/* Checks that a directory shows no name, and readies it for removal. */
int view_vacate(struct cfs_view *view, struct lookup *dir);
/* Adds to the transaction: `text` in `dir` leads to `child`, or with NO_CHILD, nowhere. `attrs`
 * are the directory's next ones, for the caller to record. */
void view_record_link(struct cfs_view *view, uint64_t dir, struct attrs *attrs, const char *text,
                      uint64_t child);
/* Adds to the transaction: the node has one name fewer. */
void view_record_unlinked(struct cfs_view *view, const struct node *node, struct timespec now);
unsigned view_depth(const struct node *dir);

/* ---- quota.c ---- */

size_t view_metadata(const struct node *node);
void view_account(struct cfs_view *view, const struct node *node, bool add);
/* -EDQUOT if the node (NULL for a new one) may not come to have these attributes and metadata. */
int view_admit(const struct cfs_view *view, const struct node *node, const struct attrs *attrs,
               size_t metadata);

/* ---- holes.c: which blocks were never written, for st_blocks and SEEK_HOLE ---- */

static inline uint64_t blocks_in(uint64_t bytes)
{
    return (bytes + CFS_BLOCK - 1) / CFS_BLOCK;
}
#define HOLES_MAX 128
struct holes {
    struct hole {
        uint64_t first, end;
    } items[HOLES_MAX + 2];
    size_t count;
};
void view_holes_load(const struct node *node, struct holes *out);
void view_holes_mark(struct holes *holes, uint64_t first, uint64_t end, bool hole);
/* Adds to the transaction, if they differ from the node's. */
void view_holes_record(struct cfs_view *view, const struct node *node, const struct holes *holes);
uint64_t view_holes_blocks(const struct node *node);
uint64_t view_holes_seek(const struct holes *holes, uint64_t offset, bool hole);

/* ---- work.c: work files ---- */

struct cfs_text view_work_name(uint64_t work);
/* The node's work file, open; the view keeps the descriptor. */
int view_work_fd(struct cfs_view *view, struct node *node);
void view_work_close(struct cfs_view *view, struct node *node);
/* Makes a work file that holds the first `keep` bytes of `file`; gives its descriptor. It may
 * unlock, and gives -ERESTART if the file changed meanwhile. */
int view_work_create(struct cfs_view *view, struct lookup *file, uint64_t keep, uint64_t *work);
void view_work_adopt(struct cfs_view *view, struct node *node, int fd);
/* Gives how much was written, or an error if that is nothing. */
ssize_t view_pwrite(const struct cfs_view *view, int fd, const void *data, size_t size,
                    uint64_t offset);
/* After a crash, makes each node agree with its work file, and lets go of those that no node has.
 */
int view_work_reconcile(struct cfs_view *view);

/* ---- sealed-work.c ---- */

/* For a work file whose attrs.seal was just made. */
void view_work_seal_set(struct node *node, const struct cfs_buf *chunk_list);
void view_work_seal_drop(struct node *node);
/* Takes the seal from a record's EXTRA_SEAL. False if that does not fit the node. */
bool view_work_seal_apply(struct node *node, const uint8_t *data, size_t size);
/* Journals the seal, if the node has one that is only in memory. Unlocks while it syncs. */
int view_work_seal_save(struct cfs_view *view, uint64_t id);
/* `data` is whole chunks of the file, from `offset`. */
int view_work_seal_check(const struct node *node, const uint8_t *data, uint64_t offset,
                         size_t size);
/* Reads all of the node's bytes, if it is a sealed work file. */
bool view_work_seal_is_broken(struct cfs_view *view, struct node *node);

/* ---- attrs.c, read.c and write.c ---- */

/* The mode that a file has once `caller` has changed it. */
uint32_t view_mode_after(const struct cfs_caller *caller, uint32_t mode);

int view_get_file(struct cfs_view *view, uint64_t id, struct lookup *out);
/* `*out` lasts until the next call on the view, or until `spare` is cleared. */
int view_peek(struct cfs_view *view, const struct lookup *file, uint64_t offset, size_t size,
              struct cfs_buf *spare, const void **out);
/* The same for a work file; it does not log damage. */
int view_peek_work(struct cfs_view *view, struct node *node, uint64_t offset, size_t size,
                   struct cfs_buf *spare, const void **out);
/* The same from an open work file. It needs no lock if `node` is a copy. */
int view_peek_work_fd(const struct node *node, int fd, uint64_t offset, size_t size,
                      struct cfs_buf *spare, const void **out);
/* Commits `attrs` for the file, with its bytes cut or extended to attrs->size. */
int view_resize(struct cfs_view *view, const struct cfs_caller *caller, struct lookup *file,
                struct attrs *attrs);

/* ---- audit.c: the audit log ---- */

int view_audit(struct cfs_view *view, enum cfs_audit_kind kind, const struct lookup *found);
int view_audit_produced(struct cfs_view *view, const struct node *node);

/* ---- seal.c, garbage.c and background.c ---- */

/* Puts a node in or out of the queue of files to seal, as its state asks. */
void view_enqueue(struct cfs_view *view, struct node *node);
void view_dequeue(struct cfs_view *view, struct node *node);
int64_t view_next_due(const struct cfs_view *view);
/* Unlocks while it hashes. */
int view_seal_now(struct cfs_view *view, uint64_t id);
enum seal_goal {
    GOAL_STORED, /* signed and deduplicated */
    GOAL_LOGGED, /* only hashed, for the audit log */
};
/* Unlocked. Takes some of the files that are due by `deadline` to the goal; gives how many. */
int view_seal_batch(struct cfs_view *view, int64_t deadline, enum seal_goal goal);
/* Unlocked. The same for all that are in the queue now. */
int view_seal_all(struct cfs_view *view, enum seal_goal goal, const struct cfs_progress *progress);
struct cfs_statement view_statement(const struct cfs_view *view, const struct attrs *attrs);

void view_defer_free_ref(struct cfs_view *view, const struct cfs_digest *digest);
void view_defer_free_work(struct cfs_view *view, uint64_t work, uint64_t size);
/* These are called unlocked. */
int view_collect_work(struct cfs_view *view);
int view_collect_refs(struct cfs_view *view);
int view_sweep(struct cfs_view *view);
/* Keeps the journal and the garbage bounded when an agent outruns the background work. */
int view_keep_up(struct cfs_view *view);
void view_schedule(struct cfs_view *view, int64_t when);

/* ---- walk.c, revocations.c and xattr.c ---- */

/* In listing order. With `changes_only`, just those that have nodes, hidden ones too. */
int view_child_names(struct cfs_view *view, uint64_t id, bool changes_only,
                     struct cfs_strings *out);

/* Works out which revoked directories stay. */
void view_mark_own_folders(struct cfs_view *view);
int view_drop_lost(struct cfs_view *view, struct cfs_buf *changes);
struct barred view_barred_load(const struct cfs_store *store); /* unlocked */
bool view_bars(const struct barred *barred, const char *purl);
bool view_is_barred(const struct barred *barred, const struct node *node);
/* Unlocked. Sets CFS_XATTR_PREFETCHED, which no agent can set or remove. */
int view_mark_prefetched(struct cfs_view *view, uint64_t node, const char *purl);
/* Its value, or NULL. The caller frees it. */
char *view_prefetched_purl(const struct node *node);
struct provenance {
    struct cfs_statement statement;
    struct cfs_signature signature;
    struct cfs_signer signer;
};
/* For a file that is sealed or in the base. */
void view_provenance(const struct cfs_view *view, const struct lookup *file,
                     struct provenance *out);

#endif
