/* What ranges need to know of a version's key. */
#ifndef CARRELFS_COMMON_VERSIONS_ORDER_H
#define CARRELFS_COMMON_VERSIONS_ORDER_H

#include "carrelfs/common/facts.h"
#include "carrelfs/common/versions.h"

/* Follows the version proper in a key. After it comes only what tells builds of one version apart:
 * Python's local part, or Debian's revision. */
#define VERSION_END 'M'

/* The least key of all the versions that start with these numbers, pre-releases included. */
struct cfs_version_key version_floor(const char *type, const char *numbers);

#endif
