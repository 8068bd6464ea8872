/* Large content is read in segments of a few chunks. While the caller delivers one, workers read
 * and check the next. A segment that is LOADING belongs to the thread that marked it so. */
#include "common/store/stream.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define SEGMENT_CHUNKS CFS_SHA256_LANES
#define SEGMENT_SIZE (SEGMENT_CHUNKS * CFS_CHUNK)
#define SEGMENTS 32
#define AHEAD_MAX 4 /* segments */
#define STREAMS 24
/* In ticks of the clock, which moves a few times for each read: how long a stream that is not read
 * keeps its share of the segments, and how long a finished segment waits for a late read. */
#define ACTIVE_FOR 4096
#define FINISHED_FOR 8
#define WORKERS 2 /* one hashes while the other waits for the disk */

struct cfs_stream {
    struct cfs_content content;
    int fd;
    uint64_t start;
    uint8_t *memory; /* NULL if the stream is closed */
    size_t memory_size;
    const uint8_t *list;
    uint64_t next, run; /* where the last read ended, and how far reads have gone in order */
    uint64_t used;
};

enum segment_state { IDLE, QUEUED, LOADING };

struct segment {
    struct cfs_stream *stream; /* or NULL */
    uint64_t index;
    enum segment_state state;
    unsigned checked; /* a bit for each chunk */
    bool finished;    /* a read has come to its end */
    uint8_t *data;
    uint64_t used;
};

struct cfs_streams {
    pthread_mutex_t mutex;
    pthread_cond_t queued, loaded;
    pthread_t workers[WORKERS];
    size_t worker_count;
    bool stopping;
    uint64_t clock;
    struct cfs_stream streams[STREAMS];
    struct segment segments[SEGMENTS];
};

struct cfs_streams *cfs_streams_new(void)
{
    struct cfs_streams *streams = cfs_alloc(sizeof *streams);
    pthread_mutex_init(&streams->mutex, NULL);
    pthread_cond_init(&streams->queued, NULL);
    pthread_cond_init(&streams->loaded, NULL);
    return streams;
}

static unsigned chunk_bits(size_t from, size_t to)
{
    return (1U << ((to + CFS_CHUNK - 1) / CFS_CHUNK)) - (1U << (from / CFS_CHUNK));
}

/* A bit for each chunk at `data` that has the digest that the list gives it. */
static unsigned sound_chunks(const struct cfs_stream *stream, const uint8_t *data, uint64_t offset,
                             size_t size)
{
    struct cfs_digest found[SEGMENT_CHUNKS];
    size_t count = cfs_chunk_digests(data, size, found);
    const uint8_t *expected = stream->list + offset / CFS_CHUNK * sizeof *found;
    unsigned sound = 0;
    for (size_t i = 0; i < count; i++)
        if (memcmp(&found[i], expected + i * sizeof *found, sizeof *found) == 0)
            sound |= 1U << i;
    return sound;
}

/* Reads and checks the chunks that hold bytes [from, to) of a segment. Called with the mutex. */
static int load(struct cfs_streams *streams, struct segment *segment, size_t from, size_t to)
{
    const struct cfs_stream *stream = segment->stream;
    uint64_t base = segment->index * SEGMENT_SIZE;
    from -= from % CFS_CHUNK;
    to = CFS_MIN((to + CFS_CHUNK - 1) / CFS_CHUNK * CFS_CHUNK, stream->content.size - base);
    unsigned checked = segment->checked & ~chunk_bits(from, to);
    segment->state = LOADING;
    pthread_mutex_unlock(&streams->mutex);

    int rc =
        cfs_read_shared(stream->fd, segment->data + from, to - from, stream->start + base + from);
    if (rc == 0)
        checked |= sound_chunks(stream, segment->data + from, base + from, to - from)
                   << (from / CFS_CHUNK);

    pthread_mutex_lock(&streams->mutex);
    segment->checked = checked;
    segment->state = IDLE;
    pthread_cond_broadcast(&streams->loaded);
    return rc;
}

static void *work(void *argument)
{
    struct cfs_streams *streams = argument;
    pthread_mutex_lock(&streams->mutex);
    while (!streams->stopping) {
        struct segment *first = NULL;
        for (struct segment *at = streams->segments; at < streams->segments + SEGMENTS; at++)
            if (at->state == QUEUED && (!first || at->used < first->used))
                first = at;
        /* A chunk that fails stays unchecked, and is tried again by the read that needs it. */
        if (first)
            (void)load(streams, first, 0, SEGMENT_SIZE);
        else
            pthread_cond_wait(&streams->queued, &streams->mutex);
    }
    pthread_mutex_unlock(&streams->mutex);
    return NULL;
}

