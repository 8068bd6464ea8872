/* Running a job in a confined process, and taking its answers. That process parses files that an
 * agent may have forged, so it may be the agent's: nothing here waits or reads without a limit. */
#include "worker.h"

#include "carrelfs/store/view-admin.h"
#include "keeper/shared/shared.h"

#include <poll.h>
#include <sys/wait.h>

#define TIME_LIMIT (120 * CFS_SECOND)
/* A job that writes may first have to hash all that a crash left unsealed. */
#define WRITING_TIME_LIMIT (3600 * CFS_SECOND)
#define SIZE_LIMIT (2 * CFS_GIB)
#define RECEIVE_STEP (256 * CFS_KIB)
#define REQUEST_MAX (64 * CFS_KIB)
#define ERRNO_MAX 4095
#define LINE_MAX_SIZE 8192

/* What is left of an answer's limits. */
struct allowance {
    int64_t time;
    uint64_t size;
};

static int open_dedup(struct worker *worker, const char *name, int *theirs)
{
    CFS_TRY(worker->refs_fd =
                cfs_open_dir(worker->store->fd, cfs_view_path(name, CFS_VIEW_REFS).text));
    int pair[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0)
        return cfs_fail_errno("cannot start " CFS_SERVER_PROGRAM);
    worker->dedup_fd = pair[0];
    *theirs = pair[1];
    return 0;
}

int worker_start(const struct cfs_store *store, struct cfs_spawn *launch, int lock_fd,
                 struct worker **out)
{
    cfs_auto(worker) worker = cfs_alloc(sizeof *worker);
    *worker = (struct worker){.store = store,
                              .socket = -1,
                              .dedup_fd = -1,
                              .refs_fd = -1,
                              .time_limit = lock_fd < 0 ? TIME_LIMIT : WRITING_TIME_LIMIT,
                              .size_limit = SIZE_LIMIT};
    cfs_autoclose int program = cfs_program_open(CFS_SERVER_PROGRAM);
    CFS_TRY(program);
    cfs_autoclose int dedup = -1;
    if (lock_fd >= 0)
        CFS_TRY(open_dedup(worker, launch->name, &dedup));
    /* A view that was never mounted has no log, and a read-only store cannot give it. */
    cfs_autoclose int log = openat(store->fd, cfs_view_path(launch->name, CFS_VIEW_LOG).text,
                                   O_WRONLY | O_APPEND | O_CLOEXEC);
    launch->options = cfs_view_options(NULL);
    launch->caller = getpid();
    const int fds[] = {lock_fd, dedup, log};
    CFS_TRY(worker->pid = cfs_spawn_start(program, CFS_SERVER_PROGRAM, launch, fds, CFS_COUNT(fds),
                                          &worker->socket));
    *out = cfs_steal(worker);
    return 0;
}

void worker_free(struct worker *worker)
{
    if (worker->pid > 0 && kill(worker->pid, SIGKILL) == 0)
        (void)TEMP_FAILURE_RETRY(waitpid(worker->pid, NULL, 0));
    cfs_closep(&worker->socket);
    cfs_closep(&worker->dedup_fd);
    cfs_closep(&worker->refs_fd);
    cfs_buf_clear(&worker->received);
    free(worker);
}

static int malformed(void)
{
    return cfs_fail(-EPROTO, "the confined process that reads it gave a malformed answer");
}

static int ended(void)
{
    return cfs_fail(-EIO, "the confined process that reads it ended without an answer; the log in "
                          "the view's folder may say why");
}

