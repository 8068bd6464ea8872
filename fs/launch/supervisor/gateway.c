/* A gateway's life: making it, starting it, restarting it and stopping it. */
#include "launch/supervisor/internal.h"

#include <fcntl.h>
#include <malloc.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <unistd.h>

#define HTTPS_PORT 443
#define FAILED_STARTS_MAX 5
/* So that a busy front does not keep the caller from its other work. */
#define MESSAGES_PER_STEP 64

static int add_host(struct cfs_gateway *gateway, const char *text)
{
    struct cfs_url host;
    int rc = cfs_url_parse_authority(text, &host);
    if (rc < 0) {
        cfs_autofree char *shown = cfs_escape(text);
        return cfs_context(rc, "--allow-host takes HOST or HOST:PORT, not '%s'", shown);
    }
    cfs_strings_addf(&gateway->hosts, strchr(host.host, ':') ? "[%s]:%u" : "%s:%u", host.host,
                     host.port ? host.port : HTTPS_PORT);
    return 0;
}

static int add_source(struct cfs_gateway *gateway, const char *text)
{
    cfs_automatch struct cfs_match match = {0};
    int rc = cfs_routes_match_source(text, &match);
    if (rc < 0) {
        /* It may hold a login. */
        cfs_autofree char *shown = cfs_escape(strchr(text, '@') ? "one with '@' in it" : text);
        return cfs_context(rc, "--allow-source takes a plain URL, not %s", shown);
    }
    cfs_strings_add(&gateway->sources, match.url);
    return 0;
}

static int open_record_dir(struct cfs_gateway *gateway)
{
    const char *path = gateway->options.record_dir;
    gateway->record_dir = cfs_open_dir(AT_FDCWD, path);
    CFS_TRY(gateway->record_dir);
    /* With EINVAL there is no such user in this namespace, and the fetcher stays who it is. */
    if (geteuid() == 0 && gateway->options.network == CFS_NETWORK_PACKAGES &&
        fchown(gateway->record_dir, GATEWAY_USER, GATEWAY_USER) < 0 && errno != EINVAL)
        return cfs_fail_errno("cannot give %s to the fetcher", path);
    return 0;
}

int gateway_prepare(const struct cfs_gateway_options *options, struct cfs_gateway **out)
{
    cfs_auto(cfs_gateway) gateway = cfs_alloc(sizeof *gateway);
    gateway->options = *options;
    gateway->front = (struct gateway_process){GATEWAY_FRONT, .program = -1, .socket = -1};
    gateway->fetcher = (struct gateway_process){GATEWAY_FETCHER, .program = -1, .socket = -1};
    gateway->broker = (struct gateway_process){GATEWAY_BROKER, .program = -1, .socket = -1};
    gateway->authorities = gateway->copies_dir = gateway->record_dir = -1;
    gateway->problems = json_object();
    gateway->events = epoll_create1(EPOLL_CLOEXEC);
    if (gateway->events < 0)
        return cfs_fail_errno("cannot watch a gateway");

    for (size_t i = 0; options->allow_hosts && i < options->allow_hosts->count; i++)
        CFS_TRY(add_host(gateway, options->allow_hosts->items[i]));
    for (size_t i = 0; options->allow_sources && i < options->allow_sources->count; i++)
        CFS_TRY(add_source(gateway, options->allow_sources->items[i]));
    if (gateway->hosts.count && options->network != CFS_NETWORK_PACKAGES)
        return cfs_fail(-EINVAL, "--allow-host needs --network packages");
    CFS_TRY(cfs_routes_load(options->config, &gateway->routes));
    if (options->record_dir)
        CFS_TRY(open_record_dir(gateway));
    *out = cfs_steal(gateway);
    return 0;
}

int cfs_gateway_new(const struct cfs_gateway_options *options, struct cfs_gateway **out)
{
    cfs_auto(cfs_gateway) gateway = NULL;
    CFS_TRY(gateway_prepare(options, &gateway));
    CFS_TRY(gateway_plan_places(gateway));
    struct cfs_places places = cfs_gateway_places(gateway);
    CFS_TRY(gateway_make_authority(options->refuses_by_url ? NULL : &places,
                                   &gateway->ca_certificate, &gateway->ca_key));
    if (options->store)
        CFS_TRY(cfs_revoked_purls_open(options->store, &gateway->revoked));
    *out = cfs_steal(gateway);
    return 0;
}

const char *cfs_gateway_ca(const struct cfs_gateway *gateway)
{
    return gateway->ca_certificate;
}

void cfs_gateway_fill_setup(const struct cfs_gateway *gateway, struct cfs_tool_setup *setup)
{
    setup->ca_pem = gateway->ca_certificate;
    setup->tunnels = gateway->hosts.count > 0 || gateway->options.config->keep_engine_network;
    setup->online = gateway->options.network == CFS_NETWORK_PACKAGES;
}

static int open_copies(struct cfs_gateway *gateway)
{
    const struct cfs_gateway_options *options = &gateway->options;
    const char *copies = options->copies_dir ? options->copies_dir : options->view_dir;
    gateway->copies_dir = copies ? open(copies, O_PATH | O_DIRECTORY | O_CLOEXEC) : -1;
    return copies && gateway->copies_dir < 0 ? cfs_fail_errno("the gateway cannot open %s", copies)
                                             : 0;
}

