/* Starting and ending the two sides. In each, carrelfs-drill-agent opens things for the drill. */
#include "drill/launch.h"

#include "carrelfs/common/program.h"
#include "carrelfs/launch/runtime.h"

#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#define AGENT "carrelfs-drill-agent"
#define SOCKET "drill.socket"
#define LOG "launch.log"
#define CONFIG "config.json"
#define STEP_MS 20

static const char *const NAMES[DRILL_SIDES] = {"sender", "receiver"};

struct drill_side *drill_side_of(const struct drill_end *end)
{
    return &end->rig->launches->sides[end - end->rig->ends];
}

/* The child gets `death` when the drill ends, and is out of reach of the terminal's Ctrl-C. */
static pid_t fork_child(int death)
{
    pid_t parent = getpid();
    pid_t pid = fork();
    if (pid != 0)
        return pid < 0 ? cfs_fail_errno("cannot start a process") : pid;
    if (setsid() < 0 || prctl(PR_SET_PDEATHSIG, death) < 0 || getppid() != parent)
        _exit(EXIT_FAILURE);
    return 0;
}

/* ---- The config ---- */

/* The operator's config, with the drill's registry, and without what a probe might not fit in. */
static int write_config(const struct drill_rig *rig)
{
    static const char *const LEFT_OUT[] = {"store",
                                           "bases",
                                           "base",
                                           "quota",
                                           "max_files",
                                           "max_file_size",
                                           "as_of",
                                           "min_age",
                                           "prefetch",
                                           "gateway_max_connections",
                                           "gateway_max_requests",
                                           "gateway_max_answer"};
    const struct cfs_config *config = rig->options->config;
    json_auto_t *json = NULL;
    if (!config->path || cfs_json_load(AT_FDCWD, config->path, &json) < 0)
        json = json_object();
    for (size_t i = 0; i < CFS_COUNT(LEFT_OUT); i++) {
        json_object_del(json, LEFT_OUT[i]);
        json_object_del(json_object_get(json, "runtime"), LEFT_OUT[i]);
    }
    cfs_autofree char *profiles = config->profiles ? realpath(config->profiles, NULL) : NULL;
    cfs_autofree char *routes = config->routes ? realpath(config->routes, NULL) : NULL;
    json_object_update_new(json,
                           json_pack("{s:s?, s:s?, s:b, s:{s:o}}", "profiles", profiles, "routes",
                                     routes, "prefetch", rig->probe->prefetch, "registries", "npm",
                                     json_sprintf("http://127.0.0.1:%u/", rig->launches->port)));
    if (rig->launches->setup == DRILL_FAST_DOWNLOADS)
        json_object_set_new(json, "leaky_fast_downloads", json_true());
    return cfs_json_save(rig->scratch->fd, CONFIG, json);
}

static int load_runtime_settings(const struct cfs_config *config, struct cfs_config *out)
{
    cfs_autostrings struct cfs_strings own = {0};
    if (config->path)
        cfs_strings_addf(&own, "config=%s", config->path);
    return cfs_runtime_settings_load(&own, out);
}

bool drill_has_runtime(const struct cfs_config *config)
{
    cfs_autoconfig struct cfs_config settings = {0};
    cfs_autofree char *real = geteuid() == 0 && load_runtime_settings(config, &settings) == 0
                                  ? cfs_runtime_find_real(&settings)
                                  : NULL;
    return real;
}

/* A container whose root holds only the agent. There is no engine, so where the settings would
 * leave a container its engine's network, it gets the host's. */
static int write_bundle(const struct drill_rig *rig, const struct drill_side *side)
{
    cfs_autoconfig struct cfs_config settings = {0};
    CFS_TRY(load_runtime_settings(rig->options->config, &settings));
    json_auto_t *spec =
        json_pack("{s:s, s:{s:s}, s:{s:{s:i, s:i}, s:[s], s:[], s:s}, s:[{ss ss ss}, {ss ss ss}], "
                  "s:{s:[{ss}, {ss}, {ss}, {ss}]}}",
                  "ociVersion", "1.0.2", "root", "path", side->work, "process", "user", "uid", 0,
                  "gid", 0, "args", "/" AGENT, "env", "cwd", "/", "mounts", "destination", "/proc",
                  "type", "proc", "source", "proc", "destination", "/dev", "type", "tmpfs",
                  "source", "tmpfs", "linux", "namespaces", "type", "mount", "type", "pid", "type",
                  "ipc", "type", settings.network == CFS_NETWORK_HOST ? "uts" : "network");
    cfs_autofree char *path = cfs_format("%s.bundle", side->work);
    cfs_autoclose int bundle = cfs_make_dir(AT_FDCWD, path);
    CFS_TRY(bundle);
    return cfs_json_save(bundle, CONFIG, spec);
}

