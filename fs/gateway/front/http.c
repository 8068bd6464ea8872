/* Connections and requests. libmicrohttpd parses all HTTP, and GnuTLS all TLS. */
#include "gateway/front/front.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

/* For a request's header and for sending. A header that does not fit gets the library's own 431. */
#define CONNECTION_MEMORY (160 * CFS_KIB)
/* Closing on a client that is still sending resets the connection, and it would try again. So this
 * much of a body is read and dropped before the answer. */
#define DROPPED_BODY_MAX (8 * CFS_MIB)
#define TLS_HANDSHAKE_BYTE 0x16
#define CONNECTED "HTTP/1.1 200 Connection established\r\n\r\n"

struct connection {
    bool handed_over; /* it goes on under another descriptor, and is counted there */
};

struct exchange {
    struct front_request request;
    char *target; /* as the request line has it */
    bool begun;
    enum cfs_outcome refusal; /* CFS_OUTCOMES if there is none yet */
    uint64_t dropped;
    int tunnel;
};

static const char *header(struct MHD_Connection *connection, const char *name)
{
    return MHD_lookup_connection_value(connection, MHD_HEADER_KIND, name);
}

static int socket_of(struct MHD_Connection *connection)
{
    return MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
}

static enum MHD_Result respond(struct MHD_Connection *connection, struct exchange *exchange)
{
    struct front_request *request = &exchange->request;
    struct MHD_Response *response = NULL;
    unsigned status = exchange->refusal == CFS_OUTCOMES
                          ? front_answer(request, &response)
                          : front_refuse(request, exchange->refusal, &response);
    /* Waiting for the registry was not the client's idleness. Setting the limit anew restarts it.
     */
    MHD_set_connection_option(connection, MHD_CONNECTION_OPTION_TIMEOUT, 0U);
    MHD_set_connection_option(connection, MHD_CONNECTION_OPTION_TIMEOUT,
                              (unsigned)request->front->settings.idle_seconds);
    enum MHD_Result result = MHD_queue_response(connection, status, response);
    MHD_destroy_response(response);
    return result;
}

/* ---- CONNECT ---- */

/* The library has no call to give up a connection, and shuts down the socket when it ends one. So
 * it is left a descriptor of something else. */
