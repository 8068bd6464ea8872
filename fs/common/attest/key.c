/* Ed25519 keys, and their PEM files. In DER (RFC 8410) either half of a key is a fixed prefix and
 * 32 bytes, so no ASN.1 parser is needed. */
#include "dsse.h"

#include <fcntl.h>
#include <sodium.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define KEY_SIZE 32
#define DER_MAX 48
#define PEM_MAX 256
#define KEYRING_FILE_MAX CFS_MIB

struct cfs_key {
    uint8_t secret[crypto_sign_SECRETKEYBYTES]; /* the seed comes first */
    struct cfs_pubkey public;
};

struct pem_kind {
    const char *begin, *end;
    const char *prefix;
    size_t prefix_size;
};
#define PEM_KIND(label, prefix)                                                                    \
    {                                                                                              \
        "-----BEGIN " label "-----", "-----END " label "-----", prefix, sizeof(prefix) - 1         \
    }
static const struct pem_kind PUBLIC =
    PEM_KIND("PUBLIC KEY", "\x30\x2a\x30\x05\x06\x03\x2b\x65\x70\x03\x21\x00");
static const struct pem_kind PRIVATE =
    PEM_KIND("PRIVATE KEY", "\x30\x2e\x02\x01\x00\x30\x05\x06\x03\x2b\x65\x70\x04\x22\x04\x20");

static void pem_encode(const struct pem_kind *kind, const uint8_t *key, char out[PEM_MAX])
{
    uint8_t der[DER_MAX];
    char line[sodium_base64_ENCODED_LEN(DER_MAX, sodium_base64_VARIANT_ORIGINAL)];
    memcpy(der, kind->prefix, kind->prefix_size);
    memcpy(der + kind->prefix_size, key, KEY_SIZE);
    (void)sodium_bin2base64(line, sizeof line, der, kind->prefix_size + KEY_SIZE,
                            sodium_base64_VARIANT_ORIGINAL);
    (void)snprintf(out, PEM_MAX, "%s\n%s\n%s\n", kind->begin, line, kind->end);
    sodium_memzero(der, sizeof der);
    sodium_memzero(line, sizeof line);
}

/* Decodes the next block of this kind and moves `*text` past it. -ENOENT if there is none. */
static int pem_decode(const struct pem_kind *kind, const char **text, uint8_t *key)
{
    const char *body = strstr(*text, kind->begin);
    if (!body)
        return -ENOENT;
    body += strlen(kind->begin);
    const char *end = strstr(body, kind->end);
    if (!end)
        return -EBADMSG;
    *text = end;

    uint8_t der[DER_MAX];
    size_t size = 0;
    bool good = sodium_base642bin(der, sizeof der, body, (size_t)(end - body), " \t\r\n", &size,
                                  NULL, sodium_base64_VARIANT_ORIGINAL) == 0 &&
                size == kind->prefix_size + KEY_SIZE &&
                memcmp(der, kind->prefix, kind->prefix_size) == 0;
    if (good)
        memcpy(key, der + kind->prefix_size, KEY_SIZE);
    sodium_memzero(der, sizeof der);
    return good ? 0 : -EBADMSG;
}

/* Wipes the seed. */
static int key_from_seed(uint8_t seed[KEY_SIZE], struct cfs_key **out)
{
    struct cfs_key *key = sodium_init() < 0 ? NULL : sodium_malloc(sizeof *key);
    if (key)
        (void)crypto_sign_seed_keypair(key->public.bytes, key->secret, seed);
    sodium_memzero(seed, KEY_SIZE);
    if (!key)
        return cfs_fail(-ENOMEM, "cannot get guarded memory for a key");
    *out = key;
    return 0;
}

int cfs_key_new(struct cfs_key **out)
{
    uint8_t seed[KEY_SIZE];
    randombytes_buf(seed, sizeof seed);
    return key_from_seed(seed, out);
}

int cfs_key_load(int dirfd, const char *name, struct cfs_key **out)
{
    /* Not cfs_read_file(): it would leave copies for a forked server to inherit. */
    cfs_autoclose int fd = openat(dirfd, name, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    char pem[PEM_MAX] = {0};
    if (fd < 0 || cfs_read_all(fd, pem, sizeof pem - 1) < 0)
        return cfs_fail_errno("cannot read the key %s", name);
    const char *text = pem;
    uint8_t seed[KEY_SIZE];
    int rc = pem_decode(&PRIVATE, &text, seed);
    sodium_memzero(pem, sizeof pem);
    if (rc < 0)
        return cfs_fail(-EBADMSG, "%s is not an Ed25519 private key in PEM", name);
    return key_from_seed(seed, out);
}

int cfs_key_save(const struct cfs_key *key, int dirfd, const char *name)
{
    char pem[PEM_MAX];
    pem_encode(&PRIVATE, key->secret, pem);
    int rc = cfs_replace_file(dirfd, name, pem, strlen(pem));
    sodium_memzero(pem, sizeof pem);
    return rc;
}

const struct cfs_pubkey *cfs_key_public(const struct cfs_key *key)
{
    return &key->public;
}

void cfs_key_sign(const struct cfs_key *key, const struct cfs_buf *message,
                  struct cfs_signature *out)
{
    (void)crypto_sign_detached(out->bytes, NULL, message->data, message->size, key->secret);
}

void cfs_key_free(struct cfs_key *key)
{
    sodium_free(key);
}

char *cfs_pubkey_pem(const struct cfs_pubkey *key)
{
    char pem[PEM_MAX];
    pem_encode(&PUBLIC, key->bytes, pem);
    return cfs_strdup(pem);
}

struct cfs_text cfs_pubkey_id(const struct cfs_pubkey *key)
{
    struct cfs_digest digest = cfs_sha256(key->bytes, sizeof key->bytes);
    struct cfs_text id;
    (void)snprintf(id.text, sizeof id.text, "%.16s", cfs_hex(&digest).text);
    return id;
}

void cfs_keyring_add(struct cfs_keyring *ring, const struct cfs_pubkey *key)
{
    if (cfs_keyring_has(ring, key))
        return;
    ring->keys = cfs_resize(ring->keys, ring->count + 1, sizeof *key);
    ring->keys[ring->count++] = *key;
}

bool cfs_keyring_has(const struct cfs_keyring *ring, const struct cfs_pubkey *key)
{
    for (size_t i = 0; i < ring->count; i++)
        if (memcmp(ring->keys[i].bytes, key->bytes, sizeof key->bytes) == 0)
            return true;
    return false;
}

int cfs_keyring_load(struct cfs_keyring *ring, int dirfd, const char *name)
{
    cfs_autobuf struct cfs_buf file = {0};
    CFS_TRY(cfs_read_file(dirfd, name, KEYRING_FILE_MAX, &file));
    const char *text = (const char *)file.data;
    if (strstr(text, "PRIVATE KEY-----"))
        return cfs_fail(-EBADMSG, "%s holds a private key: give what `carrelfs key export` prints",
                        name);
    for (bool found = false;; found = true) {
        struct cfs_pubkey key;
        int rc = pem_decode(&PUBLIC, &text, key.bytes);
        if (rc == -ENOENT && found)
            return 0;
        if (rc < 0)
            return cfs_fail(-EBADMSG,
                            "%s is not an Ed25519 public key in PEM: give what `carrelfs key "
                            "export` prints",
                            name);
        cfs_keyring_add(ring, &key);
    }
}

void cfs_keyring_clear(struct cfs_keyring *ring)
{
    free(ring->keys);
    *ring = (struct cfs_keyring){0};
}
