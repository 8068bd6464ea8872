/* Git sources. Git's protocol is not made of plain GETs, so no registry copy can hold one. A
 * repository that the operator admits is cloned by the git profile, with no project near, into a
 * mirror in the base. */
#include "launch/warm/rehearsal.h"

#include <stdlib.h>
#include <string.h>

#define WANTED_MAX 64

/* The group `place` is the host and the path, however the URL names the protocol and the user. */
static const char REPOSITORY[] =
    "(?:git\\+)?(?:(?<scheme>https?|ssh|git)://)?(?:[\\w.:-]+@)?"
    "(?<place>\\w[\\w.-]*(?::\\d+)?(?:[:/]\\w[\\w.~-]*?)*)(?<end>\\.git)?/?(?:#.*)?";

static char *place_of(struct cfs_pattern *pattern, const char *url)
{
    if (!cfs_pattern_matches(pattern, url))
        return NULL;
    char *place = cfs_pattern_group(pattern, "place"), *colon = strchr(place, ':');
    if (colon && !strstr(url, "://"))
        *colon = '/';
    return place;
}

/* The URL to clone from has the operator's scheme and not the project's. NULL if none admits it. */
static char *admitted_url(const struct cfs_strings *allowed, struct cfs_pattern *pattern,
                          const char *place, const char *end)
{
    for (size_t i = 0; i < allowed->count; i++) {
        cfs_autofree char *prefix = place_of(pattern, allowed->items[i]);
        if (!prefix || !cfs_path_within(place, prefix))
            continue;
        cfs_autofree char *scheme = cfs_pattern_group(pattern, "scheme");
        return cfs_format("%s://%s%s", scheme && strcmp(scheme, "http") == 0 ? "http" : "https",
                          place, end ? end : "");
    }
    return NULL;
}

static int clone_mirror(struct cfs_session *session, char *url, char *place)
{
    const struct cfs_profile *git = cfs_profiles_at(session->profiles, "git");
    if (!git || !git->recipe || !git->recipe->script)
        return cfs_fail(-ENOENT, "%s needs the profile for git, which has been replaced", url);
    cfs_session_note(session, "mirroring %s", url);
    const struct cfs_warm_options *options = session->options;
    cfs_autofree char *kib = cfs_format("%ju", (uintmax_t)(options->size_limit / CFS_KIB));
    int status = cfs_session_script(session, git,
                                    (char *const[]){(char[]){"mirror"}, url, place, kib, NULL});
    if (status == -ETIMEDOUT)
        return cfs_fail(status,
                        "cloning %.200s took more than %u s, and was stopped: raise --time-limit",
                        url, options->time_limit);
    return status;
}

int cfs_git_mirror(struct cfs_session *session, const struct cfs_buf *wanted,
                   struct cfs_strings *mirrored, struct cfs_strings *missing)
{
    cfs_auto(cfs_pattern) pattern = NULL;
    CFS_TRY(cfs_pattern_new(REPOSITORY, CFS_PATTERN_WHOLE, &pattern));
    cfs_autofree char *text = cfs_strdup(wanted->size ? (char *)wanted->data : "");
    cfs_autostrings struct cfs_strings seen = {0};
    int added = 0;
    for (char *rest = text, *line; seen.count < WANTED_MAX && (line = strsep(&rest, "\n"));) {
        cfs_autofree char *place = place_of(pattern, line);
        if (!place || cfs_strings_has(&seen, place) || cfs_strings_has(mirrored, place))
            continue;
        cfs_strings_add(&seen, place);
        cfs_autofree char *end = cfs_pattern_group(pattern, "end");
        cfs_autofree char *url =
            admitted_url(session->options->allowed_sources, pattern, place, end);
        int status = url ? clone_mirror(session, url, place) : 1;
        CFS_TRY(status);
        if (status == 0)
            cfs_strings_add(mirrored, place);
        else if (url)
            cfs_strings_addf(missing, "%.200s: git could not clone it, or it is past --size-limit",
                             url);
        else
            cfs_strings_addf(missing, "%s://%.200s (git): " CFS_OUTSIDE,
                             cfs_has_prefix(line, "http:") ? "http" : "https", place);
        added += status == 0;
    }
    return added;
}
