/* Redirects are followed here and not by libcurl, so that the rule for who sees a login is ours,
 * and is the same for a redirect and for an upload's Location. */
#include "remote/client/http.h"

#include "build-info.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define REDIRECTS_MAX 10
#define SHORT_BODY_MAX (256 * CFS_KIB)
#define HEADERS_MAX (256 * CFS_KIB)
#define BUFFER_SIZE (512 * 1024L)
#define CONNECT_SECONDS 15L
#define STALL_BYTES_PER_SECOND 1024L
#define STALL_SECONDS 30L
#define UPLOAD_STALL_SECONDS 300L /* a registry may copy the whole blob before it answers */

struct exchange {
    CURL *curl;
    const struct cfs_request *request;
    struct cfs_response *response;
    uint64_t sent, header_bytes;
    uint64_t passed; /* of a whole body that came in place of a range */
    bool has_range;  /* the range has gone by, and the rest is not needed */
    int failure;     /* why a callback stopped the transfer */
};

void cfs_response_clear(struct cfs_response *response)
{
    free(response->location);
    cfs_buf_clear(&response->challenge);
    cfs_buf_clear(&response->body);
    *response = (struct cfs_response){0};
}

/* ---- URLs ---- */

void cfs_http_add_parameter(struct cfs_buf *text, const char *name, const char *value)
{
    if (text->size > 0) {
        const char *so_far = (const char *)text->data;
        cfs_buf_u8(text, strstr(so_far, "://") && !strchr(so_far, '?') ? '?' : '&');
    }
    cfs_buf_printf(text, "%s=", name);
    for (const unsigned char *at = (const unsigned char *)value; *at; at++)
        cfs_buf_printf(text, isalnum(*at) || strchr("-._~", *at) ? "%c" : "%%%02X", *at);
}

/* A part of `url`, or of `relative` as seen from it. NULL if either is malformed. */
static char *url_part(const char *url, const char *relative, CURLUPart part)
{
    CURLU *parsed = curl_url();
    char *text = NULL;
    if (parsed && curl_url_set(parsed, CURLUPART_URL, url, 0) == CURLUE_OK &&
        (!relative || curl_url_set(parsed, CURLUPART_URL, relative, 0) == CURLUE_OK))
        (void)curl_url_get(parsed, part, &text, part == CURLUPART_PORT ? CURLU_DEFAULT_PORT : 0);
    char *copy = text ? cfs_strdup(text) : NULL;
    curl_free(text);
    curl_url_cleanup(parsed);
    return copy;
}

/* "scheme://host:port", or NULL. Messages show only this: the rest of a URL may be a secret. */
static char *origin_of(const char *url)
{
    cfs_autofree char *scheme = url_part(url, NULL, CURLUPART_SCHEME);
    cfs_autofree char *host = url_part(url, NULL, CURLUPART_HOST);
    cfs_autofree char *port = url_part(url, NULL, CURLUPART_PORT);
    return scheme && host && port ? cfs_format("%s://%s:%s", scheme, host, port) : NULL;
}

/* ---- libcurl's callbacks ---- */

static char *header_value(const char *line, const char *name)
{
    if (strncasecmp(line, name, strlen(name)) != 0)
        return NULL;
    line += strlen(name);
    line += strspn(line, " \t");
    return cfs_memdup(line, strcspn(line, "\r\n"));
}

static size_t on_header(char *data, size_t one, size_t size, void *context)
{
    struct exchange *exchange = context;
    struct cfs_response *response = exchange->response;
    exchange->header_bytes += size;
    if (exchange->header_bytes > HEADERS_MAX) {
        exchange->failure = cfs_fail(-EMSGSIZE, "the registry's headers are too long");
        return 0;
    }
    cfs_autofree char *line = cfs_memdup(data, one * size);
    cfs_autofree char *challenge = header_value(line, "WWW-Authenticate:");
    if (challenge)
        cfs_buf_printf(&response->challenge, "%s,", challenge);
    if (!response->location)
        response->location = header_value(line, "Location:");
    return size;
}

