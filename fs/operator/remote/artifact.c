/* The OCI manifest of a base. Nothing in it is signed: it only says where to look. */
#include "operator/remote/registry.h"

#include <stdlib.h>
#include <string.h>

#define ARTIFACT_TYPE "application/vnd.carrelfs.base.v1"
#define BASE_TYPE "application/vnd.carrelfs.base.v1.dsse+json"
#define REVOCATIONS_TYPE "application/vnd.carrelfs.revocations.v1.dsse+json"
#define PACK_TYPE "application/vnd.carrelfs.pack.v1+zstd"
#define PATCH_TYPE "application/vnd.carrelfs.patch.v1+zstd"
#define PACK_ANNOTATION "vnd.carrelfs.pack"

static bool has_type(const json_t *descriptor, const char *type)
{
    const char *found = json_string_value(json_object_get(descriptor, "mediaType"));
    return found && strcmp(found, type) == 0;
}

static int parse_digest(const json_t *value, struct cfs_digest *out)
{
    const char *text = json_string_value(value);
    if (!text || !cfs_has_prefix(text, "sha256:") || cfs_digest_parse(text, out) < 0)
        return cfs_fail(-EBADMSG, "its OCI manifest has a digest that is not SHA-256");
    return 0;
}

static int parse_layer(const json_t *descriptor, uint64_t limit, struct cfs_layer *out)
{
    json_int_t size = json_integer_value(json_object_get(descriptor, "size"));
    if (size <= 0 || (uint64_t)size > limit)
        return cfs_fail(-EBADMSG, "its OCI manifest gives a blob an impossible size");
    out->size = (uint64_t)size;
    return parse_digest(json_object_get(descriptor, "digest"), &out->digest);
}

static int by_pack(const void *a, const void *b)
{
    return memcmp(&((const struct cfs_layer *)a)->pack, &((const struct cfs_layer *)b)->pack,
                  sizeof(struct cfs_digest));
}

static int parse_layers(const json_t *layers, struct cfs_artifact *out)
{
    out->packs = cfs_alloc((json_array_size(layers) + 1) * sizeof *out->packs);
    size_t index = 0;
    const json_t *layer = NULL;
    json_array_foreach (layers, index, layer) {
        if (has_type(layer, REVOCATIONS_TYPE) && out->revocations.size == 0) {
            CFS_TRY(parse_layer(layer, CFS_SIGNED_MAX, &out->revocations));
        } else if (has_type(layer, PACK_TYPE) || has_type(layer, PATCH_TYPE)) {
            struct cfs_layer *pack = &out->packs[out->pack_count];
            pack->position = out->pack_count++;
            pack->patch = has_type(layer, PATCH_TYPE);
            const json_t *annotations = json_object_get(layer, "annotations");
            CFS_TRY(parse_layer(layer, INT64_MAX, pack));
            CFS_TRY(parse_digest(json_object_get(annotations, PACK_ANNOTATION), &pack->pack));
        }
    }
    if (out->revocations.size == 0)
        return cfs_fail(-EBADMSG, "its list of revocations was taken out: push the base again");
    qsort(out->packs, out->pack_count, sizeof *out->packs, by_pack);
    return 0;
}

int cfs_artifact_parse(const void *data, size_t size, struct cfs_artifact *out)
{
    *out = (struct cfs_artifact){0};
    json_auto_t *manifest = json_loadb(data, size, JSON_REJECT_DUPLICATES, NULL);
    if (json_integer_value(json_object_get(manifest, "schemaVersion")) != 2)
        return cfs_fail(-EBADMSG, "the registry's answer is not an OCI manifest");
    const json_t *config = json_object_get(manifest, "config");
    if (!has_type(config, BASE_TYPE))
        return cfs_fail(-EBADMSG, "it is not a carrelfs base: its config is not " BASE_TYPE);
    CFS_TRY(parse_layer(config, CFS_SIGNED_MAX, &out->base));
    int rc = parse_layers(json_object_get(manifest, "layers"), out);
    if (rc < 0)
        cfs_artifact_clear(out);
    return rc;
}

const struct cfs_layer *cfs_artifact_find(const struct cfs_artifact *artifact,
                                          const struct cfs_digest *pack)
{
    struct cfs_layer key = {.pack = *pack};
    return bsearch(&key, artifact->packs, artifact->pack_count, sizeof key, by_pack);
}

static json_t *describe(const char *type, const struct cfs_layer *layer)
{
    return json_pack("{ss ss+ sI}", "mediaType", type, "digest",
                     "sha256:", cfs_hex(&layer->digest).text, "size", (json_int_t)layer->size);
}

char *cfs_artifact_text(const struct cfs_artifact *artifact)
{
    json_t *layers = json_pack("[o]", describe(REVOCATIONS_TYPE, &artifact->revocations));
    for (size_t i = 0; i < artifact->pack_count; i++) {
        const struct cfs_layer *pack = &artifact->packs[i];
        json_t *layer = describe(pack->patch ? PATCH_TYPE : PACK_TYPE, pack);
        json_object_set_new(
            layer, "annotations",
            json_pack("{ss+}", PACK_ANNOTATION, "sha256:", cfs_hex(&pack->pack).text));
        json_array_append_new(layers, layer);
    }
    json_auto_t *manifest = json_pack("{si ss ss so so}", "schemaVersion", 2, "mediaType",
                                      CFS_OCI_MANIFEST, "artifactType", ARTIFACT_TYPE, "config",
                                      describe(BASE_TYPE, &artifact->base), "layers", layers);
    return json_dumps(manifest, JSON_COMPACT);
}

void cfs_artifact_clear(struct cfs_artifact *artifact)
{
    free(artifact->packs);
    *artifact = (struct cfs_artifact){0};
}
