/* The records that the journal and the index hold. They are part of the store's format. Integers
 * are little-endian, and sizes in brackets are in bytes. A record is its kind (1), a node id (8),
 * and then:
 *
 *   1 node   mode, uid, gid, link count (4 each); size (8); atime, mtime, ctime (8 + 4 each);
 *            origin (1); place (1: 0 data records, 1 a work file, 2 refs/, 3 the base entry).
 *            A directory: its first added cookie and its next (8 each). A file: the time of its
 *            last write and its work file's number (8 each), and if saves_seal(), its seal
 *   2 data   offset (4), size (4), bytes
 *   3 extra  which (1), size (4), bytes; a size of 0 removes it
 *   4 name   cookie (8), child's id (8), length (1), name
 *   5 drop   nothing: the node goes
 *
 * A seal is the SHA-256 of the bytes, that of the chunk list, and the signature. The extras are:
 *
 *   0 xattrs          for each: name length (1), name, value size (4), value
 *   1 target          of a symlink
 *   2 holes           for each: the first 4 KiB block and the one after the last (8 each)
 *   3 earlier signer  for a file from an earlier base: its signer (128), then its purl
 *   4 seal            for a sealed work file: its seal, then the chunk list
 *
 * Base entry n is node n + 1, and the view's own ids start at 2^31 and are never used again. A node
 * with no links was unlinked while open. The origin is 0 for self, 1 for base and 2 for promoted. A
 * uid or gid of all ones is the mount's owner. A child of 0 is a deleted base entry, and one of all
 * ones removes the name. A directory's base entry i has the cookie 3 + i, as has a name that takes
 * its place. A row of the index (index.c) has a name's record, or a node's with its data and
 * extras, and the salted XXH3-64 of that. */
#include "internal.h"

static void put_time(struct cfs_buf *out, struct timespec time)
{
    cfs_buf_u64(out, (uint64_t)time.tv_sec);
    cfs_buf_u32(out, (uint32_t)time.tv_nsec);
}

static struct timespec take_time(struct cfs_cursor *cursor)
{
    struct timespec time = {.tv_sec = (time_t)cfs_take_u64(cursor)};
    time.tv_nsec = (long)(cfs_take_u32(cursor) % CFS_SECOND);
    return time;
}

static void put_head(struct cfs_buf *out, enum record kind, uint64_t id)
{
    cfs_buf_u8(out, kind);
    cfs_buf_u64(out, id);
}

/* A signature is saved only with bytes that are durable and never written again, so it cannot
 * outlive what it describes. Other files are sealed again after a restart. */
static bool saves_seal(const struct attrs *attrs)
{
    return attrs->place == PLACE_REF ||
           (attrs->place == PLACE_INLINE && attrs->origin != CFS_ORIGIN_SELF);
}

void record_node(struct cfs_buf *out, uint64_t id, const struct attrs *attrs)
{
    put_head(out, RECORD_NODE, id);
    cfs_buf_u32(out, attrs->mode);
    cfs_buf_u32(out, attrs->uid);
    cfs_buf_u32(out, attrs->gid);
    cfs_buf_u32(out, attrs->nlink);
    cfs_buf_u64(out, attrs->size);
    put_time(out, attrs->atime);
    put_time(out, attrs->mtime);
    put_time(out, attrs->ctime);
    cfs_buf_u8(out, attrs->origin);
    cfs_buf_u8(out, attrs->place);
    if (S_ISDIR(attrs->mode)) {
        cfs_buf_u64(out, attrs->first_added);
        cfs_buf_u64(out, attrs->next_cookie);
    } else if (S_ISREG(attrs->mode)) {
        cfs_buf_u64(out, (uint64_t)attrs->written);
        cfs_buf_u64(out, attrs->work);
        if (saves_seal(attrs))
            cfs_buf_add(out, &attrs->seal, sizeof attrs->seal);
    }
}

bool record_take_attrs(struct cfs_cursor *cursor, struct attrs *out)
{
    *out = (struct attrs){0};
    out->mode = cfs_take_u32(cursor);
    out->uid = cfs_take_u32(cursor);
    out->gid = cfs_take_u32(cursor);
    out->nlink = cfs_take_u32(cursor);
    out->size = cfs_take_u64(cursor);
    out->atime = take_time(cursor);
    out->mtime = take_time(cursor);
    out->ctime = take_time(cursor);
    out->origin = cfs_take_u8(cursor);
    out->place = cfs_take_u8(cursor);
    if (S_ISDIR(out->mode)) {
        out->first_added = cfs_take_u64(cursor);
        out->next_cookie = cfs_take_u64(cursor);
    } else if (S_ISREG(out->mode)) {
        out->written = (int64_t)cfs_take_u64(cursor);
        out->work = cfs_take_u64(cursor);
        out->sealed = saves_seal(out);
        if (out->sealed)
            cfs_take_into(cursor, &out->seal, sizeof out->seal);
        if (out->place == PLACE_INLINE && out->size > INLINE_MAX)
            return false;
    }
    if (!S_ISREG(out->mode) && (out->place == PLACE_WORK || out->place == PLACE_REF))
        return false;
    return !cursor->bad && out->size <= INT64_MAX && out->origin <= CFS_ORIGIN_PROMOTED &&
           out->place <= PLACE_BASE;
}

void record_data(struct cfs_buf *out, uint64_t id, uint64_t offset, const void *data, size_t size)
{
    put_head(out, RECORD_DATA, id);
    cfs_buf_u32(out, (uint32_t)offset);
    cfs_buf_u32(out, (uint32_t)size);
    cfs_buf_add(out, data, size);
}

void record_extra(struct cfs_buf *out, uint64_t id, enum extra kind, const void *data, size_t size)
{
    put_head(out, RECORD_EXTRA, id);
    cfs_buf_u8(out, kind);
    cfs_buf_u32(out, (uint32_t)size);
    cfs_buf_add(out, data, size);
}

void record_name(struct cfs_buf *out, uint64_t dir, const char *text, uint64_t cookie,
                 uint64_t child)
{
    size_t size = strlen(text);
    put_head(out, RECORD_NAME, dir);
    cfs_buf_u64(out, cookie);
    cfs_buf_u64(out, child);
    cfs_buf_u8(out, (uint8_t)size);
    cfs_buf_add(out, text, size);
}

void record_drop(struct cfs_buf *out, uint64_t id)
{
    put_head(out, RECORD_DROP, id);
}
