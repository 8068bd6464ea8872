/* What a view does that a plain directory has no say in: limits, sealing, holes and rebasing. */
#include "local-view.h"
#include "scene.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static struct cfs_store *store;
static struct cfs_view *view;

static void start(uint64_t quota, uint64_t max_files)
{
    struct cfs_view_options options = scene_options();
    options.limits.quota = quota;
    options.limits.max_files = max_files;
    store = scene_store(test_folder());
    view = scene_view(store, "agent", &options);
}

static int64_t make(uint64_t dir, const char *name, mode_t type)
{
    struct stat made;
    CFS_TRY(cfs_view_make(view, NULL, dir, name, type | 0755, NULL, &made));
    return (int64_t)made.st_ino;
}

static uint64_t new_file(const char *name)
{
    int64_t id = make(CFS_ROOT, name, S_IFREG);
    ck_ok(id);
    return (uint64_t)id;
}

static uint64_t at(const char *path)
{
    struct cfs_view_file file;
    ck_ok(cfs_view_resolve(view, path, &file));
    return file.attributes.st_ino;
}

static bool has(const char *path)
{
    struct cfs_view_file file;
    return cfs_view_resolve(view, path, &file) == 0;
}

static int resize(uint64_t node, uint64_t size)
{
    struct stat after;
    return cfs_view_setattr(view, NULL, node, CFS_SET_SIZE, &(struct stat){.st_size = (off_t)size},
                            &after);
}

static struct cfs_view_status status(void)
{
    struct cfs_view_status now;
    cfs_view_status(view, &now);
    return now;
}

static size_t count_in(const char *folder)
{
    cfs_autostrings struct cfs_strings names = {0};
    ck_ok(cfs_list_dir(store->fd, folder, &names));
    return names.count;
}

static void assert_xattr(uint64_t node, const char *name, const char *expected)
{
    cfs_autobuf struct cfs_buf value = {0};
    ck_ok(cfs_view_getxattr(view, node, name, &value));
    ck_assert_str_eq((char *)value.data, expected);
}

START_TEST(the_quota_is_charged_by_size_whether_or_not_the_bytes_are_shared)
{
    start(2 * OP_DATA_MAX, 100);
    ck_ok(cfs_view_write(view, NULL, new_file("x"), 0, op_data(1), OP_DATA_MAX));
    ck_ok(cfs_view_write(view, NULL, new_file("y"), 0, op_data(1), OP_DATA_MAX));
    ck_ok(cfs_view_flush(view));
    ck_assert_int_eq(cfs_view_write(view, NULL, new_file("z"), 0, "z", 1), -EDQUOT);
    ck_assert_int_eq(make(CFS_ROOT, "dir", S_IFDIR), -EDQUOT);
    ck_assert_int_eq(cfs_view_setxattr(view, NULL, at("z"), "user.x", "v", 1, 0), -EDQUOT);
    ck_assert_int_eq(cfs_view_write(view, NULL, at("c"), 0, "z", 1), -EDQUOT);
    ck_assert_int_eq(cfs_view_write(view, NULL, at("x"), 0, "z", 1), 1);

    ck_ok(cfs_view_unlink(view, NULL, CFS_ROOT, "c"));
    ck_ok(cfs_view_unlink(view, NULL, CFS_ROOT, "x"));
    ck_assert_int_eq(cfs_view_write(view, NULL, at("d"), 0, "z", 1), 1);
    ck_assert_uint_eq(status().bytes, OP_DATA_MAX + CFS_CHUNK + CFS_BLOCK);
    cfs_view_free(view);
}
END_TEST

START_TEST(every_added_name_counts_as_a_file)
{
    start(CFS_GIB, 3);
    uint64_t file = new_file("x");
    struct stat linked;
    ck_ok(make(CFS_ROOT, "dir", S_IFDIR));
    ck_ok(cfs_view_link(view, NULL, file, CFS_ROOT, "y", &linked));
    ck_assert_int_eq(make(CFS_ROOT, "z", S_IFREG), -EDQUOT);
    ck_assert_int_eq(cfs_view_link(view, NULL, at("c"), CFS_ROOT, "z", &linked), -EDQUOT);
    ck_ok(cfs_view_rename(view, NULL, CFS_ROOT, "a", CFS_ROOT, "moved", 0));
    ck_ok(cfs_view_unlink(view, NULL, CFS_ROOT, "y"));
    ck_ok(make(CFS_ROOT, "z", S_IFREG));
}
END_TEST

