/* A certificate for whatever host the agent asks for, signed by the gateway's own CA. A host that
 * is not served gets one too: tools try a failed handshake again, but show a refusal and stop. */
#include "gateway/front/front.h"

#include <arpa/inet.h>
#include <gnutls/crypto.h>
#include <gnutls/x509.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define SERIAL_SIZE 16
#define KEY_ID_MAX 64

/* For the connection on one descriptor. GnuTLS borrows the certificate until the connection ends,
 * so it is freed when the descriptor is next used. */
struct slot {
    char *host;
    gnutls_pcert_st certificate;
};

/* GnuTLS gives its callback no pointer of ours. */
static struct {
    gnutls_x509_crt_t certificate;
    gnutls_privkey_t key, leaf_key;
    gnutls_pubkey_t leaf_public;
    struct slot *slots;
    size_t slot_count;
} authority;

static gnutls_datum_t pem_of(const struct gateway_settings *settings, const char *key)
{
    const json_t *text = json_object_get(settings->json, key);
    return (gnutls_datum_t){(unsigned char *)json_string_value(text),
                            (unsigned)json_string_length(text)};
}

static int load(const struct gateway_settings *settings)
{
    gnutls_datum_t certificate = pem_of(settings, "ca_certificate");
    gnutls_datum_t key = pem_of(settings, "ca_key");
    CFS_TRY(gnutls_x509_crt_init(&authority.certificate));
    CFS_TRY(gnutls_x509_crt_import(authority.certificate, &certificate, GNUTLS_X509_FMT_PEM));
    CFS_TRY(gnutls_privkey_init(&authority.key));
    CFS_TRY(gnutls_privkey_import_x509_raw(authority.key, &key, GNUTLS_X509_FMT_PEM, NULL, 0));
    CFS_TRY(gnutls_privkey_init(&authority.leaf_key));
    CFS_TRY(gnutls_privkey_generate(authority.leaf_key, GNUTLS_PK_ECDSA,
                                    GNUTLS_CURVE_TO_BITS(GNUTLS_ECC_CURVE_SECP256R1), 0));
    CFS_TRY(gnutls_pubkey_init(&authority.leaf_public));
    return gnutls_pubkey_import_privkey(authority.leaf_public, authority.leaf_key, 0, 0);
}

int front_certificates_begin(const struct gateway_settings *settings)
{
    authority.slot_count = gateway_descriptor_limit(settings);
    authority.slots = cfs_alloc(authority.slot_count * sizeof *authority.slots);
    int rc = load(settings);
    return rc < 0 ? cfs_fail(-EINVAL, "cannot use its CA: %s", gnutls_strerror(rc)) : 0;
}

int front_certificates_expect(int client, const char *host)
{
    if ((size_t)client >= authority.slot_count)
        return -EMFILE;
    struct slot *slot = &authority.slots[client];
    free(slot->host);
    gnutls_pcert_deinit(&slot->certificate);
    *slot = (struct slot){.host = cfs_strdup(host)};
    return 0;
}

static int set_name(gnutls_x509_crt_t leaf, const char *host)
{
    static const char SUBJECT[] = "carrelfs gateway, for a registry";
    CFS_TRY(gnutls_x509_crt_set_dn_by_oid(leaf, GNUTLS_OID_X520_ORGANIZATION_NAME, 0, SUBJECT,
                                          sizeof SUBJECT - 1));
    struct in6_addr address;
    unsigned size = inet_pton(AF_INET, host, &address) == 1    ? sizeof(struct in_addr)
                    : inet_pton(AF_INET6, host, &address) == 1 ? sizeof address
                                                               : 0;
    if (size)
        return gnutls_x509_crt_set_subject_alt_name(leaf, GNUTLS_SAN_IPADDRESS, &address, size,
                                                    GNUTLS_FSAN_SET);
    return gnutls_x509_crt_set_subject_alt_name(leaf, GNUTLS_SAN_DNSNAME, host,
                                                (unsigned)strlen(host), GNUTLS_FSAN_SET);
}

static int sign(gnutls_x509_crt_t leaf, const char *host)
{
    uint8_t serial[SERIAL_SIZE];
    CFS_TRY(gnutls_rnd(GNUTLS_RND_NONCE, serial, sizeof serial));
    serial[0] = 1; /* positive, and with no leading zero */
    uint8_t id[KEY_ID_MAX];
    size_t id_size = sizeof id;
    CFS_TRY(gnutls_x509_crt_get_subject_key_id(authority.certificate, id, &id_size, NULL));

    CFS_TRY(gnutls_x509_crt_set_version(leaf, 3));
    CFS_TRY(gnutls_x509_crt_set_serial(leaf, serial, sizeof serial));
    CFS_TRY(gnutls_x509_crt_set_activation_time(
        leaf, gnutls_x509_crt_get_activation_time(authority.certificate)));
    CFS_TRY(gnutls_x509_crt_set_expiration_time(
        leaf, gnutls_x509_crt_get_expiration_time(authority.certificate)));
    CFS_TRY(gnutls_x509_crt_set_pubkey(leaf, authority.leaf_public));
    CFS_TRY(set_name(leaf, host));
    CFS_TRY(gnutls_x509_crt_set_basic_constraints(leaf, 0, -1));
    CFS_TRY(gnutls_x509_crt_set_key_usage(leaf, GNUTLS_KEY_DIGITAL_SIGNATURE));
    CFS_TRY(gnutls_x509_crt_set_key_purpose_oid(leaf, GNUTLS_KP_TLS_WWW_SERVER, 0));
    CFS_TRY(gnutls_x509_crt_set_authority_key_id(leaf, id, id_size));
    return gnutls_x509_crt_privkey_sign(leaf, authority.certificate, authority.key,
                                        GNUTLS_DIG_SHA256, 0);
}

static int issue(const char *host, gnutls_pcert_st *out)
{
    gnutls_x509_crt_t leaf;
    CFS_TRY(gnutls_x509_crt_init(&leaf));
    int rc = sign(leaf, host);
    if (rc >= 0)
        rc = gnutls_pcert_import_x509(out, leaf, 0);
    gnutls_x509_crt_deinit(leaf);
    return rc;
}

int front_certificate(gnutls_session_t session, const gnutls_datum_t *wanted_authorities,
                      int authority_count, const gnutls_pk_algorithm_t *algorithms,
                      int algorithm_count, gnutls_pcert_st **chain, unsigned *chain_length,
                      gnutls_privkey_t *key)
{
    (void)wanted_authorities, (void)authority_count, (void)algorithms, (void)algorithm_count;
    struct slot *slot = &authority.slots[gnutls_transport_get_int(session)];
    struct cfs_url named;
    size_t size = sizeof named.host;
    unsigned type;
    bool has_name = gnutls_server_name_get(session, named.host, &size, &type, 0) == 0;
    if (!slot->certificate.pubkey &&
        issue(has_name ? named.host : slot->host, &slot->certificate) < 0)
        return -1;
    *chain = &slot->certificate;
    *chain_length = 1;
    *key = authority.leaf_key;
    return 0;
}
