/* Options. Unlike getopt_long(), this takes no abbreviation: a script that relied on one would
 * break when an option is added. */
#include "framework.h"

#include <stdlib.h>
#include <string.h>

const struct cli_option CLI_MOUNT_OPTIONS[] = {
    {"owner", 0, "UID[:GID]", "who owns the view's files, by number or name (default: you)"},
    {"base", 0, "NAME|ID|none", "the base name or the base for a new view (default: current)"},
    {0},
};

bool cli_takes_setting(const struct cli_command *command, const struct cfs_setting *row)
{
    return row->places & (command->settings | (command->mount_options ? CFS_IN_VIEW_FLAGS : 0));
}

const struct cli_option *cli_setting_options(const struct cli_command *command)
{
    static struct cfs_buf options;
    options.size = 0;
    for (const struct cfs_setting *row = CFS_SETTINGS; command && row->key; row++)
        if (cli_takes_setting(command, row))
            cfs_buf_add(&options, &(struct cli_option){row->flag, 0, row->value, row->help},
                        sizeof(struct cli_option));
    cfs_buf_add(&options, &(struct cli_option){0}, sizeof(struct cli_option));
    return (const void *)options.data;
}

struct cli_given {
    const char *name;
    struct cfs_strings values;
    struct cli_given *next;
};

static struct cli_given *find_given(const struct cli *cli, const char *name)
{
    struct cli_given *given = cli->given;
    while (given && strcmp(given->name, name) != 0)
        given = given->next;
    return given;
}

bool cli_flag(const struct cli *cli, const char *name)
{
    return find_given(cli, name) != NULL;
}

const struct cfs_strings *cli_values(const struct cli *cli, const char *name)
{
    static const struct cfs_strings NONE;
    const struct cli_given *given = find_given(cli, name);
    return given ? &given->values : &NONE;
}

const char *cli_value(const struct cli *cli, const char *name)
{
    const struct cfs_strings *values = cli_values(cli, name);
    return values->count ? values->items[values->count - 1] : NULL;
}

void cli_clear_options(struct cli *cli)
{
    while (cli->given) {
        struct cli_given *given = cli->given;
        cli->given = given->next;
        cfs_strings_clear(&given->values);
        free(given);
    }
}

static void record(struct cli *cli, const char *name, const char *value)
{
    struct cli_given *given = find_given(cli, name);
    if (!given) {
        given = cfs_alloc(sizeof *given);
        given->name = name;
        given->next = cli->given;
        cli->given = given;
    }
    if (value)
        cfs_strings_add(&given->values, value);
}

/* Finds "--name" or "-x". Failing that, `nearest` is what may have been meant, or NULL. */
static const struct cli_option *find_option(const struct cli_command *spec, const char *word,
                                            const char **nearest)
{
    const struct cli_option *const lists[] = {
        spec ? spec->options : NULL,
        spec && spec->mount_options ? CLI_MOUNT_OPTIONS : NULL,
        cli_setting_options(spec),
        CLI_PROGRAM.options,
    };
    bool is_long = word[1] == '-';
    size_t fewest = SIZE_MAX;
    for (size_t i = 0; i < CFS_COUNT(lists); i++) {
        for (const struct cli_option *option = lists[i]; option && option->name; option++) {
            if (is_long ? strcmp(word + 2, option->name) == 0
                        : option->letter && word[1] == option->letter && !word[2])
                return option;
            size_t slips = cli_slips(word + 1 + is_long, option->name);
            if (slips < fewest) {
                fewest = slips;
                *nearest = option->name;
            }
        }
    }
    return NULL;
}

int cli_take_option(struct cli *cli, char **argv, int *at)
{
    const char *whole = argv[(*at)++];
    const char *equals = strchr(whole, '=');
    cfs_autofree char *word = cfs_memdup(whole, strcspn(whole, "="));
    const char *nearest = NULL;
    const struct cli_option *option = find_option(cli->spec, word, &nearest);
    if (!option && nearest)
        return cli_usage("there is no option %s: did you mean --%s?", word, nearest);
    if (!option && cli->spec && cli->spec->takes_command)
        return cli_usage("there is no option %s: put -- before the command to run", word);
    if (!option)
        return cli_usage("there is no option %s", word);

    const char *value = equals ? equals + 1 : NULL;
    if (!option->value && value)
        return cli_usage("%s takes no value", word);
    /* A value that starts with "--" is far more likely a forgotten one; "=" still gives it. */
    if (option->value && !value && argv[*at] && !cfs_has_prefix(argv[*at], "--"))
        value = argv[(*at)++];
    if (option->value && (!value || !*value))
        return cli_usage("%s needs a value: %s", word, option->value);
    record(cli, option->name, value);
    return CLI_DONE;
}
