/* Gathering the figures, and their JSON. */
#include "carrelfs/catalog/stats.h"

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

/* Gives the disk that the principals' logs take. */
static int add_packages(const struct cfs_store *store, const struct cfs_profiles *profiles,
                        struct cfs_stats *stats, uint64_t *log_bytes)
{
    cfs_auto(cfs_package_index) index = NULL;
    CFS_TRY(cfs_package_index_open_updated(store, profiles, &index));
    CFS_TRY(cfs_package_index_totals(index, &stats->names, &stats->name_count));
    for (size_t i = 0; i < stats->name_count; i++)
        cfs_figures_add(&stats->host.figures, &stats->names[i].figures);
    for (size_t i = 0; i < stats->view_count; i++) {
        uint64_t read = 0;
        CFS_TRY(cfs_package_index_bytes_read(index, stats->views[i].principal, &read));
        stats->used_bytes += read + stats->views[i].mount.info.status.logical_bytes;
    }
    return cfs_package_index_size(index, &stats->host.principals, log_bytes);
}

struct cfs_package_count cfs_stats_asked(const struct cfs_figures *figures)
{
    struct cfs_package_count all = {0};
    for (size_t from = 0; from < CFS_COUNT(figures->from); from++) {
        all.packages += figures->from[from].packages;
        all.bytes += figures->from[from].bytes;
    }
    return all;
}

uint64_t cfs_stats_refused(const struct cfs_figures *figures)
{
    uint64_t all = 0;
    for (size_t kind = 0; kind < CFS_REFUSAL_KINDS; kind++)
        all += figures->refused[kind];
    return all;
}

double cfs_stats_hit_rate(const struct cfs_figures *figures, bool by_bytes)
{
    struct cfs_package_count asked = cfs_stats_asked(figures), base = figures->from[CFS_FROM_BASE];
    uint64_t all = by_bytes ? asked.bytes : asked.packages;
    uint64_t hits =
        by_bytes ? base.bytes + figures->pooled.bytes : base.packages + figures->pooled.packages;
    return all ? (double)hits / (double)all : -1;
}

int cfs_stats_collect(const struct cfs_store *store, const struct cfs_profiles *profiles,
                      struct cfs_stats *out)
{
    CFS_TRY(cfs_stats_views(store, out));
    for (size_t i = 0; i < out->view_count; i++)
        out->logical_bytes += out->views[i].mount.info.status.logical_bytes;
    cfs_autofree struct cfs_digest *bases = NULL;
    CFS_TRY(cfs_base_list(store, &bases, &out->base_count));
    for (size_t i = 0; i < out->base_count; i++)
        add_base(store, &bases[i], out);
    /* The other figures are most wanted when the disk is too full for the index. */
    uint64_t log_bytes = 0;
    bool indexed = add_packages(store, profiles, out, &log_bytes) == 0;
    if (!indexed)
        cfs_strings_addf(&out->problems, "the packages: %s", cfs_error());
    CFS_TRY((indexed ? cfs_store_disk_usage_but_logs : cfs_store_disk_usage)(store,
                                                                             &out->stored_bytes));
    out->stored_bytes += log_bytes;
    out->saved_bytes = out->logical_bytes - CFS_MIN(out->logical_bytes, out->stored_bytes);
    return 0;
}

void cfs_stats_clear(struct cfs_stats *stats)
{
    for (size_t i = 0; i < stats->view_count; i++)
        free(stats->views[i].principal);
    free(stats->views);
    free(stats->names);
    cfs_strings_clear(&stats->problems);
    *stats = (struct cfs_stats){0};
}

json_t *cfs_view_stats_json(const char *principal, const struct cfs_mount_status *mount)
{
    const struct cfs_view_info *info = &mount->info;
    json_t *json = json_pack("{s:s, s:o, s:s, s:b}", "principal", principal, "base",
                             cfs_base_json(&info->base), "base_name", info->base_name.text,
                             "mounted", info->mounted);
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

static json_t *rate_json(const struct cfs_figures *figures, bool by_bytes)
{
    double rate = cfs_stats_hit_rate(figures, by_bytes);
    return rate < 0 ? json_null() : json_real(rate);
}

static json_t *count_json(struct cfs_package_count count)
{
    return json_pack("{s:I, s:I}", "packages", (json_int_t)count.packages, "bytes",
                     (json_int_t)count.bytes);
}

json_t *cfs_figures_json(const struct cfs_figures *figures)
{
    json_t *refused = json_object();
    for (enum cfs_refusal_kind kind = 0; kind < CFS_REFUSAL_KINDS; kind++)
        json_object_set_new(refused, cfs_refusal_kind_name(kind),
                            json_integer((json_int_t)figures->refused[kind]));
    json_t *json = json_pack("{s:o, s:o, s:o, s:o, s:I, s:I, s:I, s:o}", "hit_rate",
                             rate_json(figures, false), "byte_hit_rate", rate_json(figures, true),
                             "asked", count_json(cfs_stats_asked(figures)), "pool",
                             count_json(figures->pooled), "requests", (json_int_t)figures->requests,
                             "downloaded_bytes", (json_int_t)figures->downloaded, "overruns",
                             (json_int_t)figures->overruns, "refused", refused);
    for (enum cfs_package_source from = 0; from < CFS_COUNT(figures->from); from++)
        json_object_set_new(json, cfs_package_source_name(from), count_json(figures->from[from]));
    return json;
}

static json_t *totals_json(const struct cfs_package_totals *totals)
{
    json_t *json = cfs_figures_json(&totals->figures);
    json_object_set_new(json, "principals", json_integer((json_int_t)totals->principals));
    return json;
}

json_t *cfs_stats_json(const struct cfs_stats *stats)
{
    json_t *names = json_object();
    for (size_t i = 0; i < stats->name_count; i++)
        json_object_set_new(names, stats->names[i].base_name, totals_json(&stats->names[i]));
    return json_pack(
        "{s:o, s:o, s:I, s:I, s:I, s:I, s:I, s:I, s:o}", "host", totals_json(&stats->host),
        "base_names", names, "used_bytes", (json_int_t)stats->used_bytes, "logical_bytes",
        (json_int_t)stats->logical_bytes, "stored_bytes", (json_int_t)stats->stored_bytes,
        "saved_bytes", (json_int_t)stats->saved_bytes, "bases", (json_int_t)stats->base_count,
        "unreadable", (json_int_t)stats->problems.count, "views", cfs_stats_views_json(stats));
}
