/* The list of registries, and how a reader adds to it. */
#include "carrelfs/common/purl.h"
#include "carrelfs/common/routes.h"
#include "carrelfs/ecosystem/profile.h"
#include "ecosystem/registries/internal.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>

/* Each reader compares a new entry with the earlier ones, so their number must be bounded. */
#define UPSTREAMS_MAX 256
#define NOTES_MAX 32
#define ALPHANUMERIC "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789"
/* URLs and scopes are written into variables, XML and apt.conf, so these hold no quote, space or
 * markup. */
#define PATH_BYTES ALPHANUMERIC "._-:/~%+@=!"
#define SCOPE_BYTES ALPHANUMERIC "._-@*,!:"

static char *login_of(const char *text, size_t size)
{
    cfs_autofree char *user = cfs_memdup(text, size);
    char *password = strchrnul(user, ':');
    if (*password)
        *password++ = '\0';
    cfs_percent_decode(user);
    cfs_percent_decode(password);
    return cfs_basic_login(user, password);
}

int cfs_upstream_parse_url(const char *kind, const char *url, struct cfs_upstream *out)
{
    bool secure = strncasecmp(url, "https://", strlen("https://")) == 0;
    if (!secure && strncasecmp(url, "http://", strlen("http://")) != 0)
        return cfs_fail(-EINVAL, "a registry's URL must start with https:// or http://");
    if (strlen(url) > CFS_URL_MAX)
        return cfs_fail(-EINVAL, "a registry's URL must be at most %d bytes long", CFS_URL_MAX);
    const char *scheme = secure ? "https://" : "http://";
    const char *start = url + strlen(scheme), *path = start + strcspn(start, "/");
    const char *sign = memrchr(start, '@', (size_t)(path - start));
    const char *name = sign ? sign + 1 : start;
    cfs_autofree char *host = cfs_memdup(name, (size_t)(path - name));
    if (cfs_url_parse_authority(host, &(struct cfs_url){0}) < 0 || cfs_login_is_broken(name))
        return cfs_fail(-EINVAL, "a registry's URL has no valid host and port; "
                                 "in a login, write '/' as %%2F");
    if (path[strspn(path, PATH_BYTES)] || strstr(path, "/.."))
        return cfs_fail(-EINVAL, "a registry's URL must have no query, space, quote or \"..\"");
    for (char *at = host; *at; at++)
        *at = (char)tolower((unsigned char)*at);
    if (cfs_has_suffix(host, secure ? ":443" : ":80"))
        *strrchr(host, ':') = '\0';

    size_t size = strlen(path);
    while (size > 0 && path[size - 1] == '/')
        size--;
    cfs_autofree char *folder = cfs_format("%.*s/", (int)size, path);
    out->fetch_url = cfs_format("%s%s%s", scheme, host, folder);
    /* conda's form of a login: /t/TOKEN/. anaconda.org takes it for its other kinds too. */
    bool has_tokens = cfs_ecosystem(kind)->token_in_path || cfs_has_suffix(host, ".anaconda.org");
    char *token = has_tokens ? strstr(folder, "/t/") : NULL;
    const char *after = token ? strchr(token + strlen("/t/"), '/') : NULL;
    if (after)
        memmove(token, after, strlen(after) + 1);
    out->url = cfs_format("%s%s%s", scheme, host, folder);
    out->authorization = sign ? login_of(start, (size_t)(sign - start)) : NULL;
    return 0;
}

bool cfs_upstream_scope_is_valid(const char *scope)
{
    return scope[0] && strlen(scope) < 256 && !scope[strspn(scope, SCOPE_BYTES)];
}

void cfs_upstream_clear(struct cfs_upstream *upstream)
{
    free(upstream->kind);
    free(upstream->role);
    free(upstream->url);
    cfs_strings_clear(&upstream->aliases);
    cfs_strings_clear(&upstream->names);
    cfs_strings_clear(&upstream->outranked_by);
    free(upstream->scope);
    free(upstream->fetch_url);
    free(upstream->authorization);
    free(upstream->login_header);
    free(upstream->token_file);
    free(upstream->token_prefix);
    free(upstream->tool);
    *upstream = (struct cfs_upstream){0};
}

struct cfs_upstream *cfs_upstreams_append(struct cfs_upstreams *list, struct cfs_upstream *upstream)
{
    list->items = cfs_resize(list->items, list->count + 1, sizeof *list->items);
    list->items[list->count] = *upstream;
    *upstream = (struct cfs_upstream){0};
    return &list->items[list->count++];
}

void cfs_upstreams_free(struct cfs_upstreams *upstreams)
{
    if (!upstreams)
        return;
    for (size_t i = 0; i < upstreams->count; i++)
        cfs_upstream_clear(&upstreams->items[i]);
    free(upstreams->items);
    cfs_strings_clear(&upstreams->configured);
    cfs_strings_clear(&upstreams->ca_files);
    cfs_strings_clear(&upstreams->ca_texts);
    cfs_strings_clear(&upstreams->variables);
    cfs_strings_clear(&upstreams->apt_sources);
    cfs_strings_clear(&upstreams->apt_keys);
    cfs_strings_clear(&upstreams->notes);
    free(upstreams->http_proxy);
    free(upstreams->https_proxy);
    free(upstreams->no_proxy);
    free(upstreams);
}

/* ---- What readers call ---- */

