/* The audit log: what it keeps, what a crash may do to it, and what its checker finds. */
#include "common/audit/folder.h"
#include "support.h"

#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#define KEPT "kept.0000000000000000"
#define PRODUCED "produced.0000000000000000"
#define LIMIT (64 * CFS_KIB)

static struct cfs_store *store;
static int folder;
static struct cfs_key *key;
static struct cfs_signer signer;
static struct cfs_audit *audit;

/* Without a commit before it, this is a crash. */
static void reopen(void)
{
    cfs_audit_free(audit);
    ck_ok(cfs_audit_open(folder, "alice", key, &signer, LIMIT, &audit));
}

static void new_key(bool certified)
{
    cfs_auto(cfs_key) issuer = NULL;
    cfs_key_autop(&key);
    ck_ok(cfs_key_new(&key));
    ck_ok(certified ? cfs_store_key(store, &issuer) : cfs_key_new(&issuer));
    cfs_signer_issue(issuer, "alice", cfs_key_public(key), &signer);
    reopen();
}

static void start(void)
{
    ck_ok(cfs_store_open(test_folder(), false, &store));
    ck_ok(folder = cfs_make_dir(store->fd, "audit/alice"));
    new_key(true);
}

static int add(enum cfs_audit_kind kind, int number)
{
    char path[32];
    (void)snprintf(path, sizeof path, "npm/file-%06d", number);
    struct cfs_audit_event event = {
        .kind = kind,
        .time = number,
        .origin = kind == CFS_AUDIT_PRODUCED ? CFS_ORIGIN_SELF : CFS_ORIGIN_BASE,
        .digest = cfs_sha256(path, strlen(path)),
        .path = path,
    };
    return cfs_audit_add(audit, &event);
}

static void add_many(enum cfs_audit_kind kind, int first, int count)
{
    int added = 0;
    for (int i = 0; i < count; i++)
        added += add(kind, first + i);
    ck_assert_int_eq(added, count);
}

static void add_signed(int first, int count)
{
    add_many(CFS_AUDIT_DELIVERED, first, count);
    add_many(CFS_AUDIT_PRODUCED, first, count);
    ck_ok(cfs_audit_commit(audit, false));
}

static struct cfs_audit_summary summary(void)
{
    struct cfs_audit_summary out;
    ck_ok(cfs_audit_read(store, "alice", &(struct cfs_audit_reading){0}, &out));
    return out;
}

static struct cfs_buf contents(const char *name)
{
    struct cfs_buf bytes = {0};
    ck_ok(cfs_read_file(folder, name, CFS_GIB, &bytes));
    return bytes;
}

static void overwrite(const char *name, const void *data, size_t size)
{
    cfs_autoclose int fd = openat(folder, name, O_WRONLY | O_CREAT, 0600);
    ck_ok(cfs_write_all(fd, data, size));
    ck_ok(ftruncate(fd, (off_t)size));
}

static size_t record_length(const struct cfs_buf *segment)
{
    struct cfs_audit_record record;
    return cfs_audit_follow(segment->data, segment->size, &record);
}

static int collect(void *context, const struct cfs_audit_event *event)
{
    cfs_buf_printf(context, "%d %d %d %s\n", event->kind, event->origin, (int)event->time,
                   event->path);
    return 0;
}

START_TEST(an_unused_log_makes_no_file)
{
    start();
    ck_ok(cfs_audit_commit(audit, true));
    cfs_autostrings struct cfs_strings names = {0};
    ck_ok(cfs_list_dir(folder, ".", &names));
    ck_assert_uint_eq(names.count, 0);
    ck_assert_uint_eq(summary().problems, 0);
}
END_TEST

