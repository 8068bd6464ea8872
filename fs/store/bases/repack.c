/* Choosing the packs that hold too little of what a base needs, and moving the base out of them. */
#include "carrelfs/store/compact.h"

#include "carrelfs/common/base-names.h"
#include "common/store/internal.h"

#include <stdlib.h>
#include <string.h>

/* A pack is worth writing again if it is smaller than this, or if a quarter of it is unused. */
#define SMALL_PACK CFS_MIB
#define UNUSED_SHARE 4
/* A new base has a new id, and other hosts must pull its packs. So it is made only to free at least
 * this much, and at least that same share of all its packs. */
#define GAIN_MIN CFS_MIB

void cfs_packs_add_base(struct cfs_table *packs, const struct cfs_base *base)
{
    for (size_t i = 0; i < base->pack_count; i++)
        cfs_table_add(packs, &base->packs[i].id);
}

int cfs_packs_of_other_names(const struct cfs_store *store, struct cfs_table *out)
{
    cfs_autostrings struct cfs_strings names = {0};
    CFS_TRY(cfs_base_names_list(store, &names));
    for (size_t i = 0; i < names.count; i++) {
        struct cfs_digest id;
        cfs_auto(cfs_base) base = NULL;
        if (strcmp(names.items[i], store->base_name) == 0)
            continue;
        CFS_TRY(cfs_base_name_read(store, names.items[i], &id));
        CFS_TRY(cfs_base_open(store, &id, &base));
        cfs_packs_add_base(out, base);
    }
    return 0;
}

struct place {
    struct cfs_digest pack;
    uint64_t offset;
};

struct needs {
    const struct cfs_base *base;
    struct cfs_table objects; /* of struct place. Equal files share one. */
    uint64_t *bytes;          /* for each of the base's packs */
};

static int add_need(void *context, const char *path, const struct cfs_entry *entry)
{
    (void)path;
    struct needs *needs = context;
    const struct cfs_content *content = &entry->content;
    const struct cfs_pack_info *pack = cfs_base_pack(needs->base, &content->pack);
    struct place place = {content->pack, content->offset};
    if (pack && !cfs_table_find(&needs->objects, &place))
        needs->bytes[pack - needs->base->packs] +=
            content->size + cfs_list_size(content->size) + CFS_PACK_ROW_SIZE;
    cfs_table_add(&needs->objects, &place);
    return 0;
}

/* Gives 1 if this host may replace the base. One that was pulled must keep its publisher's packs,
 * or the next pull would bring them all again. And a new base would lose for good what this one
 * only hides, which `revoke --undo` or a repair may yet bring back. */
static int may_replace(const struct cfs_store *store, const struct cfs_base *base)
{
    cfs_autokeyring struct cfs_keyring own = {0};
    cfs_auto(cfs_revoked) revoked = NULL;
    CFS_TRY(cfs_store_own_keys(store, &own));
    CFS_TRY(cfs_revoked_load(store, &base->id, &revoked));
    return base->pack_count && cfs_keyring_has(&own, &base->signed_by) && !revoked->range_count;
}

int cfs_repack_plan(const struct cfs_store *store, struct cfs_repack_plan *out)
{
    *out = (struct cfs_repack_plan){.packs = CFS_SET_OF(struct cfs_digest)};
    cfs_auto(cfs_base) base = NULL;
    CFS_TRY(cfs_base_current(store, &out->base));
    CFS_TRY(cfs_base_open(store, &out->base, &base));
    int rc = may_replace(store, base);
    if (rc <= 0)
        return rc;
    cfs_autofree uint64_t *needed = cfs_alloc(base->pack_count * sizeof *needed);
    struct needs needs = {base, CFS_SET_OF(struct place), needed};
    (void)add_need(&needs, "", &base->root);
    rc = cfs_base_walk(store, base, add_need, &needs);
    cfs_table_clear(&needs.objects);
    CFS_TRY(rc);
    uint64_t total = 0;
    for (size_t i = 0; i < base->pack_count; i++) {
        uint64_t size = cfs_align_up(base->packs[i].size);
        uint64_t unused = size - CFS_MIN(needed[i], size);
        total += size;
        if (size >= SMALL_PACK && unused < size / UNUSED_SHARE)
            continue;
        cfs_table_add(&out->packs, &base->packs[i].id);
        out->unused_bytes += unused;
    }
    if (out->unused_bytes < CFS_MAX(GAIN_MIN, total / UNUSED_SHARE))
        cfs_table_clear(&out->packs);
    return 0;
}

int cfs_repack(const struct cfs_store *store, const struct cfs_repack_plan *plan,
               struct cfs_digest *id)
{
    cfs_auto(cfs_builder) builder = NULL;
    CFS_TRY(cfs_builder_new(store, &builder));
    const struct cfs_base *parent = cfs_builder_parent(builder);
    if (!cfs_digest_equal(&parent->id, &plan->base) || may_replace(store, parent) <= 0)
        return cfs_fail(-ESTALE, "the base changed meanwhile");
    CFS_TRY(cfs_builder_vacate(builder, &plan->packs));
    return cfs_builder_commit(builder, id);
}