/* A server may ignore a range, and send everything. */
static int pick_range(struct exchange *exchange, const char *data, size_t size)
{
    const struct cfs_request *request = exchange->request;
    uint64_t start = exchange->passed, end = request->range_start + request->range_size;
    exchange->passed += size;
    exchange->has_range = exchange->passed >= end;
    uint64_t from = CFS_MAX(start, request->range_start), to = CFS_MIN(exchange->passed, end);
    return from < to
               ? request->sink->write(request->sink->context, data + (from - start), to - from)
               : 0;
}

static size_t on_body(char *data, size_t one, size_t size, void *context)
{
    struct exchange *exchange = context;
    const struct cfs_request *request = exchange->request;
    struct cfs_response *response = exchange->response;
    curl_easy_getinfo(exchange->curl, CURLINFO_RESPONSE_CODE, &response->status);
    bool success = response->status / 100 == 2;
    size_t limit = success && request->limit ? request->limit : SHORT_BODY_MAX;
    if (response->status == 200 && request->range_size)
        exchange->failure = pick_range(exchange, data, one * size);
    else if (success && request->sink)
        exchange->failure = request->sink->write(request->sink->context, data, one * size);
    else if (size > limit - response->body.size)
        exchange->failure = cfs_fail(-EMSGSIZE, "the registry's answer is longer than %s",
                                     cfs_size_text(limit).text);
    else
        cfs_buf_add(&response->body, data, size);
    return exchange->failure < 0 || exchange->has_range ? 0 : size;
}

static size_t on_upload(char *data, size_t one, size_t room, void *context)
{
    struct exchange *exchange = context;
    const struct cfs_source *body = exchange->request->body;
    size_t size = CFS_MIN(one * room, body->size - exchange->sent);
    if (body->data) {
        memcpy(data, (const char *)body->data + exchange->sent, size);
    } else if (cfs_pread_all(body->fd, data, size, body->offset + exchange->sent) !=
               (ssize_t)size) {
        exchange->failure = cfs_fail_errno("cannot read a compressed pack back");
        return CURL_READFUNC_ABORT;
    }
    exchange->sent += size;
    return size;
}

/* ---- One exchange ---- */

#define SET(option, value) curl_easy_setopt(http->curl, CURLOPT_##option, value)

static struct curl_slist *add_header(struct curl_slist *list, const char *name, const char *value)
{
    if (!value)
        return list;
    cfs_autofree char *line = cfs_format("%s: %s", name, value);
    return curl_slist_append(list, line);
}

