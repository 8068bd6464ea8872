/* A view: one principal's tree over one base. It knows nothing of FUSE.
 *
 * Every result here is a function of the view's own operations, its clock, its base and what the
 * operator revoked. In particular, none depends on whether a file has been sealed or deduplicated.
 *
 * Any thread may call any function. The tree operations give a bare negative errno, as a system
 * call would; permissions are the caller's to check. A change is in the journal before it returns.
 *
 * Only carrelfs-server links these functions. An operator's command makes and removes views with
 * view-admin.h, and reads one with snapshot.h. */
#ifndef CARRELFS_COMMON_VIEW_H
#define CARRELFS_COMMON_VIEW_H

#include "carrelfs/common/base.h"
#include "carrelfs/common/config.h"

#include <sys/stat.h>
#include <sys/statvfs.h>

/* How the line ends that reports a sealed file whose only copy is damaged. */
#define CFS_SEAL_BROKEN "its bytes changed on disk after it was sealed"
/* Opening a view gives this if its journal has lost transactions that were synced. */
#define CFS_JOURNAL_DAMAGED (-EUCLEAN)

#define CFS_ROOT UINT64_C(1) /* a node id is also its st_ino */
#define CFS_BLOCK UINT64_C(4096)
#define CFS_LINKS_MAX 65000
#define CFS_XATTRS_MAX (128 * CFS_KIB) /* names and values, on one node */
#define CFS_XATTR_VALUE_MAX (64 * CFS_KIB)
#define CFS_METADATA_MAX (128 * CFS_MIB) /* xattrs and symlink targets, in one view */

/* The clock and the calls that a view changes its files with, so that a test can fail them. They
 * behave as the system calls do. */
struct cfs_io {
    int64_t (*now)(void);
    int (*openat)(int dirfd, const char *name, int flags, mode_t mode);
    ssize_t (*pwrite)(int fd, const void *data, size_t size, off_t offset);
    int (*ftruncate)(int fd, off_t size);
    int (*fallocate)(int fd, int mode, off_t offset, off_t size);
    int (*fsync)(int fd);
    int (*unlinkat)(int dirfd, const char *name, int flags);
};
extern const struct cfs_io cfs_system_io;

/* How a view reaches deduplication: see cfs_blobs_adopt() and cfs_blobs_release(). Neither is
 * called from a tree operation. */
struct cfs_dedup {
    void (*adopt)(void *context, const struct cfs_store *store, int refs_fd,
                  struct cfs_offer *offers, size_t count);
    int (*release)(void *context, const struct cfs_store *store, int refs_fd,
                   const struct cfs_digest *digests, size_t count);
    void *context;
};

struct cfs_limits {
    uint64_t quota, max_files, max_file_size;
};

enum cfs_view_mode {
    /* The caller holds the view's lock. Files that were unlinked while open are dropped. */
    CFS_VIEW_WRITE,
    /* The same, under a mount that is still live: they are kept, and so is the last answer. */
    CFS_VIEW_RESUME,
    /* A read-only copy of the tree as it is now. It needs no lock and logs no read. If the view is
     * mounted, reading a file that has changed since may fail, or give its newer bytes. */
    CFS_VIEW_SNAPSHOT,
};

struct cfs_view_options {
    enum cfs_view_mode mode;
    uid_t uid; /* the owner */
    gid_t gid;
    /* The mount checks no permissions, so it belongs in a folder that only its sandbox can reach.
     * Only root's mounts heed this. */
    bool any_user;
    struct cfs_limits limits;
    int64_t seal_delay; /* nanoseconds */
    uint64_t audit_size;
    /* The view is to be removed when its mount ends. Its files are hashed for the audit log as
     * usual, but only cfs_view_flush() deduplicates them, and cfs_view_end() saves only the log. */
    bool throwaway;
    const struct cfs_io *io; /* NULL is the system's */
    const struct cfs_dedup *dedup;
};

struct cfs_view;
struct cfs_view_identity;
/* Opening takes two steps, so that a process can confine itself between them. The first reads only
 * what the operator's commands wrote, and borrows the store. With `next`, it is for the empty state
 * that a rebase is to fill. */
int cfs_view_prepare(const struct cfs_store *store, const char *name,
                     const struct cfs_view_identity *next, const struct cfs_view_options *options,
                     struct cfs_view **out);
/* The second reads the view's state, and recovers from a crash. From here on, the view opens files
 * only under packs/, revoked/, its audit folder, and its own refs/ and state/. */
int cfs_view_load(struct cfs_view *view);
/* Saves nothing, so it is the same as a crash: call cfs_view_flush() first. */
void cfs_view_free(struct cfs_view *view);
CFS_DEFINE_AUTO(cfs_view, cfs_view_free)

/* ---- The tree ---- */

/* Who asks. If `request` is not 0 and is that of the last change made, the change is not made
 * again and its answer is repeated. NULL is the owner, with no request id. */
struct cfs_caller {
    uint64_t request;
    uid_t uid;
    gid_t gid;
    bool drop_set_id; /* this change takes the file's set-user-id and set-group-id bits away */
};

