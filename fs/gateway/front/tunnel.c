/* Tunnels to the hosts that --allow-host names. */
#include "gateway/front/front.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

int front_find_host(const struct front *front, const struct cfs_url *target)
{
    for (size_t i = 0; i < front->settings.host_count; i++) {
        const struct cfs_url *host = &front->settings.hosts[i];
        if (host->port == target->port && strcmp(host->host, target->host) == 0)
            return (int)i;
    }
    return -1;
}

int front_open_tunnel(struct front *front, int host)
{
    cfs_autoclose int tunnel = gateway_ask_tunnel(front->fetcher, (size_t)host);
    CFS_TRY(tunnel);
    char open;
    return cfs_read_all(tunnel, &open, 1) == 1 ? cfs_steal_fd(&tunnel) : -EHOSTUNREACH;
}

struct direct {
    struct front *front;
    int client, host;
};

static void end_direct(struct direct *direct)
{
    direct->front->connections--;
    close(direct->client);
    free(direct);
}

static void *run_direct(void *argument)
{
    struct direct *direct = argument;
    cfs_autoclose int tunnel = front_open_tunnel(direct->front, direct->host);
    if (tunnel >= 0) {
        gateway_relay(direct->client, tunnel);
    } else {
        const struct cfs_url *host = &direct->front->settings.hosts[direct->host];
        cfs_autofree char *name = cfs_format("%s:%u", host->host, host->port);
        front_report(&(struct front_request){.front = direct->front, .url = name},
                     CFS_FAILED_UPSTREAM, 0);
    }
    end_direct(direct);
    return NULL;
}

void front_tunnel_directly(struct front *front, int client, int host)
{
    struct direct *direct = cfs_alloc(sizeof *direct);
    *direct = (struct direct){front, client, host};
    if (gateway_start_thread(run_direct, direct) < 0)
        end_direct(direct);
}

/* ---- Plain HTTP, which clients send to a proxy without CONNECT ---- */

static enum MHD_Result add_header(void *context, enum MHD_ValueKind kind, const char *name,
                                  const char *value)
{
    (void)kind;
    static const char *const FOR_THE_PROXY[] = {"Connection", "Proxy-Connection",
                                                "Proxy-Authorization", "Expect"};
    for (size_t i = 0; i < CFS_COUNT(FOR_THE_PROXY); i++)
        if (strcasecmp(name, FOR_THE_PROXY[i]) == 0)
            return MHD_YES;
    cfs_buf_printf(context, "%s: %s\r\n", name, value ? value : "");
    return MHD_YES;
}

/* The client's next request may be for another host, so the connection ends after this one. */
int front_forward_header(struct MHD_Connection *connection, const struct front_request *request,
                         int tunnel)
{
    const char *path = strchr(request->url + strlen("http://"), '/');
    cfs_autobuf struct cfs_buf header = {0};
    cfs_buf_printf(&header, "%s %s HTTP/1.%d\r\n", request->method, path ? path : "/",
                   request->chunks);
    MHD_get_connection_values(connection, MHD_HEADER_KIND, add_header, &header);
    cfs_buf_printf(&header, "Connection: close\r\n\r\n");
    return gateway_send_all(tunnel, header.data, header.size);
}

int front_forward_body(int tunnel, bool chunked, const char *data, size_t size)
{
    if (!chunked)
        return gateway_send_all(tunnel, data, size);
    cfs_autobuf struct cfs_buf chunk = {0};
    cfs_buf_printf(&chunk, "%zx\r\n", size);
    cfs_buf_add(&chunk, size ? data : "", size);
    cfs_buf_printf(&chunk, "\r\n");
    return gateway_send_all(tunnel, chunk.data, chunk.size);
}
