/* Keeping the record of what is revoked. */
#include "trace/rules.h"

#include <stdlib.h>
#include <string.h>

#define RULES_FILE "revoked/rules.json"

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

void cfs_rules_put(json_t *rules, const char *kind, const char *name, json_t *digests)
{
    json_t *rule = cfs_rules_find(rules, kind, name);
    if (!rule) {
        rule = json_pack("{ss ss ss}", "kind", kind, "name", name, "time",
                         cfs_time_text(cfs_now()).text);
        json_array_append_new(json_object_get(rules, "rules"), rule);
    }
    json_object_set_new(rule, "digests", digests);
}

bool cfs_rules_remove(json_t *rules, const char *kind, const char *name)
{
    json_t *list = json_object_get(rules, "rules");
    return json_array_remove(list, position(list, kind, name)) == 0;
}

static int by_digest(const void *a, const void *b)
{
    const struct cfs_revoked_digest *left = a, *right = b;
    return memcmp(&left->digest, &right->digest, sizeof left->digest);
}

static int append_digests(struct cfs_digest_set *set, const json_t *digests)
{
    if (!json_is_array(digests))
        return cfs_fail(-EBADMSG, "a list of revocations has no \"digests\"");
    set->items =
        cfs_resize(set->items, set->count + json_array_size(digests) + 1, sizeof *set->items);
    size_t i = 0;
    const json_t *item = NULL;
    json_array_foreach (digests, i, item) {
        struct cfs_revoked_digest *added = &set->items[set->count];
        const json_t *promoted_only = json_object_get(item, "promoted_only");
        if (cfs_digest_parse(cfs_member(item, "sha256"), &added->digest) < 0 ||
            !json_is_boolean(promoted_only))
            return cfs_fail(-EBADMSG, "revocation %zu of a list is malformed", i + 1);
        added->promoted_only = json_is_true(promoted_only);
        set->count++;
    }
    return 0;
}

/* Where a digest comes twice, the wider revocation holds. */
static void settle(struct cfs_digest_set *set)
{
    if (set->count == 0)
        return;
    qsort(set->items, set->count, sizeof *set->items, by_digest);
    size_t last = 0;
    for (size_t i = 1; i < set->count; i++) {
        if (by_digest(&set->items[last], &set->items[i]) == 0)
            set->items[last].promoted_only &= set->items[i].promoted_only;
        else
            set->items[++last] = set->items[i];
    }
    set->count = last + 1;
}

int cfs_digest_set_add(struct cfs_digest_set *set, const json_t *digests)
{
    CFS_TRY(append_digests(set, digests));
    settle(set);
    return 0;
}

int cfs_digest_set_of_rules(struct cfs_digest_set *set, const json_t *rules)
{
    size_t i = 0;
    const json_t *rule = NULL;
    json_array_foreach (json_object_get(rules, "rules"), i, rule)
        if (append_digests(set, json_object_get(rule, "digests")) < 0)
            return cfs_context(-EBADMSG, RULES_FILE " is damaged");
    settle(set);
    return 0;
}

bool cfs_digest_set_covers(const struct cfs_digest_set *set, const struct cfs_digest *digest,
                           enum cfs_origin origin)
{
    struct cfs_revoked_digest key = {.digest = *digest};
    const struct cfs_revoked_digest *found =
        set->count ? bsearch(&key, set->items, set->count, sizeof key, by_digest) : NULL;
    return found && (!found->promoted_only || origin == CFS_ORIGIN_PROMOTED);
}

json_t *cfs_digest_item(const char *sha256, bool promoted_only)
{
    return json_pack("{ss sb}", "sha256", sha256, "promoted_only", promoted_only);
}

json_t *cfs_digest_set_json(const struct cfs_digest_set *set)
{
    json_t *digests = json_array();
    for (size_t i = 0; i < set->count; i++)
        json_array_append_new(digests, cfs_digest_item(cfs_hex(&set->items[i].digest).text,
                                                       set->items[i].promoted_only));
    return digests;
}

void cfs_digest_set_clear(struct cfs_digest_set *set)
{
    free(set->items);
    *set = (struct cfs_digest_set){0};
}
