/* Small JSON files under remote/ in the store. */
#include "remote/transfer.h"

#include <fcntl.h>
#include <unistd.h>

int cfs_record_load(const struct cfs_store *store, const char *kind, const struct cfs_digest *name,
                    json_t **out)
{
    cfs_autofree char *path = cfs_format(CFS_DIR_REMOTE "/%s/%s", kind, cfs_hex(name).text);
    *out = NULL;
    int rc = cfs_json_load(store->fd, path, out);
    return rc == -ENOENT ? 0 : rc;
}

int cfs_record_save(const struct cfs_store *store, const char *kind, const struct cfs_digest *name,
                    json_t *value)
{
    json_auto_t *owned = value;
    cfs_autoclose int remote = cfs_make_dir(store->fd, CFS_DIR_REMOTE);
    CFS_TRY(remote);
    cfs_autoclose int folder = cfs_make_dir(remote, kind);
    CFS_TRY(folder);
    return cfs_json_save(folder, cfs_hex(name).text, owned);
}

bool cfs_layer_recall(const struct cfs_store *store, const struct cfs_digest *pack,
                      struct cfs_layer *out, struct cfs_buf *needs)
{
    json_auto_t *record = NULL;
    const char *digest = NULL;
    json_int_t size = 0;
    int patch = 0;
    json_t *ids = NULL;
    if (cfs_record_load(store, "layers", pack, &record) < 0 ||
        json_unpack(record, "{ss sI sb so}", "digest", &digest, "size", &size, "patch", &patch,
                    "needs", &ids) < 0 ||
        size <= 0)
        return false;
    *out = (struct cfs_layer){.size = (uint64_t)size, .pack = *pack, .patch = patch};
    for (size_t i = 0; i < json_array_size(ids); i++) {
        const char *id = json_string_value(json_array_get(ids, i));
        if (!id || cfs_digest_parse(id, cfs_buf_grow(needs, CFS_DIGEST_SIZE)) < 0)
            return false;
    }
    return cfs_digest_parse(digest, &out->digest) == 0;
}

int cfs_layer_remember(const struct cfs_store *store, const struct cfs_layer *layer,
                       const struct cfs_buf *needs)
{
    json_t *ids = json_array();
    for (size_t at = 0; at < needs->size; at += CFS_DIGEST_SIZE)
        json_array_append_new(
            ids, json_string(cfs_hex((const struct cfs_digest *)(needs->data + at)).text));
    return cfs_record_save(store, "layers", &layer->pack,
                           json_pack("{ss sI sb so}", "digest", cfs_hex(&layer->digest).text,
                                     "size", (json_int_t)layer->size, "patch", layer->patch,
                                     "needs", ids));
}

/* Drops each record in `records` whose namesake in `subjects` is gone. */
static void prune(const struct cfs_store *store, const char *records, const char *subjects)
{
    cfs_autoclose int folder = cfs_open_dir(store->fd, records);
    cfs_autostrings struct cfs_strings names = {0};
    if (folder < 0 || cfs_list_dir(folder, ".", &names) < 0)
        return;
    for (size_t i = 0; i < names.count; i++) {
        cfs_autofree char *subject = cfs_format("%s/%s", subjects, names.items[i]);
        bool being_written = names.items[i][0] == '.';
        if (!being_written && faccessat(store->fd, subject, F_OK, 0) < 0 && errno == ENOENT)
            (void)unlinkat(folder, names.items[i], 0);
    }
}

void cfs_records_prune(const struct cfs_store *store)
{
    prune(store, CFS_DIR_REMOTE "/layers", CFS_DIR_PACKS);
    prune(store, CFS_DIR_REMOTE "/bases", CFS_DIR_BASES);
}
