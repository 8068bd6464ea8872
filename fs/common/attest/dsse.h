/* An envelope taken apart, for a reader that must look inside before it knows which key to try. */
#ifndef CARRELFS_ATTEST_DSSE_H
#define CARRELFS_ATTEST_DSSE_H

#include "carrelfs/common/attest.h"

#define CFS_DSSE_SIGNATURES_MAX 16

/* Valid when zeroed. */
struct cfs_envelope {
    const char *type; /* borrowed */
    struct cfs_buf payload;
    struct cfs_signature signatures[CFS_DSSE_SIGNATURES_MAX];
    size_t signature_count;
};
/* Checks no signature. -EBADMSG if it is malformed or of another type. */
int cfs_envelope_parse(const void *text, size_t size, const char *type, struct cfs_envelope *out);
bool cfs_envelope_signed_by(const struct cfs_envelope *envelope, const struct cfs_pubkey *key);
/* The key of `ring` that signed it, or NULL. */
const struct cfs_pubkey *cfs_envelope_find_key(const struct cfs_envelope *envelope,
                                               const struct cfs_keyring *ring);
void cfs_envelope_clear(struct cfs_envelope *envelope);

/* The one use of a private key's bytes. */
void cfs_key_sign(const struct cfs_key *key, const struct cfs_buf *message,
                  struct cfs_signature *out);

#endif
