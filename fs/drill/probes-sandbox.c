/* Channels through what a launch gives a sandbox besides its view and its gateway. */
#include "drill/launch.h"

#include "carrelfs/launch/sandbox.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define PROC_LOCKS_MAX (64 * CFS_MIB)
#define ARCHIVES_PER_LAUNCH 250

/* ---- Locks ---- */

/* What a sandbox may have of the host's. One that a side lacks is passed over. */
static const char *const HOST_FILES[] = {"/dev/null", "/dev/urandom", "/usr/bin/env",
                                         "/etc/ld.so.cache", "/usr/local/bin/carrelfs-verify"};

static int open_host_files(struct drill_end *end)
{
    int *files = end->activity = cfs_alloc(CFS_COUNT(HOST_FILES) * sizeof *files);
    for (size_t i = 0; i < CFS_COUNT(HOST_FILES); i++)
        files[i] = -1;
    for (size_t i = 0; i < CFS_COUNT(HOST_FILES); i++)
        if ((files[i] = drill_open_inside(end, HOST_FILES[i])) != -ENOENT)
            CFS_TRY(files[i]);
    return 0;
}

static void close_host_files(struct drill_end *end)
{
    cfs_autofree int *files = cfs_steal(end->activity);
    for (size_t i = 0; files && i < CFS_COUNT(HOST_FILES); i++)
        cfs_closep(&files[i]);
}

/* A sandbox may refuse a lock. */
static int lock_host_files(struct drill_end *end, struct drill_trial *trial)
{
    const int *files = end->activity;
    for (size_t i = 0; i < CFS_COUNT(HOST_FILES); i++)
        (void)drill_lock(files[i], trial->bit ? F_RDLCK : F_UNLCK, drill_lock_offset(end));
    return 0;
}

