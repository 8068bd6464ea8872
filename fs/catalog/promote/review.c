/* Choosing the files of a promotion, and writing the list of them that the operator approves. */
#include "catalog/promote/review.h"
#include "carrelfs/common/audit.h"
#include "carrelfs/store/mount.h"
#include "carrelfs/store/snapshot.h"
#include "catalog/trace/history.h"

#include <stdlib.h>
#include <string.h>

#define SHOWN_MAX 400 /* of a path, so that a message has room for the reason */

static int refuse(const char *path, const char *why)
{
    cfs_autofree char *shown = cfs_escape(path);
    return cfs_fail(-EINVAL, "cannot promote %.*s%s: %s", SHOWN_MAX, shown,
                    strlen(shown) > SHOWN_MAX ? "..." : "", why);
}

/* C0, DEL, and C1 as UTF-8 spells it. */
static bool has_control(const char *path)
{
    for (const uint8_t *at = (const uint8_t *)path; *at; at++)
        if (*at < 0x20 || *at == 0x7f || (*at == 0xc2 && at[1] >= 0x80 && at[1] <= 0x9f))
            return true;
    return false;
}

/* For a file that is not sealed, as after a crash. */
static int hash_file(struct cfs_snapshot *view, struct cfs_promote_file *file)
{
    cfs_autoclose int fd = cfs_snapshot_export(view, file->node);
    CFS_TRY(fd);
    int64_t size = cfs_sha256_file(fd, UINT64_MAX, &file->digest);
    file->size = (uint64_t)size;
    return size < 0 ? cfs_fail_errno("cannot read a copy of a file to promote") : 0;
}

static int add_file(struct cfs_promotion *promotion, const char *path,
                    const struct cfs_view_file *found)
{
    if (has_control(path))
        return refuse(path, "its name has a control character");
    /* A reader's log would have only its start, and no trace would find that reader. */
    if (strlen(path) > CFS_AUDIT_PATH_MAX)
        return refuse(path, "its path is too long to be traced");
    if (S_ISLNK(found->attributes.st_mode))
        return refuse(path, "it is a symlink");
    if (!S_ISREG(found->attributes.st_mode))
        return refuse(path, "it is not a regular file");
    int rc = cfs_profiles_check_path(promotion->profiles, path);
    if (rc < 0)
        return cfs_context(rc, "cannot promote");

    if ((promotion->count & (promotion->count - 1)) == 0)
        promotion->files =
            cfs_resize(promotion->files, 2 * promotion->count + 1, sizeof *promotion->files);
    struct cfs_promote_file *file = &promotion->files[promotion->count++];
    *file = (struct cfs_promote_file){
        .path = cfs_strdup(path),
        .digest = found->content.digest,
        .size = found->content.size,
        .node = found->attributes.st_ino,
        .changed =
            found->attributes.st_ctim.tv_sec * CFS_SECOND + found->attributes.st_ctim.tv_nsec,
        .executable = (found->attributes.st_mode & (S_IXUSR | S_IXGRP | S_IXOTH)) != 0,
    };
    return found->stored && !cfs_digest_is_zero(&file->digest) ? 0
                                                               : hash_file(promotion->view, file);
}

static int add_from_folder(void *context, const char *path, const struct cfs_view_file *found)
{
    struct cfs_promotion *promotion = context;
    if (S_ISDIR(found->attributes.st_mode))
        return 0;
    if (cfs_profiles_leave_out(promotion->profiles, path)) {
        promotion->left_out++;
        return 0;
    }
    return add_file(promotion, path, found);
}

/* One spelling for each path, or the path rules and the approval list could be read two ways. */
static int normalise(const char *typed, struct cfs_buf *out)
{
    if (typed[0] == '/' || typed[0] == '\0')
        return refuse(typed, "give a path relative to the root of the view");
    return cfs_path_normalise(typed, out) < 0 ? refuse(typed, "give the path without \"..\"") : 0;
}

