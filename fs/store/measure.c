/* The digest and the chunk list of a stream of bytes. */
#include "store/internal.h"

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

void cfs_measure_add(struct cfs_measure *measure, const void *data, size_t size)
{
    const uint8_t *bytes = data;
    while (size) {
        uint64_t within = measure->size % CFS_CHUNK;
        if (within == 0 && measure->size) {
            /* The first chunk is hashed once, as the start of the whole. */
            if (measure->size == CFS_CHUNK)
                measure->chunk = measure->whole;
            end_chunk(measure);
            cfs_hasher_init(&measure->chunk);
        }
        size_t step = CFS_MIN(size, CFS_CHUNK - within);
        cfs_hasher_add(&measure->whole, bytes, step);
        if (measure->size >= CFS_CHUNK)
            cfs_hasher_add(&measure->chunk, bytes, step);
        measure->size += step;
        bytes += step;
        size -= step;
    }
}

void cfs_measure_end(struct cfs_measure *measure, struct cfs_content *out)
{
    *out = (struct cfs_content){.digest = cfs_hasher_end(&measure->whole), .size = measure->size};
    if (measure->size > CFS_CHUNK) {
        end_chunk(measure);
        out->chunks = cfs_sha256(measure->list.data, measure->list.size);
    }
}

void cfs_measure_clear(struct cfs_measure *measure)
{
    cfs_buf_clear(&measure->list);
}
