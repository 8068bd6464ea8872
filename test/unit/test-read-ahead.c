/* How much the reader asks of the disk for what it delivers. */
#include "store-support.h"

#define PIECE (256 * CFS_KIB) /* as much as the kernel asks for at a time */
#define WAITS_MAX 60000

static uint64_t bytes_read_in(const char *io_file)
{
    cfs_autobuf struct cfs_buf text = {0};
    ck_ok(cfs_read_file(AT_FDCWD, io_file, CFS_KIB, &text));
    ck_assert(cfs_has_prefix((char *)text.data, "rchar: "));
    return strtoull((char *)text.data + strlen("rchar: "), NULL, 10);
}

/* Bytes that this process has read so far, on any thread. */
static uint64_t bytes_read(void)
{
    return bytes_read_in("/proc/self/io");
}

static int64_t bytes_read_by_other_threads(void)
{
    uint64_t all = bytes_read();
    return (int64_t)(all - bytes_read_in("/proc/thread-self/io"));
}

/* Makes a base of distinct files, and gives their content in order. The caller frees it. */
static struct cfs_content *add_files(const struct cfs_store *store, size_t count, size_t size)
{
    struct cfs_builder *builder = new_builder(store);
    cfs_autofree uint8_t *data = seeded_bytes(size + count, 1);
    for (size_t i = 0; i < count; i++) {
        cfs_autofree char *name = cfs_format("%05zu", i);
        ck_ok(add_bytes(builder, name, data + i, size));
    }
    cfs_auto(cfs_base) base = commit_base(builder);
    cfs_auto(cfs_reader) reader = NULL;
    ck_ok(cfs_reader_new(store, -1, &reader));
    cfs_auto(cfs_tree) tree = cfs_tree_new(base, reader);
    struct cfs_content *files = cfs_resize(NULL, count, sizeof *files);
    for (uint32_t i = 0; i < count; i++) {
        struct cfs_entry entry;
        ck_ok(cfs_tree_child(tree, 0, i, &entry));
        files[i] = entry.content;
    }
    return files;
}

START_TEST(large_files_that_are_read_side_by_side_are_each_read_once)
{
    const size_t count = 12, size = 10 * CFS_MIB;
    cfs_auto(cfs_store) store = new_store();
    cfs_autofree struct cfs_content *files = add_files(store, count, size);
    for (size_t readers = 4; readers <= count; readers += 4) {
        cfs_auto(cfs_reader) reader = NULL;
        ck_ok(cfs_reader_new(store, -1, &reader));
        uint64_t before = bytes_read();
        const void *piece = NULL;
        for (uint64_t offset = 0; offset < size; offset += PIECE)
            for (size_t i = 0; i < readers; i++)
                ck_ok(cfs_reader_peek(reader, &files[i], offset, PIECE, &piece));
        cfs_reader_rest(reader);
        ck_assert_uint_le(bytes_read() - before, readers * size / 10 * 11);
    }
}

START_TEST(small_files_that_are_read_in_any_order_are_read_about_once)
{
    const size_t count = 2000, size = 9000, stride = 733;
    cfs_auto(cfs_store) store = new_store();
    cfs_autofree struct cfs_content *files = add_files(store, count, size);
    cfs_auto(cfs_reader) reader = NULL;
    ck_ok(cfs_reader_new(store, -1, &reader));
    uint64_t before = bytes_read();
    const void *piece = NULL;
    for (size_t i = 0; i < count; i++)
        ck_ok(cfs_reader_peek(reader, &files[i * stride % count], 0, size, &piece));
    ck_assert_uint_le(bytes_read() - before, count * size / 10 * 13);
}

/* Some of these sizes reach far out of the part of the pack that is read ahead. */
START_TEST(small_files_in_order_are_fetched_before_they_are_asked_for)
{
    const size_t sizes[] = {3000, 50000, CFS_CHUNK};
    for (const size_t *size = sizes; size < sizes + CFS_COUNT(sizes); size++) {
        size_t count = 24 * CFS_MIB / *size;
        cfs_auto(cfs_store) store = new_store();
        cfs_autofree struct cfs_content *files = add_files(store, count, *size);
        cfs_autofree uint8_t *expected = seeded_bytes(*size + count, 1);
        cfs_auto(cfs_reader) reader = NULL;
        ck_ok(cfs_reader_new(store, -1, &reader));
        int64_t enough = bytes_read_by_other_threads() + (int64_t)PIECE;
        const void *piece = NULL;
        for (size_t i = 0; i < count / 2; i++) {
            ck_ok(cfs_reader_peek(reader, &files[i], 0, *size, &piece));
            ck_assert_mem_eq(piece, expected + i, *size);
        }
        for (int waits = 0; waits < WAITS_MAX && bytes_read_by_other_threads() < enough; waits++)
            (void)usleep(1000);
        ck_assert_int_ge(bytes_read_by_other_threads(), enough);
    }
}

TEST_MAIN("read-ahead", large_files_that_are_read_side_by_side_are_each_read_once,
          small_files_that_are_read_in_any_order_are_read_about_once,
          small_files_in_order_are_fetched_before_they_are_asked_for)
