/* Tidying one view's refs/. A reference is only ever replaced, in one step, by another to a copy
 * that was just read back, so a mounted view notices nothing. */
#include "upkeep/internal.h"

#include <stdlib.h>

#define UNPACK_BATCH 64

struct tidy {
    struct gc *gc;
    const struct cfs_store *store;
    const char *view;
    int refs_fd;
    struct cfs_buf blobs;  /* of struct cfs_content: held as hard links */
    struct cfs_buf packed; /* of struct cfs_content: held as symlinks */
    struct cfs_buf links;  /* of struct cfs_digest: the packs that it has links to */
};

static void tidy_clear(struct tidy *tidy)
{
    cfs_closep(&tidy->refs_fd);
    cfs_buf_clear(&tidy->blobs);
    cfs_buf_clear(&tidy->packed);
    cfs_buf_clear(&tidy->links);
}

static int list_refs(struct tidy *tidy)
{
    cfs_autostrings struct cfs_strings names = {0};
    CFS_TRY(cfs_list_dir(tidy->refs_fd, ".", &names));
    for (size_t i = 0; i < names.count; i++) {
        struct cfs_content content = {0};
        struct stat file;
        if (cfs_name_parse(names.items[i], CFS_PACK_LINK_PREFIX, &content.pack))
            cfs_buf_add(&tidy->links, &content.pack, sizeof content.pack);
        if (!cfs_name_parse(names.items[i], "", &content.digest))
            continue;
        int rc = fstatat(tidy->refs_fd, names.items[i], &file, AT_SYMLINK_NOFOLLOW) < 0
                     ? cfs_errno()
                 : S_ISLNK(file.st_mode) ? cfs_ref_read(tidy->refs_fd, &content)
                                         : 0;
        /* Going on might drop the link to a pack that this reference needs. */
        if (rc < 0)
            return cfs_fail(rc, "cannot read refs/%s: %s", names.items[i], strerror(-rc));
        content.size = cfs_blob_size((uint64_t)file.st_size);
        cfs_buf_add(S_ISLNK(file.st_mode) ? &tidy->packed : &tidy->blobs, &content, sizeof content);
    }
    return 0;
}

/* A mounted view would notice its damaged file becoming readable, and so learn that someone else
 * has the same bytes. So gc replaces only a sound copy, and leaves mending to the operator. */
static bool own_copy_is_sound(struct tidy *tidy, const struct cfs_digest *digest)
{
    struct cfs_content content = {.digest = *digest};
    int rc = cfs_blob_check(tidy->store, tidy->refs_fd, cfs_hex(digest).text, &content);
    if (!cfs_is_damage(rc))
        return rc == 0;
    gc_warn(tidy->gc,
            cfs_fail(-EIO, "the view of %s: its content %s is damaged; run carrelfs fsck --repair",
                     tidy->view, cfs_hex(digest).text));
    return false;
}

/* Makes the view's copy and the one in blobs/ the same inode. */
static int share_blob(struct tidy *tidy, const struct cfs_digest *digest, const struct stat *own)
{
    const struct cfs_store *store = tidy->store;
    struct cfs_name blob = cfs_blob_name(digest);
    struct stat listed;
    bool exists = fstatat(store->fd, blob.text, &listed, AT_SYMLINK_NOFOLLOW) == 0;
    if ((exists && listed.st_ino == own->st_ino) || !own_copy_is_sound(tidy, digest))
        return 0;
    struct cfs_content content = {.digest = *digest};
    struct cfs_hex name = cfs_hex(digest);
    if (exists && cfs_blob_check(store, store->fd, blob.text, &content) == 0) {
        int rc = tidy->gc->options->dry_run
                     ? 0
                     : cfs_refs_link(store->fd, blob.text, tidy->refs_fd, name.text);
        if (rc == 0) {
            tidy->gc->report->merged++;
            (void)gc_count_link(tidy->gc, own);
            return 0;
        }
        if (rc != -EMLINK && rc != -ENOENT)
            return cfs_fail(rc, "cannot link %s: %s", blob.text, strerror(-rc));
    } else if (!tidy->gc->options->dry_run) {
        (void)mkdirat(store->fd, cfs_blob_folder(digest).text, 0700);
        (void)unlinkat(store->fd, blob.text, 0);
        (void)linkat(tidy->refs_fd, name.text, store->fd, blob.text, 0);
    }
    return 0;
}

