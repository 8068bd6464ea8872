/* Starting a keeper. */
#include "carrelfs/common/base-names.h"
#include "carrelfs/common/package-log.h"
#include "carrelfs/common/paths.h"
#include "carrelfs/common/reserve.h"
#include "carrelfs/common/spawn.h"
#include "keeper/shared/shared.h"

#include <sys/wait.h>

#define RETRY_US 10000
/* How long a keeper may take to notice that its mount was taken away. */
#define NOTICE_WITHIN (3 * CFS_SECOND)

/* Finds the point, after clearing from it what processes that were killed left behind. */
static int clear_point(const char *dir, struct mount_point *point)
{
    CFS_TRY(keeper_point_find(dir, point));
    while (keeper_point_is_dead(point)) {
        CFS_TRY(keeper_point_detach(point->path, true));
        CFS_TRY(keeper_point_find(dir, point));
    }
    return 0;
}

/* Waits out a keeper whose mount is gone and which is still saving. */
static int lock_view(const struct cfs_store *store, const char *name)
{
    cfs_autoclose int folder = cfs_views_folder(store, name);
    CFS_TRY(folder);
    for (int64_t deadline = cfs_monotonic() + NOTICE_WITHIN;; (void)usleep(RETRY_US)) {
        struct mount_record last;
        struct mount_point point = {0};
        keeper_record_load(folder, &last);
        if (last.dir[0])
            (void)clear_point(last.dir, &point);
        int lock = cfs_views_lock(store, name, true);
        if (lock != -EBUSY)
            return lock;
        if (last.phase == PHASE_SAVING)
            continue;
        if (point.is_view && point.device == last.device)
            return cfs_fail(
                lock, "the view of %s is already mounted at %s; a view has one mount at a time",
                name, last.dir);
        if (cfs_monotonic() > deadline)
            return lock;
    }
}

/* The audit log does not say under which base name a file was read, so the package log does. A view
 * must mount on a full disk too, and its reads then count under the name that it had last. */
static void note_mount(const struct cfs_store *store, const char *name)
{
    struct cfs_base_name base_name;
    cfs_auto(cfs_package_log) log = NULL;
    if (cfs_view_base_name(store, name, &base_name) == 0 &&
        cfs_package_log_open(store, name, base_name.text, &log) == 0)
        (void)cfs_package_log_mounted(log);
}

static int start_keeper(const struct cfs_store *store, const struct cfs_mount_options *options,
                        const char *path, bool is_new, pid_t *keeper)
{
    cfs_autoclose int lock = lock_view(store, options->name);
    CFS_TRY(lock);
    note_mount(store, options->name);
    /* gc removes what is marked, so a view with a past is marked only once it has mounted. */
    bool mark_later = options->view.throwaway && !is_new;
    if (!mark_later)
        CFS_TRY(cfs_views_set_temporary(store, options->name, options->view.throwaway));
    cfs_autoclose int program = cfs_program_open(CFS_KEEPER_PROGRAM);
    CFS_TRY(program);
    cfs_autofree struct cfs_spawn *launch = cfs_spawn_new(store, options->name, &options->view);
    (void)snprintf(launch->dir, sizeof launch->dir, "%s", path);
    launch->caller = getpid();
    launch->attached = options->attached;
    launch->log_to_stderr = options->log_to_stderr;
    cfs_autoclose int from_keeper = -1;
    pid_t child = cfs_spawn_start(program, CFS_KEEPER_PROGRAM, launch, &lock, 1, &from_keeper);
    CFS_TRY(child);
    cfs_closep(&lock);

    struct keeper_report report;
    if (cfs_read_all(from_keeper, &report, sizeof report) != (ssize_t)sizeof report)
        report = (struct keeper_report){-EIO, 0, "the keeper ended before the mount was ready"};
    if (!options->attached || report.result < 0)
        (void)TEMP_FAILURE_RETRY(waitpid(child, NULL, 0));
    if (mark_later && report.result >= 0)
        (void)cfs_views_set_temporary(store, options->name, true);
    if (keeper)
        *keeper = report.pid;
    return report.result < 0 ? cfs_fail(report.result, "%s", report.message) : 0;
}

int cfs_mount(const struct cfs_store *store, const struct cfs_mount_options *options, pid_t *keeper)
{
    struct mount_point point;
    CFS_TRY(clear_point(options->dir, &point));
    if (point.is_view)
        return cfs_fail(-EBUSY,
                        "a view is already mounted at %s; unmount it with 'carrelfs umount'",
                        options->dir);
    if (cfs_path_within(point.path, store->path) || cfs_path_within(store->path, point.path)) {
        /* The operator's own commands mount in temporary folders. */
        cfs_autofree char *scratch = cfs_format("%s/" CFS_DIR_TMP "/", store->path);
        if (!cfs_has_prefix(point.path, scratch))
            return cfs_fail(-EINVAL,
                            "the mount point %s and the store %s must not contain each other",
                            options->dir, store->path);
    }
    CFS_TRY(cfs_mount_possible());
    cfs_reserve_fill(store);
    cfs_reserve_draw(store);
    bool is_new = faccessat(store->fd, cfs_view_path(options->name, NULL).text, F_OK, 0) < 0;
    CFS_TRY(cfs_views_ensure(store, options->name, options->base));
    return start_keeper(store, options, point.path, is_new, keeper);
}

int cfs_mount_wait(pid_t keeper, bool stop)
{
    int status = 0;
    if ((stop && kill(keeper, SIGTERM) < 0) || TEMP_FAILURE_RETRY(waitpid(keeper, &status, 0)) < 0)
        return cfs_fail_errno("cannot wait for the keeper");
    if (status != 0)
        return cfs_fail(-EIO,
                        "the mount did not end cleanly; the log in the view's folder says why");
    return 0;
}
