/* Reads one profile, and says where it is wrong. */
#include "ecosystem/profiles/rules.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>

#define PROFILE_FILE_MAX CFS_MIB
#define WORD_BYTES "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_"

/* jansson keeps no positions, so the reader follows it through the text: values are read in the
 * order written, and each string that is met moves `at` past the next string in the text. */
struct reader {
    const char *at;
    const char *key;
    const char *file;
};

/* What a key's value is, and so the type of its field. */
enum type {
    NOTE,    /* none: it is not kept */
    REMOVED, /* none: it is refused */
    FLAG,
    TEXT, /* a string, as are the next two */
    NAME,
    SCRIPT,
    TEXTS, /* struct cfs_strings, as are the next three, which hold "KEY=value" */
    VARIABLES,
    FILES,
    LINKS,
    WHOLE, /* a pattern, as is the next */
    SEARCH,
    WHOLES, /* struct cfs_patterns, as is the next */
    PREFIXES,
    ARCHIVE,
    RECIPE,
    HINTS,
};

struct field {
    const char *key;
    enum type type;
    size_t offset;
    bool required;
};

#define FIELD(owner, key, type) #key, type, offsetof(struct owner, key)

static const struct field RECIPE_FIELDS[] = {
    {FIELD(cfs_recipe, lockfiles, WHOLES)},
    {FIELD(cfs_recipe, containing, SEARCH)},
    {FIELD(cfs_recipe, optional_lockfiles, WHOLES)},
    {FIELD(cfs_recipe, each_lockfile, FLAG)},
    {FIELD(cfs_recipe, script, SCRIPT)},
    {FIELD(cfs_recipe, public_variables, TEXTS)},
    {FIELD(cfs_recipe, tools, TEXTS)},
    {FIELD(cfs_recipe, operator_variables, WHOLES)},
    {FIELD(cfs_recipe, operator_files, TEXTS)},
    {FIELD(cfs_recipe, env, VARIABLES)},
    {FIELD(cfs_recipe, fetch_argument, TEXT)},
    {"run", REMOVED},
    {"fetch", REMOVED},
    {"manifests", REMOVED},
    {"manifest_keys", REMOVED},
    {"skip", REMOVED},
    {"includes", REMOVED},
    {"registries", REMOVED},
    {"refuse", REMOVED},
    {0},
};

static const struct field ARCHIVE_FIELDS[] = {
    {FIELD(cfs_archive_rule, path, WHOLE), true},
    {FIELD(cfs_archive_rule, match, SEARCH), true},
    {0},
};

static const struct field HINT_FIELDS[] = {
    {FIELD(cfs_hint, file, TEXT), true},
    {FIELD(cfs_hint, message, TEXT), true},
    {FIELD(cfs_hint, has, SEARCH)},
    {FIELD(cfs_hint, lacks, SEARCH)},
    {FIELD(cfs_hint, without, TEXTS)},
    {FIELD(cfs_hint, warning, FLAG)},
    {0},
};

static const struct field PROFILE_FIELDS[] = {
    {"description", NOTE},
    {"warm", RECIPE, offsetof(struct cfs_profile, recipe)},
    {FIELD(cfs_profile, folder, NAME), true},
    {FIELD(cfs_profile, purl_type, NAME)},
    {FIELD(cfs_profile, registry_kind, NAME)},
    {FIELD(cfs_profile, env, VARIABLES), true},
    {FIELD(cfs_profile, files, FILES)},
    {FIELD(cfs_profile, links, LINKS)},
    {FIELD(cfs_profile, installed, TEXTS)},
    {FIELD(cfs_profile, inherit, WHOLES)},
    {FIELD(cfs_profile, usual_cache, TEXTS)},
    {FIELD(cfs_profile, holds_installs, FLAG)},
    {FIELD(cfs_profile, paths, WHOLES)},
    {FIELD(cfs_profile, leave_out, PREFIXES)},
    {FIELD(cfs_profile, packages, PREFIXES)},
    {FIELD(cfs_profile, link_target, WHOLE)},
    {FIELD(cfs_profile, cacache, WHOLE)},
    {FIELD(cfs_profile, pnpm_index, WHOLE)},
    {FIELD(cfs_profile, descriptions, WHOLE)},
    {FIELD(cfs_profile, archive, ARCHIVE)},
    {FIELD(cfs_profile, hints, HINTS)},
    {0},
};

