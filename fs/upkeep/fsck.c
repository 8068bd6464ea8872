/* fsck: one pass over the whole store, and another after any repairs. */
#include "upkeep/internal.h"

#include "carrelfs/catalog/trace.h"
#include "carrelfs/common/audit.h"
#include "carrelfs/common/reserve.h"
#include "carrelfs/store/pool.h"

static int check_keys(struct fsck *fsck)
{
    cfs_autokeyring struct cfs_keyring ring = {0};
    cfs_auto(cfs_key) key = NULL;
    struct cfs_signer signer;
    CFS_TRY(cfs_store_keyring(fsck->store, &ring));
    return cfs_store_operator(fsck->store, &key, &signer);
}

/* Gives 1 for damage, 0 for none, and an error where `rc` says nothing about the file. */
static int is_damaged(int rc, const struct cfs_name *file)
{
    if (rc == 0 || cfs_is_damage(rc))
        return rc < 0;
    return cfs_fail(rc, "cannot read %s: %s", file->text, strerror(-rc));
}

static int check_packs(struct fsck *fsck)
{
    const struct cfs_store *store = fsck->store;
    cfs_autofree struct cfs_digest *ids = NULL;
    size_t count = 0;
    CFS_TRY(cfs_list_digests(store->fd, CFS_DIR_PACKS, &ids, &count));
    fsck->report->packs = count;
    for (size_t i = 0; i < count; i++) {
        cfs_progress_report(fsck->options->progress, "checking packs", i, count);
        struct cfs_name pack = cfs_name_of(CFS_DIR_PACKS "/", &ids[i]);
        int damaged = is_damaged(cfs_pack_check(store, store->fd, pack.text, &ids[i]), &pack);
        CFS_TRY(damaged);
        bool set_aside = cfs_pack_is_set_aside(store, &ids[i]);
        if (damaged || set_aside)
            cfs_table_add(&fsck->packs, &ids[i]);
        if (set_aside)
            cfs_strings_addf(&fsck->report->notes, "%s is set aside; it goes with its last base",
                             pack.text);
        else if (damaged)
            cfs_strings_addf(fsck->problems, "%s is damaged", pack.text);
    }
    return 0;
}

static int check_blobs(struct fsck *fsck)
{
    const struct cfs_store *store = fsck->store;
    cfs_autobuf struct cfs_buf digests = {0};
    CFS_TRY(upkeep_list_blobs(store, &digests));
    size_t count = fsck->report->blobs = digests.size / CFS_DIGEST_SIZE;
    for (size_t i = 0; i < count; i++) {
        cfs_progress_report(fsck->options->progress, "checking blobs", i, count);
        struct cfs_content content = {.digest = ((const struct cfs_digest *)digests.data)[i]};
        struct cfs_name blob = cfs_blob_name(&content.digest);
        struct stat file;
        int rc = fstatat(store->fd, blob.text, &file, AT_SYMLINK_NOFOLLOW) < 0
                     ? cfs_errno()
                     : cfs_blob_check(store, store->fd, blob.text, &content);
        if (rc == -ENOENT) /* its last view let go of it */
            continue;
        CFS_TRY(is_damaged(rc, &blob));
        if (rc == 0) {
            cfs_table_add(&fsck->sound_inodes, &(uint64_t){file.st_ino});
        } else {
            cfs_table_add(&fsck->blobs, &content.digest);
            cfs_strings_addf(fsck->problems, "%s is damaged", blob.text);
        }
    }
    return 0;
}

static int check_views(struct fsck *fsck)
{
    cfs_autostrings struct cfs_strings names = {0};
    CFS_TRY(cfs_views_list(fsck->store, false, &names));
    fsck->report->views = names.count;
    for (size_t i = 0; i < names.count; i++) {
        cfs_progress_report(fsck->options->progress, "checking views", i, names.count);
        CFS_TRY(fsck_check_view(fsck, names.items[i]));
    }
    return 0;
}

