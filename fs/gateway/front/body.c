/* The bodies of answers. Each holds one block at a time, whatever its size. One that cannot go on
 * ends the connection short of its length or its last chunk, which every client takes for an error.
 */
#include "gateway/front/front.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define DAMAGED_MAX 1024

static bool starts_as_json(const uint8_t *data, size_t size)
{
    size_t at = 0;
    while (at < size && data[at] && strchr(" \t\r\n", data[at]))
        at++;
    return at < size && data[at] == '{';
}

/* ---- From a copy ---- */

struct copy {
    struct front *front;
    char *path;
    int fd;
};

bool front_copy_is_damaged(struct front *front, const char *path)
{
    pthread_mutex_lock(&front->lock);
    bool damaged = cfs_strings_has(&front->damaged, path);
    pthread_mutex_unlock(&front->lock);
    return damaged;
}

static ssize_t read_copy(void *context, uint64_t offset, char *out, size_t size)
{
    struct copy *copy = context;
    ssize_t got = cfs_pread_all(copy->fd, out, size, offset);
    if (got > 0)
        return got;
    /* The tool will try again, and then the registry is asked. */
    pthread_mutex_lock(&copy->front->lock);
    if (copy->front->damaged.count < DAMAGED_MAX)
        cfs_strings_add(&copy->front->damaged, copy->path);
    pthread_mutex_unlock(&copy->front->lock);
    return MHD_CONTENT_READER_END_WITH_ERROR;
}

static void free_copy(void *context)
{
    struct copy *copy = context;
    close(copy->fd);
    free(copy->path);
    free(copy);
}

int front_body_from_copy(struct front_request *request, const char *path, int fd, uint64_t size,
                         struct front_body *out)
{
    struct copy *copy = cfs_alloc(sizeof *copy);
    *copy = (struct copy){request->front, cfs_strdup(path), fd};
    uint8_t start[256];
    ssize_t got = size ? read_copy(copy, 0, (char *)start, sizeof start) : 0;
    out->response = got < 0 ? NULL
                            : MHD_create_response_from_callback(size, GATEWAY_BLOCK_SIZE, read_copy,
                                                                copy, free_copy);
    if (!out->response) {
        free_copy(copy);
        return -EIO;
    }
    out->json = starts_as_json(start, (size_t)got);
    return 0;
}

/* ---- From the fetcher ---- */

struct stream {
    const struct front_request *request;
    int channel;
    size_t size, taken; /* of the block */
    struct gateway_packet packet;
};

static enum cfs_outcome next_block(struct stream *stream)
{
    stream->size = gateway_receive_packet(stream->channel, &stream->packet);
    stream->taken = 0;
    return stream->packet.frame.outcome;
}

static ssize_t read_stream(void *context, uint64_t offset, char *out, size_t size)
{
    (void)offset;
    struct stream *stream = context;
    const struct gateway_frame *frame = &stream->packet.frame;
    while (stream->taken == stream->size) {
        if (frame->last)
            return MHD_CONTENT_READER_END_OF_STREAM;
        /* The supervisor hears of a package before the client has all of it. */
        enum cfs_outcome outcome = next_block(stream);
        if (frame->last)
            front_report(stream->request, outcome, frame->size);
        if (outcome != CFS_SERVED_UPSTREAM)
            return MHD_CONTENT_READER_END_WITH_ERROR;
    }
    size = CFS_MIN(size, stream->size - stream->taken);
    memcpy(out, stream->packet.block + stream->taken, size);
    stream->taken += size;
    return (ssize_t)size;
}

static void free_stream(void *context)
{
    struct stream *stream = context;
    cfs_closep(&stream->channel);
    free(stream);
}

enum cfs_outcome front_body_from_upstream(struct front_request *request, struct front_body *out)
{
    bool head = strcmp(request->method, MHD_HTTP_METHOD_HEAD) == 0;
    struct stream *stream = cfs_alloc(sizeof *stream);
    stream->request = request;
    stream->channel = gateway_ask_fetch(request->front->fetcher, &request->match,
                                        head ? GATEWAY_WANT_OUTCOME : GATEWAY_WANT_BODY);
    enum cfs_outcome outcome = next_block(stream);
    bool whole = stream->packet.frame.last;
    if (outcome == CFS_SERVED_UPSTREAM && !whole && !request->chunks)
        outcome = CFS_REFUSED_PROTOCOL;

    /* The registry's own Content-Length is never used: whether a caching registry gives one can
     * tell whether it had the file. */
    if (outcome == CFS_SERVED_UPSTREAM) {
        out->json = head || starts_as_json(stream->packet.block, stream->size);
        out->response =
            MHD_create_response_from_callback(whole && !head ? stream->size : MHD_SIZE_UNKNOWN,
                                              GATEWAY_BLOCK_SIZE, read_stream, stream, free_stream);
        outcome = out->response ? outcome : CFS_FAILED_GATEWAY;
    }
    /* Given no length, the library would send a last chunk even after a HEAD, and the client would
     * take that for the start of its next answer. This has it end the connection instead. */
    if (outcome == CFS_SERVED_UPSTREAM && head)
        MHD_set_response_options(out->response, MHD_RF_HTTP_VERSION_1_0_ONLY, MHD_RO_END);
    if (outcome != CFS_SERVED_UPSTREAM)
        free_stream(stream);
    else if (whole && !head)
        front_report(request, outcome, stream->size);
    else if (!head)
        front_report_begun(request, stream->size);
    return outcome;
}
