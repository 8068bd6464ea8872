/* A container's folder. It is a temporary folder of the store, so `gc` removes one that nobody has
 * locked, as after a reboot. */
#include "internal.h"

#include "carrelfs/common/paths.h"

#include <libgen.h>
#include <sys/file.h>
#include <sys/mount.h>

#define ANSWER_SUFFIX ".json"
#define RETRY_US 1000
/* How long `create` waits for an earlier container of the same id to be cleared away. */
#define CLAIM_WITHIN (10 * CFS_SECOND)
#define RELEASE_WITHIN (60 * CFS_SECOND)

bool is_engine_id(const char *id)
{
    struct cfs_digest digest;
    return cfs_digest_parse(id, &digest) == 0 && strcmp(cfs_hex(&digest).text, id) == 0;
}

char *container_name(const char *root, const char *id)
{
    if (is_engine_id(id))
        return cfs_format(NAME_PREFIX "%s", id);
    cfs_autofree char *here = root && root[0] != '/' ? get_current_dir_name() : NULL;
    cfs_autofree char *whole = cfs_format("%s/%s", here ? here : "", root ? root : "");
    cfs_autobuf struct cfs_buf plain = {0};
    bool is_plain = cfs_path_normalise(whole, &plain) == 0 && plain.size;
    cfs_autofree char *both = cfs_format("%s\n%s", is_plain ? (char *)plain.data : whole, id);
    struct cfs_digest digest = cfs_sha256(both, strlen(both));
    return cfs_format(NAME_PREFIX "%s", cfs_hex(&digest).text);
}

char *folder_path(const char *store, const char *name)
{
    return cfs_format("%s/" CFS_DIR_TMP "/%s", store, name);
}

char *folder_covers(const char *folder, const char *name)
{
    return cfs_format("%s/" FOLDER_FILES "/trust-%s", folder, name);
}

/* The keeper of a supervisor that was killed may still be saving the view. */
static int remove_view(const struct cfs_store *store, const char *name)
{
    if (cfs_views_is_held(store, name))
        return 0;
    int64_t deadline = cfs_monotonic() + RELEASE_WITHIN;
    int rc = 0;
    while ((rc = cfs_views_remove(store, name)) == -EBUSY && cfs_monotonic() < deadline)
        (void)usleep(RETRY_US);
    return rc == -ENOENT ? 0 : rc;
}

int folder_release(const struct cfs_store *store, const char *name)
{
    cfs_autofree char *folder = folder_path(store->path, name);
    cfs_autofree char *view = cfs_format("%s/" FOLDER_VIEW, folder);
    cfs_autofree char *files = cfs_format("%s/" FOLDER_FILES, folder);
    (void)placed_save(folder, name);
    (void)umount2(files, MNT_DETACH | UMOUNT_NOFOLLOW);
    /* The view is still mounted only if its supervisor or its keeper was killed. */
    if (rmdir(view) < 0 && errno == EBUSY && cfs_unmount(view) < 0)
        (void)umount2(view, MNT_DETACH | UMOUNT_NOFOLLOW);
    CFS_TRY(remove_view(store, name));
    CFS_TRY(cfs_remove_tree(AT_FDCWD, folder));
    /* Not at `delete`, for which Podman leaves out the arguments that may name the store. */
    if (faccessat(store->fd, cfs_view_path(name, NULL).text, F_OK, 0) == 0)
        lifetime_follow(store, name);
    return 0;
}

/* Waits until no supervisor has the folder, and releases what one left. */
static int clear(const struct cfs_store *store, const char *name, int64_t patience)
{
    cfs_autofree char *folder = folder_path(store->path, name);
    cfs_autoclose int fd = cfs_open_dir(AT_FDCWD, folder);
    if (fd < 0)
        return fd == -ENOENT ? 0 : fd;
    for (int64_t deadline = cfs_monotonic() + patience; flock(fd, LOCK_EX | LOCK_NB) < 0;) {
        if (cfs_monotonic() > deadline)
            return cfs_fail(-EBUSY, "the view of %s is still in use by a container of that id",
                            name);
        (void)usleep(RETRY_US);
    }
    struct stat status;
    return fstat(fd, &status) == 0 && status.st_nlink == 0 ? 0 : folder_release(store, name);
}

int folder_claim(const struct cfs_store *store, const char *name)
{
    CFS_TRY(clear(store, name, CLAIM_WITHIN));
    /* It is locked before it has its name, so that neither gc nor `delete` can take it. */
    cfs_auto(cfs_tmpdir) scratch = NULL;
    CFS_TRY(cfs_tmpdir_new(store, &scratch));
    cfs_autofree char *folder = folder_path(store->path, name);
    if (renameat2(AT_FDCWD, scratch->path, AT_FDCWD, folder, RENAME_NOREPLACE) < 0)
        return cfs_fail_errno("cannot make %s", folder);
    CFS_TRY(remove_view(store, name));
    return cfs_steal_fd(&scratch->fd);
}

/* The path of a container's saved answer in some pod's folder, or NULL. */
static char *find_answer(const char *store, const char *name)
{
    cfs_autofree char *scratch = cfs_format("%s/" CFS_DIR_TMP, store);
    cfs_autostrings struct cfs_strings folders = {0};
    (void)cfs_list_dir(AT_FDCWD, scratch, &folders);
    for (size_t i = 0; i < folders.count; i++) {
        cfs_autofree char *path =
            cfs_format("%s/%s/%s" ANSWER_SUFFIX, scratch, folders.items[i], name);
        if (cfs_has_prefix(folders.items[i], NAME_PREFIX) && access(path, F_OK) == 0)
            return cfs_steal(path);
    }
    return NULL;
}

int folder_save_answer(const char *folder, const char *name, const json_t *answer)
{
    /* It is about a live container, so it is not synced. */
    cfs_autofree char *path = cfs_format("%s/%s" ANSWER_SUFFIX, folder, name);
    return json_dump_file(answer, path, 0) < 0 ? cfs_fail_errno("cannot write %s", path) : 0;
}

int folder_load_answer(const char *store, const char *name, bool in_pods, json_t **out)
{
    cfs_autofree char *own =
        cfs_format("%s/" CFS_DIR_TMP "/%s/%s" ANSWER_SUFFIX, store, name, name);
    int rc = cfs_json_load(AT_FDCWD, own, out);
    cfs_autofree char *in_pod = rc == -ENOENT && in_pods ? find_answer(store, name) : NULL;
    return in_pod ? cfs_json_load(AT_FDCWD, in_pod, out) : rc;
}

int folder_forget(const struct cfs_config *config, const char *name)
{
    cfs_autofree char *folder = folder_path(config->store, name);
    if (access(folder, F_OK) < 0) {
        cfs_autofree char *in_pod = find_answer(config->store, name);
        if (!in_pod)
            return 0;
        CFS_TRY(cfs_remove_tree(AT_FDCWD, in_pod));
        cfs_autofree char *covers = folder_covers(dirname(in_pod), name);
        return cfs_remove_tree(AT_FDCWD, covers);
    }
    cfs_auto(cfs_store) store = NULL;
    CFS_TRY(cfs_store_open(config->store, config->leaky_cached_reads, &store));
    return clear(store, name, RELEASE_WITHIN);
}