int cfs_view_lookup(struct cfs_view *view, uint64_t dir, const char *name, struct stat *out);
int cfs_view_getattr(struct cfs_view *view, uint64_t node, struct stat *out);
/* `target` has room for CFS_TARGET_MAX + 1 bytes. */
int cfs_view_readlink(struct cfs_view *view, uint64_t node, char *target);
int cfs_view_statfs(struct cfs_view *view, struct statvfs *out);

/* Lists from `cookie`, 0 at first, "." and ".." included, until `visit` gives false, which means
 * that it did not take that name. `next` is the cookie to go on from. A name that stays in the
 * directory is listed exactly once, whatever else changes. `visit` must not call the view. */
typedef bool cfs_name_visitor(void *context, const char *name, const struct stat *attributes,
                              uint64_t next);
int cfs_view_readdir(struct cfs_view *view, uint64_t dir, uint64_t cookie, cfs_name_visitor *visit,
                     void *context);

/* Makes a file, directory, FIFO or socket, or a symlink to `target`. A device is -EPERM. */
int cfs_view_make(struct cfs_view *view, const struct cfs_caller *caller, uint64_t dir,
                  const char *name, mode_t mode, const char *target, struct stat *out);
int cfs_view_link(struct cfs_view *view, const struct cfs_caller *caller, uint64_t node,
                  uint64_t dir, const char *name, struct stat *out);
/* A node that loses its last name stays usable until cfs_view_forget(). */
int cfs_view_unlink(struct cfs_view *view, const struct cfs_caller *caller, uint64_t dir,
                    const char *name);
int cfs_view_rmdir(struct cfs_view *view, const struct cfs_caller *caller, uint64_t dir,
                   const char *name);
/* `flags` is 0, RENAME_NOREPLACE or RENAME_EXCHANGE. */
int cfs_view_rename(struct cfs_view *view, const struct cfs_caller *caller, uint64_t from_dir,
                    const char *from_name, uint64_t to_dir, const char *to_name, unsigned flags);
/* Nothing outside refers to the node any more. */
void cfs_view_forget(struct cfs_view *view, uint64_t node);
/* The same for every node, as when a mount has ended. */
void cfs_view_forget_all(struct cfs_view *view);

enum {
    CFS_SET_MODE = 1 << 0,
    CFS_SET_UID = 1 << 1,
    CFS_SET_GID = 1 << 2,
    CFS_SET_SIZE = 1 << 3,
    CFS_SET_ATIME = 1 << 4, /* a tv_nsec of UTIME_NOW is the view's clock */
    CFS_SET_MTIME = 1 << 5,
};
int cfs_view_setattr(struct cfs_view *view, const struct cfs_caller *caller, uint64_t node,
                     unsigned which, const struct stat *values, struct stat *out);

/* Reads without a copy: `deliver` is called once, on success, and must not call the view. It gets
 * fewer than `size` bytes only at the end of the file. */
typedef void cfs_deliver(void *context, const void *data, size_t size);
int cfs_view_deliver(struct cfs_view *view, uint64_t node, uint64_t offset, size_t size,
                     cfs_deliver *deliver, void *context);
/* Gives the count, which is short only if the disk filled up on the way. */
ssize_t cfs_view_write(struct cfs_view *view, const struct cfs_caller *caller, uint64_t node,
                       uint64_t offset, const void *data, size_t size);
/* `mode` may have FALLOC_FL_KEEP_SIZE, FALLOC_FL_PUNCH_HOLE and FALLOC_FL_ZERO_RANGE. */
int cfs_view_fallocate(struct cfs_view *view, const struct cfs_caller *caller, uint64_t node,
                       int mode, uint64_t offset, uint64_t size);
/* `whence` is SEEK_DATA or SEEK_HOLE. */
int64_t cfs_view_seek(struct cfs_view *view, uint64_t node, uint64_t offset, int whence);
/* Makes the node's bytes, and every change to the tree so far, survive a power cut. */
int cfs_view_fsync(struct cfs_view *view, uint64_t node);

/* These two append to `out`. Reading provenance seals the file first if need be. */
int cfs_view_getxattr(struct cfs_view *view, uint64_t node, const char *name, struct cfs_buf *out);
int cfs_view_listxattr(struct cfs_view *view, uint64_t node, struct cfs_buf *out);
int cfs_view_setxattr(struct cfs_view *view, const struct cfs_caller *caller, uint64_t node,
                      const char *name, const void *value, size_t size, int flags);
int cfs_view_removexattr(struct cfs_view *view, const struct cfs_caller *caller, uint64_t node,
                         const char *name);

/* ---- Slow operations ----
 * A tree operation may have to hash or copy a large file, or wait for the disk. It does that with
 * the view unlocked, between calls of `begin` and `end`, so that other operations can go on. If
 * `begin` gives false, the operation fails with -EWOULDBLOCK, having changed nothing that shows. */
struct cfs_slow_hooks {
    bool (*begin)(void);
    void (*end)(void);
};
/* Call it before any other thread uses the view. */
void cfs_view_on_slow(struct cfs_view *view, struct cfs_slow_hooks hooks);

/* ---- Listing and reading ahead ---- */

