/* The operator's choice of registries, as a sandbox may know it. */
#include "ecosystem/kinds/kinds.h"
#include "ecosystem/profiles/rules.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#define BETWEEN_URLS " ,|"

char *cfs_home_path(const char *path)
{
    const char *home = getenv("HOME");
    if (!cfs_has_prefix(path, "~/"))
        return cfs_strdup(path);
    return cfs_format("%s%s", home && *home ? home : "/nonexistent", path + 1);
}

bool cfs_login_is_broken(const char *authority)
{
    if (authority[0] == '[')
        authority += strcspn(authority, "]");
    const char *colon = memchr(authority, ':', strcspn(authority, "/" BETWEEN_URLS));
    const char *sign = colon ? memrchr(colon, '@', strcspn(colon, BETWEEN_URLS)) : NULL;
    if (!sign || colon[1 + strspn(colon + 1, "0123456789")] != '/')
        return sign != NULL;
    /* That may be a port, and then a path such as /@scope/ or /feed@Local/. */
    size_t host = strcspn(sign, "/" BETWEEN_URLS);
    return sign[-1] != '/' && (memchr(sign, '.', host) || memchr(sign, ':', host));
}

struct settings {
    struct cfs_strings *passed, *withheld;
};

/* Takes "user:password@" out of each URL. A value is not passed on if it has a query, a conda
 * token, or a login whose bounds are unclear, as they are with no scheme before it. */
static void add_public(const struct settings *out, const char *name, const char *value)
{
    if (strchr(value, '?') || strstr(value, "/t/"))
        return;
    cfs_autofree char *copy = cfs_strdup(value);
    for (char *host = copy; *host; host += strspn(host, BETWEEN_URLS)) {
        char *scheme_end = memmem(host, strcspn(host, BETWEEN_URLS), "://", strlen("://"));
        if (scheme_end)
            host = scheme_end + strlen("://");
        const char *sign = scheme_end ? memrchr(host, '@', strcspn(host, "/")) : NULL;
        if (sign) {
            memmove(host, sign + 1, strlen(sign + 1) + 1);
        } else if (cfs_login_is_broken(host)) {
            if (out->withheld && !cfs_strings_has(out->withheld, name))
                cfs_strings_add(out->withheld, name);
            return;
        }
        host += strcspn(host, BETWEEN_URLS);
    }
    cfs_strings_addf(out->passed, "%s=%s", name, copy);
}

/* Tools that read these take a name in either case. */
static const char *variable_in_any_case(const char *name)
{
    size_t length = strlen(name);
    for (char **entry = environ; *entry; entry++)
        if (strncasecmp(*entry, name, length) == 0 && (*entry)[length] == '=' &&
            (*entry)[length + 1])
            return *entry + length + 1;
    return NULL;
}

/* The caller's variable outranks a file, and two spellings would have no order. */
static void inherit_from_files(const struct settings *out)
{
    json_auto_t *variables = json_object();
    for (const struct cfs_kind *const *kind = CFS_KINDS; *kind; kind++)
        if ((*kind)->connection_settings)
            (*kind)->connection_settings(variables);
    const char *name;
    json_t *value;
    json_object_foreach (variables, name, value)
        if (!variable_in_any_case(name))
            add_public(out, name, json_string_value(value));
}

void cfs_profiles_inherit(const struct cfs_profiles *profiles, struct cfs_strings *passed,
                          struct cfs_strings *withheld)
{
    const struct settings *out = &(struct settings){passed, withheld};
    inherit_from_files(out);
    for (size_t i = 0; i < profiles->count; i++) {
        for (char **entry = environ; *entry; entry++) {
            cfs_autofree char *name = cfs_strdup(*entry);
            char *value = name;
            strsep(&value, "=");
            if (value && cfs_patterns_match(&profiles->items[i].inherit, name))
                add_public(out, name, value);
        }
    }
}
