/* Deduplicating for a server. It may have been taken over, so only what its descriptors hold is
 * believed, and the store hashes that again. */
#include "shared.h"

#define FDS_MAX (CFS_KEEPER_RPC_ITEMS + 1)

struct delivery {
    struct cfs_keeper_rpc_message message;
    int fds[FDS_MAX];
    size_t fd_count;
};

/* Gives 1 for a message that is well formed. */
static int receive(int socket, struct delivery *out)
{
    union {
        struct cmsghdr header;
        char room[CMSG_SPACE(sizeof out->fds)];
    } control;
    struct iovec body = {&out->message, sizeof out->message};
    struct msghdr header = {.msg_iov = &body,
                            .msg_iovlen = 1,
                            .msg_control = &control,
                            .msg_controllen = sizeof control};
    ssize_t size = TEMP_FAILURE_RETRY(recvmsg(socket, &header, MSG_CMSG_CLOEXEC));
    /* An empty message can bring descriptors too, and they must be closed. */
    const struct cmsghdr *rights = size >= 0 ? CMSG_FIRSTHDR(&header) : NULL;
    if (rights && rights->cmsg_type == SCM_RIGHTS) {
        out->fd_count = CFS_MIN((rights->cmsg_len - CMSG_LEN(0)) / sizeof(int), FDS_MAX);
        memcpy(out->fds, control.room + CMSG_LEN(0), out->fd_count * sizeof(int));
    }
    size_t expected = offsetof(struct cfs_keeper_rpc_message, items) +
                      (size_t)out->message.count * sizeof(struct cfs_keeper_rpc_item);
    return size > 0 && (size_t)size == expected;
}

static bool has_bytes(const struct delivery *delivery, const struct cfs_keeper_rpc_item *item)
{
    struct stat file;
    return item->file < delivery->fd_count && fstat(delivery->fds[item->file], &file) == 0 &&
           S_ISREG(file.st_mode) && item->size && item->size <= (uint64_t)file.st_size &&
           item->offset <= (uint64_t)file.st_size - item->size;
}

static void adopt(const struct cfs_store *store, int refs_fd, const struct delivery *delivery,
                  bool paced, int32_t *results)
{
    cfs_autofree struct cfs_offer *offers = cfs_alloc(CFS_KEEPER_RPC_ITEMS * sizeof *offers);
    size_t count = 0;
    for (size_t i = 0; i < delivery->message.count; i++) {
        const struct cfs_keeper_rpc_item *item = &delivery->message.items[i];
        results[i] = has_bytes(delivery, item) ? 0 : -EINVAL;
        if (results[i] == 0)
            offers[count++] = (struct cfs_offer){
                .content = {item->digest, item->chunks, item->size},
                .source = {NULL, delivery->fds[item->file], item->offset, item->size}};
    }
    cfs_blobs_adopt_paced(store, refs_fd, offers, count, paced);
    for (size_t i = 0, offer = 0; i < delivery->message.count; i++)
        if (results[i] == 0)
            results[i] = offers[offer++].result;
}

static int release(const struct cfs_store *store, int refs_fd,
                   const struct cfs_keeper_rpc_message *message, bool paced)
{
    struct cfs_digest digests[CFS_KEEPER_RPC_ITEMS];
    for (size_t i = 0; i < message->count; i++)
        digests[i] = message->items[i].digest;
    return cfs_blobs_release_paced(store, refs_fd, digests, message->count, paced);
}

int keeper_answer(const struct cfs_store *store, int refs_fd, int server_fd, bool paced)
{
    cfs_autofree struct delivery *delivery = cfs_alloc(sizeof *delivery);
    int kind = receive(server_fd, delivery) ? (int)delivery->message.kind : 0;
    int32_t results[CFS_KEEPER_RPC_ITEMS];
    size_t count = 0;
    if (kind == CFS_KEEPER_RPC_ADOPT) {
        adopt(store, refs_fd, delivery, paced, results);
        count = delivery->message.count;
    } else if (kind == CFS_KEEPER_RPC_RELEASE) {
        results[count++] = release(store, refs_fd, &delivery->message, paced);
    }
    for (size_t i = 0; i < delivery->fd_count; i++)
        cfs_closep(&delivery->fds[i]);
    if (count)
        (void)send(server_fd, results, count * sizeof *results, MSG_NOSIGNAL | MSG_DONTWAIT);
    return kind;
}
