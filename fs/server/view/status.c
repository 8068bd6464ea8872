/* A view's figures, live and as last saved. They are for the operator; no agent sees them. */
#include "internal.h"

#include <stdio.h>

void cfs_view_status(struct cfs_view *view, struct cfs_view_status *out)
{
    VIEW_GUARD(view_lock(view));
    *out = view->status;
    out->limits = view->options.limits;
    out->bytes = view->linked.bytes;
    out->files = view->linked.files;
    out->logical_bytes = view->linked.logical;
}

/* Not synced: only totals would be lost, and the rest is worked out again from the tree. */
int view_status_save(struct cfs_view *view)
{
    struct cfs_view_status status;
    cfs_view_status(view, &status);
    json_auto_t *json = cfs_view_status_to_json(&status);
    (void)json_object_set_new(json, "saved", json_integer(cfs_now()));
    cfs_autoclose int fd = openat(view->state_fd, CFS_STATE_STATUS ".new",
                                  O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    cfs_autofree char *text = json_dumps(json, JSON_INDENT(2));
    if (fd < 0 || !text || cfs_write_all(fd, text, strlen(text)) < 0 ||
        renameat(view->state_fd, CFS_STATE_STATUS ".new", view->state_fd, CFS_STATE_STATUS) < 0)
        return cfs_fail_errno("cannot write " CFS_STATE_STATUS);
    return 0;
}
