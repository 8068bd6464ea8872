/* Rigs of carrelfs views, in a store that is made for one probe and then removed. */
#include "carrelfs/common/paths.h"
#include "drill/rig.h"

#include "carrelfs/store/mount.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

/* More extents than an ext4 inode holds, as a large pack has. */
#define PACK_EXTENTS 6

static const char *const principals[DRILL_SIDES] = {"sender", "receiver"};

struct drill_views {
    int count; /* 1 if both sides use the same view */
    char *store_path;
    struct cfs_config config;
    struct cfs_store *store;
    struct drill_image *image;
    pid_t keepers[DRILL_SIDES];
};

struct base_stock {
    struct drill_stock stock;
    const struct drill_rig *rig;
    struct cfs_builder *builder;
};

static int add_to_base(struct drill_stock *stock, struct cfs_addition addition)
{
    struct base_stock *base = (struct base_stock *)stock;
    CFS_TRY(drill_check_stop(base->rig->options));
    if (!base->builder)
        CFS_TRY(cfs_builder_new(base->rig->views->store, &base->builder));
    addition.origin = CFS_ORIGIN_BASE;
    addition.mtime = cfs_now();
    return cfs_builder_add(base->builder, &addition);
}

static int add_file(struct drill_stock *stock, const char *path, const void *data, size_t size)
{
    struct cfs_source source = {.data = data, .fd = -1, .size = size};
    return add_to_base(
        stock, (struct cfs_addition){.path = path, .mode = S_IFREG | 0644, .source = source});
}

static int add_symlink(struct drill_stock *stock, const char *path, const char *target)
{
    return add_to_base(
        stock, (struct cfs_addition){.path = path, .mode = S_IFLNK | 0777, .target = target});
}

static int commit_base(struct drill_stock *stock)
{
    cfs_auto(cfs_builder) builder = cfs_steal(((struct base_stock *)stock)->builder);
    struct cfs_digest id;
    return builder ? cfs_builder_commit(builder, &id) : 0;
}

static int stock_base(const struct drill_rig *rig)
{
    struct base_stock base = {{rig->ends[0].key, add_file, add_symlink, commit_base}, rig, NULL};
    int rc = rig->probe->stock ? rig->probe->stock(&base.stock) : 0;
    if (rc == 0)
        return commit_base(&base.stock);
    cfs_builder_autop(&base.builder);
    return rc;
}

static int for_each_pack(const struct drill_views *views, int flags, int (*visit)(int fd))
{
    cfs_autoclose int packs = cfs_open_dir(views->store->fd, CFS_DIR_PACKS);
    cfs_autostrings struct cfs_strings names = {0};
    CFS_TRY(packs);
    CFS_TRY(cfs_list_dir(packs, ".", &names));
    for (size_t i = 0; i < names.count; i++) {
        cfs_autoclose int fd = drill_open(packs, names.items[i], flags);
        CFS_TRY(fd);
        CFS_TRY(visit(fd));
    }
    return 0;
}

/* Blocks past its end give a small pack an extent tree, and change none of its bytes. */
static int scatter(int fd)
{
    for (uint64_t i = 1; i <= PACK_EXTENTS; i++)
        if (fallocate(fd, FALLOC_FL_KEEP_SIZE, (off_t)(i * CFS_GIB), DRILL_PAGE) < 0)
            return cfs_fail_errno("cannot give a pack more extents");
    return 0;
}

static int open_store(struct drill_views *views)
{
    return cfs_store_open(views->store_path, views->config.leaky_cached_reads, &views->store);
}

static int mount_views(struct drill_rig *rig)
{
    struct drill_views *views = rig->views;
    for (int side = 0; side < views->count; side++) {
        struct cfs_mount_options options = {.name = principals[side],
                                            .dir = rig->paths[side],
                                            .view = cfs_view_options(&views->config),
                                            .attached = true};
        pid_t keeper = 0;
        CFS_TRY(cfs_mount(views->store, &options, &keeper));
        views->keepers[side] = keeper;
    }
    return drill_rig_open_dirs(rig);
}

static int unmount_views(struct drill_rig *rig)
{
    int rc = 0;
    drill_rig_close_dirs(rig);
    for (int side = 0; side < DRILL_SIDES; side++) {
        pid_t keeper = rig->views->keepers[side];
        int stopped = keeper ? cfs_mount_wait(keeper, true) : 0;
        rig->views->keepers[side] = 0;
        rc = CFS_MIN(rc, stopped);
    }
    return rc;
}

int drill_rig_chill(struct drill_rig *rig)
{
    struct drill_views *views = rig->views;
    CFS_TRY(unmount_views(rig));
    if (views->image) {
        cfs_store_free(cfs_steal(views->store));
        CFS_TRY(drill_image_remount(views->image));
        CFS_TRY(open_store(views));
    } else {
        CFS_TRY(for_each_pack(views, O_RDONLY, drill_evict));
    }
    return mount_views(rig);
}

int drill_rig_settle(const struct drill_rig *rig, int side)
{
    return rig->views ? cfs_mount_flush(rig->views->store, principals[side % rig->views->count])
                      : 0;
}

static int remove_views(struct drill_rig *rig)
{
    /* That a view could not be saved does not matter now. */
    (void)unmount_views(rig);
    cfs_autofree struct drill_views *views = cfs_steal(rig->views);
    cfs_store_autop(&views->store);
    free(views->store_path);
    return views->image ? drill_image_free(views->image) : 0;
}

/* The operator's settings, but not their limits: a probe must fit in its views. */
static struct cfs_config config_for(const struct drill_rig *rig, enum drill_setup setup)
{
    struct cfs_config defaults, config = *rig->options->config;
    cfs_config_defaults(&defaults);
    config.quota = rig->probe->quota ? rig->probe->quota : defaults.quota;
    config.max_files = defaults.max_files;
    config.max_file_size = defaults.max_file_size;
    config.leaky_cached_reads |= setup == DRILL_CACHED_VIEWS;
    return config;
}

static int make_image(struct drill_rig *rig, const char *dir)
{
    cfs_autofree char *file = cfs_format("%s/image", rig->scratch->path);
    int rc = drill_image_new(file, dir, &rig->views->image);
    /* Without an image, pages can still be made cold. */
    return rig->probe->cold_inodes ? rc : 0;
}

int drill_rig_views(struct drill_rig *rig, enum drill_setup setup)
{
    struct drill_views *views = rig->views = cfs_alloc(sizeof *views);
    cfs_autofree char *disk = cfs_format("%s/disk", rig->scratch->path);
    views->count = setup == DRILL_ONE_VIEW ? 1 : DRILL_SIDES;
    views->store_path = cfs_format("%s/store", disk);
    views->config = config_for(rig, setup);
    rig->undo = remove_views;
    for (int side = 0; side < DRILL_SIDES; side++) {
        rig->paths[side] = cfs_format("%s/%s", rig->scratch->path, principals[side % views->count]);
        CFS_TRY(cfs_make_path(rig->paths[side], 0700));
    }

    CFS_TRY(cfs_make_path(disk, 0700));
    if (rig->probe->cold)
        CFS_TRY(make_image(rig, disk));
    CFS_TRY(open_store(views));
    CFS_TRY(stock_base(rig));
    if (rig->probe->cold_inodes)
        CFS_TRY(for_each_pack(views, O_WRONLY, scatter));
    if (rig->probe->as_keepers) {
        rig->ends[DRILL_FROM].store = rig->ends[DRILL_TO].store = views->store;
        return drill_rig_open_dirs(rig);
    }
    return rig->probe->steps[0].turn == DRILL_CHILL ? 0 : mount_views(rig);
}
