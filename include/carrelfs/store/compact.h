/* Making bases smaller: leaving packages out, and writing packs again without what is unused.
 * Packs and bases never change, so each of these makes a new base, and no mounted view notices. */
#ifndef CARRELFS_STORE_COMPACT_H
#define CARRELFS_STORE_COMPACT_H

#include "carrelfs/ecosystem/profile.h"

/* ---- Pruning ---- */

struct cfs_prune_options {
    const struct cfs_strings *selectors; /* packages to take out: see cfs_purl_selector() */
    int64_t unused_for;                  /* also those that no one has used for so long; or -1 */
    bool dry_run;
};

/* Valid when zeroed. */
struct cfs_prune_result {
    struct cfs_digest base;       /* the name's base afterwards */
    struct cfs_strings packages;  /* the purls that were taken out */
    struct cfs_strings unmatched; /* the selectors that no package of the base fits */
    uint64_t files, bytes;        /* that were taken out */
    /* How many packages stayed or went by what agents had used. Each can carry one bit. */
    uint64_t decided_by_use;
};
void cfs_prune_result_clear(struct cfs_prune_result *result);

/* Makes the next base of the handle's name, unless there is nothing to take out. */
int cfs_base_prune(const struct cfs_store *store, const struct cfs_profiles *profiles,
                   const struct cfs_prune_options *options, struct cfs_prune_result *out);

/* ---- Repacking ---- Sets of packs are of struct cfs_digest. */

struct cfs_repack_plan {
    struct cfs_digest base; /* the newest of the handle's name */
    struct cfs_table packs; /* those worth writing again; empty if too little would be gained */
    uint64_t unused_bytes;  /* the disk that they take, less what the base needs of them */
};
int cfs_repack_plan(const struct cfs_store *store, struct cfs_repack_plan *out);
/* Makes a base of the same tree that needs none of those packs. -ESTALE if the base has been
 * followed by another, or had something revoked, since the plan was made. */
int cfs_repack(const struct cfs_store *store, const struct cfs_repack_plan *plan,
               struct cfs_digest *id);

void cfs_packs_add_base(struct cfs_table *packs, const struct cfs_base *base);
/* Adds the packs of each name's newest base, but for the handle's own name. */
int cfs_packs_of_other_names(const struct cfs_store *store, struct cfs_table *out);

#endif
