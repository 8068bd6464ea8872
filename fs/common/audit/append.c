/* Adding a record: one hash and one write. */
#include "common/audit/writer.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

/* Records are dropped a segment at a time, so at least half of the limit is always kept. */
#define SEGMENTS_IN_LIMIT 4
#define SEGMENT_MIN (16 * CFS_KIB)

static int open_for_writing(const struct cfs_audit *audit, const char *name)
{
    int fd = openat(audit->dirfd, name, O_WRONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    return fd < 0 ? cfs_fail_errno("cannot write audit/%s/%s", audit->principal, name) : fd;
}

static int append(struct cfs_audit *audit, enum cfs_audit_stream stream,
                  const struct cfs_audit_record *record)
{
    if (audit->unborn) {
        cfs_autoclose int fd = open_for_writing(audit, CFS_AUDIT_NEXT_HEAD);
        CFS_TRY(fd);
        audit->unborn = false;
    }
    struct cfs_audit_extent *extent = &audit->streams[stream];
    struct cfs_audit_tail *tail = &audit->tails[stream];
    if (stream == CFS_STREAM_PRODUCED &&
        extent->end - tail->start >= CFS_MAX(audit->limit / SEGMENTS_IN_LIMIT, SEGMENT_MIN)) {
        cfs_closep(&tail->fd);
        tail->start = extent->end;
    }
    if (tail->fd < 0) {
        int fd = open_for_writing(audit, cfs_segment_name(stream, tail->start).text);
        CFS_TRY(fd);
        tail->fd = fd;
    }

    uint64_t offset = extent->end - tail->start;
    struct cfs_digest link = extent->link;
    audit->scratch.size = 0;
    if (offset == 0)
        cfs_buf_add(&audit->scratch, &link, sizeof link);
    cfs_audit_encode(record, &link, &audit->scratch);
    /* What a failed write leaves lies past the end, where the next one covers it. */
    if (cfs_pwrite_all(tail->fd, audit->scratch.data, audit->scratch.size, offset) < 0)
        return cfs_fail_errno("cannot append to audit/%s", audit->principal);
    if (audit->added == 0)
        audit->added_at = cfs_monotonic();
    audit->added += audit->scratch.size;
    extent->end += audit->scratch.size;
    extent->link = link;
    return 0;
}

int cfs_audit_hand_over(struct cfs_audit *audit)
{
    if (!audit->handover_due)
        return 0;
    struct cfs_audit_record record = {
        .kind = CFS_AUDIT_HANDOVER,
        .time = cfs_now(),
        .text = audit->found_head.data,
        .text_size = audit->found_head.size,
    };
    CFS_TRY(append(audit, CFS_STREAM_KEPT, &record));
    audit->handover_due = false;
    return 0;
}

static int add_locked(struct cfs_audit *audit, const struct cfs_audit_record *record)
{
    bool once = record->kind != CFS_AUDIT_PRODUCED && record->kind != CFS_AUDIT_OPERATOR;
    uint64_t hash = 0;
    if (once) {
        CFS_TRY(cfs_seen_load(&audit->seen, audit->dirfd));
        hash = cfs_seen_hash(&audit->seen, record);
        if (cfs_seen_has(&audit->seen, hash))
            return 0;
    }
    CFS_TRY(cfs_audit_hand_over(audit));
    CFS_TRY(append(
        audit, record->kind == CFS_AUDIT_PRODUCED ? CFS_STREAM_PRODUCED : CFS_STREAM_KEPT, record));
    if (once)
        cfs_seen_add(&audit->seen, hash);
    return 1;
}

int cfs_audit_add(struct cfs_audit *audit, const struct cfs_audit_event *event)
{
    const char *path = event->path ? event->path : "";
    struct cfs_audit_record record = {
        .kind = (uint8_t)event->kind,
        .origin = (uint8_t)event->origin,
        .time = event->time,
        .digest = event->digest,
        .size = event->size,
        .text = (const uint8_t *)path,
        .text_size =
            event->kind == CFS_AUDIT_OPERATOR ? strlen(path) : strnlen(path, CFS_AUDIT_PATH_MAX),
    };
    if (record.text_size > CFS_AUDIT_JSON_MAX)
        return cfs_fail(-EFBIG, "the action is too large for the audit log: do it in parts");
    pthread_mutex_lock(&audit->lock);
    int rc = add_locked(audit, &record);
    pthread_mutex_unlock(&audit->lock);
    return rc;
}
