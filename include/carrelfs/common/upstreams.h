/* The operator's registries, and how a sandbox's tools are pointed at them and at a gateway.
 * docs/configuration.md says where each is read from. */
#ifndef CARRELFS_COMMON_UPSTREAMS_H
#define CARRELFS_COMMON_UPSTREAMS_H

#include "carrelfs/common/config.h"

struct cfs_profiles;

enum cfs_privacy {
    CFS_PRIVACY_UNSAID,
    CFS_PRIVATE,
    CFS_PUBLIC,
    CFS_PRIVACY_APART, /* tools ask it only for what a project tells them to */
};

/* One registry. `fetch_url` and `authorization` are secrets; a sandbox may know the rest. */
struct cfs_upstream {
    /* A purl type: "npm", "pypi", "golang", "cargo", "maven", "conda", "deb", or a further one. */
    char *kind;
    /* NULL for the registry itself. Else a second host that its tools need, with routes of its own:
     * "files" (files.pythonhosted.org, static.crates.io) or "sumdb" (Go's checksum database). */
    char *role;
    /* The prefix of what tools ask for: http or https, with no login or query, ending in '/'. One
     * may be a prefix of another, and then the longest counts. */
    char *url;
    /* Other prefixes that mean the same. Lockfiles name the public registry, which the operator's
     * mirror then answers for. */
    struct cfs_strings aliases;
    /* The tool's name for it, or NULL: an npm scope with its '@', or a cargo registry's name. */
    char *scope;
    /* What the fetcher puts in place of `url`. It differs when the path holds a token. */
    char *fetch_url;
    char *authorization; /* the value of the login's header, or NULL */
    char *login_header;  /* that header's name, or NULL for "Authorization" */
    /* If not NULL, the login is `token_prefix` and then this file's first line, less a BOM, as it
     * is at the time of a request. `authorization` is what it was at the launch, or NULL. */
    char *token_file, *token_prefix;
    /* The names of packages that are asked of no other registry, as patterns for fnmatch(). */
    struct cfs_strings names;
    /* The `url` of each private registry that gets a name in place of this one if it has it. */
    struct cfs_strings outranked_by;
    char *tool; /* the profile whose settings named it, or NULL */
    bool extra; /* tools ask it besides the main one */
    /* The operator's apt asks it for "./Release", and not every server drops the dot. */
    bool dotted;
    enum cfs_privacy privacy;
    bool is_default; /* nothing named it: it is the kind's public registry */
};

struct cfs_upstreams {
    struct cfs_upstream *items;
    size_t count;
    struct cfs_strings configured; /* the kinds that the config file names */
    struct cfs_strings ca_files;   /* PEM files to trust, besides the system's own */
    struct cfs_strings ca_texts;   /* and PEM that stood in a settings file itself */
    /* The outbound proxy for each scheme, which may hold a login, and the hosts that go around it,
     * as libcurl takes them. Each may be NULL or empty. */
    char *http_proxy, *https_proxy, *no_proxy;
    /* For a sandbox: settings from the operator's files as "NAME=value", and the lines of apt's
     * sources.list and of the keys that stood in it. */
    struct cfs_strings variables, apt_sources, apt_keys;
    struct cfs_strings notes; /* settings that were passed over, and why; no secret is in them */
};

/* For each kind: the config's `bases.NAME.registries`, else its `registries`, else the caller's own
 * variables and settings files, else the public registry. `base_name` may be NULL. It reads no file
 * of a project and runs no tool. A mistake in the config is an error; a tool's file that cannot be
 * understood is a note. */
int cfs_upstreams_load(const struct cfs_config *config, const char *base_name,
                       struct cfs_upstreams **out);
void cfs_upstreams_free(struct cfs_upstreams *upstreams);
CFS_DEFINE_AUTO(cfs_upstreams, cfs_upstreams_free)

/* The line of config that would admit a refused URL or name, or NULL if its kind cannot be told.
 * The caller frees it. */
char *cfs_line_to_admit(const char *refused);

/* Replaces ${NAME}, ${env.NAME} and ${NAME:-default}, with nothing if there is no such variable.
 * `unset`, unless it is NULL, then gets the name. NULL gives NULL. The caller frees both. */
char *cfs_expand_variables(const char *text, char **unset);
/* PREFIX + NAME + SUFFIX, as tools spell a registry's name in a variable. The caller frees it. */
char *cfs_variable_for(const char *prefix, const char *name, const char *suffix);

/* ---- Setting tools up ---- Paths are as the tools see them. */

/* Among the files, a folder of those that tools look for in their home, and one of those that they
 * look for at a fixed path. Both are written for the `host_system`, and the second with
 * `places_files`. */
#define CFS_FILES_HOME "home"
#define CFS_FILES_ROOT "root"

struct cfs_tool_setup {
    const char *cache_at; /* the view */
    const char *files_at; /* the folder that the files are written to */
    /* The gateway as a proxy, "http://127.0.0.1:PORT", or NULL if tools need not know of it; and
     * its CA's certificate, or NULL if there is no gateway. */
    const char *proxy, *ca_pem;
    /* The gateway also opens tunnels, so tools must trust the public authorities too. */
    bool tunnels;
    bool online; /* the gateway can reach the registries */
    /* The tools are the host's, as under `run`, and not those of an image with its own /etc. */
    bool host_system;
    /* Tools that can do so put only symlinks in a project, which lead into the view. */
    bool linked;
    bool places_files; /* the caller puts what is in CFS_FILES_ROOT into an image */
};

/* Points every profile's tool at the view, at the registries and at the gateway. Appends
 * "NAME=value" to `variables`, where the last of a name wins, and writes files of mode 0644 into
 * `dirfd` and folders of it, following no symlink. One of them, Java's trust store, is binary. With
 * `dirfd` -1 it writes none.
 *
 * `variables` should already hold what is inherited from the operator. Those that would lead a tool
 * around the gateway, or to other registries than the config's, are taken out. No credential is in
 * the result. */
int cfs_tools_set_up(const struct cfs_profiles *profiles, const struct cfs_upstreams *upstreams,
                     const struct cfs_tool_setup *setup, int dirfd, struct cfs_strings *variables);

#endif
