/* The server's side of its socket to the keeper. No request waits on it. */
#include "internal.h"

#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

static int send_message(int socket, struct cfs_keeper_rpc_message *message, const int *fds,
                        size_t fd_count)
{
    union {
        struct cmsghdr header;
        char room[CMSG_SPACE((CFS_KEEPER_RPC_ITEMS + 1) * sizeof(int))];
    } control = {0};
    struct iovec body = {message, offsetof(struct cfs_keeper_rpc_message, items) +
                                      message->count * sizeof *message->items};
    struct msghdr header = {.msg_iov = &body, .msg_iovlen = 1};
    if (fd_count) {
        header.msg_control = &control;
        header.msg_controllen = CMSG_SPACE(fd_count * sizeof(int));
        control.header = (struct cmsghdr){.cmsg_len = CMSG_LEN(fd_count * sizeof(int)),
                                          .cmsg_level = SOL_SOCKET,
                                          .cmsg_type = SCM_RIGHTS};
        memcpy(control.room + CMSG_LEN(0), fds, fd_count * sizeof(int));
    }
    if (TEMP_FAILURE_RETRY(sendmsg(socket, &header, MSG_NOSIGNAL)) < 0)
        return cfs_fail_errno("cannot reach the keeper");
    return 0;
}

static int receive_results(int socket, int32_t *results, size_t count)
{
    size_t size = count * sizeof *results;
    if (TEMP_FAILURE_RETRY(read(socket, results, size)) != (ssize_t)size)
        return cfs_fail(-EPIPE, "the keeper did not answer");
    return 0;
}

int server_keeper_rpc_say(int keeper_fd, enum cfs_keeper_rpc_kind kind)
{
    cfs_autofree struct cfs_keeper_rpc_message *message = cfs_alloc(sizeof *message);
    message->kind = kind;
    return send_message(keeper_fd, message, NULL, 0);
}

static void report(void *context, const char *phase, uint64_t done, uint64_t total)
{
    (void)phase;
    cfs_autofree struct cfs_keeper_rpc_message *message = cfs_alloc(sizeof *message);
    message->kind = CFS_KEEPER_RPC_PROGRESS;
    message->count = 1;
    message->items[0] = (struct cfs_keeper_rpc_item){.size = total, .offset = done};
    (void)send_message(*(const int *)context, message, NULL, 0);
}

struct cfs_progress server_keeper_rpc_progress(const int *keeper_fd)
{
    return (struct cfs_progress){report, (void *)keeper_fd};
}

/* Bytes that are in memory all travel in one unnamed file. */
static int offer_some(int socket, const struct cfs_offer *offers, size_t count, int32_t *results)
{
    cfs_autoclose int memory = memfd_create("offers", MFD_CLOEXEC);
    if (memory < 0)
        return cfs_errno();
    cfs_autofree struct cfs_keeper_rpc_message *message = cfs_alloc(sizeof *message);
    message->kind = CFS_KEEPER_RPC_ADOPT;
    message->count = (uint32_t)count;
    int fds[CFS_KEEPER_RPC_ITEMS + 1] = {memory};
    size_t fd_count = 1;
    uint64_t used = 0;
    for (size_t i = 0; i < count; i++) {
        const struct cfs_source *source = &offers[i].source;
        struct cfs_keeper_rpc_item *item = &message->items[i];
        *item = (struct cfs_keeper_rpc_item){offers[i].content.digest, offers[i].content.chunks,
                                             source->size, source->offset};
        if (source->data) {
            CFS_TRY(cfs_write_all(memory, source->data, source->size));
            item->offset = used;
            used += source->size;
        } else {
            item->file = fd_count;
            fds[fd_count++] = source->fd;
        }
    }
    CFS_TRY(send_message(socket, message, fds, fd_count));
    return receive_results(socket, results, count);
}

static void adopt(void *context, const struct cfs_store *store, int refs_fd,
                  struct cfs_offer *offers, size_t count)
{
    (void)store, (void)refs_fd;
    for (size_t done = 0; done < count; done += CFS_KEEPER_RPC_ITEMS) {
        size_t some = CFS_MIN(count - done, CFS_KEEPER_RPC_ITEMS);
        int32_t results[CFS_KEEPER_RPC_ITEMS] = {0};
        int rc = offer_some(*(const int *)context, offers + done, some, results);
        for (size_t i = 0; i < some; i++)
            offers[done + i].result = rc < 0 ? rc : results[i];
    }
}

static int release(void *context, const struct cfs_store *store, int refs_fd,
                   const struct cfs_digest *digests, size_t count)
{
    (void)store, (void)refs_fd;
    int socket = *(const int *)context;
    cfs_autofree struct cfs_keeper_rpc_message *message = cfs_alloc(sizeof *message);
    message->kind = CFS_KEEPER_RPC_RELEASE;
    for (size_t done = 0; done < count; done += message->count) {
        message->count = (uint32_t)CFS_MIN(count - done, CFS_KEEPER_RPC_ITEMS);
        for (size_t i = 0; i < message->count; i++)
            message->items[i].digest = digests[done + i];
        int32_t result = 0;
        CFS_TRY(send_message(socket, message, NULL, 0));
        CFS_TRY(receive_results(socket, &result, 1));
        if (result < 0)
            return cfs_fail(result, "the keeper cannot release content: %s", strerror(-result));
    }
    return 0;
}

struct cfs_dedup cfs_keeper_rpc(const int *keeper_fd)
{
    return (struct cfs_dedup){adopt, release, (void *)keeper_fd};
}
