/* Making, locking, listing and removing views. A folder is made and taken apart under tmp/, so
 * that views/ only ever holds whole ones. */
#include "server/view/internal.h"

#include <stdio.h>

#define SCRATCH_PREFIX "+"
#define STAGED "view"
/* Bytes of the lock file. */
enum { LOCK_IN_USE, LOCK_MOUNTED };

struct cfs_text cfs_views_scratch_name(void)
{
    return cfs_random_name(SCRATCH_PREFIX);
}

bool cfs_views_is_scratch(const char *name)
{
    return cfs_has_prefix(name, SCRATCH_PREFIX) && name[1] &&
           !name[1 + strspn(name + 1, "0123456789abcdef")];
}

static int check_name(const char *name)
{
    return cfs_views_is_scratch(name) ? 0 : cfs_principal_check(name);
}

int cfs_views_list(const struct cfs_store *store, bool scratch, struct cfs_strings *out)
{
    cfs_autostrings struct cfs_strings names = {0};
    CFS_TRY(cfs_list_dir(store->fd, "views", &names));
    for (size_t i = 0; i < names.count; i++)
        if (check_name(names.items[i]) == 0 && (scratch || !cfs_views_is_scratch(names.items[i])))
            cfs_strings_add(out, names.items[i]);
    return 0;
}

int cfs_views_folder(const struct cfs_store *store, const char *name)
{
    CFS_TRY(check_name(name));
    cfs_autofree char *path = cfs_format("views/%s", name);
    int fd = cfs_open_dir(store->fd, path);
    if (fd == -ENOENT)
        return cfs_fail(fd,
                        "there is no view of %s in %s; 'carrelfs view list' shows those there are",
                        name, store->path);
    return fd;
}

static int install_view(const struct cfs_store *store, const char *name,
                        const struct cfs_tmpdir *scratch, unsigned flags)
{
    cfs_autoclose int views = cfs_open_dir(store->fd, "views");
    if (views < 0)
        return views;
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
    if (folder < 0)
        return folder;
    return view_folder_fill(store, folder, name, base);
}

static int create_view(const struct cfs_store *store, const char *name,
                       const struct cfs_digest *base)
{
    cfs_autoclose int bases = cfs_store_lock(store, CFS_LOCK_BASES, false);
    if (bases < 0)
        return bases;
    cfs_auto(cfs_tmpdir) scratch = NULL;
    CFS_TRY(stage_view(store, name, base, &scratch));
    int rc = install_view(store, name, scratch, RENAME_NOREPLACE);
    return rc == -EEXIST ? 0 : rc;
}

static int load_identity(int folder, struct identity *out, struct cfs_view_info *info)
{
    cfs_autoclose int state = cfs_open_dir(folder, STATE_DIR);
    if (state < 0)
        return state;
    if (info) {
        struct stat anchor;
        info->last_used = view_status_load(state, &info->status);
        info->logged = fstatat(state, CFS_AUDIT_ANCHOR, &anchor, 0) == 0;
    }
    return view_identity_load(state, out);
}

int cfs_views_ensure(const struct cfs_store *store, const char *name, const struct cfs_digest *base)
{
    cfs_autoclose int folder = cfs_views_folder(store, name);
    if (folder == -ENOENT) {
        CFS_TRY(create_view(store, name, base));
        folder = cfs_views_folder(store, name);
    }
    if (folder < 0 || !base)
        return CFS_MIN(folder, 0);
    struct identity identity;
    CFS_TRY(load_identity(folder, &identity, NULL));
    if (cfs_digest_equal(base, &identity.base))
        return 0;
    return cfs_fail(-EEXIST,
                    "the view of %s is on another base (%.12s); 'carrelfs view rebase' or 'view "
                    "reset' moves it to the current one, and 'view rm' removes it",
                    name,
                    cfs_digest_is_zero(&identity.base) ? "none" : cfs_hex(&identity.base).text);
}

static int lock_byte(int fd, int command, short type, off_t byte)
{
    struct flock lock = {.l_type = type, .l_whence = SEEK_SET, .l_start = byte, .l_len = 1};
    if (fcntl(fd, command, &lock) < 0)
        return cfs_errno();
    return command == F_OFD_GETLK && lock.l_type != F_UNLCK;
}

static bool is_mounted(int lock_fd)
{
    return lock_byte(lock_fd, F_OFD_GETLK, F_WRLCK, LOCK_MOUNTED) > 0;
}

