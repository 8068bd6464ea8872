/* Handing a keeper or a server its launch. */
#include "carrelfs/common/spawn.h"

#include "build-info.h"

#include <stdio.h>
#include <string.h>
#include <sys/socket.h>

struct cfs_spawn *cfs_spawn_new(const struct cfs_store *store, const char *name,
                                const struct cfs_view_options *options)
{
    struct cfs_spawn *launch = cfs_alloc(sizeof *launch);
    (void)snprintf(launch->version, sizeof launch->version, "%s", CFS_VERSION);
    (void)snprintf(launch->store_path, sizeof launch->store_path, "%s", store->path);
    (void)snprintf(launch->name, sizeof launch->name, "%s", name);
    launch->store = *store;
    if (options)
        launch->options = *options;
    /* An address would be of no use there, and would show where this process has its memory. */
    launch->store.path = NULL;
    launch->options.io = NULL;
    launch->options.dedup = NULL;
    return launch;
}

pid_t cfs_spawn_start(int program_fd, const char *program, const struct cfs_spawn *launch,
                      const int *fds, size_t count, int *socket)
{
    int pair[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0)
        return cfs_fail_errno("cannot start %s", program);
    cfs_autoclose int ours = pair[0];
    cfs_autoclose int theirs = pair[1];
    if (send(ours, launch, sizeof *launch, MSG_DONTWAIT) != (ssize_t)sizeof *launch)
        return cfs_fail_errno("cannot start %s", program);
    int passed[CFS_PASSED_FDS_MAX] = {theirs, launch->store.fd};
    size_t fixed = CFS_FD_LOCK - CFS_FIRST_PASSED_FD;
    memcpy(passed + fixed, fds, count * sizeof *fds);
    pid_t pid =
        cfs_program_start(program_fd, (const char *[]){program, NULL}, passed, fixed + count);
    if (pid > 0)
        *socket = cfs_steal_fd(&ours);
    return pid;
}

int cfs_spawn_receive(const char *program, struct cfs_spawn *out)
{
    cfs_program_begin(program);
    ssize_t size = recv(CFS_FD_LAUNCHER, out, sizeof *out, MSG_DONTWAIT);
    if (size < 0)
        return cfs_fail(-EINVAL, "%s is started by carrelfs, and is not for running by hand",
                        program);
    if ((size_t)size != sizeof *out || strncmp(out->version, CFS_VERSION, sizeof out->version) != 0)
        return cfs_fail(
            -EPROTO,
            "%s is of another release than the carrelfs that started it: run the command again",
            program);
    out->store.path = out->store_path;
    out->store.fd = CFS_FD_STORE;
    return 0;
}
