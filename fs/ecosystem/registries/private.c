/* Which registries are private, and so get a name before the others are told of it. */
#include "ecosystem/registries/internal.h"

#include <stdlib.h>
#include <string.h>

/* In the order in which they are asked. */
enum standing {
    PRIVATE,
    UNKNOWN, /* it is taken as private towards those that come after it */
    PUBLIC,
    APART, /* tools ask it only for what they are told to, and the order does not concern it */
};

static bool has_login(const struct cfs_upstream *upstream)
{
    return upstream->authorization || upstream->token_file ||
           strcmp(upstream->url, upstream->fetch_url) != 0;
}

/* Its place in the list of public registries, or -1. */
static int public_number(const json_t *publics, const char *url)
{
    size_t i, j;
    json_t *public, *alias;
    json_array_foreach (publics, i, public) {
        if (cfs_json_text(public, "url") && cfs_has_prefix(url, cfs_json_text(public, "url")))
            return (int)i;
        json_array_foreach (json_object_get(public, "aliases"), j, alias)
            if (json_is_string(alias) && strcmp(json_string_value(alias), url) == 0)
                return (int)i;
    }
    return -1;
}

static enum standing standing_of(const struct cfs_upstream *upstream, const json_t *publics)
{
    if (upstream->role || upstream->scope || upstream->privacy == CFS_PRIVACY_APART)
        return APART;
    if (upstream->privacy != CFS_PRIVACY_UNSAID)
        return upstream->privacy == CFS_PRIVATE ? PRIVATE : PUBLIC;
    if (public_number(publics, upstream->url) >= 0)
        return PUBLIC;
    return has_login(upstream) ? PRIVATE : UNKNOWN;
}

/* Repositories of one server, such as its releases and its snapshots, share their names. */
static bool same_server(const char *a, const char *b)
{
    const char *path = strchr(strstr(a, "://") + strlen("://"), '/');
    return strncmp(a, b, (size_t)(path - a) + 1) == 0;
}

static bool outranks(const struct cfs_upstream *a, const struct cfs_upstream *b,
                     const json_t *publics, bool unknown_counts)
{
    enum standing of_a = standing_of(a, publics), of_b = standing_of(b, publics);
    if (of_a > (unknown_counts ? UNKNOWN : PRIVATE) || of_b == APART || strcmp(a->url, b->url) == 0)
        return false;
    /* A main registry stands in for the first public one, and has names that the others build
     * differently, as PyTorch's index does. */
    if (!a->extra && public_number(publics, b->url) > 0)
        return false;
    if (of_b == UNKNOWN && a->privacy != CFS_PRIVATE && same_server(a->url, b->url))
        return false;
    return of_a < of_b || (of_b == UNKNOWN && (a->extra == b->extra ? a < b : b->extra));
}

void cfs_reading_rank(struct cfs_reading *reading, size_t first, const json_t *publics,
                      bool configured)
{
    const struct cfs_ecosystem *kind = cfs_ecosystem(reading->kind);
    struct cfs_upstream *start = reading->out->items + first;
    struct cfs_upstream *end = reading->out->items + reading->out->count;
    /* In the settings of a tool that asks in order, one with no login is most often public. */
    bool unknown_counts = configured || kind->tools_compare;
    for (struct cfs_upstream *a = start; a < end; a++) {
        if (a->scope && kind->scope_sign)
            cfs_strings_addf(&a->names, "%s/*", a->scope);
        for (struct cfs_upstream *b = start; b < end; b++) {
            /* The operator's own host for files, or checksum database, may be told any name. */
            bool helps = b->role && !a->role && public_number(publics, b->url) < 0;
            for (size_t i = 0; helps && i < a->names.count; i++)
                cfs_strings_add(&b->names, a->names.items[i]);
            if (outranks(a, b, publics, unknown_counts) &&
                !cfs_strings_has(&b->outranked_by, a->url))
                cfs_strings_add(&b->outranked_by, a->url);
        }
    }
}

bool cfs_upstreams_log_out(struct cfs_upstreams *upstreams)
{
    bool any = false;
    for (size_t i = 0; i < upstreams->count; i++) {
        struct cfs_upstream *item = &upstreams->items[i];
        any |= has_login(item);
        free(cfs_steal(item->authorization));
        free(cfs_steal(item->token_file));
        free(item->fetch_url);
        item->fetch_url = cfs_strdup(item->url);
    }
    return any;
}
