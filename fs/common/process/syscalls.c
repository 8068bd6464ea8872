/* The system calls that a confined process may make. They are listed by name, so that one list
 * serves every architecture. */
#include "syscalls.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#if defined(__s390__)
#define CLONE_FLAGS_ARGUMENT 1
#else
#define CLONE_FLAGS_ARGUMENT 0
#endif

/* Not truncate, which early Landlock does not cover, nor any that changes a mode, an owner or a
 * time. */
static const char *const ALWAYS[] = {
    /* files */
    "read", "write", "readv", "writev", "pread64", "pwrite64", "preadv", "pwritev", "lseek",
    "close", "close_range", "fstat", "newfstatat", "statx", "stat", "lstat", "access", "faccessat",
    "faccessat2", "readlink", "readlinkat", "getdents64", "fsync", "fdatasync", "ftruncate",
    "fallocate", "unlink", "unlinkat", "renameat", "renameat2", "memfd_create",
    /* the sockets that it was given */
    "accept4", "poll", "ppoll", "eventfd2",
    /* memory */
    "brk", "munmap", "mremap", "madvise", "mlock", "munlock",
    /* threads, signals and time */
    "futex", "rseq", "set_robust_list", "sched_yield", "getrusage", "sched_getaffinity",
    "rt_sigaction", "rt_sigprocmask", "rt_sigreturn", "sigaltstack", "restart_syscall",
    "clock_gettime", "gettimeofday", "time", "clock_nanosleep", "nanosleep", "getrandom", "getpid",
    "gettid", "getuid", "geteuid", "getegid", "exit", "exit_group",
    /* what the C library calls instead on 32-bit architectures */
    "_llseek", "fstat64", "fstatat64", "stat64", "lstat64", "ftruncate64", "send", "ppoll_time64",
    "futex_time64", "sigreturn", "clock_gettime64", "clock_nanosleep_time64", "getuid32",
    "geteuid32", "getegid32", "ugetrlimit", NULL};

static const char *const FOR_TREES[] = {"mkdir", "mkdirat", "rmdir", "rename", NULL};

static const char *const FOR_NETWORK[] = {"connect", "sendmmsg", "setsockopt", "uname", NULL};

static const char *const FOR_CONNECTIONS[] = {"recv",        "recvfrom",   "recvmsg",
                                              "shutdown",    "getsockopt", "getsockname",
                                              "getpeername", "pipe2",      NULL};

struct condition {
    const char *call;
    struct scmp_arg_cmp when;
};

static int allow(scmp_filter_ctx filter, const char *call, const struct scmp_arg_cmp *when)
{
    /* A call that the architecture lacks, or reaches through socketcall, has a negative number,
     * which libseccomp knows what to do with. */
    int number = seccomp_syscall_resolve_name(call);
    if (number == __NR_SCMP_ERROR)
        return 0;
    return seccomp_rule_add_array(filter, SCMP_ACT_ALLOW, number, when != NULL, when);
}

static int allow_each(scmp_filter_ctx filter, const char *const *calls)
{
    for (; calls && *calls; calls++)
        CFS_TRY(allow(filter, *calls, NULL));
    return 0;
}

static int allow_if(scmp_filter_ctx filter, const struct condition *conditions, size_t count)
{
    for (size_t i = 0; i < count; i++)
        CFS_TRY(allow(filter, conditions[i].call, &conditions[i].when));
    return 0;
}

/* Not F_SETOWN, which would send signals to another process, nor the locks that belong to an open
 * file, one of which says that a view is mounted. */
static int allow_fcntl(scmp_filter_ctx filter)
{
    static const int COMMANDS[] = {F_DUPFD, F_DUPFD_CLOEXEC, F_GETFD, F_SETFD, F_GETFL,
                                   F_SETFL, F_GETLK,         F_SETLK, F_SETLKW};
    for (size_t i = 0; i < CFS_COUNT(COMMANDS); i++) {
        struct scmp_arg_cmp when = {1, SCMP_CMP_EQ, (scmp_datum_t)COMMANDS[i], 0};
        CFS_TRY(allow(filter, "fcntl", &when));
        CFS_TRY(allow(filter, "fcntl64", &when));
    }
    return 0;
}