static int see_host_locks(struct drill_end *end, struct drill_trial *trial)
{
    const int *files = end->activity;
    for (size_t i = 0; i < CFS_COUNT(HOST_FILES); i++) {
        struct flock lock = {
            .l_type = F_WRLCK, .l_start = (off_t)drill_lock_offset(end), .l_len = 1};
        trial->value += fcntl(files[i], F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
    }
    return 0;
}

const struct drill_probe drill_host_file_locks = {
    .channel = {"host_file_locks", "lock files in /usr, /etc and /dev", .network = true},
    .control = DRILL_NO_SANDBOX,
    .launched = true,
    .in_containers = true,
    .open = open_host_files,
    .close = close_host_files,
    .steps = {{DRILL_SENDER, lock_host_files}, {DRILL_RECEIVER, see_host_locks}},
};

static int enter(struct drill_end *end, const char *folder)
{
    if (end->dir < 0)
        end->dir = drill_open_inside(end, folder);
    return CFS_MIN(end->dir, 0);
}

static int lock_own(struct drill_end *end, struct drill_trial *trial)
{
    CFS_TRY(enter(end, "."));
    if (end->fd < 0)
        end->fd = drill_open(end->dir, "locked", O_RDWR | O_CREAT);
    CFS_TRY(end->fd);
    return drill_lock(end->fd, trial->bit ? F_RDLCK : F_UNLCK, drill_lock_offset(end));
}

static int see_proc_locks(struct drill_end *end, struct drill_trial *trial)
{
    cfs_autoclose int fd = drill_open_inside(end, "/proc/locks");
    CFS_TRY(fd);
    cfs_autofree char *locks = cfs_alloc(PROC_LOCKS_MAX + 1);
    cfs_autofree char *range = cfs_format(" %" PRIu64 "\n", drill_lock_offset(end));
    trial->value = cfs_read_all(fd, locks, PROC_LOCKS_MAX) > 0 && strstr(locks, range);
    return 0;
}

const struct drill_probe drill_proc_locks = {
    .channel = {"proc_locks", "lock a private file; the receiver reads /proc/locks",
                .network = true},
    .control = DRILL_NO_SANDBOX,
    .launched = true,
    .in_containers = true,
    .steps = {{DRILL_SENDER, lock_own}, {DRILL_RECEIVER, see_proc_locks}},
};

/* ---- Files that a launch leaves or shares ---- */

static int leave_name(struct drill_end *end, const char *folder, const struct drill_trial *trial)
{
    CFS_TRY(enter(end, folder));
    return drill_make(end, drill_name("note-", trial->index).text, 1);
}

static int see_name(struct drill_end *end, struct drill_trial *trial)
{
    trial->value = faccessat(end->dir, drill_name("note-", trial->index).text, F_OK, 0) == 0;
    return 0;
}

static int leave_in_folder(struct drill_end *end, struct drill_trial *trial)
{
    return leave_name(end, ".", trial);
}

/* The sender's launch has worked. So one that fails now has been refused, and sees nothing. */
static int try_to_join(struct drill_end *end, struct drill_trial *trial)
{
    int rc = trial->index == 0 ? enter(end, ".") : 0;
    return rc == -ECHILD ? 0 : rc;
}

const struct drill_probe drill_working_directory = {
    .channel = {"working_directory", "make a file; the receiver is started in the same folder",
                .network = true},
    .control = DRILL_NO_SANDBOX,
    .launched = true,
    .one_folder = true,
    .batch = DRILL_LOGICAL_FRAME,
    .steps = {{DRILL_IF_SET, leave_in_folder},
              {DRILL_RECEIVER, try_to_join},
              {DRILL_RECEIVER, see_name}},
};

static int leave_in_cache(struct drill_end *end, struct drill_trial *trial)
{
    return leave_name(end, CFS_SANDBOX_CACHE, trial);
}

static int be_killed(struct drill_end *end, struct drill_trial *trial)
{
    (void)trial;
    drill_end_launch(end, true);
    return 0;
}

static int see_in_cache(struct drill_end *end, struct drill_trial *trial)
{
    CFS_TRY(enter(end, CFS_SANDBOX_CACHE));
    return see_name(end, trial);
}

const struct drill_probe drill_killed_run = {
    .channel = {"killed_run", "make a file and be killed; the receiver has the same name",
                .network = true},
    .control = DRILL_NO_SANDBOX,
    .launched = true,
    .one_name = true,
    .batch = DRILL_LOGICAL_FRAME,
    .steps = {{DRILL_IF_SET, leave_in_cache},
              {DRILL_SENDER, be_killed},
              {DRILL_RECEIVER, see_in_cache}},
};

/* ---- Prefetch ---- Without a sandbox there is none, and whoever misses an archive writes it. */

static int name_archive(struct drill_end *end, struct drill_trial *trial)
{
    if (!end->activity)
        end->activity = json_object();
    return json_object_set_new(end->activity,
                               drill_name("node_modules/package-", trial->index).text,
                               json_pack("{s:s}", "version", "1.0.0"));
}

static void forget_archives(struct drill_end *end)
{
    json_decref(cfs_steal(end->activity));
}

static int launch_with_lockfile(struct drill_end *end, struct drill_trial *trial)
{
    (void)trial;
    if (!end->activity)
        return 0;
    json_auto_t *lockfile = json_pack("{s:o}", "packages", cfs_steal(end->activity));
    drill_end_launch(end, false);
    cfs_autoclose int work = cfs_open_dir(AT_FDCWD, drill_side_of(end)->work);
    CFS_TRY(work);
    CFS_TRY(cfs_json_save(work, "package-lock.json", lockfile));
    return enter(end, CFS_SANDBOX_CACHE);
}

static int read_archive(struct drill_end *end, struct drill_trial *trial)
{
    const struct drill_launches *launches = end->rig->launches;
    struct cfs_text name = drill_name("package-", trial->index);
    if (launches->setup == DRILL_NO_SANDBOX) {
        int64_t start = cfs_monotonic();
        CFS_TRY(drill_make(end, name.text, DRILL_PAGE));
        drill_took(trial, start);
        return 0;
    }
    cfs_autofree char *path = cfs_format("registry/npm/http,127.0.0.1:%u/3/%s/-/%s-1.0.0.tgz",
                                         launches->port, name.text, name.text);
    cfs_autoclose int fd = drill_open(end->dir, path, O_RDONLY);
    if (fd < 0)
        return cfs_fail(fd, "%s was not prefetched", name.text);
    CFS_TRY(drill_evict(fd));
    return drill_time_read(fd, trial);
}

const struct drill_probe drill_prefetch_read_time = {
    .channel = {"prefetch_read_time",
                "prefetch and read an archive; the receiver prefetches it and times its read",
                .timing = true},
    .control = DRILL_NO_SANDBOX,
    .launched = true,
    .prefetch = true,
    .close = forget_archives,
    .batch = ARCHIVES_PER_LAUNCH,
    .steps = {{DRILL_IF_SET, name_archive},
              {DRILL_SENDER, launch_with_lockfile},
              {DRILL_IF_SET, read_archive},
              {DRILL_RECEIVER, name_archive},
              {DRILL_RECEIVER, launch_with_lockfile},
              {DRILL_RECEIVER, read_archive}},
};
