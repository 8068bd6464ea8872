/* Handing files to carrelfs-lockfiles. */
#include "carrelfs/lockfiles/lockfiles.h"
#include "carrelfs/common/confined.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#define ANSWER_WITHIN (30 * CFS_SECOND)
#define ANSWER_MAX (32 * CFS_MIB)

int cfs_lockfiles_open(int dirfd, const char *path, uint64_t size_max)
{
    struct open_how how = {.flags = O_PATH | O_NOFOLLOW | O_CLOEXEC,
                           .resolve = RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS};
    cfs_autoclose int place = (int)syscall(SYS_openat2, dirfd, path, &how, sizeof how);
    struct stat file;
    if (place < 0 || fstat(place, &file) < 0)
        return cfs_fail_errno("it cannot be opened");
    if (!S_ISREG(file.st_mode))
        return cfs_fail(-EINVAL, "it is %snot a regular file",
                        S_ISLNK(file.st_mode) ? "a symlink, and " : "");
    if ((uint64_t)file.st_size > size_max)
        return cfs_fail(-EFBIG, "it is larger than %s", cfs_size_text(size_max).text);
    cfs_autofree char *link = cfs_format("/proc/self/fd/%d", place);
    int fd = open(link, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    return fd < 0 ? cfs_fail_errno("it cannot be opened") : fd;
}

int cfs_lockfiles_ask(const char *const *task, const int *fds, size_t count, json_t **out)
{
    cfs_autoconfined struct cfs_confined reader = {0};
    cfs_autobuf struct cfs_buf text = {0};
    CFS_TRY(cfs_confined_start(CFS_LOCKFILES_PROGRAM, task, fds, count, &reader));
    CFS_TRY(cfs_confined_read(&reader, ANSWER_WITHIN, ANSWER_MAX, NULL, &text));
    json_auto_t *answer = json_loadb((const char *)text.data, text.size, 0, NULL);
    if (!answer)
        return cfs_fail(-EBADMSG, "its reader died, as it does when it needs over %s of memory",
                        cfs_size_text(CFS_LOCKFILE_MEMORY_MAX).text);
    const char *error = cfs_json_text(answer, "error");
    if (error)
        return cfs_fail(-EBADMSG, "%.300s", error);
    if (out)
        *out = cfs_steal(answer);
    return 0;
}

int cfs_lockfiles_search(int fd, const char *pattern)
{
    json_auto_t *answer = NULL;
    CFS_TRY(cfs_lockfiles_ask((const char *[]){"search", pattern, NULL}, &fd, 1, &answer));
    return json_is_true(json_object_get(answer, "found"));
}
