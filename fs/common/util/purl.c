/* Package URLs, and how paths spell the names in them. */
#include "carrelfs/common/purl.h"

#include "carrelfs/common/facts.h"
#include "carrelfs/common/versions.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define ALPHANUMERIC "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789"

static bool is_word(const char *text, size_t length, const char *bytes)
{
    return length && strspn(text, bytes) >= length && (isalnum((uint8_t)*text) || *text == '_');
}

/* npm reads "a/b" as a repository. */
static bool is_scoped_or_plain(const char *name, char sign)
{
    const char *slash = strchr(name, '/');
    return name[0] == sign ? slash && !strchr(slash + 1, '/') : !slash;
}

/* And it reads a version that ends like an archive as a file. */
static bool is_no_spec(const char *version)
{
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
    const struct cfs_ecosystem *facts = cfs_ecosystem(type);
    const char *sign = facts->scope_sign;
    if ((sign && !is_scoped_or_plain(name, *sign)) ||
        (facts->version_specs && !is_no_spec(version)))
        return false;
    for (const char *at = name + (sign && name[0] == *sign);; at++) {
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
    for (size_t size; *text; text += size + (text[size] != '\0')) {
        size = strcspn(text, "@+!");
        cfs_buf_add(out, text, size);
        if (text[size])
            cfs_buf_printf(out, "%%%02X", text[size]);
    }
}

void cfs_normalize_name(char *name)
{
    char *out = name;
    for (const char *at = name; *at; at++) {
        if (!strchr("-_.", *at))
            *out++ = (char)tolower((uint8_t)*at);
        else if (out == name || out[-1] != '-')
            *out++ = '-';
    }
    *out = '\0';
}

static char *canonical_name(const char *type, const char *name)
{
    const struct cfs_ecosystem *facts = cfs_ecosystem(type);
    if (facts->vendor && !strchr(name, '/'))
        return cfs_format("%s/%s", facts->vendor, name);
    char *copy = cfs_strdup(name);
    if (facts->normalized)
        cfs_normalize_name(copy);
    return copy;
}

/* An empty version is left out. */
static char *spell(const char *type, const char *name, const char *version)
{
    struct cfs_buf out = {0};
    cfs_buf_printf(&out, "pkg:%s/", type);
    percent_encode(&out, name);
    if (*version)
        cfs_buf_printf(&out, "@");
    percent_encode(&out, version);
    return (char *)out.data;
}

char *cfs_purl_format(const char *type, const char *name, const char *version)
{
    cfs_autofree char *canonical = canonical_name(type, name);
    return is_valid(type, canonical, version) ? spell(type, canonical, version) : NULL;
}

bool cfs_purl_split(const char *text, struct cfs_purl *out)
{
    cfs_autofree char *type = cfs_strdup(cfs_has_prefix(text, "pkg:") ? text + strlen("pkg:") : "");
    char *name = strchr(type, '/');
    if (!name || !name[1])
        return false;
    *name++ = '\0';
    char *version = strrchr(name + 1, '@');
    if (version) {
        *version++ = '\0';
        cfs_percent_decode(version);
    }
    cfs_percent_decode(name);
    cfs_autofree char *canonical = canonical_name(type, name);
    if (!is_valid(type, canonical, version ? version : "0") &&
        (!version || !is_valid(type, canonical, "0") || strlen(version) >= sizeof out->version ||
         cfs_version_range_check(type, version) < 0))
        return false;
    snprintf(out->type, sizeof out->type, "%s", type);
    snprintf(out->name, sizeof out->name, "%s", canonical);
    snprintf(out->version, sizeof out->version, "%s", version ? version : "");
    return true;
}

int cfs_purl_parse(const char *text, struct cfs_purl *out)
{
    if (cfs_purl_split(text, out) && is_valid(out->type, out->name, out->version))
        return 0;
    cfs_autofree char *shown = cfs_escape(text);
    return cfs_fail(
        -EINVAL, "%s is not a package URL with an exact version, such as pkg:npm/ms@2.1.3", shown);
}

/* A Maven snapshot's builds, such as 1.0-20240102.030405-6, are all served as 1.0-SNAPSHOT. */
static void name_snapshot(char *version)
{
    for (char *dash = version; (dash = strchr(dash, '-')); dash++) {
        int end = 0;
        (void)sscanf(dash, "-%*8[0-9].%*6[0-9]-%*[0-9]%n", &end);
        if ((size_t)end >= strlen("-20240102.030405-6") && !dash[end])
            memcpy(dash, "-SNAPSHOT", sizeof "-SNAPSHOT");
    }
}

int cfs_purl_selector(const char *text, char **out)
{
    /* xargs leaves a list's BOM and its carriage returns in the words. */
    text += cfs_bom_size(text);
    size_t size = strcspn(text, "?#");
    cfs_autofree char *bare = cfs_memdup(text, size - (!text[size] && cfs_has_suffix(text, "\r")));
    for (char *at = bare; *at && *at != '/'; at++)
        *at = (char)tolower((uint8_t)*at);
    struct cfs_purl purl;
    cfs_error_set("it is written as pkg:npm/ms@2.1.3 for one version, as pkg:npm/ms@2.x for a "
                  "range, or as pkg:npm/ms for all");
    if (cfs_purl_split(bare, &purl)) {
        if (cfs_ecosystem(purl.type)->snapshots)
            name_snapshot(purl.version);
        *out = spell(purl.type, purl.name, purl.version);
        return 0;
    }
    cfs_autofree char *shown = cfs_escape(text);
    return cfs_context(-EINVAL, "%.300s is not a package URL", shown);
}

int cfs_purl_selector_check(const char *selector)
{
    struct cfs_purl purl = {""};
    (void)cfs_purl_split(selector, &purl);
    const char *form = cfs_ecosystem(purl.type)->name_form;
    if (form && !strchr(purl.name, '/') != !strchr(form, '/'))
        return cfs_fail(-EINVAL, "%s can match nothing: write pkg:%s/%s", selector, purl.type,
                        form);
    if (*purl.version && cfs_version_range_check(purl.type, purl.version) < 0)
        return cfs_context(-EINVAL, "%s can match nothing", selector);
    return 0;
}

/* No file's name tells a Debian package's vendor. Advisories write Go's names in small letters. */
char *cfs_package_key(const char *type, const char *name)
{
    const struct cfs_ecosystem *facts = cfs_ecosystem(type);
    char *key = cfs_format("%s/%s", type, facts->vendor ? basename(name) : name);
    if (facts->normalized)
        cfs_normalize_name(key);
    for (char *at = key; facts->any_case && *at; at++)
        *at = (char)tolower((uint8_t)*at);
    for (char *at = key; facts->underscore_is_dash && (at = strchr(at, '_'));)
        *at = '-';
    return key;
}

char *cfs_purl_key(const char *purl)
{
    struct cfs_purl parts;
    if (!cfs_purl_split(purl, &parts))
        return NULL;
    char *version = parts.version;
    const struct cfs_ecosystem *facts = cfs_ecosystem(parts.type);
    if (facts->versions == CFS_VERSIONS_DEBIAN && isdigit((uint8_t)*version)) {
        /* A repository's files have no epoch in their names. */
        version = strchr(version, ':') ? strchr(version, ':') + 1 : version;
    } else if (facts->leading_v) {
        version += *version == 'v' && version[1];
    } else if (facts->versions == CFS_VERSIONS_PYTHON) {
        while (!version[strspn(version, "0123456789.")] && cfs_has_suffix(version, ".0"))
            version[strlen(version) - strlen(".0")] = '\0';
    }
    cfs_autofree char *package = cfs_package_key(parts.type, parts.name);
    return cfs_format("%s %s%s", package, version, *version ? " " : "");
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
