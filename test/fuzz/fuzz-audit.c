/* The audit log, which a view's server writes and the operator's commands read. */
#include "fuzz.h"

#include "common/audit/format.h"

#include <string.h>

static void audit_record_start(void)
{
    const struct cfs_audit_record record = {
        .kind = CFS_AUDIT_PRODUCED, .size = 300, .text = (const uint8_t *)"a/path", .text_size = 6};
    struct cfs_digest link = {0};
    cfs_autobuf struct cfs_buf seed = {0};
    cfs_buf_add(&seed, &link, sizeof link);
    cfs_audit_encode(&record, &link, &seed);
    fuzz_seed(seed.data, seed.size);
}

FUZZ_RUN(audit_record)
{
    struct cfs_audit_record record;
    size_t followed = size >= CFS_AUDIT_LINK ? cfs_audit_follow(data, size, &record) : 0;
    size_t skip = CFS_MIN(size, CFS_AUDIT_LINK);
    ssize_t length = cfs_audit_parse(data + skip, size - skip, &record);
    FUZZ_CHECK(followed == 0 || (ssize_t)followed == length);
    if (length <= 0)
        return false;
    FUZZ_CHECK((size_t)length <= size - skip && record.text_size < (size_t)length);
    FUZZ_CHECK(record.text >= data && record.text + record.text_size <= data + size);
    return followed > 0;
}
FUZZ_TARGET(audit_record, 20000)

static void audit_head_start(void)
{
    struct cfs_signer signer;
    cfs_signer_issue(fuzz_key(), "a", cfs_key_public(fuzz_key()), &signer);
    struct cfs_audit_head head = cfs_audit_head_empty("a");
    cfs_autobuf struct cfs_buf seed = {0};
    cfs_audit_head_sign(&head, "a", fuzz_key(), &signer, &seed);
    fuzz_seed(seed.data, seed.size);
}

/* The key signed only the empty head. */
FUZZ_RUN(audit_head)
{
    struct cfs_audit_head head;
    struct cfs_signer signer;
    if (!cfs_audit_head_parse(data, size, "a", &head, &signer))
        return false;
    struct cfs_audit_head empty = cfs_audit_head_empty("a");
    if (cfs_keyring_has(fuzz_keyring(), &signer.key))
        FUZZ_CHECK(memcmp(&head, &empty, sizeof head) == 0);
    return true;
}
FUZZ_TARGET(audit_head, 5000)