START_TEST(a_read_is_logged_once_and_a_write_each_time)
{
    start();
    ck_assert_int_eq(add(CFS_AUDIT_PRODUCED, 7), 1);
    ck_assert_int_eq(add(CFS_AUDIT_PRODUCED, 7), 1);
    ck_assert_int_eq(add(CFS_AUDIT_LISTED, 7), 1);
    ck_assert_int_eq(add(CFS_AUDIT_DELIVERED, 7), 1);
    ck_assert_int_eq(add(CFS_AUDIT_DELIVERED, 7), 0);
    cfs_autobuf struct cfs_buf lines = {0};
    struct cfs_audit_summary out;
    ck_ok(cfs_audit_read(store, "alice", &(struct cfs_audit_reading){collect, NULL, &lines}, &out));
    ck_assert_str_eq((char *)lines.data, "4 1 7 npm/file-000007\n2 1 7 npm/file-000007\n"
                                         "1 0 7 npm/file-000007\n1 0 7 npm/file-000007\n");
}
END_TEST

START_TEST(what_was_read_is_remembered_after_idling_and_reopening)
{
    start();
    add_many(CFS_AUDIT_DELIVERED, 0, 3000);
    ck_ok(cfs_audit_commit(audit, true));
    for (int round = 0; round < 2; round++) {
        int added = 0;
        for (int i = 0; i < 3000; i++)
            added += add(CFS_AUDIT_DELIVERED, i);
        ck_assert_int_eq(added, 0);
        reopen();
    }
    ck_assert_int_eq(add(CFS_AUDIT_DELIVERED, 3000), 1);
}
END_TEST

START_TEST(records_outlive_a_crash_and_the_next_commit_signs_them)
{
    start();
    add_many(CFS_AUDIT_DELIVERED, 0, 3);
    add_many(CFS_AUDIT_PRODUCED, 0, 400);
    reopen();
    ck_assert_uint_eq(summary().unsigned_records, 403);
    ck_assert_uint_eq(summary().problems, 0);
    ck_ok(cfs_audit_commit(audit, false));
    ck_assert_uint_eq(summary().records, 403);
    ck_assert_uint_eq(summary().unsigned_records + summary().problems, 0);
}
END_TEST

START_TEST(a_power_cut_may_tear_the_unsigned_tail_anywhere)
{
    start();
    add_signed(0, 2);
    cfs_autobuf struct cfs_buf head = contents("head"), before = contents(KEPT);
    add_many(CFS_AUDIT_DELIVERED, 2, 2);
    cfs_autobuf struct cfs_buf whole = contents(KEPT);
    for (size_t size = before.size; size <= whole.size; size += 13) {
        overwrite("head", head.data, head.size);
        cfs_autobuf struct cfs_buf torn = {0};
        cfs_buf_add(&torn, whole.data, size);
        memset(cfs_buf_grow(&torn, size % 2 * 300), 0, size % 2 * 300);
        overwrite(KEPT, torn.data, torn.size);
        uint64_t sound = 4 + (size - before.size) / record_length(&whole);
        ck_assert_uint_eq(summary().problems, 0);
        ck_assert_uint_eq(summary().records, sound);
        reopen();
        add_many(CFS_AUDIT_DELIVERED, 9, 1);
        ck_ok(cfs_audit_commit(audit, false));
        ck_assert_uint_eq(summary().problems, 0);
        ck_assert_uint_eq(summary().records, sound + 1);
    }
}
END_TEST

START_TEST(a_change_to_any_byte_is_found)
{
    start();
    add_signed(0, 2);
    const char *names[] = {KEPT, PRODUCED, "head"};
    for (size_t i = 0; i < CFS_COUNT(names); i++) {
        cfs_autobuf struct cfs_buf bytes = contents(names[i]);
        for (size_t at = 0; at < bytes.size; at++) {
            bytes.data[at] ^= 1;
            overwrite(names[i], bytes.data, bytes.size);
            ck_assert_msg(summary().problems > 0, "byte %zu of %s", at, names[i]);
            bytes.data[at] ^= 1;
        }
        overwrite(names[i], bytes.data, bytes.size);
    }
    ck_assert_uint_eq(summary().problems, 0);
}
END_TEST

enum harm {
    EDIT,
    TAKE_ONE_OUT,
    CUT_TAIL,
    REMOVE_KEPT,
    REMOVE_PRODUCED,
    REMOVE_HEAD,
    EMPTY_HEAD,
    REWRITE_CHAIN,
    SIGN_WITH_A_STRANGER,
    HARMS
};

