/* The channels in the settings of conda and mamba. */
#include "build-info.h"
#include "ecosystem/kinds/kinds.h"

#include <stdlib.h>
#include <string.h>

static void merge_file(struct cfs_reading *reading, const char *path, json_t *settings)
{
    json_auto_t *file = path ? cfs_reading_yaml(reading, path) : NULL;
    /* A later file's channels go before an earlier one's; its other keys replace. */
    json_auto_t *channels = json_array();
    json_array_extend(channels, json_object_get(file, "channels"));
    json_array_extend(channels, json_object_get(settings, "channels"));
    json_object_update(settings, file);
    json_object_set(settings, "channels", channels);
}

static json_t *merged_settings(struct cfs_reading *reading)
{
    static const char *const FILES[] = {
        "/etc/conda/.condarc",
        "/etc/conda/condarc",
        "/etc/conda/.mambarc",
        "~/.config/conda/.condarc",
        "~/.config/conda/condarc",
        "~/.conda/.condarc",
        "~/.conda/condarc",
        "~/.condarc",
        "~/.mambarc",
    };
    static const char *const PREFIXES[] = {"CONDA_", "MAMBA_"};
    static const char *const KEYS[] = {"channel_alias", "ssl_verify"};
    json_t *settings = json_object();
    for (size_t i = 0; i < CFS_COUNT(FILES); i++)
        merge_file(reading, FILES[i], settings);
    merge_file(reading, getenv("CONDARC"), settings);
    merge_file(reading, getenv("MAMBARC"), settings);
    for (size_t i = 0; i < CFS_COUNT(PREFIXES); i++) {
        for (size_t j = 0; j < CFS_COUNT(KEYS); j++) {
            cfs_autofree char *name = cfs_variable_for(PREFIXES[i], KEYS[j], "");
            if (cfs_reading_variable(reading, name))
                json_object_set_new(settings, KEYS[j], json_string(getenv(name)));
        }
    }
    cfs_autostrings struct cfs_strings named = {0};
    cfs_split_words(cfs_reading_variable(reading, "CONDA_CHANNELS"), ", ", &named);
    for (size_t i = named.count; i > 0; i--)
        json_array_insert_new(json_object_get(settings, "channels"), 0,
                              json_string(named.items[i - 1]));
    return settings;
}

/* Adds a channel that is given by URL. `list`, unless it is NULL, gets the form that a sandbox may
 * know: that URL less any login, or a channel's name. */
static void add_channel(struct cfs_reading *reading, const char *given, struct cfs_buf *list)
{
    cfs_autofree char *channel = cfs_expand_variables(given, NULL);
    if (!channel)
        return;
    bool is_url = strchr(channel, ':');
    const struct cfs_upstream *upstream = is_url ? cfs_reading_add_extra(reading, channel) : NULL;
    const char *shown = upstream ? upstream->url : channel;
    if (list &&
        (upstream || (!is_url && !cfs_has_prefix(channel, "t/") && !strstr(channel, "/t/"))))
        cfs_buf_printf(list, "%s%.*s", list->size ? "," : "", (int)strlen(shown) - is_url, shown);
}

/* A name that the operator sends elsewhere: tools ask for it at its usual place. */
static void add_moved_channel(struct cfs_reading *reading, const char *name, const char *url)
{
    struct cfs_upstream *upstream = cfs_reading_set(reading, name, url);
    if (upstream && *CFS_DEFAULT_CONDA)
        cfs_strings_addf(&upstream->aliases, "%s%s/", CFS_DEFAULT_CONDA, name);
}

static void read_all(struct cfs_reading *reading)
{
    reading->tool = "conda";
    json_auto_t *settings = merged_settings(reading);
    cfs_autofree char *alias = cfs_setting_expanded(settings, "channel_alias");
    cfs_reading_set(reading, NULL, alias);

    cfs_autobuf struct cfs_buf channels = {0};
    cfs_autobuf struct cfs_buf defaults = {0};
    size_t i;
    const char *name;
    json_t *value;
    json_array_foreach (json_object_get(settings, "channels"), i, value)
        add_channel(reading, json_string_value(value), &channels);
    json_array_foreach (json_object_get(settings, "default_channels"), i, value)
        add_channel(reading, json_string_value(value), &defaults);
    cfs_reading_pass_on(reading, "CONDA_CHANNELS", (char *)channels.data);
    cfs_reading_pass_on(reading, "CONDA_DEFAULT_CHANNELS", (char *)defaults.data);

    json_object_foreach (json_object_get(settings, "custom_channels"), name, value) {
        cfs_autofree char *root = cfs_expand_variables(json_string_value(value), NULL);
        cfs_autofree char *url =
            root ? cfs_format("%s%s%s", root, cfs_has_suffix(root, "/") ? "" : "/", name) : NULL;
        add_moved_channel(reading, name, url);
    }
    json_object_foreach (json_object_get(settings, "mirrored_channels"), name, value) {
        cfs_autofree char *url =
            cfs_expand_variables(json_string_value(json_array_get(value, 0)), NULL);
        add_moved_channel(reading, name, url);
    }

    const json_t *proxies = json_object_get(settings, "proxy_servers");
    cfs_reading_proxy(reading, cfs_json_text(proxies, "http"), cfs_json_text(proxies, "https"),
                      NULL);
    cfs_reading_trust(reading, cfs_json_text(settings, "ssl_verify"));
    cfs_reading_own_netrc(reading);
}

const struct cfs_kind CFS_KIND_CONDA = {
    .name = "conda",
    .read_settings = read_all,
    .built_in = CFS_DEFAULT_CONDA,
};
