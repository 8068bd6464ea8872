/* The store's formats. A pulled base brings most of them from elsewhere. */
#include "fuzz.h"

#include "common/store/internal.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

static struct cfs_content some_content(uint64_t size)
{
    return (struct cfs_content){cfs_sha256("a", 1), .size = size, .pack = cfs_sha256("pack", 4)};
}

/* An input is the three counts that the parent entry has, then the object. */
static void directory_start(void)
{
    static const struct cfs_signature SIGNATURE;
    static const struct cfs_signer SIGNER;
    const struct cfs_entry entries[] = {
        {.name = "dir",
         .mode = S_IFDIR | 0755,
         .content = some_content(9),
         .span = 3,
         .children = 2},
        {.name = "file", .mode = S_IFREG | 0644, .content = some_content(9), .purl = "pkg:a/b@1"},
        {.name = "link", .mode = S_IFLNK | 0777, .target = "file"},
    };
    struct cfs_directory_writer writer = {0};
    for (size_t i = 0; i < CFS_COUNT(entries); i++) {
        struct cfs_entry entry = entries[i];
        entry.origin = CFS_ORIGIN_BASE;
        entry.signature = &SIGNATURE;
        entry.signer = &SIGNER;
        cfs_directory_add(&writer, &entry);
    }
    cfs_autobuf struct cfs_buf seed = {0};
    struct cfs_entry self = {0};
    (void)cfs_buf_grow(&seed, 3);
    FUZZ_OK(cfs_directory_end(&writer, &seed, &self));
    seed.data[0] = (uint8_t)self.span;
    seed.data[1] = (uint8_t)self.children;
    seed.data[2] = (uint8_t)self.subdirs;
    fuzz_seed(seed.data, seed.size);
}

FUZZ_RUN(directory)
{
    if (size < 3)
        return false;
    const struct cfs_entry self = {
        .span = data[0], .children = data[1], .subdirs = data[2], .content = some_content(size)};
    struct cfs_directory dir;
    if (cfs_directory_parse(data + 3, size - 3, &self, &dir) < 0)
        return false;
    for (uint32_t i = 0; i < dir.count; i++) {
        struct cfs_entry entry;
        uint32_t found = 0;
        cfs_directory_entry(&dir, i, &entry);
        FUZZ_CHECK(*entry.name && !strchr(entry.name, '/') && strcmp(entry.name, "..") != 0);
        FUZZ_CHECK(cfs_directory_find(&dir, entry.name, &found) && found == i);
        FUZZ_CHECK(entry.number + entry.span <= self.span);
        FUZZ_CHECK(cfs_directory_holder(&dir, entry.number + entry.span - 1) == i);
    }
    return true;
}
FUZZ_TARGET(directory, 30000)

static void manifest_start(void)
{
    struct cfs_pack_info pack = {some_content(0).pack, CFS_MIB};
    struct cfs_base base = {.root = {.content = some_content(9), .span = 2, .children = 1},
                            .packs = &pack,
                            .pack_count = 1};
    cfs_manifest_sign(&base, fuzz_key());
    cfs_autobuf struct cfs_buf envelope = base.envelope;
    cfs_autobuf struct cfs_buf seed = {0};
    FUZZ_OK(
        cfs_dsse_open(envelope.data, envelope.size, CFS_TYPE_BASE, fuzz_keyring(), &seed, NULL));
    fuzz_seed(seed.data, seed.size);
}

FUZZ_RUN(manifest)
{
    cfs_auto(cfs_base) base = cfs_alloc(sizeof *base);
    if (cfs_manifest_parse(data, size, base) < 0)
        return false;
    FUZZ_CHECK(base->root.children < base->root.span && base->root.span <= CFS_BASE_ENTRIES_MAX);
    return true;
}
FUZZ_TARGET(manifest, 10000)

/* An input is a pack's size, one row of its index, and its footer. */
static void pack_index_start(void)
{
    cfs_autobuf struct cfs_buf seed = {0};
    cfs_buf_u64(&seed, CFS_MIB);
    cfs_buf_add(&seed, some_content(0).digest.bytes, CFS_DIGEST_SIZE);
    cfs_buf_u64(&seed, 0);
    cfs_buf_u64(&seed, 2 * CFS_CHUNK);
    for (size_t i = 0; i < CFS_PACK_BUCKETS; i++)
        cfs_buf_u32(&seed, 1);
    cfs_buf_printf(&seed, CFS_PACK_MAGIC);
    fuzz_seed(seed.data, seed.size);
}