/* Gives 1 if it has the lock, and 0 to try again. */
static int try_lock(const struct cfs_store *store, const char *name, int fd)
{
    int rc = lock_byte(fd, F_OFD_SETLK, F_WRLCK, LOCK_IN_USE);
    if (rc == -EAGAIN || rc == -EACCES) {
        if (is_mounted(fd))
            return cfs_fail(-EBUSY,
                            "the view of %s is mounted; 'carrelfs view show %s' says where, "
                            "and 'carrelfs umount' unmounts it",
                            name, name);
        (void)usleep(10 * 1000);
        return 0;
    }
    if (rc < 0)
        return cfs_fail(rc, "cannot lock the view of %s: %s", name, strerror(-rc));
    /* It may have been removed or reset since the file was opened. */
    cfs_autofree char *path = cfs_format("views/%s/" LOCK_FILE, name);
    struct stat locked;
    struct stat present;
    return fstat(fd, &locked) == 0 && fstatat(store->fd, path, &present, 0) == 0 &&
           locked.st_ino == present.st_ino;
}

int cfs_views_lock(const struct cfs_store *store, const char *name, bool mounting)
{
    for (;;) {
        cfs_autoclose int folder = cfs_views_folder(store, name);
        if (folder < 0)
            return folder;
        cfs_autoclose int fd = openat(folder, LOCK_FILE, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
        if (fd < 0)
            return cfs_fail_errno("cannot lock the view of %s", name);
        int rc = try_lock(store, name, fd);
        CFS_TRY(rc);
        if (rc == 0)
            continue;
        if (mounting && lock_byte(fd, F_OFD_SETLK, F_WRLCK, LOCK_MOUNTED) < 0)
            return cfs_fail_errno("cannot lock the view of %s", name);
        return cfs_steal_fd(&fd);
    }
}

int cfs_views_info(const struct cfs_store *store, const char *name, struct cfs_view_info *out)
{
    cfs_autoclose int folder = cfs_views_folder(store, name);
    if (folder < 0)
        return folder;
    struct identity identity;
    int rc = load_identity(folder, &identity, out);
    if (rc < 0)
        return cfs_context(rc, "the view of %s", name);
    cfs_autoclose int lock = openat(folder, LOCK_FILE, O_RDWR | O_CLOEXEC);
    out->base = identity.base;
    out->created = identity.created;
    out->mounted = lock >= 0 && is_mounted(lock);
    out->last_used = out->mounted ? cfs_now() : CFS_MAX(out->last_used, out->created);
    return 0;
}

int cfs_views_on_base(const struct cfs_store *store, const struct cfs_digest *base,
                      struct cfs_strings *out)
{
    cfs_autostrings struct cfs_strings names = {0};
    CFS_TRY(cfs_views_list(store, true, &names));
    for (size_t i = 0; i < names.count; i++) {
        struct cfs_view_info info;
        int rc = cfs_views_info(store, names.items[i], &info);
        if (rc < 0 && rc != -ENOENT)
            return rc;
        if (rc == 0 && cfs_digest_equal(&info.base, base))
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

int cfs_views_remove(const struct cfs_store *store, const char *name)
{
    cfs_autoclose int lock = cfs_views_lock(store, name, false);
    if (lock < 0)
        return lock;
    cfs_auto(cfs_tmpdir) scratch = NULL;
    cfs_autoclose int views = cfs_open_dir(store->fd, "views");
    CFS_TRY(views);
    CFS_TRY(cfs_tmpdir_take(store, views, name, &scratch));
    if (fsync(views) < 0)
        return cfs_fail_errno("cannot remove the view of %s", name);
    release_refs(store, scratch->fd, "refs");
    return 0;
}

int cfs_views_reset(const struct cfs_store *store, const char *name)
{
    cfs_autoclose int lock = cfs_views_lock(store, name, false);
    if (lock < 0)
        return lock;
    cfs_autoclose int bases = cfs_store_lock(store, CFS_LOCK_BASES, false);
    if (bases < 0)
        return bases;
    cfs_auto(cfs_tmpdir) scratch = NULL;
    CFS_TRY(stage_view(store, name, NULL, &scratch));
    CFS_TRY(install_view(store, name, scratch, RENAME_EXCHANGE));
    cfs_closep(&bases);
    release_refs(store, scratch->fd, STAGED "/refs");
    return 0;
}

int cfs_views_mark_lost(const struct cfs_store *store, const char *name)
{
    cfs_autoclose int folder = cfs_views_folder(store, name);
    if (folder < 0)
        return folder;
    return cfs_replace_file(folder, STATE_DIR "/" LOST_FILE, "", 0);
}
