/* Routes: the requests to a registry that a gateway serves, and where their answers are kept.
 * They are data, in conf/ecosystems/, and docs/ecosystems.md gives the format.
 *
 * A set of routes remembers its last match, so only one thread may use it at a time. */
#ifndef CARRELFS_COMMON_ROUTES_H
#define CARRELFS_COMMON_ROUTES_H

#include "carrelfs/common/upstreams.h"

/* The folder of registry copies, at the root of a base or view. */
#define CFS_COPIES "registry"
/* The kind of a plain file that --allow-source admits. */
#define CFS_KIND_SOURCE "source"
#define CFS_URL_MAX 2048

struct cfs_routes;
/* The kinds that came with the program, and those in the config's `routes` folder, which replace
 * any of the same name. `config` may be NULL. */
int cfs_routes_load(const struct cfs_config *config, struct cfs_routes **out);
/* Only reads their files into `kinds`, which is quicker. */
int cfs_routes_read(const struct cfs_config *config, json_t *kinds);
/* The same from an object with a member for each kind, such as cfs_routes_json() lends. */
int cfs_routes_new(json_t *kinds, struct cfs_routes **out);
json_t *cfs_routes_json(const struct cfs_routes *routes);
void cfs_routes_free(struct cfs_routes *routes);
CFS_DEFINE_AUTO(cfs_routes, cfs_routes_free)

enum cfs_route_class {
    CFS_ROUTE_ARCHIVE,  /* a package's content. It has a purl, and is logged and can be revoked */
    CFS_ROUTE_FIXED,    /* another file that never changes, such as a POM or a go.mod */
    CFS_ROUTE_METADATA, /* what may change: a list of versions, or a source's file */
};

/* One of the representations that a URL has. Its strings belong to the routes. */
struct cfs_form {
    const char *name;   /* "" where there is only one */
    const char *when;   /* the text in a client's Accept header that chooses it; NULL for any */
    const char *accept; /* the Accept header that asks a registry for it */
    const char *type;   /* its Content-Type */
    /* Its Content-Type if it does not start with '{', as when a registry has no JSON; or NULL. */
    const char *type_unless_json;
};

/* The two requests of git's protocol. The second is a POST. */
enum cfs_git_step { CFS_GIT_NONE, CFS_GIT_REFS, CFS_GIT_PACK };

/* Valid when zeroed. */
struct cfs_match {
    const char *kind, *purl_type;
    const json_t *route; /* as its file has it; NULL for a source */
    enum cfs_route_class class;
    enum cfs_git_step git;
    bool changes; /* it is metadata, or an archive under a name such as "latest" */
    /* It may be fetched only if a registry's metadata names it. Then `url` keeps a query only if
     * that names the package, and a bare '?' stands for any other. */
    bool listed;
    const struct cfs_upstream *upstream; /* NULL for a source */
    char *url; /* the one spelling of the request, with an alias replaced. It matches likewise */
    /* How much of `url` is the registry's own, or with `beside` that of a folder above it. */
    size_t folder_size;
    bool beside;
    char *name;  /* of the package that it is about, or NULL */
    char *index; /* the path, under a registry, of that package's list of versions; or NULL */
    char *purl;  /* canonical; NULL unless the file belongs to one version of a package */
    const struct cfs_form *form;
    /* The path of its registry copy from the root of a view. No two URLs or forms have the same
     * one, and none is a folder on the way to another. */
    char *copy;
    /* Another form that the client also takes, for when there is no copy of the first; or NULL. */
    const struct cfs_form *other_form;
    char *other_copy;
};
void cfs_match_clear(struct cfs_match *match);
#define cfs_automatch __attribute__((cleanup(cfs_match_clear)))

/* Finds the route of a GET of `url`, whose Accept header is `accept` or NULL. It reads only the
 * `kind`, `role`, `url` and `aliases` of the registries. Gives -EINVAL for a URL that is not plain
 * (it has a login, "..", a control character, or a query that no route takes), -EACCES if it would
 * list or search a registry, -ENXIO if it is under no registry, and -ENOENT if it fits no route.
 * A request for a package that is among another registry's `names` is moved there, or is -ESRCH. */
int cfs_routes_match(struct cfs_routes *routes, const struct cfs_upstreams *upstreams,
                     const char *url, const char *accept, struct cfs_match *out);
/* The same request, made of another registry of its kind. -ESRCH if it has no such form. */
int cfs_routes_move(struct cfs_routes *routes, const struct cfs_match *match,
                    const struct cfs_upstream *to, struct cfs_match *out);
/* Describes any plain URL as a source's file. Whether it may be fetched is the next question. */
int cfs_routes_match_source(const char *url, struct cfs_match *out);
/* Whether `url` is the prefix or lies in the folder that it names. Both are a match's `url`. */
bool cfs_url_within(const char *url, const char *prefix);

/* The purl of the registry copy at `path`, or NULL if there is none. `class` may be NULL. The
 * caller frees it. */
char *cfs_routes_copy_purl(struct cfs_routes *routes, const char *path,
                           enum cfs_route_class *class);

/* Whether tools send this in the course of any install and do without the answer, as with npm's
 * audit or a check for updates. */
bool cfs_routes_is_routine(struct cfs_routes *routes, const char *url);

/* A crate's path in cargo's index, and its address by the `dl` of that index's config.json. The
 * caller frees each. */
char *cfs_crate_index_path(const char *name);
char *cfs_crate_url(const char *dl, const char *name, const char *version, const char *checksum);

/* ---- URLs ---- */

struct cfs_url {
    bool tls;
    char host[256]; /* in lower case; an IPv6 address has no brackets */
    uint16_t port;
    char origin[288];       /* "https://host", with the port unless it is the scheme's own */
    char path[CFS_URL_MAX]; /* decoded, without the first '/' */
};
/* Takes only a plain http or https URL, as above. */
int cfs_url_parse(const char *text, struct cfs_url *out);
/* "HOST[:PORT]" into `host` and `port`, which is 0 if it is not given. */
int cfs_url_parse_authority(const char *text, struct cfs_url *out);

#endif
