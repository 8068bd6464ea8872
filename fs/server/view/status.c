/* A view's figures, live and as last saved. They are for the operator; no agent sees them. */
#include "internal.h"

#include <stdio.h>

#define STATUS_FILE "status.json"
#define FIELD(key, member)                                                                         \
    {                                                                                              \
        key, offsetof(struct cfs_view_status, member)                                              \
    }

static const struct {
    const char *key;
    size_t offset;
} FIELDS[] = {
    FIELD("quota", limits.quota),
    FIELD("max_files", limits.max_files),
    FIELD("max_file_size", limits.max_file_size),
    FIELD("bytes", bytes),
    FIELD("files", files),
    FIELD("logical_bytes", logical_bytes),
    FIELD("backlog_files", backlog_files),
    FIELD("backlog_bytes", backlog_bytes),
    FIELD("hit_files", hit_files),
    FIELD("hit_bytes", hit_bytes),
    FIELD("written_files", written_files),
    FIELD("written_bytes", written_bytes),
    FIELD("integrity_failures", integrity_failures),
};

json_t *cfs_view_status_to_json(const struct cfs_view_status *status)
{
    json_t *json = json_object();
    for (size_t i = 0; i < CFS_COUNT(FIELDS); i++) {
        uint64_t value = 0;
        memcpy(&value, (const char *)status + FIELDS[i].offset, sizeof value);
        (void)json_object_set_new(json, FIELDS[i].key, json_integer((json_int_t)value));
    }
    return json;
}

void cfs_view_status_from_json(const json_t *json, struct cfs_view_status *out)
{
    for (size_t i = 0; i < CFS_COUNT(FIELDS); i++) {
        uint64_t value = (uint64_t)json_integer_value(json_object_get(json, FIELDS[i].key));
        memcpy((char *)out + FIELDS[i].offset, &value, sizeof value);
    }
}

void cfs_view_status(struct cfs_view *view, struct cfs_view_status *out)
{
    VIEW_GUARD(view_lock(view));
    *out = view->status;
    out->limits = view->options.limits;
    out->bytes = view->linked.bytes;
    out->files = view->linked.files;
    out->logical_bytes = view->linked.logical;
}

int64_t view_status_load(int state_fd, struct cfs_view_status *out)
{
    json_auto_t *json = NULL;
    (void)cfs_json_load(state_fd, STATUS_FILE, &json);
    cfs_view_status_from_json(json, out);
    return json_integer_value(json_object_get(json, "saved"));
}

/* Not synced: only totals would be lost, and the rest is worked out again from the tree. */
int view_status_save(struct cfs_view *view)
{
    struct cfs_view_status status;
    cfs_view_status(view, &status);
    json_auto_t *json = cfs_view_status_to_json(&status);
    (void)json_object_set_new(json, "saved", json_integer(cfs_now()));
    cfs_autoclose int fd =
        openat(view->state_fd, STATUS_FILE ".new", O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    cfs_autofree char *text = json_dumps(json, JSON_INDENT(2));
    if (fd < 0 || !text || cfs_write_all(fd, text, strlen(text)) < 0 ||
        renameat(view->state_fd, STATUS_FILE ".new", view->state_fd, STATUS_FILE) < 0)
        return cfs_fail_errno("cannot write " STATUS_FILE);
    return 0;
}
