/* Warming from a list of names and versions. */
#include "operator/warm/internal.h"

#include <stdlib.h>
#include <string.h>

#define BATCH_MAX 200
/* With this many failures and no success, the fault is not in the packages. */
#define HOPELESS 32

struct fetch {
    struct cfs_session *session;
    const struct cfs_profile *profile;
    char *folder;
    struct cfs_strings purls, arguments; /* side by side */
    size_t fetched, failed;
    struct cfs_strings *missing;
};

static void add_missing(struct cfs_strings *missing, const char *purl)
{
    if (!cfs_strings_has(missing, purl))
        cfs_strings_add(missing, purl);
}

/* Halves a batch that fails, to find the packages that the registry lacks. */
static int fetch_range(struct fetch *fetch, size_t first, size_t count)
{
    struct cfs_script script = {fetch->profile, fetch->profile->recipe->fetch, fetch->folder,
                                .arguments = fetch->arguments.items + first, .count = count};
    int status = cfs_session_script(fetch->session, &script);
    CFS_TRY(status);
    if (status == 0) {
        fetch->fetched += count;
        return 0;
    }
    if (count > 1) {
        CFS_TRY(fetch_range(fetch, first, count / 2));
        return fetch_range(fetch, first + count / 2, count - count / 2);
    }
    add_missing(fetch->missing, fetch->purls.items[first]);
    if (++fetch->failed >= HOPELESS && !fetch->fetched)
        return cfs_fail(-EIO, "%s could fetch none of its first %d packages: check its registry",
                        fetch->profile->name, HOPELESS);
    return 0;
}

static int fetch_all(struct fetch *fetch, const struct cfs_strings *purls)
{
    const struct cfs_profile *profile = fetch->profile;
    const char *form = profile->recipe->fetch_argument;
    for (size_t i = 0; i < purls->count; i++) {
        struct cfs_purl purl;
        CFS_TRY(cfs_purl_parse(purls->items[i], &purl));
        if (strcmp(purl.type, profile->purl_type) != 0)
            continue;
        /* apt knows a package by its name alone, without the vendor. */
        const char *name = strcmp(purl.type, "deb") == 0 ? strrchr(purl.name, '/') + 1 : purl.name;
        cfs_autofree char *argument =
            cfs_template_fill(form ? form : "{name}@{version}",
                              (const char *[]){"name", name, "version", purl.version, NULL});
        cfs_strings_add(&fetch->arguments, argument);
        cfs_strings_add(&fetch->purls, purls->items[i]);
    }
    size_t count = fetch->purls.count;
    if (!count)
        return 0;
    const char *tool = cfs_missing_tool(&fetch->session->search_path, profile);
    if (tool) {
        cfs_session_note(fetch->session, "%s is not on PATH, so its packages are left out", tool);
        for (size_t i = 0; i < count; i++)
            add_missing(fetch->missing, fetch->purls.items[i]);
        return 0;
    }
    CFS_TRY(cfs_session_folder(fetch->session, &fetch->folder));
    for (size_t first = 0; first < count; first += BATCH_MAX) {
        size_t batch = CFS_MIN(BATCH_MAX, count - first);
        cfs_session_note(fetch->session, "fetching packages %zu to %zu of %zu with %s", first + 1,
                         first + batch, count, profile->name);
        CFS_TRY(fetch_range(fetch, first, batch));
    }
    return 0;
}

static bool can_fetch(const struct cfs_profile *profile)
{
    return profile->purl_type && profile->recipe && profile->recipe->fetch;
}

/* Lists the tools that the operator named; or, for each type, those whose folder the base has, or
 * else the first. No agent has a say in it. */
static int choose_tools(const struct cfs_session *session, struct cfs_strings *out)
{
    const struct cfs_profiles *profiles = session->profiles;
    const struct cfs_strings *named = session->options->tools;
    if (named && named->count) {
        for (size_t i = 0; i < profiles->count; i++)
            if (can_fetch(&profiles->items[i]) && cfs_strings_has(named, profiles->items[i].name))
                cfs_strings_add(out, profiles->items[i].name);
        for (size_t i = 0; i < named->count; i++)
            if (!cfs_strings_has(out, named->items[i]))
                return cfs_fail(-EINVAL, "no profile called %s can fetch by name", named->items[i]);
        return 0;
    }
    cfs_auto(cfs_snapshot) view = NULL;
    CFS_TRY(cfs_snapshot_open(session->store, session->view.text, &view));
    cfs_autostrings struct cfs_strings types = {0};
    for (int pass = 0; pass < 2; pass++) {
        for (size_t i = 0; i < profiles->count; i++) {
            const struct cfs_profile *profile = &profiles->items[i];
            struct cfs_view_file folder;
            if (can_fetch(profile) &&
                (pass == 0 ? cfs_snapshot_resolve(view, profile->folder, &folder) == 0
                           : !cfs_strings_has(&types, profile->purl_type))) {
                cfs_strings_add(out, profile->name);
                cfs_strings_add(&types, profile->purl_type);
            }
        }
    }
    return 0;
}

static int check_purls(const struct cfs_profiles *profiles, const struct cfs_strings *tools,
                       const struct cfs_strings *purls, struct cfs_strings *missing)
{
    for (size_t i = 0; i < purls->count; i++) {
        struct cfs_purl purl;
        CFS_TRY(cfs_purl_parse(purls->items[i], &purl));
        bool served = false;
        for (size_t j = 0; j < profiles->count; j++)
            served |= cfs_strings_has(tools, profiles->items[j].name) &&
                      strcmp(profiles->items[j].purl_type, purl.type) == 0;
        if (!served)
            add_missing(missing, purls->items[i]);
    }
    return 0;
}

static int warm_packages(const struct cfs_store *store, const struct cfs_config *config,
                         const struct cfs_strings *purls, const struct cfs_warm_options *options,
                         struct cfs_warm_result *out)
{
    if (!purls->count)
        return cfs_base_current(store, &out->base);
    cfs_auto(cfs_profiles) profiles = NULL;
    CFS_TRY(cfs_profiles_load(config, &profiles));
    cfs_auto(cfs_session) session = NULL;
    CFS_TRY(cfs_session_open(store, config, profiles, options, &session));
    cfs_autostrings struct cfs_strings tools = {0};
    CFS_TRY(choose_tools(session, &tools));
    CFS_TRY(check_purls(profiles, &tools, purls, &out->missing));

    size_t fetched = 0;
    for (size_t i = 0; i < profiles->count; i++) {
        if (!cfs_strings_has(&tools, profiles->items[i].name))
            continue;
        struct fetch fetch = {session, &profiles->items[i], .missing = &out->missing};
        int rc = fetch_all(&fetch, purls);
        fetched += fetch.fetched;
        free(fetch.folder);
        cfs_strings_clear(&fetch.purls);
        cfs_strings_clear(&fetch.arguments);
        CFS_TRY(rc);
    }
    if (!fetched)
        return cfs_fail(-EIO, "no package could be fetched: the current base is as it was");
    json_t *details = json_pack("{s:I, s:I}", "packages", (json_int_t)purls->count, "missing",
                                (json_int_t)out->missing.count);
    return cfs_session_commit(session, details, out);
}

int cfs_warm_packages(const struct cfs_store *store, const struct cfs_config *config,
                      const struct cfs_strings *purls, const struct cfs_warm_options *options,
                      struct cfs_warm_result *out)
{
    return cfs_warm_with_retries(warm_packages, store, config, purls, options, out);
}
