/* The archives in apt's sources, and their logins. */
#include "build-info.h"
#include "carrelfs/common/pattern.h"
#include "ecosystem/kinds/kinds.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define BLANKS " \t\r"

#define SOURCES_MAX 1024
/* Where the apt profile puts the keys that stood in the sources themselves. */
#define INLINE_KEYS "/etc/apt/carrelfs-keys.asc"

/* Gives the archive's URL as a sandbox may know it, or NULL after a note. */
static const char *add_archive(struct cfs_reading *reading, const char *url, const char *suite)
{
    if (!cfs_has_prefix(url, "http://") && !cfs_has_prefix(url, "https://")) {
        cfs_reading_note(reading,
                         "a sandbox does not get its \"%.*s:\" source, as the gateway "
                         "serves only http, https and mirror+file",
                         (int)strcspn(url, ":"), url);
        return NULL;
    }
    struct cfs_upstream *upstream = cfs_reading_add_extra(reading, url);
    if (!upstream)
        return NULL;
    upstream->dotted |= cfs_has_prefix(suite + strspn(suite, BLANKS), "./");
    return upstream->url;
}

/* Each line is an archive's URL, and then what apt chooses by. Gives the first. */
static const char *add_mirrors(struct cfs_reading *reading, const char *path, const char *suite)
{
    cfs_autofree char *source = cfs_strdup(reading->source);
    cfs_autofree char *text = cfs_reading_text(reading, path);
    const char *first = NULL;
    for (char *rest = text, *line; (line = strsep(&rest, "\n"));) {
        line += strspn(line, BLANKS);
        line[strcspn(line, BLANKS "#")] = '\0';
        const char *url = line[0] ? add_archive(reading, line, suite) : NULL;
        first = first ? first : url;
    }
    free(reading->source);
    reading->source = cfs_steal(source);
    if (!first)
        cfs_reading_note(reading, "a source is not used, as %s names no mirror", path);
    return first;
}

/* Adds an archive, and a line for a sandbox's sources.list. `rest` is its suite and components. */
static void add_source(struct cfs_reading *reading, const char *type, const char *options,
                       const char *url, const char *rest)
{
    static const char MIRRORS[] = "mirror+file:";
    const char *shown = cfs_has_prefix(url, MIRRORS)
                            ? add_mirrors(reading, url + strlen(MIRRORS), rest)
                            : add_archive(reading, url, rest);
    if (shown)
        cfs_strings_addf(&reading->out->apt_sources, "%s %s%s%s%s %s", type, options[0] ? "[" : "",
                         options, options[0] ? "] " : "", shown, rest);
}

static bool has_room(struct cfs_reading *reading, size_t more)
{
    if (reading->out->apt_sources.count + more <= SOURCES_MAX)
        return true;
    cfs_reading_note(reading, "sources past the first %d are not used", SOURCES_MAX);
    return false;
}

/* TYPE [OPTIONS] URL SUITE COMPONENT... */
static void read_line(struct cfs_reading *reading, char *line)
{
    line[strcspn(line, "#\r")] = '\0';
    line += strspn(line, BLANKS);
    const char *type = strsep(&line, BLANKS), *options = "", *url = NULL;
    if (!type[0] || !has_room(reading, 1))
        return;
    line = line ? line + strspn(line, BLANKS) : NULL;
    if (line && line[0] == '[')
        options = strsep(&line, "]") + 1;
    if (line) {
        line += strspn(line, BLANKS);
        url = strsep(&line, BLANKS);
    }
    if (line && (strcmp(type, "deb") == 0 || strcmp(type, "deb-src") == 0))
        add_source(reading, type, options, url, line);
    else
        cfs_reading_note(reading, "a line is not used, as it is not \"deb URL SUITE ...\"");
}

/* ---- The deb822 form ---- */

enum field {
    TYPES,
    URIS,
    SUITES,
    COMPONENTS,
    ENABLED,
    SIGNED_BY,
    TRUSTED,
    ARCHITECTURES,
    VALID_UNTIL,
    FIELDS
};
static const char *const FIELD_NAMES[FIELDS] = {
    "Types",     "URIs",    "Suites",        "Components",        "Enabled",
    "Signed-By", "Trusted", "Architectures", "Check-Valid-Until",
};

