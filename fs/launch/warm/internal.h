/* What the files of the warm layer share. */
#ifndef CARRELFS_WARM_INTERNAL_H
#define CARRELFS_WARM_INTERNAL_H

#include "carrelfs/common/routes.h"
#include "carrelfs/ecosystem/recipe.h"
#include "carrelfs/launch/sandbox.h"
#include "carrelfs/launch/warm.h"
#include "carrelfs/store/snapshot.h"
#include "launch/sandbox/internal.h"

/* Under HOME, where cargo and yarn look upward for the operator's settings. */
#define CFS_PROJECT_AT CFS_SANDBOX_HOME "/project"
#define CFS_OUTSIDE "it is outside the registries; if you trust it, name it with --allow-source"

/* ---- operator.c: what a tool is given of the operator's own set-up. ---- */

struct cfs_projects;
struct cfs_toolset {
    struct cfs_session *session; /* the rest starts zeroed */
    struct cfs_strings variables, read_only;
    bool without_secrets;
    struct cfs_buf prelude; /* shell lines that link the operator's settings into HOME */
};
/* The folders on PATH, less those that an agent may have filled: relative ones, and those in one
 * of `projects` (which may be NULL), such as an activated .venv. */
void cfs_search_path(const struct cfs_projects *projects, struct cfs_strings *out);
/* The first of a profile's tools that is not on PATH, or NULL. */
const char *cfs_missing_tool(const struct cfs_strings *search_path,
                             const struct cfs_profile *profile);
void cfs_toolset_add_tool(struct cfs_toolset *tools, const char *name);
/* Adds the variables, tools and settings of `count` profiles, and tells the session of each
 * credential that it sees among them. */
void cfs_toolset_fill(struct cfs_toolset *tools, const struct cfs_profile *profiles, size_t count);
/* Adds the profile's tools and its own variables, and nothing that holds a credential. */
void cfs_toolset_fill_public(struct cfs_toolset *tools, const struct cfs_profile *profile);
void cfs_toolset_clear(struct cfs_toolset *tools);
#define cfs_autotoolset __attribute__((cleanup(cfs_toolset_clear)))

/* ---- secrets.c ---- */

/* Appends each group `group` that `expression` finds in `text`. */
void cfs_find_all(const char *expression, const char *group, const char *text,
                  struct cfs_strings *out);
/* Appends the credentials in the text of a setting, in the forms that a cache might keep. */
void cfs_secrets_find(const char *text, struct cfs_strings *out);
bool cfs_secrets_within(const struct cfs_strings *secrets, const void *data, size_t size);

/* ---- session.c: one warm, from the lock to the new base ---- */

struct cfs_session {
    const struct cfs_store *store;
    const struct cfs_config *config;
    const struct cfs_profiles *profiles;
    const struct cfs_warm_options *options;
    struct cfs_upstreams *upstreams;
    struct cfs_routes *routes;
    int lock;
    struct cfs_text view;
    struct cfs_tmpdir *scratch;
    struct cfs_sandbox *sandbox;
    struct cfs_strings search_path, secrets;
    struct cfs_strings scripted; /* the names of the profiles whose scripts have run */
    struct cfs_strings filled;   /* those of them that filled their cache from registry copies */
    unsigned folders;
    char *record;      /* the folder where gateways record what the registries answer */
    json_t *kept;      /* its keys are the paths of the registry copies that rehearsals chose */
    json_t *functions; /* by profile: the names that its script defines, a line each */
    uint64_t fetched;
    int64_t shown_at;
};
/* Waits for its turn, and mounts the view. It has only its first four fields and its search path.
 */
int cfs_session_open(struct cfs_session *session);
/* Makes an empty folder for a script to work in. The caller frees the path. */
int cfs_session_folder(struct cfs_session *session, char **out);
/* Lets the profile's folder into the base, and learns the credentials to keep out of it. */
void cfs_session_admit(struct cfs_session *session, const struct cfs_profile *profile);

/* These three give the exit status, or -EINTR if the operator interrupted. The first builds a
 * launch for `command`, of which `options` has what differs from one step to the next. */
int cfs_session_exec(struct cfs_session *session, struct cfs_launch_options options,
                     const struct cfs_toolset *tools, struct cfs_sandbox_command command);
/* Runs a function of the profile's script with the operator's settings and network. `words` are its
 * name and arguments. */
int cfs_session_script(struct cfs_session *session, const struct cfs_profile *profile,
                       char *const *words);
int cfs_session_command(struct cfs_session *session, char *const *argv);
/* Makes the new base. Takes over `details`, an object for the operator's log. */
int cfs_session_commit(struct cfs_session *session, json_t *details, struct cfs_warm_result *out);
void cfs_session_note(const struct cfs_session *session, const char *format, ...) CFS_PRINTF(2);
void cfs_session_clear(struct cfs_session *session);

/* ---- borrow.c ---- */

struct cfs_borrowed {
    char *path;    /* the working directory */
    char *as_root; /* the same folder, with its owner's files as root's; NULL if none is needed */
    int mounts;    /* the mount namespace to go back to; starts as -1 */
};
int cfs_borrow_directory(struct cfs_session *session, struct cfs_borrowed *out);
void cfs_borrowed_clear(struct cfs_borrowed *borrowed);

/* ---- collect.c ---- */

/* Adds what the session's view fetched to the current base. The view is not mounted. */
int cfs_collect(const struct cfs_session *session, struct cfs_warm_result *out);

/* ---- overtaken.c ---- */

/* -ESTALE unless the changes in the session's `view` can be added to `current` with nothing lost,
 * whichever base the view is on. */
int cfs_check_not_overtaken(const struct cfs_session *session, struct cfs_snapshot *view,
                            const struct cfs_base *current);

/* ---- project.c ---- */

struct cfs_project {
    const struct cfs_profile *profile;
    char *dir, *lockfile; /* as the operator named the folder, and the path from there */
    char *real_dir;
    struct cfs_digest digest; /* of the lockfile */
    bool named;               /* the operator named the lockfile, and not its folder */
    bool optional;            /* it is passed over if its tool is not installed */
};
struct cfs_projects {
    struct cfs_project *items;
    size_t count;
};
/* Appends the lockfile at `path`, or those in the folder at `path`. */
int cfs_projects_find(const struct cfs_profiles *profiles, const char *path,
                      struct cfs_projects *projects);
void cfs_projects_clear(struct cfs_projects *projects);

#endif
