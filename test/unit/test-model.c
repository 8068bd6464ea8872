/* A view against the model: a plain directory that is given the same random operations. */
#include "scene.h"

#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#define OPS_A_ROUND 60
#define ROUNDS 6

static void step_both(struct actor *actor, struct actor *model, struct dice *dice, unsigned seed)
{
    struct op op = op_roll(dice);
    (void)actor_do(actor, &op);
    (void)actor_do(model, &op);
    ck_same(actor, model, seed);
}

static void survey_both(struct actor *actor, struct actor *model, unsigned seed)
{
    actor_survey(actor);
    actor_survey(model);
    ck_same(actor, model, seed);
}

/* Saves the view or not, and opens it again as a new mount or as a restarted server would. */
static void reopen(const struct cfs_store *store, struct actor *actor, struct actor *model,
                   struct dice *dice, unsigned seed)
{
    struct cfs_view_options options = scene_options();
    if (roll(dice, 2)) {
        options.mode = CFS_VIEW_RESUME;
    } else {
        actor_close_handles(actor);
        actor_close_handles(model);
    }
    struct actor before = actor_on_view(actor->view, DETAIL_EVERYTHING);
    actor_survey(&before);
    if (roll(dice, 2))
        ck_ok(cfs_view_flush(actor->view));
    cfs_view_free(actor->view);
    actor->view = scene_view(store, "agent", &options);
    struct actor after = actor_on_view(actor->view, DETAIL_EVERYTHING);
    actor_survey(&after);
    ck_same(&before, &after, seed);
    actor_clear(&before);
    actor_clear(&after);
}

START_TEST(a_view_does_what_a_directory_does_across_remounts_and_crashes)
{
    cfs_auto(cfs_store) store = scene_store(test_quick_folder());
    for (unsigned seed = 1; seed <= scene_rounds(40, 10); seed++) {
        struct dice dice = {(uint64_t)seed << 32};
        struct actor actor = actor_on_view(scene_view(store, "agent", NULL), DETAIL_POSIX);
        struct actor model = actor_on_dir(scene_model(), DETAIL_POSIX);
        for (unsigned round = 0; round < ROUNDS; round++) {
            for (unsigned i = 0; i < OPS_A_ROUND; i++) {
                step_both(&actor, &model, &dice, seed);
                if (roll(&dice, 8) == 0)
                    (void)cfs_view_background_work(actor.view);
            }
            reopen(store, &actor, &model, &dice, seed);
            survey_both(&actor, &model, seed);
        }
        actor_clear(&actor);
        actor_clear(&model);
        cfs_view_free(actor.view);
        scene_fsck(store);
        ck_ok(cfs_views_remove(store, "agent"));
    }
}
END_TEST

START_TEST(a_rebase_onto_a_base_that_only_adds_changes_nothing_else)
{
    for (unsigned seed = 1; seed <= scene_rounds(20, 5); seed++) {
        cfs_auto(cfs_store) store = scene_store(test_quick_folder());
        struct dice dice = {(uint64_t)seed << 32};
        struct actor actor = actor_on_view(scene_view(store, "agent", NULL), DETAIL_POSIX);
        struct actor model = actor_on_dir(scene_model(), DETAIL_POSIX);
        for (unsigned round = 0; round < 2; round++) {
            for (unsigned i = 0; i < OPS_A_ROUND; i++)
                step_both(&actor, &model, &dice, seed);
            actor_close_handles(&actor);
            actor_close_handles(&model);
            cfs_view_free(actor.view);
            /* It sorts first, so that every entry's number changes. */
            const char *added = round ? "0" : "1";
            scene_add(store, added, "new");
            ck_ok(cfs_views_rebase(store, "agent"));
            actor.view = scene_view(store, "agent", NULL);
            ck_ok(cfs_view_unlink(actor.view, NULL, CFS_ROOT, added));
            survey_both(&actor, &model, seed);
        }
        actor_clear(&actor);
        actor_clear(&model);
        cfs_view_free(actor.view);
        scene_fsck(store);
    }
}
END_TEST

static pid_t kill_soon(pid_t server, unsigned microseconds)
{
    pid_t killer = fork();
    ck_ok(killer);
    if (killer == 0) {
        (void)usleep(microseconds);
        _exit(kill(server, SIGKILL) < 0);
    }
    return killer;
}

static pid_t server_after(const struct cfs_store *store, pid_t dead)
{
    for (struct cfs_mount_status status;; (void)usleep(1000)) {
        ck_ok(cfs_mount_status(store, "agent", &status));
        ck_assert(status.info.mounted);
        if (status.server_pid != dead)
            return status.server_pid;
    }
}

START_TEST(a_mount_whose_server_is_killed_at_random_under_load_loses_nothing)
{
    if (!scene_can_mount(TEST_NAME))
        return;
    cfs_auto(cfs_store) store = scene_store(test_folder());
    struct cfs_view_options options = scene_options();
    options.seal_delay = CFS_MILLISECOND;
    struct scene_mount mount = scene_mount(store, "agent", &options);
    struct actor actor = actor_on_dir(mount.dir, DETAIL_POSIX);
    struct actor model = actor_on_dir(scene_model(), DETAIL_POSIX);
    struct dice dice = {0};
    pid_t server = server_after(store, 0);
    unsigned kills = scene_rounds(200, 40);
    for (unsigned round = 0; round < kills; round++) {
        pid_t killer = kill_soon(server, 100 * roll(&dice, 200));
        int status = 0;
        while (waitpid(killer, &status, WNOHANG) == 0)
            step_both(&actor, &model, &dice, round);
        ck_assert_int_eq(status, 0);
        server = server_after(store, server);
        survey_both(&actor, &model, round);
        scene_fsck(store);
    }
    struct cfs_mount_status status;
    ck_ok(cfs_mount_status(store, "agent", &status));
    ck_assert_uint_eq(status.restarts, kills);
    actor_clear(&actor);
    actor_clear(&model);
    scene_unmount(mount);
    scene_fsck(store);
}
END_TEST

TEST_MAIN("model", a_view_does_what_a_directory_does_across_remounts_and_crashes,
          a_rebase_onto_a_base_that_only_adds_changes_nothing_else,
          a_mount_whose_server_is_killed_at_random_under_load_loses_nothing)
