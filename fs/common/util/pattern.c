/* Regular expressions and templates. */
#include "carrelfs/common/pattern.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>
#include <stdlib.h>
#include <string.h>

#define MESSAGE_MAX 160

struct cfs_pattern {
    pcre2_code *code;
    pcre2_match_data *match;
    const char *subject;
    char *text;
};

int cfs_pattern_new(const char *text, enum cfs_pattern_kind kind, struct cfs_pattern **out)
{
    static const uint32_t OPTIONS[] = {
        [CFS_PATTERN_WHOLE] = PCRE2_ANCHORED | PCRE2_ENDANCHORED | PCRE2_DOTALL,
        [CFS_PATTERN_PREFIX] = PCRE2_ANCHORED | PCRE2_DOTALL,
        [CFS_PATTERN_SEARCH] = PCRE2_MULTILINE,
    };
    cfs_autofree char *source =
        kind == CFS_PATTERN_PREFIX ? cfs_format("(?:%s)(?=/|\\z)", text) : cfs_strdup(text);
    int error;
    PCRE2_SIZE offset;
    pcre2_code *code = pcre2_compile((PCRE2_SPTR)source, PCRE2_ZERO_TERMINATED,
                                     OPTIONS[kind] | PCRE2_NEVER_UTF, &error, &offset, NULL);
    if (!code) {
        PCRE2_UCHAR message[MESSAGE_MAX];
        pcre2_get_error_message(error, message, sizeof message);
        return cfs_fail(-EINVAL, "is not a regular expression: %s", (const char *)message);
    }
    *out = cfs_alloc(sizeof **out);
    (*out)->code = code;
    (*out)->text = cfs_strdup(text);
    (*out)->match = pcre2_match_data_create_from_pattern(code, NULL);
    if (!(*out)->match)
        abort();
    return 0;
}

void cfs_pattern_free(struct cfs_pattern *pattern)
{
    if (!pattern)
        return;
    pcre2_match_data_free(pattern->match);
    pcre2_code_free(pattern->code);
    free(pattern->text);
    free(pattern);
}

const char *cfs_pattern_text(const struct cfs_pattern *pattern)
{
    return pattern->text;
}

int cfs_pattern_find(struct cfs_pattern *pattern, const char *subject, size_t size, size_t from)
{
    pattern->subject = subject;
    int rc = pcre2_match(pattern->code, (PCRE2_SPTR)subject, size, from, 0, pattern->match, NULL);
    if (rc < 0 && rc != PCRE2_ERROR_NOMATCH)
        return cfs_fail(-E2BIG, "it is too involved to check");
    return rc >= 0;
}

bool cfs_pattern_matches(struct cfs_pattern *pattern, const char *subject)
{
    return cfs_pattern_find(pattern, subject, strlen(subject), 0) > 0;
}

size_t cfs_pattern_end(const struct cfs_pattern *pattern)
{
    return pcre2_get_ovector_pointer(pattern->match)[1];
}

char *cfs_pattern_group(const struct cfs_pattern *pattern, const char *name)
{
    int number = name ? pcre2_substring_number_from_name(pattern->code, (PCRE2_SPTR)name) : 0;
    PCRE2_SIZE size;
    if (number < 0 || pcre2_substring_length_bynumber(pattern->match, (uint32_t)number, &size) < 0)
        return NULL;
    size_t start = pcre2_get_ovector_pointer(pattern->match)[2 * (size_t)number];
    return cfs_memdup(pattern->subject + start, size);
}

struct cfs_pattern *cfs_patterns_match(const struct cfs_patterns *list, const char *subject)
{
    for (size_t i = 0; i < list->count; i++)
        if (cfs_pattern_matches(list->items[i], subject))
            return list->items[i];
    return NULL;
}

void cfs_patterns_clear(struct cfs_patterns *list)
{
    for (size_t i = 0; i < list->count; i++)
        cfs_pattern_free(list->items[i]);
    free(list->items);
    *list = (struct cfs_patterns){0};
}

char *cfs_template_fill(const char *text, const char *const *values)
{
    struct cfs_buf out = {0};
    while (*text) {
        size_t length = *text == '{' ? strcspn(text + 1, "}") : 0;
        const char *const *pair = values;
        while (*pair && (strlen(*pair) != length || strncmp(*pair, text + 1, length) != 0))
            pair += 2;
        if (*pair && text[length + 1] == '}') {
            cfs_buf_printf(&out, "%s", pair[1]);
            text += length + 2;
        } else {
            cfs_buf_add(&out, text++, 1);
        }
    }
    return out.data ? (char *)out.data : cfs_strdup("");
}
