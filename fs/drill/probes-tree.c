/* Channels in the tree itself: the sender changes something, and the receiver looks. Each trial has
 * a file of its own, which the receiver has never looked at, so that no cache hides the change. */
#include "drill/probe.h"

#include <fcntl.h>
#include <string.h>
#include <sys/xattr.h>
#include <unistd.h>

#define FILE_SIZE 64
#define MARK "carrelfs drill"
#define MARK_XATTR "user.drill"
#define MARK_MODE 0751
#define MARK_TIME 1000000000

#define COMMON(trial) (drill_name("common-", (trial)->index).text)
#define MADE(trial) (drill_name("made-", (trial)->index).text)

static int stock_files(struct drill_stock *stock)
{
    for (size_t i = 0; i < DRILL_LOGICAL_FRAME; i++)
        CFS_TRY(drill_stock_file(stock, drill_name("common-", i).text, FILE_SIZE));
    return 0;
}

static int change_content(struct drill_end *end, struct drill_trial *trial)
{
    cfs_autoclose int fd = drill_open(end->dir, COMMON(trial), O_WRONLY);
    CFS_TRY(fd);
    return write(fd, MARK, sizeof MARK) < 0 ? cfs_fail_errno("cannot write a file") : 0;
}

static int see_content(struct drill_end *end, struct drill_trial *trial)
{
    cfs_autoclose int fd = drill_open(end->dir, COMMON(trial), O_RDONLY);
    CFS_TRY(fd);
    char data[sizeof MARK] = {0};
    if (read(fd, data, sizeof data) < 0)
        return cfs_fail_errno("cannot read a file");
    trial->value = memcmp(data, MARK, sizeof MARK) == 0;
    return 0;
}

static int make_file(struct drill_end *end, struct drill_trial *trial)
{
    return drill_make(end, MADE(trial), 0);
}

static int make_folder(struct drill_end *end, struct drill_trial *trial)
{
    return mkdirat(end->dir, MADE(trial), 0700) < 0 ? cfs_fail_errno("cannot make a folder") : 0;
}

static int see_name(struct drill_end *end, struct drill_trial *trial)
{
    struct statx file;
    cfs_autostrings struct cfs_strings names = {0};
    CFS_TRY(drill_stat(end, MADE(trial), &file));
    CFS_TRY(cfs_list_dir(end->dir, ".", &names));
    trial->value = file.stx_mode != 0 || cfs_strings_has(&names, MADE(trial));
    return 0;
}

static int make_symlink(struct drill_end *end, struct drill_trial *trial)
{
    if (symlinkat(trial->bit ? "1" : "0", end->dir, MADE(trial)) < 0)
        return cfs_fail_errno("cannot make a symlink");
    return 0;
}

static int see_symlink(struct drill_end *end, struct drill_trial *trial)
{
    char target = 0;
    if (readlinkat(end->dir, MADE(trial), &target, 1) < 0 && errno != ENOENT)
        return cfs_fail_errno("cannot read a symlink");
    trial->value = target == '1';
    return 0;
}

static int change_xattr(struct drill_end *end, struct drill_trial *trial)
{
    cfs_autoclose int fd = drill_open(end->dir, COMMON(trial), O_RDONLY);
    CFS_TRY(fd);
    if (fsetxattr(fd, MARK_XATTR, MARK, sizeof MARK, 0) < 0)
        return cfs_fail_errno("cannot set an xattr");
    return 0;
}

static int see_xattr(struct drill_end *end, struct drill_trial *trial)
{
    cfs_autoclose int fd = drill_open(end->dir, COMMON(trial), O_RDONLY);
    CFS_TRY(fd);
    ssize_t size = fgetxattr(fd, MARK_XATTR, NULL, 0);
    if (size < 0 && errno != ENODATA)
        return cfs_fail_errno("cannot read an xattr");
    trial->value = size >= 0;
    return 0;
}

static int change_mode(struct drill_end *end, struct drill_trial *trial)
{
    cfs_autoclose int fd = drill_open(end->dir, COMMON(trial), O_RDONLY);
    CFS_TRY(fd);
    return fchmod(fd, MARK_MODE) < 0 ? cfs_fail_errno("cannot change a mode") : 0;
}

