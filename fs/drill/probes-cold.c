/* Channels in the caches under the store: the sender warms a part of it or leaves it cold, and the
 * receiver times its own first use of that part. A part gives one bit each time the store is cold.
 */
#include "drill/probe.h"

#include <fcntl.h>
#include <sodium.h>

#define PARTS 125
/* Parts lie this far apart, and are used in strides, so that read-ahead does not blur them. */
#define GAP (256 * CFS_KIB)
#define STRIDE (PARTS - 3)
#define TARGET_SIZE 4000

static struct cfs_text part_of(const struct drill_trial *trial)
{
    return drill_name("", trial->index * STRIDE % PARTS);
}

static int stock_symlink(struct drill_stock *stock, const char *path)
{
    unsigned char bytes[TARGET_SIZE / 2];
    char target[TARGET_SIZE + 1];
    drill_fill(stock->key, path, bytes, sizeof bytes);
    return stock->symlink(stock, path, sodium_bin2hex(target, sizeof target, bytes, sizeof bytes));
}

/* Only directories lie between directories, so the gaps are folders of long symlinks. */
static int stock_folders(struct drill_stock *stock)
{
    for (size_t i = 0; i < PARTS; i++) {
        struct cfs_text part = drill_name("", i);
        cfs_autofree char *entry = cfs_format("%s/entry", part.text);
        CFS_TRY(stock_symlink(stock, entry));
        for (size_t j = 0; j < GAP / TARGET_SIZE; j++) {
            cfs_autofree char *filler = cfs_format("%s-gap/%03zu", part.text, j);
            CFS_TRY(stock_symlink(stock, filler));
        }
    }
    return 0;
}

static int stock_files(struct drill_stock *stock)
{
    for (size_t i = 0; i < PARTS; i++) {
        struct cfs_text part = drill_name("", i);
        CFS_TRY(drill_stock_file(stock, part.text, DRILL_PAGE));
        for (size_t j = 0; j < GAP / CFS_CHUNK; j++) {
            cfs_autofree char *filler = cfs_format("%s-gap-%zu", part.text, j);
            CFS_TRY(drill_stock_file(stock, filler, CFS_CHUNK));
        }
    }
    return 0;
}

static int stock_packs(struct drill_stock *stock)
{
    for (size_t i = 0; i < PARTS; i++) {
        CFS_TRY(drill_stock_file(stock, drill_name("", i).text, DRILL_PAGE));
        CFS_TRY(stock->end_pack(stock));
    }
    return 0;
}

/* Takes the walk to a part out of the time that is measured. */
static int approach(struct drill_end *end, struct drill_trial *trial)
{
    struct statx part;
    return drill_stat(end, part_of(trial).text, &part);
}

static int look_inside(struct drill_end *end, struct drill_trial *trial)
{
    cfs_autofree char *path = cfs_format("%s/entry", part_of(trial).text);
    struct stat entry;
    int64_t start = cfs_monotonic();
    int rc = fstatat(end->dir, path, &entry, AT_SYMLINK_NOFOLLOW);
    drill_took(trial, start);
    return rc < 0 ? cfs_fail_errno("cannot look up %s", path) : 0;
}

static int read_part(struct drill_end *end, struct drill_trial *trial)
{
    cfs_autoclose int fd = drill_open(end->dir, part_of(trial).text, O_RDONLY);
    CFS_TRY(fd);
    return drill_time_read(fd, trial);
}

#define COLD_PROBE(name, description, stock_with, use, inodes)                                     \
    const struct drill_probe drill_##name = {                                                      \
        .channel = {#name, description, .timing = true},                                           \
        .control = DRILL_CACHED_VIEWS,                                                             \
        .cold = true,                                                                              \
        .cold_inodes = (inodes),                                                                   \
        .stock = (stock_with),                                                                     \
        .batch = PARTS,                                                                            \
        .steps = {{DRILL_CHILL},                                                                   \
                  {DRILL_IF_SET, use},                                                             \
                  {DRILL_RECEIVER, approach},                                                      \
                  {DRILL_RECEIVER, use}},                                                          \
    }

COLD_PROBE(first_lookup, "look into a cold base folder; the receiver times its first lookup",
           stock_folders, look_inside, false);
COLD_PROBE(first_read, "read a cold base file; the receiver times its first read", stock_files,
           read_part, false);
COLD_PROBE(first_open, "read from a cold pack; the receiver times its first read from that pack",
           stock_packs, read_part, true);

static int write_part(struct drill_end *end, struct drill_trial *trial)
{
    return drill_make(end, part_of(trial).text, DRILL_PAGE);
}

/* Files that both sides wrote become one blob, whose inode either of them can warm. */
const struct drill_probe drill_first_read_own = {
    .channel = {"first_read_own",
                "read a cold file that both wrote; the receiver times its own copy",
                .timing = true},
    .control = DRILL_CACHED_VIEWS,
    .cold = true,
    .cold_inodes = true,
    .batch = PARTS,
    .steps = {{DRILL_SENDER, write_part},
              {DRILL_FLUSH_SENDER},
              {DRILL_RECEIVER, write_part},
              {DRILL_CHILL},
              {DRILL_IF_SET, read_part},
              {DRILL_RECEIVER, approach},
              {DRILL_RECEIVER, read_part}},
};
