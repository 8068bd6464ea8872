/* Package URLs, and how paths spell the names in them. */
#include "carrelfs/purl.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define ALPHANUMERIC "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789"

static bool is_word(const char *text, size_t length, const char *bytes)
{
    return length && strspn(text, bytes) >= length && (isalnum((uint8_t)*text) || *text == '_');
}

/* npm reads "a/b" as a repository, and a name or version that ends like an archive as a file. */
static bool is_npm_package(const char *name, const char *version)
{
    const char *slash = strchr(name, '/');
    if (name[0] == '@' ? !slash || strchr(slash + 1, '/') : slash != NULL)
        return false;
    return isdigit((uint8_t)*version) && !strchr(version, ':') && !strcasestr(version, ".tgz") &&
           !strcasestr(version, ".tar");
}

static bool is_valid(const char *type, const char *name, const char *version)
{
    struct cfs_purl room;
    if (strlen(type) >= sizeof room.type || strlen(name) >= sizeof room.name ||
        strlen(version) >= sizeof room.version ||
        !is_word(type, strlen(type), "abcdefghijklmnopqrstuvwxyz0123456789.-") ||
        !is_word(version, strlen(version), ALPHANUMERIC "._+~:!-"))
        return false;
    bool npm = strcmp(type, "npm") == 0;
    if (npm && !is_npm_package(name, version))
        return false;
    for (const char *at = name + (npm && name[0] == '@');; at++) {
        size_t length = strcspn(at, "/");
        if (!is_word(at, length, ALPHANUMERIC "._+~-"))
            return false;
        at += length;
        if (!*at)
            return true;
    }
}

void cfs_percent_decode(char *text)
{
    char *out = text;
    for (; *text; text++) {
        if (text[0] == '%' && isxdigit((uint8_t)text[1]) && isxdigit((uint8_t)text[2]) &&
            (text[1] != '0' || text[2] != '0')) {
            *out++ = (char)strtol((char[]){text[1], text[2], '\0'}, NULL, 16);
            text += 2;
        } else {
            *out++ = *text;
        }
    }
    *out = '\0';
}

static void percent_encode(struct cfs_buf *out, const char *text)
{
    for (; *text; text++)
        cfs_buf_printf(out, strchr("@+!", *text) ? "%%%02X" : "%c", *text);
}

char *cfs_purl_format(const char *type, const char *name, const char *version)
{
    if (!is_valid(type, name, version))
        return NULL;
    struct cfs_buf out = {0};
    cfs_buf_printf(&out, "pkg:%s/", type);
    percent_encode(&out, name);
    cfs_buf_printf(&out, "@");
    percent_encode(&out, version);
    return (char *)out.data;
}

int cfs_purl_parse(const char *text, struct cfs_purl *out)
{
    cfs_autofree char *type = cfs_strdup(cfs_has_prefix(text, "pkg:") ? text + strlen("pkg:") : "");
    char *name = strchr(type, '/');
    char *version = name ? strrchr(name, '@') : NULL;
    if (version) {
        *name++ = *version++ = '\0';
        cfs_percent_decode(name);
        cfs_percent_decode(version);
    }
    if (!version || !is_valid(type, name, version)) {
        cfs_autofree char *shown = cfs_escape(text);
        return cfs_fail(-EINVAL, "%s is not a package URL such as pkg:npm/ms@2.1.3", shown);
    }
    snprintf(out->type, sizeof out->type, "%s", type);
    snprintf(out->name, sizeof out->name, "%s", name);
    snprintf(out->version, sizeof out->version, "%s", version);
    return 0;
}

void cfs_restore_capitals(char *text)
{
    char *out = text;
    for (; *text; text++) {
        if (*text == '!' && islower((uint8_t)text[1]))
            *out++ = (char)toupper((uint8_t) * ++text);
        else
            *out++ = *text;
    }
    *out = '\0';
}
