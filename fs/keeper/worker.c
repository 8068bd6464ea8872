/* Deduplicating beside the keeper's own thread, which must stay free to replace a server that dies.
 * Work that a dead server asked for is finished, at its usual pace, and its answer goes nowhere. */
#include "internal.h"

#include <pthread.h>
#include <sys/eventfd.h>

struct keeper_worker {
    const struct cfs_store *store;
    int refs_fd, server_fd, done_fd;
    bool paced;
    pthread_t thread;
};

static void *work(void *context)
{
    const struct keeper_worker *worker = context;
    /* After a malformed message, the server is heard no more. */
    if (keeper_answer(worker->store, worker->refs_fd, worker->server_fd, worker->paced) == 0)
        (void)shutdown(worker->server_fd, SHUT_RDWR);
    (void)eventfd_write(worker->done_fd, 1);
    return NULL;
}

static void worker_free(struct keeper_worker *worker)
{
    cfs_closep(&worker->server_fd);
    cfs_closep(&worker->done_fd);
    free(worker);
}

struct keeper_worker *keeper_worker_start(const struct cfs_store *store, int refs_fd, int server_fd,
                                          bool paced)
{
    struct keeper_worker *worker = cfs_alloc(sizeof *worker);
    *worker = (struct keeper_worker){store, refs_fd, fcntl(server_fd, F_DUPFD_CLOEXEC, 0),
                                     eventfd(0, EFD_CLOEXEC), paced};
    if (worker->server_fd >= 0 && worker->done_fd >= 0 &&
        pthread_create(&worker->thread, NULL, work, worker) == 0)
        return worker;
    worker_free(worker);
    return NULL;
}

int keeper_worker_fd(const struct keeper_worker *worker)
{
    return worker->done_fd;
}

void keeper_worker_end(struct keeper_worker *worker)
{
    if (!worker)
        return;
    (void)pthread_join(worker->thread, NULL);
    worker_free(worker);
}
