/* The plain facts about an ecosystem. Each field is a key of conf/ecosystems/KIND/facts.json, and
 * any may be left out.
 *
 * They are built into the programs, and an operator cannot replace them: confined programs can open
 * no file, and the store's lists are keyed by how a name is spelled. */
#ifndef CARRELFS_COMMON_FACTS_H
#define CARRELFS_COMMON_FACTS_H

#include <stdbool.h>

/* In the file, "maven", "semver" and so on. */
enum cfs_version_order {
    CFS_VERSIONS_MAVEN,
    CFS_VERSIONS_SEMVER,
    CFS_VERSIONS_PYTHON,
    CFS_VERSIONS_CONDA,
    CFS_VERSIONS_GEM,
    CFS_VERSIONS_DEBIAN,
};

struct cfs_ecosystem {
    const char *kind; /* its folder's name */

    /* ---- Versions ---- */
    enum cfs_version_order versions;
    bool version_specs; /* its tools also take a range, a tag or a file where a version stands */
    bool leading_v;     /* "v1.0.0" and "1.0.0" are one release */
    bool snapshots;     /* the builds of a snapshot are served as "-SNAPSHOT" */

    /* ---- Names ---- */
    const char *name_form;  /* such as "GROUP/ARTIFACT", if every name has a slash, or none does */
    const char *scope_sign; /* a name may have a scope, which starts with this one character */
    const char *vendor;     /* a purl's usual namespace, which is no part of the package's name */
    bool whole_name;        /* what comes before a name's last slash is no group */
    bool any_case;          /* names that differ only in case are one package */
    bool underscore_is_dash;
    bool normalized;       /* a name is spelled as PEP 503 says */
    bool escaped_capitals; /* a cache's paths have '!' and a small letter for each capital */

    /* ---- Advisories ---- */
    const char *osv; /* its name in OSV records, if they name the packages that it serves */
    bool osv_colon;  /* those have ':' after a name's namespace */

    /* ---- Registries ---- */
    bool bare_token;     /* a token is sent without "Bearer" */
    bool token_in_path;  /* a URL may hold a login as /t/TOKEN/ */
    bool login_for_port; /* a login that names no port is not for its host's other ports */
    bool adds_to_own;    /* extra registries in the general config add to those of its tools */
    bool tools_compare;  /* its tools choose among the answers of all their registries */

    /* ---- Lockfiles ---- */
    bool sha512; /* they, and its tools' caches, know an archive by this digest */
    /* Set if they spell addresses: a pattern for the paths in a registry that a name and a version
     * fix. `warm` keeps a file at any other only if the registry lists it. */
    const char *plain_paths;
    bool every_index;                  /* that list may be at any registry of the kind */
    const char *const *not_prefetched; /* those that prefetch has no reader for; ends with NULL */
};

/* The last has no `kind`. */
extern const struct cfs_ecosystem CFS_ECOSYSTEMS[];
/* By a kind or a purl type. Never NULL: one that has no such file gets a zeroed one. */
const struct cfs_ecosystem *cfs_ecosystem(const char *kind);

#endif
