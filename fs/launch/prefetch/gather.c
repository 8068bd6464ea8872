/* Deciding what a view is to get. Each decision rests on the lockfiles, the view's base, what is
 * revoked and what the registries publish, and none on the pool. */
#include "launch/prefetch/internal.h"

#include "carrelfs/common/layout.h"
#include "carrelfs/common/purl.h"
#include "carrelfs/common/revoked-purls.h"
#include "carrelfs/lockfiles/lockfiles.h"
#include "gateway/metadata/filter.h"

/* An agent with no network must do without what is left out, so more of it is named. */
#define NAMED_OFFLINE 20
#define CRATE_CONFIG_MAX (64 * CFS_KIB)

/* `reasons` has a list of what was left out for each. */
static void leave_out(json_t *reasons, const char *why, const char *what)
{
    if (!json_object_get(reasons, why))
        (void)json_object_set_new(reasons, why, json_array());
    (void)json_array_append_new(json_object_get(reasons, why), cfs_json_bytes(what));
}

static void note_reasons(const struct cfs_prefetch *prefetch, json_t *reasons)
{
    const char *why = NULL;
    json_t *list = NULL;
    json_object_foreach (reasons, why, list) {
        size_t count = json_array_size(list);
        size_t named = CFS_MIN(count, prefetch->options.offline ? NAMED_OFFLINE : 1);
        cfs_autofree char *more = cfs_format(" and %zu more", count - named);
        for (size_t i = 0; i < named; i++)
            prefetch_note(&prefetch->options, "not prefetched: %.200s%s: %s",
                          json_string_value(json_array_get(list, i)),
                          i + 1 == named && count > named ? more : "", why);
    }
}

struct chooser {
    struct cfs_prefetch *prefetch;
    struct cfs_tree *base;
    struct cfs_revoked_purls *revoked;
    json_t *reasons;
    json_t *downloads; /* the `dl` of each cargo index, by the address of its config.json */
};

/* Gives the new item, or NULL if the file is not wanted. */
static struct wanted *want(struct chooser *chooser, const char *url, const char *accept,
                           json_t *digest)
{
    struct cfs_prefetch *prefetch = chooser->prefetch;
    cfs_automatch struct cfs_match match = {0};
    int rc = cfs_routes_match(prefetch->routes, prefetch->options.upstreams, url, accept, &match);
    if (rc < 0)
        leave_out(chooser->reasons,
                  rc == -ENXIO ? "it is under no registry that this base name uses"
                               : "it fits no route of its registry",
                  url);
    if (rc < 0)
        return NULL;
    json_t *digests = json_object_get(prefetch->digests, match.copy);
    if (!digests)
        (void)json_object_set_new_nocheck(prefetch->digests, match.copy, digests = json_array());
    (void)json_array_append(digests, digest ? digest : json_null());
    if (json_array_size(digests) > 1)
        return NULL;
    if (match.class == CFS_ROUTE_ARCHIVE && cfs_revoked_purls_has(chooser->revoked, match.purl)) {
        leave_out(chooser->reasons, "it is revoked", match.purl);
        return NULL;
    }
    struct wanted *item = &prefetch->items[prefetch->count++];
    *item = (struct wanted){match, digests, .replaces = match.class == CFS_ROUTE_METADATA};
    match = (struct cfs_match){0};
    return item;
}

/* Whether the base has a copy that the lockfile does not contradict. */
static bool is_in_base(const struct chooser *chooser, struct wanted *item)
{
    struct cfs_entry entry;
    if (cfs_tree_resolve(chooser->base, item->match.copy, &entry) < 0)
        return false;
    item->replaces = true;
    if (!json_is_string(json_array_get(item->digests, 0)))
        return true;
    cfs_autoclose int fd = cfs_content_export(chooser->prefetch->store, -1, &entry.content);
    return fd >= 0 && prefetch_measure(item, fd) == 0 && prefetch_digest_fits(item);
}

