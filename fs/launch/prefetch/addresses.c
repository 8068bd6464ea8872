/* From a lockfile's entries to addresses at the operator's registries. */
#include "launch/prefetch/internal.h"

/* The prefix that the entry's tool will ask under: its scope's registry, or else the main one. */
static const char *find_registry(const struct cfs_upstreams *upstreams, const json_t *entry)
{
    const char *kind = cfs_json_text(entry, "kind");
    const char *scope = cfs_json_text(entry, "scope");
    const char *found = NULL;
    if (cfs_json_text(entry, "index"))
        return cfs_json_text(entry, "index");
    for (size_t i = 0; kind && i < upstreams->count; i++) {
        const struct cfs_upstream *upstream = &upstreams->items[i];
        if (strcmp(upstream->kind, kind) != 0 || upstream->role)
            continue;
        if (upstream->scope && scope && strcmp(upstream->scope, scope) == 0)
            return upstream->url;
        if (!upstream->scope && !upstream->extra && !found)
            found = upstream->url;
    }
    return found;
}

static char *join(const char *prefix, const char *path)
{
    if (!prefix || !path)
        return NULL;
    return cfs_format("%s%s%s", prefix, cfs_has_suffix(prefix, "/") ? "" : "/", path);
}

char *prefetch_entry_url(const struct cfs_upstreams *upstreams, const json_t *entry)
{
    const char *url = cfs_json_text(entry, "url");
    return url ? cfs_strdup(url)
               : join(find_registry(upstreams, entry), cfs_json_text(entry, "path"));
}

char *prefetch_crate_config_url(const struct cfs_upstreams *upstreams, const json_t *entry)
{
    return cfs_json_text(entry, "crate") ? join(find_registry(upstreams, entry), "config.json")
                                         : NULL;
}

char *prefetch_crate_url(const char *dl, const json_t *entry)
{
    const char *name = cfs_json_text(entry, "crate");
    const char *version = cfs_json_text(entry, "version");
    const char *digest = cfs_json_text(entry, "digest");
    if (!dl || !version)
        return NULL;
    const char *checksum = digest ? strchr(digest, ':') : NULL;
    return cfs_crate_url(dl, name, version, checksum ? checksum + 1 : "");
}
