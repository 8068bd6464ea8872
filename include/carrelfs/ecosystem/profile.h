/* Profiles: a JSON file for each package manager, which says where its cache is in a view, what
 * the paths there mean, and how to fill it. docs/ecosystems.md has the format.
 *
 * A `path` is relative to the root of a view or base, with no leading slash, and may be hostile. */
#ifndef CARRELFS_ECOSYSTEM_PROFILE_H
#define CARRELFS_ECOSYSTEM_PROFILE_H

#include "carrelfs/common/base.h"
#include "carrelfs/common/config.h"
#include "carrelfs/common/pattern.h"
#include "carrelfs/common/purl.h"

struct cfs_recipe;
struct cfs_routes;

/* What `doctor` says of a project. It applies if `file` is there and none of `without` is, and if
 * that file has a match of `has` and none of `lacks`. Either may be NULL. */
struct cfs_hint {
    char *file, *message;
    struct cfs_pattern *has, *lacks;
    struct cfs_strings without;
    bool warning; /* and no mere note */
};

struct cfs_hints {
    struct cfs_hint *items;
    size_t count;
};

struct cfs_archive_rule {
    struct cfs_pattern *path, *match;
};

/* From `folder` on, each field is the key of the same name, and is zeroed if that is left out.
 * Patterns are relative to the folder. */
struct cfs_profile {
    char *name;                /* the file's name, less ".json" */
    char *file;                /* where it was read from */
    struct cfs_recipe *recipe; /* how to warm it, or NULL */
    char *folder, *purl_type, *registry_kind;
    struct cfs_strings env, files, links, installed; /* "NAME=template" */
    struct cfs_strings usual_cache;                  /* may start with ~/ */
    bool holds_installs;
    struct cfs_patterns paths, leave_out, packages, inherit;
    struct cfs_pattern *link_target, *cacache, *pnpm_index, *descriptions;
    struct cfs_archive_rule archive;
    struct cfs_hints hints;
};

struct cfs_profiles {
    struct cfs_profile *items; /* sorted by name */
    size_t count;
    struct cfs_routes *routes; /* which tell the packages of registry copies */
};

/* Reads the profiles that came with the program, then those in the config's `profiles` folder,
 * which replace any of the same name. `config` may be NULL. An error names the file, the line and
 * the key. One thread at a time may use the result. */
int cfs_profiles_load(const struct cfs_config *config, struct cfs_profiles **out);
void cfs_profiles_free(struct cfs_profiles *profiles);
CFS_DEFINE_AUTO(cfs_profiles, cfs_profiles_free)

/* The profile whose folder is or holds `path`, or NULL. */
const struct cfs_profile *cfs_profiles_at(const struct cfs_profiles *profiles, const char *path);

/* ---- Setting tools up for a view ----
 * `at` is the view's absolute path, as the tool sees it. Some tools can only be pointed by a file
 * (apt); `files_at` is where the tool sees the folder that cfs_tools_set_up() filled. */

/* Appends "NAME=value" for CARRELFS_CACHE and for every profile's variables. */
void cfs_profiles_env(const struct cfs_profiles *profiles, const char *at, const char *files_at,
                      struct cfs_strings *out);
/* Appends "NAME=value" for the settings of the caller's that name a registry, from its variables,
 * less any credential. Most caches are keyed by URL, so a tool that asks another
 * registry than the one that was warmed from misses. The last of a name wins. The names of those
 * whose login could not be taken out go to `withheld`, which may be NULL. */
void cfs_profiles_inherit(const struct cfs_profiles *profiles, struct cfs_strings *passed,
                          struct cfs_strings *withheld);
/* Appends the folders of toolchains in the caller's home, such as rustup's, that a sandbox's user
 * can reach, and the variables that lead to them. */
void cfs_profiles_show_installed(const struct cfs_profiles *profiles, uid_t uid, gid_t gid,
                                 struct cfs_strings *variables, struct cfs_strings *read_only);
/* `path`, with a leading "~" as the caller's home. The caller frees it. */
char *cfs_home_path(const char *path);
/* Whether a URL, given from after its "://", is like "user:pass/word@host": a slash that should
 * have been encoded then hides where its login ends. */
bool cfs_login_is_broken(const char *authority);

/* ---- Paths ---- */

/* Whether a base must leave out `path`, or a folder above it: logs, locks, credentials. */
bool cfs_profiles_leave_out(const struct cfs_profiles *profiles, const char *path);
/* 0 if a regular file at `path` fits a profile's path rules and is not left out. Else -EINVAL,
 * with a message. */
int cfs_profiles_check_path(const struct cfs_profiles *profiles, const char *path);
/* Whether the file only describes a package, as a POM does: to read it is not to get the package.
 */
bool cfs_profiles_only_describes(const struct cfs_profiles *profiles, const char *path);
/* The purl that the path alone tells, or NULL. The caller frees it. */
char *cfs_profiles_purl(const struct cfs_profiles *profiles, const char *path);

/* ---- Index files ----
 * npm's content is named by its digest; only its index says which package that is. */

#define CFS_INDEX_FILE_MAX CFS_MIB
bool cfs_profiles_is_index(const struct cfs_profiles *profiles, const char *path);

/* Where a tool's cache would have an archive, and the index file that would name it. */
struct cfs_cached {
    char *content, *index, *index_text;
};
/* Fills in `out` if the tool that installs from a file called `lockfile` keeps such an index. */
void cfs_profiles_cache(const struct cfs_profiles *profiles, const char *lockfile, const char *url,
                        const char *integrity, uint64_t size, struct cfs_cached *out);
void cfs_cached_clear(struct cfs_cached *cached);
#define cfs_autocached __attribute__((cleanup(cfs_cached_clear)))

#endif
