/* Writing packs. They wait in a temporary folder until the base is committed. */
#include "store/bases/packer.h"
#include "carrelfs/common/paths.h"

#include "carrelfs/common/direct-reads.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <uthash.h>

#define PACK_FULL (32 * CFS_MIB)
/* Directories join the last files, even in a full pack. A pack that had only directories would
 * leave the next base, and then a push could not send that one's as patches to them. */
#define DIRECTORIES_FULL (64 * CFS_MIB)
#define FLUSH_AT CFS_MIB

/* A copy of some content, in a pack of the store or a new one. */
struct copy {
    struct cfs_digest digest, pack;
    uint64_t offset;
    bool sound; /* it was written or read back just now */
    struct copy *other;
    UT_hash_handle hh;
};

struct position {
    uint64_t size;
    struct cfs_hasher hasher;
};

struct cfs_packer {
    const struct cfs_store *store;
    struct cfs_reader *reader;
    struct cfs_tmpdir *scratch;
    struct copy *copies;
    bool indexed;
    const struct cfs_table *only; /* see cfs_packer_share_only(); NULL before that */
    struct cfs_buf finished;      /* the ids of the new packs */
    int failure;                  /* a failed write leaves the open pack in doubt for good */

    int fd; /* the open pack, or -1 */
    struct position now, staged_at;
    uint64_t staged_offset;
    uint64_t written;       /* how much of it is in the file; the rest is pending */
    struct cfs_buf pending; /* and not yet hashed */
    struct cfs_buf rows;    /* of struct cfs_content */
    struct cfs_buf revisions;
    bool at_directories; /* no file comes after the first of them */
    uint64_t files_end;
};

static size_t finished_count(const struct cfs_packer *packer)
{
    return packer->finished.size / sizeof(struct cfs_digest);
}

static struct cfs_text file_name(size_t index)
{
    struct cfs_text name;
    (void)snprintf(name.text, sizeof name.text, "pack-%zu", index);
    return name;
}

/* A count followed by zeros, which no SHA-256 is. */
static struct cfs_digest stand_in(uint64_t index)
{
    struct cfs_digest id = {0};
    index++;
    memcpy(id.bytes, &index, sizeof index);
    return id;
}

static bool is_stand_in(const struct cfs_digest *id, uint64_t *index)
{
    memcpy(index, id->bytes, sizeof *index);
    return (*index)-- && cfs_all_zero(id->bytes + sizeof *index, sizeof *id - sizeof *index);
}

void cfs_packer_locate(const struct cfs_packer *packer, struct cfs_content *content)
{
    uint64_t index = 0;
    if (!is_stand_in(&content->pack, &index))
        return;
    const struct cfs_digest *ids = (const struct cfs_digest *)packer->finished.data;
    content->pack = index < finished_count(packer) ? ids[index] : (struct cfs_digest){0};
}

int cfs_packer_new(const struct cfs_store *store, struct cfs_reader *reader,
                   struct cfs_packer **out)
{
    struct cfs_tmpdir *scratch = NULL;
    CFS_TRY(cfs_tmpdir_new(store, &scratch));
    *out = cfs_alloc(sizeof **out);
    **out = (struct cfs_packer){.store = store, .reader = reader, .scratch = scratch, .fd = -1};
    return 0;
}

void cfs_packer_free(struct cfs_packer *packer)
{
    if (!packer)
        return;
    struct copy *first = packer->copies;
    HASH_CLEAR(hh, packer->copies);
    while (first) {
        struct copy *copy = first;
        first = first->hh.next;
        while (copy) {
            struct copy *other = copy->other;
            free(copy);
            copy = other;
        }
    }
    cfs_closep(&packer->fd);
    cfs_tmpdir_free(packer->scratch);
    cfs_buf_clear(&packer->finished);
    cfs_buf_clear(&packer->pending);
    cfs_buf_clear(&packer->rows);
    cfs_buf_clear(&packer->revisions);
    free(packer);
}

static int write_failed(struct cfs_packer *packer)
{
    return packer->failure = cfs_fail_errno("cannot write a pack in %s", packer->store->path);
}

static int flush(struct cfs_packer *packer)
{
    struct cfs_buf *pending = &packer->pending;
    if ((packer->written == 0 && cfs_direct_reads_prepare(packer->fd) < 0) ||
        cfs_write_sparse(packer->fd, pending->data, pending->size, packer->written) < 0)
        return write_failed(packer);
    /* Dropping the staged object must be able to go back to the hash as it was before it. */
    size_t before = 0;
    if (packer->staged_at.size >= packer->written) {
        before = CFS_MIN(packer->staged_at.size - packer->written, pending->size);
        cfs_hasher_add(&packer->now.hasher, pending->data, before);
        packer->staged_at.hasher = packer->now.hasher;
    }
    cfs_hasher_add(&packer->now.hasher, pending->data + before, pending->size - before);
    packer->written += pending->size;
    pending->size = 0;
    return 0;
}

