/* Warming: the real package manager runs in a sandbox, on a scratch view over the current base,
 * and what it fetched becomes the next base. Warms take turns. One that fails or is interrupted
 * leaves the current base as it was. If another command changes that base meanwhile, so that either
 * would lose a file, a warm starts again or, for the operator's own command, is -ESTALE.
 * It mounts, so call it from a process with one thread. */
#ifndef CARRELFS_LAUNCH_WARM_H
#define CARRELFS_LAUNCH_WARM_H

#include "carrelfs/ecosystem/profile.h"

struct cfs_warm_options {
    /* What to warm from, of which two are NULL. */
    char *const *command; /* the operator's own, which can write the working directory */
    /* Packages of the operator's registries, to fetch with `tools`, or else with the profiles of
     * their type that the base uses. It is an error if none can be had. */
    const struct cfs_strings *purls;
    /* Lockfiles, or folders that hold some. An agent may have written them. */
    const struct cfs_strings *projects;

    /* URL prefixes that a project may name besides the operator's registries. */
    const struct cfs_strings *allowed_sources;
    const struct cfs_strings *read_only; /* more host paths for the tool to see */
    const char *root;                /* the folder to copy for each project, or NULL for its own */
    const struct cfs_strings *tools; /* the profiles that fetch by name */
    bool keep_going;     /* what cannot be fetched goes to `missing`, and the rest is kept */
    bool dependencies;   /* those of a package that is fetched by name come too */
    bool linked;         /* tools fill their store of unpacked packages too */
    unsigned time_limit; /* of each step of a rehearsal, in seconds */
    uint64_t size_limit; /* of a rehearsal's downloads, and of each folder that it can write */
    const struct cfs_progress *progress;
    /* Is told of each step, and of what is left out. The tool's output goes to standard error. */
    void (*note)(const char *line);
};

struct cfs_warm_result {
    struct cfs_digest base;      /* the current one afterwards */
    bool changed;                /* false if nothing was new, and so no base was made */
    uint64_t files, bytes;       /* regular files that were added or changed */
    struct cfs_strings left_out; /* packages or paths: revoked, or holding a credential */
    struct cfs_strings missing;  /* purls, or URLs with the reason, that could not be fetched */
};
void cfs_warm_result_clear(struct cfs_warm_result *result);

int cfs_warm(const struct cfs_store *store, const struct cfs_config *config,
             const struct cfs_profiles *profiles, const struct cfs_warm_options *options,
             struct cfs_warm_result *out);

#endif
