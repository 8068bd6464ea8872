/* The table of commands, and guessing which one was meant. */
#include "framework.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

#define COMMANDS_MAX 64
#define NAME_SIZE_MAX 32

static const struct cli_command *commands[COMMANDS_MAX + 1];
static size_t command_count;

void cli_register(const struct cli_command *command)
{
    assert(command_count < COMMANDS_MAX);
    size_t at = command_count++;
    for (; at > 0 && strcmp(commands[at - 1]->name, command->name) > 0; at--)
        commands[at] = commands[at - 1];
    commands[at] = command;
}

const struct cli_command *const *cli_commands(void)
{
    return commands;
}

const struct cli_command *cli_find_command(const char *name)
{
    for (size_t i = 0; i < command_count; i++)
        if (strcmp(commands[i]->name, name) == 0)
            return commands[i];
    return NULL;
}

bool cli_in_family(const struct cli_command *command, const char *family)
{
    return cfs_has_prefix(command->name, family) && command->name[strlen(family)] == ' ';
}

bool cli_is_family(const char *word)
{
    for (size_t i = 0; i < command_count; i++)
        if (cli_in_family(commands[i], word))
            return true;
    return false;
}

/* The edit distance, where swapping two neighbours is one edit. */
size_t cli_slips(const char *typed, const char *meant)
{
    size_t rows = strlen(typed);
    size_t columns = strlen(meant);
    if (rows >= NAME_SIZE_MAX || columns >= NAME_SIZE_MAX)
        return SIZE_MAX;
    if (rows >= 3 && cfs_has_prefix(meant, typed))
        return 1;
    size_t cost[NAME_SIZE_MAX][NAME_SIZE_MAX] = {0};
    for (size_t i = 0; i <= rows; i++) {
        for (size_t j = 0; j <= columns; j++) {
            if (i == 0 || j == 0) {
                cost[i][j] = i + j;
                continue;
            }
            size_t best = CFS_MIN(cost[i - 1][j], cost[i][j - 1]) + 1;
            best = CFS_MIN(best, cost[i - 1][j - 1] + (typed[i - 1] != meant[j - 1]));
            if (i > 1 && j > 1 && typed[i - 1] == meant[j - 2] && typed[i - 2] == meant[j - 1])
                best = CFS_MIN(best, cost[i - 2][j - 2] + 1);
            cost[i][j] = best;
        }
    }
    return cost[rows][columns] <= (rows > 4 ? 2 : 1) ? cost[rows][columns] : SIZE_MAX;
}

int cli_unknown_command(const char *name)
{
    cfs_autofree char *nearest = NULL;
    size_t fewest = SIZE_MAX;
    for (size_t i = 0; i < command_count; i++) {
        const char *whole = commands[i]->name;
        const char *space = strchr(whole, ' ');
        cfs_autofree char *family = cfs_memdup(whole, strcspn(whole, " "));
        /* What it may have been a slip for, and what to offer then. */
        const char *const guesses[][2] = {
            {family, family}, {whole, whole}, {space ? space + 1 : whole, whole}};
        for (size_t g = 0; g < CFS_COUNT(guesses); g++) {
            size_t slips = cli_slips(name, guesses[g][0]);
            if (slips < fewest) {
                fewest = slips;
                free(nearest);
                nearest = cfs_strdup(guesses[g][1]);
            }
        }
    }
    const char *space = strchr(name, ' ');
    if (nearest)
        cli_note("there is no command '%s': did you mean '%s'?", name, nearest);
    else
        cli_note("there is no command '%s': see '%s %.*s--help'", name, CLI_PROGRAM.name,
                 space ? (int)(space + 1 - name) : 0, name);
    return CLI_USAGE;
}
