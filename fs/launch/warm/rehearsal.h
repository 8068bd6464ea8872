/* Warming by rehearsal. docs/warm.md gives the argument. */
#ifndef CARRELFS_WARM_REHEARSAL_H
#define CARRELFS_WARM_REHEARSAL_H

#include "carrelfs/gateway/gateway.h"
#include "launch/warm/internal.h"

/* ---- copy.c ---- */

/* A home holds credentials, and a folder such as /tmp holds other people's files. */
bool cfs_folder_is_too_wide(const char *dir);
/* The folder that whoever wrote the project at the absolute path `dir` may have written too: its
 * repository, else itself. NULL if that is too wide. The caller frees it. */
char *cfs_project_root(const char *dir);
/* Copies a tree that an agent may be writing into the folder `to`, without what is installed in it.
 * -EFBIG past `limit` bytes. */
int cfs_copy_project(const struct cfs_store *store, const char *from, const char *to,
                     uint64_t limit);
/* Copies one regular file, and makes the folders on the way to it. */
int cfs_copy_file(const char *from, const char *to);
int cfs_write_text(const char *folder, const char *name, const struct cfs_buf *text);

/* ---- step.c: one function of a profile's script, in a sandbox behind a gateway ---- */

struct cfs_step {
    const struct cfs_profile *profile;
    const char *name;   /* of the function */
    const char *folder; /* on the host: what it works in */
    /* NULL: it works in the folder itself, and its cache is the session's view. Else it is not
     * trusted: it works in a copy at this path, and all that it writes is thrown away. */
    const char *copy_at;
    bool online;                         /* the gateway may ask the registries */
    const struct cfs_strings *variables; /* or NULL */
    char *const *arguments;              /* `count` of them */
    size_t count;
    struct cfs_buf *output; /* NULL: it goes to standard error */
    void (*on_event)(void *context, const struct cfs_gateway_event *event);
    void *context;
};
/* Gives the exit status, -ETIMEDOUT, or -EINTR if the operator interrupted. */
int cfs_step_run(struct cfs_session *session, const struct cfs_step *step);
/* Whether the script defines the function: 1 or 0. Bash is asked, in a sandbox, once for each. */
int cfs_step_exists(struct cfs_session *session, const struct cfs_profile *profile,
                    const char *name);

/* ---- choice.c: what the gateway saw of one rehearsal ---- */

struct cfs_choice {
    struct cfs_session *session;
    const struct cfs_profile *profile;
    json_t *served;   /* by the path of each registry copy: its purl and URL */
    json_t *unserved; /* by URL: the outcome */
};
struct cfs_choice cfs_choice_new(struct cfs_session *session, const struct cfs_profile *profile);
void cfs_choice_clear(struct cfs_choice *choice);
#define cfs_autochoice __attribute__((cleanup(cfs_choice_clear)))
/* A gateway's `on_event`, whose context is the choice. */
void cfs_choice_note(void *context, const struct cfs_gateway_event *event);
/* Appends a line for each request that explains a failure, or with `succeeded` for each that the
 * install did without. Gives whether one of them was a fault that might not happen again. */
bool cfs_choice_explain(const struct cfs_choice *choice, bool succeeded, struct cfs_strings *out);
json_t *cfs_choice_purls(const struct cfs_choice *choice);
/* Records files with no sandbox. With a `choice`, it notes each there, and does not fetch those
 * that the choice or the base has. */
int cfs_choice_fetch(struct cfs_session *session, const struct cfs_strings *urls,
                     struct cfs_choice *choice);
/* Puts the registry copies into the session's view, and fills the tool's own cache from them.
 * `lockfile` is the path of the project's, or NULL. */
int cfs_choice_keep(const struct cfs_choice *choice, const char *lockfile);

/* ---- check.c ---- */

/* `entries` are the lockfile's, or NULL. If the install `failed`, any copy from the base may be
 * why. Gives how many such copies the registry has other bytes for: then install again. If there
 * are none, it takes out of the choice what must not be kept, with a line in `refused` for an
 * archive.
 */
int cfs_choice_check(struct cfs_choice *choice, const json_t *entries, bool failed,
                     struct cfs_strings *refused);

/* ---- by-name.c ---- */

int cfs_warm_packages(struct cfs_session *session, struct cfs_warm_result *out);

/* ---- git.c ---- */

/* `wanted` has a line for each repository that a rehearsal asked for. Mirrors those that
 * --allow-source admits and adds them to `mirrored`, and explains the rest in `missing`. Gives how
 * many were added. */
int cfs_git_mirror(struct cfs_session *session, const struct cfs_buf *wanted,
                   struct cfs_strings *mirrored, struct cfs_strings *missing);

/* ---- rehearsal.c ---- */

/* Adds what the project needs to the session's view, and its purls to `source`. With --keep-going,
 * what it cannot have goes to `missing`; else that is an error. */
int cfs_rehearse(struct cfs_session *session, const struct cfs_project *project, json_t *source,
                 struct cfs_strings *missing);

#endif