static void prepare(const struct cfs_http *http, struct exchange *exchange)
{
    const struct cfs_request *request = exchange->request;
    SET(USERAGENT, "carrelfs/" CFS_VERSION);
    SET(NOSIGNAL, 1L);
    SET(BUFFERSIZE, BUFFER_SIZE);
    SET(CONNECTTIMEOUT, CONNECT_SECONDS);
    SET(LOW_SPEED_LIMIT, STALL_BYTES_PER_SECOND);
    SET(LOW_SPEED_TIME, request->body ? UPLOAD_STALL_SECONDS : STALL_SECONDS);
    /* Each job has a connection of its own, so HTTP/2 would only add its framing. */
    SET(HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
    if (http->authorities)
        SET(CAINFO_BLOB, &((struct curl_blob){http->authorities->data, http->authorities->size,
                                              CURL_BLOB_COPY}));
    SET(HEADERFUNCTION, on_header);
    SET(HEADERDATA, exchange);
    SET(WRITEFUNCTION, on_body);
    SET(WRITEDATA, exchange);
    SET(NOBODY, (long)(strcmp(request->method, "HEAD") == 0));
    SET(CUSTOMREQUEST, request->method);
    if (request->range_size) {
        cfs_autofree char *range = cfs_format("%" PRIu64 "-%" PRIu64, request->range_start,
                                              request->range_start + request->range_size - 1);
        SET(RANGE, range);
    }
    if (request->body) {
        SET(UPLOAD, 1L);
        SET(UPLOAD_BUFFERSIZE, BUFFER_SIZE);
        SET(INFILESIZE_LARGE, (curl_off_t)request->body->size);
        SET(READFUNCTION, on_upload);
        SET(READDATA, exchange);
    }
}

static int explain(CURLcode code, const char *detail, const char *origin, struct cfs_response *out)
{
    const char *advice = "";
    if (code == CURLE_PEER_FAILED_VERIFICATION || code == CURLE_SSL_CACERT_BADFILE)
        advice = "; give the certificate of the registry's authority with --ca-file";
    else if (code == CURLE_SSL_CONNECT_ERROR && strstr(detail, "wrong version number"))
        advice = "; a registry without TLS needs --plain-http";
    out->transient = !*advice;
    return cfs_fail(-ECOMM, "the connection to %s failed: %s%s", origin,
                    *detail ? detail : curl_easy_strerror(code), advice);
}

static int exchange_with(const struct cfs_http *http, const struct cfs_request *request,
                         const char *url, const char *origin, struct cfs_response *out)
{
    if (request->sink)
        CFS_TRY(request->sink->start(request->sink->context));
    struct curl_slist *headers = add_header(NULL, "Accept", request->accept);
    headers = add_header(headers, "Content-Type", request->content_type);
    headers = add_header(headers, "Authorization", out->elsewhere ? NULL : request->authorization);
    char detail[CURL_ERROR_SIZE] = "";
    struct exchange exchange = {.curl = http->curl, .request = request, .response = out};
    prepare(http, &exchange);
    SET(URL, url);
    SET(HTTPHEADER, headers);
    SET(ERRORBUFFER, detail);
    CURLcode code = curl_easy_perform(http->curl);
    curl_off_t retry_after = 0;
    curl_easy_getinfo(http->curl, CURLINFO_RETRY_AFTER, &retry_after);
    curl_easy_getinfo(http->curl, CURLINFO_RESPONSE_CODE, &out->status);
    curl_easy_reset(http->curl);
    curl_slist_free_all(headers);

    CFS_TRY(exchange.failure);
    if (code != CURLE_OK && !exchange.has_range)
        return explain(code, detail, origin, out);
    out->retry_after = CFS_MAX(retry_after, 0);
    out->transient = out->status == 408 || out->status == 429 || out->status / 100 == 5;
    (void)cfs_buf_grow(&out->body, 0);
    cfs_autofree char *location = cfs_steal(out->location);
    out->location = location ? url_part(url, location, CURLUPART_URL) : NULL;
    return 0;
}

static bool is_redirect(const struct cfs_request *request, const struct cfs_response *response)
{
    long status = response->status;
    bool keeps_method = status == 307 || status == 308;
    return response->location &&
           (keeps_method || (!request->body && status >= 301 && status <= 303));
}

int cfs_http_send(const struct cfs_http *http, const struct cfs_request *request,
                  struct cfs_response *out)
{
    cfs_autofree char *authorized = origin_of(request->authorized);
    cfs_autofree char *url = cfs_strdup(request->url);
    for (int hop = 0; hop <= REDIRECTS_MAX; hop++) {
        cfs_response_clear(out);
        cfs_autofree char *origin = origin_of(url);
        bool plain = origin && cfs_has_prefix(origin, "http://");
        if (!origin || !(plain || cfs_has_prefix(origin, "https://")))
            return cfs_fail(-EPROTO, "the registry's address, or one that it gave, is not HTTP");
        if (plain && !http->plain_http)
            return cfs_fail(-EPROTO, "the registry points to %s, which has no TLS", origin);
        out->elsewhere = !authorized || strcasecmp(origin, authorized) != 0;
        if (out->elsewhere && request->secret_body)
            return cfs_fail(-EPROTO, "will not follow a redirect to %s with a login", origin);
        CFS_TRY(exchange_with(http, request, url, origin, out));
        if (!is_redirect(request, out))
            return 0;
        free(url);
        url = cfs_steal(out->location);
    }
    return cfs_fail(-ELOOP, "the registry redirected more than %d times", REDIRECTS_MAX);
}
