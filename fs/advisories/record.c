/* From an OSV record to the selectors of what it affects. */
#include "advisories/record.h"

#include "carrelfs/common/facts.h"
#include "carrelfs/common/purl.h"
#include "carrelfs/common/versions.h"

#include <stdlib.h>
#include <string.h>

#define ID_BYTES "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789._:-"
#define ID_MAX 128
#define TIME_SIZE (sizeof "1970-01-01T00:00:00" - 1)

struct affected {
    const char *type;
    char *package;             /* as a selector */
    struct cfs_strings ranges; /* in Maven's spelling, which means the same in every ecosystem */
};

static const char *version_of(const json_t *event)
{
    const char *version =
        json_string_value(json_object_iter_value(json_object_iter((json_t *)event)));
    return !version || (cfs_json_text(event, "introduced") && strcmp(version, "0") == 0) ? ""
                                                                                         : version;
}

/* Where one version both ends a range and starts one, it must be left inside. */
static int rank_of(const json_t *event)
{
    return cfs_json_text(event, "introduced") ? 1 : cfs_json_text(event, "last_affected") ? 2 : 0;
}

static int by_version(const void *one, const void *other, void *type)
{
    const json_t *a = *(const json_t *const *)one, *b = *(const json_t *const *)other;
    int order = !*version_of(a) || !*version_of(b)
                    ? !!*version_of(a) - !!*version_of(b)
                    : strcmp(cfs_version_key(type, version_of(a)).text,
                             cfs_version_key(type, version_of(b)).text);
    return order ? order : rank_of(a) - rank_of(b);
}

static void add_ranges(struct affected *affected, const json_t *events)
{
    size_t count = json_array_size(events);
    cfs_autofree const json_t **sorted = cfs_resize(NULL, count + 1, sizeof(json_t *));
    for (size_t i = 0; i < count; i++)
        sorted[i] = json_array_get(events, i);
    qsort_r((void *)sorted, count, sizeof(json_t *), by_version, (void *)affected->type);
    const char *from = NULL;
    for (size_t i = 0; i < count; i++) {
        const char *version = version_of(sorted[i]);
        bool last = cfs_json_text(sorted[i], "last_affected");
        if (cfs_json_text(sorted[i], "introduced")) {
            from = from ? from : version;
        } else if (from && (last || cfs_json_text(sorted[i], "fixed"))) {
            cfs_strings_addf(&affected->ranges, "[%s,%s%c", from, version, last ? ']' : ')');
            from = NULL;
        }
    }
    if (from)
        cfs_strings_addf(&affected->ranges, *from ? "[%s,)" : "%s", from);
}

static int add_selector(const struct affected *affected, const char *range, struct cfs_buf *out)
{
    cfs_autofree char *text = cfs_format("%s%s%s", affected->package, *range ? "@" : "", range);
    cfs_autofree char *selector = NULL;
    if (strpbrk(text, "?#"))
        return cfs_fail(-EINVAL, "%.300s cannot be a package", text);
    CFS_TRY(cfs_purl_selector(text, &selector));
    cfs_buf_printf(out, "\t%s", selector);
    return 0;
}

static bool is_in_ranges(const struct affected *affected, const char *version)
{
    for (size_t i = 0; i < affected->ranges.count; i++)
        if (!*affected->ranges.items[i] ||
            cfs_version_in_range(affected->type, affected->ranges.items[i], version))
            return true;
    return false;
}

static int add_selectors(struct affected *affected, const json_t *entry, struct cfs_buf *out)
{
    const json_t *versions = json_object_get(entry, "versions"), *item = NULL;
    size_t i = 0;
    json_array_foreach (json_object_get(entry, "ranges"), i, item)
        if (cfs_json_text(item, "type") && strcmp(cfs_json_text(item, "type"), "GIT") != 0)
            add_ranges(affected, json_object_get(item, "events"));
    if (!affected->ranges.count && !json_array_size(versions))
        return cfs_fail(-EINVAL, "it gives no versions of %.300s", affected->package);
    int rc = 0;
    for (i = 0; i < affected->ranges.count; i++)
        if (add_selector(affected, affected->ranges.items[i], out) < 0)
            rc = -EINVAL;
    json_array_foreach (versions, i, item) {
        const char *version = json_string_value(item);
        if (!version || !*version)
            rc = cfs_fail(-EINVAL, "a version of %.300s is no text", affected->package);
        else if (!is_in_ranges(affected, version) && add_selector(affected, version, out) < 0)
            rc = -EINVAL;
    }
    return rc;
}

static int add_affected(const json_t *entry, json_t *others, struct cfs_buf *out)
{
    const json_t *package = json_object_get(entry, "package");
    const char *ecosystem = cfs_json_text(package, "ecosystem"),
               *name = cfs_json_text(package, "name");
    if (!ecosystem || !name)
        return package || !json_is_object(entry)
                   ? cfs_fail(-EINVAL, "an affected package lacks its ecosystem or name")
                   : 0;
    struct affected affected = {0};
    /* A colon may be followed by the address of a registry. */
    cfs_autofree char *plain = cfs_memdup(ecosystem, strcspn(ecosystem, ":"));
    /* A distribution has no name here: its records name source packages, which no archive tells. */
    for (const struct cfs_ecosystem *each = CFS_ECOSYSTEMS; each->kind; each++)
        if (each->osv && strcasecmp(plain, each->osv) == 0)
            affected.type = each->kind;
    if (!affected.type)
        return json_object_set_new(others, plain, json_true());
    if (*name && strchr(name + 1, '@'))
        return cfs_fail(-EINVAL, "%.300s cannot be a package", name);
    cfs_autofree char *selector = affected.package = cfs_format("pkg:%s/%s", affected.type, name);
    char *colon = strchr(selector + strlen("pkg:"), ':');
    if (colon && cfs_ecosystem(affected.type)->osv_colon)
        *colon = '/';
    int rc = add_selectors(&affected, entry, out);
    cfs_strings_clear(&affected.ranges);
    return rc;
}

/* Programs in Go write the year 1 for a time that is not set. */
static bool is_withdrawn(const json_t *record)
{
    const char *time = cfs_json_text(record, "withdrawn");
    return time && *time && !cfs_has_prefix(time, "0001-");
}

int advisory_read(const json_t *record, const char *stamp, json_t *others, struct cfs_buf *out)
{
    const char *id = cfs_json_text(record, "id"), *modified = cfs_json_text(record, "modified");
    if (!id || !*id || id[strspn(id, ID_BYTES)] || strlen(id) > ID_MAX)
        return cfs_fail(-EINVAL, "it is no OSV record, as it has no usable \"id\"");
    const json_t *affected = json_object_get(record, "affected"), *entry = NULL;
    if (affected && !json_is_array(affected) && !json_is_null(affected))
        return cfs_fail(-EINVAL, "%s: \"affected\" is no list", id);
    cfs_autobuf struct cfs_buf selectors = {0};
    int rc = 0;
    size_t i = 0;
    json_array_foreach (is_withdrawn(record) ? NULL : affected, i, entry)
        if (add_affected(entry, others, &selectors) < 0)
            rc = cfs_context(-EINVAL, "%s", id);
    bool whole = rc == 0 && (json_is_array(affected) || is_withdrawn(record));
    bool timed = modified && strspn(modified, ID_BYTES) >= TIME_SIZE;
    cfs_buf_printf(out, "%s%s\t%s\t%.*s%s\n", whole ? "" : "+", id, rc < 0 ? "-" : stamp,
                   (int)TIME_SIZE, timed ? modified : "0",
                   selectors.size ? (char *)selectors.data : "");
    return rc;
}
