/* What makes a project's tools miss a warm cache without saying so. An agent may have written
 * the project, so only the confined reader sees into its files. */
#include "carrelfs/doctor/doctor.h"
#include "carrelfs/ecosystem/profile.h"
#include "carrelfs/lockfiles/lockfiles.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>

static bool is_file(int project, const char *name)
{
    cfs_autoclose int fd = cfs_lockfiles_open(project, name, UINT64_MAX);
    return fd >= 0;
}

static bool applies(int project, const struct cfs_hint *hint)
{
    for (size_t i = 0; i < hint->without.count; i++)
        if (is_file(project, hint->without.items[i]))
            return false;
    cfs_autoclose int fd = cfs_lockfiles_open(project, hint->file, UINT64_MAX);
    return fd >= 0 && (!hint->has || cfs_lockfiles_search(fd, cfs_pattern_text(hint->has)) > 0) &&
           (!hint->lacks || cfs_lockfiles_search(fd, cfs_pattern_text(hint->lacks)) == 0);
}

static void give_hints(int project, const struct cfs_profile *profile,
                       struct cfs_findings *findings)
{
    for (size_t i = 0; i < profile->hints.count; i++) {
        const struct cfs_hint *hint = &profile->hints.items[i];
        if (applies(project, hint))
            cfs_findings_add(findings, profile->name,
                             hint->warning ? CFS_HEALTH_WARNING : CFS_HEALTH_NOTE, "%s: %s",
                             hint->file, hint->message);
    }
}

static void check_npm_lockfile(int project, const char *name, struct cfs_findings *findings)
{
    cfs_autoclose int fd = cfs_lockfiles_open(project, name, CFS_LOCKFILE_SIZE_MAX);
    if (fd == -ENOENT)
        return;
    struct utsname system;
    (void)uname(&system);
    const char *const task[] = {"list", name, system.machine, "glibc", "", NULL};
    json_auto_t *answer = NULL;
    if (fd < 0 || cfs_lockfiles_ask(task, &fd, 1, &answer) < 0) {
        cfs_findings_add(findings, "npm", CFS_HEALTH_WARNING, "%s: %s", name, cfs_error());
        return;
    }
    long long total = json_integer_value(json_object_get(answer, "installed"));
    long long unresolved = json_integer_value(json_object_get(answer, "unresolved"));
    if (unresolved > 0)
        cfs_findings_add(
            findings, "npm", CFS_HEALTH_WARNING,
            "%s: %lld of %lld packages have no \"resolved\", so npm asks the registry "
            "where each is. Write the lockfile without omit-lockfile-registry-resolved",
            name, unresolved, total);
    else
        cfs_findings_add(findings, "npm", CFS_HEALTH_OK, "%s: every package has \"resolved\"",
                         name);
}

static void check_pip_index(struct cfs_findings *findings)
{
    const char *index = getenv("PIP_INDEX_URL");
    if (index && cfs_has_prefix(index, "http://") && !getenv("PIP_TRUSTED_HOST"))
        cfs_findings_add(findings, "pip", CFS_HEALTH_WARNING,
                         "PIP_INDEX_URL is plain HTTP, from which pip caches nothing: use HTTPS, "
                         "or set PIP_TRUSTED_HOST");
}

int cfs_doctor_project(const struct cfs_config *config, const char *project,
                       struct cfs_findings *findings)
{
    cfs_autoclose int folder = open(project, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0)
        return cfs_fail_errno("cannot open the project's folder %s", project);
    cfs_auto(cfs_profiles) profiles = NULL;
    if (cfs_profiles_load(config, &profiles) < 0)
        return 0; /* the checks of the host say why */
    size_t before = findings->count;
    check_npm_lockfile(folder, "package-lock.json", findings);
    check_npm_lockfile(folder, "npm-shrinkwrap.json", findings);
    for (size_t i = 0; i < profiles->count; i++)
        give_hints(folder, &profiles->items[i], findings);
    if (is_file(folder, "requirements.txt"))
        check_pip_index(findings);
    if (findings->count == before)
        cfs_findings_add(findings, "project", CFS_HEALTH_OK, "no known cause of a miss in %s",
                         project);
    return 0;
}
