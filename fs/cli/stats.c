#include "cli.h"

#include "carrelfs/stats.h"

#include <inttypes.h>
#include <stdio.h>

static void add_files(struct cli_table *table, uint64_t files, uint64_t bytes)
{
    cfs_strings_addf(&table->cells, "%" PRIu64 " (%s)", files, cfs_size_text(bytes).text);
}

static void print_views(const struct cfs_stats *stats)
{
    static const char *const HEADINGS[] = {"PRINCIPAL", "BASE HITS", "WRITTEN", "OWN",     "QUOTA",
                                           "MAX FILES", "BACKLOG",   "DAMAGE",  "RESTARTS"};
    struct cli_table table = {.align = "lrrrrrrrr"};
    for (size_t i = 0; i < CFS_COUNT(HEADINGS); i++)
        cfs_strings_add(&table.cells, HEADINGS[i]);
    for (size_t i = 0; i < stats->view_count; i++) {
        const struct cfs_view_stats *view = &stats->views[i];
        const struct cfs_view_status *status = &view->mount.info.status;
        cfs_strings_add(&table.cells, view->principal);
        add_files(&table, status->hit_files, status->hit_bytes);
        add_files(&table, status->written_files, status->written_bytes);
        cfs_strings_add(&table.cells, cfs_size_text(status->logical_bytes).text);
        cfs_strings_addf(&table.cells, "%.0f%%",
                         100.0 * (double)status->bytes / (double)CFS_MAX(status->limits.quota, 1));
        cfs_strings_addf(&table.cells, "%.0f%%",
                         100.0 * (double)status->files /
                             (double)CFS_MAX(status->limits.max_files, 1));
        add_files(&table, status->backlog_files, status->backlog_bytes);
        cfs_strings_addf(&table.cells, "%" PRIu64, status->integrity_failures);
        cfs_strings_addf(&table.cells, "%" PRIu64, view->mount.restarts);
    }
    cli_table_print(&table);
    putchar('\n');
}

static void print_text(const struct cfs_stats *stats)
{
    if (stats->view_count)
        print_views(stats);
    printf("Views       %zu\nBases       %zu\n", stats->view_count, stats->base_count);
    printf("Logical     %s, if each view were a plain copy\n",
           cfs_size_text(stats->logical_bytes).text);
    printf("Stored      %s\n", cfs_size_text(stats->stored_bytes).text);
    printf("Disk saved  %s (%.0f%%)\n", cfs_size_text(stats->saved_bytes).text,
           100.0 * (double)stats->saved_bytes / (double)CFS_MAX(stats->logical_bytes, 1));
}

static int run(struct cli *cli)
{
    bool prometheus = cli_flag(cli, "prometheus");
    if (prometheus && cli->json)
        return cli_usage(cli, "give --json or --prometheus, not both");
    cfs_autostats struct cfs_stats stats = {0};
    if (cli_open_store(cli) < 0 || cfs_stats_collect(cli->store, &stats) < 0)
        return cli_failed();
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
    for (size_t i = 0; i < stats.problems.count; i++)
        cli_note("left out: %s", stats.problems.items[i]);
    return CLI_DONE;
}

static const struct cli_option OPTIONS[] = {
    {"prometheus", 0, NULL, "print metrics for node_exporter's textfile collector"},
    {0},
};

CLI_COMMAND(stats, .name = "stats", .usage = "[--prometheus]",
            .summary = "Show hits, writes, quota use and the disk saved",
            .details =
                "BASE HITS, WRITTEN and BACKLOG count files and their bytes. OWN is the size "
                "of the view's own files, QUOTA and MAX FILES are the share of each limit in "
                "use, and DAMAGE counts reads that failed their integrity check.",
            .group = CLI_GROUP_UPKEEP, .options = OPTIONS, .run = run)
