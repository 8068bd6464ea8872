/* Lifting revocations. */
#include "carrelfs/common/revoked-purls.h"
#include "catalog/revoke/advisories.h"
#include "catalog/revoke/change.h"
#include "catalog/trace/history.h"

#include <string.h>

/* What is being lifted, and what is left that bears on it. */
struct lifting {
    json_t *wanted;   /* under each selector's key its number, until it is found */
    json_t *packages; /* under each package's key, its selectors */
    json_t *still;
};

static bool takes_in(const char *selector, const char *other)
{
    cfs_autopurls struct cfs_purl_set set = {0};
    cfs_purl_set_add(&set, &(struct cfs_strings){(char **)&selector, 1});
    return cfs_purl_set_covers(&set, other);
}

/* Whether `other` is for a package that is being lifted, and is no plainly different version. */
static bool bears_on(const struct lifting *lifting, const char *other)
{
    cfs_autofree char *key = cfs_purl_key(other);
    const json_t *same = key ? json_object_getn(lifting->packages, key, strcspn(key, " ")) : NULL;
    for (size_t i = 0; i < json_array_size(same); i++) {
        const char *selector = json_string_value(json_array_get(same, i));
        if (takes_in(selector, other) || takes_in(other, selector))
            return true;
    }
    return false;
}

/* A publisher's rule loses them too. */
static void lift_from_rule(struct lifting *lifting, json_t *rule)
{
    json_t *kept = json_array(), *item = NULL;
    size_t i = 0;
    json_array_foreach (json_object_get(rule, "purls"), i, item) {
        const char *other = json_is_string(item) ? json_string_value(item) : "";
        cfs_autofree char *key = cfs_purl_key(other);
        if (key && json_object_get(lifting->wanted, key)) {
            json_object_set_new(lifting->wanted, key, json_null());
            continue;
        }
        json_array_append(kept, item);
        if (bears_on(lifting, other))
            json_array_append_new(
                lifting->still,
                json_sprintf("%s stays revoked: `revoke --undo '%s'` lifts that", other, other));
    }
    if (i)
        json_object_set(rule, "purls", kept);
    json_decref(kept);
}

static int note_advisories(const struct cfs_store *store, struct lifting *lifting)
{
    json_auto_t *records = NULL;
    CFS_TRY(cfs_advisories_load(store, &records));
    const char *id = NULL;
    const json_t *record = NULL;
    json_object_foreach (records, id, record) {
        cfs_autostrings struct cfs_strings selectors = {0};
        cfs_advisory_selectors(record, &selectors);
        for (size_t i = 0; i < selectors.count; i++)
            if (bears_on(lifting, selectors.items[i]))
                json_array_append_new(lifting->still,
                                      json_sprintf("%s stays revoked by the OSV record %s: `revoke "
                                                   "--undo --osv FILE` lifts that",
                                                   selectors.items[i], id));
    }
    return 0;
}

/* `missing` is one of the selectors that no rule had, or NULL. */
static int remove_packages(const struct cfs_store *store, json_t *rules,
                           const struct cfs_strings *selectors, json_t *still, const char **missing)
{
    json_auto_t *wanted = json_object(), *packages = json_object(), *kept = json_array();
    for (size_t i = 0; i < selectors->count; i++) {
        cfs_autofree char *key = cfs_purl_key(selectors->items[i]);
        json_object_set_new(wanted, key, json_integer((json_int_t)i));
        *strchr(key, ' ') = '\0';
        if (!json_object_get(packages, key))
            json_object_set_new(packages, key, json_array());
        json_array_append_new(json_object_get(packages, key), json_string(selectors->items[i]));
    }
    struct lifting lifting = {wanted, packages, still};
    size_t i = 0;
    json_t *each = NULL;
    json_array_foreach (json_object_get(rules, "rules"), i, each) {
        lift_from_rule(&lifting, each);
        if (strcmp(cfs_member(each, "kind"), CFS_RULE_PACKAGE) != 0 ||
            json_array_size(json_object_get(each, "purls")))
            json_array_append(kept, each);
    }
    json_object_set(rules, "rules", kept);
    const char *key = NULL;
    json_object_foreach (wanted, key, each)
        if (json_is_integer(each))
            *missing = selectors->items[json_integer_value(each)];
    return note_advisories(store, &lifting);
}