static void pass_string(struct reader *reader)
{
    const char *at = strchr(reader->at, '"');
    if (!at)
        return;
    for (at++; *at && *at != '"'; at++)
        if (*at == '\\' && at[1])
            at++;
    reader->at = at + (*at == '"');
}

static int read_text(struct reader *reader, json_t *value, char **out)
{
    if (!json_is_string(value))
        return cfs_fail(-EINVAL, "must be a string");
    pass_string(reader);
    *out = cfs_strdup(json_string_value(value));
    return 0;
}

static int read_name(struct reader *reader, json_t *value, char **out)
{
    CFS_TRY(read_text(reader, value, out));
    if (!**out || **out == '.' || (*out)[strspn(*out, WORD_BYTES ".-")])
        return cfs_fail(-EINVAL, "must be one name, of letters, digits, '.', '_' and '-'");
    return 0;
}

static int check_list(const json_t *value)
{
    return json_is_array(value) ? 0 : cfs_fail(-EINVAL, "must be a list");
}

static int read_texts(struct reader *reader, json_t *value, struct cfs_strings *out)
{
    CFS_TRY(check_list(value));
    for (size_t i = 0; i < json_array_size(value); i++) {
        cfs_autofree char *text = NULL;
        if (read_text(reader, json_array_get(value, i), &text) < 0)
            return cfs_fail(-EINVAL, "must be a list of strings");
        cfs_strings_add(out, text);
    }
    return 0;
}

static int read_lines(struct reader *reader, json_t *value, char **out)
{
    cfs_autostrings struct cfs_strings lines = {0};
    CFS_TRY(read_texts(reader, value, &lines));
    if (!lines.count)
        return cfs_fail(-EINVAL, "must have at least one line");
    struct cfs_buf script = {0};
    for (size_t i = 0; i < lines.count; i++)
        cfs_buf_printf(&script, "%s\n", lines.items[i]);
    *out = (char *)script.data;
    return 0;
}

/* Names joined by '/', which may start with "~/" or "/". They may hold placeholders. */
static bool is_file_path(const char *key)
{
    cfs_autofree char *copy = cfs_strdup(key);
    bool in_home = cfs_has_prefix(copy, "~/");
    for (char *rest = copy + (in_home ? 2 : key[0] == '/'), *name; (name = strsep(&rest, "/"));) {
        name += (in_home || key[0] == '/') && name[0] == '.';
        if (!name[0] || name[0] == '.' || name[strspn(name, WORD_BYTES ".-{}?!")])
            return false;
    }
    return true;
}

/* It may hold placeholders. */
static bool is_variable_name(const char *key)
{
    return key[0] && !strchr("0123456789", key[0]) && !key[strspn(key, WORD_BYTES "{}:")];
}

static int read_pairs(struct reader *reader, json_t *value, enum type pairs,
                      struct cfs_strings *out)
{
    if (!json_is_object(value))
        return cfs_fail(-EINVAL, "must be an object");
    bool files = pairs != VARIABLES;
    const char *key;
    json_t *item;
    json_object_foreach (value, key, item) {
        pass_string(reader);
        reader->key = key;
        if (files ? !is_file_path(key) : !is_variable_name(key))
            return cfs_fail(-EINVAL, "is not a name for a %s", files ? "file" : "variable");
        bool lines = pairs == FILES || (pairs == VARIABLES && json_is_array(item));
        cfs_autofree char *text = NULL;
        CFS_TRY(lines ? read_lines(reader, item, &text) : read_text(reader, item, &text));
        if (!lines && strchr(text, '\n'))
            return cfs_fail(-EINVAL, "must be one line");
        cfs_strings_addf(out, "%s=%s", key, text);
    }
    return 0;
}

