/* The npm registries in the settings of npm, pnpm, yarn and Bun. */
#include "build-info.h"
#include "common/attest/encoding.h"
#include "ecosystem/kinds/kinds.h"

#include <ctype.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

/* ---- npmrc ---- */

/* Less its quotes, or else less a comment, and with variables replaced. */
static char *npmrc_value(const char *text)
{
    const char *close = text[0] == '"' || text[0] == '\'' ? strrchr(text + 1, text[0]) : NULL;
    size_t size = close ? (size_t)(close - text - 1) : strcspn(text, ";#");
    while (!close && size > 0 && isspace((unsigned char)text[size - 1]))
        size--;
    cfs_autofree char *plain = cfs_memdup(text + (close != NULL), size);
    return cfs_expand_variables(plain, NULL);
}

static void merge_npmrc(struct cfs_reading *reading, const char *path, const char *separators,
                        json_t *settings)
{
    json_auto_t *ini = cfs_reading_ini(reading, path, separators);
    const char *key;
    json_t *value;
    json_object_foreach (json_object_get(ini, ""), key, value) {
        cfs_autofree char *name = npmrc_value(key);
        cfs_autofree char *text = npmrc_value(json_string_value(value));
        json_object_set_new(settings, name, json_string(text));
    }
}

/* npm_config_https_proxy is the key "https-proxy", in either case. */
static void merge_variables(const char *prefix, json_t *settings)
{
    for (char **entry = environ; *entry; entry++) {
        const char *equals = strchr(*entry, '=');
        if (strncasecmp(*entry, prefix, strlen(prefix)) != 0 || !equals || !equals[1])
            continue;
        const char *start = *entry + strlen(prefix);
        cfs_autofree char *key = cfs_memdup(start, (size_t)(equals - start));
        for (char *at = key; *at && key[0] != '/'; at++)
            *at =
                (char)(*at == '_' && at > key && key[0] != '@' ? '-' : tolower((unsigned char)*at));
        json_object_set_new(settings, key, json_string(equals + 1));
    }
}

/* `prefix` is "//host/path/:", or empty for the old keys that belong to the main registry. */
static char *npmrc_login(const json_t *settings, const char *prefix)
{
    static const char *const KEYS[] = {"_authToken", "_auth", "username", "_password"};
    const char *values[CFS_COUNT(KEYS)];
    for (size_t i = 0; i < CFS_COUNT(KEYS); i++) {
        cfs_autofree char *key = cfs_format("%s%s", prefix, KEYS[i]);
        values[i] = cfs_json_text(settings, key);
    }
    if (values[0] && values[0][0])
        return cfs_bearer_login(values[0]);
    if (values[1] && values[1][0])
        return cfs_format("Basic %s", values[1]);
    cfs_autobuf struct cfs_buf password = {0};
    if (!values[2] || !cfs_base64_decode(values[3], &password) || !password.size)
        return NULL;
    cfs_autofree char *text = cfs_memdup(password.data, password.size);
    return cfs_basic_login(values[2], text);
}

/* The certificates are JSON strings, with "\n" for each line's end. */
static void trust_inline(struct cfs_reading *reading, const char *text)
{
    if (!text || !strstr(text, "-----BEGIN"))
        return;
    cfs_autofree char *pem = cfs_strdup(text);
    for (char *at = pem; (at = strstr(at, "\\n")); at += 2)
        at[0] = '\r', at[1] = '\n';
    for (char *at = pem; (at = strchr(at, '"'));)
        *at = '\n';
    cfs_strings_add(&reading->out->ca_texts, pem);
}