/* Without workers, the reads load the queued segments themselves. */
static void start_workers(struct cfs_streams *streams)
{
    while (streams->worker_count < WORKERS &&
           cfs_start_worker(&streams->workers[streams->worker_count], work, streams))
        streams->worker_count++;
}

/* A direct read pins each page and hands it to the disk, which one huge page makes cheap. */
static uint8_t *map_segment(void)
{
    uint8_t *data = cfs_map(SEGMENT_SIZE);
    if (data)
        (void)madvise(data, SEGMENT_SIZE, MADV_HUGEPAGE);
    return data;
}

/* The lowest is reused first. Reusing what was read to its end keeps a lone reader's memory small,
 * and leaves what was read ahead for another reader in place until that reader comes for it. */
static uint64_t worth(const struct cfs_streams *streams, const struct segment *segment)
{
    if (!segment->data)
        return 1;
    bool stale = segment->finished && segment->used + FINISHED_FOR < streams->clock;
    return stale || !segment->stream ? 0 : 1 + segment->used;
}

/* Finds a segment, or makes it, in the state `fresh`, out of the one that is worth least. */
static struct segment *get_segment(struct cfs_streams *streams, struct cfs_stream *stream,
                                   uint64_t index, enum segment_state fresh)
{
    struct segment *oldest = NULL;
    for (struct segment *at = streams->segments; at < streams->segments + SEGMENTS; at++) {
        if (at->stream == stream && at->index == index) {
            at->used = ++streams->clock;
            return at;
        }
        if (at->state != LOADING && (!oldest || worth(streams, at) < worth(streams, oldest)))
            oldest = at;
    }
    uint8_t *data = oldest && oldest->data ? oldest->data : map_segment();
    if (!oldest || !data)
        return NULL;
    *oldest = (struct segment){
        .stream = stream, .index = index, .state = fresh, .data = data, .used = ++streams->clock};
    if (fresh == QUEUED)
        pthread_cond_signal(&streams->queued);
    return oldest;
}

/* How many segments a stream may have ahead of its reader, if every stream in use is to fit. */
static uint64_t fair_share(const struct cfs_streams *streams)
{
    size_t active = 0;
    for (const struct cfs_stream *at = streams->streams; at < streams->streams + STREAMS; at++)
        active +=
            at->memory && at->next < at->content.size && at->used + ACTIVE_FOR > streams->clock;
    return CFS_MIN(AHEAD_MAX, (SEGMENTS - WORKERS) / CFS_MAX(active, 1) - 1);
}

static void read_ahead(struct cfs_streams *streams, struct cfs_stream *stream, uint64_t index)
{
    uint64_t last = (stream->content.size - 1) / SEGMENT_SIZE;
    last = CFS_MIN(last, index + CFS_MIN(fair_share(streams), 1 + stream->run / SEGMENT_SIZE));
    if (last > index && streams->worker_count == 0)
        start_workers(streams);
    while (index < last)
        (void)get_segment(streams, stream, ++index, QUEUED);
}

/* The kernel's own read-ahead arrives a little out of order, so near enough counts. */
static bool follows_on(struct cfs_stream *stream, uint64_t offset, size_t size)
{
    bool near = offset + SEGMENT_SIZE >= stream->next && offset <= stream->next + SEGMENT_SIZE;
    stream->run = near ? stream->run + size : 0;
    stream->next = offset + size;
    return stream->run >= CFS_CHUNK;
}

static int fill(struct cfs_streams *streams, struct segment *segment, size_t from, size_t to,
                bool in_order)
{
    while (segment->state == LOADING)
        pthread_cond_wait(&streams->loaded, &streams->mutex);
    unsigned needed = chunk_bits(from, to);
    if ((segment->checked & needed) == needed)
        return 0;
    if (in_order && load(streams, segment, from, SEGMENT_SIZE) == 0)
        return (segment->checked & needed) == needed ? 0 : -EIO;
    CFS_TRY(load(streams, segment, from, to));
    return (segment->checked & needed) == needed ? 0 : -EIO;
}

