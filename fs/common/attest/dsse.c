/* Dead Simple Signing Envelopes, version 1, with Ed25519. */
#include "dsse.h"

#include "encoding.h"

#include <sodium.h>
#include <string.h>

static void pre_authentication_encoding(const char *type, const void *payload, size_t size,
                                        struct cfs_buf *out)
{
    cfs_buf_printf(out, "DSSEv1 %zu %s %zu ", strlen(type), type, size);
    cfs_buf_add(out, payload, size);
}

void cfs_dsse_sign(const struct cfs_key *key, const char *type, const void *payload, size_t size,
                   struct cfs_signature *out)
{
    cfs_autobuf struct cfs_buf message = {0};
    pre_authentication_encoding(type, payload, size, &message);
    cfs_key_sign(key, &message, out);
}

bool cfs_dsse_check(const struct cfs_pubkey *key, const char *type, const void *payload,
                    size_t size, const struct cfs_signature *signature)
{
    cfs_autobuf struct cfs_buf message = {0};
    pre_authentication_encoding(type, payload, size, &message);
    return crypto_sign_verify_detached(signature->bytes, message.data, message.size, key->bytes) ==
           0;
}

void cfs_dsse_envelope(const struct cfs_pubkey *key, const char *type, const void *payload,
                       size_t size, const struct cfs_signature *signature, struct cfs_buf *out)
{
    cfs_text_add(out, "{\"payloadType\":");
    cfs_quoted_add(out, type);
    cfs_text_add(out, ",\"payload\":\"");
    cfs_base64_add(out, payload, size);
    cfs_text_add(out, "\",\"signatures\":[{\"keyid\":\"");
    cfs_text_add(out, cfs_pubkey_id(key).text);
    cfs_text_add(out, "\",\"sig\":\"");
    cfs_base64_add(out, signature->bytes, sizeof signature->bytes);
    cfs_text_add(out, "\"}]}");
}

int cfs_envelope_parse(const void *text, size_t size, const char *type, struct cfs_envelope *out)
{
    json_auto_t *json = json_loadb(text, size, JSON_REJECT_DUPLICATES, NULL);
    const char *found_type = NULL;
    const char *payload = NULL;
    json_t *signatures = NULL;
    if (!json || json_unpack(json, "{s:s, s:s, s:o}", "payloadType", &found_type, "payload",
                             &payload, "signatures", &signatures) < 0)
        return cfs_fail(-EBADMSG, "it is not a DSSE envelope");
    if (strcmp(found_type, type) != 0)
        return cfs_fail(-EBADMSG, "its payloadType is not %s", type);
    if (!cfs_base64_decode(payload, &out->payload))
        return cfs_fail(-EBADMSG, "its payload is not base64");
    size_t count = json_array_size(signatures);
    if (count == 0 || count > CFS_DSSE_SIGNATURES_MAX)
        return cfs_fail(-EBADMSG, "it must have 1 to %d signatures", CFS_DSSE_SIGNATURES_MAX);

    out->type = type;
    out->signature_count = 0;
    for (size_t i = 0; i < count; i++) {
        const json_t *sig = json_object_get(json_array_get(signatures, i), "sig");
        struct cfs_signature *next = &out->signatures[out->signature_count];
        /* Another party may have added a signature of another algorithm. */
        if (cfs_base64_decode_exact(json_string_value(sig), next->bytes, sizeof next->bytes))
            out->signature_count++;
    }
    return out->signature_count ? 0 : cfs_fail(-EBADMSG, "it has no Ed25519 signature");
}

bool cfs_envelope_signed_by(const struct cfs_envelope *envelope, const struct cfs_pubkey *key)
{
    for (size_t i = 0; i < envelope->signature_count; i++)
        if (cfs_dsse_check(key, envelope->type, envelope->payload.data, envelope->payload.size,
                           &envelope->signatures[i]))
            return true;
    return false;
}

const struct cfs_pubkey *cfs_envelope_find_key(const struct cfs_envelope *envelope,
                                               const struct cfs_keyring *ring)
{
    for (size_t i = 0; i < ring->count; i++)
        if (cfs_envelope_signed_by(envelope, &ring->keys[i]))
            return &ring->keys[i];
    return NULL;
}

void cfs_envelope_clear(struct cfs_envelope *envelope)
{
    cfs_buf_clear(&envelope->payload);
    envelope->signature_count = 0;
}

int cfs_dsse_open(const void *envelope, size_t size, const char *type,
                  const struct cfs_keyring *ring, struct cfs_buf *payload,
                  struct cfs_pubkey *signed_by)
{
    __attribute__((cleanup(cfs_envelope_clear))) struct cfs_envelope parsed = {0};
    CFS_TRY(cfs_envelope_parse(envelope, size, type, &parsed));
    const struct cfs_pubkey *key = cfs_envelope_find_key(&parsed, ring);
    if (!key)
        return cfs_fail(-EKEYREJECTED, "its signature is not that of a trusted key");
    cfs_buf_add(payload, parsed.payload.data, parsed.payload.size);
    if (signed_by)
        *signed_by = *key;
    return 0;
}
