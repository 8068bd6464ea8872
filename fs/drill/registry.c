/* The drill's registry. Only the drill's own requests matter to it, so it takes one at a time, and
 * reads no more of each than its first line. */
#include "drill/network.h"

#include <poll.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#define REQUEST_MAX 4096
#define PATIENCE_MS 1000

struct registry {
    json_t *stored, *cached; /* sets of paths */
    unsigned long requests;
};

static bool read_request(int client, char *request)
{
    size_t size = 0;
    while (!strstr(request, "\r\n\r\n")) {
        ssize_t got = poll(&(struct pollfd){.fd = client, .events = POLLIN}, 1, PATIENCE_MS) == 1
                          ? read(client, request + size, REQUEST_MAX - 1 - size)
                          : -1;
        if (got <= 0)
            return false;
        size += (size_t)got;
    }
    return true;
}

/* Gives the status. */
static int act(struct registry *registry, const char *method, const char *path,
               struct cfs_buf *body, bool *miss)
{
    if (strcmp(method, "PUT") == 0 || strcmp(method, "MKCOL") == 0) {
        json_object_set_new(registry->stored, path, json_true());
        return 201;
    }
    if (cfs_has_suffix(path, "/")) {
        for (void *at = json_object_iter(registry->stored); at;
             at = json_object_iter_next(registry->stored, at))
            if (cfs_has_prefix(json_object_iter_key(at), path))
                cfs_buf_printf(body, "%s\n", json_object_iter_key(at));
        return 200;
    }
    if (cfs_has_prefix(path, "/package")) {
        *miss = !json_object_get(registry->cached, path);
        if (*miss)
            poll(NULL, 0, DRILL_MISS_MS);
        json_object_set_new(registry->cached, path, json_true());
    } else if (!json_object_get(registry->stored, path)) {
        cfs_buf_printf(body, "request %lu found nothing\n", registry->requests);
        return 404;
    }
    cfs_buf_printf(body, "%s\n", path);
    return 200;
}

static void answer(struct registry *registry, int client)
{
    char request[REQUEST_MAX] = "";
    if (!read_request(client, request))
        return;
    char *rest = request;
    const char *method = strsep(&rest, " ");
    const char *path = rest ? strsep(&rest, " ") : "";
    cfs_autobuf struct cfs_buf body = {0};
    cfs_buf_printf(&body, "\n");
    bool miss = false;
    int status = act(registry, method, path, &body, &miss);

    cfs_autobuf struct cfs_buf out = {0};
    cfs_buf_printf(&out, "HTTP/1.1 %d Done\r\nConnection: close\r\n" DRILL_COUNTER_HEADER "%lu\r\n",
                   status, ++registry->requests);
    if (miss)
        cfs_buf_printf(&out, "Transfer-Encoding: chunked\r\n\r\n");
    else
        cfs_buf_printf(&out, "Content-Length: %zu\r\n\r\n", body.size);
    if (strcmp(method, "HEAD") != 0 && miss)
        cfs_buf_printf(&out, "%zx\r\n%s\r\n0\r\n\r\n", body.size, (char *)body.data);
    else if (strcmp(method, "HEAD") != 0)
        cfs_buf_add(&out, body.data, body.size);
    send(client, out.data, out.size, MSG_NOSIGNAL);
}

_Noreturn void drill_registry_serve(int listener)
{
    struct registry registry = {json_object(), json_object()};
    for (;;) {
        cfs_autoclose int client = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
        if (client >= 0)
            answer(&registry, client);
    }
}
