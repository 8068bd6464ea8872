/* carrelfs base suggest */
#include "suggestions.h"

#include <inttypes.h>
#include <stdio.h>

int cli_suggest(struct cli *cli, struct cfs_suggestions **out)
{
    struct cfs_suggest_options options = {.allow_path = cli_value(cli, "allow"),
                                          .progress = cli_progress()};
    const char *text = cli_value(cli, "min-principals");
    if (text && (cfs_parse_count(text, &options.min_principals) < 0 || options.min_principals < 1))
        return cli_usage("--min-principals takes a number from 1 up");
    CFS_TRY(cli_open_with_profiles(cli));
    CFS_TRY(cfs_suggest(cli->store, cli->profiles, &options, out));
    cli_progress_end();
    cli_note_each("", &(*out)->problems);
    return CLI_DONE;
}

char *cli_suggest_bound(const struct cfs_suggestions *suggestions)
{
    cfs_autofree char *among =
        suggestions->pinned ? cfs_format("the %" PRIu64 " allowed versions that the base lacks",
                                         suggestions->candidates)
                            : cfs_strdup("an assumed 2^32 versions, as no allow-list pins them");
    return cfs_format("this refresh can tell new views at most %" PRIu64
                      " bits: agents chose %zu among %s",
                      suggestions->bound_bits, suggestions->count, among);
}

static void print_list(const struct cfs_suggestions *suggestions)
{
    cfs_autostrings struct cfs_strings cells = {0};
    static const char *const HEADINGS[] = {"PACKAGE", "PRINCIPALS", "SIZE", "SAVED"};
    for (size_t i = 0; i < suggestions->count; i++) {
        const struct cfs_suggestion *item = &suggestions->items[i];
        cfs_strings_add(&cells, item->purl);
        cfs_strings_addf(&cells, "%" PRIu64, item->principals);
        cfs_strings_add(&cells, cfs_size_text(item->bytes).text);
        cfs_strings_add(&cells, cfs_size_text(item->saved_bytes).text);
    }
    cli_print_table("lrrr", HEADINGS, &cells);
    cfs_autofree char *bound = cli_suggest_bound(suggestions);
    printf("\nsaved:    %s\nbound:    %s\napproval: %s\n",
           cfs_size_text(suggestions->saved_bytes).text, bound,
           cfs_hex(&suggestions->approval).text);
}

static int run(struct cli *cli)
{
    cfs_auto(cfs_suggestions) suggestions = NULL;
    CFS_TRY(cli_suggest(cli, &suggestions));
    if (cli->json)
        return cli_print_json(cfs_suggestions_to_json(suggestions));
    if (suggestions->count > 0)
        print_list(suggestions);
    else
        printf("nothing to suggest: %" PRIu64 " principals counted, %" PRIu64 " needed\n",
               suggestions->views, suggestions->min_principals);
    if (suggestions->not_allowed > 0)
        printf("left out: %" PRIu64 " not on the allow-list\n", suggestions->not_allowed);
    return CLI_DONE;
}

static const struct cli_option OPTIONS[] = {CLI_SUGGEST_OPTIONS, CLI_BASE_NAME_OPTION, {0}};

CLI_COMMAND(base_suggest, .name = "base suggest",
            .summary = "List the packages that several principals had to download",
            .details = "Changes nothing. `warm --suggested` fetches the list, given the same "
                       "options and either an allow-list or the approval that is printed here. An "
                       "allow-list has a line each: pkg:npm/ms@2.1.3, pkg:npm/ms or "
                       "pkg:npm/@types/*.",
            .group = CLI_GROUP_BASES, .options = OPTIONS, .run = run)
