/* The bases that a store has, and which is current. */
#include "common/store/internal.h"

#include "carrelfs/common/base-names.h"
#include "common/attest/dsse.h"

#include <string.h>
#include <strings.h>

#define MANIFEST_MAX (16 * CFS_MIB)

static int read_manifest(const struct cfs_store *store, const struct cfs_digest *id,
                         struct cfs_buf *envelope)
{
    int rc =
        cfs_read_file(store->fd, cfs_name_of(CFS_DIR_BASES "/", id).text, MANIFEST_MAX, envelope);
    if (rc == -ENOENT)
        return cfs_fail(rc, "there is no base %s; see carrelfs base list", cfs_hex(id).text);
    return rc;
}

int cfs_base_open_to_hide(const struct cfs_store *store, const struct cfs_digest *id,
                          struct cfs_base **out)
{
    cfs_autobuf struct cfs_buf envelope = {0};
    __attribute__((cleanup(cfs_envelope_clear))) struct cfs_envelope parsed = {0};
    cfs_auto(cfs_base) base = cfs_alloc(sizeof *base);
    CFS_TRY(read_manifest(store, id, &envelope));
    CFS_TRY(cfs_envelope_parse(envelope.data, envelope.size, CFS_TYPE_BASE, &parsed));
    CFS_TRY(cfs_manifest_parse(parsed.payload.data, parsed.payload.size, base));
    if (!cfs_digest_equal(&base->id, id))
        return cfs_fail(-EBADMSG, "its manifest is damaged");
    *out = cfs_steal(base);
    return 0;
}

int cfs_base_open(const struct cfs_store *store, const struct cfs_digest *id, struct cfs_base **out)
{
    if (cfs_digest_is_zero(id)) {
        *out = cfs_alloc(sizeof **out);
        (*out)->root = cfs_empty_root(0);
        return 0;
    }
    cfs_autobuf struct cfs_buf envelope = {0};
    CFS_TRY(read_manifest(store, id, &envelope));
    cfs_autokeyring struct cfs_keyring ring = {0};
    CFS_TRY(cfs_store_keyring(store, &ring));
    cfs_auto(cfs_base) base = NULL;
    int rc = cfs_base_parse(envelope.data, envelope.size, &ring, &base);
    if (rc == 0 && !cfs_digest_equal(&base->id, id))
        rc = cfs_fail(-EBADMSG, "its signature is for another base");
    if (rc < 0)
        return cfs_context(rc, "base %s is refused", cfs_hex(id).text);
    *out = cfs_steal(base);
    return 0;
}

int cfs_base_list(const struct cfs_store *store, struct cfs_digest **ids, size_t *count)
{
    return cfs_list_digests(store->fd, CFS_DIR_BASES, ids, count);
}

int cfs_base_current(const struct cfs_store *store, struct cfs_digest *out)
{
    return cfs_base_name_read(store, store->base_name, out);
}

int cfs_base_resolve(const struct cfs_store *store, const char *text, struct cfs_digest *out)
{
    *out = (struct cfs_digest){0};
    if (strcmp(text, "none") == 0)
        return 0;
    if (cfs_base_name_exists(store, text))
        return cfs_base_name_read(store, text, out);
    const char *prefix = cfs_has_prefix(text, "sha256:") ? strchr(text, ':') + 1 : text;
    cfs_autofree struct cfs_digest *ids = NULL;
    size_t count = 0, matches = 0;
    CFS_TRY(cfs_base_list(store, &ids, &count));
    for (size_t i = 0; *prefix && i < count; i++) {
        if (strncasecmp(cfs_hex(&ids[i]).text, prefix, strlen(prefix)) == 0) {
            *out = ids[i];
            matches++;
        }
    }
    if (matches > 1)
        return cfs_fail(-EINVAL, "%zu bases start with %s; give more digits", matches, text);
    return matches ? 0 : cfs_fail(-ENOENT, "there is no base '%s'; see carrelfs base list", text);
}

json_t *cfs_base_json(const struct cfs_digest *id)
{
    return cfs_digest_is_zero(id) ? json_null() : json_string(cfs_hex(id).text);
}