static int append(void *context, const void *data, size_t size)
{
    struct cfs_packer *packer = context;
    cfs_buf_add(&packer->pending, data, size);
    packer->now.size += size;
    return packer->pending.size >= FLUSH_AT ? flush(packer) : 0;
}

void cfs_packer_drop(struct cfs_packer *packer)
{
    uint64_t size = packer->now.size = packer->staged_at.size;
    if (size < packer->written) {
        packer->now = packer->staged_at;
        packer->written = size;
        if (ftruncate(packer->fd, (off_t)size) < 0)
            packer->failure = cfs_errno();
    }
    packer->pending.size = size - packer->written;
}

static int finish(struct cfs_packer *packer)
{
    struct cfs_content *rows = (struct cfs_content *)packer->rows.data;
    size_t count = packer->rows.size / sizeof *rows;
    qsort(rows, count, sizeof *rows, cfs_compare_digests);
    struct cfs_buf *out = &packer->pending;
    /* Also when there are none, or the last file's bytes could pass for a list. */
    cfs_buf_add(out, packer->revisions.data, packer->revisions.size);
    cfs_buf_u32(out, (uint32_t)(packer->revisions.size / CFS_REVISION_SIZE));
    cfs_buf_add(out, CFS_REVISIONS_MAGIC, strlen(CFS_REVISIONS_MAGIC));
    for (size_t i = 0; i < count; i++) {
        cfs_buf_add(out, &rows[i].digest, sizeof rows[i].digest);
        cfs_buf_u64(out, rows[i].offset);
        cfs_buf_u64(out, rows[i].size);
    }
    for (uint32_t bucket = 0, end = 0; bucket < CFS_PACK_BUCKETS; bucket++) {
        while (end < count && rows[end].digest.bytes[0] == bucket)
            end++;
        cfs_buf_u32(out, end);
    }
    cfs_buf_add(out, CFS_PACK_MAGIC, strlen(CFS_PACK_MAGIC));
    CFS_TRY(flush(packer));
    (void)sync_file_range(packer->fd, 0, 0, SYNC_FILE_RANGE_WRITE);
    cfs_closep(&packer->fd);
    struct cfs_digest id = cfs_hasher_end(&packer->now.hasher);
    cfs_buf_add(&packer->finished, &id, sizeof id);
    packer->rows.size = packer->revisions.size = 0;
    return 0;
}

static int check_failure(const struct cfs_packer *packer)
{
    if (!packer->failure)
        return 0;
    return cfs_fail(packer->failure, "cannot write a pack in %s: %s", packer->store->path,
                    strerror(-packer->failure));
}

