/* carrelfs trace */
#include "cli/subject.h"

#include <stdio.h>

#define FILES_SHOWN 5

static int run(struct cli *cli)
{
    struct cfs_subject subject;
    int status = cli_subject(cli, &subject);
    if (status != CLI_DONE)
        return status;
    if (cli->json && cli_flag(cli, "dot"))
        return cli_usage(cli, "give --json or --dot, not both");
    json_auto_t *graph = NULL;
    if (cli_open_store(cli) < 0 || cfs_trace(cli->store, &subject, &graph) < 0)
        return cli_failed();
    if (cli->json) {
        cli_print_json(cfs_steal(graph));
        return CLI_DONE;
    }
    cfs_autobuf struct cfs_buf text = {0};
    size_t limit = cli_flag(cli, "all") ? SIZE_MAX : FILES_SHOWN;
    (cli_flag(cli, "dot") ? cfs_trace_dot : cfs_trace_text)(graph, limit, &text);
    (void)fwrite(text.data, 1, text.size, stdout);
    return CLI_DONE;
}

static const struct cli_option options[] = {
    {"principal", 0, "P", "trace all that P wrote"},
    {"dot", 0, NULL, "print the graph for Graphviz"},
    {"all", 0, NULL, "list every file, not only the first of each list"},
    {0},
};

CLI_COMMAND(trace, .name = "trace", .usage = "SHA256 | --principal P",
            .summary = "Show where some content, or a principal's files, went",
            .details = "Shows who produced it, the promotion that carried it, who read it, and "
                       "what they wrote afterwards, over any number of hops. The tree shortens "
                       "digests; --json has them whole.",
            .group = CLI_GROUP_PROVENANCE, .options = options, .max_args = 1, .run = run)
