/* From the package logs to a list that the operator can approve. */
#include "carrelfs/catalog/suggest.h"

#include "carrelfs/catalog/package-index.h"
#include "carrelfs/common/revoked-purls.h"

#include <fcntl.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#define ALLOW_LIST_MAX (256 * CFS_MIB)

static int load_allow_list(const char *path, struct cfs_allow_list **out)
{
    cfs_autobuf struct cfs_buf text = {0};
    CFS_TRY(cfs_read_file(AT_FDCWD, path, ALLOW_LIST_MAX, &text));
    int rc = cfs_allow_list_parse((const char *)text.data, text.size, out);
    return rc < 0 ? cfs_context(rc, "the allow-list %s", path) : 0;
}

static int by_saving(const void *a, const void *b)
{
    const struct cfs_suggestion *first = a;
    const struct cfs_suggestion *second = b;
    int order =
        (second->saved_bytes > first->saved_bytes) - (second->saved_bytes < first->saved_bytes);
    return order ? order : strcmp(first->purl, second->purl);
}

struct tally {
    const struct cfs_allow_list *allowed; /* or NULL */
    const struct cfs_purl_set *unwanted;  /* what the base has, and what is revoked */
    struct cfs_suggestions *out;
};

static void take_miss(void *context, const char *purl, uint64_t principals, uint64_t bytes)
{
    const struct tally *tally = context;
    struct cfs_suggestions *out = tally->out;
    if (principals < out->min_principals || !cfs_suggest_is_release(purl) ||
        cfs_purl_set_covers(tally->unwanted, purl))
        return;
    if (tally->allowed && !cfs_allow_list_admits(tally->allowed, purl)) {
        out->not_allowed++;
        return;
    }
    out->items = cfs_resize(out->items, out->count + 1, sizeof *out->items);
    out->items[out->count++] =
        (struct cfs_suggestion){cfs_strdup(purl), principals, bytes, bytes * principals};
    out->saved_bytes += bytes * principals;
}

static int list_unwanted(const struct cfs_store *store, const struct cfs_profiles *profiles,
                         struct cfs_purl_set *out)
{
    struct cfs_digest id;
    cfs_auto(cfs_base) base = NULL;
    cfs_auto(cfs_inventory) inventory = NULL;
    cfs_autostrings struct cfs_strings purls = {0};
    CFS_TRY(cfs_base_current(store, &id));
    CFS_TRY(cfs_base_open(store, &id, &base));
    CFS_TRY(cfs_inventory_of_base(profiles, store, base, &inventory));
    CFS_TRY(cfs_revoked_purls_read(store, out));
    size_t count = 0;
    const struct cfs_inventory_package *packages = cfs_inventory_list(inventory, &count);
    for (size_t i = 0; i < count; i++)
        cfs_strings_add(&purls, packages[i].purl);
    cfs_purl_set_add(out, &purls);
    return 0;
}

static int choose(const struct cfs_store *store, const struct cfs_profiles *profiles,
                  struct tally *tally)
{
    struct cfs_suggestions *out = tally->out;
    cfs_auto(cfs_package_index) index = NULL;
    cfs_autofree struct cfs_package_totals *totals = NULL;
    size_t names = 0;
    CFS_TRY(cfs_package_index_open_updated(store, profiles, &index));
    CFS_TRY(cfs_package_index_problems(index, &out->problems));
    CFS_TRY(cfs_package_index_totals(index, &totals, &names));
    for (size_t i = 0; i < names; i++)
        if (strcmp(totals[i].base_name, store->base_name) == 0)
            out->views = totals[i].principals;
    CFS_TRY(cfs_package_index_misses(index, store->base_name, take_miss, tally));
    if (out->count)
        qsort(out->items, out->count, sizeof *out->items, by_saving);
    return 0;
}

static void bound(const struct cfs_purl_set *unwanted, const struct cfs_allow_list *allowed,
                  struct cfs_suggestions *out)
{
    const struct cfs_strings *pinned = allowed ? cfs_allow_list_pinned(allowed) : NULL;
    out->pinned = pinned != NULL;
    out->candidates = pinned ? 0 : CFS_SUGGEST_UNIVERSE;
    for (size_t i = 0; pinned && i < pinned->count; i++)
        out->candidates += !cfs_purl_set_covers(unwanted, pinned->items[i]);
    out->bound_bits = (uint64_t)ceil(cfs_suggest_bound(out->candidates, out->count));
}

