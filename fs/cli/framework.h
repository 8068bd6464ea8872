/* What main, the parser and the help share. Commands need only cli.h. */
#ifndef CARRELFS_CLI_FRAMEWORK_H
#define CARRELFS_CLI_FRAMEWORK_H

#include "cli.h"

#include <stdio.h>

/* ---- main.c for carrelfs, and verify-main.c for carrelfs-verify ---- */

struct cli_program {
    const char *name, *summary;
    const struct cli_option *options; /* those that every command takes */
};
extern const struct cli_program CLI_PROGRAM;
/* Frees the config and the store that a command used. */
void cli_clear_context(struct cli *cli);

/* ---- commands.c ---- */

/* Every command, sorted by name; a NULL follows the last. */
const struct cli_command *const *cli_commands(void);
const struct cli_command *cli_find_command(const char *name);
/* Whether `command` is `family` and a second word, as "view show" is of "view". */
bool cli_in_family(const struct cli_command *command, const char *family);
bool cli_is_family(const char *word);
/* Says that there is no such command, and which is nearest. Gives CLI_USAGE. */
int cli_unknown_command(const char *name);
/* How many slips of the hand make `typed` of `meant`, or SIZE_MAX if too many to be a slip. */
size_t cli_slips(const char *typed, const char *meant);

/* ---- options.c ---- */

extern const struct cli_option CLI_MOUNT_OPTIONS[];
/* Whether the command takes the flag of this setting. */
bool cli_takes_setting(const struct cli_command *command, const struct cfs_setting *row);
/* Those flags, as a list that lasts until the next call. `command` may be NULL. */
const struct cli_option *cli_setting_options(const struct cli_command *command);

/* Takes the option at argv[*at], and its value, and moves past them. */
int cli_take_option(struct cli *cli, char **argv, int *at);
void cli_clear_options(struct cli *cli);

/* ---- help.c ---- */

/* Lists the commands of a family, or all of them if that is NULL. */
void cli_help_overview(FILE *out, const char *family);
void cli_help_command(const struct cli_command *command);

#endif
