/* Mounts a view where bubblewrap, running as the view's owner, can reach it. */
#include "launch/sandbox/internal.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/mount.h>
#include <unistd.h>

/* Root's mount points: another owner could not pass through the store, which is private. Each is
 * <random>/view, and the <random> folder is locked for as long as it is in use. */
#define RUNTIME_DIR "/run/carrelfs"
#define PASSABLE 0711

struct cfs_sandbox {
    struct sandbox_launch launch;
    char *dir;
    struct cfs_tmpdir *scratch; /* holds the mount point, unless `holder` does */
    char *holder;
    int holder_fd;
    pid_t keeper;
};

/* Removes the mount points of callers that were killed. It looks at every sandbox's, so it is done
 * when the command has ended and cannot time it. */
static void sweep(void)
{
    cfs_autoclose int runtime = open(RUNTIME_DIR, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (runtime < 0 || flock(runtime, LOCK_EX | LOCK_NB) < 0)
        return;
    cfs_autostrings struct cfs_strings names = {0};
    cfs_list_dir(runtime, ".", &names);
    for (size_t i = 0; i < names.count; i++) {
        cfs_autoclose int holder = cfs_open_dir(runtime, names.items[i]);
        if (holder < 0 || flock(holder, LOCK_EX | LOCK_NB) < 0)
            continue;
        cfs_autofree char *dir = cfs_format(RUNTIME_DIR "/%s/view", names.items[i]);
        umount2(dir, MNT_DETACH | UMOUNT_NOFOLLOW);
        rmdir(dir);
        unlinkat(runtime, names.items[i], AT_REMOVEDIR);
    }
}

static int make_holder(struct cfs_sandbox *sandbox)
{
    CFS_TRY(cfs_make_path(RUNTIME_DIR, PASSABLE));
    cfs_autoclose int runtime = cfs_open_dir(AT_FDCWD, RUNTIME_DIR);
    CFS_TRY(runtime);
    if (fchmod(runtime, PASSABLE) < 0 || flock(runtime, LOCK_SH) < 0)
        return cfs_fail_errno("cannot use " RUNTIME_DIR);

    sandbox->holder = cfs_format(RUNTIME_DIR "/%s", cfs_random_name("").text);
    sandbox->holder_fd = cfs_make_dir(AT_FDCWD, sandbox->holder);
    CFS_TRY(sandbox->holder_fd);
    if (fchmod(sandbox->holder_fd, PASSABLE) < 0 || flock(sandbox->holder_fd, LOCK_EX) < 0)
        return cfs_fail_errno("cannot use %s", sandbox->holder);
    return 0;
}

static int make_mount_point(struct cfs_sandbox *sandbox)
{
    bool own = sandbox->launch.uid == geteuid();
    if (!own && geteuid() != 0)
        return cfs_fail(-EPERM, "only root can run a command as user %u: give --owner %u",
                        sandbox->launch.uid, geteuid());
    if (own && (geteuid() != 0 || access("/run", W_OK) < 0))
        CFS_TRY(cfs_tmpdir_new(sandbox->launch.store, &sandbox->scratch));
    else
        CFS_TRY(make_holder(sandbox));
    sandbox->dir =
        cfs_format("%s/view", sandbox->scratch ? sandbox->scratch->path : sandbox->holder);
    return cfs_make_path(sandbox->dir, 0700);
}

int cfs_sandbox_open(const struct cfs_store *store, const struct cfs_mount_options *mount,
                     struct cfs_sandbox **out)
{
    cfs_auto(cfs_sandbox) sandbox = cfs_alloc(sizeof(*sandbox));
    sandbox->holder_fd = -1;
    sandbox->launch = (struct sandbox_launch){.store = store,
                                              .scratch = cfs_views_is_scratch(mount->name),
                                              .uid = mount->view.uid,
                                              .gid = mount->view.gid};
    CFS_TRY(make_mount_point(sandbox));
    sandbox->launch.view_dir = sandbox->dir;

    struct cfs_mount_options attached = *mount;
    attached.dir = sandbox->dir;
    attached.attached = true;
    pid_t keeper;
    CFS_TRY(cfs_mount(store, &attached, &keeper));
    sandbox->keeper = keeper;
    *out = cfs_steal(sandbox);
    return 0;
}

const char *cfs_sandbox_dir(const struct cfs_sandbox *sandbox)
{
    return sandbox->dir;
}

int cfs_sandbox_exec(struct cfs_sandbox *sandbox, const struct cfs_sandbox_command *command)
{
    CFS_TRY(cfs_sandbox_check(sandbox->launch.store, sandbox->launch.scratch, command));
    sandbox->launch.command = command;
    return sandbox_launch_run(&sandbox->launch);
}

int cfs_sandbox_interrupted(const struct cfs_sandbox *sandbox)
{
    return sandbox->launch.interrupted;
}

void cfs_sandbox_begin_closing(const struct cfs_sandbox *sandbox)
{
    if (sandbox->keeper > 0)
        (void)kill(sandbox->keeper, SIGTERM);
}

int cfs_sandbox_close(struct cfs_sandbox *sandbox)
{
    int rc = sandbox->keeper > 0 ? cfs_mount_wait(sandbox->keeper, true) : 0;
    cfs_autofree char *message = cfs_strdup(cfs_error());
    /* A keeper that was killed has left its mount. */
    if (sandbox->dir && rmdir(sandbox->dir) < 0 && errno == EBUSY) {
        cfs_unmount(sandbox->dir);
        rmdir(sandbox->dir);
    }
    if (sandbox->holder) {
        rmdir(sandbox->holder);
        sweep();
    }
    cfs_tmpdir_free(sandbox->scratch);
    cfs_closep(&sandbox->holder_fd);
    free(sandbox->holder);
    free(sandbox->dir);
    free(sandbox);
    cfs_error_set("%s", message);
    return rc;
}

void cfs_sandbox_free(struct cfs_sandbox *sandbox)
{
    cfs_autofree char *message = cfs_strdup(cfs_error());
    cfs_sandbox_close(sandbox);
    cfs_error_set("%s", message);
}
