/* Fills in the profiles' variables and files for one sandbox. */
#include "carrelfs/common/upstreams.h"
#include "ecosystem/profiles/rules.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

/* What nearly every program honours. A profile adds what its tool needs besides. */
static const char *const GATEWAY_VARIABLES[] = {
    "http_proxy={proxy}",           "https_proxy={proxy}",
    "HTTP_PROXY={proxy}",           "HTTPS_PROXY={proxy}",
    "no_proxy={no_proxy}",          "NO_PROXY={no_proxy}",
    "SSL_CERT_FILE={ca_file}",      "CURL_CA_BUNDLE={ca_file}",
    "REQUESTS_CA_BUNDLE={ca_file}", "NODE_EXTRA_CA_CERTS={ca_file}",
    "GIT_SSL_CAINFO={ca_file}",
};

/* ---- Variables ---- */

/* A value that was given as a list has a line for each word. */
static void fill_variable(json_t *values, const char *setting, struct cfs_strings *out)
{
    if (!strchr(setting, '\n')) {
        cfs_placeholders_fill(values, setting, out);
        return;
    }
    int name = (int)strcspn(setting, "=");
    cfs_autofree char *value = cfs_placeholders_fill_lines(values, setting + name + 1, " ");
    if (value)
        cfs_strings_addf(out, "%.*s=%s", name, setting, value);
}

/* In either case, since some tools take both and two spellings would have no order. */
static bool has_name(const struct cfs_strings *variables, const char *setting)
{
    size_t length = strcspn(setting, "=") + 1;
    for (size_t i = 0; i < variables->count; i++)
        if (strncasecmp(variables->items[i], setting, length) == 0)
            return true;
    return false;
}

static bool names_a_proxy(const char *name)
{
    return fnmatch("*_proxy", name, FNM_CASEFOLD) == 0 ||
           fnmatch("*_noproxy", name, FNM_CASEFOLD) == 0;
}

/* Whether an inherited variable names a registry of a kind that the config names instead. */
static bool is_outranked(const struct cfs_profiles *profiles, const struct cfs_upstreams *upstreams,
                         const char *name, const char *value)
{
    if (!upstreams || (!strstr(value, "://") && strcmp(name, "GOPROXY") != 0))
        return false;
    for (size_t i = 0; i < profiles->count; i++) {
        const char *kind = cfs_profile_registry_kind(&profiles->items[i]);
        if (kind && cfs_strings_has(&upstreams->configured, kind) &&
            cfs_patterns_match(&profiles->items[i].inherit, name))
            return true;
    }
    return false;
}

static bool names_a_registry(const char *template)
{
    return strstr(template, "{registr") || strstr(template, "{extra") ||
           strstr(template, "{scope") || strstr(template, "{http_host}");
}

/* Appends to `ours` what must replace an inherited variable, and to `fallbacks` what must not: an
 * inherited variable that names a registry is what the operator wrote, and may say more. */
static void collect_variables(const struct cfs_profile *profile, json_t *values,
                              struct cfs_strings *ours, struct cfs_strings *fallbacks)
{
    for (size_t i = 0; i < profile->env.count; i++) {
        const char *template = profile->env.items[i];
        fill_variable(values, template, names_a_registry(template) ? fallbacks : ours);
    }
}

static void merge_variables(const struct cfs_profiles *profiles,
                            const struct cfs_upstreams *upstreams, bool gateway,
                            const struct cfs_strings *ours, const struct cfs_strings *fallbacks,
                            struct cfs_strings *variables)
{
    struct cfs_strings merged = {0};
    for (size_t i = 0; i < variables->count; i++) {
        const char *setting = variables->items[i];
        cfs_autofree char *name = cfs_memdup(setting, strcspn(setting, "="));
        if (!has_name(ours, setting) && !(gateway && names_a_proxy(name)) &&
            !is_outranked(profiles, upstreams, name, setting))
            cfs_strings_add(&merged, setting);
    }
    for (size_t i = 0; i < ours->count; i++)
        cfs_strings_add(&merged, ours->items[i]);
    /* From the last, which is the one that wins. */
    for (size_t i = fallbacks->count; i > 0; i--)
        if (!has_name(&merged, fallbacks->items[i - 1]))
            cfs_strings_add(&merged, fallbacks->items[i - 1]);
    cfs_strings_clear(variables);
    *variables = merged;
}

/* ---- Files ---- */

/* Opens the folder that holds `path`, making what is missing, and leaves `name` at the last part.
 * It follows no symlink, since an agent may own `dirfd`. */
