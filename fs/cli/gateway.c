/* carrelfs gateway */
#include "carrelfs/common/package-log.h"
#include "carrelfs/gateway/places.h"
#include "carrelfs/launch/export.h"
#include "carrelfs/launch/sandbox.h"
#include "cli/cli.h"

#include <ctype.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/signalfd.h>
#include <unistd.h>

#define SECRET_MIN 16
/* Where a sandbox is expected to forward a Unix socket from. */
#define FORWARDED "127.0.0.1:61080"

struct serving {
    struct cli *cli;
    char *secret;
    struct cfs_listener listener;
    struct cfs_upstreams *upstreams;
    struct cfs_package_log *log;
    struct cfs_text view_name;
    struct cfs_sandbox *view; /* of the base, which only the gateway sees; or NULL */
    struct cfs_gateway *gateway;
    struct cfs_export files;
};

/* It keeps the message of a failure that is on its way. */
static void serving_clear(struct serving *serving)
{
    cfs_autofree char *message = cfs_strdup(cfs_error());
    cfs_gateway_autop(&serving->gateway);
    cfs_export_remove(&serving->files);
    cfs_listener_close(&serving->listener);
    cfs_sandbox_autop(&serving->view);
    if (serving->view_name.text[0])
        (void)cfs_views_remove(serving->cli->store, serving->view_name.text);
    cfs_package_log_autop(&serving->log);
    cfs_upstreams_autop(&serving->upstreams);
    free(serving->secret);
    cfs_error_set("%s", message);
}

/* It goes unescaped into URLs, XML and Java's options. */
static int read_secret(const char *path, char **out)
{
    cfs_autobuf struct cfs_buf file = {0};
    CFS_TRY(cfs_read_file(AT_FDCWD, path, 4 * CFS_KIB, &file));
    cfs_buf_u8(&file, '\n');
    const char *text = (const char *)file.data;
    text += cfs_bom_size(text);
    text += strspn(text, " \t\r\n");
    size_t size = 0;
    while (isalnum((unsigned char)text[size]) || text[size] == '-' || text[size] == '_')
        size++;
    if (size < SECRET_MIN || text[size + strspn(text + size, " \t\r\n")])
        return cfs_fail(-EINVAL,
                        "%s must hold one word of at least %d letters, digits, '-' and '_': "
                        "`openssl rand -hex 16` makes one",
                        path, SECRET_MIN);
    *out = cfs_memdup(text, size);
    return 0;
}

static int mount_base(struct serving *serving)
{
    const struct cli *cli = serving->cli;
    if (!cfs_base_name_exists(cli->store, cli->store->base_name))
        return 0;
    serving->view_name = cfs_views_scratch_name();
    return cfs_sandbox_open(cli->store,
                            &(struct cfs_mount_options){.name = serving->view_name.text,
                                                        .view = cfs_view_options(&cli->config)},
                            &serving->view);
}

static int write_files(struct serving *serving)
{
    const struct cli *cli = serving->cli;
    const char *at = cli_value(cli, "at"), *address = cli_value(cli, "address");
    if (!address)
        address = serving->listener.is_file ? FORWARDED : serving->listener.name;
    cfs_autofree char *proxy = serving->secret
                                   ? cfs_format("http://carrelfs:%s@%s", serving->secret, address)
                                   : cfs_format("http://%s", address);
    cfs_autolaunch struct cfs_launch launch = {0};
    CFS_TRY(cfs_launch_build(&(struct cfs_launch_options){.system = CFS_SYSTEM_ELSEWHERE,
                                                          .config = &cli->config,
                                                          .upstreams = serving->upstreams,
                                                          .gateway = serving->gateway,
                                                          .proxy = proxy,
                                                          .cache_at = "",
                                                          .files_at = at ? at : serving->files.path,
                                                          .files_fd = serving->files.fd},
                             &launch));
    return cfs_export_variables(&launch);
}

static int start(struct serving *serving)
{
    const struct cli *cli = serving->cli;
    CFS_TRY(cfs_upstreams_load(&cli->config, cli->store->base_name, &serving->upstreams));
    cli_note_each("", &serving->upstreams->notes);
    CFS_TRY(cfs_package_log_open(cli->store, cli->args[0], cli->store->base_name, &serving->log));
    CFS_TRY(mount_base(serving));
    CFS_TRY(cfs_launch_gateway(
        (struct cfs_gateway_options){
            .store = cli->store,
            .config = &cli->config,
            .upstreams = serving->upstreams,
            .network = cli->config.network == CFS_NETWORK_HOST ? CFS_NETWORK_PACKAGES : 0,
            .secret = serving->secret,
            .view_dir = serving->view ? cfs_sandbox_dir(serving->view) : NULL,
            .log = serving->log},
        &serving->gateway));
    if (serving->files.path)
        CFS_TRY(write_files(serving));
    cfs_autosockets struct cfs_gateway_sockets sockets = {0};
    CFS_TRY(
        cfs_gateway_sockets_add(&sockets, CFS_LISTEN_PROXY, cfs_steal_fd(&serving->listener.fd)));
    return cfs_gateway_serve(serving->gateway, &sockets);
}

