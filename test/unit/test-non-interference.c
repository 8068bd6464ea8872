/* The promise itself. Principal B does the same random operations twice: alone, and among others
 * who use the same names and contents while sealing and gc go on. It must see no difference. */
#include "scene.h"

#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#define OPS 40
#define MOUNTED_OPS 150
#define OTHERS 2

static const char *const OTHER_NAMES[OTHERS] = {"a", "c"};

static int64_t ticks;
static int64_t tick(void)
{
    return ticks += CFS_MILLISECOND;
}

/* Small enough that B meets them. */
static struct cfs_view_options tight_options(void)
{
    struct cfs_view_options options = scene_options();
    options.limits.quota = CFS_MIB;
    options.limits.max_files = 12;
    return options;
}

/* What a view that gave away its blobs' link counts would add to what B sees. */
static void leak_link_counts(const struct cfs_store *store, struct actor *b)
{
    cfs_autoclose int refs = cfs_open_dir(store->fd, "views/b/refs");
    cfs_autostrings struct cfs_strings names = {0};
    ck_ok(cfs_list_dir(refs, ".", &names));
    for (size_t i = 0; i < names.count; i++) {
        struct stat blob;
        ck_ok(fstatat(refs, names.items[i], &blob, AT_SYMLINK_NOFOLLOW));
        cfs_buf_printf(&b->seen, "links=%ju\n", (uintmax_t)blob.st_nlink);
    }
}

/* One of the others copies B, so that it holds the very bytes that B does. */
static void let_others_act(const struct cfs_store *store, struct actor *others, const struct op *op,
                           struct actor *b, struct dice *dice)
{
    struct op own = op_roll(dice);
    (void)actor_do(&others[0], op);
    (void)actor_do(&others[1], &own);
    unsigned turn = roll(dice, 40);
    if (turn < 4)
        (void)cfs_view_background_work(others[turn % OTHERS].view);
    else if (turn < 7)
        (void)cfs_view_background_work(b->view);
    else if (turn == 7)
        scene_gc(store);
}

static struct actor run_b(const struct cfs_store *store, unsigned seed, bool crowded, bool leaky)
{
    struct cfs_view_options options = tight_options();
    struct actor others[OTHERS];
    for (size_t i = 0; crowded && i < OTHERS; i++)
        others[i] = actor_on_view(scene_view(store, OTHER_NAMES[i], &options), DETAIL_POSIX);
    struct cfs_io io = cfs_system_io;
    io.now = tick;
    options.io = &io;
    ticks = 0;
    struct actor b = actor_on_view(scene_view(store, "b", &options), DETAIL_EVERYTHING);

    struct dice dice = {(uint64_t)seed << 32};
    struct dice noise = {~dice.state};
    for (unsigned i = 0; i < OPS; i++) {
        struct op op = op_roll(&dice);
        if (crowded)
            let_others_act(store, others, &op, &b, &noise);
        (void)actor_do(&b, &op);
    }
    if (leaky) {
        ck_ok(crowded ? cfs_view_flush(others[0].view) : 0);
        ck_ok(cfs_view_flush(b.view));
        leak_link_counts(store, &b);
    }
    actor_survey(&b);
    actor_close_handles(&b);
    cfs_view_free(b.view);
    ck_ok(cfs_views_remove(store, "b"));
    for (size_t i = 0; crowded && i < OTHERS; i++) {
        actor_clear(&others[i]);
        cfs_view_free(others[i].view);
        ck_ok(cfs_views_remove(store, OTHER_NAMES[i]));
    }
    return b;
}

