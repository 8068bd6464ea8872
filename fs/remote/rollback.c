/* Notices a tag that goes back. Every old base keeps its good signature, so only memory can. */
#include "remote/transfer.h"

#include <string.h>

#define ADVICE "; if that is meant, pull with --allow-rollback"

static struct cfs_digest record_name(const struct cfs_reference *reference)
{
    cfs_autofree char *text = cfs_reference_text(reference);
    return cfs_sha256(text, strlen(text));
}

int cfs_tag_check(const struct cfs_store *store, const struct cfs_reference *reference,
                  const struct cfs_base *base, int64_t published)
{
    struct cfs_digest name = record_name(reference);
    json_auto_t *record = NULL;
    int rc = cfs_record_load(store, "tags", &name, &record);
    if (rc == 0 && !record)
        return 0;
    const char *id = NULL;
    const char *key = NULL;
    json_int_t sequence = 0;
    json_int_t made = 0;
    json_int_t last_published = 0;
    if (rc < 0 || json_unpack(record, "{ss ss sI sI sI}", "base", &id, "key", &key, "sequence",
                              &sequence, "time", &made, "published", &last_published) < 0)
        return cfs_fail(-EBADMSG,
                        "cannot read %s/" CFS_DIR_REMOTE
                        "/tags/%s, which says what the tag gave before; to "
                        "replace it, pull with --allow-rollback",
                        store->path, cfs_hex(&name).text);

    if (strcmp(id, cfs_hex(&base->id).text) == 0) {
        if (published >= last_published)
            return 0;
        return cfs_fail(-ESTALE, "the tag has gone back to an older list of revocations" ADVICE);
    }
    /* Sequence numbers order one key's bases whatever its clock did; two keys share only time. */
    bool by_sequence = strcmp(key, cfs_pubkey_id(&base->signed_by).text) == 0 &&
                       base->sequence != (uint64_t)sequence;
    if (by_sequence ? base->sequence > (uint64_t)sequence : base->time > made)
        return 0;
    return cfs_fail(-ESTALE, "the tag has gone back from the base %.12s to the older %.12s" ADVICE,
                    id, cfs_hex(&base->id).text);
}

int cfs_tag_remember(const struct cfs_store *store, const struct cfs_reference *reference,
                     const struct cfs_base *base, int64_t published)
{
    if (!reference->tag[0])
        return 0;
    struct cfs_digest name = record_name(reference);
    cfs_autofree char *text = cfs_reference_text(reference);
    return cfs_record_save(
        store, "tags", &name,
        json_pack("{ss ss ss sI sI sI}", "reference", text, "base", cfs_hex(&base->id).text, "key",
                  cfs_pubkey_id(&base->signed_by).text, "sequence", (json_int_t)base->sequence,
                  "time", (json_int_t)base->time, "published", (json_int_t)published));
}
