/* Telling the kernel what to drop from its caches. */
#include "internal.h"

#include <limits.h>
#include <linux/fuse.h>
#include <semaphore.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#define LOCKED_PAGE_WAIT (20 * CFS_MILLISECOND)

struct notices {
    const struct server *server;
    struct cfs_buf list;
};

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

/* Dropping a page or a name waits, unkillably, for any request that is using it. So a thread that
 * does it keeps no descriptor but the kernel's. If the server is killed meanwhile, its keeper then
 * still sees it go, and starts the one that will answer that request. */
static void keep_only_the_kernel(const struct server *server)
{
    unsigned kernel = (unsigned)server->setup->fuse_fd;
    if (close_range(kernel + 1, UINT_MAX, CLOSE_RANGE_UNSHARE) == 0)
        (void)close_range(STDERR_FILENO + 1, kernel - 1, 0);
}

/* Attributes go first: that waits for nothing, and stops every new open. */
static void *send_all(void *context)
{
    const struct notices *notices = context;
    keep_only_the_kernel(notices->server);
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

struct pages {
    const struct server *server;
    uint64_t node;
    off_t offset, size;
    sem_t *begun;
};

/* It may outlast the session, so it writes the notice itself. It does so past the C library, as
 * ThreadSanitizer would not know that its descriptors are its own. */
static void *drop_pages(void *context)
{
    const struct pages *pages = context;
    struct {
        struct fuse_out_header header;
        struct fuse_notify_inval_inode_out range;
    } notice = {{sizeof notice, FUSE_NOTIFY_INVAL_INODE},
                {pages->node, pages->offset, pages->size}};
    int kernel = pages->server->setup->fuse_fd;
    keep_only_the_kernel(pages->server);
    (void)sem_post(pages->begun);
    (void)syscall(SYS_write, kernel, &notice, sizeof notice);
    return NULL;
}

/* Some kernels keep the bytes of a failed write in their pages. Those must go before the writer
 * hears of the failure. But the kernel may hold the last page locked until then, which the server
 * cannot see; no one can read that page meanwhile. So the wait is short. */
void server_drop_pages(const struct server *server, uint64_t node, off_t offset, size_t size)
{
    sem_t begun;
    (void)sem_init(&begun, 0, 0);
    struct pages pages = {server, node, offset, (off_t)size, &begun};
    pthread_t thread;
    if (pthread_create(&thread, NULL, drop_pages, &pages) != 0)
        return;
    (void)TEMP_FAILURE_RETRY(sem_wait(&begun));
    int64_t until = cfs_now() + LOCKED_PAGE_WAIT;
    if (pthread_timedjoin_np(thread, NULL,
                             &(struct timespec){until / CFS_SECOND, until % CFS_SECOND}))
        (void)pthread_detach(thread);
}

int server_reload_revocations(struct server *server)
{
    struct cfs_buf notices = {0};
    int rc = cfs_view_reload_revocations(server->view, &notices);
    CFS_TRY(server_notices_send(server, &notices));
    return rc;
}
