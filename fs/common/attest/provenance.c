/* Decoding and checking one file's provenance. */
#include "carrelfs/common/verify.h"

#include "dsse.h"
#include "encoding.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/xattr.h>

#define XATTR_MAX (8 * CFS_KIB)

struct evidence {
    struct cfs_envelope statement, signer;
};

static void evidence_clear(struct evidence *evidence)
{
    cfs_envelope_clear(&evidence->statement);
    cfs_envelope_clear(&evidence->signer);
}
#define auto_evidence __attribute__((cleanup(evidence_clear))) struct evidence

/* Gives the size. */
static int read_xattr(int fd, const char *name, char value[XATTR_MAX])
{
    ssize_t size = fgetxattr(fd, name, value, XATTR_MAX);
    if (size < 0 && (errno == ENODATA || errno == ENOTSUP))
        return cfs_fail(-ENODATA, "no provenance: it lacks the xattr %s", name);
    return size < 0 ? cfs_fail_errno("cannot read %s", name) : (int)size;
}

static int read_envelope(int fd, const char *name, const char *type, struct cfs_envelope *out)
{
    char value[XATTR_MAX];
    int size = read_xattr(fd, name, value);
    CFS_TRY(size);
    int rc = cfs_envelope_parse(value, (size_t)size, type, out);
    return rc < 0 ? cfs_context(rc, "%s is malformed", name) : 0;
}

static json_t *load_payload(const struct cfs_envelope *envelope)
{
    return json_loadb((const char *)envelope->payload.data, envelope->payload.size,
                      JSON_REJECT_DUPLICATES, NULL);
}

static bool copy_text(char *out, size_t room, const char *text)
{
    size_t size = strlen(text) + 1;
    return size <= room && memcpy(out, text, size);
}

static bool parse_origin(const char *name, enum cfs_origin *out)
{
    for (*out = CFS_ORIGIN_SELF; *out <= CFS_ORIGIN_PROMOTED; ++*out)
        if (strcmp(name, cfs_origin_name(*out)) == 0)
            return true;
    return false;
}

static bool decode_statement(const struct cfs_envelope *envelope, struct cfs_provenance *out)
{
    json_auto_t *json = load_payload(envelope);
    const char *type = "", *digest = "", *predicate_type = "";
    const char *principal = "", *origin = "", *time = "", *purl = "";
    return json &&
           json_unpack(json, "{s:s, s:[{s:{s:s}}!], s:s, s:{s:s, s:s, s:s, s?s}}", "_type", &type,
                       "subject", "digest", "sha256", &digest, "predicateType", &predicate_type,
                       "predicate", "principal", &principal, "origin", &origin, "time", &time,
                       "purl", &purl) == 0 &&
           strcmp(type, CFS_STATEMENT_TYPE) == 0 &&
           strcmp(predicate_type, CFS_PREDICATE_TYPE) == 0 &&
           cfs_digest_parse(digest, &out->digest) == 0 && parse_origin(origin, &out->origin) &&
           copy_text(out->principal, sizeof out->principal, principal) &&
           copy_text(out->time.text, sizeof out->time.text, time) &&
           copy_text(out->purl, sizeof out->purl, purl);
}

static bool decode_signer(const struct cfs_envelope *envelope, struct cfs_provenance *out)
{
    json_auto_t *json = load_payload(envelope);
    const char *principal = "", *key = "";
    return json &&
           json_unpack(json, "{s:s, s:s}", "principal", &principal, "publicKey", &key) == 0 &&
           copy_text(out->signer, sizeof out->signer, principal) &&
           cfs_base64_decode_exact(key, out->signer_key.bytes, sizeof out->signer_key.bytes);
}

static int gather(int fd, struct evidence *evidence, struct cfs_provenance *out)
{
    CFS_TRY(read_envelope(fd, CFS_XATTR_PROVENANCE, CFS_TYPE_STATEMENT, &evidence->statement));
    CFS_TRY(read_envelope(fd, CFS_XATTR_SIGNER, CFS_TYPE_SIGNER, &evidence->signer));
    if (!decode_statement(&evidence->statement, out))
        return cfs_fail(-EBADMSG, "%s does not hold a carrelfs statement", CFS_XATTR_PROVENANCE);
    if (!decode_signer(&evidence->signer, out))
        return cfs_fail(-EBADMSG, "%s does not name a principal and a key", CFS_XATTR_SIGNER);
    return 0;
}

int cfs_provenance_read(const char *path, struct cfs_provenance *out)
{
    struct stat file;
    if (lstat(path, &file) < 0)
        return cfs_fail_errno("cannot open %s", path);
    if (!S_ISREG(file.st_mode))
        return cfs_fail(-ENODATA, "%s is %s: only regular files have provenance", path,
                        S_ISDIR(file.st_mode)   ? "a directory"
                        : S_ISLNK(file.st_mode) ? "a symlink"
                                                : "a special file");
    cfs_autoclose int fd = open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (fd < 0)
        return cfs_fail_errno("cannot open %s", path);
    auto_evidence evidence = {0};
    int rc = gather(fd, &evidence, out);
    return rc < 0 ? cfs_context(rc, "%s", path) : 0;
}

static int check_authority(const struct cfs_provenance *claim)
{
    bool by_operator = strcmp(claim->signer, CFS_OPERATOR) == 0;
    if (claim->origin != CFS_ORIGIN_SELF && !by_operator)
        return cfs_fail(-EKEYREJECTED, "only the operator may sign for the origin '%s', not '%s'",
                        cfs_origin_name(claim->origin), claim->signer);
    if (strcmp(claim->signer, claim->principal) != 0)
        return cfs_fail(-EKEYREJECTED, "the signer speaks for '%s', but the statement names '%s'",
                        claim->signer, claim->principal);
    return 0;
}

static int check_plain(int fd, const char *name, const char *signed_value)
{
    char value[XATTR_MAX];
    int size = read_xattr(fd, name, value);
    CFS_TRY(size);
    if ((size_t)size != strlen(signed_value) || memcmp(value, signed_value, (size_t)size) != 0)
        return cfs_fail(-EBADMSG, "%s disagrees with the signed statement, which says '%s'", name,
                        signed_value);
    return 0;
}

static int check_content(int fd, const struct cfs_digest *signed_digest)
{
    struct cfs_digest found;
    if (cfs_sha256_file(fd, UINT64_MAX, &found) < 0)
        return cfs_fail_errno("cannot read it");
    if (!cfs_digest_equal(&found, signed_digest))
        return cfs_fail(-EBADMSG, "the content has changed: its SHA-256 is %s, but %s was signed",
                        cfs_hex(&found).text, cfs_hex(signed_digest).text);
    return 0;
}

int cfs_provenance_verify(int fd, const struct cfs_keyring *ring, struct cfs_provenance *out)
{
    auto_evidence evidence = {0};
    CFS_TRY(gather(fd, &evidence, out));
    if (!cfs_envelope_find_key(&evidence.signer, ring))
        return cfs_fail(-EKEYREJECTED, "no trusted store key certified its signer");
    CFS_TRY(check_authority(out));
    if (!cfs_envelope_signed_by(&evidence.statement, &out->signer_key))
        return cfs_fail(-EKEYREJECTED, "the statement's signature is not its signer's");
    CFS_TRY(check_plain(fd, CFS_XATTR_SHA256, cfs_hex(&out->digest).text));
    CFS_TRY(check_plain(fd, CFS_XATTR_ORIGIN, cfs_origin_name(out->origin)));
    CFS_TRY(check_plain(fd, CFS_XATTR_PRINCIPAL, out->principal));
    return check_content(fd, &out->digest);
}
