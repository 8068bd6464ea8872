/* A pack, compressed into a layer and back. */
#include "remote/transfer.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>
#include <zstd.h>

#define LEVEL 3
#define WINDOW_LOG_MAX 25 /* so that a layer cannot ask for more than 32 MiB of memory */
#define STEP (512 * CFS_KIB)
#define HOLE (4 * CFS_KIB)

static void free_compressor(ZSTD_CCtx **context)
{
    ZSTD_freeCCtx(*context);
}

int cfs_layer_make(const struct cfs_store *store, const struct cfs_pack_info *pack, int fd,
                   struct cfs_layer *out)
{
    cfs_autofree char *path = cfs_format("packs/%s", cfs_hex(&pack->id).text);
    cfs_autoclose int from = openat(store->fd, path, O_RDONLY | O_CLOEXEC);
    if (from < 0)
        return cfs_fail_errno("cannot open %s/%s", store->path, path);
    __attribute__((cleanup(free_compressor))) ZSTD_CCtx *zstd = ZSTD_createCCtx();
    if (!zstd)
        abort();
    ZSTD_CCtx_setParameter(zstd, ZSTD_c_compressionLevel, LEVEL);
    cfs_autofree uint8_t *plain = cfs_alloc(STEP);
    cfs_autofree uint8_t *packed = cfs_alloc(STEP);
    struct cfs_hasher pack_hasher;
    struct cfs_hasher layer_hasher;
    cfs_hasher_init(&pack_hasher);
    cfs_hasher_init(&layer_hasher);
    *out = (struct cfs_layer){0};

    for (bool last = false; !last;) {
        ssize_t count = cfs_read_all(from, plain, STEP);
        if (count < 0)
            return cfs_fail_errno("cannot read %s/%s", store->path, path);
        last = (size_t)count < STEP;
        cfs_hasher_add(&pack_hasher, plain, (size_t)count);
        ZSTD_inBuffer input = {plain, (size_t)count, 0};
        for (size_t left = 1; last ? left > 0 : input.pos < input.size;) {
            ZSTD_outBuffer output = {packed, STEP, 0};
            left = ZSTD_compressStream2(zstd, &output, &input, last ? ZSTD_e_end : ZSTD_e_continue);
            if (ZSTD_isError(left))
                return cfs_fail(-EIO, "cannot compress it: %s", ZSTD_getErrorName(left));
            if (cfs_write_all(fd, packed, output.pos) < 0)
                return cfs_fail_errno("cannot write in %s/tmp", store->path);
            cfs_hasher_add(&layer_hasher, packed, output.pos);
            out->size += output.pos;
        }
    }
    (void)posix_fadvise(from, 0, 0, POSIX_FADV_DONTNEED);
    out->digest = cfs_hasher_end(&layer_hasher);
    out->pack = cfs_hasher_end(&pack_hasher);
    if (!cfs_digest_equal(&out->pack, &pack->id))
        return cfs_fail(-EIO, "it is damaged in %s: run `carrelfs fsck`", store->path);
    return 0;
}

struct cfs_unpacker {
    struct cfs_pack_info pack;
    struct cfs_layer layer;
    int fd;
    ZSTD_DCtx *zstd;
    struct cfs_hasher pack_hasher, layer_hasher;
    uint64_t taken, written;
    size_t held; /* in `buffer`, which is written only when full so that holes stay aligned */
    uint8_t buffer[STEP];
};

int cfs_unpacker_new(const struct cfs_pack_info *pack, const struct cfs_layer *layer, int fd,
                     struct cfs_unpacker **out)
{
    if (layer->size > ZSTD_COMPRESSBOUND(pack->size) + CFS_KIB)
        return cfs_fail(-EBADMSG, "its layer is larger than a pack of %s can need",
                        cfs_size_text(pack->size).text);
    struct cfs_unpacker *unpacker = cfs_alloc(sizeof *unpacker);
    unpacker->pack = *pack;
    unpacker->layer = *layer;
    unpacker->fd = fd;
    unpacker->zstd = ZSTD_createDCtx();
    if (!unpacker->zstd)
        abort();
    ZSTD_DCtx_setParameter(unpacker->zstd, ZSTD_d_windowLogMax, WINDOW_LOG_MAX);
    *out = unpacker;
    return 0;
}

