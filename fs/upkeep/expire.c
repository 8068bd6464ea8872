/* Removing views, bases and logs. */
#include "upkeep/internal.h"

#include "carrelfs/catalog/package-index.h"
#include "carrelfs/common/audit.h"
#include "carrelfs/store/mount.h"

/* A scratch view is unlocked for moments between its owner's steps. */
#define SCRATCH_GRACE (INT64_C(600) * CFS_SECOND)

/* The caller holds CFS_LOCK_BUILD and CFS_LOCK_BASES. */
static int remove_base(const struct cfs_store *store, const struct cfs_digest *id, bool expired)
{
    CFS_TRY(cfs_base_remove(store, id));
    return cfs_audit_operator(
        store, "base rm", json_pack("{s:s, s:b}", "base", cfs_hex(id).text, "expired", expired));
}

int cfs_upkeep_remove_base(const struct cfs_store *store, const struct cfs_digest *id)
{
    cfs_autoclose int build = cfs_store_lock(store, CFS_LOCK_BUILD, true);
    CFS_TRY(build);
    cfs_autoclose int bases = cfs_store_lock(store, CFS_LOCK_BASES, true);
    CFS_TRY(bases);
    cfs_autostrings struct cfs_strings views = {0};
    if (!cfs_digest_is_zero(id))
        CFS_TRY(cfs_views_on_base(store, id, &views));
    if (views.count)
        return cfs_fail(-EBUSY,
                        "base %s is in use by the view of %s%s; 'carrelfs view rebase', 'view "
                        "reset' or 'view rm' frees it",
                        cfs_hex(id).text, views.items[0], views.count > 1 ? " and others" : "");
    return remove_base(store, id, false);
}

static bool is_locked(const struct cfs_store *store, const char *name)
{
    cfs_autoclose int fd =
        openat(store->fd, cfs_view_path(name, CFS_VIEW_LOCK).text, O_RDONLY | O_CLOEXEC);
    struct flock lock = {.l_type = F_WRLCK, .l_whence = SEEK_SET};
    return fd >= 0 && (fcntl(fd, F_OFD_GETLK, &lock) < 0 || lock.l_type != F_UNLCK);
}

static int expire_view(struct gc *gc, const char *name)
{
    bool scratch = cfs_views_is_scratch(name);
    int64_t age = scratch ? CFS_MIN(SCRATCH_GRACE, gc->options->view_age) : gc->options->view_age;
    struct cfs_view_info info;
    int rc = cfs_views_info(gc->store, name, &info);
    if (rc == 0 && info.temporary && !scratch)
        age = 0;
    if (age == CFS_NEVER)
        return 0;
    CFS_TRY(rc);
    if (info.mounted || (age && gc->now - info.last_used < age) || is_locked(gc->store, name))
        return 0;
    if (!scratch && age &&
        gc->now - cfs_mount_last_end(gc->store, name, !gc->options->dry_run) < age)
        return 0;
    gc_count_tree(gc, gc->store->fd, cfs_view_path(name, NULL).text);
    if (!gc->options->dry_run)
        CFS_TRY(cfs_views_remove(gc->store, name));
    cfs_strings_add(&gc->report->views, name);
    if (scratch || gc->options->dry_run)
        return 0;
    return cfs_audit_operator(
        gc->store, "view rm",
        json_pack("{s:s, s:b, s:b}", "principal", name, "expired", true, "anchored", info.logged));
}

int gc_expire_views(struct gc *gc)
{
    cfs_autostrings struct cfs_strings names = {0};
    CFS_TRY(cfs_views_list(gc->store, true, &names));
    for (size_t i = 0; i < names.count; i++) {
        cfs_progress_report(gc->options->progress, "expiring views", i, names.count);
        int rc = expire_view(gc, names.items[i]);
        if (rc != -ENOENT && rc != -EBUSY)
            gc_warn(gc, rc);
    }
    return 0;
}

static int list_bases_in_use(const struct gc *gc, struct cfs_table *used)
{
    cfs_autobuf struct cfs_buf newest = {0};
    CFS_TRY(cfs_base_names_newest(gc->store, &newest));
    for (size_t at = 0; at < newest.size; at += CFS_DIGEST_SIZE)
        cfs_table_add(used, newest.data + at);
    cfs_autostrings struct cfs_strings names = {0};
    CFS_TRY(cfs_views_list(gc->store, true, &names));
    for (size_t i = 0; i < names.count; i++) {
        if (gc->options->dry_run && cfs_strings_has(&gc->report->views, names.items[i]))
            continue;
        struct cfs_digest base;
        int rc = cfs_views_base_in_use(gc->store, names.items[i], &base);
        if (rc < 0)
            return cfs_context(rc, "no base was expired");
        cfs_table_add(used, &base);
    }
    return 0;
}

int gc_expire_bases(struct gc *gc)
{
    if (gc->options->base_age == CFS_NEVER)
        return 0;
    cfs_autoclose int lock = cfs_store_lock(gc->store, CFS_LOCK_BASES, true);
    CFS_TRY(lock);
    cfs_autotable struct cfs_table used = CFS_SET_OF(struct cfs_digest);
    CFS_TRY(list_bases_in_use(gc, &used));
    cfs_autofree struct cfs_digest *ids = NULL;
    size_t count = 0;
    CFS_TRY(cfs_base_list(gc->store, &ids, &count));
    for (size_t i = 0; i < count; i++) {
        /* The file's time is when the base came here; a pulled one may have been made long ago. */
        struct stat file;
        if (cfs_table_find(&used, &ids[i]) ||
            fstatat(gc->store->fd, cfs_name_of(CFS_DIR_BASES "/", &ids[i]).text, &file, 0) < 0 ||
            gc->now - file.st_mtim.tv_sec * CFS_SECOND < gc->options->base_age)
            continue;
        if (!gc->options->dry_run)
            CFS_TRY(remove_base(gc->store, &ids[i], true));
        (void)gc_count_link(gc, &file);
        cfs_strings_add(&gc->report->bases, cfs_hex(&ids[i]).text);
    }
    return 0;
}

/* The index learns what a view downloaded from the view, and what was read from the base, so it
 * must see both before they go. If it cannot, as when the disk is full, they go all the same. */
void gc_update_package_index(struct gc *gc)
{
    const struct cfs_gc_options *options = gc->options;
    cfs_auto(cfs_profiles) profiles = NULL;
    cfs_auto(cfs_package_index) index = NULL;
    if (!options->dry_run && (options->view_age != CFS_NEVER || options->base_age != CFS_NEVER) &&
        cfs_profiles_load(options->config, &profiles) == 0)
        (void)cfs_package_index_open_updated(gc->store, profiles, &index);
}

int gc_expire_logs(struct gc *gc)
{
    const struct cfs_gc_options *options = gc->options;
    if (!options->expire_logs)
        return 0;
    cfs_auto(cfs_profiles) profiles = NULL;
    cfs_auto(cfs_package_index) index = NULL;
    CFS_TRY(cfs_profiles_load(options->config, &profiles));
    CFS_TRY(cfs_package_index_open_updated(gc->store, profiles, &index));
    return cfs_package_index_expire(index, gc->now - options->log_age,
                                    options->dry_run ? &gc->report->views : NULL, &gc->report->logs,
                                    &gc->report->freed_bytes);
}
