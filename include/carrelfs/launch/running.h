/* The `run`s that are going on with one store. Each keeps a record in a temporary folder, which is
 * locked for as long as it lives. The records keep two principals out of one folder, and let a
 * second `run` of a principal join the first. */
#ifndef CARRELFS_LAUNCH_RUNNING_H
#define CARRELFS_LAUNCH_RUNNING_H

#include "carrelfs/launch/sandbox.h"

struct cfs_running;
/* Records that `principal` is about to run `command`, with `options`, which are the caller's to
 * compare. It is -EALREADY if the principal is running, and -EBUSY if another can write to a folder
 * of the command's that is not among its launch's `writable`. */
int cfs_running_claim(const struct cfs_store *store, const char *principal,
                      const struct cfs_sandbox_command *command, json_t *options,
                      struct cfs_running **out);
/* A command's `on_start`, whose context is the claim. From then on the sandbox can be joined. */
int cfs_running_started(void *context, pid_t init);
void cfs_running_free(struct cfs_running *running);
CFS_DEFINE_AUTO(cfs_running, cfs_running_free)

/* Gives the record of the principal's sandbox, once that has started; or NULL if it has none. */
int cfs_running_find(const struct cfs_store *store, const char *principal, json_t **record);
/* Runs the command in that sandbox, and gives its exit status as cfs_sandbox_exec() does. It uses
 * only `argv`, `directory` and the launch's variables, which add to the sandbox's own. */
int cfs_running_join(const json_t *record, const struct cfs_sandbox_command *command);

#endif
