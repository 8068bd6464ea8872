/* Bringing a store of format 1 or 2 to format 3.
 *
 * Each step only adds a file that the older format does not read, or drops what can be downloaded
 * again, and the format number changes last. So a kill leaves a store that both programs can open.
 */
#include "common/store/internal.h"

#include "carrelfs/common/base-names.h"
#include "carrelfs/common/view-folder.h"
#include "store/views/internal.h"

#define IDENTITY_MAX CFS_KIB

/* Format 1 has a view's identity where its server can write. It is copied and not moved, because
 * the earlier program still needs it if this is killed. One that cannot be read is left for fsck to
 * report, so that one damaged view does not close the store. */
static int copy_identity(const struct cfs_store *store, const char *name)
{
    cfs_autoclose int folder = cfs_views_folder(store, name);
    cfs_autoclose int old = openat(folder, CFS_VIEW_STATE "/" CFS_VIEW_IDENTITY,
                                   O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    char text[IDENTITY_MAX];
    ssize_t size = old < 0 ? 0 : cfs_read_all(old, text, sizeof text);
    return size > 0 ? cfs_replace_file(folder, CFS_VIEW_IDENTITY, text, (size_t)size) : 0;
}

/* In format 1, a store that never had a base has no `current`. */
static int add_current(const struct cfs_store *store)
{
    cfs_autofree struct cfs_digest *ids = NULL;
    size_t count = 0;
    CFS_TRY(cfs_base_list(store, &ids, &count));
    if (count || faccessat(store->fd, CFS_DEFAULT_BASE_NAME, F_OK, 0) == 0)
        return 0;
    return cfs_base_name_write(store, &(struct cfs_digest){0});
}

static int check_unmounted(const struct cfs_store *store, const char *name)
{
    cfs_autoclose int folder = cfs_views_folder(store, name);
    struct cfs_view_info info = {0};
    if (folder >= 0)
        views_read_locks(folder, &info);
    if (!info.mounted)
        return 0;
    return cfs_fail(-EBUSY,
                    "an earlier release has the view of %s mounted; end its sandbox or container, "
                    "or run 'carrelfs umount' on its folder",
                    name);
}

static int from_format_1(const struct cfs_store *store, const struct cfs_strings *views)
{
    for (size_t i = 0; i < views->count; i++)
        CFS_TRY(copy_identity(store, views->items[i]));
    return add_current(store);
}

/* Format 2's pool has nothing with which to ask a registry whether a file still holds. */
static int drop_pool(const struct cfs_store *store)
{
    CFS_TRY(cfs_remove_tree(store->fd, CFS_DIR_POOL));
    return cfs_remove_tree(store->fd, CFS_DIR_LOCKS "/pool");
}

int cfs_store_migrate(struct cfs_store *store)
{
    /* The earlier program holds these while it makes a base, or makes, resets or rebases a view. */
    cfs_autoclose int build = cfs_store_lock(store, CFS_LOCK_BUILD, true);
    CFS_TRY(build);
    cfs_autoclose int bases = cfs_store_lock(store, CFS_LOCK_BASES, true);
    CFS_TRY(bases);
    CFS_TRY(cfs_store_read_format(store));
    if (store->format == CFS_STORE_FORMAT)
        return 0;
    cfs_autostrings struct cfs_strings names = {0};
    CFS_TRY(cfs_list_dir(store->fd, CFS_DIR_VIEWS, &names));
    for (size_t i = 0; i < names.count; i++)
        CFS_TRY(check_unmounted(store, names.items[i]));
    if (store->format == 1)
        CFS_TRY(from_format_1(store, &names));
    CFS_TRY(drop_pool(store));
    cfs_autofree char *line = cfs_format("%d\n", CFS_STORE_FORMAT);
    CFS_TRY(cfs_replace_file(store->fd, CFS_FILE_FORMAT, line, strlen(line)));
    store->format = CFS_STORE_FORMAT;
    return 0;
}
