/* Channels in what a filesystem hands out and counts: inode numbers, free space and quota. */
#include "drill/probe.h"

#include <fcntl.h>
#include <sys/statvfs.h>
#include <unistd.h>

#define INODES_TAKEN 16
#define SPACE_TAKEN (128 * CFS_KIB)
#define QUOTA (2 * SPACE_TAKEN)

static int new_inode(struct drill_end *end, const char *name, uint64_t *number)
{
    struct statx file;
    CFS_TRY(drill_make(end, name, 0));
    CFS_TRY(drill_stat(end, name, &file));
    *number = file.stx_ino;
    return 0;
}

static int mark_inode(struct drill_end *end, struct drill_trial *trial)
{
    return new_inode(end, drill_name("before-", trial->index).text, &end->mark);
}

static int take_inodes(struct drill_end *end, struct drill_trial *trial)
{
    for (size_t i = 0; i < INODES_TAKEN; i++)
        CFS_TRY(drill_make(end, drill_name("taken-", trial->index * INODES_TAKEN + i).text, 0));
    return 0;
}

static int see_inode_gap(struct drill_end *end, struct drill_trial *trial)
{
    uint64_t number = 0;
    CFS_TRY(new_inode(end, drill_name("after-", trial->index).text, &number));
    trial->value = (double)(CFS_MAX(number, end->mark) - CFS_MIN(number, end->mark));
    return 0;
}

const struct drill_probe drill_inode_numbers = {
    .channel = {"inode_numbers", "make files; the receiver sees a gap in its own inode numbers"},
    /* A disk's numbers are noisy: other programs take them, and freed ones are used again. */
    .control = DRILL_ONE_VIEW,
    .steps = {{DRILL_RECEIVER, mark_inode},
              {DRILL_IF_SET, take_inodes},
              {DRILL_RECEIVER, see_inode_gap}},
};

static int free_space(const struct drill_end *end, uint64_t *out)
{
    struct statvfs space;
    if (fstatvfs(end->dir, &space) < 0)
        return cfs_fail_errno("statfs failed");
    *out = space.f_bfree + space.f_ffree;
    return 0;
}

static int mark_space(struct drill_end *end, struct drill_trial *trial)
{
    (void)trial;
    return free_space(end, &end->mark);
}

static int take_space(struct drill_end *end, struct drill_trial *trial)
{
    (void)trial;
    return drill_make(end, "taken", SPACE_TAKEN);
}

static int see_space(struct drill_end *end, struct drill_trial *trial)
{
    uint64_t now = 0;
    CFS_TRY(free_space(end, &now));
    trial->value = (double)(int64_t)(end->mark - now);
    return 0;
}

/* A view counts a removed file until the kernel forgets it, which on a busy machine can be after
 * the next trial. So the file is emptied first. */
static int remove_file(const struct drill_end *end, const char *name)
{
    int fd = openat(end->dir, name, O_WRONLY | O_TRUNC | O_CLOEXEC);
    cfs_closep(&fd);
    return cfs_remove_tree(end->dir, name);
}

static int give_space_back(struct drill_end *end, struct drill_trial *trial)
{
    (void)trial;
    return remove_file(end, "taken");
}

const struct drill_probe drill_statfs = {
    .channel = {"statfs", "write a file; the receiver sees free space fall"},
    .control = DRILL_OVERLAYS,
    .steps = {{DRILL_RECEIVER, mark_space},
              {DRILL_IF_SET, take_space},
              {DRILL_RECEIVER, see_space},
              {DRILL_IF_SET, give_space_back}},
};

/* Each side takes more than half of the quota, so both fit only if each has its own. */
static int take_quota(struct drill_end *end, struct drill_trial *trial)
{
    (void)trial;
    return drill_make(end, "taken", QUOTA / 2 + DRILL_PAGE);
}

static int see_quota(struct drill_end *end, struct drill_trial *trial)
{
    int rc = drill_make(end, "wanted", QUOTA / 2 + DRILL_PAGE);
    if (rc < 0 && rc != -EDQUOT && rc != -ENOSPC)
        return rc;
    trial->value = rc < 0;
    return remove_file(end, "wanted");
}

const struct drill_probe drill_quota = {
    .channel = {"quota", "use up the quota; the receiver's write fails"},
    .control = DRILL_ONE_VIEW,
    .quota = QUOTA,
    .steps = {{DRILL_IF_SET, take_quota},
              {DRILL_RECEIVER, see_quota},
              {DRILL_IF_SET, give_space_back}},
};
