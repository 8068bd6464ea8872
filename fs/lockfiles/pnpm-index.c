/* pnpm's index. Its store has each file once, as files/DIGEST, whatever packages have it. pnpm 10
 * lists a package's files in a JSON file, and later versions in a row of one SQLite database.
 *
 * A package.json has the name and the version, so it is the one file that is a package's own. */
#include "common/attest/encoding.h"
#include "lockfiles/reader.h"

#include <sodium.h>
#include <sqlite3.h>

#define SHA512_SIZE 64
#define SHA512_HEX 128
#define EXECUTABLE 0111

static void claim_file(FILE *out, const char *hex, bool executable, bool is_manifest)
{
    cfs_autofree char *path =
        cfs_format("files/%.2s/%.*s%s", hex, SHA512_HEX - 2, hex + 2, executable ? "-exec" : "");
    claims_add(out, is_manifest ? CFS_CLAIM_OWN : CFS_CLAIM_POOLED, path);
}

void claims_of_pnpm_json(FILE *out, const uint8_t *data, size_t size)
{
    json_auto_t *index = json_loadb((const char *)data, size, 0, NULL);
    const char *name = NULL, *version = NULL, *integrity = NULL;
    json_t *listed = NULL, *file = NULL;
    if (json_unpack(index, "{ss ss so}", "name", &name, "version", &version, "files", &listed) < 0)
        return;
    claims_package(out, name, version);
    claims_add(out, CFS_CLAIM_OWN, "");
    json_object_foreach (listed, name, file) {
        uint8_t digest[SHA512_SIZE];
        char hex[SHA512_HEX + 1];
        int mode = 0;
        if (json_unpack(file, "{ss si}", "integrity", &integrity, "mode", &mode) < 0 ||
            !cfs_has_prefix(integrity, "sha512-"))
            continue;
        integrity += strlen("sha512-");
        if (cfs_base64_decode_exact(integrity, digest, sizeof digest))
            claim_file(out, sodium_bin2hex(hex, sizeof hex, digest, sizeof digest),
                       mode & EXECUTABLE, strcmp(name, "package.json") == 0);
    }
}

static bool is_hex(const uint8_t *text, size_t size)
{
    for (size_t i = 0; i < size; i++)
        if (!text[i] || !strchr("0123456789abcdef", text[i]))
            return false;
    return true;
}

/* A row is MessagePack with msgpackr's records, an extension that no C library reads. Only three
 * values are needed, each of which has one encoding: a file's name, its digest, and then its mode.
 */
static void read_row(FILE *out, const uint8_t *data, size_t size)
{
    static const char DIGEST_TAG[] = "\xd9\x80", MANIFEST[] = "\xacpackage.json";
    const size_t name_within = 64, mode_size = 3;
    const uint8_t *end = data + size;
    for (const uint8_t *at = data, *tag;
         (tag = memmem(at, (size_t)(end - at), DIGEST_TAG, strlen(DIGEST_TAG)));) {
        size_t before = CFS_MIN((size_t)(tag - at), name_within);
        const uint8_t *hex = at = tag + strlen(DIGEST_TAG);
        if ((size_t)(end - hex) < SHA512_HEX + mode_size || !is_hex(hex, SHA512_HEX))
            continue;
        at += SHA512_HEX;
        claim_file(out, (const char *)hex, at[0] == 0xcd && (at[2] & EXECUTABLE),
                   memmem(tag - before, before, MANIFEST, strlen(MANIFEST)) != NULL);
    }
}

static void read_rows(FILE *out, sqlite3_stmt *rows)
{
    while (sqlite3_step(rows) == SQLITE_ROW) {
        /* The key is the tarball's integrity, a tab, and NAME@VERSION. */
        const char *key = (const char *)sqlite3_column_text(rows, 0);
        const char *tab = key ? strchr(key, '\t') : NULL;
        const char *sign = tab ? strrchr(tab, '@') : NULL;
        const uint8_t *data = sqlite3_column_blob(rows, 1);
        if (!sign || !data)
            continue;
        cfs_autofree char *name = cfs_memdup(tab + 1, (size_t)(sign - tab - 1));
        claims_package(out, name, sign + 1);
        read_row(out, data, (size_t)sqlite3_column_bytes(rows, 1));
    }
}

void claims_of_pnpm_database(FILE *out, uint8_t *data, size_t size)
{
    /* Two bytes of the header ask for a write-ahead log, which a database in memory cannot have. */
    const size_t versions_at = 18;
    if (size < versions_at + 2)
        return;
    data[versions_at] = data[versions_at + 1] = 1;
    sqlite3 *db = NULL;
    sqlite3_stmt *rows = NULL;
    if (sqlite3_open(":memory:", &db) == SQLITE_OK &&
        sqlite3_db_config(db, SQLITE_DBCONFIG_ENABLE_VIEW, 0, NULL) == SQLITE_OK &&
        sqlite3_deserialize(db, "main", data, (int64_t)size, (int64_t)size,
                            SQLITE_DESERIALIZE_READONLY) == SQLITE_OK &&
        sqlite3_prepare_v2(db, "SELECT key, data FROM package_index", -1, &rows, NULL) == SQLITE_OK)
        read_rows(out, rows);
    sqlite3_finalize(rows);
    sqlite3_close(db);
}
