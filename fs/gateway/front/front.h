/* The front: the half of a gateway that reads the agent's bytes. It can open no file and no
 * connection, and knows no credential. Each connection has a thread, which may block. */
#ifndef CARRELFS_GATEWAY_FRONT_H
#define CARRELFS_GATEWAY_FRONT_H

#include "gateway/process.h"

#include <gnutls/abstract.h>
#include <stdatomic.h>

#define FRONT_HEADER_MAX (16 * CFS_KIB)
#define FRONT_BODY_MAX GATEWAY_CONTENT_MAX

/* Valid when zeroed (table.c). One that cannot grow starts again from empty. */
struct front_table {
    pthread_mutex_t lock;
    struct front_slot *slots;
    size_t room, count;
};
/* Keeps the least value that a hash has been given, and gives it. INT64_MAX only looks. */
int64_t front_table_least(struct front_table *table, uint64_t hash, int64_t value);

/* Valid when zeroed (ahead.c). */
struct front_ahead {
    pthread_mutex_t lock;
    struct front_guess *first; /* the oldest */
    uint64_t count, waiting, started;
    int64_t walks_until;
};

struct front {
    struct gateway_settings settings;
    int supervisor, fetcher;
    pthread_mutex_t lock;       /* of the supervisor's socket, and of `damaged` */
    struct cfs_strings damaged; /* copies that could not be read to their end */
    struct front_table claims;  /* words from metadata: see claims.c */
    struct front_ahead ahead;
    gnutls_certificate_credentials_t credentials;
    atomic_uint_fast64_t connections, requests, exchanges, body_bytes, rebuilt_bytes;
};

/* ---- Connections (connection.c) ---- */

/* `settings`, `supervisor` and `fetcher` must be set. */
int front_start(struct front *front);
/* Counts a new connection. Past the limit, it refuses and closes it, and gives false. */
bool front_admit(struct front *front, int client, bool http);
/* Takes over a connection that was admitted. `tls_host` is NULL for plain HTTP, else the name for a
 * certificate if the client gives none. */
void front_serve(struct front *front, int client, const char *tls_host);

/* Enters the front's confinement (confine.c). */
int front_confine(uint64_t connections);

/* ---- Requests (request.c) ---- */

#define FRONT_SIZE_UNKNOWN UINT64_MAX

/* The body of an answer: a copy, a stream from the fetcher, or a text. */
struct front_body {
    int fd;     /* the copy, the fetcher's socket, or -1 */
    char *copy; /* its path, if it is one */
    /* What is still to be sent starts at `offset`, and has `left` bytes or FRONT_SIZE_UNKNOWN. */
    uint64_t offset, left;
    uint64_t block_at; /* where the packet's block lies in the whole */
    size_t block_size;
    int64_t sent_at; /* when some of it last was, while the next block had not come */
    struct gateway_packet *packet;
    struct front_scan *scan; /* if it is metadata from a registry, and there are copies; or NULL */
};

struct front_request {
    struct front *front;
    char *method, *url;
    struct cfs_strings headers; /* each name, and then its value */
    struct cfs_buf content;     /* the body of a POST */
    bool chunks;                /* the client can tell where a body of unknown size ends */
    bool refused;               /* for what it is, whatever it asks for */
    enum cfs_outcome refusal;
    struct cfs_match match;
    int want;        /* what is asked of the fetcher, beyond what the method needs: GATEWAY_WANT_ */
    bool unreported; /* the front is reading the answer itself */
    bool from_asked; /* the answer is from the match's registry: no copy, and no private one's */

    unsigned status;
    struct cfs_strings reply; /* the answer's headers, like `headers` */
    struct front_body body;
    uint64_t rebuilt_bytes;    /* of the body, if the policy made it */
    struct front_needs *needs; /* if the body says what the agent will ask for next; or NULL */

    pthread_mutex_t lock;             /* of `awaited`, until there is an answer */
    const struct front_body *awaited; /* its own or an errand's, or NULL */
    atomic_bool abandoned;
};

/* The value of a request's first header of that name, or NULL. */
const char *front_header(const struct front_request *request, const char *name);
void front_add_header(struct front_request *request, const char *name, const char *value);
/* The first reason counts. */
void front_mark_refused(struct front_request *request, enum cfs_outcome why);
bool front_is_method(const struct front_request *request, const char *method);
/* The client's request that this thread is answering, and makes errands for; or NULL. */
extern _Thread_local struct front_request *front_answering;
/* Makes `fd` the body's, and closes the one before. If the client gives up the request that is
 * being answered, a socket is shut down, which ends any wait on it. */
