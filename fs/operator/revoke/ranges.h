/* From revoked digests to the entries of one base that go with them. */
#ifndef CARRELFS_TRACE_RANGES_H
#define CARRELFS_TRACE_RANGES_H

#include "operator/revoke/rules.h"

/* Told of each file that has revoked content. `purl` may be NULL. */
struct cfs_hit_visitor {
    void (*visit)(void *context, const char *path, const struct cfs_entry *entry, const char *purl);
    void *context;
};

/* Saves the base's ranges: each file that `set` covers, the package that holds it, and each
 * promoted folder that this leaves empty, as its name was an agent's choice too. `hits` may be
 * NULL. */
int cfs_ranges_derive(const struct cfs_store *store, const struct cfs_profiles *profiles,
                      const struct cfs_base *base, const struct cfs_digest_set *set,
                      const struct cfs_hit_visitor *hits);
/* The quick parts of that. The first adds only the files themselves to the base's ranges, and makes
 * their paths keys of `paths`. The second adds the index files that name those. */
int cfs_ranges_add_files(const struct cfs_store *store, const struct cfs_profiles *profiles,
                         const struct cfs_base *base, const struct cfs_digest_set *set,
                         json_t *paths);
int cfs_ranges_add_index_files(const struct cfs_store *store, const struct cfs_profiles *profiles,
                               const struct cfs_base *base, const json_t *paths);

#endif
