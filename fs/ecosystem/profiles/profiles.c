/* The set of profiles: loading it, and what it says of variables and paths. */
#include "carrelfs/common/facts.h"
#include "carrelfs/common/routes.h"
#include "ecosystem/profiles/rules.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>

static const char SUFFIX[] = ".json";

static struct cfs_profile *slot_for(struct cfs_profiles *profiles, const char *name)
{
    for (size_t i = 0; i < profiles->count; i++) {
        if (strcmp(profiles->items[i].name, name) == 0) {
            cfs_profile_clear(&profiles->items[i]);
            return &profiles->items[i];
        }
    }
    profiles->items = cfs_resize(profiles->items, profiles->count + 1, sizeof *profiles->items);
    profiles->items[profiles->count] = (struct cfs_profile){0};
    return &profiles->items[profiles->count++];
}

static bool is_about_kind(const char *name)
{
    return strcmp(name, "routes.json") == 0 || strcmp(name, "metadata.json") == 0 ||
           strcmp(name, "facts.json") == 0;
}

static int load_folder(struct cfs_profiles *profiles, const char *folder)
{
    cfs_autostrings struct cfs_strings names = {0};
    int rc = cfs_list_dir(AT_FDCWD, folder, &names);
    if (rc < 0)
        return cfs_context(rc, "cannot load profiles");
    for (size_t i = 0; i < names.count; i++) {
        char *name = names.items[i];
        if (name[0] == '.' || !cfs_has_suffix(name, SUFFIX) || is_about_kind(name))
            continue;
        cfs_autofree char *file = cfs_format("%s/%s", folder, name);
        name[strlen(name) - strlen(SUFFIX)] = '\0';
        CFS_TRY(cfs_profile_read(file, name, slot_for(profiles, name)));
    }
    return 0;
}

void cfs_ecosystem_folders(struct cfs_strings *out)
{
    cfs_autofree char *shipped = cfs_data_path("ecosystems");
    cfs_autostrings struct cfs_strings names = {0};
    cfs_list_dir(AT_FDCWD, shipped, &names);
    for (size_t i = 0; i < names.count; i++)
        if (!strchr(names.items[i], '.'))
            cfs_strings_addf(out, "%s/%s", shipped, names.items[i]);
}

static int by_name(const void *a, const void *b)
{
    return strcmp(((const struct cfs_profile *)a)->name, ((const struct cfs_profile *)b)->name);
}

int cfs_profiles_load(const struct cfs_config *config, struct cfs_profiles **out)
{
    cfs_auto(cfs_profiles) profiles = cfs_alloc(sizeof *profiles);
    cfs_autostrings struct cfs_strings shipped = {0};
    cfs_ecosystem_folders(&shipped);
    if (!shipped.count)
        return cfs_context(-ENOENT, "cannot load profiles");
    for (size_t i = 0; i < shipped.count; i++)
        CFS_TRY(load_folder(profiles, shipped.items[i]));
    if (config && config->profiles)
        CFS_TRY(load_folder(profiles, config->profiles));
    if (profiles->count)
        qsort(profiles->items, profiles->count, sizeof *profiles->items, by_name);
    for (size_t i = 0; i < profiles->count; i++) {
        const struct cfs_profile *profile = &profiles->items[i];
        const struct cfs_profile *first = cfs_profiles_at(profiles, profile->folder);
        if (first != profile)
            return cfs_fail(-EINVAL, "%s and %s have the same \"folder\": give each its own",
                            first->file, profile->file);
    }
    CFS_TRY(cfs_routes_load(config, &profiles->routes));
    *out = cfs_steal(profiles);
    return 0;
}

void cfs_profiles_free(struct cfs_profiles *profiles)
{
    if (!profiles)
        return;
    for (size_t i = 0; i < profiles->count; i++)
        cfs_profile_clear(&profiles->items[i]);
    cfs_routes_autop(&profiles->routes);
    free(profiles->items);
    free(profiles);
}

const struct cfs_profile *cfs_profiles_at(const struct cfs_profiles *profiles, const char *path)
{
    size_t length = strcspn(path, "/");
    for (size_t i = 0; i < profiles->count; i++) {
        const char *folder = profiles->items[i].folder;
        if (strlen(folder) == length && memcmp(folder, path, length) == 0)
            return &profiles->items[i];
    }
    return NULL;
}

const char *cfs_profile_inside(const struct cfs_profile *profile, const char *path)
{
    path += strlen(profile->folder);
    return path + (*path == '/');
}

const char *cfs_profile_registry_kind(const struct cfs_profile *profile)
{
    return profile->registry_kind ? profile->registry_kind : profile->purl_type;
}

bool cfs_profiles_leave_out(const struct cfs_profiles *profiles, const char *path)
{
    const struct cfs_profile *profile = cfs_profiles_at(profiles, path);
    return profile && cfs_patterns_match(&profile->leave_out, cfs_profile_inside(profile, path));
}

int cfs_profiles_check_path(const struct cfs_profiles *profiles, const char *path)
{
    const struct cfs_profile *profile = cfs_profiles_at(profiles, path);
    cfs_autofree char *shown = cfs_escape(path);
    if (!profile)
        return cfs_fail(-EINVAL, "%s is in no profile's folder", shown);
    if (cfs_profiles_leave_out(profiles, path))
        return cfs_fail(-EINVAL, "the %s profile leaves %s out of a base", profile->name, shown);
    cfs_autofree char *bounded = cfs_format("/%s/", path);
    if (strstr(bounded, "/../") || strstr(bounded, "/./") || strstr(bounded, "//") ||
        !cfs_patterns_match(&profile->paths, cfs_profile_inside(profile, path)))
        return cfs_fail(-EINVAL, "%s does not fit the path rules of the %s profile", shown,
                        profile->name);
    return 0;
}

bool cfs_profiles_only_describes(const struct cfs_profiles *profiles, const char *path)
{
    const struct cfs_profile *profile = cfs_profiles_at(profiles, path);
    return profile && profile->descriptions &&
           cfs_pattern_matches(profile->descriptions, cfs_profile_inside(profile, path));
}

char *cfs_profile_matched_purl(const struct cfs_profile *profile, const struct cfs_pattern *pattern)
{
    cfs_autofree char *space = cfs_pattern_group(pattern, "namespace");
    cfs_autofree char *name = cfs_pattern_group(pattern, "name");
    cfs_autofree char *version = cfs_pattern_group(pattern, "version");
    if (!profile->purl_type || !name || !version)
        return NULL;
    cfs_percent_decode(name);
    cfs_percent_decode(version);
    if (cfs_ecosystem(profile->purl_type)->escaped_capitals) {
        cfs_restore_capitals(name);
        cfs_restore_capitals(version);
    }
    for (char *at = space; at && (at = strchr(at, '/'));)
        *at = '.';
    cfs_autofree char *full = space ? cfs_format("%s/%s", space, name) : cfs_strdup(name);
    return cfs_purl_format(profile->purl_type, full, version);
}

char *cfs_profiles_purl(const struct cfs_profiles *profiles, const char *path)
{
    const struct cfs_profile *profile = cfs_profiles_at(profiles, path);
    if (!profile)
        return NULL;
    const struct cfs_pattern *pattern =
        cfs_patterns_match(&profile->packages, cfs_profile_inside(profile, path));
    return pattern ? cfs_profile_matched_purl(profile, pattern) : NULL;
}
