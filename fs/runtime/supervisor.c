/* The process that stays beside a container, and ends with it. */
#include "internal.h"

#include <poll.h>
#include <signal.h>
#include <sys/pidfd.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>

#define SUPERVISOR_NAME "carrelfs-super"

struct supervisor {
    struct provision *provision;
    int folder_fd, listener;
    int watched; /* a pidfd: of the wrapper at first, and of the container once the hook has run */
};

static int watch_container(struct supervisor *supervisor, pid_t pid)
{
    int process = pidfd_open(pid, 0);
    if (process < 0)
        return cfs_fail_errno("cannot find the container's process %d", (int)pid);
    cfs_closep(&supervisor->watched);
    supervisor->watched = process;
    return provision_connect(supervisor->provision, pid);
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
                 : provision_join(supervisor->provision, request, answer);
    if (rc < 0)
        json_object_set_new(answer, "error", cfs_json_bytes(cfs_error()));
    (void)channel_send(fd, answer);
}

/* The wrapper's streams are the container's, and the engine waits until they are all closed. */
static int leave_wrapper(const struct supervisor *supervisor, const struct cfs_store *store)
{
    const int keep[] = {store->fd, supervisor->folder_fd, supervisor->listener,
                        supervisor->watched};
    cfs_close_others(keep, CFS_COUNT(keep));
    cfs_autoclose int null = open("/dev/null", O_RDWR | O_CLOEXEC);
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (dup2(null, fd) < 0)
            return cfs_errno();
    (void)prctl(PR_SET_NAME, SUPERVISOR_NAME);

    sigset_t ending;
    (void)sigemptyset(&ending);
    (void)sigaddset(&ending, SIGTERM);
    (void)sigaddset(&ending, SIGINT);
    (void)sigprocmask(SIG_SETMASK, &ending, NULL);
    (void)signal(SIGHUP, SIG_IGN);
    (void)signal(SIGPIPE, SIG_IGN);
    return chdir("/") < 0 ? cfs_errno() : signalfd(-1, &ending, SFD_CLOEXEC);
}

static _Noreturn void supervise(struct supervisor *supervisor, const struct cfs_store *store,
                                const char *name)
{
    int signals = leave_wrapper(supervisor, store);
    while (signals >= 0) {
        struct pollfd waits[] = {{supervisor->listener, POLLIN},
                                 {supervisor->watched, POLLIN},
                                 {signals, POLLIN},
                                 {provision_fd(supervisor->provision), POLLIN}};
        if (TEMP_FAILURE_RETRY(poll(waits, CFS_COUNT(waits), -1)) < 0 || waits[1].revents ||
            waits[2].revents)
            break;
        if (waits[3].revents)
            provision_step(supervisor->provision);
        if (waits[0].revents)
            serve_request(supervisor);
    }
    cfs_closep(&supervisor->listener);
    provision_free(supervisor->provision);
    /* If this fails, `delete` tries again and reports why. */
    _exit(folder_release(store, name) < 0 ? EXIT_FAILURE : EXIT_SUCCESS);
}

int supervisor_start(const struct tenant *tenant)
{
    cfs_autoclose int folder = folder_claim(tenant->store, tenant->name);
    CFS_TRY(folder);
    cfs_autoclose int listener = channel_listen(folder);
    CFS_TRY(listener);
    cfs_autoclose int wrapper = pidfd_open(getpid(), 0);
    pid_t child = wrapper < 0 ? -1 : fork();
    if (child < 0)
        return cfs_fail_errno("cannot start the container's supervisor");
    if (child > 0) {
        (void)TEMP_FAILURE_RETRY(waitpid(child, NULL, 0));
        return 0;
    }
    /* It must be no child of the real runtime, and must get no signal that is meant for that. */
    if (setsid() < 0 || fork() != 0)
        _exit(EXIT_SUCCESS);
    struct supervisor supervisor = {provision_new(tenant), folder, listener, wrapper};
    supervise(&supervisor, tenant->store, tenant->name);
}
