/* Keys, DSSE envelopes and in-toto statements. No file of the store is touched here. */
#ifndef CARRELFS_COMMON_ATTEST_H
#define CARRELFS_COMMON_ATTEST_H

#include "carrelfs/common/util.h"

#define CFS_OPERATOR "operator"
#define CFS_PRINCIPAL_MAX 128
#define CFS_PURL_MAX 255

#define CFS_XATTR_PREFIX "user.carrelfs."
#define CFS_XATTR_SHA256 CFS_XATTR_PREFIX "sha256"
#define CFS_XATTR_ORIGIN CFS_XATTR_PREFIX "origin"
#define CFS_XATTR_PRINCIPAL CFS_XATTR_PREFIX "principal"
#define CFS_XATTR_PROVENANCE CFS_XATTR_PREFIX "provenance"
#define CFS_XATTR_SIGNER CFS_XATTR_PREFIX "signer"
/* The purl of a file that prefetch gave. Unlike the others it is stored, and is not signed. */
#define CFS_XATTR_PREFETCHED CFS_XATTR_PREFIX "prefetched"

/* Each kind of signed object has its own payloadType, so none can stand in for another. */
#define CFS_TYPE_STATEMENT "application/vnd.in-toto+json"
#define CFS_TYPE_SIGNER "application/vnd.carrelfs.signer.v1+json"
#define CFS_TYPE_BASE "application/vnd.carrelfs.base.v1+json"
#define CFS_TYPE_AUDIT "application/vnd.carrelfs.audit.v1"
#define CFS_TYPE_REVOCATIONS "application/vnd.carrelfs.revocations.v1+json"

/* A statement's `_type` and `predicateType`. */
#define CFS_STATEMENT_TYPE "https://in-toto.io/Statement/v1"
#define CFS_PREDICATE_TYPE "urn:carrelfs:provenance:v1"

/* 0 if `name` may be an agent's principal; else -EINVAL and a message that gives the rule. */
int cfs_principal_check(const char *name);

/* ---- Ed25519 keys ---- */

struct cfs_pubkey {
    uint8_t bytes[32];
};
struct cfs_signature {
    uint8_t bytes[64];
};
/* A private key, in guarded memory that is wiped when freed. Any thread may sign with it. */
struct cfs_key;
int cfs_key_new(struct cfs_key **out);
int cfs_key_load(int dirfd, const char *name, struct cfs_key **out);
int cfs_key_save(const struct cfs_key *key, int dirfd, const char *name); /* durable, 0600 */
const struct cfs_pubkey *cfs_key_public(const struct cfs_key *key);
void cfs_key_free(struct cfs_key *key);
CFS_DEFINE_AUTO(cfs_key, cfs_key_free)

char *cfs_pubkey_pem(const struct cfs_pubkey *key); /* the caller frees it */
struct cfs_text cfs_pubkey_id(const struct cfs_pubkey *key);

/* The store keys that a verifier accepts. Valid when zeroed. */
struct cfs_keyring {
    struct cfs_pubkey *keys;
    size_t count;
};
void cfs_keyring_add(struct cfs_keyring *ring, const struct cfs_pubkey *key);
bool cfs_keyring_has(const struct cfs_keyring *ring, const struct cfs_pubkey *key);
/* Adds every public key in a PEM file. */
int cfs_keyring_load(struct cfs_keyring *ring, int dirfd, const char *name);
void cfs_keyring_clear(struct cfs_keyring *ring);
#define cfs_autokeyring __attribute__((cleanup(cfs_keyring_clear)))

/* ---- DSSE ---- */

/* Sign, and check, the pre-authentication encoding of (type, payload). */
void cfs_dsse_sign(const struct cfs_key *key, const char *type, const void *payload, size_t size,
                   struct cfs_signature *out);
bool cfs_dsse_check(const struct cfs_pubkey *key, const char *type, const void *payload,
                    size_t size, const struct cfs_signature *signature);
/* Appends the JSON envelope for a signature that `key` made. */
void cfs_dsse_envelope(const struct cfs_pubkey *key, const char *type, const void *payload,
                       size_t size, const struct cfs_signature *signature, struct cfs_buf *out);
/* Appends the payload of an envelope of `type` that a key of `ring` signed; `signed_by` may be
 * NULL. -EBADMSG if it is malformed or of another type, -EKEYREJECTED if no key fits. */
int cfs_dsse_open(const void *envelope, size_t size, const char *type,
                  const struct cfs_keyring *ring, struct cfs_buf *payload,
                  struct cfs_pubkey *signed_by);

/* ---- Provenance ---- */

enum cfs_origin { CFS_ORIGIN_SELF, CFS_ORIGIN_BASE, CFS_ORIGIN_PROMOTED }; /* stored on disk */
const char *cfs_origin_name(enum cfs_origin origin);

/* A store key's word that `key` speaks for a principal. The principal is kept apart. Files and
 * records hold it as it lies in memory. */
struct cfs_signer {
    struct cfs_pubkey key;
    struct cfs_pubkey issuer;
    struct cfs_signature signature;
};
void cfs_signer_issue(const struct cfs_key *store_key, const char *principal,
                      const struct cfs_pubkey *key, struct cfs_signer *out);
bool cfs_signer_check(const struct cfs_signer *signer, const char *principal,
                      const struct cfs_keyring *ring);
void cfs_signer_envelope(const struct cfs_signer *signer, const char *principal,
                         struct cfs_buf *out);

/* Only the signature and these fields are stored, so the bytes that they are turned into are part
 * of the store's format. */
struct cfs_statement {
    struct cfs_digest digest;
    const char *principal;
    enum cfs_origin origin;
    int64_t time;
    const char *purl; /* printable ASCII, or NULL */
};
void cfs_statement_sign(const struct cfs_statement *statement, const struct cfs_key *key,
                        struct cfs_signature *out);
bool cfs_statement_check(const struct cfs_statement *statement, const struct cfs_pubkey *key,
                         const struct cfs_signature *signature);
void cfs_statement_envelope(const struct cfs_statement *statement, const struct cfs_pubkey *key,
                            const struct cfs_signature *signature, struct cfs_buf *out);

#endif
