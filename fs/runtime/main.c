/* carrelfs-runtime: an OCI runtime that gives each container a view, and leaves the rest to the
 * real runtime. */
#include "internal.h"

#include <signal.h>
#include <spawn.h>
#include <sys/wait.h>

#define KILLED_BY 128

static const char USAGE[] =
    "Usage: " CFS_RUNTIME_PROGRAM " [--carrelfs-SETTING=VALUE]... ARGUMENT...\n\n"
    "An OCI runtime for Docker, Podman and containerd. It gives each container a private package\n"
    "cache and a gateway, and passes the other arguments on to the real runtime.\n\n"
    "  --carrelfs-config FILE\n        the config file (default: as for carrelfs)\n"
    "  --carrelfs-store DIR\n        the store (default: as for carrelfs)\n";

/* containerd shows the last error in the log file, and Podman shows standard error. */
static void report(const struct invocation *call, const char *level, const char *message)
{
    cfs_autofree char *shown = cfs_escape(message);
    cfs_autofree char *line = cfs_format(CFS_RUNTIME_PROGRAM ": %s", shown);
    fprintf(stderr, "%s\n", line);
    cfs_autoclose int log =
        call->log ? open(call->log, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600) : -1;
    if (log < 0)
        return;
    json_auto_t *entry = json_pack("{s:s, s:s, s:s}", "level", level, "msg", line, "time",
                                   cfs_time_text(cfs_now()).text);
    cfs_autofree char *json = json_dumps(entry, JSON_COMPACT);
    dprintf(log, "%s\n", call->log_format && strcmp(call->log_format, "json") == 0 ? json : line);
}

void runtime_note(const struct invocation *call, const char *message)
{
    report(call, "info", message);
}

void runtime_warn(const struct invocation *call, const char *message)
{
    cfs_autofree char *line = cfs_format("warning: %s", message);
    report(call, "warning", line);
}

static int failed(const struct invocation *call)
{
    report(call, "error", cfs_error());
    return EXIT_FAILURE;
}

/* The real runtime gives a hook the container's state on standard input. */
static int run_hook(const char *folder)
{
    json_auto_t *state = json_loadf(stdin, JSON_DISABLE_EOF_CHECK, NULL);
    json_auto_t *answer = NULL;
    json_t *pid = json_object_get(state, "pid");
    if (!json_is_integer(pid))
        return cfs_fail(-EINVAL, "the real runtime did not tell its hook the container's process");
    return channel_ask(folder, json_pack("{s:O}", "pid", pid), &answer);
}

/* The engine builds this process from its own record of the container, not from the bundle. */
static int prepare_exec(const struct invocation *call, const struct cfs_config *config,
                        const char *name)
{
    json_auto_t *answer = NULL;
    int rc = folder_load_answer(config->store, name, true, &answer);
    if (rc < 0)
        return rc == -ENOENT ? 0 : rc;
    cfs_autofree char *folder = folder_path(config->store, name);
    cfs_autofree char *covers = folder_covers(folder, name);
    (void)cfs_trust_sync(covers, false);
    oci_autofile struct oci_file process = {0};
    CFS_TRY(oci_file_load(AT_FDCWD, call->process, &process));
    variables_apply(answer, process.json, NULL);
    return oci_file_save(AT_FDCWD, call->process, &process);
}

/* Docker 28 makes a container's network between `create` and `start`. A pod's container has no
 * folder. */
static int prepare_start(const struct cfs_config *config, const char *name)
{
    cfs_autofree char *folder = folder_path(config->store, name);
    json_auto_t *answer = NULL;
    if (access(folder, F_OK) == 0)
        CFS_TRY(channel_ask(folder, json_pack("{s:b}", "start", true), &answer));
    return lifetime_begin(config, name);
}

/* An engine pauses a container in order to commit it. */
static int prepare_pause(const struct cfs_config *config, const char *name)
{
    cfs_autofree char *folder = folder_path(config->store, name);
    return placed_save(folder, name);
}

static int run_delete(const struct invocation *call, const struct cfs_config *config,
                      char **arguments)
{
    pid_t pid = 0;
    int status = 0;
    if ((errno = posix_spawn(&pid, arguments[0], NULL, NULL, arguments, environ)) ||
        TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)) < 0) {
        cfs_error_set_errno("cannot run %s", arguments[0]);
        return failed(call);
    }
    cfs_autofree char *name = container_name(call->root, call->id);
    if (status == 0 && folder_forget(config, name) < 0) {
        cfs_error_prefix("the container is deleted, but its view is left for 'carrelfs gc'");
        runtime_warn(call, cfs_error());
    }
    return WIFEXITED(status) ? WEXITSTATUS(status) : KILLED_BY + WTERMSIG(status);
}

static bool is_command(const struct invocation *call, const char *command)
{
    return call->id && strcmp(call->command, command) == 0;
}

static int wrap(struct cfs_strings *arguments)
{
    cfs_autostrings struct cfs_strings own = {0};
    cfs_autoconfig struct cfs_config settings = {0};
    int taken = cfs_runtime_take_arguments(arguments, &own);
    struct invocation call;
    invocation_parse(arguments, &call);
    if (taken < 0)
        return failed(&call);
    bool creates = is_command(&call, "create") || is_command(&call, "run");
    bool starts = is_command(&call, "start");
    bool executes = is_command(&call, "exec") && call.process;
    /* A mistake in the config must not keep the engine from stopping its containers. */
    if (cfs_runtime_settings_load(&own, &settings) < 0 && (creates || starts || executes))
        return failed(&call);
    char *real = cfs_runtime_find_real(&settings);
    if (!real)
        return failed(&call);
    free(arguments->items[0]);
    arguments->items[0] = real;

    if (is_command(&call, "delete") && settings.store)
        return run_delete(&call, &settings, arguments->items);
    cfs_autofree char *name = call.id ? container_name(call.root, call.id) : NULL;
    if ((creates && runtime_create(&call, &settings) < 0) ||
        (starts && prepare_start(&settings, name) < 0) ||
        (executes && prepare_exec(&call, &settings, name) < 0))
        return failed(&call);
    if (is_command(&call, "pause") && settings.store && prepare_pause(&settings, name) < 0)
        runtime_warn(&call, cfs_error());
    /* The real runtime keeps this process's id, descriptors and signals. */
    (void)execv(real, arguments->items);
    cfs_error_set_errno("cannot run %s", real);
    return failed(&call);
}

int main(int argc, char **argv)
{
    if (argc < 2 || strcmp(argv[1], "--help") == 0 || strcmp(argv[1], "-h") == 0) {
        cfs_autobuf struct cfs_buf settings = {0};
        cfs_runtime_describe_arguments(&settings);
        fprintf(argc < 2 ? stderr : stdout, "%s%s", USAGE, (char *)settings.data);
        return argc < 2 ? 2 : EXIT_SUCCESS;
    }
    if (argc == 3 && strcmp(argv[1], HOOK_ARGUMENT) == 0)
        return run_hook(argv[2]) < 0 ? failed(&(struct invocation){0}) : EXIT_SUCCESS;
    (void)signal(SIGCHLD, SIG_DFL);
    cfs_autostrings struct cfs_strings arguments = {0};
    for (int i = 0; i < argc; i++)
        cfs_strings_add(&arguments, argv[i]);
    return wrap(&arguments);
}
