/* The "warm" part of a profile. Each field is the key of the same name in docs/profiles.md. */
#ifndef CARRELFS_RECIPE_H
#define CARRELFS_RECIPE_H

#include "carrelfs/pattern.h"

/* A match in a project's file is refused, unless its group "source" is an allowed URL. */
struct cfs_refusal {
    struct cfs_pattern *in, *match;
    char *why;
};

struct cfs_recipe {
    struct cfs_patterns lockfiles, manifests;
    struct cfs_pattern *containing, *skip, *includes; /* or NULL */
    struct cfs_strings manifest_keys, tools;
    struct cfs_patterns operator_variables;
    struct cfs_strings operator_files;
    struct cfs_strings env; /* "NAME=template" */
    struct cfs_refusal *refuse;
    size_t refuse_count;
    char *registries, *run, *fetch; /* shell scripts, or NULL */
    char *fetch_argument;
};

#endif
