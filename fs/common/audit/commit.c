/* Signing what was added, and keeping the PRODUCED records within their limit.
 *
 * The order is: records durable, then a head that covers them, then the segments that it no longer
 * covers removed. So at no moment does a head speak of bytes that are not there. */
#include "common/audit/writer.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#define UNSIGNED_FOR (5 * CFS_SECOND)

/* Gives 1 if one of the segments is new. */
static int sync_stream(const struct cfs_audit *audit, enum cfs_audit_stream stream,
                       const struct cfs_segments *segments, const struct cfs_audit_head *head)
{
    uint64_t from = CFS_MAX(audit->committed.streams[stream].end, head->streams[stream].first);
    uint64_t to = head->streams[stream].end;
    int made = 0;
    for (size_t i = 0; from < to && i < segments->count && segments->starts[i] < to; i++) {
        if (cfs_segments_next(segments, i) <= from)
            continue;
        struct cfs_text name = cfs_segment_name(stream, segments->starts[i]);
        cfs_autoclose int fd = openat(audit->dirfd, name.text, O_RDONLY | O_CLOEXEC);
        if (fd < 0 || fsync(fd) < 0)
            return cfs_fail_errno("cannot sync %s", name.text);
        made |= segments->starts[i] >= from;
    }
    return made;
}

/* Moves the head's start past the oldest segments, and counts what they hold. */
static int pass_oldest(const struct cfs_audit *audit, const struct cfs_segments *segments,
                       struct cfs_audit_head *head)
{
    struct cfs_audit_extent *extent = &head->streams[CFS_STREAM_PRODUCED];
    for (size_t i = 0; i < segments->count && extent->end - extent->first > audit->limit; i++) {
        uint64_t start = segments->starts[i], next = cfs_segments_next(segments, i);
        if (next >= extent->end)
            break;
        if (start < extent->first)
            continue;
        cfs_autobuf struct cfs_buf bytes = {0};
        CFS_TRY(cfs_audit_file_read(audit->dirfd, cfs_segment_name(CFS_STREAM_PRODUCED, start).text,
                                    0, next - start, &bytes));
        for (size_t at = CFS_AUDIT_LINK; at < bytes.size;) {
            struct cfs_audit_record record;
            ssize_t length = cfs_audit_parse(bytes.data + at, bytes.size - at, &record);
            if (length > 0) {
                head->dropped++;
                head->dropped_until = CFS_MAX(head->dropped_until, record.time);
            }
            at += length > 0 ? (size_t)length : 1;
        }
        extent->first = next;
    }
    return 0;
}

static int write_head(const struct cfs_audit *audit, const struct cfs_audit_head *head)
{
    cfs_autobuf struct cfs_buf bytes = {0};
    cfs_audit_head_sign(head, audit->principal, audit->key, audit->signer, &bytes);
    cfs_autoclose int fd = openat(audit->dirfd, CFS_AUDIT_NEXT_HEAD,
                                  O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0600);
    if (fd < 0 || cfs_pwrite_all(fd, bytes.data, bytes.size, 0) < 0 || fsync(fd) < 0 ||
        renameat(audit->dirfd, CFS_AUDIT_NEXT_HEAD, audit->dirfd, CFS_AUDIT_HEAD) < 0)
        return cfs_fail_errno("cannot write its head");
    return 0;
}

static int commit(struct cfs_audit *audit, struct cfs_audit_head *head)
{
    cfs_autosegments struct cfs_segments kept = {0}, produced = {0};
    CFS_TRY(cfs_segments_list(audit->dirfd, CFS_STREAM_KEPT, &kept));
    CFS_TRY(cfs_segments_list(audit->dirfd, CFS_STREAM_PRODUCED, &produced));
    CFS_TRY(pass_oldest(audit, &produced, head));
    int kept_made = sync_stream(audit, CFS_STREAM_KEPT, &kept, head);
    CFS_TRY(kept_made);
    int produced_made = sync_stream(audit, CFS_STREAM_PRODUCED, &produced, head);
    CFS_TRY(produced_made);
    if (kept_made || produced_made)
        CFS_TRY(cfs_sync_dir(audit->dirfd, "."));
    /* If a power cut undoes the rename, the records are still there, after the older head. */
    CFS_TRY(write_head(audit, head));
    audit->committed = *head;
    cfs_audit_set_anchor(audit);

    uint64_t first = head->streams[CFS_STREAM_PRODUCED].first;
    for (size_t i = 0; i < produced.count && produced.starts[i] < first; i++) {
        if (i == 0)
            CFS_TRY(cfs_sync_dir(audit->dirfd, "."));
        struct cfs_text name = cfs_segment_name(CFS_STREAM_PRODUCED, produced.starts[i]);
        if (unlinkat(audit->dirfd, name.text, 0) < 0)
            return cfs_fail_errno("cannot remove %s", name.text);
    }
    return 0;
}

bool cfs_audit_due(struct cfs_audit *audit)
{
    pthread_mutex_lock(&audit->lock);
    bool due = audit->added > audit->limit / 4 ||
               (audit->added > 0 && cfs_monotonic() - audit->added_at > UNSIGNED_FOR);
    pthread_mutex_unlock(&audit->lock);
    return due;
}

int cfs_audit_commit(struct cfs_audit *audit, bool idle)
{
    pthread_mutex_lock(&audit->commit_lock);
    struct cfs_audit_head head = audit->committed;

    pthread_mutex_lock(&audit->lock);
    bool added = false;
    for (int i = 0; i < CFS_STREAMS; i++)
        added |= audit->streams[i].end != head.streams[i].end;
    int rc = added ? cfs_audit_hand_over(audit) : 0;
    for (int i = 0; i < CFS_STREAMS; i++) {
        head.streams[i].end = audit->streams[i].end;
        head.streams[i].link = audit->streams[i].link;
    }
    audit->added = 0;
    if (idle) {
        cfs_seen_unload(&audit->seen);
        cfs_buf_clear(&audit->scratch);
    }
    pthread_mutex_unlock(&audit->lock);

    if (added && rc == 0 && (rc = commit(audit, &head)) < 0)
        cfs_error_prefix("audit/%s", audit->principal);
    pthread_mutex_unlock(&audit->commit_lock);
    return rc;
}
