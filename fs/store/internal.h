/* What the files of the store layer share with each other, with upkeep and with the fuzzers.
 * docs/store-format.md describes the bytes. */
#ifndef CARRELFS_STORE_INTERNAL_H
#define CARRELFS_STORE_INTERNAL_H

#include "carrelfs/base.h"

/* What direct reads align to. Content over CFS_CHUNK starts on such a boundary. */
#define CFS_ALIGN UINT64_C(4096)
#define CFS_OFFSET_MAX (UINT64_C(1) << 56) /* sizes and offsets; their sums cannot overflow */
#define CFS_LOCK_KEYS "keys"               /* exclusive to change keys/; taken last */

static inline uint64_t cfs_align_down(uint64_t value)
{
    return value & ~(CFS_ALIGN - 1);
}

static inline uint64_t cfs_align_up(uint64_t value)
{
    return cfs_align_down(value + CFS_ALIGN - 1);
}

/* The bytes of the chunk list that follows content of this size. */
static inline uint64_t cfs_list_size(uint64_t size)
{
    return size > CFS_CHUNK ? (size + CFS_CHUNK - 1) / CFS_CHUNK * CFS_DIGEST_SIZE : 0;
}

/* The size of the content in a blob of this size. */
static inline uint64_t cfs_blob_size(uint64_t stored)
{
    uint64_t unit = CFS_CHUNK + CFS_DIGEST_SIZE;
    return stored > CFS_CHUNK ? stored - (stored + unit - 1) / unit * CFS_DIGEST_SIZE : stored;
}

/* ---- Names ---- */

#define CFS_PACK_LINK_PREFIX "pack-"
#define CFS_REFS_STAGED ".staged" /* a reference on its way to replacing another */

struct cfs_name {
    char text[96];
};
struct cfs_name cfs_name_of(const char *prefix, const struct cfs_digest *digest);
struct cfs_text cfs_blob_folder(const struct cfs_digest *digest);
struct cfs_name cfs_blob_name(const struct cfs_digest *digest); /* blobs/aa/<digest> */
/* True if `name` is `prefix` and a digest in lower-case hex. */
bool cfs_name_parse(const char *name, const char *prefix, struct cfs_digest *out);
/* The digests that name files in a folder, sorted. The caller frees the array. */
int cfs_list_digests(int dirfd, const char *folder, struct cfs_digest **out, size_t *count);
/* For qsort() and bsearch() over items that start with a digest. */
int cfs_compare_digests(const void *a, const void *b);
int cfs_sync_dir(int dirfd, const char *name);
/* flock(), through signals. */
int cfs_flock(int fd, int operation);
int cfs_keys_create(const struct cfs_store *store);
/* Removes private keys that a rotation retired or abandoned. Needs CFS_LOCK_KEYS. */
int cfs_keys_sweep(const struct cfs_store *store);

/* ---- Objects: content as it is stored ---- */

/* The digest of each chunk in up to CFS_MEASURE_STEP bytes. Gives how many there are. */
size_t cfs_chunk_digests(const uint8_t *data, size_t size, struct cfs_digest *out);
/* Opens for direct reads, unless the store has `cached_reads`. Follows no symlink. Gives a bare
 * negative errno. */
int cfs_object_open(const struct cfs_store *store, int dirfd, const char *name);
/* Reads `size` bytes from an aligned `offset` into aligned memory, which has room for `size`
 * rounded up. A file that is too short is -EIO. Sets no message. */
int cfs_read_aligned(int fd, void *data, size_t size, uint64_t offset);
/* Memory that is aligned, and goes back to the system when unmapped. NULL if there is none. */
void *cfs_map(size_t size);
void cfs_unmap(void *memory, size_t size);
/* Whether an error lies with the stored file, and not with this process's resources. */
bool cfs_is_damage(int rc);

/* Checks the object at `content->offset` against `digest` and `size`, its chunk list too, and fills
 * in `chunks`. -EIO if it is damaged. Sets no message. */
