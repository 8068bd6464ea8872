/* One HTTP request, with its redirects. It knows nothing of registries. */
#ifndef CARRELFS_REMOTE_HTTP_H
#define CARRELFS_REMOTE_HTTP_H

#include "carrelfs/remote/remote.h"

#include <curl/curl.h>

struct cfs_request {
    const char *method, *url;
    const char *accept, *content_type; /* or NULL */
    const struct cfs_source *body;     /* or NULL */
    bool secret_body;                  /* never follow a redirect to another origin */
    const struct cfs_sink *sink;       /* NULL: the body is kept in the response, */
    size_t limit;                      /* if it is no larger than this; 0 is a short one */
    uint64_t range_start, range_size;  /* unless the size is 0, the sink gets only these bytes */
    /* The Authorization header's value, or NULL, and a URL of the one origin that may see it. */
    const char *authorization, *authorized;
};

struct cfs_response {
    long status;
    bool transient;      /* trying again may help */
    bool elsewhere;      /* the answer is not from the `authorized` origin */
    int64_t retry_after; /* seconds, or 0 */
    char *location;      /* absolute, or NULL */
    struct cfs_buf challenge, body;
};
void cfs_response_clear(struct cfs_response *response);
#define cfs_autoresponse __attribute__((cleanup(cfs_response_clear)))

/* Keeps connections open between requests. It lasts as long as the process. */
struct cfs_http {
    CURL *curl;
    bool plain_http;
    const struct cfs_buf *authorities; /* borrowed PEM to trust in place of the system's, or NULL */
};

/* 0 if there was a whole answer, whatever its status. Replaces what `out` held. */
int cfs_http_send(const struct cfs_http *http, const struct cfs_request *request,
                  struct cfs_response *out);

/* Appends "name=value" to a URL's query or, if `text` has no "://", to a form. */
void cfs_http_add_parameter(struct cfs_buf *text, const char *name, const char *value);

#endif
