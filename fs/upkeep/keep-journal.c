/* Repairing a view whose journal is damaged. What follows the damage cannot be applied without it,
 * but may hold the only copy of some files, so the operator gets to keep it. */
#include "upkeep/internal.h"

#include <sys/sendfile.h>

static int copy_file(int from_dir, int to_dir, const char *name)
{
    cfs_autoclose int from = openat(from_dir, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    cfs_autoclose int to = openat(to_dir, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    struct stat file;
    ssize_t count = from < 0 || to < 0 || fstat(from, &file) < 0 ? -1 : 1;
    for (off_t at = 0; count > 0 && at < file.st_size;)
        count = sendfile(to, from, &at, (size_t)(file.st_size - at));
    return count < 0 || fsync(to) < 0 ? cfs_fail_errno("cannot keep a copy of %s", name) : 0;
}

int fsck_keep_journal(struct fsck *fsck, const char *view)
{
    const struct cfs_store *store = fsck->store;
    cfs_autoclose int lock = cfs_views_lock(store, view, false);
    CFS_TRY(lock);
    cfs_autoclose int folder = cfs_views_folder(store, view);
    cfs_autoclose int state = folder < 0 ? folder : cfs_open_dir(folder, CFS_VIEW_STATE);
    CFS_TRY(state);
    cfs_autoclose int damaged = cfs_make_dir(store->fd, CFS_DIR_DAMAGED);
    CFS_TRY(damaged);
    cfs_autofree char *name = cfs_format("journal-%s%s", view, cfs_random_name("-").text);
    cfs_autoclose int kept = cfs_make_dir(damaged, name);
    CFS_TRY(kept);
    CFS_TRY(copy_file(state, kept, CFS_STATE_JOURNAL_0));
    CFS_TRY(copy_file(state, kept, CFS_STATE_JOURNAL_1));
    /* Without its note of what was synced, the view takes the damage for a torn end. */
    if (fsync(kept) < 0 || fsync(damaged) < 0 || fsync(store->fd) < 0 ||
        unlinkat(state, CFS_STATE_SYNCED, 0) < 0 || fsync(state) < 0)
        return cfs_fail_errno("cannot set the journal aside");
    cfs_strings_addf(
        &fsck->report->repairs,
        "view %s: went back to before the damage in its journal, which is kept in " CFS_DIR_DAMAGED
        "/%s",
        view, name);
    return 0;
}
