/* The settings of carrelfs-runtime. From low to high precedence they are the host's, those under
 * "runtime", the base name's, the runtime's arguments and a container's annotations. */
#include "carrelfs/common/settings.h"
#include "carrelfs/launch/runtime.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define ARGUMENT_PREFIX "--carrelfs-"
#define ANNOTATION_PREFIX "carrelfs."
#define ANNOTATIONS_KEY "annotations"

static void replace_all(char *text, char from, char to)
{
    while ((text = strchr(text, from)))
        *text = to;
}

static int set(struct cfs_config *config, const char *key, const char *text)
{
    const struct cfs_setting *row = cfs_setting_find(key, CFS_IN_RUNTIME);
    cfs_strings_add(&config->overridden, key);
    return row ? cfs_setting_parse(config, row, text) : -EINVAL;
}

/* A JSON value as an argument or an annotation would spell it. The caller frees it. */
static char *as_text(const json_t *value)
{
    return json_is_string(value) ? cfs_strdup(json_string_value(value))
                                 : json_dumps(value, JSON_ENCODE_ANY);
}

static int check_choices(const char *key, const json_t *values)
{
    const struct cfs_setting *row = cfs_setting_find(key, CFS_IN_RUNTIME);
    if (!row)
        return -EINVAL;
    if (!(row->places & CFS_IN_ANNOTATION))
        return cfs_fail(-EINVAL, "no annotation may set it");
    if (!json_is_array(values))
        return cfs_fail(-EINVAL, "give a list of the values that an annotation may choose");
    cfs_autoconfig struct cfs_config trial = {0};
    for (size_t i = 0; i < json_array_size(values); i++) {
        cfs_autofree char *text = as_text(json_array_get(values, i));
        CFS_TRY(cfs_setting_parse(&trial, row, text));
    }
    return 0;
}

static int read_key(struct cfs_config *config, const char *key, json_t *value)
{
    if (strcmp(key, ANNOTATIONS_KEY) != 0) {
        const struct cfs_setting *row = cfs_setting_find(key, CFS_IN_RUNTIME);
        return row ? cfs_setting_read(config, row, value) : -EINVAL;
    }
    if (!json_is_object(value) && !json_is_null(value))
        return cfs_fail(-EINVAL, "give an object, such as {\"base\": [\"team-a\", \"team-b\"]}");
    const char *name = NULL;
    json_t *values = NULL;
    json_object_foreach (value, name, values)
        if (check_choices(name, values) < 0)
            return cfs_context(-EINVAL, "\"%s\"", name);
    return 0;
}

/* ---- Arguments ---- */

void cfs_runtime_describe_arguments(struct cfs_buf *out)
{
    for (const struct cfs_setting *row = CFS_SETTINGS; row->key; row++) {
        if (!(row->places & CFS_IN_RUNTIME))
            continue;
        cfs_autofree char *name = cfs_strdup(row->key);
        replace_all(name, '_', '-');
        cfs_buf_printf(out, "  " ARGUMENT_PREFIX "%s%s%s%s\n        %s", name,
                       row->value ? " " : "", row->value ? row->value : "",
                       row->kind == CFS_SETTING_LIST ? ",..." : "", row->help);
        if (row->initial)
            cfs_buf_printf(out, " (default: %s)", row->initial);
        cfs_buf_u8(out, '\n');
    }
}

static bool is_switch(const char *key)
{
    const struct cfs_setting *row = CFS_SETTINGS;
    while (row->key && strcmp(row->key, key) != 0)
        row++;
    return row->key && row->kind == CFS_SETTING_SWITCH;
}

int cfs_runtime_take_arguments(struct cfs_strings *arguments, struct cfs_strings *own)
{
    struct cfs_strings all = *arguments;
    *arguments = (struct cfs_strings){0};
    /* Only those before the command count: after it comes a program's own command line. */
    bool before_command = true;
    int rc = 0;
    for (size_t i = 0; i < all.count; i++) {
        const char *word = all.items[i];
        if (!before_command || !cfs_has_prefix(word, ARGUMENT_PREFIX)) {
            before_command = before_command && strcmp(word, "exec") != 0;
            cfs_strings_add(arguments, word);
            continue;
        }
        cfs_autofree char *name = cfs_strdup(word + strlen(ARGUMENT_PREFIX));
        char *value = name;
        strsep(&value, "=");
        replace_all(name, '-', '_');
        if (value || is_switch(name))
            cfs_strings_addf(own, "%s=%s", name, value ? value : "true");
        else if (i + 1 < all.count && all.items[i + 1][0] != '-')
            cfs_strings_addf(own, "%s=%s", name, all.items[++i]);
        else
            rc = cfs_fail(-EINVAL, "%s needs a value", word);
    }
    cfs_strings_clear(&all);
    return rc;
}

static const char *last_value(const struct cfs_strings *own, const char *prefix)
{
    for (size_t i = own->count; i-- > 0;)
        if (cfs_has_prefix(own->items[i], prefix))
            return own->items[i] + strlen(prefix);
    return NULL;
}

