/* Confining the server, so that an agent that took it over would gain only its own view. */
#include "internal.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <linux/landlock.h>
#include <sched.h>
#include <seccomp.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

/* What Landlock gained after Debian 12's headers were made, and in which version of it. */
#define ACCESS_TRUNCATE (UINT64_C(1) << 14)
#define ACCESS_IOCTL_DEVICE (UINT64_C(1) << 15)
#define ALL_OF_VERSION_1 (LANDLOCK_ACCESS_FS_REFER - 1)
#define TCP_BIND_AND_CONNECT 3
#define SCOPE_SOCKETS_AND_SIGNALS 3
struct ruleset {
    uint64_t files, network, scopes;
};

#define READ (LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_READ_DIR)
#define WRITE                                                                                      \
    (READ | LANDLOCK_ACCESS_FS_WRITE_FILE | LANDLOCK_ACCESS_FS_MAKE_REG |                          \
     LANDLOCK_ACCESS_FS_REMOVE_FILE | ACCESS_TRUNCATE)

int cfs_drop_capabilities(void)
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

static int allow(int ruleset, const struct cfs_store *store, const char *path, uint64_t access)
{
    cfs_autoclose int fd = openat(store->fd, path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    struct landlock_path_beneath_attr rule = {access, fd};
    if (fd < 0 || syscall(SYS_landlock_add_rule, ruleset, LANDLOCK_RULE_PATH_BENEATH, &rule, 0) < 0)
        return cfs_fail_errno("cannot give the server %s", path);
    return 0;
}

static int limit_files(const struct cfs_store *store, const char *name)
{
    long version = syscall(SYS_landlock_create_ruleset, NULL, 0, LANDLOCK_CREATE_RULESET_VERSION);
    if (version < 1) {
        cfs_log(
            "this kernel has no Landlock (%s): the server is not kept from the rest of the store",
            strerror(errno));
        return 0;
    }
    struct ruleset handled = {
        ALL_OF_VERSION_1 | (version >= 2 ? LANDLOCK_ACCESS_FS_REFER : 0) |
            (version >= 3 ? ACCESS_TRUNCATE : 0) | (version >= 5 ? ACCESS_IOCTL_DEVICE : 0),
        version >= 4 ? TCP_BIND_AND_CONNECT : 0, version >= 6 ? SCOPE_SOCKETS_AND_SIGNALS : 0};
    cfs_autoclose int ruleset =
        (int)syscall(SYS_landlock_create_ruleset, &handled, sizeof handled, 0);
    if (ruleset < 0)
        return cfs_fail_errno("cannot make a Landlock ruleset");
    cfs_autofree char *state = cfs_format("views/%s/state", name);
    cfs_autofree char *refs = cfs_format("views/%s/refs", name);
    cfs_autofree char *audit = cfs_format("audit/%s", name);
    CFS_TRY(allow(ruleset, store, "packs", READ));
    CFS_TRY(allow(ruleset, store, "revoked", READ));
    CFS_TRY(allow(ruleset, store, refs, READ));
    CFS_TRY(allow(ruleset, store, state, WRITE & handled.files));
    if (!cfs_views_is_scratch(name))
        CFS_TRY(allow(ruleset, store, audit, WRITE & handled.files));
    if (syscall(SYS_landlock_restrict_self, ruleset, 0) < 0)
        return cfs_fail_errno("cannot enter Landlock");
    return 0;
}

/* By name, so that those which an architecture lacks are left out. Not truncate, which early
 * Landlock does not cover, nor anything that changes a mode, an owner or a time. */
static const char *const ALLOWED[] = {
    /* files */
    "read", "write", "readv", "writev", "pread64", "pwrite64", "preadv", "pwritev", "lseek",
    "close", "close_range", "fstat", "newfstatat", "statx", "stat", "lstat", "access", "faccessat",
    "faccessat2", "readlink", "readlinkat", "getdents64", "fsync", "fdatasync", "ftruncate",
    "fallocate", "unlink", "unlinkat", "renameat", "renameat2", "memfd_create",
    /* the sockets that it was given */
    "accept4", "sendmsg", "sendto", "poll", "ppoll", "eventfd2",
    /* memory */
    "brk", "munmap", "mremap", "madvise", "mlock", "munlock",
    /* threads, signals and time */
    "futex", "rseq", "set_robust_list", "sched_yield", "getrusage", "sched_getaffinity",
    "rt_sigaction", "rt_sigprocmask", "rt_sigreturn", "sigaltstack", "restart_syscall",
    "clock_gettime", "gettimeofday", "time", "clock_nanosleep", "nanosleep", "getrandom", "getpid",
    "gettid", "getuid", "geteuid", "getegid", "exit", "exit_group"};

static int add_rules(scmp_filter_ctx filter)
{
    int rc = 0;
    for (size_t i = 0; i < CFS_COUNT(ALLOWED) && rc == 0; i++) {
        int number = seccomp_syscall_resolve_name(ALLOWED[i]);
        rc = number < 0 ? 0 : seccomp_rule_add(filter, SCMP_ACT_ALLOW, number, 0);
    }
    const struct {
        int number;
        struct scmp_arg_cmp when;
    } conditions[] = {
        /* O_TRUNC on a read-only open would empty a blob where Landlock has no rule for it. */
        {SCMP_SYS(openat), {2, SCMP_CMP_MASKED_EQ, O_TRUNC, 0}},
        {SCMP_SYS(openat), {2, SCMP_CMP_MASKED_EQ, O_ACCMODE, O_WRONLY}},
        {SCMP_SYS(openat), {2, SCMP_CMP_MASKED_EQ, O_ACCMODE, O_RDWR}},
        {SCMP_SYS(mmap), {2, SCMP_CMP_MASKED_EQ, PROT_EXEC, 0}},
        {SCMP_SYS(mprotect), {2, SCMP_CMP_MASKED_EQ, PROT_EXEC, 0}},
        {SCMP_SYS(clone), {0, SCMP_CMP_MASKED_EQ, CLONE_THREAD, CLONE_THREAD}},
        {SCMP_SYS(tgkill), {0, SCMP_CMP_EQ, (scmp_datum_t)getpid(), 0}},
        {SCMP_SYS(prlimit64), {2, SCMP_CMP_EQ, 0, 0}},
        {SCMP_SYS(fcntl), {1, SCMP_CMP_LE, F_SETLKW, 0}},
        {SCMP_SYS(fcntl), {1, SCMP_CMP_EQ, F_DUPFD_CLOEXEC, 0}},
    };
    for (size_t i = 0; i < CFS_COUNT(conditions) && rc == 0; i++)
        rc = seccomp_rule_add(filter, SCMP_ACT_ALLOW, conditions[i].number, 1, conditions[i].when);
    /* Its flags cannot be seen from here; on ENOSYS the C library uses clone. */
    return rc ? rc : seccomp_rule_add(filter, SCMP_ACT_ERRNO(ENOSYS), SCMP_SYS(clone3), 0);
}

static int limit_calls(void)
{
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ERRNO(EPERM));
    int rc = filter ? add_rules(filter) : -ENOMEM;
    if (rc == 0)
        rc = seccomp_load(filter);
    seccomp_release(filter);
    return rc < 0 ? cfs_fail(rc, "cannot load the seccomp filter: %s", strerror(-rc)) : 0;
}

int cfs_confine(const struct cfs_store *store, const char *name)
{
    CFS_TRY(cfs_drop_capabilities());
    CFS_TRY(limit_files(store, name));
    return limit_calls();
}
