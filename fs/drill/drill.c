/* Runs each channel's probe on its control and on what is being drilled, and reaches a verdict. */
#include "drill/code.h"
#include "drill/launch.h"

#include "carrelfs/store/mount.h"

#include <sodium.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define TOKENS_MAX 5

static const char *const setup_names[] = {
    [DRILL_CACHED_VIEWS] = "cached reads", [DRILL_ONE_VIEW] = "one view",
    [DRILL_OVERLAYS] = "overlayfs",        [DRILL_SHARED] = "shared directory",
    [DRILL_NO_SANDBOX] = "no sandbox",     [DRILL_FAST_DOWNLOADS] = "fast downloads",
};

/* One channel's drill. */
struct run {
    const struct cfs_drill_options *options;
    const struct drill_probe *probe;
    struct cfs_drill_result *result;
    size_t size;
    bool *token, *received;
};

static void not_tested(struct cfs_drill_score *score, const char *reason)
{
    score->verdict = CFS_NOT_TESTED;
    (void)snprintf(score->reason, sizeof score->reason, "%s", reason);
}

/* Sends the token from `from` to `to`, or if they are NULL, across a rig of the drill's own. */
static int send_once(struct run *run, enum drill_setup setup, const char *from, const char *to,
                     struct cfs_drill_score *score)
{
    struct drill_rig rig = {run->probe, run->options};
    *score = (struct cfs_drill_score){0};
    int rc = drill_rig_open(&rig, setup, from, to);
    if (rc == 0)
        rc = drill_transmit(&rig, run->token, run->size, run->received, score);
    if (rc < 0)
        not_tested(score, cfs_error());
    CFS_TRY(drill_rig_close(&rig));
    return drill_check_stop(run->options);
}

/* One probe in forty would seem to carry by chance. So a narrow result is put to further tokens,
 * and all their trials count. */
static int send_token(struct run *run, enum drill_setup setup, const char *from, const char *to,
                      struct cfs_drill_score *score)
{
    CFS_TRY(send_once(run, setup, from, to, score));
    for (int sent = 1; sent < TOKENS_MAX && drill_score_is_doubtful(score); sent++) {
        struct cfs_drill_score more;
        drill_token(run->token, run->size);
        CFS_TRY(send_once(run, setup, from, to, &more));
        drill_score_add(score, &more);
    }
    return 0;
}

static int run_control(struct run *run)
{
    struct cfs_drill_score *control = &run->result->control;
    enum drill_setup setup = run->options->dir_count ? DRILL_SHARED : run->probe->control;
    drill_token(run->token, run->size);
    /* The operator's directories are their own control: one of them is both sides. */
    for (size_t i = 0; i < run->options->dir_count && control->verdict != CFS_CARRIED; i++)
        CFS_TRY(send_token(run, setup, run->options->dirs[i], run->options->dirs[i], control));
    if (!run->options->dir_count)
        CFS_TRY(send_token(run, setup, NULL, NULL, control));
    if (setup == DRILL_OVERLAYS && control->verdict != CFS_CARRIED) {
        setup = DRILL_SHARED; /* which needs no root */
        CFS_TRY(send_token(run, setup, NULL, NULL, control));
    }
    run->result->control_name = setup_names[setup];
    return 0;
}

/* That nothing arrived means something only if the probe could have seen it. */
static void qualify(const struct run *run, struct cfs_drill_score *score)
{
    const struct cfs_drill_score *control = &run->result->control;
    if (score->verdict != CFS_NOT_CARRIED)
        return;
    if (control->verdict == CFS_NOT_CARRIED) {
        not_tested(score, "the control did not carry either");
    } else if (control->verdict == CFS_NOT_TESTED) {
        cfs_autofree char *reason = cfs_format("the control could not run: %s", control->reason);
        not_tested(score, reason);
    } else if (run->probe->named == DRILL_NAMED_NEEDED && run->options->dir_count &&
               !run->options->read) {
        not_tested(score, "name a file that the directories already hold, with --read");
    }
}

static bool is_worse(const struct cfs_drill_score *a, const struct cfs_drill_score *b)
{
    static const int severity[] = {[CFS_NOT_CARRIED] = 0, [CFS_NOT_TESTED] = 1, [CFS_CARRIED] = 2};
    if (a->verdict != b->verdict)
        return severity[a->verdict] > severity[b->verdict];
    return a->accuracy > b->accuracy;
}

/* Gives the link's verdict. */
static int run_link(struct run *run, enum drill_setup setup, size_t from, size_t to)
{
    struct cfs_drill_result *result = run->result;
    char *const *dirs = run->options->dir_count ? run->options->dirs : NULL;
    struct cfs_drill_link link = {.from = from, .to = to};
    if (run->probe->launched)
        link.launch = setup == DRILL_CONTAINERS ? "runtime" : "run";
    CFS_TRY(send_token(run, setup, dirs ? dirs[from] : NULL, dirs ? dirs[to] : NULL, &link.score));
    qualify(run, &link.score);
    if (result->link_count == 0 || is_worse(&link.score, &result->score))
        result->score = link.score;
    result->links = cfs_resize(result->links, result->link_count + 1, sizeof link);
    result->links[result->link_count++] = link;
    return (int)link.score.verdict;
}