static int open_parent(int dirfd, const char *path, const char **name)
{
    cfs_autoclose int parent = cfs_open_dir(dirfd, ".");
    CFS_TRY(parent);
    for (*name = path; strchr(*name, '/'); *name = strchr(*name, '/') + 1) {
        cfs_autofree char *given = cfs_memdup(*name, strcspn(*name, "/"));
        const char *folder = strcmp(given, "~") == 0 ? CFS_FILES_HOME
                             : given[0]              ? given
                                                     : CFS_FILES_ROOT;
        bool made = mkdirat(parent, folder, 0755) == 0;
        int fd = openat(parent, folder, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
        cfs_closep(&parent);
        parent = fd;
        if (fd < 0 || (made && fchmod(fd, 0755) < 0))
            return cfs_fail_errno("cannot make a folder for %s", path);
    }
    return cfs_steal_fd(&parent);
}

static int write_file(int dirfd, const char *path, const void *data, size_t size)
{
    const char *name;
    cfs_autoclose int parent = open_parent(dirfd, path, &name);
    CFS_TRY(parent);
    struct cfs_text temporary = cfs_random_name(".tmp-");
    cfs_autoclose int fd =
        openat(parent, temporary.text, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
    if (fd < 0)
        return cfs_fail_errno("cannot write %s", path);
    if (fchmod(fd, 0644) == 0 && cfs_write_all(fd, data, size) >= 0 &&
        renameat(parent, temporary.text, parent, name) == 0)
        return 0;
    int rc = cfs_fail_errno("cannot write %s", path);
    unlinkat(parent, temporary.text, 0);
    return rc;
}

static int write_profile_files(const struct cfs_profile *profile, json_t *values,
                               const struct cfs_tool_setup *setup, int dirfd)
{
    for (size_t i = 0; i < profile->files.count; i++) {
        const char *pair = profile->files.items[i];
        cfs_autofree char *key = cfs_memdup(pair, strcspn(pair, "="));
        cfs_autofree char *lines =
            cfs_placeholders_fill_lines(values, pair + strlen(key) + 1, "\n");
        cfs_autofree char *text = lines ? cfs_format("%s\n", lines) : NULL;
        cfs_autostrings struct cfs_strings paths = {0};
        cfs_placeholders_fill(values, key, &paths);
        bool wanted = setup->host_system || (key[0] == '/' ? setup->places_files : key[0] != '~');
        for (size_t j = 0; text && wanted && j < paths.count; j++)
            CFS_TRY(write_file(dirfd, paths.items[j], text, strlen(text)));
    }
    return 0;
}

static int write_profile_links(const struct cfs_profile *profile, json_t *values, int dirfd)
{
    cfs_autostrings struct cfs_strings links = {0};
    for (size_t i = 0; i < profile->links.count; i++)
        cfs_placeholders_fill(values, profile->links.items[i], &links);
    for (size_t i = 0; i < links.count; i++) {
        char *target = links.items[i];
        const char *path = strsep(&target, "="), *name;
        cfs_autoclose int parent = open_parent(dirfd, path, &name);
        CFS_TRY(parent);
        unlinkat(parent, name, 0);
        if (symlinkat(target, parent, name) < 0)
            return cfs_fail_errno("cannot make the link %s", path);
    }
    return 0;
}

static int write_authorities(const struct cfs_upstreams *upstreams,
                             const struct cfs_tool_setup *setup, int dirfd)
{
    cfs_autobuf struct cfs_buf pem = {0};
    cfs_autobuf struct cfs_buf store = {0};
    cfs_trust_files(setup->ca_pem, setup->tunnels, upstreams ? &upstreams->ca_files : NULL, &pem,
                    &store);
    CFS_TRY(write_file(dirfd, CFS_CA_FILE, pem.data, pem.size));
    return write_file(dirfd, CFS_TRUST_STORE_FILE, store.data, store.size);
}

int cfs_tools_set_up(const struct cfs_profiles *profiles, const struct cfs_upstreams *upstreams,
                     const struct cfs_tool_setup *setup, int dirfd, struct cfs_strings *variables)
{
    cfs_autostrings struct cfs_strings ours = {0};
    cfs_autostrings struct cfs_strings fallbacks = {0};
    if (setup->cache_at[0])
        cfs_strings_addf(&ours, "CARRELFS_CACHE=%s", setup->cache_at);
    const char *path = "/usr/local/bin:/usr/bin";
    for (size_t i = 0; i < variables->count; i++)
        if (cfs_has_prefix(variables->items[i], "PATH="))
            path = variables->items[i] + strlen("PATH=");
    json_auto_t *general = cfs_placeholders_general(upstreams, setup, path);
    for (size_t i = 0; i < CFS_COUNT(GATEWAY_VARIABLES); i++)
        cfs_placeholders_fill(general, GATEWAY_VARIABLES[i], &ours);
    if (dirfd != -1 && setup->ca_pem)
        CFS_TRY(write_authorities(upstreams, setup, dirfd));

    for (size_t i = 0; i < profiles->count; i++) {
        json_auto_t *values = cfs_placeholders_of(general, &profiles->items[i], upstreams, setup);
        collect_variables(&profiles->items[i], values, &ours, &fallbacks);
        if (dirfd == -1)
            continue;
        CFS_TRY(write_profile_files(&profiles->items[i], values, setup, dirfd));
        if (setup->host_system)
            CFS_TRY(write_profile_links(&profiles->items[i], values, dirfd));
    }
    for (size_t i = 0; upstreams && i < upstreams->variables.count; i++)
        cfs_strings_add(&fallbacks, upstreams->variables.items[i]);
    merge_variables(profiles, upstreams, setup->ca_pem, &ours, &fallbacks, variables);
    return 0;
}

void cfs_profiles_env(const struct cfs_profiles *profiles, const char *at, const char *files_at,
                      struct cfs_strings *out)
{
    cfs_tools_set_up(profiles, NULL, &(struct cfs_tool_setup){at, files_at}, -1, out);
}