static int merge_blobs(struct tidy *tidy)
{
    struct gc *gc = tidy->gc;
    struct cfs_content *blobs = (struct cfs_content *)tidy->blobs.data;
    size_t count = tidy->blobs.size / sizeof *blobs;
    for (const struct cfs_digest *id = NULL; count && (id = cfs_table_next(&gc->packs, id));)
        cfs_pack_find(tidy->store, id, blobs, count);
    for (struct cfs_content *blob = blobs; count--; blob++) {
        struct stat own;
        if (fstatat(tidy->refs_fd, cfs_hex(&blob->digest).text, &own, AT_SYMLINK_NOFOLLOW) < 0)
            return cfs_fail_errno("cannot read refs/%s", cfs_hex(&blob->digest).text);
        if (!cfs_digest_is_zero(&blob->pack) && !own_copy_is_sound(tidy, &blob->digest))
            continue;
        if (cfs_digest_is_zero(&blob->pack) || cfs_packed_check(tidy->store, blob) < 0 ||
            (!gc->options->dry_run && cfs_refs_point(tidy->store, tidy->refs_fd, blob) < 0)) {
            CFS_TRY(share_blob(tidy, &blob->digest, &own));
            continue;
        }
        cfs_buf_add(&tidy->packed, blob, sizeof *blob);
        gc->report->merged++;
        gc_count_ref(gc, &own, &blob->digest);
        if (!gc->options->dry_run)
            cfs_blob_drop_unused(tidy->store, &blob->digest);
    }
    return 0;
}

/* Fills in each item's size and chunks, from the index of the pack that the view holds. */
static int measure_packed(struct tidy *tidy, const struct cfs_digest *pack,
                          struct cfs_content *items, size_t count)
{
    cfs_autofree struct cfs_content *objects = NULL;
    size_t object_count = 0;
    CFS_TRY(cfs_pack_objects(tidy->refs_fd, CFS_PACK_LINK_PREFIX, pack, &objects, &object_count));
    struct cfs_name link = cfs_name_of(CFS_PACK_LINK_PREFIX, pack);
    cfs_autoclose int fd = cfs_object_open(tidy->store, tidy->refs_fd, link.text);
    for (struct cfs_content *item = items; count--; item++) {
        const struct cfs_content *object =
            bsearch(item, objects, object_count, sizeof *objects, cfs_compare_digests);
        item->size = object ? object->size : 0;
        if (!object || fd < 0 || cfs_object_check(fd, item) < 0)
            return cfs_fail(-EIO, "content %s in refs/%s cannot be read; run carrelfs fsck",
                            cfs_hex(&item->digest).text, link.text);
    }
    return 0;
}

static int unpack_batch(struct tidy *tidy, const struct cfs_content *items, size_t count)
{
    struct cfs_offer offers[UNPACK_BATCH];
    size_t made = 0;
    int rc = 0;
    for (; made < count; made++) {
        struct cfs_content held = items[made];
        held.pack = (struct cfs_digest){0};
        int fd = cfs_content_export(tidy->store, tidy->refs_fd, &held);
        if (fd < 0) {
            rc = fd;
            break;
        }
        offers[made] = (struct cfs_offer){.content = held, .source = {.fd = fd, .size = held.size}};
    }
    cfs_blobs_replace(tidy->store, tidy->refs_fd, offers, made);
    for (size_t i = 0; i < made; i++) {
        rc = CFS_MIN(rc, offers[i].result);
        cfs_closep(&offers[i].source.fd);
    }
    return rc;
}

/* Gives the view its own copies of the few things that it needs from a pack that is going. */
static int unpack(struct tidy *tidy, const struct cfs_digest *pack, struct cfs_content *items,
                  size_t count)
{
    CFS_TRY(measure_packed(tidy, pack, items, count));
    for (size_t done = 0; !tidy->gc->options->dry_run && done < count; done += UNPACK_BATCH)
        CFS_TRY(unpack_batch(tidy, items + done, CFS_MIN(UNPACK_BATCH, count - done)));
    for (size_t i = 0; i < count; i++)
        tidy->gc->added_bytes += cfs_align_up(items[i].size);
    tidy->gc->report->unpacked += count;
    return 0;
}

