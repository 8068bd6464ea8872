/* Finding the command and the container in a command line that is meant for runc, crun or runsc.
 * The line itself is passed on as it came. */
#include "internal.h"

/* runsc has too many global options to list, so the command is found by its name. */
static const char *const COMMANDS[] = {
    "checkpoint", "create",  "delete", "events", "exec", "features", "kill",  "list",   "pause",
    "ps",         "restore", "resume", "run",    "spec", "start",    "state", "update", NULL};

/* The options of create, run, exec and delete, and the global ones, that take a value. */
static const char *const VALUE_OPTIONS[] = {"additional-gids",
                                            "apparmor",
                                            "b",
                                            "bundle",
                                            "c",
                                            "cap",
                                            "cgroup",
                                            "config",
                                            "console-socket",
                                            "criu",
                                            "cwd",
                                            "e",
                                            "env",
                                            "g",
                                            "internal-pid-file",
                                            "log",
                                            "log-format",
                                            "p",
                                            "pid-file",
                                            "pidfd-socket",
                                            "preserve-fds",
                                            "process",
                                            "process-label",
                                            "root",
                                            "rootless",
                                            "u",
                                            "user",
                                            "user-log",
                                            NULL};

static bool is_among(const char *word, const char *const *list)
{
    for (; *list; list++)
        if (strcmp(word, *list) == 0)
            return true;
    return false;
}

static void note_option(const char *name, const char *value, struct invocation *out)
{
    const struct {
        const char *name, **value;
    } wanted[] = {{"root", &out->root},     {"log", &out->log},  {"log-format", &out->log_format},
                  {"bundle", &out->bundle}, {"b", &out->bundle}, {"process", &out->process},
                  {"p", &out->process}};
    for (size_t i = 0; i < CFS_COUNT(wanted); i++)
        if (strcmp(name, wanted[i].name) == 0)
            *wanted[i].value = value;
}

void invocation_parse(const struct cfs_strings *arguments, struct invocation *out)
{
    *out = (struct invocation){0};
    for (size_t i = 1; i < arguments->count; i++) {
        const char *word = arguments->items[i];
        if (word[0] == '-') {
            word += strspn(word, "-");
            const char *equals = strchr(word, '=');
            cfs_autofree char *name = cfs_memdup(word, strcspn(word, "="));
            if (is_among(name, VALUE_OPTIONS))
                note_option(name, equals ? equals + 1 : arguments->items[++i], out);
        } else if (!out->command) {
            out->command = is_among(word, COMMANDS) ? word : NULL;
        } else if (!out->id) {
            out->id = word;
            /* What follows is the command line of the program to run. */
            if (strcmp(out->command, "exec") == 0)
                return;
        }
    }
}
