/* What every request to a registry goes through: the login, and trying again. */
#include "remote/client/registry.h"

#include "remote/protocol.h"

#include <sodium.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#define TRIES_MAX 6
#define FIRST_WAIT (125 * CFS_MILLISECOND)
#define RETRY_AFTER_MAX 600 /* seconds */

static int ask_for_login(json_t **out)
{
    struct remote_header header = {REMOTE_WANT_LOGIN};
    cfs_autobuf struct cfs_buf text = {0};
    CFS_TRY(remote_send(REMOTE_FD_SOCKET, header, NULL, 0));
    CFS_TRY(remote_receive(REMOTE_FD_SOCKET, &header, &text));
    *out = json_loads((char *)text.data, 0, NULL);
    return 0;
}

bool cfs_registry_back_off(const struct cfs_response *response, unsigned *tries)
{
    if (!response->transient)
        return false;
    if (response->retry_after > RETRY_AFTER_MAX)
        return cfs_context(false, "asked to come back in %jd seconds",
                           (intmax_t)response->retry_after);
    if (++*tries == TRIES_MAX)
        return cfs_context(false, "gave up after %d tries", TRIES_MAX);
    /* With jitter, so that a fleet that failed together does not come back together. */
    int64_t wait = FIRST_WAIT << (*tries - 1);
    wait = CFS_MAX(wait, response->retry_after * CFS_SECOND) + wait / 256 * randombytes_uniform(64);
    struct timespec left = {wait / CFS_SECOND, wait % CFS_SECOND};
    (void)TEMP_FAILURE_RETRY(nanosleep(&left, &left));
    return true;
}

/* Turns a status that is not 2xx into an error, with the registry's own words if it has any. */
static int check_status(const struct cfs_response *response, const char *who)
{
    if (response->status / 100 == 2)
        return 0;
    json_auto_t *body = json_loads((const char *)response->body.data, 0, NULL);
    const json_t *error = json_array_get(json_object_get(body, "errors"), 0);
    const char *message = cfs_json_text(error, "message");
    const json_t *detail = json_object_get(error, "detail");
    cfs_autofree char *dumped = json_dumps(detail, JSON_COMPACT); /* if an object or an array */
    const char *more = dumped ? dumped : json_string_value(detail);
    cfs_autofree char *words = cfs_escape(message ? message : "");
    cfs_autofree char *details = cfs_escape(more ? more : "");
    return cfs_fail(response->status == 404 ? -ENOENT : -EREMOTEIO,
                    "%s answered HTTP %ld%s%.200s%s%.300s", who, response->status,
                    *words ? ": " : "", words, *details ? ": " : "", details);
}

static int refused(const struct cfs_registry *registry)
{
    const char *host = registry->reference.host;
    if (cfs_json_text(registry->login, "failure"))
        return cfs_fail(-EACCES, "%s", cfs_json_text(registry->login, "failure"));
    if (!cfs_json_text(registry->login, "source"))
        return cfs_fail(-EACCES,
                        "%s wants a login, and no auth file has one for it: use `docker login`, "
                        "`podman login` or --auth-file",
                        host);
    return cfs_fail(-EACCES,
                    "%s refused the login in %s: check the password, and that it grants %s", host,
                    cfs_json_text(registry->login, "source"), registry->scope);
}

static int fetch_token(const struct cfs_registry *registry, const struct cfs_challenge *challenge,
                       struct cfs_response *response, char **token)
{
    const char *login = cfs_json_text(registry->login, "basic");
    const char *identity_token = cfs_json_text(registry->login, "identity_token");
    cfs_autobuf struct cfs_buf url = {0};
    cfs_autobuf struct cfs_buf form = {0};
    cfs_buf_printf(&url, "%s", challenge->realm);
    struct cfs_buf *parameters = identity_token ? &form : &url;
    if (challenge->service)
        cfs_http_add_parameter(parameters, "service", challenge->service);
    cfs_http_add_parameter(parameters, "scope", registry->scope);

    struct cfs_request request = {
        .method = "GET", .url = (const char *)url.data, .authorized = challenge->realm};
    cfs_autofree char *basic = login ? cfs_format("Basic %s", login) : NULL;
    struct cfs_source body = {0};
    if (identity_token) {
        cfs_http_add_parameter(&form, "grant_type", "refresh_token");
        cfs_http_add_parameter(&form, "client_id", "carrelfs");
        cfs_http_add_parameter(&form, "refresh_token", identity_token);
        body = (struct cfs_source){.data = form.data, .size = form.size};
        request.method = "POST";
        request.content_type = "application/x-www-form-urlencoded";
        request.body = &body;
        request.secret_body = true;
    } else {
        request.authorization = basic;
    }
    CFS_TRY(cfs_http_send(&registry->http, &request, response));
    if (response->status == 401 || response->status == 403)
        return refused(registry);
    if (check_status(response, "the registry's token service") < 0)
        return -EREMOTEIO;
    return cfs_token_parse(response->body.data, response->body.size, token);
}

/* Answers the challenge in `response`. A registry that asks may still give a token to anyone. */
static int log_in(struct cfs_registry *registry, struct cfs_response *response)
{
    if (!registry->login)
        CFS_TRY(ask_for_login(&registry->login));
    if (response->challenge.size == 0)
        return refused(registry);
    __attribute__((cleanup(cfs_challenge_clear))) struct cfs_challenge challenge = {0};
    CFS_TRY(cfs_challenge_parse((const char *)response->challenge.data, &challenge));
    cfs_autofree char *token = NULL;
    if (challenge.bearer)
        CFS_TRY(fetch_token(registry, &challenge, response, &token));
    else if (!cfs_json_text(registry->login, "basic"))
        return refused(registry);
    free(registry->authorization);
    registry->authorization = token
                                  ? cfs_format("Bearer %s", token)
                                  : cfs_format("Basic %s", cfs_json_text(registry->login, "basic"));
    return 0;
}

int cfs_registry_try(struct cfs_registry *registry, const struct cfs_request *request,
                     struct cfs_response *out)
{
    for (bool logged_in = false;; logged_in = true) {
        struct cfs_request full = *request;
        full.authorization = registry->authorization;
        full.authorized = registry->url;
        CFS_TRY(cfs_http_send(&registry->http, &full, out));
        /* A challenge from another host is never answered. */
        if (out->elsewhere)
            return check_status(out, "the host that the registry pointed to");
        if (out->status != 401)
            return check_status(out, "the registry");
        CFS_TRY(logged_in ? refused(registry) : log_in(registry, out));
    }
}

int cfs_registry_send(struct cfs_registry *registry, const struct cfs_request *request,
                      struct cfs_response *out)
{
    for (unsigned tries = 0;;) {
        int rc = cfs_registry_try(registry, request, out);
        if (rc == 0 || !cfs_registry_back_off(out, &tries))
            return rc;
    }
}
