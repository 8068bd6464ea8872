/* Making, listing and removing views. A folder is made and taken apart under tmp/, so
 * that views/ only ever holds whole ones. */
#include "internal.h"

#include "carrelfs/common/audit.h"
#include "carrelfs/common/layout.h"

#define STAGED "view"

struct cfs_view_options cfs_view_options(const struct cfs_config *config)
{
    struct cfs_config defaults;
    if (!config) {
        cfs_config_defaults(&defaults);
        config = &defaults;
    }
    return (struct cfs_view_options){
        .mode = CFS_VIEW_WRITE,
        .uid = geteuid(),
        .gid = getegid(),
        .limits = {config->quota, config->max_files, config->max_file_size},
        .seal_delay = (int64_t)config->seal_delay_ms * CFS_MILLISECOND,
        .audit_size = config->audit_size,
    };
}

int cfs_views_list(const struct cfs_store *store, bool scratch, struct cfs_strings *out)
{
    cfs_autostrings struct cfs_strings names = {0};
    CFS_TRY(cfs_list_dir(store->fd, CFS_DIR_VIEWS, &names));
    for (size_t i = 0; i < names.count; i++)
        if (cfs_views_check_name(names.items[i]) == 0 &&
            (scratch || !cfs_views_is_scratch(names.items[i])))
            cfs_strings_add(out, names.items[i]);
    return 0;
}

static int install_view(const struct cfs_store *store, const char *name,
                        const struct cfs_tmpdir *scratch, unsigned flags)
{
    cfs_autoclose int views = cfs_open_dir(store->fd, CFS_DIR_VIEWS);
    CFS_TRY(views);
    if (renameat2(scratch->fd, STAGED, views, name, flags) < 0 || fsync(views) < 0)
        return cfs_fail_errno("cannot change the view of %s", name);
    return 0;
}

/* The caller holds CFS_LOCK_BASES until the view is in place. */
static int stage_view(const struct cfs_store *store, const char *name,
                      const struct cfs_digest *base, struct cfs_tmpdir **scratch)
{
    struct cfs_digest current;
    if (!base) {
        CFS_TRY(cfs_base_current(store, &current));
        base = &current;
    }
    cfs_auto(cfs_base) checked = NULL;
    CFS_TRY(cfs_base_open(store, base, &checked));
    CFS_TRY(cfs_tmpdir_new(store, scratch));
    cfs_autoclose int folder = cfs_make_dir((*scratch)->fd, STAGED);
    CFS_TRY(folder);
    CFS_TRY(cfs_view_base_name_save(folder, store->base_name));
    return views_folder_fill(store, folder, name, base);
}

static int create_view(const struct cfs_store *store, const char *name,
                       const struct cfs_digest *base)
{
    cfs_autoclose int bases = cfs_store_lock(store, CFS_LOCK_BASES, false);
    CFS_TRY(bases);
    cfs_auto(cfs_tmpdir) scratch = NULL;
    CFS_TRY(stage_view(store, name, base, &scratch));
    int rc = install_view(store, name, scratch, RENAME_NOREPLACE);
    return rc == -EEXIST ? 0 : rc;
}

int cfs_views_ensure(const struct cfs_store *store, const char *name, const struct cfs_digest *base)
{
    cfs_autoclose int folder = cfs_views_folder(store, name);
    if (folder == -ENOENT) {
        CFS_TRY(create_view(store, name, base));
        folder = cfs_views_folder(store, name);
    }
    CFS_TRY(folder);
    struct cfs_base_name own;
    CFS_TRY(cfs_view_base_name(store, name, &own));
    if (strcmp(own.text, store->base_name) != 0)
        return cfs_fail(-EEXIST,
                        "the view of %s belongs to the base name '%s', not '%s'; 'carrelfs view "
                        "reset %s --base %s' moves it",
                        name, own.text, store->base_name, name, store->base_name);
    if (!base)
        return 0;
    struct cfs_view_identity identity;
    CFS_TRY(cfs_view_identity_load(folder, &identity));
    if (cfs_digest_equal(base, &identity.base))
        return 0;
    return cfs_fail(-EEXIST,
                    "the view of %s is on another base (%.12s); 'carrelfs view rebase' or 'view "
                    "reset' moves it to the current one, and 'view rm' removes it",
                    name,
                    cfs_digest_is_zero(&identity.base) ? "none" : cfs_hex(&identity.base).text);
}

int cfs_views_info(const struct cfs_store *store, const char *name, struct cfs_view_info *out)
{
    cfs_autoclose int folder = cfs_views_folder(store, name);
    CFS_TRY(folder);
    struct cfs_view_identity identity;
    int rc = cfs_view_identity_load(folder, &identity);
    if (rc < 0)
        return cfs_context(rc, "the view of %s", name);
    *out = (struct cfs_view_info){.base = identity.base, .created = identity.created};
    CFS_TRY(cfs_view_base_name(store, name, &out->base_name));
    /* A rebase that was cut short may have removed the old state, and not yet renamed the new. */
    cfs_autoclose int state =
        cfs_view_rebase_is_pending(folder) ? cfs_open_dir(folder, CFS_VIEW_NEXT_STATE) : -ENOENT;
    if (state == -ENOENT)
        state = cfs_open_dir(folder, CFS_VIEW_STATE);
    if (state < 0 && state != -ENOENT)
        return cfs_context(state, "the view of %s", name);
    out->last_used = cfs_view_status_load(state, &out->status);
    out->logged = faccessat(state, CFS_AUDIT_ANCHOR, F_OK, AT_SYMLINK_NOFOLLOW) == 0;
    out->temporary =
        faccessat(folder, CFS_VIEW_TEMPORARY, F_OK, 0) == 0 && !cfs_views_is_held(store, name);
    views_read_locks(folder, out);
    out->last_used = out->mounted ? cfs_now() : CFS_MAX(out->last_used, out->created);
    return 0;
}

