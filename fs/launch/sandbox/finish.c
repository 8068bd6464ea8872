/* The mounts that bubblewrap cannot make. A helper process makes them while the command waits at
 * the gate. */
#include "launch/sandbox/internal.h"

#include <fcntl.h>
#include <linux/nsfs.h>
#include <sched.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/statvfs.h>
#include <sys/wait.h>
#include <unistd.h>

#define MESSAGE_MAX 1024

/* Without root these are the host's own devices. Through a read-only mount they still work, but
 * their times and modes cannot be changed, which every other sandbox would see. */
static int protect_devices(void)
{
    for (const char *const *device = SANDBOX_DEVICES; *device; device++) {
        struct statvfs now;
        /* A user namespace may drop none of the flags that it inherited. */
        if (statvfs(*device, &now) < 0 ||
            mount("none", *device, NULL,
                  MS_REMOUNT | MS_BIND | MS_RDONLY | (now.f_flag & (ST_NOSUID | ST_NOEXEC)),
                  NULL) < 0)
            return cfs_fail_errno("cannot make %s read-only", *device);
    }
    return 0;
}

/* It is done inside the sandbox, where a symlink of the agent's cannot lead to the host. */
static int show_part_of_cache(const char *name, mode_t mode, const char *at)
{
    cfs_autofree char *path = cfs_format(CFS_SANDBOX_CACHE "/%s", name);
    struct stat status;
    bool found = lstat(path, &status) == 0, is_folder = found && S_ISDIR(status.st_mode);
    bool ready = is_folder || ((!found || unlink(path) == 0) && mkdir(path, mode) == 0);
    if (!ready || mount(path, at, NULL, MS_BIND, NULL) < 0)
        return cfs_fail_errno("cannot show the view's folder %s at %s", name, at);
    return 0;
}

static int show_parts_of_cache(const struct cfs_sandbox_command *command)
{
    if (command->launch->cache_folder)
        CFS_TRY(show_part_of_cache(command->launch->cache_folder, 0755, CFS_SANDBOX_CACHE));
    int rc = command->keeps_home ? show_part_of_cache(CFS_KEPT_HOME, 0700, CFS_SANDBOX_HOME) : 0;
    /* Whoever has filled the view must be able to come back and empty it. */
    return rc == -EDQUOT || rc == -ENOSPC ? 0 : rc;
}

static int in_helper(const struct sandbox_launch *launch, pid_t pid)
{
    cfs_autofree char *path = cfs_format("/proc/%d", (int)pid);
    cfs_autoclose int process = open(path, O_PATH | O_CLOEXEC);
    cfs_autoclose int root = openat(process, "root", O_PATH | O_CLOEXEC);
    cfs_autoclose int theirs = openat(process, "ns/mnt", O_RDONLY | O_CLOEXEC);
    cfs_autoclose int users = theirs < 0 ? -1 : ioctl(theirs, NS_GET_USERNS);
    if (root < 0 || users < 0 || fchdir(launch->command->launch->files_fd) < 0)
        return cfs_fail_errno("cannot open its namespaces");
    /* It is never freed: the process ends next. */
    static struct sandbox_mounts mounts;
    CFS_TRY(list_mounts(path + strlen("/proc/"), NULL, &mounts.points));
    /* Who may not mount on the host may do so in the sandbox's user namespace. */
    if (unshare(CLONE_NEWNS) < 0 && (!sandbox_become(launch->uid, launch->gid) ||
                                     setns(users, CLONE_NEWUSER) < 0 || unshare(CLONE_NEWNS) < 0))
        return cfs_fail_errno("cannot enter its user namespace");
    CFS_TRY(sandbox_make_own_inodes(root, launch->view_dir, &mounts));

    /* bubblewrap leaves its binds as slaves, so what the host later mounts below them would appear.
     */
    if (setns(theirs, CLONE_NEWNS) < 0 || mount("none", "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0)
        return cfs_fail_errno("cannot make its mounts private");
    CFS_TRY(sandbox_show_own_inodes(&mounts));
    CFS_TRY(protect_devices());
    return show_parts_of_cache(launch->command);
}

int sandbox_finish_mounts(const struct sandbox_launch *launch, pid_t pid)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return cfs_fail_errno("cannot make a pipe");
    cfs_autoclose int from_helper = ends[0];
    pid_t helper = fork();
    if (helper == 0) {
        int rc = in_helper(launch, pid);
        if (rc < 0)
            (void)cfs_write_all(ends[1], cfs_error(), strnlen(cfs_error(), MESSAGE_MAX));
        _exit(rc < 0);
    }
    close(ends[1]);
    int status;
    if (helper < 0 || waitpid(helper, &status, 0) < 0)
        return cfs_fail_errno("cannot start a process");
    char message[MESSAGE_MAX + 1] = "";
    (void)cfs_read_all(from_helper, message, MESSAGE_MAX);
    return status == 0 ? 0
                       : cfs_fail(-EIO, "cannot finish the sandbox: %s",
                                  message[0] ? message : "its helper was killed");
}
