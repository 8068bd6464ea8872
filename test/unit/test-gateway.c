/* What each of a gateway's processes can reach, which redirects the fetcher follows, and that the
 * gateway's answers do not depend on other agents. */
#include "scene.h"

#include "drill/network.h"
#include "gateway/fetcher/fetcher.h"
#include "gateway/front/front.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

/* ---- Confinement ----
 * Each attempt is made in a process of its own. Without confinement it must work, or a refusal
 * would show nothing. */

static struct cfs_store *store;
static char *store_key, *credential_file, *parent_memory;
static struct sockaddr_un unix_address = {.sun_family = AF_UNIX};
static int record_dir, spare_socket;
static uint16_t port;
static pid_t test_pid;

static void set_scene(void)
{
    test_pid = getpid();
    store = scene_store(test_folder());
    cfs_view_free(scene_view(store, "other", NULL));
    cfs_autostrings struct cfs_strings keys = {0};
    ck_ok(cfs_list_dir(store->fd, "keys", &keys));
    for (size_t i = 0; i < keys.count && !store_key; i++)
        if (cfs_has_prefix(keys.items[i], "store-"))
            store_key = cfs_format("keys/%s", keys.items[i]);

    const char *home = test_folder();
    credential_file = cfs_format("%s/npmrc", home);
    ck_ok(cfs_replace_file(AT_FDCWD, credential_file, "token", 5));
    parent_memory = cfs_format("/proc/%d/environ", (int)test_pid);
    record_dir = cfs_open_dir(AT_FDCWD, test_folder());

    int number = drill_listen(socket(AF_INET, SOCK_STREAM, 0));
    ck_ok(number);
    port = (uint16_t)number;
    (void)snprintf(unix_address.sun_path, sizeof unix_address.sun_path, "%s/socket", home);
    ck_ok(bind(socket(AF_UNIX, SOCK_DGRAM, 0), (struct sockaddr *)&unix_address,
               sizeof unix_address));
}

static int send_from_a_pair(void)
{
    int ends[2];
    CFS_TRY(socketpair(AF_UNIX, SOCK_DGRAM, 0, ends));
    return (int)sendto(ends[0], "x", 1, 0, (struct sockaddr *)&unix_address, sizeof unix_address);
}

static int start_a_process(void)
{
    pid_t pid = fork();
    if (pid == 0)
        _exit(0);
    return pid;
}

#define ATTEMPT(name, call)                                                                        \
    static int name(void)                                                                          \
    {                                                                                              \
        return (call);                                                                             \
    }
ATTEMPT(connect_by_tcp, drill_connect(socket(AF_INET, SOCK_STREAM, 0), port))
ATTEMPT(connect_a_socket_that_it_holds, drill_connect(spare_socket, port))
ATTEMPT(make_a_udp_socket, socket(AF_INET, SOCK_DGRAM, 0))
ATTEMPT(make_a_unix_socket, socket(AF_UNIX, SOCK_STREAM, 0))
ATTEMPT(read_a_credential, open(credential_file, O_RDONLY))
ATTEMPT(read_the_supervisor, open(parent_memory, O_RDONLY))
ATTEMPT(signal_the_supervisor, kill(test_pid, 0))
ATTEMPT(read_the_store_key, openat(store->fd, store_key, O_RDONLY))
ATTEMPT(read_another_view, openat(store->fd, "views/other/state/journal.0", O_RDONLY))
ATTEMPT(list_the_views, openat(store->fd, "views", O_RDONLY))
ATTEMPT(write_in_the_store, openat(store->fd, "tmp/x", O_WRONLY | O_CREAT, 0600))
ATTEMPT(record_a_copy, openat(record_dir, "x", O_WRONLY | O_CREAT, 0600))
ATTEMPT(record_a_symlink, symlinkat("x", record_dir, "link"))

static int stay_free(void)
{
    return 0;
}

static int confine_fetcher(void)
{
    return fetcher_confine(record_dir);
}

static bool works(int (*confine)(void), int (*attempt)(void))
{
    pid_t pid = fork();
    ck_ok(pid);
    if (pid == 0) {
        spare_socket = socket(AF_INET, SOCK_STREAM, 0);
        _exit(confine() < 0 ? 2 : attempt() < 0);
    }
    int status = 0;
    ck_ok(waitpid(pid, &status, 0));
    ck_assert(WIFEXITED(status) && WEXITSTATUS(status) < 2);
    return WEXITSTATUS(status) == 0;
}