static int read_pattern(struct reader *reader, json_t *value, enum cfs_pattern_kind kind,
                        struct cfs_pattern **out)
{
    cfs_autofree char *text = NULL;
    CFS_TRY(read_text(reader, value, &text));
    return cfs_pattern_new(text, kind, out);
}

static int read_patterns(struct reader *reader, json_t *value, enum cfs_pattern_kind kind,
                         struct cfs_patterns *out)
{
    CFS_TRY(check_list(value));
    out->items = cfs_alloc((json_array_size(value) + 1) * sizeof(struct cfs_pattern *));
    for (; out->count < json_array_size(value); out->count++)
        CFS_TRY(
            read_pattern(reader, json_array_get(value, out->count), kind, &out->items[out->count]));
    return 0;
}

static int read_value(struct reader *reader, json_t *value, enum type type, void *out);

static int read_object(struct reader *reader, json_t *value, const struct field *fields, void *out)
{
    if (!json_is_object(value))
        return cfs_fail(-EINVAL, "must be an object");
    const char *start = reader->at, *key;
    json_t *item;
    json_object_foreach (value, key, item) {
        pass_string(reader);
        reader->key = key;
        const struct field *field = fields;
        while (field->key && strcmp(field->key, key) != 0)
            field++;
        if (!field->key)
            return cfs_fail(-EINVAL, "is not a known key here");
        CFS_TRY(read_value(reader, item, field->type, (char *)out + field->offset));
    }
    for (const struct field *field = fields; field->key; field++) {
        if (field->required && !json_object_get(value, field->key)) {
            *reader = (struct reader){start + strcspn(start, "{"), field->key};
            return cfs_fail(-EINVAL, "is missing");
        }
    }
    return 0;
}

/* A relative path starts at the profile's folder, or else at that of the shipped ones, so that a
 * copy of a shipped profile works. */
static int read_script_path(struct reader *reader, json_t *value, char **out)
{
    cfs_autofree char *name = NULL;
    CFS_TRY(read_text(reader, value, &name));
    int folder = name[0] == '/' ? 0 : (int)(strrchr(reader->file, '/') + 1 - reader->file);
    cfs_autofree char *path = cfs_format("%.*s%s", folder, reader->file, name);
    char *real = realpath(path, NULL);
    /* A copy of a shipped profile goes on using the shipped script. */
    cfs_autostrings struct cfs_strings folders = {0};
    if (!real && name[0] != '/')
        cfs_ecosystem_folders(&folders);
    for (size_t i = 0; i < folders.count && !real; i++) {
        cfs_autofree char *shipped = cfs_format("%s/%s", folders.items[i], basename(name));
        real = realpath(shipped, NULL);
    }
    *out = real;
    return real ? 0 : cfs_fail(-ENOENT, "there is no file %s", path);
}

static int read_recipe(struct reader *reader, json_t *value, struct cfs_recipe **out)
{
    const char *start = reader->at;
    struct cfs_recipe *recipe = *out = cfs_alloc(sizeof *recipe);
    CFS_TRY(read_object(reader, value, RECIPE_FIELDS, recipe));
    if ((recipe->lockfiles.count || recipe->optional_lockfiles.count) && !recipe->script) {
        *reader = (struct reader){start, "script"};
        return cfs_fail(-EINVAL, "is missing, and \"lockfiles\" needs it");
    }
    return 0;
}

static int read_hints(struct reader *reader, json_t *value, struct cfs_hints *out)
{
    CFS_TRY(check_list(value));
    out->count = json_array_size(value);
    out->items = cfs_alloc((out->count + 1) * sizeof *out->items);
    for (size_t i = 0; i < out->count; i++)
        CFS_TRY(read_object(reader, json_array_get(value, i), HINT_FIELDS, &out->items[i]));
    return 0;
}

