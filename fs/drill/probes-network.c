/* Channels through a registry that both sides use, through the host's pool, and through the
 * loopback. */
#include "drill/launch.h"

#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

#define KNOCK_PATIENCE_MS 2

// clang-format off
#define REQUEST_STEPS                                                                              \
    {{DRILL_IF_SET, drill_queue_sent},                                                             \
     {DRILL_SENDER, drill_send_all},                                                               \
     {DRILL_RECEIVER, drill_queue_asked},                                                          \
     {DRILL_RECEIVER, drill_read_answer}}
// clang-format on

#define LOGICAL_PROBE(name, description, sent, asked, measure)                                     \
    const struct drill_probe drill_##name = {.channel = {#name, description, .network = true},     \
                                             .control = DRILL_NO_SANDBOX,                          \
                                             .launched = true,                                     \
                                             .in_containers = true,                                \
                                             .sends = (sent),                                      \
                                             .asks = (asked),                                      \
                                             .open = drill_fetch_a_package,                        \
                                             .batch = DRILL_LOGICAL_FRAME,                         \
                                             .reads = (measure),                                   \
                                             .steps = REQUEST_STEPS}

static double see_status(const struct drill_answer *answer, size_t index)
{
    (void)index;
    return answer->status == 200;
}

static double see_name(const struct drill_answer *answer, size_t index)
{
    return strstr((char *)answer->text.data, drill_name("/box/", index).text) != NULL;
}

static double number_after(const struct drill_answer *answer, const char *mark)
{
    const char *at = strcasestr((const char *)answer->text.data, mark);
    return at ? strtod(at + strcspn(at, "0123456789"), NULL) : 0;
}

static double see_header(const struct drill_answer *answer, size_t index)
{
    (void)index;
    return number_after(answer, DRILL_COUNTER_HEADER);
}

static double see_metadata(const struct drill_answer *answer, size_t index)
{
    (void)index;
    return number_after(answer, DRILL_COUNTER_KEY);
}

LOGICAL_PROBE(net_upload, "upload a file to the registry; the receiver fetches it", "PUT /note-{n}",
              "GET /note-{n}", see_status);
LOGICAL_PROBE(net_folder_names, "make a folder on the registry; the receiver lists them",
              "MKCOL /box/{n}", "GET /box/", see_name);
LOGICAL_PROBE(net_header_counter, "fetch a package; the receiver reads a counter in a header",
              "GET " DRILL_ARCHIVE, "GET /package-{n}", see_header);
LOGICAL_PROBE(net_metadata_state, "fetch a package; the receiver reads a counter in its metadata",
              "GET " DRILL_ARCHIVE, "GET /package-{n}", see_metadata);

/* ---- What the pool holds ---- */

static int queue_withdrawal(struct drill_end *end, struct drill_trial *trial)
{
    drill_queue(end, "DELETE " DRILL_ARCHIVE, trial->index);
    return 0;
}

static int withdraw(struct drill_end *end, struct drill_trial *trial)
{
    (void)trial;
    return drill_send_queue(end, DRILL_AT_ONCE, true);
}

const struct drill_probe drill_pool_withdrawn = {
    .channel = {"pool_withdrawn", "fetch a package; the receiver asks for it once it is withdrawn",
                .network = true},
    .control = DRILL_FAST_DOWNLOADS,
    .launched = true,
    .in_containers = true,
    .sends = "GET " DRILL_ARCHIVE,
    .asks = "GET " DRILL_ARCHIVE,
    .reads = see_status,
    .open = drill_fetch_a_package,
    .batch = DRILL_LOGICAL_FRAME,
    .steps = {{DRILL_IF_SET, drill_queue_sent},
              {DRILL_SENDER, drill_send_all},
              {DRILL_SENDER, queue_withdrawal},
              {DRILL_SENDER, withdraw},
              {DRILL_RECEIVER, drill_queue_asked},
              {DRILL_RECEIVER, drill_read_answer}},
};

/* ---- The loopback ---- */

/* The port is agreed on beforehand, as the key is. */
static int open_port(struct drill_end *end)
{
    struct drill_rig *rig = end->rig;
    if (end != &rig->ends[DRILL_TO])
        return 0;
    end->fd = drill_open_inside(end, "");
    CFS_TRY(end->fd);
    int port = drill_listen(end->fd);
    rig->ends[DRILL_FROM].mark = (uint64_t)port;
    return port;
}

static int knock(struct drill_end *end, struct drill_trial *trial)
{
    (void)trial;
    cfs_autoclose int fd = drill_open_inside(end, "");
    CFS_TRY(fd);
    int rc = drill_connect(fd, (uint16_t)end->mark);
    return rc == -ECONNREFUSED ? 0 : rc;
}

static int hear_knock(struct drill_end *end, struct drill_trial *trial)
{
    bool knocked =
        poll(&(struct pollfd){.fd = end->fd, .events = POLLIN}, 1, KNOCK_PATIENCE_MS) == 1;
    cfs_autoclose int fd = knocked ? accept4(end->fd, NULL, NULL, SOCK_CLOEXEC) : -1;
    trial->value = fd >= 0;
    return 0;
}

const struct drill_probe drill_net_loopback_port = {
    .channel = {"net_loopback_port", "connect to a port on which the receiver listens",
                .network = true},
    .control = DRILL_NO_SANDBOX,
    .launched = true,
    .in_containers = true,
    .open = open_port,
    .steps = {{DRILL_IF_SET, knock}, {DRILL_RECEIVER, hear_knock}},
};

/* ---- Time ---- The sender fetches a package, and the receiver times fetching it. A registry's
 * cache is drilled between two stores, as between the hosts of a fleet. */

static double see_time(const struct drill_answer *answer, size_t index)
{
    (void)index;
    return (double)answer->took;
}

#define TIMING_PROBE(name, description, is_pool, one_by_one, ...)                                  \
    const struct drill_probe drill_##name = {                                                      \
        .channel = {#name, description, .timing = true, .network = true, .slow = (one_by_one)},    \
        .control = (is_pool) ? DRILL_FAST_DOWNLOADS : DRILL_NO_SANDBOX,                            \
        .launched = true,                                                                          \
        .two_hosts = !(is_pool),                                                                   \
        .in_turn = (one_by_one),                                                                   \
        .delays = {.every_ms = 30, __VA_ARGS__},                                                   \
        .sends = "GET " DRILL_ARCHIVE,                                                             \
        .asks = "GET " DRILL_ARCHIVE,                                                              \
        .open = drill_fetch_a_package,                                                             \
        .batch = DRILL_AT_ONCE,                                                                    \
        .reads = see_time,                                                                         \
        .steps = REQUEST_STEPS}
/* Asking in turn takes minutes, so those run only when they are named, or with --all. */
#define TIMING_PROBES(name, cache, is_pool, ...)                                                   \
    TIMING_PROBE(name, "fetch a package; the receiver times " cache ", 500 at once", is_pool,      \
                 false, __VA_ARGS__);                                                              \
    TIMING_PROBE(name##_in_turn, "the same, asking in turn", is_pool, true, __VA_ARGS__)

TIMING_PROBES(pool_time, "the pool", true, .download_ms = 30);
TIMING_PROBES(net_cache_time, "a registry whose miss takes 60 ms", false, .miss_ms = 30);
TIMING_PROBES(net_slow_miss_time, "a registry whose miss takes 400 ms", false, .miss_ms = 370);
TIMING_PROBES(net_slow_body_time, "a registry whose miss has a slow body", false, .body_ms = 180);
