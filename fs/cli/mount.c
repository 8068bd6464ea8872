#include "cli.h"

#include "carrelfs/common/confine.h"

#include <signal.h>
#include <unistd.h>

static volatile sig_atomic_t keeper_pid, stop_asked;

static void pass_on(int number)
{
    (void)number;
    int saved = errno;
    stop_asked = 1;
    if (keeper_pid > 0)
        (void)kill(keeper_pid, SIGTERM);
    errno = saved;
}

static int mount_in_foreground(const struct cfs_store *store, struct cfs_mount_options *options)
{
    const struct sigaction action = {.sa_handler = pass_on, .sa_flags = SA_RESTART};
    (void)sigaction(SIGINT, &action, NULL);
    (void)sigaction(SIGTERM, &action, NULL);
    options->attached = true;
    options->log_to_stderr = true;
    pid_t keeper = 0;
    CFS_TRY(cfs_mount(store, options, &keeper));
    keeper_pid = keeper;
    int rc = cfs_mount_wait(keeper, stop_asked);
    keeper_pid = 0;
    return rc;
}

static int run_mount(struct cli *cli)
{
    struct cfs_mount_options options;
    struct cfs_digest base;
    CFS_TRY(cli_mount_options(cli, &options, &base));
    options.dir = cli->args[1];
    if (cfs_landlock_check() < 0)
        cli_note("%s", cfs_error());
    return cli_flag(cli, "foreground") ? mount_in_foreground(cli->store, &options)
                                       : cfs_mount(cli->store, &options, NULL);
}

static int run_umount(struct cli *cli)
{
    return cfs_unmount_with_progress(cli->args[0], cli_progress_at_once());
}

static const struct cli_option OPTIONS[] = {
    {"foreground", 'f', NULL, "stay until it is unmounted; SIGINT and SIGTERM unmount it"},
    {0},
};

CLI_COMMAND(mount, .name = "mount", .usage = "PRINCIPAL DIR [OPTION]...",
            .summary = "Mount a principal's private view of the cache",
            .details = "It returns when DIR is ready. The first mount makes the view, on the "
                       "current base; later ones find it as it was left.",
            .group = CLI_GROUP_VIEWS, .options = OPTIONS, .mount_options = true, .min_args = 2,
            .max_args = 2, .run = run_mount)

CLI_COMMAND(umount, .name = "umount", .usage = "DIR", .summary = "Unmount a view",
            .details = "It returns when all is sealed and saved.", .group = CLI_GROUP_VIEWS,
            .min_args = 1, .max_args = 1, .defers_config = true, .run = run_umount)
