/* The bodies of answers. Each holds one block at a time, whatever its size. */
#include "gateway/front/front.h"

#include <poll.h>
#include <stdlib.h>
#include <string.h>

#define DAMAGED_MAX 1024
#define RESERVE (8 * CFS_KIB)
#define DRIP 64 /* cargo wants 10 bytes a second */

static struct front_body *begin(struct front_request *request, int fd, uint64_t size)
{
    struct front_body *body = &request->body;
    front_hold(request, fd);
    free(cfs_steal(body->copy));
    front_scan_free(cfs_steal(body->scan));
    if (!body->packet)
        body->packet = cfs_resize(NULL, 1, sizeof *body->packet);
    body->packet->frame = (struct gateway_frame){.last = true};
    body->offset = body->block_at = body->block_size = 0;
    body->left = size;
    return body;
}

bool front_body_is_json(const struct front_body *body)
{
    const uint8_t *data = body->packet->block;
    size_t at = 0;
    while (at < body->block_size && data[at] && strchr(" \t\r\n", data[at]))
        at++;
    return at < body->block_size && data[at] == '{';
}

void front_body_from_text(struct front_request *request, const char *text)
{
    struct front_body *body = begin(request, -1, strnlen(text, GATEWAY_BLOCK_SIZE));
    body->block_size = body->left;
    memcpy(body->packet->block, text, body->block_size);
}

/* ---- From a copy ---- */

bool front_copy_is_damaged(struct front *front, const char *path)
{
    pthread_mutex_lock(&front->lock);
    bool damaged = cfs_strings_has(&front->damaged, path);
    pthread_mutex_unlock(&front->lock);
    return damaged;
}

static int read_copy(struct front_request *request)
{
    struct front_body *body = &request->body;
    ssize_t got = cfs_pread_all(body->fd, body->packet->block, GATEWAY_BLOCK_SIZE, body->offset);
    body->block_at = body->offset;
    body->block_size = (size_t)CFS_MAX(got, 0);
    if (got > 0)
        return 0;
    /* The tool will try again, and then the registry is asked. */
    struct front *front = request->front;
    pthread_mutex_lock(&front->lock);
    if (front->damaged.count < DAMAGED_MAX)
        cfs_strings_add(&front->damaged, body->copy);
    pthread_mutex_unlock(&front->lock);
    return -EIO;
}

int front_body_from_copy(struct front_request *request, const char *path, int fd, uint64_t size)
{
    begin(request, fd, size)->copy = cfs_strdup(path);
    const struct cfs_match *match = &request->match;
    if (match->class == CFS_ROUTE_ARCHIVE &&
        front_claims_contradict(&request->front->claims, match->url, fd)) {
        /* The pool may have the same bytes, and a registry that gives only a length cannot say so.
         */
        request->want |= GATEWAY_WANT_FRESH;
        return -ESTALE;
    }
    return size ? read_copy(request) : 0;
}

/* ---- From the fetcher ---- */

static enum cfs_outcome next_block(struct front_body *body)
{
    body->block_at += body->block_size;
    body->block_size = gateway_receive_packet(body->fd, body->packet);
    front_scan_add(body->scan, body->packet->block, body->block_size);
    return body->packet->frame.outcome;
}

static void pass_headers(struct front_request *request, char *lines)
{
    for (char *line; (line = strsep(&lines, "\n"));) {
        const char *name = strsep(&line, ":");
        if (line && *line == ' ' && !strchr(line, '\r'))
            front_add_header(request, name, line + 1);
    }
}

