/* Counting the kernel's references to nodes. With no open or release to go by, FORGET is the only
 * sign that an unlinked file is closed.
 *
 * A restarted server starts from no counts. That is safe, because the kernel forgets a node all at
 * once, when it drops the inode. */
#include "internal.h"

#include <sys/socket.h>

void server_told(struct server *server, uint64_t node)
{
    struct known *known = cfs_table_add(&server->known, &node);
    known->count++;
}

bool server_may_know(struct server *server, uint64_t node)
{
    return node == CFS_ROOT || server->setup->options.mode == CFS_VIEW_RESUME ||
           cfs_table_find(&server->known, &node);
}

/* Only a process that uses the mount can safely fill the kernel's caches. If the keeper is behind
 * with such requests, this one is dropped. */
static void ask_lister(const struct server *server, enum cfs_lister_work work, struct cfs_buf *path)
{
    cfs_buf_u8(path, work);
    (void)send(server->setup->lister_fd, path->data, path->size, MSG_DONTWAIT | MSG_NOSIGNAL);
}

void server_looked_up(struct server *server, uint64_t dir)
{
    struct known *known = cfs_table_add(&server->known, &dir);
    if (known->ask_at == UINT32_MAX || ++known->lookups < CFS_MAX(known->ask_at, 2))
        return;
    cfs_autobuf struct cfs_buf path = {0};
    int64_t more = cfs_view_list_ahead(server->view, dir, known->lookups, &path);
    known->ask_at = more > 0 ? known->lookups + (uint32_t)more : UINT32_MAX;
    if (more == 0)
        ask_lister(server, CFS_LISTER_NAMES, &path);
}

void server_began_reading(struct server *server, uint64_t node)
{
    cfs_autobuf struct cfs_buf path = {0};
    if (cfs_view_read_ahead(server->view, node, &path))
        ask_lister(server, CFS_LISTER_FILES, &path);
}

void server_forget(struct server *server, uint64_t node, uint64_t count)
{
    struct known *known = cfs_table_find(&server->known, &node);
    if (known && known->count > count) {
        known->count -= count;
        return;
    }
    cfs_table_remove(&server->known, &node);
    cfs_view_forget(server->view, node);
}
