/* A launch for a sandbox of someone else's: a socket for its proxy, and a folder of files. */
#ifndef CARRELFS_LAUNCH_EXPORT_H
#define CARRELFS_LAUNCH_EXPORT_H

#include "carrelfs/launch/launch.h"

struct cfs_listener {
    int fd;     /* it does not block */
    char *name; /* the path, or "ADDRESS:PORT" */
    bool is_file, is_wildcard;
};
/* `where` is "HOST:PORT", or else a path. A socket that no one listens on is replaced. With
 * `local_only`, an address off the loopback is refused. Close it after a failure too. */
int cfs_listener_open(const char *where, bool local_only, struct cfs_listener *out);
/* Removes a Unix socket too. */
void cfs_listener_close(struct cfs_listener *listener);

/* It is valid when zeroed. */
struct cfs_export {
    char *path; /* absolute */
    int fd;     /* it holds a lock */
    bool made;
};
/* Takes a folder for a launch's files. It must be missing, empty, or left by a gateway that was
 * killed. All that it then holds is removed in the end. A new one that is `private` has mode 0700.
 */
int cfs_export_open(const char *path, bool private, struct cfs_export *out);
/* Writes the variables into the launch's folder: env.sh for a shell, env.list for --env-file, and
 * env.json. */
int cfs_export_variables(const struct cfs_launch *launch);
void cfs_export_remove(struct cfs_export *export);

/* `text` as one word of a shell's. The caller frees it. */
char *cfs_shell_quote(const char *text);
/* An object with the value of each name. */
json_t *cfs_launch_variables_json(const struct cfs_launch *launch);
enum cfs_variables_format { CFS_VARIABLES_SHELL, CFS_VARIABLES_LIST, CFS_VARIABLES_JSON };
/* Appends them as text. `skipped`, which may be NULL, gets the names that a shell cannot export. */
void cfs_launch_format_variables(const struct cfs_launch *launch, enum cfs_variables_format format,
                                 struct cfs_buf *out, struct cfs_strings *skipped);

#endif