int cfs_object_check(int fd, struct cfs_content *content);
/* The same for a whole file that should hold `content->digest`; fills in `size` too. */
int cfs_blob_check(const struct cfs_store *store, int dirfd, const char *name,
                   struct cfs_content *content);

/* Checks that a whole file has the SHA-256 `id`. -EIO if not. Sets no message. */
int cfs_pack_check(const struct cfs_store *store, int dirfd, const char *name,
                   const struct cfs_digest *id);
/* cfs_object_check() for content in packs/. */
int cfs_packed_check(const struct cfs_store *store, struct cfs_content *content);

/* Measures `source` while handing its bytes, and then its chunk list, to `sink`. */
typedef int cfs_object_sink(void *context, const void *data, size_t size);
int cfs_object_copy(const struct cfs_source *source, cfs_object_sink *sink, void *context,
                    struct cfs_content *out);
/* Stores an object at `offset` of a file that has only zeros from there on. */
int cfs_object_write(const struct cfs_source *source, int fd, uint64_t offset,
                     struct cfs_content *out);
/* Writes past the end of a file, skipping whole blocks of zeros. Truncate to the full size last. */
int cfs_write_sparse(int fd, const void *data, size_t size, uint64_t offset);
/* Copies checked content to the start of an empty file. */
int cfs_reader_export(struct cfs_reader *reader, const struct cfs_content *content, int fd);
/* The same into a new, unnamed file. */
int cfs_content_export(const struct cfs_store *store, int refs_fd,
                       const struct cfs_content *content);
/* Reads all of it, and keeps nothing. */
int cfs_reader_check(struct cfs_reader *reader, const struct cfs_content *content);

/* ---- A view's refs/ ---- */

/* Keeps other changes to refs/ out until the descriptor is closed. No request waits on it. */
int cfs_refs_lock(int refs_fd);
/* The text of a symlink that refers into a pack. Fills in `pack` and `offset`; -EIO if it is bad.
 */
int cfs_ref_parse(const char *text, struct cfs_content *content);
/* The same for refs/<content->digest>. -EINVAL if that is not a symlink. Sets no message. */
int cfs_ref_read(int refs_fd, struct cfs_content *content);
/* The rest of this group need the lock. */
int cfs_refs_point(const struct cfs_store *store, int refs_fd, const struct cfs_content *content);
/* Makes `name` in refs/ a hard link to a file, in one step. Gives a bare negative errno. */
int cfs_refs_link(int from_fd, const char *from, int refs_fd, const char *name);
/* cfs_blobs_adopt(), even of content that the view already holds. */
void cfs_blobs_replace(const struct cfs_store *store, int refs_fd, struct cfs_offer *offers,
                       size_t count);
/* The same for one file's bytes. */
int cfs_blobs_replace_one(const struct cfs_store *store, int refs_fd,
                          const struct cfs_content *content, int fd);
/* Removes a blob from blobs/ if no view holds it. */
void cfs_blob_drop_unused(const struct cfs_store *store, const struct cfs_digest *digest);

/* ---- Packs ---- */

#define CFS_PACK_MAGIC "CFSPACK1"
#define CFS_PACK_BUCKETS 256
#define CFS_PACK_ROW_SIZE (CFS_DIGEST_SIZE + 2 * sizeof(uint64_t))
#define CFS_PACK_FOOTER_SIZE (CFS_PACK_BUCKETS * sizeof(uint32_t) + sizeof CFS_PACK_MAGIC - 1)
#define CFS_PACK_OBJECTS_MAX 65536

struct cfs_pack_index {
    uint32_t ends[CFS_PACK_BUCKETS]; /* how many digests have a first byte of at most this */
    uint64_t start;                  /* where the rows begin and the objects end */
};
/* `footer` is the last CFS_PACK_FOOTER_SIZE of `pack_size` bytes. Both give -EIO for bad bytes. */
int cfs_pack_footer_parse(const void *footer, uint64_t pack_size, struct cfs_pack_index *out);
int cfs_pack_row_parse(const struct cfs_pack_index *index, const void *row,
                       struct cfs_content *out);
