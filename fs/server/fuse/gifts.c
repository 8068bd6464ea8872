/* Reading what prefetch sends after CFS_CONTROL_GIVE, and handing it to the view. */
#include "internal.h"

#include <string.h>
#include <unistd.h>

struct delivery {
    int fd;
    uint64_t left; /* of the present file's bytes */
    struct cfs_buf notices;
    uint8_t piece[CFS_GIFT_PACKET_MAX];
};

static ssize_t read_piece(void *context, const void **data)
{
    struct delivery *delivery = context;
    ssize_t size = TEMP_FAILURE_RETRY(read(delivery->fd, delivery->piece, sizeof delivery->piece));
    if (size <= 0 || (uint64_t)size > delivery->left)
        return -EPIPE;
    delivery->left -= (uint64_t)size;
    *data = delivery->piece;
    return size;
}

static void add_notice(void *context, uint64_t dir, const char *name, uint64_t node)
{
    server_notice_add(&((struct delivery *)context)->notices, dir, name, node);
}

static const char *take_text(struct cfs_cursor *cursor)
{
    return (const char *)cfs_take(cursor, strnlen((const char *)cursor->data, cursor->left) + 1);
}

/* `size` bytes of `piece` are a file's header. */
static int take_file(struct server *server, struct delivery *delivery, size_t size)
{
    cfs_autofree uint8_t *header = cfs_memdup(delivery->piece, size);
    struct cfs_cursor cursor = {header, size, false};
    struct cfs_gift gift = {.read = read_piece, .changed = add_notice, .context = delivery};
    delivery->left = gift.size = cfs_take_u64(&cursor);
    gift.replace = cfs_take_u8(&cursor);
    gift.path = take_text(&cursor);
    gift.link = take_text(&cursor);
    gift.purl = take_text(&cursor);
    if (cursor.bad)
        return cfs_fail(-EBADMSG, "the server cannot read what prefetch sent");
    int rc = cfs_view_take_gift(server->view, &gift);
    for (const void *unused = NULL; delivery->left && read_piece(delivery, &unused) > 0;)
        continue;
    return rc < 0 ? cfs_fail(rc, "cannot write %.*s/: %s", (int)strcspn(gift.path, "/"), gift.path,
                             strerror(-rc))
                  : 0;
}

/* One file's failure, such as a folder of the agent's in its way, does not cost the others. */
int server_take_gifts(struct server *server, int fd)
{
    cfs_autofree struct delivery *delivery = cfs_alloc(sizeof *delivery);
    delivery->fd = fd;
    cfs_autofree char *reason = NULL;
    int failure = 0;
    for (ssize_t size;
         (size = TEMP_FAILURE_RETRY(read(fd, delivery->piece, sizeof delivery->piece))) > 0;) {
        int rc = take_file(server, delivery, (size_t)size);
        if (rc < 0 && !failure) {
            failure = rc;
            reason = cfs_strdup(cfs_error());
        }
    }
    CFS_TRY(server_notices_send(server, &delivery->notices));
    return failure ? cfs_fail(failure, "%s", reason) : 0;
}
