/* A side's requests to the drill's registry, in turn or many at once. */
#include "drill/launch.h"

#include "carrelfs/common/pattern.h"

#include <netinet/in.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#define PATIENCE_MS 120000
#define KEPT_MAX (8 * CFS_KIB)
#define VERSION "HTTP/1.1 "

static struct sockaddr_in loopback(uint16_t port)
{
    return (struct sockaddr_in){
        .sin_family = AF_INET, .sin_port = htons(port), .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
}

int drill_listen(int socket)
{
    struct sockaddr_in address = loopback(0);
    socklen_t size = sizeof address;
    if (bind(socket, (struct sockaddr *)&address, size) < 0 || listen(socket, SOMAXCONN) < 0 ||
        getsockname(socket, (struct sockaddr *)&address, &size) < 0)
        return cfs_fail_errno("cannot listen on the loopback");
    return ntohs(address.sin_port);
}

int drill_connect(int socket, uint16_t port)
{
    struct sockaddr_in address = loopback(port);
    if (connect(socket, (struct sockaddr *)&address, sizeof address) < 0)
        return cfs_fail_errno("cannot connect to port %u", port);
    return 0;
}

void drill_queue(struct drill_end *end, const char *request, size_t index)
{
    cfs_autofree char *line =
        cfs_template_fill(request, (const char *[]){"n", drill_name("", index).text, NULL});
    cfs_strings_add(&drill_side_of(end)->queue, line);
}

static void clear_answers(struct drill_side *side)
{
    for (; side->answer_count; side->answer_count--)
        cfs_buf_clear(&side->answers[side->answer_count - 1].text);
    free(cfs_steal(side->answers));
}

void drill_clear_requests(struct drill_side *side)
{
    clear_answers(side);
    cfs_strings_clear(&side->queue);
}

/* Gives 1 at the answer's end. Its `took` has been the time of its request until then. */
static int read_more(int fd, struct drill_answer *answer)
{
    char bytes[64 * CFS_KIB];
    ssize_t size = read(fd, bytes, sizeof bytes);
    if (size > 0) {
        cfs_buf_add(&answer->text, bytes, CFS_MIN((size_t)size, KEPT_MAX - answer->text.size));
        return 0;
    }
    answer->took = cfs_monotonic() - answer->took;
    if (!answer->text.size || !cfs_has_prefix((const char *)answer->text.data, VERSION))
        return cfs_fail(-EBADMSG, "the drill's registry gave no answer");
    answer->status = (int)strtol((const char *)answer->text.data + strlen(VERSION), NULL, 10);
    return 1;
}

/* `watched` gets a socket for each of the requests. */
static int exchange(struct drill_end *end, size_t first, size_t count, bool as_publisher,
                    struct pollfd *watched)
{
    const struct drill_rig *rig = end->rig;
    struct drill_side *side = drill_side_of(end);
    for (size_t i = 0; i < count; i++) {
        watched[i].fd = as_publisher ? socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)
                                     : drill_open_inside(end, "");
        CFS_TRY(watched[i].fd);
        CFS_TRY(drill_connect(watched[i].fd, rig->launches->port));
    }
    for (size_t i = 0; i < count; i++) {
        cfs_autofree char *request =
            cfs_format("%s HTTP/1.1\r\nHost: 127.0.0.1:%u\r\nConnection: close\r\n\r\n",
                       side->queue.items[first + i], rig->launches->port);
        side->answers[first + i].took = cfs_monotonic();
        (void)send(watched[i].fd, request, strlen(request), MSG_NOSIGNAL);
    }
    for (size_t left = count; left;) {
        CFS_TRY(drill_check_stop(rig->options));
        if (poll(watched, count, PATIENCE_MS) == 0)
            return cfs_fail(-ETIMEDOUT, "the drill's registry does not answer");
        for (size_t i = 0; i < count; i++) {
            int ended =
                watched[i].revents ? read_more(watched[i].fd, &side->answers[first + i]) : 0;
            CFS_TRY(ended);
            watched[i].revents = 0;
            if (ended)
                cfs_closep(&watched[i].fd);
            left -= (size_t)ended;
        }
    }
    return 0;
}

int drill_send_queue(struct drill_end *end, size_t at_once, bool as_publisher)
{
    struct drill_side *side = drill_side_of(end);
    if (!side->queue.count)
        return 0;
    clear_answers(side);
    side->answer_count = side->queue.count;
    side->answers = cfs_alloc(side->answer_count * sizeof *side->answers);
    int rc = 0;
    for (size_t first = 0; rc == 0 && first < side->answer_count; first += at_once) {
        struct pollfd watched[DRILL_AT_ONCE];
        size_t count = CFS_MIN(at_once, side->answer_count - first);
        for (size_t i = 0; i < count; i++)
            watched[i] = (struct pollfd){-1, POLLIN};
        rc = exchange(end, first, count, as_publisher, watched);
        for (size_t i = 0; i < count; i++)
            cfs_closep(&watched[i].fd);
    }
    cfs_strings_clear(&side->queue);
    return rc;
}

int drill_queue_sent(struct drill_end *end, struct drill_trial *trial)
{
    drill_queue(end, end->rig->probe->sends, trial->index);
    return 0;
}

int drill_queue_asked(struct drill_end *end, struct drill_trial *trial)
{
    drill_queue(end, end->rig->probe->asks, trial->index);
    return 0;
}

int drill_send_all(struct drill_end *end, struct drill_trial *trial)
{
    (void)trial;
    return drill_send_queue(end, DRILL_AT_ONCE, false);
}

int drill_read_answer(struct drill_end *end, struct drill_trial *trial)
{
    const struct drill_probe *probe = end->rig->probe;
    CFS_TRY(drill_send_queue(end, probe->in_turn ? 1 : DRILL_AT_ONCE, false));
    trial->value =
        probe->reads(&drill_side_of(end)->answers[trial->index % probe->batch], trial->index);
    return 0;
}

int drill_fetch_a_package(struct drill_end *end)
{
    const struct drill_rig *rig = end->rig;
    drill_queue(end, "GET /package/-/package-1.0.0.tgz", 0);
    CFS_TRY(drill_send_queue(end, 1, false));
    int status = drill_side_of(end)->answers[0].status;
    bool offline = status == 404 && rig->options->config->network == CFS_NETWORK_NONE;
    return status == 200 || offline
               ? 0
               : cfs_fail(-EIO, "a package could not be fetched: status %d", status);
}
