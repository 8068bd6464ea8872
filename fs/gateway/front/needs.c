/* What one version of a package needs, read from its list of versions as the bytes go by:
 *
 *   {"versions": {VERSION: {LIST: {NAME: RANGE}}}}
 */
#include "gateway/front/front.h"

#include "carrelfs/common/versions.h"

#include <stdlib.h>
#include <string.h>
#include <yajl/yajl_parse.h>

#define NEEDS_MAX 256
#define TEXT_MAX 256

enum { DOCUMENT = 1, VERSIONS, VERSION, LIST };

struct front_needs {
    yajl_handle parser;
    const json_t *lists;
    const char *type;
    char *range;
    size_t depth, wanted; /* the keys that lead to here are wanted ones down to that depth */
    bool ended;
    char key[TEXT_MAX];
    struct cfs_version_key best;
    struct cfs_strings found;
};

static bool is_best(struct front_needs *needs, const char *version)
{
    struct cfs_version_key key = cfs_version_key(needs->type, version);
    if (!key.valid || key.prerelease || strcmp(key.text, needs->best.text) <= 0 ||
        (needs->range && !cfs_version_in_range(needs->type, needs->range, version)))
        return false;
    needs->best = key;
    cfs_strings_clear(&needs->found);
    return true;
}

static bool is_wanted(struct front_needs *needs)
{
    if (needs->depth == DOCUMENT)
        return strcmp(needs->key, "versions") == 0;
    if (needs->depth == VERSIONS)
        return is_best(needs, needs->key);
    for (size_t i = 0; needs->depth == VERSION && i < json_array_size(needs->lists); i++) {
        const char *list = json_string_value(json_array_get(needs->lists, i));
        if (list && strcmp(list, needs->key) == 0)
            return true;
    }
    return needs->depth == LIST;
}

static int on_key(void *context, const unsigned char *text, size_t size)
{
    struct front_needs *needs = context;
    needs->wanted = CFS_MIN(needs->wanted, needs->depth - 1);
    if (needs->wanted < needs->depth - 1 || size >= TEXT_MAX)
        return 1;
    memcpy(needs->key, text, size);
    needs->key[size] = '\0';
    needs->wanted += is_wanted(needs);
    return 1;
}

static int on_string(void *context, const unsigned char *text, size_t size)
{
    struct front_needs *needs = context;
    if (needs->depth == LIST && needs->wanted == LIST && size < TEXT_MAX &&
        needs->found.count / 2 < NEEDS_MAX) {
        cfs_strings_add(&needs->found, needs->key);
        cfs_strings_addf(&needs->found, "%.*s", (int)size, text);
    }
    return 1;
}

static int on_open(void *context)
{
    ((struct front_needs *)context)->depth++;
    return 1;
}

static int on_close(void *context)
{
    struct front_needs *needs = context;
    needs->depth--;
    needs->wanted = CFS_MIN(needs->wanted, needs->depth);
    needs->ended = needs->depth == 0;
    return !needs->ended;
}

struct front_needs *front_needs_new(const json_t *lists, const char *type, const char *range)
{
    static const yajl_callbacks CALLBACKS = {.yajl_string = on_string,
                                             .yajl_start_map = on_open,
                                             .yajl_map_key = on_key,
                                             .yajl_end_map = on_close,
                                             .yajl_start_array = on_open,
                                             .yajl_end_array = on_close};
    struct front_needs *needs = cfs_alloc(sizeof *needs);
    *needs = (struct front_needs){yajl_alloc(&CALLBACKS, NULL, needs), lists, type,
                                  range ? cfs_strdup(range) : NULL};
    return needs;
}

const struct cfs_strings *front_needs_add(struct front_needs *needs, const void *data, size_t size)
{
    if (!needs || needs->ended)
        return NULL;
    (void)yajl_parse(needs->parser, data, size);
    return needs->ended ? &needs->found : NULL;
}

void front_needs_free(struct front_needs *needs)
{
    if (!needs)
        return;
    yajl_free(needs->parser);
    cfs_strings_clear(&needs->found);
    free(needs->range);
    free(needs);
}
