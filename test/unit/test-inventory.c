/* Which package a file belongs to, where only its bytes tell. */
#include "ecosystem/inventory/claims.h"
#include "support.h"

#include <fcntl.h>
#include <signal.h>
#include <sodium.h>
#include <sqlite3.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#define SHA512_SIZE 64

static int read_memory(void *data, uint64_t offset, size_t size, void *out)
{
    memcpy(out, (const uint8_t *)data + offset, size);
    return 0;
}

static void add(struct cfs_inventory *inventory, const char *path, void *data, size_t size)
{
    ck_ok(cfs_inventory_add(
        inventory,
        &(struct cfs_inventory_entry){
            .path = path, .mode = S_IFREG, .size = size, .read = read_memory, .context = data}));
}

static struct cfs_profiles *shipped(void)
{
    struct cfs_profiles *profiles = NULL;
    ck_ok(cfs_profiles_load(NULL, &profiles));
    return profiles;
}

/* The file in pnpm 10's store whose digest is one byte over and over. */
static char *pooled_path(uint8_t byte, const char *suffix)
{
    struct cfs_buf path = {0};
    cfs_buf_printf(&path, "pnpm/store/v10/files/%02x/", byte);
    for (int i = 1; i < SHA512_SIZE; i++)
        cfs_buf_printf(&path, "%02x", byte);
    cfs_buf_printf(&path, "%s", suffix);
    return (char *)path.data;
}

static json_t *add_pooled(struct cfs_inventory *inventory, uint8_t byte, int mode)
{
    uint8_t digest[SHA512_SIZE];
    char text[2 * SHA512_SIZE];
    memset(digest, byte, sizeof digest);
    sodium_bin2base64(text, sizeof text, digest, sizeof digest, sodium_base64_VARIANT_ORIGINAL);
    cfs_autofree char *path = pooled_path(byte, mode & S_IXUSR ? "-exec" : "");
    add(inventory, path, NULL, 0);
    return json_pack("{ss+ si}", "integrity", "sha512-", text, "mode", mode);
}

/* Its licence is file 0, its package.json is file `own`, and its program is the next. */
static void add_pnpm_package(struct cfs_inventory *inventory, const char *name, uint8_t own)
{
    json_auto_t *index =
        json_pack("{ss ss s{so so so}}", "name", name, "version", "1.0.0", "files", "LICENSE",
                  add_pooled(inventory, 0, 0644), "package.json", add_pooled(inventory, own, 0644),
                  "cli.js", add_pooled(inventory, own + 1, 0755));
    cfs_autofree char *text = json_dumps(index, 0);
    cfs_autofree char *path = cfs_format("pnpm/store/v10/index/00/00-%s@1.0.0.json", name);
    add(inventory, path, text, strlen(text));
}

static bool starts_with(void *prefix, const char *purl)
{
    return cfs_has_prefix(purl, prefix);
}

START_TEST(a_file_that_pnpm_packages_share_goes_only_with_the_last)
{
    cfs_auto(cfs_profiles) profiles = shipped();
    cfs_auto(cfs_inventory) inventory = cfs_inventory_new(profiles);
    add_pnpm_package(inventory, "a", 1);
    add_pnpm_package(inventory, "b", 3);
    cfs_autofree char *licence = pooled_path(0, "");
    cfs_autofree char *program = pooled_path(2, "-exec");
    ck_assert_pstr_eq(cfs_inventory_purl(inventory, licence), NULL);
    ck_assert_pstr_eq(cfs_inventory_purl(inventory, program), "pkg:npm/a@1.0.0");

    cfs_autostrings struct cfs_strings one = {0};
    cfs_autostrings struct cfs_strings both = {0};
    cfs_inventory_paths(inventory, starts_with, (char[]){"pkg:npm/a"}, &one);
    cfs_inventory_paths(inventory, starts_with, (char[]){"pkg:npm/"}, &both);
    ck_assert(one.count == 3 && cfs_strings_has(&one, program));
    ck_assert(both.count == 7 && cfs_strings_has(&both, licence));
}
END_TEST

