/* Opening a log: finding where each stream ends, from the head and what was added after it. */
#include "common/audit/writer.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static int cut(int dirfd, const char *name, uint64_t size)
{
    if (size == 0)
        return unlinkat(dirfd, name, 0) < 0 ? cfs_fail_errno("cannot remove %s", name) : 0;
    cfs_autoclose int fd = openat(dirfd, name, O_WRONLY | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0 || ftruncate(fd, (off_t)size) < 0)
        return cfs_fail_errno("cannot mend the audit log's %s", name);
    return 0;
}

/* Moves the stream's end over the sound records that follow it in one segment, and cuts off the
 * rest. Signed bytes are never touched: after damage to them, the log goes on in a new segment. */
static int recover_segment(struct cfs_audit *audit, enum cfs_audit_stream stream, uint64_t start,
                           uint64_t next)
{
    struct cfs_audit_extent *extent = &audit->streams[stream];
    struct cfs_text name = cfs_segment_name(stream, start);
    if (start > extent->end)
        return cut(audit->dirfd, name.text, 0);
    bool fresh = start == extent->end;
    if (!fresh && extent->end - start < CFS_AUDIT_LINK)
        return 0;
    uint64_t from = fresh ? 0 : extent->end - start - CFS_AUDIT_LINK;
    cfs_autobuf struct cfs_buf tail = {0};
    CFS_TRY(cfs_audit_file_read(audit->dirfd, name.text, from, next - start, &tail));
    bool linked =
        tail.size >= CFS_AUDIT_LINK && memcmp(tail.data, &extent->link, CFS_AUDIT_LINK) == 0;

    size_t at = 0, length = 0;
    struct cfs_audit_record record;
    while (linked && (length = cfs_audit_follow(tail.data + at, tail.size - at, &record)))
        at += length;
    if (fresh && at == 0)
        return cut(audit->dirfd, name.text, 0);
    if (!linked)
        return 0;
    memcpy(&extent->link, tail.data + at, CFS_AUDIT_LINK);
    extent->end = start + from + at + CFS_AUDIT_LINK;
    audit->tails[stream].start = start;
    return at + CFS_AUDIT_LINK < tail.size ? cut(audit->dirfd, name.text, extent->end - start) : 0;
}

/* With no head to go by, every byte is kept as evidence, and the log goes on after them. */
static int go_past(struct cfs_audit *audit, enum cfs_audit_stream stream,
                   const struct cfs_segments *segments)
{
    if (segments->count == 0)
        return 0;
    uint64_t last = segments->starts[segments->count - 1];
    struct cfs_text name = cfs_segment_name(stream, last);
    struct stat file;
    if (fstatat(audit->dirfd, name.text, &file, 0) < 0)
        return cfs_fail_errno("cannot open the audit log's %s", name.text);
    struct cfs_audit_extent *extent = &audit->streams[stream];
    extent->end = last + (uint64_t)file.st_size;
    if (stream == CFS_STREAM_PRODUCED)
        extent->first = segments->starts[0];
    audit->tails[stream].start = extent->end;
    audit->committed.streams[stream] = *extent;
    return 0;
}

static int recover(struct cfs_audit *audit)
{
    cfs_autosegments struct cfs_segments kept = {0}, produced = {0};
    CFS_TRY(cfs_segments_list(audit->dirfd, CFS_STREAM_KEPT, &kept));
    CFS_TRY(cfs_segments_list(audit->dirfd, CFS_STREAM_PRODUCED, &produced));
    int rc = cfs_audit_file_read(audit->dirfd, CFS_AUDIT_HEAD, 0, CFS_AUDIT_HEAD_MAX,
                                 &audit->found_head);
    if (rc < 0 && rc != -ENOENT)
        return rc;

    struct cfs_audit_head head;
    struct cfs_signer signer;
    struct stat file;
    bool sound = false;
    audit->committed = cfs_audit_head_empty(audit->principal);
    if (rc == -ENOENT) {
        audit->unborn = kept.count + produced.count == 0;
        sound = audit->unborn || fstatat(audit->dirfd, CFS_AUDIT_NEXT_HEAD, &file, 0) == 0;
    } else if (cfs_audit_head_parse(audit->found_head.data, audit->found_head.size,
                                    audit->principal, &head, &signer)) {
        sound = true;
        audit->committed = head;
        audit->handover_due = memcmp(&signer, audit->signer, sizeof signer) != 0;
    }
    audit->handover_due |= !sound;

    for (enum cfs_audit_stream stream = 0; stream < CFS_STREAMS; stream++) {
        const struct cfs_segments *segments = stream == CFS_STREAM_KEPT ? &kept : &produced;
        audit->streams[stream] = audit->committed.streams[stream];
        audit->tails[stream].start = audit->streams[stream].end;
        if (!sound)
            CFS_TRY(go_past(audit, stream, segments));
        for (size_t i = 0; sound && i < segments->count; i++) {
            uint64_t next = cfs_segments_next(segments, i);
            if (next > audit->streams[stream].end)
                CFS_TRY(recover_segment(audit, stream, segments->starts[i], next));
        }
    }
    return 0;
}

int cfs_audit_open(int dirfd, const char *principal, const struct cfs_key *key,
                   const struct cfs_signer *signer, uint64_t limit, struct cfs_audit **out)
{
    cfs_auto(cfs_audit) audit = cfs_alloc(sizeof *audit);
    *audit = (struct cfs_audit){
        .dirfd = dirfd,
        .principal = principal,
        .key = key,
        .signer = signer,
        .limit = limit,
        .commit_lock = PTHREAD_MUTEX_INITIALIZER,
        .anchor_fd = -1,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .tails = {{.fd = -1}, {.fd = -1}},
    };
    cfs_seen_init(&audit->seen);
    int rc = recover(audit);
    if (rc < 0)
        return cfs_context(rc, "audit/%s", principal);
    *out = cfs_steal(audit);
    return 0;
}

void cfs_audit_free(struct cfs_audit *audit)
{
    if (!audit)
        return;
    for (int i = 0; i < CFS_STREAMS; i++)
        cfs_closep(&audit->tails[i].fd);
    cfs_buf_clear(&audit->found_head);
    cfs_buf_clear(&audit->scratch);
    cfs_seen_unload(&audit->seen);
    free(audit);
}