/* Waits for more of the answer. Time that this command spends on the items does not count. */
static int receive_more(struct worker *worker, struct allowance *left)
{
    struct cfs_buf *received = &worker->received;
    if (worker->taken) {
        received->size -= worker->taken;
        memmove(received->data, received->data + worker->taken, received->size);
        worker->taken = 0;
    }
    if (left->time <= 0)
        return cfs_fail(-ETIMEDOUT, "the confined process that reads it did not answer within %d s",
                        (int)(worker->time_limit / CFS_SECOND));
    int64_t start = cfs_monotonic();
    struct pollfd waits[] = {{worker->socket, POLLIN}, {worker->dedup_fd, POLLIN}};
    (void)poll(waits, CFS_COUNT(waits), (int)(left->time / CFS_MILLISECOND) + 1);
    if (waits[1].revents &&
        keeper_answer(worker->store, worker->refs_fd, worker->dedup_fd, false) == 0)
        cfs_closep(&worker->dedup_fd);
    left->time -= cfs_monotonic() - start;
    if (!waits[0].revents)
        return 0;
    ssize_t count =
        recv(worker->socket, cfs_buf_grow(received, RECEIVE_STEP), RECEIVE_STEP, MSG_DONTWAIT);
    received->size -= RECEIVE_STEP - (size_t)CFS_MAX(count, 0);
    return count > 0 ? 0 : ended();
}

static int next_message(struct worker *worker, struct allowance *left, struct cfs_cursor *out)
{
    for (;;) {
        size_t waiting = worker->received.size - worker->taken;
        struct cfs_cursor all = {waiting ? worker->received.data + worker->taken : NULL, waiting};
        uint32_t size = cfs_take_u32(&all);
        if (size > CFS_JOB_MESSAGE_MAX)
            return malformed();
        const uint8_t *message = cfs_take(&all, size);
        if (all.bad) {
            CFS_TRY(receive_more(worker, left));
            continue;
        }
        size_t whole = sizeof size + size;
        if (whole > left->size)
            return cfs_fail(-EMSGSIZE,
                            "the confined process that reads it gave an answer of more than %s",
                            cfs_size_text(worker->size_limit).text);
        left->size -= whole;
        worker->taken += whole;
        *out = (struct cfs_cursor){message, size};
        return 0;
    }
}

char *worker_take_line(struct cfs_cursor *item)
{
    char *text = cfs_take_text(item);
    text[strnlen(text, LINE_MAX_SIZE)] = '\0';
    cfs_blank_controls(text);
    return text;
}

/* Gives 0 for an answer that is well formed, and sets `result` to the error that it ends with. */
static int take_answer(struct worker *worker, worker_item_taker *take, void *context, int *result)
{
    struct allowance left = {worker->time_limit, worker->size_limit};
    struct cfs_cursor message;
    for (;;) {
        CFS_TRY(next_message(worker, &left, &message));
        uint8_t kind = cfs_take_u8(&message);
        if (kind == CFS_ANSWER_END)
            break;
        if (message.bad || kind != CFS_ANSWER_ITEM || !take)
            return malformed();
        CFS_TRY(take(context, &message));
        if (message.bad || message.left)
            return malformed();
    }
    uint32_t error = cfs_take_u32(&message);
    cfs_autofree char *text = worker_take_line(&message);
    if (message.bad || error > ERRNO_MAX)
        return malformed();
    *result = error ? cfs_fail(-(int)error, "%s", text) : 0;
    return 0;
}

int worker_take_answer(struct worker *worker, worker_item_taker *take, void *context)
{
    int result = 0;
    int rc = take_answer(worker, take, context, &result);
    if (rc < 0)
        cfs_closep(&worker->socket);
    return rc < 0 ? rc : result;
}

int worker_ask(struct worker *worker, const struct cfs_buf *request, worker_item_taker *take,
               void *context)
{
    if (request->size > REQUEST_MAX)
        return cfs_fail(-ENAMETOOLONG, "the path is too long");
    cfs_autobuf struct cfs_buf message = {0};
    cfs_buf_u32(&message, (uint32_t)request->size);
    cfs_buf_add(&message, request->data, request->size);
    /* The socket has room for a request, unless the process has left earlier ones unread. */
    if (send(worker->socket, message.data, message.size, MSG_DONTWAIT | MSG_NOSIGNAL) !=
        (ssize_t)message.size) {
        cfs_closep(&worker->socket);
        return ended();
    }
    return worker_take_answer(worker, take, context);
}
