/* One change to what is revoked, on its way to the views. */
#ifndef CARRELFS_CATALOG_REVOKE_CHANGE_H
#define CARRELFS_CATALOG_REVOKE_CHANGE_H

#include "carrelfs/catalog/package-index.h"
#include "catalog/revoke/rules.h"

struct cfs_change {
    const struct cfs_store *store;
    const struct cfs_profiles *profiles;
    json_t *rules;
    bool locked; /* then `lock` holds CFS_LOCK_BUILD */
    int lock;
    struct cfs_digest_set all;       /* what the rules revoke */
    struct cfs_digest_set added;     /* what this change revokes */
    struct cfs_strings selectors;    /* the packages that the rules and the OSV records revoke */
    struct cfs_strings purls;        /* those of them that the index knows */
    json_t *files;                   /* the files that have it, by digest, path and purl; or NULL */
    struct cfs_package_index *index; /* once it is needed */
    bool dry_run;                    /* only `files` is filled in */
    /* A base or a view that fails does not keep the others from following. */
    int rc;
    char *error;
};

/* ---- change.c ---- */

/* Takes the lock, and loads the rules. */
int cfs_change_begin(struct cfs_change *change);
/* Lets go of the lock and the index, which a report does not need. */
void cfs_change_end(struct cfs_change *change);
void cfs_change_clear(struct cfs_change *change);
#define auto_change __attribute__((cleanup(cfs_change_clear))) struct cfs_change

/* Saves the rules, derives the lists that views follow, and tells the views. It takes over the
 * reference to `details`. With no `action`, it only finishes an earlier change. */
int cfs_change_apply(struct cfs_change *change, const char *action, json_t *details);

/* Parts of that: filling in `all` and `selectors`; and the lists of one base. The last is for a
 * base that is still arriving. */
int cfs_change_read(struct cfs_change *change);
int cfs_change_derive(struct cfs_change *change, const struct cfs_digest *id);
int cfs_change_derive_arriving(struct cfs_change *change, const struct cfs_base *base);

/* ---- ranges.c ---- */

/* Saves the base's ranges: each package of `purls`; each file whose digest is revoked, with the
 * package that holds it; and each promoted folder that this leaves empty, as its name was an
 * agent's choice too. The index must know the base, unless nothing is revoked. */
int cfs_ranges_derive(const struct cfs_change *change, const struct cfs_base *base);
/* The quick part of that, which needs no index. It adds the files to the base's ranges, and with
 * `groups` what goes with each in its tool's folder, such as the index file that names it. */
int cfs_ranges_add_files(const struct cfs_store *store, const struct cfs_profiles *profiles,
                         const struct cfs_base *base, const struct cfs_digest_set *set,
                         bool groups);

/* ---- report.c ---- */

/* Ends the change, and gives what `revoke` tells the operator, but for "revoked". */
int cfs_change_report(struct cfs_change *change, const struct cfs_subject *subject, json_t **out);

#endif
