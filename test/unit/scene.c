#include "scene.h"

#include "carrelfs/upkeep/upkeep.h"
#include "local-view.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define BASE_TIME (1600000000 * CFS_SECOND)

static const struct {
    const char *path;
    mode_t mode;
    unsigned variant;
    size_t size;
} TREE[] = {
    {"a", S_IFDIR | 0755},
    {"a/a", S_IFDIR | 0755},
    {"a/a/c", S_IFREG | 0644, 0, 100},
    {"a/a/d", S_IFREG | 0644, 1, OP_DATA_MAX},
    {"a/b", S_IFDIR | 0700},
    {"a/c", S_IFREG | 0755, 2, 9000},
    {"a/d", S_IFLNK | 0777},
    {"a/e", S_IFREG | 0644},
    {"b", S_IFDIR | 0755},
    {"b/c", S_IFREG | 0644, 0, CFS_CHUNK},
    {"b/d", S_IFREG | 0644, 0, 100},
    {"c", S_IFREG | 0644, 1, 4096},
    {"d", S_IFREG | 0644, 2, CFS_CHUNK + 1},
};
static const char TARGET[] = "nowhere";

struct cfs_store *scene_store(const char *folder)
{
    cfs_autofree char *path = cfs_format("%s/store", folder);
    struct cfs_store *store = NULL;
    ck_ok(cfs_store_open(path, false, &store));
    cfs_auto(cfs_builder) builder = NULL;
    ck_ok(cfs_builder_new(store, &builder));
    for (size_t i = 0; i < CFS_COUNT(TREE); i++) {
        struct cfs_addition addition = {TREE[i].path,
                                        TREE[i].mode,
                                        CFS_ORIGIN_BASE,
                                        BASE_TIME,
                                        S_ISLNK(TREE[i].mode) ? TARGET : NULL,
                                        .source = {op_data(TREE[i].variant), -1, 0, TREE[i].size}};
        ck_ok(cfs_builder_add(builder, &addition));
    }
    struct cfs_digest id;
    ck_ok(cfs_builder_commit(builder, &id));
    return store;
}

const char *scene_model(void)
{
    const char *folder = test_quick_folder();
    cfs_autoclose int dir = cfs_open_dir(AT_FDCWD, folder);
    (void)umask(0);
    for (size_t i = 0; i < CFS_COUNT(TREE); i++) {
        if (S_ISDIR(TREE[i].mode)) {
            ck_ok(mkdirat(dir, TREE[i].path, TREE[i].mode));
        } else if (S_ISLNK(TREE[i].mode)) {
            ck_ok(symlinkat(TARGET, dir, TREE[i].path));
        } else {
            cfs_autoclose int fd = openat(dir, TREE[i].path, O_WRONLY | O_CREAT, TREE[i].mode);
            ck_ok(cfs_write_all(fd, op_data(TREE[i].variant), TREE[i].size));
        }
    }
    return folder;
}

void scene_add(const struct cfs_store *store, const char *path, const char *text)
{
    cfs_auto(cfs_builder) builder = NULL;
    ck_ok(cfs_builder_new(store, &builder));
    struct cfs_addition addition = {path, S_IFREG | 0644, CFS_ORIGIN_BASE, BASE_TIME,
                                    .source = {text, -1, 0, strlen(text)}};
    struct cfs_digest id;
    ck_ok(cfs_builder_add(builder, &addition));
    ck_ok(cfs_builder_commit(builder, &id));
}

struct cfs_view_options scene_options(void)
{
    struct cfs_view_options options = cfs_view_options(NULL);
    options.seal_delay = 0;
    options.io = &cfs_system_io;
    options.dedup = &local_dedup;
    return options;
}

struct cfs_view *scene_view(const struct cfs_store *store, const char *name,
                            const struct cfs_view_options *options)
{
    struct cfs_view_options defaults = scene_options();
    struct cfs_view *view = NULL;
    ck_ok(cfs_views_ensure(store, name, NULL));
    ck_ok(local_view_open(store, name, options ? options : &defaults, &view));
    return view;
}

bool scene_can_mount(const char *test)
{
    if (cfs_mount_possible() == 0)
        return true;
    test_cannot(test, cfs_error());
    return false;
}

struct scene_mount scene_mount(const struct cfs_store *store, const char *name,
                               const struct cfs_view_options *options)
{
    struct scene_mount mount = {test_folder()};
    struct cfs_mount_options mounting = {name, mount.dir, NULL, *options, .attached = true};
    ck_ok(cfs_mount(store, &mounting, &mount.keeper));
    return mount;
}

void scene_unmount(struct scene_mount mount)
{
    ck_ok(cfs_mount_wait(mount.keeper, true));
}

void scene_gc(const struct cfs_store *store)
{
    struct cfs_gc_options options = {.view_age = CFS_NEVER, .base_age = CFS_NEVER};
    struct cfs_gc_report report = {0};
    ck_ok(cfs_gc(store, &options, &report));
    cfs_gc_report_clear(&report);
}

void scene_fsck(const struct cfs_store *store)
{
    struct cfs_fsck_report report = {0};
    ck_ok(cfs_fsck(store, &(struct cfs_fsck_options){0}, &report));
    if (report.problems.count)
        ck_abort_msg("fsck: %s", report.problems.items[0]);
    cfs_fsck_report_clear(&report);
}

unsigned scene_rounds(unsigned full, unsigned sanitized)
{
    return getenv("CARRELFS_SANITIZED") ? sanitized : full;
}