/* Appends the references that lead into a pack. */
static void select_packed(const struct tidy *tidy, const struct cfs_digest *pack,
                          struct cfs_buf *out)
{
    for (size_t at = 0; at < tidy->packed.size; at += sizeof(struct cfs_content)) {
        const struct cfs_content *item = (const struct cfs_content *)(tidy->packed.data + at);
        if (cfs_digest_equal(&item->pack, pack))
            cfs_buf_add(out, item, sizeof *item);
    }
}

static int leave_pack(struct tidy *tidy, const struct cfs_digest *pack)
{
    cfs_autobuf struct cfs_buf items = {0};
    if (!cfs_table_find(&tidy->gc->packs, pack))
        select_packed(tidy, pack, &items);
    size_t count = items.size / sizeof(struct cfs_content);
    return count ? unpack(tidy, pack, (struct cfs_content *)items.data, count) : 0;
}

/* Drops a link that nothing needs, and moves one to the inode that packs/ now has. */
static int tidy_link(struct tidy *tidy, const struct cfs_digest *pack)
{
    const struct cfs_store *store = tidy->store;
    bool dry_run = tidy->gc->options->dry_run;
    struct cfs_name link = cfs_name_of(CFS_PACK_LINK_PREFIX, pack);
    struct cfs_name shared = cfs_name_of(CFS_DIR_PACKS "/", pack);
    struct stat held, listed;
    if (fstatat(tidy->refs_fd, link.text, &held, 0) < 0)
        return cfs_fail_errno("cannot read refs/%s", link.text);
    cfs_autobuf struct cfs_buf items = {0};
    if (!dry_run || cfs_table_find(&tidy->gc->packs, pack))
        select_packed(tidy, pack, &items);
    if (items.size) {
        if (fstatat(store->fd, shared.text, &listed, 0) < 0 || listed.st_ino == held.st_ino)
            return 0;
        /* As with a blob, what the view reads now must be sound. */
        CFS_TRY(measure_packed(tidy, pack, (struct cfs_content *)items.data,
                               items.size / sizeof(struct cfs_content)));
        if (cfs_pack_check(store, store->fd, shared.text, pack) < 0 ||
            (!dry_run && cfs_refs_link(store->fd, shared.text, tidy->refs_fd, link.text) < 0))
            return 0;
    } else if (!dry_run &&
               (fsync(tidy->refs_fd) < 0 || unlinkat(tidy->refs_fd, link.text, 0) < 0)) {
        return cfs_fail_errno("cannot remove refs/%s", link.text);
    }
    (void)gc_count_link(tidy->gc, &held);
    return 0;
}

static int tidy_refs(struct tidy *tidy)
{
    const struct cfs_gc_report *report = tidy->gc->report;
    bool dry_run = tidy->gc->options->dry_run;
    cfs_autoclose int lock = cfs_refs_lock(tidy->refs_fd);
    CFS_TRY(lock);
    if (!dry_run)
        CFS_TRY(cfs_remove_tree(tidy->refs_fd, CFS_REFS_STAGED));
    CFS_TRY(list_refs(tidy));
    CFS_TRY(merge_blobs(tidy));
    uint64_t unpacked = report->unpacked;
    for (size_t at = 0; at < tidy->links.size; at += CFS_DIGEST_SIZE)
        CFS_TRY(leave_pack(tidy, (const struct cfs_digest *)(tidy->links.data + at)));
    /* Unpacking may have pointed a reference into any pack, so look again before dropping links. */
    if (!dry_run && unpacked != report->unpacked) {
        tidy->packed.size = tidy->links.size = 0;
        CFS_TRY(list_refs(tidy));
    }
    for (size_t at = 0; at < tidy->links.size; at += CFS_DIGEST_SIZE)
        CFS_TRY(tidy_link(tidy, (const struct cfs_digest *)(tidy->links.data + at)));
    return 0;
}

int gc_tidy_refs(struct gc *gc, const char *view)
{
    __attribute__((cleanup(tidy_clear))) struct tidy tidy = {
        .gc = gc, .store = gc->store, .view = view, .refs_fd = upkeep_open_refs(gc->store, view)};
    int rc = tidy.refs_fd < 0 ? tidy.refs_fd : tidy_refs(&tidy);
    /* -ENOENT: the view was removed or reset meanwhile. */
    return rc < 0 && rc != -ENOENT ? cfs_context(rc, "the view of %s", view) : 0;
}
