/* TOML and YAML, read into JSON values. The text may be hostile, and may have a UTF-8 BOM and CRLF
 * line ends. An error is -EBADMSG, with a message that starts with the line. */
#ifndef CARRELFS_COMMON_FORMATS_H
#define CARRELFS_COMMON_FORMATS_H

#include "carrelfs/common/util.h"

/* Values that are nested deeper than this are refused. */
#define CFS_FORMAT_DEPTH_MAX 64

/* TOML 1.0. Floats, dates and times are given as strings, spelled as they were written. */
int cfs_toml_parse(const void *text, size_t size, json_t **out);

/* The last document of a YAML stream; an empty stream is an empty object. Every scalar is a string,
 * so that the version 1.10 stays "1.10". An alias shares its anchor's value, so look up the keys
 * that you need and do not walk the whole result. */
int cfs_yaml_parse(const void *text, size_t size, json_t **out);

/* ---- npm's cache ---- A line of an index file is a SHA-1, a tab, and JSON that maps a key to the
 * integrity of some content. A download's key is this and its URL. */
#define CFS_CACACHE_KEY "make-fetch-happen:request-cache:"
/* The path in _cacache of the content, which goes by its strongest digest; or NULL. The caller
 * frees it. */
char *cfs_cacache_content(const char *integrity);

#endif
