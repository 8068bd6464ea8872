/* Revoking: how each command changes the rules. */
#include "carrelfs/common/base-names.h"
#include "catalog/revoke/advisories.h"
#include "catalog/revoke/change.h"
#include "catalog/trace/history.h"

#include <string.h>

static void add_promotion(const json_t *promotion, json_t *digests)
{
    size_t i = 0, j = 0;
    const json_t *time = NULL, *file = NULL;
    json_array_foreach (json_object_get(promotion, "attempts"), i, time)
        json_array_foreach (json_object_get(promotion, "files"), j, file)
            json_array_append_new(
                digests, cfs_digest_item(cfs_member(file, "sha256"), json_integer_value(time)));
}

static int add_promoted_from(const struct cfs_store *store, const char *principal, json_t *digests)
{
    json_auto_t *warnings = json_array(), *promotions = NULL;
    CFS_TRY(cfs_history_load(store, warnings, &promotions));
    size_t i = 0;
    const json_t *promotion = NULL;
    json_array_foreach (promotions, i, promotion)
        if (strcmp(cfs_member(promotion, "principal"), principal) == 0)
            add_promotion(promotion, digests);
    return json_array_size(digests) ? 0 : cfs_history_knows(store, principal);
}

static int add_rule(struct cfs_change *change, const struct cfs_subject *subject)
{
    json_t *rules = change->rules;
    if (subject->purls) {
        cfs_rules_add_packages(rules, subject->purls);
        return 0;
    }
    struct cfs_hex sha256 = cfs_hex(&subject->digest);
    const char *kind = subject->principal ? CFS_RULE_PRINCIPAL : CFS_RULE_CONTENT;
    const char *name = subject->principal ? subject->principal : sha256.text;
    json_auto_t *digests = json_array();
    json_array_extend(digests, json_object_get(cfs_rules_find(rules, kind, name), "digests"));
    if (subject->principal)
        CFS_TRY(add_promoted_from(change->store, name, digests));
    else
        json_array_append_new(digests, cfs_digest_item(name, 0));
    CFS_TRY(cfs_digest_set_add(&change->added, digests));
    cfs_rules_put(rules, kind, name, cfs_digest_set_json(&change->added));
    return 0;
}

int cfs_revoke(const struct cfs_store *store, const struct cfs_profiles *profiles,
               const struct cfs_subject *subject, json_t **report)
{
    auto_change change = {store, profiles, .files = json_object()};
    CFS_TRY(cfs_change_begin(&change));
    CFS_TRY(add_rule(&change, subject));
    CFS_TRY(cfs_change_apply(&change, "revoke", cfs_subject_json(subject)));
    int rc = cfs_change_report(&change, subject, report);
    if (rc < 0)
        return cfs_context(rc, "it is revoked, but its readers cannot be listed");
    json_object_set_new(*report, "revoked", json_true());
    return 0;
}

int cfs_revoke_dry_run(const struct cfs_store *store, const struct cfs_profiles *profiles,
                       const struct cfs_subject *subject, json_t **report)
{
    auto_change change = {store, profiles, json_pack("{s[]}", "rules"), .files = json_object(),
                          .dry_run = true};
    CFS_TRY(add_rule(&change, subject));
    CFS_TRY(cfs_rules_gather(change.rules, &change.all, NULL));
    cfs_autofree struct cfs_digest *ids = NULL;
    size_t count = 0;
    CFS_TRY(cfs_base_list(store, &ids, &count));
    for (size_t i = 0; i < count && change.all.count; i++)
        CFS_TRY(cfs_change_derive(&change, &ids[i]));
    CFS_TRY(cfs_change_report(&change, subject, report));
    json_object_update_new(*report, json_pack("{sb sb}", "revoked", false, "dry_run", true));
    return 0;
}

/* The rules are marked first, so that a crash leaves no record that the lists lack without a word.
 */
static int apply_feed(struct cfs_change *change, json_t *records, const struct cfs_feed *feed,
                      bool undo, json_t *details)
{
    bool changed = feed->revoking || feed->lifted;
    if (changed)
        CFS_TRY(cfs_rules_save(change->store, change->rules, true));
    if (feed->differs)
        CFS_TRY(cfs_advisories_save(change->store, records));
    const char *action = !changed ? NULL : undo ? "revoke undo" : "revoke";
    return cfs_rules_pending(change->rules) ? cfs_change_apply(change, action, json_incref(details))
                                            : 0;
}

