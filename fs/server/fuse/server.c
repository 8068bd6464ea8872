/* The server's life: one thread answers the kernel, one does the background work, and the first
 * waits for the operator and for the end. */
#include "internal.h"

#include <malloc.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/signalfd.h>
#include <unistd.h>

#define INTERRUPT SIGUSR1
#define INTERRUPT_AGAIN_MS 5

struct life {
    struct server server;
    int wake_fd, ended_fd, signal_fd;
    pthread_t requests, background;
    atomic_int result; /* of the request loop */
};

static void wake(void *context)
{
    (void)eventfd_write(((struct life *)context)->wake_fd, 1);
}

static void *work_in_background(void *context)
{
    struct life *life = context;
    while (!atomic_load(&life->server.stopping)) {
        int64_t wait = cfs_view_background_work(life->server.view);
        struct timespec timeout = {wait / CFS_SECOND, wait % CFS_SECOND};
        struct pollfd woken = {life->wake_fd, POLLIN};
        eventfd_t count = 0;
        if (ppoll(&woken, 1, wait < 0 ? NULL : &timeout, NULL) > 0)
            (void)eventfd_read(life->wake_fd, &count);
    }
    return NULL;
}

static void *serve(void *context)
{
    struct life *life = context;
    life->result = server_session_run(&life->server);
    if (life->result < 0)
        cfs_log("%s", cfs_error());
    (void)eventfd_write(life->ended_fd, 1);
    return NULL;
}

static void interrupted(int signal)
{
    (void)signal;
}

/* A confined process cannot make a signalfd. */
static int take_signals(struct life *life)
{
    sigset_t signals;
    (void)sigemptyset(&signals);
    (void)sigaddset(&signals, SIGTERM);
    (void)sigaddset(&signals, SIGINT);
    life->signal_fd = signalfd(-1, &signals, SFD_CLOEXEC);
    life->wake_fd = eventfd(0, EFD_CLOEXEC);
    life->ended_fd = eventfd(0, EFD_CLOEXEC);
    if (life->signal_fd < 0 || life->wake_fd < 0 || life->ended_fd < 0 ||
        sigaction(INTERRUPT, &(struct sigaction){.sa_handler = interrupted}, NULL) < 0)
        return cfs_fail_errno("cannot start the server");
    return 0;
}

static int start(struct life *life)
{
    CFS_TRY(server_session_start(&life->server));
    cfs_view_on_slow(life->server.view, server_slow_hooks);
    cfs_view_on_wake(life->server.view, wake, life);
    if ((errno = pthread_create(&life->requests, NULL, serve, life)) ||
        (errno = pthread_create(&life->background, NULL, work_in_background, life)))
        return cfs_fail_errno("cannot start the server's threads");
    return server_keeper_rpc_say(life->server.setup->keeper_fd, CFS_KEEPER_RPC_READY);
}

static void wait_for_end(struct life *life)
{
    struct pollfd waits[] = {{life->server.setup->control_fd, POLLIN},
                             {life->signal_fd, POLLIN},
                             {life->ended_fd, POLLIN}};
    while (!waits[1].revents && !waits[2].revents)
        if (poll(waits, CFS_COUNT(waits), -1) > 0 && waits[0].revents)
            server_control_accept(&life->server);
}

static void stop(struct life *life)
{
    /* Operators' commands are let finish first: one that is telling the kernel to drop a name may
     * be waiting for a request to be answered. */
    (void)pthread_rwlock_wrlock(&life->server.open);
    atomic_store(&life->server.stopping, true);
    for (struct pollfd ended = {life->ended_fd, POLLIN}; !ended.revents;) {
        (void)pthread_kill(life->requests, INTERRUPT);
        (void)poll(&ended, 1, INTERRUPT_AGAIN_MS);
    }
    (void)pthread_join(life->requests, NULL);
    server_wait_for_slow(&life->server);
    (void)close(life->server.setup->fuse_fd);
    wake(life);
    (void)pthread_join(life->background, NULL);
}

int cfs_server_run(const struct cfs_server_setup *setup)
{
    /* Static, because a thread that is answering an operator may outlast this call. */
    static struct life life = {.server = {.open = PTHREAD_RWLOCK_INITIALIZER,
                                          .turn = PTHREAD_MUTEX_INITIALIZER,
                                          .slow_ended = PTHREAD_COND_INITIALIZER}};
    life.server.setup = setup;
    life.server.known = CFS_TABLE(uint64_t, struct known);
    /* Each further arena would keep memory of its own while the view is idle. */
    (void)mallopt(M_ARENA_MAX, 1);
    static struct cfs_dedup dedup;
    dedup = cfs_keeper_rpc(&setup->keeper_fd);
    struct cfs_view_options options = setup->options;
    options.dedup = &dedup;
    CFS_TRY(take_signals(&life));
    CFS_TRY(cfs_view_prepare(setup->store, setup->name, NULL, &options, &life.server.view));
    CFS_TRY(cfs_confine(setup->store, setup->name));
    CFS_TRY(cfs_view_load(life.server.view));
    if (setup->fuse_fd >= 0) {
        CFS_TRY(start(&life));
        wait_for_end(&life);
        if (life.result < 0)
            return cfs_fail(life.result, "its request loop failed: %s", strerror(-life.result));
        stop(&life);
        (void)server_keeper_rpc_say(setup->keeper_fd, CFS_KEEPER_RPC_SAVING);
    }
    struct cfs_progress progress = server_keeper_rpc_progress(&setup->keeper_fd);
    int rc = cfs_view_end(life.server.view, &progress);
    cfs_view_free(cfs_steal(life.server.view));
    return rc;
}
