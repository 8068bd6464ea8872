/* Recognises a project, and copies out of it only what its tool needs. An agent may have written
 * it, and may still be writing: no symlink is followed, and the bytes checked are those copied. */
#include "operator/warm/internal.h"

#include <fcntl.h>
#include <iconv.h>
#include <libgen.h>
#include <linux/openat2.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#define PROJECT_FILE_MAX (128 * CFS_MIB)
#define PROJECT_BYTES_MAX (512 * CFS_MIB)
#define PROJECT_DEPTH_MAX 12
#define BOM "\xef\xbb\xbf"

/* PowerShell writes `pip freeze >requirements.txt` as UTF-16, and pip reads that. */
static int from_utf16(char **text, ssize_t *size)
{
    iconv_t converter = iconv_open("UTF-8", "UTF-16");
    if ((intptr_t)converter == -1)
        return cfs_fail(-EPERM, "it is UTF-16: save it as UTF-8");
    size_t left = (size_t)*size, room = 2 * left;
    char *from = *text, *converted = cfs_alloc(room + 1), *to = converted;
    iconv(converter, &from, &left, &to, &room);
    iconv_close(converter);
    free(*text);
    *text = converted;
    *size = to - converted;
    return left ? cfs_fail(-EPERM, "it starts as UTF-16, and is not") : 0;
}

