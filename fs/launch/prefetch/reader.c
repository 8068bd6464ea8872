/* What a folder's lockfiles name, as carrelfs-lockfiles reads them. */
#include "launch/prefetch/internal.h"

#include "carrelfs/common/facts.h"
#include "carrelfs/lockfiles/lockfiles.h"

#include <gnu/libc-version.h>
#include <limits.h>
#include <linux/openat2.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <sys/utsname.h>

#define NAMED_MAX 20

void prefetch_note(const struct cfs_prefetch_options *options, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    cfs_autofree char *line = NULL;
    if (vasprintf(&line, format, arguments) < 0)
        abort();
    va_end(arguments);
    options->note(line);
}

int prefetch_go_zip_digest(int fd, struct cfs_digest *out)
{
    json_auto_t *answer = NULL;
    CFS_TRY(cfs_lockfiles_ask((const char *[]){"go-zip", NULL}, &fd, 1, &answer));
    const char *digest = json_string_value(json_object_get(answer, "digest"));
    return cfs_digest_parse(digest ? digest : "", out);
}

/* ---- The platform ---- */

struct platform {
    struct utsname system;
    char libc[32], python[16];
};

/* A container's root is its image's, so no symlink may lead out of it. */
static int find_in_root(int root_fd, const char *path)
{
    struct open_how how = {.flags = O_PATH | O_CLOEXEC, .resolve = RESOLVE_IN_ROOT};
    return (int)syscall(SYS_openat2, root_fd, path, &how, sizeof how);
}

static bool take_python(const char *text, struct platform *out)
{
    const char *version = strstr(text, "3.");
    size_t digits = version ? strspn(version + 2, "0123456789") : 0;
    if (digits == 0 || digits > 3)
        return false;
    (void)snprintf(out->python, sizeof out->python, "%.*s", (int)digits + 2, version);
    return true;
}

/* uv takes the version in .python-version, and otherwise that of python3. */
static void find_python(const struct cfs_prefetch_options *options, struct platform *out)
{
    static const char *const PLACES[] = {"usr/local/bin/python3", "usr/bin/python3"};
    char text[PATH_MAX] = "";
    cfs_autoclose int pinned =
        cfs_lockfiles_open(options->dir_fd, ".python-version", sizeof text - 1);
    if (pinned >= 0 && cfs_read_all(pinned, text, sizeof text - 1) > 0 && take_python(text, out))
        return;
    for (size_t i = 0; i < CFS_COUNT(PLACES); i++) {
        cfs_autoclose int program = find_in_root(options->root_fd, PLACES[i]);
        cfs_autofree char *link = cfs_format("/proc/self/fd/%d", program);
        memset(text, 0, sizeof text);
        if (program >= 0 && readlink(link, text, sizeof text - 1) > 0 &&
            take_python(basename(text), out))
            return;
    }
}

static void find_platform(const struct cfs_prefetch_options *options, struct platform *out)
{
    (void)uname(&out->system);
    /* Debian can have musl beside glibc, but only glibc brings ldconfig's settings. */
    cfs_autofree char *loader = cfs_format("lib/ld-musl-%s.so.1", out->system.machine);
    cfs_autoclose int musl = find_in_root(options->root_fd, loader);
    cfs_autoclose int glibc = find_in_root(options->root_fd, "etc/ld.so.conf");
    if (musl >= 0 && glibc < 0)
        (void)snprintf(out->libc, sizeof out->libc, "musl");
    else
        (void)snprintf(out->libc, sizeof out->libc, "glibc%s", gnu_get_libc_version());
    find_python(options, out);
}

/* ---- Lockfiles ---- */

static void note_elsewhere(const struct cfs_prefetch_options *options, const char *name,
                           const json_t *sources)
{
    size_t count = json_array_size(sources);
    for (size_t i = 0; i < CFS_MIN(count, NAMED_MAX); i++) {
        const char *source = json_string_value(json_array_get(sources, i));
        prefetch_note(options, "%s: cannot prefetch %.200s", name, source ? source : "");
    }
    if (count > NAMED_MAX)
        prefetch_note(options, "%s: cannot prefetch %zu more", name, count - NAMED_MAX);
}

/* An agent with no network would otherwise learn of these only from its tool's failure. */
static void note_unread(const struct cfs_prefetch_options *options)
{
    for (const struct cfs_ecosystem *each = CFS_ECOSYSTEMS; options->offline && each->kind; each++)
        for (const char *const *name = each->not_prefetched; name && *name; name++)
            if (faccessat(options->dir_fd, *name, F_OK, AT_SYMLINK_NOFOLLOW) == 0)
                prefetch_note(options, "%s is not prefetched: its packages must be in the base",
                              *name);
}

static int read_lockfile(const struct cfs_prefetch_options *options,
                         const struct platform *platform, const char *name, json_t *entries)
{
    cfs_autoclose int fd = cfs_lockfiles_open(options->dir_fd, name, CFS_LOCKFILE_SIZE_MAX);
    CFS_TRY(fd);
    const char *tool_file = cfs_has_prefix(name, "pnpm") ? "pnpm-workspace.yaml" : ".yarnrc.yml";
    cfs_autoclose int project =
        cfs_lockfiles_open(options->dir_fd, "package.json", CFS_PROJECT_FILE_MAX);
    cfs_autoclose int settings =
        cfs_lockfiles_open(options->dir_fd, tool_file, CFS_PROJECT_FILE_MAX);
    json_auto_t *answer = NULL;
    CFS_TRY(cfs_lockfiles_ask((const char *[]){"list", name, platform->system.machine,
                                               platform->libc, platform->python, NULL},
                              (const int[]){fd, project, settings}, 3, &answer));
    json_t *found = json_object_get(answer, "entries");
    /* A package gives two entries at most. */
    if (json_array_size(found) > (size_t)2 * CFS_LOCKFILE_PACKAGES_MAX)
        return cfs_fail(-EFBIG, "it names too much");
    for (size_t i = 0; i < json_array_size(found); i++)
        (void)json_object_set_new(json_array_get(found, i), "lockfile", json_string(name));
    (void)json_array_extend(entries, found);
    note_elsewhere(options, name, json_object_get(answer, "elsewhere"));
    return 0;
}

json_t *prefetch_read_lockfiles(const struct cfs_prefetch_options *options)
{
#define NAME(name, function) name,
    static const char *const NAMES[] = {CFS_LOCKFILES(NAME)};
    struct platform platform = {0};
    find_platform(options, &platform);
    json_t *entries = json_array();
    size_t found = 0;
    for (size_t i = 0; i < CFS_COUNT(NAMES); i++) {
        if (faccessat(options->dir_fd, NAMES[i], F_OK, AT_SYMLINK_NOFOLLOW) < 0)
            continue;
        found++;
        if (read_lockfile(options, &platform, NAMES[i], entries) < 0)
            prefetch_note(options, "%s is not prefetched: %s", NAMES[i], cfs_error());
    }
    note_unread(options);
    if (faccessat(options->dir_fd, "bun.lockb", F_OK, AT_SYMLINK_NOFOLLOW) == 0)
        prefetch_note(options, "bun.lockb is not prefetched: 'bun install --save-text-lockfile' "
                               "makes a bun.lock, which is");
    else if (!found)
        prefetch_note(options, "nothing is prefetched: the working directory has no lockfile");
    return entries;
}
