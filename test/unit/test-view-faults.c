/* A failure at each step that a view takes on its disk, while it writes, seals and checkpoints. */
#include "local-view.h"
#include "scene.h"

#include <fcntl.h>
#include <sqlite3.h>
#include <string.h>
#include <unistd.h>

#define CRASH 0 /* in place of an errno: this call and all later ones never happen */

static const struct op SCRIPT[] = {
    {OP_CREATE, "e"},
    {OP_WRITE, "e", .size = 9000, .variant = 1},
    {OP_FSYNC, "e"},
    {OP_WRITE, "e", .offset = 70000, .size = OP_DATA_MAX},
    {OP_WRITE, "e", .offset = 1, .size = 100, .variant = 2},
    {OP_FALLOCATE, "e", .offset = 4096, .size = 9000, .variant = 2},
    {OP_TRUNCATE, "e", .offset = 200000},
    {OP_FSYNC, "e"},
    {OP_WRITE, "a/a/d", .offset = 5000, .size = 100},
    {OP_OPEN, "c"},
    {OP_RENAME, "e", "c"},
    {OP_WRITE, .size = 100, .by_handle = true},
    {OP_RENAME, "a/a", "e"},
    {OP_SETXATTR, "c", .variant = 6},
    {OP_WRITE, "c", .offset = 400000, .size = 100},
    {OP_UNLINK, "e/d"},
};
#define SETTLE_AFTER 8

static struct {
    int left; /* calls before the one that fails */
    int error;
    bool struck;
} fault;

static bool fails(void)
{
    if (fault.left-- == 0 || (fault.struck && fault.error == CRASH)) {
        fault.struck = true;
        errno = fault.error == CRASH ? EIO : fault.error;
        return true;
    }
    return false;
}

static int faulty_openat(int dirfd, const char *name, int flags, mode_t mode)
{
    return fails() ? -1 : openat(dirfd, name, flags, mode);
}

/* A write that fails gets half way first. */
static ssize_t faulty_pwrite(int fd, const void *data, size_t size, off_t offset)
{
    bool dead = fault.struck;
    if (!fails())
        return pwrite(fd, data, size, offset);
    int error = errno;
    if (!dead)
        ck_ok(pwrite(fd, data, size / 2, offset));
    errno = error;
    return -1;
}

static int faulty_ftruncate(int fd, off_t size)
{
    return fails() ? -1 : ftruncate(fd, size);
}

static int faulty_fallocate(int fd, int mode, off_t offset, off_t size)
{
    return fails() ? -1 : fallocate(fd, mode, offset, size);
}

static int faulty_fsync(int fd)
{
    return fails() ? -1 : fsync(fd);
}

static int faulty_unlinkat(int dirfd, const char *name, int flags)
{
    return fails() ? -1 : unlinkat(dirfd, name, flags);
}

static const struct cfs_io FAULTY_IO = {cfs_now,          faulty_openat,    faulty_pwrite,
                                        faulty_ftruncate, faulty_fallocate, faulty_fsync,
                                        faulty_unlinkat};

static void restart(const struct cfs_store *store, struct actor *actor)
{
    struct cfs_view_options options = scene_options();
    options.mode = CFS_VIEW_RESUME;
    cfs_view_free(actor->view);
    actor->view = scene_view(store, "agent", &options);
}

/* Gives whether the script had as many steps as that. */
static bool run_with_fault(const struct cfs_store *store, int step, int error)
{
    struct cfs_view_options options = scene_options();
    options.io = &FAULTY_IO;
    fault.left = -1;
    fault.struck = false;
    struct actor actor = actor_on_view(scene_view(store, "agent", &options), DETAIL_POSIX);
    struct actor model = actor_on_dir(scene_model(), DETAIL_POSIX);
    fault.left = step;
    fault.error = error;

    for (size_t i = 0; i < CFS_COUNT(SCRIPT); i++) {
        bool struck = fault.struck;
        int rc = actor_do(&actor, &SCRIPT[i]);
        if (i == SETTLE_AFTER || i + 1 == CFS_COUNT(SCRIPT))
            (void)cfs_view_flush(actor.view);
        if (fault.struck && !struck && error == CRASH)
            restart(store, &actor);
        /* The kernel sends a request again after a crash; after an error, the agent does. */
        if (rc < 0) {
            ck_assert(fault.struck && !struck);
            ck_assert_msg(rc == -EIO || rc == -error, "step %d gave %d", step, rc);
            actor.caller.request -= error == CRASH;
            actor.seen.size = 0;
            (void)actor_do(&actor, &SCRIPT[i]);
        }
        (void)actor_do(&model, &SCRIPT[i]);
        ck_same(&actor, &model, step);
    }
    bool struck = fault.struck;
    fault.left = -1;
    for (int reopened = 0; reopened < 2; reopened++) {
        actor_survey(&actor);
        actor_survey(&model);
        ck_same(&actor, &model, step);
        restart(store, &actor);
    }
    actor_clear(&actor);
    actor_clear(&model);
    ck_ok(cfs_view_flush(actor.view));
    cfs_view_free(actor.view);
    scene_fsck(store);
    cfs_autostrings struct cfs_strings left = {0};
    ck_ok(cfs_list_dir(store->fd, "views/agent/state/work", &left));
    ck_assert_uint_eq(left.count, 0);
    ck_ok(cfs_views_remove(store, "agent"));
    return struck;
}

