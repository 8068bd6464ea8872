/* Packs in packs/, and their indexes. No request reads an index: how long that takes would tell
 * who else had. An index is a hint, so what it points to is checked before it is used. */
#include "common/store/internal.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

bool cfs_content_valid(const struct cfs_content *content)
{
    return content->size <= CFS_OFFSET_MAX && content->offset <= CFS_OFFSET_MAX &&
           (content->size <= CFS_CHUNK || content->offset % CFS_ALIGN == 0);
}

int cfs_pack_footer_parse(const void *footer, uint64_t pack_size, struct cfs_pack_index *out)
{
    struct cfs_cursor cursor = {.data = footer, .left = CFS_PACK_FOOTER_SIZE};
    uint32_t count = 0;
    for (size_t i = 0; i < CFS_PACK_BUCKETS; i++) {
        out->ends[i] = cfs_take_u32(&cursor);
        if (out->ends[i] < count)
            return -EIO;
        count = out->ends[i];
    }
    uint64_t tail = count * CFS_PACK_ROW_SIZE + CFS_PACK_FOOTER_SIZE;
    if (memcmp(cursor.data, CFS_PACK_MAGIC, cursor.left) != 0 || count > CFS_PACK_OBJECTS_MAX ||
        tail > pack_size)
        return -EIO;
    out->start = pack_size - tail;
    return 0;
}

int cfs_pack_row_parse(const struct cfs_pack_index *index, const void *row, struct cfs_content *out)
{
    struct cfs_cursor cursor = {.data = row, .left = CFS_PACK_ROW_SIZE};
    *out = (struct cfs_content){0};
    cfs_take_into(&cursor, &out->digest, sizeof out->digest);
    out->offset = cfs_take_u64(&cursor);
    out->size = cfs_take_u64(&cursor);
    if (!cfs_content_valid(out) || out->size == 0 ||
        out->offset + out->size + cfs_list_size(out->size) > index->start)
        return -EIO;
    return 0;
}

void cfs_pack_location_put(struct cfs_buf *out, const struct cfs_content *content)
{
    cfs_buf_add(out, &content->digest, sizeof content->digest);
    cfs_buf_add(out, &content->pack, sizeof content->pack);
    cfs_buf_u64(out, content->offset);
    cfs_buf_u64(out, content->size);
}

void cfs_pack_location_take(struct cfs_cursor *cursor, struct cfs_content *out)
{
    *out = (struct cfs_content){0};
    cfs_take_into(cursor, &out->digest, sizeof out->digest);
    cfs_take_into(cursor, &out->pack, sizeof out->pack);
    out->offset = cfs_take_u64(cursor);
    out->size = cfs_take_u64(cursor);
}

void cfs_pack_revisions_parse(const void *rows, size_t size, uint64_t end, struct cfs_buf *out)
{
    struct cfs_cursor cursor = {.data = rows, .left = size};
    for (uint64_t from = 0; cursor.left;) {
        struct cfs_revision row;
        row.offset = cfs_take_u64(&cursor);
        row.size = cfs_take_u64(&cursor);
        cfs_pack_location_take(&cursor, &row.earlier);
        if (cursor.bad || row.offset < from || row.offset > end || row.size > end - row.offset ||
            row.size < CFS_REVISION_MIN || !row.earlier.size || !cfs_content_valid(&row.earlier))
            return;
        from = row.offset + row.size;
        cfs_buf_add(out, &row, sizeof row);
    }
}

static int read_exactly(int fd, void *data, size_t size, uint64_t offset)
{
    ssize_t count = cfs_pread_all(fd, data, size, offset);
    return count < 0 ? (int)count : (size_t)count == size ? 0 : -EIO;
}

static int open_index(int dirfd, const char *name, struct cfs_pack_index *index)
{
    cfs_autoclose int fd = openat(dirfd, name, O_RDONLY | O_CLOEXEC);
    struct stat file;
    if (fd < 0 || fstat(fd, &file) < 0)
        return cfs_errno();
    (void)posix_fadvise(fd, 0, 0, POSIX_FADV_RANDOM);
    uint8_t footer[CFS_PACK_FOOTER_SIZE];
    uint64_t size = (uint64_t)file.st_size;
    if (size < sizeof footer)
        return -EIO;
    CFS_TRY(read_exactly(fd, footer, sizeof footer, size - sizeof footer));
    CFS_TRY(cfs_pack_footer_parse(footer, size, index));
    return cfs_steal_fd(&fd);
}

