/* Runs one function of a profile's script as an agent would run: behind a gateway, with the
 * operator's tools and registries, and with no credential. */
#include "carrelfs/launch/network.h"
#include "launch/warm/rehearsal.h"

#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define OUTPUT_MAX (64 * CFS_MIB)
#define MESSAGES_MAX (4 * CFS_MIB)

/* Project code gets a pipe and not the operator's terminal or log. What it prints is passed on
 * without control characters, up to a limit. */
static _Noreturn void pass_messages(int from)
{
    signal(SIGINT, SIG_IGN);
    cfs_close_others(&from, 1);
    uint8_t text[CFS_BLOCK], before = 0;
    uint64_t total = 0;
    for (ssize_t size; (size = read(from, text, sizeof text)) > 0; total += (uint64_t)size) {
        for (ssize_t i = 0; i < size; i++) {
            uint8_t byte = text[i];
            bool is_c1 = before == 0xc2 && byte >= 0x80 && byte < 0xa0;
            if (is_c1 || byte == 0x7f || (byte < ' ' && byte != '\n' && byte != '\t'))
                text[i] = byte == '\r' ? '\n' : '?';
            before = byte;
        }
        if (total < MESSAGES_MAX)
            cfs_write_all(STDERR_FILENO, text, (size_t)size);
    }
    _exit(0);
}

