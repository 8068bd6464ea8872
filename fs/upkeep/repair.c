/* fsck --repair: mend what has a good copy somewhere, and hide the rest so that it is fetched
 * again. */
#include "upkeep/internal.h"

#include "carrelfs/catalog/trace.h"
#include "carrelfs/common/audit.h"

#include <stdio.h>

static int widen(const struct fsck *fsck, const struct cfs_base *base, const struct cfs_buf *found,
                 struct cfs_range **ranges, size_t *count)
{
    const uint64_t *numbers = (const uint64_t *)found->data;
    if (found->size == 0)
        return 0;
    if (numbers[0] == 0) {
        *ranges = cfs_memdup(&(struct cfs_range){1, base->root.span - 1}, sizeof **ranges);
        *count = 1;
        return 0;
    }
    cfs_auto(cfs_profiles) profiles = NULL;
    CFS_TRY(cfs_profiles_load(fsck->options->config, &profiles));
    return cfs_revoke_widen(fsck->store, profiles, base, numbers, found->size / sizeof *numbers,
                            ranges, count);
}

static uint64_t entries_in(const struct cfs_range *ranges, size_t count)
{
    uint64_t total = 0;
    for (size_t i = 0; i < count; i++)
        total += ranges[i].count;
    return total;
}

/* Looks again first, since packs have been mended; that can also bring entries back. */
static int hide_damage(struct fsck *fsck, struct fsck_base *found)
{
    const struct cfs_store *store = fsck->store;
    cfs_auto(cfs_base) base = NULL;
    int rc = cfs_base_open(store, &found->id, &base);
    if (rc < 0)
        return rc == -ENOENT ? 0 : rc;
    cfs_autostrings struct cfs_strings repeated = {0};
    struct cfs_strings *problems = fsck->problems;
    fsck->problems = &repeated;
    rc = fsck_check_base(fsck, base);
    fsck->problems = problems;
    CFS_TRY(rc);
    cfs_autofree struct cfs_range *ranges = NULL;
    size_t count = 0;
    CFS_TRY(widen(fsck, base, &found->numbers, &ranges, &count));

    cfs_autoclose int lock = cfs_store_lock(store, CFS_LOCK_BUILD, true);
    CFS_TRY(lock);
    cfs_auto(cfs_revoked) before = NULL;
    if (cfs_revoked_load_ranges(store, &base->id, CFS_HIDE_DAMAGED, &before) == 0 &&
        before->range_count == count &&
        (count == 0 || memcmp(before->ranges, ranges, count * sizeof *ranges) == 0))
        return 0;
    CFS_TRY(cfs_revoked_save_ranges(store, &base->id, CFS_HIDE_DAMAGED, ranges, count));
    cfs_strings_addf(&fsck->report->repairs, "base %.12s now hides %ju entries for damage",
                     cfs_hex(&base->id).text, (uintmax_t)entries_in(ranges, count));
    return 0;
}

static int set_blob_aside(struct fsck *fsck, const struct cfs_digest *digest)
{
    const struct cfs_store *store = fsck->store;
    struct cfs_name blob = cfs_blob_name(digest);
    /* A keeper may have put good bytes in its place since. */
    if (cfs_blob_check(store, store->fd, blob.text, &(struct cfs_content){.digest = *digest}) == 0)
        return 0;
    cfs_autoclose int folder = cfs_make_dir(store->fd, CFS_DIR_DAMAGED);
    CFS_TRY(folder);
    struct cfs_name aside = cfs_name_of("blob-", digest);
    CFS_TRY(cfs_remove_tree(folder, aside.text));
    if (renameat(store->fd, blob.text, folder, aside.text) < 0)
        return errno == ENOENT ? 0 : cfs_fail_errno("cannot set %s aside", blob.text);
    cfs_strings_addf(&fsck->report->repairs, "set %s aside, as " CFS_DIR_DAMAGED "/%s", blob.text,
                     aside.text);
    return 0;
}

