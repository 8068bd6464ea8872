/* Entering confinement: capabilities, Landlock and seccomp. */
#include "syscalls.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <linux/landlock.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#include <sanitizer/common_interface_defs.h>
#endif

/* What Landlock gained after Debian 12's headers were made, and in which version of it. */
#define ACCESS_TRUNCATE (UINT64_C(1) << 14)
#define ACCESS_IOCTL_DEVICE (UINT64_C(1) << 15)
#define ALL_OF_VERSION_1 (LANDLOCK_ACCESS_FS_REFER - 1)
#define TCP_BIND 1
#define TCP_CONNECT 2
#define SCOPE_SOCKETS_AND_SIGNALS 3
struct ruleset {
    uint64_t files, network, scopes;
};

#define READ (LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_READ_DIR)
#define FILES                                                                                      \
    (READ | LANDLOCK_ACCESS_FS_WRITE_FILE | LANDLOCK_ACCESS_FS_MAKE_REG |                          \
     LANDLOCK_ACCESS_FS_REMOVE_FILE | ACCESS_TRUNCATE)
#define TREE                                                                                       \
    (FILES | LANDLOCK_ACCESS_FS_MAKE_DIR | LANDLOCK_ACCESS_FS_REMOVE_DIR | LANDLOCK_ACCESS_FS_REFER)
/* Landlock refuses a rule for a single file that has any other right. */
#define OF_ONE_FILE (LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_WRITE_FILE | ACCESS_TRUNCATE)

static int drop_capabilities(void)
{
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0)
        return cfs_fail_errno("cannot give up privileges");
    /* Only a process that has capabilities can shrink its bounding set. */
    for (int capability = 0; prctl(PR_CAPBSET_DROP, capability, 0, 0, 0) == 0;)
        capability++;
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
    struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {0};
    return syscall(SYS_capset, &header, none) < 0 ? cfs_fail_errno("cannot drop capabilities") : 0;
}

static int landlock_version(void)
{
    long version = syscall(SYS_landlock_create_ruleset, NULL, 0, LANDLOCK_CREATE_RULESET_VERSION);
    if (version >= 1)
        return (int)version;
    return cfs_fail(-ENOSYS,
                    "this kernel has no Landlock (%s), so a server that an agent took over "
                    "could read and change the whole store; use Linux 5.13 or later, with landlock "
                    "in its lsm= list",
                    strerror(errno));
}

int cfs_landlock_check(void)
{
    CFS_TRY(landlock_version());
    return 0;
}

static int allow_path(int ruleset, const struct cfs_allowed_path *path, uint64_t handled)
{
    static const uint64_t RIGHTS[] = {
        [CFS_ACCESS_READ] = READ, [CFS_ACCESS_FILES] = FILES, [CFS_ACCESS_TREE] = TREE};
    cfs_autoclose int fd = openat(path->dirfd, path->path, O_PATH | O_CLOEXEC);
    struct stat file;
    if (fd < 0 && path->optional && (errno == ENOENT || errno == ENOTDIR || errno == EACCES))
        return 0;
    if (fd < 0 || fstat(fd, &file) < 0)
        return cfs_fail_errno("cannot open %s", path->path);
    struct landlock_path_beneath_attr rule = {
        RIGHTS[path->access] & (S_ISDIR(file.st_mode) ? handled : handled & OF_ONE_FILE), fd};
    if (syscall(SYS_landlock_add_rule, ruleset, LANDLOCK_RULE_PATH_BENEATH, &rule, 0) < 0)
        return cfs_fail_errno("cannot allow %s in Landlock", path->path);
    return 0;
}

static int limit_files(const struct cfs_confinement *confinement)
{
    int version = landlock_version();
    if (version < 0) {
        cfs_log("%s", cfs_error());
        return 0;
    }
    struct ruleset handled = {
        ALL_OF_VERSION_1 | (version >= 2 ? LANDLOCK_ACCESS_FS_REFER : 0) |
            (version >= 3 ? ACCESS_TRUNCATE : 0) | (version >= 5 ? ACCESS_IOCTL_DEVICE : 0),
        version >= 4 ? TCP_BIND | (confinement->network ? 0 : TCP_CONNECT) : 0,
        version >= 6 ? SCOPE_SOCKETS_AND_SIGNALS : 0};
    cfs_autoclose int ruleset =
        (int)syscall(SYS_landlock_create_ruleset, &handled, sizeof handled, 0);
    if (ruleset < 0)
        return cfs_fail_errno("cannot make a Landlock ruleset");
    for (size_t i = 0; i < confinement->path_count; i++)
        CFS_TRY(allow_path(ruleset, &confinement->paths[i], handled.files));
    if (syscall(SYS_landlock_restrict_self, ruleset, 0) < 0)
        return cfs_fail_errno("cannot enter Landlock");
    return 0;
}

static int limit_calls(const struct cfs_confinement *confinement)
{
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ERRNO(EPERM));
    int rc = filter ? confine_add_rules(filter, confinement) : -ENOMEM;
    if (rc == 0)
        rc = seccomp_load(filter);
    seccomp_release(filter);
    return rc < 0 ? cfs_fail(rc, "cannot load the seccomp filter: %s", strerror(-rc)) : 0;
}

/* RLIMIT_DATA leaves out code, mapped files and what is only reserved, as RLIMIT_AS does not. */
static int limit_memory(uint64_t most)
{
    struct rlimit data;
    if (getrlimit(RLIMIT_DATA, &data) < 0)
        return cfs_fail_errno("cannot limit memory");
    data.rlim_cur = data.rlim_max = CFS_MIN(most, data.rlim_cur);
    if (setrlimit(RLIMIT_DATA, &data) < 0 || setrlimit(RLIMIT_CORE, &(struct rlimit){0}) < 0)
        return cfs_fail_errno("cannot limit memory");
    return 0;
}

int cfs_confine_process(const struct cfs_confinement *confinement)
{
    uint64_t memory_max = confinement->memory_max;
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
    /* A confined process could not open the file that reports would go to. */
    __sanitizer_set_report_path("stderr");
    /* A sanitizer's shadow memory alone is past any limit. */
    memory_max = 0;
#endif
    if (memory_max)
        CFS_TRY(limit_memory(memory_max));
    CFS_TRY(drop_capabilities());
    CFS_TRY(limit_files(confinement));
    return limit_calls(confinement);
}
