/* Which entries of a base a revocation takes, and how revocations travel between stores. */
#include "carrelfs/catalog/trace.h"
#include "catalog/revoke/change.h"
#include "support.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#define TREE "uv/archive-v0/AAAAAAAAAAAAAAAAAAAAA"
#define MADE_AT 1000
#define ALL "loose " TREE "/a " TREE "/b "

static struct cfs_store *store;
static struct cfs_profiles *profiles;
static struct cfs_base *base;
static struct cfs_buf shown;

static void start_with(const char *const *paths, const char *const *texts, size_t count)
{
    ck_ok(cfs_store_open(test_folder(), false, &store));
    ck_ok(cfs_profiles_load(NULL, &profiles));
    cfs_auto(cfs_builder) builder = NULL;
    ck_ok(cfs_builder_new(store, &builder));
    for (size_t i = 0; i < count; i++) {
        struct cfs_addition addition = {
            .path = paths[i],
            .mode = S_IFREG | 0644,
            .origin = CFS_ORIGIN_BASE,
            .mtime = MADE_AT,
            .source = {.data = texts[i], .size = strlen(texts[i])},
        };
        ck_ok(cfs_builder_add(builder, &addition));
    }
    struct cfs_digest id;
    ck_ok(cfs_builder_commit(builder, &id));
    ck_ok(cfs_base_open(store, &id, &base));
}

/* Each file holds its own path. */
static void start(void)
{
    const char *paths[] = {"loose", TREE "/a", TREE "/b"};
    start_with(paths, paths, CFS_COUNT(paths));
}

static int note_shown(void *revoked, const char *path, const struct cfs_entry *entry)
{
    if (S_ISREG(entry->mode) && !cfs_revoked_entry(revoked, entry))
        cfs_buf_printf(&shown, "%s ", path);
    return 0;
}

static const char *files(void)
{
    cfs_auto(cfs_revoked) revoked = NULL;
    ck_ok(cfs_revoked_load(store, &base->id, &revoked));
    shown.size = 0;
    cfs_buf_add(&shown, "", 0);
    ck_ok(cfs_base_walk(store, base, note_shown, revoked));
    return (const char *)shown.data;
}

static int change(bool undo, const char *content)
{
    json_auto_t *report = NULL;
    struct cfs_subject subject = {.digest = cfs_sha256(content, strlen(content))};
    return (undo ? cfs_revoke_undo : cfs_revoke)(store, profiles, &subject, &report);
}

static json_t *list_of(const char *content, int64_t promoted_at)
{
    if (!content)
        return json_pack("{s[]}", "digests");
    struct cfs_digest digest = cfs_sha256(content, strlen(content));
    return json_pack("{s[o]}", "digests", cfs_digest_item(cfs_hex(&digest).text, promoted_at));
}

static void merge(const char *publisher, const char *content, int64_t promoted_at)
{
    json_auto_t *list = list_of(content, promoted_at);
    ck_ok(cfs_revoke_merge(store, profiles, publisher, list, NULL));
}

START_TEST(a_file_takes_its_package_with_it)
{
    start();
    ck_ok(change(false, TREE "/b"));
    ck_assert_str_eq(files(), "loose ");
    ck_ok(change(true, TREE "/b"));
    ck_assert_str_eq(files(), ALL);
}
END_TEST

#define CONTENT "npm/_cacache/content-v2/sha512/00/00/"
#define INDEX "npm/_cacache/index-v5/aa/aa/"
#define LINE(base64)                                                                               \
    "\n0\t{\"key\":\"make-fetch-happen:request-cache:x\",\"integrity\":\"sha512-" base64 "\"}"

START_TEST(the_quick_steps_take_a_file_and_then_the_index_files_that_name_it)
{
    const char *paths[] = {CONTENT "01", CONTENT "02", INDEX "1", INDEX "2", INDEX "3"};
    const char *texts[] = {"bad", "good", LINE("AAAD") LINE("AAAB"), LINE("AAAC"),
                           "\"integrity\":\"sha512-AAAB\""};
    start_with(paths, texts, CFS_COUNT(paths));
    struct cfs_digest_set set = {&(struct cfs_revoked_digest){.digest = cfs_sha256("bad", 3)}, 1};
    ck_ok(cfs_ranges_add_files(store, profiles, base, &set, false));
    ck_assert_str_eq(files(), CONTENT "02 " INDEX "1 " INDEX "2 " INDEX "3 ");
    ck_ok(cfs_ranges_add_files(store, profiles, base, &set, true));
    ck_assert_str_eq(files(), CONTENT "02 " INDEX "2 " INDEX "3 ");
}
END_TEST

