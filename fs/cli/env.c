/* carrelfs env */
#include "carrelfs/profile.h"
#include "cli/cli.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Where in DIR the files go that some tools are pointed by. */
static const char FILES_FOLDER[] = ".carrelfs";

static int write_files(const struct cfs_profiles *profiles, const char *dir, const char *at)
{
    cfs_autoclose int root = cfs_open_dir(AT_FDCWD, dir);
    CFS_TRY(root);
    struct stat owner;
    bool made = mkdirat(root, FILES_FOLDER, 0755) == 0;
    if ((!made && errno != EEXIST) || fstat(root, &owner) < 0)
        return cfs_fail_errno("cannot make %s/%s", dir, FILES_FOLDER);
    cfs_autoclose int fd =
        openat(root, FILES_FOLDER, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0 || (made && geteuid() == 0 && fchown(fd, owner.st_uid, owner.st_gid) < 0))
        return cfs_fail_errno("cannot use %s/%s", dir, FILES_FOLDER);
    return cfs_profiles_write_files(profiles, at, fd);
}

static void print_export(const char *name, const char *value)
{
    printf("export %s='", name);
    for (; *value; value++)
        printf(*value == '\'' ? "'\\''" : "%c", *value);
    puts("'");
}

static int run(struct cli *cli)
{
    const char *format = cli->json ? "json" : cli_value(cli, "format");
    format = format ? format : "shell";
    bool shell = strcmp(format, "shell") == 0, docker = strcmp(format, "docker") == 0;
    if (!shell && !docker && strcmp(format, "json") != 0)
        return cli_usage(cli, "--format takes shell, docker or json, not %s", format);
    const char *given = cli_value(cli, "at");
    if (given && given[0] != '/')
        return cli_usage(cli, "--at takes an absolute path, not %s", given);

    cfs_autofree char *at = given ? cfs_strdup(given) : realpath(cli->args[0], NULL);
    if (!at) {
        cfs_error_set_errno("cannot find %s", cli->args[0]);
        return cli_failed();
    }
    for (size_t end = strlen(at); end > 1 && at[end - 1] == '/'; end--)
        at[end - 1] = '\0';
    json_auto_t *as_json = json_string(at);
    if (!as_json || strpbrk(at, "\n\r\""))
        return cli_usage(cli, "the view's path must be UTF-8, with no line break or '\"'");

    cfs_auto(cfs_profiles) profiles = NULL;
    if (cfs_profiles_load(&cli->config, &profiles) < 0)
        return cli_failed();
    if (write_files(profiles, cli->args[0], at) < 0) {
        if (access(cli->args[0], F_OK) < 0)
            return cli_failed();
        cli_note("tools that are pointed by a file will not use the view: %s", cfs_error());
    }

    cfs_autofree char *files_at = cfs_format("%s/%s", at, FILES_FOLDER);
    cfs_autostrings struct cfs_strings variables = {0};
    cfs_profiles_env(profiles, at, files_at, &variables);
    json_auto_t *object = json_object();
    for (size_t i = 0; i < variables.count; i++) {
        char *value = variables.items[i];
        const char *name = strsep(&value, "=");
        if (shell)
            print_export(name, value);
        else if (docker)
            printf("%s=%s\n", name, value);
        else
            json_object_set_new(object, name, json_string(value));
    }
    if (!shell && !docker)
        cli_print_json(json_incref(object));
    return CLI_DONE;
}

static const struct cli_option OPTIONS[] = {
    {"at", 0, "PATH", "where a container sees DIR"},
    {"format", 0, "FORMAT", "shell (the default), docker (for --env-file) or json"},
    {0},
};

CLI_COMMAND(env, .name = "env", .usage = "DIR",
            .summary = "print the variables that point each package manager into DIR",
            .details = "A tool that can only be pointed by a file, such as apt, gets one in "
                       "DIR/.carrelfs.",
            .group = CLI_GROUP_VIEWS, .options = OPTIONS, .min_args = 1, .max_args = 1, .run = run)
