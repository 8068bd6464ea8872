#include "cli.h"

#include "carrelfs/catalog/package-index.h"
#include "carrelfs/catalog/stats.h"
#include "carrelfs/common/audit.h"

#include <inttypes.h>
#include <stdio.h>

static struct cfs_hex base_name(const struct cfs_digest *base)
{
    return cfs_digest_is_zero(base) ? (struct cfs_hex){"none"} : cfs_hex(base);
}

static void print_list(const struct cfs_stats *stats)
{
    static const char *const HEADINGS[] = {"PRINCIPAL", "BASE",      "FILES",
                                           "SIZE",      "LAST USED", "MOUNTED AT"};
    cfs_autostrings struct cfs_strings cells = {0};
    for (size_t i = 0; i < stats->view_count; i++) {
        const struct cfs_view_info *info = &stats->views[i].mount.info;
        cfs_autofree char *dir = cfs_escape(info->mounted ? stats->views[i].mount.dir : "-");
        cfs_strings_add(&cells, stats->views[i].principal);
        cfs_strings_addf(&cells, "%.12s", base_name(&info->base).text);
        cfs_strings_addf(&cells, "%" PRIu64, info->status.files);
        cfs_strings_add(&cells, cfs_size_text(info->status.logical_bytes).text);
        cfs_strings_addf(&cells, "%.19sZ", cfs_time_text(info->last_used).text);
        cfs_strings_add(&cells, dir);
    }
    cli_print_table("llrrll", HEADINGS, &cells);
}

static int run_list(struct cli *cli)
{
    cfs_autostats struct cfs_stats stats = {0};
    CFS_TRY(cli_open_store(cli));
    CFS_TRY(cfs_stats_views(cli->store, &stats));
    if (cli->json)
        cli_print_json(cfs_stats_views_json(&stats));
    else
        print_list(&stats);
    cli_note_each("", &stats.problems);
    return stats.problems.count ? CLI_FAILED : CLI_DONE;
}

static void print_files(const char *label, uint64_t files, uint64_t bytes)
{
    printf("%-19s %" PRIu64 " file%s, %s\n", label, files, files == 1 ? "" : "s",
           cfs_size_text(bytes).text);
}

static void print_view(const char *principal, const struct cfs_mount_status *mount)
{
    const struct cfs_view_status *status = &mount->info.status;
    printf("Principal           %s\n", principal);
    printf("Base                %s\n", base_name(&mount->info.base).text);
    printf("Base name           %s\n", mount->info.base_name.text);
    cfs_autofree char *dir = cfs_escape(mount->dir);
    if (mount->info.keeper_died)
        printf("Mounted             at %s (server %d, no keeper)\n", dir, (int)mount->server_pid);
    else if (mount->info.mounted)
        printf("Mounted             at %s (server %d, keeper %d)\n", dir, (int)mount->server_pid,
               (int)mount->keeper_pid);
    else
        puts("Mounted             no");
    cfs_autofree char *trouble = cfs_mount_trouble(mount);
    if (trouble)
        printf("Trouble             %s\n", trouble);
    printf("Created             %.19sZ\n", cfs_time_text(mount->info.created).text);
    printf("Last used           %.19sZ\n", cfs_time_text(mount->info.last_used).text);
    print_files("In use", status->files, status->bytes);
    print_files("Limits", status->limits.max_files, status->limits.quota);
    print_files("Base hits", status->hit_files, status->hit_bytes);
    print_files("Written", status->written_files, status->written_bytes);
    print_files("Seal backlog", status->backlog_files, status->backlog_bytes);
    printf("Integrity failures  %" PRIu64 "\n", status->integrity_failures);
    printf("Server restarts     %" PRIu64 "\n", mount->restarts);
}

static int run_show(struct cli *cli)
{
    CFS_TRY(cli_argument(cfs_principal_check(cli->args[0])));
    CFS_TRY(cli_open_store(cli));
    struct cfs_mount_status mount;
    CFS_TRY(cfs_mount_status(cli->store, cli->args[0], &mount));
    if (cli->json)
        return cli_print_json(cfs_view_stats_json(cli->args[0], &mount));
    print_view(cli->args[0], &mount);
    return CLI_DONE;
}

/* Makes the change and logs it, with the base that the view is then on, if it remains. */
static int change_view(struct cli *cli, int (*change)(const struct cfs_store *, const char *))
{
    CFS_TRY(cli_argument(cfs_principal_check(cli->args[0])));
    CFS_TRY(cli_open_store(cli));
    const char *principal = cli->args[0];
    struct cfs_view_info info;
    bool anchored = change == cfs_views_remove &&
                    cfs_views_info(cli->store, principal, &info) == 0 && info.logged;
    if (change != cfs_views_rebase)
        cfs_packages_view_ending(cli->store, &cli->config, principal, false);
    if (change != cfs_views_remove)
        CFS_TRY(cli_open_store_for_view(cli, principal));
    CFS_TRY(change(cli->store, principal));

    json_auto_t *result = json_pack("{s:s}", "principal", principal);
    if (change != cfs_views_remove && cfs_views_info(cli->store, principal, &info) == 0)
        json_object_set_new(result, "base", cfs_base_json(&info.base));
    json_t *details = json_copy(result);
    if (anchored)
        json_object_set_new(details, "anchored", json_true());
    if (cfs_audit_operator(cli->store, cli->spec->name, details) < 0)
        return cfs_context(-EIO, "%s is done, but could not be logged", cli->spec->name);
    return cli->json ? cli_print_json(cfs_steal(result)) : CLI_DONE;
}

static int run_reset(struct cli *cli)
{
    return change_view(cli, cfs_views_reset);
}

static int run_rebase(struct cli *cli)
{
    return change_view(cli, cfs_views_rebase);
}

static int run_remove(struct cli *cli)
{
    return change_view(cli, cfs_views_remove);
}

static const struct cli_option MOVE_OPTIONS[] = {
    {"base", 0, "NAME", "move the view to this base name (default: it keeps its own)"},
    {0},
};

#define ONE_VIEW .usage = "PRINCIPAL", .group = CLI_GROUP_VIEWS, .min_args = 1, .max_args = 1

CLI_COMMAND(view_list, .name = "view list", .summary = "List the views",
            .details = "FILES and SIZE count a view's own files, not its base's.",
            .group = CLI_GROUP_VIEWS, .run = run_list)

CLI_COMMAND(view_show, .name = "view show", ONE_VIEW,
            .summary = "Show a view's base, mount, limits and counters", .run = run_show)

CLI_COMMAND(view_reset, .name = "view reset", ONE_VIEW,
            .summary = "Drop a view's changes and put it on its name's current base",
            .details = "The view must not be mounted. Its audit log stays.",
            .options = MOVE_OPTIONS, .run = run_reset)

CLI_COMMAND(view_rebase, .name = "view rebase", ONE_VIEW,
            .summary = "Put a view on its name's current base and keep its changes",
            .details = "The view must not be mounted.", .options = MOVE_OPTIONS, .run = run_rebase)

CLI_COMMAND(view_rm, .name = "view rm", ONE_VIEW, .summary = "Remove a view",
            .details = "The view must not be mounted. Its audit log stays.", .run = run_remove)
