/* The registries in cargo's settings. Only sparse ones count: a git index is not made of GETs. */
#include "ecosystem/kinds/kinds.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define SPARSE "sparse+"
#define REPLACEMENTS_MAX 8

static json_t *read_file(struct cfs_reading *reading, const char *name)
{
    cfs_autofree char *old = cfs_settings_path("CARGO_HOME", "~/.cargo", name);
    cfs_autofree char *usual = cfs_format("%s.toml", old);
    json_t *values = cfs_reading_toml(reading, old);
    return values ? values : cfs_reading_toml(reading, usual);
}

/* CARGO_REGISTRIES_NAME_KEY, else the key in [registries.NAME]. */
static const char *registry_setting(const json_t *settings, const char *name, const char *key)
{
    cfs_autofree char *suffix = cfs_format("_%s", key);
    cfs_autofree char *variable = cfs_variable_for("CARGO_REGISTRIES_", name, suffix);
    const char *value = getenv(variable);
    return value && value[0]
               ? value
               : cfs_json_text(json_object_get(json_object_get(settings, "registries"), name), key);
}

static void set_registry(struct cfs_reading *reading, const json_t *settings, const char *scope,
                         const char *name, const char *index)
{
    if (!index)
        return;
    if (!cfs_has_prefix(index, SPARSE)) {
        cfs_reading_note(reading,
                         "the gateway will not use the registry \"%s\", as its index does "
                         "not start with \"" SPARSE "\"",
                         name);
        reading->no_default |= !scope;
        return;
    }
    const char *token = registry_setting(settings, name, "token");
    cfs_upstream_log_in(cfs_reading_set(reading, scope, index + strlen(SPARSE)),
                        token ? cfs_strdup(token) : NULL);
}

/* Follows [source.crates-io] replace-with to a source or a registry. */
static void read_replacement(struct cfs_reading *reading, const json_t *settings)
{
    const json_t *sources = json_object_get(settings, "source");
    const char *name = NULL, *next = "crates-io";
    for (size_t i = 0; next && i < REPLACEMENTS_MAX; i++) {
        name = next;
        next = cfs_json_text(json_object_get(sources, name), "replace-with");
    }
    const char *index = cfs_json_text(json_object_get(sources, name), "registry");
    if (strcmp(name, "crates-io") != 0)
        set_registry(reading, settings, NULL, name,
                     index ? index : registry_setting(settings, name, "index"));
}

static void names_in_variables(struct cfs_strings *names)
{
    static const char PREFIX[] = "CARGO_REGISTRIES_", SUFFIX[] = "_INDEX";
    for (char **entry = environ; *entry; entry++) {
        if (!cfs_has_prefix(*entry, PREFIX))
            continue;
        const char *start = *entry + strlen(PREFIX);
        cfs_autofree char *name = cfs_memdup(start, strcspn(start, "="));
        if (!cfs_has_suffix(name, SUFFIX))
            continue;
        name[strlen(name) - strlen(SUFFIX)] = '\0';
        for (char *at = name; *at; at++)
            *at = (char)(*at == '_' ? '-' : tolower((unsigned char)*at));
        cfs_strings_add(names, name);
    }
}

static void read_all(struct cfs_reading *reading)
{
    reading->tool = "cargo";
    json_auto_t *credentials = read_file(reading, "/credentials");
    json_auto_t *file = read_file(reading, "/config");
    json_auto_t *settings = file ? json_incref(file) : json_object();
    json_object_update_recursive(settings, credentials);
    read_replacement(reading, settings);

    cfs_autostrings struct cfs_strings names = {0};
    const char *key;
    json_t *value;
    json_object_foreach (json_object_get(settings, "registries"), key, value)
        cfs_strings_add(&names, key);
    names_in_variables(&names);
    for (size_t i = 0; i < names.count; i++)
        set_registry(reading, settings, names.items[i], names.items[i],
                     registry_setting(settings, names.items[i], "index"));

    const json_t *http = json_object_get(settings, "http");
    cfs_reading_trust(reading, getenv("CARGO_HTTP_CAINFO"));
    cfs_reading_trust(reading, cfs_json_text(http, "cainfo"));
    cfs_reading_proxy(reading, getenv("CARGO_HTTP_PROXY"), getenv("CARGO_HTTP_PROXY"), NULL);
    cfs_reading_proxy(reading, cfs_json_text(http, "proxy"), cfs_json_text(http, "proxy"), NULL);
}

const struct cfs_kind CFS_KIND_CARGO = {
    .name = "cargo",
    .read_settings = read_all,
};
