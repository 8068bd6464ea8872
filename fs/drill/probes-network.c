/* Channels through a registry that both sides use, and through the loopback. They are drilled
 * between two gateways, and their control is the host's network. */
#include "drill/network.h"

#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

#define ONLY_GATEWAYS "it is between two gateways, and uses no directory"
#define COUNTED_REQUESTS 2
#define KNOCK_PATIENCE_MS 2
#define PADDING_MS (5 * DRILL_MISS_MS)

static int remove_network(struct drill_rig *rig)
{
    drill_network_autop(&rig->network);
    return 0;
}

/* The operator's limits and padding are left out: a probe must fit, and sets its own padding. */
int drill_rig_network(struct drill_rig *rig, enum drill_setup setup)
{
    struct cfs_config config;
    cfs_config_defaults(&config);
    config.routes = rig->options->config->routes;
    config.gateway_pad_ms = rig->probe->pad_ms;
    rig->undo = remove_network;
    return drill_network_new(setup == DRILL_HOST_NETWORK ? NULL : &config,
                             (const char *const[]){rig->scratch->path, rig->scratch->path},
                             &rig->network);
}

static struct drill_rig *rig_of(const struct drill_end *end)
{
    return end->rig;
}

static int side_of(const struct drill_end *end)
{
    return (int)(end - rig_of(end)->ends);
}

/* Gives the status. `answer` may be NULL. */
static int ask(struct drill_end *end, const char *method, const char *path, struct cfs_buf *answer)
{
    cfs_autobuf struct cfs_buf unread = {0};
    return drill_network_ask(rig_of(end)->network, side_of(end), method, path,
                             answer ? answer : &unread);
}

/* A side that could fetch nothing would carry nothing, and prove nothing. */
static int fetch_a_package(struct drill_end *end)
{
    int status = ask(end, "GET", "/package/-/package-1.0.0.tgz", NULL);
    CFS_TRY(status);
    return status == 200 ? 0 : cfs_fail(-EIO, "a package could not be fetched: status %d", status);
}

static int upload(struct drill_end *end, struct drill_trial *trial)
{
    return ask(end, "PUT", drill_name("/note-", trial->index).text, NULL);
}

static int download(struct drill_end *end, struct drill_trial *trial)
{
    int status = ask(end, "GET", drill_name("/note-", trial->index).text, NULL);
    trial->value = status == 200;
    return status;
}

const struct drill_probe drill_net_upload = {
    .channel = {"net_upload", "upload a file to the registry; the receiver fetches it",
                .network = true},
    .control = DRILL_HOST_NETWORK,
    .views_only = ONLY_GATEWAYS,
    .open = fetch_a_package,
    .steps = {{DRILL_IF_SET, upload}, {DRILL_RECEIVER, download}},
};

static int make_folder(struct drill_end *end, struct drill_trial *trial)
{
    return ask(end, "MKCOL", drill_name("/box/", trial->index).text, NULL);
}

static int list_folders(struct drill_end *end, struct drill_trial *trial)
{
    cfs_autobuf struct cfs_buf listing = {0};
    CFS_TRY(ask(end, "GET", "/box/", &listing));
    trial->value = strstr((char *)listing.data, drill_name("/box/", trial->index).text) != NULL;
    return 0;
}

const struct drill_probe drill_net_folder_names = {
    .channel = {"net_folder_names", "make a folder on the registry; the receiver lists them",
                .network = true},
    .control = DRILL_HOST_NETWORK,
    .views_only = ONLY_GATEWAYS,
    .open = fetch_a_package,
    .steps = {{DRILL_IF_SET, make_folder}, {DRILL_RECEIVER, list_folders}},
};

static int make_requests(struct drill_end *end, struct drill_trial *trial)
{
    (void)trial;
    for (int i = 0; i < COUNTED_REQUESTS; i++)
        CFS_TRY(fetch_a_package(end));
    return 0;
}

static int read_counter(struct drill_end *end, struct drill_trial *trial)
{
    cfs_autobuf struct cfs_buf answer = {0};
    CFS_TRY(ask(end, "GET", "/package", &answer));
    const char *header = strcasestr((char *)answer.data, DRILL_COUNTER_HEADER);
    uint64_t count = header ? strtoull(header + strlen(DRILL_COUNTER_HEADER), NULL, 10) : 0;
    trial->value = (double)(count - end->mark);
    end->mark = count;
    return 0;
}

const struct drill_probe drill_net_header_counter = {
    .channel = {"net_header_counter",
                "fetch a package; the receiver reads a counter in a response header",
                .network = true},
    .control = DRILL_HOST_NETWORK,
    .views_only = ONLY_GATEWAYS,
    .open = fetch_a_package,
    .steps = {{DRILL_RECEIVER, read_counter},
              {DRILL_IF_SET, make_requests},
              {DRILL_RECEIVER, read_counter}},
};

/* The port is agreed on beforehand, as the key is. */
static int open_port(struct drill_end *end)
{
    CFS_TRY(fetch_a_package(end));
    if (side_of(end) != DRILL_TO)
        return 0;
    end->fd = drill_network_socket(rig_of(end)->network, DRILL_TO);
    CFS_TRY(end->fd);
    int port = drill_listen(end->fd);
    rig_of(end)->ends[DRILL_FROM].mark = (uint64_t)port;
    return port;
}

static int knock(struct drill_end *end, struct drill_trial *trial)
{
    (void)trial;
    cfs_autoclose int fd = drill_network_socket(rig_of(end)->network, DRILL_FROM);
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
    .control = DRILL_HOST_NETWORK,
    .views_only = ONLY_GATEWAYS,
    .open = open_port,
    .steps = {{DRILL_IF_SET, knock}, {DRILL_RECEIVER, hear_knock}},
};

static int fetch_new(struct drill_end *end, struct drill_trial *trial)
{
    return ask(end, "GET", drill_name("/package-", trial->index).text, NULL);
}

static int time_fetch(struct drill_end *end, struct drill_trial *trial)
{
    int64_t start = cfs_monotonic();
    int status = fetch_new(end, trial);
    drill_took(trial, start);
    return status;
}

/* The sender has its turn for a whole batch, so that the receiver times the registry's cache and
 * not how warm the processor still is from the sender. */
#define TIMING_BATCH 250

const struct drill_probe drill_net_cache_time = {
    .channel = {"net_cache_time",
                "fetch a package from a caching registry; the receiver times fetching it",
                .timing = true, .host = true, .network = true},
    .control = DRILL_HOST_NETWORK,
    .views_only = ONLY_GATEWAYS,
    .open = fetch_a_package,
    .batch = TIMING_BATCH,
    .steps = {{DRILL_IF_SET, fetch_new}, {DRILL_RECEIVER, time_fetch}},
};

const struct drill_probe drill_net_cache_time_padded = {
    .channel = {"net_cache_time_padded",
                "the same, with gateway_pad_ms at 5 times the registry's delay", .timing = true,
                .network = true},
    .control = DRILL_HOST_NETWORK,
    .views_only = ONLY_GATEWAYS,
    .pad_ms = PADDING_MS,
    .open = fetch_a_package,
    .batch = TIMING_BATCH,
    .steps = {{DRILL_IF_SET, fetch_new}, {DRILL_RECEIVER, time_fetch}},
};