int cfs_revoke_feed(const struct cfs_store *store, const struct cfs_profiles *profiles,
                    const char *path, bool undo, bool dry_run, json_t **report)
{
    auto_change change = {store, profiles};
    CFS_TRY(cfs_change_begin(&change));
    json_auto_t *records = NULL;
    __attribute__((cleanup(cfs_feed_clear))) struct cfs_feed feed = {0};
    CFS_TRY(cfs_advisories_load(store, &records));
    CFS_TRY(cfs_advisories_merge(records, path, undo, &feed));
    json_auto_t *subject = json_pack("{so sI sI sI}", "osv", cfs_json_bytes(path), "revoking",
                                     (json_int_t)feed.revoking, "lifted", (json_int_t)feed.lifted,
                                     "unchanged", (json_int_t)feed.unchanged);
    if (!dry_run)
        CFS_TRY(apply_feed(&change, records, &feed, undo, subject));
    cfs_change_end(&change);

    int rc = cfs_trace_packages(store, profiles, &feed.added, report);
    if (rc < 0)
        return cfs_context(rc, "the records are loaded, but their readers cannot be listed");
    json_auto_t *problems = cfs_strings_json(&feed.problems);
    json_array_extend(json_object_get(*report, "warnings"), problems);
    json_object_update_new(*report, json_pack("{sO sb sb}", "subject", subject, "revoked",
                                              !undo && !dry_run, "dry_run", dry_run));
    return 0;
}

int cfs_revoke_again(const struct cfs_store *store, const struct cfs_profiles *profiles)
{
    auto_change change = {store, profiles};
    CFS_TRY(cfs_change_begin(&change));
    cfs_autostrings struct cfs_strings advised = {0};
    CFS_TRY(cfs_advisories_selectors(store, &advised));
    /* The rules may be what was lost, and then the lists are all that keeps the content out. */
    if (!cfs_rules_pending(change.rules) && !advised.count &&
        json_array_size(json_object_get(change.rules, "rules")) == 0)
        return 0;
    CFS_TRY(cfs_change_apply(&change, NULL, NULL));
    return 1;
}

int cfs_revoke_list(const struct cfs_store *store, json_t **out)
{
    json_auto_t *rules = NULL;
    CFS_TRY(cfs_rules_load(store, &rules));
    cfs_autostrings struct cfs_strings advised = {0};
    int records = cfs_advisories_selectors(store, &advised);
    CFS_TRY(records);
    *out = json_pack("{sO si sb}", "rules", json_object_get(rules, "rules"), "osv_records", records,
                     "pending", cfs_rules_pending(rules));
    return 0;
}

/* A list for a name that this store lacks was pulled with --from, and may be for any. */
static bool is_for_another(const struct cfs_store *store, const json_t *rule, const char *name)
{
    const char *other = strstr(cfs_member(rule, "name"), " base ");
    other = other ? other + strlen(" base ") : name;
    return strcmp(cfs_member(rule, "kind"), CFS_RULE_PUBLISHER) == 0 && strcmp(other, name) != 0 &&
           cfs_base_name_exists(store, other);
}

int cfs_revoke_export(const struct cfs_store *store, const char *name, json_t **out)
{
    json_auto_t *rules = NULL;
    cfs_autodigests struct cfs_digest_set all = {0};
    CFS_TRY(cfs_rules_load(store, &rules));
    json_t *list = json_object_get(rules, "rules");
    for (size_t i = json_array_size(list); i-- > 0;)
        if (is_for_another(store, json_array_get(list, i), name))
            json_array_remove(list, i);
    cfs_autostrings struct cfs_strings selectors = {0};
    CFS_TRY(cfs_rules_gather(rules, &all, &selectors));
    *out = json_pack("{so so*}", "digests", cfs_digest_set_json(&all), "purls",
                     selectors.count ? cfs_strings_json(&selectors) : NULL);
    return 0;
}

int cfs_revoke_merge(const struct cfs_store *store, const struct cfs_profiles *profiles,
                     const char *publisher, const json_t *revocations,
                     const struct cfs_base *arriving)
{
    auto_change change = {store, profiles};
    cfs_autofree char *name = cfs_escape(publisher);
    CFS_TRY(cfs_digest_set_add(&change.added, json_object_get(revocations, "digests")));
    cfs_autostrings struct cfs_strings selectors = {0};
    CFS_TRY(cfs_selectors_add(&selectors, json_object_get(revocations, "purls")));
    json_auto_t *digests = cfs_digest_set_json(&change.added);
    json_auto_t *purls = cfs_strings_json(&selectors), *none = json_array();
    CFS_TRY(cfs_rules_load(store, &change.rules));

    json_t *rules = change.rules;
    const json_t *before = cfs_rules_find(rules, CFS_RULE_PUBLISHER, name);
    const json_t *old_digests = json_object_get(before, "digests");
    const json_t *old_purls = json_object_get(before, "purls");
    bool changed = !json_equal(old_digests ? old_digests : none, digests) ||
                   !json_equal(old_purls ? old_purls : none, purls);
    if (change.added.count || selectors.count)
        json_object_set(cfs_rules_put(rules, CFS_RULE_PUBLISHER, name, json_incref(digests)),
                        "purls", purls);
    else
        cfs_rules_remove(rules, CFS_RULE_PUBLISHER, name);
    if (changed || cfs_rules_pending(rules))
        CFS_TRY(cfs_change_apply(
            &change, changed ? "revoke merge" : NULL,
            json_pack("{ss sO sO}", "publisher", name, "digests", digests, "purls", purls)));
    else
        CFS_TRY(cfs_change_read(&change));
    return arriving ? cfs_change_derive_arriving(&change, arriving) : 0;
}