static int add_typed(struct cfs_promotion *promotion, const char *typed)
{
    cfs_autobuf struct cfs_buf normal = {0};
    CFS_TRY(normalise(typed, &normal));
    const char *path = (const char *)normal.data;
    struct cfs_view_file found;
    CFS_TRY(cfs_snapshot_resolve(promotion->view, path, &found));
    if (!S_ISDIR(found.attributes.st_mode))
        return add_file(promotion, path, &found);
    size_t before = promotion->count;
    CFS_TRY(cfs_snapshot_walk(promotion->view, path, true, add_from_folder, promotion));
    return promotion->count > before ? 0
                                     : refuse(typed, "the view has written no file there that a "
                                                     "base may hold");
}

static int by_path(const void *a, const void *b)
{
    return strcmp(((const struct cfs_promote_file *)a)->path,
                  ((const struct cfs_promote_file *)b)->path);
}

static void write_manifest(struct cfs_promotion *promotion)
{
    qsort(promotion->files, promotion->count, sizeof *promotion->files, by_path);
    size_t kept = 0;
    for (size_t i = 0; i < promotion->count; i++) {
        struct cfs_promote_file file = promotion->files[i];
        if (kept > 0 && by_path(&promotion->files[kept - 1], &file) == 0) {
            free(file.path);
            continue;
        }
        promotion->files[kept++] = file;
        cfs_autofree char *shown = cfs_escape(file.path);
        cfs_buf_printf(&promotion->manifest, "%s %c %s\n", cfs_hex(&file.digest).text,
                       file.executable ? 'x' : '-', shown);
    }
    promotion->count = kept;
    promotion->approval = cfs_sha256(promotion->manifest.data, promotion->manifest.size);
}

static char *entry_key(const char *sha256, const char *shown_path)
{
    return cfs_format("%s %s", sha256, shown_path);
}

/* Makes a key of `entries` for each file that was promoted from a principal who is revoked. */
static int add_revoked_entries(const struct cfs_store *store, const json_t *rules, json_t *entries)
{
    json_auto_t *warnings = json_array(), *promotions = NULL;
    CFS_TRY(cfs_history_load(store, warnings, &promotions));
    size_t i = 0, j = 0;
    const json_t *promotion = NULL, *file = NULL;
    json_array_foreach (promotions, i, promotion) {
        if (!cfs_rules_find(rules, CFS_RULE_PRINCIPAL, cfs_member(promotion, "principal")))
            continue;
        json_array_foreach (json_object_get(promotion, "files"), j, file) {
            cfs_autofree char *key =
                entry_key(cfs_member(file, "sha256"), cfs_member(file, "path"));
            json_object_set_new(entries, key, json_true());
        }
    }
    return 0;
}

static int check_rules(const struct cfs_promotion *promotion)
{
    json_auto_t *rules = NULL, *entries = json_object();
    cfs_autodigests struct cfs_digest_set revoked = {0};
    CFS_TRY(cfs_rules_load(promotion->store, &rules));
    if (cfs_rules_find(rules, CFS_RULE_PRINCIPAL, promotion->principal))
        return cfs_fail(-EKEYREVOKED, "cannot promote from %s: it is revoked; see `revoke --list`",
                        promotion->principal);
    CFS_TRY(cfs_rules_gather(rules, &revoked, NULL));
    if (revoked.count == 0)
        return 0;
    CFS_TRY(add_revoked_entries(promotion->store, rules, entries));
    for (size_t i = 0; i < promotion->count; i++) {
        const struct cfs_promote_file *file = &promotion->files[i];
        cfs_autofree char *shown = cfs_escape(file->path);
        cfs_autofree char *key = entry_key(cfs_hex(&file->digest).text, shown);
        if (json_object_get(entries, key) ||
            cfs_revoked_digests_cover(revoked.items, revoked.count, &file->digest, CFS_ORIGIN_SELF,
                                      0)) {
            (void)refuse(file->path, "its content is revoked; see `revoke --list`");
            return -EKEYREVOKED;
        }
    }
    return 0;
}