static int read_config(const struct cfs_strings *own, struct cfs_config *out)
{
    CFS_TRY(cfs_config_load(last_value(own, "config="), last_value(own, "store="), out));
    int rc = 0;
    const char *key = NULL;
    json_t *value = NULL;
    json_object_foreach (out->runtime, key, value)
        if (read_key(out, key, value) < 0)
            rc = cfs_context(-EINVAL, "%s, \"runtime\", \"%s\"", out->path, key);
    return rc;
}

int cfs_runtime_settings_load(const struct cfs_strings *own, struct cfs_config *out)
{
    int rc = read_config(own, out);
    for (size_t i = 0; i < own->count; i++) {
        cfs_autofree char *name = cfs_strdup(own->items[i]);
        char *value = name;
        strsep(&value, "=");
        if (strcmp(name, "config") != 0 && strcmp(name, "store") != 0 && set(out, name, value) < 0)
            rc = cfs_context(-EINVAL, ARGUMENT_PREFIX "%s", name);
    }
    return rc;
}

/* ---- Annotations ---- */

static bool is_listed(const json_t *values, const char *chosen)
{
    for (size_t i = 0; i < json_array_size(values); i++) {
        cfs_autofree char *text = as_text(json_array_get(values, i));
        if (strcmp(text, chosen) == 0)
            return true;
    }
    return false;
}

static int annotate(struct cfs_config *config, const char *name, const json_t *value,
                    struct cfs_strings *warnings)
{
    const char *key = name + strlen(ANNOTATION_PREFIX);
    const json_t *allowed = json_object_get(json_object_get(config->runtime, ANNOTATIONS_KEY), key);
    if (!allowed && strcmp(key, "as_of") != 0) {
        cfs_strings_addf(warnings,
                         "the annotation %.80s is ignored: the config's \"runtime\" does not list "
                         "it under \"" ANNOTATIONS_KEY "\"",
                         name);
        return 0;
    }
    cfs_autofree char *chosen = as_text(value);
    if (allowed && !is_listed(allowed, chosen))
        return cfs_fail(-EPERM,
                        "the annotation %s may not be '%.80s': the config's \"runtime\" does not "
                        "list that value under \"" ANNOTATIONS_KEY "\"",
                        name, chosen);
    int64_t latest = config->as_of;
    if (set(config, key, chosen) < 0)
        return cfs_context(-EINVAL, "the annotation %s", name);
    if (latest && config->as_of > latest)
        return cfs_fail(-EPERM, "the annotation %s may not be later than the operator's %.19sZ",
                        name, cfs_time_text(latest).text);
    return 0;
}

int cfs_runtime_settings_annotate(struct cfs_config *config, const json_t *annotations,
                                  struct cfs_strings *warnings)
{
    /* The base name comes first, since its own date bounds the task's. */
    static const char BASE[] = ANNOTATION_PREFIX "base";
    json_t *value = json_object_get(annotations, BASE);
    if (value)
        CFS_TRY(annotate(config, BASE, value, warnings));
    CFS_TRY(cfs_config_use_base(config, config->base));
    const char *name = NULL;
    json_object_foreach ((json_t *)annotations, name, value)
        if (cfs_has_prefix(name, ANNOTATION_PREFIX) && strcmp(name, BASE) != 0)
            CFS_TRY(annotate(config, name, value, warnings));
    return 0;
}

/* ---- Programs ---- */

char *cfs_sibling_path(const char *name)
{
    /* Not realpath(), which fails once an upgrade has replaced the running program. */
    char program[PATH_MAX] = "";
    const char *slash =
        readlink("/proc/self/exe", program, sizeof program - 1) > 0 ? strrchr(program, '/') : NULL;
    return cfs_format("%.*s/%s", slash ? (int)(slash - program) : 0, program, name);
}

char *cfs_runtime_find_real(const struct cfs_config *config)
{
    /* Not by PATH: an engine sets it for some of a container's commands and not for others. */
    char folders[] = CFS_STANDARD_PATH;
    const char *name = config->oci_runtime;
    for (char *rest = folders, *folder; (folder = strsep(&rest, ":"));) {
        cfs_autofree char *path =
            name[0] == '/' ? cfs_strdup(name) : cfs_format("%s/%s", folder, name);
        cfs_autofree char *target = realpath(path, NULL);
        if (!target || access(target, X_OK) < 0)
            continue;
        if (!cfs_has_suffix(target, "/" CFS_RUNTIME_PROGRAM))
            return cfs_steal(path);
        cfs_error_set("\"oci_runtime\" must be the runtime to wrap, not %s itself", name);
        return NULL;
    }
    cfs_error_set("cannot find the OCI runtime %s: install it, or give its absolute path as "
                  "\"oci_runtime\" in the config's \"runtime\"",
                  name);
    return NULL;
}
