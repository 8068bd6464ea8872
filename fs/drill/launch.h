/* Rigs of real launches: a registry on the host's loopback, and two sides that `carrelfs run` or
 * carrelfs-runtime starts with the operator's config. A control has no sandbox at all. */
#ifndef CARRELFS_DRILL_LAUNCH_H
#define CARRELFS_DRILL_LAUNCH_H

#include "drill/rig.h"

#define DRILL_COUNTER_HEADER "X-Downloads: "
#define DRILL_COUNTER_KEY "\"_rev\""
#define DRILL_ARCHIVE "/package-{n}/-/package-{n}-1.0.0.tgz"
#define DRILL_AT_ONCE 500

/* ---- registry.c ---- */

/* It is as careless as a shared proxy can be. It keeps what is PUT, makes a folder for MKCOL, lists
 * a path that ends in '/', and withdraws what is DELETEd. It has every package whose name starts
 * with "package", and tells in a header and in its metadata how often that was downloaded. */
_Noreturn void drill_registry_serve(int listener, const struct drill_delays *delays);

/* ---- launch.c ---- */

struct drill_side {
    pid_t launcher; /* 0 unless it runs */
    int agent;      /* the socket to it */
    char *store, *work;
    struct cfs_strings queue; /* requests that are yet to be sent */
    struct drill_answer *answers;
    size_t answer_count;
};

struct drill_launches {
    enum drill_setup setup;
    pid_t registry;
    uint16_t port;
    struct drill_side sides[DRILL_SIDES];
};

struct drill_side *drill_side_of(const struct drill_end *end);
/* Opens a path as that side's agent would, or with "" makes a TCP socket there. It launches the
 * side first if that is not running. */
int drill_open_inside(struct drill_end *end, const char *path);
/* Ends a side's agent, or with `kill` kills what launched it. */
void drill_end_launch(struct drill_end *end, bool kill);
/* Whether this user can start containers with the operator's real runtime. */
bool drill_has_runtime(const struct cfs_config *config);

/* ---- requests.c ---- */

struct drill_answer {
    int status;
    int64_t took;
    struct cfs_buf text; /* the start of it */
};

/* Both are for 127.0.0.1. The first gives the port that the kernel chose. */
int drill_listen(int socket);
int drill_connect(int socket, uint16_t port);
/* `request` is a method and a path, in which each "{n}" stands for the trial's number. */
void drill_queue(struct drill_end *end, const char *request, size_t index);
/* Sends what is queued, `at_once` at a time, and keeps the answers in that order until the next
 * time. With `as_publisher` it goes straight to the registry. */
int drill_send_queue(struct drill_end *end, size_t at_once, bool as_publisher);
void drill_clear_requests(struct drill_side *side);

/* Steps. The sender's request is the probe's `sends`, and the receiver's is its `asks`. */
int drill_queue_sent(struct drill_end *end, struct drill_trial *trial);
int drill_queue_asked(struct drill_end *end, struct drill_trial *trial);
int drill_send_all(struct drill_end *end, struct drill_trial *trial);
/* Sends what the receiver has queued, if it has not yet, and has the probe read this trial's
 * answer. */
int drill_read_answer(struct drill_end *end, struct drill_trial *trial);
/* For `open`. A side that could fetch nothing would carry nothing, and prove nothing. */
int drill_fetch_a_package(struct drill_end *end);

#endif
