/* Fills in the profiles' variables and files for one sandbox. docs/profiles.md lists the
 * placeholders. A word or line is left out if one of its placeholders has no value. */
#include "carrelfs/upstreams.h"
#include "operator/profile/rules.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

#define CA_FILE "gateway-ca.pem"
#define TRUST_STORE_FILE "gateway-ca.jks"
#define LOOPBACK "localhost,127.0.0.1,::1"

/* What nearly every program honours. A profile adds what its tool needs besides. */
static const char *const GATEWAY_VARIABLES[] = {
    "http_proxy={proxy}",           "https_proxy={proxy}",
    "HTTP_PROXY={proxy}",           "HTTPS_PROXY={proxy}",
    "no_proxy={no_proxy}",          "NO_PROXY={no_proxy}",
    "SSL_CERT_FILE={ca_file}",      "CURL_CA_BUNDLE={ca_file}",
    "REQUESTS_CA_BUNDLE={ca_file}", "NODE_EXTRA_CA_CERTS={ca_file}",
    "GIT_SSL_CAINFO={ca_file}",
};

/* ---- Placeholders ---- `values` maps each name to a list. An entry of a list is an object of the
 * names that go together, such as a scope and its URL. */

static json_t *values_named(json_t *values, const char *name)
{
    if (!json_object_get(values, name))
        json_object_set_new(values, name, json_array());
    return json_object_get(values, name);
}

/* A NULL `value` only makes the name known. */
static void add_value(json_t *values, const char *name, const char *value)
{
    json_t *list = values_named(values, name);
    if (value)
        json_array_append_new(list, json_string_nocheck(value));
}

static void add_gateway_values(json_t *values, const struct cfs_pointing *pointing)
{
    const char *proxy = pointing->proxy, *host = proxy ? proxy + strlen("http://") : "";
    cfs_autofree char *name = cfs_memdup(host, strcspn(host, ":"));
    cfs_autofree char *ca_file = cfs_format("%s/" CA_FILE, pointing->files_at);
    cfs_autofree char *store = cfs_format("%s/" TRUST_STORE_FILE, pointing->files_at);
    add_value(values, "proxy", proxy);
    add_value(values, "proxy_host", proxy ? name : NULL);
    add_value(values, "proxy_port", proxy ? strrchr(proxy, ':') + 1 : NULL);
    add_value(values, "no_proxy", proxy ? LOOPBACK : NULL);
    add_value(values, "ca_file", proxy ? ca_file : NULL);
    add_value(values, "java_trust_store", proxy ? store : NULL);
}

static bool has_value(json_t *values, const char *name, const char *value)
{
    size_t i;
    json_t *item;
    json_array_foreach (json_object_get(values, name), i, item)
        if (strcmp(json_string_value(item), value) == 0)
            return true;
    return false;
}

static void add_scope(json_t *values, const struct cfs_upstream *upstream)
{
    if (has_value(values, "scope", upstream->scope))
        return;
    cfs_autofree char *upper = cfs_variable_for("", upstream->scope, "");
    add_value(values, "scope", upstream->scope);
    add_value(values, "SCOPE", upper);
    add_value(values, "scope_url", upstream->url);
}

static void add_registry(json_t *values, const struct cfs_upstream *upstream)
{
    if (upstream->scope) {
        add_scope(values, upstream);
    } else if (upstream->extra && !has_value(values, "extra", upstream->url)) {
        cfs_autofree char *number =
            cfs_format("%zu", json_array_size(json_object_get(values, "extra")) + 1);
        add_value(values, "extra", upstream->url);
        add_value(values, "extra_number", number);
    } else if (!upstream->extra && !json_array_size(json_object_get(values, "registry"))) {
        cfs_autofree char *bare = cfs_memdup(upstream->url, strlen(upstream->url) - 1);
        add_value(values, "registry", upstream->url);
        add_value(values, "registry_no_slash", bare);
    }
    const char *host = upstream->url + strlen("http://");
    cfs_autofree char *name = cfs_memdup(host, strcspn(host, ":/"));
    if (cfs_has_prefix(upstream->url, "http://") && !has_value(values, "http_host", name))
        add_value(values, "http_host", name);
}

/* A tool gets the registries of its own settings, and the config's. Behind a gateway it also gets
 * those of other tools of its kind, since the gateway may not reach its default. */