static int execute(const struct cfs_toolset *tools, struct cfs_launch_options launch,
                   struct cfs_sandbox_command command, struct cfs_buf *output)
{
    cfs_autoclose int file = memfd_create("output", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    int ends[2];
    if (file < 0 || ftruncate(file, OUTPUT_MAX) < 0 || fcntl(file, F_ADD_SEALS, F_SEAL_GROW) < 0 ||
        pipe2(ends, O_CLOEXEC) < 0)
        return cfs_fail_errno("cannot make a file for a tool's output");
    pid_t filter = fork();
    if (filter == 0)
        pass_messages(ends[0]);
    close(ends[0]);
    const int stdio[] = {-1, output ? file : ends[1], ends[1]};
    command.stdio = stdio;
    int status = filter < 0 ? cfs_fail_errno("cannot start a process")
                            : cfs_session_exec(tools->session, launch, tools, command);
    close(ends[1]);
    if (filter > 0)
        waitpid(filter, NULL, 0);
    off_t size = output ? lseek(file, 0, SEEK_CUR) : 0;
    if (size > 0 && size <= (off_t)OUTPUT_MAX)
        cfs_pread_all(file, cfs_buf_grow(output, (size_t)size), (size_t)size, 0);
    return status;
}

/* The gateway takes http and https. Git's own spelling of those has "git+" in front. */
static void plain_sources(const struct cfs_strings *allowed, struct cfs_strings *out)
{
    for (size_t i = 0; allowed && i < allowed->count; i++) {
        const char *url = allowed->items[i];
        url += cfs_has_prefix(url, "git+") ? strlen("git+") : 0;
        if (cfs_has_prefix(url, "http"))
            cfs_strings_addf(out, "%.*s", (int)strcspn(url, "#"), url);
    }
}

static void add_tools(const struct cfs_step *step, struct cfs_toolset *tools)
{
    const struct cfs_warm_options *options = tools->session->options;
    cfs_toolset_fill_public(tools, step->profile);
    /* Through the proxy, a source at any address and port reaches the gateway, to be named. */
    cfs_strings_add(&tools->variables, "no_proxy=");
    cfs_strings_add(&tools->variables, "NO_PROXY=");
    cfs_strings_addf(&tools->variables, "LINKED=%s", options->linked ? "1" : "");
    cfs_strings_addf(&tools->variables, "KEEP_GOING=%s", options->keep_going ? "1" : "");
    cfs_strings_addf(&tools->variables, "DEPENDENCIES=%s", options->dependencies ? "1" : "");
    cfs_strings_addf(&tools->variables, "CARRELFS_VIEW=%s",
                     step->copy_at ? CFS_SANDBOX_VIEW : CFS_SANDBOX_CACHE);
    for (size_t i = 0; step->variables && i < step->variables->count; i++)
        cfs_strings_add(&tools->variables, step->variables->items[i]);
}

int cfs_step_run(struct cfs_session *session, const struct cfs_step *step)
{
    const struct cfs_warm_options *options = session->options;
    cfs_autostrings struct cfs_strings sources = {0};
    plain_sources(step->online ? options->allowed_sources : NULL, &sources);
    const struct cfs_gateway_options gateway_options = {
        .store = session->store,
        .config = session->config,
        .upstreams = session->upstreams,
        .network = step->online ? CFS_NETWORK_PACKAGES : CFS_NETWORK_NONE,
        .allow_sources = sources.count ? &sources : NULL,
        .refuses_by_url = true,
        .view_dir = cfs_sandbox_dir(session->sandbox),
        .record_dir = step->online ? session->record : NULL,
        .record_limit = options->size_limit,
        .on_event = step->on_event,
        .context = step->context,
    };
    cfs_auto(cfs_gateway) gateway = NULL;
    CFS_TRY(cfs_gateway_new(&gateway_options, &gateway));
    cfs_autotoolset struct cfs_toolset tools = {session};
    add_tools(step, &tools);
    const struct cfs_launch_options launch = {.system = CFS_SYSTEM_HOST,
                                              .upstreams = session->upstreams,
                                              .gateway = gateway,
                                              .proxy = CFS_NETWORK_PROXY,
                                              .linked = options->linked && !step->copy_at};

    cfs_autofree char *scripts = cfs_data_path("ecosystems");
    cfs_autostrings struct cfs_strings argv = {0};
    cfs_strings_add(&argv, "bash");
    cfs_strings_addf(&argv, "%s/step.bash", scripts);
    cfs_strings_add(&argv, step->profile->recipe->script);
    cfs_strings_add(&argv, step->name);
    for (size_t i = 0; i < step->count; i++)
        cfs_strings_add(&argv, step->arguments[i]);
    cfs_strings_add(&tools.read_only, scripts);
    cfs_strings_add(&tools.read_only, step->profile->recipe->script);

    const struct cfs_sandbox_command command = {
        .argv = argv.items,
        .directory = step->folder,
        .directory_at = step->copy_at ? step->copy_at : CFS_PROJECT_AT,
        .time_limit = options->time_limit,
        .throwaway_size = step->copy_at ? options->size_limit : 0,
    };
    int status = execute(&tools, launch, command, step->output);
    if (status == -ETIMEDOUT)
        return cfs_fail(status, "%s took more than %u s, and was stopped: raise --time-limit",
                        step->profile->name, options->time_limit);
    if (status > 0 && cfs_gateway_error(gateway))
        return cfs_fail(-EIO, "the gateway %s", cfs_gateway_error(gateway));
    return status;
}

int cfs_step_exists(struct cfs_session *session, const struct cfs_profile *profile,
                    const char *name)
{
    if (!profile->recipe || !profile->recipe->script)
        return 0;
    if (!json_object_get(session->functions, profile->name)) {
        cfs_autofree char *folder = NULL;
        CFS_TRY(cfs_session_folder(session, &folder));
        cfs_autobuf struct cfs_buf names = {0};
        cfs_buf_printf(&names, "\n");
        int status = cfs_step_run(session, &(struct cfs_step){profile, "list_functions", folder,
                                                              CFS_PROJECT_AT, .output = &names});
        CFS_TRY(status);
        if (status > 0)
            return cfs_fail(-EIO, "bash cannot load %s: exit status %d", profile->recipe->script,
                            status);
        json_object_set_new(session->functions, profile->name,
                            json_string_nocheck((char *)names.data));
    }
    cfs_autofree char *line = cfs_format("\n%s\n", name);
    return strstr(cfs_json_text(session->functions, profile->name), line) != NULL;
}
