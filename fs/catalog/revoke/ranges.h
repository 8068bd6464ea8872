/* From revoked digests and purls to the entries of one base that go with them. */
#ifndef CARRELFS_TRACE_RANGES_H
#define CARRELFS_TRACE_RANGES_H

#include "carrelfs/catalog/package-index.h"
#include "catalog/revoke/rules.h"

/* Told of each file that has revoked content, once for each package that has it. `purl` may be
 * NULL. */
struct cfs_hit_visitor {
    void (*visit)(void *context, const char *path, const struct cfs_entry *entry, const char *purl);
    void *context;
};

/* What a base is to hide. */
struct cfs_hiding {
    const struct cfs_digest_set *digests;
    const struct cfs_strings *purls;
    struct cfs_package_index *index;    /* knows the base; may be NULL if both are empty */
    const struct cfs_hit_visitor *hits; /* or NULL */
    bool dry_run;                       /* only tell `hits` */
};

/* Saves the base's ranges: each package of `purls`; each file whose digest is revoked, with
 * the package that holds it; and each promoted folder that this leaves empty, as its name was an
 * agent's choice too. */
int cfs_ranges_derive(const struct cfs_store *store, const struct cfs_profiles *profiles,
                      const struct cfs_base *base, const struct cfs_hiding *hiding);
/* The quick part of that, which needs no index. It adds the files to the base's ranges, and with
 * `groups` what goes with each in its tool's folder, such as the index file that names it. */
int cfs_ranges_add_files(const struct cfs_store *store, const struct cfs_profiles *profiles,
                         const struct cfs_base *base, const struct cfs_digest_set *set,
                         bool groups);

/* Appends a struct cfs_range for each part that the tree has of the packages that are keys of
 * `purls`. */
int cfs_ranges_of_packages(struct cfs_package_index *index, struct cfs_tree *tree, json_t *purls,
                           struct cfs_buf *ranges);

#endif
