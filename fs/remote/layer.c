/* Compresses a pack into a layer. */
#include "remote/transfer.h"

#include <fcntl.h>
#include <stdlib.h>
#include <zstd.h>

#define LEVEL 3
/* A directory is digests and signatures, so all that it saves is matches in the earlier one. The
 * level's own tables would forget most of a large one. zstd shrinks these to fit. */
#define PATCH_LEVEL 6
#define PATCH_HASH_LOG 24
#define STEP (512 * CFS_KIB)

struct maker {
    const struct cfs_store *store;
    int from, to;
    ZSTD_CCtx *zstd;
    struct cfs_hasher pack_hasher, layer_hasher;
    uint64_t read;
    struct cfs_layer *layer;
    uint8_t plain[STEP], packed[STEP];
};

static void maker_free(struct maker *maker)
{
    ZSTD_freeCCtx(maker->zstd);
    cfs_closep(&maker->from);
    free(maker);
}
CFS_DEFINE_AUTO(maker, maker_free)

static int damaged(const struct maker *maker)
{
    return cfs_fail(-EIO, "it is damaged in %s: run `carrelfs fsck`", maker->store->path);
}

static int emit(struct maker *maker, const void *data, size_t size)
{
    if (cfs_write_all(maker->to, data, size) < 0)
        return cfs_fail_errno("cannot write in %s/tmp", maker->store->path);
    cfs_hasher_add(&maker->layer_hasher, data, size);
    maker->layer->size += size;
    return 0;
}

/* Compresses the pack as far as `end`, in one frame. */
static int compress(struct maker *maker, uint64_t end)
{
    ZSTD_CCtx_setPledgedSrcSize(maker->zstd, end - maker->read);
    for (bool last = false; !last;) {
        size_t size = CFS_MIN(STEP, end - maker->read);
        ssize_t count = cfs_read_all(maker->from, maker->plain, size);
        if (count < 0)
            return cfs_fail_errno("cannot read it in %s", maker->store->path);
        if ((size_t)count < size)
            return damaged(maker);
        maker->read += size;
        last = maker->read == end;
        cfs_hasher_add(&maker->pack_hasher, maker->plain, size);
        ZSTD_inBuffer input = {maker->plain, size, 0};
        for (size_t left = 1; last ? left > 0 : input.pos < input.size;) {
            ZSTD_outBuffer output = {maker->packed, STEP, 0};
            left = ZSTD_compressStream2(maker->zstd, &output, &input,
                                        last ? ZSTD_e_end : ZSTD_e_continue);
            if (ZSTD_isError(left))
                return cfs_fail(-EIO, "cannot compress it: %s", ZSTD_getErrorName(left));
            CFS_TRY(emit(maker, maker->packed, output.pos));
        }
    }
    return 0;
}

/* `earlier` is what `bytes` holds, or has the size 0. */
static int add_frame(struct maker *maker, uint64_t end, const struct cfs_content *earlier,
                     const struct cfs_buf *bytes)
{
    if (end == maker->read)
        return 0;
    ZSTD_CCtx_reset(maker->zstd, ZSTD_reset_session_and_parameters);
    ZSTD_CCtx_setParameter(maker->zstd, ZSTD_c_compressionLevel,
                           earlier->size ? PATCH_LEVEL : LEVEL);
    if (earlier->size) {
        ZSTD_CCtx_setParameter(maker->zstd, ZSTD_c_windowLog, CFS_PATCH_WINDOW_LOG);
        ZSTD_CCtx_setParameter(maker->zstd, ZSTD_c_hashLog, PATCH_HASH_LOG);
        ZSTD_CCtx_refPrefix(maker->zstd, bytes->data, bytes->size);
    }
    if (maker->layer->patch) {
        cfs_autobuf struct cfs_buf header = {0};
        cfs_patch_header_put(&header, earlier);
        CFS_TRY(emit(maker, header.data, header.size));
    }
    return compress(maker, end);
}

int cfs_layer_make(const struct cfs_store *store, const struct cfs_base *base,
                   const struct cfs_pack_info *pack, int fd, struct cfs_layer *out,
                   struct cfs_buf *needs)
{
    static const struct cfs_content NOTHING;
    cfs_auto(maker) maker = cfs_alloc(sizeof *maker);
    maker->store = store;
    maker->to = fd;
    maker->layer = out;
    struct cfs_name name = cfs_name_of(CFS_DIR_PACKS "/", &pack->id);
    maker->from = openat(store->fd, name.text, O_RDONLY | O_CLOEXEC);
    if (maker->from < 0)
        return cfs_fail_errno("cannot open %s/%s", store->path, name.text);
    maker->zstd = ZSTD_createCCtx();
    if (!maker->zstd)
        abort();
    cfs_hasher_init(&maker->pack_hasher);
    cfs_hasher_init(&maker->layer_hasher);
    *out = (struct cfs_layer){0};
    needs->size = 0;

    cfs_autobuf struct cfs_buf plan = {0};
    cfs_autobuf struct cfs_buf bytes = {0};
    const struct cfs_buf no_bytes = {0};
    cfs_patch_plan(store, base, &pack->id, &plan);
    for (size_t at = 0; at < plan.size; at += sizeof(struct cfs_revision)) {
        const struct cfs_revision *revision = (const struct cfs_revision *)(plan.data + at);
        if (cfs_patch_read_earlier(store, &revision->earlier, &bytes, needs) < 0)
            continue;
        out->patch = true;
        CFS_TRY(add_frame(maker, revision->offset, &NOTHING, &no_bytes));
        CFS_TRY(add_frame(maker, revision->offset + revision->size, &revision->earlier, &bytes));
    }
    CFS_TRY(add_frame(maker, pack->size, &NOTHING, &no_bytes));
    (void)posix_fadvise(maker->from, 0, 0, POSIX_FADV_DONTNEED);
    out->digest = cfs_hasher_end(&maker->layer_hasher);
    out->pack = cfs_hasher_end(&maker->pack_hasher);
    return cfs_digest_equal(&out->pack, &pack->id) ? 0 : damaged(maker);
}