static void sorted_purls(const struct cfs_suggestions *suggestions, struct cfs_strings *out)
{
    for (size_t i = 0; i < suggestions->count; i++)
        cfs_strings_add(out, suggestions->items[i].purl);
    cfs_strings_sort(out);
}

static struct cfs_digest approval_of(const struct cfs_suggestions *suggestions)
{
    cfs_autostrings struct cfs_strings purls = {0};
    sorted_purls(suggestions, &purls);
    struct cfs_hasher hasher;
    cfs_hasher_init(&hasher);
    for (size_t i = 0; i < purls.count; i++) {
        cfs_hasher_add(&hasher, purls.items[i], strlen(purls.items[i]));
        cfs_hasher_add(&hasher, "\n", 1);
    }
    return cfs_hasher_end(&hasher);
}

int cfs_suggest(const struct cfs_store *store, const struct cfs_profiles *profiles,
                const struct cfs_suggest_options *options, struct cfs_suggestions **out)
{
    cfs_auto(cfs_allow_list) allowed = NULL;
    if (options->allow_path)
        CFS_TRY(load_allow_list(options->allow_path, &allowed));
    cfs_auto(cfs_suggestions) result = cfs_alloc(sizeof *result);
    result->min_principals =
        options->min_principals ? options->min_principals : CFS_SUGGEST_PRINCIPALS;
    result->has_allow_list = allowed != NULL;
    cfs_autopurls struct cfs_purl_set unwanted = {0};
    cfs_progress_report(options->progress, "reading the base and the logs", 0, 0);
    CFS_TRY(list_unwanted(store, profiles, &unwanted));
    CFS_TRY(choose(store, profiles, &(struct tally){allowed, &unwanted, result}));
    bound(&unwanted, allowed, result);
    result->approval = approval_of(result);
    *out = cfs_steal(result);
    return 0;
}

int cfs_suggestions_approved(const struct cfs_suggestions *suggestions, const char *approval,
                             struct cfs_strings *purls)
{
    struct cfs_digest given;
    if (approval) {
        CFS_TRY(cfs_digest_parse(approval, &given));
        /* The new digest is not shown: it is for whoever has read the new list. */
        if (!cfs_digest_equal(&given, &suggestions->approval))
            return cfs_fail(-EPERM, "the list is not the one that was approved: read it again "
                                    "with `carrelfs base suggest` and the same options");
    } else if (!suggestions->has_allow_list) {
        return cfs_fail(-EPERM, "agents chose these packages: give --allow FILE, or --approve with "
                                "the digest that `carrelfs base suggest` prints");
    }
    sorted_purls(suggestions, purls);
    return 0;
}

json_t *cfs_suggestions_to_json(const struct cfs_suggestions *suggestions)
{
    json_t *packages = json_array();
    for (size_t i = 0; i < suggestions->count; i++) {
        const struct cfs_suggestion *item = &suggestions->items[i];
        json_array_append_new(packages, json_pack("{ss sI sI sI}", "purl", item->purl, "principals",
                                                  (json_int_t)item->principals, "bytes",
                                                  (json_int_t)item->bytes, "saved_bytes",
                                                  (json_int_t)item->saved_bytes));
    }
    json_t *candidates =
        suggestions->pinned ? json_integer((json_int_t)suggestions->candidates) : json_null();
    return json_pack(
        "{sI sI so sI sI so sI ss}", "min_principals", (json_int_t)suggestions->min_principals,
        "views", (json_int_t)suggestions->views, "packages", packages, "saved_bytes",
        (json_int_t)suggestions->saved_bytes, "not_allowed", (json_int_t)suggestions->not_allowed,
        "candidates", candidates, "bound_bits", (json_int_t)suggestions->bound_bits, "approval",
        cfs_hex(&suggestions->approval).text);
}

void cfs_suggestions_free(struct cfs_suggestions *suggestions)
{
    for (size_t i = 0; i < suggestions->count; i++)
        free(suggestions->items[i].purl);
    free(suggestions->items);
    cfs_strings_clear(&suggestions->problems);
    free(suggestions);
}