/* Takes over the fetcher's socket, which may be an error's code. */
static enum cfs_outcome await_first_block(struct front_request *request, int channel, bool head)
{
    struct front_body *body = begin(request, CFS_MAX(channel, -1), FRONT_SIZE_UNKNOWN);
    if (request->match.class != CFS_ROUTE_ARCHIVE && !request->match.git &&
        json_is_true(json_object_get(request->front->settings.json, "has_copies")))
        body->scan = front_scan_new(&request->front->claims);
    if (request->content.size &&
        gateway_send_blocks(body->fd, request->content.data, request->content.size) == 0)
        gateway_send_end(body->fd);
    enum cfs_outcome outcome = next_block(body);
    struct gateway_frame *frame = &body->packet->frame;
    if (frame->sized)
        body->left = frame->length;
    else if (frame->last && !head)
        body->left = body->block_size;
    request->from_asked = outcome == CFS_SERVED_UPSTREAM && !frame->moved;
    pass_headers(request, frame->lines);
    return outcome;
}

enum cfs_outcome front_body_from_upstream(struct front_request *request)
{
    bool head = front_is_method(request, "HEAD") && !(request->want & GATEWAY_WANT_BODY);
    bool sized = head || front_header(request, "Range") ||
                 json_is_true(json_object_get(request->match.route, "sized"));
    int want = (head ? 0 : GATEWAY_WANT_BODY) | (sized ? GATEWAY_WANT_LENGTH : 0) | request->want |
               (request->content.size ? GATEWAY_WANT_POST : 0);
    int guess = want == GATEWAY_WANT_BODY ? front_ahead_take(request->front, &request->match) : -1;
    enum cfs_outcome outcome = guess < 0 ? CFS_MISSED : await_first_block(request, guess, head);
    /* A guess may have failed a while ago, or only because so many were made at once. */
    if (outcome == CFS_SERVED_UPSTREAM || outcome == CFS_ABSENT)
        return outcome;
    return await_first_block(
        request, gateway_ask_fetch(request->front->fetcher, &request->match, want), head);
}

static bool has_next_block(const struct front_body *body)
{
    return poll(&(struct pollfd){.fd = body->fd, .events = POLLIN}, 1, 0) == 1;
}

/* How much of the `rest` of its block may be sent now. The pace gives only whole pieces, and on a
 * slow link one takes longer than tools wait for a byte. So some bytes are let out meanwhile. */
static size_t sendable(struct front_body *body, size_t rest)
{
    if (body->copy || body->packet->frame.last || body->left <= rest || has_next_block(body))
        return rest;
    int64_t now = cfs_monotonic();
    if (rest <= RESERVE && now - body->sent_at < FRONT_DRIP_MS * CFS_MILLISECOND)
        return 0;
    body->sent_at = now;
    return rest > RESERVE ? rest - RESERVE : CFS_MIN(rest, DRIP);
}

/* The supervisor hears how a download ended before the client has all of it. */
static int read_stream(struct front_request *request)
{
    struct front_body *body = &request->body;
    if (!has_next_block(body))
        return -EAGAIN;
    enum cfs_outcome outcome = next_block(body);
    if (body->packet->frame.last)
        front_report(request, outcome, body->packet->frame.size);
    return outcome == CFS_SERVED_UPSTREAM ? 0 : -EIO;
}

ssize_t front_body_read(struct front_request *request, void *out, size_t size)
{
    struct front_body *body = &request->body;
    while (body->left && body->offset >= body->block_at + body->block_size) {
        if (!body->copy && body->packet->frame.last)
            return body->left == FRONT_SIZE_UNKNOWN ? 0 : -EIO;
        CFS_TRY(body->copy ? read_copy(request) : read_stream(request));
    }
    if (!body->left)
        return 0;
    size_t taken = body->offset - body->block_at;
    size_t ready = sendable(body, body->block_size - taken);
    if (!ready)
        return -EAGAIN;
    size = CFS_MIN(CFS_MIN(size, body->left), ready);
    memcpy(out, body->packet->block + taken, size);
    front_ahead_read(request, out, size);
    body->offset += size;
    if (body->left != FRONT_SIZE_UNKNOWN)
        body->left -= size;
    return (ssize_t)size;
}
