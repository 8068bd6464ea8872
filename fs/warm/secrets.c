/* Finds the operator's credentials in their settings, so that a base can be kept free of them. */
#include "warm/internal.h"

#include <sodium.h>
#include <stdlib.h>
#include <string.h>

#define COMMENT "^[ \\t]*[#;].*(*SKIP)(*FAIL)|"

/* A bare word counts from eight bytes: a shorter one turns up in packages by chance. */
static const char NAMED[] =
    COMMENT "(?i)(?:token|password|passphrase|_auth|authident|secret)[\"']?"
            "(?:[ \\t]*[=:>][ \\t]*|[ \\t]+)[\"']?(?:Bearer )?(?<secret>[^\\s\"'<$]{8,})";
static const char IN_URL[] = "://(?<secret>[^/\\s\"'$]+@)";
static const char PASSWORD_IN_URL[] = "://[^/\\s:]*:(?<secret>[^/\\s\"'$]{8,})@";
static const char CONDA_TOKEN[] = "://\\S*/t/(?<secret>[\\w-]{8,})";

void cfs_find_all(const char *expression, const char *group, const char *text,
                  struct cfs_strings *out)
{
    cfs_auto(cfs_pattern) pattern = NULL;
    if (cfs_pattern_new(expression, CFS_PATTERN_SEARCH, &pattern) < 0)
        abort();
    size_t size = strlen(text);
    for (size_t at = 0; at < size && cfs_pattern_find(pattern, text, size, at) > 0;
         at = CFS_MAX(at + 1, cfs_pattern_end(pattern))) {
        cfs_autofree char *found = cfs_pattern_group(pattern, group);
        if (found && !cfs_strings_has(out, found))
            cfs_strings_add(out, found);
    }
}

void cfs_secrets_find(const char *text, struct cfs_strings *out)
{
    cfs_find_all(NAMED, "secret", text, out);
    cfs_find_all(PASSWORD_IN_URL, "secret", text, out);
    cfs_find_all(CONDA_TOKEN, "secret", text, out);

    cfs_autostrings struct cfs_strings logins = {0};
    cfs_find_all(IN_URL, "secret", text, &logins);
    for (size_t i = 0; i < logins.count; i++) {
        const char *login = logins.items[i];
        if (strcmp(login, "git@") == 0)
            continue;
        size_t length = strlen(login) - 1;
        size_t room = sodium_base64_ENCODED_LEN(length, sodium_base64_VARIANT_ORIGINAL);
        cfs_autofree char *basic = cfs_alloc(room);
        sodium_bin2base64(basic, room, (const uint8_t *)login, length,
                          sodium_base64_VARIANT_ORIGINAL);
        cfs_autofree char *in_url = cfs_format("//%s", login);
        if (!cfs_strings_has(out, in_url)) {
            cfs_strings_add(out, in_url);
            cfs_strings_addf(out, "Basic %s", basic);
        }
    }
}

bool cfs_secrets_within(const struct cfs_strings *secrets, const void *data, size_t size)
{
    for (size_t i = 0; size && i < secrets->count; i++)
        if (memmem(data, size, secrets->items[i], strlen(secrets->items[i])))
            return true;
    return false;
}
