/* Making and reading bases, and what their parsers refuse. */
#include "store-support.h"

struct opened {
    struct cfs_base *base;
    struct cfs_reader *reader;
    struct cfs_tree *tree;
};

static void opened_clear(struct opened *opened)
{
    cfs_tree_free(opened->tree);
    cfs_reader_free(opened->reader);
    cfs_base_free(opened->base);
}
#define auto_opened __attribute__((cleanup(opened_clear))) struct opened

static struct opened commit_and_open(struct cfs_builder *builder)
{
    struct opened opened = {0};
    ck_ok(cfs_reader_new(cfs_builder_store(builder), -1, &opened.reader));
    opened.base = commit_base(builder);
    opened.tree = cfs_tree_new(opened.base, opened.reader);
    return opened;
}

static struct cfs_entry at(const struct opened *opened, const char *path)
{
    struct cfs_entry entry;
    ck_ok(cfs_tree_resolve(opened->tree, path, &entry));
    return entry;
}

static bool has(const struct opened *opened, const char *path)
{
    struct cfs_entry entry;
    return cfs_tree_resolve(opened->tree, path, &entry) != -ENOENT;
}

/* A file whose content is its path. */
static void add_named(struct cfs_builder *builder, const char *path)
{
    ck_ok(add_bytes(builder, path, path, strlen(path)));
}

struct tour {
    struct opened *opened;
    uint64_t count;
};

static int check_visit(void *context, const char *path, const struct cfs_entry *entry)
{
    struct tour *tour = context;
    struct cfs_tree *tree = tour->opened->tree;
    ck_assert_uint_eq(entry->number, ++tour->count);
    struct cfs_entry found;
    ck_ok(cfs_tree_get(tree, entry->number, &found));
    ck_assert_str_eq(found.name, entry->name);
    ck_ok(cfs_tree_child(tree, entry->parent, entry->index, &found));
    ck_assert_uint_eq(found.number, entry->number);
    ck_assert_uint_eq(at(tour->opened, path).number, entry->number);
    if (S_ISREG(entry->mode)) {
        const void *bytes = NULL;
        ck_ok(cfs_reader_peek(tour->opened->reader, &entry->content, 0, strlen(path), &bytes));
        ck_assert_mem_eq(bytes, path, strlen(path));
    }
    cfs_tree_trim(tree, entry->number % 100 ? 4 * CFS_KIB : 0);
    return 0;
}

START_TEST(numbers_names_and_a_walk_agree)
{
    cfs_auto(cfs_store) store = new_store();
    struct cfs_builder *builder = new_builder(store);
    for (int i = 2000; i-- > 0;) {
        cfs_autofree char *path =
            i % 2 ? cfs_format("flat/\xff%d", i) : cfs_format("%d/%d/%d", i % 7, i % 11, i);
        add_named(builder, path);
    }
    auto_opened opened = commit_and_open(builder);
    ck_assert_uint_gt(at(&opened, "flat").content.size, CFS_CHUNK);
    struct tour tour = {&opened};
    ck_ok(cfs_base_walk(store, opened.base, check_visit, &tour));
    ck_assert_uint_eq(tour.count, 2000 + 1 + 7 + 77);
    ck_assert_uint_eq(opened.base->files, 2000);
    struct cfs_entry entry;
    ck_assert_int_eq(cfs_tree_get(opened.tree, tour.count + 1, &entry), -ENOENT);
    ck_assert(!has(&opened, "flat/0") && !has(&opened, "0/0/0/below"));
}

START_TEST(a_new_base_shares_what_did_not_change)
{
    cfs_auto(cfs_store) store = new_store();
    struct cfs_builder *builder = new_builder(store);
    add_named(builder, "same/file");
    add_named(builder, "grows/old");
    add_named(builder, "goes/deep/file");
    auto_opened first = commit_and_open(builder);
    ck_ok(cfs_store_rotate(store));
    builder = new_builder(store);
    add_named(builder, "same/file");
    add_named(builder, "grows/old");
    ck_ok(add_bytes(builder, "grows/copy", "same/file", 9));
    ck_ok(cfs_builder_remove(builder, "goes"));
    ck_ok(cfs_builder_remove(builder, "never/there"));
    auto_opened second = commit_and_open(builder);

    struct cfs_content before = at(&first, "same").content, after = at(&second, "same").content;
    ck_assert_mem_eq(&before, &after, sizeof before);
    before = at(&first, "same/file").content;
    after = at(&second, "grows/copy").content;
    ck_assert_mem_eq(&before, &after, sizeof before);
    const struct cfs_signer *signer = at(&first, "grows/old").signer;
    ck_assert_mem_eq(at(&second, "grows/old").signer, signer, sizeof *signer);
    ck_assert_mem_ne(at(&second, "grows/copy").signer, signer, sizeof *signer);
    ck_assert(has(&first, "goes") && !has(&second, "goes"));
    ck_assert_uint_eq(second.base->pack_count, 2);
}

