/* The operator's side of a server's control socket. The keeper makes the socket, so it is still
 * there while a server is being replaced. */
#include "keeper/shared/shared.h"

#include <poll.h>

#define RETRY_US 5000
/* Past this, the figures that the view last saved are shown instead. */
#define STATUS_WITHIN_MS 5000
#define RELOAD_WITHIN_MS 60000
/* A flush may have gigabytes to hash, so it has long. Meanwhile the server must go on answering
 * for its status, or it is taken to be stuck. */
#define FLUSH_WITHIN_MS 600000
#define ASK_STATUS_EVERY_MS 1000
#define STUCK_AFTER_MS 10000

/* Gives a connection on which the command was sent. */
static int send_command(const struct cfs_store *store, const char *name, char command)
{
    cfs_autoclose int folder = cfs_views_folder(store, name);
    CFS_TRY(folder);
    struct sockaddr_un address = keeper_control_address(folder);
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
    char text[CFS_STATUS_MAX];
    ssize_t size = recv(fd, text, sizeof text, 0);
    json_auto_t *json = size > 0 ? json_loadb(text, (size_t)size, 0, NULL) : NULL;
    if (!json)
        return -EAGAIN;
    const char *error = cfs_json_text(json, "error");
    cfs_autofree char *shown = cfs_strdup(error ? error : "");
    cfs_blank_controls(shown);
    if (error)
        return cfs_fail(json_integer_value(json_object_get(json, "errno")) == ENOSPC ? -ENOSPC
                                                                                     : -EIO,
                        "%s", shown);
    cfs_view_status_from_json(json, status);
    return 0;
}

/* A server that is saving its view after an unmount answers no commands. */
static bool is_saving(const struct cfs_store *store, const char *name)
{
    cfs_autoclose int folder = cfs_views_folder(store, name);
    struct mount_record record;
    keeper_record_load(folder, &record);
    return record.phase == PHASE_SAVING;
}

static int take_flush_answer(const struct cfs_store *store, const char *name, int fd,
                             int64_t deadline, struct cfs_view_status *status)
{
    for (;;) {
        int rc = take_answer(fd, ASK_STATUS_EVERY_MS, status);
        if (rc != -ETIMEDOUT || cfs_monotonic() > deadline)
            return rc;
        cfs_autoclose int probe = send_command(store, name, CFS_CONTROL_STATUS);
        struct pollfd either[] = {{fd, POLLIN}, {probe, POLLIN}};
        if (poll(either, CFS_COUNT(either), STUCK_AFTER_MS) == 0 && !is_saving(store, name))
            return rc;
    }
}

