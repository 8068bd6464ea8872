/* Finding an answer and reading it, whether it was kept or another process is still writing it. */
#include "common/store/internal.h"
#include "store/pool/internal.h"

#include <poll.h>

/* Another's download that stands still for this long may belong to a process that is stopped. */
#define PATIENCE (5 * CFS_SECOND)
#define PIECE (64 * CFS_KIB) /* of a download */
#define STEP CFS_MIB         /* of a kept answer, which is read and checked at once */
#define NAP_MAX_MS 50
#define NAP_SHARE 16 /* of the time that the download has stood still */

/* A download wakes no one, since it would then have to know its readers. */
static int nap(const struct cfs_pool_answer *answer, int client, int64_t since)
{
    int64_t still = cfs_monotonic() - since;
    if (still > PATIENCE && !answer->own) {
        pool_unlink_same(answer->store, pool_incoming_path(cfs_hex(&answer->key).text, "").text,
                         answer->entry);
        return -ECANCELED;
    }
    int milliseconds = (int)CFS_MIN(1 + still / NAP_SHARE / CFS_MILLISECOND, NAP_MAX_MS);
    return poll(&(struct pollfd){.fd = client}, 1, milliseconds) > 0 ? -EPIPE : 0;
}

static int join(struct cfs_pool_answer *answer, int client)
{
    struct cfs_text name;
    for (int64_t since = cfs_monotonic();; answer->awaited = true) {
        bool held = pool_entry_is_held(answer->entry);
        pool_answer_load(answer, &name);
        if (answer->note && held)
            break;
        if (!held) {
            pool_unlink_same(answer->store, pool_incoming_path(cfs_hex(&answer->key).text, "").text,
                             answer->entry);
            return answer->awaited && !answer->whole ? -ECANCELED : -ENOENT;
        }
        CFS_TRY(nap(answer, client, since));
    }
    answer->body = pool_open(answer->store, pool_incoming_path(name.text, POOL_BODY).text);
    return answer->body < 0 ? -ENOENT : 0;
}

int cfs_pool_find(const struct cfs_store *store, const struct cfs_digest *key, int client,
                  struct cfs_pool_answer **out)
{
    cfs_auto(cfs_pool_answer) coming = pool_answer_new(
        store, key, pool_open(store, pool_incoming_path(cfs_hex(key).text, "").text));
    int rc = coming->entry < 0 ? -ENOENT : join(coming, client);
    if (rc == 0)
        *out = cfs_steal(coming);
    if (rc != -ENOENT)
        return rc;
    cfs_auto(cfs_pool_answer) kept =
        pool_answer_new(store, key, pool_open(store, pool_entry_path(key).text));
    pool_answer_load(kept, NULL);
    if (!kept->whole)
        return -ENOENT;
    *out = cfs_steal(kept);
    return 0;
}

/* The chunk list follows the bytes, and is written after the entry's end. So the file's size is
 * taken first, and all of that is the answer's unless the entry has an end. */
static int read_incoming(struct cfs_pool_answer *answer, int client, cfs_pool_sink *sink,
                         void *context)
{
    cfs_autofree uint8_t *piece = cfs_resize(NULL, PIECE, 1);
    uint64_t done = 0;
    for (int64_t since = cfs_monotonic();;) {
        bool held = pool_entry_is_held(answer->entry);
        struct stat file;
        if (fstat(answer->body, &file) < 0)
            return cfs_errno();
        pool_answer_load(answer, NULL);
        uint64_t end = answer->whole ? answer->content.size : (uint64_t)file.st_size;
        for (size_t size; done < end; done += size, since = cfs_monotonic()) {
            size = CFS_MIN(end - done, PIECE);
            if (cfs_pread_all(answer->body, piece, size, done) != (ssize_t)size)
                return -EIO;
            CFS_TRY(sink(context, piece, size));
        }
        if (answer->whole || !held)
            return answer->whole ? 0 : -ECANCELED;
        CFS_TRY(nap(answer, client, since));
    }
}

/* Gives the digest of each chunk, which the caller frees, or NULL if they are damaged. */
static uint8_t *read_chunk_list(int fd, const struct cfs_content *content)
{
    size_t size = cfs_list_size(content->size), lead = content->size % CFS_ALIGN;
    if (!size)
        return cfs_memdup(&content->digest, sizeof content->digest);
    cfs_autofree uint8_t *bytes = aligned_alloc(CFS_ALIGN, cfs_align_up(lead + size));
    if (!bytes || cfs_read_aligned(fd, bytes, lead + size, content->size - lead) < 0)
        return NULL;
    struct cfs_digest digest = cfs_sha256(bytes + lead, size);
    return cfs_digest_equal(&digest, &content->chunks) ? cfs_memdup(bytes + lead, size) : NULL;
}

/* A cfs_reader would do, but it reads 8 MiB ahead for each answer. */
static int read_blob(int fd, const struct cfs_content *content, cfs_pool_sink *sink, void *context)
{
    cfs_autofree uint8_t *list = read_chunk_list(fd, content);
    cfs_autofree uint8_t *bytes =
        aligned_alloc(CFS_ALIGN, cfs_align_up(CFS_MIN(content->size + 1, STEP)));
    /* An entry that says 0 has no chunk that would contradict it. */
    struct cfs_digest empty = cfs_sha256("", 0);
    if (fd < 0 || !list || !bytes ||
        (!content->size && !cfs_digest_equal(&content->digest, &empty)))
        return -EIO;
    for (uint64_t done = 0; done < content->size; done += STEP) {
        size_t size = CFS_MIN(content->size - done, STEP);
        struct cfs_digest digests[STEP / CFS_CHUNK];
        if (cfs_read_aligned(fd, bytes, size, done) < 0 ||
            memcmp(digests, list + done / CFS_CHUNK * CFS_DIGEST_SIZE,
                   cfs_chunk_digests(bytes, size, digests) * CFS_DIGEST_SIZE) != 0)
            return -EIO;
        CFS_TRY(sink(context, bytes, size));
    }
    return 0;
}

static int read_kept(const struct cfs_pool_answer *answer, cfs_pool_sink *sink, void *context)
{
    const struct cfs_store *store = answer->store;
    /* The pool gives up first what was used longest ago. */
    (void)futimens(answer->entry, NULL);
    cfs_autoclose int fd =
        cfs_object_open(store, store->fd, cfs_name_of(POOL_REFS "/", &answer->content.digest).text);
    int rc = read_blob(fd, &answer->content, sink, context);
    if (rc == -EIO)
        pool_unlink_same(store, pool_entry_path(&answer->key).text, answer->entry);
    return rc;
}

int cfs_pool_read(struct cfs_pool_answer *answer, int client, cfs_pool_sink *sink, void *context)
{
    if (answer->body < 0)
        return read_kept(answer, sink, context);
    int rc = read_incoming(answer, client, sink, context);
    /* It may be a blob by now, and none of those stays in the page cache. */
    struct stat file;
    if (fstat(answer->body, &file) == 0 && file.st_nlink > 1)
        (void)posix_fadvise(answer->body, 0, 0, POSIX_FADV_DONTNEED);
    return rc;
}