START_TEST(entries_widen_to_disjoint_ranges)
{
    start();
    /* 1 is "loose", 2 and 3 are folders, and 4 to 6 are the package. */
    cfs_autofree struct cfs_range *ranges = NULL;
    size_t count = 0;
    ck_ok(cfs_revoke_widen(store, profiles, base, (uint64_t[]){6, 1, 5}, 3, &ranges, &count));
    ck_assert_uint_eq(count, 2);
    ck_assert(ranges[0].first == 1 && ranges[0].count == 1);
    ck_assert(ranges[1].first == 4 && ranges[1].count == 3);
}
END_TEST

START_TEST(an_export_has_only_digests)
{
    start();
    ck_ok(change(false, "loose"));
    merge("registry/one", "loose", 0);
    json_auto_t *exported = NULL, *expected = list_of("loose", 0);
    ck_ok(cfs_revoke_export(store, store->base_name, &exported));
    ck_assert(json_equal(exported, expected));
}
END_TEST

START_TEST(a_publisher_undoes_only_its_own_revocations)
{
    start();
    merge("registry/one", TREE "/a", 0);
    merge("registry/two", TREE "/a", 0);
    merge("registry/one", "loose", 0);
    ck_assert_str_eq(files(), "");
    ck_ok(change(false, "loose"));
    merge("registry/one", NULL, 0);
    merge("registry/two", NULL, 0);
    ck_assert_str_eq(files(), TREE "/a " TREE "/b ");
}
END_TEST

START_TEST(a_local_undo_holds_until_the_next_pull)
{
    start();
    merge("registry/one", TREE "/a", 0);
    ck_ok(change(true, TREE "/a"));
    ck_assert_str_eq(files(), ALL);
    merge("registry/one", TREE "/a", 0);
    ck_assert_str_eq(files(), "loose ");
}
END_TEST

START_TEST(an_arriving_base_gets_the_ranges_of_what_is_revoked_here)
{
    start();
    ck_ok(change(false, TREE "/a"));
    ck_ok(cfs_revoked_save_ranges(store, &base->id, CFS_HIDE_REVOKED, NULL, 0));
    ck_ok(cfs_revoked_save_ranges(store, &base->id, CFS_HIDE_EMPTIED, NULL, 0));
    ck_assert_str_eq(files(), "loose " TREE "/b ");
    json_auto_t *list = list_of(NULL, 0);
    ck_ok(cfs_revoke_merge(store, profiles, "registry/one", list, base));
    ck_assert_str_eq(files(), "loose ");
}
END_TEST

START_TEST(revoking_promoted_bytes_leaves_the_operators)
{
    start();
    merge("registry/one", TREE "/a", MADE_AT);
    ck_assert_str_eq(files(), ALL);
}
END_TEST

START_TEST(a_malformed_list_changes_nothing)
{
    start();
    merge("registry/one", "loose", 0);
    const char *lists[] = {"[]", "{}", "{\"digests\": [1]}",
                           "{\"digests\": [{\"sha256\": \"ab\", \"promoted_at\": null}]}"};
    for (size_t i = 0; i < CFS_COUNT(lists); i++) {
        json_auto_t *list = json_loads(lists[i], 0, NULL);
        ck_assert_int_eq(cfs_revoke_merge(store, profiles, "registry/one", list, base), -EBADMSG);
    }
    ck_assert_str_eq(files(), TREE "/a " TREE "/b ");
}
END_TEST

TEST_MAIN("revoke", a_file_takes_its_package_with_it, entries_widen_to_disjoint_ranges,
          the_quick_steps_take_a_file_and_then_the_index_files_that_name_it,
          an_export_has_only_digests, a_publisher_undoes_only_its_own_revocations,
          a_local_undo_holds_until_the_next_pull,
          an_arriving_base_gets_the_ranges_of_what_is_revoked_here,
          revoking_promoted_bytes_leaves_the_operators, a_malformed_list_changes_nothing)
