/* The calls of the OCI distribution spec that push and pull need. */
#include "remote/client/registry.h"

#include <string.h>

/* The other types are asked for so that an image gets a better answer than "not found". */
#define ACCEPTED                                                                                   \
    CFS_OCI_MANIFEST ", application/vnd.oci.image.index.v1+json, "                                 \
                     "application/vnd.docker.distribution.manifest.v2+json"

static char *blob_url(const struct cfs_registry *registry, const struct cfs_digest *digest)
{
    return cfs_format("%sblobs/sha256:%s", registry->url, cfs_hex(digest).text);
}

/* Fetches into `out` a body that has the digest `expected`, unless that is NULL. */
static int fetch(struct cfs_registry *registry, const struct cfs_request *request,
                 const struct cfs_digest *expected, struct cfs_buf *out)
{
    cfs_autoresponse struct cfs_response response = {0};
    CFS_TRY(cfs_registry_send(registry, request, &response));
    struct cfs_digest found = cfs_sha256(response.body.data, response.body.size);
    if (expected && !cfs_digest_equal(&found, expected))
        return cfs_fail(-EBADMSG, "what the registry sent for sha256:%s does not match that digest",
                        cfs_hex(expected).text);
    cfs_buf_add(out, response.body.data, response.body.size);
    return 0;
}

int cfs_registry_get_manifest(struct cfs_registry *registry, struct cfs_buf *out)
{
    const struct cfs_reference *reference = &registry->reference;
    const struct cfs_digest *digest = reference->tag[0] ? NULL : &reference->digest;
    cfs_autofree char *url =
        digest ? cfs_format("%smanifests/sha256:%s", registry->url, cfs_hex(digest).text)
               : cfs_format("%smanifests/%s", registry->url, reference->tag);
    struct cfs_request request = {
        .method = "GET", .url = url, .accept = ACCEPTED, .limit = CFS_ARTIFACT_MAX};
    int rc = fetch(registry, &request, digest, out);
    return rc == -ENOENT ? cfs_context(rc, "not found") : rc;
}

int cfs_registry_put_manifest(struct cfs_registry *registry, const char *text)
{
    cfs_autofree char *url = cfs_format("%smanifests/%s", registry->url, registry->reference.tag);
    struct cfs_source body = {.data = text, .size = strlen(text)};
    struct cfs_request request = {
        .method = "PUT", .url = url, .content_type = CFS_OCI_MANIFEST, .body = &body};
    cfs_autoresponse struct cfs_response response = {0};
    int rc = cfs_registry_send(registry, &request, &response);
    return rc == -EREMOTEIO && (response.status == 400 || response.status == 415) ? -EMEDIUMTYPE
                                                                                  : rc;
}

int cfs_registry_has_blob(struct cfs_registry *registry, const struct cfs_digest *digest)
{
    cfs_autofree char *url = blob_url(registry, digest);
    struct cfs_request request = {.method = "HEAD", .url = url};
    cfs_autoresponse struct cfs_response response = {0};
    int rc = cfs_registry_send(registry, &request, &response);
    if (rc < 0)
        return response.status == 404 && rc == -ENOENT ? 0 : rc;
    return 1;
}

int cfs_registry_get_blob(struct cfs_registry *registry, const struct cfs_layer *layer,
                          struct cfs_buf *out)
{
    cfs_autofree char *url = blob_url(registry, &layer->digest);
    struct cfs_request request = {.method = "GET", .url = url, .limit = layer->size};
    return fetch(registry, &request, &layer->digest, out);
}

int cfs_registry_stream_blob(struct cfs_registry *registry, const struct cfs_layer *layer,
                             const struct cfs_sink *sink)
{
    bool bundled = !cfs_digest_is_zero(&layer->bundle);
    cfs_autofree char *url = blob_url(registry, bundled ? &layer->bundle : &layer->digest);
    struct cfs_request request = {.method = "GET",
                                  .url = url,
                                  .sink = sink,
                                  .range_start = layer->offset,
                                  .range_size = bundled ? layer->size : 0};
    cfs_autoresponse struct cfs_response response = {0};
    return cfs_registry_send(registry, &request, &response);
}

static int upload(struct cfs_registry *registry, const struct cfs_digest *digest,
                  const struct cfs_source *source, struct cfs_response *response)
{
    cfs_autofree char *start = cfs_format("%sblobs/uploads/", registry->url);
    struct cfs_source nothing = {.data = ""};
    struct cfs_request request = {.method = "POST", .url = start, .body = &nothing};
    CFS_TRY(cfs_registry_try(registry, &request, response));
    if (!response->location)
        return cfs_fail(-EPROTO, "the registry did not say where to upload to");

    cfs_autobuf struct cfs_buf url = {0};
    cfs_autofree char *name = cfs_format("sha256:%s", cfs_hex(digest).text);
    cfs_buf_printf(&url, "%s", response->location);
    cfs_http_add_parameter(&url, "digest", name);
    request = (struct cfs_request){.method = "PUT",
                                   .url = (const char *)url.data,
                                   .content_type = "application/octet-stream",
                                   .body = source};
    return cfs_registry_try(registry, &request, response);
}

int cfs_registry_put_blob(struct cfs_registry *registry, const struct cfs_digest *digest,
                          const struct cfs_source *source)
{
    int rc = cfs_registry_has_blob(registry, digest);
    if (rc != 0)
        return rc < 0 ? rc : 0;
    /* An upload that broke off cannot be used again, so each try opens a new one. */
    cfs_autoresponse struct cfs_response response = {0};
    for (unsigned tries = 0; (rc = upload(registry, digest, source, &response)) < 0;)
        if (!cfs_registry_back_off(&response, &tries))
            return rc;
    return 1;
}
