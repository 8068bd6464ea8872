/* Registries limit the layers of a manifest, and a base may have any number of packs. So past the
 * limit, the layers of several packs are joined end to end into one blob, a bundle. A pull asks for
 * byte ranges of it, and so still fetches only the packs that it lacks. */
#include "remote/transfer.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

/* Joining stops this far below the limit, so that the next pushes send nothing a second time. */
#define BLOBS_AFTER_JOINING 160
#define NONE SIZE_MAX

/* ---- Choosing what to join ---- */

struct node {
    uint64_t size;
    size_t blob;   /* of a leaf */
    size_t parent; /* or NONE */
};

static int by_size(const void *a, const void *b)
{
    const struct node *x = a, *y = b;
    if (x->size != y->size)
        return x->size < y->size ? -1 : 1;
    return x->blob < y->blob ? -1 : x->blob > y->blob;
}

/* Joins the two smallest, again and again, as in making a Huffman code. The blobs that a registry
 * already has are the large ones, so few of them are sent again. */
size_t cfs_bundles_choose(const uint64_t *sizes, size_t count, size_t *groups)
{
    size_t joins = count > CFS_PACK_LAYERS_MAX ? count - BLOBS_AFTER_JOINING : 0;
    cfs_autofree struct node *nodes = cfs_resize(NULL, count + joins + 1, sizeof *nodes);
    for (size_t i = 0; i < count; i++)
        nodes[i] = (struct node){sizes[i], i, NONE};
    qsort(nodes, count, sizeof *nodes, by_size);

    /* The joined nodes are made in order of size, so the smallest is at the head of either list. */
    size_t leaf = 0, joined = count;
    for (size_t end = count; end < count + joins; end++) {
        nodes[end] = (struct node){.parent = NONE};
        for (int i = 0; i < 2; i++) {
            bool take_leaf =
                leaf < count && (joined == end || nodes[leaf].size <= nodes[joined].size);
            struct node *child = &nodes[take_leaf ? leaf++ : joined++];
            child->parent = end;
            nodes[end].size += child->size;
        }
    }
    cfs_autofree size_t *group_of = cfs_resize(NULL, count + joins + 1, sizeof *group_of);
    size_t group_count = 0;
    for (size_t i = count + joins; i-- > 0;) {
        group_of[i] = nodes[i].parent == NONE ? group_count++ : group_of[nodes[i].parent];
        if (i < count)
            groups[nodes[i].blob] = group_of[i];
    }
    return group_count;
}

/* ---- Remembering bundles ---- */

int cfs_bundle_remember(const struct cfs_store *store, const struct cfs_blob_plan *bundle,
                        const struct cfs_layer *layers)
{
    json_t *parts = json_array();
    for (size_t i = 0; i < bundle->count; i++) {
        const struct cfs_layer *part = &layers[bundle->packs[i]];
        json_array_append_new(
            parts, json_pack("[ss]", cfs_hex(&part->pack).text, cfs_hex(&part->digest).text));
    }
    return cfs_record_save(store, "bundles", &bundle->digest, json_pack("{so}", "parts", parts));
}

static bool parse_part(const json_t *part, struct cfs_digest *pack, struct cfs_digest *layer)
{
    const char *pack_text = json_string_value(json_array_get(part, 0));
    const char *layer_text = json_string_value(json_array_get(part, 1));
    return pack_text && layer_text && cfs_digest_parse(pack_text, pack) == 0 &&
           cfs_digest_parse(layer_text, layer) == 0;
}

/* A bundle serves again only if the base has every pack in it, each with the same layer as before.
 * So content that has left the base never travels with it. Removes a record that cannot serve any
 * base again. */
static bool recall(const struct cfs_store *store, const struct cfs_base *base,
                   const struct cfs_layer *layers, struct cfs_blob_plan *bundle)
{
    json_auto_t *record = NULL;
    (void)cfs_record_load(store, "bundles", &bundle->digest, &record);
    const json_t *parts = json_object_get(record, "parts");
    bundle->packs = cfs_resize(NULL, json_array_size(parts) + 1, sizeof *bundle->packs);
    for (; bundle->count < json_array_size(parts); bundle->count++) {
        struct cfs_digest id, layer;
        if (!parse_part(json_array_get(parts, bundle->count), &id, &layer))
            return false;
        const struct cfs_pack_info *pack = cfs_base_pack(base, &id);
        if (!pack && faccessat(store->fd, cfs_name_of(CFS_DIR_PACKS "/", &id).text, F_OK, 0) < 0)
            (void)unlinkat(store->fd, cfs_name_of(CFS_DIR_REMOTE "/bundles/", &bundle->digest).text,
                           0);
        if (!pack || !cfs_digest_equal(&layers[pack - base->packs].digest, &layer))
            return false;
        bundle->packs[bundle->count] = (size_t)(pack - base->packs);
    }
    return bundle->count > 1;
}

