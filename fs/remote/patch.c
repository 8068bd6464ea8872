/* A patch is a layer whose directory objects are compressed against their earlier versions. Those
 * lie in other packs of the same base, so the artifact still holds all that a new host needs. */
#include "remote/transfer.h"

#include <fcntl.h>
#include <string.h>
#include <zstd.h>

#define EARLIER_MAX (64 * CFS_MIB) /* it is held in memory */
#define STEPS_BACK_MAX 64

/* Replaces an object by the one that it replaced, if its pack is still here to tell. */
static bool step_back(const struct cfs_store *store, struct cfs_content *object)
{
    cfs_autobuf struct cfs_buf list = {0};
    (void)cfs_pack_revisions(store, &object->pack, &list);
    for (size_t at = 0; at < list.size; at += sizeof(struct cfs_revision)) {
        const struct cfs_revision *revision = (const struct cfs_revision *)(list.data + at);
        if (revision->offset == object->offset) {
            *object = revision->earlier;
            return true;
        }
    }
    return false;
}

void cfs_patch_plan(const struct cfs_store *store, const struct cfs_base *base,
                    const struct cfs_digest *pack, struct cfs_buf *out)
{
    cfs_autobuf struct cfs_buf list = {0};
    (void)cfs_pack_revisions(store, pack, &list);
    for (size_t at = 0; at < list.size; at += sizeof(struct cfs_revision)) {
        struct cfs_revision *revision = (struct cfs_revision *)(list.data + at);
        struct cfs_content *earlier = &revision->earlier;
        for (int steps = 0; steps < STEPS_BACK_MAX; steps++)
            if (cfs_base_pack(base, &earlier->pack) || !step_back(store, earlier))
                break;
        if (cfs_base_pack(base, &earlier->pack) &&
            earlier->size <= CFS_MIN(EARLIER_MAX, CFS_PATCH_SHRINK_MAX * revision->size))
            cfs_buf_add(out, revision, sizeof *revision);
    }
}

int cfs_patch_read_earlier(const struct cfs_store *store, const struct cfs_content *earlier,
                           struct cfs_buf *out, struct cfs_buf *needs)
{
    struct cfs_name name = cfs_name_of(CFS_DIR_PACKS "/", &earlier->pack);
    cfs_autoclose int fd = openat(store->fd, name.text, O_RDONLY | O_CLOEXEC);
    if (fd < 0 && errno == ENOENT)
        return cfs_fail(-ENOLINK, "it needs %s, which has not arrived or was removed", name.text);
    out->size = 0;
    void *data = cfs_buf_grow(out, earlier->size);
    ssize_t count = fd < 0 ? -1 : cfs_pread_all(fd, data, earlier->size, earlier->offset);
    if (count < 0)
        return cfs_fail_errno("cannot read %s", name.text);
    struct cfs_digest found = cfs_sha256(data, (size_t)count);
    if ((size_t)count < earlier->size || !cfs_digest_equal(&found, &earlier->digest))
        return cfs_fail(-EBADMSG,
                        "it was changed, or %s, which it needs, is damaged here: run `carrelfs "
                        "fsck --repair`, and pull again",
                        name.text);
    if (!needs->size || !memmem(needs->data, needs->size, &earlier->pack, sizeof earlier->pack))
        cfs_buf_add(needs, &earlier->pack, sizeof earlier->pack);
    return 0;
}

void cfs_patch_header_put(struct cfs_buf *out, const struct cfs_content *earlier)
{
    cfs_buf_u32(out, ZSTD_MAGIC_SKIPPABLE_START);
    cfs_buf_u32(out, CFS_PACK_LOCATION_SIZE);
    cfs_pack_location_put(out, earlier);
}

int cfs_patch_header_parse(const void *header, const struct cfs_base *base, struct cfs_content *out)
{
    struct cfs_cursor cursor = {.data = header, .left = CFS_PATCH_HEADER_SIZE};
    if (cfs_take_u32(&cursor) != ZSTD_MAGIC_SKIPPABLE_START ||
        cfs_take_u32(&cursor) != CFS_PACK_LOCATION_SIZE)
        return cfs_fail(-EBADMSG, "it was changed, and is not a patch");
    cfs_pack_location_take(&cursor, out);
    if (out->size == 0)
        return 0;
    const struct cfs_pack_info *pack = cfs_base_pack(base, &out->pack);
    if (!pack || out->size > CFS_MIN(EARLIER_MAX, pack->size) ||
        out->offset > pack->size - out->size)
        return cfs_fail(-EBADMSG, "it was changed, and asks for what is not in the base's packs");
    return 0;
}

bool cfs_patch_fits(const struct cfs_base *base, const struct cfs_buf *needs, const bool *ready)
{
    for (size_t at = 0; at < needs->size; at += CFS_DIGEST_SIZE) {
        const struct cfs_pack_info *pack =
            cfs_base_pack(base, (const struct cfs_digest *)(needs->data + at));
        if (!pack || (ready && !ready[pack - base->packs]))
            return false;
    }
    return true;
}
