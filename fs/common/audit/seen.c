/* An open-addressed table: a chained one would take eight times the memory. */
#include "common/audit/seen.h"
#include "common/audit/folder.h"

#include <sodium.h>
#include <stdlib.h>
#include <string.h>

#define FIRST_CAPACITY 256
#define WINDOW (64 * CFS_KIB)

void cfs_seen_init(struct cfs_seen *seen)
{
    *seen = (struct cfs_seen){0};
    randombytes_buf(seen->key, sizeof seen->key);
}

uint64_t cfs_seen_hash(const struct cfs_seen *seen, const struct cfs_audit_record *record)
{
    uint8_t fields[sizeof(uint64_t) + CFS_DIGEST_SIZE + 2];
    crypto_shorthash(fields, record->text, record->text_size, seen->key);
    memcpy(fields + sizeof(uint64_t), &record->digest, CFS_DIGEST_SIZE);
    fields[sizeof fields - 2] = record->kind;
    fields[sizeof fields - 1] = record->origin;
    uint64_t hash = 0;
    crypto_shorthash((uint8_t *)&hash, fields, sizeof fields, seen->key);
    return hash ? hash : 1; /* zero is an empty slot */
}

static uint64_t *slot_for(uint64_t *slots, size_t capacity, uint64_t hash)
{
    size_t at = hash & (capacity - 1);
    while (slots[at] && slots[at] != hash)
        at = (at + 1) & (capacity - 1);
    return &slots[at];
}

static void resize(struct cfs_seen *seen, size_t capacity)
{
    uint64_t *slots = cfs_alloc(capacity * sizeof *slots);
    for (size_t i = 0; seen->slots && i < seen->capacity; i++)
        if (seen->slots[i])
            *slot_for(slots, capacity, seen->slots[i]) = seen->slots[i];
    free(seen->slots);
    seen->slots = slots;
    seen->capacity = capacity;
}

bool cfs_seen_has(const struct cfs_seen *seen, uint64_t hash)
{
    return *slot_for(seen->slots, seen->capacity, hash) != 0;
}

void cfs_seen_add(struct cfs_seen *seen, uint64_t hash)
{
    if (seen->count >= seen->capacity / 4 * 3)
        resize(seen, seen->capacity * 2);
    uint64_t *slot = slot_for(seen->slots, seen->capacity, hash);
    seen->count += *slot == 0;
    *slot = hash;
}

static int load_segment(struct cfs_seen *seen, int dirfd, const char *name, uint64_t size)
{
    cfs_autobuf struct cfs_buf window = {0};
    for (uint64_t offset = CFS_AUDIT_LINK;;) {
        window.size = 0;
        CFS_TRY(cfs_audit_file_read(dirfd, name, offset, CFS_MIN(size, offset + WINDOW), &window));
        bool last = window.size < WINDOW;
        size_t at = 0;
        while (at < window.size) {
            struct cfs_audit_record record;
            ssize_t length = cfs_audit_parse(window.data + at, window.size - at, &record);
            if (length == 0 && at > 0 && !last)
                break;
            if (length > 0)
                cfs_seen_add(seen, cfs_seen_hash(seen, &record));
            at += length > 0 ? (size_t)length : 1;
        }
        if (last)
            return 0;
        offset += at;
    }
}

int cfs_seen_load(struct cfs_seen *seen, int dirfd)
{
    if (seen->slots)
        return 0;
    cfs_autosegments struct cfs_segments segments = {0};
    CFS_TRY(cfs_segments_list(dirfd, CFS_STREAM_KEPT, &segments));
    resize(seen, FIRST_CAPACITY);
    for (size_t i = 0; i < segments.count; i++) {
        int rc =
            load_segment(seen, dirfd, cfs_segment_name(CFS_STREAM_KEPT, segments.starts[i]).text,
                         cfs_segments_next(&segments, i) - segments.starts[i]);
        if (rc < 0) {
            cfs_seen_unload(seen);
            return rc;
        }
    }
    return 0;
}

void cfs_seen_unload(struct cfs_seen *seen)
{
    free(seen->slots);
    seen->slots = NULL;
    seen->count = seen->capacity = 0;
}
