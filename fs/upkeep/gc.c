/* gc: removing what nothing uses. A failure in one part is a warning, and the rest goes on, since
 * gc is what a person runs when the disk is full. */
#include "upkeep/internal.h"

#include "carrelfs/common/audit.h"
#include "carrelfs/common/reserve.h"
#include "carrelfs/store/compact.h"
#include "carrelfs/store/pool.h"

#include <linux/magic.h>
#include <sys/file.h>
#include <sys/mount.h>
#include <sys/statfs.h>

#define TEMPORARY_PREFIX ".tmp-" /* cfs_replace_file()'s */

static int discard(struct gc *gc, int dirfd, const char *name, uint64_t *counter)
{
    gc_count_tree(gc, dirfd, name);
    if (!gc->options->dry_run)
        CFS_TRY(cfs_remove_tree(dirfd, name));
    ++*counter;
    return 0;
}

/* A command that was killed together with its keeper leaves a mount that answers nothing. A
 * container's supervisor that was killed also leaves a tmpfs. */
static void clear_dead_mounts(const struct cfs_store *store, int fd, const char *folder)
{
    cfs_autostrings struct cfs_strings names = {0};
    (void)cfs_list_dir(fd, ".", &names);
    for (size_t i = 0; i < names.count; i++) {
        cfs_autofree char *path = cfs_format("%s/%s/%s", store->path, folder, names.items[i]);
        cfs_autoclose int child = open(path, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
        struct statfs filesystem = {0};
        bool dead = (child < 0 || fstatfs(child, &filesystem) < 0) && errno == ENOTCONN;
        cfs_closep(&child);
        if (dead)
            (void)cfs_unmount(path);
        else if (filesystem.f_type == TMPFS_MAGIC)
            (void)umount2(path, MNT_DETACH | UMOUNT_NOFOLLOW);
    }
}

static int clear_scratch(struct gc *gc)
{
    cfs_autostrings struct cfs_strings names = {0};
    CFS_TRY(cfs_list_dir(gc->store->fd, CFS_DIR_TMP, &names));
    for (size_t i = 0; i < names.count; i++) {
        cfs_autofree char *path = cfs_format(CFS_DIR_TMP "/%s", names.items[i]);
        cfs_autoclose int fd =
            openat(gc->store->fd, path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
        if (fd < 0 || cfs_flock(fd, LOCK_EX | LOCK_NB) < 0)
            continue;
        if (!gc->options->dry_run)
            clear_dead_mounts(gc->store, fd, path);
        gc_warn(gc, discard(gc, gc->store->fd, path, &gc->report->leftovers));
    }
    return 0;
}

/* Whoever writes in these folders holds CFS_LOCK_BUILD. */
static int clear_temporaries(struct gc *gc)
{
    static const char *const folders[] = {".", CFS_DIR_BASES, CFS_DIR_REVOKED, CFS_DIR_NAMES};
    for (size_t i = 0; i < CFS_COUNT(folders); i++) {
        cfs_autoclose int fd = cfs_open_dir(gc->store->fd, folders[i]);
        cfs_autostrings struct cfs_strings names = {0};
        if (fd != -ENOENT)
            CFS_TRY(fd < 0 ? fd : cfs_list_dir(fd, ".", &names));
        for (size_t j = 0; j < names.count; j++)
            if (cfs_has_prefix(names.items[j], TEMPORARY_PREFIX))
                CFS_TRY(discard(gc, fd, names.items[j], &gc->report->leftovers));
    }
    if (gc->options->dry_run)
        return 0;
    cfs_autoclose int lock = cfs_store_lock(gc->store, CFS_LOCK_KEYS, true);
    return lock < 0 ? lock : cfs_keys_sweep(gc->store);
}

static int list_packs_in_use(const struct gc *gc, struct cfs_table *used)
{
    cfs_autofree struct cfs_digest *ids = NULL;
    size_t count = 0;
    CFS_TRY(cfs_base_list(gc->store, &ids, &count));
    for (size_t i = 0; i < count; i++) {
        if (cfs_strings_has(&gc->report->bases, cfs_hex(&ids[i]).text))
            continue;
        cfs_auto(cfs_base) base = NULL;
        CFS_TRY(cfs_base_open(gc->store, &ids[i], &base));
        cfs_packs_add_base(used, base);
    }
    /* A manifest that is only missing may yet be put back. */
    cfs_autobuf struct cfs_buf newest = {0};
    CFS_TRY(cfs_base_names_newest(gc->store, &newest));
    for (size_t at = 0; at < newest.size; at += CFS_DIGEST_SIZE) {
        cfs_auto(cfs_base) base = NULL;
        CFS_TRY(cfs_base_open(gc->store, (const struct cfs_digest *)(newest.data + at), &base));
    }
    return 0;
}

static int clear_set_aside_marks(struct gc *gc, const struct cfs_table *used)
{
    cfs_autoclose int fd = cfs_open_dir(gc->store->fd, CFS_DIR_DAMAGED);
    cfs_autostrings struct cfs_strings names = {0};
    if (fd == -ENOENT)
        return 0;
    CFS_TRY(fd < 0 ? fd : cfs_list_dir(fd, ".", &names));
    for (size_t i = 0; i < names.count; i++) {
        struct cfs_digest id;
        if (cfs_name_parse(names.items[i], CFS_PACK_LINK_PREFIX, &id) && !cfs_table_find(used, &id))
            CFS_TRY(discard(gc, fd, names.items[i], &gc->report->leftovers));
    }
    return 0;
}

/* A view that refers into a pack has its own link to it, so only bases count here. */
static int remove_packs(struct gc *gc)
{
    cfs_autotable struct cfs_table used = CFS_SET_OF(struct cfs_digest);
    int rc = list_packs_in_use(gc, &used);
    bool known = rc == 0;
    if (!known)
        gc_warn(gc, cfs_context(rc, "no pack was removed"));
    cfs_autofree struct cfs_digest *ids = NULL;
    size_t count = 0;
    CFS_TRY(cfs_list_digests(gc->store->fd, CFS_DIR_PACKS, &ids, &count));
    for (size_t i = 0; i < count; i++) {
        cfs_progress_report(gc->options->progress, "removing packs", i, count);
        if (known && !cfs_table_find(&used, &ids[i]))
            CFS_TRY(discard(gc, gc->store->fd, cfs_name_of(CFS_DIR_PACKS "/", &ids[i]).text,
                            &gc->report->packs));
        else if (!cfs_pack_is_set_aside(gc->store, &ids[i]))
            cfs_table_add(&gc->packs, &ids[i]);
    }
    return known ? clear_set_aside_marks(gc, &used) : 0;
}

static int collect_bases(struct gc *gc)
{
    cfs_autoclose int lock = cfs_store_lock(gc->store, CFS_LOCK_BUILD, true);
    CFS_TRY(lock);
    gc_warn(gc, clear_temporaries(gc));
    gc_warn(gc, gc_expire_bases(gc));
    /* A manifest whose removal was lost in a power cut would come back without its packs. */
    if (!gc->options->dry_run)
        CFS_TRY(cfs_sync_dir(gc->store->fd, CFS_DIR_BASES));
    return remove_packs(gc);
}

static int tidy_views(struct gc *gc)
{
    cfs_autostrings struct cfs_strings names = {0};
    CFS_TRY(cfs_views_list(gc->store, true, &names));
    for (size_t i = 0; i < names.count; i++) {
        cfs_progress_report(gc->options->progress, "merging views' content", i, names.count);
        if (!gc->options->dry_run || !cfs_strings_has(&gc->report->views, names.items[i]))
            gc_warn(gc, gc_tidy_refs(gc, names.items[i]));
    }
    return 0;
}

static int remove_blobs(struct gc *gc)
{
    cfs_autobuf struct cfs_buf digests = {0};
    CFS_TRY(upkeep_list_blobs(gc->store, &digests));
    size_t count = digests.size / CFS_DIGEST_SIZE;
    for (size_t i = 0; i < count; i++) {
        cfs_progress_report(gc->options->progress, "removing blobs", i, count);
        struct cfs_name blob = cfs_blob_name((const struct cfs_digest *)digests.data + i);
        struct stat file;
        if (fstatat(gc->store->fd, blob.text, &file, AT_SYMLINK_NOFOLLOW) < 0)
            continue;
        const struct gc_inode *inode = cfs_table_find(&gc->inodes, &(uint64_t){file.st_ino});
        if ((inode ? inode->links : file.st_nlink) == 1)
            CFS_TRY(discard(gc, gc->store->fd, blob.text, &gc->report->blobs));
    }
    return 0;
}

/* The blobs that only the pool held go with the other unused ones. */
static int trim_pool(struct gc *gc)
{
    cfs_autostrings struct cfs_strings paths = {0};
    CFS_TRY(cfs_pool_surplus(gc->store, gc->options->pool_size, &paths, &gc->report->pooled));
    for (size_t i = 0; i < paths.count; i++)
        CFS_TRY(discard(gc, gc->store->fd, paths.items[i], &(uint64_t){0}));
    return 0;
}

static int log_run(const struct gc *gc)
{
    const struct cfs_gc_report *report = gc->report;
    if (gc->options->dry_run || !(report->packs + report->blobs + report->merged))
        return 0;
    return cfs_audit_operator(gc->store, "gc",
                              json_pack("{s:I, s:I, s:I}", "packs", (json_int_t)report->packs,
                                        "blobs", (json_int_t)report->blobs, "merged",
                                        (json_int_t)report->merged));
}

int cfs_gc(const struct cfs_store *store, const struct cfs_gc_options *options,
           struct cfs_gc_report *report)
{
    cfs_reserve_draw(store);
    cfs_autoclose int lock = cfs_store_lock(store, UPKEEP_LOCK, true);
    CFS_TRY(lock);
    struct gc gc = {.store = store,
                    .options = options,
                    .report = report,
                    .now = cfs_now(),
                    .inodes = CFS_TABLE(uint64_t, struct gc_inode),
                    .packs = CFS_SET_OF(struct cfs_digest)};
    gc_warn(&gc, clear_scratch(&gc));
    gc_update_package_index(&gc);
    gc_warn(&gc, gc_expire_views(&gc));
    gc_warn(&gc, gc_expire_logs(&gc));
    gc_warn(&gc, trim_pool(&gc));
    int rc = collect_bases(&gc);
    /* Repacking needs room, so it comes after what can be freed without any. */
    if (rc == 0)
        gc_repack(&gc);
    if (report->repacked && !options->dry_run) {
        cfs_table_clear(&gc.packs);
        rc = collect_bases(&gc);
    }
    /* Without the list of packs that stay, views would be moved out of all of them. */
    gc_warn(&gc, rc < 0 ? rc : tidy_views(&gc));
    gc_warn(&gc, remove_blobs(&gc));
    gc_warn(&gc, log_run(&gc));
    report->freed_bytes -= CFS_MIN(report->freed_bytes, gc.added_bytes);
    cfs_table_clear(&gc.inodes);
    cfs_table_clear(&gc.packs);
    return 0;
}