/* Gives 1 if the base shows an entry at `path`, and 0 if not. */
static int find_shown(struct cfs_tree *tree, const struct cfs_revoked *revoked, const char *path,
                      struct cfs_entry *out)
{
    int rc = cfs_tree_resolve(tree, path, out);
    if (rc == -ENOENT || rc == -ENOTDIR)
        return 0;
    return rc < 0 ? rc : !cfs_revoked_entry(revoked, out);
}

static int check_folders(struct cfs_tree *tree, const struct cfs_revoked *revoked, const char *path,
                         json_t *folders)
{
    for (const char *slash = strchr(path, '/'); slash; slash = strchr(slash + 1, '/')) {
        cfs_autofree char *folder = cfs_memdup(path, (size_t)(slash - path));
        struct cfs_entry entry;
        int shown = find_shown(tree, revoked, folder, &entry);
        CFS_TRY(shown);
        if (shown && !S_ISDIR(entry.mode))
            return refuse(path, "one of its folders is not a folder in the current base");
        if (!shown && folders)
            json_object_set_new_nocheck(folders, folder, json_true());
    }
    return 0;
}

int cfs_promotion_compare(struct cfs_promotion *promotion, const struct cfs_base *base,
                          json_t *folders)
{
    CFS_TRY(check_rules(promotion));
    cfs_auto(cfs_revoked) revoked = NULL;
    cfs_auto(cfs_reader) reader = NULL;
    CFS_TRY(cfs_revoked_load(promotion->store, &base->id, &revoked));
    CFS_TRY(cfs_reader_new(promotion->store, -1, &reader));
    cfs_auto(cfs_tree) tree = cfs_tree_new(base, reader);
    for (size_t i = 0; i < promotion->count; i++) {
        struct cfs_promote_file *file = &promotion->files[i];
        CFS_TRY(check_folders(tree, revoked, file->path, folders));
        struct cfs_entry entry;
        int shown = find_shown(tree, revoked, file->path, &entry);
        CFS_TRY(shown);
        if (shown && S_ISDIR(entry.mode))
            return refuse(file->path, "it is a folder in the current base");
        if (!shown)
            file->effect = CFS_PROMOTE_ADDS;
        else if (S_ISREG(entry.mode) && cfs_digest_equal(&entry.content.digest, &file->digest) &&
                 ((entry.mode & S_IXUSR) != 0) == file->executable)
            file->effect = CFS_PROMOTE_UNCHANGED;
        else
            file->effect = CFS_PROMOTE_REPLACES;
    }
    return 0;
}

int cfs_promotion_review(const struct cfs_store *store, const struct cfs_profiles *profiles,
                         const char *principal, char *const *paths, size_t count,
                         struct cfs_promotion **out)
{
    CFS_TRY(cfs_principal_check(principal));
    if (count == 0)
        return cfs_fail(-EINVAL, "there is no path to promote");
    cfs_auto(cfs_promotion) promotion = cfs_alloc(sizeof *promotion);
    *promotion = (struct cfs_promotion){store, profiles, principal};
    CFS_TRY(cfs_mount_flush(store, principal));
    CFS_TRY(cfs_snapshot_open(store, principal, &promotion->view));
    for (size_t i = 0; i < count; i++)
        CFS_TRY(add_typed(promotion, paths[i]));
    write_manifest(promotion);

    struct cfs_digest current;
    cfs_auto(cfs_base) base = NULL;
    CFS_TRY(cfs_base_current(store, &current));
    CFS_TRY(cfs_base_open(store, &current, &base));
    CFS_TRY(cfs_promotion_compare(promotion, base, NULL));
    *out = cfs_steal(promotion);
    return 0;
}

void cfs_promotion_free(struct cfs_promotion *promotion)
{
    if (!promotion)
        return;
    for (size_t i = 0; i < promotion->count; i++)
        free(promotion->files[i].path);
    free(promotion->files);
    cfs_buf_clear(&promotion->manifest);
    cfs_snapshot_autop(&promotion->view);
    free(promotion);
}
