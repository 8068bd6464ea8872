/* Deduplication. Each offer is written to a fresh inode and synced, and the copy that is kept is
 * read back, whoever else holds the bytes. No lock is shared with another view. */
#include "carrelfs/common/direct-reads.h"
#include "common/store/internal.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define BATCH 128 /* descriptors that are open at once */
#define RACE_TRIES 8
#define LANES 4
#define LANES_FROM 32 /* offers */

struct batch {
    const struct cfs_store *store;
    int refs_fd, scratch_fd;
    struct cfs_offer *offers;
    size_t count;
    bool replace; /* also references that are sound */
    struct cfs_reader *reader;
    size_t first[BATCH]; /* the first good offer of the same content */
    int64_t written;     /* when the fresh files were on disk */
    int fds[BATCH];
    struct cfs_content places[BATCH];
};

static struct cfs_text scratch_name(const char *kind, size_t index)
{
    struct cfs_text name;
    (void)snprintf(name.text, sizeof name.text, "%s-%zu", kind, index);
    return name;
}

static int check_offer(const struct cfs_offer *offer, const struct cfs_content *found)
{
    if (found->size == offer->content.size &&
        cfs_digest_equal(&found->digest, &offer->content.digest) &&
        cfs_digest_equal(&found->chunks, &offer->content.chunks))
        return 0;
    return cfs_fail(-EBADMSG, "the bytes offered are not %s", cfs_hex(&offer->content.digest).text);
}

static int write_fresh(struct batch *batch, size_t index)
{
    const struct cfs_offer *offer = &batch->offers[index];
    int fd = batch->fds[index] = openat(batch->scratch_fd, scratch_name("fresh", index).text,
                                        O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0)
        return cfs_fail_errno("cannot make a blob");
    struct cfs_content *found = &batch->places[index];
    CFS_TRY(cfs_direct_reads_prepare(fd));
    CFS_TRY(cfs_object_write(&offer->source, fd, 0, found));
    CFS_TRY(check_offer(offer, found));
    if (ftruncate(fd, (off_t)(found->size + cfs_list_size(found->size))) < 0)
        return cfs_fail_errno("cannot write a blob");
    CFS_TRY(cfs_direct_reads_finish(batch->scratch_fd, scratch_name("fresh", index).text));
    /* Only a start: fsync waits for it and reports its failures. */
    (void)sync_file_range(fd, 0, 0, SYNC_FILE_RANGE_WRITE);
    return 0;
}

static int ignore(void *context, const void *data, size_t size)
{
    (void)context, (void)data, (void)size;
    return 0;
}

/* Whether the view's own reference reads back right, which says nothing of other views. */
static bool holds(const struct batch *batch, const struct cfs_content *content)
{
    struct cfs_content held = {content->digest, content->chunks, content->size};
    struct stat file;
    return fstatat(batch->refs_fd, cfs_hex(&held.digest).text, &file, AT_SYMLINK_NOFOLLOW) == 0 &&
           cfs_reader_check(batch->reader, &held) == 0;
}

/* What the view holds, or offered earlier in the batch, is only hashed. */
static int receive(struct batch *batch, size_t index)
{
    const struct cfs_offer *offers = batch->offers, *offer = &offers[index];
    batch->fds[index] = -1;
    size_t first = 0;
    while (first < index &&
           (offers[first].result < 0 ||
            !cfs_digest_equal(&offers[first].content.digest, &offer->content.digest)))
        first++;
    batch->first[index] = first;
    if (first == index && (batch->replace || !holds(batch, &offer->content)))
        return write_fresh(batch, index);
    struct cfs_content found;
    CFS_TRY(cfs_object_copy(&offer->source, ignore, NULL, &found));
    return check_offer(offer, &found);
}

static int sync_fresh(int fd)
{
    if (fsync(fd) < 0)
        return cfs_fail_errno("cannot sync a blob");
    (void)posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED);
    return 0;
}

/* Links a file of the temporary folder into refs/, if it reads back right. */
static int keep(const struct batch *batch, const char *name, const struct cfs_digest *digest)
{
    struct cfs_content content = {.digest = *digest};
    CFS_TRY(cfs_blob_check(batch->store, batch->scratch_fd, name, &content));
    return cfs_refs_link(batch->scratch_fd, name, batch->refs_fd, cfs_hex(digest).text);
}