static void apply_npmrc(struct cfs_reading *reading, json_t *settings)
{
    free(reading->source);
    reading->source = cfs_format("%s's settings", reading->tool);
    cfs_upstream_log_in(cfs_reading_set(reading, NULL, cfs_json_text(settings, "registry")),
                        npmrc_login(settings, ""));
    const char *key;
    json_t *value;
    json_object_foreach (settings, key, value) {
        const char *colon = strrchr(key, ':');
        cfs_autofree char *owner = colon ? cfs_memdup(key, (size_t)(colon - key)) : NULL;
        if (colon && key[0] == '@' && strcmp(colon, ":registry") == 0) {
            cfs_reading_set(reading, owner, json_string_value(value));
        } else if (colon && cfs_has_prefix(key, "//")) {
            cfs_autofree char *prefix = cfs_format("%s:", owner);
            cfs_reading_add_login(reading, owner, npmrc_login(settings, prefix));
        }
    }
    const char *http = cfs_json_text(settings, "proxy"),
               *https = cfs_json_text(settings, "https-proxy");
    cfs_reading_proxy(reading, http, https ? https : http, cfs_json_text(settings, "noproxy"));
    cfs_reading_trust(reading, cfs_json_text(settings, "cafile"));
    trust_inline(reading, cfs_json_text(settings, "ca"));
    trust_inline(reading, cfs_json_text(settings, "ca[]"));
}

/* The global npmrc, the user's and the variables, as npm joins them. */
static json_t *npm_settings(struct cfs_reading *reading)
{
    static const char *const GLOBAL[] = {"/etc/npmrc", "/usr/etc/npmrc", "/usr/local/etc/npmrc"};
    json_auto_t *variables = json_object(), *own = json_object();
    json_t *settings = json_object();
    merge_variables("npm_config_", variables);
    const char *user = cfs_json_text(variables, "userconfig");
    merge_npmrc(reading, user ? user : "~/.npmrc", "=", own);
    json_object_update(own, variables);
    const char *global = cfs_json_text(own, "globalconfig"), *prefix = cfs_json_text(own, "prefix");
    for (size_t i = 0; i < (global ? 1 : CFS_COUNT(GLOBAL)); i++)
        merge_npmrc(reading, global ? global : GLOBAL[i], "=", settings);
    if (prefix && !global) {
        cfs_autofree char *path = cfs_format("%s/etc/npmrc", prefix);
        merge_npmrc(reading, path, "=", settings);
    }
    json_object_update(settings, own);
    return settings;
}

static void read_npm(struct cfs_reading *reading)
{
    reading->tool = "npm";
    json_auto_t *settings = npm_settings(reading);
    apply_npmrc(reading, settings);
}

static void connection_settings(json_t *variables)
{
    static const char *const KEYS[][2] = {
        {"proxy", "proxy"},   {"https-proxy", "https_proxy"}, {"noproxy", "noproxy"},
        {"cafile", "cafile"}, {"strict-ssl", "strict_ssl"},
    };
    cfs_auto(cfs_upstreams) unused = cfs_alloc(sizeof *unused);
    struct cfs_reading reading = {.out = unused};
    json_auto_t *settings = npm_settings(&reading);
    free(reading.source);
    for (size_t i = 0; i < CFS_COUNT(KEYS); i++) {
        cfs_autofree char *name = cfs_format("pnpm_config_%s", KEYS[i][1]);
        json_t *value = json_object_get(settings, KEYS[i][0]);
        if (json_string_length(value)) {
            json_object_set(variables, name, value);
            json_object_set(variables, name + strlen("p"), value);
        }
    }
}

static void read_pnpm(struct cfs_reading *reading)
{
    static const char *const FILES[] = {"/pnpm/rc", "/pnpm/auth.ini"};
    reading->tool = "pnpm";
    json_auto_t *settings = json_object();
    for (size_t i = 0; i < CFS_COUNT(FILES); i++) {
        cfs_autofree char *path = cfs_settings_path("XDG_CONFIG_HOME", "~/.config", FILES[i]);
        merge_npmrc(reading, path, "=", settings);
    }
    merge_variables("pnpm_config_", settings);
    apply_npmrc(reading, settings);
}

/* ---- yarn ---- */

static void read_yarn_1(struct cfs_reading *reading)
{
    reading->tool = "yarn";
    json_auto_t *settings = json_object();
    merge_npmrc(reading, "~/.yarnrc", " \t", settings);
    const char *registry = getenv("YARN_REGISTRY");
    if (registry && registry[0])
        json_object_set_new(settings, "registry", json_string(registry));
    apply_npmrc(reading, settings);
}

