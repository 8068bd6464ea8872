/* Answering a command's requests about a view. */
#include "jobs.h"

#include <string.h>

static int send_file(void *context, const char *name, const struct cfs_view_file *file)
{
    (void)context;
    cfs_autobuf struct cfs_buf item = {0};
    cfs_view_file_put(&item, file);
    cfs_buf_add(&item, name, strlen(name));
    job_item(item.data, item.size);
    return 0;
}

static void send_bytes(void *context, const void *data, size_t size)
{
    (void)context;
    job_item(data, size);
}

static void send_text(void *context, const char *text)
{
    send_bytes(context, text, strlen(text));
}

/* A tree operation sets a message only for damage. */
static int explain(int rc)
{
    return rc >= 0 || (rc == -EIO && *cfs_error()) ? rc : cfs_fail(rc, "%s", strerror(-rc));
}

static int resolve(struct cfs_view *view, struct cfs_cursor *request)
{
    cfs_autofree char *path = cfs_take_text(request);
    struct cfs_view_file file;
    CFS_TRY(cfs_view_resolve(view, path, &file));
    return send_file(NULL, "", &file);
}

static int answer(struct cfs_view *view, const struct cfs_keyring *ring, struct cfs_cursor *request)
{
    enum cfs_request kind = cfs_take_u8(request);
    if (kind == CFS_REQUEST_RESOLVE)
        return resolve(view, request);
    if (kind == CFS_REQUEST_CHECK)
        return cfs_view_check(view, ring, send_text, NULL);
    uint64_t node = cfs_take_u64(request);
    if (kind == CFS_REQUEST_LIST)
        return explain(cfs_view_list(view, node, cfs_take_u8(request), send_file, NULL));
    if (kind == CFS_REQUEST_READ) {
        uint64_t offset = cfs_take_u64(request);
        return explain(
            cfs_view_deliver(view, node, offset, cfs_take_u32(request), send_bytes, NULL));
    }
    char target[CFS_TARGET_MAX + 1];
    CFS_TRY(explain(cfs_view_readlink(view, node, target)));
    send_text(NULL, target);
    return 0;
}

void job_answer_requests(struct cfs_view *view, const struct cfs_keyring *ring)
{
    for (uint8_t head[sizeof(uint32_t)];
         cfs_read_all(CFS_FD_LAUNCHER, head, sizeof head) == (ssize_t)sizeof head;) {
        size_t size = cfs_take_u32(&(struct cfs_cursor){head, sizeof head});
        cfs_autofree uint8_t *request = cfs_alloc(size);
        if (cfs_read_all(CFS_FD_LAUNCHER, request, size) != (ssize_t)size)
            return;
        cfs_error_set("%s", "");
        job_end(answer(view, ring, &(struct cfs_cursor){request, size}));
    }
}