static int make_room(struct cfs_packer *packer)
{
    CFS_TRY(check_failure(packer));
    uint64_t full = packer->at_directories ? packer->files_end + DIRECTORIES_FULL : PACK_FULL;
    if (packer->fd >= 0 && (packer->now.size >= full ||
                            packer->rows.size / sizeof(struct cfs_content) >= CFS_PACK_OBJECTS_MAX))
        CFS_TRY(finish(packer));
    if (packer->fd >= 0)
        return 0;
    packer->fd = openat(packer->scratch->fd, file_name(finished_count(packer)).text,
                        O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (packer->fd < 0)
        return write_failed(packer);
    packer->now.size = packer->written = packer->files_end = 0;
    cfs_hasher_init(&packer->now.hasher);
    packer->staged_at = packer->now;
    return 0;
}

int cfs_packer_prepare(struct cfs_packer *packer)
{
    if (!packer->at_directories)
        packer->files_end = packer->now.size;
    packer->at_directories = true;
    return make_room(packer);
}

int cfs_packer_stage(struct cfs_packer *packer, const struct cfs_source *source,
                     struct cfs_content *out)
{
    static const uint8_t padding[CFS_ALIGN];
    CFS_TRY(make_room(packer));
    uint64_t end = packer->staged_at.size = packer->now.size;
    packer->staged_offset = source->size > CFS_CHUNK ? cfs_align_up(end) : end;
    int rc = append(packer, padding, packer->staged_offset - end);
    if (rc == 0)
        rc = cfs_object_copy(source, append, packer, out);
    if (rc < 0)
        cfs_packer_drop(packer);
    return rc;
}

static struct copy *remember(struct cfs_packer *packer, const struct cfs_content *content)
{
    struct copy *copy = cfs_alloc(sizeof *copy), *first = NULL;
    *copy =
        (struct copy){.digest = content->digest, .pack = content->pack, .offset = content->offset};
    HASH_FIND(hh, packer->copies, &copy->digest, sizeof copy->digest, first);
    if (first) {
        copy->other = first->other;
        first->other = copy;
    } else {
        HASH_ADD(hh, packer->copies, digest, sizeof copy->digest, copy);
    }
    return copy;
}

static int read_indexes(struct cfs_packer *packer)
{
    cfs_autofree struct cfs_digest *ids = NULL;
    size_t count = 0;
    CFS_TRY(cfs_list_digests(packer->store->fd, CFS_DIR_PACKS, &ids, &count));
    for (size_t i = 0; i < count; i++) {
        cfs_autofree struct cfs_content *objects = NULL;
        size_t object_count = 0;
        if (cfs_pack_is_set_aside(packer->store, &ids[i]) ||
            cfs_pack_objects(packer->store->fd, CFS_DIR_PACKS "/", &ids[i], &objects,
                             &object_count) < 0)
            continue;
        for (size_t j = 0; j < object_count; j++)
            (void)remember(packer, &objects[j]);
    }
    packer->indexed = true;
    return 0;
}

void cfs_packer_share_only(struct cfs_packer *packer, const struct cfs_table *packs)
{
    packer->only = packs;
}

static bool find_sound_copy(struct cfs_packer *packer, struct cfs_content *content,
                            const struct cfs_content *known)
{
    uint64_t index = 0;
    if (known && !is_stand_in(&known->pack, &index) &&
        cfs_reader_check(packer->reader, known) == 0) {
        *content = *known;
        return true;
    }
    struct copy *copy = NULL;
    HASH_FIND(hh, packer->copies, &content->digest, sizeof content->digest, copy);
    for (; copy; copy = copy->other) {
        if (packer->only && !is_stand_in(&copy->pack, &index) &&
            !cfs_table_find(packer->only, &copy->pack))
            continue;
        content->pack = copy->pack;
        content->offset = copy->offset;
        copy->sound = copy->sound || cfs_reader_check(packer->reader, content) == 0;
        if (copy->sound)
            return true;
    }
    return false;
}

static void keep_staged(struct cfs_packer *packer, struct cfs_content *content)
{
    content->pack = stand_in(finished_count(packer));
    content->offset = packer->staged_offset;
    cfs_buf_add(&packer->rows, content, sizeof *content);
}

int cfs_packer_keep(struct cfs_packer *packer, struct cfs_content *content,
                    const struct cfs_content *known)
{
    if (content->size == 0)
        return 0;
    int rc = packer->indexed ? 0 : read_indexes(packer);
    if (rc < 0 || find_sound_copy(packer, content, known)) {
        cfs_packer_drop(packer);
        return rc;
    }
    keep_staged(packer, content);
    remember(packer, content)->sound = true;
    return 0;
}

int cfs_packer_move(struct cfs_packer *packer, struct cfs_content *content)
{
    cfs_autoclose int fd =
        openat(packer->scratch->fd, "moved", O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    if (fd < 0)
        return write_failed(packer);
    CFS_TRY(cfs_reader_export(packer->reader, content, fd));
    CFS_TRY(
        cfs_packer_stage(packer, &(struct cfs_source){.fd = fd, .size = content->size}, content));
    return cfs_packer_keep(packer, content, NULL);
}

/* Never shared by digest: what its zero pack id means depends on where it lies. */
int cfs_packer_add_directory(struct cfs_packer *packer, const struct cfs_buf *object,
                             const struct cfs_content *earlier, struct cfs_content *out)
{
    CFS_TRY(cfs_packer_stage(
        packer, &(struct cfs_source){.data = object->data, .size = object->size}, out));
    keep_staged(packer, out);
    if (CFS_MIN(earlier->size, out->size) >= CFS_REVISION_MIN) {
        cfs_buf_u64(&packer->revisions, out->offset);
        cfs_buf_u64(&packer->revisions, out->size);
        cfs_pack_location_put(&packer->revisions, earlier);
    }
    return 0;
}

int cfs_packer_install(struct cfs_packer *packer)
{
    CFS_TRY(check_failure(packer));
    if (packer->rows.size)
        CFS_TRY(finish(packer));
    const struct cfs_digest *ids = (const struct cfs_digest *)packer->finished.data;
    for (size_t i = 0; i < finished_count(packer); i++)
        CFS_TRY(cfs_pack_install(packer->store, packer->scratch->fd, file_name(i).text, &ids[i]));
    return 0;
}
