/* Reading what prefetch sends after CFS_CONTROL_GIVE, and handing it to the view. */
#include "internal.h"

#include <poll.h>
#include <string.h>
#include <unistd.h>

struct delivery {
    struct server *server;
    int fd;
    bool ended;
    uint64_t left; /* of the present file's bytes */
    uint8_t packet[CFS_PREFETCHED_PACKET_MAX];
};

/* Gives 0 at the end. A sender that is suspended must not keep the view from being unmounted. */
static size_t read_packet(struct delivery *delivery)
{
    struct pollfd sender = {delivery->fd, POLLIN};
    ssize_t size = 0;
    if (!delivery->ended && TEMP_FAILURE_RETRY(poll(&sender, 1, CFS_PREFETCHED_WITHIN_MS)) > 0)
        size = read(delivery->fd, delivery->packet, sizeof delivery->packet);
    delivery->ended = size <= 0;
    return delivery->ended ? 0 : (size_t)size;
}

static ssize_t read_piece(void *context, const void **data)
{
    struct delivery *delivery = context;
    size_t size = read_packet(delivery);
    if (size == 0 || size > delivery->left)
        return -EPIPE;
    delivery->left -= size;
    *data = delivery->packet;
    return (ssize_t)size;
}

/* The kernel keeps even a missing name for ever, so it is told at once, in case this server dies.
 * In a new mount it knows of almost nothing, and so need not be told. */
static void tell_kernel(void *context, uint64_t dir, const char *name, uint64_t node)
{
    struct server *server = ((struct delivery *)context)->server;
    (void)pthread_mutex_lock(&server->turn);
    bool known = server_may_know(server, dir) || (node && server_may_know(server, node));
    /* No FORGET will come for a replaced file that the kernel never had. */
    if (node)
        server_forget(server, node, 0);
    (void)pthread_mutex_unlock(&server->turn);
    if (!known)
        return;
    struct cfs_buf notices = {0};
    cfs_changes_add(&notices, dir, name, node);
    (void)server_notices_send(server, &notices);
}

static const char *take_text(struct cfs_cursor *cursor)
{
    return (const char *)cfs_take(cursor, strnlen((const char *)cursor->data, cursor->left) + 1);
}

/* `size` bytes of `packet` are a file's header. */
static int take_file(struct delivery *delivery, size_t size)
{
    cfs_autofree uint8_t *header = cfs_memdup(delivery->packet, size);
    struct cfs_cursor cursor = {header, size, false};
    struct cfs_prefetched_file prefetched = {
        .read = read_piece, .changed = tell_kernel, .context = delivery};
    delivery->left = prefetched.size = cfs_take_u64(&cursor);
    prefetched.replace = cfs_take_u8(&cursor);
    prefetched.path = take_text(&cursor);
    prefetched.link = take_text(&cursor);
    prefetched.purl = take_text(&cursor);
    if (cursor.bad)
        return cfs_fail(-EBADMSG, "the server cannot read what prefetch sent");
    int rc = cfs_view_take_prefetched(delivery->server->view, &prefetched);
    for (const void *unused = NULL; delivery->left && read_piece(delivery, &unused) > 0;)
        continue;
    return rc < 0 ? cfs_fail(rc, "cannot write %.*s/: %s", (int)strcspn(prefetched.path, "/"),
                             prefetched.path, strerror(-rc))
                  : 0;
}

/* One file's failure, such as a folder of the agent's in its way, does not cost the others. */
int server_take_prefetched(struct server *server, int fd)
{
    cfs_autofree struct delivery *delivery = cfs_alloc(sizeof *delivery);
    delivery->server = server;
    delivery->fd = fd;
    cfs_autofree char *reason = NULL;
    int failure = 0;
    for (size_t size; (size = read_packet(delivery));) {
        int rc = take_file(delivery, size);
        if (rc < 0 && !failure) {
            failure = rc;
            reason = cfs_strdup(cfs_error());
        }
    }
    tell_kernel(delivery, CFS_ROOT, CFS_PREFETCHED_UNFINISHED, 0);
    return failure ? cfs_fail(failure, "%s", reason) : 0;
}