/* Gives `held` to the blob in blobs/, putting the fresh file there if there is none. The link pins
 * the inode, so that the one that is checked is the one that is kept. */
static int pin_blob(const struct batch *batch, const char *fresh, const char *held,
                    const struct cfs_digest *digest)
{
    struct cfs_name blob = cfs_blob_name(digest);
    int store_fd = batch->store->fd;
    for (int i = 0; i < RACE_TRIES; i++) {
        int rc = linkat(batch->scratch_fd, fresh, store_fd, blob.text, 0) < 0 ? cfs_errno() : 0;
        if (rc == -ENOENT) {
            if (mkdirat(store_fd, cfs_blob_folder(digest).text, 0700) < 0 && errno != EEXIST)
                return cfs_errno();
        } else if (rc < 0 && rc != -EEXIST) {
            return rc;
        } else if (linkat(store_fd, blob.text, batch->scratch_fd, held, 0) == 0) {
            return 0;
        } else if (errno != ENOENT) {
            return cfs_errno();
        }
    }
    return -EAGAIN;
}

static int publish(struct batch *batch, size_t index)
{
    struct cfs_content *place = &batch->places[index];
    if (!cfs_digest_is_zero(&place->pack) && cfs_packed_check(batch->store, place) == 0 &&
        cfs_refs_point(batch->store, batch->refs_fd, place) == 0)
        return 0;
    struct cfs_text fresh = scratch_name("fresh", index), held = scratch_name("held", index);
    struct cfs_name blob = cfs_blob_name(&place->digest);
    if (pin_blob(batch, fresh.text, held.text, &place->digest) == 0 &&
        keep(batch, held.text, &place->digest) == 0)
        return 0;
    /* The blob is damaged, or has all the links it can: the fresh file takes its place. */
    int rc = keep(batch, fresh.text, &place->digest);
    if (rc < 0)
        return cfs_fail(rc, "cannot store %s: %s", blob.text, strerror(-rc));
    (void)renameat(batch->scratch_fd, fresh.text, batch->store->fd, blob.text);
    return 0;
}

static void adopt_batch(struct batch *batch)
{
    struct cfs_offer *offers = batch->offers;
    bool fresh[BATCH] = {0};
    for (size_t i = 0; i < batch->count; i++)
        offers[i].result = receive(batch, i);
    for (size_t i = 0; i < batch->count; i++) {
        fresh[i] = offers[i].result == 0 && batch->fds[i] >= 0;
        if (fresh[i])
            offers[i].result = sync_fresh(batch->fds[i]);
        cfs_closep(&batch->fds[i]);
    }
    batch->written = cfs_monotonic();
    cfs_packs_find(batch->store, batch->places, batch->count);
    for (size_t i = 0; i < batch->count; i++)
        if (offers[i].result == 0)
            offers[i].result = fresh[i] ? publish(batch, i) : offers[batch->first[i]].result;
}

static void fail_offers(struct cfs_offer *offers, size_t count, int rc)
{
    for (size_t i = 0; i < count; i++)
        offers[i].result = rc;
}

static int64_t adopt_unsynced(const struct cfs_store *store, int refs_fd, struct cfs_offer *offers,
                              size_t count, bool replace)
{
    int64_t writing = 0;
    for (size_t done = 0; done < count; done += BATCH) {
        int64_t start = cfs_monotonic();
        cfs_auto(cfs_tmpdir) scratch = NULL;
        cfs_auto(cfs_reader) reader = NULL;
        int rc = cfs_tmpdir_new(store, &scratch);
        if (rc == 0)
            rc = cfs_reader_new(store, refs_fd, &reader);
        if (rc < 0) {
            fail_offers(offers + done, count - done, rc);
            break;
        }
        struct batch batch = {.store = store,
                              .refs_fd = refs_fd,
                              .scratch_fd = scratch->fd,
                              .replace = replace,
                              .reader = reader,
                              .offers = offers + done,
                              .count = CFS_MIN(count - done, BATCH)};
        adopt_batch(&batch);
        writing += batch.written - start;
    }
    return writing;
}

static void sync_refs(int refs_fd, struct cfs_offer *offers, size_t count)
{
    if (count && fsync(refs_fd) < 0)
        fail_offers(offers, count, cfs_fail_errno("cannot sync refs"));
}

