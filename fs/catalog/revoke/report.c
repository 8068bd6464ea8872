/* What `revoke` tells the operator. docs/policy.md describes the JSON. */
#include "catalog/revoke/change.h"
#include "catalog/trace/history.h"

#include <string.h>

/* Those who met the subject itself, and not only what came of it. */
static json_t *direct_readers(const json_t *graph, const struct cfs_subject *subject)
{
    json_t *readers = json_copy(json_object_get(graph, "base_readers"));
    size_t i = 0, j = 0;
    const json_t *promotion = NULL, *file = NULL;
    json_array_foreach (json_object_get(graph, "promotions"), i, promotion) {
        bool direct = subject->principal &&
                      strcmp(cfs_member(promotion, "principal"), subject->principal) == 0;
        json_array_foreach (json_object_get(promotion, "files"), j, file)
            direct |= strcmp(cfs_member(file, "sha256"), cfs_hex(&subject->digest).text) == 0;
        if (direct)
            json_array_extend(readers, json_object_get(promotion, "readers"));
    }
    return readers;
}

/* A digest names one form of a package, and a principal may have read another. */
static int add_packages(const struct cfs_store *store, const struct cfs_profiles *profiles,
                        json_t *report)
{
    cfs_autostrings struct cfs_strings purls = {0};
    json_auto_t *traced = NULL, *listed = json_object();
    json_t *readers = json_object_get(report, "readers"), *item = NULL;
    size_t i = 0;
    json_array_foreach (json_object_get(report, "files"), i, item)
        if (json_is_true(json_object_get(item, "every_form")))
            cfs_strings_add(&purls, cfs_member(item, "purl"));
    if (purls.count == 0)
        return 0;
    CFS_TRY(cfs_trace_packages(store, profiles, &purls, &traced));
    json_object_set(report, "packages", json_object_get(traced, "packages"));
    json_array_foreach (readers, i, item)
        json_object_set_new(listed, cfs_member(item, "principal"), json_true());
    json_array_foreach (json_object_get(traced, "readers"), i, item) {
        if (json_object_get(listed, cfs_member(item, "principal")))
            continue;
        json_object_set_new(listed, cfs_member(item, "principal"), json_true());
        json_object_set_new(item, "entries", json_array());
        json_array_append(readers, item);
    }
    return 0;
}

int cfs_change_report(struct cfs_change *change, const struct cfs_subject *subject, json_t **out)
{
    const struct cfs_store *store = change->store;
    const struct cfs_profiles *profiles = change->profiles;
    cfs_change_end(change);
    if (subject->purls)
        return cfs_trace_packages(store, profiles, subject->purls, out);
    json_auto_t *graph = NULL;
    CFS_TRY(cfs_trace_graph(store, subject, &graph));
    json_t *list = json_array(), *file = NULL;
    const char *key = NULL;
    json_object_foreach (change->files, key, file)
        json_array_append(list, file);
    json_auto_t *report = json_pack(
        "{so so s[] so sO}", "subject", cfs_subject_json(subject), "files", list, "packages",
        "readers", direct_readers(graph, subject), "warnings", json_object_get(graph, "warnings"));
    CFS_TRY(add_packages(store, profiles, report));
    *out = cfs_steal(report);
    return 0;
}
