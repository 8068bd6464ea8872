/* The bytes of a directory object. A pulled base comes from elsewhere, so parsing trusts nothing.
 */
#include "common/store/internal.h"

#include <endian.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>

#define MAGIC "CFSD"
#define MAGIC_SIZE (sizeof MAGIC - 1)
#define ROW_SIZE (2 * sizeof(uint32_t))
enum column { RECORD_OFFSET, ENTRIES_BEFORE };

_Static_assert(sizeof(struct cfs_signer) == 128 && _Alignof(struct cfs_signer) == 1,
               "entries point at signers inside the object");

bool cfs_entry_name_valid(const char *name, size_t size)
{
    bool dots = size <= 2 && memcmp(name, "..", size) == 0;
    return size <= CFS_NAME_MAX && !dots && !memchr(name, '/', size);
}

bool cfs_purl_valid(const char *purl, size_t size)
{
    for (size_t i = 0; i < size; i++)
        if (purl[i] < ' ' || purl[i] > '~')
            return false;
    return size <= CFS_PURL_MAX;
}

struct cfs_statement cfs_entry_statement(const struct cfs_entry *entry)
{
    return (struct cfs_statement){entry->content.digest, CFS_OPERATOR, entry->origin, entry->time,
                                  entry->purl};
}

static uint32_t cell(const struct cfs_directory *dir, uint32_t index, enum column column)
{
    uint32_t value;
    memcpy(&value, dir->table + index * ROW_SIZE + column * sizeof value, sizeof value);
    return le32toh(value);
}

/* Text ends with a NUL, so that entries can point at it. */
static const char *take_text(struct cfs_cursor *cursor)
{
    const uint8_t *end = cursor->left ? memchr(cursor->data, '\0', cursor->left) : NULL;
    const uint8_t *text = cfs_take(cursor, end ? (size_t)(end - cursor->data) + 1 : SIZE_MAX);
    return text ? (const char *)text : "";
}

static void take_content(struct cfs_cursor *cursor, const struct cfs_directory *dir,
                         struct cfs_content *out)
{
    out->size = cfs_take_u64(cursor);
    cfs_take_into(cursor, &out->digest, sizeof out->digest);
    if (out->size == 0)
        return;
    uint32_t pack = cfs_take_u32(cursor);
    out->offset = cfs_take_u64(cursor);
    if (out->size > CFS_CHUNK)
        cfs_take_into(cursor, &out->chunks, sizeof out->chunks);
    if (pack < dir->pack_count)
        memcpy(&out->pack, dir->packs + pack * sizeof out->pack, sizeof out->pack);
    else
        cursor->bad = true;
    if (cfs_digest_is_zero(&out->pack))
        out->pack = dir->pack;
}

static void take_provenance(struct cfs_cursor *cursor, const struct cfs_directory *dir,
                            struct cfs_entry *out)
{
    out->time = (int64_t)cfs_take_u64(cursor);
    uint32_t signer = cfs_take_u32(cursor);
    if (signer < dir->signer_count)
        out->signer = (const struct cfs_signer *)dir->signers + signer;
    else
        cursor->bad = true;
    out->signature = (const struct cfs_signature *)cfs_take(cursor, sizeof *out->signature);
    const char *purl = take_text(cursor);
    out->purl = *purl ? purl : NULL;
}

static void take_entry(struct cfs_cursor *cursor, const struct cfs_directory *dir, uint32_t index,
                       struct cfs_entry *out)
{
    *out = (struct cfs_entry){.number = dir->number + 1 + cell(dir, index, ENTRIES_BEFORE),
                              .parent = dir->number,
                              .span = 1,
                              .index = index};
    out->name = take_text(cursor);
    out->mode = cfs_take_u16(cursor);
    out->origin = (enum cfs_origin)cfs_take_u8(cursor);
    out->mtime = (int64_t)cfs_take_u64(cursor);
    if (S_ISREG(out->mode)) {
        take_content(cursor, dir, &out->content);
        take_provenance(cursor, dir, out);
    } else if (S_ISDIR(out->mode)) {
        take_content(cursor, dir, &out->content);
        out->span = cfs_take_u32(cursor);
        out->children = cfs_take_u32(cursor);
        out->subdirs = cfs_take_u32(cursor);
    } else if (S_ISLNK(out->mode)) {
        out->target = take_text(cursor);
    } else {
        cursor->bad = true;
    }
}

