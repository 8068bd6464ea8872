/* The drill: the operator's check that nothing passes from one cache to another. It sends a random
 * token through each channel in turn, and reports how much of it arrived. Each probe is also run
 * on a control, a set-up that is known to carry, so that a blind probe never reads as a wall. */
#ifndef CARRELFS_DRILL_DRILL_H
#define CARRELFS_DRILL_DRILL_H

#include "carrelfs/common/config.h"
#include "carrelfs/common/store.h"

#include <signal.h>

#define CFS_DRILL_TOKEN_BITS 128 /* on a logical channel */
#define CFS_DRILL_TRIALS_MIN 1000
#define CFS_DRILL_TRIALS_MAX 100000
#define CFS_DRILL_DIRS_MAX 16

struct cfs_channel {
    const char *name;
    const char *description;
    bool timing;  /* the receiver needs a clock; otherwise the channel is logical */
    bool host;    /* the kernel's or the hardware's own, which no filesystem can close */
    bool network; /* it goes around the cache, between two real sandboxes */
    bool slow;    /* it takes minutes, and is drilled only on request */
};
/* In the order that they are drilled; NULL past the last. */
const struct cfs_channel *cfs_drill_channel(size_t index);
const struct cfs_channel *cfs_drill_find(const char *name);

enum cfs_verdict { CFS_NOT_TESTED, CFS_NOT_CARRIED, CFS_CARRIED };

struct cfs_drill_score {
    enum cfs_verdict verdict;
    size_t trials, correct;     /* 0 if the probe did not run */
    double accuracy, low, high; /* 0 to 1, with the 95% Wilson interval */
    double bits_per_second;     /* of this probe, so a lower bound; 0 unless carried */
    int64_t elapsed;            /* nanoseconds */
    char reason[512];           /* why it was not tested */
};

/* One direction between two directories, by their places in the list. */
struct cfs_drill_link {
    size_t from, to;
    const char *launch; /* "run" or "runtime", if the sides were real sandboxes */
    struct cfs_drill_score score;
};

struct cfs_drill_result {
    const struct cfs_channel *channel;
    /* The worst link's: carried, else not tested, else not carried. */
    struct cfs_drill_score score;
    const char *control_name;
    struct cfs_drill_score control;
    /* How many directories, in order, the first one's token got to: 1 if it stayed. */
    size_t reached;
    struct cfs_drill_link *links;
    size_t link_count;
};

struct cfs_drill_report {
    struct cfs_strings dirs; /* empty if views were drilled */
    struct cfs_drill_result *results;
    size_t count;
    int64_t elapsed; /* nanoseconds */
};

struct cfs_drill_options {
    /* Two or more directories. The drill changes only a folder of its own in each. */
    char *const *dirs;
    size_t dir_count;
    /* A file that each of them holds, relative to it, which is only read; or NULL. */
    const char *read;

    /* With no directories: views in a temporary store, set up as `config` says, in a temporary
     * folder of `store`. That forks, so the process must have one thread. */
    const struct cfs_store *store;
    const struct cfs_config *config;

    const struct cfs_strings *channels; /* empty is all */
    bool logical_only;
    bool all;      /* the slow ones too */
    size_t trials; /* scored on each timing channel */
    const struct cfs_progress *progress;
    /* When it becomes non-zero, the drill cleans up and gives -EINTR. */
    const volatile sig_atomic_t *stop;
};

/* A probe that cannot run is no error: its verdict is CFS_NOT_TESTED. Failing to clean up is. */
int cfs_drill(const struct cfs_drill_options *options, struct cfs_drill_report **out);
void cfs_drill_report_free(struct cfs_drill_report *report);
CFS_DEFINE_AUTO(cfs_drill_report, cfs_drill_report_free)

/* How many channels have this verdict, the host's aside. */
size_t cfs_drill_count(const struct cfs_drill_report *report, enum cfs_verdict verdict);
json_t *cfs_drill_to_json(const struct cfs_drill_report *report);

#endif
