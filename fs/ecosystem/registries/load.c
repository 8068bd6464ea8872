/* Decides, for each kind of registry, whose word counts: the config's, the tools' or nobody's. */
#include "carrelfs/common/pattern.h"
#include "carrelfs/common/routes.h"
#include "ecosystem/kinds/kinds.h"

#include <stdlib.h>
#include <string.h>

static const char *either(const char *lower, const char *upper)
{
    const char *value = getenv(lower);
    return value && value[0] ? value : getenv(upper);
}

static void read_general_variables(struct cfs_upstreams *out)
{
    static const char *const CA_VARIABLES[] = {"SSL_CERT_FILE", "SSL_CERT_DIR", "CURL_CA_BUNDLE",
                                               "REQUESTS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS"};
    struct cfs_reading reading = {.out = out};
    for (size_t i = 0; i < CFS_COUNT(CA_VARIABLES); i++)
        cfs_reading_trust(&reading, cfs_reading_variable(&reading, CA_VARIABLES[i]));
    free(cfs_steal(reading.source));
    cfs_reading_proxy(&reading, either("http_proxy", "HTTP_PROXY"),
                      either("https_proxy", "HTTPS_PROXY"), either("no_proxy", "NO_PROXY"));
    const char *all = either("all_proxy", "ALL_PROXY");
    cfs_reading_proxy(&reading, all, all, NULL);
}

static void read_own_settings(struct cfs_reading *reading, const json_t *description)
{
    size_t i;
    json_t *name;
    if (cfs_kind_named(reading->kind)->read_settings)
        cfs_kind_named(reading->kind)->read_settings(reading);
    reading->tool = NULL;
    json_array_foreach (json_object_get(description, "variables"), i, name)
        if (json_is_string(name))
            cfs_reading_set(reading, NULL, cfs_reading_variable(reading, json_string_value(name)));
}

/* ---- The public registries ---- */

static bool is_named(const struct cfs_upstreams *list, size_t first, const char *url)
{
    for (size_t i = first; i < list->count; i++)
        if (strcmp(list->items[i].url, url) == 0 || cfs_strings_has(&list->items[i].aliases, url))
            return true;
    return false;
}

/* The first main registry with that role, from `first` on. */
static struct cfs_upstream *find_main(struct cfs_upstreams *list, size_t first, const char *role)
{
    for (size_t i = first; i < list->count; i++) {
        struct cfs_upstream *item = &list->items[i];
        if (role ? item->role && strcmp(item->role, role) == 0
                 : !item->role && !item->scope && !item->extra)
            return item;
    }
    return NULL;
}

static void add_aliases(struct cfs_upstreams *list, size_t first, struct cfs_upstream *to,
                        const json_t *public)
{
    size_t i;
    json_t *alias;
    json_array_foreach (json_object_get(public, "aliases"), i, alias)
        if (json_is_string(alias) && !is_named(list, first, json_string_value(alias)))
            cfs_strings_add(&to->aliases, json_string_value(alias));
}

/* Whether the operator's settings name the public registry itself, by one of its names. */
static bool names_public(const struct cfs_upstreams *list, size_t first, const json_t *public)
{
    size_t i;
    json_t *alias;
    json_array_foreach (json_object_get(public, "aliases"), i, alias)
        if (json_is_string(alias) && is_named(list, first, json_string_value(alias)))
            return true;
    return cfs_json_text(public, "url") && is_named(list, first, cfs_json_text(public, "url"));
}

/* Adds the public registries that the operator did not replace. One that was replaced stays out of
 * reach, but where a mirror has the same layout it answers under the public names. */
static void add_public(struct cfs_reading *reading, size_t first, const json_t *publics)
{
    struct cfs_upstreams *list = reading->out;
    bool replaced = (reading->no_default || find_main(list, first, NULL)) &&
                    !names_public(list, first, json_array_get(publics, 0));
    size_t i;
    json_t *public;
    json_array_foreach (publics, i, public) {
        const char *url = cfs_json_text(public, "url"), *role = cfs_json_text(public, "role");
        bool mirrored = json_is_true(json_object_get(public, "mirrored"));
        bool kept = json_is_true(json_object_get(public, "kept"));
        struct cfs_upstream *own = i == 0 || role || mirrored ? find_main(list, first, role) : NULL;
        own = own && own->is_default ? NULL : own;
        if (!url)
            continue;
        if (own && mirrored && (replaced || role || i == 0)) {
            if (!is_named(list, first, url))
                cfs_strings_add(&own->aliases, url);
        } else if (!is_named(list, first, url) &&
                   (kept ? !own && list->count > first : !replaced)) {
            own = cfs_reading_add_extra(reading, url);
            if (!own)
                continue;
            own->role = role ? cfs_strdup(role) : NULL;
            own->extra = i > 0 && !role;
            own->is_default = true;
        } else {
            continue;
        }
        add_aliases(list, first, own, public);
    }
}

/* Gives each registry the login that is kept apart from it. Two tools may name one registry while
 * only one has its login, and the gateway may match either entry. */
static void add_logins(struct cfs_reading *reading, size_t first)
{
    struct cfs_upstreams *list = reading->out;
    for (size_t i = first; i < list->count; i++) {
        struct cfs_upstream *item = &list->items[i];
        const char *key = cfs_reading_login_for(reading, item->url);
        if (key)
            cfs_upstream_log_in(item, cfs_strdup(cfs_json_text(reading->logins, key)));
        for (size_t j = first; j < list->count; j++)
            if (strcmp(list->items[j].url, item->url) == 0)
                cfs_upstream_share_login(item, &list->items[j]);
    }
}

/* ---- The config ---- */

/* A `registries` object, and how an error names it. */
struct section {
    json_t *values;
    const char *name;
};

