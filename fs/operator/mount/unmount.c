/* Unmounting, and waiting until the view is saved. The processes behind a mount are found through
 * /proc, so that this works whichever store the view is in. */
#include "keeper/internal.h"

#include <poll.h>
#include <sys/pidfd.h>

/* The kernel may hold a mount for a moment after the last program has left it. */
#define BUSY_TRIES 25
#define BUSY_WAIT_US 20000

struct behind {
    int folder_fd, keeper_fd, server_fd; /* the last two are pidfds */
};

static void behind_clear(struct behind *behind)
{
    cfs_closep(&behind->folder_fd);
    cfs_closep(&behind->keeper_fd);
    cfs_closep(&behind->server_fd);
}

static bool is_ours(const char *pid)
{
    cfs_autofree char *path = cfs_format("/proc/%s/comm", pid);
    cfs_autobuf struct cfs_buf name = {0};
    return cfs_read_file(AT_FDCWD, path, CFS_KIB, &name) == 0 &&
           (strcmp((char *)name.data, KEEPER_NAME "\n") == 0 ||
            strcmp((char *)name.data, SERVER_NAME "\n") == 0);
}

static void consider(const char *text, const struct mount_point *point, struct behind *out)
{
    uint64_t pid = 0;
    if (cfs_parse_count(text, &pid) < 0 || !is_ours(text))
        return;
    cfs_autoclose int process = pidfd_open((pid_t)pid, 0);
    cfs_autofree char *path = cfs_format("/proc/%s/cwd", text);
    cfs_autoclose int folder = cfs_open_dir(AT_FDCWD, path);
    if (process < 0 || folder < 0)
        return;
    struct mount_record record;
    keeper_record_load(folder, &record);
    if (record.device != point->device || record.phase != PHASE_SERVING ||
        strcmp(record.dir, point->path) != 0)
        return;
    int *slot = (pid_t)pid == record.keeper_pid ? &out->keeper_fd : &out->server_fd;
    cfs_closep(slot);
    *slot = cfs_steal_fd(&process);
    cfs_closep(&out->folder_fd);
    out->folder_fd = cfs_steal_fd(&folder);
}

static int detach_patiently(const char *path)
{
    int rc = keeper_point_detach(path, false);
    for (int tries = 0; rc == -EBUSY && tries < BUSY_TRIES; tries++) {
        (void)usleep(BUSY_WAIT_US);
        rc = keeper_point_detach(path, false);
    }
    return rc;
}

/* A container that has the view bound in would keep the server going for ever, so it is told. */
static void end_process(int pidfd)
{
    struct pollfd process = {pidfd, POLLIN};
    if (pidfd >= 0 && pidfd_send_signal(pidfd, SIGTERM, NULL, 0) == 0)
        (void)TEMP_FAILURE_RETRY(poll(&process, 1, -1));
}

int cfs_unmount(const char *dir)
{
    struct mount_point point;
    int rc = keeper_point_find(dir, &point);
    if (rc == -ENOENT || (rc == 0 && !point.is_view))
        return cfs_fail(-EINVAL, "no view is mounted at %s", dir);
    CFS_TRY(rc);
    cfs_autostrings struct cfs_strings processes = {0};
    CFS_TRY(cfs_list_dir(AT_FDCWD, "/proc", &processes));
    __attribute__((cleanup(behind_clear))) struct behind behind = {-1, -1, -1};
    for (size_t i = 0; i < processes.count; i++)
        consider(processes.items[i], &point, &behind);
    if (behind.folder_fd < 0 && keeper_point_is_dead(&point))
        return keeper_point_detach(point.path, true);

    CFS_TRY(detach_patiently(point.path));
    end_process(behind.keeper_fd);
    end_process(behind.server_fd);
    struct mount_record record = {0};
    if (behind.keeper_fd >= 0)
        keeper_record_load(behind.folder_fd, &record);
    else if (behind.server_fd >= 0)
        (void)snprintf(record.failure, sizeof record.failure, "its keeper had died");
    if (record.failure[0])
        return cfs_fail(-EIO,
                        "%s is unmounted, but its view is not all sealed and saved: %s; the next "
                        "mount goes on from there",
                        dir, record.failure);
    return 0;
}
