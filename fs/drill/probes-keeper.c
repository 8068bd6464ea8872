/* Channels in the keeper's work. An agent can tell when its files have gone over to their stored
 * copies only by polling reads, after the seal delay, and a release only by how it holds that up.
 * These probes time the keeper's own calls, so they see more than an agent could, and sooner.
 * In the control, files are named for their content, and finding one is the deduplication. */
#include "drill/probe.h"

#define GROUP 4 /* files to a bit: what differs, differs for each */
#define BATCH 125

struct group {
    struct cfs_text names[GROUP];
    char data[GROUP][DRILL_PAGE];
    struct cfs_digest digests[GROUP];
};

static void group_of(const struct drill_end *end, const struct drill_trial *trial,
                     struct group *group)
{
    for (size_t i = 0; i < GROUP; i++) {
        group->names[i] = drill_name("group-", trial->index * GROUP + i);
        drill_fill(end->key, group->names[i].text, group->data[i], DRILL_PAGE);
        group->digests[i] = cfs_sha256(group->data[i], DRILL_PAGE);
    }
}

static int adopt(const struct drill_end *end, const struct group *group, bool paced)
{
    if (!end->store) {
        cfs_autoclose int fd = drill_put(end->dir, group->names[0].text, group->data, DRILL_PAGE);
        return CFS_MIN(fd, 0);
    }
    struct cfs_offer offers[GROUP];
    for (size_t i = 0; i < GROUP; i++)
        offers[i] = (struct cfs_offer){.content = {.digest = group->digests[i], .size = DRILL_PAGE},
                                       .source = {group->data[i], -1, 0, DRILL_PAGE}};
    cfs_blobs_adopt_paced(end->store, end->dir, offers, GROUP, paced);
    for (size_t i = 0; i < GROUP; i++)
        CFS_TRY(offers[i].result);
    return 0;
}

static int release(const struct drill_end *end, const struct group *group, bool paced)
{
    if (!end->store)
        return cfs_remove_tree(end->dir, group->names[0].text);
    return cfs_blobs_release_paced(end->store, end->dir, group->digests, GROUP, paced);
}

/* Only what is measured is paced, to save time. */
static int act(struct drill_end *end, struct drill_trial *trial, bool paced,
               int (*work)(const struct drill_end *, const struct group *, bool))
{
    struct group group;
    group_of(end, trial, &group);
    int64_t start = cfs_monotonic();
    int rc = work(end, &group, paced);
    drill_took(trial, start);
    return rc;
}

static int hold(struct drill_end *end, struct drill_trial *trial)
{
    return act(end, trial, false, adopt);
}

static int time_adopt(struct drill_end *end, struct drill_trial *trial)
{
    return act(end, trial, true, adopt);
}

static int let_go(struct drill_end *end, struct drill_trial *trial)
{
    return act(end, trial, false, release);
}

static int time_release(struct drill_end *end, struct drill_trial *trial)
{
    return act(end, trial, true, release);
}

const struct drill_probe drill_dedup_time = {
    .channel = {"dedup_time", "hold some bytes; the receiver times its switch to the stored copy",
                .timing = true},
    .control = DRILL_SHARED,
    .as_keepers = true,
    .batch = BATCH,
    .steps = {{DRILL_IF_SET, hold}, {DRILL_RECEIVER, time_adopt}},
};

const struct drill_probe drill_release_time = {
    .channel = {"release_time",
                "delete bytes that both wrote; the receiver times giving up its copy",
                .timing = true},
    .control = DRILL_SHARED,
    .as_keepers = true,
    .batch = BATCH,
    .steps = {{DRILL_SENDER, hold},
              {DRILL_RECEIVER, hold},
              {DRILL_IF_SET, let_go},
              {DRILL_RECEIVER, time_release}},
};