START_TEST(the_front_reaches_nothing_and_the_fetcher_only_the_network)
{
#define ROW(attempt, fetcher_may)                                                                  \
    {                                                                                              \
#attempt, attempt, fetcher_may                                                             \
    }
    static const struct {
        const char *name;
        int (*attempt)(void);
        bool fetcher_may;
    } ROWS[] = {
        ROW(connect_by_tcp, true),       ROW(connect_a_socket_that_it_holds, true),
        ROW(make_a_udp_socket, true),    ROW(make_a_unix_socket, false),
        ROW(send_from_a_pair, false),    ROW(read_a_credential, false),
        ROW(read_the_supervisor, false), ROW(signal_the_supervisor, false),
        ROW(start_a_process, false),     ROW(read_the_store_key, false),
        ROW(read_another_view, false),   ROW(list_the_views, false),
        ROW(write_in_the_store, false),  ROW(record_a_copy, true),
        ROW(record_a_symlink, false),
    };
    set_scene();
    for (size_t i = 0; i < CFS_COUNT(ROWS); i++) {
        ck_assert_msg(!works(front_confine, ROWS[i].attempt), "the front can %s", ROWS[i].name);
        ck_assert_msg(works(confine_fetcher, ROWS[i].attempt) == ROWS[i].fetcher_may,
                      "the fetcher: %s", ROWS[i].name);
        ck_assert_msg(works(stay_free, ROWS[i].attempt), "no one can %s", ROWS[i].name);
    }
}
END_TEST

/* ---- Redirects ---- These only parse addresses. Nothing is looked up or connected to. */

static int pin(const char *host)
{
    cfs_autofree char *url = cfs_format("https://%s/file", host);
    struct fetcher_place place;
    ck_ok(fetcher_place_of(url, &place));
    cfs_autofree char *line = NULL;
    return fetcher_pin_public(&place, &line);
}

START_TEST(only_public_addresses_pass)
{
    static const char *const REFUSED[] = {
        "127.0.0.1",        "127.255.0.9",    "0.0.0.0",     "10.1.2.3",
        "172.16.0.1",       "172.31.255.255", "192.168.1.1", "169.254.0.1",
        "169.254.255.255",  "100.64.0.1",     "224.0.0.1",   "255.255.255.255",
        "0x7f.1",           "167772161",      "[::1]",       "[::]",
        "[fe80::1]",        "[fd00::1]",      "[ff02::1]",   "[::ffff:10.0.0.1]",
        "[64:ff9b::a00:1]", "[2002:a00:1::]", "localhost",   "a.LOCALHOST."};
    static const char *const PUBLIC[] = {"192.0.2.1",   "172.15.255.255", "172.32.0.0",
                                         "100.128.0.0", "[2001:db8::1]",  "[::ffff:192.0.2.1]"};
    for (size_t i = 0; i < CFS_COUNT(REFUSED); i++)
        ck_assert_msg(pin(REFUSED[i]) == -EPERM, "%s passed", REFUSED[i]);
    for (size_t i = 0; i < CFS_COUNT(PUBLIC); i++)
        ck_assert_msg(pin(PUBLIC[i]) == 0, "%s did not pass", PUBLIC[i]);
}
END_TEST

static bool follows(const char *from_url, const char *to_url)
{
    char named[] = "https://registry.test/npm/";
    struct cfs_upstream registry = {.fetch_url = named};
    struct gateway_settings settings = {.upstreams = {.items = &registry, .count = 1}};
    struct fetcher_place from, to;
    ck_ok(fetcher_place_of(from_url, &from));
    return fetcher_place_of(to_url, &to) == 0 && fetcher_may_redirect(&settings, &from, &to);
}

START_TEST(only_a_registry_may_redirect_and_never_out_of_tls)
{
    ck_assert(follows("https://registry.test/npm/a", "https://cdn.test/a?signature=1"));
    ck_assert(follows("https://registry.test/npm/A/", "https://registry.test/npm/a/"));
    ck_assert(!follows("https://cdn.test/a", "https://registry.test/npm/a"));
    ck_assert(!follows("https://registry.test/npm/a", "http://cdn.test/a"));
    ck_assert(!follows("https://registry.test/npm/a", "https://registry.test/npm/a/"));
    ck_assert(!follows("https://registry.test/npm/a", "ftp://cdn.test/a"));
}
END_TEST

/* ---- Non-interference ---- */

