/* Keeping a slow request from holding up the others.
 *
 * The request thread tries every request itself. One that turns out to need a slow step, before it
 * has changed anything, is started again on a thread of its own.
 *
 * Whichever thread answers holds the turn from the start of the request until the kernel has the
 * answer, and gives it up only during a slow step. So when a server is killed, only the last change
 * can have been made and not answered, and that is the one whose answer the journal keeps. */
#include "internal.h"

#include <linux/fuse.h>
#include <stdlib.h>

/* What this thread is answering. `server` is NULL on a thread that answers no request. */
static _Thread_local struct answering {
    struct server *server;
    struct cfs_caller caller;
    bool may_wait, refused, put_off;
} answering;

struct slow_request {
    struct server *server;
    size_t slot;
    struct fuse_in_header *request;
};

const struct cfs_caller *server_caller(void)
{
    return &answering.caller;
}

bool server_puts_off(int64_t error)
{
    answering.put_off = answering.refused && error == -EWOULDBLOCK;
    return answering.put_off;
}

static bool begin_slow_step(void)
{
    answering.refused = answering.server && !answering.may_wait;
    if (answering.server && answering.may_wait)
        (void)pthread_mutex_unlock(&answering.server->turn);
    return !answering.refused;
}

static void end_slow_step(void)
{
    if (answering.may_wait)
        (void)pthread_mutex_lock(&answering.server->turn);
}

const struct cfs_slow_hooks server_slow_hooks = {begin_slow_step, end_slow_step};

/* Needs the turn. Gives false if the request is put off. */
static bool answer(struct server *server, struct fuse_in_header *request, bool may_wait)
{
    answering = (struct answering){server, server_caller_of(request), may_wait};
    fuse_session_process_buf(server->session,
                             &(struct fuse_buf){.size = request->len, .mem = request});
    if (!answering.put_off)
        atomic_fetch_add_explicit(&server->setup->memory->answered, 1, memory_order_relaxed);
    return !answering.put_off;
}

static void note_in_flight(struct server *server, size_t index, uint64_t request)
{
    atomic_store_explicit(&server->setup->memory->in_flight[index], request, memory_order_relaxed);
}

static void *answer_slowly(void *context)
{
    struct slow_request *slow = context;
    struct server *server = slow->server;
    (void)pthread_mutex_lock(&server->turn);
    (void)answer(server, slow->request, true);
    note_in_flight(server, 1 + slow->slot, 0);
    server->slow_slots[slow->slot] = false;
    free(slow->request);
    free(slow);
    (void)pthread_cond_broadcast(&server->slow_ended);
    (void)pthread_mutex_unlock(&server->turn);
    return NULL;
}

/* Needs the turn. With every slot taken, the request thread waits, and so does the whole view. */
static size_t take_slot(struct server *server)
{
    for (;; (void)pthread_cond_wait(&server->slow_ended, &server->turn)) {
        for (size_t slot = 0; slot < CFS_SLOW_REQUESTS_MAX; slot++) {
            if (!server->slow_slots[slot]) {
                server->slow_slots[slot] = true;
                return slot;
            }
        }
    }
}

void server_dispatch(struct server *server, struct fuse_in_header *request)
{
    struct slow_request *slow = NULL;
    note_in_flight(server, 0, request->unique);
    (void)pthread_mutex_lock(&server->turn);
    if (!answer(server, request, false)) {
        slow = cfs_alloc(sizeof *slow);
        *slow = (struct slow_request){server, take_slot(server), cfs_memdup(request, request->len)};
        note_in_flight(server, 1 + slow->slot, request->unique);
    }
    note_in_flight(server, 0, 0);
    (void)pthread_mutex_unlock(&server->turn);

    pthread_t thread;
    if (slow && pthread_create(&thread, NULL, answer_slowly, slow) == 0)
        (void)pthread_detach(thread);
    else if (slow)
        (void)answer_slowly(slow);
}

void server_wait_for_slow(struct server *server)
{
    (void)pthread_mutex_lock(&server->turn);
    for (size_t slot = 0; slot < CFS_SLOW_REQUESTS_MAX; slot++)
        while (server->slow_slots[slot])
            (void)pthread_cond_wait(&server->slow_ended, &server->turn);
    (void)pthread_mutex_unlock(&server->turn);
}
