/* Comparing a file with what lockfiles say of it. */
#include "launch/prefetch/internal.h"

#include "carrelfs/common/facts.h"

#include <sodium.h>

#define BLOCK (256 * CFS_KIB)

static bool is_named(const struct wanted *item, const char *prefix)
{
    size_t i = 0;
    const json_t *digest = NULL;
    json_array_foreach (item->digests, i, digest)
        if (json_is_string(digest) && cfs_has_prefix(json_string_value(digest), prefix))
            return true;
    return false;
}

/* What go.sum says of a go.mod or of a zip. It stays zero for a zip that cannot be read. */
static void add_go_digest(int fd, const char *url, struct measured *out)
{
    if (cfs_has_suffix(url, ".mod")) {
        cfs_autofree char *line = cfs_format("%s  go.mod\n", cfs_hex(&out->sha256).text);
        out->h1 = cfs_sha256(line, strlen(line));
    } else {
        (void)prefetch_go_zip_digest(fd, &out->h1);
    }
}

int prefetch_measure(struct wanted *item, int fd)
{
    struct measured *out = &item->measured;
    *out = (struct measured){0};
    /* npm's cache files an archive under one of these two. */
    bool sha1 = is_named(item, "sha1:");
    bool sha512 = is_named(item, "sha512:") || cfs_ecosystem(item->match.kind)->sha512;
    bool sha256 = is_named(item, "sha256:") || is_named(item, "h1:");
    struct cfs_hasher hasher;
    SHA512_CTX long_hasher;
    SHA_CTX short_hasher;
    cfs_hasher_init(&hasher);
    (void)SHA512_Init(&long_hasher);
    (void)SHA1_Init(&short_hasher);
    cfs_autofree uint8_t *block = cfs_resize(NULL, BLOCK, 1);
    ssize_t size = 0;
    for (; (size = cfs_pread_all(fd, block, BLOCK, out->size)) > 0; out->size += (uint64_t)size) {
        cfs_hasher_add(&hasher, block, sha256 ? (size_t)size : 0);
        (void)SHA512_Update(&long_hasher, block, sha512 ? (size_t)size : 0);
        (void)SHA1_Update(&short_hasher, block, sha1 ? (size_t)size : 0);
    }
    out->sha256 = cfs_hasher_end(&hasher);
    (void)SHA512_Final(out->sha512, &long_hasher);
    (void)SHA1_Final(out->sha1, &short_hasher);
    if (is_named(item, "h1:"))
        add_go_digest(fd, item->match.url, out);
    return size < 0 ? cfs_fail_errno("cannot read %s", item->match.copy) : 0;
}

static bool has_digest(const struct measured *file, const char *digest)
{
    const struct {
        const char *prefix;
        const uint8_t *bytes;
        size_t size;
    } kinds[] = {{"sha512:", file->sha512, sizeof file->sha512},
                 {"sha256:", file->sha256.bytes, sizeof file->sha256},
                 {"sha1:", file->sha1, sizeof file->sha1},
                 {"h1:", file->h1.bytes, sizeof file->h1}};
    char hex[2 * SHA512_DIGEST_LENGTH + 1];
    for (size_t i = 0; i < CFS_COUNT(kinds); i++)
        if (cfs_has_prefix(digest, kinds[i].prefix))
            return strcasecmp(digest + strlen(kinds[i].prefix),
                              sodium_bin2hex(hex, sizeof hex, kinds[i].bytes, kinds[i].size)) == 0;
    /* Some Python indexes give only an MD5, which the tool checks for itself. */
    return true;
}

bool prefetch_digest_fits(const struct wanted *item)
{
    size_t i = 0;
    const json_t *digest = NULL;
    json_array_foreach (item->digests, i, digest)
        if (!json_is_string(digest) || has_digest(&item->measured, json_string_value(digest)))
            return true;
    return false;
}