static void sweep(int error)
{
    cfs_auto(cfs_store) store = scene_store(test_quick_folder());
    cfs_autoclose int quiet = open("/dev/null", O_WRONLY | O_CLOEXEC);
    cfs_log_to(quiet);
    int steps = 0;
    while (run_with_fault(store, steps, error))
        steps++;
    ck_assert_int_gt(steps, 2 * (int)CFS_COUNT(SCRIPT));
}

START_TEST(a_crash_at_any_step_loses_nothing)
{
    sweep(CRASH);
}
END_TEST

START_TEST(an_io_error_at_any_step_loses_nothing)
{
    sweep(EIO);
}
END_TEST

START_TEST(a_full_disk_at_any_step_loses_nothing)
{
    sweep(ENOSPC);
}
END_TEST

START_TEST(no_memory_at_any_step_loses_nothing)
{
    sweep(ENOMEM);
}
END_TEST

START_TEST(a_request_that_is_sent_again_gets_its_first_answer)
{
    cfs_auto(cfs_store) store = scene_store(test_folder());
    struct actor actor = actor_on_view(scene_view(store, "agent", NULL), DETAIL_EVERYTHING);
    const struct cfs_caller caller = {.request = 7};
    struct stat first;
    struct stat again;
    ck_ok(cfs_view_make(actor.view, &caller, CFS_ROOT, "new", S_IFDIR | 0755, NULL, &first));
    for (int folded = 0; folded < 2; folded++) {
        restart(store, &actor);
        ck_ok(cfs_view_make(actor.view, &caller, CFS_ROOT, "new", S_IFDIR | 0755, NULL, &again));
        ck_assert_uint_eq(again.st_ino, first.st_ino);
        ck_ok(cfs_view_flush(actor.view));
    }
    /* A new mount's ids start over. */
    cfs_view_free(actor.view);
    cfs_auto(cfs_view) view = scene_view(store, "agent", NULL);
    ck_assert_int_eq(cfs_view_make(view, &caller, CFS_ROOT, "new", S_IFDIR | 0755, NULL, &again),
                     -EEXIST);
}
END_TEST

START_TEST(a_request_that_is_sent_again_after_another_is_not_carried_out_twice)
{
    cfs_auto(cfs_store) store = scene_store(test_folder());
    struct actor actor = actor_on_view(scene_view(store, "agent", NULL), DETAIL_EVERYTHING);
    const struct cfs_caller slow = {.request = 6};
    const struct cfs_caller last = {.request = 7};
    struct stat first;
    struct stat again;
    ck_ok(cfs_view_make(actor.view, &last, CFS_ROOT, "last", S_IFDIR | 0755, NULL, &first));
    restart(store, &actor);
    cfs_auto(cfs_view) view = actor.view;
    ck_ok(cfs_view_make(view, &slow, CFS_ROOT, "slow", S_IFDIR | 0755, NULL, &again));
    ck_ok(cfs_view_make(view, &last, CFS_ROOT, "last", S_IFDIR | 0755, NULL, &again));
    ck_assert_uint_eq(again.st_ino, first.st_ino);
}
END_TEST

START_TEST(an_index_that_cannot_be_read_for_want_of_memory_is_not_called_damaged)
{
    cfs_auto(cfs_store) store = scene_store(test_folder());
    cfs_auto(cfs_view) view = scene_view(store, "agent", NULL);
    struct stat made;
    ck_ok(
        cfs_view_make(view, &(struct cfs_caller){0}, CFS_ROOT, "new", S_IFDIR | 0755, NULL, &made));
    ck_ok(cfs_view_flush(view));
    cfs_view_free(cfs_steal(view));
    struct cfs_view_options options = scene_options();
    (void)sqlite3_hard_heap_limit64(1);
    int rc = local_view_open(store, "agent", &options, &view);
    (void)sqlite3_hard_heap_limit64(0);
    ck_assert_int_eq(rc, -ENOMEM);
    ck_assert_ptr_null(strstr(cfs_error(), "view reset"));
}
END_TEST

TEST_MAIN("view-faults", a_crash_at_any_step_loses_nothing, an_io_error_at_any_step_loses_nothing,
          a_full_disk_at_any_step_loses_nothing, no_memory_at_any_step_loses_nothing,
          a_request_that_is_sent_again_gets_its_first_answer,
          a_request_that_is_sent_again_after_another_is_not_carried_out_twice,
          an_index_that_cannot_be_read_for_want_of_memory_is_not_called_damaged)
