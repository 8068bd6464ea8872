/* Finds content and reads it. Small content comes out of windows.c, and is checked here as it is
 * delivered; large content is stream.c's. */
#include "common/store/stream.h"
#include "common/store/windows.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define OPEN_PACKS 32
#define SWAP_TRIES 4 /* gc may change a reference's kind under a read */

struct open_pack {
    struct cfs_digest id; /* zero if unused */
    int fd;
    uint64_t size;
};

/* All that resting gives back. */
struct cache {
    struct open_pack packs[OPEN_PACKS];
    uint64_t pack_turn;
    struct cfs_windows *windows;
    struct cfs_content checked; /* the small content that was last delivered */
    const uint8_t *checked_data;
    struct cfs_streams *streams;
    uint8_t *joined; /* for a peek that crosses segments */
    size_t joined_size;
};

struct cfs_reader {
    const struct cfs_store *store;
    int refs_fd;
    struct cache *cache; /* NULL at rest */
};

int cfs_reader_new(const struct cfs_store *store, int refs_fd, struct cfs_reader **out)
{
    *out = cfs_alloc(sizeof **out);
    **out = (struct cfs_reader){.store = store, .refs_fd = refs_fd};
    return 0;
}

static void close_pack(struct cache *cache, struct open_pack *pack)
{
    if (!cfs_digest_is_zero(&pack->id)) {
        cfs_windows_leave_pack(cache->windows, pack->fd);
        cfs_closep(&pack->fd);
    }
    *pack = (struct open_pack){0};
}

void cfs_reader_rest(struct cfs_reader *reader)
{
    struct cache *cache = cfs_steal(reader->cache);
    if (!cache)
        return;
    cfs_streams_free(cache->streams);
    for (size_t i = 0; i < OPEN_PACKS; i++)
        close_pack(cache, &cache->packs[i]);
    cfs_windows_free(cache->windows);
    cfs_unmap(cache->joined, cache->joined_size);
    free(cache);
}

void cfs_reader_free(struct cfs_reader *reader)
{
    if (reader)
        cfs_reader_rest(reader);
    free(reader);
}

/* For a view's content: gives a blob's descriptor, or -ELOOP having filled in where in a pack. */
static int follow_ref(const struct cfs_reader *reader, struct cfs_content *place)
{
    for (int i = 0; i < SWAP_TRIES; i++) {
        int fd = cfs_object_open(reader->store, reader->refs_fd, cfs_hex(&place->digest).text);
        if (fd != -ELOOP)
            return fd;
        int rc = cfs_ref_read(reader->refs_fd, place);
        if (rc != -EINVAL)
            return rc < 0 ? rc : -ELOOP;
    }
    return -EIO;
}

static int open_pack_file(const struct cfs_reader *reader, const struct cfs_digest *id, bool held)
{
    return cfs_object_open(reader->store, held ? reader->refs_fd : reader->store->fd,
                           cfs_name_of(held ? CFS_PACK_LINK_PREFIX : CFS_DIR_PACKS "/", id).text);
}

static int get_pack(struct cfs_reader *reader, const struct cfs_digest *id, bool held,
                    struct open_pack **out)
{
    struct cache *cache = reader->cache;
    for (size_t i = 0; i < OPEN_PACKS; i++) {
        *out = &cache->packs[i];
        if (cfs_digest_equal(&(*out)->id, id))
            return 0;
    }
    cfs_autoclose int fd = open_pack_file(reader, id, held);
    CFS_TRY(fd);
    struct stat file;
    if (fstat(fd, &file) < 0)
        return cfs_errno();
    *out = &cache->packs[cache->pack_turn++ % OPEN_PACKS];
    close_pack(cache, *out);
    **out = (struct open_pack){.id = *id, .fd = cfs_steal_fd(&fd), .size = (uint64_t)file.st_size};
    return 0;
}

static int read_from_pack(struct cfs_reader *reader, const struct cfs_content *place, bool held,
                          const uint8_t **out)
{
    struct cfs_span span = {&place->pack, place->offset, place->size};
    *out = cfs_windows_find(reader->cache->windows, &span);
    if (*out)
        return 0;
    struct open_pack *pack = NULL;
    CFS_TRY(get_pack(reader, &place->pack, held, &pack));
    return cfs_windows_read_pack(reader->cache->windows, &span, pack->fd, pack->size, out);
}

static int read_small(struct cfs_reader *reader, struct cfs_content *place, const uint8_t **out)
{
    struct cache *cache = reader->cache;
    if (!cache->windows && !(cache->windows = cfs_windows_new()))
        return -ENOMEM;
    bool held = cfs_digest_is_zero(&place->pack);
    if (!held)
        return read_from_pack(reader, place, false, out);
    struct cfs_span span = {&place->digest, 0, place->size};
    *out = cfs_windows_find(cache->windows, &span);
    if (*out)
        return 0;
    cfs_autoclose int fd = follow_ref(reader, place);
    if (fd == -ELOOP)
        return read_from_pack(reader, place, true, out);
    CFS_TRY(fd);
    return cfs_windows_read_blob(cache->windows, &span, fd, out);
}

static ssize_t peek_small(struct cfs_reader *reader, struct cfs_content *place, uint64_t offset,
                          size_t size, const uint8_t **out)
{
    struct cache *cache = reader->cache;
    if (memcmp(&cache->checked, place, sizeof *place) != 0) {
        struct cfs_content asked = *place;
        cache->checked = (struct cfs_content){0};
        CFS_TRY(read_small(reader, place, &cache->checked_data));
        struct cfs_digest digest = cfs_sha256(cache->checked_data, place->size);
        if (!cfs_digest_equal(&digest, &place->digest))
            return -EIO;
        cache->checked = asked;
    }
    *out = cache->checked_data + offset;
    return (ssize_t)size;
}

