/* Bases: immutable, signed Merkle trees of directory objects, kept in packs.
 *
 * A pack is named by its SHA-256 and never changes. A base's id is the SHA-256 of its manifest's
 * payload. Where a function takes an id, the zero digest is "no base": an empty tree. */
#ifndef CARRELFS_COMMON_BASE_H
#define CARRELFS_COMMON_BASE_H

#include "carrelfs/common/store.h"
#include "carrelfs/common/table.h"

#define CFS_NAME_MAX 255
#define CFS_TARGET_MAX 4095
#define CFS_DEPTH_MAX 256
#define CFS_BASE_ENTRIES_MAX ((UINT64_C(1) << 31) - 2)

/* One name in a base. Entries are numbered in pre-order, names sorted as bytes, from 0 for the
 * root. So a subtree is the range [number, number + span), and a number finds its entry. */
struct cfs_entry {
    uint64_t number, parent, span;
    uint32_t index; /* among its parent's entries */
    const char *name;
    uint32_t mode;          /* S_IFREG, S_IFDIR or S_IFLNK, and permissions */
    enum cfs_origin origin; /* base or promoted; directories have one too */
    int64_t mtime;
    struct cfs_content content; /* a file's bytes, or a directory's object; nothing if size is 0 */

    uint32_t children, subdirs; /* a directory's */
    const char *target;         /* a symlink's */

    /* A file's provenance, whose principal is the operator. */
    int64_t time;
    const char *purl; /* or NULL */
    const struct cfs_signature *signature;
    const struct cfs_signer *signer;
};

/* What a file's signature is over. */
struct cfs_statement cfs_entry_statement(const struct cfs_entry *entry);

struct cfs_pack_info {
    struct cfs_digest id;
    uint64_t size;
};

struct cfs_base {
    struct cfs_digest id, parent;
    uint64_t sequence; /* above that of every base that the signing store had */
    int64_t time;
    uint64_t files, bytes; /* regular files, and the sum of their sizes */
    struct cfs_entry root;
    struct cfs_pack_info *packs; /* every pack that the tree reaches */
    size_t pack_count;
    struct cfs_pubkey signed_by;
    struct cfs_buf envelope; /* the signed manifest, as it is in bases/<id> */
};

/* Reads a manifest and checks its signature against the store's keyring; reads no pack. */
int cfs_base_open(const struct cfs_store *store, const struct cfs_digest *id,
                  struct cfs_base **out);
/* Checks the manifest against its id alone. A base whose key is no longer trusted may still be
 * mounted, so revocations must reach it. */
int cfs_base_open_to_hide(const struct cfs_store *store, const struct cfs_digest *id,
                          struct cfs_base **out);
/* cfs_base_open() for a manifest from anywhere. */
int cfs_base_parse(const void *envelope, size_t size, const struct cfs_keyring *ring,
                   struct cfs_base **out);
void cfs_base_free(struct cfs_base *base);
CFS_DEFINE_AUTO(cfs_base, cfs_base_free)
/* One of the base's packs, or NULL. */
const struct cfs_pack_info *cfs_base_pack(const struct cfs_base *base, const struct cfs_digest *id);

/* Every id in bases/, unchecked. The caller frees the array. */
int cfs_base_list(const struct cfs_store *store, struct cfs_digest **ids, size_t *count);
/* What a person typed: an id, a prefix that fits only one, a base name or "none". */
int cfs_base_resolve(const struct cfs_store *store, const char *text, struct cfs_digest *out);
/* The base that the handle's name points to. */
int cfs_base_current(const struct cfs_store *store, struct cfs_digest *out);
/* An id as reports give it: null for no base. */
json_t *cfs_base_json(const struct cfs_digest *id);
/* Whether fsck set a pack aside. Bases may still read its good objects; nothing new may use it. */
bool cfs_pack_is_set_aside(const struct cfs_store *store, const struct cfs_digest *id);

/* The rest of this group need CFS_LOCK_BUILD. */

/* Makes a base current, if its signature holds. */
int cfs_base_use(const struct cfs_store *store, const struct cfs_digest *id);
/* Moves a finished file on the store's filesystem into packs/, durably. The caller has checked
 * that `id` is its SHA-256. */
int cfs_pack_install(const struct cfs_store *store, int dirfd, const char *name,
                     const struct cfs_digest *id);
/* Writes a manifest into bases/, once all its packs are there. */
int cfs_base_install(const struct cfs_store *store, const struct cfs_base *base);
/* Removes a manifest that no name points to; its packs wait for gc. The caller also holds
 * CFS_LOCK_BASES and has checked that no view is on it. */
