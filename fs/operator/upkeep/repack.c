/* gc's part in repacking: which packs could ever go, and dropping the base that was replaced. */
#include "carrelfs/paths.h"
#include "operator/upkeep/internal.h"

#include "carrelfs/audit.h"
#include "carrelfs/compact.h"

/* The packs of the older bases that the operator keeps. Those that only a view holds back do not
 * count, since a busy host always has some. */
static int list_kept_packs(const struct gc *gc, const struct upkeep_table *in_use,
                           struct cfs_buf *out)
{
    cfs_autofree struct cfs_digest *ids = NULL;
    size_t count = 0;
    CFS_TRY(cfs_base_list(gc->store, &ids, &count));
    for (size_t i = 0; i < count; i++) {
        cfs_auto(cfs_base) base = NULL;
        if (upkeep_table_find(in_use, &ids[i]) ||
            cfs_strings_has(&gc->report->bases, cfs_hex(&ids[i]).text))
            continue;
        CFS_TRY(cfs_base_open(gc->store, &ids[i], &base));
        cfs_packs_add_base(out, base);
    }
    return 0;
}

static void count_new_packs(struct gc *gc, const struct cfs_buf *before,
                            const struct cfs_digest *id)
{
    cfs_auto(cfs_base) base = NULL;
    if (cfs_base_open(gc->store, id, &base) < 0)
        return;
    for (size_t i = 0; i < base->pack_count; i++)
        if (!cfs_packs_have(before, &base->packs[i].id))
            gc->added_bytes += cfs_align_up(base->packs[i].size);
}

static int repack(struct gc *gc, const struct cfs_store *named, const struct cfs_repack_plan *plan)
{
    cfs_autofree struct cfs_digest *ids = NULL;
    size_t count = 0;
    CFS_TRY(cfs_list_digests(named->fd, CFS_DIR_PACKS, &ids, &count));
    struct cfs_digest id;
    CFS_TRY(cfs_repack(named, plan, &id));
    count_new_packs(gc, &(struct cfs_buf){(uint8_t *)ids, count * sizeof *ids}, &id);
    CFS_TRY(cfs_audit_operator(
        named, "base repack",
        json_pack("{s:s, s:s}", "base", cfs_hex(&id).text, "replaces", cfs_hex(&plan->base).text)));
    /* The new base has the same tree. The old one stays only while a view or a name is on it. */
    int rc = cfs_upkeep_remove_base(named, &plan->base);
    if (rc == 0)
        cfs_strings_add(&gc->report->bases, cfs_hex(&plan->base).text);
    return rc == -EBUSY ? 0 : rc;
}

static int repack_name(struct gc *gc, const char *name, const struct cfs_buf *kept)
{
    struct cfs_store named = *gc->store;
    struct cfs_repack_plan plan = {0};
    CFS_TRY(cfs_base_name_select(&named, name));
    /* What cannot be read is for fsck to find, and is no reason for gc to fail. */
    if (cfs_repack_plan(&named, kept, &plan) < 0 || !plan.packs.size)
        return 0;
    cfs_progress_report(gc->options->progress, "writing packs again", 0, 0);
    int rc = gc->options->dry_run ? 0 : repack(gc, &named, &plan);
    if (rc == 0)
        gc->report->repacked += plan.packs.size / sizeof(struct cfs_digest);
    if (gc->options->dry_run)
        gc->report->freed_bytes += plan.unused_bytes;
    cfs_buf_clear(&plan.packs);
    return rc < 0 && rc != -ESTALE ? cfs_context(rc, "cannot repack the base of '%s'", name) : 0;
}

void gc_repack(struct gc *gc)
{
    __attribute__((cleanup(upkeep_table_clear))) struct upkeep_table in_use =
        UPKEEP_TABLE(struct cfs_digest, struct cfs_digest);
    cfs_autobuf struct cfs_buf kept = {0};
    cfs_autostrings struct cfs_strings names = {0};
    /* Removing packs has already warned of a base that cannot be read. */
    if (gc_list_bases_in_use(gc, &in_use) < 0 || list_kept_packs(gc, &in_use, &kept) < 0 ||
        cfs_base_names_list(gc->store, &names) < 0)
        return;
    for (size_t i = 0; i < names.count; i++)
        gc_warn(gc, repack_name(gc, names.items[i], &kept));
}
