/* mount.json. It is about live processes, so it is not synced. */
#include "shared.h"

#include <sodium.h>
#include <sys/file.h>

#define RECORD_MAX (32 * CFS_KIB)
#define LOCK_TRIES 1000
#define LOCK_WAIT_US 1000

static const char *const PHASES[] = {"serving", "saving", "ended"};

/* Neither waits for long nor reads much, whatever has the record's name. */
static json_t *read_record(int folder_fd)
{
    cfs_autoclose int fd =
        openat(folder_fd, CFS_VIEW_MOUNT_RECORD, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    struct stat file;
    if (fd < 0 || fstat(fd, &file) < 0 || !S_ISREG(file.st_mode))
        return NULL;
    for (int tries = 0; flock(fd, LOCK_SH | LOCK_NB) < 0 && tries < LOCK_TRIES; tries++)
        (void)usleep(LOCK_WAIT_US);
    cfs_autofree char *text = cfs_alloc(RECORD_MAX);
    ssize_t size = cfs_read_all(fd, text, RECORD_MAX);
    return size > 0 ? json_loadb(text, (size_t)size, 0, NULL) : NULL;
}

void keeper_record_load(int folder_fd, struct mount_record *out)
{
    *out = (struct mount_record){0};
    json_auto_t *json = read_record(folder_fd);
    const char *dir = "";
    const char *phase = "";
    const char *failure = "";
    json_int_t device = 0;
    json_int_t restarts = 0;
    if (json_unpack(json, "{s:s, s:I, s:i, s:i, s:I, s:s, s:s}", "dir_hex", &dir, "device", &device,
                    "keeper_pid", &out->keeper_pid, "server_pid", &out->server_pid, "restarts",
                    &restarts, "phase", &phase, "failure", &failure) < 0)
        return;
    (void)sodium_hex2bin((uint8_t *)out->dir, sizeof out->dir - 1, dir, strlen(dir), NULL, NULL,
                         NULL);
    (void)snprintf(out->failure, sizeof out->failure, "%s", failure);
    out->device = (dev_t)device;
    out->restarts = (uint64_t)restarts;
    out->files_saved = (uint64_t)json_integer_value(json_object_get(json, "files_saved"));
    out->files_to_save = (uint64_t)json_integer_value(json_object_get(json, "files_to_save"));
    for (enum mount_phase i = 0; i < CFS_COUNT(PHASES); i++)
        if (strcmp(phase, PHASES[i]) == 0)
            out->phase = i;
}

/* The file is rewritten in place and never shrinks below a block, so a full disk cannot stop it. */
void keeper_record_save(int folder_fd, const struct mount_record *record)
{
    char dir[2 * sizeof record->dir];
    (void)sodium_bin2hex(dir, sizeof dir, (const uint8_t *)record->dir, strlen(record->dir));
    json_auto_t *json =
        json_pack("{s:s, s:I, s:i, s:i, s:I, s:s, s:o}", "dir_hex", dir, "device",
                  (json_int_t)record->device, "keeper_pid", record->keeper_pid, "server_pid",
                  record->server_pid, "restarts", (json_int_t)record->restarts, "phase",
                  PHASES[record->phase], "failure", cfs_json_bytes(record->failure));
    (void)json_object_set_new(json, "files_saved", json_integer((json_int_t)record->files_saved));
    (void)json_object_set_new(json, "files_to_save",
                              json_integer((json_int_t)record->files_to_save));
    cfs_autofree char *text = json_dumps(json, JSON_COMPACT);
    cfs_autofree char *padded = cfs_format("%-*s\n", (int)CFS_BLOCK - 1, text ? text : "");
    cfs_autoclose int fd =
        openat(folder_fd, CFS_VIEW_MOUNT_RECORD, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    if (fd < 0 || flock(fd, LOCK_EX) < 0 || cfs_write_all(fd, padded, strlen(padded)) < 0 ||
        ftruncate(fd, (off_t)strlen(padded)) < 0)
        cfs_log("cannot write " CFS_VIEW_MOUNT_RECORD ": %s", strerror(errno));
}

/* The store's own path may be too long for a socket's address. */
struct sockaddr_un keeper_control_address(int folder_fd)
{
    struct sockaddr_un address = {AF_UNIX};
    (void)snprintf(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d/" CFS_VIEW_CONTROL,
                   folder_fd);
    return address;
}