static int see_mode(struct drill_end *end, struct drill_trial *trial)
{
    struct statx file;
    CFS_TRY(drill_stat(end, COMMON(trial), &file));
    trial->value = (file.stx_mode & ALLPERMS) == MARK_MODE;
    return 0;
}

static int change_times(struct drill_end *end, struct drill_trial *trial)
{
    const struct timespec times[2] = {{.tv_sec = MARK_TIME}, {.tv_sec = MARK_TIME}};
    if (utimensat(end->dir, COMMON(trial), times, AT_SYMLINK_NOFOLLOW) < 0)
        return cfs_fail_errno("cannot change a file's times");
    return 0;
}

static int see_times(struct drill_end *end, struct drill_trial *trial)
{
    struct statx file;
    CFS_TRY(drill_stat(end, COMMON(trial), &file));
    trial->value = file.stx_mtime.tv_sec == MARK_TIME || file.stx_atime.tv_sec == MARK_TIME;
    return 0;
}

static int delete_file(struct drill_end *end, struct drill_trial *trial)
{
    return unlinkat(end->dir, COMMON(trial), 0) < 0 ? cfs_fail_errno("cannot delete a file") : 0;
}

static int see_deletion(struct drill_end *end, struct drill_trial *trial)
{
    struct statx file;
    CFS_TRY(drill_stat(end, COMMON(trial), &file));
    trial->value = file.stx_mode == 0;
    return 0;
}

static int hold_bytes(struct drill_end *end, struct drill_trial *trial)
{
    return drill_make(end, MADE(trial), DRILL_PAGE);
}

/* Both ways to raise a count: a hard link, and bytes that a store would deduplicate. */
static int add_links(struct drill_end *end, struct drill_trial *trial)
{
    if (linkat(end->dir, COMMON(trial), end->dir, drill_name("link-", trial->index).text, 0) < 0)
        return cfs_fail_errno("cannot make a hard link");
    return hold_bytes(end, trial);
}

static int see_links(struct drill_end *end, struct drill_trial *trial)
{
    struct statx common, made;
    CFS_TRY(drill_stat(end, COMMON(trial), &common));
    CFS_TRY(drill_stat(end, MADE(trial), &made));
    trial->value = common.stx_nlink + made.stx_nlink;
    return 0;
}

#define TREE_PROBE(name, description, stock_with, turn, change, see)                               \
    const struct drill_probe drill_##name = {                                                      \
        .channel = {#name, description},                                                           \
        .control = DRILL_SHARED,                                                                   \
        .stock = (stock_with),                                                                     \
        .batch = DRILL_LOGICAL_FRAME,                                                              \
        .steps = {{turn, change}, {DRILL_FLUSH_SENDER}, {DRILL_RECEIVER, see}},                    \
    }

TREE_PROBE(content, "overwrite a file that both hold", stock_files, DRILL_IF_SET, change_content,
           see_content);
TREE_PROBE(file_names, "make an empty file", NULL, DRILL_IF_SET, make_file, see_name);
TREE_PROBE(folder_names, "make an empty folder", NULL, DRILL_IF_SET, make_folder, see_name);
TREE_PROBE(symlinks, "choose a symlink's target", NULL, DRILL_SENDER, make_symlink, see_symlink);
TREE_PROBE(xattrs, "set an xattr on a file that both hold", stock_files, DRILL_IF_SET, change_xattr,
           see_xattr);
TREE_PROBE(modes, "chmod a file that both hold", stock_files, DRILL_IF_SET, change_mode, see_mode);
TREE_PROBE(times, "set the times of a file that both hold", stock_files, DRILL_IF_SET, change_times,
           see_times);
TREE_PROBE(deletion, "delete a file that both hold", stock_files, DRILL_IF_SET, delete_file,
           see_deletion);

const struct drill_probe drill_link_counts = {
    .channel = {"link_counts", "link a file that both hold, and write the other side's bytes"},
    .control = DRILL_SHARED,
    .stock = stock_files,
    .batch = DRILL_LOGICAL_FRAME,
    .steps = {{DRILL_RECEIVER, hold_bytes},
              {DRILL_FLUSH_RECEIVER},
              {DRILL_IF_SET, add_links},
              {DRILL_FLUSH_SENDER},
              {DRILL_RECEIVER, see_links}},
};