static bool entry_valid(const struct cfs_entry *entry)
{
    if (!cfs_entry_name_valid(entry->name, strlen(entry->name)) ||
        (entry->mode & (S_ISUID | S_ISGID)) || !cfs_content_valid(&entry->content) ||
        (entry->origin != CFS_ORIGIN_BASE && entry->origin != CFS_ORIGIN_PROMOTED))
        return false;
    if (entry->target)
        return *entry->target && strlen(entry->target) <= CFS_TARGET_MAX;
    if (S_ISDIR(entry->mode))
        return entry->span > entry->children && entry->subdirs <= entry->children &&
               (entry->children == 0) == (entry->content.size == 0) &&
               (entry->children == 0) == (entry->span == 1);
    if (entry->content.size == 0) {
        struct cfs_digest empty = cfs_sha256("", 0);
        if (!cfs_digest_equal(&entry->content.digest, &empty))
            return false;
    }
    return !entry->purl || cfs_purl_valid(entry->purl, strlen(entry->purl));
}

static bool entries_valid(const struct cfs_directory *dir, const struct cfs_entry *self)
{
    struct cfs_cursor cursor = {.data = dir->records, .left = dir->records_size};
    const char *previous = "";
    uint64_t below = 0;
    uint32_t subdirs = 0;
    for (uint32_t i = 0; i < dir->count; i++) {
        if (cell(dir, i, RECORD_OFFSET) != dir->records_size - cursor.left ||
            cell(dir, i, ENTRIES_BEFORE) != below)
            return false;
        struct cfs_entry entry;
        take_entry(&cursor, dir, i, &entry);
        if (cursor.bad || !entry_valid(&entry) || strcmp(previous, entry.name) >= 0)
            return false;
        previous = entry.name;
        below += entry.span;
        subdirs += S_ISDIR(entry.mode);
    }
    return cursor.left == 0 && below + 1 == self->span && subdirs == self->subdirs;
}

int cfs_directory_parse(const void *data, size_t size, const struct cfs_entry *self,
                        struct cfs_directory *out)
{
    *out = (struct cfs_directory){.number = self->number, .pack = self->content.pack};
    if (size == 0)
        return self->children == 0 && self->span == 1 ? 0 : -EIO;
    struct cfs_cursor cursor = {.data = data, .left = size};
    const uint8_t *magic = cfs_take(&cursor, MAGIC_SIZE);
    out->count = cfs_take_u32(&cursor);
    out->pack_count = cfs_take_u32(&cursor);
    out->signer_count = cfs_take_u32(&cursor);
    out->packs = cfs_take(&cursor, out->pack_count * sizeof(struct cfs_digest));
    out->signers = cfs_take(&cursor, out->signer_count * sizeof(struct cfs_signer));
    out->table = cfs_take(&cursor, out->count * ROW_SIZE);
    out->records = cursor.data;
    out->records_size = cursor.left;
    if (cursor.bad || memcmp(magic, MAGIC, MAGIC_SIZE) != 0 || out->count != self->children)
        return -EIO;
    return entries_valid(out, self) ? 0 : -EIO;
}

void cfs_directory_entry(const struct cfs_directory *dir, uint32_t index, struct cfs_entry *out)
{
    uint32_t offset = cell(dir, index, RECORD_OFFSET);
    struct cfs_cursor cursor = {.data = dir->records + offset, .left = dir->records_size - offset};
    take_entry(&cursor, dir, index, out);
}

bool cfs_directory_find(const struct cfs_directory *dir, const char *name, uint32_t *index)
{
    for (uint32_t low = 0, high = dir->count; low < high;) {
        *index = low + (high - low) / 2;
        int order = strcmp(name, (const char *)dir->records + cell(dir, *index, RECORD_OFFSET));
        if (order == 0)
            return true;
        if (order < 0)
            high = *index;
        else
            low = *index + 1;
    }
    return false;
}

