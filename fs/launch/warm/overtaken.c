/* Another command may change the current base while a warm runs: none waits for a warm. */
#include "launch/warm/internal.h"

static bool is_same(const struct cfs_view_file *file, const struct cfs_entry *entry)
{
    if (S_ISDIR(entry->mode))
        return S_ISDIR(file->attributes.st_mode);
    return S_ISREG(entry->mode) && S_ISREG(file->attributes.st_mode) && file->stored &&
           cfs_digest_equal(&file->content.digest, &entry->content.digest);
}

/* The tool may have skipped a download for anything that the old base had. And a file that both
 * sides wrote may be an index, of which either copy lacks the other's packages. */
static int check_difference(void *view, const char *path, const struct cfs_entry *before,
                            const struct cfs_entry *after)
{
    struct cfs_view_file file;
    int rc = cfs_snapshot_resolve(view, path, &file);
    if (!before && rc == -ENOENT)
        return 0;
    if (rc == 0 && after && is_same(&file, after))
        return 0;
    return cfs_fail(-ESTALE, "another command changed the current base under this warm, so nothing "
                             "of the warm was kept: warm again");
}

int cfs_check_not_overtaken(const struct cfs_session *session, struct cfs_snapshot *view,
                            const struct cfs_base *current)
{
    struct cfs_view_info info;
    CFS_TRY(cfs_views_info(session->store, session->view.text, &info));
    cfs_auto(cfs_base) start = NULL;
    CFS_TRY(cfs_base_open(session->store, &info.base, &start));
    return cfs_base_diff(session->store, start, current, check_difference, view);
}