FUZZ_RUN(pack_index)
{
    struct cfs_cursor cursor = {data, size};
    uint64_t pack_size = cfs_take_u64(&cursor);
    const uint8_t *row = cfs_take(&cursor, CFS_PACK_ROW_SIZE);
    const uint8_t *footer = cfs_take(&cursor, CFS_PACK_FOOTER_SIZE);
    struct cfs_pack_index index;
    struct cfs_content content;
    if (cursor.bad || cfs_pack_footer_parse(footer, pack_size, &index) < 0 ||
        cfs_pack_row_parse(&index, row, &content) < 0)
        return false;
    FUZZ_CHECK(content.offset < pack_size && content.size <= pack_size - content.offset);
    return true;
}
FUZZ_TARGET(pack_index, 10000)

static void revisions_start(void)
{
    cfs_autobuf struct cfs_buf seed = {0};
    struct cfs_content earlier = some_content(CFS_KIB);
    for (uint64_t i = 0; i < 2; i++) {
        cfs_buf_u64(&seed, i * CFS_KIB);
        cfs_buf_u64(&seed, CFS_KIB);
        cfs_pack_location_put(&seed, &earlier);
    }
    fuzz_seed(seed.data, seed.size);
}

FUZZ_RUN(revisions)
{
    cfs_autobuf struct cfs_buf list = {0};
    cfs_pack_revisions_parse(data, size, CFS_MIB, &list);
    uint64_t end = 0;
    for (size_t at = 0; at < list.size; at += sizeof(struct cfs_revision)) {
        const struct cfs_revision *row = (const struct cfs_revision *)(list.data + at);
        FUZZ_CHECK(row->offset >= end && row->offset <= CFS_MIB &&
                   row->size <= CFS_MIB - row->offset);
        end = row->offset + row->size;
    }
    return list.size > 0;
}
FUZZ_TARGET(revisions, 5000)

static void ref_start(void)
{
    fuzz_seed_text("BBBBBBBBBBBBBBBBBBBBBBBBBBBBBBBBBBBBBBBBBBA:1f00");
}

FUZZ_RUN(ref)
{
    struct cfs_content content = {0};
    if (cfs_ref_parse(text, &content) < 0)
        return false;
    FUZZ_CHECK(content.offset <= CFS_OFFSET_MAX && !cfs_digest_is_zero(&content.pack));
    return true;
}
FUZZ_TARGET(ref, 10000)

static void revoked_start(void)
{
    static const uint8_t DIGESTS[2 * sizeof(struct cfs_revoked_digest)] = {1};
    static const uint8_t RANGES[32] = {[0] = 5, [8] = 3, [16] = 7, [24] = 9};
    fuzz_seed(DIGESTS, sizeof DIGESTS);
    fuzz_seed(RANGES, sizeof RANGES);
}

/* Whatever order a list is in, all that it names is revoked. */
FUZZ_RUN(revoked)
{
    cfs_auto(cfs_revoked) revoked = cfs_alloc(sizeof *revoked);
    bool digests = cfs_revoked_parse_digests(data, size, revoked) == 0;
    for (struct cfs_cursor cursor = {data, size}; digests && cursor.left;) {
        const struct cfs_digest *digest = (const void *)cfs_take(&cursor, sizeof *digest);
        int64_t time = (int64_t)cfs_take_u64(&cursor);
        FUZZ_CHECK(cfs_revoked_content(revoked, digest, CFS_ORIGIN_PROMOTED, time));
    }
    bool ranges = cfs_revoked_parse_ranges(data, size, revoked) == 0;
    for (struct cfs_cursor cursor = {data, size}; ranges && cursor.left;) {
        uint64_t first = cfs_take_u64(&cursor);
        uint64_t count = cfs_take_u64(&cursor);
        FUZZ_CHECK(count == 0 || (cfs_revoked_number(revoked, first) &&
                                  cfs_revoked_number(revoked, first + count - 1)));
    }
    return digests || ranges;
}
FUZZ_TARGET(revoked, 10000)
