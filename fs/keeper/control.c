/* The operator's side of a server's control socket. The keeper makes the socket, so it is still
 * there while a server is being replaced. */
#include "internal.h"

#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>

#define RETRY_US 5000
#define BACKLOG 64
/* Past this, the figures that the view last saved are shown instead. */
#define STATUS_WITHIN_MS 5000
#define RELOAD_WITHIN_MS 60000

/* The store's own path may be too long for a socket's address. */
static struct sockaddr_un address_in(int folder_fd)
{
    struct sockaddr_un address = {AF_UNIX};
    (void)snprintf(address.sun_path, sizeof address.sun_path,
                   "/proc/self/fd/%d/" CFS_CONTROL_SOCKET, folder_fd);
    return address;
}

int keeper_control_listen(int folder_fd)
{
    struct sockaddr_un address = address_in(folder_fd);
    (void)unlinkat(folder_fd, CFS_CONTROL_SOCKET, 0);
    cfs_autoclose int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0 || bind(fd, (struct sockaddr *)&address, sizeof address) < 0 ||
        listen(fd, BACKLOG) < 0)
        return cfs_fail_errno("cannot make the view's control socket");
    return cfs_steal_fd(&fd);
}

/* Gives a connection on which the command was sent. */
static int send_command(const struct cfs_store *store, const char *name, char command)
{
    cfs_autoclose int folder = cfs_views_folder(store, name);
    if (folder < 0)
        return folder;
    struct sockaddr_un address = address_in(folder);
    cfs_autoclose int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0 || connect(fd, (struct sockaddr *)&address, sizeof address) < 0 ||
        send(fd, &command, 1, MSG_NOSIGNAL) < 0)
        return -EAGAIN;
    return cfs_steal_fd(&fd);
}

/* -EAGAIN if the server went away first. */
static int take_answer(int fd, int timeout_ms, struct cfs_view_status *status)
{
    struct pollfd connection = {fd, POLLIN};
    if (TEMP_FAILURE_RETRY(poll(&connection, 1, timeout_ms)) == 0)
        return cfs_fail(-ETIMEDOUT, "its server does not answer");
    char text[CFS_CONTROL_ANSWER_MAX];
    ssize_t size = recv(fd, text, sizeof text, 0);
    json_auto_t *json = size > 0 ? json_loadb(text, (size_t)size, 0, NULL) : NULL;
    if (!json)
        return -EAGAIN;
    const char *error = json_string_value(json_object_get(json, "error"));
    if (error)
        return cfs_fail(json_integer_value(json_object_get(json, "errno")) == ENOSPC ? -ENOSPC
                                                                                     : -EIO,
                        "%s", error);
    cfs_view_status_from_json(json, status);
    return 0;
}

/* Its mount is gone then, and its server hears no one. */
static bool is_saving(const struct cfs_store *store, const char *name)
{
    cfs_autoclose int folder = cfs_views_folder(store, name);
    struct mount_record record;
    keeper_record_load(folder, &record);
    return record.phase == PHASE_SAVING;
}

/* Tries for as long as the view is mounted, and leaves in `info` how it last was. */
static int ask(const struct cfs_store *store, const char *name, char command, int timeout_ms,
               struct cfs_view_info *info)
{
    for (int64_t start = cfs_monotonic();; (void)usleep(RETRY_US)) {
        CFS_TRY(cfs_views_info(store, name, info));
        if (!info->mounted || (command != CFS_CONTROL_FLUSH && is_saving(store, name)))
            return 0;
        cfs_autoclose int fd = send_command(store, name, command);
        int rc = fd < 0 ? fd : take_answer(fd, timeout_ms, &info->status);
        if (rc == -EAGAIN && timeout_ms >= 0 &&
            cfs_monotonic() - start > timeout_ms * CFS_MILLISECOND)
            rc = cfs_fail(-ETIMEDOUT, "its server does not answer");
        if (rc != -EAGAIN)
            return rc < 0 ? cfs_context(rc, "the view of %s", name) : 0;
    }
}

int cfs_mount_status(const struct cfs_store *store, const char *name, struct cfs_mount_status *out)
{
    *out = (struct cfs_mount_status){0};
    int rc = ask(store, name, CFS_CONTROL_STATUS, STATUS_WITHIN_MS, &out->info);
    if (rc < 0 && rc != -ETIMEDOUT)
        return rc;
    cfs_autoclose int folder = cfs_views_folder(store, name);
    if (folder < 0)
        return folder;
    struct mount_record record;
    keeper_record_load(folder, &record);
    out->restarts = record.restarts;
    if (out->info.mounted) {
        memcpy(out->dir, record.dir, sizeof out->dir);
        out->keeper_pid = record.keeper_pid;
        out->server_pid = record.server_pid;
    }
    return 0;
}

int cfs_mount_reload_revocations(const struct cfs_store *store, const char *name)
{
    struct cfs_view_info info;
    return ask(store, name, CFS_CONTROL_RELOAD_REVOCATIONS, RELOAD_WITHIN_MS, &info);
}

int cfs_mount_flush(const struct cfs_store *store, const char *name)
{
    struct cfs_view_info info;
    return ask(store, name, CFS_CONTROL_FLUSH, -1, &info);
}

int cfs_mount_reload_all_revocations(const struct cfs_store *store)
{
    cfs_autostrings struct cfs_strings names = {0};
    CFS_TRY(cfs_views_list(store, true, &names));
    /* All are told before any is waited for, so that a slow one delays no other. */
    for (size_t i = 0; i < names.count; i++) {
        int fd = send_command(store, names.items[i], CFS_CONTROL_RELOAD_REVOCATIONS);
        cfs_closep(&fd);
    }
    int rc = 0;
    cfs_autofree char *reason = NULL;
    for (size_t i = 0; i < names.count; i++) {
        int result = cfs_mount_reload_revocations(store, names.items[i]);
        if (result < 0 && result != -ENOENT && rc == 0) {
            rc = result;
            reason = cfs_strdup(cfs_error());
        }
    }
    return rc < 0 ? cfs_fail(rc, "%s", reason) : 0;
}
