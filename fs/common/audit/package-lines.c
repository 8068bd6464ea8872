/* The lines of a package log, each of which is a JSON object. */
#include "carrelfs/common/package-log.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

static const char *const SOURCES[] = {[CFS_FROM_BASE] = "base",
                                      [CFS_FROM_PREFETCH] = "prefetch",
                                      [CFS_FROM_UPSTREAM] = "upstream",
                                      [CFS_FROM_VIEW] = "view"};
static const char *const KINDS[CFS_REFUSAL_KINDS] = {
    [CFS_REFUSAL_PROBE] = "probe",    [CFS_REFUSAL_ROUTE] = "route",
    [CFS_REFUSAL_POLICY] = "policy",  [CFS_REFUSAL_HOST] = "host",
    [CFS_REFUSAL_LIMIT] = "limit",    [CFS_REFUSAL_FAILURE] = "failure",
    [CFS_REFUSAL_ROUTINE] = "routine"};

const char *cfs_package_source_name(enum cfs_package_source source)
{
    return SOURCES[source];
}

const char *cfs_refusal_kind_name(enum cfs_refusal_kind kind)
{
    return KINDS[kind];
}

static json_t *members_of(const struct cfs_package_record *record)
{
    const struct cfs_refusal *refusal = record->refusal;
    const struct cfs_traffic *traffic = record->traffic;
    if (record->purl)
        return json_pack("{so sI ss}", "purl", cfs_json_bytes(record->purl), "size",
                         (json_int_t)record->size, "from", SOURCES[record->source]);
    if (record->label)
        return json_pack("{so so}", "label", cfs_json_bytes(record->label), "value",
                         cfs_json_bytes(record->value));
    if (refusal)
        return json_pack("{ss ss* ss* ss* sI}", "refused", KINDS[refusal->kind], "method",
                         refusal->method, "target", refusal->target, "reason", refusal->reason,
                         "count", (json_int_t)refusal->count);
    if (traffic)
        return json_pack("{sI sI sI ss*}", "requests", (json_int_t)traffic->requests, "downloaded",
                         (json_int_t)traffic->downloaded, "overruns", (json_int_t)traffic->overruns,
                         traffic->pooled ? "pooled" : "fetched", traffic->purl);
    return json_object();
}

void cfs_package_record_line(const struct cfs_package_record *record, struct cfs_buf *out)
{
    json_auto_t *line =
        json_pack("{sI ss}", "time", (json_int_t)record->time, "base_name", record->base_name);
    json_object_update_new(line, members_of(record));
    cfs_autofree char *text = json_dumps(line, JSON_COMPACT);
    cfs_buf_printf(out, "%s\n", text);
}

static uint64_t count_at(const json_t *line, const char *key)
{
    json_int_t count = json_integer_value(json_object_get(line, key));
    return (uint64_t)CFS_MAX(count, 0);
}

/* Gives `count` if it is none of them. */
static unsigned find_name(const char *const *names, unsigned count, const char *name)
{
    unsigned at = 0;
    while (at < count && !(name && strcmp(names[at], name) == 0))
        at++;
    return at;
}

static int visit_line(const json_t *line, cfs_package_record_visitor *visit, void *context)
{
    struct cfs_refusal refusal = {
        find_name(KINDS, CFS_REFUSAL_KINDS, cfs_json_text(line, "refused")),
        cfs_json_text(line, "method"), cfs_json_text(line, "target"), cfs_json_text(line, "reason"),
        count_at(line, "count")};
    const char *pooled = cfs_json_text(line, "pooled");
    struct cfs_traffic traffic = {pooled ? pooled : cfs_json_text(line, "fetched"), pooled != NULL,
                                  count_at(line, "downloaded"), count_at(line, "overruns"),
                                  count_at(line, "requests")};
    struct cfs_package_record record = {
        .time = (int64_t)count_at(line, "time"),
        .base_name = cfs_json_text(line, "base_name"),
        .purl = cfs_json_text(line, "purl"),
        .size = count_at(line, "size"),
        .source = find_name(SOURCES, CFS_COUNT(SOURCES), cfs_json_text(line, "from")),
        .label = cfs_json_text(line, "label"),
        .value = cfs_json_text(line, "value"),
        .refusal = refusal.kind < CFS_REFUSAL_KINDS ? &refusal : NULL,
        .traffic = traffic.requests ? &traffic : NULL};
    bool sound = record.base_name && !record.label == !record.value &&
                 (!record.purl || record.source < CFS_COUNT(SOURCES));
    return sound ? visit(context, &record) : 0;
}

int cfs_package_log_read_from(const struct cfs_store *store, const char *principal,
                              uint64_t *offset, cfs_package_record_visitor *visit, void *context)
{
    CFS_TRY(cfs_principal_check(principal));
    cfs_autofree char *path = cfs_format(CFS_PACKAGE_LOGS "/%s", principal);
    cfs_autoclose int fd = openat(store->fd, path, O_RDONLY | O_CLOEXEC);
    struct stat file;
    if (fd < 0 || fstat(fd, &file) < 0)
        return errno == ENOENT ? 0 : cfs_fail_errno("cannot open %s/%s", store->path, path);
    if (*offset > (uint64_t)file.st_size) /* it has expired, and begun again */
        *offset = 0;
    size_t size = (uint64_t)file.st_size - *offset;
    cfs_autofree char *text = cfs_alloc(size + 1);
    ssize_t got = cfs_pread_all(fd, text, size, *offset);
    if (got < 0)
        return cfs_fail_errno("cannot read %s/%s", store->path, path);
    for (const char *at = text, *next; (next = memchr(at, '\n', (size_t)(text + got - at)));
         at = next + 1) {
        json_auto_t *line = json_loadb(at, (size_t)(next - at), 0, NULL);
        *offset += (uint64_t)(next + 1 - at);
        CFS_TRY(visit_line(line, visit, context));
    }
    return 0;
}

int cfs_package_log_read(const struct cfs_store *store, const char *principal,
                         cfs_package_record_visitor *visit, void *context)
{
    return cfs_package_log_read_from(store, principal, &(uint64_t){0}, visit, context);
}
