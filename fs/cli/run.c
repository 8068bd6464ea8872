/* carrelfs run */
#include "carrelfs/profile.h"
#include "carrelfs/sandbox.h"
#include "cli/cli.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* --ro, as absolute paths. */
static void add_read_only(const struct cli *cli, const char *directory, struct cfs_strings *out)
{
    const struct cfs_strings *given = cli_values(cli, "ro");
    for (size_t i = 0; i < given->count; i++) {
        const char *path = given->items[i];
        if (cfs_has_prefix(path, "../") || strcmp(path, "..") == 0 || !path[0] || path[0] == '/')
            cfs_strings_add(out, path);
        else
            cfs_strings_addf(out, "%s/%s", directory, path);
    }
}

static void add_variables(const struct cli *cli, const struct cfs_profiles *profiles,
                          struct cfs_strings *variables, struct cfs_strings *read_only)
{
    cfs_autostrings struct cfs_strings withheld = {0};
    cfs_autostrings struct cfs_strings settings = {0};
    cfs_profiles_inherit(profiles, &settings);
    cfs_sandbox_inherit(&settings, variables, read_only, &withheld);
    cfs_profiles_env(profiles, CFS_SANDBOX_CACHE, CFS_SANDBOX_FILES, variables);

    const struct cfs_strings *given = cli_values(cli, "env");
    cfs_autostrings struct cfs_strings named = {0};
    for (size_t i = 0; i < given->count; i++) {
        const char *item = given->items[i];
        const char *value = strchr(item, '=') ? NULL : getenv(item);
        if (value)
            cfs_strings_addf(variables, "%s=%s", item, value);
        else if (strchr(item, '='))
            cfs_strings_add(variables, item);
        cfs_strings_addf(&named, "%.*s", (int)strcspn(item, "="), item);
    }
    for (size_t i = 0; i < withheld.count; i++)
        if (!cfs_strings_has(&named, withheld.items[i]))
            cli_note("%s is not passed on, as it may hold or lead to a credential: --env %s%s "
                     "passes it",
                     withheld.items[i], withheld.items[i],
                     getenv(withheld.items[i]) ? "" : "=VALUE");
}

/* Only root can run a command as someone else. */
static int default_owner(const char *directory, struct cfs_view_options *view)
{
    struct stat status;
    if (stat(directory, &status) < 0)
        return cfs_fail_errno("the working directory %s", directory);
    if (geteuid() == 0) {
        view->uid = status.st_uid;
        view->gid = status.st_gid;
    }
    return 0;
}

static int run_in_view(struct cli *cli, const struct cfs_mount_options *mount,
                       const struct cfs_sandbox_command *command)
{
    cfs_auto(cfs_sandbox) sandbox = NULL;
    if (cfs_sandbox_check(cli->store, mount->name, command) < 0 ||
        cfs_sandbox_open(cli->store, mount, &sandbox) < 0)
        return cli_failed();
    int status = cfs_sandbox_exec(sandbox, command);
    if (status < 0)
        return cli_failed();
    if (cfs_sandbox_close(cfs_steal(sandbox)) < 0 ||
        (cli_flag(cli, "rm") && cfs_views_remove(cli->store, mount->name) < 0)) {
        cli_failed();
        return status ? status : CLI_FAILED;
    }
    return status;
}

static int run(struct cli *cli)
{
    if (!cli->command)
        return cli_usage(cli, "run needs a command after --");
    const struct cfs_strings *settings = cli_values(cli, "env");
    for (size_t i = 0; i < settings->count; i++)
        if (settings->items[i][0] == '=')
            return cli_usage(cli, "--env takes NAME or NAME=VALUE, not %s", settings->items[i]);
    struct cfs_mount_options mount;
    struct cfs_digest base;
    int status = cli_mount_options(cli, &mount, &base);
    if (status != CLI_DONE)
        return status;

    cfs_autofree char *directory = getcwd(NULL, 0);
    if (!directory) {
        cfs_error_set_errno("cannot find the working directory");
        return cli_failed();
    }
    cfs_auto(cfs_profiles) profiles = NULL;
    cfs_auto(cfs_tmpdir) files = NULL;
    if ((!cli_value(cli, "owner") && default_owner(directory, &mount.view) < 0) ||
        cfs_profiles_load(&cli->config, &profiles) < 0 || cfs_tmpdir_new(cli->store, &files) < 0 ||
        cfs_profiles_write_files(profiles, CFS_SANDBOX_CACHE, files->fd) < 0)
        return cli_failed();

    cfs_autostrings struct cfs_strings variables = {0};
    cfs_autostrings struct cfs_strings read_only = {0};
    add_read_only(cli, directory, &read_only);
    add_variables(cli, profiles, &variables, &read_only);
    const struct cfs_sandbox_command command = {.argv = cli->command,
                                                .variables = &variables,
                                                .directory = directory,
                                                .read_only = &read_only,
                                                .files = files->path,
                                                .network = !cli_flag(cli, "no-network")};
    return run_in_view(cli, &mount, &command);
}

static const struct cli_option OPTIONS[] = {
    {"ro", 0, "PATH", "also show PATH, read-only; may be repeated"},
    {"env", 0, "NAME[=VALUE]", "set a variable, or pass on the caller's; may be repeated"},
    {"no-network", 0, NULL, "give the sandbox no network but its own loopback"},
    {"rm", 0, NULL, "remove the view afterwards"},
    {0},
};

CLI_COMMAND(run, .name = "run", .usage = "PRINCIPAL [OPTION]... -- COMMAND...",
            .summary = "Run a command in a sandbox, with the principal's view as its cache",
            .details = "The sandbox has /usr, the working directory, and the view at "
                       "$CARRELFS_CACHE, where each package manager is pointed. COMMAND runs as "
                       "the working directory's owner unless --owner is given, and its exit status "
                       "is passed on.",
            .group = CLI_GROUP_VIEWS, .options = OPTIONS, .mount_options = true, .min_args = 1,
            .max_args = 1, .takes_command = true, .run = run)
