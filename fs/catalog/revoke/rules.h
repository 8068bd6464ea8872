/* revoked/rules.json: what was revoked, and on whose word.
 *
 * {"pending": BOOL, "rules": [{"kind", "name", "time", "digests": [{"sha256", "promoted_at"}]}]}
 * A rule may also have "purls", a list of selectors.
 * `pending` says that the lists that views follow may not have been derived from it yet. */
#ifndef CARRELFS_TRACE_RULES_H
#define CARRELFS_TRACE_RULES_H

#include "carrelfs/catalog/trace.h"

#define CFS_RULE_CONTENT "content"     /* its name is the digest */
#define CFS_RULE_PACKAGE "package"     /* its name is the selector */
#define CFS_RULE_PRINCIPAL "principal" /* the files promoted from it */
#define CFS_RULE_PUBLISHER "publisher" /* what came with a pulled base */

int cfs_rules_load(const struct cfs_store *store, json_t **out);
int cfs_rules_save(const struct cfs_store *store, json_t *rules, bool pending);
bool cfs_rules_pending(const json_t *rules);
/* Borrowed, or NULL. */
json_t *cfs_rules_find(const json_t *rules, const char *kind, const char *name);
/* Adds a rule, or changes its digests, and lends it. Takes over the reference to `digests`. */
json_t *cfs_rules_put(json_t *rules, const char *kind, const char *name, json_t *digests);
/* Adds a rule for each selector that has none. */
void cfs_rules_add_packages(json_t *rules, const struct cfs_strings *selectors);
bool cfs_rules_remove(json_t *rules, const char *kind, const char *name);

/* Adds a JSON array of selectors to a list, which stays sorted and has each once. NULL is an empty
 * array, and anything else is -EBADMSG. */
int cfs_selectors_add(struct cfs_strings *selectors, const json_t *purls);

/* Digests, each once. Valid when zeroed. */
struct cfs_digest_set {
    struct cfs_revoked_digest *items; /* sorted */
    size_t count;
};
/* Adds a JSON array of {"sha256", "promoted_at"}; -EBADMSG if it is anything else. */
int cfs_digest_set_add(struct cfs_digest_set *set, const json_t *digests);
bool cfs_digest_set_covers(const struct cfs_digest_set *set, const struct cfs_entry *entry);
json_t *cfs_digest_set_json(const struct cfs_digest_set *set);
void cfs_digest_set_clear(struct cfs_digest_set *set);
#define cfs_autodigests __attribute__((cleanup(cfs_digest_set_clear)))

/* Adds all that the rules revoke. `selectors` may be NULL. */
int cfs_rules_gather(const json_t *rules, struct cfs_digest_set *set,
                     struct cfs_strings *selectors);

json_t *cfs_digest_item(const char *sha256, int64_t promoted_at);

/* A string member of an object, or "". */
static inline const char *cfs_member(const json_t *object, const char *key)
{
    const char *text = cfs_json_text(object, key);
    return text ? text : "";
}

#endif