static void add_registry_values(json_t *values, const struct cfs_profile *profile,
                                const struct cfs_upstreams *upstreams, bool gateway)
{
    static const char *const NAMES[] = {
        "registry", "registry_no_slash", "registries", "extra",      "extra_number", "scope",
        "SCOPE",    "scope_url",         "http_host",  "apt_source",
    };
    for (size_t i = 0; i < CFS_COUNT(NAMES); i++)
        add_value(values, NAMES[i], NULL);
    const char *kind = cfs_profile_registry_kind(profile);
    cfs_autobuf struct cfs_buf all = {0};
    for (int others = 0; upstreams && kind && others <= gateway; others++) {
        for (size_t i = 0; i < upstreams->count; i++) {
            const struct cfs_upstream *item = &upstreams->items[i];
            bool own = !item->tool || strcmp(item->tool, profile->name) == 0;
            if (strcmp(item->kind, kind) != 0 || item->role || item->is_default || own == others ||
                (others && item->extra))
                continue;
            add_registry(values, item);
            cfs_buf_printf(&all, "%s%.*s", all.size ? "," : "", (int)strlen(item->url) - 1,
                           item->url);
        }
    }
    add_value(values, "registries", (char *)all.data);
}

static json_t *values_for(const struct cfs_profile *profile, const struct cfs_upstreams *upstreams,
                          const struct cfs_pointing *pointing)
{
    json_t *values = json_object();
    cfs_autofree char *cache = cfs_format("%s/%s", pointing->cache_at, profile->folder);
    add_value(values, "cache", cache);
    add_value(values, "files", pointing->files_at);
    add_value(values, "host_system", pointing->host_system ? "" : NULL);
    add_gateway_values(values, pointing);
    add_registry_values(values, profile, upstreams, pointing->proxy);
    for (size_t i = 0; upstreams && pointing->host_system && i < upstreams->apt_sources.count; i++)
        add_value(values, "apt_source", upstreams->apt_sources.items[i]);
    return values;
}

/* Fills `text` with the `nth` value of each placeholder that has several. "{?name}" stands for
 * nothing, but needs a value too. False if a placeholder has none, or if `nth` is past them all. */
static bool fill_nth(json_t *values, const char *text, size_t nth, struct cfs_buf *out)
{
    bool repeats = nth == 0;
    while (*text) {
        const char *name = text + 1 + (text[1] == '?');
        size_t length = *text == '{' ? strcspn(name, "}") : 0;
        json_t *list = length && name[length] ? json_object_getn(values, name, length) : NULL;
        if (!list) {
            cfs_buf_add(out, text++, 1);
            continue;
        }
        size_t count = json_array_size(list);
        bool shown = text[1] != '?';
        if (count == 0 || (shown && count > 1 && nth >= count))
            return false;
        repeats |= shown && count > 1;
        if (shown)
            cfs_buf_printf(out, "%s", json_string_value(json_array_get(list, count > 1 ? nth : 0)));
        text = name + length + 1;
    }
    return repeats;
}

static void fill(json_t *values, const char *text, struct cfs_strings *out)
{
    for (size_t nth = 0;; nth++) {
        cfs_autobuf struct cfs_buf filled = {0};
        if (!fill_nth(values, text, nth, &filled))
            return;
        cfs_strings_add(out, filled.size ? (char *)filled.data : "");
    }
}

/* Fills each line of `lines`, and joins what is left with `between`. NULL if nothing is. */
static char *fill_lines(json_t *values, const char *lines, const char *between)
{
    cfs_autofree char *copy = cfs_strdup(lines);
    cfs_autostrings struct cfs_strings filled = {0};
    for (char *rest = copy, *line; (line = strsep(&rest, "\n")) && rest;)
        fill(values, line, &filled);
    struct cfs_buf out = {0};
    for (size_t i = 0; i < filled.count; i++)
        cfs_buf_printf(&out, "%s%s", i ? between : "", filled.items[i]);
    return filled.count && !out.data ? cfs_strdup("") : (char *)out.data;
}

/* ---- Variables ---- */

