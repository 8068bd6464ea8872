/* The lockfiles that prefetch reads, with them the TOML and YAML readers, and npm's index. */
#include "fuzz.h"

#include "lockfiles/reader.h"

/* An input is a lockfile's name or a list's URL, a newline, and its text. */
static void lockfiles_start(void)
{
    fuzz_seed_text(
        "package-lock.json\n{\"packages\": {\"node_modules/@s/a\": {\"version\": \"1.0.0\", "
        "\"integrity\": \"sha1-AAE=\", \"os\": [\"!a\"]}}, \"dependencies\": {}}");
    fuzz_seed_text("pnpm-lock.yaml\nlockfileVersion: 9\npackages:\n  a@1(b): &x {resolution: "
                   "{tarball: 'https://a#b'}}\n  /b/1: *x\n");
    fuzz_seed_text("yarn.lock\na@1:\n  resolved \"https://a#b\"\n  integrity sha512-AA==\n");
    fuzz_seed_text("yarn.lock\n__metadata: {}\na: {resolution: 'a@npm:1::__archiveUrl=%41', "
                   "conditions: 'os=linux & !cpu=a'}");
    fuzz_seed_text("bun.lock\n{lockfileVersion: 1, packages: {a: [a@1, '', {}, sha256-AA==],}}");
    fuzz_seed_text(
        "uv.lock\n[[package]]\nname = \"\\u0070\"\nsource.virtual = '''.'''\n"
        "dependencies = [{name = 'p', extra = ['x'], marker = \"(python_version < '3.9.1' or "
        "os_name == 'a')\"}]\nwheels = [{url = '/a-1-cp39-abi3-manylinux_2_5_x86_64.whl'}]");
    fuzz_seed_text(
        "Cargo.lock\nv = 0x4\n[[package]]\nname = 'abcd'\nversion = '1'\nsource = 'sparse+a'");
    fuzz_seed_text("https://r/simple/a/\n<a href='../../a.whl#sha256=00'>");
    fuzz_seed_text("https://r/a\n{\"files\": [{\"url\": \"/a\"}], \"versions\": {\"1\": {}}}");
    fuzz_seed_text("go.sum\nA v1/go.mod h1:AA==\na v1 h1:AA==\n");
}

FUZZ_RUN(lockfiles)
{
    const char *end = memchr(text, '\n', size);
    if (!end)
        return false;
    cfs_autofree char *name = cfs_memdup(text, (size_t)(end - text));
    const struct cfs_buf file = {(uint8_t *)end + 1, size - (size_t)(end + 1 - text)};
    json_auto_t *answer = NULL;
    int rc = cfs_has_prefix(name, "http")
                 ? releases_read(name, end + 1, &answer)
                 : listing_read(name, &file, &(struct platform){"x86_64", false, 36, 11}, &answer);
    if (rc < 0)
        return false;
    cfs_autofree char *spelled = json_dumps(answer, JSON_COMPACT);
    FUZZ_CHECK(spelled);
    const json_t *entries = json_object_get(answer, "entries");
    for (size_t i = 0; i < json_array_size(entries); i++) {
        const json_t *entry = json_array_get(entries, i);
        FUZZ_CHECK(cfs_json_text(entry, "kind") &&
                   (cfs_json_text(entry, "url") || cfs_json_text(entry, "path") ||
                    cfs_json_text(entry, "crate")));
    }
    return true;
}
FUZZ_TARGET(lockfiles, 20000)

static void npm_index_start(void)
{
    fuzz_seed_text("\n0\t{\"key\":\"" CFS_CACACHE_KEY
                   "https://registry.example/@a/b/-/b-1.0.0.tgz\","
                   "\"integrity\":\"sha512-AAAAAAAA\",\"size\":9}");
}

FUZZ_RUN(npm_index)
{
    cfs_autofree char *answer = NULL;
    size_t length = 0;
    FILE *out = open_memstream(&answer, &length);
    claims_of_npm_index(out, data, size);
    FUZZ_CHECK(fclose(out) == 0);
    for (const char *field = answer; field < answer + length; field += strlen(field) + 1)
        FUZZ_CHECK(*field == CFS_CLAIM_NAME || *field == CFS_CLAIM_VERSION ||
                   (cfs_has_prefix(field + 1, "content-v2/") && !strchr(field, '.')));
    return length > 0;
}
FUZZ_TARGET(npm_index, 10000)
