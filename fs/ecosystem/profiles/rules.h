/* What the files of the profile layer share. */
#ifndef CARRELFS_PROFILE_RULES_H
#define CARRELFS_PROFILE_RULES_H

#include "carrelfs/common/upstreams.h"
#include "carrelfs/ecosystem/profile.h"
#include "carrelfs/ecosystem/recipe.h"

/* Fills a zeroed profile, which must be cleared whether or not this succeeds. */
int cfs_profile_read(const char *file, const char *name, struct cfs_profile *out);
void cfs_profile_clear(struct cfs_profile *profile);

/* What follows the profile's folder in `path`, which it holds. */
const char *cfs_profile_inside(const struct cfs_profile *profile, const char *path);
/* The purl that the last match of a "packages" pattern tells, or NULL. */
char *cfs_profile_matched_purl(const struct cfs_profile *profile,
                               const struct cfs_pattern *pattern);

/* The kind of registry that the profile's tool installs from, or NULL. */
const char *cfs_profile_registry_kind(const struct cfs_profile *profile);
/* The certificates in `ca_pem`, as a PEM bundle and as a Java key store. With `public`, the
 * system's and those in `ca_files`, which may be NULL, are added. */
void cfs_trust_files(const char *ca_pem, bool public, const struct cfs_strings *ca_files,
                     struct cfs_buf *pem, struct cfs_buf *key_store);

/* ---- Placeholders ---- */

/* Among the files that tools are pointed by. */
#define CFS_CA_FILE "gateway-ca.pem"
#define CFS_TRUST_STORE_FILE "gateway-ca.jks"

/* The values that are the same for every profile; `path` is the sandbox's PATH. Then those and the
 * values of one profile. `upstreams` may be NULL. The caller frees each. */
json_t *cfs_placeholders_general(const struct cfs_upstreams *upstreams,
                                 const struct cfs_tool_setup *setup, const char *path);
json_t *cfs_placeholders_of(json_t *general, const struct cfs_profile *profile,
                            const struct cfs_upstreams *upstreams,
                            const struct cfs_tool_setup *setup);
/* Appends `text` once for each value of its placeholders: not at all if one has none. */
void cfs_placeholders_fill(json_t *values, const char *text, struct cfs_strings *out);
/* Fills each line, and joins the results with `between`. NULL if there is none. */
char *cfs_placeholders_fill_lines(json_t *values, const char *lines, const char *between);

/* The paths of the shipped folders, one for each ecosystem. */
void cfs_ecosystem_folders(struct cfs_strings *out);

#endif
