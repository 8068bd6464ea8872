/* The table of every ecosystem's facts. */
#include "carrelfs/common/facts.h"

#include <string.h>

const struct cfs_ecosystem CFS_ECOSYSTEMS[] = {
#include "fs/common/versions/facts-rows.h"
    {0},
};

const struct cfs_ecosystem *cfs_ecosystem(const char *kind)
{
    const struct cfs_ecosystem *each = CFS_ECOSYSTEMS;
    while (each->kind && strcmp(each->kind, kind) != 0)
        each++;
    return each;
}
