/* carrelfs-front: takes the sandbox's connections. */
#include "gateway/front/front.h"

#include <poll.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

/* Between tries when there is no descriptor to accept with. */
#define SHORTAGE_PAUSE_MS 50

static void take_connection(struct front *front, int listener, const json_t *purpose)
{
    int client = accept4(listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
    if (client < 0) {
        if (errno == EMFILE || errno == ENFILE)
            poll(NULL, 0, SHORTAGE_PAUSE_MS);
        return;
    }
    const json_t *tunnel = json_object_get(purpose, "tunnel");
    const char *tls_host = json_string_value(json_object_get(purpose, "tls_host"));
    if (!front_admit(front, client, !tunnel && !tls_host))
        return;
    if (tunnel)
        front_tunnel_directly(front, client, (int)json_integer_value(tunnel));
    else
        front_serve(front, client, tls_host);
}

static int set_up(struct front *front)
{
    CFS_TRY(gateway_process_begin(GATEWAY_FRONT, &front->settings));
    CFS_TRY(front_certificates_begin(&front->settings));
    CFS_TRY(front_confine());
    return front_start(front);
}

int main(void)
{
    static struct front front = {.supervisor = GATEWAY_SUPERVISOR_FD, .fetcher = GATEWAY_PEER_FD};
    gateway_process_ready(set_up(&front));

    const json_t *purposes = json_object_get(front.settings.json, "listeners");
    size_t count = json_array_size(purposes);
    struct pollfd watched[GATEWAY_LISTENERS_MAX + 1];
    for (size_t i = 0; i < count; i++)
        watched[i] = (struct pollfd){.fd = FRONT_FIRST_LISTENER_FD + (int)i, .events = POLLIN};
    watched[count] = (struct pollfd){.fd = front.supervisor};
    while (TEMP_FAILURE_RETRY(poll(watched, count + 1, -1)) > 0 && !watched[count].revents)
        for (size_t i = 0; i < count; i++)
            if (watched[i].revents)
                take_connection(&front, watched[i].fd, json_array_get(purposes, i));
    _exit(EXIT_SUCCESS);
}
