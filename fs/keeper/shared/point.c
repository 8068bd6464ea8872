/* Mounting and unmounting: by the system calls where they are allowed, else by fusermount3. */
#include "shared.h"

#include <fuse.h>
#include <poll.h>
#include <spawn.h>
#include <sys/mount.h>
#include <sys/sysmacros.h>
#include <sys/vfs.h>
#include <sys/wait.h>

#define FUSE_DEVICE "/dev/fuse"
#define FUSE_CONF "/etc/fuse.conf"
#define HELPER "fusermount3"
/* The source is the same for every mount: mountinfo must name no principal and no store. */
#define SOURCE "carrelfs"

#define DEAD_ANSWERS_WITHIN_MS 2000

/* Gives the line of /proc/self/mountinfo for a mount, if it is a view's. The caller frees it. */
static char *view_mount_line(uint64_t id)
{
    FILE *mounts = fopen("/proc/self/mountinfo", "re");
    if (!mounts)
        return NULL;
    cfs_autofree char *line = NULL;
    size_t size = 0;
    bool found = false;
    while (!found && getline(&line, &size, mounts) > 0)
        found = strtoull(line, NULL, 10) == id;
    (void)fclose(mounts);
    /* A space in a path is written as \040, so only the separator can match. */
    return found && strstr(line, " - " CFS_FS_TYPE " ") ? cfs_steal(line) : NULL;
}

static void describe_mount(uint64_t id, struct mount_point *out)
{
    static const char MOUNTER[] = ",user_id=";
    cfs_autofree char *line = view_mount_line(id);
    const char *mounter = line ? strstr(strrchr(line, ' '), MOUNTER) : NULL;
    if (!mounter)
        return;
    out->is_view = true;
    out->mounter = (uid_t)strtoul(mounter + strlen(MOUNTER), NULL, 10);
    /* The second field is the parent's id, and the fifth is the mount point. */
    char *rest = line;
    const char *fields[5];
    for (size_t i = 0; i < CFS_COUNT(fields); i++)
        fields[i] = strsep(&rest, " ");
    cfs_autofree char *parent = view_mount_line(strtoull(fields[1], NULL, 10));
    cfs_autofree char *same_point = cfs_format(" / %s ", fields[4]);
    out->covers_view = parent && strstr(parent, same_point);
}

int keeper_point_find(const char *dir, struct mount_point *out)
{
    *out = (struct mount_point){0};
    cfs_autoclose int fd = open(dir, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0 && errno == ENOENT)
        return cfs_fail(-ENOENT, "the mount point %s does not exist; make it with mkdir", dir);
    if (fd < 0)
        return cfs_fail_errno("cannot use %s as a mount point", dir);
    cfs_autofree char *link = cfs_format("/proc/self/fd/%d", fd);
    struct statx file;
    if (readlink(link, out->path, sizeof out->path - 1) < 0 ||
        statx(fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_MNT_ID, &file) < 0)
        return cfs_fail_errno("cannot look at %s", dir);
    out->device = makedev(file.stx_dev_major, file.stx_dev_minor);
    if (file.stx_attributes & STATX_ATTR_MOUNT_ROOT)
        describe_mount(file.stx_mnt_id, out);
    return 0;
}

/* The kernel answers at once for a dead mount. A live server could keep the question for ever, and
 * not even SIGKILL ends that wait, so it is asked by a process that can be left behind. */
bool keeper_point_is_dead(const struct mount_point *point)
{
    int ends[2];
    if (!point->is_view || pipe2(ends, O_CLOEXEC) < 0)
        return false;
    cfs_autoclose int from_child = ends[0];
    pid_t child = fork();
    bool dead = false;
    if (child == 0) {
        cfs_close_others(&ends[1], 1);
        (void)close_range(STDIN_FILENO, STDERR_FILENO, 0);
        struct statfs figures;
        dead = statfs(point->path, &figures) < 0 && (errno == ENOTCONN || errno == ECONNABORTED);
        _exit(cfs_write_all(ends[1], &dead, sizeof dead) < 0);
    }
    cfs_closep(&ends[1]);
    if (child < 0)
        return false;
    struct pollfd answer = {from_child, POLLIN};
    if (TEMP_FAILURE_RETRY(poll(&answer, 1, DEAD_ANSWERS_WITHIN_MS)) > 0) {
        (void)cfs_read_all(from_child, &dead, sizeof dead);
        (void)TEMP_FAILURE_RETRY(waitpid(child, NULL, 0));
    } else {
        (void)kill(child, SIGKILL);
    }
    return dead;
}

