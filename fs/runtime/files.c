/* The files that a container is given besides its view. They are copies in a tmpfs of its own. A
 * file that was bound into every container would carry locks from one to another, and a folder on
 * the store's disk would show that disk's free space. */
#include "internal.h"

#include "carrelfs/ecosystem/profile.h"
#include "carrelfs/launch/export.h"

#include <sys/mount.h>
#include <sys/sendfile.h>

int files_copy_program(const char *source, const char *target)
{
    cfs_autoclose int from = open(source, O_RDONLY | O_CLOEXEC);
    if (from < 0)
        return cfs_fail_errno("cannot open %s", source);
    cfs_autoclose int to = open(target, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0755);
    ssize_t sent = to < 0 ? -1 : 1;
    while (sent > 0)
        sent = sendfile(to, from, NULL, CFS_GIB);
    return sent < 0 || fchmod(to, 0755) < 0 ? cfs_fail_errno("cannot write %s", target) : 0;
}

int files_put(const char *path, const struct cfs_buf *text, const struct stat *like)
{
    cfs_autoclose int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    (void)!fchown(fd, like->st_uid, like->st_gid);
    if (fd < 0 || fchmod(fd, like->st_mode & ACCESSPERMS) < 0 ||
        cfs_write_all(fd, text->data, text->size) < 0)
        return cfs_fail_errno("cannot write %s", path);
    return 0;
}

int files_mount(const char *folder)
{
    cfs_autofree char *files = cfs_format("%s/" FOLDER_FILES, folder);
    CFS_TRY(cfs_make_path(files, 0700));
    if (mount("tmpfs", files, "tmpfs", MS_NOSUID | MS_NODEV, "mode=0755,size=32m") < 0)
        return cfs_fail_errno("cannot mount a tmpfs on %s", files);
    cfs_autofree char *source = cfs_sibling_path(CFS_VERIFY_PROGRAM);
    cfs_autofree char *target = cfs_format("%s/" CFS_VERIFY_PROGRAM, files);
    return files_copy_program(source, target);
}

/* With no gateway, the view is a tool's only way to the base. */
static json_t *describe_caches(const struct cfs_launch_options *options)
{
    json_t *caches = json_array();
    for (size_t i = 0; i < options->profiles->count; i++) {
        const struct cfs_profile *profile = &options->profiles->items[i];
        json_array_append_new(
            caches, json_pack("{s:s, s:o, s:b}", "folder", profile->folder, "usual",
                              cfs_strings_json(&profile->usual_cache), "stays",
                              profile->holds_installs && options->gateway && !options->linked));
    }
    return caches;
}

int files_write(const char *folder, struct cfs_launch_options options, json_t *answer)
{
    bool usual = strcmp(options.cache_at, CFS_SANDBOX_CACHE) == 0;
    cfs_autofree char *part =
        cfs_format("%s/" FOLDER_FILES "/%s", folder, usual ? "usual" : "other");
    cfs_autoclose int fd = cfs_make_dir(AT_FDCWD, part);
    CFS_TRY(fd);
    if (fchmod(fd, 0755) < 0)
        return cfs_fail_errno("cannot make %s", part);

    cfs_auto(cfs_profiles) profiles = NULL;
    CFS_TRY(cfs_profiles_load(options.config, &profiles));
    options.profiles = profiles;
    options.files_fd = fd;
    cfs_autolaunch struct cfs_launch launch = {0};
    cfs_autostrings struct cfs_strings placed = {0}, built_in = {0};
    CFS_TRY(cfs_launch_build(&options, &launch));
    CFS_TRY(cfs_launch_list_files(&launch, CFS_FILES_ROOT, &placed));
    /* An image may have what `carrelfs env DIR --at /cache` prints. With a volume of its own at
     * /cache, it means that volume. */
    if (usual)
        cfs_profiles_env(profiles, CFS_SANDBOX_CACHE, CFS_SANDBOX_CACHE "/" CFS_ENV_FILES,
                         &built_in);

    json_object_set_new(answer, "files", json_string(part));
    json_object_set_new(answer, "caches", describe_caches(&options));
    json_object_set_new(answer, "any_user", json_boolean(options.config->any_user));
    json_object_set_new(answer, "placed", cfs_strings_json(&placed));
    json_object_set_new(answer, "masked", cfs_strings_json(&launch.masked));
    json_object_set_new(answer, "cache_folder", json_string(launch.cache_folder));
    json_object_set_new(answer, "verify",
                        json_sprintf("%s/" FOLDER_FILES "/" CFS_VERIFY_PROGRAM, folder));
    json_object_set_new(answer, "variables", cfs_launch_variables_json(&launch));
    json_object_set_new(answer, "replaces", cfs_strings_json(&built_in));
    return 0;
}
