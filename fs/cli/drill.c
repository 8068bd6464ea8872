/* carrelfs drill */
#include "cli/cli.h"

#include "carrelfs/common/direct-reads.h"
#include "carrelfs/drill/drill.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static volatile sig_atomic_t caught;

static void catch_signal(int number)
{
    caught = number;
}

static void handle_signals(void (*handler)(int))
{
    static const int signals[] = {SIGINT, SIGTERM, SIGHUP, SIGPIPE};
    struct sigaction action = {.sa_handler = handler, .sa_flags = SA_RESTART};
    struct sigaction hangup = {0};
    (void)sigaction(SIGHUP, NULL, &hangup);
    for (size_t i = 0; i < CFS_COUNT(signals); i++)
        if (signals[i] != SIGHUP || hangup.sa_handler != SIG_IGN) /* as under nohup */
            (void)sigaction(signals[i], &action, NULL);
}

static int list_channels(const struct cli *cli)
{
    static const char *const headings[] = {"CHANNEL", "KIND", "TO SEND A BIT"};
    cfs_autostrings struct cfs_strings cells = {0};
    json_auto_t *json = json_array();
    const struct cfs_channel *channel = NULL;
    for (size_t i = 0; (channel = cfs_drill_channel(i)); i++) {
        const char *kind = channel->timing ? "timing" : "logical";
        cfs_strings_add(&cells, channel->name);
        cfs_strings_addf(&cells, "%s%s", kind,
                         channel->network ? ", network"
                         : channel->host  ? ", host"
                                          : "");
        cfs_strings_add(&cells, channel->description);
        json_array_append_new(json,
                              json_pack("{ss ss sb sb ss}", "name", channel->name, "kind", kind,
                                        "host", channel->host, "network", channel->network,
                                        "description", channel->description));
    }
    if (cli->json)
        return cli_print_json(json_pack("{sO}", "channels", json));
    cli_print_table("lll", headings, &cells);
    return CLI_DONE;
}

static void add_row(struct cfs_strings *cells, const struct cfs_drill_report *report,
                    const struct cfs_drill_result *result)
{
    static const char *const verdicts[] = {
        [CFS_NOT_TESTED] = "not tested", [CFS_NOT_CARRIED] = "no", [CFS_CARRIED] = "YES"};
    const struct cfs_drill_score *score = &result->score;
    bool tested = score->verdict != CFS_NOT_TESTED;
    cfs_strings_add(cells, result->channel->name);
    cfs_strings_add(cells, verdicts[score->verdict]);
    cfs_strings_addf(cells, tested ? "%.1f" : "-", score->bits_per_second);
    cfs_strings_addf(cells, tested ? "%.1f%% (%.1f-%.1f) of %zu" : "-", 100 * score->accuracy,
                     100 * score->low, 100 * score->high, score->trials);
    cfs_strings_addf(cells, result->control.trials ? "%s: %.1f%%" : "-", result->control_name,
                     100 * result->control.accuracy);
    if (report->dirs.count > 2)
        cfs_strings_addf(cells, tested ? "%zu of %zu" : "-", result->reached, report->dirs.count);
}

/* Why a channel was not tested, and where it leaks if the relay does not show that. */
static void print_details(const struct cfs_drill_report *report,
                          const struct cfs_drill_result *result)
{
    if (result->score.verdict == CFS_NOT_TESTED) {
        cfs_autofree char *reason = cfs_escape(result->score.reason);
        printf("  %s was not tested: %s\n", result->channel->name, reason);
    }
    for (size_t i = 0; i < result->link_count; i++)
        if (result->links[i].launch && result->links[i].score.verdict == CFS_CARRIED)
            printf("  %s carried under %s\n", result->channel->name, result->links[i].launch);
    for (size_t i = 0; i < result->link_count && report->dirs.count > 2; i++) {
        const struct cfs_drill_link *link = &result->links[i];
        if (link->score.verdict != CFS_CARRIED || CFS_MAX(link->from, link->to) < result->reached)
            continue;
        cfs_autofree char *from = cfs_escape(report->dirs.items[link->from]);
        cfs_autofree char *to = cfs_escape(report->dirs.items[link->to]);
        printf("  %s carried from %s to %s\n", result->channel->name, from, to);
        break;
    }
}

enum section { CACHE_SECTION, NETWORK_SECTION, HOST_SECTION };

static enum section section_of(const struct cfs_channel *channel)
{
    return channel->network ? NETWORK_SECTION : channel->host ? HOST_SECTION : CACHE_SECTION;
}

static bool in_containers(const struct cfs_drill_report *report)
{
    for (size_t i = 0; i < report->count; i++)
        if (report->results[i].channel->network && report->results[i].link_count > 1)
            return true;
    return false;
}

