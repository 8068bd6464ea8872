/* One of npm's index files. */
#include "lockfiles/reader.h"

#include "carrelfs/common/purl.h"

/* GitHub's registry has "/download/@SCOPE/NAME/VERSION/DIGEST". */
static bool claim_download(FILE *out, char *url)
{
    char *name = strstr(url, "/download/@");
    if (!name)
        return false;
    name += strlen("/download/");
    *strrchr(url, '/') = '\0';
    char *version = strrchr(url, '/');
    if (!version || version < name)
        return false;
    *version++ = '\0';
    claims_package(out, name, version);
    return true;
}

/* A tarball's URL ends with "/NAME/-/NAME-VERSION.tgz", and a scope comes before that. */
static bool claim_tarball(FILE *out, char *url)
{
    char *file = strrchr(url, '/'), *marker = strstr(url, "/-/");
    if (!marker)
        return false;
    /* GitLab has one in the registry's own path. */
    for (char *later; (later = strstr(marker + 1, "/-/"));)
        marker = later;
    file[strlen(file) - strlen(".tgz")] = *marker = '\0';
    char *name = strrchr(url, '/');
    if (!name)
        return false;
    *name++ = '\0';
    size_t length = strlen(name);
    if (strncmp(++file, name, length) != 0 || file[length] != '-')
        return false;
    const char *scope = strrchr(url, '/');
    cfs_autofree char *full =
        scope && scope[1] == '@' ? cfs_format("%s/%s", scope + 1, name) : cfs_strdup(name);
    claims_package(out, full, file + length + 1);
    return true;
}

void claims_of_npm_index(FILE *out, const uint8_t *data, size_t size)
{
    cfs_autofree char *text = cfs_memdup(data, size);
    for (char *rest = text, *line; (line = strsep(&rest, "\n"));) {
        const char *tab = strchr(line, '\t'), *key, *integrity;
        json_auto_t *json = tab ? json_loads(tab + 1, 0, NULL) : NULL;
        if (!json || json_unpack(json, "{s:s, s:s}", "key", &key, "integrity", &integrity) < 0 ||
            !cfs_has_prefix(key, CFS_CACACHE_KEY))
            continue;
        cfs_autofree char *content = cfs_cacache_content(integrity);
        cfs_autofree char *url = cfs_strdup(key + strlen(CFS_CACACHE_KEY));
        if (!content)
            continue;
        cfs_percent_decode(url);
        if (!(cfs_has_suffix(url, ".tgz") ? claim_tarball : claim_download)(out, url))
            claims_package(out, "", "");
        claims_add(out, CFS_CLAIM_ARCHIVE, content);
    }
}
