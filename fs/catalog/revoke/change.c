/* Deriving the lists that views follow, and telling the views. */
#include "catalog/revoke/change.h"

#include "carrelfs/common/audit.h"
#include "carrelfs/common/revoked-purls.h"
#include "carrelfs/store/mount.h"
#include "catalog/revoke/advisories.h"

#include <stdlib.h>
#include <string.h>

int cfs_change_begin(struct cfs_change *change)
{
    change->lock = cfs_store_lock(change->store, CFS_LOCK_BUILD, true);
    CFS_TRY(change->lock);
    change->locked = true;
    return cfs_rules_load(change->store, &change->rules);
}

void cfs_change_end(struct cfs_change *change)
{
    cfs_package_index_free(cfs_steal(change->index));
    if (change->locked)
        cfs_closep(&change->lock);
}

void cfs_change_clear(struct cfs_change *change)
{
    cfs_change_end(change);
    json_decref(change->rules);
    cfs_digest_set_clear(&change->all);
    cfs_digest_set_clear(&change->added);
    cfs_strings_clear(&change->selectors);
    cfs_strings_clear(&change->purls);
    json_decref(change->files);
    free(change->error);
}

static void note(struct cfs_change *change, int rc)
{
    if (rc < 0 && change->rc == 0) {
        change->rc = rc;
        change->error = cfs_strdup(cfs_error());
    }
}

/* The index knows far fewer packages than a feed names, so each of those is looked up. */
static int find_revoked(struct cfs_change *change)
{
    cfs_autopurls struct cfs_purl_set revoked = {0};
    cfs_autostrings struct cfs_strings known = {0};
    if (!change->selectors.count)
        return 0;
    CFS_TRY(cfs_revoked_purls_read(change->store, &revoked));
    CFS_TRY(cfs_package_index_select(change->index, NULL, &known));
    cfs_strings_clear(&change->purls);
    for (size_t i = 0; i < known.count; i++)
        if (cfs_purl_set_covers(&revoked, known.items[i]))
            cfs_strings_add(&change->purls, known.items[i]);
    return 0;
}

/* A base that is still arriving may bring packages that the index did not know. */
static int derive_base(struct cfs_change *change, const struct cfs_base *base, bool arriving)
{
    if (!change->all.count && !change->selectors.count)
        return cfs_ranges_derive(change, base);
    bool opening = !change->index;
    if (opening)
        CFS_TRY(cfs_package_index_open(change->store, change->profiles, &change->index));
    int rc = cfs_package_index_add_base(change->index, base);
    if (rc == 0 && (opening || arriving))
        rc = find_revoked(change);
    if (rc < 0)
        cfs_package_index_free(cfs_steal(change->index));
    return rc < 0 ? rc : cfs_ranges_derive(change, base);
}

int cfs_change_derive_arriving(struct cfs_change *change, const struct cfs_base *base)
{
    return derive_base(change, base, true);
}

int cfs_change_derive(struct cfs_change *change, const struct cfs_digest *id)
{
    cfs_auto(cfs_base) base = NULL;
    int rc = cfs_base_open_to_hide(change->store, id, &base);
    if (rc == 0)
        rc = derive_base(change, base, false);
    return rc < 0 ? cfs_context(rc, "base %.12s", cfs_hex(id).text) : 0;
}

/* Gives how many of the bases are mounted. */
static size_t put_mounted_first(const struct cfs_store *store, struct cfs_digest *ids, size_t count)
{
    cfs_autostrings struct cfs_strings views = {0};
    (void)cfs_views_list(store, true, &views);
    size_t mounted = 0;
    for (size_t i = 0; i < views.count; i++) {
        struct cfs_view_info info;
        if (cfs_views_info(store, views.items[i], &info) < 0 || !info.mounted)
            continue;
        for (size_t j = mounted; j < count; j++) {
            if (cfs_digest_equal(&ids[j], &info.base)) {
                ids[j] = ids[mounted];
                ids[mounted++] = info.base;
                break;
            }
        }
    }
    return mounted;
}

/* Only haste: whatever fails here is done again, and reported, when the ranges are derived. */
static void hide_files(const struct cfs_change *change, const struct cfs_digest *ids, size_t count,
                       bool groups)
{
    for (size_t i = 0; i < count; i++) {
        cfs_auto(cfs_base) base = NULL;
        if (cfs_base_open_to_hide(change->store, &ids[i], &base) == 0)
            (void)cfs_ranges_add_files(change->store, change->profiles, base, &change->added,
                                       groups);
    }
    (void)cfs_mount_reload_all_revocations(change->store);
}

/* Each step takes longer than the last. The two lists stop new reads and downloads; the files' own
 * ranges drop what the kernel has cached; their groups need one tool's folder read; whole
 * packages need every folder; and bases that nobody has mounted can wait. */
static int derive_all(struct cfs_change *change)
{
    const struct cfs_store *store = change->store;
    CFS_TRY(cfs_revoked_save_digests(store, change->all.items, change->all.count));
    CFS_TRY(cfs_revoked_purls_save(store, &change->selectors));
    cfs_autofree struct cfs_digest *ids = NULL;
    size_t count = 0;
    CFS_TRY(cfs_base_list(store, &ids, &count));
    size_t mounted = put_mounted_first(store, ids, count);
    if (mounted && change->added.count) {
        (void)cfs_mount_reload_all_revocations(store);
        hide_files(change, ids, mounted, false);
        hide_files(change, ids, mounted, true);
    }
    for (size_t i = 0; i < count; i++) {
        if (i > 0 && i == mounted)
            (void)cfs_mount_reload_all_revocations(store);
        note(change, cfs_change_derive(change, &ids[i]));
    }
    return cfs_mount_reload_all_revocations(store);
}

int cfs_change_read(struct cfs_change *change)
{
    CFS_TRY(cfs_rules_gather(change->rules, &change->all, &change->selectors));
    CFS_TRY(cfs_advisories_selectors(change->store, &change->selectors));
    return 0;
}

int cfs_change_apply(struct cfs_change *change, const char *action, json_t *details)
{
    json_auto_t *owned = details;
    CFS_TRY(cfs_change_read(change));
    CFS_TRY(cfs_rules_save(change->store, change->rules, true));
    note(change, derive_all(change));
    if (action)
        note(change, cfs_audit_operator(change->store, action, cfs_steal(owned)));
    if (change->rc < 0)
        return cfs_fail(change->rc,
                        "%s; the change is on record but not complete: mend that, and "
                        "run the command again",
                        change->error);
    return cfs_rules_save(change->store, change->rules, false);
}