/* Another package may bundle it, and the package itself may have a second copy. */
START_TEST(a_package_json_is_its_own_packages_whoever_else_has_those_bytes)
{
    cfs_auto(cfs_profiles) profiles = shipped();
    cfs_auto(cfs_inventory) inventory = cfs_inventory_new(profiles);
    add_pnpm_package(inventory, "a", 1);
    add_pnpm_package(inventory, "b", 0); /* its package.json is a licence, its own too */
    add_pnpm_package(inventory, "c", 3);
    cfs_autofree char *shared = pooled_path(0, "");
    size_t count = 0, seen = 0;
    const struct cfs_inventory_package *packages = cfs_inventory_list(inventory, &count);
    for (size_t i = 0; i < count; i++) {
        for (size_t j = 0; j < packages[i].part_count; j++) {
            if (strcmp(packages[i].parts[j].path, shared) != 0)
                continue;
            ck_assert_int_eq(packages[i].parts[j].kind, i == 1 ? CFS_PART_PLAIN : CFS_PART_POOLED);
            seen++;
        }
    }
    ck_assert_uint_eq(seen, 3);
}
END_TEST

START_TEST(npms_index_tells_the_package_however_the_registry_spells_its_url)
{
    static const char *const CASES[][2] = {
        {"https://r.test/@s%2fa/-/a-1.0.0.tgz", "pkg:npm/%40s/a@1.0.0"},
        {"https://r.test/groups/1/-/packages/npm/@s/a/-/@s/a-1.0.0.tgz", "pkg:npm/%40s/a@1.0.0"},
        {"https://r.test/download/@s/a/1.0.0/0123abcd", "pkg:npm/%40s/a@1.0.0"},
        {"https://r.test/download/@s/a", NULL},
        {"/download/@s", NULL},
        {"https://r.test/@s%2fa", NULL},
    };
    cfs_auto(cfs_profiles) profiles = shipped();
    for (size_t i = 0; i < CFS_COUNT(CASES); i++) {
        cfs_auto(cfs_inventory) inventory = cfs_inventory_new(profiles);
        cfs_autofree char *text = cfs_format("0\t{\"key\": \"make-fetch-happen:request-cache:%s\", "
                                             "\"integrity\": \"sha512-AAECAw==\"}",
                                             CASES[i][0]);
        add(inventory, "npm/_cacache/index-v5/00/00/00", text, strlen(text));
        ck_assert_pstr_eq(
            cfs_inventory_purl(inventory, "npm/_cacache/content-v2/sha512/00/01/0203"),
            CASES[i][1]);
    }
}
END_TEST

static void add_zip_member(struct cfs_buf *zip, const char *name)
{
    const size_t fields = 42;
    cfs_buf_printf(zip, "PK\1\2");
    memset(cfs_buf_grow(zip, fields), 0, fields);
    cfs_buf_printf(zip, "%s", name);
}

START_TEST(a_zip_file_tells_its_package_and_not_one_that_it_bundles)
{
    cfs_auto(cfs_profiles) profiles = shipped();
    cfs_auto(cfs_inventory) inventory = cfs_inventory_new(profiles);
    const char *wheel_path = "pip/http-v2/0/0/0/0/0/00.body";
    const char *yarn_path = "yarn-berry/cache/@a-b-c-npm-1.0.0-0123456789-10c0.zip";
    cfs_autobuf struct cfs_buf wheel = {0};
    cfs_autobuf struct cfs_buf yarn = {0};
    add_zip_member(&wheel, "my_tool/_vendor/six-1.16.0.dist-info/RECORD");
    add_zip_member(&wheel, "My_Tool-2.0.dist-info/RECORD");
    add_zip_member(&yarn, "node_modules/@a-b/c/node_modules/@d/e/package.json");
    add(inventory, wheel_path, wheel.data, wheel.size);
    add(inventory, yarn_path, yarn.data, yarn.size);
    ck_assert_pstr_eq(cfs_inventory_purl(inventory, wheel_path), "pkg:pypi/my-tool@2.0");
    ck_assert_pstr_eq(cfs_inventory_purl(inventory, yarn_path), "pkg:npm/%40a-b/c@1.0.0");
}
END_TEST

