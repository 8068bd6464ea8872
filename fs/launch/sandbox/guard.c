/* Keeps the store and other views out of a sandbox. */
#include "carrelfs/common/paths.h"
#include "launch/sandbox/internal.h"

#include <stdlib.h>
#include <string.h>
#include <sys/sysmacros.h>

/* Whether `path` is the store, holds it, or is a part of it that a sandbox may not have. */
static bool shows_store(const char *path, const char *store, bool scratch)
{
    cfs_autofree char *tmp = cfs_format("%s/" CFS_DIR_TMP "/", store);
    if (scratch && cfs_has_prefix(path, tmp))
        return false;
    return cfs_path_within(store, path) || cfs_path_within(path, store);
}

static int check_place(const struct cfs_sandbox_command *command, const char *what, const char *at)
{
    if (cfs_path_within(at, "/proc") || strcmp(at, "/dev") == 0 ||
        cfs_path_within(at, CFS_SANDBOX_CACHE) || cfs_path_within(CFS_SANDBOX_HOME, at) ||
        (command->keeps_home && cfs_path_within(at, CFS_SANDBOX_HOME)))
        return cfs_fail(-EINVAL, "%s %s would cover a folder of the sandbox's own: use another",
                        what, at);
    return 0;
}

struct guard {
    const struct cfs_sandbox_command *command;
    const char *store;
    bool scratch;
    const struct cfs_strings *views;    /* where they are mounted */
    const struct cfs_strings *writable; /* the working directory, and then the other such paths */
};

static int check_source(const struct guard *guard, const char *what, const char *path)
{
    const char *store = guard->store;
    if (shows_store(path, store, guard->scratch))
        return cfs_fail(-EPERM,
                        "%s %s %s the store %s, which no sandbox may see: keep the two apart", what,
                        path, cfs_path_within(store, path) ? "contains" : "is inside", store);

    for (char **view = guard->views->items; view && *view; view++) {
        bool contains = cfs_path_within(*view, path);
        if (contains || cfs_path_within(path, *view))
            return cfs_fail(-EPERM,
                            "%s %s %s the view that is mounted at %s, which this sandbox may not "
                            "see: mount views elsewhere",
                            what, path, contains ? "contains" : "is inside", *view);
    }
    return 0;
}

/* Whether the way to `path` goes through `directory`, by whatever name. */
static bool passes_through(const char *path, const char *directory)
{
    for (const char *slash = path; *slash && (slash = strchr(slash + 1, '/'));) {
        cfs_autofree char *part = cfs_memdup(path, (size_t)(slash - path));
        cfs_autofree char *real = realpath(part, NULL);
        if (real && cfs_path_within(real, directory))
            return true;
    }
    return false;
}

static int check_further(const struct guard *guard, const char *what, const char *path)
{
    const struct cfs_strings *writable = guard->writable;
    cfs_autofree char *real = realpath(path, NULL);
    if (!real)
        return cfs_fail_errno("%s %s", what, path);
    /* An earlier command may have left a symlink there, to choose what the next one is shown. */
    for (size_t i = 0; i < writable->count; i++)
        if (passes_through(path, writable->items[i]) && !cfs_path_within(real, writable->items[i]))
            return cfs_fail(-EPERM, "%s %s leads out of %s, to %s: name that if you mean it", what,
                            path, i ? writable->items[i] : "the working directory", real);
    CFS_TRY(check_source(guard, what, real));
    return check_place(guard->command, what, real);
}

int cfs_sandbox_check(const struct cfs_store *store, bool scratch,
                      const struct cfs_sandbox_command *command)
{
    static const char what[] = "the working directory";
    cfs_autofree char *store_path = realpath(store->path, NULL);
    if (!store_path)
        return cfs_fail_errno("the store %s", store->path);
    cfs_autofree char *directory = realpath(command->directory, NULL);
    if (!directory)
        return cfs_fail_errno("%s %s", what, command->directory);

    cfs_autostrings struct cfs_strings views = {0}, writable = {0};
    CFS_TRY(list_mounts("self", CFS_FS_TYPE, &views));
    const struct guard guard = {command, store_path, scratch, &views, &writable};
    CFS_TRY(check_source(&guard, what, directory));
    CFS_TRY(check_place(command, what, command->directory_at ? command->directory_at : directory));
    CFS_TRY(check_source(&guard, "the system folder", "/usr"));

    cfs_strings_add(&writable, directory);
    for (size_t i = 0; i < command->launch->writable.count; i++)
        sandbox_add_real(command->launch->writable.items[i], &writable);
    for (size_t i = 0; i < command->launch->read_only.count; i++)
        CFS_TRY(check_further(&guard, "the read-only path", command->launch->read_only.items[i]));
    for (size_t i = 0; i < command->launch->writable.count; i++)
        CFS_TRY(check_further(&guard, "the writable path", command->launch->writable.items[i]));
    return 0;
}

/* The store's filesystem and its path there, which a bind mount does not disguise. */
static int locate_store(const struct cfs_store *store, char **device, char **path)
{
    cfs_autofree char *real = realpath(store->path, NULL);
    if (!real)
        return cfs_fail_errno("the store %s", store->path);
    cfs_autobuf struct cfs_buf table = {0};
    char *rest;
    CFS_TRY(read_mounts("self", &table, &rest));
    struct mount_line best = {0};
    for (struct mount_line mount; next_mount(&rest, &mount);)
        if (cfs_path_within(real, mount.point) &&
            (!best.point || strlen(mount.point) >= strlen(best.point)))
            best = mount;
    if (!best.point)
        return cfs_fail(-ENOENT, "cannot find the filesystem of the store %s", real);

    const char *below = real + (strcmp(best.point, "/") == 0 ? 0 : strlen(best.point));
    *device = cfs_strdup(best.device);
    *path = cfs_format("%s%s", *below && strcmp(best.root, "/") == 0 ? "" : best.root, below);
    return 0;
}

int cfs_sandbox_confirm(const struct sandbox_launch *launch, pid_t pid)
{
    CFS_TRY(sandbox_finish_mounts(launch, pid));
    cfs_autofree char *device = NULL;
    cfs_autofree char *store = NULL;
    CFS_TRY(locate_store(launch->store, &device, &store));

    struct stat view;
    if (stat(launch->view_dir, &view) < 0)
        return cfs_fail_errno("the view at %s", launch->view_dir);
    cfs_autofree char *own = cfs_format("%u:%u", major(view.st_dev), minor(view.st_dev));
    cfs_autofree char *process = cfs_format("%d", (int)pid);
    cfs_autobuf struct cfs_buf table = {0};
    char *rest;
    CFS_TRY(read_mounts(process, &table, &rest));
    for (struct mount_line mount; next_mount(&rest, &mount);) {
        const char *shown = NULL;
        if (strcmp(mount.type, CFS_FS_TYPE) == 0 && strcmp(mount.device, own) != 0)
            shown = "another view";
        else if (strcmp(mount.type, "proc") == 0 && !cfs_path_within(mount.point, "/proc"))
            shown = "the host's processes";
        else if (strcmp(mount.device, device) == 0 &&
                 shows_store(mount.root, store, launch->scratch))
            shown = "the store";
        if (shown)
            return cfs_fail(-EPERM, "the mount at %s would show the sandbox %s: leave it out",
                            mount.point, shown);
    }
    return 0;
}