/* Every object that a pack's index names, without `chunks`. The caller frees the array. */
int cfs_pack_objects(int dirfd, const char *prefix, const struct cfs_digest *id,
                     struct cfs_content **out, size_t *count);
/* Fills in `pack` and `offset` of each item whose `pack` is zero and that the index names. */
void cfs_pack_find(const struct cfs_store *store, const struct cfs_digest *id,
                   struct cfs_content *items, size_t count);
/* The same over every pack that is not set aside. */
void cfs_packs_find(const struct cfs_store *store, struct cfs_content *items, size_t count);
#define CFS_DAMAGED "damaged"
#define CFS_SET_ASIDE_PREFIX CFS_DAMAGED "/" CFS_PACK_LINK_PREFIX

/* ---- Directory objects ---- */

#define CFS_DIRECTORY_MAX (2 * CFS_GIB)

/* Points into an object's bytes. */
struct cfs_directory {
    uint64_t number;
    struct cfs_digest pack; /* the one that the object is in */
    uint32_t count, pack_count, signer_count;
    const uint8_t *packs, *signers, *table, *records;
    size_t records_size;
};
/* Checks all of an object against the entry that names it. -EIO, and no message, if it is bad. */
int cfs_directory_parse(const void *data, size_t size, const struct cfs_entry *self,
                        struct cfs_directory *out);
void cfs_directory_entry(const struct cfs_directory *dir, uint32_t index, struct cfs_entry *out);
bool cfs_directory_find(const struct cfs_directory *dir, const char *name, uint32_t *index);
/* The entry whose subtree has `number`, which must lie under the directory. */
uint32_t cfs_directory_holder(const struct cfs_directory *dir, uint64_t number);
/* Reads and parses the object of `self`. The caller frees `*data`. */
int cfs_directory_load(struct cfs_reader *reader, const struct cfs_entry *self,
                       struct cfs_directory *out, void **data);

/* Takes entries in order of name. A `content.pack` of zero is the pack that the object goes into.
 * Valid when zeroed. */
struct cfs_directory_writer {
    struct cfs_buf packs, signers, table, records;
    uint32_t count, subdirs;
    uint64_t below; /* entries under the directory, at any depth */
};
void cfs_directory_add(struct cfs_directory_writer *writer, const struct cfs_entry *entry);
/* Appends the object, fills in `span`, `children` and `subdirs`, and frees the writer's memory. */
int cfs_directory_end(struct cfs_directory_writer *writer, struct cfs_buf *out,
                      struct cfs_entry *self);

bool cfs_entry_name_valid(const char *name, size_t size);
bool cfs_purl_valid(const char *purl, size_t size);
/* Whether the size and the offset are ones that a pack can have. */
bool cfs_content_valid(const struct cfs_content *content);

/* ---- Manifests and revocations ---- */

struct cfs_entry cfs_empty_root(int64_t time);
/* A manifest's payload, unsigned. Fills in all but `signed_by` and `envelope`. */
int cfs_manifest_parse(const void *payload, size_t size, struct cfs_base *out);
/* Fills in `id`, `signed_by` and `envelope` from the other fields. */
void cfs_manifest_sign(struct cfs_base *base, const struct cfs_key *key);
/* The highest sequence number of any base that this store has had. */
int cfs_base_last_sequence(const struct cfs_store *store, uint64_t *out);

/* These add to `out`, and give -EBADMSG for bad bytes. */
int cfs_revoked_parse_digests(const void *data, size_t size, struct cfs_revoked *out);
int cfs_revoked_parse_ranges(const void *data, size_t size, struct cfs_revoked *out);

#endif
