/* What the readers of the operator's settings share. */
#ifndef CARRELFS_UPSTREAM_INTERNAL_H
#define CARRELFS_UPSTREAM_INTERNAL_H

#include "carrelfs/common/facts.h"
#include "carrelfs/common/upstreams.h"

/* The state of reading one kind of registry. */
struct cfs_reading {
    const json_t *description; /* the kind's routes.json */
    struct cfs_upstreams *out;
    json_t *kinds; /* the routes of each */
    const char *kind;
    const char *tool;   /* whose settings are being read, or NULL */
    char *source;       /* the file or variable that is being read, for notes */
    json_t *logins;     /* "host[:port]/path/" -> the value of an Authorization header */
    json_t *https_only; /* the keys of the logins that were given for an https URL */
    bool no_default;    /* the settings turn the public registry off */
};

/* ---- list.c ---- */

/* Splits a registry's URL into the fields `url`, `fetch_url` and `authorization` of `out`. An error
 * never quotes the URL, which may hold a password. */
int cfs_upstream_parse_url(const char *kind, const char *url, struct cfs_upstream *out);
bool cfs_upstream_scope_is_valid(const char *scope);
void cfs_upstream_clear(struct cfs_upstream *upstream);
/* Takes the fields of `upstream`. The result is valid until the list next changes. */
struct cfs_upstream *cfs_upstreams_append(struct cfs_upstreams *list,
                                          struct cfs_upstream *upstream);

/* These add a registry of the present tool, and give it until the list next changes. They give NULL
 * for a NULL or empty `url`, and also, with a note, for one that the gateway cannot fetch from. */

/* Replaces the tool's earlier one of that `scope`, which is NULL for its main registry. */
struct cfs_upstream *cfs_reading_set(struct cfs_reading *reading, const char *scope,
                                     const char *url);
struct cfs_upstream *cfs_reading_add_extra(struct cfs_reading *reading, const char *url);
/* Forgets the present tool's extra registries, for a setting that replaces an earlier list. */
void cfs_reading_drop_extras(struct cfs_reading *reading);

void cfs_reading_note(struct cfs_reading *reading, const char *format, ...) CFS_PRINTF(2);
/* Each of these ignores NULL, and the first two a value that is not of their form. */
void cfs_reading_trust(struct cfs_reading *reading, const char *setting);
void cfs_reading_proxy(struct cfs_reading *reading, const char *http, const char *https,
                       const char *no_proxy);
/* A setting from a file that a sandbox's tool needs, as its variable. It must hold no secret. */
void cfs_reading_pass_on(struct cfs_reading *reading, const char *name, const char *value);

/* ---- logins.c ---- The first two give the value of an Authorization header, or NULL. */

char *cfs_basic_login(const char *user, const char *password);
char *cfs_bearer_login(const char *token);
bool cfs_is_header_name(const char *name);
/* Takes `authorization`. Either may be NULL. A login in the registry's URL outranks it. */
void cfs_upstream_log_in(struct cfs_upstream *upstream, char *authorization);
/* Copies a login, unless `to` has one. */
void cfs_upstream_share_login(struct cfs_upstream *to, const struct cfs_upstream *from);
/* Remembers a login for the URLs under `prefix`, whose scheme is optional. Takes
 * `authorization`. */
void cfs_reading_add_login(struct cfs_reading *reading, const char *prefix, char *authorization);
void cfs_reading_netrc(struct cfs_reading *reading, const char *path);
void cfs_reading_own_netrc(struct cfs_reading *reading);
/* The key in `logins` that is the longest prefix of `url`, or NULL. */
const char *cfs_reading_login_for(const struct cfs_reading *reading, const char *url);

/* ---- settings.c ---- */

/* A variable, or NULL if it is empty or unset. It becomes the source of what follows. */
const char *cfs_reading_variable(struct cfs_reading *reading, const char *name);
/* `variable`'s value if that is set, else `otherwise`, and then `rest`. The caller frees it. */
char *cfs_settings_path(const char *variable, const char *otherwise, const char *rest);
/* The text of a file, less a BOM, or NULL. `path` may start with "~/". A relative path would lead
 * into the working directory, which is a project, so it is not read. The caller frees it. */
char *cfs_reading_text(struct cfs_reading *reading, const char *path);
/* Each gives a file's values, or NULL. An INI file is an object of sections, and the keys before
 * the first section are in "". */
json_t *cfs_reading_ini(struct cfs_reading *reading, const char *path, const char *separators);
json_t *cfs_reading_toml(struct cfs_reading *reading, const char *path);
json_t *cfs_reading_yaml(struct cfs_reading *reading, const char *path);
/* The paths in `folder` that end in `suffix`, sorted. */
void cfs_settings_in_folder(const char *folder, const char *suffix, struct cfs_strings *out);
/* The string at `key` with variables replaced, for the caller to free; or NULL. */
char *cfs_setting_expanded(const json_t *object, const char *key);
/* Appends the words of `text`, which may be NULL. */
void cfs_split_words(const char *text, const char *separators, struct cfs_strings *out);

/* ---- configured.c ---- */

/* Adds the registries that a kind's value in the config names. */
int cfs_read_configured(struct cfs_reading *reading, const struct cfs_config *config,
                        const json_t *value);
/* The keys of a `registries` object that are not kinds: `ca_file`, `proxy` and `no_proxy`. Gives 1
 * if `key` is one of them. */
int cfs_read_configured_network(struct cfs_upstreams *out, const struct cfs_config *config,
                                const char *key, const json_t *value);

/* ---- private.c ---- */

/* Fills in `names` and `outranked_by` from `first` on. `publics` lists the public registries, the
 * kind's main one first. */
void cfs_reading_rank(struct cfs_reading *reading, size_t first, const json_t *publics,
                      bool configured);
/* Takes every login away. Gives whether there was one. */
bool cfs_upstreams_log_out(struct cfs_upstreams *upstreams);

#endif
