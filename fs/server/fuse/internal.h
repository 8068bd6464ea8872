/* What the parts of the server share. */
#ifndef CARRELFS_FUSE_INTERNAL_H
#define CARRELFS_FUSE_INTERNAL_H

#include "carrelfs/server.h"

#include <fuse_lowlevel.h>
#include <pthread.h>

#define WRITE_MAX CFS_MIB

struct server {
    const struct cfs_server_setup *setup;
    struct cfs_view *view;
    struct fuse_session *session;
    atomic_bool stopping;
    /* Shared while an operator is answered, and exclusive for good once the server ends. */
    pthread_rwlock_t open;

    /* The request thread's own. */
    const struct fuse_init_in *init; /* while it is being answered */
    struct cfs_caller caller;
    struct known *known;
    struct cfs_buf reply;
};

extern const struct fuse_lowlevel_ops server_operations;

/* known.c: how many times the kernel was told of each node. */
void server_told(struct server *server, uint64_t node);
void server_forget(struct server *server, uint64_t node, uint64_t count);

/* session.c */
int server_session_start(struct server *server);
/* Answers requests until the mount ends or `stopping` is set and a signal comes. */
int server_session_run(struct server *server);

/* keeper-rpc.c */
int server_keeper_rpc_say(int keeper_fd, enum cfs_keeper_rpc_kind kind);

/* notify.c: cfs_view_reload_revocations(), and the kernel's caches with it. */
int server_reload_revocations(struct server *server);

/* control.c: takes a connection, and answers it on a thread of its own. */
void server_control_accept(struct server *server);

#endif
