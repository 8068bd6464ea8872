/* From the census to a list that the operator can approve. */
#include "carrelfs/view-admin.h"
#include "operator/suggest/census.h"

#include <fcntl.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#define ALLOW_LIST_MAX (256 * CFS_MIB)
#define SIZE_COUNTED_MAX (16 * CFS_GIB) /* sparse files must not overflow a total */

static int load_allow_list(const char *path, struct cfs_allow_list **out)
{
    cfs_autobuf struct cfs_buf text = {0};
    CFS_TRY(cfs_read_file(AT_FDCWD, path, ALLOW_LIST_MAX, &text));
    int rc = cfs_allow_list_parse((const char *)text.data, text.size, out);
    return rc < 0 ? cfs_context(rc, "the allow-list %s", path) : 0;
}

static int take_census(struct cfs_census *census, const struct cfs_progress *progress,
                       struct cfs_strings *problems)
{
    cfs_autostrings struct cfs_strings names = {0};
    CFS_TRY(cfs_census_add_base(census));
    CFS_TRY(cfs_views_list(census->store, false, &names));
    for (size_t i = 0; i < names.count; i++) {
        cfs_progress_report(progress, "reading views", i, names.count);
        /* One view must not be able to stop the refresh for all. */
        if (cfs_census_add_view(census, names.items[i]) < 0)
            cfs_strings_addf(problems, "the view %s was not read in full: %s", names.items[i],
                             cfs_error());
    }
    return 0;
}

static int by_size(const void *a, const void *b)
{
    uint64_t first = *(const uint64_t *)a;
    uint64_t second = *(const uint64_t *)b;
    return (first > second) - (first < second);
}

static int by_saving(const void *a, const void *b)
{
    const struct cfs_suggestion *first = a;
    const struct cfs_suggestion *second = b;
    int order = by_size(&second->saved_bytes, &first->saved_bytes);
    return order ? order : strcmp(first->purl, second->purl);
}

static void choose(const struct cfs_census *census, const struct cfs_allow_list *allowed,
                   struct cfs_suggestions *out)
{
    out->items = cfs_alloc((HASH_COUNT(census->tallies) + 1) * sizeof *out->items);
    for (struct cfs_tally *tally = census->tallies; tally; tally = tally->hh.next) {
        if (tally->views < out->min_principals)
            continue;
        if (allowed && !cfs_allow_list_admits(allowed, tally->purl)) {
            out->not_allowed++;
            continue;
        }
        qsort(tally->sizes, tally->views, sizeof *tally->sizes, by_size);
        uint64_t bytes = CFS_MIN(tally->sizes[(tally->views - 1) / 2], SIZE_COUNTED_MAX);
        out->items[out->count++] = (struct cfs_suggestion){cfs_strdup(tally->purl), tally->views,
                                                           bytes, bytes * tally->views};
        out->saved_bytes += bytes * tally->views;
    }
    qsort(out->items, out->count, sizeof *out->items, by_saving);
}

static void bound(const struct cfs_census *census, const struct cfs_allow_list *allowed,
                  struct cfs_suggestions *out)
{
    const struct cfs_strings *pinned = allowed ? cfs_allow_list_pinned(allowed) : NULL;
    out->pinned = pinned != NULL;
    out->candidates = pinned ? 0 : CFS_SUGGEST_UNIVERSE;
    for (size_t i = 0; pinned && i < pinned->count; i++) {
        const struct cfs_tally *tally = cfs_census_find(census, pinned->items[i]);
        out->candidates += !tally || !tally->in_base;
    }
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
    __attribute__((cleanup(cfs_census_clear))) struct cfs_census census = {store, profiles};
    CFS_TRY(take_census(&census, options->progress, &result->problems));
    result->min_principals =
        options->min_principals ? options->min_principals : CFS_SUGGEST_PRINCIPALS;
    result->views = census.views;
    result->has_allow_list = allowed != NULL;
    choose(&census, allowed, result);
    bound(&census, allowed, result);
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
