/* Package URLs. */
#ifndef CARRELFS_COMMON_PURL_H
#define CARRELFS_COMMON_PURL_H

#include "carrelfs/common/util.h"

/* Decoded. `name` has the namespace too: "@types/node", "golang.org/x/text", "org.slf4j/slf4j-api".
 * Each field has only letters, digits and a little punctuation, and none starts with '-' or '.', so
 * none can be an option, a URL or a path outside a cache. As the specification asks, a Python name
 * is normalised, and a Debian package has a vendor: "debian/curl", unless another is given. */
struct cfs_purl {
    char type[32], name[256], version[128];
};
/* "pkg:TYPE/NAME@VERSION", with no qualifiers. A scope may start with "@" or "%40". */
int cfs_purl_parse(const char *text, struct cfs_purl *out);
/* The canonical form, or NULL if cfs_purl_parse() would refuse it. The caller frees it. */
char *cfs_purl_format(const char *type, const char *name, const char *version);

/* A selector is a purl whose version may be a range (see versions.h), or be missing, and then
 * stands for every version. This gives the canonical form of one that a person typed, less any
 * qualifiers and subpath. The caller frees it. */
int cfs_purl_selector(const char *text, char **out);
/* Fails, and says why, if no package of its type could fit a canonical selector. */
int cfs_purl_selector_check(const char *selector);
/* The parts of a canonical selector. A missing version is left empty. */
bool cfs_purl_split(const char *text, struct cfs_purl *out);
/* Spellings of one package have one key, "TYPE/NAME". So have those of one release or selector: the
 * package's key, a space, and any version and another space; NULL for anything else. The caller
 * frees both. */
char *cfs_package_key(const char *type, const char *name);
char *cfs_purl_key(const char *purl);

/* These work in place. The first leaves "%00" as it is. The second undoes Go's way to write a
 * capital, which is '!' and the small letter. The third gives small letters, with one '-' for each
 * run of '-', '_' and '.', as Python compares names. */
void cfs_percent_decode(char *text);
void cfs_restore_capitals(char *text);
void cfs_normalize_name(char *name);

#endif
