/* Gathering the figures, and their JSON. */
#include "carrelfs/stats.h"

#include <stdlib.h>

int cfs_stats_views(const struct cfs_store *store, struct cfs_stats *out)
{
    cfs_autostrings struct cfs_strings names = {0};
    CFS_TRY(cfs_views_list(store, false, &names));
    out->views = cfs_resize(out->views, names.count + 1, sizeof *out->views);
    for (size_t i = 0; i < names.count; i++) {
        struct cfs_view_stats *view = &out->views[out->view_count];
        int rc = cfs_mount_status(store, names.items[i], &view->mount);
        if (rc >= 0) {
            view->principal = cfs_strdup(names.items[i]);
            out->view_count++;
        } else if (rc != -ENOENT) { /* one that was removed meanwhile is no problem */
            cfs_strings_addf(&out->problems, "view %s: %s", names.items[i], cfs_error());
        }
    }
    return 0;
}

static void add_base(const struct cfs_store *store, const struct cfs_digest *id,
                     struct cfs_stats *stats)
{
    uint64_t views = 0;
    for (size_t i = 0; i < stats->view_count; i++)
        views += cfs_digest_equal(&stats->views[i].mount.info.base, id);
    if (views == 0)
        return;
    cfs_auto(cfs_base) base = NULL;
    if (cfs_base_open(store, id, &base) < 0)
        cfs_strings_add(&stats->problems, cfs_error());
    else
        stats->logical_bytes += views * base->bytes;
}

int cfs_stats_collect(const struct cfs_store *store, struct cfs_stats *out)
{
    CFS_TRY(cfs_stats_views(store, out));
    for (size_t i = 0; i < out->view_count; i++)
        out->logical_bytes += out->views[i].mount.info.status.logical_bytes;
    cfs_autofree struct cfs_digest *bases = NULL;
    CFS_TRY(cfs_base_list(store, &bases, &out->base_count));
    for (size_t i = 0; i < out->base_count; i++)
        add_base(store, &bases[i], out);
    CFS_TRY(cfs_store_disk_usage(store, &out->stored_bytes));
    out->saved_bytes = out->logical_bytes - CFS_MIN(out->logical_bytes, out->stored_bytes);
    return 0;
}

void cfs_stats_clear(struct cfs_stats *stats)
{
    for (size_t i = 0; i < stats->view_count; i++)
        free(stats->views[i].principal);
    free(stats->views);
    cfs_strings_clear(&stats->problems);
    *stats = (struct cfs_stats){0};
}

json_t *cfs_view_stats_json(const char *principal, const struct cfs_mount_status *mount)
{
    const struct cfs_view_info *info = &mount->info;
    json_t *base = cfs_digest_is_zero(&info->base) ? NULL : json_string(cfs_hex(&info->base).text);
    json_t *json = json_pack("{s:s, s:o?, s:b}", "principal", principal, "base", base, "mounted",
                             info->mounted);
    if (info->mounted)
        json_object_update_new(json, json_pack("{s:o, s:i, s:i}", "dir", cfs_json_bytes(mount->dir),
                                               "server_pid", (int)mount->server_pid, "keeper_pid",
                                               (int)mount->keeper_pid));
    json_object_update_new(json, json_pack("{s:s, s:s, s:I}", "created",
                                           cfs_time_text(info->created).text, "last_used",
                                           cfs_time_text(info->last_used).text, "restarts",
                                           (json_int_t)mount->restarts));
    if (info->keeper_died || mount->dead)
        json_object_set_new(json, "keeper_died", json_true());
    json_object_update_new(json, cfs_view_status_to_json(&info->status));
    return json;
}

json_t *cfs_stats_views_json(const struct cfs_stats *stats)
{
    json_t *views = json_array();
    for (size_t i = 0; i < stats->view_count; i++)
        json_array_append_new(
            views, cfs_view_stats_json(stats->views[i].principal, &stats->views[i].mount));
    return views;
}

json_t *cfs_stats_json(const struct cfs_stats *stats)
{
    return json_pack("{s:I, s:I, s:I, s:I, s:I, s:o}", "logical_bytes",
                     (json_int_t)stats->logical_bytes, "stored_bytes",
                     (json_int_t)stats->stored_bytes, "saved_bytes", (json_int_t)stats->saved_bytes,
                     "bases", (json_int_t)stats->base_count, "unreadable",
                     (json_int_t)stats->problems.count, "views", cfs_stats_views_json(stats));
}