static void print_section(const struct cfs_drill_report *report, enum section section)
{
    static const char *const headings[] = {"CHANNEL",          "CARRIED", "BITS/S",
                                           "RIGHT (95% C.I.)", "CONTROL", "REACHED"};
    cfs_autostrings struct cfs_strings cells = {0};
    for (size_t i = 0; i < report->count; i++)
        if (section_of(report->results[i].channel) == section)
            add_row(&cells, report, &report->results[i]);
    if (!cells.count)
        return;
    if (section == NETWORK_SECTION)
        printf("Between two real sandboxes, under run%s.\n",
               in_containers(report) ? " and carrelfs-runtime" : "");
    if (section == HOST_SECTION)
        printf("The host's own channels, which no filesystem can close. They do not count.\n");
    cli_print_table(report->dirs.count > 2 ? "llrlll" : "llrll", headings, &cells);
    for (size_t i = 0; i < report->count; i++)
        if (section_of(report->results[i].channel) == section)
            print_details(report, &report->results[i]);
    printf("\n");
}

static int finish(const struct cli *cli, const struct cfs_drill_report *report)
{
    size_t carried = cfs_drill_count(report, CFS_CARRIED);
    size_t silent = cfs_drill_count(report, CFS_NOT_CARRIED);
    size_t untested = cfs_drill_count(report, CFS_NOT_TESTED);
    if (cli->json) {
        cli_print_json(cfs_drill_to_json(report));
    } else {
        for (enum section section = CACHE_SECTION; section <= HOST_SECTION; section++)
            print_section(report, section);
        printf("Channels: %zu carried the token, %zu did not, %zu not tested.\n", carried, silent,
               untested);
    }
    if (untested && !carried && !silent) {
        cli_note("no channel could be tested");
        return CLI_FAILED;
    }
    return carried ? CLI_FAILED : CLI_DONE;
}

static int read_options(const struct cli *cli, struct cfs_drill_options *options)
{
    if (cli->arg_count == 1 || cli->arg_count > CFS_DRILL_DIRS_MAX)
        return cli_usage("name 2 to %d directories, or none", CFS_DRILL_DIRS_MAX);
    if (options->read && (!cli->arg_count || *options->read == '/'))
        return cli_usage("--read takes a path that is relative to each DIR");
    for (size_t i = 0; i < options->channels->count; i++) {
        const char *name = options->channels->items[i];
        const struct cfs_channel *channel = cfs_drill_find(name);
        if (!channel)
            return cli_usage("there is no channel \"%s\"; --list names them", name);
        if (channel->timing && options->logical_only)
            return cli_usage("%s is a timing channel, which --logical leaves out", name);
    }
    const char *text = cli_value(cli, "trials");
    uint64_t trials = CFS_DRILL_TRIALS_MIN;
    if ((text && cfs_parse_count(text, &trials) < 0) || trials < CFS_DRILL_TRIALS_MIN ||
        trials > CFS_DRILL_TRIALS_MAX)
        return cli_usage("--trials takes a number from %d to %d", CFS_DRILL_TRIALS_MIN,
                         CFS_DRILL_TRIALS_MAX);
    options->trials = trials;
    return CLI_DONE;
}

static int run_drill(struct cli *cli)
{
    if (cli_flag(cli, "list"))
        return list_channels(cli);
    struct cfs_drill_options options = {.dirs = cli->args,
                                        .dir_count = (size_t)cli->arg_count,
                                        .read = cli_value(cli, "read"),
                                        .config = &cli->config,
                                        .channels = cli_values(cli, "channel"),
                                        .logical_only = cli_flag(cli, "logical"),
                                        .all = cli_flag(cli, "all"),
                                        .progress = cli_progress(),
                                        .stop = &caught};
    CFS_TRY(read_options(cli, &options));
    if (!options.dir_count)
        CFS_TRY(cli_open_store(cli));
    options.store = cli->store;
    /* The cold probes run on a disk image of their own, and so cannot find this. */
    if (!options.dir_count && cfs_direct_reads_check(cli->store, false) == CFS_READS_LEAK)
        return cfs_fail(-EPERM, "the store %s is not private: %s. " CFS_READS_LEAK_ADVICE,
                        cli->store->path, cfs_error());

    cfs_auto(cfs_drill_report) report = NULL;
    handle_signals(catch_signal);
    int rc = cfs_drill(&options, &report);
    handle_signals(SIG_DFL);
    cli_progress_end();
    int status = rc < 0 ? cli_failed() : finish(cli, report);
    /* A shell stops its script only if the command died of the signal. */
    if (caught && fflush(NULL) == 0)
        (void)raise(caught);
    return status;
}

static const struct cli_option drill_options[] = {
    {"logical", 0, NULL, "leave out the timing channels"},
    {"all", 0, NULL, "also the channels that take minutes each"},
    {"channel", 0, "NAME", "only this channel; may be repeated"},
    {"read", 0, "PATH", "a file that each DIR already holds, relative to it; it is only read"},
    {"trials", 0, "N", "trials for each timing channel (default and least: 1000)"},
    {"list", 0, NULL, "list the channels"},
    {0},
};

CLI_COMMAND(
    drill, .name = "drill", .usage = "[DIR DIR...]",
    .summary = "Check whether a message can pass from one cache to another",
    .details =
        "Sends a random token through each channel, between two views and two real sandboxes "
        "that have your settings, or between the directories that "
        "you name. With three or more it relays the token from each to the next. "
        "It changes only files that it made. The exit status is 1 if any channel "
        "carried the token, the host's own aside.",
    .group = CLI_GROUP_UPKEEP, .options = drill_options, .max_args = -1, .defers_config = true,
    .run = run_drill)