START_TEST(unlinked_files_have_a_cap_of_their_own)
{
    start(CFS_MIB, 100);
    uint64_t open_files[2];
    for (size_t i = 0; i < CFS_COUNT(open_files); i++) {
        open_files[i] = new_file("x");
        ck_ok(resize(open_files[i], CFS_MIB));
        ck_ok(cfs_view_unlink(view, NULL, CFS_ROOT, "x"));
    }
    ck_assert_uint_eq(status().bytes, 0);
    ck_assert_int_eq(make(CFS_ROOT, "x", S_IFREG), -EDQUOT);
    cfs_view_forget(view, open_files[0]);
    ck_ok(resize(new_file("x"), CFS_MIB));
    ck_assert_int_eq(resize(open_files[1], CFS_MIB + 1), -EDQUOT);
}
END_TEST

START_TEST(size_depth_and_xattrs_have_limits)
{
    start(64 * CFS_GIB, 10000);
    uint64_t file = new_file("x");
    ck_assert_int_eq(resize(file, 16 * CFS_GIB + 1), -EFBIG);
    ck_assert_int_eq(cfs_view_write(view, NULL, file, 16 * CFS_GIB, "x", 1), -EFBIG);
    ck_assert_int_eq(cfs_view_fallocate(view, NULL, file, 0, 0, INT64_MAX), -EFBIG);

    int64_t dir = CFS_ROOT;
    for (unsigned depth = 0; depth < CFS_DEPTH_MAX; depth++)
        ck_ok(dir = make((uint64_t)dir, "deep", S_IFDIR));
    ck_assert_int_eq(make((uint64_t)dir, "deep", S_IFDIR), -ENAMETOOLONG);
    ck_assert_int_eq(cfs_view_rename(view, NULL, CFS_ROOT, "deep", at("a"), "deep", 0),
                     -ENAMETOOLONG);

    const size_t most = CFS_XATTR_VALUE_MAX;
    ck_assert_int_eq(cfs_view_setxattr(view, NULL, file, "user.a", op_data(0), most + 1, 0),
                     -E2BIG);
    ck_ok(cfs_view_setxattr(view, NULL, file, "user.a", op_data(0), most, 0));
    ck_assert_int_eq(cfs_view_setxattr(view, NULL, file, "user.b", op_data(0), most, 0), -ENOSPC);
}
END_TEST

START_TEST(holes_are_found_and_not_stored)
{
    start(CFS_GIB, 100);
    uint64_t file = new_file("x");
    ck_ok(resize(file, 64 * CFS_MIB));
    ck_ok(cfs_view_write(view, NULL, file, 32 * CFS_MIB + 1, "x", 1));
    for (int settled = 0; settled < 2; settled++) {
        struct stat attributes;
        uint64_t disk = 0;
        ck_ok(cfs_view_getattr(view, file, &attributes));
        ck_assert_int_eq(attributes.st_blocks, CFS_BLOCK / 512);
        ck_assert_int_eq(cfs_view_seek(view, file, 0, SEEK_DATA), 32 * CFS_MIB);
        ck_assert_int_eq(cfs_view_seek(view, file, 32 * CFS_MIB, SEEK_HOLE),
                         32 * CFS_MIB + CFS_BLOCK);
        ck_assert_int_eq(cfs_view_seek(view, file, 33 * CFS_MIB, SEEK_DATA), -ENXIO);
        ck_ok(cfs_store_disk_usage(store, &disk));
        ck_assert_uint_lt(disk, 4 * CFS_MIB);
        ck_ok(cfs_view_flush(view));
    }
}
END_TEST

START_TEST(a_log_that_goes_on_growing_waits_longer_each_time)
{
    struct cfs_view_options options = scene_options();
    options.seal_delay = 1000 * CFS_SECOND;
    store = scene_store(test_folder());
    view = scene_view(store, "agent", &options);
    uint64_t log = new_file("log");
    /* Once the view is idle, the wait that tending gives is the file's. */
    for (uint64_t size = 0; size < 3; size++) {
        ck_ok(cfs_view_flush(view));
        ck_ok(cfs_view_write(view, NULL, log, size, "x", 1));
    }
    int64_t wait = 0;
    while ((wait = cfs_view_background_work(view)) < 10 * CFS_SECOND)
        (void)usleep((useconds_t)(wait / 1000));
    ck_assert_int_gt(wait, 3 * options.seal_delay);
}
END_TEST

