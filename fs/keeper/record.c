/* mount.json. It is about live processes, so it is not synced. */
#include "internal.h"

#include <sodium.h>
#include <sys/file.h>

#define RECORD_FILE "mount.json"

static const char *const PHASES[] = {"serving", "saving", "ended"};

void keeper_record_load(int folder_fd, struct mount_record *out)
{
    *out = (struct mount_record){0};
    json_auto_t *json = NULL;
    const char *dir = "";
    const char *phase = "";
    const char *failure = "";
    json_int_t device = 0;
    json_int_t restarts = 0;
    cfs_autoclose int fd = openat(folder_fd, RECORD_FILE, O_RDONLY | O_CLOEXEC);
    if (fd < 0 || flock(fd, LOCK_SH) < 0 || cfs_json_load(folder_fd, RECORD_FILE, &json) < 0 ||
        json_unpack(json, "{s:s, s:I, s:i, s:i, s:I, s:s, s:s}", "dir_hex", &dir, "device", &device,
                    "keeper_pid", &out->keeper_pid, "server_pid", &out->server_pid, "restarts",
                    &restarts, "phase", &phase, "failure", &failure) < 0)
        return;
    (void)sodium_hex2bin((uint8_t *)out->dir, sizeof out->dir - 1, dir, strlen(dir), NULL, NULL,
                         NULL);
    (void)snprintf(out->failure, sizeof out->failure, "%s", failure);
    out->device = (dev_t)device;
    out->restarts = (uint64_t)restarts;
    for (enum mount_phase i = 0; i < CFS_COUNT(PHASES); i++)
        if (strcmp(phase, PHASES[i]) == 0)
            out->phase = i;
}

int64_t cfs_mount_last_end(const struct cfs_store *store, const char *name, bool note)
{
    cfs_autoclose int folder = cfs_views_folder(store, name);
    struct stat file;
    if (folder < 0 || fstatat(folder, RECORD_FILE, &file, 0) < 0)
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
    cfs_autofree char *text = json_dumps(json, JSON_COMPACT);
    cfs_autofree char *padded = cfs_format("%-*s\n", (int)CFS_BLOCK - 1, text ? text : "");
    cfs_autoclose int fd = openat(folder_fd, RECORD_FILE, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    if (fd < 0 || flock(fd, LOCK_EX) < 0 || cfs_write_all(fd, padded, strlen(padded)) < 0 ||
        ftruncate(fd, (off_t)strlen(padded)) < 0)
        cfs_log("cannot write " RECORD_FILE ": %s", strerror(errno));
}
