/* Writing a principal's package log. */
#include "carrelfs/common/package-log.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#define DAY (86400 * CFS_SECOND)
#define REPEATS_SHOWN 3
#define TARGET_SHOWN_MAX 512

/* One kind of refusal. */
struct budget {
    uint64_t shown;            /* in the day that ends at `day_end` */
    uint64_t counted, written; /* of those that were not shown */
};

struct cfs_package_log {
    const struct cfs_store *store;
    char *principal, *base_name;
    int fd;                     /* -1 for a scratch view */
    json_t *added;              /* its keys are a source and a purl */
    bool torn;                  /* a write failed, and may have left part of a line */
    struct cfs_traffic traffic; /* not yet written */
    int64_t traffic_written;
    struct budget budgets[CFS_REFUSAL_KINDS];
    int64_t day_end; /* 0 until the first refusal */
    json_t *repeats; /* how often each refusal has been shown */
};

/* Opens a principal's file in one of the two folders, which are made on first use. */
static int open_file(const struct cfs_store *store, const char *folder, const char *principal)
{
    CFS_TRY(cfs_principal_check(principal));
    cfs_autofree char *path = cfs_format("%s/%s", folder, principal);
    const int flags = O_RDWR | O_APPEND | O_CREAT | O_NOFOLLOW | O_CLOEXEC;
    int fd = openat(store->fd, path, flags, 0600);
    if (fd < 0 && errno == ENOENT) {
        cfs_autofree char *whole = cfs_format("%s/%s", store->path, folder);
        CFS_TRY(cfs_make_path(whole, 0700));
        fd = openat(store->fd, path, flags, 0600);
    }
    return fd < 0 ? cfs_fail_errno("cannot open %s/%s", store->path, path) : fd;
}

int cfs_package_log_mark(const struct cfs_store *store, const char *principal)
{
    cfs_autoclose int fd = open_file(store, CFS_PACKAGE_PENDING, principal);
    return CFS_MIN(fd, 0);
}

/* Ends a line that a crash tore, so that it does not take the next one with it. */
static int end_last_line(int fd)
{
    struct stat file;
    char last = '\n';
    if (fstat(fd, &file) < 0 ||
        (file.st_size && cfs_pread_all(fd, &last, 1, (uint64_t)file.st_size - 1) < 0) ||
        (last != '\n' && cfs_write_all(fd, "\n", 1) < 0))
        return cfs_fail_errno("cannot write the package log");
    return 0;
}

int cfs_package_log_append(const struct cfs_store *store, const char *principal,
                           const struct cfs_buf *lines)
{
    cfs_autoclose int fd = open_file(store, CFS_PACKAGE_LOGS, principal);
    CFS_TRY(fd);
    CFS_TRY(end_last_line(fd));
    if (cfs_write_all(fd, lines->data, lines->size) < 0)
        return cfs_fail_errno("cannot write the package log of %s", principal);
    return 0;
}

int cfs_package_log_open(const struct cfs_store *store, const char *principal,
                         const char *base_name, struct cfs_package_log **out)
{
    cfs_auto(cfs_package_log) log = cfs_alloc(sizeof *log);
    *log = (struct cfs_package_log){store, cfs_strdup(principal), cfs_strdup(base_name),
                                    -1,    json_object(),         .repeats = json_object()};
    if (principal[0] != '+') {
        log->fd = open_file(store, CFS_PACKAGE_LOGS, principal);
        CFS_TRY(log->fd);
        /* The index leaves the mark of a log that is open, and so goes on reading it. */
        if (cfs_flock(log->fd, LOCK_SH) < 0)
            return cfs_fail_errno("cannot lock the package log of %s", principal);
        CFS_TRY(end_last_line(log->fd));
        CFS_TRY(cfs_package_log_mark(store, principal));
    }
    *out = cfs_steal(log);
    return 0;
}

static int add_record(struct cfs_package_log *log, struct cfs_package_record record)
{
    if (log->fd < 0)
        return 0;
    record.time = cfs_now();
    record.base_name = log->base_name;
    cfs_autobuf struct cfs_buf line = {0};
    if (log->torn)
        cfs_buf_u8(&line, '\n');
    cfs_package_record_line(&record, &line);
    log->torn = cfs_write_all(log->fd, line.data, line.size) < 0;
    return log->torn ? cfs_fail_errno("cannot write the package log of %s", log->principal) : 0;
}

int cfs_package_log_add(struct cfs_package_log *log, const char *purl, uint64_t size,
                        enum cfs_package_source source)
{
    cfs_autofree char *key = cfs_format("%s %s", cfs_package_source_name(source), purl);
    /* A download is logged as it begins and as it ends. Readers take the larger size. */
    const json_t *logged = json_object_get(log->added, key);
    if (logged && size <= (uint64_t)json_integer_value(logged))
        return 0;
    CFS_TRY(
        add_record(log, (struct cfs_package_record){.purl = purl, .size = size, .source = source}));
    json_object_set_new_nocheck(log->added, key, json_integer((json_int_t)size));
    return 0;
}

