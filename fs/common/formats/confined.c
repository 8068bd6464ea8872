/* Starting a confined reader, and taking its answer within limits. */
#include "carrelfs/common/confined.h"

#include "carrelfs/common/program.h"

#include <poll.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

int cfs_confined_start(const char *program, const char *const *words, const int *fds, size_t count,
                       struct cfs_confined *out)
{
    cfs_autoclose int file = cfs_program_open(program);
    CFS_TRY(file);
    cfs_autostrings struct cfs_strings arguments = {0};
    cfs_strings_add(&arguments, program);
    for (; *words; words++)
        cfs_strings_add(&arguments, *words);
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return cfs_fail_errno("cannot start %s", program);
    cfs_autoclose int ours = ends[0], theirs = ends[1];
    int passed[CFS_PASSED_FDS_MAX] = {theirs};
    for (size_t i = 0; i < count; i++)
        passed[i + 1] = CFS_MAX(fds[i], -1);
    pid_t pid = cfs_program_start(file, (const char *const *)arguments.items, passed, count + 1);
    CFS_TRY(pid);
    *out = (struct cfs_confined){pid, cfs_steal_fd(&ours)};
    return 0;
}

int cfs_confined_read(const struct cfs_confined *confined, int64_t nanoseconds, size_t limit,
                      bool (*is_whole)(const struct cfs_buf *answer), struct cfs_buf *out)
{
    uint8_t block[64 * CFS_KIB];
    for (int64_t deadline = cfs_monotonic() + nanoseconds; out->size <= limit;) {
        int64_t left = (deadline - cfs_monotonic()) / CFS_MILLISECOND;
        struct pollfd readable = {confined->socket, POLLIN};
        if (left <= 0 || TEMP_FAILURE_RETRY(poll(&readable, 1, (int)left)) <= 0)
            return cfs_fail(-ETIMEDOUT, "reading it takes too long");
        ssize_t size = read(confined->socket, block, sizeof block);
        cfs_buf_add(out, block, (size_t)CFS_MAX(size, 0));
        if (size <= 0 || (is_whole && is_whole(out)))
            return 0;
    }
    return cfs_fail(-EFBIG, "it names too much");
}

void cfs_confined_stop(struct cfs_confined *confined)
{
    if (!confined->pid)
        return;
    cfs_closep(&confined->socket);
    (void)kill(confined->pid, SIGKILL);
    (void)TEMP_FAILURE_RETRY(waitpid(confined->pid, NULL, 0));
    confined->pid = 0;
}
