/* Reading a log and checking it.
 *
 * The head is read before the segments, so all that it covers is there. What lies past it may be
 * half written, and is taken as far as it is sound. */
#include "carrelfs/common/paths.h"
#include "common/audit/folder.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#define COPY_TRIES 100
#define MESSAGE_MAX 256

struct stream_copy {
    struct cfs_segments segments;
    struct cfs_buf *bytes; /* of each segment */
};

/* One log, as it was at one moment. */
struct log_copy {
    enum { HEAD_SOUND, HEAD_NOT_YET, HEAD_GONE, HEAD_DAMAGED } state;
    struct cfs_audit_head head;
    struct cfs_signer signer;
    struct stream_copy streams[CFS_STREAMS];
};

struct pass {
    const char *principal;
    const struct cfs_audit_reading *reading;
    struct cfs_audit_summary *summary;
    const struct cfs_keyring *ring;
    struct log_copy log;
    struct cfs_buf path;
};

static void copy_clear(struct log_copy *log)
{
    for (int i = 0; i < CFS_STREAMS; i++) {
        struct stream_copy *stream = &log->streams[i];
        for (size_t j = 0; j < stream->segments.count; j++)
            cfs_buf_clear(&stream->bytes[j]);
        free(cfs_steal(stream->bytes));
        cfs_segments_clear(&stream->segments);
    }
}

static int copy_head(int dirfd, const char *principal, struct log_copy *log)
{
    /* In this order, as the one is renamed to the other. */
    struct stat file;
    bool awaited = fstatat(dirfd, CFS_AUDIT_NEXT_HEAD, &file, 0) == 0;
    cfs_autobuf struct cfs_buf bytes = {0};
    int rc = cfs_audit_file_read(dirfd, CFS_AUDIT_HEAD, 0, CFS_AUDIT_HEAD_MAX, &bytes);
    if (rc == -ENOENT)
        log->state = awaited ? HEAD_NOT_YET : HEAD_GONE;
    else if (rc < 0)
        return rc;
    else if (cfs_audit_head_parse(bytes.data, bytes.size, principal, &log->head, &log->signer))
        log->state = HEAD_SOUND;
    else
        log->state = HEAD_DAMAGED;
    if (log->state != HEAD_SOUND)
        log->head = cfs_audit_head_empty(principal);
    return 0;
}

static int copy_stream(int dirfd, enum cfs_audit_stream stream, struct stream_copy *out)
{
    CFS_TRY(cfs_segments_list(dirfd, stream, &out->segments));
    out->bytes = cfs_alloc((out->segments.count + 1) * sizeof *out->bytes);
    for (size_t i = 0; i < out->segments.count; i++) {
        uint64_t start = out->segments.starts[i];
        int rc = cfs_audit_file_read(dirfd, cfs_segment_name(stream, start).text, 0,
                                     cfs_segments_next(&out->segments, i) - start, &out->bytes[i]);
        if (rc < 0 && rc != -ENOENT)
            return rc;
    }
    return 0;
}

static int copy_log(int dirfd, const char *principal, struct log_copy *log)
{
    for (int tries = 0; tries < COPY_TRIES; tries++) {
        struct log_copy after = {0};
        copy_clear(log);
        CFS_TRY(copy_head(dirfd, principal, log));
        CFS_TRY(copy_stream(dirfd, CFS_STREAM_PRODUCED, &log->streams[CFS_STREAM_PRODUCED]));
        CFS_TRY(copy_head(dirfd, principal, &after));
        if (after.head.streams[CFS_STREAM_PRODUCED].first !=
            log->head.streams[CFS_STREAM_PRODUCED].first)
            continue;
        CFS_TRY(copy_stream(dirfd, CFS_STREAM_KEPT, &log->streams[CFS_STREAM_KEPT]));
        /* The log's first record may have come in between. */
        if (log->state == HEAD_GONE)
            CFS_TRY(copy_head(dirfd, principal, &after));
        if (log->state != HEAD_GONE || after.state == HEAD_GONE)
            return 0;
    }
    return cfs_fail(-EAGAIN, "it changes faster than it can be read: try again");
}

CFS_PRINTF(2) static void report(struct pass *pass, const char *format, ...)
{
    char message[MESSAGE_MAX];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    cfs_autofree char *line = cfs_format("audit/%s: %s", pass->principal, message);
    pass->summary->problems++;
    if (pass->reading->problem)
        pass->reading->problem(pass->reading->context, line);
}

/* Whether the stream has the link that a head gives, where the head says. */
static bool holds(const struct stream_copy *copy, const struct cfs_audit_extent *extent)
{
    for (size_t i = 0; i < copy->segments.count; i++) {
        uint64_t start = copy->segments.starts[i];
        if (extent->end >= start + CFS_AUDIT_LINK && extent->end - start <= copy->bytes[i].size)
            return memcmp(copy->bytes[i].data + (extent->end - start - CFS_AUDIT_LINK),
                          &extent->link, CFS_AUDIT_LINK) == 0;
    }
    return false;
}

static bool matches(const struct log_copy *log, const struct cfs_audit_head *head)
{
    for (int i = 0; i < CFS_STREAMS; i++)
        if (head->streams[i].end > log->head.streams[i].first &&
            !holds(&log->streams[i], &head->streams[i]))
            return false;
    return true;
}

static void check_handover(struct pass *pass, const struct cfs_audit_record *record)
{
    struct cfs_audit_head head;
    struct cfs_signer signer;
    struct cfs_text when = cfs_time_text(record->time);
    if (!cfs_audit_head_parse(record->text, record->text_size, pass->principal, &head, &signer))
        report(pass, "its head was found damaged or missing at %s", when.text);
    else if (!cfs_signer_check(&signer, pass->principal, pass->ring))
        report(pass, "until %s it was signed by a key that this store did not certify", when.text);
    else if (!matches(&pass->log, &head))
        report(pass, "the records from before %s are not those that were signed", when.text);
}

