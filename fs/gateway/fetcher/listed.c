/* Files that lie wherever their registry likes. The URL's shape only suggests a package. The file
 * is fetched if that package's metadata links to it, and with the link's query, never the agent's.
 *
 * The links that this gateway has seen save a request. They never change whether a file is found,
 * since the metadata is read again for one that is not among them. */
#include "gateway/fetcher/obtain.h"
#include "gateway/metadata/filter.h"

#include "carrelfs/common/pattern.h"
#include "carrelfs/common/purl.h"

#include <stdlib.h>
#include <string.h>

#define REMEMBERED_MAX 20000
/* A query may be a signature, which expires. */
#define QUERY_LASTS (30 * CFS_SECOND)
#define HEX "0123456789abcdef"
#define CHECKSUM_DIGITS 64
#define OF_A_FILE ".metadata"

static const json_t *links_of_kind(const struct fetcher *fetcher, const struct cfs_match *match)
{
    return json_object_get(json_object_get(cfs_routes_json(fetcher->settings.routes), match->kind),
                           "links");
}

/* ---- What was seen ---- A document's URL gives [when, links]. */

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static json_t *seen;
static size_t seen_count;

json_t *fetcher_new_links(const struct fetcher *fetcher, const struct cfs_match *match)
{
    return json_is_true(json_object_get(links_of_kind(fetcher, match), "usual")) ? json_array()
                                                                                 : NULL;
}

void fetcher_remember_links(const char *url, json_t *links)
{
    if (!json_array_size(links))
        return;
    pthread_mutex_lock(&lock);
    if (!seen || (seen_count += 1 + json_array_size(links)) > REMEMBERED_MAX) {
        json_decref(seen);
        seen = json_object();
        seen_count = 1 + json_array_size(links);
    }
    json_object_set_new(seen, url, json_pack("[I, O]", (json_int_t)cfs_monotonic(), links));
    pthread_mutex_unlock(&lock);
}

static json_t *recall(const char *url)
{
    pthread_mutex_lock(&lock);
    json_t *entry = json_incref(json_object_get(seen, url));
    pthread_mutex_unlock(&lock);
    return entry;
}

/* ---- Comparing ---- */

/* cargo's `dl` is a template. The checksum is taken to be the one that was asked for. */
static char *fill_template(const char *template, const struct cfs_match *match)
{
    struct cfs_purl purl;
    if (cfs_purl_parse(match->purl, &purl) < 0)
        return NULL;
    const char *at = match->url;
    while (*at && strspn(at, HEX) < CHECKSUM_DIGITS)
        at++;
    cfs_autofree char *checksum = cfs_format("%.*s", CHECKSUM_DIGITS, at);
    return cfs_crate_url(template, purl.name, purl.version, checksum);
}

/* If a link in the document at `base` leads to `file`, this gives its query with the '?', or "". */
static char *query_if_leads_to(const char *base, const char *link, const struct cfs_url *file)
{
    cfs_autofree char *path = cfs_memdup(link, strcspn(link, "?#"));
    const char *query = link + strlen(path);
    CURLU *parts = curl_url();
    char *whole = NULL;
    struct cfs_url linked;
    bool leads = parts && !curl_url_set(parts, CURLUPART_URL, base, 0) &&
                 !curl_url_set(parts, CURLUPART_URL, path, 0) &&
                 !curl_url_set(parts, CURLUPART_USER, NULL, 0) &&
                 !curl_url_set(parts, CURLUPART_PASSWORD, NULL, 0) &&
                 !curl_url_get(parts, CURLUPART_URL, &whole, 0) &&
                 cfs_url_parse(whole, &linked) == 0 && strcmp(linked.path, file->path) == 0 &&
                 strcmp(strchr(linked.origin, '/'), strchr(file->origin, '/')) == 0;
    curl_free(whole);
    curl_url_cleanup(parts);
    return leads ? cfs_memdup(query, strcspn(query, "#")) : NULL;
}

struct search {
    struct fetcher *fetcher;
    const struct fetcher_request *request;
    const json_t *rules;
    struct cfs_url file;
    const char *asked; /* the match's query with its '?', or NULL */
    char *query;       /* the link's, once it is found */
};

/* A bare '?' takes any query, and one that names the package must be the link's own. */
static bool query_fits(const struct search *search)
{
    if (!search->asked || !search->asked[1])
        return !search->asked || *search->query;
    cfs_autofree char *asked = cfs_strdup(search->asked);
    cfs_autofree char *linked = cfs_strdup(search->query);
    cfs_percent_decode(asked);
    cfs_percent_decode(linked);
    return strcmp(asked, linked) == 0;
}

static bool search_in(struct search *search, const char *base, const json_t *links)
{
    bool templates = json_is_true(json_object_get(search->rules, "template"));
    for (size_t i = json_array_size(links); i-- > 0 && !search->query;) {
        const char *link = json_string_value(json_array_get(links, i));
        cfs_autofree char *filled = templates ? fill_template(link, search->request->match) : NULL;
        search->query = query_if_leads_to(base, filled ? filled : link, &search->file);
        if (search->query && !query_fits(search))
            free(cfs_steal(search->query));
    }
    return search->query;
}