void cfs_unpacker_free(struct cfs_unpacker *unpacker)
{
    ZSTD_freeDCtx(unpacker->zstd);
    free(unpacker);
}

static int start(void *context)
{
    struct cfs_unpacker *unpacker = context;
    if (unpacker->written > 0 && ftruncate(unpacker->fd, 0) < 0)
        return cfs_fail_errno("cannot write it");
    ZSTD_DCtx_reset(unpacker->zstd, ZSTD_reset_session_only);
    cfs_hasher_init(&unpacker->pack_hasher);
    cfs_hasher_init(&unpacker->layer_hasher);
    unpacker->taken = unpacker->written = unpacker->held = 0;
    return 0;
}

static int flush(struct cfs_unpacker *unpacker)
{
    const uint8_t *data = unpacker->buffer;
    size_t size = unpacker->held;
    cfs_hasher_add(&unpacker->pack_hasher, data, size);
    for (size_t from = 0; from < size; from += HOLE) {
        size_t to = from;
        while (to < size && !cfs_all_zero(data + to, CFS_MIN(HOLE, size - to)))
            to = CFS_MIN(to + HOLE, size);
        if (cfs_pwrite_all(unpacker->fd, data + from, to - from, unpacker->written + from) < 0)
            return cfs_fail_errno("cannot write it");
        from = to;
    }
    /* The disk works while the rest arrives, and leaves little for the final sync. */
    (void)sync_file_range(unpacker->fd, (off_t)unpacker->written, (off_t)size,
                          SYNC_FILE_RANGE_WRITE);
    unpacker->written += size;
    unpacker->held = 0;
    return 0;
}

static int take(void *context, const void *data, size_t size)
{
    struct cfs_unpacker *unpacker = context;
    unpacker->taken += size;
    if (unpacker->taken > unpacker->layer.size)
        return cfs_fail(-EBADMSG, "the registry sent more than the %s that it declared",
                        cfs_size_text(unpacker->layer.size).text);
    cfs_hasher_add(&unpacker->layer_hasher, data, size);
    ZSTD_inBuffer input = {data, size, 0};
    for (bool full = false; full || input.pos < input.size;) {
        ZSTD_outBuffer output = {unpacker->buffer, STEP, unpacker->held};
        size_t result = ZSTD_decompressStream(unpacker->zstd, &output, &input);
        if (ZSTD_isError(result))
            return cfs_fail(-EBADMSG, "it was changed, and does not unpack: %s",
                            ZSTD_getErrorName(result));
        unpacker->held = output.pos;
        if (unpacker->written + unpacker->held > unpacker->pack.size)
            return cfs_fail(-EBADMSG,
                            "it unpacks to more than the %s that the signed base declares",
                            cfs_size_text(unpacker->pack.size).text);
        full = output.pos == output.size;
        if (full)
            CFS_TRY(flush(unpacker));
    }
    return 0;
}

struct cfs_sink cfs_unpacker_sink(struct cfs_unpacker *unpacker)
{
    return (struct cfs_sink){start, take, unpacker};
}

int cfs_unpacker_finish(struct cfs_unpacker *unpacker)
{
    CFS_TRY(flush(unpacker));
    struct cfs_digest layer = cfs_hasher_end(&unpacker->layer_hasher);
    struct cfs_digest pack = cfs_hasher_end(&unpacker->pack_hasher);
    if (unpacker->taken != unpacker->layer.size || unpacker->written != unpacker->pack.size ||
        !cfs_digest_equal(&layer, &unpacker->layer.digest) ||
        !cfs_digest_equal(&pack, &unpacker->pack.id))
        return cfs_fail(-EBADMSG, "it was changed, and does not match its digest");
    if (ftruncate(unpacker->fd, (off_t)unpacker->written) < 0 || fdatasync(unpacker->fd) < 0)
        return cfs_fail_errno("cannot write it");
    /* Views read packs directly, so these pages would only push others out. */
    (void)posix_fadvise(unpacker->fd, 0, 0, POSIX_FADV_DONTNEED);
    return 0;
}
