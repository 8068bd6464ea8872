/* carrelfs run */
#include "carrelfs/catalog/package-index.h"
#include "carrelfs/common/package-log.h"
#include "carrelfs/launch/prefetch.h"
#include "carrelfs/launch/running.h"
#include "cli/cli.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* --ro or --rw, as absolute paths. */
static void add_paths(const struct cfs_strings *given, const char *directory,
                      struct cfs_strings *out)
{
    for (size_t i = 0; i < given->count; i++) {
        const char *path = given->items[i];
        if (cfs_has_prefix(path, "../") || strcmp(path, "..") == 0 || !path[0] || path[0] == '/')
            cfs_strings_add(out, path);
        else
            cfs_strings_addf(out, "%s/%s", directory, path);
    }
}

static bool has_gateway(const struct cli *cli)
{
    return cli->config.network != CFS_NETWORK_HOST;
}

static struct cfs_prefetch *gather(const struct cli *cli, const struct cfs_mount_options *mount,
                                   const struct cfs_upstreams *upstreams)
{
    cfs_autoclose int root = open("/", O_PATH | O_CLOEXEC);
    /* A harness may show the agent a log of standard error, so the count of downloads is only for a
     * terminal, where it is erased. */
    struct cfs_prefetch *prefetch = cfs_prefetch_gather(
        cli->store,
        &(struct cfs_prefetch_options){.config = &cli->config,
                                       .upstreams = upstreams,
                                       .mount = mount,
                                       .dir_fd = AT_FDCWD,
                                       .root_fd = root,
                                       .offline = cli->config.network == CFS_NETWORK_NONE,
                                       .progress = isatty(STDERR_FILENO) ? cli_progress() : NULL,
                                       .note = cli_note_line});
    cli_progress_end();
    return prefetch;
}