/* Each hop passes on what it received, errors and all. Past a hop that carried nothing, the rest
 * are still tried, with a new token. */
static int relay(struct run *run)
{
    size_t count = CFS_MAX(run->options->dir_count, DRILL_SIDES);
    drill_token(run->token, run->size);
    cfs_autofree bool *original = cfs_memdup(run->token, run->size);
    for (size_t from = 0; from + 1 < count; from++) {
        int verdict = run_link(run, DRILL_VIEWS, from, from + 1);
        CFS_TRY(verdict);
        if (verdict != CFS_CARRIED) {
            drill_token(run->token, run->size);
            continue;
        }
        memcpy(run->token, run->received, run->size);
        if (run->result->reached == from + 1 &&
            drill_score(original, run->received, run->size, 0).verdict == CFS_CARRIED)
            run->result->reached++;
    }
    return 0;
}

/* A leak may run backwards, or skip a directory. */
static int run_other_links(struct run *run)
{
    for (size_t from = 0; from < run->options->dir_count; from++)
        for (size_t to = 0; to < run->options->dir_count; to++)
            if (to != from && to != from + 1) {
                drill_token(run->token, run->size);
                CFS_TRY(run_link(run, DRILL_VIEWS, from, to));
            }
    return 0;
}

/* Why a probe cannot run on the operator's directories, or NULL. */
static const char *why_only_views(const struct drill_probe *probe)
{
    return probe->launched     ? "it is between two sandboxes, and uses no directory"
           : probe->cold       ? "it needs a store that the drill can make cold"
           : probe->as_keepers ? "it needs a store that the drill can ask to deduplicate"
           : probe->quota      ? "it would have to fill the directories"
                               : NULL;
}

static int drill_channel(const struct cfs_drill_options *options, struct cfs_drill_result *result)
{
    const struct cfs_channel *channel = result->channel;
    const struct drill_probe *probe = (const struct drill_probe *)channel;
    result->reached = 1;
    if (options->dir_count && why_only_views(probe)) {
        not_tested(&result->score, why_only_views(probe));
        return 0;
    }
    size_t size = channel->timing ? options->trials : CFS_DRILL_TOKEN_BITS;
    cfs_autofree bool *token = cfs_alloc(size);
    cfs_autofree bool *received = cfs_alloc(size);
    struct run run = {options, probe, result, size, token, received};
    /* A short token shows as well that a slow probe is not blind. */
    run.size = channel->slow ? CFS_DRILL_TOKEN_BITS : size;
    CFS_TRY(run_control(&run));
    run.size = size;
    CFS_TRY(relay(&run));
    if (probe->in_containers && drill_has_runtime(options->config)) {
        drill_token(token, size);
        CFS_TRY(run_link(&run, DRILL_CONTAINERS, DRILL_FROM, DRILL_TO));
    }
    return channel->timing || channel->host ? 0 : run_other_links(&run);
}

static int check_dir(const char *dir, const char *read)
{
    struct stat file;
    if (stat(dir, &file) < 0)
        return cfs_fail_errno("cannot drill %s", dir);
    if (!S_ISDIR(file.st_mode))
        return cfs_fail(-ENOTDIR, "cannot drill %s: it is not a directory", dir);
    if (!read)
        return 0;
    cfs_autofree char *path = cfs_format("%s/%s", dir, read);
    if (stat(path, &file) < 0)
        return cfs_fail_errno("cannot read %s", path);
    if (!S_ISREG(file.st_mode) || file.st_size == 0)
        return cfs_fail(-EINVAL, "cannot read %s: it must be a regular file, and not empty", path);
    return 0;
}

static bool is_chosen(const struct cfs_drill_options *options, const struct cfs_channel *channel)
{
    if (options->logical_only && channel->timing)
        return false;
    if (options->channels->count)
        return cfs_strings_has(options->channels, channel->name);
    return (!channel->network || !options->dir_count) && (!channel->slow || options->all);
}

int cfs_drill(const struct cfs_drill_options *options, struct cfs_drill_report **out)
{
    if (sodium_init() < 0)
        return cfs_fail(-EIO, "cannot start libsodium");
    if (!options->dir_count)
        CFS_TRY(cfs_mount_possible());
    cfs_auto(cfs_drill_report) report = cfs_alloc(sizeof *report);
    for (size_t i = 0; i < options->dir_count; i++) {
        CFS_TRY(check_dir(options->dirs[i], options->read));
        cfs_strings_add(&report->dirs, options->dirs[i]);
    }
    for (size_t i = 0; cfs_drill_channel(i); i++)
        if (is_chosen(options, cfs_drill_channel(i))) {
            report->results =
                cfs_resize(report->results, report->count + 1, sizeof *report->results);
            report->results[report->count++] = (struct cfs_drill_result){cfs_drill_channel(i)};
        }

    int64_t start = cfs_monotonic();
    for (size_t i = 0; i < report->count; i++) {
        cfs_progress_report(options->progress, report->results[i].channel->name, i, report->count);
        CFS_TRY(drill_channel(options, &report->results[i]));
    }
    report->elapsed = cfs_monotonic() - start;
    *out = cfs_steal(report);
    return 0;
}
