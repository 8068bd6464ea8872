/* go.sum, and the digest that it gives for a module's zip. */
#include "lockfiles/reader.h"

#include <zip.h>

#define SPACES " \t\r"
#define OF_GO_MOD "/go.mod"
#define H1 "h1:"
/* Go's own limit on a module, unpacked. */
#define MODULE_MAX (500 * CFS_MIB)

/* A module proxy's paths have '!' and a small letter for each capital. */
static json_t *proxy_path(const char *module, const char *version, const char *suffix)
{
    cfs_autofree char *plain = cfs_format("%s/@v/%s.%s", module, version, suffix);
    cfs_autobuf struct cfs_buf path = {0};
    for (const char *at = plain; *at; at++) {
        bool capital = *at >= 'A' && *at <= 'Z';
        cfs_buf_printf(&path, "%s%c", capital ? "!" : "", capital ? *at + ('a' - 'A') : *at);
    }
    return json_string((char *)path.data);
}

static void add(struct listing *listing, json_t *path, const char *sum)
{
    json_t *digest = sum && cfs_has_prefix(sum, H1)
                         ? digest_from_base64("h1", sum + strlen(H1), strlen(sum) - strlen(H1))
                         : NULL;
    listing_add(listing,
                json_pack("{s:s, s:o, s:o*}", "kind", "golang", "path", path, "digest", digest));
}

int read_go(const char *text, struct listing *listing)
{
    cfs_autofree char *copy = cfs_strdup(text);
    size_t number = 0;
    for (char *rest = copy, *line = NULL; (line = strsep(&rest, "\n"));) {
        number++;
        char *words = NULL;
        const char *module = strtok_r(line, SPACES, &words);
        char *version = strtok_r(NULL, SPACES, &words);
        const char *sum = strtok_r(NULL, SPACES, &words);
        if (!module)
            continue;
        if (!sum)
            return cfs_fail(-EBADMSG, "line %zu: a module, a version and a sum were expected",
                            number);
        CFS_TRY(listing_count(listing, 1));
        if (cfs_has_suffix(version, OF_GO_MOD)) {
            version[strlen(version) - strlen(OF_GO_MOD)] = '\0';
            add(listing, proxy_path(module, version, "mod"), sum);
        } else {
            add(listing, proxy_path(module, version, "zip"), sum);
            add(listing, proxy_path(module, version, "info"), NULL);
        }
    }
    return 0;
}

static int hash_member(zip_t *zip, const char *name, uint64_t *total, struct cfs_digest *out)
{
    zip_file_t *file = zip_fopen(zip, name, ZIP_FL_ENC_RAW);
    if (!file)
        return cfs_fail(-EBADMSG, "its zip cannot be read: %s", zip_strerror(zip));
    struct cfs_hasher hasher;
    cfs_hasher_init(&hasher);
    uint8_t block[64 * CFS_KIB];
    zip_int64_t size = 0;
    while (*total <= MODULE_MAX && (size = zip_fread(file, block, sizeof block)) > 0) {
        cfs_hasher_add(&hasher, block, (size_t)size);
        *total += (uint64_t)size;
    }
    (void)zip_fclose(file);
    *out = cfs_hasher_end(&hasher);
    return size ? cfs_fail(-EBADMSG, "its zip is damaged, or holds more than a module may") : 0;
}

/* The digest is that of the lines that sha256sum would print for the files, sorted by name. */
int go_zip_digest(int fd, json_t **answer)
{
    zip_t *zip = zip_fdopen(fd, 0, NULL);
    if (!zip)
        return cfs_fail(-EBADMSG, "it is not a zip");
    cfs_autostrings struct cfs_strings names = {0};
    const char *name = NULL;
    while ((name = zip_get_name(zip, names.count, ZIP_FL_ENC_RAW)))
        cfs_strings_add(&names, name);
    cfs_strings_sort(&names);
    cfs_autobuf struct cfs_buf lines = {0};
    uint64_t total = 0;
    int rc = 0;
    for (size_t i = 0; i < names.count && rc == 0; i++) {
        struct cfs_digest digest = {0};
        rc = hash_member(zip, names.items[i], &total, &digest);
        cfs_buf_printf(&lines, "%s  %s\n", cfs_hex(&digest).text, names.items[i]);
    }
    zip_discard(zip);
    CFS_TRY(rc);
    struct cfs_digest whole = cfs_sha256(lines.data, lines.size);
    *answer = json_pack("{s:s}", "digest", cfs_hex(&whole).text);
    return 0;
}
