/* The `registries` objects of the config file. */
#include "carrelfs/common/pattern.h"
#include "carrelfs/ecosystem/profile.h"
#include "ecosystem/registries/internal.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define SECRET_FILE_MAX (64 * CFS_KIB)

/* A relative path starts at the config file, like its other paths. */
static char *path_from_config(const struct cfs_config *config, const char *text)
{
    if (text[0] == '/' || cfs_has_prefix(text, "~/"))
        return cfs_home_path(text);
    const char *slash = strrchr(config->path, '/');
    cfs_autofree char *folder = cfs_memdup(config->path, slash ? slash + 1 - config->path : 0);
    cfs_autofree char *real = realpath(folder[0] ? folder : ".", NULL);
    return cfs_format("%s/%s", real ? real : folder, text);
}

/* The value of `key`, or the first line of the file that KEY_file names, or NULL. A secret that is
 * out of this caller's reach is only a note, since a command may not need that registry. */
static char *read_secret(struct cfs_reading *reading, const struct cfs_config *config,
                         const json_t *entry, const char *key)
{
    cfs_autofree char *file_key = cfs_format("%s_file", key);
    const char *file = cfs_json_text(entry, file_key);
    if (file) {
        cfs_autofree char *path = path_from_config(config, file);
        cfs_autobuf struct cfs_buf content = {0};
        if (cfs_read_file(AT_FDCWD, path, SECRET_FILE_MAX, &content) < 0) {
            cfs_reading_note(reading, "no %s is sent: %s", key, cfs_error());
            return NULL;
        }
        cfs_buf_add(&content, "\n", 1);
        const char *text = (char *)content.data;
        text += cfs_bom_size(text);
        text += strspn(text, "\r\n");
        if (!text[strspn(text, " \t\r\n")] || memchr(content.data, '\0', content.size)) {
            cfs_reading_note(reading, "%s holds no %s: save it there as one line of UTF-8", path,
                             key);
            return NULL;
        }
        return cfs_memdup(text, strcspn(text, "\r\n"));
    }
    cfs_autofree char *unset = NULL;
    cfs_autofree char *value = cfs_expand_variables(cfs_json_text(entry, key), &unset);
    if (!unset)
        return cfs_steal(value);
    cfs_reading_note(reading, "no %s is sent, as the variable %s is not set", key, unset);
    return NULL;
}

static int check_keys(json_t *entry)
{
    static const struct {
        const char *keys, *must_be;
        json_type type;
    } TYPES[] = {
        {" url scope role token token_file header username password password_file ", "in quotes",
         JSON_STRING},
        {" aliases names sources ", "a list", JSON_ARRAY},
        {" extra private ", "true or false, without quotes", JSON_TRUE},
    };
    const char *key;
    json_t *value;
    json_object_foreach (entry, key, value) {
        cfs_autofree char *word = cfs_format(" %s ", key);
        size_t i = 0;
        while (i < CFS_COUNT(TYPES) && (strchr(key, ' ') || !strstr(TYPES[i].keys, word)))
            i++;
        if (i == CFS_COUNT(TYPES))
            return cfs_fail(-EINVAL, "a registry has no key \"%s\"; its keys are:%s%s%s", key,
                            TYPES[0].keys, TYPES[1].keys + 1, TYPES[2].keys + 1);
        if ((json_is_false(value) ? JSON_TRUE : json_typeof(value)) != TYPES[i].type)
            return cfs_fail(-EINVAL, "\"%s\" must be %s", key, TYPES[i].must_be);
    }
    return cfs_json_text(entry, "url") ? 0 : cfs_fail(-EINVAL, "a registry needs a \"url\"");
}

static int read_privacy(const json_t *entry, struct cfs_upstream *upstream)
{
    size_t i;
    json_t *name;
    json_array_foreach (json_object_get(entry, "names"), i, name) {
        if (!json_string_length(name))
            return cfs_fail(-EINVAL, "each of \"names\" must be a pattern such as \"acme-*\"");
        cfs_strings_add(&upstream->names, json_string_value(name));
    }
    const json_t *private = json_object_get(entry, "private");
    if (private)
        upstream->privacy = json_is_true(private) ? CFS_PRIVATE : CFS_PUBLIC;
    return 0;
}

static int read_aliases(const json_t *aliases, struct cfs_upstream *upstream)
{
    size_t i;
    json_t *alias;
    json_array_foreach (aliases, i, alias) {
        struct cfs_upstream parsed = {0};
        CFS_TRY(cfs_upstream_parse_url(
            upstream->kind, json_is_string(alias) ? json_string_value(alias) : "", &parsed));
        cfs_strings_add(&upstream->aliases, parsed.url);
        cfs_upstream_clear(&parsed);
    }
    return 0;
}

static int read_apt_sources(const json_t *lines, const char *url, struct cfs_strings *out)
{
    size_t i;
    json_t *line;
    json_array_foreach (lines, i, line) {
        const char *text = json_is_string(line) ? json_string_value(line) : "";
        if (!strstr(text, "{url}") || strchr(text, '\n'))
            return cfs_fail(-EINVAL,
                            "each of \"sources\" must be a line such as \"deb {url} stable main\"");
        cfs_autofree char *filled = cfs_template_fill(text, (const char *[]){"url", url, NULL});
        cfs_strings_add(out, filled);
    }
    return 0;
}

