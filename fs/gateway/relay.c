/* A tunnel's bytes. A tunnel has no idle limit: a model's API may be silent for many minutes. */
#include "gateway/process.h"

#include <poll.h>
#include <sys/socket.h>

#define RELAY_BUFFER_SIZE (32 * CFS_KIB)

/* One direction. It either holds bytes to send, or waits for more. */
struct flow {
    int from, to;
    size_t start, end;
    bool ended;
    uint8_t bytes[RELAY_BUFFER_SIZE];
};

static struct pollfd awaited(const struct flow *flow)
{
    if (flow->start < flow->end)
        return (struct pollfd){.fd = flow->to, .events = POLLOUT};
    return (struct pollfd){.fd = flow->ended ? -1 : flow->from, .events = POLLIN};
}

static bool advance(struct flow *flow)
{
    ssize_t size;
    if (flow->start < flow->end) {
        size = send(flow->to, flow->bytes + flow->start, flow->end - flow->start,
                    MSG_DONTWAIT | MSG_NOSIGNAL);
        flow->start += (size_t)CFS_MAX(size, 0);
    } else {
        size = recv(flow->from, flow->bytes, sizeof flow->bytes, MSG_DONTWAIT);
        flow->start = 0;
        flow->end = (size_t)CFS_MAX(size, 0);
        flow->ended = size == 0;
        if (flow->ended)
            shutdown(flow->to, SHUT_WR);
    }
    return size >= 0 || errno == EAGAIN || errno == EINTR;
}

void gateway_relay(int first, int second)
{
    struct flow flows[] = {{.from = first, .to = second}, {.from = second, .to = first}};
    while (!flows[0].ended || !flows[1].ended) {
        struct pollfd watched[] = {awaited(&flows[0]), awaited(&flows[1])};
        if (poll(watched, CFS_COUNT(watched), -1) < 0 && errno != EINTR)
            return;
        for (size_t i = 0; i < CFS_COUNT(flows); i++)
            if (watched[i].revents && !advance(&flows[i]))
                return;
    }
}

int gateway_send_all(int socket, const void *data, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t sent = send(socket, (const char *)data + done, size - done, MSG_NOSIGNAL);
        if (sent >= 0)
            done += (size_t)sent;
        else if (errno == EAGAIN || errno == EINTR)
            poll(&(struct pollfd){.fd = socket, .events = POLLOUT}, 1, -1);
        else
            return cfs_errno();
    }
    return 0;
}
