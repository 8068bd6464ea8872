/* Checking bases: every directory object, file and signature, going on past damage. */
#include "upkeep/internal.h"

#include "carrelfs/catalog/trace.h"

#define LISTED_MAX 20 /* problems that are spelled out for one base */

struct base_check {
    struct fsck *fsck;
    const struct cfs_base *base;
    struct cfs_reader *reader;
    struct cfs_revoked *hidden; /* as damaged */
    struct cfs_signer good_signer;
    struct cfs_buf path;
    struct fsck_base *found;
    uint64_t faults, problems;
};

static void base_check_clear(struct base_check *check)
{
    cfs_reader_free(check->reader);
    cfs_revoked_free(check->hidden);
    cfs_buf_clear(&check->path);
}

static void fault(struct base_check *check, const struct cfs_entry *entry, const char *what)
{
    check->faults++;
    cfs_buf_add(&check->found->numbers, &entry->number, sizeof entry->number);
    if (entry->number ? cfs_revoked_number(check->hidden, entry->number)
                      : cfs_revoked_all(check->hidden, check->base))
        return;
    check->found->stale = true;
    cfs_autofree char *path = cfs_escape(entry->number ? (const char *)check->path.data : "/");
    if (check->problems++ < LISTED_MAX)
        cfs_strings_addf(check->fsck->problems, "base %.12s: %s: %s",
                         cfs_hex(&check->base->id).text, path, what);
}

/* Gives 0, having recorded it, if `rc` is damage. */
static int unreadable(struct base_check *check, const struct cfs_entry *entry, int rc)
{
    if (rc != -EIO)
        return rc;
    cfs_table_add(&check->fsck->objects, &entry->content);
    fault(check, entry, "its content is damaged or missing");
    return 0;
}

/* The manifest vouches for the signer's issuer, which this store need not know. */
static bool provenance_holds(struct base_check *check, const struct cfs_entry *entry)
{
    if (memcmp(&check->good_signer, entry->signer, sizeof *entry->signer) != 0) {
        struct cfs_pubkey issuer = entry->signer->issuer;
        if (!cfs_signer_check(entry->signer, CFS_OPERATOR, &(struct cfs_keyring){&issuer, 1}))
            return false;
        check->good_signer = *entry->signer;
    }
    struct cfs_statement statement = cfs_entry_statement(entry);
    return cfs_statement_check(&statement, &entry->signer->key, entry->signature);
}

static int check_file(struct base_check *check, const struct cfs_entry *entry)
{
    int rc = cfs_reader_check(check->reader, &entry->content);
    if (rc == 0 && !provenance_holds(check, entry))
        fault(check, entry, "its signature does not hold");
    return unreadable(check, entry, rc);
}

static int check_directory(struct base_check *check, const struct cfs_entry *self, unsigned depth)
{
    if (!self->children || cfs_table_find(&check->fsck->sound_trees, &self->content))
        return 0;
    if (depth >= CFS_DEPTH_MAX) {
        fault(check, self, "it is too deep");
        return 0;
    }
    struct cfs_directory dir;
    cfs_autofree void *data = NULL;
    int rc = cfs_directory_load(check->reader, self, &dir, &data);
    if (rc < 0)
        return unreadable(check, self, rc);
    uint64_t faults = check->faults;
    size_t parent = check->path.size;
    for (uint32_t i = 0; i < dir.count; i++) {
        struct cfs_entry entry;
        cfs_directory_entry(&dir, i, &entry);
        cfs_progress_report(check->fsck->options->progress, "checking a base", entry.number,
                            check->base->root.span);
        check->path.size = parent;
        cfs_buf_printf(&check->path, "%s%s", parent ? "/" : "", entry.name);
        CFS_TRY(S_ISREG(entry.mode) ? check_file(check, &entry)
                                    : check_directory(check, &entry, depth + 1));
    }
    if (check->faults == faults)
        cfs_table_add(&check->fsck->sound_trees, &self->content);
    return 0;
}

