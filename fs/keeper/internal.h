/* What the parts of the keeper share. */
#ifndef CARRELFS_KEEPER_INTERNAL_H
#define CARRELFS_KEEPER_INTERNAL_H

#include "carrelfs/launch.h"
#include "keeper/shared/shared.h"

/* keeper.c: the keeper's whole life. Gives its exit status. */
int keeper_run(const struct cfs_launch *launch);

/* packs.c: opens the packs of the view's base, and leaves them open. */
void keeper_pin_packs(const struct cfs_store *store, const char *name, int folder_fd);

#endif
