/* The public keys that a store trusts. Reading them touches no private key. */
#include "common/store/internal.h"

#include <fcntl.h>
#include <unistd.h>

int cfs_store_own_keys(const struct cfs_store *store, struct cfs_keyring *out)
{
    return cfs_keyring_load(out, store->fd, CFS_FILE_OWN_KEYS);
}

int cfs_store_trusted_keys(const struct cfs_store *store, struct cfs_keyring *out)
{
    if (faccessat(store->fd, CFS_FILE_TRUSTED_KEYS, F_OK, 0) < 0 && errno == ENOENT)
        return 0;
    return cfs_keyring_load(out, store->fd, CFS_FILE_TRUSTED_KEYS);
}

int cfs_store_keyring(const struct cfs_store *store, struct cfs_keyring *out)
{
    CFS_TRY(cfs_store_own_keys(store, out));
    return cfs_store_trusted_keys(store, out);
}
