/* The packages that `revoke` has barred, for those who hand packages out. Only the operator writes
 * the list, which is the file revoked/purls. To open it and to ask about a package cost the same
 * however long it is. */
#ifndef CARRELFS_COMMON_REVOKED_PURLS_H
#define CARRELFS_COMMON_REVOKED_PURLS_H

#include "carrelfs/common/store.h"

/* Selectors (see purl.h), ready to be compared with. Valid when zeroed. */
struct cfs_purl_set {
    json_t *ranges;   /* a list for each package's key, and an empty one for each type */
    uint32_t buckets; /* if it is not 0, the set also has what the long list in `fd` has */
    int fd;
};
void cfs_purl_set_add(struct cfs_purl_set *set, const struct cfs_strings *selectors);
/* If the part of a list that it needs is damaged, the answer is yes. */
bool cfs_purl_set_covers(const struct cfs_purl_set *set, const char *purl);
bool cfs_purl_set_has_type(const struct cfs_purl_set *set, const char *type);
static inline bool cfs_purl_set_is_empty(const struct cfs_purl_set *set)
{
    return !set->ranges && !set->buckets;
}
void cfs_purl_set_clear(struct cfs_purl_set *set);
#define cfs_autopurls __attribute__((cleanup(cfs_purl_set_clear)))

/* Fills an empty set with the list as it is now. The second takes over a descriptor of the list. */
int cfs_revoked_purls_read(const struct cfs_store *store, struct cfs_purl_set *out);
int cfs_revoked_purls_read_fd(int fd, struct cfs_purl_set *out);

/* Follows the list as it changes. One thread at a time may use it. */
struct cfs_revoked_purls;
/* It reads nothing yet, and later only opens and reads that one file. */
int cfs_revoked_purls_open(const struct cfs_store *store, struct cfs_revoked_purls **out);
/* 1 if the package is revoked at this moment, else 0. It takes no lock. A list that cannot be read
 * is an error, and the package must then be refused. */
int cfs_revoked_purls_has(struct cfs_revoked_purls *list, const char *purl);
/* A new descriptor of the list, if some version of that package is revoked, or with a `name` that
 * is NULL of any package of the type. Otherwise it is negative. */
int cfs_revoked_purls_about(struct cfs_revoked_purls *list, const char *type, const char *name);
void cfs_revoked_purls_free(struct cfs_revoked_purls *list);
CFS_DEFINE_AUTO(cfs_revoked_purls, cfs_revoked_purls_free)

/* Replaces the list with these sorted selectors, under CFS_LOCK_BUILD. */
int cfs_revoked_purls_save(const struct cfs_store *store, const struct cfs_strings *selectors);
/* Appends all the selectors, and sorts them. */
int cfs_revoked_purls_load(const struct cfs_store *store, struct cfs_strings *selectors);

#endif