START_TEST(pnpms_database_tells_the_package_of_each_file)
{
    sqlite3 *db = NULL;
    sqlite3_int64 size = 0;
    cfs_autofree char *sql =
        cfs_format("CREATE TABLE package_index(key, data);"
                   "INSERT INTO package_index VALUES ('sha512-A' || char(9) || '@s/a@1.0.0',"
                   "x'ac' || 'package.json' || x'd980' || '%0128d' || x'cd01a4')",
                   0);
    ck_assert_int_eq(sqlite3_open(":memory:", &db), SQLITE_OK);
    ck_assert_int_eq(sqlite3_exec(db, sql, NULL, NULL, NULL), SQLITE_OK);
    uint8_t *bytes = sqlite3_serialize(db, "main", &size, 0);
    cfs_auto(cfs_profiles) profiles = shipped();
    cfs_auto(cfs_inventory) inventory = cfs_inventory_new(profiles);
    add(inventory, "pnpm/store/v11/index.db", bytes, (size_t)size);
    cfs_autofree char *file = cfs_format("pnpm/store/v11/files/00/%0126d", 0);
    ck_assert_pstr_eq(cfs_inventory_purl(inventory, file), "pkg:npm/%40s/a@1.0.0");
    sqlite3_free(bytes);
    sqlite3_close(db);
}
END_TEST

START_TEST(a_malformed_pnpm_database_names_no_package)
{
    sqlite3 *db = NULL;
    sqlite3_int64 size = 0;
    ck_assert_int_eq(sqlite3_open(":memory:", &db), SQLITE_OK);
    ck_assert_int_eq(sqlite3_exec(db,
                                  "CREATE TABLE package_index(key, data);"
                                  "INSERT INTO package_index VALUES (NULL, NULL), ('a@1.0.0', 1),"
                                  "(char(9) || '@', x'd980'), (char(9) || 'a@1.0.0', x'd98030')",
                                  NULL, NULL, NULL),
                     SQLITE_OK);
    uint8_t *bytes = sqlite3_serialize(db, "main", &size, 0);
    cfs_auto(cfs_profiles) profiles = shipped();
    cfs_auto(cfs_inventory) inventory = cfs_inventory_new(profiles);
    for (size_t cut = (size_t)size; cut > 0; cut /= 2)
        add(inventory, "pnpm/store/v11/index.db", bytes, cut);
    size_t count = 1;
    (void)cfs_inventory_list(inventory, &count);
    ck_assert_uint_eq(count, 0);
    sqlite3_free(bytes);
    sqlite3_close(db);
}
END_TEST

START_TEST(a_package_is_its_tree_and_what_points_to_it)
{
    static const char INDEX[] =
        "junk\n0\t{\"key\": \"make-fetch-happen:request-cache:http://r.test/"
        "@s/a/-/a-1.0.0.tgz\", \"integrity\": \"sha512-AAECAw==\"}";
    static const char NPM_INDEX[] = "npm/_cacache/index-v5/aa/bb/cc";
    static const char CONTENT[] = "npm/_cacache/content-v2/sha512/00/01/0203";
    cfs_auto(cfs_profiles) profiles = shipped();
    cfs_auto(cfs_inventory) packages = cfs_inventory_new(profiles);
    add(packages, CONTENT, NULL, 0);
    add(packages, NPM_INDEX, (char *)INDEX, strlen(INDEX));
    add(packages, "uv/archive-v0/one", NULL, 0);
    add(packages, "uv/archive-v0/two", NULL, 0);
    ck_ok(cfs_inventory_add(packages,
                            &(struct cfs_inventory_entry){"uv/wheels-v5/pypi/a/1-any", S_IFLNK,
                                                          "../../../archive-v0/one"}));
    add(packages, "uv/wheels-v5/pypi/a/1-any.http", NULL, 0);

    const struct cfs_group *package = cfs_inventory_group(packages, CONTENT);
    ck_assert_str_eq(package->purl, "pkg:npm/%40s/a@1.0.0");
    ck_assert(cfs_strings_has(&package->paths, NPM_INDEX));
    package = cfs_inventory_group(packages, "uv/archive-v0/one/a/b.py");
    ck_assert_str_eq(package->purl, "pkg:pypi/a@1");
    ck_assert_uint_eq(package->paths.count, 3);
    ck_assert_uint_eq(cfs_inventory_group(packages, "uv/archive-v0/two/c")->paths.count, 1);
    ck_assert_ptr_null(cfs_inventory_group(packages, "uv/CACHEDIR.TAG"));
}
END_TEST

static pid_t only_child(void)
{
    cfs_autobuf struct cfs_buf children = {0};
    ck_ok(cfs_read_file(AT_FDCWD, "/proc/thread-self/children", CFS_KIB, &children));
    ck_assert_msg(children.size, "no other process read the file");
    return (pid_t)strtol((char *)children.data, NULL, 10);
}

