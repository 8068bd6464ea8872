/* What a route makes of a path: its templates, and the package that they name. */
#include "internal.h"

#include "carrelfs/common/purl.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

static void lower(char *text)
{
    for (; *text; text++)
        *text = (char)tolower((uint8_t)*text);
}

/* The folders of a crate in cargo's index, such as "se/rd". */
static char *crate_prefix(const char *name)
{
    size_t length = strlen(name);
    if (length < 3)
        return cfs_format("%zu", length);
    return length == 3 ? cfs_format("3/%c", *name) : cfs_format("%.2s/%.2s", name, name + 2);
}

char *cfs_crate_index_path(const char *name)
{
    cfs_autofree char *prefix = crate_prefix(name);
    char *path = cfs_format("%s/%s", prefix, name);
    lower(path);
    return path;
}

char *cfs_crate_url(const char *dl, const char *name, const char *version, const char *checksum)
{
    if (!strchr(dl, '{'))
        return cfs_format("%s%s%s/%s/download", dl, cfs_has_suffix(dl, "/") ? "" : "/", name,
                          version);
    cfs_autofree char *prefix = crate_prefix(name), *small = crate_prefix(name);
    lower(small);
    return cfs_template_fill(dl, (const char *[]){"crate", name, "version", version, "prefix",
                                                  prefix, "lowerprefix", small, "sha256-checksum",
                                                  checksum, NULL});
}

static bool add_filtered(struct cfs_buf *out, const char *filter, char *text)
{
    cfs_autofree char *prefix = NULL;
    if (strcmp(filter, "normalized") == 0) {
        cfs_normalize_name(text);
    } else if (strcmp(filter, "capitals") == 0) {
        cfs_restore_capitals(text);
    } else if (strcmp(filter, "dots") == 0) {
        for (char *at = text; (at = strchr(at, '/'));)
            *at = '.';
    } else if (strcmp(filter, "lower") == 0) {
        lower(text);
    } else if (strcmp(filter, "prefix") == 0) {
        lower(text);
        prefix = crate_prefix(text);
    } else if (*filter) {
        return false;
    }
    cfs_buf_printf(out, "%s", prefix ? prefix : text);
    return true;
}

char *route_fill(const struct route *route, const char *template)
{
    if (!template)
        return NULL;
    cfs_autobuf struct cfs_buf out = {0};
    for (size_t length; *template; template += length + (template[length] == '}')) {
        length = strcspn(template, "{");
        cfs_buf_add(&out, template, length);
        if (!template[length])
            break;
        template += length + 1;
        length = strcspn(template, "}");
        cfs_autofree char *group = cfs_memdup(template, length);
        char *filter = group;
        strsep(&filter, ":");
        cfs_autofree char *value = cfs_pattern_group(route->path, group);
        if (!add_filtered(&out, filter ? filter : "", value ? value : (char[]){""}))
            return NULL;
    }
    return out.data ? (char *)cfs_steal(out.data) : cfs_strdup("");
}

bool route_takes(const struct route_kind *kind, const struct route *route, const char *path,
                 char **purl)
{
    *purl = NULL;
    if (!cfs_pattern_matches(route->path, path))
        return false;
    if (!route->version)
        return true;
    cfs_autofree char *name = route_fill(route, route->name);
    cfs_autofree char *version = route_fill(route, route->version);
    *purl = name && version ? cfs_purl_format(kind->purl_type, name, version) : NULL;
    return *purl;
}
