/* Opening a store, and making it on first use. */
#include "carrelfs/common/base-names.h"
#include "carrelfs/common/direct-reads.h"
#include "common/store/internal.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

/* Marks a store that is being made, and becomes the format file when it is whole. */
#define UNFINISHED ".carrelfs-unfinished"
#define LINK_PROBE UNFINISHED "-link"

static int check_direct_reads(const struct cfs_store *store, const char *name)
{
    cfs_autoclose int fd = cfs_object_open(store, store->fd, name);
    if (fd == -EINVAL)
        return cfs_fail(-EOPNOTSUPP, "its filesystem has no direct reads (O_DIRECT); use another, "
                                     "or set leaky_cached_reads and accept that channel");
    return fd < 0 ? cfs_fail_errno("cannot open %s", name) : 0;
}

static int check_uncached_reads(const struct cfs_store *store)
{
    int rc = cfs_direct_reads_check(store, false);
    if (rc != CFS_READS_LEAK)
        return rc;
    return cfs_fail(-EOPNOTSUPP, "%s. " CFS_READS_LEAK_ADVICE, cfs_error());
}

static int check_hard_links(const struct cfs_store *store)
{
    (void)unlinkat(store->fd, LINK_PROBE, 0);
    if (linkat(store->fd, UNFINISHED, store->fd, LINK_PROBE, 0) == 0)
        return cfs_remove_tree(store->fd, LINK_PROBE);
    if (errno == EPERM || errno == EOPNOTSUPP || errno == ENOSYS || errno == EMLINK)
        return cfs_fail(-EOPNOTSUPP, "its filesystem has no hard links; use another");
    return cfs_fail_errno("cannot make a hard link");
}

static int check_unused(const struct cfs_store *store)
{
    cfs_autostrings struct cfs_strings names = {0};
    CFS_TRY(cfs_list_dir(store->fd, ".", &names));
    if (cfs_strings_has(&names, UNFINISHED) || names.count == cfs_strings_has(&names, "lost+found"))
        return 0;
    return cfs_fail(-ENOTEMPTY, "it holds other files and is not a carrelfs store; name a new or "
                                "empty folder");
}

static int create(const struct cfs_store *store)
{
    static const char *const folders[] = {CFS_STORE_FOLDERS};
    cfs_autoclose int lock = cfs_open_dir(store->fd, ".");
    CFS_TRY(lock);
    if (cfs_flock(lock, LOCK_EX) < 0)
        return cfs_fail_errno("cannot lock it");
    if (faccessat(store->fd, CFS_FILE_FORMAT, F_OK, 0) == 0)
        return 0;
    CFS_TRY(check_unused(store));

    cfs_autoclose int fd =
        openat(store->fd, UNFINISHED, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    if (fd < 0)
        return cfs_fail_errno("cannot write in it");
    int rc = check_hard_links(store);
    if (rc == 0)
        rc = check_direct_reads(store, UNFINISHED);
    if (rc == 0)
        rc = check_uncached_reads(store);
    if (rc == -EOPNOTSUPP)
        (void)unlinkat(store->fd, UNFINISHED, 0);
    CFS_TRY(rc);
    if (dprintf(fd, "%d\n", CFS_STORE_FORMAT) < 0 || fsync(fd) < 0 || fchmod(store->fd, 0700) < 0)
        return cfs_fail_errno("cannot write in it");
    for (size_t i = 0; i < CFS_COUNT(folders); i++)
        if (mkdirat(store->fd, folders[i], 0700) < 0 && errno != EEXIST)
            return cfs_fail_errno("cannot make the folder %s", folders[i]);
    CFS_TRY(cfs_keys_create(store));
    CFS_TRY(cfs_base_name_write(store, &(struct cfs_digest){0}));
    if (fsync(store->fd) < 0 || renameat(store->fd, UNFINISHED, store->fd, CFS_FILE_FORMAT) < 0 ||
        fsync(store->fd) < 0)
        return cfs_fail_errno("cannot write " CFS_FILE_FORMAT);
    (void)cfs_sync_dir(store->fd, ".."); /* which this user may not be allowed to read */
    return 0;
}

int cfs_store_read_format(struct cfs_store *store)
{
    cfs_autobuf struct cfs_buf text = {0};
    CFS_TRY(cfs_read_line(store->fd, CFS_FILE_FORMAT, &text));
    uint64_t format = 0;
    if (cfs_parse_count((const char *)text.data, &format) < 0 || format == 0)
        return cfs_fail(-EBADMSG, "its format file holds no version number");
    if (format > CFS_STORE_FORMAT)
        return cfs_fail(-EPROTONOSUPPORT,
                        "it has format %" PRIu64 ", which is newer than this program's %d; "
                        "upgrade carrelfs",
                        format, CFS_STORE_FORMAT);
    store->format = format;
    return 0;
}

static int open_store(struct cfs_store *store, const char *path)
{
    struct stat folder;
    if (stat(path, &folder) < 0) {
        if (errno != ENOENT)
            return cfs_fail_errno("cannot open it");
        CFS_TRY(cfs_make_path(path, 0700));
    } else if (S_ISDIR(folder.st_mode) && folder.st_uid != geteuid()) {
        return cfs_fail(-EACCES,
                        "it belongs to uid %u and this is uid %u; run as its owner, or name "
                        "another with --store",
                        folder.st_uid, geteuid());
    }
    store->fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (store->fd < 0)
        return cfs_fail_errno("cannot open it");
    store->path = realpath(path, NULL);
    if (!store->path)
        return cfs_fail_errno("cannot find its full path");
    int rc = cfs_store_read_format(store);
    if (rc == -ENOENT) {
        CFS_TRY(create(store));
        rc = cfs_store_read_format(store);
    }
    CFS_TRY(rc);
    CFS_TRY(check_direct_reads(store, CFS_FILE_FORMAT));
    rc = store->format < CFS_STORE_FORMAT ? cfs_store_migrate(store) : 0;
    /* An older store can be used as it is, which lets a person check it or free some room. */
    if (rc == -EROFS || rc == -ENOSPC || rc == -EDQUOT)
        return 0;
    return rc < 0 ? cfs_context(rc, "cannot migrate it to format %d", CFS_STORE_FORMAT) : 0;
}

int cfs_store_open(const char *path, bool cached_reads, struct cfs_store **out)
{
    cfs_auto(cfs_store) store = cfs_alloc(sizeof *store);
    *store = (struct cfs_store){
        .fd = -1, .cached_reads = cached_reads, .base_name = CFS_DEFAULT_BASE_NAME};
    int rc = open_store(store, path);
    if (rc < 0)
        return cfs_context(rc, "cannot use the store %s", path);
    *out = cfs_steal(store);
    return 0;
}

void cfs_store_free(struct cfs_store *store)
{
    if (!store)
        return;
    cfs_closep(&store->fd);
    free(store->path);
    free(store);
}
