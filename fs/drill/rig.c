/* Rigs of plain directories: the operator's, a shared one, and two overlays. */
#include "drill/rig.h"

#include <fcntl.h>
#include <sodium.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <unistd.h>

#define FOLDER_PREFIX ".carrelfs-drill-"

int drill_check_stop(const struct cfs_drill_options *options)
{
    return *options->stop ? cfs_fail(-EINTR, "the drill was interrupted") : 0;
}

int drill_rig_open_dirs(struct drill_rig *rig)
{
    for (int side = 0; side < DRILL_SIDES; side++) {
        rig->ends[side].dir = drill_open(AT_FDCWD, rig->paths[side], O_RDONLY | O_DIRECTORY);
        CFS_TRY(rig->ends[side].dir);
    }
    return 0;
}

void drill_rig_close_dirs(struct drill_rig *rig)
{
    for (int side = 0; side < DRILL_SIDES; side++)
        cfs_closep(&rig->ends[side].dir);
}

struct folder_stock {
    struct drill_stock stock;
    int dir;
};

static int stock_in_folder(struct drill_stock *stock, const char *path, const void *data,
                           size_t size)
{
    cfs_autoclose int fd = drill_put(((struct folder_stock *)stock)->dir, path, data, size);
    CFS_TRY(fd);
    /* Only a clean page can be evicted, and an overlay cannot clean its lower files. */
    return strcmp(path, DRILL_COMMON) == 0 ? drill_evict(fd) : 0;
}

static int stock_folder(const struct drill_rig *rig, int dir)
{
    struct folder_stock folder = {{.key = rig->ends[0].key, .file = stock_in_folder}, dir};
    return rig->probe->stock ? rig->probe->stock(&folder.stock) : 0;
}

static int remove_folders(struct drill_rig *rig)
{
    int rc = 0;
    for (int side = 0; side < DRILL_SIDES; side++) {
        /* A read-only side refuses even to remove what is not there. */
        const char *path = rig->paths[side];
        int removed = path && access(path, F_OK) == 0 ? cfs_remove_tree(AT_FDCWD, path) : 0;
        rc = CFS_MIN(rc, removed);
    }
    return rc;
}

/* Each side gets a folder of the same new name, which is one folder if the two are shared. */
static int rig_folders(struct drill_rig *rig, const char *const dirs[DRILL_SIDES])
{
    struct cfs_text name = cfs_random_name(FOLDER_PREFIX);
    rig->undo = remove_folders;
    for (int side = 0; side < DRILL_SIDES; side++) {
        rig->paths[side] = cfs_format("%s/%s", dirs[side], name.text);
        if (mkdir(rig->paths[side], 0700) < 0 && errno != EEXIST)
            return cfs_fail_errno("cannot write in %s", dirs[side]);
    }
    CFS_TRY(drill_rig_open_dirs(rig));
    CFS_TRY(stock_folder(rig, rig->ends[DRILL_FROM].dir));
    return stock_folder(rig, rig->ends[DRILL_TO].dir);
}

static int rig_given(struct drill_rig *rig, const char *from, const char *to)
{
    const char *const dirs[DRILL_SIDES] = {from, to};
    if (!rig->options->read || rig->probe->named == DRILL_NAMED_UNUSED)
        return rig_folders(rig, dirs);
    for (int side = 0; side < DRILL_SIDES; side++) {
        rig->paths[side] = cfs_format("%s/%s", dirs[side], rig->options->read);
        rig->ends[side].named = rig->paths[side];
    }
    return 0;
}

static int unmount_overlays(struct drill_rig *rig)
{
    int rc = 0;
    for (int side = 0; side < DRILL_SIDES; side++)
        if (rig->paths[side] && umount2(rig->paths[side], MNT_DETACH) < 0)
            rc = cfs_fail_errno("cannot unmount %s", rig->paths[side]);
    return rc;
}

static int rig_overlays(struct drill_rig *rig)
{
    cfs_autoclose int lower = cfs_make_dir(rig->scratch->fd, "lower");
    CFS_TRY(lower);
    CFS_TRY(stock_folder(rig, lower));
    rig->undo = unmount_overlays;
    for (int side = 0; side < DRILL_SIDES; side++) {
        cfs_autoclose int upper = cfs_make_dir(rig->scratch->fd, side ? "upper-to" : "upper-from");
        cfs_autoclose int work = cfs_make_dir(rig->scratch->fd, side ? "work-to" : "work-from");
        cfs_autofree char *path = cfs_format("%s/%s", rig->scratch->path, side ? "to" : "from");
        CFS_TRY(CFS_MIN(upper, work));
        CFS_TRY(cfs_make_path(path, 0700));
        /* By descriptor, since the store's path may have a comma or a colon. */
        cfs_autofree char *layers = cfs_format(
            "lowerdir=/proc/self/fd/%d,upperdir=/proc/self/fd/%d,workdir=/proc/self/fd/%d", lower,
            upper, work);
        if (mount("carrelfs-drill", path, "overlay", MS_NOSUID | MS_NODEV, layers) < 0)
            return cfs_fail_errno("cannot mount an overlay");
        rig->paths[side] = cfs_steal(path);
    }
    return drill_rig_open_dirs(rig);
}

int drill_rig_open(struct drill_rig *rig, enum drill_setup setup, const char *from, const char *to)
{
    uint64_t key = 0;
    randombytes_buf(&key, sizeof key);
    for (int side = 0; side < DRILL_SIDES; side++)
        rig->ends[side] =
            (struct drill_end){.dir = -1, .key = key, .rig = rig, .fd = -1, .watch = -1};
    if (from)
        return rig_given(rig, from, to);
    CFS_TRY(cfs_tmpdir_new(rig->options->store, &rig->scratch));
    if (rig->probe->launched)
        return drill_rig_launches(rig, setup);
    if (setup == DRILL_OVERLAYS)
        return rig_overlays(rig);
    if (setup == DRILL_SHARED)
        return rig_folders(rig, (const char *const[]){rig->scratch->path, rig->scratch->path});
    return drill_rig_views(rig, setup);
}

int drill_rig_close(struct drill_rig *rig)
{
    for (int side = 0; side < DRILL_SIDES; side++) {
        struct drill_end *end = &rig->ends[side];
        if (rig->probe->close)
            rig->probe->close(end);
        if (end->map)
            (void)munmap(end->map, DRILL_PAGE);
        cfs_closep(&end->watch);
        cfs_closep(&end->fd);
    }
    drill_rig_close_dirs(rig);
    int rc = rig->undo ? rig->undo(rig) : 0;
    for (int side = 0; side < DRILL_SIDES; side++)
        free(rig->paths[side]);
    cfs_tmpdir_free(rig->scratch);
    return rc;
}