/* A value that was given as a list has a line for each word. */
static void fill_variable(json_t *values, const char *setting, struct cfs_strings *out)
{
    if (!strchr(setting, '\n')) {
        fill(values, setting, out);
        return;
    }
    int name = (int)strcspn(setting, "=");
    cfs_autofree char *value = fill_lines(values, setting + name + 1, " ");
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
            cfs_patterns_match(&profiles->items[i].rules->inherit, name))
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
    for (size_t i = 0; i < profile->rules->env.count; i++) {
        const char *template = profile->rules->env.items[i];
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

static int write_file_in(int dirfd, const char *name, const void *data, size_t size)
{
    struct cfs_text temporary = cfs_random_name(".tmp-");
    cfs_autoclose int fd =
        openat(dirfd, temporary.text, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
    if (fd < 0)
        return cfs_fail_errno("cannot write %s", name);
    if (fchmod(fd, 0644) == 0 && cfs_write_all(fd, data, size) >= 0 &&
        renameat(dirfd, temporary.text, dirfd, name) == 0)
        return 0;
    int rc = cfs_fail_errno("cannot write %s", name);
    unlinkat(dirfd, temporary.text, 0);
    return rc;
}

/* Makes the folders in `path`. It follows no symlink, since an agent may own `dirfd`. */
static int write_file(int dirfd, const char *path, const void *data, size_t size)
{
    cfs_autofree char *copy = cfs_strdup(path);
    cfs_autoclose int inner = -1;
    char *rest = copy;
    while (strchr(rest, '/')) {
        const char *folder = strsep(&rest, "/");
        bool made = mkdirat(dirfd, folder, 0755) == 0;
        int fd = openat(dirfd, folder, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
        cfs_closep(&inner);
        dirfd = inner = fd;
        if (fd < 0 || (made && fchmod(fd, 0755) < 0))
            return cfs_fail_errno("cannot make a folder for %s", path);
    }
    return write_file_in(dirfd, rest, data, size);
}

static int write_profile_files(const struct cfs_profile *profile, json_t *values, int dirfd)
{
    for (size_t i = 0; i < profile->rules->files.count; i++) {
        const char *pair = profile->rules->files.items[i];
        cfs_autofree char *key = cfs_memdup(pair, strcspn(pair, "="));
        cfs_autofree char *lines = fill_lines(values, pair + strlen(key) + 1, "\n");
        cfs_autobuf struct cfs_buf filled = {0};
        if (!lines || !fill_nth(values, key, 0, &filled))
            continue;
        const char *name = (char *)filled.data;
        cfs_autofree char *path =
            name[0] == '~' ? cfs_format(CFS_FILES_HOME "%s", name + 1) : cfs_strdup(name);
        cfs_autofree char *text = cfs_format("%s\n", lines);
        CFS_TRY(write_file(dirfd, path, text, strlen(text)));
    }
    return 0;
}

static int write_authorities(const struct cfs_upstreams *upstreams,
                             const struct cfs_pointing *pointing, int dirfd)
{
    cfs_autobuf struct cfs_buf pem = {0};
    cfs_autobuf struct cfs_buf store = {0};
    cfs_trust_files(pointing->ca_pem, pointing->tunnels, upstreams ? &upstreams->ca_files : NULL,
                    &pem, &store);
    CFS_TRY(write_file(dirfd, CA_FILE, pem.data, pem.size));
    return write_file(dirfd, TRUST_STORE_FILE, store.data, store.size);
}

int cfs_tools_point(const struct cfs_profiles *profiles, const struct cfs_upstreams *upstreams,
                    const struct cfs_pointing *pointing, int dirfd, struct cfs_strings *variables)
{
    cfs_autostrings struct cfs_strings ours = {0};
    cfs_autostrings struct cfs_strings fallbacks = {0};
    cfs_strings_addf(&ours, "CARRELFS_CACHE=%s", pointing->cache_at);
    json_auto_t *general = json_object();
    add_gateway_values(general, pointing);
    for (size_t i = 0; i < CFS_COUNT(GATEWAY_VARIABLES); i++)
        fill(general, GATEWAY_VARIABLES[i], &ours);
    if (dirfd != -1 && pointing->proxy)
        CFS_TRY(write_authorities(upstreams, pointing, dirfd));

    for (size_t i = 0; i < profiles->count; i++) {
        json_auto_t *values = values_for(&profiles->items[i], upstreams, pointing);
        collect_variables(&profiles->items[i], values, &ours, &fallbacks);
        if (dirfd != -1)
            CFS_TRY(write_profile_files(&profiles->items[i], values, dirfd));
    }
    for (size_t i = 0; upstreams && i < upstreams->variables.count; i++)
        cfs_strings_add(&fallbacks, upstreams->variables.items[i]);
    merge_variables(profiles, upstreams, pointing->proxy, &ours, &fallbacks, variables);
    return 0;
}

void cfs_profiles_env(const struct cfs_profiles *profiles, const char *at, const char *files_at,
                      struct cfs_strings *out)
{
    cfs_tools_point(profiles, NULL, &(struct cfs_pointing){at, files_at}, -1, out);
}

int cfs_profiles_write_files(const struct cfs_profiles *profiles, const char *at, int dirfd)
{
    cfs_autostrings struct cfs_strings unused = {0};
    return cfs_tools_point(profiles, NULL, &(struct cfs_pointing){at, "{files}"}, dirfd, &unused);
}
