/* Adding bases and packs to a store, and removing bases. */
#include "carrelfs/common/direct-reads.h"
#include "common/store/internal.h"

#include "carrelfs/common/base-names.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

int cfs_base_use(const struct cfs_store *store, const struct cfs_digest *id)
{
    cfs_auto(cfs_base) base = NULL;
    CFS_TRY(cfs_base_open(store, id, &base));
    return cfs_base_name_write(store, id);
}

static int highest_sequence(const struct cfs_store *store, uint64_t *out)
{
    cfs_autofree struct cfs_digest *ids = NULL;
    size_t count = 0;
    CFS_TRY(cfs_base_list(store, &ids, &count));
    *out = 0;
    for (size_t i = 0; i < count; i++) {
        cfs_auto(cfs_base) base = NULL;
        if (cfs_base_open(store, &ids[i], &base) == 0)
            *out = CFS_MAX(*out, base->sequence);
    }
    return 0;
}

int cfs_base_last_sequence(const struct cfs_store *store, uint64_t *out)
{
    cfs_autobuf struct cfs_buf line = {0};
    int rc = cfs_read_line(store->fd, CFS_FILE_SEQUENCE, &line);
    CFS_TRY(rc == -ENOENT ? 0 : rc);
    if (rc == 0 && cfs_parse_count((const char *)line.data, out) == 0)
        return 0;
    return highest_sequence(store, out);
}

int cfs_base_install(const struct cfs_store *store, const struct cfs_base *base)
{
    for (size_t i = 0; i < base->pack_count; i++) {
        struct cfs_name pack = cfs_name_of(CFS_DIR_PACKS "/", &base->packs[i].id);
        struct stat file;
        if (fstatat(store->fd, pack.text, &file, 0) < 0)
            return cfs_fail_errno("the base needs %s", pack.text);
        if ((uint64_t)file.st_size != base->packs[i].size)
            return cfs_fail(-EIO, "%s has the wrong size; run carrelfs fsck --repair", pack.text);
    }
    uint64_t last = 0;
    CFS_TRY(cfs_base_last_sequence(store, &last));
    cfs_autofree char *line = cfs_format("%" PRIu64 "\n", CFS_MAX(last, base->sequence));
    CFS_TRY(cfs_replace_file(store->fd, CFS_FILE_SEQUENCE, line, strlen(line)));
    return cfs_replace_file(store->fd, cfs_name_of(CFS_DIR_BASES "/", &base->id).text,
                            base->envelope.data, base->envelope.size);
}

int cfs_base_remove(const struct cfs_store *store, const struct cfs_digest *id)
{
    cfs_autostrings struct cfs_strings names = {0};
    CFS_TRY(cfs_base_names_of(store, id, &names));
    if (cfs_digest_is_zero(id))
        return cfs_fail(-EINVAL, "'none' is not a base that can be removed");
    if (names.count)
        return cfs_fail(-EBUSY,
                        "base %s is current under the name '%s'; choose another with carrelfs base "
                        "use --base %s first",
                        cfs_hex(id).text, names.items[0], names.items[0]);
    if (unlinkat(store->fd, cfs_name_of(CFS_DIR_BASES "/", id).text, 0) < 0)
        return cfs_fail_errno("cannot remove base %s", cfs_hex(id).text);
    CFS_TRY(cfs_sync_dir(store->fd, CFS_DIR_BASES));
    CFS_TRY(cfs_revoked_save_ranges(store, id, CFS_HIDE_REVOKED, NULL, 0));
    CFS_TRY(cfs_revoked_save_ranges(store, id, CFS_HIDE_EMPTIED, NULL, 0));
    return cfs_revoked_save_ranges(store, id, CFS_HIDE_DAMAGED, NULL, 0);
}

/* It replaces a pack of the same name, which may be a damaged one. */
int cfs_pack_install(const struct cfs_store *store, int dirfd, const char *name,
                     const struct cfs_digest *id)
{
    struct cfs_name pack = cfs_name_of(CFS_DIR_PACKS "/", id);
    cfs_autoclose int fd = openat(dirfd, name, O_RDONLY | O_CLOEXEC);
    if (fd < 0 || fchmod(fd, 0600) < 0 || cfs_direct_reads_finish(dirfd, name) < 0 ||
        fsync(fd) < 0 || renameat(dirfd, name, store->fd, pack.text) < 0)
        return cfs_fail_errno("cannot write %s", pack.text);
    if (!store->cached_reads)
        (void)posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED);
    CFS_TRY(cfs_sync_dir(store->fd, CFS_DIR_PACKS));
    return cfs_remove_tree(store->fd, cfs_name_of(CFS_SET_ASIDE_PREFIX, id).text);
}