static int serve(struct serving *serving, int signals)
{
    if (serving->cli->json)
        cli_print_json(json_pack("{s:o}", "listening", cfs_json_bytes(serving->listener.name)));
    else
        printf("listening on %s\n", serving->listener.name);
    (void)fflush(stdout);
    struct pollfd watched[] = {{.fd = signals, .events = POLLIN},
                               {.fd = cfs_gateway_fd(serving->gateway), .events = POLLIN}};
    while (!watched[0].revents && !cfs_gateway_error(serving->gateway))
        if (poll(watched, CFS_COUNT(watched), -1) > 0 && watched[1].revents)
            cfs_gateway_step(serving->gateway);
    cfs_gateway_stop(serving->gateway);
    cfs_autofree char *summary = cfs_gateway_summary(serving->gateway, false);
    if (summary)
        cli_note("%s", summary);
    return cfs_gateway_error(serving->gateway) ? CLI_FAILED : CLI_DONE;
}

static int check_usage(const struct cli *cli)
{
    const char *at = cli_value(cli, "at"), *address = cli_value(cli, "address");
    struct cfs_url parsed;
    CFS_TRY(cli_argument(cfs_principal_check(cli->args[0])));
    if (!cli_value(cli, "listen"))
        return cli_usage("gateway needs --listen PATH or --listen HOST:PORT");
    if (at && at[0] != '/')
        return cli_usage("--at takes an absolute path");
    const char *seen_at = at ? at : cli_value(cli, "files");
    if (seen_at && strpbrk(seen_at, "\r\n\"'"))
        return cli_usage("the tools' settings cannot name a path with a line break or a quote");
    if (address && (cfs_url_parse_authority(address, &parsed) < 0 || !parsed.port))
        return cli_usage("--address takes HOST:PORT, not %s", address);
    return CLI_DONE;
}

static int run(struct cli *cli)
{
    CFS_TRY(check_usage(cli));
    CFS_TRY(cli_open_store(cli));
    CFS_TRY(cli_apply_settings(cli));
    sigset_t ending;
    sigemptyset(&ending);
    sigaddset(&ending, SIGTERM);
    sigaddset(&ending, SIGINT);
    sigaddset(&ending, SIGHUP);
    sigprocmask(SIG_BLOCK, &ending, NULL);
    cfs_autoclose int signals = signalfd(-1, &ending, SFD_CLOEXEC);
    if (signals < 0)
        return cfs_fail_errno("cannot watch for signals");

    __attribute__((cleanup(serving_clear))) struct serving serving = {cli, .listener.fd = -1};
    const char *secret_file = cli_value(cli, "secret-file"), *dir = cli_value(cli, "files");
    /* The folder comes before the socket, which may lie in it. */
    if (secret_file)
        CFS_TRY(read_secret(secret_file, &serving.secret));
    if (dir)
        CFS_TRY(cfs_export_open(dir, secret_file, &serving.files));
    CFS_TRY(cfs_listener_open(cli_value(cli, "listen"), !secret_file, &serving.listener));
    if (serving.listener.is_wildcard && dir && !cli_value(cli, "address"))
        return cli_usage("say with --address HOST:PORT where the sandbox reaches %s",
                         serving.listener.name);
    CFS_TRY(start(&serving));
    return serve(&serving, signals);
}

static const struct cli_option OPTIONS[] = {
    {"listen", 0, "PATH|HOST:PORT", "a Unix socket to make, or a TCP port; 0 is any free one"},
    {"secret-file", 0, "FILE", "the proxy's password, which is needed off the loopback"},
    {"files", 0, "DIR", "write the CA, the tools' settings and the variables there"},
    {"at", 0, "PATH", "where the sandbox sees DIR"},
    {"address", 0, "HOST:PORT", "where the sandbox reaches the gateway"},
    CLI_BASE_NAME_OPTION,
    {0},
};

CLI_COMMAND(gateway, .name = "gateway", .usage = "PRINCIPAL --listen PATH|HOST:PORT [--files DIR]",
            .summary = "Be the HTTP proxy of one sandbox that carrelfs did not start",
            .details = "Whoever can connect is that principal. It prints a line when it is ready, "
                       "and removes its socket and files on SIGTERM.",
            .group = CLI_GROUP_VIEWS, .options = OPTIONS, .settings = CFS_IN_GATEWAY_FLAGS,
            .min_args = 1, .max_args = 1, .run = run)
