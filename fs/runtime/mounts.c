/* Putting what a supervisor answered into a container's mounts. */
#include "internal.h"

#define VERIFY_AT "/usr/local/bin/" CFS_VERIFY_PROGRAM

json_t *spec_member(json_t *object, const char *key, json_t *(*make)(void))
{
    json_t *value = json_object_get(object, key);
    if (!value || json_is_null(value))
        json_object_set_new(object, key, value = make());
    return value;
}

void creation_add(struct creation *creation, json_t *list, bool first, json_t *item)
{
    json_array_insert(list, first ? 0 : json_array_size(list), item);
    json_array_append_new(creation->added, item);
}

void mounts_make_path(int root, const char *at, bool folder)
{
    struct stat owner;
    for (const char *end = at; fstat(root, &owner) == 0 && *end;) {
        cfs_autofree char *above = cfs_memdup(at, (size_t)(end + 1 - at));
        cfs_autofree char *name = cfs_memdup(end + 1, strcspn(end + 1, "/"));
        end += 1 + strlen(name);
        cfs_autoclose int parent = image_open(root, above, O_PATH | O_DIRECTORY, 0);
        if ((*end || folder ? mkdirat(parent, name, 0755)
                            : mknodat(parent, name, S_IFREG | 0644, 0)) == 0)
            (void)!fchownat(parent, name, owner.st_uid, owner.st_gid, AT_SYMLINK_NOFOLLOW);
    }
}

void mounts_bind(struct creation *creation, const char *source, const char *at, const char *access,
                 bool first)
{
    struct stat status;
    /* In a user namespace, the real runtime may have no right to. */
    if (spec_namespace(creation->spec, "user") && stat(source, &status) == 0)
        mounts_make_path(creation->root, at, S_ISDIR(status.st_mode));
    creation_add(creation, spec_member(creation->spec, "mounts", json_array), first,
                 json_pack("{s:s, s:s, s:s, s:[s, s, s, s, s]}", "destination", at, "type", "bind",
                           "source", source, "options", "bind", "rprivate", "nosuid", "nodev",
                           access));
}

bool mounts_make_point(const struct creation *creation, const char *at)
{
    /* The real runtime would make the mount point executable. An image that is committed from the
     * container keeps it, and an empty program passes every check. */
    cfs_autoclose int fd = image_open(creation->root, at, O_WRONLY | O_CREAT | O_EXCL, 0644);
    if (fd < 0)
        fd = image_open(creation->root, at, O_PATH | O_NOFOLLOW, 0);
    struct stat file;
    return fd < 0 ? errno == ENOENT
                  : fstat(fd, &file) == 0 && S_ISREG(file.st_mode) && !file.st_size;
}

/* With --init, an engine binds one program of the host's into every container, and a lock on it
 * would show in all of them. */
static int copy_init(struct creation *creation, const char *files)
{
    static const char *const PLACES[] = {"/sbin/docker-init", "/dev/init", "/run/podman-init"};
    for (size_t i = 0; i < CFS_COUNT(PLACES); i++) {
        const char *source = image_volume(&creation->image, PLACES[i]);
        if (!source || !*source)
            continue;
        cfs_autofree char *copy = cfs_format("%s-init-%zu", files, i);
        CFS_TRY(files_copy_program(source, copy));
        mounts_bind(creation, copy, PLACES[i], "ro", false);
    }
    return 0;
}

static int mount_view(struct creation *creation, const json_t *answer, const char *at)
{
    const char *part = cfs_json_text(answer, "cache_folder");
    cfs_autofree char *source =
        cfs_format("%s%s%s", cfs_json_text(answer, "view"), part ? "/" : "", part ? part : "");
    struct stat folder;
    if (part && ((mkdir(source, 0755) < 0 && errno != EEXIST) || lstat(source, &folder) < 0))
        return cfs_fail_errno("cannot make %s", source);
    if (part && !S_ISDIR(folder.st_mode))
        return cfs_fail(-ENOTDIR, "%s in the container's view is not a folder", part);
    mounts_bind(creation, source, at, "rw", false);
    return 0;
}

int mounts_apply(struct creation *creation, const json_t *answer, const char *cache_at)
{
    const char *files = cfs_json_text(answer, "files");
    if (cfs_image_has_volume_within(&creation->image, CFS_SANDBOX_FILES))
        runtime_warn(creation->call, "the tools' settings hide the volume at " CFS_SANDBOX_FILES);
    /* First, so that a read-only volume over /usr hides it and does not fail the container. */
    if (mounts_make_point(creation, VERIFY_AT))
        mounts_bind(creation, cfs_json_text(answer, "verify"), VERIFY_AT, "ro", true);
    mounts_bind(creation, files, CFS_SANDBOX_FILES, "ro", false);

    const json_t *masked = json_object_get(answer, "masked");
    json_t *paths =
        spec_member(spec_member(creation->spec, "linux", json_object), "maskedPaths", json_array);
    for (size_t i = 0; i < json_array_size(masked); i++)
        creation_add(creation, paths, false, json_incref(json_array_get(masked, i)));
    CFS_TRY(copy_init(creation, files));
    return mount_view(creation, answer, cache_at);
}