#define REQUESTS 60
#define NAMES 4
enum { OTHER = DRILL_FROM, B = DRILL_TO };

static int ask_at_random(struct drill_network *network, int side, struct dice *dice,
                         struct cfs_buf *answer)
{
    static const char *const METHODS[] = {"GET", "GET", "GET", "GET", "HEAD", "PUT", "MKCOL"};
    static const char *const PATHS[] = {"/package-%1$u", "/package-%1$u/-/package-%1$u-1.0.0.tgz",
                                        "/note-%1$u", "/box/%1$u", "/box/"};
    const char *method = METHODS[roll(dice, CFS_COUNT(METHODS))];
    const char *form = PATHS[roll(dice, CFS_COUNT(PATHS))];
    cfs_autofree char *path = cfs_format(form, roll(dice, NAMES));
    return drill_network_ask(network, side, method, path, answer);
}

/* The Date header is the gateway's own clock, which the agent has too. */
static void blank_dates(struct cfs_buf *seen)
{
    for (char *at = (char *)seen->data; (at = strstr(at, "\r\nDate: "));)
        for (at += 2; *at != '\r'; at++)
            *at = '-';
}

/* The other agent also leaves copies in its own view, under the names that B asks for. */
static void plant_copy(const struct drill_network *network, const char *view, unsigned name)
{
    cfs_autofree char *folder = cfs_format("%s/registry/npm/http,127.0.0.1:%u/3/package-%u/-", view,
                                           drill_network_port(network), name);
    cfs_autofree char *path = cfs_format("%s/package-%u-1.0.0.tgz", folder, name);
    ck_ok(cfs_make_path(folder, 0700));
    ck_ok(cfs_replace_file(AT_FDCWD, path, "planted", 7));
}

/* Every byte that B is answered. The caller frees it. */
static char *answers_to_b(const char *const views[DRILL_SIDES], unsigned seed, bool crowded)
{
    struct cfs_config config;
    cfs_config_defaults(&config);
    cfs_auto(drill_network) network = NULL;
    ck_ok(drill_network_new(views ? &config : NULL, views, &network));
    struct dice dice = {(uint64_t)seed << 32};
    struct dice noise = {~dice.state};
    if (crowded && views)
        plant_copy(network, views[OTHER], seed % NAMES);
    struct cfs_buf seen = {0};
    cfs_autobuf struct cfs_buf unread = {0};
    for (unsigned i = 0; i < REQUESTS; i++) {
        if (crowded)
            ck_ok(ask_at_random(network, OTHER, &noise, &unread));
        ck_ok(ask_at_random(network, B, &dice, &seen));
    }
    blank_dates(&seen);
    ck_assert_ptr_nonnull(strstr((char *)seen.data, "HTTP/1.1 200"));
    return (char *)seen.data;
}

START_TEST(a_gateway_answers_the_same_alone_and_among_others)
{
    if (!scene_can_mount(TEST_NAME))
        return;
    cfs_auto(cfs_store) own = scene_store(test_folder());
    struct cfs_view_options options = scene_options();
    struct scene_mount mounts[] = {
        [OTHER] = scene_mount(own, "a", &options), [B] = scene_mount(own, "b", &options)};
    const char *const views[] = {mounts[0].dir, mounts[1].dir};
    for (unsigned seed = 1; seed <= scene_rounds(10, 3); seed++) {
        cfs_autofree char *alone = answers_to_b(views, seed, false);
        cfs_autofree char *crowded = answers_to_b(views, seed, true);
        ck_assert_msg(strcmp(alone, crowded) == 0, "seed %u: B's answers differ", seed);
    }
    scene_unmount(mounts[0]);
    scene_unmount(mounts[1]);
}
END_TEST

START_TEST(the_comparison_catches_the_host_network)
{
    cfs_autofree char *alone = answers_to_b(NULL, 1, false);
    cfs_autofree char *again = answers_to_b(NULL, 1, false);
    cfs_autofree char *crowded = answers_to_b(NULL, 1, true);
    ck_assert(strcmp(alone, again) == 0);
    ck_assert(strcmp(alone, crowded) != 0);
}
END_TEST

TEST_MAIN("gateway", the_front_reaches_nothing_and_the_fetcher_only_the_network,
          only_public_addresses_pass, only_a_registry_may_redirect_and_never_out_of_tls,
          a_gateway_answers_the_same_alone_and_among_others,
          the_comparison_catches_the_host_network)
