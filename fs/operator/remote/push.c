/* Sends a base to a registry. */
#include "carrelfs/audit.h"
#include "operator/remote/transfer.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct push {
    const struct cfs_store *store;
    struct cfs_base *base;
    struct cfs_revocations revocations;
    struct cfs_registry *registry;
    struct cfs_tmpdir *scratch;
    struct cfs_artifact artifact;
    struct cfs_buf *needs; /* of each pack's layer */
};

static void push_clear(struct push *push)
{
    for (size_t i = 0; i < push->artifact.pack_count; i++)
        cfs_buf_clear(&push->needs[i]);
    free(push->needs);
    cfs_artifact_clear(&push->artifact);
    cfs_tmpdir_autop(&push->scratch);
    cfs_registry_autop(&push->registry);
    cfs_revocations_clear(&push->revocations);
    cfs_base_autop(&push->base);
}

static int64_t push_pack(void *context, struct cfs_http *http, const struct cfs_pack_info *pack)
{
    struct push *push = context;
    ptrdiff_t index = pack - push->base->packs;
    struct cfs_buf *needs = &push->needs[index];
    struct cfs_layer *layer = &push->artifact.packs[index];
    if (cfs_layer_recall(push->store, &pack->id, layer, needs) &&
        cfs_patch_fits(push->base, needs, NULL)) {
        int has = cfs_registry_has_blob(push->registry, http, &layer->digest);
        if (has != 0)
            return has < 0 ? has : 0;
    }
    struct cfs_hex name = cfs_hex(&pack->id);
    cfs_autoclose int fd =
        openat(push->scratch->fd, name.text, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0 || unlinkat(push->scratch->fd, name.text, 0) < 0)
        return cfs_fail_errno("cannot write in %s", push->scratch->path);
    CFS_TRY(cfs_layer_make(push->store, push->base, pack, fd, layer, needs));
    CFS_TRY(cfs_layer_remember(push->store, layer, needs));
    struct cfs_source source = {.fd = fd, .size = layer->size};
    int sent = cfs_registry_put_blob(push->registry, http, &layer->digest, &source);
    return sent <= 0 ? sent : (int64_t)layer->size;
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
            return cfs_fail(
                -ELOOP,
                "layers that were pulled need each other: remove %s/remote/layers, and push again",
                push->store->path);
    }
    return 0;
}

static int push_signed(struct push *push, struct cfs_http *http, const struct cfs_buf *envelope,
                       struct cfs_layer *layer, struct cfs_transfer *out)
{
    if (envelope->size > CFS_SIGNED_MAX)
        return cfs_fail(-EFBIG, "its manifest or its list of revocations is larger than %s",
                        cfs_size_text(CFS_SIGNED_MAX).text);
    *layer = (struct cfs_layer){cfs_sha256(envelope->data, envelope->size), envelope->size};
    struct cfs_source source = {.data = envelope->data, .size = envelope->size};
    int sent = cfs_registry_put_blob(push->registry, http, &layer->digest, &source);
    out->moved_bytes += sent > 0 ? layer->size : 0;
    return sent;
}

static int open_base(struct push *push, const struct cfs_digest *id)
{
    cfs_autoclose int lock = cfs_store_lock(push->store, CFS_LOCK_BUILD, true);
    CFS_TRY(lock);
    cfs_records_prune(push->store);
    CFS_TRY(cfs_base_open(push->store, id, &push->base));
    return cfs_revocations_issue(push->store, push->base, &push->revocations);
}

static int run(struct push *push, const struct cfs_reference *reference,
               const struct cfs_remote_options *options, struct cfs_transfer *out)
{
    if (!reference->tag[0])
        return cfs_fail(-EINVAL, "a push needs a tag, not a digest");
    if (cfs_digest_is_zero(&out->base))
        return cfs_fail(-ENOENT, "there is no base: make one with `warm` or `base import`");
    CFS_TRY(open_base(push, &out->base));
    CFS_TRY(cfs_tmpdir_new(push->store, &push->scratch));
    CFS_TRY(cfs_registry_new(reference, options, true, &push->registry));
    cfs_auto(cfs_http) http = cfs_http_new(options);

    struct cfs_artifact *artifact = &push->artifact;
    out->packs = artifact->pack_count = push->base->pack_count;
    push->needs = cfs_alloc((artifact->pack_count + 1) * sizeof *push->needs);
    artifact->packs = cfs_alloc((artifact->pack_count + 1) * sizeof *artifact->packs);
    CFS_TRY(push_signed(push, http, &push->base->envelope, &artifact->base, out));
    CFS_TRY(push_signed(push, http, &push->revocations.envelope, &artifact->revocations, out));
    CFS_TRY(cfs_for_each_pack(push->base->packs, artifact->pack_count, options, http,
                              "pushing packs", push_pack, push, out));
    CFS_TRY(order_layers(push));

    cfs_autofree char *manifest = cfs_artifact_text(artifact);
    if (strlen(manifest) > CFS_ARTIFACT_MAX)
        return cfs_fail(-EFBIG, "its %zu packs are too many for one OCI manifest",
                        artifact->pack_count);
    out->manifest = cfs_sha256(manifest, strlen(manifest));
    out->moved_bytes += strlen(manifest);
    out->published = push->revocations.time;
    return cfs_registry_put_manifest(push->registry, http, reference->tag, manifest);
}

int cfs_remote_push(const struct cfs_store *store, const struct cfs_digest *base,
                    const struct cfs_reference *reference, const struct cfs_remote_options *options,
                    struct cfs_transfer *out)
{
    __attribute__((cleanup(push_clear))) struct push push = {.store = store};
    cfs_autofree char *name = cfs_reference_text(reference);
    *out = (struct cfs_transfer){.base = *base};
    int rc = run(&push, reference, options, out);
    if (rc < 0)
        return cfs_context(rc, "cannot push %s", name);
    return cfs_audit_operator(store, "base push",
                              json_pack("{ss ss ss}", "reference", name, "base", cfs_hex(base).text,
                                        "manifest", cfs_hex(&out->manifest).text));
}
