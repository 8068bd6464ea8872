/* carrelfs stats, and carrelfs principals. */
#include "cli/reports.h"

#include "carrelfs/catalog/stats.h"

#include <inttypes.h>
#include <stdio.h>

static void add_files(struct cfs_strings *cells, uint64_t files, uint64_t bytes)
{
    cfs_strings_addf(cells, "%" PRIu64 " (%s)", files, cfs_size_text(bytes).text);
}

static void print_views(const struct cfs_stats *stats)
{
    static const char *const HEADINGS[] = {"PRINCIPAL", "BASE HITS", "WRITTEN", "OWN",     "QUOTA",
                                           "MAX FILES", "BACKLOG",   "DAMAGE",  "RESTARTS"};
    cfs_autostrings struct cfs_strings cells = {0};
    for (size_t i = 0; i < stats->view_count; i++) {
        const struct cfs_view_stats *view = &stats->views[i];
        const struct cfs_view_status *status = &view->mount.info.status;
        cfs_strings_add(&cells, view->principal);
        add_files(&cells, status->hit_files, status->hit_bytes);
        add_files(&cells, status->written_files, status->written_bytes);
        cfs_strings_add(&cells, cfs_size_text(status->logical_bytes).text);
        cfs_strings_addf(&cells, "%.0f%%",
                         100.0 * (double)status->bytes / (double)CFS_MAX(status->limits.quota, 1));
        cfs_strings_addf(&cells, "%.0f%%",
                         100.0 * (double)status->files /
                             (double)CFS_MAX(status->limits.max_files, 1));
        add_files(&cells, status->backlog_files, status->backlog_bytes);
        cfs_strings_addf(&cells, "%" PRIu64, status->integrity_failures);
        cfs_strings_addf(&cells, "%" PRIu64, view->mount.restarts);
    }
    cli_print_table("lrrrrrrrr", HEADINGS, &cells);
    putchar('\n');
}

static void add_rate(struct cfs_strings *cells, double rate)
{
    if (rate < 0)
        cfs_strings_add(cells, "-");
    else
        cfs_strings_addf(cells, "%.1f%%", 100 * rate);
}

#define FIGURE_HEADINGS                                                                            \
    "HIT RATE", "BY BYTE", "ASKED FOR", "FROM BASE", "FROM POOL", "DOWNLOADED", "OVERRUNS",        \
        "REFUSED"

static void add_figures(struct cfs_strings *cells, const struct cfs_figures *figures)
{
    add_rate(cells, cfs_stats_hit_rate(figures, false));
    add_rate(cells, cfs_stats_hit_rate(figures, true));
    const struct cfs_package_count counts[] = {cfs_stats_asked(figures),
                                               figures->from[CFS_FROM_BASE], figures->pooled};
    for (size_t i = 0; i < CFS_COUNT(counts); i++)
        add_files(cells, counts[i].packages, counts[i].bytes);
    cfs_strings_add(cells, cfs_size_text(figures->downloaded).text);
    cfs_strings_addf(cells, "%" PRIu64, figures->overruns);
    cfs_strings_addf(cells, "%" PRIu64, cfs_stats_refused(figures));
}

static void add_totals(struct cfs_strings *cells, const char *name,
                       const struct cfs_package_totals *totals)
{
    cfs_strings_add(cells, name);
    add_figures(cells, &totals->figures);
    cfs_strings_addf(cells, "%" PRIu64, totals->principals);
}

static void print_hit_rates(const struct cfs_stats *stats)
{
    static const char *const HEADINGS[] = {"BASE NAME", FIGURE_HEADINGS, "PRINCIPALS"};
    cfs_autostrings struct cfs_strings cells = {0};
    add_totals(&cells, "(host)", &stats->host);
    for (size_t i = 0; i < stats->name_count; i++)
        add_totals(&cells, stats->names[i].base_name, &stats->names[i]);
    cli_print_table("lrrrrrrrrr", HEADINGS, &cells);
    putchar('\n');
}

