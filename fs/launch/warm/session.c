/* One warm: the lock, the scratch view, and the commands that run on it. */
#include "carrelfs/common/audit.h"
#include "launch/warm/internal.h"

#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* A tool may keep one index for its whole cache (pnpm 11), so each warm must start from the
 * result of the last one under its base name. */
#define WARM_LOCK "warm"

/* Some tools say nothing until they are done. The view's own use is what has been fetched. */
static const char PROGRESS_SCRIPT[] =
    "while sleep 3; do\n"
    "    read -r used < <(df -h --output=used " CFS_SANDBOX_CACHE " | tail -n 1)\n"
    "    [ \"$used\" = \"${shown:-0}\" ] || echo \"fetched so far: $used\" >&2\n"
    "    shown=$used\n"
    "done &\n";

void cfs_session_note(const struct cfs_session *session, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    cfs_autofree char *line = cfs_vformat(format, arguments);
    va_end(arguments);
    session->options->note(line);
}

/* A command that has the operator's settings needs ours only where the config outranks them. */
static const struct cfs_upstreams *configured(const struct cfs_session *session)
{
    return session->upstreams->configured.count ? session->upstreams : NULL;
}

int cfs_session_open(struct cfs_session *session)
{
    const struct cfs_store *store = session->store;
    const struct cfs_config *config = session->config;
    session->kept = json_object();
    session->functions = json_object();
    CFS_TRY(cfs_upstreams_load(config, store->base_name, &session->upstreams));
    CFS_TRY(cfs_routes_load(config, &session->routes));
    for (size_t i = 0; i < session->upstreams->notes.count; i++)
        cfs_session_note(session, "%s", session->upstreams->notes.items[i]);
    cfs_autofree char *lock = strcmp(store->base_name, CFS_DEFAULT_BASE_NAME) == 0
                                  ? cfs_strdup(WARM_LOCK)
                                  : cfs_format(WARM_LOCK "-%s", store->base_name);
    if (cfs_store_is_locked(store, lock))
        cfs_session_note(session, "waiting for another warm to finish");
    session->lock = cfs_store_lock(store, lock, true);
    CFS_TRY(session->lock);
    CFS_TRY(cfs_tmpdir_new(store, &session->scratch));
    CFS_TRY(cfs_session_folder(session, &session->record));

    session->view = cfs_views_scratch_name();
    struct cfs_mount_options mount = {.name = session->view.text, .view = cfs_view_options(config)};
    return cfs_sandbox_open(store, &mount, &session->sandbox);
}

int cfs_session_folder(struct cfs_session *session, char **out)
{
    *out = cfs_format("%s/%u", session->scratch->path, ++session->folders);
    return cfs_make_path(*out, 0700);
}

void cfs_session_admit(struct cfs_session *session, const struct cfs_profile *profile)
{
    if (cfs_strings_has(&session->scripted, profile->name))
        return;
    cfs_strings_add(&session->scripted, profile->name);
    cfs_autotoolset struct cfs_toolset unused = {session};
    cfs_toolset_fill(&unused, profile, 1);
    for (size_t i = 0; i < session->upstreams->count; i++) {
        const char *header = session->upstreams->items[i].authorization;
        cfs_autofree char *setting = cfs_format("token=%s", header ? strchrnul(header, ' ') : "");
        cfs_secrets_find(setting, &session->secrets);
    }
}

int cfs_session_exec(struct cfs_session *session, struct cfs_launch_options options,
                     const struct cfs_toolset *tools, struct cfs_sandbox_command command)
{
    cfs_auto(cfs_tmpdir) files = NULL;
    CFS_TRY(cfs_tmpdir_new(session->store, &files));
    options.config = session->config;
    options.profiles = session->profiles;
    options.files_fd = files->fd;
    options.uid = geteuid();
    options.gid = getegid();
    cfs_autolaunch struct cfs_launch launch = {0};
    const struct cfs_strings *lists[] = {&tools->read_only, session->options->read_only};
    for (size_t i = 0; i < CFS_COUNT(lists); i++)
        for (size_t j = 0; j < lists[i]->count; j++)
            cfs_strings_add(&launch.read_only, lists[i]->items[j]);
    CFS_TRY(cfs_launch_build(&options, &launch));
    if (!options.inherited)
        cfs_launch_set_all(&launch, &tools->variables);
    /* What is filled here goes into the base, at the paths that every view has. */
    free(cfs_steal(launch.cache_folder));
    command.launch = &launch;
    int status = cfs_sandbox_exec(session->sandbox, &command);
    if (cfs_sandbox_interrupted(session->sandbox))
        return cfs_fail(-EINTR, "interrupted: the current base is as it was");
    return status;
}

