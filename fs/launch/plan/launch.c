/* Works out what one sandbox gets. */
#include "carrelfs/ecosystem/profile.h"
#include "launch/plan/internal.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static bool is_dated(const struct cfs_config *config)
{
    return config->as_of || config->min_age;
}

int cfs_launch_gateway(struct cfs_gateway_options options, struct cfs_gateway **out)
{
    const struct cfs_config *config = options.config;
    if (!options.network)
        options.network = config->network;
    if (options.network != CFS_NETWORK_PACKAGES && options.network != CFS_NETWORK_NONE)
        return is_dated(config) ? cfs_fail(-EINVAL, "as_of and min_age need a gateway, and the "
                                                    "host's network has none: use packages")
                                : 0;
    if (!options.allow_hosts && options.network == CFS_NETWORK_PACKAGES)
        options.allow_hosts = &config->allow_hosts;
    if (!options.allow_sources)
        options.allow_sources = &config->allow_sources;
    return cfs_gateway_new(&options, out);
}

/* ---- Variables ---- */

void cfs_launch_set(struct cfs_launch *launch, const char *setting)
{
    size_t length = strcspn(setting, "=") + 1;
    for (size_t i = 0; i < launch->variables.count; i++) {
        char **item = &launch->variables.items[i];
        if (strncmp(*item, setting, length) == 0) {
            free(*item);
            *item = cfs_strdup(setting);
            return;
        }
    }
    cfs_strings_add(&launch->variables, setting);
}

void cfs_launch_set_all(struct cfs_launch *launch, const struct cfs_strings *settings)
{
    for (size_t i = 0; i < settings->count; i++)
        cfs_launch_set(launch, settings->items[i]);
}

/* It must fit JSON and a line of an env file. A path, such as npm's cafile, is this host's. */
static bool can_travel(const char *setting, enum cfs_system system)
{
    const char *value = strchr(setting, '=') + 1;
    json_auto_t *as_json = json_string(setting);
    return as_json && value[0] && !strpbrk(value, "\r\n") &&
           (system == CFS_SYSTEM_HERE || value[0] != '/');
}

static void inherit(const struct cfs_launch_options *options, const struct cfs_profiles *profiles,
                    struct cfs_launch *launch)
{
    if (options->system == CFS_SYSTEM_OPERATOR) {
        cfs_launch_set_all(launch, options->inherited);
        return;
    }
    cfs_autostrings struct cfs_strings settings = {0};
    cfs_profiles_inherit(profiles, &settings, &launch->withheld);
    if (options->system == CFS_SYSTEM_HOST) {
        launch_inherit(launch, &settings);
        cfs_profiles_show_installed(profiles, options->uid, options->gid, &launch->variables,
                                    &launch->read_only);
    } else {
        for (size_t i = 0; i < settings.count; i++)
            if (can_travel(settings.items[i], options->system))
                cfs_launch_set(launch, settings.items[i]);
    }
    /* The proxies and certificates that were withheld are the fetcher's to use. */
    if (options->gateway)
        cfs_strings_clear(&launch->withheld);
}

static int point_tools(const struct cfs_launch_options *options,
                       const struct cfs_profiles *profiles, struct cfs_launch *launch)
{
    struct cfs_tool_setup setup = {
        .cache_at = options->cache_at ? options->cache_at : CFS_SANDBOX_CACHE,
        .files_at = options->files_at ? options->files_at : CFS_SANDBOX_FILES,
        .host_system = options->system == CFS_SYSTEM_HOST,
        .places_files = options->system == CFS_SYSTEM_IMAGE,
        .linked = options->linked};
    if (options->gateway)
        cfs_gateway_fill_setup(options->gateway, &setup);
    if (options->proxy)
        setup.proxy = options->proxy;
    cfs_autostrings struct cfs_strings variables = launch->variables;
    launch->variables = (struct cfs_strings){0};
    CFS_TRY(cfs_tools_set_up(profiles, options->upstreams, &setup, launch->files_fd, &variables));
    cfs_launch_set_all(launch, &variables);
    return 0;
}

/* ---- The whole ---- */

static int add_keys(const struct cfs_store *store, const struct cfs_launch *launch)
{
    cfs_autokeyring struct cfs_keyring ring = {0};
    CFS_TRY(cfs_store_keyring(store, &ring));
    cfs_autobuf struct cfs_buf text = {0};
    for (size_t i = 0; i < ring.count; i++) {
        cfs_autofree char *pem = cfs_pubkey_pem(&ring.keys[i]);
        cfs_buf_printf(&text, "%s", pem);
    }
    return cfs_launch_write(launch->files_fd, CFS_SANDBOX_KEYS, text.data, text.size);
}

int cfs_launch_build(const struct cfs_launch_options *options, struct cfs_launch *launch)
{
    static const char *const MASKED[] = {"/proc/locks", "/proc/keys", "/proc/key-users"};
    launch->files_fd = options->files_fd;
    launch->gateway = options->gateway;
    for (size_t i = 0; i < CFS_COUNT(MASKED); i++)
        if (access(MASKED[i], F_OK) == 0)
            cfs_strings_add(&launch->masked, MASKED[i]);
    /* The base, a prefetch and a run with another date may have left later versions in the view. */
    if (is_dated(options->config))
        launch->cache_folder =
            cfs_format("dated-%jd-%jd", (intmax_t)(options->config->as_of / CFS_SECOND),
                       (intmax_t)(options->config->min_age / CFS_SECOND));

    cfs_auto(cfs_profiles) loaded = NULL;
    if (!options->profiles)
        CFS_TRY(cfs_profiles_load(options->config, &loaded));
    const struct cfs_profiles *profiles = loaded ? loaded : options->profiles;
    inherit(options, profiles, launch);
    CFS_TRY(point_tools(options, profiles, launch));
    if (options->store)
        CFS_TRY(add_keys(options->store, launch));
    if (options->system != CFS_SYSTEM_HOST && options->system != CFS_SYSTEM_OPERATOR)
        return 0;
    CFS_TRY(launch_add_accounts(launch, options->uid, options->gid));
    if (!options->gateway)
        return 0;
    CFS_TRY(launch_add_network(launch));
    return launch_hide_logins(launch);
}

void cfs_launch_clear(struct cfs_launch *launch)
{
    cfs_strings_clear(&launch->read_only);
    cfs_strings_clear(&launch->writable);
    cfs_strings_clear(&launch->masked);
    cfs_strings_clear(&launch->variables);
    cfs_strings_clear(&launch->withheld);
    free(launch->cache_folder);
    *launch = (struct cfs_launch){0};
}