static void write_traffic(struct cfs_package_log *log)
{
    if (log->traffic.requests &&
        add_record(log, (struct cfs_package_record){.traffic = &log->traffic}) == 0)
        log->traffic = (struct cfs_traffic){0};
    log->traffic.purl = NULL;
    log->traffic_written = cfs_monotonic();
}

void cfs_package_log_traffic(struct cfs_package_log *log, const struct cfs_traffic *traffic)
{
    log->traffic.requests++;
    log->traffic.downloaded += traffic->downloaded;
    log->traffic.overruns += traffic->overruns;
    if (traffic->purl && !json_object_get(log->added, traffic->purl)) {
        json_object_set_new_nocheck(log->added, traffic->purl, json_true());
        log->traffic.purl = traffic->purl;
        log->traffic.pooled = traffic->pooled;
    }
    if (log->traffic.purl || cfs_monotonic() - log->traffic_written > CFS_SECOND)
        write_traffic(log);
}

static int count_shown(void *context, const struct cfs_package_record *record)
{
    struct cfs_package_log *log = context;
    if (record->refusal && record->refusal->reason && record->time > log->day_end - 2 * DAY)
        log->budgets[record->refusal->kind].shown++;
    return 0;
}

/* A principal that is started again and again gets no new room by that. */
static void begin_day(struct cfs_package_log *log)
{
    bool first = !log->day_end;
    log->day_end = cfs_now() + DAY;
    json_object_clear(log->repeats);
    for (size_t kind = 0; kind < CFS_REFUSAL_KINDS; kind++)
        log->budgets[kind].shown = 0;
    if (first)
        (void)cfs_package_log_read(log->store, log->principal, count_shown, log);
}

static void write_count(struct cfs_package_log *log, enum cfs_refusal_kind kind)
{
    struct budget *budget = &log->budgets[kind];
    struct cfs_refusal unshown = {kind, .count = budget->counted - budget->written};
    if (unshown.count && add_record(log, (struct cfs_package_record){.refusal = &unshown}) == 0)
        budget->written = budget->counted;
}

void cfs_package_log_refusal(struct cfs_package_log *log, const struct cfs_refusal *refusal)
{
    if (log->fd < 0)
        return;
    if (cfs_now() > log->day_end)
        begin_day(log);
    struct budget *budget = &log->budgets[refusal->kind];
    cfs_autofree char *target = cfs_format("%.*s%s", TARGET_SHOWN_MAX, refusal->target,
                                           strlen(refusal->target) > TARGET_SHOWN_MAX ? "..." : "");
    cfs_autofree char *key = cfs_format("%s %s %s", refusal->method, target, refusal->reason);
    json_int_t repeats = json_integer_value(json_object_get(log->repeats, key));
    struct cfs_refusal shown = {refusal->kind, refusal->method, target, refusal->reason, 1};
    if (budget->shown < CFS_REFUSALS_A_DAY && repeats < REPEATS_SHOWN &&
        add_record(log, (struct cfs_package_record){.refusal = &shown}) == 0) {
        budget->shown++;
        json_object_set_new_nocheck(log->repeats, key, json_integer(repeats + 1));
    } else if (++budget->counted > 2 * budget->written) {
        write_count(log, refusal->kind);
    }
}

int cfs_package_log_label(struct cfs_package_log *log, const char *name, const char *value)
{
    return add_record(log, (struct cfs_package_record){.label = name, .value = value});
}

int cfs_package_log_mounted(struct cfs_package_log *log)
{
    return add_record(log, (struct cfs_package_record){0});
}

void cfs_package_log_free(struct cfs_package_log *log)
{
    if (!log)
        return;
    /* This may run while a failure is on its way to the caller, so the message must stay. */
    cfs_autofree char *message = cfs_strdup(cfs_error());
    if (log->fd >= 0) {
        write_traffic(log);
        for (enum cfs_refusal_kind kind = 0; kind < CFS_REFUSAL_KINDS; kind++)
            write_count(log, kind);
        if (json_object_size(log->added) || log->day_end)
            (void)fdatasync(log->fd);
        /* The index may have taken the first mark away since. */
        (void)cfs_package_log_mark(log->store, log->principal);
    }
    cfs_error_set("%s", message);
    cfs_closep(&log->fd);
    json_decref(log->added);
    json_decref(log->repeats);
    free(log->principal);
    free(log->base_name);
    free(log);
}
