/* What the files of the profile layer share. */
#ifndef CARRELFS_PROFILE_RULES_H
#define CARRELFS_PROFILE_RULES_H

#include "carrelfs/profile.h"
#include "carrelfs/recipe.h"

struct cfs_inherited {
    char *file, *file_variable, *variable;
    struct cfs_pattern *match;
};

/* Each field is the profile's key of the same name. Patterns are relative to its folder. */
struct cfs_profile_rules {
    struct cfs_strings env, files; /* "NAME=template" */
    struct cfs_patterns paths, leave_out, packages, inherit;
    struct cfs_inherited *inherit_from;
    size_t inherit_from_count;
    struct cfs_pattern *link_target; /* or NULL */
    struct cfs_pattern *cacache;     /* or NULL */
};

/* Fills a zeroed profile, which must be cleared whether or not this succeeds. */
int cfs_profile_read(const char *file, const char *name, struct cfs_profile *out);
void cfs_profile_clear(struct cfs_profile *profile);

/* What follows the profile's folder in `path`, which it holds. */
const char *cfs_profile_inside(const struct cfs_profile *profile, const char *path);
/* The purl that the last match of a "packages" pattern tells, or NULL. */
char *cfs_profile_matched_purl(const struct cfs_profile *profile,
                               const struct cfs_pattern *pattern);

#endif