int fsck_check_base(struct fsck *fsck, const struct cfs_base *base)
{
    __attribute__((cleanup(base_check_clear))) struct base_check check = {
        .fsck = fsck, .base = base, .found = cfs_table_add(&fsck->bases, &base->id)};
    check.found->numbers.size = 0;
    check.found->stale = false;
    CFS_TRY(cfs_reader_new(fsck->store, -1, &check.reader));
    int rc = cfs_revoked_load_ranges(fsck->store, &base->id, CFS_HIDE_DAMAGED, &check.hidden);
    if (rc < 0) {
        CFS_TRY(fsck_judge(fsck, rc));
        check.hidden = cfs_alloc(sizeof *check.hidden);
    }
    CFS_TRY(check_directory(&check, &base->root, 0));
    struct cfs_hex id = cfs_hex(&base->id);
    if (check.problems > LISTED_MAX)
        cfs_strings_addf(fsck->problems, "base %.12s: %ju more entries are damaged", id.text,
                         (uintmax_t)(check.problems - LISTED_MAX));
    cfs_autofree char *note = cfs_format("base %.12s hides entries that were damaged", id.text);
    if (check.hidden->range_count && !cfs_strings_has(&fsck->report->notes, note))
        cfs_strings_add(&fsck->report->notes, note);
    check.found->stale |= rc < 0 || check.hidden->range_count;
    return 0;
}

static void check_packs_present(struct fsck *fsck, const struct cfs_base *base)
{
    for (size_t i = 0; i < base->pack_count; i++) {
        const struct cfs_digest *id = &base->packs[i].id;
        struct cfs_pack_info *bad = cfs_table_find(&fsck->packs, id);
        struct cfs_name pack = cfs_name_of(CFS_DIR_PACKS "/", id);
        if (!bad && faccessat(fsck->store->fd, pack.text, F_OK, 0) < 0) {
            bad = cfs_table_add(&fsck->packs, id);
            if (!cfs_pack_is_set_aside(fsck->store, id))
                cfs_strings_addf(fsck->problems, "%s is missing", pack.text);
        }
        if (bad)
            bad->size = base->packs[i].size;
    }
}

static int judge_revocations(struct fsck *fsck, int rc)
{
    fsck->revocations_wrong |= rc < 0;
    return fsck_judge(fsck, rc);
}

static int check_listed(struct fsck *fsck, const struct cfs_digest *id)
{
    cfs_auto(cfs_base) base = NULL;
    int rc = cfs_base_open(fsck->store, id, &base);
    if (rc == -ENOENT) /* base rm came first */
        return 0;
    fsck->base_refused |= rc < 0;
    CFS_TRY(rc);
    static const enum cfs_hide_reason reasons[] = {CFS_HIDE_REVOKED, CFS_HIDE_EMPTIED};
    for (size_t i = 0; i < CFS_COUNT(reasons); i++) {
        cfs_auto(cfs_revoked) revoked = NULL;
        rc = cfs_revoked_load_ranges(fsck->store, id, reasons[i], &revoked);
        CFS_TRY(judge_revocations(fsck, rc));
    }
    check_packs_present(fsck, base);
    return fsck_check_base(fsck, base);
}

static int check_name(const struct cfs_store *store, const char *name)
{
    cfs_autoclose int lock = cfs_store_lock(store, CFS_LOCK_BASES, false);
    CFS_TRY(lock);
    struct cfs_digest id;
    CFS_TRY(cfs_base_name_read(store, name, &id));
    if (cfs_digest_is_zero(&id) ||
        faccessat(store->fd, cfs_name_of(CFS_DIR_BASES "/", &id).text, F_OK, 0) == 0)
        return 0;
    return cfs_fail(-ENOENT,
                    "the %s base, %s, is missing; choose another with carrelfs base use --base %s",
                    name, cfs_hex(&id).text, name);
}

int fsck_check_bases(struct fsck *fsck)
{
    CFS_TRY(judge_revocations(fsck, cfs_revoke_check(fsck->store)));
    cfs_autostrings struct cfs_strings names = {0};
    CFS_TRY(cfs_base_names_list(fsck->store, &names));
    for (size_t i = 0; i < names.count; i++)
        CFS_TRY(fsck_judge(fsck, check_name(fsck->store, names.items[i])));
    cfs_autofree struct cfs_digest *ids = NULL;
    size_t count = 0;
    CFS_TRY(cfs_base_list(fsck->store, &ids, &count));
    fsck->report->bases = count;
    for (size_t i = 0; i < count; i++)
        CFS_TRY(fsck_judge(fsck, check_listed(fsck, &ids[i])));
    return 0;
}