ssize_t cfs_stream_peek(struct cfs_streams *streams, struct cfs_stream *stream, uint64_t offset,
                        size_t size, const uint8_t **out)
{
    size_t from = offset % SEGMENT_SIZE;
    size = CFS_MIN(size, SEGMENT_SIZE - from);
    bool in_order = follows_on(stream, offset, size);
    pthread_mutex_lock(&streams->mutex);
    stream->used = ++streams->clock;
    struct segment *segment = get_segment(streams, stream, offset / SEGMENT_SIZE, IDLE);
    int rc = -ENOMEM;
    if (segment) {
        if (segment->state == QUEUED)
            segment->state = IDLE;
        if (in_order)
            read_ahead(streams, stream, segment->index);
        rc = fill(streams, segment, from, from + size, in_order);
        segment->finished = from + size == SEGMENT_SIZE || offset + size == stream->content.size;
        *out = segment->data + from;
    }
    pthread_mutex_unlock(&streams->mutex);
    return rc < 0 ? rc : (ssize_t)size;
}

struct cfs_stream *cfs_stream_find(struct cfs_streams *streams, const struct cfs_content *content)
{
    for (struct cfs_stream *at = streams->streams; at < streams->streams + STREAMS; at++)
        if (at->memory && memcmp(&at->content, content, sizeof *content) == 0)
            return at;
    return NULL;
}

static void close_stream(struct cfs_streams *streams, struct cfs_stream *stream)
{
    if (!stream->memory)
        return;
    pthread_mutex_lock(&streams->mutex);
    for (struct segment *at = streams->segments; at < streams->segments + SEGMENTS; at++) {
        if (at->stream != stream)
            continue;
        while (at->state == LOADING)
            pthread_cond_wait(&streams->loaded, &streams->mutex);
        *at = (struct segment){.data = at->data};
    }
    pthread_mutex_unlock(&streams->mutex);
    cfs_closep(&stream->fd);
    cfs_unmap(stream->memory, stream->memory_size);
    *stream = (struct cfs_stream){0};
}

static int load_list(struct cfs_stream *stream)
{
    uint64_t at = stream->start + stream->content.size;
    uint64_t size = cfs_list_size(stream->content.size);
    struct stat file;
    if (fstat(stream->fd, &file) < 0)
        return cfs_errno();
    if (stream->start % CFS_ALIGN || at + size > (uint64_t)file.st_size)
        return -EIO;
    size_t skip = at % CFS_ALIGN;
    stream->memory_size = cfs_align_up(skip + size);
    stream->memory = cfs_map(stream->memory_size);
    if (!stream->memory)
        return -ENOMEM;
    CFS_TRY(cfs_read_shared(stream->fd, stream->memory, skip + size, at - skip));
    stream->list = stream->memory + skip;
    struct cfs_digest digest = cfs_sha256(stream->list, size);
    return cfs_digest_equal(&digest, &stream->content.chunks) ? 0 : -EIO;
}

int cfs_stream_open(struct cfs_streams *streams, const struct cfs_content *content, int fd,
                    uint64_t start, struct cfs_stream **out)
{
    struct cfs_stream opened = {.content = *content, .fd = fd, .start = start};
    int rc = load_list(&opened);
    if (rc < 0) {
        cfs_unmap(opened.memory, opened.memory_size);
        cfs_closep(&opened.fd);
        return rc;
    }
    struct cfs_stream *oldest = streams->streams;
    for (struct cfs_stream *at = streams->streams; at < streams->streams + STREAMS; at++)
        if (at->used < oldest->used)
            oldest = at;
    close_stream(streams, oldest);
    *oldest = opened;
    *out = oldest;
    return 0;
}

void cfs_streams_free(struct cfs_streams *streams)
{
    if (!streams)
        return;
    pthread_mutex_lock(&streams->mutex);
    streams->stopping = true;
    pthread_cond_broadcast(&streams->queued);
    pthread_mutex_unlock(&streams->mutex);
    for (size_t i = 0; i < streams->worker_count; i++)
        pthread_join(streams->workers[i], NULL);
    for (size_t i = 0; i < STREAMS; i++)
        close_stream(streams, &streams->streams[i]);
    for (size_t i = 0; i < SEGMENTS; i++)
        cfs_unmap(streams->segments[i].data, SEGMENT_SIZE);
    pthread_cond_destroy(&streams->queued);
    pthread_cond_destroy(&streams->loaded);
    pthread_mutex_destroy(&streams->mutex);
    free(streams);
}