static int by_most_packs(const void *a, const void *b)
{
    const struct cfs_blob_plan *x = a, *y = b;
    return x->count != y->count ? (x->count > y->count ? -1 : 1)
                                : cfs_compare_digests(&x->digest, &y->digest);
}

static void add_blob(struct cfs_blob_plans *plans, struct cfs_blob_plan blob)
{
    plans->items[plans->count++] = blob;
}

static bool take_packs(const struct cfs_blob_plan *bundle, bool *taken)
{
    for (size_t i = 0; i < bundle->count; i++)
        if (taken[bundle->packs[i]])
            return false;
    for (size_t i = 0; i < bundle->count; i++)
        taken[bundle->packs[i]] = true;
    return true;
}

/* Where bundles overlap, the larger one was made of the smaller, and was pushed later. */
static void add_known_bundles(const struct cfs_store *store, const struct cfs_base *base,
                              const struct cfs_layer *layers, bool *taken,
                              struct cfs_blob_plans *out)
{
    cfs_autofree struct cfs_digest *ids = NULL;
    size_t count = 0;
    if (cfs_list_digests(store->fd, CFS_DIR_REMOTE "/bundles", &ids, &count) < 0)
        return;
    cfs_autoplans struct cfs_blob_plans known = {cfs_resize(NULL, count + 1, sizeof *known.items)};
    for (size_t i = 0; i < count; i++) {
        struct cfs_blob_plan bundle = {.digest = ids[i]};
        if (recall(store, base, layers, &bundle))
            add_blob(&known, bundle);
        else
            free(bundle.packs);
    }
    qsort(known.items, known.count, sizeof *known.items, by_most_packs);
    for (size_t i = 0; i < known.count; i++) {
        if (take_packs(&known.items[i], taken)) {
            add_blob(out, known.items[i]);
            known.items[i].packs = NULL;
        }
    }
}

/* ---- The plan ---- */

static void append_packs(struct cfs_blob_plan *to, const struct cfs_blob_plan *from)
{
    to->digest = to->count ? (struct cfs_digest){0} : from->digest;
    to->packs = cfs_resize(to->packs, to->count + from->count, sizeof *to->packs);
    for (size_t i = 0; i < from->count; i++)
        to->packs[to->count++] = from->packs[i];
}

void cfs_blob_plans_make(const struct cfs_store *store, const struct cfs_base *base,
                         const struct cfs_layer *layers, struct cfs_blob_plans *out)
{
    size_t room = base->pack_count + 1;
    cfs_autoplans struct cfs_blob_plans blobs = {cfs_resize(NULL, room, sizeof *blobs.items)};
    cfs_autofree bool *taken = cfs_alloc(room * sizeof *taken);
    if (base->pack_count > CFS_PACK_LAYERS_MAX)
        add_known_bundles(store, base, layers, taken, &blobs);
    for (size_t i = 0; i < base->pack_count; i++)
        if (!taken[i])
            add_blob(&blobs, (struct cfs_blob_plan){layers[i].digest, cfs_memdup(&i, sizeof i), 1});

    cfs_autofree uint64_t *sizes = cfs_alloc(room * sizeof *sizes);
    cfs_autofree size_t *groups = cfs_alloc(room * sizeof *groups);
    for (size_t i = 0; i < blobs.count; i++)
        for (size_t j = 0; j < blobs.items[i].count; j++)
            sizes[i] += base->packs[blobs.items[i].packs[j]].size;
    out->count = cfs_bundles_choose(sizes, blobs.count, groups);
    out->items = cfs_alloc(room * sizeof *out->items);
    for (size_t i = 0; i < blobs.count; i++)
        append_packs(&out->items[groups[i]], &blobs.items[i]);
}

void cfs_blob_plans_clear(struct cfs_blob_plans *plans)
{
    for (size_t i = 0; i < plans->count; i++)
        free(plans->items[i].packs);
    free(plans->items);
    *plans = (struct cfs_blob_plans){0};
}