static int take_socket(struct MHD_Connection *connection)
{
    int fd = socket_of(connection);
    cfs_autoclose int taken = fcntl(fd, F_DUPFD_CLOEXEC, 0);
    if (taken < 0 || dup3(STDIN_FILENO, fd, O_CLOEXEC) < 0)
        return cfs_errno();
    struct connection *state =
        MHD_get_connection_info(connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
    state->handed_over = true;
    return cfs_steal_fd(&taken);
}

/* What follows is requests again, in TLS or not. */
static void serve_inside(struct front *front, struct MHD_Connection *connection, const char *host)
{
    struct pollfd client = {.fd = socket_of(connection), .events = POLLIN};
    uint8_t first;
    if (poll(&client, 1, (int)front->settings.idle_seconds * 1000) != 1 ||
        recv(client.fd, &first, 1, MSG_PEEK) != 1)
        return;
    int taken = take_socket(connection);
    if (taken >= 0)
        front_serve(front, taken, first == TLS_HANDSHAKE_BYTE ? host : NULL);
}

static enum MHD_Result handle_connect(struct MHD_Connection *connection, struct exchange *exchange)
{
    struct front *front = exchange->request.front;
    struct cfs_url target;
    if (cfs_url_parse_authority(exchange->target, &target) < 0) {
        exchange->refusal = CFS_REFUSED_URL;
        return respond(connection, exchange);
    }
    int host = front_find_host(front, &target);
    if (host >= 0 && (exchange->tunnel = front_open_tunnel(front, host)) < 0) {
        exchange->refusal = CFS_FAILED_UPSTREAM;
        return respond(connection, exchange);
    }
    if (gateway_send_all(socket_of(connection), CONNECTED, strlen(CONNECTED)) < 0)
        return MHD_NO;
    if (host >= 0)
        gateway_relay(socket_of(connection), exchange->tunnel);
    else
        serve_inside(front, connection, target.host);
    return MHD_NO;
}

/* ---- Other requests ---- */

static int tunnel_host_of(const struct front *front, const char *url)
{
    if (!cfs_has_prefix(url, "http://"))
        return -1;
    cfs_autofree char *origin =
        cfs_memdup(url, strlen("http://") + strcspn(url + strlen("http://"), "/"));
    struct cfs_url target;
    return cfs_url_parse(origin, &target) < 0 ? -1 : front_find_host(front, &target);
}

static enum MHD_Result forward(struct MHD_Connection *connection, struct exchange *exchange,
                               const char *data, size_t *size)
{
    bool chunked = header(connection, MHD_HTTP_HEADER_TRANSFER_ENCODING);
    if (front_forward_body(exchange->tunnel, chunked, data, *size) < 0)
        return MHD_NO;
    if (*size) {
        *size = 0;
        return MHD_YES;
    }
    gateway_relay(socket_of(connection), exchange->tunnel);
    return MHD_NO;
}

static bool has_body_to_drop(struct MHD_Connection *connection)
{
    const char *length = header(connection, MHD_HTTP_HEADER_CONTENT_LENGTH);
    uint64_t size = 0;
    return !header(connection, MHD_HTTP_HEADER_EXPECT) &&
           (!length || (cfs_parse_count(length, &size) == 0 && size <= DROPPED_BODY_MAX));
}

/* The library calls once with the header, once for each piece of the body, and once more. An answer
 * to the first call ends the connection. */
static enum MHD_Result begin(struct MHD_Connection *connection, struct exchange *exchange,
                             const char *method, const char *version)
{
    struct front_request *request = &exchange->request;
    struct front *front = request->front;
    bool tls =
        MHD_get_connection_info(connection, MHD_CONNECTION_INFO_DAEMON)->daemon == front->tls;
    const char *host = header(connection, MHD_HTTP_HEADER_HOST);
    exchange->begun = true;
    request->method = cfs_strdup(method);
    request->url = *exchange->target == '/' ? cfs_format("%s://%s%s", tls ? "https" : "http",
                                                         host ? host : "", exchange->target)
                                            : cfs_strdup(exchange->target);
    request->accept = header(connection, MHD_HTTP_HEADER_ACCEPT);
    request->chunks = strcmp(version, MHD_HTTP_VERSION_1_0) != 0;

    bool connect = !tls && strcmp(method, MHD_HTTP_METHOD_CONNECT) == 0;
    int tunnel_host = tls ? -1 : tunnel_host_of(front, request->url);
    if (MHD_get_connection_info(connection, MHD_CONNECTION_INFO_REQUEST_HEADER_SIZE)->header_size >
        FRONT_HEADER_MAX) {
        exchange->refusal = CFS_REFUSED_HEADER;
    } else if (connect) {
        return handle_connect(connection, exchange);
    } else if (tunnel_host >= 0) {
        exchange->tunnel = front_open_tunnel(front, tunnel_host);
        if (exchange->tunnel >= 0)
            return front_forward_header(connection, request, exchange->tunnel) < 0 ? MHD_NO
                                                                                   : MHD_YES;
        exchange->refusal = CFS_FAILED_UPSTREAM;
    } else if (++front->requests > front->settings.max_requests) {
        exchange->refusal = CFS_REFUSED_REQUESTS;
    } else if (strcmp(method, MHD_HTTP_METHOD_GET) != 0 &&
               strcmp(method, MHD_HTTP_METHOD_HEAD) != 0) {
        exchange->refusal = CFS_REFUSED_METHOD;
    }
    return has_body_to_drop(connection) ? MHD_YES : respond(connection, exchange);
}

static enum MHD_Result handle(void *context, struct MHD_Connection *connection, const char *path,
                              const char *method, const char *version, const char *data,
                              size_t *size, void **state)
{
    (void)context, (void)path;
    struct exchange *exchange = *state;
    if (!exchange->begun)
        return begin(connection, exchange, method, version);
    if (exchange->tunnel >= 0)
        return forward(connection, exchange, data, size);
    if (*size == 0)
        return respond(connection, exchange);
    exchange->dropped += *size;
    *size = 0;
    if (exchange->dropped <= DROPPED_BODY_MAX)
        return MHD_YES;
    front_report(&exchange->request, CFS_REFUSED_METHOD, 0);
    return MHD_NO;
}

/* ---- Lifetimes ---- */

static void *on_request(void *context, const char *target, struct MHD_Connection *connection)
{
    (void)connection;
    struct exchange *exchange = cfs_alloc(sizeof *exchange);
    exchange->request.front = context;
    exchange->target = cfs_strdup(target ? target : "");
    exchange->refusal = CFS_OUTCOMES;
    exchange->tunnel = -1;
    return exchange;
}

static void free_exchange(struct exchange *exchange)
{
    if (!exchange)
        return;
    cfs_match_clear(&exchange->request.match);
    cfs_closep(&exchange->tunnel);
    free(exchange->request.method);
    free(exchange->request.url);
    free(exchange->target);
    free(exchange);
}

static void on_request_end(void *context, struct MHD_Connection *connection, void **state,
                           enum MHD_RequestTerminationCode why)
{
    (void)context, (void)connection, (void)why;
    free_exchange(cfs_steal(*state));
}

static void on_connection(void *context, struct MHD_Connection *connection, void **socket_context,
                          enum MHD_ConnectionNotificationCode what)
{
    (void)connection;
    struct front *front = context;
    if (what == MHD_CONNECTION_NOTIFY_STARTED) {
        *socket_context = cfs_alloc(sizeof(struct connection));
        return;
    }
    cfs_autofree struct connection *state = *socket_context;
    if (!state->handed_over)
        front->connections--;
}

static struct MHD_Daemon *start_daemon(struct front *front, bool tls)
{
    unsigned flags = MHD_USE_NO_LISTEN_SOCKET | MHD_USE_THREAD_PER_CONNECTION |
                     MHD_USE_INTERNAL_POLLING_THREAD | MHD_USE_POLL | MHD_USE_ITC;
    /* The library's limit on connections is never met: front_admit() keeps the real one. */
    return MHD_start_daemon(
        flags | (tls ? MHD_USE_TLS : 0), 0, NULL, NULL, handle, front, MHD_OPTION_URI_LOG_CALLBACK,
        on_request, front, MHD_OPTION_NOTIFY_COMPLETED, on_request_end, front,
        MHD_OPTION_NOTIFY_CONNECTION, on_connection, front, MHD_OPTION_CONNECTION_LIMIT,
        (unsigned)gateway_descriptor_limit(&front->settings), MHD_OPTION_CONNECTION_TIMEOUT,
        (unsigned)front->settings.idle_seconds, MHD_OPTION_CONNECTION_MEMORY_LIMIT,
        (size_t)CONNECTION_MEMORY, MHD_OPTION_THREAD_STACK_SIZE, (size_t)GATEWAY_STACK_SIZE,
        tls ? MHD_OPTION_HTTPS_CERT_CALLBACK : MHD_OPTION_END, front_certificate, MHD_OPTION_END);
}

int front_start(struct front *front)
{
    pthread_mutex_init(&front->lock, NULL);
    front->plain = start_daemon(front, false);
    front->tls = start_daemon(front, true);
    return front->plain && front->tls ? 0
                                      : cfs_fail(-EIO, "libmicrohttpd cannot start, or has no TLS");
}

bool front_admit(struct front *front, int client, bool http)
{
    if (++front->connections <= front->settings.max_connections)
        return true;
    front->connections--;
    front_report(&(struct front_request){.front = front}, CFS_REFUSED_CONNECTIONS, 0);
    cfs_autofree char *text = front_refusal_text(CFS_REFUSED_CONNECTIONS);
    cfs_autofree char *answer =
        cfs_format("HTTP/1.1 403 Forbidden\r\nConnection: close\r\nContent-Length: %zu\r\n\r\n%s",
                   strlen(text), text);
    if (http)
        send(client, answer, strlen(answer), MSG_DONTWAIT | MSG_NOSIGNAL);
    shutdown(client, SHUT_WR);
    close(client);
    return false;
}

void front_serve(struct front *front, int client, const char *tls_host)
{
    const struct sockaddr_in peer = {.sin_family = AF_INET};
    if (tls_host && front_certificates_expect(client, tls_host) < 0) {
        close(client);
        front->connections--;
    } else if (MHD_add_connection(tls_host ? front->tls : front->plain, client,
                                  (const struct sockaddr *)&peer, sizeof peer) != MHD_YES) {
        front->connections--;
    }
}
