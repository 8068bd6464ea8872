/* The text of --help, made from what the commands say of themselves. */
#include "framework.h"

#include <string.h>

#define LINE_WIDTH 80
#define COMMAND_COLUMN 17
#define OPTION_COLUMN 26

static const char *const GROUP_TITLES[] = {
    [CLI_GROUP_VIEWS] = "Views",
    [CLI_GROUP_BASES] = "Bases",
    [CLI_GROUP_PROVENANCE] = "Provenance",
    [CLI_GROUP_UPKEEP] = "Upkeep",
};

/* Prints `text` from column `indent`, where the cursor is, and folds long lines. */
static void print_folded(FILE *out, const char *text, int indent)
{
    size_t room = (size_t)(LINE_WIDTH - indent);
    for (;;) {
        size_t size = strcspn(text, "\n");
        const char *space = size > room ? memrchr(text, ' ', room + 1) : NULL;
        if (space)
            size = (size_t)(space - text);
        fprintf(out, "%.*s\n", (int)size, text);
        if (!text[size] || !text[size + 1])
            return;
        text += size + 1;
        fprintf(out, "%*s", indent, "");
    }
}

static void print_entry(FILE *out, const char *term, const char *text, int column)
{
    int used = fprintf(out, "  %s", term);
    if (used + 2 > column) {
        fputc('\n', out);
        used = 0;
    }
    fprintf(out, "%*s", column - used, "");
    print_folded(out, text, column);
}

static void print_options(FILE *out, const struct cli_option *option)
{
    for (; option && option->name; option++) {
        cfs_autobuf struct cfs_buf term = {0};
        if (option->letter)
            cfs_buf_printf(&term, "-%c, ", option->letter);
        cfs_buf_printf(&term, "%s--%s", option->letter ? "" : "    ", option->name);
        if (option->value)
            cfs_buf_printf(&term, " %s", option->value);
        print_entry(out, (const char *)term.data, option->help, OPTION_COLUMN);
    }
}

void cli_help_overview(FILE *out, const char *family)
{
    if (family) {
        fprintf(out, "Usage: %s %s COMMAND [OPTION]...\n\nCommands:\n", CLI_PROGRAM.name, family);
        for (const struct cli_command *const *at = cli_commands(); *at; at++)
            if (cli_in_family(*at, family))
                print_entry(out, (*at)->name, (*at)->summary, COMMAND_COLUMN);
    } else {
        fprintf(out, "Usage: %s COMMAND [OPTION]...\n\n%s\n", CLI_PROGRAM.name,
                CLI_PROGRAM.summary);
        for (size_t group = 0; group < CFS_COUNT(GROUP_TITLES); group++) {
            size_t listed = 0;
            for (const struct cli_command *const *at = cli_commands(); *at; at++) {
                if ((*at)->group != group)
                    continue;
                if (listed++ == 0)
                    fprintf(out, "\n%s:\n", GROUP_TITLES[group]);
                print_entry(out, (*at)->name, (*at)->summary, COMMAND_COLUMN);
            }
        }
    }
    fputs("\nOptions for every command:\n", out);
    print_options(out, CLI_PROGRAM.options);
    fprintf(out,
            "\n'%s help COMMAND' describes one command.\n"
            "Exit status: 0 done, 1 failed or a check said no, 2 wrong usage.\n",
            CLI_PROGRAM.name);
}

void cli_help_command(const struct cli_command *command)
{
    const char *usage = command->usage ? command->usage : "";
    printf("Usage: %s %s%s%s\n\n", CLI_PROGRAM.name, command->name, *usage ? " " : "", usage);
    print_folded(stdout, command->summary, 0);
    if (command->details) {
        putchar('\n');
        print_folded(stdout, command->details, 0);
    }
    fputs("\nOptions:\n", stdout);
    print_options(stdout, command->mount_options ? CLI_MOUNT_OPTIONS : NULL);
    print_options(stdout, cli_setting_options(command));
    print_options(stdout, command->options);
    print_options(stdout, CLI_PROGRAM.options);
}
