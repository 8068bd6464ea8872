/* The supervisor's socket. It is in the store, so only the store's owner can reach it. */
#include "internal.h"

#include <sys/socket.h>
#include <sys/un.h>

#define BACKLOG 64

/* Through the folder's descriptor, since its path may be too long for a socket's address. */
static struct sockaddr_un address_in(int folder_fd)
{
    struct sockaddr_un address = {AF_UNIX};
    (void)snprintf(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d/" FOLDER_SOCKET,
                   folder_fd);
    return address;
}

int channel_listen(int folder_fd)
{
    struct sockaddr_un address = address_in(folder_fd);
    cfs_autoclose int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0 || bind(fd, (struct sockaddr *)&address, sizeof address) < 0 ||
        listen(fd, BACKLOG) < 0)
        return cfs_fail_errno("cannot make the supervisor's socket");
    return cfs_steal_fd(&fd);
}

int channel_send(int fd, const json_t *message)
{
    cfs_autofree char *text = json_dumps(message, JSON_COMPACT);
    if (!text || send(fd, text, strlen(text), MSG_NOSIGNAL) != (ssize_t)strlen(text))
        return cfs_fail_errno("cannot reach the container's supervisor");
    return 0;
}

static size_t read_piece(void *buffer, size_t size, void *fd)
{
    ssize_t got = TEMP_FAILURE_RETRY(read(*(int *)fd, buffer, size));
    return got < 0 ? (size_t)-1 : (size_t)got;
}

int channel_receive(int fd, json_t **out)
{
    *out = json_load_callback(read_piece, &fd, JSON_DISABLE_EOF_CHECK, NULL);
    return *out ? 0 : cfs_fail(-EPIPE, "the container's supervisor ended without an answer");
}

int channel_ask(const char *folder, json_t *request, json_t **answer)
{
    json_auto_t *owned = request;
    cfs_autoclose int folder_fd = cfs_open_dir(AT_FDCWD, folder);
    cfs_autoclose int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    struct sockaddr_un address = address_in(folder_fd);
    if (folder_fd < 0 || connect(fd, (struct sockaddr *)&address, sizeof address) < 0)
        return cfs_fail(-ESRCH, "no supervisor listens in %s", folder);
    CFS_TRY(channel_send(fd, owned));
    CFS_TRY(channel_receive(fd, answer));
    const char *error = cfs_json_text(*answer, "error");
    return error ? cfs_fail(-EIO, "%s", error) : 0;
}
