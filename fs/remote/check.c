/* Checks a pulled tree before it may become current. Its files' bytes need no second look here:
 * each pack matched a signed digest as it arrived, and every read checks again. */
#include "remote/transfer.h"

#include <sys/stat.h>

struct check {
    const struct cfs_base *base;
    const struct cfs_keyring *ring;
    struct cfs_table trusted, untrusted; /* the signers that have been checked */
    uint64_t files, bytes, untrusted_files;
};

static bool is_within_packs(const struct check *check, const struct cfs_content *content)
{
    if (content->size == 0)
        return true;
    const struct cfs_pack_info *pack = cfs_base_pack(check->base, &content->pack);
    return pack && content->offset <= pack->size && content->size <= pack->size - content->offset;
}

static bool is_trusted(struct check *check, const struct cfs_signer *signer)
{
    if (!cfs_table_find(&check->trusted, signer) && !cfs_table_find(&check->untrusted, signer))
        cfs_table_add(cfs_signer_check(signer, CFS_OPERATOR, check->ring) ? &check->trusted
                                                                          : &check->untrusted,
                      signer);
    return cfs_table_find(&check->trusted, signer);
}

static int visit(void *context, const char *path, const struct cfs_entry *entry)
{
    struct check *check = context;
    if (!S_ISLNK(entry->mode) && !is_within_packs(check, &entry->content)) {
        cfs_autofree char *shown = cfs_escape(path);
        return cfs_fail(-EBADMSG, "/%s lies outside the base's packs", shown);
    }
    if (S_ISREG(entry->mode)) {
        check->files++;
        check->bytes += entry->content.size;
        check->untrusted_files += !is_trusted(check, entry->signer);
    }
    return 0;
}

int cfs_pulled_tree_check(const struct cfs_store *store, const struct cfs_base *base,
                          const struct cfs_keyring *ring, uint64_t *untrusted_files)
{
    struct check check = {base, ring, CFS_SET_OF(struct cfs_signer), CFS_SET_OF(struct cfs_signer)};
    int rc = visit(&check, "", &base->root);
    if (rc == 0)
        rc = cfs_base_walk(store, base, visit, &check);
    if (rc == 0 && (check.files != base->files || check.bytes != base->bytes))
        rc = cfs_fail(-EBADMSG, "it does not have the files that its manifest counts");
    *untrusted_files = check.untrusted_files;
    cfs_table_clear(&check.trusted);
    cfs_table_clear(&check.untrusted);
    return rc < 0 ? cfs_context(rc, "the base's tree is not sound") : 0;
}
