/* Credentials for registries, and the netrc files that several tools take them from. */
#include "common/attest/encoding.h"
#include "ecosystem/registries/internal.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define BLANKS " \t\r\n"

char *cfs_basic_login(const char *user, const char *password)
{
    if ((!user || !user[0]) && (!password || !password[0]))
        return NULL;
    cfs_autofree char *pair = cfs_format("%s:%s", user ? user : "", password ? password : "");
    struct cfs_buf out = {0};
    cfs_buf_printf(&out, "Basic ");
    cfs_base64_add(&out, pair, strlen(pair));
    return (char *)out.data;
}

char *cfs_bearer_login(const char *token)
{
    return token && token[0] ? cfs_format("Bearer %s", token) : NULL;
}

bool cfs_is_header_name(const char *name)
{
    const char *at = name;
    while (isalnum((unsigned char)*at) || *at == '-' || *at == '_')
        at++;
    return at > name && !*at;
}

void cfs_upstream_log_in(struct cfs_upstream *upstream, char *authorization)
{
    /* It becomes a header, which a line break would end. */
    bool printable = authorization != NULL;
    for (const char *at = authorization; printable && *at; at++)
        printable = *at >= ' ' && *at <= '~';
    if (upstream && !upstream->authorization && printable)
        upstream->authorization = authorization;
    else
        free(authorization);
}

void cfs_upstream_share_login(struct cfs_upstream *to, const struct cfs_upstream *from)
{
    if (to->authorization || to->token_file || to->login_header)
        return;
    to->authorization = from->authorization ? cfs_strdup(from->authorization) : NULL;
    to->login_header = from->login_header ? cfs_strdup(from->login_header) : NULL;
    to->token_file = from->token_file ? cfs_strdup(from->token_file) : NULL;
    to->token_prefix = from->token_prefix ? cfs_strdup(from->token_prefix) : NULL;
}

static const char *after_scheme(const char *url)
{
    const char *slashes = strstr(url, "//");
    return slashes && slashes == strchr(url, '/') ? slashes + strlen("//") : url;
}

static bool is_https(const char *url)
{
    return strncasecmp(url, "https://", strlen("https://")) == 0;
}

void cfs_reading_add_login(struct cfs_reading *reading, const char *prefix, char *authorization)
{
    cfs_autofree char *owned = authorization;
    const char *rest = after_scheme(prefix);
    cfs_autofree char *key = cfs_format("%s%s", rest, cfs_has_suffix(rest, "/") ? "" : "/");
    if (!owned)
        return;
    json_object_set_new(reading->logins, key, json_string(owned));
    json_object_set_new(reading->https_only, key, json_boolean(is_https(prefix)));
}

static const char *longest_prefix(const struct cfs_reading *reading, const char *place, bool https)
{
    const char *best = NULL, *key;
    json_t *value;
    json_object_foreach (reading->logins, key, value)
        if (cfs_has_prefix(place, key) && (!best || strlen(key) > strlen(best)) &&
            (https || !json_is_true(json_object_get(reading->https_only, key))))
            best = key;
    return best;
}

const char *cfs_reading_login_for(const struct cfs_reading *reading, const char *url)
{
    const char *place = after_scheme(url), *found = longest_prefix(reading, place, is_https(url));
    size_t name = strcspn(place, ":/");
    /* A netrc's entry is for each port of its host, and an npmrc's is not. */
    if (found || place[name] != ':' || cfs_ecosystem(reading->kind)->login_for_port)
        return found;
    cfs_autofree char *any_port = cfs_format("%.*s%s", (int)name, place, strchr(place, '/'));
    return longest_prefix(reading, any_port, is_https(url));
}

/* The next word, which may be in quotes, or NULL. It is cut out of the text in place. */
static char *next_word(char **rest)
{
    char *at = *rest + strspn(*rest, BLANKS);
    if (!*at)
        return NULL;
    bool quoted = *at == '"';
    char *word = at + quoted, *end = word;
    for (at = word; *at && (quoted ? *at != '"' : !strchr(BLANKS, *at)); at++) {
        at += quoted && *at == '\\' && at[1];
        *end++ = *at;
    }
    *rest = at + (*at != '\0');
    *end = '\0';
    return word;
}

/* The `default` entry is passed over: it would send a password to every public registry. */
void cfs_reading_netrc(struct cfs_reading *reading, const char *path)
{
    cfs_autofree char *text = cfs_reading_text(reading, path);
    const char *machine = NULL, *user = NULL, *password = NULL;
    for (char *rest = text; rest;) {
        rest += strspn(rest, BLANKS);
        if (*rest == '#') {
            rest += strcspn(rest, "\n");
            continue;
        }
        const char *word = next_word(&rest);
        if (!word || strcmp(word, "machine") == 0 || strcmp(word, "default") == 0) {
            if (machine)
                cfs_reading_add_login(reading, machine, cfs_basic_login(user, password));
            if (!word)
                return;
            machine = strcmp(word, "machine") == 0 ? next_word(&rest) : NULL;
            user = password = NULL;
        } else if (strcmp(word, "login") == 0) {
            user = next_word(&rest);
        } else if (strcmp(word, "password") == 0) {
            password = next_word(&rest);
        }
    }
}

void cfs_reading_own_netrc(struct cfs_reading *reading)
{
    cfs_autofree char *path = cfs_settings_path("NETRC", "~/.netrc", "");
    cfs_reading_netrc(reading, path);
}
