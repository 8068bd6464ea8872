/* The index of packages: which bases hold each, and who got it. It is derived from the bases, the
 * package logs and the audit logs. Only the operator's commands open it, and they take turns.
 *
 * A selector is a purl whose version may be a range, or missing: see purl.h. */
#ifndef CARRELFS_CATALOG_PACKAGE_INDEX_H
#define CARRELFS_CATALOG_PACKAGE_INDEX_H

#include "carrelfs/common/package-log.h"
#include "carrelfs/ecosystem/inventory.h"

#define CFS_LOCK_PACKAGES "packages" /* after CFS_LOCK_BUILD, and before the operator's log */

struct cfs_package_index;
/* Waits for its lock, which it holds until it is freed, and takes in the bases that are new to it.
 * Borrows its arguments. */
int cfs_package_index_open(const struct cfs_store *store, const struct cfs_profiles *profiles,
                           struct cfs_package_index **out);
/* The same, and then takes in what principals have done since the last time, in mounted views too.
 */
int cfs_package_index_open_updated(const struct cfs_store *store,
                                   const struct cfs_profiles *profiles,
                                   struct cfs_package_index **out);
void cfs_package_index_free(struct cfs_package_index *index);
CFS_DEFINE_AUTO(cfs_package_index, cfs_package_index_free)

/* Logs the packages that the view's tools fetched with no gateway. The view may still be mounted.
 * Here and below, a failure only loses figures, and is not reported. */
void cfs_packages_log_own(const struct cfs_store *store, const struct cfs_config *config,
                          const char *principal);
/* Call this before a view is removed or reset. It does the above, unless `own_logged` says that
 * there is nothing more to find. If many principals have ended since the index was last updated, it
 * also starts a process to do that, and does not wait for it; so the caller must have one thread.
 */
void cfs_packages_view_ending(const struct cfs_store *store, const struct cfs_config *config,
                              const char *principal, bool own_logged);

/* ---- What bases hold ---- */

/* Takes in a base whose packs are installed, though its manifest may not be. */
int cfs_package_index_add_base(struct cfs_package_index *index, const struct cfs_base *base);
/* Appends the purls that a selector takes in, among those that a base or a principal has had.
 * NULL takes in all. */
int cfs_package_index_select(struct cfs_package_index *index, const char *selector,
                             struct cfs_strings *purls);
/* Appends the purls of all the packages that have the entry at `path`. */
int cfs_package_index_owners(struct cfs_package_index *index, const char *path,
                             struct cfs_strings *purls);
/* Appends the purls of the packages that have a part whose path spells this SHA-512. */
int cfs_package_index_by_sha512(struct cfs_package_index *index, const char *hex,
                                struct cfs_strings *purls);
/* Visits the parts that a package has had in any base. */
typedef int cfs_part_visitor(void *context, const struct cfs_part *part);
int cfs_package_index_parts(struct cfs_package_index *index, const char *purl,
                            cfs_part_visitor *visit, void *context);
/* Appends {"base", "exact"} for each base that had a part of the package which its parent lacked.
 * "exact" is false if the parent was not there to be compared with. */
int cfs_package_index_arrivals(struct cfs_package_index *index, const char *purl, json_t *out);

/* ---- Who got what ---- */

/* A principal counts once for each package, base name and source, with the time of the first. */
typedef int cfs_use_visitor(void *context, const char *principal,
                            const struct cfs_package_record *use);
/* The uses of one package, oldest first. */
int cfs_package_index_uses(struct cfs_package_index *index, const char *purl,
                           cfs_use_visitor *visit, void *context);
/* Each package that principals got under a base name, and not from a base: how many got it, and
 * the median of its size among them. */
typedef void cfs_miss_visitor(void *context, const char *purl, uint64_t principals, uint64_t bytes);
int cfs_package_index_misses(struct cfs_package_index *index, const char *base_name,
                             cfs_miss_visitor *visit, void *context);
/* Appends a line for each principal whose logs or view could not be read in full. */
int cfs_package_index_problems(struct cfs_package_index *index, struct cfs_strings *out);

struct cfs_package_count {
    uint64_t packages, bytes;
};
/* What one principal did under one base name, or a sum of those. The index stores it as it is. */
struct cfs_figures {
    /* By source. What was found in a view counts as from upstream. */
    struct cfs_package_count from[CFS_FROM_UPSTREAM + 1];
    struct cfs_package_count pooled; /* of those that were not from a base */
    uint64_t requests, downloaded, overruns;
    uint64_t refused[CFS_REFUSAL_KINDS];
};
void cfs_figures_add(struct cfs_figures *sum, const struct cfs_figures *more);
struct cfs_package_totals {
    char base_name[CFS_BASE_NAME_MAX + 1];
    uint64_t principals;
    struct cfs_figures figures;
};
/* For each base name that a principal has worked under, sorted. The caller frees the array. */
int cfs_package_index_totals(struct cfs_package_index *index, struct cfs_package_totals **out,
                             size_t *count);
struct cfs_principal_summary {
    const char *name, *base_name;
    int64_t last_active;
    const json_t *labels; /* the latest value of each */
    struct cfs_figures figures;
};
typedef int cfs_principal_visitor(void *context, const struct cfs_principal_summary *principal);
/* Visits each principal under each of its base names, the one that was last at work last. With
 * `wanted`, only those that have it for their name or a label, or for the start of a container's
 * id. */
int cfs_package_index_principals(struct cfs_package_index *index, const char *wanted,
                                 cfs_principal_visitor *visit, void *context);
/* The size of the base files that a principal has read. */
int cfs_package_index_bytes_read(struct cfs_package_index *index, const char *principal,
                                 uint64_t *bytes);
/* How many principals it knows, and the disk that their package logs and audit logs take. */
int cfs_package_index_size(struct cfs_package_index *index, uint64_t *principals,
                           uint64_t *log_bytes);

/* Gives an object that has, for each package's cfs_purl_key(), the time in nanoseconds at which a
 * principal that has got it was last at work under the base name. A principal's second read of a
 * file is not logged, so this is the latest that the package may have been used. */
int cfs_packages_last_used(const struct cfs_store *store, const struct cfs_profiles *profiles,
                           const char *base_name, json_t **out);

/* One principal's log, brought up to date: {"principal", "labels": [{"name", "value", "time"}],
 * "packages": [{"purl", "size", "from", "base_name", "time"}]}. -ENOENT if there is no such log. */
int cfs_packages_of_principal(const struct cfs_store *store, const struct cfs_profiles *profiles,
                              const char *principal, json_t **out);

/* ---- Expiry ---- */

/* Removes both logs of each principal that has no view and was last at work before `until`, and
 * says so in the operator's log. When each of a base's packages was last used is kept. It adds to
 * `count` and `bytes`. With `dry_run`, which names the views to take as gone, it removes nothing.
 */
int cfs_package_index_expire(struct cfs_package_index *index, int64_t until,
                             const struct cfs_strings *dry_run, uint64_t *count, uint64_t *bytes);
#define CFS_ACTION_LOGS_EXPIRED "logs expire" /* {"principals": [NAME]} */

#endif
