/* What the files that fill an inventory share. */
#ifndef CARRELFS_PACKAGES_INVENTORY_H
#define CARRELFS_PACKAGES_INVENTORY_H

#include "carrelfs/ecosystem/inventory.h"

/* Visits each part that was named, whether or not the tree has it. `size` is the package's, and
 * `held` says whether it is among those that cfs_inventory_list() gives. */
typedef void inventory_claim_visitor(void *context, const char *purl, uint64_t size, bool held,
                                     const struct cfs_part *parts, size_t count);
void inventory_visit_claims(struct cfs_inventory *inventory, inventory_claim_visitor *visit,
                            void *context);

/* Adds the entries of `base` that differ from those of `since`, hidden ones too. Only those that
 * `since` lacks count as held. Gives 1, or 0 if damage kept some from being read. */
int inventory_add_changes(struct cfs_inventory *inventory, const struct cfs_store *store,
                          const struct cfs_base *since, const struct cfs_base *base);

#endif
