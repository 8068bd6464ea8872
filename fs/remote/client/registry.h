/* One repository of a registry that follows the OCI distribution spec. */
#ifndef CARRELFS_REMOTE_REGISTRY_H
#define CARRELFS_REMOTE_REGISTRY_H

#include "remote/client/http.h"

/* It lasts as long as the process. */
struct cfs_registry {
    struct cfs_reference reference;
    struct cfs_http http;
    char *url, *scope; /* the repository's URL ends in a slash */
    /* NULL until the registry asks for one. It may have "basic", "identity_token", the "source" of
     * those, and "failure": why there is no login, if a credential helper is the reason. */
    json_t *login;
    char *authorization;
};

/* ---- session.c: logging in, and trying again ---- */

/* Sends a request, logging in if asked to. 0 only for a 2xx answer; a 404 is -ENOENT. */
int cfs_registry_try(struct cfs_registry *registry, const struct cfs_request *request,
                     struct cfs_response *out);
/* The same, again and again while the failure is one that may pass. */
int cfs_registry_send(struct cfs_registry *registry, const struct cfs_request *request,
                      struct cfs_response *out);
/* After a failure: waits and gives true if there should be another try. `*tries` starts at 0. */
bool cfs_registry_back_off(const struct cfs_response *response, unsigned *tries);

/* ---- registry.c: the spec's calls ---- */

int cfs_registry_get_manifest(struct cfs_registry *registry, struct cfs_buf *out);
/* -EMEDIUMTYPE if the registry calls the manifest invalid. */
int cfs_registry_put_manifest(struct cfs_registry *registry, const char *text);
/* 1 or 0. */
int cfs_registry_has_blob(struct cfs_registry *registry, const struct cfs_digest *digest);
/* Checks a small blob against its digest. */
int cfs_registry_get_blob(struct cfs_registry *registry, const struct cfs_layer *layer,
                          struct cfs_buf *out);
/* Fetches a layer, or its part of a bundle. The sink does the checking. */
int cfs_registry_stream_blob(struct cfs_registry *registry, const struct cfs_layer *layer,
                             const struct cfs_sink *sink);
/* 1 if it was sent, 0 if the registry had it. */
int cfs_registry_put_blob(struct cfs_registry *registry, const struct cfs_digest *digest,
                          const struct cfs_source *source);

#endif