START_TEST(an_idle_view_asks_for_no_more_tending)
{
    start(CFS_GIB, 100);
    ck_ok(cfs_view_write(view, NULL, new_file("x"), 0, op_data(0), OP_DATA_MAX - 1));
    for (int64_t wait; (wait = cfs_view_background_work(view)) >= 0;)
        (void)usleep((useconds_t)(wait / 1000));
    ck_assert_uint_eq(status().backlog_files, 0);
    ck_assert_uint_eq(count_in("views/agent/refs"), 1);
    ck_assert_uint_eq(count_in("views/agent/state/work"), 0);
}
END_TEST

START_TEST(churn_cannot_grow_the_store_even_if_nothing_tends_the_view)
{
    start(CFS_MIB, 100);
    for (unsigned i = 0; i < 1500; i++) {
        uint64_t file = new_file("x");
        ck_ok(cfs_view_write(view, NULL, file, 0, op_data(0), i % 50 ? CFS_CHUNK : OP_DATA_MAX));
        ck_ok(cfs_view_write(view, NULL, file, 0, op_data(1), CFS_CHUNK));
        ck_ok(cfs_view_unlink(view, NULL, CFS_ROOT, "x"));
        cfs_view_forget(view, file);
        ck_assert_uint_le(count_in("views/agent/state/work"), 5);
    }
    /* 375 MiB went through the journal. */
    uint64_t disk = 0;
    ck_ok(cfs_store_disk_usage(store, &disk));
    ck_assert_uint_lt(disk, 300 * CFS_MIB);
}
END_TEST

START_TEST(what_a_deleted_file_held_is_released)
{
    start(CFS_GIB, 100);
    uint64_t files[] = {new_file("x"), new_file("y")};
    for (size_t i = 0; i < 2; i++)
        ck_ok(cfs_view_write(view, NULL, files[i], 0, "same", 4));
    for (size_t i = 0; i < 2; i++) {
        ck_ok(cfs_view_flush(view));
        ck_assert_uint_eq(count_in("views/agent/refs"), 1);
        ck_ok(cfs_view_unlink(view, NULL, CFS_ROOT, i ? "y" : "x"));
        cfs_view_forget(view, files[i]);
    }
    ck_ok(cfs_view_flush(view));
    ck_assert_uint_eq(count_in("views/agent/refs"), 0);
}
END_TEST

START_TEST(a_rebase_keeps_the_views_changes_and_takes_in_the_new_base)
{
    start(CFS_GIB, 100);
    ck_ok(make((uint64_t)make(CFS_ROOT, "npm", S_IFDIR), "mine", S_IFREG));
    ck_ok(cfs_view_write(view, NULL, new_file("both"), 0, "own", 3));
    ck_ok(cfs_view_unlink(view, NULL, CFS_ROOT, "c"));
    ck_ok(cfs_view_rename(view, NULL, CFS_ROOT, "b", CFS_ROOT, "moved", 0));
    cfs_autobuf struct cfs_buf signed_before = {0};
    ck_ok(cfs_view_getxattr(view, at("moved/c"), CFS_XATTR_PROVENANCE, &signed_before));
    cfs_view_free(view);
    scene_add(store, "npm/theirs", "new");
    scene_add(store, "both", "theirs");
    ck_ok(cfs_views_rebase(store, "agent"));

    view = scene_view(store, "agent", NULL);
    ck_assert(has("npm/mine") && has("npm/theirs") && !has("c") && !has("b"));
    assert_xattr(at("both"), CFS_XATTR_ORIGIN, "self");
    assert_xattr(at("moved/c"), CFS_XATTR_PROVENANCE, (char *)signed_before.data);
    assert_xattr(at("moved/c"), CFS_XATTR_PRINCIPAL, CFS_OPERATOR);
    ck_ok(cfs_view_write(view, NULL, at("moved/c"), 0, "x", 1));
    assert_xattr(at("moved/c"), CFS_XATTR_PRINCIPAL, "agent");

    /* Revocation still reaches what was carried over. */
    struct cfs_revoked_digest revoked = {cfs_sha256(op_data(0), 100)};
    ck_assert(has("moved/d"));
    ck_ok(cfs_revoked_save_digests(store, &revoked, 1));
    cfs_autobuf struct cfs_buf changes = {0};
    ck_ok(cfs_view_reload_revocations(view, &changes));
    ck_assert(!has("moved/d"));
}
END_TEST

struct listed {
    char name[CFS_NAME_MAX + 1];
    uint64_t cookie;
};