/* ---- A side ---- */

static void add_all(struct cfs_strings *list, const char *const *words)
{
    do
        cfs_strings_add(list, *words);
    while (*++words);
}

static void plan_command(const struct drill_end *end, struct cfs_strings *out)
{
    const struct drill_rig *rig = end->rig;
    const struct drill_side *side = drill_side_of(end);
    bool container = rig->launches->setup == DRILL_CONTAINERS;
    const char *name = NAMES[rig->probe->one_name ? DRILL_FROM : end - rig->ends];
    cfs_autofree char *config = cfs_format("%s/" CONFIG, rig->scratch->path);
    cfs_autofree char *program = cfs_sibling_path(container ? CFS_RUNTIME_PROGRAM : "carrelfs");
    cfs_autofree char *state = cfs_format("%s.state", side->work);
    cfs_autofree char *bundle = cfs_format("%s.bundle", side->work);
    if (container)
        add_all(out, (const char *const[]){program, "--carrelfs-config", config, "--carrelfs-store",
                                           side->store, "--root", state, "run", "--bundle", bundle,
                                           cfs_random_name("drill-").text, NULL});
    else if (rig->launches->setup == DRILL_NO_SANDBOX)
        cfs_strings_add(out, "./" AGENT);
    else
        add_all(out, (const char *const[]){program, "run", name, "--rm", "--config", config,
                                           "--store", side->store, "--", ("./" AGENT), NULL});
}

static int copy_agent(int work)
{
    if (faccessat(work, AGENT, F_OK, 0) == 0)
        return 0;
    cfs_autofree char *path = cfs_libexec_path(AGENT);
    cfs_autobuf struct cfs_buf program = {0};
    CFS_TRY(cfs_read_file(AT_FDCWD, path, CFS_GIB, &program));
    cfs_autoclose int fd = drill_put(work, AGENT, program.data, program.size);
    return fd < 0 || fchmod(fd, 0755) < 0 ? cfs_fail_errno("cannot copy %s", path) : 0;
}

static int listen_for_agent(int work)
{
    struct sockaddr_un address = {AF_UNIX};
    (void)snprintf(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d/" SOCKET, work);
    (void)unlinkat(work, SOCKET, 0);
    cfs_autoclose int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
    if (fd < 0 || bind(fd, (struct sockaddr *)&address, sizeof address) < 0 || listen(fd, 1) < 0)
        return cfs_fail_errno("cannot listen for the drill's agent");
    return cfs_steal_fd(&fd);
}

static int explain_failure(const struct drill_rig *rig)
{
    cfs_autobuf struct cfs_buf log = {0};
    cfs_buf_printf(&log, "the launch failed: ");
    (void)cfs_read_file(rig->scratch->fd, LOG, CFS_MIB, &log);
    return cfs_fail(-ECHILD, "%.*s", (int)strcspn((char *)log.data, "\n"), (char *)log.data);
}

static int launch(struct drill_end *end)
{
    const struct drill_rig *rig = end->rig;
    struct drill_side *side = drill_side_of(end);
    cfs_autostrings struct cfs_strings command = {0};
    plan_command(end, &command);
    cfs_autoclose int work = cfs_open_dir(AT_FDCWD, side->work);
    CFS_TRY(work);
    cfs_autoclose int listener = listen_for_agent(work);
    CFS_TRY(listener);
    cfs_autoclose int log = drill_open(rig->scratch->fd, LOG, O_WRONLY | O_CREAT | O_TRUNC);
    CFS_TRY(log);
    pid_t pid = fork_child(SIGTERM);
    CFS_TRY(pid);
    if (pid == 0) {
        int null = open("/dev/null", O_RDWR | O_CLOEXEC);
        if (fchdir(work) == 0 && dup2(null, STDIN_FILENO) >= 0 && dup2(null, STDOUT_FILENO) >= 0 &&
            dup2(log, STDERR_FILENO) >= 0)
            execv(command.items[0], command.items);
        _exit(EXIT_FAILURE);
    }
    while (poll(&(struct pollfd){listener, POLLIN}, 1, STEP_MS) != 1)
        if (waitpid(pid, NULL, WNOHANG) != 0)
            return explain_failure(rig);
    side->launcher = pid;
    side->agent = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
    return side->agent < 0 ? cfs_fail_errno("cannot hear the drill's agent") : 0;
}

int drill_open_inside(struct drill_end *end, const char *path)
{
    struct drill_side *side = drill_side_of(end);
    if (!side->launcher)
        CFS_TRY(launch(end));
    /* Without a sandbox, both sides have the host's one cache. */
    if (end->rig->launches->setup == DRILL_NO_SANDBOX && strcmp(path, CFS_SANDBOX_CACHE) == 0)
        path = end->rig->scratch->path;
    int error = EPIPE, fd = -1;
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof fd)];
    struct msghdr message = {.msg_iov = &(struct iovec){&error, sizeof error},
                             .msg_iovlen = 1,
                             .msg_control = control,
                             .msg_controllen = sizeof control};
    if (send(side->agent, path, strlen(path) + 1, MSG_NOSIGNAL) > 0 &&
        recvmsg(side->agent, &message, MSG_CMSG_CLOEXEC) > 0 && CMSG_FIRSTHDR(&message))
        memcpy(&fd, CMSG_DATA(CMSG_FIRSTHDR(&message)), sizeof fd);
    errno = error ? error : EMFILE;
    return fd < 0 ? cfs_fail_errno("cannot open %s in the sandbox", *path ? path : "a socket") : fd;
}

