/* From the command line to one command's run(), and from its status to the exit. */
#include "framework.h"

#include "build-info.h"

#include <stdlib.h>
#include <string.h>

static bool is_option(const char *word)
{
    return word[0] == '-' && word[1] && strcmp(word, "--") != 0;
}

/* What the line says before the command's own arguments. `name` is a command's or a family's. */
static int parse_heading(struct cli *cli, char **argv, int *at, char **name, bool *help)
{
    while (argv[*at] && !cli->spec) {
        if (is_option(argv[*at])) {
            CFS_TRY(cli_take_option(cli, argv, at));
            continue;
        }
        const char *word = argv[(*at)++];
        if (strcmp(word, "help") == 0) {
            *help = true;
            continue;
        }
        cfs_autofree char *family = *name;
        *name = family ? cfs_format("%s %s", family, word) : cfs_strdup(word);
        cli->spec = cli_find_command(*name);
        if (!cli->spec && !cli_is_family(*name))
            return cli_unknown_command(*name);
    }
    return CLI_DONE;
}

static int parse_arguments(struct cli *cli, char **argv, int at)
{
    while (argv[at] && strcmp(argv[at], "--") != 0) {
        if (!is_option(argv[at]))
            cli->args[cli->arg_count++] = argv[at++];
        else
            CFS_TRY(cli_take_option(cli, argv, &at));
    }
    if (!argv[at] || !argv[at + 1])
        return CLI_DONE;
    if (cli->spec->takes_command)
        cli->command = argv + at + 1;
    else
        while (argv[++at])
            cli->args[cli->arg_count++] = argv[at];
    return CLI_DONE;
}

static int run_command(struct cli *cli)
{
    const struct cli_command *spec = cli->spec;
    if (cli->arg_count < spec->min_args)
        return cli_usage("%s needs %s", spec->name, spec->usage);
    if (spec->max_args >= 0 && cli->arg_count > spec->max_args)
        return cli_usage("unexpected argument '%s'%s", cli->args[spec->max_args],
                         spec->takes_command ? ": put -- before the command to run" : "");
    cli->json = cli_flag(cli, "json");
    if (!spec->defers_config)
        CFS_TRY(cli_load_config(cli));
    return spec->run(cli);
}

static int dispatch(struct cli *cli, char **argv)
{
    int at = 1;
    cfs_autofree char *name = NULL;
    bool help = false;
    int status = parse_heading(cli, argv, &at, &name, &help);
    if (status != CLI_DONE)
        return status;
    if (cli->spec)
        CFS_TRY(parse_arguments(cli, argv, at));

    help |= cli_flag(cli, "help");
    if (cli_flag(cli, "version") && !help) {
        printf("%s " CFS_VERSION "\n", CLI_PROGRAM.name);
        return CLI_DONE;
    }
    if (!cli->spec) {
        cli_help_overview(help ? stdout : stderr, name);
        return help ? CLI_DONE : CLI_USAGE;
    }
    if (help) {
        cli_help_command(cli->spec);
        return CLI_DONE;
    }
    return run_command(cli);
}

static int exit_status(const struct cli *cli, int rc)
{
    if (rc != CLI_MISUSE)
        return rc < 0 ? cli_failed() : rc;
    const char *name = cli->spec ? cli->spec->name : "";
    cli_note("%s (see '%s %s%s--help')", cfs_error(), CLI_PROGRAM.name, name, *name ? " " : "");
    return CLI_USAGE;
}

int cli_main(int argc, char **argv)
{
    struct cli cli = {.args = cfs_alloc((size_t)argc * sizeof(char *))};
    int status = exit_status(&cli, dispatch(&cli, argv));
    cli_progress_end();
    cli_clear_context(&cli);
    cli_clear_options(&cli);
    free(cli.args);

    bool failed_now = fflush(stdout) != 0;
    if (failed_now || ferror(stdout)) {
        cli_note("cannot write to standard output%s%s", failed_now ? ": " : "",
                 failed_now ? strerror(errno) : "");
        return status == CLI_DONE ? CLI_FAILED : status;
    }
    return status;
}
