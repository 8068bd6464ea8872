/* Confining a process before it reads untrusted bytes, so that whoever takes it over gains only
 * what the process was given. Confinement cannot be undone. Enter it while there is one thread. */
#ifndef CARRELFS_COMMON_CONFINE_H
#define CARRELFS_COMMON_CONFINE_H

#include "carrelfs/common/util.h"

enum cfs_access {
    CFS_ACCESS_READ,  /* read files and list folders */
    CFS_ACCESS_FILES, /* also make, write and remove files, and rename them within one folder */
    CFS_ACCESS_TREE,  /* also make and remove folders, and rename between them */
};

/* A file, or a folder with all that lies under it. */
struct cfs_allowed_path {
    int dirfd; /* may be AT_FDCWD */
    const char *path;
    enum cfs_access access;
    bool optional; /* it is no error if it is missing */
};

/* A zeroed one leaves the process its open descriptors, memory, threads and the clock. No process
 * that is confined can start another, run a program, map code, or change a file's mode, owner or
 * times. */
struct cfs_confinement {
    const struct cfs_allowed_path *paths;
    size_t path_count;
    /* It may open IPv4 and IPv6 sockets and connect them. Resolving a name also needs the
     * resolver's files among `paths`. Accepting on a socket that it holds needs no flag. */
    bool network;
    /* It may only use sockets that another process has begun to connect. For a library that would
     * connect them itself, connect() does nothing and gives EINPROGRESS. */
    bool given_connections;
    /* It may make pairs of connected sockets, which those two allow too. */
    bool socket_pairs;
    /* Further system calls to allow, by name, with NULL after the last; or NULL. A name that the
     * architecture lacks is left out. Every other call fails with EPERM. */
    const char *const *calls;
    /* The most private memory that it may hold, its threads' stacks included; 0 for no limit. Past
     * that, malloc() gives NULL and cfs_alloc() aborts. A sanitized build has no limit. */
    uint64_t memory_max;
};

/* Sets no_new_privs and drops capabilities, then enters Landlock, then loads a seccomp filter. On a
 * kernel without Landlock it logs that and goes on, and `paths` then limit nothing. End with
 * _exit(): the leak check of a sanitized build, which exit() runs, needs calls that are refused. */
int cfs_confine_process(const struct cfs_confinement *confinement);

/* 0 if this kernel has Landlock; otherwise a message that says what is lost and how to get it. */
int cfs_landlock_check(void);

#endif