static int read_login(struct cfs_reading *reading, const struct cfs_config *config,
                      const json_t *entry, struct cfs_upstream *upstream)
{
    const char *header = cfs_json_text(entry, "header"), *file = cfs_json_text(entry, "token_file");
    if (header && !cfs_is_header_name(header))
        return cfs_fail(-EINVAL, "\"header\" must be a header's name, such as \"Private-Token\"");
    if (header && (upstream->authorization || (!file && !cfs_json_text(entry, "token"))))
        return cfs_fail(-EINVAL,
                        "\"header\" needs \"token\" or \"token_file\", and no login in the URL");
    cfs_autofree char *token = read_secret(reading, config, entry, "token");
    cfs_autofree char *user = read_secret(reading, config, entry, "username");
    cfs_autofree char *password = read_secret(reading, config, entry, "password");
    const char *prefix = header || cfs_ecosystem(reading->kind)->bare_token ? "" : "Bearer ";
    if (file && !upstream->authorization) {
        upstream->token_file = path_from_config(config, file);
        upstream->token_prefix = cfs_strdup(prefix);
    }
    upstream->login_header = header ? cfs_strdup(header) : NULL;
    if (token && token[0])
        cfs_upstream_log_in(upstream, cfs_format("%s%s", prefix, token));
    cfs_upstream_log_in(upstream, cfs_basic_login(user, password));
    return 0;
}

static bool has_role(const json_t *description, const char *role)
{
    size_t i;
    json_t *route;
    json_array_foreach (json_object_get(description, "routes"), i, route)
        if (cfs_json_text(route, "role") && strcmp(cfs_json_text(route, "role"), role) == 0)
            return true;
    return false;
}

/* The first entry with no scope, role or "extra" is the main registry, and later ones are extra. */
static int read_entry(struct cfs_reading *reading, const struct cfs_config *config, json_t *given,
                      bool *has_main)
{
    json_auto_t *entry =
        json_is_string(given) ? json_pack("{sO}", "url", given) : json_incref(given);
    if (!json_is_object(entry))
        return cfs_fail(-EINVAL, "give a URL, an object with a \"url\", a list of those, or false");
    CFS_TRY(check_keys(entry));
    const char *scope = cfs_json_text(entry, "scope"), *role = cfs_json_text(entry, "role");
    if (scope && !cfs_upstream_scope_is_valid(scope))
        return cfs_fail(-EINVAL, "\"scope\" must be one word, such as \"@acme\"");
    if (role && !has_role(reading->description, role))
        return cfs_fail(-EINVAL,
                        "\"role\" must be one that this kind's routes have, such as \"files\"");

    struct cfs_upstream parsed = {0};
    cfs_autofree char *url = cfs_setting_expanded(entry, "url");
    CFS_TRY(cfs_upstream_parse_url(reading->kind, url, &parsed));
    struct cfs_upstream *upstream = cfs_upstreams_append(reading->out, &parsed);
    const char *sign = cfs_ecosystem(reading->kind)->scope_sign;
    bool needs_sign = scope && sign && !cfs_has_prefix(scope, sign);
    upstream->kind = cfs_strdup(reading->kind);
    upstream->scope = scope ? cfs_format("%s%s", needs_sign ? sign : "", scope) : NULL;
    upstream->role = role ? cfs_strdup(role) : NULL;
    if (!scope && !role) {
        upstream->extra = *has_main || json_is_true(json_object_get(entry, "extra"));
        *has_main |= !upstream->extra;
    }

    CFS_TRY(read_privacy(entry, upstream));
    CFS_TRY(read_login(reading, config, entry, upstream));
    CFS_TRY(read_apt_sources(json_object_get(entry, "sources"), upstream->url,
                             &reading->out->apt_sources));
    return read_aliases(json_object_get(entry, "aliases"), upstream);
}

int cfs_read_configured(struct cfs_reading *reading, const struct cfs_config *config,
                        const json_t *value)
{
    bool has_main = false;
    reading->no_default = json_is_false(value) || (json_is_array(value) && !json_array_size(value));
    if (reading->no_default)
        return 0;
    if (!json_is_array(value))
        return read_entry(reading, config, (json_t *)value, &has_main);
    for (size_t i = 0; i < json_array_size(value); i++)
        CFS_TRY(read_entry(reading, config, json_array_get(value, i), &has_main));
    return 0;
}

int cfs_read_configured_network(struct cfs_upstreams *out, const struct cfs_config *config,
                                const char *key, const json_t *value)
{
    bool ca = strcmp(key, "ca_file") == 0, proxy = strcmp(key, "proxy") == 0;
    if (!ca && !proxy && strcmp(key, "no_proxy") != 0)
        return 0;
    if (!json_is_string(value))
        return cfs_fail(-EINVAL, "give it in quotes");
    cfs_autofree char *text = cfs_expand_variables(json_string_value(value), NULL);
    if (ca) {
        cfs_autofree char *path = path_from_config(config, text);
        if (access(path, R_OK) < 0)
            return cfs_fail_errno("cannot read %s", path);
        cfs_strings_add(&out->ca_files, path);
    } else if (proxy && !out->https_proxy) {
        /* An empty one stays, so that the caller's variables do not count. */
        out->http_proxy = cfs_strdup(text);
        out->https_proxy = cfs_strdup(text);
    } else if (!proxy && !out->no_proxy) {
        out->no_proxy = cfs_strdup(text);
    }
    return 1;
}