static int read_rows(int fd, const struct cfs_pack_index *index, size_t first, size_t end,
                     struct cfs_buf *rows)
{
    rows->size = 0;
    size_t size = (end - first) * CFS_PACK_ROW_SIZE;
    return read_exactly(fd, cfs_buf_grow(rows, size), size,
                        index->start + first * CFS_PACK_ROW_SIZE);
}

int cfs_pack_objects(int dirfd, const char *prefix, const struct cfs_digest *id,
                     struct cfs_content **out, size_t *count)
{
    struct cfs_pack_index index = {0};
    cfs_autobuf struct cfs_buf rows = {0};
    cfs_autoclose int fd = open_index(dirfd, cfs_name_of(prefix, id).text, &index);
    int rc = fd < 0 ? fd : read_rows(fd, &index, 0, index.ends[CFS_PACK_BUCKETS - 1], &rows);
    if (rc < 0)
        return cfs_fail(rc, "cannot read the index of packs/%s: %s", cfs_hex(id).text,
                        strerror(-rc));
    *out = cfs_resize(NULL, rows.size / CFS_PACK_ROW_SIZE, sizeof **out);
    *count = 0;
    for (size_t at = 0; at < rows.size; at += CFS_PACK_ROW_SIZE)
        if (cfs_pack_row_parse(&index, rows.data + at, &(*out)[*count]) == 0)
            (*out)[(*count)++].pack = *id;
    return 0;
}

int cfs_pack_revisions(const struct cfs_store *store, const struct cfs_digest *id,
                       struct cfs_buf *out)
{
    struct cfs_pack_index index = {0};
    cfs_autoclose int fd = open_index(store->fd, cfs_name_of(CFS_DIR_PACKS "/", id).text, &index);
    CFS_TRY(fd);
    uint8_t tail[sizeof(uint32_t) + sizeof CFS_REVISIONS_MAGIC - 1];
    if (index.start < sizeof tail)
        return 0;
    uint64_t end = index.start - sizeof tail;
    CFS_TRY(read_exactly(fd, tail, sizeof tail, end));
    struct cfs_cursor cursor = {.data = tail, .left = sizeof tail};
    uint32_t count = cfs_take_u32(&cursor);
    size_t size = count * CFS_REVISION_SIZE;
    if (memcmp(cursor.data, CFS_REVISIONS_MAGIC, cursor.left) != 0 ||
        count > CFS_PACK_OBJECTS_MAX || size > end)
        return 0;
    cfs_autofree void *rows = cfs_resize(NULL, size, 1);
    CFS_TRY(read_exactly(fd, rows, size, end - size));
    cfs_pack_revisions_parse(rows, size, end - size, out);
    return 0;
}

void cfs_pack_find(const struct cfs_store *store, const struct cfs_digest *id,
                   struct cfs_content *items, size_t count)
{
    struct cfs_pack_index index = {0};
    cfs_autobuf struct cfs_buf rows = {0};
    cfs_autoclose int fd = open_index(store->fd, cfs_name_of(CFS_DIR_PACKS "/", id).text, &index);
    for (struct cfs_content *item = items; fd >= 0 && item < items + count; item++) {
        uint8_t bucket = item->digest.bytes[0];
        if (!item->size || !cfs_digest_is_zero(&item->pack) ||
            read_rows(fd, &index, bucket ? index.ends[bucket - 1] : 0, index.ends[bucket], &rows))
            continue;
        for (size_t at = 0; at < rows.size; at += CFS_PACK_ROW_SIZE) {
            struct cfs_content row;
            if (memcmp(rows.data + at, &item->digest, sizeof item->digest) == 0 &&
                cfs_pack_row_parse(&index, rows.data + at, &row) == 0 && row.size == item->size) {
                item->pack = *id;
                item->offset = row.offset;
            }
        }
    }
}

void cfs_packs_find(const struct cfs_store *store, struct cfs_content *items, size_t count)
{
    cfs_autofree struct cfs_digest *ids = NULL;
    size_t pack_count = 0;
    if (cfs_list_digests(store->fd, CFS_DIR_PACKS, &ids, &pack_count) < 0)
        return;
    for (size_t i = 0; i < pack_count; i++)
        if (!cfs_pack_is_set_aside(store, &ids[i]))
            cfs_pack_find(store, &ids[i], items, count);
}

bool cfs_pack_is_set_aside(const struct cfs_store *store, const struct cfs_digest *id)
{
    return faccessat(store->fd, cfs_name_of(CFS_SET_ASIDE_PREFIX, id).text, F_OK, 0) == 0;
}