/* `command` has the directory and the streams; this adds the rest. */
static int run(struct cfs_session *session, struct cfs_toolset *tools, const char *text,
               char *const *arguments, struct cfs_sandbox_command command)
{
    cfs_autostrings struct cfs_strings argv = {0};
    cfs_strings_add(&argv, "bash");
    cfs_strings_add(&argv, "-c");
    cfs_strings_addf(&argv, "set -euo pipefail\n%s%s", (char *)tools->prelude.data, text);
    cfs_strings_add(&argv, "carrelfs warm");
    for (; *arguments; arguments++)
        cfs_strings_add(&argv, *arguments);
    command.argv = argv.items;
    return cfs_session_exec(session,
                            (struct cfs_launch_options){.system = CFS_SYSTEM_OPERATOR,
                                                        .upstreams = configured(session),
                                                        .linked = session->options->linked,
                                                        .inherited = &tools->variables},
                            tools, command);
}

int cfs_session_script(struct cfs_session *session, const struct cfs_profile *profile,
                       char *const *words)
{
    cfs_autofree char *folder = NULL;
    CFS_TRY(cfs_session_folder(session, &folder));
    cfs_autotoolset struct cfs_toolset tools = {session};
    cfs_toolset_fill(&tools, profile, 1);
    cfs_session_admit(session, profile);
    cfs_strings_add(&tools.read_only, profile->recipe->script);
    cfs_strings_addf(&tools.variables, "CARRELFS_SCRIPT=%s", profile->recipe->script);
    cfs_buf_printf(&tools.prelude, "%s", PROGRESS_SCRIPT);
    const int stdio[] = {-1, STDERR_FILENO, STDERR_FILENO};
    return run(session, &tools, "source \"$CARRELFS_SCRIPT\" && \"$@\"", words,
               (struct cfs_sandbox_command){.directory = folder,
                                            .directory_at = CFS_PROJECT_AT,
                                            .stdio = stdio,
                                            .time_limit = session->options->time_limit});
}

int cfs_session_command(struct cfs_session *session, char *const *argv)
{
    cfs_autotoolset struct cfs_toolset tools = {session};
    cfs_toolset_fill(&tools, session->profiles->items, session->profiles->count);
    if (argv[0][0] == '/' || !strchr(argv[0], '/'))
        cfs_toolset_add_tool(&tools, argv[0]);
    /* Standard output is for the new base's id. */
    const int stdio[] = {isatty(STDIN_FILENO) ? -1 : STDIN_FILENO, STDERR_FILENO, STDERR_FILENO};
    static const struct cfs_launch NOTHING;
    struct cfs_sandbox_command command = {.launch = &NOTHING, .directory = ".", .stdio = stdio};
    CFS_TRY(cfs_sandbox_check(session->store, true, &command));
    __attribute__((cleanup(cfs_borrowed_clear))) struct cfs_borrowed here = {.mounts = -1};
    if (cfs_borrow_directory(session, &here) < 0) {
        cfs_session_note(session, "the command cannot write the working directory: %s",
                         cfs_error());
    } else if (here.as_root) {
        command.directory = here.as_root;
        command.directory_at = here.path;
    }
    return run(session, &tools, "exec -- \"$@\"", argv, command);
}

int cfs_session_commit(struct cfs_session *session, json_t *details, struct cfs_warm_result *out)
{
    json_auto_t *record = details;
    CFS_TRY(cfs_sandbox_close(cfs_steal(session->sandbox)));
    CFS_TRY(cfs_collect(session, out));
    json_object_set_new(record, "base", json_string(cfs_hex(&out->base).text));
    json_object_set_new(record, "changed", json_boolean(out->changed));
    json_object_set_new(record, "files", json_integer((json_int_t)out->files));
    json_object_set_new(record, "bytes", json_integer((json_int_t)out->bytes));
    return cfs_audit_operator(session->store, "warm", cfs_steal(record));
}

void cfs_session_clear(struct cfs_session *session)
{
    cfs_autofree char *message = cfs_strdup(cfs_error());
    cfs_sandbox_autop(&session->sandbox);
    /* What cannot be removed now is left to gc. */
    if (session->view.text[0])
        cfs_views_remove(session->store, session->view.text);
    cfs_tmpdir_autop(&session->scratch);
    cfs_strings_clear(&session->search_path);
    cfs_strings_clear(&session->secrets);
    cfs_strings_clear(&session->scripted);
    cfs_strings_clear(&session->filled);
    cfs_upstreams_autop(&session->upstreams);
    cfs_routes_autop(&session->routes);
    json_decref(session->kept);
    json_decref(session->functions);
    free(session->record);
    cfs_closep(&session->lock);
    cfs_error_set("%s", message);
}