static ssize_t peek_large(struct cfs_reader *reader, struct cfs_content *place, uint64_t offset,
                          size_t size, const uint8_t **out)
{
    struct cache *cache = reader->cache;
    if (!cache->streams)
        cache->streams = cfs_streams_new();
    struct cfs_stream *stream = cfs_stream_find(cache->streams, place);
    if (!stream) {
        struct cfs_content asked = *place;
        bool held = cfs_digest_is_zero(&place->pack);
        int fd = held ? follow_ref(reader, place) : -ELOOP;
        if (fd == -ELOOP)
            fd = open_pack_file(reader, &place->pack, held);
        CFS_TRY(fd);
        uint64_t start = cfs_digest_is_zero(&place->pack) ? 0 : place->offset;
        CFS_TRY(cfs_stream_open(cache->streams, &asked, fd, start, &stream));
    }
    return cfs_stream_peek(cache->streams, stream, offset, size, out);
}

static int explain(int rc, const struct cfs_content *content, const struct cfs_content *place)
{
    struct cfs_name file = cfs_name_of(CFS_VIEW_REFS "/", &content->digest);
    if (!cfs_digest_is_zero(&place->pack))
        file = cfs_name_of(CFS_DIR_PACKS "/", &place->pack);
    if (!cfs_is_damage(rc))
        return cfs_fail(rc, "cannot read content %s in %s: %s", cfs_hex(&content->digest).text,
                        file.text, strerror(-rc));
    return cfs_fail(-EIO, "content %s in %s is %s; run carrelfs fsck --repair",
                    cfs_hex(&content->digest).text, file.text,
                    rc == -ENOENT ? "missing" : "damaged");
}

/* Gives how many of the bytes are at `*out`. A failure is tried once more with nothing cached,
 * since the file may have been mended or moved after it was opened. */
static ssize_t peek_some(struct cfs_reader *reader, const struct cfs_content *content,
                         uint64_t offset, size_t size, const uint8_t **out)
{
    for (bool again = false;; again = true) {
        if (!reader->cache)
            reader->cache = cfs_alloc(sizeof *reader->cache);
        struct cfs_content place = *content;
        ssize_t count = content->size > CFS_CHUNK ? peek_large(reader, &place, offset, size, out)
                                                  : peek_small(reader, &place, offset, size, out);
        if (count >= 0)
            return count;
        cfs_reader_rest(reader);
        if (again)
            return explain((int)count, content, &place);
    }
}

static int check_range(const struct cfs_content *content, uint64_t offset, size_t size)
{
    if (offset > content->size || size > content->size - offset)
        return cfs_fail(-EINVAL, "a read goes past the end of %s", cfs_hex(&content->digest).text);
    return 0;
}

int cfs_reader_read(struct cfs_reader *reader, const struct cfs_content *content, uint64_t offset,
                    size_t size, void *out)
{
    CFS_TRY(check_range(content, offset, size));
    for (size_t done = 0; done < size;) {
        const uint8_t *piece = NULL;
        ssize_t count = peek_some(reader, content, offset + done, size - done, &piece);
        if (count < 0)
            return (int)count;
        memcpy((uint8_t *)out + done, piece, (size_t)count);
        done += (size_t)count;
    }
    return 0;
}

/* The buffer is out of the cache while it is filled, since a retry drops the cache. */
static int peek_joined(struct cfs_reader *reader, const struct cfs_content *content,
                       uint64_t offset, size_t size, const void **out)
{
    uint8_t *joined = cfs_steal(reader->cache->joined);
    size_t room = reader->cache->joined_size;
    if (!joined || room < size) {
        cfs_unmap(joined, room);
        room = size;
        joined = cfs_map(room);
    }
    int rc = joined ? cfs_reader_read(reader, content, offset, size, joined)
                    : explain(-ENOMEM, content, content);
    if (rc < 0) {
        cfs_unmap(joined, room);
        return rc;
    }
    *out = reader->cache->joined = joined;
    reader->cache->joined_size = room;
    return 0;
}

int cfs_reader_peek(struct cfs_reader *reader, const struct cfs_content *content, uint64_t offset,
                    size_t size, const void **out)
{
    CFS_TRY(check_range(content, offset, size));
    const uint8_t *piece = (const uint8_t *)"";
    ssize_t count = size ? peek_some(reader, content, offset, size, &piece) : 0;
    if (count < 0)
        return (int)count;
    *out = piece;
    return (size_t)count == size ? 0 : peek_joined(reader, content, offset, size, out);
}

/* With an `fd` of -1, only reads. */
static int copy_out(struct cfs_reader *reader, const struct cfs_content *content, int fd)
{
    for (uint64_t done = 0; done < content->size;) {
        const uint8_t *piece = NULL;
        ssize_t count = peek_some(reader, content, done, content->size - done, &piece);
        if (count < 0)
            return (int)count;
        if (fd >= 0 && cfs_write_sparse(fd, piece, (size_t)count, done) < 0)
            return cfs_fail_errno("cannot copy content %s", cfs_hex(&content->digest).text);
        done += (uint64_t)count;
    }
    return 0;
}

int cfs_reader_check(struct cfs_reader *reader, const struct cfs_content *content)
{
    return copy_out(reader, content, -1);
}

int cfs_reader_export(struct cfs_reader *reader, const struct cfs_content *content, int fd)
{
    if (ftruncate(fd, (off_t)content->size) < 0)
        return cfs_fail_errno("cannot copy content %s", cfs_hex(&content->digest).text);
    return copy_out(reader, content, fd);
}