START_TEST(packs_are_named_by_their_bytes_however_content_is_taken_back)
{
    const size_t sizes[] = {100, 3 * CFS_MIB + 1, 700000, 33 * CFS_MIB, 5000};
    cfs_auto(cfs_store) store = new_store();
    struct cfs_builder *builder = new_builder(store);
    for (size_t i = 0; i < 2 * CFS_COUNT(sizes); i++) {
        cfs_autofree uint8_t *data = seeded_bytes(sizes[i / 2], (uint32_t)i / 2);
        cfs_autofree char *path = cfs_format("%zu", i);
        ck_ok(add_bytes(builder, path, data, sizes[i / 2]));
    }
    auto_opened opened = commit_and_open(builder);
    ck_assert_uint_eq(opened.base->pack_count, 2);
    for (size_t i = 0; i < opened.base->pack_count; i++) {
        const struct cfs_digest *id = &opened.base->packs[i].id;
        ck_ok(cfs_pack_check(store, store->fd, cfs_name_of("packs/", id).text, id));
    }
    ck_assert_uint_lt(opened.base->packs[0].size + opened.base->packs[1].size, 37 * CFS_MIB);
    for (uint32_t i = 0; i < opened.base->root.children; i++) {
        struct cfs_entry entry;
        ck_ok(cfs_tree_child(opened.tree, 0, i, &entry));
        ck_ok(cfs_packed_check(store, &entry.content));
    }
}

START_TEST(a_refused_addition_leaves_the_builder_usable_and_nothing_behind)
{
    cfs_auto(cfs_store) store = new_store();
    struct cfs_revoked_digest barred = {cfs_sha256("barred", 6)};
    ck_ok(cfs_revoked_save_digests(store, &barred, 1));
    struct cfs_builder *builder = new_builder(store);
    add_named(builder, "file");
    ck_assert_int_eq(add_bytes(builder, "new/file", "barred", 6), -EKEYREVOKED);
    ck_assert_int_eq(add_bytes(builder, "new/../file", "x", 1), -EINVAL);
    ck_assert_int_eq(add_bytes(builder, "file/below", "x", 1), -ENOTDIR);
    struct cfs_addition other = {.path = "file",
                                 .mode = S_IFREG,
                                 .origin = CFS_ORIGIN_PROMOTED,
                                 .source = {.data = "x", .size = 1},
                                 .expected = &barred.digest};
    ck_assert_int_eq(cfs_builder_add(builder, &other), -EBADMSG);
    ck_assert_uint_eq(count_names(store->fd, "packs"), 0);
    auto_opened opened = commit_and_open(builder);
    ck_assert_uint_eq(opened.base->root.span, 2);
    ck_assert_uint_eq(opened.base->bytes, strlen("file"));
}

START_TEST(the_next_base_leaves_out_what_is_revoked)
{
    cfs_auto(cfs_store) store = new_store();
    struct cfs_builder *builder = new_builder(store);
    const char *paths[] = {"by-digest", "by-range/a", "by-range/b", "only-if-promoted"};
    for (size_t i = 0; i < CFS_COUNT(paths); i++)
        add_named(builder, paths[i]);
    auto_opened first = commit_and_open(builder);
    struct cfs_revoked_digest digests[] = {{at(&first, paths[0]).content.digest},
                                           {at(&first, paths[3]).content.digest, 1}};
    ck_ok(cfs_revoked_save_digests(store, digests, 2));
    ck_ok(cfs_revoked_save_ranges(store, &first.base->id, CFS_HIDE_REVOKED,
                                  (struct cfs_range[]){{3, 2}, {3, 1}}, 2));
    ck_ok(cfs_revoked_save_ranges(store, &first.base->id, CFS_HIDE_DAMAGED,
                                  &(struct cfs_range){2, 1}, 1));
    cfs_auto(cfs_revoked) revoked = NULL;
    ck_ok(cfs_revoked_load(store, &first.base->id, &revoked));
    ck_assert_uint_eq(revoked->range_count, 1);
    for (uint64_t number = 0; number < 6; number++)
        ck_assert(cfs_revoked_number(revoked, number) == (number >= 2 && number <= 4));
    /* Not before the file's package has been worked out, or the rest of that would stay. */
    ck_assert_int_eq(cfs_builder_new(store, &builder), -EAGAIN);
    ck_ok(cfs_revoked_save_ranges(store, &first.base->id, CFS_HIDE_EMPTIED,
                                  &(struct cfs_range){1, 1}, 1));
    auto_opened second = commit_and_open(new_builder(store));
    ck_assert(second.base->root.span == 2 && has(&second, paths[3]));

    flip_byte(store->fd, "revoked/digests", 0);
    ck_assert_int_eq(cfs_builder_new(store, &builder), -EBADMSG);
}

