/* Where a request's answer comes from, and the headers that it gets. */
#include "gateway/front/front.h"

#include <stdlib.h>
#include <string.h>

#define CACHE_FOR_EVER "public, max-age=31536000, immutable"
#define CACHE_BRIEFLY "public, max-age=300"

/* npm shows the "error" of a JSON body, and Go shows a body whose type is plain text. */
char *front_refusal_text(enum cfs_outcome why)
{
    return cfs_format("{\"error\": \"carrelfs gateway: %s\"}\n", cfs_outcome_text(why));
}

unsigned front_refuse(struct front_request *request, enum cfs_outcome why,
                      struct MHD_Response **out)
{
    front_report(request, why, 0);
    cfs_autofree char *text = front_refusal_text(why);
    /* micromamba unpacks even the body of an error, and then reports a corrupt file. */
    bool bare = request->url && cfs_has_suffix(request->url, ".zst");
    *out = MHD_create_response_from_buffer(bare ? 0 : strlen(text), text, MHD_RESPMEM_MUST_COPY);
    if (!*out)
        abort();
    MHD_add_response_header(*out, MHD_HTTP_HEADER_CONTENT_TYPE, "text/plain; charset=utf-8");
    MHD_add_response_header(*out, MHD_HTTP_HEADER_CACHE_CONTROL, "no-store");
    return gateway_outcome_status(why);
}

static void add_headers(const struct cfs_match *match, const struct cfs_form *form,
                        const struct front_body *body)
{
    MHD_add_response_header(body->response, MHD_HTTP_HEADER_CONTENT_TYPE,
                            form->type_unless_json && !body->json ? form->type_unless_json
                                                                  : form->type);
    MHD_add_response_header(body->response, MHD_HTTP_HEADER_CACHE_CONTROL,
                            match->class == CFS_ROUTE_METADATA ? CACHE_BRIEFLY : CACHE_FOR_EVER);
    if (*form->name)
        MHD_add_response_header(body->response, MHD_HTTP_HEADER_VARY, MHD_HTTP_HEADER_ACCEPT);
}

static enum cfs_outcome from_copy(struct front_request *request, const char *path,
                                  const struct cfs_form *form, bool recorded,
                                  struct front_body *body)
{
    struct front_copy copy;
    enum cfs_outcome outcome = front_open_copy(request, path, recorded, &copy);
    cfs_autoclose int fd = copy.fd;
    if (!cfs_outcome_served(outcome))
        return outcome;
    if (front_copy_is_damaged(request->front, path) ||
        front_body_from_copy(request, path, cfs_steal_fd(&fd), copy.size, body) < 0)
        return CFS_MISSED;
    add_headers(&request->match, form, body);
    if (strcmp(request->method, MHD_HTTP_METHOD_GET) == 0)
        front_report(request, outcome, copy.size);
    return outcome;
}

static enum cfs_outcome from_any_copy(struct front_request *request, struct front_body *body)
{
    const struct cfs_match *match = &request->match;
    enum cfs_outcome outcome = from_copy(request, match->copy, match->form, false, body);
    if (outcome == CFS_MISSED && match->other_copy)
        outcome = from_copy(request, match->other_copy, match->other_form, false, body);
    return outcome;
}

static enum cfs_outcome from_upstream(struct front_request *request, struct front_body *body)
{
    enum cfs_outcome outcome = front_body_from_upstream(request, body);
    if (outcome == CFS_SERVED_UPSTREAM)
        add_headers(&request->match, request->match.form, body);
    return outcome;
}

/* What may change is asked of the registry, so that it is fresh. A copy stands in when the registry
 * is down. What this gateway recorded is fresh already. */
static enum cfs_outcome find_metadata(struct front_request *request, struct front_body *body)
{
    const struct cfs_match *match = &request->match;
    enum cfs_outcome outcome = request->front->settings.recording
                                   ? from_copy(request, match->copy, match->form, true, body)
                                   : CFS_MISSED;
    if (outcome == CFS_MISSED)
        outcome = from_upstream(request, body);
    if (outcome != CFS_FAILED_UPSTREAM)
        return outcome;
    enum cfs_outcome stale = from_any_copy(request, body);
    return cfs_outcome_served(stale) ? stale : outcome;
}

static enum cfs_outcome find(struct front_request *request, struct front_body *body)
{
    struct gateway_settings *settings = &request->front->settings;
    enum cfs_outcome allowed =
        gateway_settings_match(settings, request->url, request->accept, &request->match);
    if (!request->match.copy)
        return allowed;
    if (allowed == CFS_SERVED_UPSTREAM && settings->online &&
        request->match.class == CFS_ROUTE_METADATA)
        return find_metadata(request, body);

    /* A source's copy is served without --allow-source, since reading it reaches no one. */
    enum cfs_outcome outcome = from_any_copy(request, body);
    if (outcome != CFS_MISSED)
        return outcome;
    if (allowed != CFS_SERVED_UPSTREAM)
        return allowed;
    return settings->online ? from_upstream(request, body) : CFS_MISSED;
}

unsigned front_answer(struct front_request *request, struct MHD_Response **out)
{
    struct front_body body = {0};
    enum cfs_outcome outcome = find(request, &body);
    if (!cfs_outcome_served(outcome))
        return front_refuse(request, outcome, out);
    *out = body.response;
    return MHD_HTTP_OK;
}
