/* From what an operator has in hand to what can be traced: the start of a digest, a lockfile's
 * integrity, or content whose packages are wanted. */
#include "carrelfs/catalog/package-index.h"
#include "carrelfs/common/audit.h"
#include "carrelfs/common/facts.h"
#include "carrelfs/common/routes.h"
#include "catalog/trace/history.h"
#include "common/attest/encoding.h"

#include <sodium.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>

#define INTEGRITY_PREFIX "sha512-"

struct file_search {
    cfs_entry_visitor *visit;
    void *context;
};

static int visit_new_file(void *context, const char *path, const struct cfs_entry *before,
                          const struct cfs_entry *after)
{
    (void)before;
    const struct file_search *search = context;
    if (!after)
        return CFS_WALK_SKIP;
    return S_ISREG(after->mode) ? search->visit(search->context, path, after) : 0;
}

/* Visits each file of every base at least once. Bases have much in common, so each is read only
 * where it differs from its parent. One that cannot be read is for fsck to report. */
static int visit_base_files(const struct cfs_store *store, cfs_entry_visitor *visit, void *context)
{
    cfs_autofree struct cfs_digest *ids = NULL;
    size_t count = 0;
    CFS_TRY(cfs_base_list(store, &ids, &count));
    for (size_t i = 0; i < count; i++) {
        cfs_auto(cfs_base) base = NULL;
        cfs_auto(cfs_base) parent = NULL;
        if (cfs_base_open_to_hide(store, &ids[i], &base) < 0)
            continue;
        (void)cfs_base_open_to_hide(store, &base->parent, &parent);
        (void)cfs_base_diff(store, parent, base, visit_new_file,
                            &(struct file_search){visit, context});
    }
    return 0;
}

/* ---- The start of a digest ---- */

struct prefix_search {
    const char *prefix;
    json_t *found; /* its keys are whole digests */
};

static void consider(const struct prefix_search *search, const char *hex)
{
    if (strncasecmp(hex, search->prefix, strlen(search->prefix)) == 0)
        json_object_set_new(search->found, hex, json_true());
}

static int consider_file(void *search, const char *path, const struct cfs_entry *entry)
{
    (void)path;
    consider(search, cfs_hex(&entry->content.digest).text);
    return 0;
}

static int consider_event(void *search, const struct cfs_audit_event *event)
{
    if (!cfs_digest_is_zero(&event->digest))
        consider(search, cfs_hex(&event->digest).text);
    return 0;
}

static int consider_logs(const struct cfs_store *store, struct prefix_search *search)
{
    json_auto_t *promotions = NULL, *warnings = json_array();
    CFS_TRY(cfs_history_load(store, warnings, &promotions));
    size_t i = 0, j = 0;
    const json_t *promotion = NULL, *file = NULL;
    json_array_foreach (promotions, i, promotion)
        json_array_foreach (json_object_get(promotion, "files"), j, file)
            consider(search, cfs_member(file, "sha256"));
    cfs_autostrings struct cfs_strings names = {0};
    CFS_TRY(cfs_audit_list(store, &names));
    struct cfs_audit_reading reading = {.visit = consider_event, .context = search};
    struct cfs_audit_summary summary;
    for (i = 0; i < names.count; i++)
        (void)cfs_audit_read(store, names.items[i], &reading, &summary); /* the trace warns of it */
    return 0;
}

int cfs_trace_find_digest(const struct cfs_store *store, const char *prefix, struct cfs_digest *out)
{
    json_auto_t *found = json_object();
    struct prefix_search search = {prefix, found};
    CFS_TRY(visit_base_files(store, consider_file, &search));
    CFS_TRY(consider_logs(store, &search));
    if (json_object_size(found) == 0)
        return cfs_fail(-ENOENT, "no base and no log has a file whose SHA-256 starts with %s",
                        prefix);
    if (json_object_size(found) > 1)
        return cfs_fail(-EINVAL, "%zu digests start with %s: give more of it, as --json prints it",
                        json_object_size(found), prefix);
    return cfs_digest_parse(json_object_iter_key(json_object_iter(found)), out);
}

/* ---- The packages that have some content ---- */

struct content_search {
    struct cfs_package_index *index;
    const struct cfs_digest *digest;
    struct cfs_strings *purls;
};

static int add_owners(void *context, const char *path, const struct cfs_entry *entry)
{
    const struct content_search *search = context;
    return cfs_digest_equal(&entry->content.digest, search->digest)
               ? cfs_package_index_owners(search->index, path, search->purls)
               : 0;
}

int cfs_trace_find_owners(const struct cfs_store *store, const struct cfs_profiles *profiles,
                          const struct cfs_digest *digest, struct cfs_strings *purls)
{
    cfs_auto(cfs_package_index) index = NULL;
    CFS_TRY(cfs_package_index_open(store, profiles, &index));
    return visit_base_files(store, add_owners, &(struct content_search){index, digest, purls});
}

/* ---- A lockfile's integrity ---- */

struct archive_search {
    const struct cfs_profiles *profiles;
    struct cfs_reader *reader;
    const uint8_t *sha512;
    struct cfs_strings *purls;
};

static int hash_archive(void *context, const char *path, const struct cfs_entry *entry)
{
    const struct archive_search *search = context;
    cfs_autofree char *purl =
        search->purls->count ? NULL : cfs_routes_copy_purl(search->profiles->routes, path, NULL);
    struct cfs_purl parts;
    if (!purl || !cfs_purl_split(purl, &parts) || !cfs_ecosystem(parts.type)->sha512)
        return 0;
    SHA512_CTX state;
    SHA512_Init(&state);
    for (uint64_t offset = 0; offset < entry->content.size; offset += CFS_CHUNK) {
        size_t size = CFS_MIN(CFS_CHUNK, entry->content.size - offset);
        const void *data = NULL;
        if (cfs_reader_peek(search->reader, &entry->content, offset, size, &data) < 0)
            return 0;
        SHA512_Update(&state, data, size);
    }
    uint8_t digest[SHA512_DIGEST_LENGTH];
    SHA512_Final(digest, &state);
    if (memcmp(digest, search->sha512, sizeof digest) == 0)
        cfs_strings_add(search->purls, purl);
    return 0;
}

int cfs_trace_find_integrity(const struct cfs_store *store, const struct cfs_profiles *profiles,
                             const char *integrity, struct cfs_strings *purls)
{
    uint8_t digest[SHA512_DIGEST_LENGTH];
    char hex[2 * sizeof digest + 1];
    if (!cfs_base64_decode_exact(integrity + strlen(INTEGRITY_PREFIX), digest, sizeof digest))
        return cfs_fail(-EINVAL,
                        "an integrity is " INTEGRITY_PREFIX " and 88 characters of base64");
    cfs_auto(cfs_package_index) index = NULL;
    CFS_TRY(cfs_package_index_open(store, profiles, &index));
    CFS_TRY(cfs_package_index_by_sha512(
        index, sodium_bin2hex(hex, sizeof hex, digest, sizeof digest), purls));
    if (purls->count)
        return 0;
    /* Only npm and pnpm put this digest in a path. */
    cfs_auto(cfs_reader) reader = NULL;
    CFS_TRY(cfs_reader_new(store, -1, &reader));
    CFS_TRY(visit_base_files(store, hash_archive,
                             &(struct archive_search){profiles, reader, digest, purls}));
    return purls->count ? 0
                        : cfs_fail(-ENOENT, "no base has an archive with that integrity; an agent "
                                            "may still have downloaded it, so trace the package's "
                                            "purl, such as pkg:npm/ms@2.1.3");
}
