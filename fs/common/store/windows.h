/* The reader's half for small content: windows onto packs and blobs. Nothing is checked here. */
#ifndef CARRELFS_STORE_WINDOWS_H
#define CARRELFS_STORE_WINDOWS_H

#include "common/store/internal.h"

struct cfs_windows;

/* At most CFS_CHUNK bytes of a stored file, which is named by a pack's id or a blob's digest. */
struct cfs_span {
    const struct cfs_digest *file;
    uint64_t offset, size;
};

/* NULL if there is no memory. */
struct cfs_windows *cfs_windows_new(void);
void cfs_windows_free(struct cfs_windows *windows);

/* The bytes that these give stay valid until the next call of one of them. None sets a message. */

/* NULL if the span is in no window. */
const uint8_t *cfs_windows_find(struct cfs_windows *windows, const struct cfs_span *span);
int cfs_windows_read_blob(struct cfs_windows *windows, const struct cfs_span *span, int fd,
                          const uint8_t **out);
/* This may read ahead, and goes on using `fd` until cfs_windows_leave_pack(). */
int cfs_windows_read_pack(struct cfs_windows *windows, const struct cfs_span *span, int fd,
                          uint64_t pack_size, const uint8_t **out);

void cfs_windows_leave_pack(struct cfs_windows *windows, int fd);

#endif
