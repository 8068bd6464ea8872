/* A log that is open for appending: open.c finds its end, append.c adds, and commit.c signs. */
#ifndef CARRELFS_AUDIT_WRITER_H
#define CARRELFS_AUDIT_WRITER_H

#include "common/audit/folder.h"
#include "common/audit/seen.h"

#include <pthread.h>

/* The segment that a stream's next record goes into. It is a new one if `start` is the end. */
struct cfs_audit_tail {
    uint64_t start;
    int fd; /* or -1 */
};

struct cfs_audit {
    int dirfd;
    const char *principal;
    const struct cfs_key *key;
    const struct cfs_signer *signer;
    uint64_t limit;

    pthread_mutex_t commit_lock; /* taken first */
    struct cfs_audit_head committed;
    int anchor_fd; /* the folder that is still to get the anchor, or -1 */

    pthread_mutex_t lock; /* for the rest; never held across a sync */
    struct cfs_audit_extent streams[CFS_STREAMS];
    struct cfs_audit_tail tails[CFS_STREAMS];
    uint64_t added;   /* bytes, since a commit last began */
    int64_t added_at; /* when the first of them were */
    bool unborn;      /* there is no file yet */
    /* The head that was found is not of this key's making, or is damaged or gone. It goes into the
     * log before anything else does, so that the next signature cannot hide that. */
    bool handover_due;
    struct cfs_buf found_head;
    struct cfs_seen seen;
    struct cfs_buf scratch;
};

/* Writes the handover record if it is due. The caller holds `lock`. */
int cfs_audit_hand_over(struct cfs_audit *audit);
/* Makes the anchor if it is due, or leaves that to the next commit. */
void cfs_audit_set_anchor(struct cfs_audit *audit);

#endif
