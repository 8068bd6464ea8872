/* What is known of a kind of registry that its folder in conf/ecosystems/ cannot say. A kind has at
 * most one file here, and many need none. Every member but `name` may be left out. */
#ifndef CARRELFS_ECOSYSTEM_KINDS_H
#define CARRELFS_ECOSYSTEM_KINDS_H

#include "ecosystem/registries/internal.h"

struct cfs_kind {
    const char *name;
    /* Adds the registries and logins in the settings of its tools. */
    void (*read_settings)(struct cfs_reading *reading);
    /* Adds more, once those of its kind from `first` on are known. */
    int (*add_registries)(struct cfs_reading *reading, size_t first,
                          const struct cfs_config *config);
    /* Sets a variable for each setting in their files that says how to reach a registry. */
    void (*connection_settings)(json_t *variables);
    /* Adds its own placeholders for profiles. `path` is where a sandbox finds the host's tools, or
     * empty, and `upstreams` is NULL if the tools are an image's. */
    void (*add_placeholders)(json_t *values, const struct cfs_upstreams *upstreams,
                             const char *path);
    /* The URL of the registry that a refused URL or name must have been meant for, or NULL. */
    char *(*registry_of)(const char *refused);
    /* What the build learned of its public registries, with spaces between. It stands for "{NAME}"
     * in the routes' `public`, or for that whole list if there is none. */
    const char *built_in;
};

/* It ends with NULL. */
extern const struct cfs_kind *const CFS_KINDS[];
/* Never NULL: a kind that has no file here gets a zeroed one. */
const struct cfs_kind *cfs_kind_named(const char *name);

extern const struct cfs_kind CFS_KIND_CARGO, CFS_KIND_CONDA, CFS_KIND_DEB, CFS_KIND_GIT,
    CFS_KIND_GOLANG, CFS_KIND_MAVEN, CFS_KIND_NPM, CFS_KIND_PYPI;

/* Adds a value to a placeholder. NULL only makes its name known. */
void cfs_placeholder_add(json_t *values, const char *name, const char *value);
bool cfs_placeholder_has(json_t *values, const char *name, const char *value);

#endif
