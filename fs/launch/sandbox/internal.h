/* What the sandbox layer's files share. */
#ifndef CARRELFS_SANDBOX_INTERNAL_H
#define CARRELFS_SANDBOX_INTERNAL_H

#include "carrelfs/launch/gate.h"
#include "carrelfs/launch/sandbox.h"

#include <signal.h>

/* The absolute path of bubblewrap. The caller frees it. */
int cfs_bwrap_find(char **out);

/* One command, with all that is needed to start it. */
struct sandbox_launch {
    const struct cfs_store *store;
    const struct cfs_sandbox_command *command;
    const char *view_dir;
    bool scratch;
    uid_t uid;
    gid_t gid;
    const struct cfs_bwrap *bwrap; /* while it runs */
    int interrupted;               /* out */
};
int sandbox_launch_run(struct sandbox_launch *launch);
/* In a child: root becomes that user, and anyone else stays who they are. */
bool sandbox_become(uid_t uid, gid_t gid);

/* ---- What bubblewrap is told ---- */

struct cfs_bwrap {
    char *program;
    struct cfs_buf options; /* each ends with a NUL */
    struct cfs_strings variables;
    int *fds; /* that the options name */
    size_t fd_count;
    int options_fd; /* among `fds` */
};
int cfs_bwrap_translate(const struct sandbox_launch *launch, struct cfs_bwrap *bwrap);
void cfs_bwrap_clear(struct cfs_bwrap *bwrap);

/* Writes the sandbox's system call filter to `fd`, or with -1 puts this process under it. */
int cfs_sandbox_filter(int fd);

/* Cuts the built sandbox that `pid` is in off from later mounts on the host, then refuses it if it
 * holds the store or a second view. */
int cfs_sandbox_confirm(const struct sandbox_launch *launch, pid_t pid);

/* Appends the real path, if there is one. `path` may be NULL. */
void sandbox_add_real(const char *path, struct cfs_strings *out);
bool sandbox_within_any(const char *path, const struct cfs_strings *folders);

/* ---- A record of running.c ---- */

/* The folder in /proc of the sandbox's first process; -ENOENT or -ESRCH before and after it. */
int sandbox_open_init(const json_t *record);
int sandbox_check_joined_directory(const json_t *record, const char *directory);

/* ---- Mounts ---- */

/* One line of mountinfo. `root` is the part of the filesystem that is shown at `point`. */
struct mount_line {
    char *device, *root, *point, *type;
};
/* `process` is a name in /proc. The lines are cut out of `table`. */
int read_mounts(const char *process, struct cfs_buf *table, char **rest);
bool next_mount(char **rest, struct mount_line *out);
/* The mount points of one type, or with NULL of all, sorted. */
int list_mounts(const char *process, const char *type, struct cfs_strings *points);

int sandbox_finish_mounts(const struct sandbox_launch *launch, pid_t pid);

extern const char *const SANDBOX_DEVICES[];
struct sandbox_mounts {
    struct cfs_strings points; /* sorted */
    int *trees;                /* for each, a mount that is not yet attached, or -1 */
};
/* Fills `trees`, in a copy of the host's mount namespace, where it mounts over the folder
 * `scratch`. `root` is the sandbox's. */
int sandbox_make_own_inodes(int root, const char *scratch, struct sandbox_mounts *mounts);
/* Attaches them, in the sandbox's mount namespace. */
int sandbox_show_own_inodes(struct sandbox_mounts *mounts);

/* ---- Signals and the terminal ----
 * A sandbox has a process group of its own, because kill(0, ...) reaches a whole group across
 * process namespaces. So the caller passes signals on, and lends the terminal as a shell does. */

struct cfs_relay {
    int fd; /* readable when there is something to handle */
    int terminal;
    bool lent;
    sigset_t old_mask;
    pid_t group;    /* bubblewrap, which leads it */
    int command_fd; /* a pidfd, once the command may start */
    int status;     /* negative until bubblewrap has ended */
    int interrupted;
    bool has_deadline; /* SIGALRM is not passed on: it kills the group */
};
int cfs_relay_begin(struct cfs_relay *relay, bool use_terminal);
/* In the child: makes the group, and shields bubblewrap, which would kill the command if it died.
 * Gives a bit for each signal that the gate must stop ignoring, to lift the shield again. */
unsigned long cfs_relay_enter(const struct cfs_relay *relay);
/* Takes over `command_fd`. */
void cfs_relay_attach(struct cfs_relay *relay, int command_fd);
/* Waits for one signal and acts on it. */
void cfs_relay_step(struct cfs_relay *relay);
/* Kills the group if it still runs. */
void cfs_relay_end(struct cfs_relay *relay);

/* ---- The gate ---- */

/* In the child that leads to the gate: enters the relay, sets the standard streams, and appends the
 * gate's arguments. */
void sandbox_approach_gate(const struct cfs_relay *relay, int gate,
                           const struct cfs_sandbox_command *command, struct cfs_strings *argv);
/* Runs in a child, and does not return. `gate` is the gate's end of its socket. */
typedef void sandbox_starter(void *context, const struct cfs_relay *relay, int gate);
/* Sees a command through in a sandbox that is built already, and gives its exit status. */
int sandbox_run_joined(sandbox_starter *start, void *context);

#endif
