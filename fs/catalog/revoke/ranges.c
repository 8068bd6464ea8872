/* Widening entries to their packages. A damaged folder is passed over: no agent can read it. */
#include "catalog/revoke/change.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#define TREE_MEMORY (64 * CFS_MIB)

struct widening {
    const struct cfs_store *store;
    const struct cfs_profiles *profiles;
    const struct cfs_base *base;
    const struct cfs_change *change; /* or NULL */
    json_t *purls;                   /* its keys are the packages that go in every form */
    struct cfs_purl_set revoked;
    struct cfs_reader *reader;
    struct cfs_tree *tree;
    struct cfs_inventory **packages; /* for each profile, once needed */
    json_t *taken;                   /* the first path of each package that was added */
    struct cfs_range *ranges;
    size_t count;
};

static int widening_init(struct widening *widening)
{
    widening->packages =
        cfs_alloc((widening->profiles->count + 1) * sizeof(struct cfs_inventory *));
    widening->taken = json_object();
    widening->purls = json_object();
    CFS_TRY(cfs_reader_new(widening->store, -1, &widening->reader));
    widening->tree = cfs_tree_new(widening->base, widening->reader);
    return 0;
}

static void widening_clear(struct widening *widening)
{
    for (size_t i = 0; widening->packages && i < widening->profiles->count; i++)
        cfs_inventory_autop(&widening->packages[i]);
    free((void *)widening->packages);
    json_decref(widening->taken);
    json_decref(widening->purls);
    cfs_purl_set_clear(&widening->revoked);
    cfs_tree_autop(&widening->tree);
    cfs_reader_autop(&widening->reader);
    free(widening->ranges);
}
#define auto_widening __attribute__((cleanup(widening_clear))) struct widening

static void add_range(struct widening *widening, uint64_t first, uint64_t count)
{
    if ((widening->count & (widening->count - 1)) == 0)
        widening->ranges =
            cfs_resize(widening->ranges, 2 * widening->count + 1, sizeof *widening->ranges);
    widening->ranges[widening->count++] = (struct cfs_range){first, count};
}

static void join_ranges(struct widening *widening)
{
    widening->count = cfs_ranges_join(widening->ranges, widening->count);
}

static int find_package(struct widening *widening, const char *path, const struct cfs_group **out)
{
    const struct cfs_profile *profile = cfs_profiles_at(widening->profiles, path);
    if (!profile)
        return 0;
    struct cfs_inventory **packages = &widening->packages[profile - widening->profiles->items];
    if (!*packages)
        CFS_TRY(cfs_inventory_of_folder(widening->profiles, widening->store, widening->base,
                                        profile->folder, packages));
    *out = cfs_inventory_group(*packages, path);
    return 0;
}

static int add_package(struct widening *widening, const char *path, const struct cfs_entry *entry,
                       const char **purl)
{
    add_range(widening, entry->number, entry->span);
    const struct cfs_group *package = NULL;
    CFS_TRY(find_package(widening, path, &package));
    *purl = package && package->purl ? package->purl : entry->purl;
    if (!package || package->paths.count == 0 ||
        json_object_get(widening->taken, package->paths.items[0]))
        return 0;
    json_object_set_new_nocheck(widening->taken, package->paths.items[0], json_true());
    for (size_t i = 0; i < package->paths.count; i++) {
        struct cfs_entry part;
        int rc = cfs_tree_resolve(widening->tree, package->paths.items[i], &part);
        if (rc == 0)
            add_range(widening, part.number, part.span);
        else if (rc != -ENOENT && rc != -EIO)
            return rc;
    }
    return 0;
}

static void note_file(const struct cfs_change *change, const char *path,
                      const struct cfs_entry *entry, const char *purl)
{
    if (!change->files || !cfs_digest_set_covers(&change->added, entry))
        return;
    struct cfs_hex sha256 = cfs_hex(&entry->content.digest);
    cfs_autofree char *key = cfs_format("%s %s %s", sha256.text, purl ? purl : "", path);
    json_object_set_new_nocheck(change->files, key,
                                json_pack("{so ss so sb}", "path", cfs_json_bytes(path), "sha256",
                                          sha256.text, "purl",
                                          purl ? cfs_json_bytes(purl) : json_null(), "every_form",
                                          purl && entry->origin == CFS_ORIGIN_BASE));
}

