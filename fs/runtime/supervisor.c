/* The process that stays beside a container, and ends with it. */
#include "internal.h"

#include <poll.h>
#include <signal.h>
#include <sys/pidfd.h>
#include <sys/signalfd.h>
#include <sys/socket.h>

struct supervisor {
    struct provision provision;
    int listener;
    int watched; /* a pidfd: of the wrapper at first, and of the container once the hook has run */
};

static int watch_container(struct supervisor *supervisor, pid_t pid)
{
    int process = pidfd_open(pid, 0);
    if (process < 0)
        return cfs_fail_errno("cannot find the container's process %d", (int)pid);
    cfs_closep(&supervisor->watched);
    supervisor->watched = process;
    return provision_connect(&supervisor->provision, pid);
}

static void serve_request(struct supervisor *supervisor)
{
    cfs_autoclose int fd = accept4(supervisor->listener, NULL, NULL, SOCK_CLOEXEC);
    json_auto_t *request = NULL;
    if (fd < 0 || channel_receive(fd, &request) < 0)
        return;
    json_auto_t *answer = json_object();
    const json_t *pid = json_object_get(request, "pid");
    int rc = pid ? watch_container(supervisor, (pid_t)json_integer_value(pid))
             : json_object_get(request, "start")
                 ? provision_start(&supervisor->provision)
                 : provision_join(&supervisor->provision, fd, request, answer);
    if (rc < 0)
        json_object_set_new(answer, "error", cfs_json_bytes(cfs_error()));
    (void)channel_send(fd, answer);
}

static int catch_signals(void)
{
    sigset_t ending;
    (void)sigemptyset(&ending);
    (void)sigaddset(&ending, SIGTERM);
    (void)sigaddset(&ending, SIGINT);
    (void)sigprocmask(SIG_SETMASK, &ending, NULL);
    (void)signal(SIGHUP, SIG_IGN);
    (void)signal(SIGPIPE, SIG_IGN);
    return signalfd(-1, &ending, SFD_CLOEXEC);
}

static _Noreturn void supervise(struct supervisor *supervisor)
{
    struct provision *provision = &supervisor->provision;
    int signals = catch_signals();
    while (signals >= 0) {
        struct pollfd waits[] = {
            {supervisor->listener, POLLIN},
            {supervisor->watched, POLLIN},
            {signals, POLLIN},
            {provision->listening ? cfs_gateway_fd(provision->gateway) : -1, POLLIN}};
        if (TEMP_FAILURE_RETRY(poll(waits, CFS_COUNT(waits), -1)) < 0 || waits[1].revents ||
            waits[2].revents)
            break;
        if (waits[3].revents)
            cfs_gateway_step(provision->gateway);
        if (waits[0].revents)
            serve_request(supervisor);
    }
    cfs_closep(&supervisor->listener);
    provision_end(provision);
    /* If this fails, `delete` tries again and reports why. */
    _exit(folder_release(provision->tenant.store, provision->tenant.name) < 0 ? EXIT_FAILURE
                                                                              : EXIT_SUCCESS);
}

int supervisor_start(const struct tenant *tenant)
{
    cfs_autoclose int folder = folder_claim(tenant->store, tenant->name);
    CFS_TRY(folder);
    cfs_autoclose int listener = channel_listen(folder);
    CFS_TRY(listener);
    cfs_autoclose int wrapper = pidfd_open(getpid(), 0);
    if (wrapper < 0)
        return cfs_fail_errno("cannot start the container's supervisor");
    const int keep[] = {tenant->store->fd, folder, listener, wrapper};
    int rc = detach(keep, CFS_COUNT(keep));
    if (rc != 0)
        return CFS_MIN(rc, 0);
    supervise(&(struct supervisor){provision_begin(tenant), listener, wrapper});
}
