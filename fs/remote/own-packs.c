/* Base names share content, so one team's base may use a few objects of a pack that is full of
 * another team's packages. A pack travels whole, so before a push those objects are stored again.
 */
#include "carrelfs/common/base-names.h"
#include "carrelfs/store/compact.h"
#include "remote/transfer.h"

#include <string.h>

static int claim(void *in_doubt, const char *path, const struct cfs_entry *entry)
{
    (void)path;
    cfs_table_remove(in_doubt, &entry->content.digest);
    return 0;
}

/* Adds the packs that hold anything which neither the base nor one before it has. `sent` has as
 * keys the packs that this name has pushed already. */
static int find_foreign(const struct cfs_store *store, const struct cfs_base *base,
                        const json_t *sent, struct cfs_table *out)
{
    cfs_autobuf struct cfs_buf held = {0};
    cfs_autotable struct cfs_table in_doubt = CFS_SET_OF(struct cfs_digest);
    for (size_t i = 0; i < base->pack_count; i++) {
        const struct cfs_digest *pack = &base->packs[i].id;
        cfs_autofree struct cfs_content *objects = NULL;
        size_t count = 0;
        if (!json_object_get(sent, cfs_hex(pack).text))
            CFS_TRY(cfs_pack_objects(store->fd, CFS_DIR_PACKS "/", pack, &objects, &count));
        cfs_buf_add(&held, objects, count * sizeof *objects);
        for (size_t j = 0; j < count; j++)
            cfs_table_add(&in_doubt, &objects[j].digest);
    }
    for (struct cfs_digest id = base->id; in_doubt.rows && !cfs_digest_is_zero(&id);) {
        cfs_auto(cfs_base) earlier = NULL;
        if (cfs_base_open_to_hide(store, &id, &earlier) < 0)
            break;
        (void)claim(&in_doubt, "", &earlier->root);
        (void)cfs_base_walk(store, earlier, claim, &in_doubt); /* what is damaged stays in doubt */
        id = earlier->parent;
    }
    const struct cfs_content *objects = (const struct cfs_content *)held.data;
    for (size_t i = 0; i < held.size / sizeof *objects; i++)
        if (cfs_table_find(&in_doubt, &objects[i].digest))
            cfs_table_add(out, &objects[i].pack);
    return 0;
}

static int store_again(const struct cfs_store *store, const struct cfs_base *base,
                       struct cfs_table *leaving, struct cfs_digest *id)
{
    cfs_auto(cfs_builder) builder = NULL;
    CFS_TRY(cfs_builder_new(store, &builder));
    if (!cfs_digest_equal(&cfs_builder_parent(builder)->id, &base->id))
        return cfs_fail(-EPERM,
                        "its packs hold files that may be another base name's, and it is not the "
                        "current base of %s, which alone can be stored again without them",
                        store->base_name);
    /* Or the objects could move into yet another pack of theirs. */
    cfs_autotable struct cfs_table theirs = CFS_SET_OF(struct cfs_digest);
    CFS_TRY(cfs_packs_of_other_names(store, &theirs));
    for (const struct cfs_digest *pack = NULL; (pack = cfs_table_next(&theirs, pack));)
        if (!cfs_base_pack(base, pack))
            cfs_table_add(leaving, pack);
    CFS_TRY(cfs_builder_vacate(builder, leaving));
    return cfs_builder_commit(builder, id);
}

int cfs_own_packs(const struct cfs_store *store, struct cfs_digest *id)
{
    struct cfs_store named = *store;
    cfs_autofree char *name = cfs_audience_name(store, id);
    CFS_TRY(cfs_base_name_select(&named, name));
    json_auto_t *pulled = NULL;
    (void)cfs_record_load(store, "bases", id, &pulled);
    if (pulled || !cfs_audience_is_one_of_several(store, name))
        return 0;

    struct cfs_digest record = cfs_sha256(name, strlen(name));
    json_auto_t *sent = NULL;
    (void)cfs_record_load(store, "packs", &record, &sent);
    cfs_auto(cfs_base) base = NULL;
    CFS_TRY(cfs_base_open(store, id, &base));
    cfs_autotable struct cfs_table foreign = CFS_SET_OF(struct cfs_digest);
    CFS_TRY(find_foreign(store, base, sent, &foreign));
    if (foreign.rows) {
        CFS_TRY(store_again(&named, base, &foreign, id));
        cfs_base_free(cfs_steal(base));
        CFS_TRY(cfs_base_open(store, id, &base));
    }
    json_t *packs = json_object();
    for (size_t i = 0; i < base->pack_count; i++)
        json_object_set_new(packs, cfs_hex(&base->packs[i].id).text, json_true());
    return cfs_record_save(store, "packs", &record, packs);
}
