/* Finding npm's index files, and writing them. */
#include "carrelfs/common/formats.h"
#include "ecosystem/profiles/rules.h"

#include <sodium.h>
#include <stdlib.h>
#include <string.h>

bool cfs_profiles_is_index(const struct cfs_profiles *profiles, const char *path)
{
    const struct cfs_profile *profile = cfs_profiles_at(profiles, path);
    return profile && profile->cacache &&
           cfs_pattern_matches(profile->cacache, cfs_profile_inside(profile, path));
}

/* The time is 0, so the entry counts as stale and its bytes are the same in every view. */
static char *index_text(const char *key, const char *url, const char *integrity, uint64_t size)
{
    json_auto_t *entry =
        json_pack("{ss ss si sI s{si ss s{} s{} s{sb}}}", "key", key, "integrity", integrity,
                  "time", 0, "size", (json_int_t)size, "metadata", "time", 0, "url", url,
                  "reqHeaders", "resHeaders", "options", "compress", true);
    cfs_autofree char *json = json_dumps(entry, JSON_COMPACT);
    if (!json)
        return NULL;
    SHA_CTX sha1;
    uint8_t sum[SHA_DIGEST_LENGTH];
    char hex[2 * sizeof sum + 1];
    (void)SHA1_Init(&sha1);
    (void)SHA1_Update(&sha1, json, strlen(json));
    (void)SHA1_Final(sum, &sha1);
    return cfs_format("\n%s\t%s", sodium_bin2hex(hex, sizeof hex, sum, sizeof sum), json);
}

void cfs_profiles_cache(const struct cfs_profiles *profiles, const char *lockfile, const char *url,
                        const char *integrity, uint64_t size, struct cfs_cached *out)
{
    for (const struct cfs_profile *profile = profiles->items;
         profile < profiles->items + profiles->count; profile++) {
        if (!profile->cacache || !profile->recipe ||
            !cfs_patterns_match(&profile->recipe->lockfiles, lockfile))
            continue;
        cfs_autofree char *key = cfs_format(CFS_CACACHE_KEY "%s", url);
        struct cfs_digest digest = cfs_sha256(key, strlen(key));
        struct cfs_hex hex = cfs_hex(&digest);
        out->index = cfs_format("%s/_cacache/index-v5/%.2s/%.2s/%s", profile->folder, hex.text,
                                hex.text + 2, hex.text + 4);
        out->index_text = index_text(key, url, integrity, size);
        cfs_autofree char *content = cfs_cacache_content(integrity);
        if (content && out->index_text && cfs_profiles_is_index(profiles, out->index))
            out->content = cfs_format("%s/_cacache/%s", profile->folder, content);
        return;
    }
}

void cfs_cached_clear(struct cfs_cached *cached)
{
    free(cached->content);
    free(cached->index);
    free(cached->index_text);
    *cached = (struct cfs_cached){0};
}
