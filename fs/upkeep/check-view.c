/* Checking a view: its records, and that each of its stored files can be read. */
#include "carrelfs/store/snapshot.h"
#include "upkeep/internal.h"

#include <stdio.h>

struct view_check {
    struct fsck *fsck;
    const char *name;
    int refs_fd;
    struct cfs_reader *reader;
    struct cfs_table suspects; /* of struct cfs_content */
    bool confirming;
    bool seal_broken;
};

static void view_check_clear(struct view_check *check)
{
    cfs_reader_free(check->reader);
    cfs_closep(&check->refs_fd);
    cfs_table_clear(&check->suspects);
}

static void view_problem(void *context, const char *message)
{
    struct view_check *check = context;
    check->seal_broken |= cfs_has_suffix(message, CFS_SEAL_BROKEN);
    cfs_strings_addf(check->fsck->problems, "view %s: %s", check->name, message);
}

/* A blob that was checked under another name need not be read again. */
static bool known_sound(const struct view_check *check, const struct cfs_content *content)
{
    struct stat ref, blob;
    return fstatat(check->refs_fd, cfs_hex(&content->digest).text, &ref, AT_SYMLINK_NOFOLLOW) ==
               0 &&
           cfs_table_find(&check->fsck->sound_inodes, &(uint64_t){ref.st_ino}) &&
           fstatat(check->fsck->store->fd, cfs_blob_name(&content->digest).text, &blob, 0) == 0 &&
           blob.st_ino == ref.st_ino;
}

static int check_file(void *context, const char *path, const struct cfs_view_file *file)
{
    struct view_check *check = context;
    const struct cfs_content *content = &file->content;
    if (!file->stored || !content->size || !cfs_digest_is_zero(&content->pack) ||
        (check->confirming ? !cfs_table_find(&check->suspects, content)
                           : known_sound(check, content)))
        return 0;
    int rc = cfs_reader_check(check->reader, content);
    if (rc != -EIO)
        return rc;
    if (!check->confirming) {
        cfs_table_add(&check->suspects, content);
        return 0;
    }
    struct fsck_ref ref;
    memset(&ref, 0, sizeof ref);
    ref.content = *content;
    (void)snprintf(ref.view, sizeof ref.view, "%s", check->name);
    cfs_table_add(&check->fsck->refs, &ref);
    cfs_autofree char *shown = cfs_escape(path);
    cfs_strings_addf(check->fsck->problems, "view %s: %s: its content, %s, is damaged or missing",
                     check->name, shown, cfs_hex(&content->digest).text);
    return 0;
}

static int check_snapshot(struct view_check *check)
{
    const struct cfs_store *store = check->fsck->store;
    cfs_reader_free(cfs_steal(check->reader));
    cfs_closep(&check->refs_fd);
    check->refs_fd = upkeep_open_refs(store, check->name);
    CFS_TRY(check->refs_fd);
    CFS_TRY(cfs_reader_new(store, check->refs_fd, &check->reader));
    /* Under this lock the keeper drops no reference, so all that the snapshot names is there. */
    cfs_autoclose int lock = check->confirming ? cfs_refs_lock(check->refs_fd) : -1;
    if (check->confirming)
        CFS_TRY(lock);
    cfs_auto(cfs_snapshot) view = NULL;
    CFS_TRY(cfs_snapshot_open(store, check->name, &view));
    if (!check->confirming)
        CFS_TRY(cfs_snapshot_check(view, view_problem, check));
    return cfs_snapshot_walk(view, "", true, check_file, check);
}

int fsck_check_view(struct fsck *fsck, const char *name)
{
    __attribute__((cleanup(view_check_clear))) struct view_check check = {
        .fsck = fsck, .name = name, .refs_fd = -1, .suspects = CFS_SET_OF(struct cfs_content)};
    int rc = check_snapshot(&check);
    if (rc < 0) /* it may have been reset or rebased just then */
        rc = check_snapshot(&check);
    /* These are repaired here, so that this pass also finds what the view then lacks. */
    if (rc == CFS_JOURNAL_DAMAGED && fsck->repairing) {
        view_problem(&check, cfs_error());
        rc = fsck_keep_journal(fsck, name);
        rc = rc < 0 ? rc : check_snapshot(&check);
    }
    if (rc == 0 && check.seal_broken && fsck->repairing) {
        rc = cfs_views_drop_lost(fsck->store, name);
        if (rc == 0)
            cfs_strings_addf(&fsck->report->repairs,
                             "view %s: removed the files that changed after they were sealed",
                             name);
    }
    /* A mounted view may just have deleted the file. */
    check.confirming = true;
    if (rc == 0 && check.suspects.rows)
        rc = check_snapshot(&check);
    if (rc == 0 || faccessat(fsck->store->fd, cfs_view_path(name, NULL).text, F_OK, 0) < 0)
        return 0;
    return fsck_judge(fsck, cfs_context(rc, "view %s", name));
}
