/* A probe: the steps by which a sender and a receiver try to pass bits through one channel. */
#ifndef CARRELFS_DRILL_PROBE_H
#define CARRELFS_DRILL_PROBE_H

#include "carrelfs/drill/drill.h"

#include <sys/stat.h>

#define DRILL_PAGE (4 * CFS_KIB)
#define DRILL_LOGICAL_FRAME (CFS_DRILL_TOKEN_BITS * 5 / 4)

/* All that one side has. The two agree on `key` beforehand, and share nothing else. */
struct drill_end {
    int dir;           /* its folder; -1 if the probe was given `named` */
    const char *named; /* the operator's file, to be read in place of the one common file */
    uint64_t key;
    struct drill_rig *rig;
    const struct cfs_store *store; /* with as_keepers, where `dir` is a folder of references */

    int fd, watch;  /* a probe's own; closed for it */
    void *map;      /* one page; unmapped for it */
    uint64_t mark;  /* what a receiver saw before the sender's turn */
    void *activity; /* see drill_probe.close */
};

struct drill_trial {
    size_t index;
    bool bit;     /* false for the receiver */
    double value; /* what the receiver measured */
};

enum drill_turn {
    DRILL_END,
    DRILL_SENDER,
    DRILL_IF_SET, /* the sender, for a bit that is set */
    DRILL_RECEIVER,
    DRILL_FLUSH_SENDER, /* these three are the rig's doing, once a batch */
    DRILL_FLUSH_RECEIVER,
    DRILL_CHILL,
};

struct drill_step {
    enum drill_turn turn;
    int (*run)(struct drill_end *end, struct drill_trial *trial);
};

/* Takes what both sides hold from the start: a base, or a lower directory. */
struct drill_stock {
    uint64_t key;
    int (*file)(struct drill_stock *stock, const char *path, const void *data, size_t size);
    /* These two are only for probes that need a store. */
    int (*symlink)(struct drill_stock *stock, const char *path, const char *target);
    int (*end_pack)(struct drill_stock *stock);
};

enum drill_setup {
    DRILL_VIEWS,
    DRILL_CACHED_VIEWS,
    DRILL_ONE_VIEW,
    DRILL_OVERLAYS,
    DRILL_SHARED,
    /* Of a probe that is `launched`, DRILL_VIEWS is two of `carrelfs run`. */
    DRILL_CONTAINERS,
    DRILL_FAST_DOWNLOADS,
    DRILL_NO_SANDBOX,
};

/* What the drill's registry takes: for every answer, for an archive's first, for any body, and to
 * send an archive's first body. */
struct drill_delays {
    int every_ms, miss_ms, download_ms, body_ms;
};

enum drill_named {
    DRILL_NAMED_UNUSED,
    DRILL_NAMED_USED,
    /* Files that the drill makes have no common lower copy, so silence on them proves nothing. */
    DRILL_NAMED_NEEDED,
};

#define DRILL_STEPS_MAX 10

struct drill_answer;

struct drill_probe {
    struct cfs_channel channel; /* first, so that a channel leads to its probe */
    enum drill_setup control;
    enum drill_named named;
    bool cold;        /* it has DRILL_CHILL steps */
    bool cold_inodes; /* and evicting pages is not enough */
    bool as_keepers;  /* on carrelfs it mounts nothing, and does what two keepers would */
    uint64_t quota;   /* for its views, or 0 for plenty */

    bool launched;      /* its sides are real sandboxes, and the rest of this group applies */
    bool in_containers; /* it is run under carrelfs-runtime too */
    bool two_hosts, one_folder, one_name, prefetch;
    bool in_turn; /* the receiver asks for one thing at a time */
    struct drill_delays delays;
    const char *sends, *asks; /* see drill_queue() */
    /* What the receiver measures in the answer to the request of trial `index`. */
    double (*reads)(const struct drill_answer *answer, size_t index);

    int (*stock)(struct drill_stock *stock);
    int (*open)(struct drill_end *end); /* each side, before the first trial */
    void (*close)(struct drill_end *end);
    /* Each step is taken for a whole batch of trials before the next. 0 is a batch of one. */
    size_t batch;
    struct drill_step steps[DRILL_STEPS_MAX];
};

extern const struct drill_probe drill_content, drill_file_names, drill_folder_names, drill_symlinks,
    drill_xattrs, drill_modes, drill_times, drill_deletion, drill_link_counts;
extern const struct drill_probe drill_inode_numbers, drill_statfs, drill_quota;
extern const struct drill_probe drill_locks, drill_inotify, drill_smaps, drill_page_eviction;
extern const struct drill_probe drill_first_lookup, drill_first_read, drill_first_open,
    drill_first_read_own;
extern const struct drill_probe drill_write_time, drill_fsync_time, drill_getxattr_time,
    drill_read_back_time, drill_dedup_time, drill_release_time, drill_prefetch_read_time;
extern const struct drill_probe drill_net_upload, drill_net_folder_names, drill_net_header_counter,
    drill_net_metadata_state, drill_net_loopback_port, drill_pool_withdrawn;
extern const struct drill_probe drill_pool_time, drill_pool_time_in_turn, drill_net_cache_time,
    drill_net_cache_time_in_turn, drill_net_slow_miss_time, drill_net_slow_miss_time_in_turn,
    drill_net_slow_body_time, drill_net_slow_body_time_in_turn;
extern const struct drill_probe drill_host_file_locks, drill_proc_locks, drill_working_directory,
    drill_killed_run;
extern const struct drill_probe drill_rename_cookies, drill_disk_contention;

/* ---- What probes share ---- */

#define DRILL_COMMON "common"

struct cfs_text drill_name(const char *prefix, size_t index);
/* Random bytes that depend only on `key` and `name`. */
void drill_fill(uint64_t key, const char *name, void *out, size_t size);
int drill_stock_file(struct drill_stock *stock, const char *name, size_t size);
/* Stocks DRILL_COMMON. */
int drill_stock_common(struct drill_stock *stock);
/* Opens the operator's file, else DRILL_COMMON, for reading. */
int drill_open_common(const struct drill_end *end);
/* The same, into end->fd. */
int drill_hold_common(struct drill_end *end);

int drill_open(int dir, const char *name, int flags);
/* Gives a descriptor for `name`, first writing it if it is missing, as a package cache would. */
int drill_put(int dir, const char *name, const void *data, size_t size);
/* Makes `name` of `size` bytes from drill_fill(), if it is missing. */
int drill_make(const struct drill_end *end, const char *name, size_t size);
/* Asks the filesystem, not the kernel's cache. A missing file has a zeroed answer. */
int drill_stat(const struct drill_end *end, const char *name, struct statx *out);
/* Drops a file's pages from the cache that its descriptor leads to. */
int drill_evict(int fd);
/* Sets the trial's value to the time that a read from the start of the file takes. */
int drill_time_read(int fd, struct drill_trial *trial);
void drill_took(struct drill_trial *trial, int64_t since);

/* Starts end->watch, an inotify descriptor, on what `fd` refers to. */
int drill_watch(struct drill_end *end, int fd, uint32_t events);
/* Locks or unlocks one byte, on behalf of the descriptor. */
int drill_lock(int fd, short type, uint64_t offset);
/* Where to lock: far past the end of any file, so that it is in nobody's way. */
uint64_t drill_lock_offset(const struct drill_end *end);

#endif
