/* Making a base without some of its packages. */
#include "carrelfs/common/purl.h"
#include "carrelfs/store/compact.h"

#include "carrelfs/catalog/package-index.h"
#include "carrelfs/common/audit.h"
#include "carrelfs/common/base-names.h"
#include "carrelfs/common/layout.h"
#include "carrelfs/common/revoked-purls.h"
#include "carrelfs/ecosystem/inventory.h"

#include <sys/stat.h>

struct prune {
    const struct cfs_store *store;
    const struct cfs_prune_options *options;
    struct cfs_prune_result *result;
    struct cfs_tree *tree;
    json_t *last_used;         /* or NULL */
    json_t *chosen;            /* the purls to take out, as keys */
    struct cfs_table *touched; /* the packs that held something that goes */
};

void cfs_prune_result_clear(struct cfs_prune_result *result)
{
    cfs_strings_clear(&result->packages);
    cfs_strings_clear(&result->unmatched);
}

/* When the newest of a package's files came into the base. */
static int64_t added_at(const struct prune *prune, const struct cfs_inventory_package *package)
{
    int64_t newest = 0;
    for (size_t i = 0; i < package->part_count; i++) {
        struct cfs_entry entry;
        if (cfs_tree_resolve(prune->tree, package->parts[i].path, &entry) == 0)
            newest = CFS_MAX(newest, S_ISREG(entry.mode) ? entry.time : entry.mtime);
    }
    return newest;
}

/* A package that came lately has had no chance to be used. */
static bool is_unused(const struct prune *prune, const struct cfs_inventory_package *package,
                      int64_t since)
{
    if (!prune->last_used || added_at(prune, package) > since)
        return false;
    prune->result->decided_by_use++;
    cfs_autofree char *key = cfs_purl_key(package->purl);
    return json_integer_value(json_object_get(prune->last_used, key)) <= since;
}

static void choose(struct prune *prune, struct cfs_inventory *inventory)
{
    size_t count = 0;
    const struct cfs_inventory_package *packages = cfs_inventory_list(inventory, &count);
    const struct cfs_strings *selectors = prune->options->selectors;
    cfs_autopurls struct cfs_purl_set named = {0};
    cfs_purl_set_add(&named, selectors);
    int64_t since = cfs_now() - prune->options->unused_for;
    struct cfs_strings *gone = &prune->result->packages;
    for (size_t i = 0; i < count; i++) {
        if (!cfs_purl_set_covers(&named, packages[i].purl) &&
            !is_unused(prune, &packages[i], since))
            continue;
        cfs_strings_add(gone, packages[i].purl);
        (void)json_object_set_new(prune->chosen, packages[i].purl, json_true());
    }
    for (size_t i = 0; i < selectors->count; i++) {
        cfs_autopurls struct cfs_purl_set one = {0};
        cfs_purl_set_add(&one, &(struct cfs_strings){selectors->items + i, 1});
        size_t at = 0;
        while (at < gone->count && !cfs_purl_set_covers(&one, gone->items[at]))
            at++;
        if (at == gone->count)
            cfs_strings_add(&prune->result->unmatched, selectors->items[i]);
    }
}

static bool is_chosen(void *context, const char *purl)
{
    return json_object_get(context, purl);
}

/* Counts the files at and under a path, and notes their packs. */
static int count_path(struct prune *prune, const char *path)
{
    struct cfs_entry entry;
    CFS_TRY(cfs_tree_resolve(prune->tree, path, &entry));
    for (uint64_t number = entry.number, end = number + entry.span; number < end; number++) {
        CFS_TRY(cfs_tree_get(prune->tree, number, &entry));
        if (!S_ISREG(entry.mode))
            continue;
        prune->result->files++;
        prune->result->bytes += entry.content.size;
        if (entry.content.size)
            cfs_table_add(prune->touched, &entry.content.pack);
    }
    return 0;
}

static int make_base(struct prune *prune, struct cfs_builder *builder,
                     const struct cfs_strings *paths)
{
    for (size_t i = 0; i < paths->count; i++)
        CFS_TRY(cfs_builder_remove_upwards(builder, paths->items[i]));
    cfs_autotable struct cfs_table staying = CFS_SET_OF(struct cfs_digest);
    CFS_TRY(cfs_packs_of_other_names(prune->store, &staying));
    for (const struct cfs_digest *id = NULL; (id = cfs_table_next(&staying, id));)
        cfs_table_remove(prune->touched, id);
    CFS_TRY(cfs_builder_vacate(builder, prune->touched));
    CFS_TRY(cfs_builder_commit(builder, &prune->result->base));

    json_t *packages = cfs_strings_json(&prune->result->packages);
    return cfs_audit_operator(prune->store, "base prune",
                              json_pack("{s:s, s:o, s:I}", "base",
                                        cfs_hex(&prune->result->base).text, "packages", packages,
                                        "bound_bits", (json_int_t)prune->result->decided_by_use));
}

int cfs_base_prune(const struct cfs_store *store, const struct cfs_profiles *profiles,
                   const struct cfs_prune_options *options, struct cfs_prune_result *out)
{
    if (!cfs_base_name_exists(store, store->base_name))
        return cfs_fail(-ENOENT, "no base has the name '%s': see 'carrelfs base list'",
                        store->base_name);
    json_auto_t *last_used = NULL;
    if (options->unused_for >= 0)
        CFS_TRY(cfs_packages_last_used(store, profiles, store->base_name, &last_used));
    cfs_auto(cfs_builder) builder = NULL;
    cfs_auto(cfs_inventory) inventory = NULL;
    cfs_auto(cfs_reader) reader = NULL;
    CFS_TRY(cfs_builder_new(store, &builder));
    const struct cfs_base *base = cfs_builder_parent(builder);
    CFS_TRY(cfs_inventory_of_base(profiles, store, base, &inventory));
    CFS_TRY(cfs_reader_new(store, -1, &reader));
    cfs_auto(cfs_tree) tree = cfs_tree_new(base, reader);
    json_auto_t *chosen = json_object();
    cfs_autotable struct cfs_table touched = CFS_SET_OF(struct cfs_digest);
    struct prune prune = {store, options, out, tree, last_used, chosen, &touched};
    out->base = base->id;
    choose(&prune, inventory);

    cfs_autostrings struct cfs_strings paths = {0};
    cfs_inventory_paths(inventory, is_chosen, chosen, &paths);
    for (size_t i = 0; i < paths.count; i++)
        CFS_TRY(count_path(&prune, paths.items[i]));
    return options->dry_run || !paths.count ? 0 : make_base(&prune, builder, &paths);
}