/* Tries for as long as the view is mounted, and leaves in `info` how it last was. */
static int ask(const struct cfs_store *store, const char *name, char command, int timeout_ms,
               struct cfs_view_info *info)
{
    for (int64_t deadline = cfs_monotonic() + timeout_ms * CFS_MILLISECOND;;
         (void)usleep(RETRY_US)) {
        CFS_TRY(cfs_views_info(store, name, info));
        if (!info->mounted || (command != CFS_CONTROL_FLUSH && is_saving(store, name)))
            return 0;
        cfs_autoclose int fd = send_command(store, name, command);
        int rc = fd;
        if (fd >= 0 && command == CFS_CONTROL_FLUSH)
            rc = take_flush_answer(store, name, fd, deadline, &info->status);
        else if (fd >= 0)
            rc = take_answer(fd, timeout_ms, &info->status);
        if (rc == -EAGAIN && cfs_monotonic() > deadline)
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
    CFS_TRY(folder);
    struct mount_record record;
    keeper_record_load(folder, &record);
    out->restarts = record.restarts;
    if (out->info.mounted) {
        memcpy(out->dir, record.dir, sizeof out->dir);
        out->keeper_pid = out->info.keeper_died ? 0 : record.keeper_pid;
        out->server_pid = record.server_pid;
        return 0;
    }
    /* A mount that has just started or ended would look the same, so the kernel is asked too. */
    struct mount_point point;
    out->dead = record.dir[0] && (record.phase != PHASE_ENDED || record.failure[0]) &&
                keeper_point_find(record.dir, &point) == 0 && point.device == record.device &&
                keeper_point_is_dead(&point);
    if (out->dead)
        memcpy(out->dir, record.dir, sizeof out->dir);
    return 0;
}

char *cfs_mount_trouble(const struct cfs_mount_status *status)
{
    cfs_autofree char *dir = cfs_escape(status->dir);
    if (status->dead)
        return cfs_format(
            "its keeper and server died, so its mount at %s gives only errors; mount it again",
            dir);
    if (status->info.keeper_died)
        return cfs_format("its keeper died, so new files are not deduplicated and its server would "
                          "not be restarted; unmount %s and mount it again",
                          dir);
    return NULL;
}

int64_t cfs_mount_last_end(const struct cfs_store *store, const char *name, bool note)
{
    cfs_autoclose int folder = cfs_views_folder(store, name);
    struct stat file;
    if (folder < 0 || fstatat(folder, CFS_VIEW_MOUNT_RECORD, &file, 0) < 0)
        return 0;
    cfs_autoclose int lock = note ? cfs_views_lock(store, name, false) : -1;
    struct mount_record record;
    keeper_record_load(folder, &record);
    if (record.phase == PHASE_ENDED)
        return file.st_mtim.tv_sec * CFS_SECOND + file.st_mtim.tv_nsec;
    record.phase = PHASE_ENDED;
    if (lock >= 0)
        keeper_record_save(folder, &record);
    return cfs_now();
}

int cfs_mount_flush(const struct cfs_store *store, const char *name)
{
    struct cfs_view_info info;
    return ask(store, name, CFS_CONTROL_FLUSH, FLUSH_WITHIN_MS, &info);
}

/* ---- Giving files ---- */

static int unless_gone(int rc)
{
    return rc == -EAGAIN ? cfs_fail(rc, "its server has stopped") : rc;
}

int cfs_mount_give_begin(const struct cfs_store *store, const char *name)
{
    return unless_gone(send_command(store, name, CFS_CONTROL_GIVE));
}

static int send_packet(int fd, const void *data, size_t size)
{
    while (send(fd, data, size, MSG_NOSIGNAL) < 0) {
        if (errno != EAGAIN)
            return unless_gone(-EAGAIN);
        if (TEMP_FAILURE_RETRY(poll(&(struct pollfd){fd, POLLOUT}, 1, CFS_PREFETCHED_WITHIN_MS)) <=
            0)
            return cfs_fail(-ETIMEDOUT, "its server does not answer");
    }
    return 0;
}

int cfs_mount_give_file(int fd, const struct cfs_prefetched_file *prefetched)
{
    cfs_autobuf struct cfs_buf header = {0};
    cfs_buf_u64(&header, prefetched->size);
    cfs_buf_u8(&header, prefetched->replace);
    const char *texts[] = {prefetched->path, prefetched->link, prefetched->purl};
    for (size_t i = 0; i < CFS_COUNT(texts); i++)
        cfs_buf_add(&header, texts[i], strlen(texts[i]) + 1);
    CFS_TRY(send_packet(fd, header.data, header.size));
    for (uint64_t at = 0; at < prefetched->size;) {
        const void *data = NULL;
        ssize_t size = prefetched->read(prefetched->context, &data);
        CFS_TRY((int)size);
        CFS_TRY(send_packet(fd, data, (size_t)size));
        at += (uint64_t)size;
    }
    return 0;
}

int cfs_mount_give_end(int fd)
{
    struct cfs_view_status status;
    (void)shutdown(fd, SHUT_WR);
    return unless_gone(take_answer(fd, CFS_PREFETCHED_WITHIN_MS, &status));
}

/* ---- Revocations ---- */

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
    int64_t began = cfs_monotonic();
    for (size_t i = 0; i < names.count; i++) {
        /* Each has had the time so far, so the waits for stuck servers do not add up. */
        int64_t left = RELOAD_WITHIN_MS - (cfs_monotonic() - began) / CFS_MILLISECOND;
        struct cfs_view_info info;
        int result = ask(store, names.items[i], CFS_CONTROL_RELOAD_REVOCATIONS,
                         (int)CFS_MAX(left, STATUS_WITHIN_MS), &info);
        if (result < 0 && result != -ENOENT && rc == 0) {
            rc = result;
            reason = cfs_strdup(cfs_error());
        }
    }
    return rc < 0 ? cfs_fail(rc, "%s", reason) : 0;
}
