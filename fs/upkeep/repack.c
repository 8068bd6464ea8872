/* gc's part in repacking. The base that is replaced stays until it expires like any other. */
#include "upkeep/internal.h"

#include "carrelfs/common/audit.h"
#include "carrelfs/store/compact.h"

#include <stdlib.h>

static int repack(struct gc *gc, const struct cfs_store *named, const struct cfs_repack_plan *plan)
{
    cfs_autofree struct cfs_digest *ids = NULL;
    size_t count = 0;
    CFS_TRY(cfs_list_digests(named->fd, CFS_DIR_PACKS, &ids, &count));
    struct cfs_digest id;
    CFS_TRY(cfs_repack(named, plan, &id));
    cfs_auto(cfs_base) base = NULL;
    (void)cfs_base_open(named, &id, &base);
    for (size_t i = 0; base && i < base->pack_count; i++)
        if (!bsearch(&base->packs[i].id, ids, count, sizeof *ids, cfs_compare_digests))
            gc->added_bytes += cfs_align_up(base->packs[i].size);
    return cfs_audit_operator(
        named, "base repack",
        json_pack("{s:s, s:s}", "base", cfs_hex(&id).text, "replaces", cfs_hex(&plan->base).text));
}

static int repack_name(struct gc *gc, const char *name)
{
    struct cfs_store named = *gc->store;
    struct cfs_repack_plan plan;
    CFS_TRY(cfs_base_name_select(&named, name));
    /* What cannot be read is for fsck to find, and is no reason for gc to fail. */
    if (cfs_repack_plan(&named, &plan) < 0 || !plan.packs.rows)
        return 0;
    cfs_progress_report(gc->options->progress, "writing packs again", 0, 0);
    int rc = gc->options->dry_run ? 0 : repack(gc, &named, &plan);
    if (rc == 0)
        gc->report->repacked += cfs_table_count(&plan.packs);
    if (gc->options->dry_run)
        gc->report->freed_bytes += plan.unused_bytes;
    cfs_table_clear(&plan.packs);
    return rc < 0 && rc != -ESTALE ? cfs_context(rc, "cannot repack the base of '%s'", name) : 0;
}

void gc_repack(struct gc *gc)
{
    /* Unless older bases expire, they keep the old packs, and new ones would only take more room.
     */
    if (gc->options->base_age == CFS_NEVER)
        return;
    cfs_autostrings struct cfs_strings names = {0};
    gc_warn(gc, cfs_base_names_list(gc->store, &names));
    for (size_t i = 0; i < names.count; i++)
        gc_warn(gc, repack_name(gc, names.items[i]));
}
