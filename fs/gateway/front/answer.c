/* Where a request's answer comes from, and the headers that it gets. */
#include "gateway/front/front.h"
#include "gateway/policy/policy.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define CACHE_FOR_EVER "public, max-age=31536000, immutable"
/* A tool may keep metadata for use offline, but asks again when it has a network. */
#define CACHE_STALE "public, max-age=0"

/* npm shows the "error" of a JSON body, and Go shows a body whose type is plain text. */
char *front_refusal_text(enum cfs_outcome why)
{
    return cfs_format("{\"error\": \"carrelfs gateway: %s\"}\n", cfs_outcome_text(why));
}

static void refuse(struct front_request *request, enum cfs_outcome why)
{
    if (why != CFS_FAILED_GATEWAY || !request->abandoned)
        front_report(request, why, 0);
    cfs_autofree char *text = front_refusal_text(why);
    /* micromamba unpacks even the body of an error, and then reports a corrupt file. */
    front_body_from_text(request, cfs_has_suffix(request->url, ".zst") ? "" : text);
    /* A header that the route passes on may say what it is that the registry lacks. */
    if (why != CFS_ABSENT)
        cfs_strings_clear(&request->reply);
    front_add_header(request, "Content-Type", "text/plain; charset=utf-8");
    front_add_header(request, "Cache-Control", "no-store");
    if (why == CFS_REFUSED_SECRET)
        front_add_header(request, "Proxy-Authenticate", "Basic realm=\"carrelfs\"");
    request->status = gateway_outcome_status(why);
}

static void describe(struct front_request *request, const struct cfs_form *form)
{
    bool json = !request->body.block_size || front_body_is_json(&request->body);
    front_add_header(request, "Content-Type",
                     form->type_unless_json && !json ? form->type_unless_json : form->type);
    front_add_header(request, "Cache-Control",
                     request->match.changes ? CACHE_STALE : CACHE_FOR_EVER);
    if (*form->name)
        front_add_header(request, "Vary", "Accept");
}

static enum cfs_outcome from_copy(struct front_request *request, const char *path,
                                  const struct cfs_form *form, bool recorded)
{
    struct front_copy copy;
    enum cfs_outcome outcome = front_open_copy(request, path, recorded, &copy);
    cfs_autoclose int fd = copy.fd;
    if (!cfs_outcome_served(outcome))
        return outcome;
    if (front_copy_is_damaged(request->front, path) ||
        front_body_from_copy(request, path, cfs_steal_fd(&fd), copy.size) < 0)
        return CFS_MISSED;
    describe(request, form);
    return outcome;
}

static enum cfs_outcome from_any_copy(struct front_request *request)
{
    const struct cfs_match *match = &request->match;
    enum cfs_outcome outcome = from_copy(request, match->copy, match->form, false);
    if (outcome == CFS_MISSED && match->other_copy)
        outcome = from_copy(request, match->other_copy, match->other_form, false);
    return outcome;
}

static enum cfs_outcome from_upstream(struct front_request *request)
{
    enum cfs_outcome outcome = front_body_from_upstream(request);
    if (outcome == CFS_SERVED_UPSTREAM)
        describe(request, request->match.form);
    return outcome;
}

/* What may change is asked of the registry, so that it is fresh. A copy stands in when the registry
 * is down, and the operator is told. What this gateway recorded is fresh already. To look for
 * that also tells whether an archive is revoked. */
static enum cfs_outcome find_fresh(struct front_request *request)
{
    const struct cfs_match *match = &request->match;
    enum cfs_outcome outcome =
        request->front->settings.recording || match->class == CFS_ROUTE_ARCHIVE
            ? from_copy(request, match->copy, match->form, true)
            : CFS_MISSED;
    if (outcome == CFS_MISSED)
        outcome = from_upstream(request);
    if (outcome != CFS_FAILED_UPSTREAM && outcome != CFS_FAILED_BUSY)
        return outcome;
    enum cfs_outcome stale = from_any_copy(request);
    if (!cfs_outcome_served(stale))
        return outcome;
    front_add_header(request, "Warning", "111 carrelfs \"the registry failed, so this is old\"");
    return CFS_SERVED_STALE;
}

enum cfs_outcome front_find(struct front_request *request, enum cfs_outcome allowed)
{
    const struct gateway_settings *settings = &request->front->settings;
    if (allowed == CFS_SERVED_UPSTREAM && settings->online && request->match.changes)
        return find_fresh(request);

    /* A source's copy is served without --allow-source, since reading it reaches no one. */
    enum cfs_outcome outcome = from_any_copy(request);
    if (outcome != CFS_MISSED)
        return outcome;
    if (allowed != CFS_SERVED_UPSTREAM)
        return allowed;
    return settings->online ? from_upstream(request) : CFS_MISSED;
}

static enum cfs_outcome find(struct front_request *request)
{
    struct gateway_settings *settings = &request->front->settings;
    if (request->refused)
        return request->refusal;
    if (++request->front->requests > settings->max_requests)
        return CFS_REFUSED_REQUESTS;
    const char *form = front_header(request, "Git-Protocol");
    enum cfs_outcome allowed = gateway_settings_match(
        settings, request->url, form ? form : front_header(request, "Accept"), &request->match);
    enum cfs_outcome fits = front_check_method(request);
    if (fits != CFS_SERVED_UPSTREAM)
        return allowed == CFS_REFUSED_HOST ? allowed : fits;
    if (!request->match.copy)
        return allowed;
    return front_find_allowed(request, allowed);
}

/* A download that is longer than a block is reported when it ends. */
static enum cfs_outcome prepare(struct front_request *request, enum cfs_outcome from)
{
    const struct front_body *body = &request->body;
    bool whole = body->copy || body->packet->frame.last;
    uint64_t size = body->left == FRONT_SIZE_UNKNOWN ? body->block_size : body->left;
    front_apply_range(request);
    if (body->left == FRONT_SIZE_UNKNOWN && !request->chunks)
        return CFS_REFUSED_PROTOCOL;
    enum cfs_outcome outcome = front_log_archive(request, from, size);
    if (outcome == from && whole)
        front_report(request, from, size);
    return outcome;
}

void front_answer(struct front_request *request)
{
    request->status = 200;
    front_answering = request;
    enum cfs_outcome outcome = find(request);
    front_answering = NULL;
    if (cfs_outcome_served(outcome) && !front_is_method(request, "HEAD"))
        outcome = prepare(request, outcome);
    if (!cfs_outcome_served(outcome))
        refuse(request, outcome);
    else
        front_ahead_begin(request);
    if (request->body.left != FRONT_SIZE_UNKNOWN) {
        cfs_autofree char *length = cfs_format("%" PRIu64, request->body.left);
        front_add_header(request, "Content-Length", length);
    }
    char date[sizeof "Thu, 01 Jan 1970 00:00:00 GMT"];
    (void)strftime(date, sizeof date, "%a, %d %b %Y %T GMT",
                   gmtime_r(&(time_t){time(NULL)}, &(struct tm){0}));
    front_add_header(request, "Date", date);
}
