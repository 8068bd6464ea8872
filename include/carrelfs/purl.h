/* Package URLs. */
#ifndef CARRELFS_PURL_H
#define CARRELFS_PURL_H

#include "carrelfs/util.h"

/* Decoded. `name` has the namespace too: "@types/node", "golang.org/x/text", "org.slf4j/slf4j-api".
 * Each field has only letters, digits and a little punctuation, and none starts with '-' or '.', so
 * none can be an option, a URL or a path outside a cache. */
struct cfs_purl {
    char type[32], name[256], version[128];
};
/* "pkg:TYPE/NAME@VERSION", with no qualifiers. A scope may start with "@" or "%40". */
int cfs_purl_parse(const char *text, struct cfs_purl *out);
/* The canonical form, or NULL if cfs_purl_parse() would refuse it. The caller frees it. */
char *cfs_purl_format(const char *type, const char *name, const char *version);

/* Both work in place. The first leaves "%00" as it is. The second undoes Go's way to write a
 * capital, which is '!' and the small letter. */
void cfs_percent_decode(char *text);
void cfs_restore_capitals(char *text);

#endif
