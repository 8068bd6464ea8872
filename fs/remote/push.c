/* Sends a base to a registry. */
#include "carrelfs/common/audit.h"
#include "remote/transfer.h"

#include <stdlib.h>
#include <string.h>

struct push {
    const struct cfs_store *store;
    const struct cfs_profiles *profiles;
    struct cfs_base *base;
    struct cfs_revocations revocations;
    struct cfs_remote remote;
    struct cfs_tmpdir *scratch;
    struct cfs_artifact artifact;
    struct cfs_buf *needs; /* of each pack's layer */
    struct cfs_blob_plans blobs;
    struct cfs_pack_info *first_packs; /* of each blob, by which its job is known */
    _Atomic uint64_t sent_packs;
};

static void push_clear(struct push *push)
{
    for (size_t i = 0; i < push->artifact.pack_count; i++)
        cfs_buf_clear(&push->needs[i]);
    free(push->needs);
    free(push->first_packs);
    cfs_blob_plans_clear(&push->blobs);
    cfs_artifact_clear(&push->artifact);
    cfs_tmpdir_autop(&push->scratch);
    cfs_remote_clear(&push->remote);
    cfs_revocations_clear(&push->revocations);
    cfs_base_autop(&push->base);
}

/* Notes where each layer lies in a blob whose digest is known, and gives the blob's size. */
static uint64_t place_layers(struct push *push, const struct cfs_blob_plan *blob)
{
    uint64_t size = 0;
    for (size_t i = 0; i < blob->count; i++) {
        struct cfs_layer *layer = &push->artifact.packs[blob->packs[i]];
        layer->bundle = blob->count > 1 ? blob->digest : (struct cfs_digest){0};
        layer->offset = size;
        size += layer->size;
    }
    return size;
}

static int make_blob(struct push *push, struct cfs_blob_plan *blob, int fd)
{
    for (size_t i = 0; i < blob->count; i++) {
        size_t index = blob->packs[i];
        const struct cfs_pack_info *pack = &push->base->packs[index];
        struct cfs_layer *layer = &push->artifact.packs[index];
        int rc = cfs_layer_make(push->store, push->base, pack, fd, layer, &push->needs[index]);
        if (rc < 0)
            return i ? cfs_context(rc, "pack %.12s of its bundle", cfs_hex(&pack->id).text) : rc;
        CFS_TRY(cfs_layer_remember(push->store, layer, &push->needs[index]));
        blob->digest = layer->digest;
    }
    if (blob->count == 1)
        return 0;
    if (cfs_sha256_file(fd, UINT64_MAX, &blob->digest) < 0)
        return cfs_fail_errno("cannot read in %s", push->scratch->path);
    return cfs_bundle_remember(push->store, blob, push->artifact.packs);
}

static int64_t push_blob(void *context, struct cfs_link *link, const struct cfs_pack_info *first)
{
    struct push *push = context;
    struct cfs_blob_plan *blob = &push->blobs.items[first - push->first_packs];
    if (!cfs_digest_is_zero(&blob->digest)) {
        (void)place_layers(push, blob);
        int has = cfs_link_has_blob(link, &blob->digest);
        if (has != 0)
            return has < 0 ? has : 0;
    }
    int fd = cfs_link_blob_file(link);
    CFS_TRY(fd);
    CFS_TRY(make_blob(push, blob, fd));
    const struct cfs_layer whole = {blob->digest, place_layers(push, blob)};
    int sent = cfs_link_put_blob(link, &whole, NULL);
    if (sent <= 0)
        return sent;
    push->sent_packs += blob->count;
    return (int64_t)whole.size;
}

static int push_packs(struct push *push, const struct cfs_remote_options *options,
                      struct cfs_link *link, struct cfs_transfer *out)
{
    const struct cfs_base *base = push->base;
    struct cfs_layer *layers = push->artifact.packs;
    for (size_t i = 0; i < base->pack_count; i++)
        if (!cfs_layer_recall(push->store, &base->packs[i].id, &layers[i], &push->needs[i]) ||
            !cfs_patch_fits(base, &push->needs[i], NULL))
            layers[i] = (struct cfs_layer){0};
    cfs_blob_plans_make(push->store, base, layers, &push->blobs);
    push->first_packs = cfs_resize(NULL, push->blobs.count + 1, sizeof *push->first_packs);
    for (size_t i = 0; i < push->blobs.count; i++)
        push->first_packs[i] = base->packs[push->blobs.items[i].packs[0]];
    int rc = cfs_for_each_pack(push->first_packs, push->blobs.count, &push->remote, options->jobs,
                               link, "pushing layers", push_blob, push, out);
    out->moved_packs = push->sent_packs;
    return rc;
}