/* Gives the text as UTF-8, without a BOM. Every fault of the file's own is -EPERM. */
static int read_text(int dirfd, const char *name, struct cfs_buf *out)
{
    cfs_autoclose int fd = openat(dirfd, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    struct stat info;
    if (fd < 0 || fstat(fd, &info) < 0)
        return cfs_fail(-EPERM, "%s",
                        errno == ELOOP ? "it is a symlink: name the file itself" : strerror(errno));
    if (!S_ISREG(info.st_mode) || (uint64_t)info.st_size > PROJECT_FILE_MAX)
        return cfs_fail(-EPERM, "it is not a regular file of at most %s",
                        cfs_size_text(PROJECT_FILE_MAX).text);
    cfs_autofree char *text = cfs_alloc((size_t)info.st_size + 1);
    ssize_t size = cfs_read_all(fd, text, (size_t)info.st_size);
    if (size < 0)
        return cfs_fail(-EPERM, "%s", strerror((int)-size));
    if (cfs_has_prefix(text, "\xff\xfe") || cfs_has_prefix(text, "\xfe\xff"))
        CFS_TRY(from_utf16(&text, &size));
    if (strlen(text) != (size_t)size)
        return cfs_fail(-EPERM, "it is not text");
    cfs_buf_printf(out, "%s", text + (cfs_has_prefix(text, BOM) ? strlen(BOM) : 0));
    return 0;
}

static bool is_listed(const struct cfs_projects *projects, const struct cfs_project *project)
{
    /* A script that does not ask which lockfile it has does the whole folder. */
    bool each_file = strstr(project->profile->recipe->run, "LOCKFILE") != NULL;
    for (size_t i = 0; i < projects->count; i++) {
        const struct cfs_project *other = &projects->items[i];
        if (other->profile == project->profile && strcmp(other->dir, project->dir) == 0 &&
            (!each_file || strcmp(other->lockfile, project->lockfile) == 0))
            return true;
    }
    return false;
}

/* Its folder's name may be what tells, as in requirements/dev.txt. */
static bool has_lockfile_name(const struct cfs_recipe *recipe, const char *dir, const char *name)
{
    cfs_autofree char *real = realpath(dir, NULL);
    cfs_autofree char *longer = cfs_format("%s/%s", basename(real), name);
    return cfs_patterns_match(&recipe->lockfiles, name) ||
           cfs_patterns_match(&recipe->lockfiles, longer);
}

/* Gives whether a profile knows the file. */
static int recognise(const struct cfs_profiles *profiles, char *dir, char *name,
                     struct cfs_projects *projects)
{
    cfs_autofree char *path = cfs_format("%s/%s", dir, name);
    for (size_t i = 0; i < profiles->count; i++) {
        struct cfs_project project = {&profiles->items[i], dir, name};
        const struct cfs_recipe *recipe = project.profile->recipe;
        if (!recipe || !has_lockfile_name(recipe, dir, name))
            continue;
        cfs_autobuf struct cfs_buf text = {0};
        if (read_text(AT_FDCWD, path, &text) < 0)
            return cfs_context(-EPERM, "%s", path);
        if (recipe->containing &&
            !cfs_pattern_matches(recipe->containing, text.size ? (char *)text.data : ""))
            continue;
        if (!is_listed(projects, &project)) {
            projects->items = cfs_resize(projects->items, projects->count + 1, sizeof project);
            projects->items[projects->count++] =
                (struct cfs_project){project.profile, cfs_strdup(dir), cfs_strdup(name)};
        }
        return 1;
    }
    return 0;
}

int cfs_projects_find(const struct cfs_profiles *profiles, const char *path,
                      struct cfs_projects *projects)
{
    struct stat info;
    if (stat(path, &info) < 0)
        return cfs_fail_errno("cannot read %s", path);
    cfs_autofree char *dir = cfs_strdup(path);
    cfs_autofree char *name = cfs_strdup(path);
    int known = 0;
    if (S_ISDIR(info.st_mode)) {
        cfs_autostrings struct cfs_strings names = {0};
        CFS_TRY(cfs_list_dir(AT_FDCWD, path, &names));
        for (size_t i = 0; i < names.count; i++) {
            int found = recognise(profiles, dir, names.items[i], projects);
            CFS_TRY(found);
            known += found;
        }
    } else {
        known = recognise(profiles, dirname(dir), basename(name), projects);
        CFS_TRY(known);
    }
    if (!known)
        return cfs_fail(-ENOENT,
                        "%s %s that a profile knows, such as package-lock.json or Cargo.lock; for "
                        "anything else use `carrelfs warm -- COMMAND`",
                        path, S_ISDIR(info.st_mode) ? "has no lockfile" : "is not a lockfile");
    return 0;
}

struct staging {
    struct cfs_project *project;
    struct cfs_sources *sources;
    int root;
    uint64_t bytes;
    unsigned included, depth; /* of includes */
};

/* A manifest can also hold scripts and settings, so only the keys that the profile lists stay. */
static int parse_json(const struct cfs_strings *keys, struct cfs_buf *text, json_t **out)
{
    json_error_t error;
    *out = json_loadb(text->size ? (char *)text->data : "", text->size, 0, &error);
    if (!*out)
        return cfs_fail(-EPERM, "line %d: %s", error.line, error.text);
    const char *key;
    json_t *value;
    void *next;
    json_object_foreach_safe(*out, next, key, value)
    {
        if (keys && keys->count && !cfs_strings_has(keys, key))
            json_object_del(*out, key);
    }
    cfs_autofree char *plain = json_dumps(*out, JSON_COMPACT);
    cfs_buf_clear(text);
    cfs_buf_printf(text, "%s\n", plain);
    return 0;
}

static void remove_skipped(const struct staging *staging, const char *path, struct cfs_buf *text)
{
    struct cfs_pattern *pattern = staging->project->profile->recipe->skip;
    cfs_autofree char *before = (char *)text->data;
    cfs_autofree char *shown_path = cfs_escape(path);
    size_t size = text->size, at = 0;
    *text = (struct cfs_buf){0};
    while (cfs_pattern_find(pattern, before, size, at) > 0 && cfs_pattern_end(pattern) > at) {
        cfs_buf_printf(text, "%.*s", (int)(cfs_pattern_start(pattern) - at), before + at);
        at = cfs_pattern_end(pattern);
        cfs_autofree char *skipped = cfs_pattern_group(pattern, NULL);
        cfs_autofree char *shown = cfs_escape(skipped);
        cfs_session_note(staging->sources->session,
                         "skipping \"%s\" in %s/%s: it is not from a registry", shown,
                         staging->project->dir, shown_path);
    }
    cfs_buf_printf(text, "%s", before + at);
}

static int copy_file(struct staging *staging, int dirfd, const char *name, const char *path,
                     const char *copy_path);

/* The copy's name is not the project's to choose, or it could be setup.py. */
static int copy_included(struct staging *staging, const char *path, const char *copy_path)
{
    if (staging->depth == PROJECT_DEPTH_MAX)
        return cfs_fail(-EPERM, "it includes itself, or is more than %d includes deep",
                        PROJECT_DEPTH_MAX);
    cfs_autofree char *parent = cfs_strdup(path);
    cfs_autofree char *name = cfs_strdup(path);
    struct open_how how = {.flags = O_RDONLY | O_DIRECTORY | O_CLOEXEC,
                           .resolve = RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS};
    cfs_autoclose int folder =
        (int)syscall(SYS_openat2, staging->root, dirname(parent), &how, sizeof how);
    if (folder < 0)
        return cfs_fail(-EPERM, "%s",
                        errno == EXDEV   ? "it is outside the lockfile's folder"
                        : errno == ELOOP ? "it is behind a symlink"
                                         : strerror(errno));
    staging->depth++;
    int rc = copy_file(staging, folder, basename(name), path, copy_path);
    staging->depth--;
    return rc;
}

/* Copies each file that `text`, from `path`, includes, and names the copy in its place. */
static int copy_includes(struct staging *staging, const char *path, struct cfs_buf *text)
{
    struct cfs_pattern *pattern = staging->project->profile->recipe->includes;
    const char *slash = strrchr(path, '/');
    cfs_autofree char *before = (char *)text->data;
    size_t size = text->size, at = 0;
    *text = (struct cfs_buf){0};
    while (at < size && cfs_pattern_find(pattern, before, size, at) > 0) {
        cfs_autofree char *named = cfs_pattern_group(pattern, "path");
        if (!named || !*named)
            break;
        cfs_autofree char *copy_path = cfs_format(".included-%u", ++staging->included);
        cfs_buf_printf(text, "%.*s%s", (int)(cfs_pattern_start(pattern) - at), before + at,
                       copy_path);
        at = cfs_pattern_end(pattern);
        cfs_autofree char *included =
            cfs_format("%.*s%s", slash && *named != '/' ? (int)(slash + 1 - path) : 0, path, named);
        cfs_autofree char *shown = cfs_escape(named);
        int rc = copy_included(staging, included, copy_path);
        if (rc < 0)
            return cfs_context(rc, "\"%s\"", shown);
    }
    cfs_buf_printf(text, "%s", before + at);
    return 0;
}

static int copy_file(struct staging *staging, int dirfd, const char *name, const char *path,
                     const char *copy_path)
{
    const struct cfs_project *project = staging->project;
    cfs_autobuf struct cfs_buf text = {0};
    json_auto_t *json = NULL;
    CFS_TRY(read_text(dirfd, name, &text));
    bool is_lockfile = strcmp(path, project->lockfile) == 0;
    if (text.size && project->profile->recipe->skip)
        remove_skipped(staging, path, &text);
    if (text.size && project->profile->recipe->includes)
        CFS_TRY(copy_includes(staging, path, &text));
    if (cfs_has_suffix(copy_path, ".json"))
        CFS_TRY(parse_json(is_lockfile ? NULL : &project->profile->recipe->manifest_keys, &text,
                           &json));
    CFS_TRY(cfs_sources_check(staging->sources, path, &text, json));
    staging->bytes += text.size + CFS_BLOCK;
    if (staging->bytes > PROJECT_BYTES_MAX)
        return cfs_fail(-EFBIG, "the project has more than %s of manifests",
                        cfs_size_text(PROJECT_BYTES_MAX).text);

    cfs_autofree char *to = cfs_format("%s/%s", project->copy, copy_path);
    cfs_autofree char *parent = cfs_strdup(to);
    CFS_TRY(cfs_make_path(dirname(parent), 0700));
    cfs_autoclose int fd = open(to, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0 || cfs_write_all(fd, text.data, text.size) < 0)
        return cfs_fail_errno("cannot write %s", to);
    return 0;
}

/* A manifest in a subfolder may be an example or a fixture, and another lockfile may be for
 * another purpose. If one of those is unfit it is only left behind: the tool says if it is needed.
 */
static int copy_manifest(struct staging *staging, int dirfd, const char *name, const char *path)
{
    const struct cfs_project *project = staging->project;
    int rc = copy_file(staging, dirfd, name, path, path);
    if (rc == 0)
        return 0;
    cfs_autofree char *shown = cfs_escape(path);
    if (rc != -EPERM ||
        (!strchr(path, '/') && !cfs_patterns_match(&project->profile->recipe->lockfiles, path)))
        return cfs_context(rc, "%s/%s", project->dir, shown);
    cfs_session_note(staging->sources->session, "ignoring %s/%s: %s", project->dir, shown,
                     cfs_error());
    return 0;
}

static int copy_manifests(struct staging *staging, int dirfd, const char *prefix, int depth)
{
    const struct cfs_project *project = staging->project;
    cfs_autostrings struct cfs_strings names = {0};
    CFS_TRY(cfs_list_dir(dirfd, ".", &names));
    for (size_t i = 0; i < names.count; i++) {
        const char *name = names.items[i];
        cfs_autofree char *path = cfs_format("%s%s", prefix, name);
        if (strcmp(name, ".git") == 0 || strcmp(name, "node_modules") == 0 ||
            strcmp(path, project->lockfile) == 0)
            continue;
        cfs_autoclose int folder =
            openat(dirfd, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
        if (folder >= 0 && depth < PROJECT_DEPTH_MAX) {
            cfs_autofree char *inner = cfs_format("%s/", path);
            CFS_TRY(copy_manifests(staging, folder, inner, depth + 1));
        } else if (folder < 0 && name[0] != '.' &&
                   cfs_patterns_match(&project->profile->recipe->manifests, path)) {
            CFS_TRY(copy_manifest(staging, dirfd, name, path));
        }
    }
    return 0;
}

int cfs_project_stage(struct cfs_project *project, struct cfs_sources *sources)
{
    CFS_TRY(cfs_session_folder(sources->session, &project->copy));
    cfs_autoclose int dirfd = open(project->dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (dirfd < 0)
        return cfs_fail_errno("cannot open %s", project->dir);
    struct staging staging = {project, sources, dirfd};
    int rc = copy_file(&staging, dirfd, project->lockfile, project->lockfile, project->lockfile);
    if (rc < 0)
        return cfs_context(rc, "%s/%s", project->dir, project->lockfile);
    return project->profile->recipe->manifests.count ? copy_manifests(&staging, dirfd, "", 0) : 0;
}

void cfs_projects_clear(struct cfs_projects *projects)
{
    for (size_t i = 0; i < projects->count; i++) {
        free(projects->items[i].dir);
        free(projects->items[i].lockfile);
        free(projects->items[i].copy);
    }
    free(projects->items);
}
