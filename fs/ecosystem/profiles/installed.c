/* Toolchains that a manager such as rustup keeps in the operator's home. */
#include "ecosystem/profiles/rules.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

/* bubblewrap runs as the sandbox's user, and fails on a path that this user cannot reach. */
static bool can_enter(const char *path, uid_t uid, gid_t gid)
{
    for (const char *end = path; *end;) {
        end = strchrnul(end + 1, '/');
        cfs_autofree char *folder = cfs_memdup(path, (size_t)(end - path));
        struct stat status;
        if (stat(folder, &status) < 0 || !S_ISDIR(status.st_mode))
            return false;
        mode_t needed = status.st_uid == uid ? S_IXUSR : status.st_gid == gid ? S_IXGRP : S_IXOTH;
        if (!(status.st_mode & needed))
            return false;
    }
    return true;
}

/* An entry is "PATH", or "VARIABLE=PATH". The result is the path, or NULL if it cannot be shown. */
static char *find(const char *entry, uid_t uid, gid_t gid)
{
    const char *equals = strchr(entry, '=');
    cfs_autofree char *expanded = cfs_expand_variables(equals ? equals + 1 : entry, NULL);
    cfs_autofree char *path = cfs_home_path(expanded);
    cfs_autofree char *real = path[0] == '/' ? realpath(path, NULL) : NULL;
    return real && can_enter(path, uid, gid) && can_enter(real, uid, gid) ? cfs_steal(path) : NULL;
}

static void add_profile(const struct cfs_strings *entries, uid_t uid, gid_t gid,
                        struct cfs_strings *variables, struct cfs_strings *read_only)
{
    for (size_t i = 0; i < entries->count; i++) {
        cfs_autofree char *path = find(entries->items[i], uid, gid);
        /* A manager's programs are no use without its toolchains, which come first. */
        if (!path)
            return;
        const char *equals = strchr(entries->items[i], '=');
        if (equals)
            cfs_strings_addf(variables, "%.*s=%s", (int)(equals - entries->items[i]),
                             entries->items[i], path);
        if (!cfs_strings_has(read_only, path))
            cfs_strings_add(read_only, path);
    }
}

void cfs_profiles_show_installed(const struct cfs_profiles *profiles, uid_t uid, gid_t gid,
                                 struct cfs_strings *variables, struct cfs_strings *read_only)
{
    for (size_t i = 0; i < profiles->count; i++)
        add_profile(&profiles->items[i].installed, uid, gid, variables, read_only);
}
