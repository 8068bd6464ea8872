/* The program carrelfs, which has every command. */
#include "framework.h"

#include "carrelfs/ecosystem/profile.h"

#include <fcntl.h>
#include <signal.h>
#include <unistd.h>

static const struct cli_option OPTIONS[] = {
    {"store", 0, "DIR", "the store (default: $CARRELFS_STORE, or the config file's)"},
    {"config", 0, "FILE", "the config file (default: $CARRELFS_CONFIG, or the usual places)"},
    {"json", 0, NULL, "report in JSON"},
    {"help", 'h', NULL, "show this help"},
    {"version", 'V', NULL, "show the version"},
    {0},
};

const struct cli_program CLI_PROGRAM = {
    .name = "carrelfs",
    .summary = "A private package cache for each sandboxed agent, over one deduplicated store.",
    .options = OPTIONS};

int cli_default_keys(struct cli *cli, struct cfs_keyring *ring)
{
    /* A store that was made just now could vouch for nothing. */
    CFS_TRY(cli_load_config(cli));
    if (access(cli->config.store, F_OK) < 0)
        return cfs_fail_errno("without --key PUB.pem, verify needs the store %s",
                              cli->config.store);
    CFS_TRY(cli_open_store(cli));
    return cfs_store_keyring(cli->store, ring);
}

void cli_clear_context(struct cli *cli)
{
    cfs_profiles_autop(&cli->profiles);
    cfs_store_autop(&cli->store);
    cfs_config_clear(&cli->config);
}

/* A file of the store that took the place of a closed standard stream would be printed into. One
 * that is open the wrong way round still fails each write. */
static bool occupy_standard_streams(void)
{
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDONLY) != fd)
            return false;
    return true;
}

int main(int argc, char **argv)
{
    if (argc < 1 || !occupy_standard_streams())
        return CLI_FAILED;
    /* A parent that ignores it would pass that on, and no child could be waited for. */
    (void)signal(SIGCHLD, SIG_DFL);
    if (cli_is_mount_helper(argc, argv))
        return cli_mount_helper(argc, argv);
    return cli_main(argc, argv);
}
