/* Takes a base from a registry. */
#include "carrelfs/common/audit.h"
#include "remote/transfer.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

/* Packs arrive without CFS_LOCK_BUILD, or a slow registry could hold up `revoke`. So a gc may take
 * them before the base is installed, and they are then fetched again. */
#define ROUNDS_MAX 3

struct pull {
    const struct cfs_store *store;
    const struct cfs_profiles *profiles;
    const struct cfs_reference *reference;
    const struct cfs_remote_options *options;
    struct cfs_transfer *transfer;
    struct cfs_keyring ring;
    struct cfs_remote remote;
    struct cfs_artifact artifact;
    struct cfs_base *base;
    struct cfs_revocations revocations;
    struct cfs_tmpdir *scratch;
};

static void pull_clear(struct pull *pull)
{
    cfs_tmpdir_autop(&pull->scratch);
    cfs_revocations_clear(&pull->revocations);
    cfs_base_autop(&pull->base);
    cfs_artifact_clear(&pull->artifact);
    cfs_remote_clear(&pull->remote);
    cfs_keyring_clear(&pull->ring);
}

static int refuse_signed(int rc, const char *what)
{
    if (rc != -EKEYREJECTED)
        return cfs_context(rc, "%s", what);
    return cfs_fail(rc,
                    "%s is not signed by a trusted key: if you trust its publisher, give the "
                    "output of `carrelfs key export` there to `carrelfs key trust` here",
                    what);
}

/* Everything that comes after this is bounded by what a trusted key signed. */
static int fetch_signed(struct pull *pull, struct cfs_link *link)
{
    struct cfs_layer manifest;
    const struct cfs_artifact *artifact = &pull->artifact;
    CFS_TRY(cfs_link_get_artifact(link, &manifest, &pull->artifact));

    cfs_autobuf struct cfs_buf envelope = {0};
    int rc = cfs_link_get_signed(link, &artifact->base, CFS_TYPE_BASE, &pull->ring, &envelope);
    if (rc < 0 || (rc = cfs_base_parse(envelope.data, envelope.size, &pull->ring, &pull->base)) < 0)
        return refuse_signed(rc, "the base");

    struct cfs_revocations *revocations = &pull->revocations;
    rc = cfs_link_get_signed(link, &artifact->revocations, CFS_TYPE_REVOCATIONS, &pull->ring,
                             &revocations->envelope);
    if (rc < 0 || (rc = cfs_revocations_open(revocations, &pull->ring, &pull->base->id)) < 0)
        return refuse_signed(rc, "the list of revocations");

    *pull->transfer =
        (struct cfs_transfer){.base = pull->base->id,
                              .manifest = manifest.digest,
                              .published = revocations->time,
                              .packs = pull->base->pack_count,
                              .moved_bytes = manifest.size + artifact->base.size +
                                             artifact->revocations.size + artifact->index.size};
    return 0;
}

/* One key signs every team's base, so a registry could otherwise hand one team another's. */
static int check_name(const struct pull *pull)
{
    const char *name = pull->revocations.name, *from = pull->options->from;
    const char *wanted = from ? from : pull->store->base_name;
    if (!name || strcmp(name, wanted) == 0)
        return 0;
    return cfs_fail(
        -EPERM,
        "it was pushed from the base name %s, not %s; if that is meant, pull with --from %s", name,
        wanted, name);
}

static int check_tag(const struct pull *pull)
{
    if (pull->options->allow_rollback)
        return 0;
    return cfs_tag_check(pull->store, pull->reference, pull->base, pull->revocations.time);
}

static bool has_pack(const struct cfs_store *store, const struct cfs_pack_info *pack)
{
    struct stat file;
    return fstatat(store->fd, cfs_name_of(CFS_DIR_PACKS "/", &pack->id).text, &file, 0) == 0 &&
           (uint64_t)file.st_size == pack->size && !cfs_pack_is_set_aside(store, &pack->id);
}

static int64_t pull_pack(void *context, struct cfs_link *link, const struct cfs_pack_info *pack)
{
    const struct pull *pull = context;
    if (has_pack(pull->store, pack))
        return 0;
    const struct cfs_layer *layer = cfs_artifact_find(&pull->artifact, &pack->id);
    if (!layer)
        return cfs_fail(-EBADMSG, "the OCI manifest has no layer for it");

    struct cfs_text name = cfs_random_name("pack-");
    cfs_autoclose int fd =
        openat(pull->scratch->fd, name.text, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0400);
    if (fd < 0)
        return cfs_fail_errno("cannot write in %s", pull->scratch->path);
    struct cfs_arrival arrival = {*pack, fd};
    struct cfs_sink sink = cfs_arrival_sink(&arrival);
    cfs_autobuf struct cfs_buf needs = {0};
    CFS_TRY(cfs_link_get_pack(link, pull->base, pack, layer, &sink, &needs));
    CFS_TRY(cfs_arrival_finish(&arrival));
    CFS_TRY(cfs_layer_remember(pull->store, layer, &needs));

    cfs_autoclose int lock = cfs_store_lock(pull->store, CFS_LOCK_BUILD, true);
    CFS_TRY(lock);
    CFS_TRY(cfs_pack_install(pull->store, pull->scratch->fd, name.text, &pack->id));
    return (int64_t)layer->size;
}