int cfs_gateway_serve(struct cfs_gateway *gateway, struct cfs_gateway_sockets *sockets)
{
    gateway->sockets = *sockets;
    *sockets = (struct cfs_gateway_sockets){0};
    gateway->failed_starts = 0;
    int rc = open_copies(gateway);
    if (rc == 0)
        rc = gateway_start_both(gateway);
    if (rc < 0) {
        cfs_autofree char *message = cfs_strdup(cfs_error());
        cfs_gateway_stop(gateway);
        cfs_error_set("%s", message);
    }
    /* The launch is over, and this process stays for as long as the sandbox. */
    (void)malloc_trim(0);
    return rc;
}

int cfs_gateway_fd(const struct cfs_gateway *gateway)
{
    return gateway->events;
}

static void set_error(struct cfs_gateway *gateway, const char *name, const char *why)
{
    cfs_autofree char *shown = cfs_escape(why);
    free(gateway->error);
    gateway->error = cfs_format("could not start %s: %s", name, shown);
}

/* Takes up to `most` messages. Gives false if the process has ended, or talks nonsense. */
static bool listen_to(struct cfs_gateway *gateway, struct gateway_process *process, size_t most)
{
    for (; process->socket >= 0 && most > 0; most--) {
        json_auto_t *message = NULL;
        int rc = gateway_receive(process->socket, &message, NULL, MSG_DONTWAIT);
        /* It died with a reply unread. What it sent before that is still to come. */
        if (rc == -ECONNRESET)
            continue;
        if (rc < 0)
            return rc == -EAGAIN;
        const char *error = json_string_value(json_object_get(message, "error"));
        if (!process->ready && error)
            set_error(gateway, process->name, error);
        else if (!process->ready)
            process->ready = true;
        else if (process == &gateway->fetcher)
            gateway_take_report(gateway, message);
        else if (process != &gateway->front)
            return false;
        else if (json_object_get(message, "open"))
            gateway_open_copy(gateway, message);
        else
            gateway_take_event(gateway, message);
    }
    return true;
}

static void end_process(struct cfs_gateway *gateway, struct gateway_process *process)
{
    gateway_kill(process);
    listen_to(gateway, process, SIZE_MAX);
    epoll_ctl(gateway->events, EPOLL_CTL_DEL, process->socket, NULL);
    cfs_closep(&process->socket);
}

/* All are started again, since they share sockets. If they cannot start, the listeners are
 * closed, so that tools fail and do not wait. */
static void restart(struct cfs_gateway *gateway, const struct gateway_process *dead)
{
    bool had_started = gateway->front.ready && (gateway->fetcher.ready || !gateway->fetcher.pid);
    end_process(gateway, &gateway->front);
    had_started = had_started && (gateway->broker.ready || !gateway->broker.pid);
    end_process(gateway, &gateway->fetcher);
    end_process(gateway, &gateway->broker);
    gateway->failed_starts = had_started ? 0 : gateway->failed_starts + 1;
    if (gateway->failed_starts == FAILED_STARTS_MAX) {
        if (!gateway->error)
            set_error(gateway, dead->name, "it keeps ending at once");
        cfs_gateway_stop(gateway);
    } else if (gateway_start_both(gateway) < 0) {
        set_error(gateway, "again", cfs_error());
        cfs_gateway_stop(gateway);
    } else {
        gateway->restarts += had_started;
    }
}

void cfs_gateway_step(struct cfs_gateway *gateway)
{
    struct gateway_process *processes[] = {&gateway->front, &gateway->fetcher, &gateway->broker};
    const struct gateway_process *dead = NULL;
    for (size_t i = 0; i < CFS_COUNT(processes); i++)
        if (!listen_to(gateway, processes[i], MESSAGES_PER_STEP) && !dead)
            dead = processes[i];
    if (dead)
        restart(gateway, dead);
}

void cfs_gateway_stop(struct cfs_gateway *gateway)
{
    end_process(gateway, &gateway->front);
    /* A fetcher that is still starting has downloaded nothing. */
    listen_to(gateway, &gateway->fetcher, 1);
    if (gateway->fetcher.ready)
        gateway_await_broker(gateway);
    end_process(gateway, &gateway->fetcher);
    end_process(gateway, &gateway->broker);
    cfs_gateway_sockets_clear(&gateway->sockets);
    cfs_closep(&gateway->copies_dir);
}

void cfs_gateway_free(struct cfs_gateway *gateway)
{
    cfs_gateway_stop(gateway);
    cfs_closep(&gateway->front.program);
    cfs_closep(&gateway->fetcher.program);
    cfs_closep(&gateway->broker.program);
    cfs_closep(&gateway->events);
    cfs_closep(&gateway->authorities);
    cfs_closep(&gateway->record_dir);
    if (gateway->routes)
        cfs_routes_free(gateway->routes);
    if (gateway->revoked)
        cfs_revoked_purls_free(gateway->revoked);
    cfs_strings_clear(&gateway->hosts);
    cfs_strings_clear(&gateway->sources);
    json_decref(gateway->problems);
    free(gateway->places);
    free(gateway->ca_certificate);
    free(gateway->ca_key);
    free(gateway->error);
    free(gateway);
}
