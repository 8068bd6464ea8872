/* carrelfs-front: takes the sandbox's connections and queries. */
#include "gateway/front/network.h"

#include <poll.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

/* Between tries when there is no descriptor to accept with. */
#define SHORTAGE_PAUSE_MS 50

static void take_connection(struct front *front, int listener, bool direct)
{
    int client = accept4(listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
    if (client < 0 && (errno == EMFILE || errno == ENFILE))
        poll(NULL, 0, SHORTAGE_PAUSE_MS);
    else if (client >= 0 && direct)
        front_take_direct(front, client);
    else if (client >= 0 && front_admit(front, client, true))
        front_serve(front, client, NULL);
}

static void take(struct front *front, int fd, json_int_t role)
{
    if (role == CFS_LISTEN_NAMES)
        front_take_query(front, fd);
    else if (role == CFS_ASK_NAMES)
        front_take_resolved(front, fd);
    else
        take_connection(front, fd, role == CFS_LISTEN_DIRECT);
}

static int set_up(struct front *front)
{
    CFS_TRY(gateway_process_begin(GATEWAY_FRONT, &front->settings));
    CFS_TRY(front_certificates_begin(&front->settings));
    CFS_TRY(front_confine(front->settings.max_connections));
    return front_start(front);
}

int main(void)
{
    static struct front front = {.supervisor = GATEWAY_SUPERVISOR_FD, .fetcher = GATEWAY_PEER_FD};
    gateway_process_ready(set_up(&front));

    const json_t *roles = front_network(&front, "roles");
    size_t count = json_array_size(roles);
    struct pollfd watched[CFS_GATEWAY_SOCKETS_MAX + 1];
    for (size_t i = 0; i < count; i++)
        watched[i] = (struct pollfd){.fd = FRONT_FIRST_LISTENER_FD + (int)i, .events = POLLIN};
    watched[count] = (struct pollfd){.fd = front.supervisor};
    while (TEMP_FAILURE_RETRY(poll(watched, count + 1, front_ahead_expire(&front))) >= 0 &&
           !watched[count].revents)
        for (size_t i = 0; i < count; i++)
            if (watched[i].revents)
                take(&front, watched[i].fd, json_integer_value(json_array_get(roles, i)));
    _exit(EXIT_SUCCESS);
}
