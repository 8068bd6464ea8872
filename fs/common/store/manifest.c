/* The signed manifest that a base is. */
#include "common/store/internal.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

/* Manifests travel between hosts, so their format has a number apart from the store's. */
#define MANIFEST_FORMAT 1

static bool take_digest(const json_t *object, const char *key, struct cfs_digest *out)
{
    const char *text = json_string_value(json_object_get(object, key));
    return text && cfs_name_parse(text, "", out);
}

static bool take_count(const json_t *object, const char *key, uint64_t max, uint64_t *out)
{
    const json_t *value = json_object_get(object, key);
    *out = (uint64_t)json_integer_value(value);
    return json_is_integer(value) && *out <= max;
}

static bool take_root(const json_t *json, struct cfs_entry *root)
{
    struct cfs_content *content = &root->content;
    uint64_t children = 0, subdirs = 0;
    bool whole = take_digest(json, "sha256", &content->digest) &&
                 take_digest(json, "chunks", &content->chunks) &&
                 take_digest(json, "pack", &content->pack) &&
                 take_count(json, "size", CFS_DIRECTORY_MAX, &content->size) &&
                 take_count(json, "offset", CFS_OFFSET_MAX, &content->offset) &&
                 take_count(json, "span", CFS_BASE_ENTRIES_MAX, &root->span) && root->span > 0 &&
                 take_count(json, "children", root->span - 1, &children) &&
                 take_count(json, "subdirs", children, &subdirs);
    root->children = (uint32_t)children;
    root->subdirs = (uint32_t)subdirs;
    bool empty = children == 0;
    return whole && cfs_content_valid(content) && empty == (content->size == 0) &&
           empty == (root->span == 1) && empty == cfs_digest_is_zero(&content->pack);
}

static bool take_packs(const json_t *json, struct cfs_base *base)
{
    base->packs = cfs_resize(NULL, json_array_size(json), sizeof *base->packs);
    for (; base->pack_count < json_array_size(json); base->pack_count++) {
        const json_t *item = json_array_get(json, base->pack_count);
        struct cfs_pack_info *pack = &base->packs[base->pack_count];
        if (!take_digest(item, "sha256", &pack->id) ||
            !take_count(item, "size", CFS_OFFSET_MAX, &pack->size) ||
            (base->pack_count && memcmp(&pack[-1].id, &pack->id, sizeof pack->id) >= 0))
            return false;
    }
    return json_is_array(json);
}

struct cfs_entry cfs_empty_root(int64_t time)
{
    return (struct cfs_entry){
        .span = 1, .name = "", .mode = S_IFDIR | 0755, .origin = CFS_ORIGIN_BASE, .mtime = time};
}

int cfs_manifest_parse(const void *payload, size_t size, struct cfs_base *out)
{
    json_auto_t *json = json_loadb(payload, size, JSON_REJECT_DUPLICATES, NULL);
    uint64_t format = 0, time = 0;
    if (take_count(json, "format", INT64_MAX, &format) && format > MANIFEST_FORMAT)
        return cfs_fail(-EPROTONOSUPPORT, "its format is newer than this program's; upgrade");
    bool whole = format == MANIFEST_FORMAT && take_count(json, "time", INT64_MAX, &time);
    out->time = (int64_t)time;
    out->root = cfs_empty_root(out->time);
    if (!whole || !take_digest(json, "parent", &out->parent) ||
        !take_count(json, "sequence", INT64_MAX / 2, &out->sequence) ||
        !take_count(json, "files", CFS_BASE_ENTRIES_MAX, &out->files) ||
        !take_count(json, "bytes", INT64_MAX, &out->bytes) ||
        !take_root(json_object_get(json, "root"), &out->root) ||
        !take_packs(json_object_get(json, "packs"), out))
        return cfs_fail(-EBADMSG, "its manifest is malformed");
    out->id = cfs_sha256(payload, size);
    return 0;
}

int cfs_base_parse(const void *envelope, size_t size, const struct cfs_keyring *ring,
                   struct cfs_base **out)
{
    cfs_auto(cfs_base) base = cfs_alloc(sizeof *base);
    cfs_autobuf struct cfs_buf payload = {0};
    int rc = cfs_dsse_open(envelope, size, CFS_TYPE_BASE, ring, &payload, &base->signed_by);
    if (rc < 0)
        return cfs_context(rc, "its signature fails");
    CFS_TRY(cfs_manifest_parse(payload.data, payload.size, base));
    cfs_buf_add(&base->envelope, envelope, size);
    *out = cfs_steal(base);
    return 0;
}

void cfs_base_free(struct cfs_base *base)
{
    if (!base)
        return;
    free(base->packs);
    cfs_buf_clear(&base->envelope);
    free(base);
}

const struct cfs_pack_info *cfs_base_pack(const struct cfs_base *base, const struct cfs_digest *id)
{
    return bsearch(id, base->packs, base->pack_count, sizeof *base->packs, cfs_compare_digests);
}

void cfs_manifest_sign(struct cfs_base *base, const struct cfs_key *key)
{
    const struct cfs_entry *root = &base->root;
    const struct cfs_content *content = &root->content;
    json_t *packs = json_array();
    for (size_t i = 0; i < base->pack_count; i++)
        json_array_append_new(packs,
                              json_pack("{ss sI}", "sha256", cfs_hex(&base->packs[i].id).text,
                                        "size", (json_int_t)base->packs[i].size));
    json_t *tree =
        json_pack("{ss ss ss sI sI sI sI sI}", "sha256", cfs_hex(&content->digest).text, "chunks",
                  cfs_hex(&content->chunks).text, "pack", cfs_hex(&content->pack).text, "offset",
                  (json_int_t)content->offset, "size", (json_int_t)content->size, "span",
                  (json_int_t)root->span, "children", (json_int_t)root->children, "subdirs",
                  (json_int_t)root->subdirs);
    json_auto_t *json =
        json_pack("{si ss sI sI sI sI so so}", "format", MANIFEST_FORMAT, "parent",
                  cfs_hex(&base->parent).text, "sequence", (json_int_t)base->sequence, "time",
                  (json_int_t)base->time, "files", (json_int_t)base->files, "bytes",
                  (json_int_t)base->bytes, "root", tree, "packs", packs);
    cfs_autofree char *payload = json_dumps(json, JSON_COMPACT);

    struct cfs_signature signature;
    cfs_dsse_sign(key, CFS_TYPE_BASE, payload, strlen(payload), &signature);
    base->id = cfs_sha256(payload, strlen(payload));
    base->signed_by = *cfs_key_public(key);
    cfs_buf_clear(&base->envelope);
    cfs_dsse_envelope(&base->signed_by, CFS_TYPE_BASE, payload, strlen(payload), &signature,
                      &base->envelope);
}
