/* Starting as one of a gateway's processes. */
#include "gateway/process.h"

#include <fcntl.h>
#include <grp.h>
#include <malloc.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

/* For each of two requests: its sockets to the other processes and to the registry, and its files.
 * Those of earlier downloads stay open until the pool has them. */
#define DESCRIPTORS_PER_CONNECTION 32
#define SPARE_DESCRIPTORS (64 + CFS_GATEWAY_SOCKETS_MAX)

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define LAST_CLOSED_STREAM STDOUT_FILENO /* reports go to standard error */
#else
#define LAST_CLOSED_STREAM STDERR_FILENO
#endif

static int leave_terminal(void)
{
    setsid();
    cfs_autoclose int null = open("/dev/null", O_RDWR | O_CLOEXEC);
    for (int fd = STDIN_FILENO; fd <= LAST_CLOSED_STREAM; fd++)
        if (null < 0 || dup2(null, fd) < 0)
            return cfs_fail_errno("cannot open /dev/null");
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    signal(SIGPIPE, SIG_IGN);
    umask(S_IWGRP | S_IWOTH);
    return chdir("/") < 0 ? cfs_fail_errno("cannot leave the working directory") : 0;
}

static int give_up_root(void)
{
    if (geteuid() != 0)
        return 0;
    /* The kernel counts threads for each user, so this limit would be one that all gateways share.
     * The limit on connections bounds a gateway's threads instead. */
    (void)setrlimit(RLIMIT_NPROC, &(struct rlimit){RLIM_INFINITY, RLIM_INFINITY});
    /* Root in a user namespace may be barred from dropping groups. */
    (void)setgroups(0, NULL);
    if (setgid(GATEWAY_USER) == 0 && setuid(GATEWAY_USER) == 0)
        return 0;
    /* A namespace with no such user is an ordinary user's own, whose root is that user. */
    return errno == EINVAL ? 0 : cfs_fail_errno("cannot become user %d", GATEWAY_USER);
}

static int read_settings(struct gateway_settings *settings)
{
    cfs_autoclose int fd = GATEWAY_SETTINGS_FD;
    struct stat file;
    if (fstat(fd, &file) < 0)
        return cfs_fail_errno("only carrelfs starts this program");
    cfs_autofree char *text = cfs_alloc((size_t)file.st_size + 1);
    json_auto_t *json =
        cfs_pread_all(fd, text, (size_t)file.st_size, 0) < 0 ? NULL : json_loads(text, 0, NULL);
    return json ? gateway_settings_parse(json, settings) : cfs_fail(-EBADMSG, "it has no settings");
}

size_t gateway_descriptor_limit(const struct gateway_settings *settings)
{
    return settings->max_connections * DESCRIPTORS_PER_CONNECTION + SPARE_DESCRIPTORS;
}

static int limit_files(const struct gateway_settings *settings)
{
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) < 0)
        return cfs_fail_errno("cannot read the limit on open files");
    files.rlim_cur = CFS_MIN(files.rlim_max, gateway_descriptor_limit(settings));
    return setrlimit(RLIMIT_NOFILE, &files) < 0 ? cfs_fail_errno("cannot limit open files") : 0;
}

int gateway_process_begin(const char *name, struct gateway_settings *settings)
{
    cfs_program_begin(name);
    pid_t supervisor = getppid();
    CFS_TRY(give_up_root());
    CFS_TRY(leave_terminal());
    /* A change of user clears both of these. The second keeps the same user's other processes out
     * of this one's memory. */
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || prctl(PR_SET_DUMPABLE, 0) < 0 ||
        getppid() != supervisor)
        return cfs_fail_errno("cannot follow its supervisor");
    CFS_TRY(read_settings(settings));
    return limit_files(settings);
}

int gateway_broker_begin(struct gateway_settings *settings)
{
    cfs_program_begin(GATEWAY_BROKER);
    CFS_TRY(leave_terminal());
    if (prctl(PR_SET_DUMPABLE, 0) < 0)
        return cfs_fail_errno("cannot hide its memory");
    CFS_TRY(read_settings(settings));
    return limit_files(settings);
}

void gateway_process_ready(int rc)
{
    json_t *message = rc < 0 ? json_pack("{s:o}", "error", cfs_json_bytes(cfs_error()))
                             : json_pack("{s:b}", "ready", true);
    if (gateway_send(GATEWAY_SUPERVISOR_FD, message, -1, 0) < 0 || rc < 0)
        _exit(EXIT_FAILURE);
    (void)malloc_trim(0);
}

int gateway_start_thread(void *(*run)(void *), void *argument)
{
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, GATEWAY_STACK_SIZE);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    pthread_t thread;
    int error = pthread_create(&thread, &attributes, run, argument);
    pthread_attr_destroy(&attributes);
    return -error;
}
