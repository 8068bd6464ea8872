/* Finding good copies of damaged content, and mending packs with them. */
#include "upkeep/internal.h"

#include "carrelfs/common/direct-reads.h"

#define MENDED "mended"
#define COPY_STEP (64 * CFS_KIB)

/* -EIO, like a damaged copy, where there is none. */
static int copy_from_blob(const struct cfs_store *store, const struct cfs_content *content)
{
    cfs_autoclose int fd = cfs_open_dir(store->fd, cfs_blob_folder(&content->digest).text);
    return fd == -ENOENT ? -EIO : fd < 0 ? fd : cfs_content_export(store, fd, content);
}

static int copy_from_packs(const struct cfs_store *store, const struct cfs_content *content)
{
    cfs_autofree struct cfs_digest *ids = NULL;
    size_t count = 0;
    CFS_TRY(cfs_list_digests(store->fd, CFS_DIR_PACKS, &ids, &count));
    int fd = -EIO;
    for (size_t i = 0; fd == -EIO && i < count; i++) {
        struct cfs_content place = *content;
        cfs_pack_find(store, &ids[i], &place, 1);
        if (!cfs_digest_is_zero(&place.pack))
            fd = cfs_content_export(store, -1, &place);
    }
    return fd;
}

static int copy_from_views(const struct cfs_store *store, const struct cfs_content *content)
{
    cfs_autostrings struct cfs_strings names = {0};
    CFS_TRY(cfs_views_list(store, true, &names));
    int fd = -EIO;
    for (size_t i = 0; fd == -EIO && i < names.count; i++) {
        cfs_autoclose int refs = upkeep_open_refs(store, names.items[i]);
        struct stat file;
        if (refs >= 0 &&
            fstatat(refs, cfs_hex(&content->digest).text, &file, AT_SYMLINK_NOFOLLOW) == 0)
            fd = cfs_content_export(store, refs, content);
    }
    return fd;
}

int fsck_find_copy(const struct cfs_store *store, const struct cfs_content *content)
{
    struct cfs_content wanted = {
        .digest = content->digest, .chunks = content->chunks, .size = content->size};
    int fd = copy_from_blob(store, &wanted);
    if (fd == -EIO)
        fd = copy_from_packs(store, &wanted);
    if (fd == -EIO)
        fd = copy_from_views(store, &wanted);
    return fd == -EIO ? -ENOENT : fd;
}

/* A view's link may be to an inode that packs/ has lost. Gives 1 if one was put back. */
static int take_from_views(const struct cfs_store *store, int scratch_fd,
                           const struct cfs_digest *id)
{
    struct cfs_name link = cfs_name_of(CFS_PACK_LINK_PREFIX, id);
    struct stat tried = {0}, held;
    (void)fstatat(store->fd, cfs_name_of(CFS_DIR_PACKS "/", id).text, &tried, 0);
    cfs_autostrings struct cfs_strings names = {0};
    CFS_TRY(cfs_views_list(store, true, &names));
    for (size_t i = 0; i < names.count; i++) {
        cfs_autoclose int refs = upkeep_open_refs(store, names.items[i]);
        if (refs >= 0 && fstatat(refs, link.text, &held, 0) == 0 && held.st_ino != tried.st_ino &&
            cfs_pack_check(store, refs, link.text, id) == 0 &&
            linkat(refs, link.text, scratch_fd, MENDED, 0) == 0)
            return 1;
    }
    return 0;
}

/* What the disk cannot read stays zero. */
static int copy_pack(const struct cfs_store *store, const struct cfs_pack_info *pack, int to)
{
    struct cfs_name name = cfs_name_of(CFS_DIR_PACKS "/", &pack->id);
    cfs_autoclose int from = openat(store->fd, name.text, O_RDONLY | O_CLOEXEC);
    if (from < 0 && errno != ENOENT)
        return cfs_fail_errno("cannot open %s", name.text);
    cfs_autofree uint8_t *piece = cfs_alloc(COPY_STEP);
    for (uint64_t at = 0, slow_until = 0; from >= 0 && at < pack->size;) {
        size_t step = CFS_MIN(at < slow_until ? CFS_ALIGN : COPY_STEP, pack->size - at);
        ssize_t count = cfs_pread_all(from, piece, step, at);
        if (count < 0 && !cfs_is_damage((int)count))
            return cfs_fail_errno("cannot read %s", name.text);
        if (count < 0 && at >= slow_until) {
            slow_until = at + COPY_STEP;
            continue;
        }
        if (count > 0 && cfs_write_sparse(to, piece, (size_t)count, at) < 0)
            return cfs_fail_errno("cannot copy %s", name.text);
        at += step;
    }
    return ftruncate(to, (off_t)pack->size) < 0 ? cfs_fail_errno("cannot copy %s", name.text) : 0;
}

