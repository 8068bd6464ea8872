/* Writes the packs of one new base, storing no content that a sound pack already has.
 *
 * A pack has no name until it is finished, so the `pack` of content that it gives may be a
 * stand-in, which cfs_packer_locate() replaces. */
#ifndef CARRELFS_STORE_PACKER_H
#define CARRELFS_STORE_PACKER_H

#include "common/store/internal.h"

struct cfs_packer;
/* Borrows both arguments. */
int cfs_packer_new(const struct cfs_store *store, struct cfs_reader *reader,
                   struct cfs_packer **out);
void cfs_packer_free(struct cfs_packer *packer);

/* Content is measured and written by `stage`. Then `keep` fills in where it is, taking `known`
 * (which may be NULL) or another sound copy in place of the new one; or `drop` takes it back. */
int cfs_packer_stage(struct cfs_packer *packer, const struct cfs_source *source,
                     struct cfs_content *out);
int cfs_packer_keep(struct cfs_packer *packer, struct cfs_content *content,
                    const struct cfs_content *known);
void cfs_packer_drop(struct cfs_packer *packer);
/* From now on, of the packs that the store has, only these are searched for a copy. The set is
 * borrowed. */
void cfs_packer_share_only(struct cfs_packer *packer, const struct cfs_table *packs);
/* Stores content again, out of a pack that is being left. */
int cfs_packer_move(struct cfs_packer *packer, struct cfs_content *content);

/* For a directory object: `prepare` fixes the pack that it will go into, and `locate` then gives
 * the real id of content's pack, or zero for that one. `earlier` is the object that it replaces,
 * or has the size 0. */
int cfs_packer_prepare(struct cfs_packer *packer);
void cfs_packer_locate(const struct cfs_packer *packer, struct cfs_content *content);
int cfs_packer_add_directory(struct cfs_packer *packer, const struct cfs_buf *object,
                             const struct cfs_content *earlier, struct cfs_content *out);

/* Finishes the last pack, and moves them all into packs/. */
int cfs_packer_install(struct cfs_packer *packer);

#endif
