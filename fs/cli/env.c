/* carrelfs env */
#include "carrelfs/common/base-names.h"
#include "carrelfs/launch/export.h"
#include "cli/cli.h"

#include <fcntl.h>
#include <mntent.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static int open_files_folder(const char *dir)
{
    cfs_autoclose int root = cfs_open_dir(AT_FDCWD, dir);
    CFS_TRY(root);
    struct stat owner;
    bool made = mkdirat(root, CFS_ENV_FILES, 0755) == 0;
    if ((!made && errno != EEXIST) || fstat(root, &owner) < 0)
        return cfs_fail_errno("cannot make %s/%s", dir, CFS_ENV_FILES);
    cfs_autoclose int fd =
        openat(root, CFS_ENV_FILES, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0 || (made && geteuid() == 0 && fchown(fd, owner.st_uid, owner.st_gid) < 0))
        return cfs_fail_errno("cannot use %s/%s", dir, CFS_ENV_FILES);
    return cfs_steal_fd(&fd);
}

static bool is_view(const char *real_dir)
{
    FILE *mounts = setmntent("/proc/self/mounts", "re");
    bool found = false;
    /* The last mount on a folder is the one that is seen. */
    for (const struct mntent *mount; mounts && (mount = getmntent(mounts));)
        if (strcmp(mount->mnt_dir, real_dir) == 0)
            found = strcmp(mount->mnt_type, CFS_FS_TYPE) == 0;
    if (mounts)
        endmntent(mounts);
    return found;
}

/* The base name whose registries count: the one given, else that of the view at `real_dir`. */
static int find_base_name(struct cli *cli, const char *real_dir, struct cfs_base_name *out)
{
    const char *given = cli_value(cli, "base");
    snprintf(out->text, sizeof out->text, "%s", given ? given : CFS_DEFAULT_BASE_NAME);
    if (given)
        return cfs_base_name_check(given);
    if (!cli->config.bases || !is_view(real_dir))
        return 0;
    cfs_autostrings struct cfs_strings views = {0};
    CFS_TRY(cli_open_store(cli));
    CFS_TRY(cfs_views_list(cli->store, false, &views));
    for (size_t i = 0; i < views.count; i++) {
        struct cfs_mount_status status;
        if (cfs_mount_status(cli->store, views.items[i], &status) == 0 &&
            strcmp(status.dir, real_dir) == 0)
            return cfs_view_base_name(cli->store, views.items[i], out);
    }
    return 0;
}

static int build(struct cli *cli, const char *at, struct cfs_launch *launch)
{
    cfs_autofree char *dir = realpath(cli->args[0], NULL);
    if (!dir)
        return cfs_fail_errno("cannot find %s", cli->args[0]);
    struct cfs_base_name name;
    cfs_auto(cfs_upstreams) upstreams = NULL;
    CFS_TRY(find_base_name(cli, dir, &name));
    CFS_TRY(cfs_config_use_base(&cli->config, name.text));
    CFS_TRY(cfs_upstreams_load(&cli->config, name.text, &upstreams));
    if (!is_view(dir))
        cli_note("no view is mounted on %s, so tools would use a plain folder: run `carrelfs mount "
                 "PRINCIPAL %s` first, and then env again",
                 cli->args[0], cli->args[0]);

    cfs_autofree char *files_at = cfs_format("%s/%s", at, CFS_ENV_FILES);
    cfs_autoclose int files = open_files_folder(cli->args[0]);
    struct cfs_launch_options options = {.system = cli_flag(cli, "at") ? CFS_SYSTEM_ELSEWHERE
                                                                       : CFS_SYSTEM_HERE,
                                         .config = &cli->config,
                                         .upstreams = upstreams,
                                         .cache_at = at,
                                         .files_at = files_at,
                                         .files_fd = files,
                                         .linked = cli_flag(cli, "linked") || cli->config.linked};
    if (files >= 0 && cfs_launch_build(&options, launch) == 0)
        return 0;
    cfs_autofree char *why = cfs_strdup(cfs_error());
    cfs_launch_clear(launch);
    options.files_fd = -1;
    CFS_TRY(cfs_launch_build(&options, launch));
    cli_note("tools that are pointed by a file will not use the view: %s", why);
    return 0;
}

static int run(struct cli *cli)
{
    static const char *const FORMATS[] = {[CFS_VARIABLES_SHELL] = "shell",
                                          [CFS_VARIABLES_LIST] = "docker",
                                          [CFS_VARIABLES_JSON] = "json"};
    const char *name = cli->json ? "json" : cli_value(cli, "format");
    enum cfs_variables_format format = CFS_VARIABLES_SHELL;
    while (name && strcmp(name, FORMATS[format]) != 0)
        if (++format == CFS_COUNT(FORMATS))
            return cli_usage("--format takes shell, docker or json, not %s", name);
    const char *given = cli_value(cli, "at");
    if (given && given[0] != '/')
        return cli_usage("--at takes an absolute path, not %s", given);

    cfs_autofree char *at = given ? cfs_strdup(given) : realpath(cli->args[0], NULL);
    if (!at)
        return cfs_fail_errno("cannot find %s", cli->args[0]);
    for (size_t end = strlen(at); end > 1 && at[end - 1] == '/'; end--)
        at[end - 1] = '\0';
    json_auto_t *as_json = json_string(at);
    if (!as_json || strpbrk(at, "\n\r\""))
        return cli_usage("the view's path must be UTF-8, with no line break or '\"'");

    cfs_autolaunch struct cfs_launch launch = {0};
    CFS_TRY(build(cli, at, &launch));
    if (launch.cache_folder)
        cli_note(
            "as_of and min_age do not hold with these variables: `carrelfs gateway` applies them");
    cfs_autobuf struct cfs_buf text = {0};
    cfs_autostrings struct cfs_strings skipped = {0};
    cfs_launch_format_variables(&launch, format, &text, &skipped);
    for (size_t i = 0; i < skipped.count; i++)
        cli_note("a shell cannot export %s: put it in an .npmrc, or use another --format",
                 skipped.items[i]);
    fputs((char *)text.data, stdout);
    return CLI_DONE;
}

static const struct cli_option OPTIONS[] = {
    {"at", 0, "PATH", "where a container sees DIR"},
    {"base", 0, "NAME", "the base name whose registries to use (default: the view's)"},
    {"linked", 0, NULL, "have pnpm, Bun and uv link packages from the view into a project"},
    {"format", 0, "FORMAT", "shell (the default), docker (for --env-file) or json"},
    {0},
};

CLI_COMMAND(env, .name = "env", .usage = "DIR",
            .summary = "Print the variables that point each package manager into DIR",
            .details = "A tool that can only be pointed by a file, such as apt, gets one in "
                       "DIR/.carrelfs.",
            .group = CLI_GROUP_VIEWS, .options = OPTIONS, .min_args = 1, .max_args = 1, .run = run)
