/* What the parts of the server share. */
#ifndef CARRELFS_FUSE_INTERNAL_H
#define CARRELFS_FUSE_INTERNAL_H

#include "carrelfs/server/server.h"

#include <fuse_lowlevel.h>
#include <pthread.h>

#define WRITE_MAX CFS_MIB

/* A node that the kernel was told of, `count` times. */
struct known {
    uint64_t node, count;
    uint32_t lookups, ask_at; /* a directory's: see server_looked_up() */
};

struct server {
    const struct cfs_server_setup *setup;
    struct cfs_view *view;
    struct fuse_session *session;
    atomic_bool stopping;
    /* Shared while an operator is answered, and exclusive for good once the server ends. */
    pthread_rwlock_t open;

    /* Held by whichever thread is answering a request, and guards what follows. See slow.c. */
    pthread_mutex_t turn;
    pthread_cond_t slow_ended;
    bool slow_slots[CFS_SLOW_REQUESTS_MAX];
    const struct fuse_init_in *init; /* while it is being answered */
    struct cfs_table known;          /* of struct known */
    struct cfs_buf reply;
};

extern const struct fuse_lowlevel_ops server_operations;

/* known.c: how many times the kernel was told of each node. */
void server_told(struct server *server, uint64_t node);
void server_forget(struct server *server, uint64_t node, uint64_t count);
bool server_may_know(struct server *server, uint64_t node);
/* Counts a name that was found in `dir`, and may have the keeper list the rest. */
void server_looked_up(struct server *server, uint64_t dir);
/* Notes a read from a file's start, and may have the keeper read the files beside it. */
void server_began_reading(struct server *server, uint64_t node);

/* slow.c */
struct fuse_in_header;
/* Answers a request that the kernel sent, now or on another thread. */
void server_dispatch(struct server *server, struct fuse_in_header *request);
/* For the request that this thread is answering: who asks, and whether it is to be started again on
 * another thread, and not be given the error that it has met. */
const struct cfs_caller *server_caller(void);
bool server_puts_off(int64_t error);
extern const struct cfs_slow_hooks server_slow_hooks;
void server_wait_for_slow(struct server *server);

/* session.c */
int server_session_start(struct server *server);
struct cfs_caller server_caller_of(const struct fuse_in_header *request);
/* Answers requests until the mount ends or `stopping` is set and a signal comes. */
int server_session_run(struct server *server);

/* keeper-rpc.c */
int server_keeper_rpc_say(int keeper_fd, enum cfs_keeper_rpc_kind kind);
/* Progress that goes to the keeper. It borrows `keeper_fd`. */
struct cfs_progress server_keeper_rpc_progress(const int *keeper_fd);

/* notify.c: has the kernel drop what a list of cfs_changes_add() names, and clears the list. The
 * request thread must not call this. */
int server_notices_send(const struct server *server, struct cfs_buf *list);
/* For bytes of a write that the view did not take. Call it before the answer. */
void server_drop_pages(const struct server *server, uint64_t node, off_t offset, size_t size);
/* cfs_view_reload_revocations(), and the kernel's caches with it. */
int server_reload_revocations(struct server *server);

/* prefetched.c: takes the files that follow CFS_CONTROL_GIVE on a connection. */
int server_take_prefetched(struct server *server, int fd);

/* control.c: takes a connection, and answers it on a thread of its own. */
void server_control_accept(struct server *server);

#endif