uint32_t cfs_directory_holder(const struct cfs_directory *dir, uint64_t number)
{
    uint32_t low = 0;
    for (uint32_t high = dir->count; high - low > 1;) {
        uint32_t middle = low + (high - low) / 2;
        if (dir->number + 1 + cell(dir, middle, ENTRIES_BEFORE) <= number)
            low = middle;
        else
            high = middle;
    }
    return low;
}

/* The index of `item` in a table, which grows if it lacks it. Neighbours tend to agree, so the
 * search is from the end. */
static uint32_t intern(struct cfs_buf *table, const void *item, size_t size)
{
    for (size_t i = table->size / size; i-- > 0;)
        if (memcmp(table->data + i * size, item, size) == 0)
            return (uint32_t)i;
    cfs_buf_add(table, item, size);
    return (uint32_t)(table->size / size - 1);
}

static void put_text(struct cfs_buf *out, const char *text)
{
    cfs_buf_add(out, text, strlen(text) + 1);
}

static void put_content(struct cfs_directory_writer *writer, const struct cfs_content *content)
{
    struct cfs_buf *out = &writer->records;
    cfs_buf_u64(out, content->size);
    cfs_buf_add(out, &content->digest, sizeof content->digest);
    if (content->size == 0)
        return;
    cfs_buf_u32(out, intern(&writer->packs, &content->pack, sizeof content->pack));
    cfs_buf_u64(out, content->offset);
    if (content->size > CFS_CHUNK)
        cfs_buf_add(out, &content->chunks, sizeof content->chunks);
}

void cfs_directory_add(struct cfs_directory_writer *writer, const struct cfs_entry *entry)
{
    struct cfs_buf *out = &writer->records;
    cfs_buf_u32(&writer->table, (uint32_t)out->size);
    cfs_buf_u32(&writer->table, (uint32_t)writer->below);
    writer->count++;
    writer->subdirs += S_ISDIR(entry->mode);
    writer->below += S_ISDIR(entry->mode) ? entry->span : 1;

    put_text(out, entry->name);
    cfs_buf_u16(out, (uint16_t)entry->mode);
    cfs_buf_u8(out, (uint8_t)entry->origin);
    cfs_buf_u64(out, (uint64_t)entry->mtime);
    if (S_ISLNK(entry->mode)) {
        put_text(out, entry->target);
        return;
    }
    put_content(writer, &entry->content);
    if (S_ISDIR(entry->mode)) {
        cfs_buf_u32(out, (uint32_t)entry->span);
        cfs_buf_u32(out, entry->children);
        cfs_buf_u32(out, entry->subdirs);
        return;
    }
    cfs_buf_u64(out, (uint64_t)entry->time);
    cfs_buf_u32(out, intern(&writer->signers, entry->signer, sizeof *entry->signer));
    cfs_buf_add(out, entry->signature, sizeof *entry->signature);
    put_text(out, entry->purl ? entry->purl : "");
}

int cfs_directory_end(struct cfs_directory_writer *writer, struct cfs_buf *out,
                      struct cfs_entry *self)
{
    size_t start = out->size;
    if (writer->count) {
        cfs_buf_add(out, MAGIC, MAGIC_SIZE);
        cfs_buf_u32(out, writer->count);
        cfs_buf_u32(out, (uint32_t)(writer->packs.size / sizeof(struct cfs_digest)));
        cfs_buf_u32(out, (uint32_t)(writer->signers.size / sizeof(struct cfs_signer)));
    }
    struct cfs_buf *parts[] = {&writer->packs, &writer->signers, &writer->table, &writer->records};
    for (size_t i = 0; i < CFS_COUNT(parts); i++) {
        cfs_buf_add(out, parts[i]->data, parts[i]->size);
        cfs_buf_clear(parts[i]);
    }
    self->span = writer->below + 1;
    self->children = writer->count;
    self->subdirs = writer->subdirs;
    if (self->span > CFS_BASE_ENTRIES_MAX)
        return cfs_fail(-EFBIG, "a base holds at most %" PRIu64 " entries", CFS_BASE_ENTRIES_MAX);
    if (out->size - start > CFS_DIRECTORY_MAX)
        return cfs_fail(-EFBIG, "a directory of %" PRIu32 " entries is too large", writer->count);
    return 0;
}