int64_t cfs_blobs_adopt(const struct cfs_store *store, int refs_fd, struct cfs_offer *offers,
                        size_t count)
{
    cfs_autoclose int lock = cfs_refs_lock(refs_fd);
    if (lock < 0) {
        fail_offers(offers, count, lock);
        return 0;
    }
    int64_t writing = adopt_unsynced(store, refs_fd, offers, count, false);
    sync_refs(refs_fd, offers, count);
    return writing;
}

/* The offers that one thread takes. Equal content is always in the same lane. */
struct lane {
    const struct cfs_store *store;
    int refs_fd;
    struct cfs_buf offers;
    size_t answered;
    pthread_t thread;
    bool started;
};

static struct lane *lane_of(struct lane *lanes, const struct cfs_offer *offer)
{
    return &lanes[offer->content.digest.bytes[0] % LANES];
}

static void *run_lane(void *context)
{
    struct lane *lane = context;
    (void)adopt_unsynced(lane->store, lane->refs_fd, (struct cfs_offer *)lane->offers.data,
                         lane->offers.size / sizeof(struct cfs_offer), false);
    return NULL;
}

/* A small file's time goes into waiting for the disk, to sync it and to read it back. */
void cfs_blobs_adopt_quickly(const struct cfs_store *store, int refs_fd, struct cfs_offer *offers,
                             size_t count)
{
    if (count < LANES_FROM) {
        (void)cfs_blobs_adopt(store, refs_fd, offers, count);
        return;
    }
    cfs_autoclose int lock = cfs_refs_lock(refs_fd);
    if (lock < 0) {
        fail_offers(offers, count, lock);
        return;
    }
    struct lane lanes[LANES] = {0};
    for (size_t i = 0; i < count; i++)
        cfs_buf_add(&lane_of(lanes, &offers[i])->offers, &offers[i], sizeof offers[i]);
    for (struct lane *lane = lanes; lane < lanes + LANES; lane++) {
        lane->store = store;
        lane->refs_fd = refs_fd;
        lane->started = pthread_create(&lane->thread, NULL, run_lane, lane) == 0;
    }
    for (struct lane *lane = lanes; lane < lanes + LANES; lane++) {
        if (lane->started)
            (void)pthread_join(lane->thread, NULL);
        else
            (void)run_lane(lane);
    }
    for (size_t i = 0; i < count; i++) {
        struct lane *lane = lane_of(lanes, &offers[i]);
        offers[i].result = ((struct cfs_offer *)lane->offers.data)[lane->answered++].result;
    }
    for (struct lane *lane = lanes; lane < lanes + LANES; lane++)
        cfs_buf_clear(&lane->offers);
    sync_refs(refs_fd, offers, count);
}

void cfs_blobs_replace(const struct cfs_store *store, int refs_fd, struct cfs_offer *offers,
                       size_t count)
{
    (void)adopt_unsynced(store, refs_fd, offers, count, true);
    sync_refs(refs_fd, offers, count);
}

int cfs_blobs_replace_one(const struct cfs_store *store, int refs_fd,
                          const struct cfs_content *content, int fd)
{
    struct cfs_offer offer = {.content = *content, .source = {.fd = fd, .size = content->size}};
    cfs_blobs_replace(store, refs_fd, &offer, 1);
    return offer.result;
}

int cfs_content_export(const struct cfs_store *store, int refs_fd,
                       const struct cfs_content *content)
{
    cfs_autoclose int fd = openat(store->fd, CFS_DIR_TMP, O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
    if (fd < 0)
        return cfs_fail_errno("cannot make a file in %s/tmp", store->path);
    cfs_auto(cfs_reader) reader = NULL;
    CFS_TRY(cfs_reader_new(store, refs_fd, &reader));
    CFS_TRY(cfs_reader_export(reader, content, fd));
    return cfs_steal_fd(&fd);
}

int cfs_blobs_refer(const struct cfs_store *store, int refs_fd, const struct cfs_content *content)
{
    if (content->size == 0)
        return 0;
    cfs_autoclose int lock = cfs_refs_lock(refs_fd);
    CFS_TRY(lock);
    if (cfs_refs_point(store, refs_fd, content) == 0)
        return 0;
    /* The pack may be damaged elsewhere, or have all the links it can. */
    cfs_autoclose int fd = cfs_content_export(store, -1, content);
    return fd < 0 ? fd : cfs_blobs_replace_one(store, refs_fd, content, fd);
}
