/* The files in audit/<principal>/. */
#ifndef CARRELFS_AUDIT_FOLDER_H
#define CARRELFS_AUDIT_FOLDER_H

#include "common/audit/format.h"

#define CFS_AUDIT_HEAD "head"
/* The next head. It is made, empty, before a log's first record, so a log that has records and
 * neither file has lost its head. */
#define CFS_AUDIT_NEXT_HEAD "head.new"

/* The offsets at which one stream's segments start, in order. Valid when zeroed. */
struct cfs_segments {
    uint64_t *starts;
    size_t count;
};
int cfs_segments_list(int dirfd, enum cfs_audit_stream stream, struct cfs_segments *out);
/* Where the segment after the one at `index` starts; UINT64_MAX after the last. */
uint64_t cfs_segments_next(const struct cfs_segments *segments, size_t index);
void cfs_segments_clear(struct cfs_segments *segments);
#define cfs_autosegments __attribute__((cleanup(cfs_segments_clear)))

struct cfs_text cfs_segment_name(enum cfs_audit_stream stream, uint64_t start);
/* Appends what a file has from offset `from`, up to offset `to`. */
int cfs_audit_file_read(int dirfd, const char *name, uint64_t from, uint64_t to,
                        struct cfs_buf *out);

#endif
