/* Which of a store's revocations may travel with one base name. The name of another team's package
 * is that team's secret, so a revocation stays behind if this store knows its package or content,
 * but not from this name. One that it does not know at all is nobody's, and travels. */
#include "carrelfs/catalog/package-index.h"
#include "carrelfs/common/base-names.h"
#include "remote/transfer.h"

#include <string.h>

/* The keys of `known` are digests, and selectors with no version. A value is true if the name has
 * had it, false if only others have, and null if nobody has. */
struct audience {
    const struct cfs_store *store;
    const char *name;
    struct cfs_package_index *index;
    json_t *line; /* its keys are the ids of the name's bases */
    json_t *known;
    bool is_ours; /* the base that is being looked at */
    struct cfs_tree *tree;
};

static void add_line(const struct cfs_store *store, struct cfs_digest id, json_t *line)
{
    while (!cfs_digest_is_zero(&id)) {
        cfs_auto(cfs_base) base = NULL;
        if (cfs_base_open_to_hide(store, &id, &base) < 0)
            break; /* gc has expired the rest */
        json_object_set_new(line, cfs_hex(&id).text, json_true());
        id = base->parent;
    }
}

char *cfs_audience_name(const struct cfs_store *store, const struct cfs_digest *id)
{
    cfs_autostrings struct cfs_strings names = {0};
    cfs_strings_add(&names, store->base_name);
    (void)cfs_base_names_list(store, &names);
    for (size_t i = 0; i < names.count; i++) {
        struct cfs_digest newest;
        json_auto_t *line = json_object();
        if (cfs_base_name_read(store, names.items[i], &newest) == 0)
            add_line(store, newest, line);
        if (json_object_get(line, cfs_hex(id).text))
            return cfs_strdup(names.items[i]);
    }
    return cfs_strdup(store->base_name);
}

bool cfs_audience_is_one_of_several(const struct cfs_store *store, const char *name)
{
    cfs_autostrings struct cfs_strings names = {0};
    return cfs_base_names_list(store, &names) < 0 ||
           names.count > (size_t)cfs_strings_has(&names, name);
}

/* The caller frees it. */
static char *key_of(const json_t *item)
{
    const char *text =
        json_string_value(json_is_object(item) ? json_object_get(item, "sha256") : item);
    char *key = cfs_strdup(text ? text : "");
    for (char *at = key; *at; at++)
        if (at[1] == '@' && *at != '/')
            at[1] = '\0';
    return key;
}

static int note_digest(void *context, const char *path, const struct cfs_entry *entry)
{
    (void)path;
    struct audience *audience = context;
    struct cfs_hex digest = cfs_hex(&entry->content.digest);
    const json_t *before = json_object_get(audience->known, digest.text);
    if (before && !json_is_true(before))
        json_object_set_new(audience->known, digest.text, json_boolean(audience->is_ours));
    return 0;
}

static int note_part(void *context, const struct cfs_part *part)
{
    struct audience *audience = context;
    struct cfs_entry entry;
    audience->is_ours |= cfs_tree_resolve(audience->tree, part->path, &entry) == 0;
    return 0;
}

static int note_use(void *context, const char *principal, const struct cfs_package_record *use)
{
    (void)principal;
    struct audience *audience = context;
    audience->is_ours |= strcmp(use->base_name, audience->name) == 0;
    return 0;
}

/* With a tree it looks there, and else at what the name's agents got. */
static int look_for_packages(struct audience *audience)
{
    const char *key = NULL;
    json_t *value = NULL;
    json_object_foreach (audience->known, key, value) {
        if (!cfs_has_prefix(key, "pkg:") || (audience->tree && !json_is_false(value)))
            continue;
        cfs_autostrings struct cfs_strings purls = {0};
        CFS_TRY(cfs_package_index_select(audience->index, key, &purls));
        audience->is_ours = false;
        for (size_t i = 0; i < purls.count; i++)
            CFS_TRY(
                audience->tree
                    ? cfs_package_index_parts(audience->index, purls.items[i], note_part, audience)
                    : cfs_package_index_uses(audience->index, purls.items[i], note_use, audience));
        if (purls.count)
            json_object_set_new(audience->known, key, json_boolean(audience->is_ours));
    }
    return 0;
}

static int look_in_base(struct audience *audience, const struct cfs_digest *id, bool for_digests)
{
    audience->is_ours = json_object_get(audience->line, cfs_hex(id).text);
    cfs_auto(cfs_base) base = NULL;
    CFS_TRY(cfs_base_open_to_hide(audience->store, id, &base));
    if (for_digests && cfs_base_walk(audience->store, base, note_digest, audience) < 0 &&
        audience->is_ours)
        return cfs_context(-EIO, "base %.12s", cfs_hex(id).text);
    if (!audience->is_ours)
        return 0;
    cfs_auto(cfs_reader) reader = NULL;
    CFS_TRY(cfs_reader_new(audience->store, -1, &reader));
    cfs_auto(cfs_tree) tree = cfs_tree_new(base, reader);
    audience->tree = tree;
    return look_for_packages(audience);
}

static int survey(struct audience *audience, const struct cfs_profiles *profiles, bool for_digests)
{
    cfs_auto(cfs_package_index) index = NULL;
    CFS_TRY(cfs_package_index_open_updated(audience->store, profiles, &index));
    audience->index = index;
    CFS_TRY(look_for_packages(audience));
    cfs_autofree struct cfs_digest *ids = NULL;
    size_t count = 0;
    CFS_TRY(cfs_base_list(audience->store, &ids, &count));
    for (size_t i = 0; i < count; i++)
        CFS_TRY(look_in_base(audience, &ids[i], for_digests));
    return 0;
}

static const char *const LISTS[] = {"digests", "purls"};

static void set_known(json_t *known, const json_t *revoked, json_t *value)
{
    for (size_t list = 0; list < CFS_COUNT(LISTS); list++) {
        const json_t *items = json_object_get(revoked, LISTS[list]);
        for (size_t i = 0; i < json_array_size(items); i++) {
            cfs_autofree char *key = key_of(json_array_get(items, i));
            json_object_set(known, key, value);
        }
    }
}

int cfs_audience_filter(const struct cfs_store *store, const struct cfs_profiles *profiles,
                        const char *name, const struct cfs_digest *base, const json_t *told,
                        json_t *revoked)
{
    json_auto_t *known = json_object();
    json_auto_t *line = json_object();
    set_known(known, revoked, json_null());
    if (!cfs_audience_is_one_of_several(store, name) || !json_object_size(known))
        return 0;
    add_line(store, *base, line);
    struct audience audience = {store, name, .line = line, .known = known};
    CFS_TRY(survey(&audience, profiles, json_array_size(json_object_get(revoked, "digests"))));
    /* To leave a revocation out is to lift it, so gc must not change the answer. */
    set_known(known, told, json_true());
    int withheld = 0;
    for (size_t list = 0; list < CFS_COUNT(LISTS); list++) {
        json_t *items = json_object_get(revoked, LISTS[list]);
        for (size_t i = json_array_size(items); i-- > 0;) {
            cfs_autofree char *key = key_of(json_array_get(items, i));
            if (json_is_false(json_object_get(known, key)))
                withheld += json_array_remove(items, i) == 0;
        }
    }
    if (!json_array_size(json_object_get(revoked, "purls")))
        json_object_del(revoked, "purls");
    return withheld;
}