void cfs_reading_note(struct cfs_reading *reading, const char *format, ...)
{
    char text[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    cfs_autofree char *note = cfs_format("%s: %s", reading->source ? reading->source : "", text);
    cfs_autofree char *shown = cfs_escape(note);
    if (reading->out->notes.count < NOTES_MAX && !cfs_strings_has(&reading->out->notes, shown))
        cfs_strings_add(&reading->out->notes, shown);
}

static bool same(const char *a, const char *b)
{
    return a && b ? strcmp(a, b) == 0 : a == b;
}

static void drop(struct cfs_reading *reading, const char *scope, bool extra)
{
    struct cfs_upstreams *list = reading->out;
    size_t kept = 0;
    for (size_t i = 0; i < list->count; i++) {
        struct cfs_upstream *item = &list->items[i];
        if (same(item->kind, reading->kind) && same(item->tool, reading->tool) && !item->role &&
            same(item->scope, scope) && item->extra == extra)
            cfs_upstream_clear(item);
        else
            list->items[kept++] = *item;
    }
    list->count = kept;
}

static struct cfs_upstream *find_extra(struct cfs_reading *reading, const struct cfs_upstream *like)
{
    for (size_t i = 0; i < reading->out->count; i++) {
        struct cfs_upstream *item = &reading->out->items[i];
        if (item->extra && same(item->fetch_url, like->fetch_url) &&
            same(item->kind, reading->kind) && same(item->tool, reading->tool))
            return item;
    }
    return NULL;
}

static struct cfs_upstream *add(struct cfs_reading *reading, const char *scope, const char *url,
                                bool extra)
{
    if (!url || !url[0])
        return NULL;
    struct cfs_upstream upstream = {0};
    int rc = 0;
    if (scope && !cfs_upstream_scope_is_valid(scope))
        rc = cfs_fail(-EINVAL, "a registry's name or scope has an unusual character");
    else if (reading->out->count >= UPSTREAMS_MAX)
        rc = cfs_fail(-E2BIG, "there are more than %d registries", UPSTREAMS_MAX);
    if (rc < 0 || cfs_upstream_parse_url(reading->kind, url, &upstream) < 0) {
        cfs_reading_note(reading, "the gateway will not use one of its registries: %s",
                         cfs_error());
        /* The operator meant to replace the public registry, so that is no substitute. */
        reading->no_default |= !scope && !extra;
        return NULL;
    }
    struct cfs_upstream *known =
        extra && !upstream.authorization ? find_extra(reading, &upstream) : NULL;
    if (known) {
        cfs_upstream_clear(&upstream);
        return known;
    }
    if (!extra)
        drop(reading, scope, false);
    upstream.kind = cfs_strdup(reading->kind);
    upstream.scope = scope ? cfs_strdup(scope) : NULL;
    upstream.tool = reading->tool ? cfs_strdup(reading->tool) : NULL;
    upstream.extra = extra;
    return cfs_upstreams_append(reading->out, &upstream);
}

struct cfs_upstream *cfs_reading_set(struct cfs_reading *reading, const char *scope,
                                     const char *url)
{
    return add(reading, scope, url, false);
}

struct cfs_upstream *cfs_reading_add_extra(struct cfs_reading *reading, const char *url)
{
    return add(reading, NULL, url, true);
}

void cfs_reading_drop_extras(struct cfs_reading *reading)
{
    drop(reading, NULL, true);
}

static void trust_file(struct cfs_reading *reading, const char *path)
{
    struct stat status;
    if (!cfs_strings_has(&reading->out->ca_files, path) && stat(path, &status) == 0 &&
        S_ISREG(status.st_mode))
        cfs_strings_add(&reading->out->ca_files, path);
}

/* OpenSSL looks only at the links that `openssl rehash` makes, which are named HASH.0. */
static void trust_folder(struct cfs_reading *reading, const char *folder)
{
    cfs_autostrings struct cfs_strings files = {0};
    cfs_settings_in_folder(folder, ".0", &files);
    for (size_t i = 0; i < files.count; i++)
        trust_file(reading, files.items[i]);
}

void cfs_reading_trust(struct cfs_reading *reading, const char *setting)
{
    /* Tools also take words such as "true" here. */
    if (!setting || !strpbrk(setting, "/."))
        return;
    cfs_autofree char *path = cfs_home_path(setting);
    struct stat status;
    if (path[0] != '/')
        cfs_reading_note(reading, "the gateway does not trust %s: give its absolute path", path);
    else if (stat(path, &status) < 0)
        cfs_reading_note(reading, "the gateway cannot trust %s: %s", path, strerror(errno));
    else if (S_ISDIR(status.st_mode))
        trust_folder(reading, path);
    else
        trust_file(reading, path);
}

/* The first setting wins, and the general variables are read first. */
static void set_once(char **field, const char *value)
{
    if (!*field && value && value[0])
        *field = cfs_strdup(value);
}

/* Tools also take words such as "false" and "DIRECT" here. */
static const char *if_proxy(const char *value)
{
    return value && strpbrk(value, ":.") ? value : NULL;
}

void cfs_reading_proxy(struct cfs_reading *reading, const char *http, const char *https,
                       const char *no_proxy)
{
    set_once(&reading->out->http_proxy, if_proxy(http));
    set_once(&reading->out->https_proxy, if_proxy(https));
    set_once(&reading->out->no_proxy, no_proxy);
}

void cfs_reading_pass_on(struct cfs_reading *reading, const char *name, const char *value)
{
    if (value && value[0] && !strpbrk(value, "\r\n"))
        cfs_strings_addf(&reading->out->variables, "%s=%s", name, value);
}