static void add_joined(struct cfs_buf *out, const char *before, const struct cfs_strings *words,
                       const char *between)
{
    for (size_t i = 0; i < words->count; i++)
        cfs_buf_printf(out, "%s%s", i ? between : before, words->items[i]);
}

static void add_stanza(struct cfs_reading *reading, const struct cfs_strings *fields)
{
    size_t types = fields[TYPES].count, uris = fields[URIS].count;
    size_t count = types * uris * fields[SUITES].count;
    if (cfs_strings_has(&fields[ENABLED], "no") || cfs_strings_has(&fields[ENABLED], "false") ||
        !has_room(reading, count))
        return;
    if (!count && (types || uris))
        cfs_reading_note(reading, "a source is not used, as it lacks Types, URIs or Suites");
    cfs_autobuf struct cfs_buf options = {0};
    if (cfs_strings_has(&fields[SIGNED_BY], "-----BEGIN"))
        cfs_buf_printf(&options, " signed-by=" INLINE_KEYS);
    else
        add_joined(&options, " signed-by=", &fields[SIGNED_BY], ",");
    add_joined(&options, " trusted=", &fields[TRUSTED], ",");
    add_joined(&options, " arch=", &fields[ARCHITECTURES], ",");
    add_joined(&options, " check-valid-until=", &fields[VALID_UNTIL], ",");
    for (size_t i = 0; i < count; i++) {
        cfs_autobuf struct cfs_buf rest = {0};
        cfs_buf_printf(&rest, "%s", fields[SUITES].items[i / types / uris]);
        add_joined(&rest, " ", &fields[COMPONENTS], " ");
        add_source(reading, fields[TYPES].items[i % types],
                   options.size ? (char *)options.data + 1 : "",
                   fields[URIS].items[i / types % uris], (char *)rest.data);
    }
}

/* A line of a key that stands in a stanza, where "." is an empty one. */
static void add_key_line(struct cfs_reading *reading, const char *line)
{
    line += strspn(line, BLANKS);
    int length = (int)strcspn(line, "\r");
    cfs_strings_addf(&reading->out->apt_keys, "%.*s", line[0] == '.' ? 0 : length, line);
}

static void read_stanzas(struct cfs_reading *reading, char *text)
{
    struct cfs_strings fields[FIELDS] = {0};
    size_t field = FIELDS;
    for (char *line = text; line;) {
        line = strsep(&text, "\n");
        if (!line || !line[strspn(line, BLANKS)]) {
            add_stanza(reading, fields);
            for (field = 0; field < FIELDS; field++)
                cfs_strings_clear(&fields[field]);
            continue;
        }
        if (line[0] == '#')
            continue;
        char *value = line;
        if (!strchr(BLANKS, line[0])) {
            const char *name = strsep(&value, ":");
            for (field = 0; field < FIELDS && strcasecmp(name, FIELD_NAMES[field]) != 0;)
                field++;
        }
        if (field < FIELDS)
            cfs_split_words(value, BLANKS, &fields[field]);
        if (field == SIGNED_BY && value && cfs_strings_has(&fields[field], "-----BEGIN"))
            add_key_line(reading, value);
    }
}

static void read_sources(struct cfs_reading *reading, const char *path)
{
    cfs_autofree char *text = cfs_reading_text(reading, path);
    if (cfs_has_suffix(path, ".sources"))
        read_stanzas(reading, text);
    else
        for (char *rest = text, *line; (line = strsep(&rest, "\n"));)
            read_line(reading, line);
}

/* ---- apt.conf ---- Only the form that names a whole key on one line is understood. */