void front_hold(struct front_request *request, int fd);
void front_abandon(struct front_request *request);
void front_request_clear(struct front_request *request);

/* ---- Answers (answer.c, range.c, body.c) ---- */

/* Sets the status, the headers and the body, and tells the supervisor. It may wait. */
void front_answer(struct front_request *request);
/* Finds the body of a request that has a match, for which gateway_match() gave `allowed`. */
enum cfs_outcome front_find(struct front_request *request, enum cfs_outcome allowed);
/* The body of a refusal. The caller frees it. */
char *front_refusal_text(enum cfs_outcome why);

/* Narrows an answer to the request's Range, if it has one that can be served. */
void front_apply_range(struct front_request *request);

void front_body_from_text(struct front_request *request, const char *text);
/* Takes over `fd`. Fails if the copy's start cannot be read, or metadata contradicts it. */
int front_body_from_copy(struct front_request *request, const char *path, int fd, uint64_t size);
/* Waits for the first block. Gives CFS_SERVED_UPSTREAM, or why there is no body. */
enum cfs_outcome front_body_from_upstream(struct front_request *request);
bool front_body_is_json(const struct front_body *body);
/* Gives a count, 0 at the end, or -EIO; or -EAGAIN until `body.fd` is readable or this time is up.
 */
#define FRONT_DRIP_MS 2000
ssize_t front_body_read(struct front_request *request, void *out, size_t size);
bool front_copy_is_damaged(struct front *front, const char *path);

/* ---- Requests with a body (post.c) ---- */

/* Whether its match takes the request's method and body. Gives CFS_SERVED_UPSTREAM, or why not. */
enum cfs_outcome front_check_method(struct front_request *request);

/* ---- What metadata says of files (claims.c) ---- */

/* Learns from one answer, as its bytes go by. The last two do nothing to NULL. */
struct front_scan *front_scan_new(struct front_table *claims);
void front_scan_add(struct front_scan *scan, uint8_t *data, size_t size);
void front_scan_free(struct front_scan *scan);
/* Whether metadata has named the file at `url`, but has given no digest that `fd` has. */
bool front_claims_contradict(struct front_table *claims, const char *url, int fd);

/* ---- Fetching ahead (ahead.c, needs.c) ---- */

/* The fetcher's socket for a GET of the match, if that has been asked for already; else -1. */
int front_ahead_take(struct front *front, const struct cfs_match *match);
/* Gives up the guesses that are too old. Gives the milliseconds until it should be called again. */
int front_ahead_expire(struct front *front);
/* The request has its answer, and the client is given these bytes of it. */
void front_ahead_begin(struct front_request *request);
void front_ahead_read(struct front_request *request, const void *data, size_t size);

/* Reads the `lists` of a document's highest release in `range`, which may be NULL. */
struct front_needs *front_needs_new(const json_t *lists, const char *type, const char *range);
/* At the document's end it lends each name and then its range. These two do nothing to NULL. */
const struct cfs_strings *front_needs_add(struct front_needs *needs, const void *data, size_t size);
void front_needs_free(struct front_needs *needs);

/* ---- The supervisor (supervisor.c) ---- */

void front_report(const struct front_request *request, enum cfs_outcome outcome, uint64_t size);
/* Has an archive logged before any of it is sent. Gives `from`, or why it must not be sent. */
enum cfs_outcome front_log_archive(const struct front_request *request, enum cfs_outcome from,
                                   uint64_t size);

struct front_copy {
    int fd;
    uint64_t size;
};
/* Gives CFS_SERVED_BASE or CFS_SERVED_VIEW with the open copy; else CFS_MISSED, CFS_REFUSED_REVOKED
 * or CFS_FAILED_GATEWAY. With `recorded`, it looks only among what this gateway recorded. */
enum cfs_outcome front_open_copy(const struct front_request *request, const char *path,
                                 bool recorded, struct front_copy *out);

/* The list of revoked packages, if it bears on the match's document; else -1. */
int front_open_revocations(struct front *front, const struct cfs_match *match);

/* ---- Tunnels (tunnel.c) ---- */

/* Which of the allowed hosts it is, or -1. */
int front_find_host(const struct front *front, const struct cfs_url *target);
/* A socket that is connected to that host. */
int front_open_tunnel(struct front *front, int host);
/* Takes over a connection that was admitted, and joins it to that host. */
void front_tunnel_directly(struct front *front, int client, int host);

/* ---- Certificates (certificates.c) ---- */

int front_certificates_begin(const struct gateway_settings *settings);
/* Says which host the client on this descriptor means, if its handshake names none. */
int front_certificates_expect(int client, const char *host);
gnutls_certificate_retrieve_function2 front_certificate;

#endif
