/* Which packages the base has, and which each view fetched for itself. */
#ifndef CARRELFS_SUGGEST_CENSUS_H
#define CARRELFS_SUGGEST_CENSUS_H

#include "carrelfs/suggest.h"

#include <uthash.h>

struct cfs_tally {
    char *purl;
    bool in_base;
    uint64_t *sizes; /* one for each view that holds it */
    size_t views;
    uint64_t last_view;
    UT_hash_handle hh;
};

/* Valid when zeroed but for the first two. */
struct cfs_census {
    const struct cfs_store *store;
    const struct cfs_profiles *profiles;
    struct cfs_tally *tallies;
    uint64_t views;
};

int cfs_census_add_base(struct cfs_census *census);
/* After the base. What was counted before a failure stays. */
int cfs_census_add_view(struct cfs_census *census, const char *name);
struct cfs_tally *cfs_census_find(const struct cfs_census *census, const char *purl);
void cfs_census_clear(struct cfs_census *census);

#endif