/* Takes an item back if the view has no use for it. */
static void reconsider(struct chooser *chooser, struct wanted *item)
{
    if (item->match.class == CFS_ROUTE_METADATA ? chooser->prefetch->options.offline
                                                : !is_in_base(chooser, item))
        return;
    cfs_match_clear(&item->match);
    *item = chooser->prefetch->items[--chooser->prefetch->count];
}

/* Fetches an index's config.json, once, and gives the `dl` in it or NULL. */
static const char *find_downloads(struct chooser *chooser, const char *url)
{
    struct cfs_prefetch *prefetch = chooser->prefetch;
    if (json_object_get(chooser->downloads, url))
        return json_string_value(json_object_get(chooser->downloads, url));
    struct wanted *item = want(chooser, url, NULL, NULL);
    json_auto_t *config = NULL;
    if (item && prefetch_download(prefetch, &item, 1, false) == 0 && item->ready &&
        item->measured.size <= CRATE_CONFIG_MAX) {
        cfs_autoclose int fd = prefetch_open(prefetch, item, O_RDONLY);
        (void)cfs_lockfiles_ask((const char *[]){"member", "dl", NULL}, &fd, 1, &config);
    }
    json_t *dl = json_object_get(config, "text");
    (void)json_object_set(chooser->downloads, url, dl ? dl : json_null());
    return json_string_value(dl);
}

/* A gateway with no network serves a file under a date only if a copy says when it was published.
 * A kind's second host is listed by its first registry. */
static void want_dates(struct chooser *chooser, const struct cfs_match *match)
{
    const struct cfs_prefetch_options *options = &chooser->prefetch->options;
    const json_t *dates =
        json_object_get(metadata_rules(cfs_routes_json(chooser->prefetch->routes), match), "dates");
    struct cfs_purl purl;
    if (!options->offline || !(options->config->as_of || options->config->min_age) ||
        !match->purl || cfs_purl_parse(match->purl, &purl) < 0)
        return;
    const struct cfs_upstream *registry = match->upstream, *all = options->upstreams->items;
    for (size_t i = 0; registry->role && i < options->upstreams->count; i++)
        if (!all[i].role && strcmp(all[i].kind, match->kind) == 0)
            registry = &all[i];
    const char *path = json_string_value(json_array_get(json_object_get(dates, "paths"), 0));
    cfs_autofree char *url = metadata_fill_url(registry, path, match, purl.version);
    if (url)
        want(chooser, url, json_string_value(json_object_get(dates, "accept")), NULL);
}

static void choose_entry(struct chooser *chooser, const json_t *entry)
{
    const struct cfs_upstreams *upstreams = chooser->prefetch->options.upstreams;
    if (json_object_get(entry, "metadata") && !chooser->prefetch->options.offline)
        return;
    cfs_autofree char *config = prefetch_crate_config_url(upstreams, entry);
    cfs_autofree char *url = config ? prefetch_crate_url(find_downloads(chooser, config), entry)
                                    : prefetch_entry_url(upstreams, entry);
    struct wanted *item = url ? want(chooser, url, NULL, json_object_get(entry, "digest")) : NULL;
    if (!item)
        return;
    item->entry = entry;
    want_dates(chooser, &item->match);
    reconsider(chooser, item);
}

static int open_base(const struct cfs_prefetch *prefetch, struct cfs_base **out)
{
    const struct cfs_mount_options *mount = prefetch->options.mount;
    struct cfs_view_info info;
    if (cfs_views_info(prefetch->store, mount->name, &info) == 0)
        return cfs_base_open(prefetch->store, &info.base, out);
    if (!mount->base)
        CFS_TRY(cfs_base_current(prefetch->store, &info.base));
    return cfs_base_open(prefetch->store, mount->base ? mount->base : &info.base, out);
}

static int by_copy(const void *a, const void *b)
{
    return strcmp(((const struct wanted *)a)->match.copy, ((const struct wanted *)b)->match.copy);
}

