/* The index of packages: which bases hold each, and who got it. It is derived from the bases, the
 * package logs and the audit logs. Only the operator's commands open it, and they take turns. */
#ifndef CARRELFS_PACKAGE_INDEX_H
#define CARRELFS_PACKAGE_INDEX_H

#include "carrelfs/package-log.h"
#include "carrelfs/profile.h"

/* Gives an object whose keys are purls, each with the time, in nanoseconds, at which a principal
 * that has got it was last at work under the base name. */
int cfs_packages_last_used(const struct cfs_store *store, const struct cfs_profiles *profiles,
                           const char *base_name, json_t **out);

#endif