static void add_variables(const struct cli *cli, struct cfs_launch *launch)
{
    const struct cfs_strings *given = cli_values(cli, "env");
    cfs_autostrings struct cfs_strings named = {0};
    for (size_t i = 0; i < given->count; i++) {
        const char *item = given->items[i];
        const char *value = strchr(item, '=') ? NULL : getenv(item);
        cfs_autofree char *setting = value ? cfs_format("%s=%s", item, value) : cfs_strdup(item);
        if (strchr(setting, '='))
            cfs_launch_set(launch, setting);
        cfs_strings_addf(&named, "%.*s", (int)strcspn(item, "="), item);
    }
    for (char **name = launch->withheld.items; name && *name; name++)
        if (!cfs_strings_has(&named, *name))
            cli_note("%s is not passed on, as it may hold or lead to a credential: --env %s%s "
                     "passes it",
                     *name, *name, getenv(*name) ? "" : "=VALUE");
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

static int remove_view(const struct cli *cli, const char *name)
{
    cfs_packages_view_ending(cli->store, &cli->config, name, true);
    int removed = cfs_views_remove(cli->store, name);
    return removed == -ENOENT ? 0 : removed; /* gc came first */
}

struct run {
    struct cli *cli;
    struct cfs_mount_options mount;
    struct cfs_upstreams *upstreams;
    struct cfs_running *claim;
    struct cfs_launch launch;
    struct cfs_sandbox_command command;
};

static void run_clear(struct run *run)
{
    cfs_launch_clear(&run->launch);
    cfs_upstreams_autop(&run->upstreams);
    cfs_running_autop(&run->claim);
}

/* Gives the command's exit status, or a negative errno if it could not be started. */
static int launch(struct run *run, struct cfs_sandbox *sandbox)
{
    const struct cli *cli = run->cli;
    cfs_auto(cfs_package_log) log = NULL;
    if (has_gateway(cli)) {
        cli_note_each("", &run->upstreams->notes);
        CFS_TRY(cfs_package_log_open(cli->store, run->mount.name, cli->store->base_name, &log));
    }
    cfs_auto(cfs_gateway) gateway = NULL;
    CFS_TRY(cfs_launch_gateway((struct cfs_gateway_options){.store = cli->store,
                                                            .config = &cli->config,
                                                            .upstreams = run->upstreams,
                                                            .view_dir = cfs_sandbox_dir(sandbox),
                                                            .log = log},
                               &gateway));
    cfs_auto(cfs_tmpdir) files = NULL;
    CFS_TRY(cfs_tmpdir_new(cli->store, &files));
    CFS_TRY(cfs_launch_build(&(struct cfs_launch_options){.system = CFS_SYSTEM_HOST,
                                                          .store = cli->store,
                                                          .config = &cli->config,
                                                          .upstreams = run->upstreams,
                                                          .gateway = gateway,
                                                          .files_fd = files->fd,
                                                          .uid = run->mount.view.uid,
                                                          .gid = run->mount.view.gid,
                                                          .linked = cli->config.linked},
                             &run->launch));
    CFS_TRY(cfs_launch_install_into_home(&run->launch));
    add_variables(cli, &run->launch);
    /* Programs that read standard error rely on its being quiet, so this is only for a person. */
    if (run->mount.view.uid == 0 && isatty(STDERR_FILENO))
        cli_note("the command runs as root (--owner UID names another user)");

    int status = cfs_sandbox_exec(sandbox, &run->command);
    cfs_autofree char *summary =
        gateway && status >= 0 ? cfs_gateway_summary(gateway, status != 0) : NULL;
    if (summary)
        cli_note("%s", summary);
    return status;
}

static int run_in_view(struct run *run)
{
    struct cli *cli = run->cli;
    const char *name = run->mount.name;
    cfs_auto(cfs_prefetch) prefetch =
        cli->config.prefetch && has_gateway(cli) ? gather(cli, &run->mount, run->upstreams) : NULL;
    struct cfs_view_info info;
    bool is_new = cfs_views_info(cli->store, name, &info) == -ENOENT;
    cfs_auto(cfs_sandbox) sandbox = NULL;
    if (cfs_sandbox_open(cli->store, &run->mount, &sandbox) < 0) {
        cli_failed();
        if (is_new)
            (void)cfs_views_remove(cli->store, name);
        return CLI_FAILED;
    }
    if (prefetch)
        cfs_prefetch_give(prefetch);
    int status = launch(run, sandbox);
    /* A launch that failed leaves no new view, and takes no old one. */
    bool removes = status < 0 ? is_new : cli_flag(cli, "rm");
    if (status < 0) {
        status = cli_failed();
        (void)cfs_views_set_temporary(cli->store, name, is_new);
    }
    /* A gateway has logged every download. Without one they are looked for in the view, which takes
     * about as long as its unmount. */
    cfs_sandbox_begin_closing(sandbox);
    if (removes && !has_gateway(cli))
        cfs_packages_log_own(cli->store, &cli->config, name);
    if (cfs_sandbox_close(cfs_steal(sandbox)) < 0 || (removes && remove_view(cli, name) < 0)) {
        cli_failed();
        return status ? status : CLI_FAILED;
    }
    return status;
}

/* ---- Joining ---- */

/* The options that were given and that shape a sandbox. A second run may repeat the first one's. */
static json_t *shaping_options(const struct cli *cli)
{
    static const char *const OWN[] = {"owner", "base", "ro", "rw"};
    cfs_autostrings struct cfs_strings names = {0};
    for (size_t i = 0; i < CFS_COUNT(OWN); i++)
        cfs_strings_add(&names, OWN[i]);
    for (const struct cfs_setting *row = CFS_SETTINGS; row->key; row++)
        if (row->flag)
            cfs_strings_add(&names, row->flag);
    json_t *options = json_object();
    for (char **name = names.items; *name; name++) {
        if (cli_flag(cli, *name))
            json_object_set_new(options, *name, json_array());
        for (char **value = cli_values(cli, *name)->items; value && *value; value++)
            json_array_append_new(json_object_get(options, *name), cfs_json_bytes(*value));
    }
    return options;
}

static int join(struct cli *cli, const char *directory, const json_t *record)
{
    json_auto_t *options = shaping_options(cli);
    const char *name = NULL, *differs = cli_flag(cli, "rm") ? "rm" : NULL;
    json_t *values = NULL;
    json_object_foreach (options, name, values)
        if (!json_equal(values, json_object_get(json_object_get(record, "options"), name)))
            differs = name;
    if (differs)
        return cfs_fail(
            -EBUSY,
            "%s is running, and a second run joins that sandbox as it is: leave out --%s, or "
            "use another principal",
            cli->args[0], differs);
    cfs_autolaunch struct cfs_launch launch = {0};
    cfs_autofree char *terminal = getenv("TERM") ? cfs_format("TERM=%s", getenv("TERM")) : NULL;
    if (terminal)
        cfs_launch_set(&launch, terminal);
    add_variables(cli, &launch);
    return cfs_running_join(record,
                            &(struct cfs_sandbox_command){cli->command, &launch, directory});
}

/* ---- The command ---- */

static int check_network(const struct cli *cli)
{
    if (cli_flag(cli, "allow-host") && cli->config.network != CFS_NETWORK_PACKAGES)
        return cli_usage("--allow-host needs --network packages");
    if (cli_flag(cli, "allow-source") && !has_gateway(cli))
        return cli_usage("--allow-source needs --network packages");
    if (cli_flag(cli, "prefetch") && !has_gateway(cli))
        return cli_usage("--prefetch needs --network packages or none");
    return CLI_DONE;
}

/* All that can refuse a run before it has a view. */
static int prepare(struct run *run, const char *directory)
{
    const struct cli *cli = run->cli;
    run->mount.view.throwaway = cli_flag(cli, "rm");
    add_paths(cli_values(cli, "ro"), directory, &run->launch.read_only);
    add_paths(cli_values(cli, "rw"), directory, &run->launch.writable);
    run->command = (struct cfs_sandbox_command){
        cli->command, &run->launch, directory, .keeps_home = true, .on_start = cfs_running_started};
    if (!cli_value(cli, "owner"))
        CFS_TRY(default_owner(directory, &run->mount.view));
    CFS_TRY(cfs_sandbox_check(cli->store, false, &run->command));
    CFS_TRY(cfs_upstreams_load(&cli->config, cli->store->base_name, &run->upstreams));
    if (has_gateway(cli))
        CFS_TRY(cfs_sandbox_check_logins(&cli->config, run->upstreams, &run->command));
    json_auto_t *options = shaping_options(cli);
    json_object_set_new(options, "network", json_pack("[s]", CFS_NETWORKS[cli->config.network]));
    CFS_TRY(cfs_running_claim(cli->store, run->mount.name, &run->command, options, &run->claim));
    run->command.context = run->claim;
    return 0;
}

/* Gives an exit status, or -EALREADY if another run of the principal came first. */
static int start(struct cli *cli, const char *directory)
{
    __attribute__((cleanup(run_clear))) struct run run = {cli};
    struct cfs_digest base;
    CFS_TRY(cli_mount_options(cli, &run.mount, &base));
    CFS_TRY(check_network(cli));
    CFS_TRY(prepare(&run, directory));
    return run_in_view(&run);
}

static int run(struct cli *cli)
{
    if (!cli->command)
        return cli_usage("run needs a command after --");
    CFS_TRY(cli_argument(cfs_principal_check(cli->args[0])));
    const struct cfs_strings *settings = cli_values(cli, "env");
    for (size_t i = 0; i < settings->count; i++)
        if (settings->items[i][0] == '=')
            return cli_usage("--env takes NAME or NAME=VALUE, not %s", settings->items[i]);
    cfs_autofree char *directory = getcwd(NULL, 0);
    if (!directory)
        return cfs_fail_errno("cannot find the working directory");
    int status = -EALREADY;
    while (status == -EALREADY) {
        json_auto_t *record = NULL;
        CFS_TRY(cli_open_store(cli));
        CFS_TRY(cfs_running_find(cli->store, cli->args[0], &record));
        status = record ? join(cli, directory, record) : start(cli, directory);
    }
    return status;
}

static const struct cli_option OPTIONS[] = {
    {"ro", 0, "PATH", "also show PATH, read-only; may be repeated"},
    {"rw", 0, "PATH", "also show PATH, writable; may be repeated"},
    {"env", 0, "NAME[=VALUE]", "set a variable, or pass on the caller's; may be repeated"},
    {"rm", 0, NULL, "remove the view afterwards"},
    {0},
};

CLI_COMMAND(run, .name = "run", .usage = "PRINCIPAL [OPTION]... -- COMMAND...",
            .summary = "Run a command in a sandbox, with the principal's view as its cache",
            .details = "The sandbox has /usr, the working directory, and the view at "
                       "$CARRELFS_CACHE, where each package manager is pointed. COMMAND runs as "
                       "the working directory's owner unless --owner is given, and its exit status "
                       "is passed on. If PRINCIPAL is running, COMMAND joins its sandbox.",
            .group = CLI_GROUP_VIEWS, .options = OPTIONS, .mount_options = true,
            .settings = CFS_IN_GATEWAY_FLAGS | CFS_IN_SANDBOX_FLAGS, .min_args = 1, .max_args = 1,
            .takes_command = true, .run = run)
