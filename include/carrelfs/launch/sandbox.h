/* A command under bubblewrap, with one view as its package cache.
 *
 * The sandbox's root holds /usr, the few /etc files that tools need, the view, the working
 * directory, the further paths that are named, and a private HOME, /tmp, /dev and process table.
 * Like mounting, all of this needs a process that has one thread. */
#ifndef CARRELFS_LAUNCH_SANDBOX_H
#define CARRELFS_LAUNCH_SANDBOX_H

#include "carrelfs/launch/launch.h"
#include "carrelfs/store/mount.h"

#define CFS_KEPT_HOME ".home"
#define CFS_SANDBOX_VIEW "/run/view"
#define CFS_SANDBOX_ORIGINAL "/run/original"

struct cfs_sandbox_command {
    char *const *argv; /* argv[0] is looked up inside, in PATH */
    /* HOME and a standard PATH are set unless it has them. Its gateway runs for as long as the
     * command. */
    const struct cfs_launch *launch;
    const char *directory;    /* on the host: the writable working directory */
    const char *directory_at; /* its path inside; NULL is the same as on the host */
    bool keeps_home;          /* the home is the folder CFS_KEPT_HOME of the cache */
    /* Called once the sandbox is whole, with its first process. May be NULL. */
    int (*on_start)(void *context, pid_t init);
    void *context;
    /* Standard input, output and error. NULL is the caller's own, with its terminal; -1 in the
     * array is /dev/null. */
    const int *stdio;
    unsigned time_limit; /* 0, or the seconds after which it is killed: -ETIMEDOUT */
    /* If not 0, nothing that it writes outlives it. The working directory, the cache and each other
     * place to write is an empty tmpfs of this size. `directory` is then at CFS_SANDBOX_ORIGINAL
     * and the view at CFS_SANDBOX_VIEW, both read-only. */
    uint64_t throwaway_size;
};

/* Refuses a command whose paths would show it the store or any mounted view. For a scratch view
 * they may lie in a cfs_tmpdir folder. Running checks this too, and again once the sandbox is
 * built; calling it first avoids making a view for nothing. */
int cfs_sandbox_check(const struct cfs_store *store, bool scratch,
                      const struct cfs_sandbox_command *command);

/* Refuses a command whose paths hold one of the operator's logins to `upstreams`, in a file that
 * they do not name by itself. */
int cfs_sandbox_check_logins(const struct cfs_config *config, const struct cfs_upstreams *upstreams,
                             const struct cfs_sandbox_command *command);

/* A view that is mounted for sandboxes, at a path that names no principal. */
struct cfs_sandbox;
/* `mount->dir` and `mount->attached` are ignored. Commands run as the view's owner, who must be the
 * caller unless that is root, and must be able to reach the command's paths. The mount goes when
 * the caller dies. `store` is borrowed. */
int cfs_sandbox_open(const struct cfs_store *store, const struct cfs_mount_options *mount,
                     struct cfs_sandbox **out);
/* Where the view is on the host. */
const char *cfs_sandbox_dir(const struct cfs_sandbox *sandbox);
/* Runs the command with no capabilities, and returns when all its processes are gone. Gives its
 * exit status (128 + N for signal N; 127 if it was not found), or a negative errno if the sandbox
 * could not be built. Meanwhile the caller's signals go to the command. */
int cfs_sandbox_exec(struct cfs_sandbox *sandbox, const struct cfs_sandbox_command *command);
/* The last SIGINT, SIGTERM, SIGHUP or SIGQUIT that the caller got during a command, or 0. */
int cfs_sandbox_interrupted(const struct cfs_sandbox *sandbox);
/* Has the view unmounted and saved while the caller goes on. No further command can run. */
void cfs_sandbox_begin_closing(const struct cfs_sandbox *sandbox);
/* Unmounts and frees; 0 if all was sealed and saved. The view stays. */
int cfs_sandbox_close(struct cfs_sandbox *sandbox);
/* The same, on a path that has already failed: it keeps cfs_error(). */
void cfs_sandbox_free(struct cfs_sandbox *sandbox);
CFS_DEFINE_AUTO(cfs_sandbox, cfs_sandbox_free)

/* Whether bubblewrap works for this user, whom root becomes for the test; any other caller tests
 * itself. -EUSERS if root cannot become that user, as in a user namespace that maps only root. */
int cfs_sandbox_possible(uid_t uid, gid_t gid);

#endif