static void do_harm(enum harm harm)
{
    cfs_autobuf struct cfs_buf kept = contents(KEPT);
    size_t length = record_length(&kept);
    uint8_t *second = kept.data + CFS_AUDIT_LINK + length;
    if (harm == EDIT || harm == REWRITE_CHAIN)
        second[length - CFS_AUDIT_LINK - 1] ^= 1;
    for (size_t at = 0; harm == REWRITE_CHAIN && at + length < kept.size; at += length) {
        struct cfs_digest link = cfs_sha256(kept.data + at, length);
        memcpy(kept.data + at + length, &link, sizeof link);
    }
    if (harm == TAKE_ONE_OUT)
        memmove(second, second + length, kept.size - CFS_AUDIT_LINK - 2 * length);
    overwrite(KEPT, kept.data, kept.size - (harm == TAKE_ONE_OUT || harm == CUT_TAIL ? length : 0));
    if (harm == REMOVE_KEPT || harm == REMOVE_PRODUCED)
        ck_ok(unlinkat(folder, harm == REMOVE_KEPT ? KEPT : PRODUCED, 0));
    if (harm == REMOVE_HEAD)
        ck_ok(unlinkat(folder, "head", 0));
    if (harm == EMPTY_HEAD)
        overwrite("head", "", 0);
    if (harm == SIGN_WITH_A_STRANGER) {
        new_key(false);
        add_signed(50, 1);
    }
}

START_TEST(tampering_is_found_and_later_signatures_do_not_hide_it)
{
    for (enum harm harm = 0; harm < HARMS; harm++) {
        if (harm > 0) {
            cfs_store_free(store);
            close(folder);
        }
        start();
        add_signed(0, 6);
        do_harm(harm);
        struct cfs_audit_summary harmed = summary();
        ck_assert_msg(harmed.problems > 0, "harm %d was not found", harm);
        ck_assert_uint_ge(harmed.records, 6);
        if (harm == SIGN_WITH_A_STRANGER)
            new_key(true);
        reopen();
        add_signed(100, 2);
        ck_assert_msg(summary().problems > 0, "harm %d was hidden", harm);
        ck_assert_uint_eq(summary().records, harmed.records + 4);
    }
}
END_TEST

START_TEST(a_log_goes_on_under_a_new_key_and_after_rotation)
{
    start();
    add_signed(0, 2);
    add_many(CFS_AUDIT_DELIVERED, 2, 1);
    ck_ok(cfs_store_rotate(store));
    new_key(true);
    ck_assert_int_eq(add(CFS_AUDIT_DELIVERED, 2), 0);
    add_signed(3, 1000);
    ck_assert_uint_eq(summary().problems, 0);
    ck_assert_uint_eq(summary().records + summary().dropped, 2005);
}
END_TEST

START_TEST(a_flood_drops_only_old_writes_and_says_how_many)
{
    start();
    add_many(CFS_AUDIT_DELIVERED, 0, 10);
    for (int i = 0; i < 10; i++) {
        add_many(CFS_AUDIT_PRODUCED, i * 1000, 1000);
        ck_assert(cfs_audit_due(audit));
        ck_ok(cfs_audit_commit(audit, true));
        ck_assert(!cfs_audit_due(audit));
    }
    struct cfs_audit_summary after = summary();
    ck_assert_uint_eq(after.problems, 0);
    ck_assert_uint_eq(after.records + after.dropped, 10010);
    ck_assert_int_eq(after.dropped_until, (int64_t)after.dropped - 1);
    ck_assert_int_eq(add(CFS_AUDIT_DELIVERED, 0), 0);

    cfs_autosegments struct cfs_segments segments = {0};
    ck_ok(cfs_segments_list(folder, CFS_STREAM_PRODUCED, &segments));
    uint64_t bytes = 0;
    for (size_t i = 0; i < segments.count; i++) {
        struct cfs_text name = cfs_segment_name(CFS_STREAM_PRODUCED, segments.starts[i]);
        cfs_autobuf struct cfs_buf segment = contents(name.text);
        bytes += segment.size;
        ck_ok(unlinkat(folder, name.text, 0));
        ck_assert_uint_gt(summary().problems, 0);
        overwrite(name.text, segment.data, segment.size);
    }
    ck_assert_uint_le(bytes, LIMIT);
    ck_assert_uint_ge(bytes, LIMIT / 2);
}
END_TEST

