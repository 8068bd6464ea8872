/* carrelfs warm */
#include "carrelfs/warm.h"
#include "cli/suggestions.h"

#include <stdio.h>

static void note(const char *line)
{
    cli_progress_end();
    cli_note("%s", line);
}

static json_t *list_to_json(const struct cfs_strings *list)
{
    json_t *array = json_array();
    for (size_t i = 0; i < list->count; i++)
        json_array_append_new(array, json_string(list->items[i]));
    return array;
}

static void report(const struct cli *cli, const struct cfs_warm_result *result)
{
    for (size_t i = 0; i < result->left_out.count; i++)
        cli_note("left out %s", result->left_out.items[i]);
    for (size_t i = 0; i < result->missing.count; i++)
        cli_note("could not fetch %s", result->missing.items[i]);
    struct cfs_hex id = cfs_hex(&result->base);
    const char *base = cfs_digest_is_zero(&result->base) ? NULL : id.text;
    if (cli->json) {
        cli_print_json(json_pack(
            "{s:s?, s:b, s:I, s:I, s:o, s:o}", "base", base, "changed", result->changed, "files",
            (json_int_t)result->files, "bytes", (json_int_t)result->bytes, "left_out",
            list_to_json(&result->left_out), "missing", list_to_json(&result->missing)));
        return;
    }
    if (result->changed)
        cli_note("added %ju files (%s). New views get this base; `carrelfs view rebase` moves "
                 "others to it",
                 (uintmax_t)result->files, cfs_size_text(result->bytes).text);
    else
        cli_note("nothing new: the current base stays");
    puts(base ? base : "none");
}

static int approved_purls(struct cli *cli, struct cfs_strings *purls)
{
    cfs_auto(cfs_suggestions) suggestions = NULL;
    int status = cli_suggest(cli, &suggestions);
    if (status != CLI_DONE)
        return status;
    if (cfs_suggestions_approved(suggestions, cli_value(cli, "approve"), purls) < 0)
        return cli_failed();
    cfs_autofree char *bound = cli_suggest_bound(suggestions);
    note(bound);
    return CLI_DONE;
}

static int check_usage(const struct cli *cli)
{
    static const char *const WITH_SUGGESTED[] = {"allow", "approve", "min-principals", "tool"};
    bool suggested = cli_flag(cli, "suggested");
    if ((cli->arg_count > 0) + (cli->command != NULL) + suggested != 1 ||
        (cli->command && !cli->command[0]))
        return cli_usage(cli, "give lockfiles or folders, or -- COMMAND, or --suggested");
    for (size_t i = 0; i < CFS_COUNT(WITH_SUGGESTED); i++)
        if (!suggested && cli_value(cli, WITH_SUGGESTED[i]))
            return cli_usage(cli, "--%s goes with --suggested", WITH_SUGGESTED[i]);
    return CLI_DONE;
}

static int run(struct cli *cli)
{
    cfs_autostrings struct cfs_strings list = {0};
    bool suggested = cli_flag(cli, "suggested");
    int status = check_usage(cli);
    if (status == CLI_DONE && suggested)
        status = approved_purls(cli, &list);
    if (status != CLI_DONE)
        return status;
    if (!cli->store && cli_open_store(cli) < 0)
        return cli_failed();
    for (int i = 0; i < cli->arg_count; i++)
        cfs_strings_add(&list, cli->args[i]);

    const struct cfs_warm_options options = {
        .allowed_sources = cli_values(cli, "allow-source"),
        .read_only = cli_values(cli, "ro"),
        .tools = cli_values(cli, "tool"),
        .progress = cli_progress(),
        .note = note,
    };
    __attribute__((cleanup(cfs_warm_result_clear))) struct cfs_warm_result result = {0};
    int rc;
    if (cli->command)
        rc = cfs_warm_command(cli->store, &cli->config, cli->command, &options, &result);
    else if (suggested)
        rc = cfs_warm_packages(cli->store, &cli->config, &list, &options, &result);
    else
        rc = cfs_warm_projects(cli->store, &cli->config, &list, &options, &result);
    cli_progress_end();
    if (rc < 0)
        return cli_failed();
    report(cli, &result);
    return CLI_DONE;
}

static const struct cli_option OPTIONS[] = {
    {"allow-source", 0, "URL", "let projects name sources under URL too (repeatable)"},
    {"ro", 0, "PATH", "let the tool read PATH too (repeatable)"},
    {"suggested", 0, NULL, "fetch what `base suggest` lists; needs --allow or --approve"},
    CLI_SUGGEST_OPTIONS,
    {"approve", 0, "SHA256", "the digest that `base suggest` printed for its list"},
    {"tool", 0, "PROFILE", "fetch suggested packages with this profile (repeatable)"},
    {0},
};

CLI_COMMAND(warm, .name = "warm", .usage = "LOCKFILE|DIR... | -- COMMAND... | --suggested",
            .summary = "make a new base, filled by the real package manager",
            .details = "The package manager runs in a sandbox, with install scripts off and with "
                       "your registry, proxy and certificate settings. It sees a copy of the "
                       "project's lockfile and manifests, and none of the project's settings. The "
                       "new base becomes current, and its id is printed.",
            .group = CLI_GROUP_BASES, .options = OPTIONS, .max_args = -1, .takes_command = true,
            .run = run)
