/* The digest and the chunk list of a stream of bytes. */
#include "common/store/internal.h"

size_t cfs_chunk_digests(const uint8_t *data, size_t size, struct cfs_digest *out)
{
    size_t whole = size / CFS_CHUNK;
    if (whole > 1 && cfs_all_zero(data, whole * CFS_CHUNK)) {
        out[0] = cfs_sha256(data, CFS_CHUNK);
        for (size_t i = 1; i < whole; i++)
            out[i] = out[0];
    } else {
        cfs_sha256_each(data, CFS_CHUNK, whole, out);
    }
    if (size % CFS_CHUNK == 0)
        return whole;
    out[whole] = cfs_sha256(data + whole * CFS_CHUNK, size % CFS_CHUNK);
    return whole + 1;
}

void cfs_measure_init(struct cfs_measure *measure)
{
    *measure = (struct cfs_measure){0};
    cfs_hasher_init(&measure->whole);
}

static void end_chunk(struct cfs_measure *measure)
{
    struct cfs_digest digest = cfs_hasher_end(&measure->chunk);
    cfs_buf_add(&measure->list, &digest, sizeof digest);
}

static size_t add_whole_chunks(struct cfs_measure *measure, const uint8_t *data, size_t size)
{
    struct cfs_digest digests[CFS_SHA256_LANES];
    size = CFS_MIN(size - size % CFS_CHUNK, CFS_MEASURE_STEP);
    cfs_hasher_add(&measure->whole, data, size);
    cfs_buf_add(&measure->list, digests, cfs_chunk_digests(data, size, digests) * sizeof *digests);
    return size;
}

static size_t add_within_chunk(struct cfs_measure *measure, const uint8_t *data, size_t size)
{
    uint64_t within = measure->size % CFS_CHUNK;
    size = CFS_MIN(size, CFS_CHUNK - within);
    cfs_hasher_add(&measure->whole, data, size);
    if (measure->size < CFS_CHUNK) {
        /* The first chunk is hashed once, as the start of the whole. */
        measure->chunk = measure->whole;
    } else {
        if (within == 0)
            cfs_hasher_init(&measure->chunk);
        cfs_hasher_add(&measure->chunk, data, size);
    }
    if (within + size == CFS_CHUNK)
        end_chunk(measure);
    return size;
}

void cfs_measure_add(struct cfs_measure *measure, const void *data, size_t size)
{
    for (const uint8_t *bytes = data; size;) {
        size_t step = measure->size && measure->size % CFS_CHUNK == 0 && size >= CFS_CHUNK
                          ? add_whole_chunks(measure, bytes, size)
                          : add_within_chunk(measure, bytes, size);
        measure->size += step;
        bytes += step;
        size -= step;
    }
}

void cfs_measure_end(struct cfs_measure *measure, struct cfs_content *out)
{
    *out = (struct cfs_content){.digest = cfs_hasher_end(&measure->whole), .size = measure->size};
    if (measure->size <= CFS_CHUNK) {
        measure->list.size = 0;
        return;
    }
    if (measure->size % CFS_CHUNK)
        end_chunk(measure);
    out->chunks = cfs_sha256(measure->list.data, measure->list.size);
}

void cfs_measure_clear(struct cfs_measure *measure)
{
    cfs_buf_clear(&measure->list);
}
