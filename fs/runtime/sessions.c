/* What a process takes along when it changes its user: its trust in the gateway, and not the caches
 * of the user that it was. */
#include "internal.h"

#include "carrelfs/launch/export.h"

/* An image that lacks the folder would not read the file. The mount point stays in an image that is
 * committed, so it is no program. */
static int add_file(struct creation *creation, const char *at, mode_t mode,
                    const struct cfs_buf *text)
{
    cfs_autoclose int point =
        image_open(creation->root, at, O_WRONLY | O_CREAT | O_EXCL, mode & DEFFILEMODE);
    struct stat root;
    if ((point < 0 && errno != EEXIST) || fstat(creation->root, &root) < 0)
        return 0;
    (void)!fchown(point, root.st_uid, root.st_gid);
    cfs_autofree char *source = cfs_format("%s/%s", creation->covers, strrchr(at, '/') + 1);
    root.st_mode = mode;
    CFS_TRY(files_put(source, text, &root));
    mounts_bind(creation, source, at, "ro", true);
    return 0;
}

/* Node and Python's certifi have bundles of their own, and learn of a further CA only from a
 * variable. These two files carry such variables through `sudo` and into a login shell. */
int sessions_keep_trust(struct creation *creation, const json_t *variables)
{
    static const char *const NAMES[] = {"SSL_CERT_FILE", "REQUESTS_CA_BUNDLE",
                                        "NODE_EXTRA_CA_CERTS"};
    cfs_autobuf struct cfs_buf profile = {0}, sudoers = {0};
    for (size_t i = 0; i < CFS_COUNT(NAMES); i++) {
        const char *name = NAMES[i], *value = cfs_json_text(variables, name);
        if (!value)
            continue;
        cfs_buf_printf(&profile, "export %s=\"${%s-%s}\"\n", name, name, value);
        cfs_buf_printf(&sudoers, "Defaults env_keep += \"%s\"\n", name);
    }
    CFS_TRY(add_file(creation, "/etc/profile.d/carrelfs.sh", 0644, &profile));
    return add_file(creation, "/etc/sudoers.d/carrelfs", 0440, &sudoers);
}

/* Lines of a script that leave each variable as `exec` gives it to another user, unless the task
 * has set it. */
static void add_changes(const json_t *answer, struct cfs_buf *script)
{
    const char *name = NULL;
    const json_t *value = NULL;
    json_object_foreach (json_object_get(answer, "variables"), name, value) {
        const json_t *other = json_object_get(json_object_get(answer, "for_others"), name);
        if (json_equal(value, other) || strpbrk(name, "@:.-"))
            continue;
        cfs_autofree char *ours = cfs_shell_quote(json_string_value(value));
        cfs_autofree char *theirs = other ? cfs_shell_quote(json_string_value(other)) : NULL;
        cfs_autofree char *change =
            other ? cfs_format("%s=%s", name, theirs) : cfs_format("unset %s", name);
        cfs_buf_printf(script, "[ \"${%s-}\" != %s ] || %s\n", name, ours, change);
    }
}

/* The path of a program of the image, in one of `folders`; or NULL. An empty one is a mount point
 * that an earlier container left, and a script over it would call itself. */
static char *find_program(const struct creation *creation, const char *folders, const char *name)
{
    cfs_autofree char *copy = cfs_strdup(folders);
    for (char *rest = copy, *folder; (folder = strsep(&rest, ":"));) {
        cfs_autofree char *path = cfs_format("%s/%s", folder, name);
        cfs_autoclose int fd = image_open(creation->root, path, O_PATH, 0);
        struct stat file;
        if (*folder == '/' && fd >= 0 && fstat(fd, &file) == 0 && S_ISREG(file.st_mode) &&
            (file.st_mode & S_IXUSR) && file.st_size)
            return cfs_steal(path);
    }
    return NULL;
}

/* These programs keep root's variables, which lead to caches that the new user cannot write and
 * that root could not trust otherwise. So each has a script ahead of it on PATH. */
int sessions_leave_view(struct creation *creation, const json_t *answer)
{
    static const char *const PROGRAMS[] = {"su", "runuser", "setpriv", "gosu", "su-exec"};
    const char *path = spec_variable(creation->spec, "PATH");
    if (!path || number_at(answer, "owner") != 0 || !json_object_get(answer, "for_others"))
        return 0;
    /* Unlike dash, bash passes on a variable whose name has a dot. Without -p it would first run
     * the file that BASH_ENV names, as root. */
    cfs_autofree char *bash = find_program(creation, "/bin", "bash");
    cfs_autofree char *shell =
        bash ? cfs_format("%s -p", bash) : find_program(creation, "/bin", "sh");
    const char *folder = strstr(path, "/usr/local/sbin") ? "/usr/local/sbin" : "/usr/local/bin";
    for (size_t i = 0; shell && i < CFS_COUNT(PROGRAMS); i++) {
        cfs_autofree char *real = find_program(creation, path, PROGRAMS[i]);
        cfs_autofree char *at = cfs_format("%s/%s", folder, PROGRAMS[i]);
        if (!real)
            continue;
        mounts_make_path(creation->root, at, false);
        if (!mounts_make_point(creation, at))
            continue;
        cfs_autofree char *program = cfs_shell_quote(real);
        cfs_autobuf struct cfs_buf script = {0};
        cfs_buf_printf(&script, "#!%s\n", shell);
        add_changes(answer, &script);
        cfs_buf_printf(&script, "exec %s \"$@\"\n", program);
        CFS_TRY(add_file(creation, at, 0755, &script));
    }
    return 0;
}