static int unknown_kind(json_t *kinds)
{
    cfs_autobuf struct cfs_buf names = {0};
    const char *kind;
    json_t *description;
    json_object_foreach (kinds, kind, description)
        cfs_buf_printf(&names, "%s, ", kind);
    return cfs_fail(-EINVAL, "there is no such key; the keys are %sca_file, proxy and no_proxy",
                    names.size ? (char *)names.data : "");
}

static int read_section(struct cfs_upstreams *out, const struct cfs_config *config,
                        const struct section *section, json_t *kinds)
{
    if (section->values && !json_is_object(section->values))
        return cfs_fail(-EINVAL, "%s, \"%s\": give an object, with a key for each kind of registry",
                        config->path, section->name);
    const char *key;
    json_t *value;
    json_object_foreach (section->values, key, value) {
        int rc = cfs_read_configured_network(out, config, key, value);
        if (rc == 0 && !json_object_get(kinds, key))
            rc = unknown_kind(kinds);
        if (rc < 0)
            return cfs_context(rc, "%s, \"%s.%s\"", config->path, section->name, key);
    }
    return 0;
}

/* An entry whose URL the build did not learn has none. */
static json_t *public_registries(const char *kind, const json_t *description)
{
    const char *built_in = cfs_kind_named(kind)->built_in;
    json_t *publics = json_deep_copy(json_object_get(description, "public"));
    size_t i;
    json_t *public;
    json_array_foreach (publics, i, public) {
        const char *given = cfs_json_text(public, "url");
        cfs_autofree char *url = cfs_template_fill(
            given ? given : "", (const char *[]){kind, built_in ? built_in : "", NULL});
        json_object_set_new(public, "url", *url ? json_string(url) : json_null());
    }
    if (publics)
        return publics;
    cfs_autostrings struct cfs_strings urls = {0};
    cfs_split_words(built_in, " ", &urls);
    publics = json_array();
    for (i = 0; i < urls.count; i++)
        json_array_append_new(publics, json_pack("{ss}", "url", urls.items[i]));
    return publics;
}

/* pip's settings may name PyTorch's index, which is public although it is a kind of its own. */
static void add_other_kinds(json_t *publics, json_t *kinds)
{
    const char *kind;
    json_t *description;
    json_object_foreach (kinds, kind, description)
        json_array_extend(publics, json_object_get(description, "public"));
}

/* Once teams have their own registries, a name that the config does not know may be a slip, and
 * must not get more than the team that was meant. */
static bool is_unknown_team(const struct cfs_config *config, const char *base_name)
{
    const char *name;
    json_t *base;
    bool has_teams = false;
    json_object_foreach (config->bases, name, base)
        has_teams |= json_object_get(base, "registries") != NULL;
    return has_teams && strcmp(base_name, "current") != 0 &&
           !json_object_get(config->bases, base_name);
}

static int load_kind(struct cfs_reading *reading, const struct cfs_config *config,
                     const struct section *section, const json_t *description)
{
    size_t first = reading->out->count;
    reading->description = description;
    const json_t *configured = json_object_get(section->values, reading->kind);
    if (configured) {
        reading->source = cfs_format("%s, \"%s.%s\"", config->path, section->name, reading->kind);
        cfs_strings_add(&reading->out->configured, reading->kind);
        int rc = cfs_read_configured(reading, config, configured);
        if (rc < 0)
            return cfs_context(rc, "%s", reading->source);
    }
    if (!configured ||
        (cfs_ecosystem(reading->kind)->adds_to_own && section->values == config->registries &&
         !reading->no_default && !find_main(reading->out, first, NULL)))
        read_own_settings(reading, description);
    json_auto_t *publics = public_registries(reading->kind, description);
    add_public(reading, first, publics);
    add_logins(reading, first);
    add_other_kinds(publics, reading->kinds);
    cfs_reading_rank(reading, first, publics, configured);
    const struct cfs_kind *kind = cfs_kind_named(reading->kind);
    return kind->add_registries ? kind->add_registries(reading, first, config) : 0;
}

int cfs_upstreams_load(const struct cfs_config *config, const char *base_name,
                       struct cfs_upstreams **out)
{
    json_auto_t *kinds = json_object();
    CFS_TRY(cfs_routes_read(config, kinds));
    base_name = base_name ? base_name : "current";
    cfs_autofree char *key_of_base = cfs_format("bases.%s.registries", base_name);
    struct section general = {config->registries, "registries"};
    struct section of_base = {
        json_object_get(json_object_get(config->bases, base_name), "registries"), key_of_base};

    cfs_auto(cfs_upstreams) upstreams = cfs_alloc(sizeof *upstreams);
    CFS_TRY(read_section(upstreams, config, &of_base, kinds));
    CFS_TRY(read_section(upstreams, config, &general, kinds));
    read_general_variables(upstreams);
    const char *kind;
    json_t *description;
    json_object_foreach (kinds, kind, description) {
        json_auto_t *logins = json_object(), *https_only = json_object();
        struct cfs_reading reading = {.out = upstreams,
                                      .kinds = kinds,
                                      .kind = kind,
                                      .logins = logins,
                                      .https_only = https_only};
        int rc =
            load_kind(&reading, config, json_object_get(of_base.values, kind) ? &of_base : &general,
                      description);
        free(reading.source);
        CFS_TRY(rc);
    }
    if (is_unknown_team(config, base_name) && cfs_upstreams_log_out(upstreams))
        cfs_strings_addf(&upstreams->notes,
                         "the base name %s gets no logins, as \"bases\" in %s does not list it: "
                         "check its spelling, or add \"%s\": {} there",
                         base_name, config->path, base_name);
    *out = cfs_steal(upstreams);
    return 0;
}