static bool take_one(void *context, const char *name, const struct stat *attributes, uint64_t next)
{
    (void)attributes;
    struct listed *listed = context;
    if (listed->name[0])
        return false;
    (void)snprintf(listed->name, sizeof listed->name, "%s", name);
    listed->cookie = next;
    return true;
}

START_TEST(a_listing_that_renames_each_entry_comes_to_an_end)
{
    start(CFS_GIB, 100);
    uint64_t dir = at("a/b");
    for (char name[] = "a"; name[0] <= 'j'; name[0]++)
        ck_ok(make(dir, name, S_IFREG));
    unsigned count = 0;
    for (struct listed listed = {"", 2}; count < 100; listed.name[0] = '\0', count++) {
        ck_ok(cfs_view_readdir(view, dir, listed.cookie, take_one, &listed));
        if (!listed.name[0])
            break;
        cfs_autofree char *renamed = cfs_format("%s.old", listed.name);
        ck_ok(cfs_view_rename(view, NULL, dir, listed.name, dir, renamed, 0));
    }
    ck_assert_uint_eq(count, 10);
}
END_TEST

START_TEST(a_damaged_index_is_refused_and_left_as_it_is)
{
    start(CFS_GIB, 100);
    (void)new_file("a-name-to-find");
    ck_ok(cfs_view_flush(view));
    cfs_view_free(cfs_steal(view));
    cfs_autobuf struct cfs_buf index = {0};
    const char *path = "views/agent/state/index.db";
    ck_ok(cfs_read_file(store->fd, path, CFS_MIB, &index));
    char *name = memmem(index.data, index.size, "a-name-to-find", strlen("a-name-to-find"));
    ck_assert_ptr_nonnull(name);
    *name = 'A';
    ck_ok(cfs_replace_file(store->fd, path, index.data, index.size));
    struct cfs_view_options options = scene_options();
    ck_assert_int_eq(local_view_open(store, "agent", &options, &view), -EBADMSG);
    ck_assert_ptr_nonnull(strstr(cfs_error(), "index.db"));

    *name = 'a';
    ck_ok(cfs_replace_file(store->fd, path, index.data, index.size));
    view = scene_view(store, "agent", NULL);
    ck_assert(has("a-name-to-find"));
}
END_TEST

static void add_folder(struct cfs_builder *builder, const char *folder, enum cfs_origin last)
{
    for (int i = 0; i < 32; i++) {
        cfs_autofree char *path = cfs_format("%s/%d", folder, i);
        struct cfs_addition file = {path, S_IFREG | 0644, i < 31 ? CFS_ORIGIN_BASE : last,
                                    CFS_SECOND, .source = {path, -1, 0, strlen(path)}};
        ck_ok(cfs_builder_add(builder, &file));
    }
}

START_TEST(a_folder_is_listed_ahead_after_enough_lookups_unless_it_has_a_promoted_name)
{
    store = scene_store(test_folder());
    cfs_auto(cfs_builder) builder = NULL;
    struct cfs_digest id;
    ck_ok(cfs_builder_new(store, &builder));
    add_folder(builder, "top/plain", CFS_ORIGIN_BASE);
    add_folder(builder, "top/mixed", CFS_ORIGIN_PROMOTED);
    ck_ok(cfs_builder_commit(builder, &id));
    view = scene_view(store, "agent", NULL);
    ck_ok(cfs_view_rename(view, NULL, CFS_ROOT, "top", CFS_ROOT, "moved", 0));

    cfs_autobuf struct cfs_buf path = {0};
    ck_assert_int_lt(cfs_view_list_ahead(view, at("moved/mixed"), 31, &path), 0);
    ck_assert_int_gt(cfs_view_list_ahead(view, at("moved/plain"), 2, &path), 0);
    ck_assert_int_eq(cfs_view_list_ahead(view, at("moved/plain"), 8, &path), 0);
    ck_assert_str_eq((char *)path.data, "./moved/plain");
}
END_TEST

/* Gives how many of the reads asked for the folder to be read ahead. */
static int read_in_steps(const char *folder, int step)
{
    int asked = 0;
    for (int i = 10; i < 20; i += step) {
        cfs_autofree char *name = cfs_format("%s/%d", folder, i);
        cfs_autobuf struct cfs_buf path = {0};
        if (!cfs_view_read_ahead(view, at(name), &path))
            continue;
        ck_assert_str_eq(strrchr((char *)path.data, '/') + 1, folder);
        asked++;
    }
    return asked;
}