START_TEST(only_a_confined_process_reads_a_files_bytes)
{
    static const char *const PATHS[] = {"npm/_cacache/index-v5/00/00/00",
                                        "pnpm/store/v10/index/00/00-a@1.0.0.json",
                                        "pnpm/store/v11/index.db", "pip/http-v2/0/0/0/0/0/00.body"};
    char text[] = "{}";
    cfs_auto(cfs_profiles) profiles = shipped();
    for (size_t i = 0; i < CFS_COUNT(PATHS); i++) {
        cfs_auto(cfs_inventory) inventory = cfs_inventory_new(profiles);
        add(inventory, PATHS[i], text, strlen(text));
        cfs_autofree char *path = cfs_format("/proc/%d/status", only_child());
        cfs_autobuf struct cfs_buf status = {0};
        ck_ok(cfs_read_file(AT_FDCWD, path, CFS_MIB, &status));
        ck_assert(strstr((char *)status.data, "Seccomp:\t2"));
        ck_assert(strstr((char *)status.data, "CapEff:\t0000000000000000"));

        /* Were this no error, a revocation would miss the package without a word. */
        ck_ok(kill(only_child(), SIGKILL));
        struct cfs_inventory_entry entry = {PATHS[i], S_IFREG, .size = strlen(text),
                                            .read = read_memory, .context = text};
        ck_assert_int_lt(cfs_inventory_add(inventory, &entry), 0);
        ck_assert(strstr(cfs_error(), PATHS[i]) && strstr(cfs_error(), "its reader"));
    }
}
END_TEST

static void note_claim(void *claims, const char *purl, const struct cfs_part *part)
{
    cfs_buf_printf(claims, "%s %s;", purl ? purl : "-", part->path);
}

START_TEST(a_reader_that_lies_can_name_no_other_folder_and_no_odd_purl)
{
    static const char LIES[] = "n--option\0v1.0.0\0acontent-v2/a\0a../../pip/b\0";
    cfs_auto(cfs_profiles) profiles = shipped();
    struct cfs_claims_file file = {cfs_profiles_at(profiles, "npm"), "npm/_cacache/index-v5/0"};
    cfs_autoclaims struct cfs_claims_reader reader = {0};
    cfs_autobuf struct cfs_buf claims = {0};
    ck_ok(cfs_claims_read(&reader, &file, note_claim, &claims));

    int ends[2];
    ck_ok(socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
    ck_ok(dup2(ends[0], reader.program.socket));
    ck_ok(cfs_write_all(ends[1], LIES, sizeof LIES));
    ck_assert_int_eq(cfs_claims_read(&reader, &file, note_claim, &claims), -EPROTO);
    ck_assert_str_eq((char *)claims.data, "- npm/_cacache/content-v2/a;");
}
END_TEST

START_TEST(an_index_that_is_too_large_to_parse_names_nothing_and_stops_nothing)
{
    cfs_auto(cfs_profiles) profiles = shipped();
    cfs_auto(cfs_inventory) inventory = cfs_inventory_new(profiles);
    cfs_autobuf struct cfs_buf text = {0};
    cfs_buf_printf(&text, "[");
    while (text.size < 6 * CFS_MIB)
        cfs_buf_add(&text, "{},", strlen("{},"));
    add(inventory, "pnpm/store/v10/index/00/00.json", text.data, text.size);
    add_pnpm_package(inventory, "a", 1);
    cfs_autofree char *program = pooled_path(2, "-exec");
    ck_assert_pstr_eq(cfs_inventory_purl(inventory, program), "pkg:npm/a@1.0.0");
}
END_TEST

TEST_MAIN("inventory", only_a_confined_process_reads_a_files_bytes,
          a_reader_that_lies_can_name_no_other_folder_and_no_odd_purl,
          an_index_that_is_too_large_to_parse_names_nothing_and_stops_nothing,
          a_package_is_its_tree_and_what_points_to_it,
          a_file_that_pnpm_packages_share_goes_only_with_the_last,
          a_package_json_is_its_own_packages_whoever_else_has_those_bytes,
          npms_index_tells_the_package_however_the_registry_spells_its_url,
          a_zip_file_tells_its_package_and_not_one_that_it_bundles,
          pnpms_database_tells_the_package_of_each_file, a_malformed_pnpm_database_names_no_package)
