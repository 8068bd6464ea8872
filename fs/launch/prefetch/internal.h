/* What the parts of prefetch share. */
#ifndef CARRELFS_PREFETCH_INTERNAL_H
#define CARRELFS_PREFETCH_INTERNAL_H

#include "carrelfs/common/package-log.h"
#include "carrelfs/common/routes.h"
#include "carrelfs/gateway/downloader.h"
#include "carrelfs/launch/prefetch.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* ---- reader.c: asking carrelfs-lockfiles ---- */

/* The entries of every lockfile in the folder, as lockfiles.h describes them. Each also has
 * `lockfile`, the name of its file. */
json_t *prefetch_read_lockfiles(const struct cfs_prefetch_options *options);
int prefetch_go_zip_digest(int fd, struct cfs_digest *out);
void prefetch_note(const struct cfs_prefetch_options *options, const char *format, ...)
    CFS_PRINTF(2);

/* ---- addresses.c ---- */

/* The address of an entry that is not a crate, or NULL. The caller frees each of these. */
char *prefetch_entry_url(const struct cfs_upstreams *upstreams, const json_t *entry);
/* The address of the config.json that says where a crate is, or NULL. */
char *prefetch_crate_config_url(const struct cfs_upstreams *upstreams, const json_t *entry);
/* A crate's address, from the `dl` of that file. */
char *prefetch_crate_url(const char *dl, const json_t *entry);

/* ---- gather.c, fetch.c, digests.c and give.c ---- */

/* Only the digests that a lockfile or a tool's cache needs are filled in. */
struct measured {
    uint64_t size;
    struct cfs_digest sha256, h1;
    uint8_t sha512[SHA512_DIGEST_LENGTH], sha1[SHA_DIGEST_LENGTH];
};

/* One file that the view is to get. */
struct wanted {
    struct cfs_match match;
    const json_t *digests; /* one for each lockfile that names it: a string, or null for any */
    const json_t *entry;   /* the first that names it, or NULL */
    bool ready;            /* prefetch_open() opens it */
    bool replaces;         /* a copy that the view may have */
    const char *why;       /* it cannot be had; NULL while it is still to be tried */
    struct measured measured;
};

struct cfs_prefetch {
    const struct cfs_store *store;
    struct cfs_prefetch_options options;
    int64_t deadline;
    struct cfs_routes *routes;
    json_t *entries;
    json_t *digests; /* the `digests` of each item, by its copy's path */
    struct wanted *items;
    size_t count;

    /* These are made for the first download. */
    struct cfs_tmpdir *tmpdir;
    struct cfs_package_log *log;
    struct cfs_downloader *downloader;
    uint64_t bytes_max;
};

/* Makes each item `ready`, or says `why` not. */
int prefetch_download(struct cfs_prefetch *prefetch, struct wanted **items, size_t count,
                      bool fresh);
/* `mode` is O_RDONLY for a descriptor that the confined reader may be given. */
int prefetch_open(const struct cfs_prefetch *prefetch, const struct wanted *item, int mode);
int prefetch_measure(struct wanted *item, int fd);
/* Whether what was measured is what one of the lockfiles asks for. */
bool prefetch_digest_fits(const struct wanted *item);

#endif