START_TEST(a_folder_is_read_ahead_only_if_it_is_read_in_order_and_is_one_package_of_the_base)
{
    store = scene_store(test_folder());
    cfs_auto(cfs_builder) builder = NULL;
    struct cfs_digest id;
    ck_ok(cfs_builder_new(store, &builder));
    add_folder(builder, "plain", CFS_ORIGIN_BASE);
    add_folder(builder, "promoted", CFS_ORIGIN_PROMOTED);
    add_folder(builder, "packages", CFS_ORIGIN_BASE);
    struct cfs_addition other = {"packages/other",      S_IFREG | 0644,
                                 CFS_ORIGIN_BASE,       CFS_SECOND,
                                 .purl = "pkg:npm/a@1", .source = {"a", -1, 0, 1}};
    ck_ok(cfs_builder_add(builder, &other));
    ck_ok(cfs_builder_commit(builder, &id));
    view = scene_view(store, "agent", NULL);

    ck_assert_int_eq(read_in_steps("plain", 2), 0);
    ck_assert_int_eq(read_in_steps("plain", 1), 1);
    ck_assert_int_eq(read_in_steps("promoted", 1), 0);
    ck_assert_int_eq(read_in_steps("packages", 1), 0);
}
END_TEST

START_TEST(a_throwaway_view_stores_its_files_only_when_it_is_flushed)
{
    struct cfs_view_options options = scene_options();
    options.throwaway = true;
    store = scene_store(test_folder());
    view = scene_view(store, "agent", &options);
    ck_ok(cfs_view_write(view, NULL, new_file("fresh"), 0, "bytes", 5));
    while (status().backlog_files)
        (void)cfs_view_background_work(view);
    struct cfs_view_file file;
    ck_ok(cfs_view_resolve(view, "fresh", &file));
    ck_assert(!file.stored);
    ck_ok(cfs_view_flush(view));
    ck_ok(cfs_view_resolve(view, "fresh", &file));
    ck_assert(file.stored);
}
END_TEST

/* Gives one byte at a time, as many times as `context` says. */
static ssize_t read_bytes(void *context, const void **data)
{
    *data = "x";
    return (*(int *)context)-- > 0 ? 1 : -EPIPE;
}

static void ignore_change(void *context, uint64_t dir, const char *name, uint64_t node)
{
    (void)context, (void)dir, (void)name, (void)node;
}

START_TEST(a_prefetched_file_that_is_cut_short_leaves_no_file_and_no_charge)
{
    start(CFS_MIB, 100);
    uint64_t before = status().bytes;
    int bytes = 2;
    struct cfs_prefetched_file prefetched = {
        "prefetched",       "links/prefetched",       "pkg:npm/a@1",    3,
        .read = read_bytes, .changed = ignore_change, .context = &bytes};
    ck_assert_int_eq(cfs_view_take_prefetched(view, &prefetched), -EPIPE);
    ck_assert(!has("prefetched") && !has("links") && !has(".prefetch"));
    ck_assert_uint_eq(status().bytes, before);

    bytes = 3;
    ck_ok(cfs_view_take_prefetched(view, &prefetched));
    ck_assert_uint_eq(at("prefetched"), at("links/prefetched"));
    ck_ok(cfs_view_setxattr(view, NULL, at("prefetched"), CFS_XATTR_PREFETCHED, "other", 5, 0));
    assert_xattr(at("prefetched"), CFS_XATTR_PREFETCHED, "pkg:npm/a@1");
}
END_TEST

TEST_MAIN("view", a_prefetched_file_that_is_cut_short_leaves_no_file_and_no_charge,
          a_folder_is_listed_ahead_after_enough_lookups_unless_it_has_a_promoted_name,
          a_folder_is_read_ahead_only_if_it_is_read_in_order_and_is_one_package_of_the_base,
          a_throwaway_view_stores_its_files_only_when_it_is_flushed,
          the_quota_is_charged_by_size_whether_or_not_the_bytes_are_shared,
          every_added_name_counts_as_a_file, unlinked_files_have_a_cap_of_their_own,
          size_depth_and_xattrs_have_limits, holes_are_found_and_not_stored,
          a_log_that_goes_on_growing_waits_longer_each_time, an_idle_view_asks_for_no_more_tending,
          churn_cannot_grow_the_store_even_if_nothing_tends_the_view,
          what_a_deleted_file_held_is_released,
          a_rebase_keeps_the_views_changes_and_takes_in_the_new_base,
          a_listing_that_renames_each_entry_comes_to_an_end,
          a_damaged_index_is_refused_and_left_as_it_is)
