/* Warming from a list of names and versions. */
#include "launch/warm/rehearsal.h"

#include "carrelfs/common/facts.h"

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
    json_t *have; /* its keys are the purls that some tool has fetched */
    struct cfs_choice choice;
    struct cfs_strings refused; /* why some files were not kept */
};

static int run_tool(struct fetch *fetch, struct cfs_choice *choice, char *const *arguments,
                    size_t count)
{
    const struct cfs_step step = {fetch->profile,   "fetch",
                                  fetch->folder,    CFS_PROJECT_AT,
                                  .online = true,   .arguments = arguments,
                                  .count = count,   .on_event = cfs_choice_note,
                                  .context = choice};
    return cfs_step_run(fetch->session, &step);
}

/* Gives the tool's exit status, which is not 0 if it was given a file that must not be kept. */
static int run_and_check(struct fetch *fetch, char *const *arguments, size_t count)
{
    for (;;) {
        cfs_autochoice struct cfs_choice choice = cfs_choice_new(fetch->session, fetch->profile);
        int status = run_tool(fetch, &choice, arguments, count);
        CFS_TRY(status);
        size_t refused = fetch->refused.count;
        int renewed = cfs_choice_check(&choice, NULL, status > 0, &fetch->refused);
        CFS_TRY(renewed);
        if (renewed)
            continue;
        json_object_update(fetch->choice.served, choice.served);
        json_object_update(fetch->choice.unserved, choice.unserved);
        return status ? status : fetch->refused.count > refused;
    }
}

/* Halves a batch that fails, to find the packages that the registry lacks. */
static int fetch_range(struct fetch *fetch, size_t first, size_t count)
{
    int status = run_and_check(fetch, fetch->arguments.items + first, count);
    CFS_TRY(status);
    if (status == 0) {
        fetch->fetched += count;
        for (size_t i = first; i < first + count; i++)
            json_object_set_new(fetch->have, fetch->purls.items[i], json_true());
        return 0;
    }
    if (count > 1) {
        CFS_TRY(fetch_range(fetch, first, count / 2));
        return fetch_range(fetch, first + count / 2, count - count / 2);
    }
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
        const char *name =
            cfs_ecosystem(purl.type)->vendor ? strrchr(purl.name, '/') + 1 : purl.name;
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
        cfs_session_note(fetch->session, "%s is not on PATH, so it fetches nothing", tool);
        return 0;
    }
    CFS_TRY(cfs_session_folder(fetch->session, &fetch->folder));
    for (size_t first = 0; first < count; first += BATCH_MAX) {
        size_t batch = CFS_MIN(BATCH_MAX, count - first);
        cfs_session_note(fetch->session, "fetching packages %zu to %zu of %zu with %s", first + 1,
                         first + batch, count, profile->name);
        CFS_TRY(fetch_range(fetch, first, batch));
    }
    return fetch->fetched ? cfs_choice_keep(&fetch->choice, NULL) : 0;
}

static bool has_type(const struct cfs_strings *purls, const char *type)
{
    cfs_autofree char *prefix = cfs_format("pkg:%s/", type);
    for (size_t i = 0; i < purls->count; i++)
        if (cfs_has_prefix(purls->items[i], prefix))
            return true;
    return false;
}

static int take_named_tools(struct cfs_session *session, struct cfs_strings *out)
{
    const struct cfs_strings *named = session->options->tools;
    for (size_t i = 0; i < session->profiles->count; i++) {
        const struct cfs_profile *profile = &session->profiles->items[i];
        if (!profile->purl_type || !profile->recipe || !cfs_strings_has(named, profile->name))
            continue;
        /* A script may need its tool to be loaded. A missing one is a note, later. */
        int can = cfs_missing_tool(&session->search_path, profile)
                      ? 1
                      : cfs_step_exists(session, profile, "fetch");
        CFS_TRY(can);
        if (can)
            cfs_strings_add(out, profile->name);
    }
    for (size_t i = 0; i < named->count; i++)
        if (!cfs_strings_has(out, named->items[i]))
            return cfs_fail(-EINVAL, "no profile called %s can fetch by name", named->items[i]);
    return 0;
}

/* Lists, for each type, the tools whose folder the base has; or else the one that is named for the
 * type; or else all on PATH. No agent has a say in it. */