int cfs_views_base_in_use(const struct cfs_store *store, const char *name, struct cfs_digest *out)
{
    *out = (struct cfs_digest){0};
    cfs_autoclose int folder = cfs_views_folder(store, name);
    if (folder < 0)
        return folder == -ENOENT ? 0 : folder;
    struct cfs_view_identity identity;
    int rc = cfs_view_identity_load(folder, &identity);
    if (rc == 0) {
        *out = identity.base;
        return 0;
    }
    struct cfs_view_info info;
    views_read_locks(folder, &info);
    if (!info.mounted && (rc == -EBADMSG || rc == -ENOENT))
        return 0;
    return cfs_context(rc, "cannot tell which base the %sview of %s is on",
                       info.mounted ? "mounted " : "", name);
}

int cfs_views_on_base(const struct cfs_store *store, const struct cfs_digest *base,
                      struct cfs_strings *out)
{
    cfs_autostrings struct cfs_strings names = {0};
    CFS_TRY(cfs_views_list(store, true, &names));
    for (size_t i = 0; i < names.count; i++) {
        struct cfs_digest used;
        CFS_TRY(cfs_views_base_in_use(store, names.items[i], &used));
        if (cfs_digest_equal(&used, base))
            cfs_strings_add(out, names.items[i]);
    }
    return 0;
}

/* Frees at once the blobs that only this view held. What is missed here, gc finds. */
static void release_refs(const struct cfs_store *store, int dirfd, const char *path)
{
    cfs_autoclose int refs = cfs_open_dir(dirfd, path);
    cfs_autostrings struct cfs_strings names = {0};
    if (refs < 0 || cfs_list_dir(refs, ".", &names) < 0)
        return;
    for (size_t i = 0; i < names.count; i++) {
        struct cfs_digest digest;
        if (cfs_digest_parse(names.items[i], &digest) == 0)
            (void)cfs_blobs_release(store, refs, &digest);
    }
}

int cfs_views_set_temporary(const struct cfs_store *store, const char *name, bool temporary)
{
    struct cfs_path mark = cfs_view_path(name, CFS_VIEW_TEMPORARY);
    if (temporary) {
        cfs_autoclose int fd = openat(store->fd, mark.text, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
        return fd < 0 ? cfs_fail_errno("cannot make %s", mark.text) : 0;
    }
    if (unlinkat(store->fd, mark.text, 0) < 0)
        return errno == ENOENT ? 0 : cfs_fail_errno("cannot remove %s", mark.text);
    return cfs_sync_dir(store->fd, cfs_view_path(name, NULL).text);
}

/* overlayfs cannot rename a folder that is in a lower layer, such as a container's image. Without
 * its key, a view that is half removed cannot be opened, and its mark has gc finish the job. */
static int remove_in_place(const struct cfs_store *store, const char *name)
{
    CFS_TRY(cfs_views_set_temporary(store, name, true));
    CFS_TRY(cfs_remove_tree(store->fd, cfs_view_path(name, CFS_VIEW_KEY).text));
    CFS_TRY(cfs_remove_tree(store->fd, cfs_view_path(name, CFS_VIEW_STATE).text));
    release_refs(store, store->fd, cfs_view_path(name, CFS_VIEW_REFS).text);
    CFS_TRY(cfs_remove_tree(store->fd, cfs_view_path(name, NULL).text));
    return cfs_sync_dir(store->fd, CFS_DIR_VIEWS);
}

int cfs_views_remove(const struct cfs_store *store, const char *name)
{
    cfs_autoclose int lock = cfs_views_lock(store, name, false);
    CFS_TRY(lock);
    cfs_auto(cfs_tmpdir) scratch = NULL;
    cfs_autoclose int views = cfs_open_dir(store->fd, CFS_DIR_VIEWS);
    CFS_TRY(views);
    int rc = cfs_tmpdir_take(store, views, name, &scratch);
    if (rc < 0)
        return rc == -EXDEV ? remove_in_place(store, name) : rc;
    if (fsync(views) < 0)
        return cfs_fail_errno("cannot remove the view of %s", name);
    release_refs(store, scratch->fd, CFS_VIEW_REFS);
    return 0;
}

int cfs_views_reset(const struct cfs_store *store, const char *name)
{
    cfs_autoclose int lock = cfs_views_lock(store, name, false);
    CFS_TRY(lock);
    cfs_autoclose int bases = cfs_store_lock(store, CFS_LOCK_BASES, false);
    CFS_TRY(bases);
    cfs_auto(cfs_tmpdir) scratch = NULL;
    CFS_TRY(stage_view(store, name, NULL, &scratch));
    int rc = install_view(store, name, scratch, RENAME_EXCHANGE);
    if (rc == -EXDEV) {
        CFS_TRY(remove_in_place(store, name));
        rc = install_view(store, name, scratch, RENAME_NOREPLACE);
    }
    CFS_TRY(rc);
    cfs_closep(&bases);
    release_refs(store, scratch->fd, STAGED "/" CFS_VIEW_REFS);
    return 0;
}
