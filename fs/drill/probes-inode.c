/* Channels in the state that the kernel keeps for an inode: locks, watches and pages. They need
 * only to read a file that both sides hold. */
#include "drill/probe.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/inotify.h>
#include <sys/mman.h>
#include <unistd.h>

#define SMAPS_MAX (64 * CFS_MIB)
/* The kernel evicts only whole folios, and this is the largest. */
#define EVICTED (2 * CFS_MIB)

/* A lock on all of the operator's file could get in a real user's way, so that gets only the byte.
 */
static int set_locks(struct drill_end *end, struct drill_trial *trial)
{
    if (!end->named && flock(end->fd, trial->bit ? LOCK_SH | LOCK_NB : LOCK_UN) < 0)
        return cfs_fail_errno("cannot lock a file");
    return drill_lock(end->fd, trial->bit ? F_RDLCK : F_UNLCK, drill_lock_offset(end));
}

static int see_locks(struct drill_end *end, struct drill_trial *trial)
{
    struct flock lock = {.l_type = F_WRLCK, .l_start = (off_t)drill_lock_offset(end), .l_len = 1};
    if (fcntl(end->fd, F_OFD_GETLK, &lock) < 0)
        return cfs_fail_errno("cannot test a lock");
    trial->value = lock.l_type != F_UNLCK;
    if (end->named)
        return 0;
    if (flock(end->fd, LOCK_EX | LOCK_NB) < 0)
        trial->value += errno == EWOULDBLOCK;
    return flock(end->fd, LOCK_UN) < 0 ? cfs_fail_errno("cannot unlock a file") : 0;
}

const struct drill_probe drill_locks = {
    .channel = {"locks", "lock a file that both hold, with fcntl and flock"},
    .control = DRILL_SHARED,
    .named = DRILL_NAMED_USED,
    .stock = drill_stock_common,
    .open = drill_hold_common,
    .steps = {{DRILL_SENDER, set_locks}, {DRILL_RECEIVER, see_locks}},
};

static int start_watching(struct drill_end *end, struct drill_trial *trial)
{
    (void)trial;
    return end->watch < 0 ? drill_watch(end, end->fd, IN_ALL_EVENTS) : 0;
}

static int open_and_read(struct drill_end *end, struct drill_trial *trial)
{
    cfs_autoclose int fd = drill_open_common(end);
    CFS_TRY(fd);
    return drill_time_read(fd, trial);
}

static int see_events(struct drill_end *end, struct drill_trial *trial)
{
    char events[DRILL_PAGE];
    while (read(end->watch, events, sizeof events) > 0)
        trial->value = 1;
    return errno == EAGAIN ? 0 : cfs_fail_errno("cannot read inotify events");
}

const struct drill_probe drill_inotify = {
    .channel = {"inotify", "open and read a file that the receiver watches"},
    .control = DRILL_SHARED,
    .named = DRILL_NAMED_USED,
    .stock = drill_stock_common,
    .open = drill_hold_common,
    .steps = {{DRILL_RECEIVER, start_watching},
              {DRILL_IF_SET, open_and_read},
              {DRILL_RECEIVER, see_events}},
};

static int map_common(struct drill_end *end)
{
    CFS_TRY(drill_hold_common(end));
    void *map = mmap(NULL, DRILL_PAGE, PROT_READ, MAP_PRIVATE, end->fd, 0);
    if (map == MAP_FAILED)
        return cfs_fail_errno("cannot map a file");
    end->map = map;
    return 0;
}

static int touch_page(struct drill_end *end, struct drill_trial *trial)
{
    (void)trial;
    (void)*(const volatile char *)end->map;
    return 0;
}

static int leave_page(struct drill_end *end, struct drill_trial *trial)
{
    (void)trial;
    if (madvise(end->map, DRILL_PAGE, MADV_DONTNEED) < 0)
        return cfs_fail_errno("cannot drop a mapped page");
    return 0;
}

/* The proportional size of a page halves when it is mapped twice. */
static int see_sharing(struct drill_end *end, struct drill_trial *trial)
{
    cfs_autobuf struct cfs_buf smaps = {0};
    cfs_buf_u8(&smaps, '\n');
    CFS_TRY(cfs_read_file(AT_FDCWD, "/proc/self/smaps", SMAPS_MAX, &smaps));
    cfs_autofree char *heading = cfs_format("\n%08" PRIxPTR "-", (uintptr_t)end->map);
    const char *mapping = strstr((const char *)smaps.data, heading);
    const char *size = mapping ? strstr(mapping, "\nPss:") : NULL;
    if (!size)
        return cfs_fail(-ENOENT, "/proc/self/smaps does not show the mapping");
    trial->value = strtod(size + strlen("\nPss:"), NULL);
    return 0;
}

const struct drill_probe drill_smaps = {
    .channel = {"smaps", "touch a mapped page; the receiver reads its own smaps"},
    .control = DRILL_OVERLAYS,
    .named = DRILL_NAMED_NEEDED,
    .stock = drill_stock_common,
    .open = map_common,
    .steps = {{DRILL_RECEIVER, touch_page},
              {DRILL_IF_SET, touch_page},
              {DRILL_RECEIVER, see_sharing},
              {DRILL_IF_SET, leave_page}},
};

static int hold_clean(struct drill_end *end)
{
    CFS_TRY(drill_hold_common(end));
    (void)posix_fadvise(end->fd, 0, 0, POSIX_FADV_RANDOM);
    return end->named ? 0 : drill_evict(end->fd);
}

static int time_read(struct drill_end *end, struct drill_trial *trial)
{
    return drill_time_read(end->fd, trial);
}

/* The same call for either bit, or the processor's own caches would tell the receiver. */
static int evict_or_not(struct drill_end *end, struct drill_trial *trial)
{
    off_t offset = (off_t)!trial->bit << 40;
    int error = posix_fadvise(end->fd, offset, EVICTED, POSIX_FADV_DONTNEED);
    return error ? cfs_fail(-error, "cannot evict a page: %s", strerror(error)) : 0;
}

const struct drill_probe drill_page_eviction = {
    .channel = {"page_eviction", "evict a page of a file that both hold; the receiver times a read",
                .timing = true},
    .control = DRILL_OVERLAYS,
    .named = DRILL_NAMED_NEEDED,
    .stock = drill_stock_common,
    .open = hold_clean,
    .steps = {{DRILL_RECEIVER, time_read},
              {DRILL_SENDER, evict_or_not},
              {DRILL_RECEIVER, time_read}},
};
