/* Which package each entry of a tree belongs to, in every tool's form and among registry copies.
 *
 * A `path` is relative to the root of a view or base, and it and a file's bytes may be hostile. */
#ifndef CARRELFS_ECOSYSTEM_INVENTORY_H
#define CARRELFS_ECOSYSTEM_INVENTORY_H

#include "carrelfs/common/revoked-purls.h"
#include "carrelfs/ecosystem/profile.h"

enum cfs_part_kind {                   /* stored in the index */
                     CFS_PART_PLAIN,   /* a file, a symlink or a whole folder */
                     CFS_PART_ARCHIVE, /* the package as its registry serves it */
                     /* A file in a store such as pnpm's, where all packages that have the same
                      * bytes use one file. It may go only when all of them do. */
                     CFS_PART_POOLED,
                     /* It names the package without holding its content, as a POM does. */
                     CFS_PART_DESCRIPTION,
};

/* Whether a tree that has such a part has the package, and whoever read one got the package. */
static inline bool cfs_part_is_proof(enum cfs_part_kind kind)
{
    return kind == CFS_PART_PLAIN || kind == CFS_PART_ARCHIVE;
}

struct cfs_part {
    const char *path;
    enum cfs_part_kind kind;
};

struct cfs_inventory_package {
    const char *purl;
    uint64_t size; /* of its largest archive, or 0 if the tree has none */
    struct cfs_part *parts;
    size_t part_count;
};

/* It borrows `profiles`. What it gives is valid until it is freed. */
struct cfs_inventory;
struct cfs_inventory *cfs_inventory_new(const struct cfs_profiles *profiles);
void cfs_inventory_free(struct cfs_inventory *inventory);
CFS_DEFINE_AUTO(cfs_inventory, cfs_inventory_free)

struct cfs_inventory_entry {
    const char *path;
    uint32_t mode;
    const char *target; /* a symlink's, else NULL */
    const char *purl;   /* as a file's provenance has it, or NULL */
    uint64_t size;      /* a file's */
    /* Reads exactly `size` bytes of the file. It is called only for the few that name packages, and
     * may be NULL if those need not be known. */
    int (*read)(void *context, uint64_t offset, size_t size, void *out);
    void *context;
    bool is_old; /* what it tells is noted, but it does not make the tree hold a package */
};
/* Give it every entry, in any order. Gives CFS_WALK_SKIP if nothing below need be added. */
int cfs_inventory_add(struct cfs_inventory *inventory, const struct cfs_inventory_entry *entry);
/* Whether one of npm's index files, which was added, has an entry for a download. */
bool cfs_inventory_names_content(struct cfs_inventory *inventory, const char *path);
/* The packages that views of a base see: what is revoked, or hidden as damaged, is left out. */
int cfs_inventory_of_base(const struct cfs_profiles *profiles, const struct cfs_store *store,
                          const struct cfs_base *base, struct cfs_inventory **out);

/* Only one profile's folder, hidden entries too, and quickly: enough for cfs_inventory_group(). */
int cfs_inventory_of_folder(const struct cfs_profiles *profiles, const struct cfs_store *store,
                            const struct cfs_base *base, const char *folder,
                            struct cfs_inventory **out);

/* One form of a package in one tool's folder: its archive, its tree, and what points to them. Some
 * tools trust an extracted tree, so these go as a whole or not at all. Then the tool fetches them
 * again. */
struct cfs_group {
    const char *purl;         /* or NULL */
    struct cfs_strings paths; /* files, symlinks and whole folders */
};
/* NULL if `path` stands alone. Nothing may be added after this. */
const struct cfs_group *cfs_inventory_group(struct cfs_inventory *inventory, const char *path);

/* The packages, sorted by purl. Nothing may be added after this or the next two calls. */
const struct cfs_inventory_package *cfs_inventory_list(struct cfs_inventory *inventory,
                                                       size_t *count);
/* The purl of the one package that holds `path`; NULL if none does, or several do. */
const char *cfs_inventory_purl(struct cfs_inventory *inventory, const char *path);
/* Appends the paths to take out of the tree so that the packages that `chosen` says yes to are gone
 * and the others stay whole. */
void cfs_inventory_paths(struct cfs_inventory *inventory,
                         bool (*chosen)(void *context, const char *purl), void *context,
                         struct cfs_strings *out);

/* Whether only its bytes can tell which package a file in that profile's folder is. If they do not,
 * it may be any, so it goes when any package of its type is revoked. The second appends such paths.
 */
bool cfs_inventory_is_archive(const struct cfs_profile *profile, const char *path);
void cfs_inventory_unnamed(const struct cfs_inventory *inventory, const struct cfs_purl_set *types,
                           struct cfs_strings *out);

#endif