/* Gives 1 if the view has lost the content. */
static int mend_ref(struct fsck *fsck, const struct fsck_ref *ref)
{
    const struct cfs_store *store = fsck->store;
    struct cfs_hex name = cfs_hex(&ref->content.digest);
    cfs_autoclose int refs = upkeep_open_refs(store, ref->view);
    CFS_TRY(refs);
    cfs_autoclose int lock = cfs_refs_lock(refs);
    CFS_TRY(lock);
    cfs_autoclose int good = fsck_find_copy(store, &ref->content);
    if (good != -ENOENT) {
        CFS_TRY(good < 0 ? good : cfs_blobs_replace_one(store, refs, &ref->content, good));
        cfs_strings_addf(&fsck->report->repairs, "view %s: mended content %s from a good copy",
                         ref->view, name.text);
        return 0;
    }
    CFS_TRY(cfs_remove_tree(refs, name.text));
    cfs_strings_addf(&fsck->report->repairs, "view %s: removed the files that had content %s",
                     ref->view, name.text);
    return 1;
}

static int mend_refs(struct fsck *fsck)
{
    cfs_autostrings struct cfs_strings losers = {0};
    for (const struct fsck_ref *ref = NULL; (ref = cfs_table_next(&fsck->refs, ref));) {
        cfs_progress_report(fsck->options->progress, "repairing views", fsck->report->repairs.count,
                            0);
        int lost = mend_ref(fsck, ref);
        if (lost < 0)
            return cfs_context(lost, "cannot repair the view of %s", ref->view);
        if (lost && !cfs_strings_has(&losers, ref->view))
            cfs_strings_add(&losers, ref->view);
    }
    for (size_t i = 0; i < losers.count; i++)
        CFS_TRY(cfs_views_drop_lost(fsck->store, losers.items[i]));
    return 0;
}

/* A mended pack may show packages that were unreadable when their content was revoked. Nothing says
 * that a pack was mended before this run, so it is done every time, unless a base is refused:
 * a damaged manifest would leave the revocation unfinished. */
static int mend_revocations(struct fsck *fsck)
{
    if (fsck->base_refused && !fsck->revocations_wrong && !fsck->packs.rows)
        return 0;
    cfs_auto(cfs_profiles) profiles = NULL;
    CFS_TRY(cfs_profiles_load(fsck->options->config, &profiles));
    int rc = cfs_revoke_again(fsck->store, profiles);
    if (rc > 0 && fsck->revocations_wrong)
        cfs_strings_add(&fsck->report->repairs, "wrote the lists of what is revoked again");
    return fsck_judge(fsck, rc);
}

int fsck_repair(struct fsck *fsck)
{
    const struct cfs_strings *repairs = &fsck->report->repairs;
    for (const struct cfs_pack_info *pack = NULL; (pack = cfs_table_next(&fsck->packs, pack));) {
        cfs_progress_report(fsck->options->progress, "repairing packs", repairs->count, 0);
        CFS_TRY(fsck_mend_pack(fsck, pack));
    }
    CFS_TRY(mend_revocations(fsck)); /* before hidden entries come back */
    for (struct fsck_base *base = NULL; (base = cfs_table_next(&fsck->bases, base));)
        if (base->stale)
            CFS_TRY(hide_damage(fsck, base));
    for (const struct cfs_digest *blob = NULL; (blob = cfs_table_next(&fsck->blobs, blob));)
        CFS_TRY(set_blob_aside(fsck, blob));
    CFS_TRY(mend_refs(fsck));
    if (repairs->count)
        CFS_TRY(cfs_audit_operator(fsck->store, "fsck --repair",
                                   json_pack("{s:I}", "repairs", (json_int_t)repairs->count)));
    /* Also when there was nothing left to do: an earlier repair may have been cut short here. */
    return cfs_mount_reload_all_revocations(fsck->store);
}