/* Gives how many of the pack's damaged objects were written into a copy of it. */
static int patch_pack(const struct fsck *fsck, const struct cfs_pack_info *pack, int scratch_fd)
{
    cfs_autoclose int fd = -1;
    int patched = 0;
    for (const struct cfs_content *object = NULL;
         (object = cfs_table_next(&fsck->objects, object));) {
        uint64_t stored = object->size + cfs_list_size(object->size);
        if (!cfs_digest_equal(&object->pack, &pack->id) || object->offset + stored > pack->size)
            continue;
        cfs_autoclose int good = fsck_find_copy(fsck->store, object);
        if (good == -ENOENT)
            continue;
        CFS_TRY(good);
        if (fd < 0) {
            fd = openat(scratch_fd, MENDED, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
            if (fd < 0)
                return cfs_fail_errno("cannot write in %s/tmp", fsck->store->path);
            CFS_TRY(cfs_direct_reads_prepare(fd));
            CFS_TRY(copy_pack(fsck->store, pack, fd));
        }
        if (fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)object->offset,
                      (off_t)stored) < 0)
            return cfs_fail_errno("cannot write in %s/tmp", fsck->store->path);
        struct cfs_content written;
        CFS_TRY(cfs_object_write(&(struct cfs_source){.fd = good, .size = object->size}, fd,
                                 object->offset, &written));
        patched++;
    }
    return patched;
}

static int set_aside(const struct cfs_store *store, const struct cfs_digest *id)
{
    cfs_autoclose int folder = cfs_make_dir(store->fd, CFS_DIR_DAMAGED);
    CFS_TRY(folder);
    return cfs_replace_file(folder, cfs_name_of(CFS_PACK_LINK_PREFIX, id).text, "", 0);
}

int fsck_mend_pack(struct fsck *fsck, const struct cfs_pack_info *pack)
{
    const struct cfs_store *store = fsck->store;
    struct cfs_strings *repairs = &fsck->report->repairs;
    struct cfs_name name = cfs_name_of(CFS_DIR_PACKS "/", &pack->id);
    cfs_auto(cfs_tmpdir) scratch = NULL;
    CFS_TRY(cfs_tmpdir_new(store, &scratch));
    int mended = take_from_views(store, scratch->fd, &pack->id);
    if (mended == 0)
        mended = patch_pack(fsck, pack, scratch->fd);
    CFS_TRY(mended);

    cfs_autoclose int lock = cfs_store_lock(store, CFS_LOCK_BUILD, true);
    CFS_TRY(lock);
    bool was_set_aside = cfs_pack_is_set_aside(store, &pack->id);
    /* It may have been put back from a backup, or pulled again, and then it is the better copy. */
    bool whole = cfs_pack_check(store, store->fd, name.text, &pack->id) == 0;
    if (!whole && mended) {
        whole = cfs_pack_check(store, scratch->fd, MENDED, &pack->id) == 0;
        CFS_TRY(cfs_pack_install(store, scratch->fd, MENDED, &pack->id));
    }
    if (whole) {
        cfs_strings_addf(repairs, "mended %s", name.text);
        return cfs_remove_tree(store->fd, cfs_name_of(CFS_SET_ASIDE_PREFIX, &pack->id).text);
    }
    if (mended)
        cfs_strings_addf(repairs, "mended %d objects in %s", mended, name.text);
    if (!was_set_aside)
        cfs_strings_addf(repairs, "set %s aside", name.text);
    return mended || !was_set_aside ? set_aside(store, &pack->id) : 0;
}
