/* A launch as a folder and variables. */
#include "carrelfs/launch/export.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

/* It marks the folder as a gateway's, all of which may be removed. */
#define MARK ".carrelfs-gateway"

char *cfs_shell_quote(const char *text)
{
    struct cfs_buf quoted = {0};
    cfs_buf_u8(&quoted, '\'');
    for (; *text; text++)
        cfs_buf_printf(&quoted, *text == '\'' ? "'\\''" : "%c", *text);
    cfs_buf_u8(&quoted, '\'');
    return (char *)quoted.data;
}

json_t *cfs_launch_variables_json(const struct cfs_launch *launch)
{
    json_t *object = json_object();
    for (char **setting = launch->variables.items; setting && *setting; setting++) {
        size_t size = strcspn(*setting, "=");
        json_object_setn_new(object, *setting, size, json_string(*setting + size + 1));
    }
    return object;
}

void cfs_launch_format_variables(const struct cfs_launch *launch, enum cfs_variables_format format,
                                 struct cfs_buf *out, struct cfs_strings *skipped)
{
    if (format == CFS_VARIABLES_JSON) {
        json_auto_t *object = cfs_launch_variables_json(launch);
        cfs_autofree char *json = json_dumps(object, JSON_INDENT(2));
        cfs_buf_printf(out, "%s\n", json);
        return;
    }
    for (char **setting = launch->variables.items; setting && *setting; setting++) {
        cfs_autofree char *name = cfs_memdup(*setting, strcspn(*setting, "="));
        cfs_autofree char *value = cfs_shell_quote(strchr(*setting, '=') + 1);
        if (format == CFS_VARIABLES_LIST)
            cfs_buf_printf(out, "%s\n", *setting);
        else if (!strpbrk(name, "@:"))
            cfs_buf_printf(out, "export %s=%s\n", name, value);
        else if (skipped)
            cfs_strings_add(skipped, name);
    }
}

int cfs_export_variables(const struct cfs_launch *launch)
{
    static const char *const NAMES[] = {[CFS_VARIABLES_SHELL] = "env.sh",
                                        [CFS_VARIABLES_LIST] = "env.list",
                                        [CFS_VARIABLES_JSON] = "env.json"};
    for (size_t i = 0; i < CFS_COUNT(NAMES); i++) {
        cfs_autobuf struct cfs_buf text = {0};
        cfs_launch_format_variables(launch, (enum cfs_variables_format)i, &text, NULL);
        CFS_TRY(cfs_launch_write(launch->files_fd, NAMES[i], text.data, text.size));
    }
    return 0;
}

static int empty(int fd)
{
    cfs_autostrings struct cfs_strings names = {0};
    CFS_TRY(cfs_list_dir(fd, ".", &names));
    /* The mark sorts early, and so goes late. */
    for (size_t i = names.count; i-- > 0;)
        CFS_TRY(cfs_remove_tree(fd, names.items[i]));
    return 0;
}

int cfs_export_open(const char *path, bool private, struct cfs_export *out)
{
    bool made = mkdir(path, private ? 0700 : 0755) == 0;
    cfs_autofree char *real = made || errno == EEXIST ? realpath(path, NULL) : NULL;
    if (!real)
        return cfs_fail_errno("cannot make %s", path);
    cfs_autoclose int fd = cfs_open_dir(AT_FDCWD, real);
    CFS_TRY(fd);
    if (flock(fd, LOCK_EX | LOCK_NB) < 0)
        return cfs_fail(-EBUSY, "another gateway has its files in %s", path);
    cfs_autostrings struct cfs_strings names = {0};
    CFS_TRY(cfs_list_dir(fd, ".", &names));
    if (names.count && !cfs_strings_has(&names, MARK))
        return cfs_fail(-ENOTEMPTY, "%s is not empty: give the gateway a folder of its own", path);
    struct stat status;
    if (private && (fstat(fd, &status) < 0 || fchmod(fd, status.st_mode & ALLPERMS & ~S_IRWXO) < 0))
        return cfs_fail_errno("cannot keep other users from the secret in %s", path);
    CFS_TRY(empty(fd));
    *out = (struct cfs_export){cfs_steal(real), cfs_steal_fd(&fd), made};
    return cfs_launch_write(out->fd, MARK, "", 0);
}

void cfs_export_remove(struct cfs_export *export)
{
    if (!export->path)
        return;
    if (empty(export->fd) == 0 && export->made)
        (void)rmdir(export->path);
    close(export->fd);
    free(export->path);
    *export = (struct cfs_export){0};
}
