/* Encoding and parsing records and heads. */
#include "common/audit/format.h"

#include <string.h>

/* The text's size, kind, origin, time, digest and size. A path has no NUL and its size always has,
 * so no path can pass for a record when a reader looks for its footing after damage. */
#define RECORD_FIXED (4 + 1 + 1 + 8 + CFS_DIGEST_SIZE + 8)
#define HEAD_VERSION 1

void cfs_audit_encode(const struct cfs_audit_record *record, struct cfs_digest *link,
                      struct cfs_buf *out)
{
    size_t start = out->size;
    cfs_buf_u32(out, (uint32_t)record->text_size);
    cfs_buf_u8(out, record->kind);
    cfs_buf_u8(out, record->origin);
    cfs_buf_u64(out, (uint64_t)record->time);
    cfs_buf_add(out, &record->digest, sizeof record->digest);
    cfs_buf_u64(out, record->size);
    cfs_buf_add(out, record->text, record->text_size);

    struct cfs_hasher hasher;
    cfs_hasher_init(&hasher);
    cfs_hasher_add(&hasher, link, sizeof *link);
    cfs_hasher_add(&hasher, out->data + start, out->size - start);
    *link = cfs_hasher_end(&hasher);
    cfs_buf_add(out, link, sizeof *link);
}

ssize_t cfs_audit_parse(const uint8_t *data, size_t size, struct cfs_audit_record *out)
{
    struct cfs_cursor cursor = {.data = data, .left = size};
    out->text_size = cfs_take_u32(&cursor);
    out->kind = cfs_take_u8(&cursor);
    out->origin = cfs_take_u8(&cursor);
    out->time = (int64_t)cfs_take_u64(&cursor);
    cfs_take_into(&cursor, &out->digest, sizeof out->digest);
    out->size = cfs_take_u64(&cursor);
    if (cursor.bad)
        return 0;
    if (out->kind < CFS_AUDIT_PRODUCED || out->kind > CFS_AUDIT_HANDOVER ||
        out->origin > CFS_ORIGIN_PROMOTED ||
        out->text_size >
            (out->kind == CFS_AUDIT_OPERATOR ? CFS_AUDIT_JSON_MAX : CFS_AUDIT_PATH_MAX))
        return -EBADMSG;
    out->text = cfs_take(&cursor, out->text_size);
    (void)cfs_take(&cursor, CFS_AUDIT_LINK);
    if (cursor.bad)
        return 0;
    if (out->kind != CFS_AUDIT_HANDOVER && memchr(out->text, '\0', out->text_size))
        return -EBADMSG;
    return (ssize_t)(RECORD_FIXED + out->text_size + CFS_AUDIT_LINK);
}

size_t cfs_audit_follow(const uint8_t *data, size_t size, struct cfs_audit_record *out)
{
    if (size < CFS_AUDIT_LINK)
        return 0;
    ssize_t length = cfs_audit_parse(data + CFS_AUDIT_LINK, size - CFS_AUDIT_LINK, out);
    if (length <= 0)
        return 0;
    struct cfs_digest link = cfs_sha256(data, (size_t)length);
    return memcmp(&link, data + length, sizeof link) == 0 ? (size_t)length : 0;
}

struct cfs_audit_head cfs_audit_head_empty(const char *principal)
{
    struct cfs_audit_head head = {0};
    for (int i = 0; i < CFS_STREAMS; i++) {
        cfs_autofree char *seed = cfs_format("%s %d %s", CFS_TYPE_AUDIT, i, principal);
        head.streams[i].link = cfs_sha256(seed, strlen(seed));
    }
    return head;
}

void cfs_audit_head_sign(const struct cfs_audit_head *head, const char *principal,
                         const struct cfs_key *key, const struct cfs_signer *signer,
                         struct cfs_buf *out)
{
    size_t start = out->size;
    cfs_buf_u8(out, HEAD_VERSION);
    cfs_buf_u8(out, (uint8_t)strlen(principal));
    cfs_buf_add(out, principal, strlen(principal));
    for (int i = 0; i < CFS_STREAMS; i++) {
        cfs_buf_u64(out, head->streams[i].first);
        cfs_buf_u64(out, head->streams[i].end);
        cfs_buf_add(out, &head->streams[i].link, CFS_AUDIT_LINK);
    }
    cfs_buf_u64(out, head->dropped);
    cfs_buf_u64(out, (uint64_t)head->dropped_until);
    cfs_buf_add(out, signer, sizeof *signer);

    struct cfs_signature signature;
    cfs_dsse_sign(key, CFS_TYPE_AUDIT, out->data + start, out->size - start, &signature);
    cfs_buf_add(out, &signature, sizeof signature);
}

bool cfs_audit_head_parse(const uint8_t *data, size_t size, const char *principal,
                          struct cfs_audit_head *out, struct cfs_signer *signer)
{
    struct cfs_cursor cursor = {.data = data, .left = size};
    uint8_t version = cfs_take_u8(&cursor);
    uint8_t name_size = cfs_take_u8(&cursor);
    const uint8_t *name = cfs_take(&cursor, name_size);
    bool ordered = true;
    for (int i = 0; i < CFS_STREAMS; i++) {
        struct cfs_audit_extent *extent = &out->streams[i];
        extent->first = cfs_take_u64(&cursor);
        extent->end = cfs_take_u64(&cursor);
        cfs_take_into(&cursor, &extent->link, CFS_AUDIT_LINK);
        ordered = ordered && extent->first <= extent->end && extent->end <= INT64_MAX;
    }
    out->dropped = cfs_take_u64(&cursor);
    out->dropped_until = (int64_t)cfs_take_u64(&cursor);
    cfs_take_into(&cursor, signer, sizeof *signer);
    struct cfs_signature signature;
    cfs_take_into(&cursor, &signature, sizeof signature);

    return !cursor.bad && cursor.left == 0 && version == HEAD_VERSION && ordered &&
           out->streams[CFS_STREAM_KEPT].first == 0 && name_size == strlen(principal) &&
           memcmp(name, principal, name_size) == 0 &&
           cfs_dsse_check(&signer->key, CFS_TYPE_AUDIT, data, size - sizeof signature, &signature);
}