int cfs_base_remove(const struct cfs_store *store, const struct cfs_digest *id);

/* ---- Reading a tree ---- */

/* Reads and checks directory objects on demand, and keeps them. It knows nothing of revocation.
 * The pointers in an entry stay valid until cfs_tree_trim(). One thread at a time may use it. */
struct cfs_tree;
/* Borrows both arguments, and reads nothing yet. */
struct cfs_tree *cfs_tree_new(const struct cfs_base *base, struct cfs_reader *reader);
void cfs_tree_free(struct cfs_tree *tree);
CFS_DEFINE_AUTO(cfs_tree, cfs_tree_free)

/* These give -ENOENT, with no message, for an entry that is not there, and -EIO for damage. */
int cfs_tree_get(struct cfs_tree *tree, uint64_t number, struct cfs_entry *out);
int cfs_tree_lookup(struct cfs_tree *tree, uint64_t dir, const char *name, struct cfs_entry *out);
int cfs_tree_child(struct cfs_tree *tree, uint64_t dir, uint32_t index, struct cfs_entry *out);
int cfs_tree_resolve(struct cfs_tree *tree, const char *path, struct cfs_entry *out);
/* Appends an entry's path, which has no leading slash and is empty for the root. */
int cfs_tree_path(struct cfs_tree *tree, uint64_t number, struct cfs_buf *out);
/* Forgets the least recently used directory objects until at most `bytes` are kept. It costs
 * nothing when that is so already. Unless `bytes` is 0, one object that would take most of them is
 * kept besides, so that a huge directory is not read again for each request. */
void cfs_tree_trim(struct cfs_tree *tree, size_t bytes);

/* Visits every entry but the root, in number order, in bounded memory. Paths have no leading
 * slash. The visitor gives 0, CFS_WALK_SKIP to stay out of a directory, or an error to stop. */
#define CFS_WALK_SKIP 1
typedef int cfs_entry_visitor(void *context, const char *path, const struct cfs_entry *entry);
int cfs_base_walk(const struct cfs_store *store, const struct cfs_base *base,
                  cfs_entry_visitor *visit, void *context);

/* Reports each entry that differs, times aside; `before` or `after` is NULL where a side lacks it.
 */
typedef int cfs_diff_visitor(void *context, const char *path, const struct cfs_entry *before,
                             const struct cfs_entry *after);
int cfs_base_diff(const struct cfs_store *store, const struct cfs_base *from,
                  const struct cfs_base *to, cfs_diff_visitor *visit, void *context);

/* ---- Making a base ---- */

struct cfs_addition {
    const char *path; /* relative; missing parents are made, 0755, with this origin and mtime */
    uint32_t mode;
    enum cfs_origin origin;
    int64_t mtime;                     /* also the provenance's time */
    const char *target;                /* a symlink's */
    const char *purl;                  /* a file's, or NULL */
    struct cfs_source source;          /* a file's; read before cfs_builder_add() returns */
    const struct cfs_digest *expected; /* if not NULL, other bytes are -EBADMSG */
};

/* Makes the next base: the current one, less its revoked entries, plus additions. It holds
 * CFS_LOCK_BUILD from new to free, and nothing shows before the commit. */
struct cfs_builder;
int cfs_builder_new(const struct cfs_store *store, struct cfs_builder **out);
/* The base that is being added to. */
const struct cfs_base *cfs_builder_parent(const struct cfs_builder *builder);
const struct cfs_store *cfs_builder_store(const struct cfs_builder *builder);
/* Adds or replaces an entry; a directory over a directory merges. Content goes into packs in the
 * order given, so add in tree order; content that a sound pack has is not stored again. A file
 * that the parent has with the same bytes and mode keeps its provenance. Revoked content is
 * -EKEYREVOKED, after which the builder may still be used. */
int cfs_builder_add(struct cfs_builder *builder, const struct cfs_addition *addition);
/* Call this before adding, and each new file whose package the additions tell gets that purl. A
 * package that is revoked by purl is left out, with a line in `left_out`; if that is NULL, it is
 * -EKEYREVOKED. Both happen at cfs_builder_end_packages(), which the commit calls if need be. */
struct cfs_profiles;
void cfs_builder_name_packages(struct cfs_builder *builder, const struct cfs_profiles *profiles,
                               struct cfs_strings *left_out);
