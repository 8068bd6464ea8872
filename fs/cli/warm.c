/* carrelfs warm */
#include "carrelfs/launch/warm.h"
#include "carrelfs/upkeep/upkeep.h"
#include "cli/suggestions.h"

#include <limits.h>
#include <stdio.h>

#define TIME_LIMIT "30m"
#define SIZE_LIMIT "8G"

static void report(const struct cli *cli, const struct cfs_warm_result *result)
{
    cli_note_each("left out ", &result->left_out);
    cli_note_each("could not fetch ", &result->missing);
    if (cli->json) {
        cli_print_json(json_pack("{s:o, s:b, s:I, s:I, s:o, s:o}", "base",
                                 cfs_base_json(&result->base), "changed", result->changed, "files",
                                 (json_int_t)result->files, "bytes", (json_int_t)result->bytes,
                                 "left_out", cfs_strings_json(&result->left_out), "missing",
                                 cfs_strings_json(&result->missing)));
        return;
    }
    if (result->changed)
        cli_note("added %ju files (%s). New views get this base; `carrelfs view rebase` moves "
                 "others to it",
                 (uintmax_t)result->files, cfs_size_text(result->bytes).text);
    else
        cli_note("nothing new: the current base stays");
    puts(cfs_digest_is_zero(&result->base) ? "none" : cfs_hex(&result->base).text);
}

static int approved_purls(struct cli *cli, struct cfs_strings *purls)
{
    cfs_auto(cfs_suggestions) suggestions = NULL;
    CFS_TRY(cli_suggest(cli, &suggestions));
    CFS_TRY(cfs_suggestions_approved(suggestions, cli_value(cli, "approve"), purls));
    cfs_autofree char *bound = cli_suggest_bound(suggestions);
    cli_note_line(bound);
    return CLI_DONE;
}

static bool is_purl(const char *argument)
{
    return cfs_has_prefix(argument, "pkg:");
}

static int check_usage(const struct cli *cli)
{
    static const char *const WITH_SUGGESTED[] = {"allow", "approve", "min-principals"};
    bool suggested = cli_flag(cli, "suggested");
    if ((cli->arg_count > 0) + (cli->command != NULL) + suggested != 1 ||
        (cli->command && !cli->command[0]))
        return cli_usage("give lockfiles, folders or purls, or -- COMMAND, or --suggested");
    for (size_t i = 0; i < CFS_COUNT(WITH_SUGGESTED); i++)
        if (!suggested && cli_value(cli, WITH_SUGGESTED[i]))
            return cli_usage("--%s goes with --suggested", WITH_SUGGESTED[i]);
    for (int i = 1; i < cli->arg_count; i++)
        if (is_purl(cli->args[i]) != is_purl(cli->args[0]))
            return cli_usage("give purls and projects to separate warms");
    if (cli_value(cli, "tool") && !suggested && !(cli->arg_count && is_purl(cli->args[0])))
        return cli_usage("--tool goes with --suggested or with purls");
    return CLI_DONE;
}

static int read_limits(const struct cli *cli, struct cfs_warm_options *options)
{
    const char *time = cli_value(cli, "time-limit"), *size = cli_value(cli, "size-limit");
    int64_t age;
    if (cfs_parse_age(time ? time : TIME_LIMIT, &age) < 0 || age < CFS_SECOND)
        return cli_usage("--time-limit takes a time such as 90s, 30m or 2h, not %s", time);
    options->time_limit = (unsigned)CFS_MIN(age / CFS_SECOND, INT_MAX);
    if (cfs_parse_size(size ? size : SIZE_LIMIT, &options->size_limit) < 0 || !options->size_limit)
        return cli_usage("--size-limit takes a size such as 500M or 8G, not %s", size);
    return CLI_DONE;
}

static int run(struct cli *cli)
{
    cfs_autostrings struct cfs_strings list = {0};
    bool suggested = cli_flag(cli, "suggested");
    bool purls = cli->arg_count > 0 && is_purl(cli->args[0]);
    struct cfs_warm_options options = {
        .command = cli->command,
        .purls = suggested || purls ? &list : NULL,
        .projects = cli->arg_count && !purls ? &list : NULL,
        .allowed_sources = cli_values(cli, "allow-source"),
        .read_only = cli_values(cli, "ro"),
        .root = cli_value(cli, "root"),
        .tools = cli_values(cli, "tool"),
        .keep_going = suggested || cli_flag(cli, "keep-going"),
        .dependencies = purls,
        .linked = cli_flag(cli, "linked"),
        .progress = cli_progress(),
        .note = cli_note_line,
    };
    CFS_TRY(check_usage(cli));
    CFS_TRY(read_limits(cli, &options));
    if (suggested)
        CFS_TRY(approved_purls(cli, &list));
    CFS_TRY(cli_open_with_profiles(cli));
    CFS_TRY(cli_apply_settings(cli));
    for (int i = 0; i < cli->arg_count; i++)
        cfs_strings_add(&list, cli->args[i]);

    __attribute__((cleanup(cfs_warm_result_clear))) struct cfs_warm_result result = {0};
    CFS_TRY(cfs_warm(cli->store, &cli->config, cli->profiles, &options, &result));
    report(cli, &result);
    return result.missing.count && !suggested ? CLI_FAILED : CLI_DONE;
}

static const struct cli_option OPTIONS[] = {
    {"allow-source", 0, "URL", "let projects name sources under URL too (repeatable)"},
    CLI_BASE_NAME_OPTION,
    {"keep-going", 0, NULL, "keep the rest if some packages cannot be fetched"},
    {"linked", 0, NULL, "also fill the stores that `run --linked` links to"},
    {"time-limit", 0, "AGE", "stop an install after this long (default: " TIME_LIMIT ")"},
    {"size-limit", 0, "SIZE", "let an install fetch and write this much (default: " SIZE_LIMIT ")"},
    {"root", 0, "DIR", "copy all of DIR, for a project that uses folders beside its own"},
    {"ro", 0, "PATH", "let the tool read PATH too (repeatable)"},
    {"suggested", 0, NULL, "fetch what `base suggest` lists; needs --allow or --approve"},
    CLI_SUGGEST_OPTIONS,
    {"approve", 0, "SHA256", "the digest that `base suggest` printed for its list"},
    {"tool", 0, "PROFILE", "fetch purls or suggested packages with this profile (repeatable)"},
    {0},
};

CLI_COMMAND(
    warm, .name = "warm", .usage = "LOCKFILE|DIR... | PURL... | -- COMMAND... | --suggested",
    .summary = "Make a new base, filled by the real package manager",
    .details =
        "The project's own install runs on a copy, in a sandbox that has no credential "
        "and reaches only your registries. The packages that they gave it are kept, and "
        "all that it wrote is thrown away. The new base becomes current, and its id is printed.",
    .group = CLI_GROUP_BASES, .options = OPTIONS, .max_args = -1, .takes_command = true, .run = run)