static int read_value(struct reader *reader, json_t *value, enum type type, void *out)
{
    cfs_autofree char *note = NULL;
    switch (type) {
    case NOTE:
    case TEXT:
        return read_text(reader, value, type == NOTE ? &note : (char **)out);
    case FLAG:
        *(bool *)out = json_is_true(value);
        return json_is_boolean(value) ? 0 : cfs_fail(-EINVAL, "must be true or false");
    case NAME:
        return read_name(reader, value, (char **)out);
    case SCRIPT:
        return read_script_path(reader, value, (char **)out);
    case TEXTS:
        return read_texts(reader, value, out);
    case VARIABLES:
    case FILES:
    case LINKS:
        return read_pairs(reader, value, type, out);
    case WHOLE:
    case SEARCH:
        return read_pattern(reader, value, type == WHOLE ? CFS_PATTERN_WHOLE : CFS_PATTERN_SEARCH,
                            (struct cfs_pattern **)out);
    case WHOLES:
    case PREFIXES:
        return read_patterns(reader, value, type == WHOLES ? CFS_PATTERN_WHOLE : CFS_PATTERN_PREFIX,
                             out);
    case ARCHIVE:
        return read_object(reader, value, ARCHIVE_FIELDS, out);
    case RECIPE:
        return read_recipe(reader, value, (struct cfs_recipe **)out);
    case HINTS:
        return read_hints(reader, value, out);
    default:
        return cfs_fail(-EINVAL, "is no longer taken: give the profile a \"script\" in its place, "
                                 "or run the tool with `carrelfs warm -- COMMAND`");
    }
}

int cfs_profile_read(const char *file, const char *name, struct cfs_profile *out)
{
    cfs_autobuf struct cfs_buf text = {0};
    json_auto_t *json = NULL;
    CFS_TRY(cfs_read_file(AT_FDCWD, file, PROFILE_FILE_MAX, &text));
    CFS_TRY(cfs_json_load(AT_FDCWD, file, &json));
    if (!json_is_object(json))
        return cfs_fail(-EINVAL, "%s, line 1: a profile must be a JSON object", file);

    *out = (struct cfs_profile){.name = cfs_strdup(name), .file = cfs_strdup(file)};
    struct reader reader = {(const char *)text.data, "", file};
    int rc = read_object(&reader, json, PROFILE_FIELDS, out);
    if (rc == 0)
        return 0;
    size_t line = 1;
    for (const char *at = (const char *)text.data; at < reader.at; at++)
        line += *at == '\n';
    return cfs_context(rc, "%s, line %zu, key \"%s\"", file, line, reader.key);
}

static void clear_fields(const struct field *field, void *object)
{
    for (; object && field->key; field++) {
        void *value = (char *)object + field->offset;
        if (field->type >= TEXT && field->type <= SCRIPT)
            free(*(char **)value);
        else if (field->type >= TEXTS && field->type <= LINKS)
            cfs_strings_clear(value);
        else if (field->type == WHOLE || field->type == SEARCH)
            cfs_pattern_free(*(struct cfs_pattern **)value);
        else if (field->type == WHOLES || field->type == PREFIXES)
            cfs_patterns_clear(value);
    }
}

void cfs_profile_clear(struct cfs_profile *profile)
{
    for (size_t i = 0; i < profile->hints.count; i++)
        clear_fields(HINT_FIELDS, &profile->hints.items[i]);
    clear_fields(RECIPE_FIELDS, profile->recipe);
    clear_fields(ARCHIVE_FIELDS, &profile->archive);
    clear_fields(PROFILE_FIELDS, profile);
    free(profile->hints.items);
    free(profile->recipe);
    free(profile->name);
    free(profile->file);
    *profile = (struct cfs_profile){0};
}
