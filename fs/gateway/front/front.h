/* The front: the half of a gateway that reads the agent's bytes. It can open no file and no
 * connection, and knows no credential. Each connection has a thread, which may block. */
#ifndef CARRELFS_GATEWAY_FRONT_H
#define CARRELFS_GATEWAY_FRONT_H

#include "gateway/process.h"

#include <gnutls/abstract.h>
#include <microhttpd.h>
#include <stdatomic.h>

#define FRONT_HEADER_MAX (16 * CFS_KIB)

struct front {
    struct gateway_settings settings;
    int supervisor, fetcher;
    pthread_mutex_t lock;       /* of the supervisor's socket, and of `damaged` */
    struct cfs_strings damaged; /* copies that could not be read to their end */
    struct MHD_Daemon *plain, *tls;
    atomic_uint_fast64_t connections, requests;
};

/* ---- Connections (http.c) ---- */

/* `settings`, `supervisor` and `fetcher` must be set. It starts threads. */
int front_start(struct front *front);
/* Counts a new connection. Past the limit, it refuses and closes it, and gives false. */
bool front_admit(struct front *front, int client, bool http);
/* Takes over a connection that was admitted. `tls_host` is NULL for plain HTTP, else the name for a
 * certificate if the client gives none. */
void front_serve(struct front *front, int client, const char *tls_host);

/* Enters the front's confinement (confine.c). */
int front_confine(void);

/* ---- Answers (answer.c, body.c) ---- */

struct front_request {
    struct front *front;
    char *method, *url;
    const char *accept;
    bool chunks; /* the client speaks HTTP/1.1 */
    struct cfs_match match;
};

/* Both give the status and the response, and tell the supervisor. */
unsigned front_answer(struct front_request *request, struct MHD_Response **out);
unsigned front_refuse(struct front_request *request, enum cfs_outcome why,
                      struct MHD_Response **out);
/* The body of a refusal. The caller frees it. */
char *front_refusal_text(enum cfs_outcome why);

/* A response whose body is read as the client takes it. The request must outlive it. */
struct front_body {
    struct MHD_Response *response;
    bool json; /* it starts with '{' */
};
/* Takes over `fd`. Fails if the copy's first block cannot be read. */
int front_body_from_copy(struct front_request *request, const char *path, int fd, uint64_t size,
                         struct front_body *out);
/* Waits for the first block. Gives CFS_SERVED_UPSTREAM, or why there is no response. */
enum cfs_outcome front_body_from_upstream(struct front_request *request, struct front_body *out);
bool front_copy_is_damaged(struct front *front, const char *path);

/* ---- The supervisor (supervisor.c) ---- */

void front_report(const struct front_request *request, enum cfs_outcome outcome, uint64_t size);
/* Has an archive logged before its first `size` bytes are sent, since its end may never come. */
void front_report_begun(const struct front_request *request, uint64_t size);

struct front_copy {
    int fd;
    uint64_t size;
};
/* Gives CFS_SERVED_BASE or CFS_SERVED_VIEW with the open copy; else CFS_MISSED, CFS_REFUSED_REVOKED
 * or CFS_FAILED_GATEWAY. With `recorded`, it looks only among what this gateway recorded. */
enum cfs_outcome front_open_copy(const struct front_request *request, const char *path,
                                 bool recorded, struct front_copy *out);

/* ---- Tunnels (tunnel.c) ---- */

/* Which of the allowed hosts it is, or -1. */
int front_find_host(const struct front *front, const struct cfs_url *target);
/* A socket that is connected to that host. */
int front_open_tunnel(struct front *front, int host);
/* Takes over a connection that was admitted, and joins it to that host. */
void front_tunnel_directly(struct front *front, int client, int host);
/* Sends a proxy request's header down a tunnel, in the form that its host expects. */
int front_forward_header(struct MHD_Connection *connection, const struct front_request *request,
                         int tunnel);
int front_forward_body(int tunnel, bool chunked, const char *data, size_t size);

/* ---- Certificates (certificates.c) ---- */

int front_certificates_begin(const struct gateway_settings *settings);
/* Says which host the client on this descriptor means, if its handshake names none. */
int front_certificates_expect(int client, const char *host);
gnutls_certificate_retrieve_function2 front_certificate;

#endif