/* What is removed is downloaded again when it is next asked for. */
static int check_pool(struct fsck *fsck)
{
    cfs_autostrings struct cfs_strings paths = {0};
    CFS_TRY(cfs_pool_check(fsck->store, &paths));
    for (size_t i = 0; i < paths.count; i++) {
        cfs_strings_addf(fsck->problems, "%s is damaged", paths.items[i]);
        if (fsck->options->repair && cfs_remove_tree(fsck->store->fd, paths.items[i]) == 0)
            cfs_strings_addf(&fsck->report->repairs, "removed %s", paths.items[i]);
    }
    return 0;
}

static int check_logs(struct fsck *fsck)
{
    cfs_autostrings struct cfs_strings names = {0};
    CFS_TRY(cfs_audit_list(fsck->store, &names));
    fsck->report->audit_logs = names.count;
    for (size_t i = 0; i < names.count; i++) {
        cfs_progress_report(fsck->options->progress, "checking audit logs", i, names.count);
        CFS_TRY(fsck_judge(fsck, cfs_audit_check(fsck->store, names.items[i], fsck_problem, fsck)));
    }
    return cfs_trace_check_logs(fsck->store, fsck_problem, fsck);
}

static void fsck_clear(struct fsck *fsck)
{
    for (struct fsck_base *base = NULL; (base = cfs_table_next(&fsck->bases, base));)
        cfs_buf_clear(&base->numbers);
    struct cfs_table *tables[] = {&fsck->sound_inodes, &fsck->sound_trees, &fsck->packs,
                                  &fsck->objects,      &fsck->blobs,       &fsck->refs,
                                  &fsck->bases};
    for (size_t i = 0; i < CFS_COUNT(tables); i++)
        cfs_table_clear(tables[i]);
}

static int run_pass(const struct cfs_store *store, const struct cfs_fsck_options *options,
                    struct cfs_fsck_report *report, bool first)
{
    static int (*const checks[])(struct fsck *) = {check_keys,  check_packs, fsck_check_bases,
                                                   check_blobs, check_views, check_pool,
                                                   check_logs};
    __attribute__((cleanup(fsck_clear))) struct fsck fsck = {
        .store = store,
        .options = options,
        .report = report,
        .problems = first ? &report->problems : &report->remaining,
        .repairing = first && options->repair,
        .sound_inodes = CFS_SET_OF(uint64_t),
        .sound_trees = CFS_SET_OF(struct cfs_content),
        .packs = CFS_TABLE(struct cfs_digest, struct cfs_pack_info),
        .objects = CFS_SET_OF(struct cfs_content),
        .blobs = CFS_SET_OF(struct cfs_digest),
        .refs = CFS_SET_OF(struct fsck_ref),
        .bases = CFS_TABLE(struct cfs_digest, struct fsck_base)};
    cfs_strings_clear(&report->notes);
    for (size_t i = 0; i < CFS_COUNT(checks); i++)
        CFS_TRY(fsck_judge(&fsck, checks[i](&fsck)));
    return fsck.repairing ? fsck_repair(&fsck) : 0;
}

int cfs_fsck(const struct cfs_store *store, const struct cfs_fsck_options *options,
             struct cfs_fsck_report *report)
{
    cfs_reserve_draw(store);
    /* Before the lock, which is in one of them. The other checks cannot do without them. */
    CFS_TRY(fsck_check_folders(store, options->repair, report));
    bool folders_missing = report->problems.count > report->repairs.count;
    cfs_autoclose int lock = folders_missing ? -1 : cfs_store_lock(store, UPKEEP_LOCK, true);
    if (!folders_missing)
        CFS_TRY(lock < 0 ? lock : run_pass(store, options, report, true));
    if (report->repairs.count)
        return run_pass(store, options, report, false);
    for (size_t i = 0; i < report->problems.count; i++)
        cfs_strings_add(&report->remaining, report->problems.items[i]);
    return 0;
}
