#include "cli/cli.h"

#include "carrelfs/upkeep/upkeep.h"

#include <stdio.h>

static void print_count(const char *verb, const char *what, uint64_t count)
{
    if (count)
        printf("%s %s: %ju\n", verb, what, (uintmax_t)count);
}

static void print_text(const struct cfs_gc_report *report, bool dry_run)
{
    const char *removed = dry_run ? "would remove" : "removed";
    for (size_t i = 0; i < report->views.count; i++)
        printf("%s view %s\n", removed, report->views.items[i]);
    for (size_t i = 0; i < report->bases.count; i++)
        printf("%s base %s\n", removed, report->bases.items[i]);
    print_count(removed, "old principals' logs", report->logs);
    print_count(removed, "unused packs", report->packs);
    print_count(removed, "unused blobs", report->blobs);
    print_count(removed, "files of the pool", report->pooled);
    print_count(removed, "leftovers of unfinished commands", report->leftovers);
    print_count(dry_run ? "would merge" : "merged", "private copies", report->merged);
    print_count(dry_run ? "would copy" : "copied", "files out of old packs", report->unpacked);
    print_count(dry_run ? "would write again" : "wrote again", "small or partly unused packs",
                report->repacked);
    printf("%s %s\n", dry_run ? "would free" : "freed", cfs_size_text(report->freed_bytes).text);
}

static int parse_age(const struct cli *cli, const char *option, int64_t *out)
{
    const char *text = cli_value(cli, option);
    *out = CFS_NEVER;
    int rc = text ? cfs_parse_age(text, out) : 0;
    return rc < 0 ? cfs_context(CLI_MISUSE, "--%s", option) : 0;
}

static int run(struct cli *cli)
{
    struct cfs_gc_options options = {.dry_run = cli_flag(cli, "dry-run"),
                                     .progress = cli_progress(),
                                     .expire_logs = cli_value(cli, "expire-logs") != NULL,
                                     .config = &cli->config};
    CFS_TRY(parse_age(cli, "expire-views", &options.view_age));
    CFS_TRY(parse_age(cli, "expire-bases", &options.base_age));
    CFS_TRY(parse_age(cli, "expire-logs", &options.log_age));
    __attribute__((cleanup(cfs_gc_report_clear))) struct cfs_gc_report report = {0};
    options.pool_size = cli->config.pool_size;
    CFS_TRY(cli_open_store(cli));
    CFS_TRY(cfs_gc(cli->store, &options, &report));
    cli_progress_end();
    if (cli->json)
        cli_print_json(cfs_gc_report_json(&report, options.dry_run));
    else
        print_text(&report, options.dry_run);
    cli_note_each("", &report.warnings);
    return report.warnings.count ? CLI_FAILED : CLI_DONE;
}

static const struct cli_option options[] = {
    {"dry-run", 'n', NULL, "say what would be done, and change nothing"},
    {"expire-views", 0, "AGE", "also remove views that have not been mounted for AGE"},
    {"expire-bases", 0, "AGE", "also remove bases older than AGE that are not in use"},
    {"expire-logs", 0, "AGE", "also remove the logs of principals that ended AGE ago"},
    {0},
};

CLI_COMMAND(gc, .name = "gc",
            .usage = "[--dry-run] [--expire-views AGE] [--expire-bases AGE] [--expire-logs AGE]",
            .summary = "Free the disk space that nothing uses",
            .details = "Removes unused packs and blobs, and merges views' private copies of what a "
                       "base holds. It is safe while views are mounted and bases are being made. "
                       "An AGE is a whole number and s, m, h, d or w, such as 30d.",
            .group = CLI_GROUP_UPKEEP, .options = options, .run = run)
