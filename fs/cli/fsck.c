#include "cli/cli.h"

#include "carrelfs/upkeep/upkeep.h"

#include <stdio.h>

/* A line may quote a damaged file. */
static void print_lines(const char *label, const struct cfs_strings *lines)
{
    for (size_t i = 0; i < lines->count; i++) {
        printf("%s: ", label);
        for (const char *at = lines->items[i]; *at; at++)
            putchar(*at >= ' ' && *at <= '~' ? *at : '?');
        putchar('\n');
    }
}

static void print_text(const struct cfs_fsck_report *report, bool repair)
{
    print_lines("problem", &report->problems);
    print_lines("repair", &report->repairs);
    if (report->repairs.count)
        print_lines("remains", &report->remaining);
    print_lines("note", &report->notes);
    printf("checked packs: %ju, blobs: %ju, bases: %ju, views: %ju, audit logs: %ju\n",
           (uintmax_t)report->packs, (uintmax_t)report->blobs, (uintmax_t)report->bases,
           (uintmax_t)report->views, (uintmax_t)report->audit_logs);
    if (report->remaining.count == 0)
        puts(report->problems.count ? "all problems repaired" : "no problems");
    else if (repair)
        printf("problems that cannot be repaired: %zu\n", report->remaining.count);
    else
        printf("problems: %zu; 'carrelfs fsck --repair' mends or hides damaged content\n",
               report->remaining.count);
}

static int run(struct cli *cli)
{
    CFS_TRY(cli_open_store(cli));
    struct cfs_fsck_options options = {
        .repair = cli_flag(cli, "repair"), .config = &cli->config, .progress = cli_progress()};
    __attribute__((cleanup(cfs_fsck_report_clear))) struct cfs_fsck_report report = {0};
    int rc = cfs_fsck(cli->store, &options, &report);
    cli_progress_end();
    if (rc < 0) {
        if (!cli->json) {
            print_lines("problem", &report.problems);
            print_lines("repair", &report.repairs);
        }
        return rc;
    }
    if (cli->json)
        cli_print_json(cfs_fsck_report_json(&report));
    else
        print_text(&report, options.repair);
    return report.remaining.count ? CLI_FAILED : CLI_DONE;
}

static const struct cli_option options[] = {
    {"repair", 0, NULL, "mend damaged content from a good copy, or else hide it"},
    {0},
};

CLI_COMMAND(fsck, .name = "fsck", .usage = "[--repair]",
            .summary = "Check content, signatures, indexes and audit logs",
            .details =
                "It reads the whole store, and is safe while views are mounted. It exits 1 "
                "if a problem remains. What --repair hides, a package manager fetches again.",
            .group = CLI_GROUP_UPKEEP, .options = options, .run = run)