static char *berry_login(const json_t *settings)
{
    cfs_autofree char *token = cfs_setting_expanded(settings, "npmAuthToken");
    cfs_autofree char *user = cfs_setting_expanded(settings, "npmAuthIdent");
    if ((token && token[0]) || !user || !user[0])
        return cfs_bearer_login(token);
    char *password = user;
    strsep(&password, ":");
    return password ? cfs_basic_login(user, password) : cfs_format("Basic %s", user);
}

static void set_berry_registry(struct cfs_reading *reading, const char *scope,
                               const json_t *settings)
{
    cfs_autofree char *url = cfs_setting_expanded(settings, "npmRegistryServer");
    cfs_upstream_log_in(cfs_reading_set(reading, scope, url), berry_login(settings));
}

static void read_yarn_berry(struct cfs_reading *reading)
{
    static const char *const VARIABLES[][2] = {
        {"YARN_NPM_REGISTRY_SERVER", "npmRegistryServer"},
        {"YARN_NPM_AUTH_TOKEN", "npmAuthToken"},
        {"YARN_NPM_AUTH_IDENT", "npmAuthIdent"},
        {"YARN_HTTPS_CA_FILE_PATH", "httpsCaFilePath"},
        {"YARN_HTTP_PROXY", "httpProxy"},
        {"YARN_HTTPS_PROXY", "httpsProxy"},
    };
    reading->tool = "yarn-berry";
    json_auto_t *file = cfs_reading_yaml(reading, "~/.yarnrc.yml");
    json_auto_t *settings = json_is_object(file) ? json_incref(file) : json_object();
    for (size_t i = 0; i < CFS_COUNT(VARIABLES); i++) {
        const char *value = cfs_reading_variable(reading, VARIABLES[i][0]);
        if (value)
            json_object_set_new(settings, VARIABLES[i][1], json_string(value));
    }
    set_berry_registry(reading, NULL, settings);
    if (!cfs_json_text(settings, "npmRegistryServer") && *CFS_DEFAULT_NPM != '\0')
        cfs_reading_add_login(reading, CFS_DEFAULT_NPM, berry_login(settings));
    const char *key;
    json_t *value;
    json_object_foreach (json_object_get(settings, "npmScopes"), key, value) {
        cfs_autofree char *scope = cfs_format("@%s", key + (key[0] == '@'));
        set_berry_registry(reading, scope, value);
    }
    json_object_foreach (json_object_get(settings, "npmRegistries"), key, value)
        cfs_reading_add_login(reading, key, berry_login(value));
    cfs_autofree char *ca_file = cfs_setting_expanded(settings, "httpsCaFilePath");
    cfs_reading_trust(reading, ca_file);
    cfs_reading_proxy(reading, cfs_json_text(settings, "httpProxy"),
                      cfs_json_text(settings, "httpsProxy"), NULL);
}

/* ---- Bun ---- */

/* A value that starts with '$' names a variable. */
static const char *bun_value(const char *text)
{
    return text && text[0] == '$' ? getenv(text + 1) : text;
}

static void set_bun_registry(struct cfs_reading *reading, const char *scope, const json_t *value)
{
    const char *url =
        json_is_string(value) ? json_string_value(value) : cfs_json_text(value, "url");
    struct cfs_upstream *upstream = cfs_reading_set(reading, scope, bun_value(url));
    cfs_upstream_log_in(upstream, cfs_bearer_login(bun_value(cfs_json_text(value, "token"))));
    cfs_upstream_log_in(upstream, cfs_basic_login(bun_value(cfs_json_text(value, "username")),
                                                  bun_value(cfs_json_text(value, "password"))));
}

static void read_bun(struct cfs_reading *reading)
{
    reading->tool = "bun";
    cfs_autofree char *path = cfs_settings_path("XDG_CONFIG_HOME", "~", "/.bunfig.toml");
    json_auto_t *file = cfs_reading_toml(reading, path);
    json_t *install = json_object_get(file, "install"), *value;
    const char *key;
    set_bun_registry(reading, NULL, json_object_get(install, "registry"));
    json_object_foreach (json_object_get(install, "scopes"), key, value) {
        cfs_autofree char *scope = cfs_format("@%s", key + (key[0] == '@'));
        set_bun_registry(reading, scope, value);
    }
    cfs_reading_trust(reading, cfs_json_text(install, "cafile"));
    cfs_reading_set(reading, NULL, cfs_reading_variable(reading, "BUN_CONFIG_REGISTRY"));
}

