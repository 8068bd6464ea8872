/* Telling the kernel what to drop from its caches. */
#include "internal.h"

#include <limits.h>
#include <string.h>
#include <unistd.h>

struct notices {
    const struct server *server;
    struct cfs_buf list;
};

void server_notice_add(void *list, uint64_t dir, const char *name, uint64_t node)
{
    cfs_buf_u64(list, dir);
    cfs_buf_u64(list, node);
    cfs_buf_add(list, name, strlen(name) + 1);
}

enum pass { ATTRIBUTES, PAGES, NAMES };

static void send_pass(const struct notices *notices, enum pass pass)
{
    struct fuse_session *session = notices->server->session;
    for (struct cfs_cursor cursor = {notices->list.data, notices->list.size, false}; cursor.left;) {
        uint64_t dir = cfs_take_u64(&cursor);
        uint64_t node = cfs_take_u64(&cursor);
        const char *name = (const char *)cursor.data;
        (void)cfs_take(&cursor, strlen(name) + 1);
        if (pass != NAMES && node) {
            (void)fuse_lowlevel_notify_inval_inode(session, node, pass == PAGES ? 0 : -1, 0);
        } else if (pass == NAMES && dir) {
            (void)fuse_lowlevel_notify_inval_entry(session, dir, name, strlen(name));
            (void)fuse_lowlevel_notify_inval_inode(session, dir, 0, 0);
        }
    }
}

/* Dropping a page or a name waits, unkillably, for any request that is using it. So attributes go
 * first: that waits for nothing, and stops every new open. And this thread keeps no descriptor but
 * the kernel's, so that if the server is killed meanwhile, its keeper still sees it go and starts
 * the one that will answer that request. */
static void *send_all(void *context)
{
    const struct notices *notices = context;
    unsigned kernel = (unsigned)notices->server->setup->fuse_fd;
    if (close_range(kernel + 1, UINT_MAX, CLOSE_RANGE_UNSHARE) == 0)
        (void)close_range(STDERR_FILENO + 1, kernel - 1, 0);
    for (enum pass pass = ATTRIBUTES; pass <= NAMES; pass++)
        send_pass(notices, pass);
    return NULL;
}

int server_notices_send(const struct server *server, struct cfs_buf *list)
{
    struct notices notices = {server, *list};
    int rc = 0;
    pthread_t thread;
    if (list->size && (errno = pthread_create(&thread, NULL, send_all, &notices)))
        rc = cfs_fail_errno("cannot tell the kernel");
    else if (list->size)
        (void)pthread_join(thread, NULL);
    cfs_buf_clear(list);
    return rc;
}

int server_reload_revocations(struct server *server)
{
    struct cfs_buf notices = {0};
    int rc = cfs_view_reload_revocations(server->view, server_notice_add, &notices);
    CFS_TRY(server_notices_send(server, &notices));
    return rc;
}
