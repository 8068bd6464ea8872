/* What fsck asks: whether the lists that views follow say what the rules do, and whether a whole
 * log is gone. */
#include "carrelfs/catalog/package-index.h"
#include "carrelfs/common/audit.h"
#include "carrelfs/common/revoked-purls.h"
#include "carrelfs/store/view-admin.h"
#include "catalog/revoke/advisories.h"
#include "catalog/revoke/rules.h"
#include "catalog/trace/history.h"

#include <string.h>
#include <sys/stat.h>

struct coverage {
    const struct cfs_digest_set *wanted;
    const struct cfs_purl_set *purls;
    const struct cfs_revoked *strict, *widened;
    bool lacking;
};

static int note_lack(void *context, const char *path, const struct cfs_entry *entry)
{
    struct coverage *coverage = context;
    /* A file in pnpm's files/ may have come to be another package's too, and then it stays. */
    bool in_package = S_ISREG(entry->mode) && entry->purl && !strstr(path, "/files/") &&
                      cfs_purl_set_covers(coverage->purls, entry->purl);
    coverage->lacking |= (in_package || cfs_digest_set_covers(coverage->wanted, entry)) &&
                         !(cfs_revoked_number(coverage->strict, entry->number) &&
                           cfs_revoked_number(coverage->widened, entry->number));
    return 0;
}

/* The digests alone would hide a revoked file and leave the rest of its package. A base or a list
 * that cannot be read is for other checks to report. */
static bool lacks_ranges(const struct cfs_store *store, const struct cfs_digest *id,
                         const struct cfs_digest_set *wanted, const struct cfs_purl_set *purls)
{
    cfs_auto(cfs_base) base = NULL;
    cfs_auto(cfs_revoked) strict = NULL;
    cfs_auto(cfs_revoked) widened = NULL;
    if (cfs_base_open(store, id, &base) < 0 ||
        cfs_revoked_load_ranges(store, id, CFS_HIDE_REVOKED, &strict) < 0 ||
        cfs_revoked_load_ranges(store, id, CFS_HIDE_EMPTIED, &widened) < 0)
        return false;
    struct coverage coverage = {wanted, purls, strict, widened};
    (void)cfs_base_walk(store, base, note_lack, &coverage);
    return coverage.lacking;
}

static int check_ranges(const struct cfs_store *store, const struct cfs_digest_set *wanted)
{
    cfs_autopurls struct cfs_purl_set purls = {0};
    CFS_TRY(cfs_revoked_purls_read(store, &purls));
    cfs_autofree struct cfs_digest *ids = NULL;
    size_t count = 0;
    CFS_TRY(cfs_base_list(store, &ids, &count));
    for (size_t i = 0; (wanted->count || !cfs_purl_set_is_empty(&purls)) && i < count; i++)
        if (lacks_ranges(store, &ids[i], wanted, &purls))
            return cfs_fail(-EBADMSG,
                            "a list of the revoked entries of base %.12s is missing or out of date",
                            cfs_hex(&ids[i]).text);
    return 0;
}

static int compare(const struct cfs_store *store)
{
    json_auto_t *rules = NULL;
    cfs_autodigests struct cfs_digest_set wanted = {0};
    cfs_autostrings struct cfs_strings selectors = {0}, barred = {0};
    cfs_auto(cfs_revoked) listed = NULL;
    CFS_TRY(cfs_rules_load(store, &rules));
    CFS_TRY(cfs_rules_gather(rules, &wanted, &selectors));
    CFS_TRY(cfs_revoked_load(store, &(struct cfs_digest){0}, &listed));
    if (cfs_rules_pending(rules))
        return cfs_fail(-EBADMSG, "the last revocation or undo has not finished");
    CFS_TRY(cfs_advisories_selectors(store, &selectors));
    CFS_TRY(cfs_revoked_purls_load(store, &barred));
    json_auto_t *by_rules = cfs_strings_json(&selectors), *by_list = cfs_strings_json(&barred);
    if (!json_equal(by_rules, by_list))
        return cfs_fail(-EBADMSG, "revoked/purls and revoked/rules.json disagree");
    bool same = listed->digest_count == wanted.count;
    for (size_t i = 0; same && i < wanted.count; i++)
        same = cfs_digest_equal(&listed->digests[i].digest, &wanted.items[i].digest) &&
               listed->digests[i].promoted_at == wanted.items[i].promoted_at;
    return same ? check_ranges(store, &wanted)
                : cfs_fail(-EBADMSG, "revoked/digests and revoked/rules.json disagree");
}

int cfs_revoke_check(const struct cfs_store *store)
{
    if (compare(store) == 0)
        return 0;
    /* A revocation may be under way. */
    cfs_autoclose int lock = cfs_store_lock(store, CFS_LOCK_BUILD, true);
    return lock < 0 ? lock : compare(store);
}

/* A view's anchor goes with it, so its reset or removal says in the operator's log what it did.
 * So does gc when it removes a log. */
static int note_view_change(void *begun, const struct cfs_audit_event *event)
{
    json_auto_t *entry = json_loads(event->path, 0, NULL);
    if (cfs_has_prefix(cfs_member(entry, "action"), "view "))
        json_object_set(begun, cfs_member(json_object_get(entry, "details"), "principal"),
                        json_object_get(entry, "logged"));
    size_t i = 0;
    const json_t *name = NULL;
    if (strcmp(cfs_member(entry, "action"), CFS_ACTION_LOGS_EXPIRED) == 0)
        json_array_foreach (json_object_get(json_object_get(entry, "details"), "principals"), i,
                            name)
            json_object_del(begun, json_string_value(name));
    return 0;
}

int cfs_trace_check_logs(const struct cfs_store *store,
                         void (*problem)(void *context, const char *message), void *context)
{
    json_auto_t *begun = json_object();
    struct cfs_audit_reading reading = {.visit = note_view_change, .context = begun};
    struct cfs_audit_summary summary;
    CFS_TRY(cfs_audit_read(store, CFS_OPERATOR, &reading, &summary));
    cfs_autostrings struct cfs_strings views = {0};
    CFS_TRY(cfs_views_list(store, false, &views));
    for (size_t i = 0; i < views.count; i++) {
        cfs_autofree char *anchor =
            cfs_format(CFS_DIR_VIEWS "/%s/" CFS_VIEW_STATE "/" CFS_AUDIT_ANCHOR, views.items[i]);
        struct stat file;
        if (fstatat(store->fd, anchor, &file, 0) == 0)
            json_object_set_new(begun, views.items[i], json_true());
    }
    const char *principal = NULL;
    const json_t *logged = NULL;
    json_object_foreach (begun, principal, logged) {
        if (!json_is_true(logged) || cfs_audit_has_files(store, principal))
            continue;
        cfs_autofree char *line = cfs_format("audit/%s: the whole log is missing", principal);
        problem(context, line);
    }
    return 0;
}