static int take_record(struct pass *pass, const struct cfs_audit_record *record, bool is_signed)
{
    if (record->kind == CFS_AUDIT_HANDOVER) {
        if (is_signed)
            check_handover(pass, record);
        return 0;
    }
    pass->summary->records++;
    pass->summary->unsigned_records += !is_signed;
    if (!pass->reading->visit)
        return 0;
    pass->path.size = 0;
    cfs_buf_add(&pass->path, record->text, record->text_size);
    struct cfs_audit_event event = {
        .kind = record->kind,
        .time = record->time,
        .origin = record->origin,
        .digest = record->digest,
        .size = record->size,
        .path = (const char *)pass->path.data,
    };
    return pass->reading->visit(pass->reading->context, &event);
}

/* The first `covered` bytes must be sound. Gives 1 at a torn tail. */
static int read_segment(struct pass *pass, const char *name, const struct cfs_buf *bytes,
                        uint64_t covered)
{
    bool lost = false;
    for (size_t at = 0; at + CFS_AUDIT_LINK < bytes->size;) {
        struct cfs_audit_record record;
        size_t length = cfs_audit_follow(bytes->data + at, bytes->size - at, &record);
        bool is_signed = at + CFS_AUDIT_LINK < covered;
        if (length)
            CFS_TRY(take_record(pass, &record, is_signed));
        else if (!is_signed)
            return 1;
        else if (!lost)
            report(pass, "a record was edited or removed at byte %zu of %s", at + CFS_AUDIT_LINK,
                   name);
        lost = length == 0;
        at += length ? length : 1;
    }
    return 0;
}

static int read_stream(struct pass *pass, enum cfs_audit_stream stream)
{
    const struct stream_copy *copy = &pass->log.streams[stream];
    const struct cfs_audit_extent *extent = &pass->log.head.streams[stream];
    bool headless = pass->log.state == HEAD_GONE || pass->log.state == HEAD_DAMAGED;
    uint64_t reached = extent->first;
    const uint8_t *link = NULL;
    for (size_t i = 0; i < copy->segments.count; i++) {
        uint64_t start = copy->segments.starts[i];
        const struct cfs_buf *bytes = &copy->bytes[i];
        struct cfs_text name = cfs_segment_name(stream, start);
        if (start < extent->first || bytes->size < CFS_AUDIT_LINK)
            continue;
        bool joins = start == reached && (!link || memcmp(link, bytes->data, CFS_AUDIT_LINK) == 0);
        if (!joins && !headless) {
            if (start >= extent->end && reached >= extent->end)
                break;
            report(pass, "records are missing before %s: a file was removed or cut short",
                   name.text);
        }
        uint64_t covered = headless ? UINT64_MAX : extent->end - CFS_MIN(start, extent->end);
        int torn = read_segment(pass, name.text, bytes, covered);
        CFS_TRY(torn);
        reached = start + bytes->size;
        link = bytes->data + bytes->size - CFS_AUDIT_LINK;
        if (torn)
            break;
    }
    if (reached < extent->end)
        report(pass, "the last %" PRIu64 " bytes of its %s records are missing",
               extent->end - reached, stream == CFS_STREAM_KEPT ? "kept" : "produced");
    return 0;
}

static int read_log(const struct cfs_store *store, struct pass *pass)
{
    cfs_autofree char *folder = cfs_format(CFS_DIR_AUDIT "/%s", pass->principal);
    cfs_autoclose int dirfd = cfs_open_dir(store->fd, folder);
    if (dirfd < 0)
        return dirfd == -ENOENT ? 0 : dirfd;
    struct log_copy *log = &pass->log;
    int rc = copy_log(dirfd, pass->principal, log);
    if (rc < 0)
        return cfs_context(rc, "%s", folder);
    pass->summary->dropped = log->head.dropped;
    pass->summary->dropped_until = log->head.dropped_until;

    bool empty = log->streams[0].segments.count + log->streams[1].segments.count == 0;
    if (log->state == HEAD_DAMAGED)
        report(pass, "its head is damaged, or does not match its signature");
    else if (log->state == HEAD_GONE && !empty)
        report(pass, "its head is missing");
    else if (log->state == HEAD_SOUND &&
             !cfs_signer_check(&log->signer, pass->principal, pass->ring))
        report(pass, "it is signed by a key that this store did not certify");
    for (enum cfs_audit_stream stream = 0; stream < CFS_STREAMS; stream++)
        CFS_TRY(read_stream(pass, stream));
    if (pass->summary->problems == 0 && !matches(log, &log->head))
        report(pass, "its records are not those that were signed");
    return 0;
}

int cfs_audit_read_directly(const struct cfs_store *store, const char *principal,
                            const struct cfs_keyring *ring, const struct cfs_audit_reading *reading,
                            struct cfs_audit_summary *out)
{
    *out = (struct cfs_audit_summary){0};
    struct pass pass = {.principal = principal, .reading = reading, .summary = out, .ring = ring};
    int rc = read_log(store, &pass);
    copy_clear(&pass.log);
    cfs_buf_clear(&pass.path);
    return rc;
}

int cfs_audit_list(const struct cfs_store *store, struct cfs_strings *out)
{
    cfs_autostrings struct cfs_strings names = {0};
    CFS_TRY(cfs_list_dir(store->fd, CFS_DIR_AUDIT, &names));
    for (size_t i = 0; i < names.count; i++)
        if (strcmp(names.items[i], CFS_OPERATOR) == 0 || cfs_principal_check(names.items[i]) == 0)
            cfs_strings_add(out, names.items[i]);
    return 0;
}