/* Where the operator put the file, it is the package as published that is at fault, so each other
 * form of it has the same bytes. A promoted file says nothing of the forms that the operator made.
 */
static int note_owners(struct widening *widening, const char *path, const struct cfs_entry *entry,
                       const char *purl)
{
    cfs_autostrings struct cfs_strings owners = {0};
    CFS_TRY(cfs_package_index_owners(widening->change->index, path, &owners));
    for (size_t i = 0; i < owners.count && entry->origin == CFS_ORIGIN_BASE; i++)
        json_object_set_new(widening->purls, owners.items[i], json_true());
    for (size_t i = 0; i < CFS_MAX(owners.count, 1); i++)
        note_file(widening->change, path, entry, owners.count ? owners.items[i] : purl);
    return 0;
}

static int widen(struct widening *widening, uint64_t number)
{
    struct cfs_entry entry;
    int rc = cfs_tree_get(widening->tree, number, &entry);
    if (rc == -EIO) {
        add_range(widening, number, 1);
        return 0;
    }
    if (rc < 0)
        return cfs_fail(rc, "base %s has no entry %ju", cfs_hex(&widening->base->id).text,
                        (uintmax_t)number);
    cfs_autobuf struct cfs_buf path = {0};
    const char *purl = NULL;
    CFS_TRY(cfs_tree_path(widening->tree, number, &path));
    CFS_TRY(add_package(widening, (const char *)path.data, &entry, &purl));
    return widening->change ? note_owners(widening, (const char *)path.data, &entry, purl) : 0;
}

int cfs_revoke_widen(const struct cfs_store *store, const struct cfs_profiles *profiles,
                     const struct cfs_base *base, const uint64_t *numbers, size_t count,
                     struct cfs_range **ranges, size_t *range_count)
{
    auto_widening widening = {store, profiles, base};
    CFS_TRY(widening_init(&widening));
    for (size_t i = 0; i < count; i++)
        CFS_TRY(widen(&widening, numbers[i]));
    join_ranges(&widening);
    *ranges = cfs_steal(widening.ranges);
    *range_count = widening.count;
    return 0;
}

/* Adds the files that `set` covers, each as a range of its own. */
static int search(struct widening *widening, uint64_t dir, uint32_t children,
                  const struct cfs_digest_set *set)
{
    for (uint32_t i = 0; i < children; i++) {
        struct cfs_entry entry;
        int rc = cfs_tree_child(widening->tree, dir, i, &entry);
        if (rc < 0)
            return rc == -EIO ? 0 : rc;
        if (S_ISDIR(entry.mode))
            CFS_TRY(search(widening, entry.number, entry.children, set));
        else if (cfs_digest_set_covers(set, &entry))
            add_range(widening, entry.number, 1);
    }
    cfs_tree_trim(widening->tree, TREE_MEMORY);
    return 0;
}

static int add_files(struct widening *widening, const struct cfs_digest_set *set, bool groups)
{
    if (set->count)
        CFS_TRY(search(widening, 0, widening->base->root.children, set));
    for (size_t i = 0, files = widening->count; groups && i < files; i++)
        CFS_TRY(widen(widening, widening->ranges[i].first));
    return 0;
}

/* A folder's number is the one before its first entry's, so a range grows to the left. */
static int add_emptied_folders(struct widening *widening)
{
    for (bool grew = true; grew;) {
        grew = false;
        join_ranges(widening);
        for (size_t i = 0; i < widening->count; i++) {
            struct cfs_range *range = &widening->ranges[i];
            struct cfs_entry before;
            if (range->first <= 1)
                continue;
            int rc = cfs_tree_get(widening->tree, range->first - 1, &before);
            if (rc < 0 && rc != -EIO)
                return rc;
            if (rc == 0 && before.origin == CFS_ORIGIN_PROMOTED && before.span > 1 &&
                before.span <= range->count + 1) {
                *range = (struct cfs_range){before.number, range->count + 1};
                grew = true;
            }
        }
    }
    return 0;
}

