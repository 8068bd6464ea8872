/* A view: sequences of operations against a plain directory, and the records of its journal. */
#include "fuzz.h"

#include "../unit/actor.h"
#include "../unit/local-view.h"
#include "carrelfs/store/view-admin.h"
#include "server/view/internal.h"

#include <endian.h>

#define NAME "agent"
#define OPS_MAX 200
#define SEED_SIZE 256

static struct cfs_store *store;
static struct cfs_keyring ring;

/* Random operations use these names. A size of 0 stands for a directory. */
static const struct {
    const char *path;
    size_t size;
} BASE[] = {{"a"}, {"a/a"}, {"a/a/c", 100}, {"a/d", CFS_CHUNK + 1}, {"c", 9000}};

static void make_store(void)
{
    (void)umask(0);
    FUZZ_OK(cfs_remove_tree(AT_FDCWD, "store"));
    FUZZ_OK(cfs_store_open("store", false, &store));
    FUZZ_OK(cfs_store_keyring(store, &ring));
    cfs_auto(cfs_builder) builder = NULL;
    FUZZ_OK(cfs_builder_new(store, &builder));
    for (size_t i = 0; i < CFS_COUNT(BASE); i++) {
        const struct cfs_addition addition = {
            BASE[i].path, BASE[i].size ? S_IFREG | 0600 : S_IFDIR | 0700, CFS_ORIGIN_BASE,
            .source = {op_data(0), -1, 0, BASE[i].size}};
        FUZZ_OK(cfs_builder_add(builder, &addition));
    }
    struct cfs_digest id;
    FUZZ_OK(cfs_builder_commit(builder, &id));
    FUZZ_OK(cfs_views_ensure(store, NAME, NULL));
}

static struct actor make_model(void)
{
    FUZZ_OK(cfs_remove_tree(AT_FDCWD, "model"));
    cfs_autoclose int dir = cfs_make_dir(AT_FDCWD, "model");
    for (size_t i = 0; i < CFS_COUNT(BASE); i++) {
        if (BASE[i].size == 0) {
            FUZZ_OK(mkdirat(dir, BASE[i].path, 0700));
            continue;
        }
        cfs_autoclose int fd = openat(dir, BASE[i].path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
        FUZZ_OK(cfs_write_all(fd, op_data(0), BASE[i].size));
    }
    return actor_on_dir("model", DETAIL_POSIX);
}

static struct cfs_view *open_view(enum cfs_view_mode mode)
{
    struct cfs_view_options options = cfs_view_options(NULL);
    options.mode = mode;
    options.seal_delay = 0;
    options.dedup = &local_dedup;
    struct cfs_view *view = NULL;
    FUZZ_OK(local_view_open(store, NAME, &options, &view));
    return view;
}

static void compare(struct actor *actor, struct actor *model)
{
    const char *difference = actors_differ(actor, model);
    if (difference)
        fuzz_fail("the view and the directory differ", difference);
}

static void fail_check(void *context, const char *message)
{
    (void)context;
    fuzz_fail("the view's own check", message);
}

static void operations_start(void)
{
    make_store();
    struct dice dice = {0};
    for (int i = 0; i < 4; i++) {
        uint8_t seed[SEED_SIZE];
        for (size_t at = 0; at < sizeof seed; at++)
            seed[at] = (uint8_t)roll(&dice, UINT8_MAX + 1);
        fuzz_seed(seed, sizeof seed);
    }
}

FUZZ_RUN(operations)
{
    FUZZ_OK(cfs_views_reset(store, NAME));
    struct actor actor = actor_on_view(open_view(CFS_VIEW_WRITE), DETAIL_POSIX);
    struct actor model = make_model();
    struct dice dice = {.bytes = {data, size}};
    for (unsigned i = 0; i < OPS_MAX && dice.bytes.left && !dice.bytes.bad; i++) {
        struct op op = op_roll(&dice);
        (void)actor_do(&actor, &op);
        (void)actor_do(&model, &op);
        compare(&actor, &model);
        unsigned event = roll(&dice, 32);
        if (event == 1) {
            (void)cfs_view_background_work(actor.view);
        } else if (event == 2) {
            FUZZ_OK(cfs_view_flush(actor.view));
        } else if (event == 3) { /* as when the server is killed */
            cfs_view_free(actor.view);
            actor.view = open_view(CFS_VIEW_RESUME);
        }
    }
    actor_survey(&actor);
    actor_survey(&model);
    compare(&actor, &model);
    actor_clear(&actor);
    actor_clear(&model);
    FUZZ_OK(cfs_view_check(actor.view, &ring, fail_check, NULL));
    cfs_view_free(actor.view);
    return true;
}
FUZZ_TARGET(operations, 150)

/* ---- The journal ----
 * A view's server writes it, and the operator's commands read it, so it is not to be trusted. */

#define HEADER_SIZE (5 * sizeof(uint64_t))

/* The seed is the records of some changes, as one transaction. */
static void journal_start(void)
{
    make_store();
    struct actor actor = actor_on_view(open_view(CFS_VIEW_WRITE), DETAIL_POSIX);
    struct dice dice = {0};
    for (int i = 0; i < 40; i++) {
        struct op op = op_roll(&dice);
        op.size %= 16;
        op.offset %= 16;
        (void)actor_do(&actor, &op);
    }
    actor_clear(&actor);
    cfs_autobuf struct cfs_buf file = {0};
    FUZZ_OK(cfs_read_file(actor.view->state_fd, "journal.0", CFS_MIB, &file));
    cfs_view_free(actor.view);
    FUZZ_OK(cfs_views_reset(store, NAME));

    cfs_autobuf struct cfs_buf seed = {0};
    for (struct cfs_cursor cursor = {file.data, file.size}; cursor.left;) {
        struct cfs_cursor header = {cfs_take(&cursor, HEADER_SIZE), HEADER_SIZE};
        (void)cfs_take_u64(&header);
        uint64_t size = cfs_take_u64(&header);
        cfs_buf_add(&seed, cfs_take(&cursor, size), size);
    }
    FUZZ_CHECK(seed.size > 0);
    fuzz_seed(seed.data, seed.size);
}

static void ignore_problem(void *context, const char *message)
{
    (void)context;
    (void)message;
}

/* The input stands twice: as a transaction with a right checksum, and as a torn tail after it. */
FUZZ_RUN(journal)
{
    cfs_auto(cfs_view) view = open_view(CFS_VIEW_SNAPSHOT);
    cfs_autobuf struct cfs_buf file = {0};
    const uint64_t header[] = {0, htole64(size), htole64(view->position.sequence + 1), 0, 0};
    cfs_buf_add(&file, header, sizeof header);
    cfs_buf_add(&file, data, size);
    uint64_t sum = htole64(
        XXH3_64bits_withSeed(file.data + sizeof sum, file.size - sizeof sum, view->identity.salt));
    memcpy(file.data, &sum, sizeof sum);
    cfs_buf_add(&file, data, size);

    uint64_t end = 0;
    view->recovering = true;
    if (view_replay(view, &file, &end) < 0)
        return false;
    view->recovering = false;
    FUZZ_CHECK(end == HEADER_SIZE + size);
    (void)cfs_view_check(view, &ring, ignore_problem, NULL);
    return true;
}
FUZZ_TARGET(journal, 2000)
