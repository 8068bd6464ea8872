/* The half of the index that says who got what. */
#include "carrelfs/store/view-admin.h"
#include "catalog/index/index.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int cfs_package_index_uses(struct cfs_package_index *index, const char *purl,
                           cfs_use_visitor *visit, void *context)
{
    sqlite3_stmt *rows = index_query(
        index,
        "SELECT name, base_name, source, uses.size, time FROM uses "
        "JOIN purls ON purls.id = uses.purl JOIN principals ON principals.id = principal "
        "WHERE purls.purl = ? ORDER BY time",
        "s", purl);
    int rc = 0;
    while (rc == 0 && index_next(index, rows))
        rc = visit(context, index_text(rows, 0),
                   &(struct cfs_package_record){.purl = purl,
                                                .base_name = index_text(rows, 1),
                                                .source = sqlite3_column_int(rows, 2),
                                                .size = (uint64_t)sqlite3_column_int64(rows, 3),
                                                .time = sqlite3_column_int64(rows, 4)});
    sqlite3_reset(rows);
    return rc < 0 ? rc : index_result(index);
}

/* Of a principal's uses of one package, the one with the first source gives the size. */
int cfs_package_index_misses(struct cfs_package_index *index, const char *base_name,
                             cfs_miss_visitor *visit, void *context)
{
    sqlite3_stmt *rows = index_query(
        index,
        "WITH got AS (SELECT purl, size, min(source) FROM uses "
        "  WHERE base_name = ? AND source != ? GROUP BY purl, principal),"
        "ranked AS (SELECT purl, size, count(*) OVER (PARTITION BY purl) AS total,"
        "  row_number() OVER (PARTITION BY purl ORDER BY size) AS place FROM got)"
        "SELECT purls.purl, total, ranked.size FROM ranked JOIN purls ON purls.id = ranked.purl "
        "WHERE place = (total + 1) / 2",
        "si", base_name, (int64_t)CFS_FROM_BASE);
    while (index_next(index, rows))
        visit(context, index_text(rows, 0), (uint64_t)sqlite3_column_int64(rows, 1),
              (uint64_t)sqlite3_column_int64(rows, 2));
    return index_result(index);
}

int cfs_package_index_problems(struct cfs_package_index *index, struct cfs_strings *out)
{
    return index_strings(
        index,
        index_query(index, "SELECT problem FROM principals WHERE problem IS NOT NULL ORDER BY name",
                    ""),
        out);
}

void cfs_figures_add(struct cfs_figures *sum, const struct cfs_figures *more)
{
    for (size_t i = 0; i < CFS_COUNT(sum->from); i++) {
        sum->from[i].packages += more->from[i].packages;
        sum->from[i].bytes += more->from[i].bytes;
    }
    sum->pooled.packages += more->pooled.packages;
    sum->pooled.bytes += more->pooled.bytes;
    sum->requests += more->requests;
    sum->downloaded += more->downloaded;
    sum->overruns += more->overruns;
    for (size_t i = 0; i < CFS_COUNT(sum->refused); i++)
        sum->refused[i] += more->refused[i];
}

struct cfs_figures index_figures(sqlite3_stmt *query, int column)
{
    struct cfs_figures figures = {0};
    const void *stored = sqlite3_column_blob(query, column);
    if (sqlite3_column_bytes(query, column) == sizeof figures)
        memcpy(&figures, stored, sizeof figures);
    return figures;
}

struct cfs_package_totals *index_totals_of(struct cfs_buf *all, const char *base_name)
{
    struct cfs_package_totals *totals = (struct cfs_package_totals *)all->data;
    for (size_t i = all->size / sizeof *totals; i-- > 0;)
        if (strncmp(totals[i].base_name, base_name, CFS_BASE_NAME_MAX) == 0)
            return &totals[i];
    totals = memset(cfs_buf_grow(all, sizeof *totals), 0, sizeof *totals);
    (void)snprintf(totals->base_name, sizeof totals->base_name, "%s", base_name);
    return totals;
}

/* Refusals are counters, so those of expired logs stay in them. */
int cfs_package_index_totals(struct cfs_package_index *index, struct cfs_package_totals **out,
                             size_t *count)
{
    json_auto_t *expired = NULL;
    CFS_TRY(index_load_expired(index->store, &expired));
    cfs_autobuf struct cfs_buf all = {0};
    sqlite3_stmt *rows =
        index_query(index, "SELECT base_name, figures FROM totals ORDER BY base_name", "");
    while (index_next(index, rows)) {
        struct cfs_package_totals *totals = index_totals_of(&all, index_text(rows, 0));
        struct cfs_figures figures = index_figures(rows, 1);
        totals->principals++;
        cfs_figures_add(&totals->figures, &figures);
    }
    const char *base_name = NULL;
    const json_t *kept = NULL;
    json_object_foreach (expired, base_name, kept) {
        const json_t *refused = json_object_get(kept, "refused");
        for (enum cfs_refusal_kind kind = 0; json_object_size(refused) && kind < CFS_REFUSAL_KINDS;
             kind++)
            index_totals_of(&all, base_name)->figures.refused[kind] +=
                (uint64_t)json_integer_value(json_object_get(refused, cfs_refusal_kind_name(kind)));
    }
    CFS_TRY(index_result(index));
    *count = all.size / sizeof **out;
    *out = (struct cfs_package_totals *)cfs_steal(all.data);
    return 0;
}

