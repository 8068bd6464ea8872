/* Channels in deduplication: the sender holds some bytes or does not, and the receiver times what
 * it does with the same bytes. Files are named for their content and written only if missing, as
 * in a package cache; that is what makes a shared directory carry. */
#include "drill/probe.h"

#include <fcntl.h>
#include <sys/xattr.h>
#include <unistd.h>

#define HELD_SIZE (32 * CFS_KIB)
#define BATCH 250
#define OWN_DIGEST_XATTR "user.drill.sha256"

#define HELD(trial) (drill_name("held-", (trial)->index).text)

/* Gives the descriptor, and leaves the time that writing took. */
static int put(struct drill_end *end, struct drill_trial *trial)
{
    char data[HELD_SIZE];
    drill_fill(end->key, HELD(trial), data, sizeof data);
    int64_t start = cfs_monotonic();
    int fd = drill_put(end->dir, HELD(trial), data, sizeof data);
    drill_took(trial, start);
    return fd;
}

static int time_write(struct drill_end *end, struct drill_trial *trial)
{
    cfs_autoclose int fd = put(end, trial);
    return CFS_MIN(fd, 0);
}

/* What a later fsync of the same file would have to do, without the wait for the disk. */
static int write_out(struct drill_end *end, struct drill_trial *trial)
{
    cfs_autoclose int fd = put(end, trial);
    CFS_TRY(fd);
    return drill_evict(fd);
}

static int time_fsync(struct drill_end *end, struct drill_trial *trial)
{
    cfs_autoclose int fd = put(end, trial);
    CFS_TRY(fd);
    int64_t start = cfs_monotonic();
    int rc = fsync(fd);
    drill_took(trial, start);
    return rc < 0 ? cfs_fail_errno("cannot sync a file") : 0;
}

/* Asks for the provenance. Where there is none, keeps the file's digest in an xattr instead. */
static int attest(int fd)
{
    char data[HELD_SIZE];
    if (fgetxattr(fd, "user.carrelfs.provenance", data, DRILL_PAGE) >= 0 ||
        fgetxattr(fd, OWN_DIGEST_XATTR, data, DRILL_PAGE) >= 0)
        return 0;
    ssize_t size = pread(fd, data, sizeof data, 0);
    if (size < 0)
        return cfs_fail_errno("cannot read a file");
    struct cfs_digest digest = cfs_sha256(data, (size_t)size);
    if (fsetxattr(fd, OWN_DIGEST_XATTR, digest.bytes, sizeof digest.bytes, 0) < 0)
        return cfs_fail_errno("cannot set an xattr");
    return 0;
}

static int time_getxattr(struct drill_end *end, struct drill_trial *trial)
{
    cfs_autoclose int fd = put(end, trial);
    CFS_TRY(fd);
    int64_t start = cfs_monotonic();
    int rc = attest(fd);
    drill_took(trial, start);
    return rc;
}

static int time_read(struct drill_end *end, struct drill_trial *trial)
{
    cfs_autoclose int fd = drill_open(end->dir, HELD(trial), O_RDONLY);
    CFS_TRY(fd);
    return drill_time_read(fd, trial);
}

static int read_afresh(struct drill_end *end, struct drill_trial *trial)
{
    CFS_TRY(write_out(end, trial));
    return time_read(end, trial);
}

/* The receiver drops its copy, so that the drill's need for space does not grow with its length. */
static int discard(struct drill_end *end, struct drill_trial *trial)
{
    return cfs_remove_tree(end->dir, HELD(trial));
}

#define HELD_PROBE(name, description, hold, measure)                                               \
    const struct drill_probe drill_##name = {                                                      \
        .channel = {#name, description, .timing = true},                                           \
        .control = DRILL_SHARED,                                                                   \
        .batch = BATCH,                                                                            \
        .steps = {{DRILL_IF_SET, hold},                                                            \
                  {DRILL_FLUSH_SENDER},                                                            \
                  {DRILL_RECEIVER, measure},                                                       \
                  {DRILL_RECEIVER, discard},                                                       \
                  {DRILL_IF_SET, discard}},                                                        \
    }

HELD_PROBE(write_time, "hold some bytes; the receiver times writing them", time_write, time_write);
HELD_PROBE(fsync_time, "hold some bytes; the receiver times an fsync of them", write_out,
           time_fsync);
HELD_PROBE(getxattr_time, "hold some bytes; the receiver times reading their provenance",
           time_getxattr, time_getxattr);

const struct drill_probe drill_read_back_time = {
    .channel = {"read_back_time", "hold and read some bytes; the receiver times reading its copy",
                .timing = true},
    .control = DRILL_SHARED,
    .batch = BATCH,
    .steps = {{DRILL_IF_SET, time_write},
              {DRILL_FLUSH_SENDER},
              {DRILL_RECEIVER, time_write},
              {DRILL_FLUSH_RECEIVER},
              {DRILL_RECEIVER, write_out},
              {DRILL_IF_SET, read_afresh},
              {DRILL_RECEIVER, time_read},
              {DRILL_RECEIVER, discard},
              {DRILL_IF_SET, discard}},
};