static bool users_may_share(void)
{
    cfs_autobuf struct cfs_buf file = {0};
    if (cfs_read_file(AT_FDCWD, FUSE_CONF, CFS_MIB, &file) < 0)
        return false;
    char *rest = NULL;
    for (const char *line = strtok_r((char *)file.data, "\n", &rest); line;
         line = strtok_r(NULL, "\n", &rest))
        if (cfs_has_prefix(line + strspn(line, " \t"), "user_allow_other"))
            return true;
    return false;
}

/* Not by PATH, which may lead into a project that an agent writes. */
static const char *find_helper(void)
{
    static const char *const PLACES[] = {"/usr/bin/" HELPER, "/bin/" HELPER,
                                         "/usr/local/bin/" HELPER};
    for (size_t i = 0; i < CFS_COUNT(PLACES); i++)
        if (access(PLACES[i], X_OK) == 0)
            return PLACES[i];
    return NULL;
}

int cfs_mount_possible(void)
{
    cfs_autoclose int fd = open(FUSE_DEVICE, O_RDWR | O_CLOEXEC);
    if (fd < 0 && errno == EACCES)
        return cfs_fail(-EACCES, "this user may not open " FUSE_DEVICE ": run carrelfs as root, or "
                                 "have root give the device mode 0666, as udev usually does");
    if (fd < 0)
        return cfs_fail(cfs_errno(),
                        "cannot open " FUSE_DEVICE " (%s): load the module with 'modprobe "
                        "fuse'; in a container, pass the device in",
                        strerror(errno));
    if (geteuid() != 0 && !find_helper())
        return cfs_fail(-ENOENT,
                        "only root can mount without " HELPER ": install the fuse3 package");
    return 0;
}

static int attach_by_helper(const char *path, uid_t owner)
{
    bool share = users_may_share();
    if (!share && owner != geteuid())
        return cfs_fail(-EPERM, "only root can mount a view for another user, unless " FUSE_CONF
                                " has the line user_allow_other");
    cfs_autofree char *options = cfs_format(
        "default_permissions,nosuid,nodev,noatime,fsname=" SOURCE ",subtype=" SOURCE "%s",
        share ? ",allow_other" : "");
    int fd = fuse_open_channel(path, options);
    if (fd < 0)
        return cfs_fail(
            -EPERM,
            HELPER
            " could not mount on %s: it must be setuid root, and the folder must be yours to write "
            "to and, on Ubuntu, under your home, /tmp or /mnt; the view's log has its message",
            path);
    return fd;
}

int keeper_point_attach(const char *path, uid_t owner, bool any_user)
{
    cfs_autoclose int fd = open(FUSE_DEVICE, O_RDWR | O_CLOEXEC);
    if (fd < 0)
        return cfs_fail_errno("cannot open " FUSE_DEVICE);
    cfs_autofree char *options =
        cfs_format("fd=%d,rootmode=%o,user_id=%u,group_id=%u,allow_other%s", fd, (unsigned)S_IFDIR,
                   geteuid(), getegid(), any_user ? "" : ",default_permissions");
    if (mount(SOURCE, path, CFS_FS_TYPE, MS_NOSUID | MS_NODEV | MS_NOATIME, options) == 0)
        return cfs_steal_fd(&fd);
    if (errno == EPERM && geteuid() != 0)
        return attach_by_helper(path, owner);
    if (errno == EPERM)
        return cfs_fail(-EPERM,
                        "cannot mount on %s: that needs CAP_SYS_ADMIN; mount on the host, and "
                        "bind the view into the container",
                        path);
    return cfs_fail_errno("cannot mount on %s", path);
}

static int detach_by_helper(const char *path, bool even_if_busy)
{
    const char *arguments[] = {HELPER, even_if_busy ? "-uqz" : "-uq", "--", path, NULL};
    pid_t pid = 0;
    int status = 0;
    const char *helper = find_helper();
    if ((errno = helper ? 0 : ENOENT) ||
        (errno = posix_spawn(&pid, helper, NULL, NULL, (char **)arguments, environ)) ||
        TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)) < 0)
        return cfs_fail_errno("cannot run " HELPER);
    if (status != 0)
        return cfs_fail(-EBUSY, "cannot unmount %s: it is in use, or another user mounted it",
                        path);
    return 0;
}

int keeper_point_detach(const char *path, bool even_if_busy)
{
    if (umount2(path, UMOUNT_NOFOLLOW | (even_if_busy ? MNT_DETACH : 0)) == 0)
        return 0;
    if (errno == EPERM && geteuid() != 0)
        return detach_by_helper(path, even_if_busy);
    if (errno == EBUSY)
        return cfs_fail(-EBUSY,
                        "cannot unmount %s: it is in use; end the programs that have files "
                        "open in it, or are working in it",
                        path);
    return cfs_fail_errno("cannot unmount %s", path);
}