START_TEST(a_failed_append_is_not_taken_for_logged)
{
    start();
    add_many(CFS_AUDIT_PRODUCED, 0, 1);
    struct rlimit usual;
    ck_ok(getrlimit(RLIMIT_FSIZE, &usual));
    ck_assert(signal(SIGXFSZ, SIG_IGN) != SIG_ERR);
    /* Nothing may be asserted under the limit: Check writes to a file. */
    (void)setrlimit(RLIMIT_FSIZE, &(struct rlimit){50, usual.rlim_max});
    int rc = add(CFS_AUDIT_DELIVERED, 0);
    (void)setrlimit(RLIMIT_FSIZE, &usual);
    ck_assert_int_eq(rc, -EFBIG);
    ck_assert_int_eq(add(CFS_AUDIT_DELIVERED, 0), 1);
    ck_ok(cfs_audit_commit(audit, false));
    ck_assert_uint_eq(summary().records, 2);
    ck_assert_uint_eq(summary().problems, 0);
}
END_TEST

static atomic_bool writing;

static void *write_and_commit(void *unused)
{
    for (int i = 0; i < 12000; i++) {
        (void)add(i % 20 ? CFS_AUDIT_PRODUCED : CFS_AUDIT_DELIVERED, i);
        if (i % 200 == 199)
            (void)cfs_audit_commit(audit, i % 400 == 399);
    }
    writing = false;
    return unused;
}

START_TEST(the_checker_finds_nothing_in_a_log_that_is_being_written)
{
    start();
    writing = true;
    pthread_t thread;
    ck_assert_int_eq(pthread_create(&thread, NULL, write_and_commit, NULL), 0);
    while (writing)
        ck_assert_uint_eq(summary().problems, 0);
    pthread_join(thread, NULL);
    ck_assert_uint_eq(summary().records + summary().dropped, 12000);
}
END_TEST

START_TEST(the_operators_actions_are_signed_at_once_and_never_merged)
{
    start();
    ck_ok(cfs_audit_operator(store, "gc", NULL));
    ck_ok(cfs_store_rotate(store));
    ck_ok(cfs_audit_operator(store, "gc", NULL));
    ck_ok(cfs_audit_operator(store, "base use", json_pack("{ss}", "base", "b")));
    cfs_autobuf struct cfs_buf lines = {0};
    struct cfs_audit_summary out;
    ck_ok(cfs_audit_read(store, CFS_OPERATOR, &(struct cfs_audit_reading){collect, NULL, &lines},
                         &out));
    ck_assert_uint_eq(out.records, 3);
    ck_assert_uint_eq(out.unsigned_records + out.problems, 0);
    ck_assert_ptr_nonnull(strstr((char *)lines.data, "\"details\":{\"base\":\"b\"}"));
}
END_TEST

START_TEST(one_principals_log_cannot_stand_for_anothers)
{
    start();
    add_signed(0, 1);
    ck_ok(renameat(store->fd, "audit/alice", store->fd, "audit/bob"));
    ck_assert_int_gt(cfs_audit_check(store, "bob", NULL, NULL), 0);
}
END_TEST

TEST_MAIN("audit", an_unused_log_makes_no_file, a_read_is_logged_once_and_a_write_each_time,
          what_was_read_is_remembered_after_idling_and_reopening,
          records_outlive_a_crash_and_the_next_commit_signs_them,
          a_power_cut_may_tear_the_unsigned_tail_anywhere, a_change_to_any_byte_is_found,
          tampering_is_found_and_later_signatures_do_not_hide_it,
          a_log_goes_on_under_a_new_key_and_after_rotation,
          a_flood_drops_only_old_writes_and_says_how_many, a_failed_append_is_not_taken_for_logged,
          the_checker_finds_nothing_in_a_log_that_is_being_written,
          the_operators_actions_are_signed_at_once_and_never_merged,
          one_principals_log_cannot_stand_for_anothers)