static void read_conf(struct cfs_reading *reading, struct cfs_pattern *setting, const char *path,
                      char **etc)
{
    cfs_autofree char *text = cfs_reading_text(reading, path);
    for (size_t at = 0; text && cfs_pattern_find(setting, text, strlen(text), at) > 0;
         at = cfs_pattern_end(setting)) {
        cfs_autofree char *key = cfs_pattern_group(setting, "key");
        cfs_autofree char *value = cfs_pattern_group(setting, "value");
        if (strcasecmp(key, "Acquire::http::Proxy") == 0) {
            cfs_reading_proxy(reading, value, NULL, NULL);
        } else if (strcasecmp(key, "Acquire::https::CaInfo") == 0) {
            cfs_reading_trust(reading, value);
        } else if (strcasecmp(key, "Dir::Etc") == 0 && value[0] == '/') {
            free(*etc);
            *etc = cfs_steal(value);
        }
    }
}

static void add_files(const char *etc, const char *name, const char *suffix,
                      struct cfs_strings *out)
{
    cfs_autofree char *folder = cfs_format("%s/%s.d", etc, name);
    cfs_settings_in_folder(folder, suffix, out);
}

static void read_all(struct cfs_reading *reading)
{
    reading->tool = "apt";
    cfs_auto(cfs_pattern) setting = NULL;
    if (cfs_pattern_new("^[ \\t]*(?<key>[\\w:-]+)[ \\t]+\"(?<value>[^\"\\n]*)\"",
                        CFS_PATTERN_SEARCH, &setting) < 0)
        return;
    cfs_autofree char *etc = cfs_strdup("/etc/apt");
    if (getenv("APT_CONFIG"))
        read_conf(reading, setting, getenv("APT_CONFIG"), &etc);
    cfs_autostrings struct cfs_strings confs = {0};
    add_files(etc, "apt.conf", "", &confs);
    cfs_strings_addf(&confs, "%s/apt.conf", etc);
    for (size_t i = 0; i < confs.count; i++)
        read_conf(reading, setting, confs.items[i], &etc);

    cfs_autostrings struct cfs_strings sources = {0};
    const char *named = cfs_reading_variable(reading, "APT_SOURCES");
    if (named) {
        cfs_strings_add(&sources, named);
    } else {
        cfs_strings_addf(&sources, "%s/sources.list", etc);
        add_files(etc, "sources.list", ".list", &sources);
        add_files(etc, "sources.list", ".sources", &sources);
    }
    for (size_t i = 0; i < sources.count; i++)
        read_sources(reading, sources.items[i]);

    cfs_autostrings struct cfs_strings logins = {0};
    add_files(etc, "auth.conf", ".conf", &logins);
    cfs_strings_addf(&logins, "%s/auth.conf", etc);
    for (size_t i = 0; i < logins.count; i++)
        cfs_reading_netrc(reading, logins.items[i]);
}

static void add_placeholders(json_t *values, const struct cfs_upstreams *upstreams,
                             const char *path)
{
    (void)path;
    cfs_placeholder_add(values, "apt_source", NULL);
    cfs_placeholder_add(values, "apt_key", NULL);
    for (size_t i = 0; upstreams && i < upstreams->apt_sources.count; i++)
        cfs_placeholder_add(values, "apt_source", upstreams->apt_sources.items[i]);
    for (size_t i = 0; upstreams && i < upstreams->apt_keys.count; i++)
        cfs_placeholder_add(values, "apt_key", upstreams->apt_keys.items[i]);
}

/* apt first looks up a service under an archive's name, and then asks for its InRelease. */
static char *registry_of(const char *refused)
{
    const char *service = strstr(refused, "._tcp."), *dists = strstr(refused, "/dists/");
    if (service && cfs_has_prefix(refused, "_http"))
        return cfs_format("%.*s://%s/", (int)(service - refused - 1), refused + 1,
                          service + strlen("._tcp."));
    if (!cfs_has_suffix(refused, "/InRelease"))
        return NULL;
    return cfs_memdup(refused, (size_t)((dists ? dists : strrchr(refused, '/')) - refused));
}

const struct cfs_kind CFS_KIND_DEB = {
    .name = "deb",
    .read_settings = read_all,
    .add_placeholders = add_placeholders,
    .registry_of = registry_of,
    .built_in = CFS_DEFAULT_DEB,
};
