/* What the files of the store layer share with each other and with the fuzzers. */
#ifndef CARRELFS_STORE_INTERNAL_H
#define CARRELFS_STORE_INTERNAL_H

#include "carrelfs/common/layout.h"
#include "carrelfs/common/paths.h"

#include <pthread.h>

#define CFS_OFFSET_MAX (UINT64_C(1) << 56) /* sizes and offsets; their sums cannot overflow */

/* Fills in `format`. -ENOENT if the folder has no store yet. */
int cfs_store_read_format(struct cfs_store *store);
int cfs_store_migrate(struct cfs_store *store);
/* Reads one of the store's files that hold one short line, less the line's end. */
int cfs_read_line(int dirfd, const char *file, struct cfs_buf *line);

int cfs_keys_create(const struct cfs_store *store);
/* Only those that `key trust` added. */
int cfs_store_trusted_keys(const struct cfs_store *store, struct cfs_keyring *out);

/* ---- Objects: content as it is stored ---- */

/* The digest of each chunk in up to CFS_MEASURE_STEP bytes. Gives how many there are. */
size_t cfs_chunk_digests(const uint8_t *data, size_t size, struct cfs_digest *out);
/* Reads `size` bytes from an aligned `offset` into aligned memory, which has room for `size`
 * rounded up. A file that is too short is -EIO. Sets no message. */
int cfs_read_aligned(int fd, void *data, size_t size, uint64_t offset);
/* The same, but after cfs_store_schedule_reads() it ends at the time that cfs_read_due() gives. */
int cfs_read_shared(int fd, void *data, size_t size, uint64_t offset);
/* What reads of about one size have cost. It starts as zeros. */
struct cfs_read_costs {
    _Atomic int64_t usual, seen;
};
/* How long a read that `took` so long is made to last: at least a quarter over the usual. */
int64_t cfs_read_due(struct cfs_read_costs *costs, size_t size, int64_t took);
/* Memory that is aligned, and goes back to the system when unmapped. NULL if there is none. */
void *cfs_map(size_t size);
void cfs_unmap(void *memory, size_t size);
/* Starts a thread that takes no signals, for reading ahead. Gives whether it could. */
bool cfs_start_worker(pthread_t *thread, void *(*work)(void *), void *argument);

/* Measures `source` while handing its bytes, and then its chunk list, to `sink`. */
typedef int cfs_object_sink(void *context, const void *data, size_t size);
int cfs_object_copy(const struct cfs_source *source, cfs_object_sink *sink, void *context,
                    struct cfs_content *out);
/* Copies checked content to the start of an empty file. */
int cfs_reader_export(struct cfs_reader *reader, const struct cfs_content *content, int fd);

/* ---- A view's refs/ ---- */

/* The text of a symlink that refers into a pack. Fills in `pack` and `offset`; -EIO if it is bad.
 */
int cfs_ref_parse(const char *text, struct cfs_content *content);
struct cfs_name cfs_ref_text(const struct cfs_content *content);

/* ---- Packs ---- */

#define CFS_PACK_MAGIC "CFSPACK1"
#define CFS_PACK_BUCKETS 256
#define CFS_PACK_ROW_SIZE (CFS_DIGEST_SIZE + 2 * sizeof(uint64_t))
#define CFS_PACK_FOOTER_SIZE (CFS_PACK_BUCKETS * sizeof(uint32_t) + sizeof CFS_PACK_MAGIC - 1)
#define CFS_PACK_OBJECTS_MAX 65536
#define CFS_REVISIONS_MAGIC "CFSREVS1"
#define CFS_REVISION_SIZE (2 * sizeof(uint64_t) + CFS_PACK_LOCATION_SIZE)

struct cfs_pack_index {
    uint32_t ends[CFS_PACK_BUCKETS]; /* how many digests have a first byte of at most this */
    uint64_t start;                  /* where the rows begin and the objects end */
};
/* `footer` is the last CFS_PACK_FOOTER_SIZE of `pack_size` bytes. Both give -EIO for bad bytes. */
int cfs_pack_footer_parse(const void *footer, uint64_t pack_size, struct cfs_pack_index *out);
int cfs_pack_row_parse(const struct cfs_pack_index *index, const void *row,
                       struct cfs_content *out);
/* Appends the revisions in `rows`, up to the first bad one. The pack's objects stop at `end`. */
void cfs_pack_revisions_parse(const void *rows, size_t size, uint64_t end, struct cfs_buf *out);
/* cfs_pack_find() over every pack that is not set aside. */
void cfs_packs_find(const struct cfs_store *store, struct cfs_content *items, size_t count);

/* ---- Directory objects ---- */

#define CFS_DIRECTORY_MAX (2 * CFS_GIB)

/* Checks all of an object against the entry that names it. -EIO, and no message, if it is bad. */
int cfs_directory_parse(const void *data, size_t size, const struct cfs_entry *self,
                        struct cfs_directory *out);
bool cfs_directory_find(const struct cfs_directory *dir, const char *name, uint32_t *index);
/* The entry whose subtree has `number`, which must lie under the directory. */
uint32_t cfs_directory_holder(const struct cfs_directory *dir, uint64_t number);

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

struct cfs_name cfs_revoked_ranges_name(const struct cfs_digest *base, enum cfs_hide_reason reason);
/* These add to `out`, and give -EBADMSG for bad bytes. */
int cfs_revoked_parse_digests(const void *data, size_t size, struct cfs_revoked *out);
int cfs_revoked_parse_ranges(const void *data, size_t size, struct cfs_revoked *out);

#endif