static int choose_tools(struct cfs_session *session, const struct cfs_strings *purls,
                        struct cfs_strings *out)
{
    const struct cfs_profiles *profiles = session->profiles;
    cfs_auto(cfs_snapshot) view = NULL;
    CFS_TRY(cfs_snapshot_open(session->store, session->view.text, &view));
    cfs_autostrings struct cfs_strings types = {0};
    for (int pass = 0; pass < 3; pass++) {
        cfs_autostrings struct cfs_strings served = {0};
        for (size_t i = 0; i < types.count; i++)
            cfs_strings_add(&served, types.items[i]);
        for (size_t i = 0; i < profiles->count; i++) {
            const struct cfs_profile *profile = &profiles->items[i];
            if (!profile->purl_type || !profile->recipe || !has_type(purls, profile->purl_type) ||
                cfs_missing_tool(&session->search_path, profile))
                continue;
            struct cfs_view_file folder;
            bool is_main = strcmp(profile->name, profile->purl_type) == 0;
            bool is_chosen =
                pass == 0 ? cfs_snapshot_resolve(view, profile->folder, &folder) == 0 ||
                                (is_main && session->options->dependencies)
                          : !cfs_strings_has(&served, profile->purl_type) && (is_main || pass == 2);
            int can = is_chosen ? cfs_step_exists(session, profile, "fetch") : 0;
            CFS_TRY(can);
            if (can) {
                cfs_strings_add(out, profile->name);
                cfs_strings_add(&types, profile->purl_type);
            }
        }
    }
    return 0;
}

/* A tool can fail after the archive has come. That is all that was asked, without dependencies. */
static int fetch_with(struct cfs_session *session, const struct cfs_profile *profile,
                      const struct cfs_strings *purls, json_t *have, json_t *sources)
{
    struct fetch fetch = {session, profile, .have = have,
                          .choice = cfs_choice_new(session, profile)};
    int rc = fetch_all(&fetch, purls);
    json_auto_t *chosen = cfs_choice_purls(&fetch.choice);
    if (fetch.fetched)
        json_array_append_new(sources,
                              json_pack("{s:s, s:O}", "tool", profile->name, "purls", chosen));
    for (size_t i = 0;
         fetch.fetched && !session->options->dependencies && i < json_array_size(chosen); i++)
        json_object_set_new(have, json_string_value(json_array_get(chosen, i)), json_true());
    cfs_autostrings struct cfs_strings reasons = fetch.refused;
    cfs_strings_sort_unique(&reasons);
    if (fetch.failed)
        cfs_choice_explain(&fetch.choice, false, &reasons);
    for (size_t i = 0; i < reasons.count; i++)
        cfs_session_note(session, "%s asked for %s", profile->name, reasons.items[i]);
    free(fetch.folder);
    cfs_strings_clear(&fetch.purls);
    cfs_strings_clear(&fetch.arguments);
    cfs_choice_clear(&fetch.choice);
    return rc;
}

int cfs_warm_packages(struct cfs_session *session, struct cfs_warm_result *out)
{
    const struct cfs_warm_options *options = session->options;
    const struct cfs_profiles *profiles = session->profiles;
    const struct cfs_strings *purls = options->purls;
    if (!purls->count)
        return cfs_base_current(session->store, &out->base);
    cfs_autostrings struct cfs_strings canonical = {0};
    for (size_t i = 0; i < purls->count; i++) {
        struct cfs_purl purl;
        CFS_TRY(cfs_purl_parse(purls->items[i], &purl));
        cfs_autofree char *text = cfs_purl_format(purl.type, purl.name, purl.version);
        cfs_strings_add(&canonical, text ? text : purls->items[i]);
    }
    cfs_search_path(NULL, &session->search_path);
    CFS_TRY(cfs_session_open(session));
    cfs_autostrings struct cfs_strings tools = {0};
    CFS_TRY(options->tools->count ? take_named_tools(session, &tools)
                                  : choose_tools(session, &canonical, &tools));
    json_auto_t *have = json_object();
    json_auto_t *sources = json_array();
    for (size_t i = 0; i < profiles->count; i++)
        if (cfs_strings_has(&tools, profiles->items[i].name))
            CFS_TRY(fetch_with(session, &profiles->items[i], &canonical, have, sources));
    for (size_t i = 0; i < canonical.count; i++)
        if (!json_object_get(have, canonical.items[i]))
            cfs_strings_add(&out->missing, canonical.items[i]);
    if (!json_object_size(have))
        return cfs_fail(-EIO,
                        "no package could be fetched, such as %s: the current base is as it was",
                        canonical.items[0]);
    if (out->missing.count && !options->keep_going)
        return cfs_fail(-EIO,
                        "could not fetch %s%s: the current base is as it was; --keep-going keeps "
                        "what can be fetched",
                        out->missing.items[0], out->missing.count > 1 ? " and others" : "");
    json_t *details = json_pack("{s:I, s:I, s:O}", "packages", (json_int_t)purls->count, "missing",
                                (json_int_t)out->missing.count, "sources", sources);
    return cfs_session_commit(session, details, out);
}
