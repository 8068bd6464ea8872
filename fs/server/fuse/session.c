/* The connection to the kernel: taking it up, first or after a crash, and the request loop. */
#include "internal.h"

#include <linux/fuse.h>
#include <poll.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/uio.h>
#include <unistd.h>

#define REQUEST_MAX (WRITE_MAX + CFS_BLOCK)
#define LINGER (CFS_MILLISECOND / 20)
#define LINGER_REST (50 * CFS_MILLISECOND)
#define BURST_GAP (3 * LINGER)
/* From Linux 6.9, so not in Debian 12's headers. */
#define NOTIFY_RESEND 7
#define RESENT (UINT64_C(1) << 63)

static void log_from_libfuse(enum fuse_log_level level, const char *format, va_list arguments)
{
    char text[512];
    (void)vsnprintf(text, sizeof text, format, arguments);
    text[strcspn(text, "\n")] = '\0';
    if (level <= FUSE_LOG_WARNING)
        cfs_log("%s", text);
}

static int tell_kernel(const struct server *server, uint64_t request, int code)
{
    struct fuse_out_header header = {sizeof header, code, request};
    return write(server->setup->fuse_fd, &header, sizeof header) < 0 ? cfs_errno() : 0;
}

/* libfuse 3.14 cannot ask for FUSE_HANDLE_KILLPRIV_V2, so it is put into the answer to INIT here.
 * Without it, the kernel asks for security.capability before every write. */
static ssize_t send_answer(int fd, struct iovec *parts, int count, void *context)
{
    const struct server *server = context;
    if (server->init && count == 2 && parts[1].iov_len == sizeof(struct fuse_init_out))
        ((struct fuse_init_out *)parts[1].iov_base)->flags |=
            server->init->flags & FUSE_HANDLE_KILLPRIV_V2;
    return writev(fd, parts, count);
}

static ssize_t receive(int fd, void *data, size_t size, void *context)
{
    (void)context;
    return read(fd, data, size);
}

/* The other half of that bargain: the server clears the set-id bits where the kernel would have. */
static bool drops_set_id(const struct fuse_in_header *request)
{
    const void *body = request + 1;
    if (request->opcode == FUSE_WRITE)
        return ((const struct fuse_write_in *)body)->write_flags & FUSE_WRITE_KILL_SUIDGID;
    if (request->opcode != FUSE_SETATTR)
        return false;
    /* Before a write or fallocate that must clear them, the kernel sends one that sets nothing. */
    uint32_t valid = ((const struct fuse_setattr_in *)body)->valid;
    return (valid & FATTR_KILL_SUIDGID) || !(valid & ~(FATTR_FH | FATTR_LOCKOWNER | FATTR_CTIME));
}

struct cfs_caller server_caller_of(const struct fuse_in_header *request)
{
    return (struct cfs_caller){request->unique & ~RESENT, request->uid, request->gid,
                               drops_set_id(request)};
}

static long times_displaced(void)
{
    struct rusage usage = {0};
    (void)getrusage(RUSAGE_THREAD, &usage);
    return usage.ru_nivcsw;
}

/* A program that works through many files sends its next request within microseconds, and going to
 * sleep and being woken can take longer than that. Gives false if something else wanted the core:
 * the scheduler then favours a server that sleeps. */
static bool linger(const struct server *server, int64_t until)
{
    struct pollfd kernel = {server->setup->fuse_fd, POLLIN};
    long before = times_displaced();
    while (poll(&kernel, 1, 0) == 0 && cfs_monotonic() < until)
        (void)sched_yield();
    return times_displaced() == before;
}

/* Asks for the requests that the last server took and never answered. */
static void resume(struct server *server)
{
    struct cfs_server_memory *memory = server->setup->memory;
    bool resent = tell_kernel(server, 0, NOTIFY_RESEND) != -EINVAL;
    for (size_t i = 0; i < CFS_COUNT(memory->in_flight); i++) {
        uint64_t lost = atomic_exchange(&memory->in_flight[i], 0);
        if (resent || !lost)
            continue;
        cfs_log("this kernel cannot resend requests: the one that was in flight gets EIO");
        (void)tell_kernel(server, lost, -EIO);
    }
}

/* Gives the request's size, or 0 if there will be no more. */
static ssize_t next_request(struct server *server, void *request)
{
    while (!atomic_load(&server->stopping)) {
        ssize_t size = read(server->setup->fuse_fd, request, REQUEST_MAX);
        if (size >= (ssize_t)sizeof(struct fuse_in_header))
            return size;
        if (size >= 0)
            return cfs_fail(-EIO, "a request from /dev/fuse was cut short");
        if (errno == ENODEV || errno == ECONNABORTED)
            break;
        if (errno != EINTR && errno != EAGAIN && errno != ENOENT)
            return cfs_fail_errno("cannot read from /dev/fuse");
    }
    return 0;
}

int server_session_start(struct server *server)
{
    static char program[] = "carrelfs";
    char *arguments[] = {program, NULL};
    struct fuse_args args = FUSE_ARGS_INIT(1, arguments);
    fuse_set_log_func(log_from_libfuse);
    server->session = fuse_session_new(&args, &server_operations, sizeof server_operations, server);
    fuse_opt_free_args(&args);
    static const struct fuse_custom_io IO = {.writev = send_answer, .read = receive};
    if (!server->session ||
        fuse_session_custom_io(server->session, &IO, server->setup->fuse_fd) != 0)
        return cfs_fail(-EIO, "libfuse cannot start a session");

    /* libfuse must see INIT. If that was answered before, the kernel drops the second answer. */
    struct cfs_server_memory *memory = server->setup->memory;
    cfs_autofree void *request = cfs_resize(NULL, REQUEST_MAX, 1);
    if (!memory->init_size) {
        ssize_t size = next_request(server, request);
        if (size <= 0 || (size_t)size > sizeof memory->init)
            return size < 0 ? (int)size : cfs_fail(-EIO, "the kernel did not start the session");
        memcpy(memory->init, request, (size_t)size);
        memory->init_size = (uint32_t)size;
    }
    size_t size = CFS_MIN(memory->init_size, sizeof memory->init);
    server->init = (const void *)((const struct fuse_in_header *)request + 1);
    struct fuse_buf buffer = {.size = size, .mem = memcpy(request, memory->init, size)};
    fuse_session_process_buf(server->session, &buffer);
    server->init = NULL;
    if (server->setup->options.mode == CFS_VIEW_RESUME)
        resume(server);
    return 0;
}

int server_session_run(struct server *server)
{
    /* Populated: if a kill came while the kernel was faulting a page in, it would fail the request
     * instead of keeping it for the next server. */
    struct fuse_in_header *request = mmap(NULL, REQUEST_MAX, PROT_READ | PROT_WRITE,
                                          MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
    if (request == MAP_FAILED)
        return cfs_fail_errno("cannot make room for requests");
    ssize_t size = 0;
    int64_t linger_from = 0;
    for (int64_t answered_at = 0; (size = next_request(server, request)) > 0;) {
        bool in_burst = cfs_monotonic() - answered_at < BURST_GAP;
        /* The request that this is about is done, or is slow and will be. */
        if (request->opcode == FUSE_INTERRUPT)
            continue;
        server_dispatch(server, request);
        answered_at = cfs_monotonic();
        if (in_burst && answered_at >= linger_from && !linger(server, answered_at + LINGER))
            linger_from = answered_at + LINGER_REST;
    }
    (void)munmap(request, REQUEST_MAX);
    return (int)size;
}
