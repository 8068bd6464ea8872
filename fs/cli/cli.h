/* What the commands share. Each command is a file that describes itself with CLI_COMMAND(). */
#ifndef CARRELFS_CLI_H
#define CARRELFS_CLI_H

#include "carrelfs/common/settings.h"
#include "carrelfs/store/mount.h"

/* The exit statuses. */
enum { CLI_DONE = 0, CLI_FAILED = 1, CLI_USAGE = 2 };
/* A failure that is none of the errnos: the command line is wrong. */
#define CLI_MISUSE (-4096)
#define cli_usage(...) cfs_fail(CLI_MISUSE, __VA_ARGS__)
/* Takes the failure of a check on an argument as wrong usage. */
static inline int cli_argument(int rc)
{
    return rc < 0 ? CLI_MISUSE : 0;
}

/* Lists end with a zeroed entry. */
struct cli_option {
    const char *name;  /* without "--" */
    char letter;       /* or 0 */
    const char *value; /* its name in the help, such as "SIZE"; NULL for a switch */
    const char *help;
};

/* For a command's list of options. cli_open_store() selects the name. */
#define CLI_BASE_NAME_OPTION                                                                       \
    {                                                                                              \
        "base", 0, "NAME", "work under this base name (default: current)"                          \
    }

struct cli;

enum cli_group { CLI_GROUP_VIEWS, CLI_GROUP_BASES, CLI_GROUP_PROVENANCE, CLI_GROUP_UPKEEP };

struct cli_command {
    const char *name;  /* "mount", or two words: "base import" */
    const char *usage; /* what follows the name: "PRINCIPAL DIR"; or NULL */
    const char *summary;
    const char *details; /* more for --help, or NULL */
    enum cli_group group;
    const struct cli_option *options; /* or NULL; --store, --config, --json and --help are given */
    bool mount_options;               /* also takes --owner, --base, --quota and --max-files */
    unsigned settings;                /* the CFS_IN_*_FLAGS whose flags it takes besides */
    bool base_may_be_id;              /* --base takes an id too, as among the mount options */
    int min_args, max_args;           /* a max of -1 is any number */
    bool takes_command;               /* what follows "--" is `command`, not `args` */
    bool defers_config;               /* `config` is not read until it is needed */
    int (*run)(struct cli *cli);      /* gives the exit status, or a failure to be printed */
};

void cli_register(const struct cli_command *command);
#define CLI_COMMAND(id, ...)                                                                       \
    static const struct cli_command id##_command = {__VA_ARGS__};                                  \
    __attribute__((constructor)) static void id##_register(void)                                   \
    {                                                                                              \
        cli_register(&id##_command);                                                               \
    }

/* One run of a command. Options may stand anywhere before "--". */
struct cli {
    const struct cli_command *spec;
    char **args;
    int arg_count;
    char **command; /* NULL-terminated, or NULL if there was none */
    bool json;
    struct cfs_config config;
    struct cfs_store *store;       /* NULL until cli_open_store() */
    struct cfs_profiles *profiles; /* NULL until cli_open_with_profiles() */
    struct cli_given *given;
};

bool cli_flag(const struct cli *cli, const char *name);
/* The last value given, or NULL. */
const char *cli_value(const struct cli *cli, const char *name);
/* Every value given, in order. */
const struct cfs_strings *cli_values(const struct cli *cli, const char *name);

/* Fills cli->config, once; only a command that defers it need call this. */
int cli_load_config(struct cli *cli);
/* Fills cli->store, which is freed after the command, and selects the name that --base gives. */
int cli_open_store(struct cli *cli);
/* The same, and fills cli->profiles. */
int cli_open_with_profiles(struct cli *cli);
/* Opens the store, and without --base it selects that of the principal's view, if there is one. */
int cli_open_store_for_view(struct cli *cli, const char *principal);
/* Applies to cli->config the settings of the store's selected base name, and then the flags.
 * cli_mount_options() does this. */
int cli_apply_settings(struct cli *cli);
/* Opens the store, and fills `out` for the principal cli->args[0] from the config and the mount
 * options; `base` is where out->base points if --base was given. */
int cli_mount_options(struct cli *cli, struct cfs_mount_options *out, struct cfs_digest *base);

/* Adds the keys that `verify` trusts when it is given none. */
int cli_default_keys(struct cli *cli, struct cfs_keyring *ring);

/* Runs a command line, whose argv[argc] is NULL, and gives the exit status. */
int cli_main(int argc, char **argv);
/* The whole program, when mount(8) runs it as mount.fuse.carrelfs or mount.carrelfs. */
int cli_mount_helper(int argc, char **argv);
bool cli_is_mount_helper(int argc, char **argv);

/* Each prints one line, "carrelfs: ...", to standard error, with control bytes escaped. */
int cli_failed(void); /* cfs_error(); CLI_FAILED */
void cli_note(const char *format, ...) CFS_PRINTF(1);
void cli_note_line(const char *line);
/* A line for each of `lines`. */
void cli_note_each(const char *prefix, const struct cfs_strings *lines);
/* Prints to standard output, and takes over the reference. Gives CLI_DONE. */
int cli_print_json(json_t *value);

/* Progress on standard error: one line redrawn on a terminal, else a line every few seconds. Call
 * cli_progress_end() before printing anything but a note or JSON. */
const struct cfs_progress *cli_progress(void);
/* The same for work that reports only once it is slow: the first report is shown. */
const struct cfs_progress *cli_progress_at_once(void);
void cli_progress_end(void);

/* A table whose columns fit their contents. In `align`, 'l' or 'r' stands for each column, and
 * `cells` has row after row. */
void cli_print_table(const char *align, const char *const *headings,
                     const struct cfs_strings *cells);

#endif