int cfs_package_index_principals(struct cfs_package_index *index, const char *wanted,
                                 cfs_principal_visitor *visit, void *context)
{
    sqlite3_stmt *rows = index_query(
        index,
        "SELECT name, base_name, totals.last_active, labels, figures FROM totals "
        "JOIN principals ON id = principal WHERE ?1 IS NULL OR name = ?1 OR "
        "(instr(labels, ?1) AND EXISTS (SELECT 1 FROM json_each(labels) WHERE value = ?1 OR "
        "(key = 'container' AND length(?1) > 3 AND instr(value, ?1) = 1))) "
        "ORDER BY totals.last_active, name",
        "s", wanted);
    int rc = 0;
    while (rc == 0 && index_next(index, rows)) {
        json_auto_t *labels = json_loads(index_text(rows, 3), 0, NULL);
        rc = visit(context, &(struct cfs_principal_summary){
                                index_text(rows, 0), index_text(rows, 1),
                                sqlite3_column_int64(rows, 2), labels, index_figures(rows, 4)});
    }
    sqlite3_reset(rows);
    return rc < 0 ? rc : index_result(index);
}

int cfs_package_index_bytes_read(struct cfs_package_index *index, const char *principal,
                                 uint64_t *bytes)
{
    *bytes = (uint64_t)index_run(index, "SELECT bytes_read FROM principals WHERE name = ?", "s",
                                 principal);
    return index_result(index);
}

int cfs_package_index_size(struct cfs_package_index *index, uint64_t *principals,
                           uint64_t *log_bytes)
{
    *principals = (uint64_t)index_run(index, "SELECT count(*) FROM principals", "");
    *log_bytes = (uint64_t)index_run(index, "SELECT sum(log_bytes) FROM principals", "");
    return index_result(index);
}

/* A view may have been at work long after its last record, and one that is mounted still is. */
static int list_last_uses(const struct cfs_store *store, json_t *names)
{
    cfs_autostrings struct cfs_strings views = {0};
    CFS_TRY(cfs_views_list(store, false, &views));
    for (size_t i = 0; i < views.count; i++) {
        struct cfs_view_info info;
        if (cfs_views_info(store, views.items[i], &info) == 0)
            json_object_set_new(names, views.items[i], json_integer(info.last_used));
    }
    return 0;
}

int cfs_packages_last_used(const struct cfs_store *store, const struct cfs_profiles *profiles,
                           const char *base_name, json_t **out)
{
    cfs_auto(cfs_package_index) index = NULL;
    json_auto_t *views = json_object(), *times = json_object();
    CFS_TRY(cfs_package_index_open_updated(store, profiles, &index));
    CFS_TRY(list_last_uses(store, views));
    json_auto_t *expired = NULL;
    CFS_TRY(index_load_expired(store, &expired));
    json_object_update(times, json_object_get(json_object_get(expired, base_name), "used"));
    index_run(index, "CREATE TEMP TABLE active(principal INTEGER PRIMARY KEY, time INTEGER)", "");
    index_run(index,
              "INSERT INTO active SELECT principal, last_active FROM totals WHERE base_name = ?",
              "s", base_name);
    const char *name = NULL;
    const json_t *time = NULL;
    json_object_foreach (views, name, time)
        index_run(index,
                  "UPDATE active SET time = max(time, ?) WHERE principal = "
                  "(SELECT id FROM principals WHERE name = ?)",
                  "is", (int64_t)json_integer_value(time), name);
    sqlite3_stmt *rows = index_query(
        index,
        "SELECT (SELECT key FROM purls WHERE id = uses.purl), max(active.time) FROM uses "
        "CROSS JOIN active USING(principal) GROUP BY uses.purl",
        "");
    while (index_next(index, rows))
        index_raise(times, index_text(rows, 0), sqlite3_column_int64(rows, 1));
    CFS_TRY(index_result(index));
    *out = cfs_steal(times);
    return 0;
}

int cfs_packages_of_principal(const struct cfs_store *store, const struct cfs_profiles *profiles,
                              const char *principal, json_t **out)
{
    cfs_auto(cfs_package_index) index = NULL;
    auto_principal_uses uses = {0};
    CFS_TRY(cfs_principal_check(principal));
    CFS_TRY(cfs_package_index_open_updated(store, profiles, &index));
    sqlite3_stmt *known =
        index_query(index, "SELECT problem FROM principals WHERE name = ?", "s", principal);
    if (!index_next(index, known)) {
        CFS_TRY(index_result(index));
        return cfs_fail(-ENOENT, "the store has no view and no log of %s", principal);
    }
    CFS_TRY(principal_uses_load(store, principal, &uses));
    json_t *packages = json_array(), *warnings = json_array();
    if (*index_text(known, 0))
        json_array_append_new(warnings, json_string(index_text(known, 0)));
    const char *key = NULL;
    const json_t *item = NULL;
    json_object_foreach (uses.uses, key, item) {
        struct cfs_package_record use;
        if (principal_use_get(&uses, item, &use))
            json_array_append_new(packages,
                                  json_pack("{ss sI ss ss ss}", "purl", use.purl, "size",
                                            (json_int_t)use.size, "from",
                                            cfs_package_source_name(use.source), "base_name",
                                            use.base_name, "time", cfs_time_text(use.time).text));
    }
    *out = json_pack("{ss sO so so}", "principal", principal, "labels", uses.labels, "packages",
                     packages, "warnings", warnings);
    return 0;
}
