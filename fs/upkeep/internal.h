/* What gc and fsck share. */
#ifndef CARRELFS_UPKEEP_INTERNAL_H
#define CARRELFS_UPKEEP_INTERNAL_H

#include "carrelfs/common/base-names.h"
#include "carrelfs/common/layout.h"
#include "carrelfs/upkeep/upkeep.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* Taken before any other lock. CFS_LOCK_BUILD is held only briefly, since revoking waits on it. */
#define UPKEEP_LOCK "upkeep"

/* Opens a view's refs/. -ENOENT if the view has gone. */
int upkeep_open_refs(const struct cfs_store *store, const char *view);
/* The digests of all that is in blobs/. */
int upkeep_list_blobs(const struct cfs_store *store, struct cfs_buf *out);

/* ---- gc ---- */

struct gc {
    const struct cfs_store *store;
    const struct cfs_gc_options *options;
    struct cfs_gc_report *report;
    int64_t now;
    struct cfs_table inodes; /* of struct gc_inode */
    struct cfs_table packs;  /* the ids of the sound packs that stay */
    uint64_t added_bytes;
};

/* Counts links as they go, so that a dry run knows what would be freed. */
struct gc_inode {
    uint64_t number, links;
};
/* Counts the loss of one link, and gives how many are left. */
uint64_t gc_count_link(struct gc *gc, const struct stat *file);
/* The same for a view's link to a blob, and for the blob if no other view has it. */
void gc_count_ref(struct gc *gc, const struct stat *file, const struct cfs_digest *digest);
/* Makes cfs_error() a warning, if `rc` is a failure. */
void gc_warn(struct gc *gc, int rc);
int gc_tidy_refs(struct gc *gc, const char *view);
void gc_update_package_index(struct gc *gc);
int gc_expire_views(struct gc *gc);
int gc_expire_logs(struct gc *gc);
/* Gives each name whose packs are mostly unused a base of the same tree in new ones. */
void gc_repack(struct gc *gc);
/* Needs CFS_LOCK_BUILD. */
int gc_expire_bases(struct gc *gc);
/* Counts a file or a tree as gone. */
void gc_count_tree(struct gc *gc, int dirfd, const char *name);

/* ---- fsck ---- */

/* A view's content that cannot be read. */
struct fsck_ref {
    struct cfs_content content;
    char view[CFS_PRINCIPAL_MAX + 1];
};

/* The entries of one base that cannot be read, hidden or not. */
struct fsck_base {
    struct cfs_digest id;
    struct cfs_buf numbers; /* of uint64_t */
    bool stale;             /* its list of hidden entries needs writing again */
};

/* One pass over the store, and what it found. */
struct fsck {
    const struct cfs_store *store;
    const struct cfs_fsck_options *options;
    struct cfs_fsck_report *report;
    struct cfs_strings *problems;
    bool repairing;                /* this pass is followed by repairs */
    struct cfs_table sound_inodes; /* of uint64_t: blobs that were checked */
    struct cfs_table sound_trees;  /* of struct cfs_content: directories with nothing wrong */
    struct cfs_table packs;        /* of struct cfs_pack_info: damaged or missing */
    struct cfs_table objects;      /* of struct cfs_content: unreadable in packs */
    struct cfs_table blobs;        /* of struct cfs_digest: damaged */
    struct cfs_table refs;         /* of struct fsck_ref */
    struct cfs_table bases;        /* of struct fsck_base */
    bool revocations_wrong, base_refused;
};

/* Makes cfs_error() a problem, if `rc` says that something in the store is wrong. Gives other
 * failures back, since they say nothing about the store. */
int fsck_judge(struct fsck *fsck, int rc);
void fsck_problem(void *context, const char *message);
int fsck_check_folders(const struct cfs_store *store, bool repair, struct cfs_fsck_report *report);
int fsck_check_bases(struct fsck *fsck);
int fsck_check_base(struct fsck *fsck, const struct cfs_base *base);
int fsck_check_view(struct fsck *fsck, const char *name);

/* A descriptor for a checked copy of content from anywhere in the store. -ENOENT if there is none.
 */
int fsck_find_copy(const struct cfs_store *store, const struct cfs_content *content);
int fsck_mend_pack(struct fsck *fsck, const struct cfs_pack_info *pack);
/* Copies a view's damaged journal into damaged/, and lets the view open without the lost part. */
int fsck_keep_journal(struct fsck *fsck, const char *view);
int fsck_repair(struct fsck *fsck);

#endif
