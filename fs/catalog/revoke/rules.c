/* Keeping the record of what is revoked. */
#include "catalog/revoke/rules.h"
#include "carrelfs/common/paths.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#define RULES_FILE CFS_DIR_REVOKED "/rules.json"

int cfs_rules_load(const struct cfs_store *store, json_t **out)
{
    json_auto_t *rules = NULL;
    int rc = cfs_json_load(store->fd, RULES_FILE, &rules);
    if (rc == -ENOENT)
        rules = json_pack("{sb s[]}", "pending", false, "rules");
    else if (rc < 0)
        return rc;
    if (!json_is_array(json_object_get(rules, "rules")))
        return cfs_fail(-EBADMSG, "%s/" RULES_FILE " is damaged: it has no \"rules\"", store->path);
    *out = cfs_steal(rules);
    return 0;
}

int cfs_rules_save(const struct cfs_store *store, json_t *rules, bool pending)
{
    json_object_set_new(rules, "pending", json_boolean(pending));
    return cfs_json_save(store->fd, RULES_FILE, rules);
}

bool cfs_rules_pending(const json_t *rules)
{
    return json_is_true(json_object_get(rules, "pending"));
}

/* Past the end if there is no such rule. */
static size_t position(const json_t *list, const char *kind, const char *name)
{
    size_t i = 0;
    const json_t *rule = NULL;
    json_array_foreach (list, i, rule)
        if (strcmp(cfs_member(rule, "kind"), kind) == 0 &&
            strcmp(cfs_member(rule, "name"), name) == 0)
            break;
    return i;
}

json_t *cfs_rules_find(const json_t *rules, const char *kind, const char *name)
{
    const json_t *list = json_object_get(rules, "rules");
    return json_array_get(list, position(list, kind, name));
}

static json_t *append(json_t *rules, const char *kind, const char *name)
{
    json_t *rule = json_pack("{ss ss ss s[]}", "kind", kind, "name", name, "time",
                             cfs_time_text(cfs_now()).text, "digests");
    json_array_append_new(json_object_get(rules, "rules"), rule);
    return rule;
}

void cfs_rules_add_packages(json_t *rules, const struct cfs_strings *selectors)
{
    json_auto_t *known = json_object();
    size_t i = 0;
    const json_t *rule = NULL;
    json_array_foreach (json_object_get(rules, "rules"), i, rule)
        if (strcmp(cfs_member(rule, "kind"), CFS_RULE_PACKAGE) == 0)
            json_object_set_new(known, cfs_member(rule, "name"), json_true());
    for (i = 0; i < selectors->count; i++)
        if (!json_object_get(known, selectors->items[i]))
            json_object_set_new(append(rules, CFS_RULE_PACKAGE, selectors->items[i]), "purls",
                                json_pack("[s]", selectors->items[i]));
}

json_t *cfs_rules_put(json_t *rules, const char *kind, const char *name, json_t *digests)
{
    json_t *rule = cfs_rules_find(rules, kind, name);
    if (!rule)
        rule = append(rules, kind, name);
    json_object_set_new(rule, "digests", digests);
    return rule;
}

bool cfs_rules_remove(json_t *rules, const char *kind, const char *name)
{
    json_t *list = json_object_get(rules, "rules");
    return json_array_remove(list, position(list, kind, name)) == 0;
}

int cfs_selectors_add(struct cfs_strings *selectors, const json_t *purls)
{
    if (purls && !json_is_array(purls))
        return cfs_fail(-EBADMSG, "the \"purls\" of a list of revocations are malformed");
    size_t i = 0;
    const json_t *item = NULL;
    json_array_foreach (purls, i, item) {
        cfs_autofree char *selector = NULL;
        if (!json_is_string(item) || cfs_purl_selector(json_string_value(item), &selector) < 0)
            return cfs_fail(-EBADMSG, "purl %zu of a list of revocations is malformed", i + 1);
        cfs_strings_add(selectors, selector);
    }
    cfs_strings_sort_unique(selectors);
    return 0;
}

int cfs_digest_set_add(struct cfs_digest_set *set, const json_t *digests)
{
    if (!json_is_array(digests))
        return cfs_fail(-EBADMSG, "a list of revocations has no \"digests\"");
    set->items =
        cfs_resize(set->items, set->count + json_array_size(digests) + 1, sizeof *set->items);
    size_t i = 0;
    const json_t *item = NULL;
    json_array_foreach (digests, i, item) {
        struct cfs_revoked_digest *added = &set->items[set->count];
        const json_t *promoted_at = json_object_get(item, "promoted_at");
        if (cfs_digest_parse(cfs_member(item, "sha256"), &added->digest) < 0 ||
            !(json_is_null(promoted_at) || json_is_integer(promoted_at)))
            return cfs_fail(-EBADMSG, "revocation %zu of a list is malformed", i + 1);
        added->promoted_at = json_integer_value(promoted_at);
        set->count++;
    }
    set->count = cfs_revoked_digests_sort(set->items, set->count);
    return 0;
}

int cfs_rules_gather(const json_t *rules, struct cfs_digest_set *set, struct cfs_strings *selectors)
{
    json_auto_t *digests = json_array(), *purls = json_array();
    size_t i = 0;
    const json_t *rule = NULL;
    json_array_foreach (json_object_get(rules, "rules"), i, rule) {
        json_t *own = json_object_get(rule, "purls");
        if (json_array_extend(digests, json_object_get(rule, "digests")) < 0 ||
            (own && json_array_extend(purls, own) < 0))
            return cfs_fail(-EBADMSG,
                            RULES_FILE
                            " is damaged: rule %zu lacks a list of \"digests\" or of \"purls\"",
                            i + 1);
    }
    if (cfs_digest_set_add(set, digests) < 0 ||
        (selectors && cfs_selectors_add(selectors, purls) < 0))
        return cfs_context(-EBADMSG, RULES_FILE " is damaged");
    return 0;
}

bool cfs_digest_set_covers(const struct cfs_digest_set *set, const struct cfs_entry *entry)
{
    return S_ISREG(entry->mode) &&
           cfs_revoked_digests_cover(set->items, set->count, &entry->content.digest, entry->origin,
                                     entry->time);
}

json_t *cfs_digest_item(const char *sha256, int64_t promoted_at)
{
    return json_pack("{ss so}", "sha256", sha256, "promoted_at",
                     promoted_at ? json_integer(promoted_at) : json_null());
}

json_t *cfs_digest_set_json(const struct cfs_digest_set *set)
{
    json_t *digests = json_array();
    for (size_t i = 0; i < set->count; i++)
        json_array_append_new(digests, cfs_digest_item(cfs_hex(&set->items[i].digest).text,
                                                       set->items[i].promoted_at));
    return digests;
}

void cfs_digest_set_clear(struct cfs_digest_set *set)
{
    free(set->items);
    *set = (struct cfs_digest_set){0};
}
