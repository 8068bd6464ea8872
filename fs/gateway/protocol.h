/* What a gateway's processes say to each other.
 *
 *   supervisor <-- events, and requests to open a copy -- front
 *       ^                                                   | a URL, and a socket for its frames
 *       '--------- what each answer cost ---------------- fetcher
 *                                                           | a call, and a socket for its reply
 *                                                         broker
 *
 * A message is one JSON object in one packet, with at most one descriptor. The front and the
 * fetcher may have been taken over, so the others check all that those say. */
#ifndef CARRELFS_GATEWAY_PROTOCOL_H
#define CARRELFS_GATEWAY_PROTOCOL_H

#include "carrelfs/common/package-log.h"
#include "carrelfs/common/program.h"
#include "carrelfs/gateway/gateway.h"

#define GATEWAY_FRONT "carrelfs-front"
#define GATEWAY_FETCHER "carrelfs-fetcher"
#define GATEWAY_BROKER "carrelfs-broker"

/* Root's gateways run as this user and group, "nobody". */
#define GATEWAY_USER 65534

/* The descriptors that each process starts with. */
enum {
    GATEWAY_SETTINGS_FD = CFS_FIRST_PASSED_FD,
    GATEWAY_SUPERVISOR_FD,
    GATEWAY_PEER_FD, /* the socket between the front and the fetcher; the broker's to the fetcher */
    FRONT_FIRST_LISTENER_FD,
    FETCHER_AUTHORITIES_FD = FRONT_FIRST_LISTENER_FD, /* the operator's CA certificates */
    FETCHER_RECORD_FD,
    FETCHER_BROKER_FD,
    BROKER_STORE_FD = FRONT_FIRST_LISTENER_FD,
};

/* Neither sets a message. Sending takes over `message`; `fd` may be -1, and `flags` is for sendmsg.
 */
int gateway_send(int socket, json_t *message, int fd, int flags);
/* Gives -EPIPE when the other end has closed. `fd` may be NULL; it is -1 if none came. */
int gateway_receive(int socket, json_t **message, int *fd, int flags);

/* An answer comes as packets that each hold a frame and then a block. Every block but the last is
 * full, so that the agent cannot see in what pieces the registry sent it. */
#define GATEWAY_BLOCK_SIZE (64 * CFS_KIB)
#define GATEWAY_LINES_SIZE 1024
struct gateway_frame {
    uint64_t size;    /* of the answer so far */
    uint32_t outcome; /* CFS_SERVED_UPSTREAM, or why the answer ends here */
    uint32_t last;
    uint64_t sized, length;         /* the whole answer's length is known only with `sized` */
    uint64_t moved;                 /* it is a private registry's, and not the asked one's */
    char lines[GATEWAY_LINES_SIZE]; /* "name: value\n" for each header that is passed on */
};
struct gateway_packet {
    struct gateway_frame frame;
    uint8_t block[GATEWAY_BLOCK_SIZE];
};
int gateway_send_packet(int channel, const struct gateway_packet *packet, size_t block_size);
/* Between the fetcher and its broker, blocks have any size, and an empty last one ends an answer.
 */
int gateway_send_blocks(int channel, const void *data, size_t size);
int gateway_send_end(int channel);
/* Gives the block's size. A socket that closes early gives a last frame with CFS_FAILED_GATEWAY. */
size_t gateway_receive_packet(int channel, struct gateway_packet *packet);

enum {
    /* One frame. With a folder to record in, the file is fetched all the same. */
    GATEWAY_WANT_OUTCOME = 0,
    GATEWAY_WANT_BODY = 1 << 0,
    GATEWAY_WANT_LENGTH = 1 << 1, /* which may mean waiting for the whole answer */
    GATEWAY_WANT_FRESH = 1 << 2,  /* downloaded again, whatever the pool has */
    /* The body is the file's Last-Modified, in seconds. Its copy is the file's, and this ending. */
    GATEWAY_WANT_DATE = 1 << 3,
    GATEWAY_WANT_POST = 1 << 4, /* of a body that follows on the socket, in packets */
};
/* Answers that the front fetches ahead take at most this share of the limit on connections. */
#define GATEWAY_AHEAD_SHARE 4
#define GATEWAY_CONTENT_MAX (8 * CFS_MIB)
#define GATEWAY_DATE_COPY "%date"
/* Asks the fetcher for a match, and gives the socket on which it answers. */
int gateway_ask_fetch(int fetcher, const struct cfs_match *match, int want);
/* Sends `message`, which it takes over, with a new socket. Gives the other end of that. */
int gateway_ask(int peer, json_t *message);
/* Asks for a tunnel to one of the allowed hosts. The socket gives a byte once it is open. */
int gateway_ask_tunnel(int fetcher, size_t host);

/* Matches a URL to a registry's route, or else as a source's file. Gives CFS_SERVED_UPSTREAM if it
 * may be fetched, else why not. A plain URL that is refused is still described, since a view may
 * have a copy of it. */
enum cfs_outcome gateway_match(struct cfs_routes *routes, const struct cfs_upstreams *upstreams,
                               const struct cfs_strings *sources, const char *url,
                               const char *accept, struct cfs_match *out);

/* Whether a URL's host is "localhost" or a loopback address. */
bool gateway_is_loopback(const char *host);

/* The HTTP status with which a request that was not served is answered. */
unsigned gateway_outcome_status(enum cfs_outcome outcome);
enum cfs_refusal_kind gateway_outcome_kind(enum cfs_outcome outcome);

#endif
