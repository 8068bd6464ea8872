/* Taking the front's requests, and checking them again. */
#include "gateway/fetcher/get.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* A transfer ends a moment after its connection's next has begun. */
#define TRANSFERS_PER_CONNECTION 2

struct job {
    struct fetcher *fetcher;
    json_t *request;
    int channel;
};

static int receive_content(int channel, struct cfs_buf *out)
{
    cfs_autofree struct gateway_packet *packet = cfs_alloc(sizeof *packet);
    while (!packet->frame.last && out->size <= GATEWAY_CONTENT_MAX)
        cfs_buf_add(out, packet->block, gateway_receive_packet(channel, packet));
    return packet->frame.last && packet->frame.outcome == CFS_SERVED_UPSTREAM ? 0 : -EIO;
}

static void fetch(const struct job *job)
{
    const char *url = json_string_value(json_object_get(job->request, "url"));
    const char *form = json_string_value(json_object_get(job->request, "form"));
    json_int_t want = json_integer_value(json_object_get(job->request, "want"));
    cfs_automatch struct cfs_match match = {0};
    if (!url ||
        gateway_settings_match(&job->fetcher->settings, url, form, &match) != CFS_SERVED_UPSTREAM)
        return;
    cfs_autobuf struct cfs_buf content = {0};
    if (want & GATEWAY_WANT_POST && receive_content(job->channel, &content) < 0)
        return;
    const struct fetcher_request request = {.match = &match,
                                            .body = content,
                                            .head_only = !(want & GATEWAY_WANT_BODY),
                                            .sized = want & GATEWAY_WANT_LENGTH,
                                            .fresh = want & GATEWAY_WANT_FRESH,
                                            .date = want & GATEWAY_WANT_DATE,
                                            .client = job->channel};
    fetcher_answer(job->fetcher, &request);
}

static void tunnel(const struct job *job, json_int_t index)
{
    const struct gateway_settings *settings = &job->fetcher->settings;
    if (index < 0 || (uint64_t)index >= settings->host_count)
        return;
    const struct cfs_url *host = &settings->hosts[index];
    /* As http, so that libcurl speaks no TLS itself; but through the proxy for https. */
    cfs_autofree char *url = cfs_format(
        strchr(host->host, ':') ? "http://[%s]:%u/" : "http://%s:%u/", host->host, host->port);
    struct fetcher_place place;
    if (fetcher_place_of(url, &place) < 0)
        return;
    place.tls = place.tunnel = true;
    struct fetcher_client client;
    (void)fetcher_client_open(job->fetcher, url, &place, true, &client);
    curl_easy_setopt(client.handle, CURLOPT_HTTPPROXYTUNNEL, 1L);
    curl_easy_setopt(client.handle, CURLOPT_CONNECT_ONLY, 1L);
    curl_socket_t far = CURL_SOCKET_BAD;
    /* The relay uses the bare socket, which it cannot if libcurl speaks TLS to the proxy. */
    if (!(client.proxy && cfs_has_prefix(client.proxy, "https:")) &&
        fetcher_client_perform(&client) == CURLE_OK &&
        curl_easy_getinfo(client.handle, CURLINFO_ACTIVESOCKET, &far) == CURLE_OK &&
        far != CURL_SOCKET_BAD && gateway_send_all(job->channel, "", 1) == 0)
        gateway_relay(job->channel, far);
    fetcher_client_close(&client);
}

/* A request that is not answered has its socket closed. */
static void end_job(struct job *job)
{
    job->fetcher->transfers--;
    cfs_closep(&job->channel);
    json_decref(job->request);
    free(job);
}

static void *run_job(void *argument)
{
    struct job *job = argument;
    const json_t *host = json_object_get(job->request, "tunnel");
    if (host)
        tunnel(job, json_integer_value(host));
    else
        fetch(job);
    end_job(job);
    return NULL;
}

void fetcher_serve(struct fetcher *fetcher, int front)
{
    uint64_t connections = fetcher->settings.max_connections;
    uint64_t most = connections * TRANSFERS_PER_CONNECTION + connections / GATEWAY_AHEAD_SHARE;
    for (struct job next = {fetcher};
         gateway_receive(front, &next.request, &next.channel, 0) == 0;) {
        struct job *job = cfs_memdup(&next, sizeof next);
        if (++fetcher->transfers > most || job->channel < 0 ||
            gateway_start_thread(run_job, job) < 0)
            end_job(job);
    }
}
