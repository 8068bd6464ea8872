/* The metadata filter, what a version needs, and ranges of versions. */
#include "fuzz.h"

#include "carrelfs/common/versions.h"
#include "gateway/front/front.h"
#include "gateway/metadata/filter.h"

#include <string.h>

/* An input's first byte chooses among these. */
static const struct {
    const char *kind, *path, *seed;
} DOCUMENTS[] = {
    {"npm", "a",
     "{\"name\":\"a\",\"dist-tags\":{\"latest\":\"2.0.0\"},\"versions\":{\"1.0.0\":{\"bin\":{\"b\":"
     "[1,null],\"a\":\"\\n\"}},\"2.0.0\":{}},\"time\":{\"1.0.0\":\"2020-01-01T00:00:00Z\"}}"},
    {"pypi", "a/", "{\"versions\":[\"1\"],\"files\":[{\"filename\":\"a-1.zip\"}]}"},
    {"pypi", "a/", "<base href=x><!-- --><a href=\"a-1.zip#0\" data-yanked>a</a>"},
    {"cargo", "1/a", "{\"vers\":\"1.0.0\",\"deps\":[]}\n{\"vers\":\"2.0.0\"}\n"},
    {"golang", "a.test/m/@v/list", "v1.0.0\nv2.0.0 x\n"},
    {"maven", "g/a/maven-metadata.xml",
     "<metadata><versioning><latest>2</latest><versions><version>1</version><version>2</version>"
     "</versions><snapshot><timestamp>1</timestamp></snapshot></versioning></metadata>"},
};
static struct cfs_routes *routes;
static struct cfs_match matches[CFS_COUNT(DOCUMENTS)];

static void metadata_start(void)
{
    static struct cfs_upstream upstream = {.url = (char *)"https://r.test/"};
    FUZZ_OK(cfs_routes_load(NULL, &routes));
    for (size_t i = 0; i < CFS_COUNT(DOCUMENTS); i++) {
        cfs_autofree char *url = cfs_format("%s%s", upstream.url, DOCUMENTS[i].path);
        cfs_autofree char *seed = cfs_format("%c%s", (int)('0' + i), DOCUMENTS[i].seed);
        upstream.kind = (char *)DOCUMENTS[i].kind;
        FUZZ_OK(cfs_routes_match(routes, &(struct cfs_upstreams){&upstream, 1}, url, NULL,
                                 &matches[i]));
        fuzz_seed_text(seed);
    }
}

static int collect(void *buf, const void *data, size_t size)
{
    cfs_buf_add(buf, data, size);
    return 0;
}

static void ignore(void *context, const struct metadata_release *release)
{
    (void)context, (void)release;
}

static bool is_not_two(void *context, const struct metadata_release *release)
{
    (void)context;
    return *release->version != '2';
}

static int rebuild(const struct cfs_match *match, const uint8_t *data, size_t size, size_t step,
                   struct cfs_buf *out)
{
    cfs_auto(metadata_filter) filter = metadata_filter_new(cfs_routes_json(routes), match);
    for (size_t at = 0; at < size; at += step)
        CFS_TRY(metadata_filter_add(filter, data + at, CFS_MIN(step, size - at)));
    CFS_TRY(metadata_filter_judge(filter, &(struct metadata_judge){ignore, is_not_two}));
    return metadata_filter_finish(filter, collect, out);
}

/* The pieces in which a document comes do not show, and the result is a document again. */
FUZZ_RUN(metadata)
{
    if (size == 0)
        return false;
    const struct cfs_match *match = &matches[(size_t)(data[0] ^ '0') % CFS_COUNT(DOCUMENTS)];
    cfs_autobuf struct cfs_buf whole = {0}, pieces = {0}, again = {0};
    if (rebuild(match, data + 1, size - 1, size, &whole) < 0)
        return false;
    FUZZ_OK(rebuild(match, data + 1, size - 1, 3, &pieces));
    FUZZ_CHECK(whole.size == pieces.size &&
               (!whole.size || memcmp(whole.data, pieces.data, whole.size) == 0));
    FUZZ_OK(rebuild(match, whole.data, whole.size, size, &again));
    return true;
}
FUZZ_TARGET(metadata, 5000)

static void needs_start(void)
{
    fuzz_seed_text(
        "{\"versions\":{\"1.0.0\":{\"needs\":{\"a\":\"^1\",\"b\":[\"2\"]}},\"2.0.0\":{}}}");
}

/* Each name has its range. */
FUZZ_RUN(needs)
{
    json_auto_t *lists = json_pack("[s]", "needs");
    struct front_needs *needs = front_needs_new(lists, "npm", "^1");
    const struct cfs_strings *found = front_needs_add(needs, data, size);
    bool ended = found;
    FUZZ_CHECK(!found || found->count % 2 == 0);
    front_needs_free(needs);
    return ended;
}
FUZZ_TARGET(needs, 5000)

static void versions_start(void)
{
    fuzz_seed_text("1.0.0-rc.1");
    fuzz_seed_text(">=1.2 <2 || ^3.x || 4 - 5");
    fuzz_seed_text("(,1.0],[1.2,2)");
}

/* A version is in the range that is spelled as it is. */
FUZZ_RUN(versions)
{
    static const char *const TYPES[] = {"npm", "pypi", "conda", "gem", "deb", "maven"};
    bool accepted = false;
    for (size_t i = 0; i < CFS_COUNT(TYPES); i++) {
        bool valid = cfs_version_range_check(TYPES[i], text) == 0;
        if (valid && cfs_version_key(TYPES[i], text).valid && !strpbrk(text, "xX+"))
            FUZZ_CHECK(cfs_version_in_range(TYPES[i], text, text));
        accepted |= valid;
    }
    return accepted;
}
FUZZ_TARGET(versions, 5000)
