/* The folders that a store must have. Some tools leave out the empty ones when they copy. */
#include "upkeep/internal.h"

static int check_folder(const struct cfs_store *store, const char *path, bool repair,
                        struct cfs_fsck_report *report)
{
    if (faccessat(store->fd, path, F_OK, 0) == 0 || errno != ENOENT)
        return 0;
    cfs_strings_addf(&report->problems, "the folder %s is missing", path);
    if (!repair)
        return 0;
    cfs_autoclose int fd = cfs_make_dir(store->fd, path);
    CFS_TRY(fd < 0 ? fd : cfs_sync_dir(fd, ".."));
    cfs_strings_addf(&report->repairs, "made the folder %s", path);
    return 0;
}

int fsck_check_folders(const struct cfs_store *store, bool repair, struct cfs_fsck_report *report)
{
    static const char *const of_store[] = {CFS_STORE_FOLDERS};
    static const char *const of_view[] = {CFS_VIEW_REFS, CFS_VIEW_STATE "/" CFS_STATE_WORK};
    for (size_t i = 0; i < CFS_COUNT(of_store); i++)
        CFS_TRY(check_folder(store, of_store[i], repair, report));
    cfs_autostrings struct cfs_strings views = {0};
    (void)cfs_views_list(store, false, &views);
    for (size_t i = 0; i < views.count; i++) {
        /* A rebase that was cut short may have removed a part of the state that it replaces. */
        if (faccessat(store->fd, cfs_view_path(views.items[i], CFS_VIEW_NEXT_IDENTITY).text, F_OK,
                      0) == 0)
            continue;
        /* A view that has no state has just been removed, or is damaged past this repair. */
        struct cfs_path state = cfs_view_path(views.items[i], CFS_VIEW_STATE);
        for (size_t j = 0; j < CFS_COUNT(of_view); j++) {
            struct cfs_path path = cfs_view_path(views.items[i], of_view[j]);
            if (faccessat(store->fd, path.text, F_OK, 0) < 0 &&
                faccessat(store->fd, state.text, F_OK, 0) == 0)
                CFS_TRY(check_folder(store, path.text, repair, report));
        }
    }
    return 0;
}