static void print_text(const struct cfs_stats *stats)
{
    uint64_t used = stats->used_bytes, stored = stats->stored_bytes;
    print_hit_rates(stats);
    if (stats->view_count)
        print_views(stats);
    printf("Views       %zu\nBases       %zu\n", stats->view_count, stats->base_count);
    printf("Used        %s, if each view were a private cache of what it read and wrote\n",
           cfs_size_text(used).text);
    printf("Stored      %s\n", cfs_size_text(stored).text);
    if (used > stored)
        printf("Disk saved  %s (%.0f%%)\n", cfs_size_text(used - stored).text,
               100.0 * (double)(used - stored) / (double)used);
    else
        printf("Disk saved  none: the store takes %s more than those caches would\n",
               cfs_size_text(stored - used).text);
}

static int run(struct cli *cli)
{
    bool prometheus = cli_flag(cli, "prometheus");
    if (prometheus && cli->json)
        return cli_usage("give --json or --prometheus, not both");
    cfs_autostats struct cfs_stats stats = {0};
    CFS_TRY(cli_open_with_profiles(cli));
    CFS_TRY(cfs_stats_collect(cli->store, cli->profiles, &stats));
    if (prometheus) {
        cfs_autobuf struct cfs_buf text = {0};
        cfs_stats_prometheus(&stats, &text);
        fputs((const char *)text.data, stdout);
    } else if (cli->json) {
        cli_print_json(cfs_stats_json(&stats));
    } else {
        print_text(&stats);
    }
    /* Not a failure: one damaged view must not stop the metrics of all the others. */
    cli_note_each("left out: ", &stats.problems);
    return CLI_DONE;
}

static const struct cli_option OPTIONS[] = {
    {"prometheus", 0, NULL, "print metrics for node_exporter's textfile collector"},
    {0},
};

CLI_COMMAND(stats, .name = "stats", .usage = "[--prometheus]",
            .summary = "Show the hit rate, writes, quota use and the disk saved",
            .details =
                "The hit rate is the share of packages that came from a base or the pool, over "
                "every principal that "
                "has a log. DOWNLOADED is what registries really sent, metadata too. BASE HITS, "
                "WRITTEN and BACKLOG count files and their bytes. OWN is the size "
                "of the view's own files, QUOTA and MAX FILES are the share of each limit in "
                "use, and DAMAGE counts reads that failed their integrity check.",
            .group = CLI_GROUP_UPKEEP, .options = OPTIONS, .run = run)

/* ---- principals ---- */

static int add_principal_row(void *cells, const struct cfs_principal_summary *principal)
{
    cfs_strings_addf(cells, "%.19sZ", cfs_time_text(principal->last_active).text);
    cfs_strings_add(cells, principal->base_name);
    add_figures(cells, &principal->figures);
    cfs_strings_add(cells, cli_container_name(principal->labels));
    cfs_strings_add(cells, principal->name);
    return 0;
}

static int add_principal_json(void *list, const struct cfs_principal_summary *principal)
{
    json_t *json =
        json_pack("{ss ss ss so}", "principal", principal->name, "base_name", principal->base_name,
                  "last_active", cfs_time_text(principal->last_active).text, "labels",
                  principal->labels ? json_deep_copy(principal->labels) : json_object());
    json_object_update_new(json, cfs_figures_json(&principal->figures));
    return json_array_append_new(list, json);
}

static int run_principals(struct cli *cli)
{
    static const char *const HEADINGS[] = {"LAST AT WORK", "BASE NAME", FIGURE_HEADINGS,
                                           "CONTAINER", "PRINCIPAL"};
    const char *wanted = cli->arg_count ? cli->args[0] : NULL;
    cfs_autostrings struct cfs_strings cells = {0};
    json_auto_t *list = json_array();
    CFS_TRY(cli->json ? cli_visit_principals(cli, wanted, add_principal_json, list)
                      : cli_visit_principals(cli, wanted, add_principal_row, &cells));
    if (wanted && !json_array_size(list) && !cells.count)
        return cfs_fail(-ENOENT, "no log is of a principal or a container called '%s'", wanted);
    if (cli->json)
        return cli_print_json(cfs_steal(list));
    cli_print_table("llrrrrrrrrll", HEADINGS, &cells);
    return CLI_DONE;
}

CLI_COMMAND(principals, .name = "principals", .usage = "[NAME]",
            .summary = "List present and past agents, with their figures",
            .details = "NAME is a principal, a container's or a pod's name, or the start of a "
                       "container's id. The figures are those of 'carrelfs stats'.",
            .group = CLI_GROUP_PROVENANCE, .max_args = 1, .run = run_principals)