void drill_end_launch(struct drill_end *end, bool killed)
{
    struct drill_side *side = drill_side_of(end);
    cfs_closep(&end->dir);
    if (side->launcher && killed)
        (void)kill(side->launcher, SIGKILL);
    cfs_closep(&side->agent);
    if (side->launcher)
        (void)TEMP_FAILURE_RETRY(waitpid(side->launcher, NULL, 0));
    side->launcher = 0;
}

/* ---- The rig ---- */

/* A container's view, or that of a launch that was killed, is unmounted a moment later. */
static int await_unmounts(const struct drill_rig *rig)
{
    const char *name = strrchr(rig->scratch->path, '/');
    for (int64_t until = cfs_monotonic() + 60 * CFS_SECOND; cfs_monotonic() < until;
         poll(NULL, 0, STEP_MS)) {
        cfs_autobuf struct cfs_buf mounts = {0};
        CFS_TRY(cfs_read_file(AT_FDCWD, "/proc/self/mounts", CFS_GIB, &mounts));
        if (!strstr((const char *)mounts.data, name))
            return 0;
    }
    return cfs_fail(-EBUSY, "something is still mounted under %s", rig->scratch->path);
}

static int remove_launches(struct drill_rig *rig)
{
    for (int at = 0; at < DRILL_SIDES; at++) {
        struct drill_side *side = &rig->launches->sides[at];
        drill_end_launch(&rig->ends[at], false);
        drill_clear_requests(side);
        free(side->store);
        free(side->work);
    }
    cfs_autofree struct drill_launches *launches = cfs_steal(rig->launches);
    if (launches->registry > 0 && kill(launches->registry, SIGKILL) == 0)
        (void)TEMP_FAILURE_RETRY(waitpid(launches->registry, NULL, 0));
    return await_unmounts(rig);
}

static int start_registry(struct drill_rig *rig)
{
    cfs_autoclose int listener = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    int port = drill_listen(listener);
    CFS_TRY(port);
    rig->launches->port = (uint16_t)port;
    rig->launches->registry = fork_child(SIGKILL);
    if (rig->launches->registry == 0) {
        cfs_close_others(&listener, 1);
        drill_registry_serve(listener, &rig->probe->delays);
    }
    return CFS_MIN(rig->launches->registry, 0);
}

int drill_rig_launches(struct drill_rig *rig, enum drill_setup setup)
{
    const struct drill_probe *probe = rig->probe;
    struct drill_launches *launches = rig->launches = cfs_alloc(sizeof *launches);
    launches->setup = setup;
    rig->undo = remove_launches;
    for (int at = 0; at < DRILL_SIDES; at++)
        launches->sides[at] = (struct drill_side){
            .agent = -1,
            .store = cfs_format("%s/store-%d", rig->scratch->path, probe->two_hosts ? at : 0),
            .work = cfs_format("%s/work-%d", rig->scratch->path, probe->one_folder ? 0 : at)};
    CFS_TRY(start_registry(rig));
    CFS_TRY(write_config(rig));
    for (int at = 0; at < DRILL_SIDES; at++) {
        cfs_autoclose int work = cfs_make_dir(AT_FDCWD, launches->sides[at].work);
        CFS_TRY(work);
        CFS_TRY(copy_agent(work));
        if (setup == DRILL_CONTAINERS)
            CFS_TRY(write_bundle(rig, &launches->sides[at]));
    }
    return 0;
}