/* Another package that has the same bytes needs a pooled file, and would be broken without it. */
static int add_part(void *context, const struct cfs_part *part)
{
    struct widening *widening = context;
    struct cfs_entry entry;
    int rc = cfs_tree_resolve(widening->tree, part->path, &entry);
    if (rc < 0)
        return rc == -ENOENT || rc == -ENOTDIR || rc == -EINVAL || rc == -EIO ? 0 : rc;
    cfs_autostrings struct cfs_strings owners = {0};
    if (part->kind == CFS_PART_POOLED)
        CFS_TRY(cfs_package_index_owners(widening->change->index, part->path, &owners));
    for (size_t i = 0; i < owners.count; i++)
        if (!json_object_get(widening->purls, owners.items[i]))
            return 0;
    add_range(widening, entry.number, entry.span);
    return 0;
}

static int add_whole_packages(struct widening *widening)
{
    const struct cfs_change *change = widening->change;
    for (size_t i = 0; i < change->purls.count; i++)
        json_object_set_new(widening->purls, change->purls.items[i], json_true());
    const char *purl = NULL;
    const json_t *value = NULL;
    json_object_foreach (widening->purls, purl, value)
        CFS_TRY(cfs_package_index_parts(change->index, purl, add_part, widening));
    return 0;
}

static int add_if_unnamed(void *context, const char *path, const struct cfs_entry *entry)
{
    struct widening *widening = context;
    const struct cfs_profile *profile = cfs_profiles_at(widening->profiles, path);
    if (!profile || !profile->purl_type ||
        (!strchr(path, '/') && !cfs_purl_set_has_type(&widening->revoked, profile->purl_type)))
        return S_ISDIR(entry->mode) ? CFS_WALK_SKIP : 0;
    cfs_autostrings struct cfs_strings owners = {0};
    if (!S_ISREG(entry->mode) || !cfs_inventory_is_archive(profile, path))
        return 0;
    CFS_TRY(cfs_package_index_owners(widening->change->index, path, &owners));
    return owners.count ? 0 : add_package(widening, path, entry, &(const char *){NULL});
}

/* See cfs_inventory_is_archive(). */
static int add_unnamed_archives(struct widening *widening)
{
    CFS_TRY(cfs_revoked_purls_read(widening->store, &widening->revoked));
    if (cfs_purl_set_is_empty(&widening->revoked) || !widening->change->index)
        return 0;
    int rc = cfs_base_walk(widening->store, widening->base, add_if_unnamed, widening);
    return rc == -EIO ? 0 : rc;
}

int cfs_ranges_derive(const struct cfs_change *change, const struct cfs_base *base)
{
    const struct cfs_store *store = change->store;
    auto_widening widening = {store, change->profiles, base, change};
    CFS_TRY(widening_init(&widening));
    CFS_TRY(add_files(&widening, &change->all, true));
    if (change->dry_run)
        return 0;
    CFS_TRY(add_whole_packages(&widening));
    CFS_TRY(add_unnamed_archives(&widening));
    CFS_TRY(cfs_revoked_save_ranges(store, &base->id, CFS_HIDE_REVOKED, widening.ranges,
                                    widening.count));
    CFS_TRY(add_emptied_folders(&widening));
    return cfs_revoked_save_ranges(store, &base->id, CFS_HIDE_EMPTIED, widening.ranges,
                                   widening.count);
}

int cfs_ranges_add_files(const struct cfs_store *store, const struct cfs_profiles *profiles,
                         const struct cfs_base *base, const struct cfs_digest_set *set, bool groups)
{
    auto_widening widening = {store, profiles, base};
    CFS_TRY(widening_init(&widening));
    CFS_TRY(add_files(&widening, set, groups));
    if (widening.count == 0)
        return 0;
    cfs_auto(cfs_revoked) before = NULL;
    CFS_TRY(cfs_revoked_load_ranges(store, &base->id, CFS_HIDE_REVOKED, &before));
    for (size_t i = 0; i < before->range_count; i++)
        add_range(&widening, before->ranges[i].first, before->ranges[i].count);
    join_ranges(&widening);
    return cfs_revoked_save_ranges(store, &base->id, CFS_HIDE_REVOKED, widening.ranges,
                                   widening.count);
}
