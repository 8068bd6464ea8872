/* The Python indexes in the settings of pip and uv. */
#include "ecosystem/kinds/kinds.h"

#include <stdlib.h>
#include <string.h>

#define BLANKS " \t\r\n"

/* ---- pip ---- */

static void apply_pip_setting(struct cfs_reading *reading, const char *key, const char *value)
{
    if (!value)
        return;
    if (strcmp(key, "index-url") == 0) {
        cfs_reading_set(reading, NULL, value);
    } else if (strcmp(key, "extra-index-url") == 0) {
        cfs_autostrings struct cfs_strings urls = {0};
        cfs_split_words(value, BLANKS, &urls);
        cfs_reading_drop_extras(reading);
        for (size_t i = 0; i < urls.count; i++)
            cfs_reading_add_extra(reading, urls.items[i]);
    } else if (strcmp(key, "trusted-host") == 0) {
        cfs_reading_pass_on(reading, "PIP_TRUSTED_HOST", value);
    } else if (strcmp(key, "cert") == 0) {
        cfs_reading_trust(reading, value);
    } else if (strcmp(key, "proxy") == 0) {
        cfs_reading_proxy(reading, value, value, NULL);
    }
}

static void read_pip_file(struct cfs_reading *reading, const char *path)
{
    static const char *const SECTIONS[] = {"global", "install"};
    json_auto_t *ini = cfs_reading_ini(reading, path, "=:");
    for (size_t i = 0; i < CFS_COUNT(SECTIONS); i++) {
        const char *key;
        json_t *value;
        json_object_foreach (json_object_get(ini, SECTIONS[i]), key, value) {
            cfs_autofree char *name = cfs_strdup(key);
            for (char *at = name; (at = strchr(at, '_'));)
                *at = '-';
            apply_pip_setting(reading, name, json_string_value(value));
        }
    }
}

static void read_pip(struct cfs_reading *reading)
{
    static const char *const KEYS[] = {"index-url", "extra-index-url", "trusted-host", "cert",
                                       "proxy"};
    reading->tool = "pip";
    cfs_autofree char *own = cfs_settings_path("XDG_CONFIG_HOME", "~/.config", "/pip/pip.conf");
    const char *named = cfs_reading_variable(reading, "PIP_CONFIG_FILE");
    /* As pip does: /dev/null turns every file off, and another file replaces the user's. */
    if (!named || strcmp(named, "/dev/null") != 0) {
        read_pip_file(reading, "/etc/xdg/pip/pip.conf");
        read_pip_file(reading, "/etc/pip.conf");
        read_pip_file(reading, named ? named : "~/.pip/pip.conf");
        if (!named)
            read_pip_file(reading, own);
    }
    for (size_t i = 0; i < CFS_COUNT(KEYS); i++) {
        cfs_autofree char *name = cfs_variable_for("PIP_", KEYS[i], "");
        apply_pip_setting(reading, KEYS[i], cfs_reading_variable(reading, name));
    }
}

/* ---- uv ---- */

/* An `explicit` index serves only the packages that a project ties to its name, so it must not be
 * offered to tools as an extra one. */
static void add_uv_index(struct cfs_reading *reading, const char *name, const char *url,
                         bool is_main, bool explicit)
{
    struct cfs_upstream *upstream = is_main || explicit
                                        ? cfs_reading_set(reading, is_main ? NULL : name, url)
                                        : cfs_reading_add_extra(reading, url);
    if (!name)
        return;
    cfs_autofree char *user = cfs_variable_for("UV_INDEX_", name, "_USERNAME");
    cfs_autofree char *password = cfs_variable_for("UV_INDEX_", name, "_PASSWORD");
    cfs_upstream_log_in(upstream, cfs_basic_login(getenv(user), getenv(password)));
}

static void read_uv_table(struct cfs_reading *reading, const json_t *table)
{
    size_t i;
    json_t *item;
    cfs_reading_set(reading, NULL, cfs_json_text(table, "index-url"));
    json_array_foreach (json_object_get(table, "extra-index-url"), i, item)
        cfs_reading_add_extra(reading, json_string_value(item));
    json_array_foreach (json_object_get(table, "index"), i, item) {
        const char *name = cfs_json_text(item, "name");
        add_uv_index(reading, name, cfs_json_text(item, "url"),
                     json_is_true(json_object_get(item, "default")),
                     name && json_is_true(json_object_get(item, "explicit")));
    }
}

static void read_uv_file(struct cfs_reading *reading, const char *path)
{
    json_auto_t *file = cfs_reading_toml(reading, path);
    read_uv_table(reading, json_object_get(file, "pip"));
    read_uv_table(reading, file);
}

/* Each word is URL or NAME=URL. */
static void read_uv_variable(struct cfs_reading *reading, const char *variable, bool is_main)
{
    cfs_autostrings struct cfs_strings words = {0};
    cfs_split_words(cfs_reading_variable(reading, variable), BLANKS, &words);
    for (size_t i = 0; i < words.count; i++) {
        char *url = words.items[i];
        const char *name = url[strcspn(url, "=:")] == '=' ? strsep(&url, "=") : NULL;
        add_uv_index(reading, name, url, is_main, false);
    }
}

static void read_uv(struct cfs_reading *reading)
{
    reading->tool = "uv";
    cfs_autofree char *own = cfs_settings_path("XDG_CONFIG_HOME", "~/.config", "/uv/uv.toml");
    const char *named = cfs_reading_variable(reading, "UV_CONFIG_FILE");
    if (!named)
        read_uv_file(reading, "/etc/uv/uv.toml");
    read_uv_file(reading, named ? named : own);
    read_uv_variable(reading, "UV_INDEX_URL", true);
    read_uv_variable(reading, "UV_DEFAULT_INDEX", true);
    read_uv_variable(reading, "UV_EXTRA_INDEX_URL", false);
    read_uv_variable(reading, "UV_INDEX", false);
}

static void read_all(struct cfs_reading *reading)
{
    read_pip(reading);
    read_uv(reading);
    cfs_reading_own_netrc(reading);
}

const struct cfs_kind CFS_KIND_PYPI = {
    .name = "pypi",
    .read_settings = read_all,
};
