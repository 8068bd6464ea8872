/* The regular expressions and templates that profiles are written in. */
#ifndef CARRELFS_COMMON_PATTERN_H
#define CARRELFS_COMMON_PATTERN_H

#include "carrelfs/common/util.h"

enum cfs_pattern_kind {
    CFS_PATTERN_WHOLE,  /* the whole subject */
    CFS_PATTERN_PREFIX, /* a path, or a folder above it */
    CFS_PATTERN_SEARCH, /* anywhere; ^ and $ match at each line */
};

/* A PCRE2 expression over bytes. It remembers its last match. */
struct cfs_pattern;
int cfs_pattern_new(const char *text, enum cfs_pattern_kind kind, struct cfs_pattern **out);
void cfs_pattern_free(struct cfs_pattern *pattern);
CFS_DEFINE_AUTO(cfs_pattern, cfs_pattern_free)
const char *cfs_pattern_text(const struct cfs_pattern *pattern);

/* 1 or 0; an error if the subject is too involved to tell. */
int cfs_pattern_find(struct cfs_pattern *pattern, const char *subject, size_t size, size_t from);
bool cfs_pattern_matches(struct cfs_pattern *pattern, const char *subject);

/* These are about the last match, whose subject must still be there. */
size_t cfs_pattern_end(const struct cfs_pattern *pattern);
/* NULL if the group took no part; a NULL `name` is the whole match. The caller frees it. */
char *cfs_pattern_group(const struct cfs_pattern *pattern, const char *name);

/* Valid when zeroed. */
struct cfs_patterns {
    struct cfs_pattern **items;
    size_t count;
};
/* The first that matches, or NULL. */
struct cfs_pattern *cfs_patterns_match(const struct cfs_patterns *list, const char *subject);
void cfs_patterns_clear(struct cfs_patterns *list);

/* Replaces each "{name}". `values` is name, value, name, value, NULL. The caller frees it. */
char *cfs_template_fill(const char *text, const char *const *values);

#endif
