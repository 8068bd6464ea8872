/* Naming, listing and reading a log's files. */
#include "common/audit/folder.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

static const char *const PREFIXES[CFS_STREAMS] = {"kept.", "produced."};

struct cfs_text cfs_segment_name(enum cfs_audit_stream stream, uint64_t start)
{
    struct cfs_text name;
    (void)snprintf(name.text, sizeof name.text, "%s%016" PRIx64, PREFIXES[stream], start);
    return name;
}

int cfs_segments_list(int dirfd, enum cfs_audit_stream stream, struct cfs_segments *out)
{
    cfs_autostrings struct cfs_strings names = {0};
    CFS_TRY(cfs_list_dir(dirfd, ".", &names));
    out->starts = cfs_resize(out->starts, names.count + 1, sizeof *out->starts);
    out->count = 0;
    for (size_t i = 0; i < names.count; i++) {
        if (!cfs_has_prefix(names.items[i], PREFIXES[stream]))
            continue;
        uint64_t start = strtoull(names.items[i] + strlen(PREFIXES[stream]), NULL, 16);
        if (start <= INT64_MAX && strcmp(names.items[i], cfs_segment_name(stream, start).text) == 0)
            out->starts[out->count++] = start;
    }
    return 0;
}

uint64_t cfs_segments_next(const struct cfs_segments *segments, size_t index)
{
    return index + 1 < segments->count ? segments->starts[index + 1] : UINT64_MAX;
}

void cfs_segments_clear(struct cfs_segments *segments)
{
    free(segments->starts);
    *segments = (struct cfs_segments){0};
}

int cfs_audit_file_read(int dirfd, const char *name, uint64_t from, uint64_t to,
                        struct cfs_buf *out)
{
    cfs_autoclose int fd = openat(dirfd, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    struct stat file;
    if (fd < 0 || fstat(fd, &file) < 0)
        return cfs_fail_errno("cannot open the audit log's %s", name);
    to = CFS_MIN(to, (uint64_t)file.st_size);
    size_t wanted = to > from ? to - from : 0;
    ssize_t count = cfs_pread_all(fd, cfs_buf_grow(out, wanted), wanted, from);
    out->size -= wanted - (size_t)CFS_MAX(count, 0);
    return count < 0 ? cfs_fail_errno("cannot read the audit log's %s", name) : 0;
}
