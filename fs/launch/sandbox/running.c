/* The records of the running sandboxes. */
#include "carrelfs/launch/running.h"
#include "carrelfs/common/paths.h"
#include "launch/sandbox/internal.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#define RECORD "run.json"
#define CLAIM_LOCK "runs"
#define RETRY_US 20000

struct cfs_running {
    struct cfs_tmpdir *folder;
    json_t *record;
    int marks;
};

/* It need not outlast the host, so it is not synced. */
static int save(const struct cfs_running *running)
{
    int dir = running->folder->fd;
    cfs_autoclose int fd = openat(dir, "next", O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    if (fd < 0 || json_dumpfd(running->record, fd, 0) < 0 || renameat(dir, "next", dir, RECORD) < 0)
        return cfs_fail_errno("cannot write %s/" RECORD, running->folder->path);
    return 0;
}

/* Fills an object, by principal. */
static int load_all(const struct cfs_store *store, json_t *records)
{
    cfs_autostrings struct cfs_strings names = {0};
    cfs_autoclose int tmp = cfs_open_dir(store->fd, CFS_DIR_TMP);
    CFS_TRY(tmp);
    CFS_TRY(cfs_list_dir(tmp, ".", &names));
    for (size_t i = 0; i < names.count; i++) {
        cfs_autoclose int folder = cfs_open_dir(tmp, names.items[i]);
        json_auto_t *record = NULL;
        if (folder >= 0 && cfs_json_load(folder, RECORD, &record) == 0 &&
            flock(folder, LOCK_SH | LOCK_NB) < 0 && cfs_json_text(record, "principal"))
            json_object_set(records, cfs_json_text(record, "principal"), record);
    }
    return 0;
}

/* ---- Marks ----
 * A run locks a byte of CLAIM_LOCK for its principal, for each inode that it can write, and for
 * each that holds one of those. A launch reads the records only if it meets such a mark, so its
 * time does not follow their number. */

static struct flock byte_for(short type, const char *kind, const char *name)
{
    cfs_autofree char *text = cfs_format("%s %s", kind, name);
    struct cfs_digest digest = cfs_sha256(text, strlen(text));
    uint64_t number = cfs_take_u64(&(struct cfs_cursor){digest.bytes, sizeof digest.bytes});
    return (struct flock){.l_type = type, .l_start = (off_t)(number >> 2), .l_len = 1};
}

static int set_mark(int marks, const char *kind, const char *name)
{
    struct flock byte = byte_for(F_RDLCK, kind, name);
    return fcntl(marks, F_OFD_SETLK, &byte) < 0 ? cfs_fail_errno("cannot record the run") : 0;
}

static bool is_marked(int marks, const char *kind, const char *name)
{
    struct flock byte = byte_for(F_WRLCK, kind, name);
    return fcntl(marks, F_OFD_GETLK, &byte) < 0 || byte.l_type != F_UNLCK;
}

/* The path's own inode is the first. NULL past the root. */
static const char *inode_of(const json_t *path, size_t level)
{
    return json_string_value(json_array_get(json_object_get(path, "inodes"), level));
}

static int mark_path(int marks, const json_t *path)
{
    for (size_t i = 0; inode_of(path, i); i++)
        CFS_TRY(set_mark(marks, i ? "holds" : "writable", inode_of(path, i)));
    return 0;
}

static bool meets_marks(int marks, const json_t *path)
{
    for (size_t i = 0; inode_of(path, i); i++)
        if (is_marked(marks, "writable", inode_of(path, i)) ||
            (!i && is_marked(marks, "holds", inode_of(path, i))))
            return true;
    return false;
}

/* ---- Writable paths ---- */

/* A path is known by the inodes from it up to the root, which a symlink or a bind mount does not
 * change. */
static json_t *describe_path(const char *path)
{
    cfs_autofree char *real = realpath(path, NULL);
    json_t *inodes = json_array();
    json_t *described =
        json_pack("{s:o, s:o}", "path", cfs_json_bytes(real ? real : path), "inodes", inodes);
    struct stat status;
    for (char *slash = real; slash && stat(*real ? real : "/", &status) == 0;) {
        json_array_append_new(
            inodes, json_sprintf("%ju:%ju", (uintmax_t)status.st_dev, (uintmax_t)status.st_ino));
        if ((slash = strrchr(real, '/')))
            *slash = '\0';
    }
    return described;
}

static bool lies_within(const json_t *path, const json_t *folder)
{
    for (size_t i = 0; inode_of(folder, 0) && inode_of(path, i); i++)
        if (strcmp(inode_of(path, i), inode_of(folder, 0)) == 0)
            return true;
    return false;
}

/* The first of `writable` is the working directory, and the others were named. */
static bool is_named(const json_t *path, const json_t *writable)
{
    for (size_t i = 1; i < json_array_size(writable); i++)
        if (lies_within(path, json_array_get(writable, i)))
            return true;
    return false;
}

static int check_apart(const json_t *ours, const char *other, const json_t *theirs)
{
    const json_t *directory = json_array_get(ours, 0);
    for (size_t i = 0; i < json_array_size(theirs); i++) {
        const json_t *path = json_array_get(theirs, i);
        const json_t *shared = lies_within(directory, path)   ? directory
                               : lies_within(path, directory) ? path
                                                              : NULL;
        if (shared && !is_named(shared, ours))
            return cfs_fail(-EBUSY,
                            "%s is running and can write to %s, so the two could talk through it: "
                            "give each a folder of its own, or share it with --rw %s",
                            other, cfs_json_text(shared, "path"), cfs_json_text(shared, "path"));
    }
    return 0;
}

static int check_claim(const struct cfs_store *store, int marks, const char *principal,
                       const json_t *writable)
{
    json_auto_t *records = json_object(), *system = describe_path("/usr");
    const json_t *directory = json_array_get(writable, 0);
    if (is_marked(marks, "principal", principal) || meets_marks(marks, directory))
        CFS_TRY(load_all(store, records));
    if (json_object_get(records, principal))
        return cfs_fail(-EALREADY, "%s is running already", principal);
    if (lies_within(directory, system) && !is_named(directory, writable))
        return cfs_fail(-EBUSY,
                        "every sandbox can read the working directory %s, since it is in /usr: "
                        "move it, or share it with --rw .",
                        cfs_json_text(directory, "path"));
    const char *other = NULL;
    json_t *record = NULL;
    json_object_foreach (records, other, record)
        CFS_TRY(check_apart(writable, other, json_object_get(record, "writable")));
    return 0;
}

/* ---- A record's life ---- */

int cfs_running_claim(const struct cfs_store *store, const char *principal,
                      const struct cfs_sandbox_command *command, json_t *options,
                      struct cfs_running **out)
{
    cfs_auto(cfs_running) running = cfs_alloc(sizeof *running);
    json_t *writable = json_pack("[o]", describe_path(command->directory));
    for (size_t i = 0; i < command->launch->writable.count; i++)
        json_array_append_new(writable, describe_path(command->launch->writable.items[i]));
    running->record = json_pack("{s:s, s:o, s:O}", "principal", principal, "writable", writable,
                                "options", options);
    running->marks = cfs_store_lock(store, CLAIM_LOCK, true);
    CFS_TRY(running->marks);
    CFS_TRY(check_claim(store, running->marks, principal, writable));
    CFS_TRY(set_mark(running->marks, "principal", principal));
    for (size_t i = 0; i < json_array_size(writable); i++)
        CFS_TRY(mark_path(running->marks, json_array_get(writable, i)));
    CFS_TRY(cfs_tmpdir_new(store, &running->folder));
    CFS_TRY(save(running));
    (void)flock(running->marks, LOCK_UN);
    *out = cfs_steal(running);
    return 0;
}

int cfs_running_started(void *context, pid_t init)
{
    struct cfs_running *running = context;
    cfs_autofree char *path = cfs_format("/proc/%d/ns/mnt", (int)init);
    struct stat mounts;
    if (stat(path, &mounts) < 0)
        return cfs_fail_errno("cannot find the sandbox's namespaces");
    json_object_set_new(running->record, "init", json_integer(init));
    json_object_set_new(running->record, "mounts", json_integer((json_int_t)mounts.st_ino));
    return save(running);
}

void cfs_running_free(struct cfs_running *running)
{
    cfs_tmpdir_free(running->folder);
    cfs_closep(&running->marks);
    json_decref(running->record);
    free(running);
}

int cfs_running_find(const struct cfs_store *store, const char *principal, json_t **record)
{
    cfs_autoclose int marks = cfs_store_lock(store, CLAIM_LOCK, false);
    CFS_TRY(marks);
    (void)flock(marks, LOCK_UN);
    /* One that is starting or ending is waited for. */
    for (;; (void)usleep(RETRY_US)) {
        json_auto_t *records = json_object();
        if (is_marked(marks, "principal", principal))
            CFS_TRY(load_all(store, records));
        json_t *found = json_object_get(records, principal);
        cfs_autoclose int init = found ? sandbox_open_init(found) : -1;
        if (!found || init >= 0) {
            *record = json_incref(found);
            return 0;
        }
        if (init != -ENOENT && init != -ESRCH)
            return init;
    }
}

int sandbox_open_init(const json_t *record)
{
    cfs_autofree char *path =
        cfs_format("/proc/%d", (int)json_integer_value(json_object_get(record, "init")));
    cfs_autoclose int init = open(path, O_PATH | O_CLOEXEC);
    struct stat mounts;
    if (init < 0 || fstatat(init, "ns/mnt", &mounts, 0) < 0)
        return cfs_fail_errno("cannot find the running sandbox");
    if ((json_int_t)mounts.st_ino != json_integer_value(json_object_get(record, "mounts")))
        return cfs_fail(-ESRCH, "the running sandbox has ended");
    return cfs_steal_fd(&init);
}

int sandbox_check_joined_directory(const json_t *record, const char *directory)
{
    json_auto_t *here = describe_path(directory);
    const json_t *writable = json_object_get(record, "writable");
    for (size_t i = 0; i < json_array_size(writable); i++)
        if (lies_within(here, json_array_get(writable, i)))
            return 0;
    return cfs_fail(-EBUSY, "%s is running in %s: join it from there, or use another principal",
                    cfs_json_text(record, "principal"),
                    cfs_json_text(json_array_get(writable, 0), "path"));
}
