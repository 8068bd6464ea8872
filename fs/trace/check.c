/* Whether the lists that views follow say what the rules do. */
#include "trace/rules.h"

static int compare(const struct cfs_store *store)
{
    json_auto_t *rules = NULL;
    cfs_autodigests struct cfs_digest_set wanted = {0};
    cfs_auto(cfs_revoked) listed = NULL;
    CFS_TRY(cfs_rules_load(store, &rules));
    CFS_TRY(cfs_digest_set_of_rules(&wanted, rules));
    CFS_TRY(cfs_revoked_load(store, &(struct cfs_digest){0}, &listed));
    if (cfs_rules_pending(rules))
        return cfs_fail(-EBADMSG, "the last revocation or undo has not finished");
    bool same = listed->digest_count == wanted.count;
    for (size_t i = 0; same && i < wanted.count; i++)
        same = cfs_digest_equal(&listed->digests[i].digest, &wanted.items[i].digest) &&
               listed->digests[i].promoted_at == wanted.items[i].promoted_at;
    return same ? 0 : cfs_fail(-EBADMSG, "revoked/digests and revoked/rules.json disagree");
}

int cfs_revoke_check(const struct cfs_store *store)
{
    if (compare(store) == 0)
        return 0;
    /* A revocation may be under way. */
    cfs_autoclose int lock = cfs_store_lock(store, CFS_LOCK_BUILD, true);
    return lock < 0 ? lock : compare(store);
}
