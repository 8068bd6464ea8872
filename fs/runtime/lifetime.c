/* A view lasts as long as its container, which an engine may stop and start many times. */
#include "internal.h"

#include <signal.h>

/* Most containers are removed just after they stop. */
#define REMOVED_WITHIN (60 * CFS_SECOND)
#define LOOK_EVERY_US 100000

static void add_folder(json_t *folders, const char *path, const char *id)
{
    cfs_autofree char *part = cfs_format("/%s", id);
    const char *found = path && path[0] == '/' ? strstr(path, part) : NULL;
    const char *end = found ? found + strlen(part) : NULL;
    if (!end || (*end && *end != '/'))
        return;
    json_auto_t *folder = json_stringn(path, (size_t)(end - path));
    if (!json_equal(json_array_get(folders, json_array_size(folders) - 1), folder))
        json_array_append(folders, folder);
}

json_t *lifetime_folders(const json_t *spec, const char *bundle, const char *id)
{
    json_t *folders = json_array();
    if (!is_engine_id(id))
        return folders;
    /* Podman's bundle is such a folder, and Docker binds /etc/hostname from one. */
    add_folder(folders, bundle, id);
    const json_t *mounts = json_object_get(spec, "mounts");
    for (size_t i = 0; i < json_array_size(mounts); i++)
        add_folder(folders, cfs_json_text(json_array_get(mounts, i), "source"), id);
    return folders;
}

int lifetime_begin(const struct cfs_config *config, const char *name)
{
    json_auto_t *answer = NULL;
    int rc = folder_load_answer(config->store, name, false, &answer);
    const json_t *holder = json_object_get(answer, "holder");
    if (!json_array_size(json_object_get(holder, "folders")))
        return rc == -ENOENT ? 0 : rc;
    cfs_auto(cfs_store) store = NULL;
    CFS_TRY(cfs_store_open(config->store, config->leaky_cached_reads, &store));
    return cfs_views_hold(store, name, holder);
}

static bool is_running(const struct cfs_store *store, const char *name)
{
    cfs_autofree char *folder = folder_path(store->path, name);
    return access(folder, F_OK) == 0;
}

static void remove_if_abandoned(const struct cfs_store *store, const char *name)
{
    struct cfs_view_info view;
    if (cfs_has_prefix(name, NAME_PREFIX) && !is_running(store, name) &&
        !cfs_views_is_held(store, name) && cfs_views_info(store, name, &view) == 0 &&
        view.temporary)
        (void)cfs_views_remove(store, name);
}

void lifetime_follow(const struct cfs_store *store, const char *name)
{
    if (detach(&store->fd, 1) != 0)
        return;
    /* The supervisor blocks SIGTERM, and a shutdown would wait for this. */
    sigset_t none;
    (void)sigemptyset(&none);
    (void)sigprocmask(SIG_SETMASK, &none, NULL);
    cfs_autostrings struct cfs_strings views = {0};
    (void)cfs_views_list(store, false, &views);
    for (size_t i = 0; i < views.count; i++)
        remove_if_abandoned(store, views.items[i]);
    int64_t deadline = cfs_monotonic() + REMOVED_WITHIN;
    while (cfs_views_is_held(store, name) && !is_running(store, name) && cfs_monotonic() < deadline)
        (void)usleep(LOOK_EVERY_US);
    remove_if_abandoned(store, name);
    _exit(EXIT_SUCCESS);
}