/* Plain layers come several at once. Patches follow one by one, in the artifact's order. */
static int pull_packs(struct pull *pull, struct cfs_link *link)
{
    const struct cfs_base *base = pull->base;
    cfs_autofree struct cfs_pack_info *plain = cfs_resize(NULL, base->pack_count, sizeof *plain);
    cfs_autofree struct cfs_pack_info *patches =
        cfs_alloc((pull->artifact.pack_count + 1) * sizeof *patches);
    size_t plain_count = 0, patch_count = 0;
    for (size_t i = 0; i < base->pack_count; i++) {
        const struct cfs_layer *layer = cfs_artifact_find(&pull->artifact, &base->packs[i].id);
        if (layer && layer->patch)
            patches[layer->position] = base->packs[i];
        else
            plain[plain_count++] = base->packs[i];
    }
    for (size_t i = 0; i < pull->artifact.pack_count; i++)
        if (!cfs_digest_is_zero(&patches[i].id))
            patches[patch_count++] = patches[i];
    CFS_TRY(cfs_for_each_pack(plain, plain_count, &pull->remote, pull->options->jobs, link,
                              "pulling packs", pull_pack, pull, pull->transfer));
    return patch_count ? cfs_for_each_pack(patches, patch_count, &pull->remote, 1, link,
                                           "pulling patches", pull_pack, pull, pull->transfer)
                       : 0;
}

static bool has_all_packs(const struct pull *pull)
{
    for (size_t i = 0; i < pull->base->pack_count; i++)
        if (!has_pack(pull->store, &pull->base->packs[i]))
            return false;
    return true;
}

/* Under CFS_LOCK_BUILD. Revocations come before the base, so that no new view is ever
 * on it without them. */
static int install(const struct pull *pull, const char *name)
{
    const struct cfs_store *store = pull->store;
    const struct cfs_base *base = pull->base;
    CFS_TRY(check_tag(pull)); /* again: another pull may have overtaken this one */
    CFS_TRY(cfs_pulled_tree_check(store, base, &pull->ring, &pull->transfer->untrusted_files));
    CFS_TRY(cfs_revocations_accept(store, pull->profiles, base, &pull->revocations));
    CFS_TRY(cfs_base_install(store, base));
    CFS_TRY(cfs_tag_remember(store, pull->reference, base, pull->revocations.time));
    CFS_TRY(cfs_audit_operator(store, "base pull",
                               json_pack("{ss ss ss ss sb}", "reference", name, "base",
                                         cfs_hex(&base->id).text, "manifest",
                                         cfs_hex(&pull->transfer->manifest).text, "key",
                                         cfs_pubkey_id(&base->signed_by).text, "allow_rollback",
                                         pull->options->allow_rollback)));
    CFS_TRY(cfs_base_use(store, &base->id));
    cfs_records_prune(store);
    return 0;
}

static int run(struct pull *pull, const char *name)
{
    CFS_TRY(cfs_store_keyring(pull->store, &pull->ring));
    pull->remote = (struct cfs_remote){pull->store, pull->reference, pull->options,
                                       .lock = PTHREAD_MUTEX_INITIALIZER};
    cfs_auto(cfs_link) link = cfs_link_new(&pull->remote);
    CFS_TRY(fetch_signed(pull, link));
    CFS_TRY(check_name(pull));
    CFS_TRY(check_tag(pull));
    CFS_TRY(cfs_tmpdir_new(pull->store, &pull->scratch));
    for (int round = 0; round < ROUNDS_MAX; round++) {
        int rc = pull_packs(pull, link);
        if (rc == -ENOLINK && round + 1 < ROUNDS_MAX)
            continue;
        CFS_TRY(rc);
        cfs_autoclose int lock = cfs_store_lock(pull->store, CFS_LOCK_BUILD, true);
        CFS_TRY(lock);
        if (has_all_packs(pull))
            return install(pull, name);
    }
    return cfs_fail(-EAGAIN, "its packs keep being removed as they arrive: is gc running?");
}

int cfs_remote_pull(const struct cfs_store *store, const struct cfs_profiles *profiles,
                    const struct cfs_reference *reference, const struct cfs_remote_options *options,
                    struct cfs_transfer *out)
{
    __attribute__((cleanup(pull_clear))) struct pull pull = {store, profiles, reference, options,
                                                             out};
    cfs_autofree char *name = cfs_reference_text(reference);
    *out = (struct cfs_transfer){0};
    int rc = run(&pull, name);
    return rc < 0 ? cfs_context(rc, "cannot pull %s", name) : 0;
}