/* Gives how many seeds showed B a difference; unless `leaky`, the first fails the test. */
static unsigned compare_runs(unsigned seeds, bool leaky)
{
    cfs_auto(cfs_store) store = scene_store(test_quick_folder());
    unsigned differed = 0;
    for (unsigned seed = 1; seed <= seeds; seed++) {
        struct actor alone = run_b(store, seed, false, leaky);
        struct actor crowded = run_b(store, seed, true, leaky);
        ck_assert_uint_gt(alone.seen.size, 0);
        if (leaky)
            differed += actors_differ(&alone, &crowded) != NULL;
        else
            ck_same(&alone, &crowded, seed);
        actor_clear(&alone);
        actor_clear(&crowded);
        cfs_autoclose int audit = cfs_open_dir(store->fd, "audit");
        ck_ok(cfs_remove_tree(audit, "b"));
    }
    return differed;
}

START_TEST(a_view_sees_the_same_alone_and_among_others)
{
    ck_assert_uint_eq(compare_runs(scene_rounds(1000, 100), false), 0);
}
END_TEST

START_TEST(the_comparison_catches_a_leaked_link_count)
{
    ck_assert_uint_gt(compare_runs(10, true), 0);
}
END_TEST

/* Acts in a process of its own, and runs gc now and then. With B's seed, it copies B. */
static pid_t start_other(const struct cfs_store *store, const char *dir, unsigned seed)
{
    pid_t pid = fork();
    ck_ok(pid);
    if (pid > 0)
        return pid;
    struct actor actor = actor_on_dir(dir, DETAIL_POSIX);
    struct dice dice = {(uint64_t)seed << 32};
    for (unsigned i = 1; i <= 2 * MOUNTED_OPS; i++) {
        struct op op = op_roll(&dice);
        (void)actor_do(&actor, &op);
        if (i % 50 == 0)
            scene_gc(store);
    }
    _exit(0);
}

static struct actor run_b_mounted(const struct cfs_store *store, unsigned seed, bool crowded)
{
    struct cfs_view_options options = tight_options();
    /* Roomy enough that B never meets the cap on unlinked files, which waits on the kernel. */
    options.limits = (struct cfs_limits){3 * CFS_MIB, 20, options.limits.max_file_size};
    options.seal_delay = CFS_MILLISECOND;
    struct scene_mount mounts[OTHERS];
    pid_t others[OTHERS];
    for (size_t i = 0; crowded && i < OTHERS; i++)
        mounts[i] = scene_mount(store, OTHER_NAMES[i], &options);
    struct scene_mount mount = scene_mount(store, "b", &options);
    for (unsigned i = 0; crowded && i < OTHERS; i++)
        others[i] = start_other(store, mounts[i].dir, seed + 1000 * i);

    struct actor b = actor_on_dir(mount.dir, DETAIL_BUT_CLOCK);
    struct dice dice = {(uint64_t)seed << 32};
    for (unsigned i = 0; i < MOUNTED_OPS; i++) {
        struct op op = op_roll(&dice);
        (void)actor_do(&b, &op);
    }
    for (size_t i = 0; crowded && i < OTHERS; i++) {
        int status = 0;
        ck_ok(waitpid(others[i], &status, 0));
        ck_assert_int_eq(status, 0);
        scene_unmount(mounts[i]);
    }
    actor_survey(&b);
    actor_close_handles(&b);
    cfs_closep(&b.root);
    scene_unmount(mount);
    ck_ok(cfs_views_remove(store, "b"));
    for (size_t i = 0; crowded && i < OTHERS; i++)
        ck_ok(cfs_views_remove(store, OTHER_NAMES[i]));
    return b;
}

START_TEST(a_mount_sees_the_same_alone_and_among_others)
{
    if (!scene_can_mount(TEST_NAME))
        return;
    cfs_auto(cfs_store) store = scene_store(test_folder());
    for (unsigned seed = 1; seed <= scene_rounds(20, 5); seed++) {
        struct actor alone = run_b_mounted(store, seed, false);
        struct actor crowded = run_b_mounted(store, seed, true);
        ck_same(&alone, &crowded, seed);
        actor_clear(&alone);
        actor_clear(&crowded);
    }
}
END_TEST

TEST_MAIN("non-interference", a_view_sees_the_same_alone_and_among_others,
          the_comparison_catches_a_leaked_link_count, a_mount_sees_the_same_alone_and_among_others)
