/* JSON files. */
#include "carrelfs/common/util.h"

#include <string.h>

#define JSON_FILE_MAX (256 * CFS_MIB)

int cfs_json_load(int dirfd, const char *name, json_t **out)
{
    cfs_autobuf struct cfs_buf file = {0};
    CFS_TRY(cfs_read_file(dirfd, name, JSON_FILE_MAX, &file));
    const char *text = (const char *)file.data;
    if (cfs_has_prefix(text, "\xff\xfe") || cfs_has_prefix(text, "\xfe\xff"))
        return cfs_fail(-EBADMSG, "%s is UTF-16: save it as UTF-8", name);
    size_t skip = cfs_bom_size(text);
    json_error_t error;
    *out = json_loadb(text + skip, file.size - skip, JSON_REJECT_DUPLICATES, &error);
    if (!*out)
        return cfs_fail(-EBADMSG, "%s, line %d: %s", name, error.line, error.text);
    return 0;
}

int cfs_json_save(int dirfd, const char *name, const json_t *value)
{
    cfs_autofree char *text = json_dumps(value, JSON_INDENT(2));
    if (!text)
        return cfs_fail(-EINVAL, "cannot write %s: it is not valid JSON", name);
    cfs_autofree char *line = cfs_format("%s\n", text);
    return cfs_replace_file(dirfd, name, line, strlen(line));
}

json_t *cfs_json_bytes(const char *bytes)
{
    cfs_autofree char *escaped = cfs_escape(bytes);
    return json_string(escaped);
}

json_t *cfs_strings_json(const struct cfs_strings *strings)
{
    json_t *list = json_array();
    for (size_t i = 0; i < strings->count; i++) {
        json_t *text = json_string(strings->items[i]);
        json_array_append_new(list, text ? text : cfs_json_bytes(strings->items[i]));
    }
    return list;
}

const char *cfs_json_text(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key));
}
