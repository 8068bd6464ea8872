/* Warming from projects, and from the operator's command. */
#include "launch/warm/rehearsal.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define NOT_FOUND 127
#define ATTEMPTS_MAX 3

void cfs_warm_result_clear(struct cfs_warm_result *result)
{
    cfs_strings_clear(&result->left_out);
    cfs_strings_clear(&result->missing);
}

static int warm_projects(struct cfs_session *session, struct cfs_warm_result *out)
{
    const struct cfs_strings *paths = session->options->projects;
    __attribute__((cleanup(cfs_projects_clear))) struct cfs_projects projects = {0};
    for (size_t i = 0; i < paths->count; i++)
        CFS_TRY(cfs_projects_find(session->profiles, paths->items[i], &projects));
    cfs_search_path(&projects, &session->search_path);
    for (size_t i = 0; i < projects.count; i++) {
        const struct cfs_project *project = &projects.items[i];
        const char *tool = cfs_missing_tool(&session->search_path, project->profile);
        if (tool && !project->optional)
            return cfs_fail(-ENOENT,
                            "%s/%s needs %s, which is not on PATH outside the project: install it",
                            project->dir, project->lockfile, tool);
    }

    CFS_TRY(cfs_session_open(session));
    json_auto_t *lockfiles = json_array();
    json_auto_t *sources = json_array();
    for (size_t i = 0; i < projects.count; i++) {
        const struct cfs_project *project = &projects.items[i];
        cfs_autofree char *path = cfs_format("%s/%s", project->dir, project->lockfile);
        const char *tool = cfs_missing_tool(&session->search_path, project->profile);
        if (tool) {
            cfs_session_note(session, "not fetching %s for %s, since %s is not on PATH", path,
                             project->profile->name, tool);
            continue;
        }
        cfs_autofree char *real = cfs_format("%s/%s", project->real_dir, project->lockfile);
        cfs_session_note(session, "fetching %s with %s (%zu of %zu)", path, project->profile->name,
                         i + 1, projects.count);
        json_t *source = json_pack("{s:o, s:s, s:s}", "lockfile", cfs_json_bytes(real), "sha256",
                                   cfs_hex(&project->digest).text, "tool", project->profile->name);
        json_array_append_new(sources, source);
        json_array_append_new(lockfiles, cfs_json_bytes(path));
        CFS_TRY(cfs_rehearse(session, project, source, &out->missing));
    }
    json_t *details = json_pack("{s:O, s:O}", "lockfiles", lockfiles, "sources", sources);
    return cfs_session_commit(session, details, out);
}

static int warm_command(struct cfs_session *session, struct cfs_warm_result *out)
{
    char *const *command = session->options->command;
    cfs_search_path(NULL, &session->search_path);
    CFS_TRY(cfs_session_open(session));
    int status = cfs_session_command(session, command);
    CFS_TRY(status);
    if (status > 0)
        return cfs_fail(-EIO, "%s failed with exit status %d%s: the current base is as it was",
                        command[0], status, status == NOT_FOUND ? " (not found)" : "");
    /* Its arguments may hold a credential, so the log has only its name. */
    return cfs_session_commit(session, json_pack("{s:o}", "command", cfs_json_bytes(command[0])),
                              out);
}

int cfs_warm(const struct cfs_store *store, const struct cfs_config *config,
             const struct cfs_profiles *profiles, const struct cfs_warm_options *options,
             struct cfs_warm_result *out)
{
    for (unsigned attempt = 1;; attempt++) {
        __attribute__((cleanup(cfs_session_clear))) struct cfs_session session = {
            store, config, profiles, options, .lock = -1};
        if (options->command)
            return warm_command(&session, out);
        int rc = options->purls ? cfs_warm_packages(&session, out) : warm_projects(&session, out);
        if (rc != -ESTALE || attempt == ATTEMPTS_MAX)
            return rc;
        cfs_warm_result_clear(out);
        options->note("another command changed the current base: starting again from that one");
    }
}
