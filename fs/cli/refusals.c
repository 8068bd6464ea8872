/* carrelfs log --refused */
#include "carrelfs/catalog/stats.h"
#include "cli/reports.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/inotify.h>
#include <unistd.h>

struct listing {
    const struct cli *cli;
    const char *wanted; /* one principal, or NULL */
    json_t *logs;       /* for each principal that has been read: {"offset", "labels"} */
    json_t *found;
    const char *principal; /* whose log is being read */
    json_t *labels;
};

static int take_record(void *context, const struct cfs_package_record *record)
{
    struct listing *listing = context;
    const struct cfs_refusal *refusal = record->refusal;
    if (record->label)
        json_object_set_new(listing->labels, record->label, json_string(record->value));
    if (!refusal)
        return 0;
    return json_array_append_new(
        listing->found,
        json_pack("{ss ss ss sO? so ss ss? ss? ss sI}", "time", cfs_time_text(record->time).text,
                  "principal", listing->principal, "base_name", record->base_name, "container",
                  json_object_get(listing->labels, "container"), "labels",
                  json_copy(listing->labels), "kind", cfs_refusal_kind_name(refusal->kind),
                  "method", refusal->method, "target", refusal->target, "reason",
                  refusal->reason ? refusal->reason
                                  : "repeats, or past the day's limit for this kind",
                  "count", (json_int_t)refusal->count));
}

/* Takes what is new in a principal's log. */
static int read_log(struct listing *listing, const char *principal)
{
    if (!json_object_get(listing->logs, principal))
        json_object_set_new(listing->logs, principal, json_pack("{si s{}}", "offset", 0, "labels"));
    const json_t *log = json_object_get(listing->logs, principal);
    uint64_t offset = (uint64_t)json_integer_value(json_object_get(log, "offset"));
    listing->principal = principal;
    listing->labels = json_object_get(log, "labels");
    CFS_TRY(
        cfs_package_log_read_from(listing->cli->store, principal, &offset, take_record, listing));
    return json_integer_set(json_object_get(log, "offset"), (json_int_t)offset);
}

static int read_if_refused(void *context, const struct cfs_principal_summary *principal)
{
    return cfs_stats_refused(&principal->figures) ? read_log(context, principal->name) : 0;
}

static int compare_times(const void *a, const void *b)
{
    return strcmp(cli_text_of(*(json_t *const *)a, "time"),
                  cli_text_of(*(json_t *const *)b, "time"));
}

static void print_line(const json_t *refusal)
{
    const char *method = cli_text_of(refusal, "method");
    printf("%.23sZ %s %s %s ", cli_text_of(refusal, "time"), cli_text_of(refusal, "principal"),
           cli_container_name(json_object_get(refusal, "labels")), cli_text_of(refusal, "kind"));
    if (json_is_string(json_object_get(refusal, "target")))
        printf("%s%s%s", method, *method ? " " : "", cli_text_of(refusal, "target"));
    else
        printf("%" JSON_INTEGER_FORMAT " more",
               json_integer_value(json_object_get(refusal, "count")));
    printf(" (%s)\n", cli_text_of(refusal, "reason"));
}

/* Oldest first. JSON is one array, or when following, an object on each line. */
static int print_found(struct listing *listing, bool follow)
{
    size_t count = json_array_size(listing->found);
    cfs_autofree json_t **sorted = cfs_resize(NULL, count + 1, sizeof(json_t *));
    for (size_t i = 0; i < count; i++)
        sorted[i] = json_array_get(listing->found, i);
    qsort(sorted, count, sizeof(json_t *), compare_times);
    json_auto_t *all = json_array();
    for (size_t i = 0; i < count; i++) {
        if (!listing->cli->json)
            print_line(sorted[i]);
        else if (!follow)
            json_array_append(all, sorted[i]);
        else if (json_dumpf(sorted[i], stdout, JSON_COMPACT) == 0)
            putchar('\n');
    }
    if (listing->cli->json && !follow)
        cli_print_json(cfs_steal(all));
    json_array_clear(listing->found);
    return fflush(stdout) == 0 ? 0 : cfs_fail_errno("cannot print");
}

static int watch_logs(const struct cfs_store *store)
{
    cfs_autofree char *folder = cfs_format("%s/" CFS_PACKAGE_LOGS, store->path);
    CFS_TRY(cfs_make_path(folder, 0700));
    cfs_autoclose int fd = inotify_init1(IN_CLOEXEC);
    if (fd < 0 || inotify_add_watch(fd, folder, IN_MODIFY | IN_DELETE) < 0)
        return cfs_fail_errno("cannot watch %s", folder);
    return cfs_steal_fd(&fd);
}

static int read_all(struct cli *cli, struct listing *listing)
{
    return listing->wanted ? read_log(listing, listing->wanted)
                           : cli_visit_principals(cli, NULL, read_if_refused, listing);
}

static int read_changed(struct cli *cli, struct listing *listing, int watch)
{
    char events[64 * CFS_KIB] __attribute__((aligned(__alignof__(struct inotify_event))));
    ssize_t size = TEMP_FAILURE_RETRY(read(watch, events, sizeof events));
    if (size < 0)
        return cfs_fail_errno("cannot watch the logs");
    for (ssize_t at = 0; at < size;) {
        const struct inotify_event *event = (const struct inotify_event *)(events + at);
        at += (ssize_t)(sizeof *event + event->len);
        if (event->mask & IN_Q_OVERFLOW)
            CFS_TRY(read_all(cli, listing));
        else if (event->mask & IN_DELETE)
            json_object_del(listing->logs, event->name);
        else if (event->len && (listing->wanted ? strcmp(event->name, listing->wanted) == 0
                                                : cfs_principal_check(event->name) == 0))
            CFS_TRY(read_log(listing, event->name));
    }
    return 0;
}

int cli_print_refusals(struct cli *cli, const char *principal, bool follow)
{
    json_auto_t *logs = json_object(), *found = json_array();
    struct listing listing = {cli, principal, logs, found};
    cfs_autoclose int watch = follow ? watch_logs(cli->store) : -1;
    CFS_TRY(follow ? watch : 0);
    CFS_TRY(read_all(cli, &listing));
    while (follow) {
        CFS_TRY(print_found(&listing, true));
        CFS_TRY(read_changed(cli, &listing, watch));
    }
    return print_found(&listing, false);
}