START_TEST(a_base_needs_a_trusted_key_and_its_own_name)
{
    cfs_auto(cfs_store) here = new_store();
    cfs_auto(cfs_store) elsewhere = new_store();
    cfs_auto(cfs_base) foreign = commit_base(new_builder(elsewhere));
    ck_ok(cfs_base_install(here, foreign));
    ck_assert_int_eq(cfs_base_use(here, &foreign->id), -EKEYREJECTED);
    ck_ok(cfs_store_trust(here, &foreign->signed_by));
    ck_ok(cfs_base_use(here, &foreign->id));
    foreign->id.bytes[0] ^= 1;
    ck_ok(cfs_base_install(here, foreign));
    ck_assert_int_eq(cfs_base_use(here, &foreign->id), -EBADMSG);
}

START_TEST(a_sequence_number_is_never_used_again)
{
    cfs_auto(cfs_store) store = new_store();
    cfs_auto(cfs_base) first = commit_base(new_builder(store));
    ck_ok(cfs_base_use(store, &(struct cfs_digest){0}));
    ck_ok(cfs_base_remove(store, &first->id));
    cfs_auto(cfs_base) second = commit_base(new_builder(store));
    ck_assert_uint_gt(second->sequence, first->sequence);
}

static const struct cfs_entry FIRST_ENTRY = {
    .name = "a", .mode = S_IFLNK, .origin = CFS_ORIGIN_BASE, .target = "t"};
static const struct cfs_signature SIGNATURE;
static const struct cfs_signer SIGNER;

static void write_directory(const struct cfs_entry *second, struct cfs_buf *object,
                            struct cfs_entry *self)
{
    struct cfs_directory_writer writer = {0};
    cfs_directory_add(&writer, &FIRST_ENTRY);
    cfs_directory_add(&writer, second);
    ck_ok(cfs_directory_end(&writer, object, self));
}

START_TEST(a_hostile_directory_object_is_refused)
{
    const struct cfs_entry good = {.name = "b",
                                   .mode = S_IFREG | 0644,
                                   .origin = CFS_ORIGIN_BASE,
                                   .content = {.size = 2 * CFS_CHUNK},
                                   .signature = &SIGNATURE,
                                   .signer = &SIGNER};
    struct cfs_entry bad[14];
    for (size_t i = 0; i < CFS_COUNT(bad); i++)
        bad[i] = good;
    char long_name[CFS_NAME_MAX + 2] = "";
    bad[0].name = "a";
    bad[1].name = "A";
    bad[2].name = "b/c";
    bad[3].name = memset(long_name, 'b', CFS_NAME_MAX + 1);
    bad[4].mode |= S_ISUID;
    bad[5].mode = S_IFCHR;
    bad[6].origin = CFS_ORIGIN_SELF;
    bad[7].content.offset = 1;
    bad[8].content.size = UINT64_MAX;
    bad[9].content.size = 0; /* with a digest that is not that of nothing */
    bad[10].purl = "pkg:\x1b";
    bad[11].mode = bad[12].mode = S_IFDIR;
    bad[12].span = bad[12].children = 1;
    bad[13].mode = S_IFLNK;
    bad[13].target = "";
    struct cfs_directory dir;
    struct cfs_entry self = {0};
    for (size_t i = 0; i < CFS_COUNT(bad); i++) {
        cfs_autobuf struct cfs_buf object = {0};
        write_directory(&bad[i], &object, &self);
        ck_assert_msg(cfs_directory_parse(object.data, object.size, &self, &dir) == -EIO, "%zu", i);
    }
    ck_assert(!cfs_entry_name_valid("..", 2) && !cfs_entry_name_valid(".", 1) &&
              !cfs_entry_name_valid("", 0) && cfs_entry_name_valid("...", 3));

    cfs_autobuf struct cfs_buf object = {0};
    write_directory(&good, &object, &self);
    ck_ok(cfs_directory_parse(object.data, object.size, &self, &dir));
    for (size_t size = 0; size < object.size; size++) {
        cfs_autofree void *cut = cfs_memdup(object.data, size);
        ck_assert_int_eq(cfs_directory_parse(cut, size, &self, &dir), -EIO);
    }
    self.span++;
    ck_assert_int_eq(cfs_directory_parse(object.data, object.size, &self, &dir), -EIO);
}

TEST_MAIN("store-base", numbers_names_and_a_walk_agree, a_new_base_shares_what_did_not_change,
          packs_are_named_by_their_bytes_however_content_is_taken_back,
          a_refused_addition_leaves_the_builder_usable_and_nothing_behind,
          the_next_base_leaves_out_what_is_revoked, a_base_needs_a_trusted_key_and_its_own_name,
          a_sequence_number_is_never_used_again, a_hostile_directory_object_is_refused)