/* The operator here has the last word over a publisher, until the next pull. */
static bool remove_content(json_t *rules, const char *sha256, json_t *still)
{
    bool removed = cfs_rules_remove(rules, CFS_RULE_CONTENT, sha256);
    size_t i = 0;
    const json_t *rule = NULL;
    json_array_foreach (json_object_get(rules, "rules"), i, rule) {
        json_t *digests = json_object_get(rule, "digests");
        for (size_t j = json_array_size(digests); j-- > 0;) {
            if (strcmp(cfs_member(json_array_get(digests, j), "sha256"), sha256) != 0)
                continue;
            if (strcmp(cfs_member(rule, "kind"), CFS_RULE_PUBLISHER) != 0) {
                json_array_append_new(still, json_sprintf("it stays revoked where it was promoted, "
                                                          "as %s is revoked: see `revoke --list`",
                                                          cfs_member(rule, "name")));
                break;
            }
            removed |= json_array_remove(digests, j) == 0;
        }
    }
    return removed;
}

static int not_revoked(const char *name, const json_t *still)
{
    if (json_array_size(still))
        return cfs_fail(-ENOENT, "%s", json_string_value(json_array_get(still, 0)));
    return cfs_fail(-ENOENT, "%s is not revoked: see `revoke --list`", name);
}

/* What is not there may have gone in a change that has not finished. */
static int remove_rules(const struct cfs_store *store, json_t *rules,
                        const struct cfs_subject *subject, json_t *warnings)
{
    if (subject->purls) {
        const char *missing = NULL;
        CFS_TRY(remove_packages(store, rules, subject->purls, warnings, &missing));
        return missing && !cfs_rules_pending(rules) ? not_revoked(missing, warnings) : 0;
    }
    struct cfs_hex sha256 = cfs_hex(&subject->digest);
    bool removed = subject->principal
                       ? cfs_rules_remove(rules, CFS_RULE_PRINCIPAL, subject->principal)
                       : remove_content(rules, sha256.text, warnings);
    if (removed || cfs_rules_pending(rules))
        return 0;
    return not_revoked(subject->principal ? subject->principal : sha256.text, warnings);
}

int cfs_revoke_undo(const struct cfs_store *store, const struct cfs_profiles *profiles,
                    const struct cfs_subject *subject, json_t **report)
{
    auto_change change = {store, profiles};
    CFS_TRY(cfs_change_begin(&change));
    json_auto_t *warnings = json_array();
    CFS_TRY(remove_rules(store, change.rules, subject, warnings));
    CFS_TRY(cfs_change_apply(&change, "revoke undo", cfs_subject_json(subject)));
    *report = json_pack("{so sb sO}", "subject", cfs_subject_json(subject), "revoked", false,
                        "warnings", warnings);
    return 0;
}

int cfs_revoke_undo_publisher(const struct cfs_store *store, const struct cfs_profiles *profiles,
                              const char *key_id)
{
    auto_change change = {store, profiles};
    CFS_TRY(cfs_change_begin(&change));
    json_t *rules = change.rules;
    cfs_autofree char *given = cfs_format("key %s", key_id);
    cfs_autofree char *name = cfs_escape(given);
    cfs_autofree char *of_base = cfs_format("%s base ", name);
    bool removed = cfs_rules_remove(rules, CFS_RULE_PUBLISHER, name);
    json_t *list = json_object_get(rules, "rules");
    for (size_t i = json_array_size(list); i-- > 0;)
        if (strcmp(cfs_member(json_array_get(list, i), "kind"), CFS_RULE_PUBLISHER) == 0 &&
            cfs_has_prefix(cfs_member(json_array_get(list, i), "name"), of_base))
            removed |= json_array_remove(list, i) == 0;
    if (!removed && !cfs_rules_pending(rules))
        return cfs_fail(-ENOENT, "nothing is revoked by %s: see `revoke --list`", name);
    return cfs_change_apply(&change, "revoke undo", json_pack("{ss}", "publisher", name));
}