static int allow_network(scmp_filter_ctx filter)
{
    static const struct condition CONDITIONS[] = {
        {"socket", {0, SCMP_CMP_EQ, AF_INET, 0}},
        {"socket", {0, SCMP_CMP_EQ, AF_INET6, 0}},
        {"ioctl", {1, SCMP_CMP_EQ, FIONREAD, 0}},
        {"ioctl", {1, SCMP_CMP_EQ, FIONBIO, 0}},
    };
    CFS_TRY(allow_if(filter, CONDITIONS, CFS_COUNT(CONDITIONS)));
    return allow_each(filter, FOR_NETWORK);
}

/* Not a pair of datagram sockets, which can send to any such socket on the host. */
static int allow_socket_pairs(scmp_filter_ctx filter)
{
    const scmp_datum_t type = UINT32_MAX & ~(scmp_datum_t)(SOCK_CLOEXEC | SOCK_NONBLOCK);
    const struct condition conditions[] = {
        {"socketpair", {1, SCMP_CMP_MASKED_EQ, type, SOCK_STREAM}},
        {"socketpair", {1, SCMP_CMP_MASKED_EQ, type, SOCK_SEQPACKET}},
    };
    return allow_if(filter, conditions, CFS_COUNT(conditions));
}

int confine_add_rules(scmp_filter_ctx filter, const struct cfs_confinement *confinement)
{
    const struct condition conditions[] = {
        /* O_TRUNC on a read-only open would empty a blob where Landlock has no rule for it. */
        {"openat", {2, SCMP_CMP_MASKED_EQ, O_TRUNC, 0}},
        {"openat", {2, SCMP_CMP_MASKED_EQ, O_ACCMODE, O_WRONLY}},
        {"openat", {2, SCMP_CMP_MASKED_EQ, O_ACCMODE, O_RDWR}},
        /* With this flag, sending connects a socket. */
        {"sendto", {3, SCMP_CMP_MASKED_EQ, MSG_FASTOPEN, 0}},
        {"sendmsg", {2, SCMP_CMP_MASKED_EQ, MSG_FASTOPEN, 0}},
        {"mmap", {2, SCMP_CMP_MASKED_EQ, PROT_EXEC, 0}},
        {"mmap2", {2, SCMP_CMP_MASKED_EQ, PROT_EXEC, 0}},
        {"mprotect", {2, SCMP_CMP_MASKED_EQ, PROT_EXEC, 0}},
        {"clone", {CLONE_FLAGS_ARGUMENT, SCMP_CMP_MASKED_EQ, CLONE_THREAD, CLONE_THREAD}},
        {"tgkill", {0, SCMP_CMP_EQ, (scmp_datum_t)getpid(), 0}},
        {"prlimit64", {2, SCMP_CMP_EQ, 0, 0}},
    };
    CFS_TRY(allow_each(filter, ALWAYS));
    CFS_TRY(allow_if(filter, conditions, CFS_COUNT(conditions)));
    CFS_TRY(allow_fcntl(filter));
    CFS_TRY(allow_each(filter, confinement->calls));
    for (size_t i = 0; i < confinement->path_count; i++)
        if (confinement->paths[i].access == CFS_ACCESS_TREE)
            CFS_TRY(allow_each(filter, FOR_TREES));
    bool connections = confinement->network || confinement->given_connections;
    if (connections || confinement->socket_pairs)
        CFS_TRY(allow_socket_pairs(filter));
    if (connections)
        CFS_TRY(allow_each(filter, FOR_CONNECTIONS));
    if (confinement->network)
        CFS_TRY(allow_network(filter));
    else if (connections)
        CFS_TRY(seccomp_rule_add(filter, SCMP_ACT_ERRNO(EINPROGRESS), SCMP_SYS(connect), 0));
    /* A filter cannot see the flags of clone3. On ENOSYS the C library uses clone instead. */
    return seccomp_rule_add(filter, SCMP_ACT_ERRNO(ENOSYS), SCMP_SYS(clone3), 0);
}