/* Puts each layer after those that it needs. */
static int order_layers(struct push *push)
{
    size_t count = push->artifact.pack_count;
    struct cfs_layer *ordered = push->artifact.packs;
    cfs_autofree struct cfs_layer *layers = cfs_memdup(ordered, count * sizeof *layers);
    cfs_autofree bool *placed = cfs_alloc(count + 1);
    for (size_t done = 0; done < count;) {
        size_t before = done;
        for (size_t i = 0; i < count; i++) {
            if (!placed[i] && cfs_patch_fits(push->base, &push->needs[i], placed)) {
                ordered[done++] = layers[i];
                placed[i] = true;
            }
        }
        if (done == before)
            return cfs_fail(-ELOOP,
                            "layers that were pulled need each other: remove %s/" CFS_DIR_REMOTE
                            "/layers, and push again",
                            push->store->path);
    }
    return 0;
}

static int push_small(struct cfs_link *link, const struct cfs_buf *bytes, struct cfs_layer *layer,
                      struct cfs_transfer *out)
{
    if (bytes->size > CFS_SIGNED_MAX)
        return cfs_fail(-EFBIG, "its manifest or its list of revocations is larger than %s",
                        cfs_size_text(CFS_SIGNED_MAX).text);
    *layer = (struct cfs_layer){cfs_sha256(bytes->data, bytes->size), bytes->size};
    int sent = cfs_link_put_blob(link, layer, bytes->data);
    out->moved_bytes += sent > 0 ? layer->size : 0;
    return sent;
}

/* The blobs that say what the others are. */
static int push_listings(struct push *push, struct cfs_link *link, bool as_image,
                         struct cfs_transfer *out)
{
    cfs_autobuf struct cfs_buf index = {0};
    cfs_autobuf struct cfs_buf config = {0};
    if (push->blobs.count < push->artifact.pack_count) {
        cfs_artifact_index(&push->artifact, &index);
        CFS_TRY(push_small(link, &index, &push->artifact.index, out));
    }
    if (!as_image)
        return 0;
    cfs_artifact_image_config(&push->artifact, &config);
    return push_small(link, &config, &push->artifact.image, out);
}

static int open_base(struct push *push, const struct cfs_digest *id)
{
    cfs_autoclose int lock = cfs_store_lock(push->store, CFS_LOCK_BUILD, true);
    CFS_TRY(lock);
    cfs_records_prune(push->store);
    CFS_TRY(cfs_base_open(push->store, id, &push->base));
    return cfs_revocations_issue(push->store, push->profiles, push->base, &push->revocations);
}

static int run(struct push *push, const struct cfs_reference *reference,
               const struct cfs_remote_options *options, struct cfs_transfer *out)
{
    if (!reference->tag[0])
        return cfs_fail(-EINVAL, "a push needs a tag, not a digest");
    if (cfs_digest_is_zero(&out->base))
        return cfs_fail(-ENOENT, "there is no base: make one with `warm` or `base import`");
    CFS_TRY(cfs_own_packs(push->store, &out->base));
    int withheld = open_base(push, &out->base);
    CFS_TRY(withheld);
    out->withheld = (uint64_t)withheld;
    CFS_TRY(cfs_tmpdir_new(push->store, &push->scratch));
    push->remote = (struct cfs_remote){push->store, reference, options, push->scratch,
                                       PTHREAD_MUTEX_INITIALIZER};
    cfs_auto(cfs_link) link = cfs_link_new(&push->remote);

    struct cfs_artifact *artifact = &push->artifact;
    out->packs = artifact->pack_count = push->base->pack_count;
    push->needs = cfs_alloc((artifact->pack_count + 1) * sizeof *push->needs);
    artifact->packs = cfs_alloc((artifact->pack_count + 1) * sizeof *artifact->packs);
    CFS_TRY(push_small(link, &push->base->envelope, &artifact->base, out));
    CFS_TRY(push_small(link, &push->revocations.envelope, &artifact->revocations, out));
    CFS_TRY(push_packs(push, options, link, out));
    CFS_TRY(order_layers(push));
    CFS_TRY(push_listings(push, link, options->as_image, out));

    cfs_autofree char *manifest = cfs_artifact_text(artifact);
    out->manifest = cfs_sha256(manifest, strlen(manifest));
    out->moved_bytes += strlen(manifest);
    out->published = push->revocations.time;
    int rc = cfs_link_put_manifest(link, manifest);
    if (rc == -EMEDIUMTYPE && !options->as_image)
        return cfs_context(
            rc,
            "the manifest was refused (if its media types are the reason, push with --as-image)");
    return rc;
}

int cfs_remote_push(const struct cfs_store *store, const struct cfs_profiles *profiles,
                    const struct cfs_digest *base, const struct cfs_reference *reference,
                    const struct cfs_remote_options *options, struct cfs_transfer *out)
{
    __attribute__((cleanup(push_clear))) struct push push = {store, profiles};
    cfs_autofree char *name = cfs_reference_text(reference);
    *out = (struct cfs_transfer){.base = *base};
    int rc = run(&push, reference, options, out);
    if (rc < 0)
        return cfs_context(rc, "cannot push %s", name);
    return cfs_audit_operator(store, "base push",
                              json_pack("{ss ss ss}", "reference", name, "base",
                                        cfs_hex(&out->base).text, "manifest",
                                        cfs_hex(&out->manifest).text));
}