/* A directory in which many names were looked up one by one is cheaper to list whole. Given how
 * many there have been, this gives at how many more to ask again, or 0 having appended the
 * directory's path, or -1 if it is not to be listed. */
int64_t cfs_view_list_ahead(struct cfs_view *view, uint64_t dir, uint64_t lookups,
                            struct cfs_buf *path);
/* Notes that a file is being read from its start. Gives true, having appended its directory's path,
 * if the other files there are now worth reading too. */
bool cfs_view_read_ahead(struct cfs_view *view, uint64_t node, struct cfs_buf *path);

/* ---- Work off the request path ---- */

/* Does a share of what is due: sealing and deduplicating files that have rested, writing a
 * checkpoint, giving back memory. Gives the nanoseconds until more is due, 0 for at once, or -1 if
 * nothing will be until the view is used again. Failures are logged and tried again. */
int64_t cfs_view_background_work(struct cfs_view *view);
/* `wake` is called, with the view locked, when cfs_view_background_work() should be called before
 * the time that it last gave. */
void cfs_view_on_wake(struct cfs_view *view, void (*wake)(void *context), void *context);
/* Seals, deduplicates and saves everything now. */
int cfs_view_flush(struct cfs_view *view);
/* The same when a mount has ended, so that nothing outside refers to any node. It reports how many
 * files are done, from any thread. See `throwaway`. */
int cfs_view_end(struct cfs_view *view, const struct cfs_progress *progress);

/* Appends to a list of names that may have appeared or disappeared: `dir` and `node` as u64, and
 * then the name and a NUL. */
void cfs_changes_add(struct cfs_buf *changes, uint64_t dir, const char *name, uint64_t node);
/* Follows the operator: reads the revocations again, removes files whose content was set aside (see
 * cfs_views_drop_lost()), and lists the names concerned, even if it then fails. */
int cfs_view_reload_revocations(struct cfs_view *view, struct cfs_buf *changes);

/* ---- For the operator's commands ---- */

/* A file that prefetch gives the view. It is hidden for as long as its package is revoked. */
struct cfs_prefetched_file {
    const char *path; /* its folders are made if need be, and no symlink is followed */
    const char *link; /* a second name for it, or "" */
    const char *purl; /* or "" */
    uint64_t size;
    bool replace; /* otherwise a file that is at `path` stays, and `read` is not called */
    /* Gives the next bytes and their count, which is above 0, or else an error. */
    ssize_t (*read)(void *context, const void **data);
    /* Told of each name that was made or removed. `node` is the file that gained or lost that
     * name, or 0 if the name is a new node's. */
    void (*changed)(void *context, uint64_t dir, const char *name, uint64_t node);
    void *context;
};
/* A prefetched file has this name, in the root, until it is whole. `changed` is not told when it is
 * made. */
#define CFS_PREFETCHED_UNFINISHED ".prefetch"
int cfs_view_take_prefetched(struct cfs_view *view, const struct cfs_prefetched_file *prefetched);

struct cfs_view_status {
    struct cfs_limits limits;              /* of the latest mount */
    uint64_t bytes, files;                 /* as charged against them */
    uint64_t logical_bytes;                /* the sum of the sizes of the view's own files */
    uint64_t backlog_files, backlog_bytes; /* not yet sealed and deduplicated */
    /* Totals since the view was made or reset. A crash may lose the last seconds of them. */
    uint64_t hit_files, hit_bytes;         /* base files read, once a mount, and bytes delivered */
    uint64_t written_files, written_bytes; /* files made or first changed, and bytes written */
    uint64_t integrity_failures;
};
void cfs_view_status(struct cfs_view *view, struct cfs_view_status *out);

struct cfs_view_file {
    struct stat attributes;
    enum cfs_origin origin; /* self: the view made it, or changed its bytes */
    /* A regular file's. Unless `stored`, the bytes are still in the journal or a work file, and
     * the digest is zero. */
    struct cfs_content content;
    bool stored;
};
/* Finds a relative path, following no symlink. ".." is -EINVAL. Sets a message. */
int cfs_view_resolve(struct cfs_view *view, const char *path, struct cfs_view_file *out);
/* Visits a directory's entries by name, sorted as bytes, until the visitor gives an error. With
 * `changes_only` it leaves out base entries that the view never touched, and reads no base. */
typedef int cfs_file_visitor(void *context, const char *path, const struct cfs_view_file *file);
int cfs_view_list(struct cfs_view *view, uint64_t dir, bool changes_only, cfs_file_visitor *visit,
                  void *context);

/* Checks the index, the shape of the tree and the signatures of the view's own files; not their
 * content. Calls `problem` with a line for each fault, and gives how many there were. */
int cfs_view_check(struct cfs_view *view, const struct cfs_keyring *ring,
                   void (*problem)(void *context, const char *message), void *context);

/* Makes the changes of `old` again in `new`, which is prepared and not yet loaded, and saves that.
 * Calls `hold` for each file of the old base that the view keeps, and so needs a reference to. */
int cfs_view_rebase(struct cfs_view *old, struct cfs_view *new,
                    void (*hold)(const struct cfs_content *content));

#endif