/* A project's .npmrc often names a scope's registry while the login is in the operator's. To have a
 * login for a registry is to name it. */
static void add_registries_of_logins(struct cfs_reading *reading)
{
    json_auto_t *unused = json_copy(reading->logins);
    for (size_t i = 0; i < reading->out->count; i++) {
        const struct cfs_upstream *upstream = &reading->out->items[i];
        const char *key = cfs_reading_login_for(reading, upstream->url);
        if (key && strcmp(upstream->kind, reading->kind) == 0)
            json_object_del(unused, key);
    }
    /* Whether the public registry is used is decided elsewhere. */
    const char *public = cfs_reading_login_for(reading, CFS_DEFAULT_NPM);
    if (public)
        json_object_del(unused, public);
    json_object_del(unused, "registry.yarnpkg.com/");
    const char *key;
    json_t *value;
    reading->tool = "npm";
    json_object_foreach (unused, key, value) {
        cfs_autofree char *url = cfs_format("https://%s", key);
        struct cfs_upstream *upstream = cfs_reading_add_extra(reading, url);
        if (upstream)
            upstream->privacy = CFS_PRIVACY_APART;
    }
}

static void read_all(struct cfs_reading *reading)
{
    read_npm(reading);
    read_pnpm(reading);
    read_yarn_1(reading);
    read_yarn_berry(reading);
    read_bun(reading);
    add_registries_of_logins(reading);
}

/* ---- node-gyp ---- */

/* The text of a small file under `prefix`, or NULL. PATH may lead into a project, where an agent
 * could leave a pipe or a link. */
static char *installed_text(const char *prefix, const char *name)
{
    cfs_autofree char *path = cfs_format("%s/%s", prefix, name);
    cfs_autobuf struct cfs_buf text = {0};
    struct stat status;
    if (lstat(path, &status) < 0 || !S_ISREG(status.st_mode) ||
        cfs_read_file(AT_FDCWD, path, 64 * CFS_KIB, &text) < 0)
        return NULL;
    return (char *)cfs_steal(text.data);
}

static long defined_as(const char *header, const char *name)
{
    const char *at = strstr(header, name);
    return at ? strtol(at + strlen(name), NULL, 10) : -1;
}

/* A Node.js that came with its headers, which node-gyp would otherwise download. */
static void add_node(json_t *values, const char *prefix)
{
    cfs_autofree char *header = installed_text(prefix, "include/node/node_version.h");
    if (!header)
        return;
    cfs_autofree char *version =
        cfs_format("%ld.%ld.%ld", defined_as(header, "#define NODE_MAJOR_VERSION"),
                   defined_as(header, "#define NODE_MINOR_VERSION"),
                   defined_as(header, "#define NODE_PATCH_VERSION"));
    if (cfs_placeholder_has(values, "node_version", version))
        return;
    cfs_placeholder_add(values, "node_version", version);
    cfs_placeholder_add(values, "node_prefix", prefix);
}

static void add_placeholders(json_t *values, const struct cfs_upstreams *upstreams,
                             const char *path)
{
    (void)upstreams;
    cfs_placeholder_add(values, "node_version", NULL);
    cfs_placeholder_add(values, "node_prefix", NULL);
    cfs_autofree char *copy = cfs_strdup(path);
    for (char *rest = copy, *folder; (folder = strsep(&rest, ":"));) {
        if (folder[0] != '/' || !cfs_has_suffix(folder, "/bin"))
            continue;
        *strrchr(folder, '/') = '\0';
        add_node(values, folder);
    }
}

const struct cfs_kind CFS_KIND_NPM = {
    .name = "npm",
    .read_settings = read_all,
    .connection_settings = connection_settings,
    .add_placeholders = add_placeholders,
    .built_in = CFS_DEFAULT_NPM,
};