/* ---- Asking the registries ---- */

static enum cfs_outcome take(void *filter, const void *data, size_t size)
{
    return metadata_filter_add(filter, data, size) < 0 ? CFS_REFUSED_ANSWER : CFS_SERVED_UPSTREAM;
}

/* Gives CFS_SERVED_UPSTREAM if the registry has the package, whether or not it links to the file.
 */
static enum cfs_outcome search_registry(struct search *search, const struct cfs_upstream *registry)
{
    const char *in = json_string_value(json_object_get(search->rules, "in"));
    const char *accept = json_string_value(json_object_get(search->rules, "accept"));
    cfs_autofree char *url =
        cfs_format("%s%s", registry->url, in ? in : search->request->match->index);
    cfs_automatch struct cfs_match index = {0};
    if (gateway_settings_match(&search->fetcher->settings, url, accept, &index) !=
        CFS_SERVED_UPSTREAM)
        return CFS_ABSENT;
    json_auto_t *known = recall(index.url);
    int64_t age = cfs_monotonic() - json_integer_value(json_array_get(known, 0));
    if (search_in(search, index.url, json_array_get(known, 1)) &&
        (!*search->query || age < QUERY_LASTS))
        return CFS_SERVED_UPSTREAM;
    free(cfs_steal(search->query));

    json_auto_t *links = json_array();
    cfs_auto(metadata_filter) filter =
        metadata_filter_new(cfs_routes_json(search->fetcher->settings.routes), &index);
    if (!filter)
        return CFS_ABSENT;
    metadata_filter_gather_links(filter, links);
    const struct fetcher_request request = {.match = &index, .client = search->request->client};
    enum cfs_outcome outcome =
        fetcher_get(search->fetcher, &request, &(struct fetcher_head){0}, take, filter);
    if (outcome == CFS_SERVED_UPSTREAM && metadata_filter_judge(filter, NULL) == 0) {
        fetcher_remember_links(index.url, links);
        search_in(search, index.url, links);
    }
    return outcome;
}

static bool is_on(const struct cfs_upstream *registry, const char *origin)
{
    return cfs_has_prefix(registry->url, origin) && registry->url[strlen(origin)] == '/';
}

/* A registry may name files on its own host, and on a host that the operator gave the role of
 * holding files. Private ones come first, and a name that one has is not told to the others. */
static enum cfs_outcome search_all(struct search *search, const struct cfs_upstream **found)
{
    const struct cfs_match *match = search->request->match;
    const struct cfs_upstreams *all = &search->fetcher->settings.upstreams;
    enum cfs_outcome why = CFS_ABSENT;
    for (int outranked = 0; outranked <= 1 && why == CFS_ABSENT; outranked++) {
        for (size_t i = 0; i < all->count; i++) {
            const struct cfs_upstream *each = &all->items[i];
            bool own_host = is_on(each, search->file.origin);
            if (strcmp(each->kind, match->kind) != 0 || each->role ||
                (each->outranked_by.count > 0) != outranked || !(own_host || match->upstream->role))
                continue;
            enum cfs_outcome outcome = search_registry(search, each);
            if (search->query) {
                *found = own_host ? each : match->upstream;
                return CFS_SERVED_UPSTREAM;
            }
            if (outcome != CFS_ABSENT && why < CFS_FAILED_UPSTREAM)
                why = outcome == CFS_SERVED_UPSTREAM ? CFS_REFUSED_ROUTE : outcome;
        }
    }
    return why == CFS_ABSENT ? CFS_REFUSED_ROUTE : why;
}

enum cfs_outcome fetcher_get_listed(struct fetcher *fetcher, const struct fetcher_request *request,
                                    struct fetcher_head *head, fetcher_sink *sink, void *context)
{
    struct cfs_match match = *request->match;
    cfs_autofree char *plain = cfs_memdup(match.url, strcspn(match.url, "?"));
    struct search search = {fetcher, request, links_of_kind(fetcher, &match),
                            .asked = strchr(match.url, '?')};
    if (cfs_url_parse(plain, &search.file) < 0)
        return CFS_REFUSED_URL;
    /* Python's tools find a file's metadata beside it. */
    if (cfs_has_suffix(search.file.path, OF_A_FILE))
        search.file.path[strlen(search.file.path) - strlen(OF_A_FILE)] = '\0';
    enum cfs_outcome outcome = search_all(&search, &match.upstream);
    cfs_autofree char *query = search.query;
    if (outcome != CFS_SERVED_UPSTREAM)
        return outcome;

    cfs_autofree char *url = cfs_format("%s%s", plain, query);
    bool within = cfs_has_prefix(url, match.upstream->url);
    match.url = url;
    match.beside = !within;
    match.folder_size = within ? strlen(match.upstream->url) : strlen(search.file.origin) + 1;
    struct fetcher_request linked = *request;
    linked.match = &match;
    return fetcher_get(fetcher, &linked, head, sink, context);
}