int cfs_builder_end_packages(struct cfs_builder *builder);
/* Takes a file or a subtree out. A missing one is no error. */
int cfs_builder_remove(struct cfs_builder *builder, const char *path);
/* The same, and also the folders above it that this leaves empty. */
int cfs_builder_remove_upwards(struct cfs_builder *builder, const char *path);
/* Stores again all that is left of the parent in some of its packs, so that the new base needs none
 * of them. `packs` is a set of their ids. Call it last before the commit. */
int cfs_builder_vacate(struct cfs_builder *builder, const struct cfs_table *packs);
/* Signs the base, makes it durable, and makes it current. */
int cfs_builder_commit(struct cfs_builder *builder, struct cfs_digest *id);
void cfs_builder_free(struct cfs_builder *builder);
CFS_DEFINE_AUTO(cfs_builder, cfs_builder_free)

struct cfs_import {
    const char *dir;
    const char *at; /* where in the base its tree goes; NULL for the root */
    const struct cfs_progress *progress;
    uint64_t files, bytes; /* out: the regular files that were read */
};
/* Adds a folder's tree, with its modes (less setuid and setgid) and mtimes. Symlinks are kept and
 * not followed. It refuses a carrelfs mount, the store, and any other kind of file. */
int cfs_builder_import(struct cfs_builder *builder, struct cfs_import *import);

/* ---- What is revoked ----
 * Bases never change, so revocation is a filter over them, kept in revoked/ in two parts: digests,
 * which hold for every base and bar the content from new ones, and for each base, the entries that
 * make up the packages concerned. */

struct cfs_revoked_digest {
    struct cfs_digest digest;
    /* 0 for every file with these bytes. Else only those that one promotion published, which is
     * known by the time in their provenance. */
    int64_t promoted_at;
};
/* Sorts them, and drops repeats. Gives how many are left. */
size_t cfs_revoked_digests_sort(struct cfs_revoked_digest *digests, size_t count);
/* Whether sorted digests take in a file that has this provenance. */
bool cfs_revoked_digests_cover(const struct cfs_revoked_digest *digests, size_t count,
                               const struct cfs_digest *digest, enum cfs_origin origin,
                               int64_t time);

struct cfs_range {
    uint64_t first, count;
};
/* Sorts ranges, and joins those that overlap or touch. Gives how many are left. */
size_t cfs_ranges_join(struct cfs_range *ranges, size_t count);

/* Each base has one list for each reason, so that undoing one leaves the other. */
enum cfs_hide_reason {
    CFS_HIDE_REVOKED,
    CFS_HIDE_DAMAGED,
    /* Takes in the promoted folders that lead to nothing else. A view that has put files of its
     * own in one keeps it. */
    CFS_HIDE_EMPTIED,
};

struct cfs_revoked {
    struct cfs_revoked_digest *digests; /* sorted */
    size_t digest_count;
    struct cfs_range *ranges; /* of every reason, sorted and disjoint */
    size_t range_count;
    struct cfs_revoked *strict; /* the ranges without CFS_HIDE_EMPTIED; set by cfs_revoked_load() */
};
/* Opens files only under revoked/, for reading. */
int cfs_revoked_load(const struct cfs_store *store, const struct cfs_digest *base,
                     struct cfs_revoked **out);
/* One reason's ranges alone, and no digests. */
int cfs_revoked_load_ranges(const struct cfs_store *store, const struct cfs_digest *base,
                            enum cfs_hide_reason reason, struct cfs_revoked **out);
bool cfs_revoked_number(const struct cfs_revoked *revoked, uint64_t number);
bool cfs_revoked_content(const struct cfs_revoked *revoked, const struct cfs_digest *digest,
                         enum cfs_origin origin, int64_t time);
bool cfs_revoked_entry(const struct cfs_revoked *revoked, const struct cfs_entry *entry);
/* Whether the ranges hide every entry. The root's own object may then be unreadable. */
bool cfs_revoked_all(const struct cfs_revoked *revoked, const struct cfs_base *base);
void cfs_revoked_free(struct cfs_revoked *revoked);
CFS_DEFINE_AUTO(cfs_revoked, cfs_revoked_free)

/* Replace a list, given in any order, under CFS_LOCK_BUILD. A mounted view follows at its next
 * cfs_mount_reload_all_revocations(). */
int cfs_revoked_save_digests(const struct cfs_store *store,
                             const struct cfs_revoked_digest *digests, size_t count);
int cfs_revoked_save_ranges(const struct cfs_store *store, const struct cfs_digest *base,
                            enum cfs_hide_reason reason, const struct cfs_range *ranges,
                            size_t count);

#endif
