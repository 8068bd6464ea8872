/* carrelfs base prune */
#include "cli/cli.h"

#include "carrelfs/common/purl.h"
#include "carrelfs/store/compact.h"
#include "carrelfs/upkeep/upkeep.h"

#include <inttypes.h>
#include <stdio.h>

static void print_text(const struct cfs_prune_options *options,
                       const struct cfs_prune_result *result)
{
    size_t count = result->packages.count;
    for (size_t i = 0; i < count; i++)
        puts(result->packages.items[i]);
    if (count)
        printf("%s %zu package%s: %" PRIu64 " files, %s.\n",
               options->dry_run ? "Would take out" : "Took out", count, count == 1 ? "" : "s",
               result->files, cfs_size_text(result->bytes).text);
    else
        puts("There is nothing to take out.");
    if (result->decided_by_use)
        printf("Agents' use decided which of %" PRIu64 " packages stay, so they can signal up to "
               "%" PRIu64 " bits to later views.\n",
               result->decided_by_use, result->decided_by_use);
    if (count && !options->dry_run)
        printf("The new base is %s.\n'carrelfs gc --expire-bases AGE' frees the space, once no "
               "view is on an older base.\n",
               cfs_hex(&result->base).text);
}

static int run(struct cli *cli)
{
    cfs_autostrings struct cfs_strings selectors = {0};
    struct cfs_prune_options options = {&selectors, -1, cli_flag(cli, "dry-run")};
    const char *age = cli_value(cli, "unused");
    if (!age && !cli->arg_count)
        return cli_usage("name the packages to take out, or give --unused AGE");
    if (age && cfs_parse_age(age, &options.unused_for) < 0)
        return cli_usage("--unused: %s", cfs_error());
    for (int i = 0; i < cli->arg_count; i++) {
        cfs_autofree char *selector = NULL;
        CFS_TRY(cli_argument(cfs_purl_selector(cli->args[i], &selector)));
        cfs_strings_add(&selectors, selector);
    }
    __attribute__((cleanup(cfs_prune_result_clear))) struct cfs_prune_result result = {0};
    CFS_TRY(cli_open_with_profiles(cli));
    CFS_TRY(cfs_base_prune(cli->store, cli->profiles, &options, &result));
    for (size_t i = 0; i < result.unmatched.count; i++)
        cli_note("the base of '%s' does not have %s", cli->store->base_name,
                 result.unmatched.items[i]);
    if (cli->json)
        return cli_print_json(json_pack(
            "{s:b, s:o, s:o, s:o, s:I, s:I, s:I}", "dry_run", options.dry_run, "base",
            cfs_base_json(&result.base), "packages", cfs_strings_json(&result.packages),
            "unmatched", cfs_strings_json(&result.unmatched), "files", (json_int_t)result.files,
            "bytes", (json_int_t)result.bytes, "bound_bits", (json_int_t)result.decided_by_use));
    print_text(&options, &result);
    return CLI_DONE;
}

static const struct cli_option OPTIONS[] = {
    CLI_BASE_NAME_OPTION,
    {"unused", 0, "AGE", "take out the packages that no agent has used for AGE, such as 30d"},
    {"dry-run", 'n', NULL, "say what would be taken out, and change nothing"},
    {0},
};

CLI_COMMAND(base_prune, .name = "base prune", .usage = "[--unused AGE] [PURL]...",
            .summary = "Make a new base without some packages",
            .details = "A PURL without a version stands for every version. The packages go in "
                       "every tool's form. Views that exist keep their base, and agents can still "
                       "fetch the packages: to bar one, use 'carrelfs revoke'.",
            .group = CLI_GROUP_BASES, .options = OPTIONS, .max_args = -1, .run = run)