static int choose(struct cfs_prefetch *prefetch, json_t *reasons)
{
    cfs_auto(cfs_base) base = NULL;
    cfs_auto(cfs_reader) reader = NULL;
    cfs_auto(cfs_revoked_purls) revoked = NULL;
    CFS_TRY(open_base(prefetch, &base));
    CFS_TRY(cfs_reader_new(prefetch->store, -1, &reader));
    CFS_TRY(cfs_revoked_purls_open(prefetch->store, &revoked));
    cfs_auto(cfs_tree) tree = cfs_tree_new(base, reader);
    prefetch->digests = json_object();
    json_auto_t *downloads = json_object();
    struct chooser chooser = {prefetch, tree, revoked, reasons, downloads};
    /* A file may bring its dates with it, and a crate its index's config.json. */
    size_t count = json_array_size(prefetch->entries);
    prefetch->items = cfs_resize(NULL, 3 * count, sizeof *prefetch->items);
    for (size_t i = 0; i < count; i++)
        choose_entry(&chooser, json_array_get(prefetch->entries, i));
    qsort(prefetch->items, prefetch->count, sizeof *prefetch->items, by_copy);
    return 0;
}

/* A registry that gives no ETag may have replaced a file with one of the same length. So what has
 * another digest is downloaded afresh, wherever it came from. */
static int download_all(struct cfs_prefetch *prefetch)
{
    struct wanted *end = prefetch->items + prefetch->count;
    cfs_autofree struct wanted **chosen =
        cfs_resize(NULL, prefetch->count + 1, sizeof(struct wanted *));
    for (int again = 0; again <= 1; again++) {
        size_t count = 0;
        for (struct wanted *item = prefetch->items; item < end; item++)
            if (again ? item->ready && !prefetch_digest_fits(item) : !item->ready && !item->why)
                chosen[count++] = item;
        CFS_TRY(prefetch_download(prefetch, chosen, count, again));
    }
    return 0;
}

static int gather(struct cfs_prefetch *prefetch)
{
    const struct cfs_prefetch_options *options = &prefetch->options;
    prefetch->entries = prefetch_read_lockfiles(options);
    if (!json_array_size(prefetch->entries))
        return 0;
    prefetch->deadline = cfs_monotonic() + (int64_t)options->config->prefetch_seconds * CFS_SECOND;
    json_auto_t *reasons = json_object();
    CFS_TRY(cfs_routes_load(options->config, &prefetch->routes));
    CFS_TRY(choose(prefetch, reasons));
    if (prefetch->count)
        prefetch_note(options, "prefetching %zu files", prefetch->count);
    CFS_TRY(download_all(prefetch));
    for (struct wanted *item = prefetch->items; item < prefetch->items + prefetch->count; item++) {
        if (item->ready && !prefetch_digest_fits(item))
            item->why = "the registry's file does not have the lockfile's digest";
        item->ready = !item->why;
        if (item->why)
            leave_out(reasons, item->why, item->match.purl ? item->match.purl : item->match.url);
    }
    note_reasons(prefetch, reasons);
    return 0;
}

struct cfs_prefetch *cfs_prefetch_gather(const struct cfs_store *store,
                                         const struct cfs_prefetch_options *options)
{
    struct cfs_prefetch *prefetch = cfs_alloc(sizeof *prefetch);
    *prefetch = (struct cfs_prefetch){.store = store, .options = *options};
    if (gather(prefetch) < 0) {
        prefetch_note(options, "nothing is prefetched: %s", cfs_error());
        for (size_t i = 0; i < prefetch->count; i++)
            prefetch->items[i].ready = false;
        cfs_tmpdir_free(cfs_steal(prefetch->tmpdir));
    }
    if (prefetch->downloader)
        cfs_downloader_finish(prefetch->downloader);
    return prefetch;
}

void cfs_prefetch_free(struct cfs_prefetch *prefetch)
{
    if (!prefetch)
        return;
    for (size_t i = 0; i < prefetch->count; i++)
        cfs_match_clear(&prefetch->items[i].match);
    free(prefetch->items);
    json_decref(prefetch->entries);
    json_decref(prefetch->digests);
    cfs_routes_autop(&prefetch->routes);
    cfs_downloader_autop(&prefetch->downloader);
    cfs_package_log_autop(&prefetch->log);
    cfs_tmpdir_free(prefetch->tmpdir);
    free(prefetch);
}
