/* Counting the kernel's references to nodes. With no open or release to go by, FORGET is the only
 * sign that an unlinked file is closed.
 *
 * A restarted server starts from no counts. That is safe, because the kernel forgets a node all at
 * once, when it drops the inode. */
#include "internal.h"

#include <stdlib.h>

#define uthash_fatal(message) abort()
#include <uthash.h>

struct known {
    uint64_t node, count;
    UT_hash_handle hh;
};

static struct known *find(struct server *server, uint64_t node)
{
    struct known *known = NULL;
    HASH_FIND(hh, server->known, &node, sizeof node, known);
    return known;
}

void server_told(struct server *server, uint64_t node)
{
    struct known *known = find(server, node);
    if (!known) {
        known = cfs_alloc(sizeof *known);
        known->node = node;
        HASH_ADD(hh, server->known, node, sizeof known->node, known);
    }
    known->count++;
}

void server_forget(struct server *server, uint64_t node, uint64_t count)
{
    struct known *known = find(server, node);
    if (known && known->count > count) {
        known->count -= count;
        return;
    }
    if (known) {
        HASH_DELETE(hh, server->known, known);
        free(known);
    }
    cfs_view_forget(server->view, node);
}
