/* Reading /proc/PID/mountinfo. */
#include "launch/sandbox/internal.h"

#include <fcntl.h>
#include <string.h>

#define MOUNT_TABLE_MAX (64 * CFS_MIB)

static void unescape(char *text)
{
    char *out = text;
    for (; *text; text++) {
        if (text[0] == '\\' && strspn(text + 1, "01234567") >= 3) {
            *out++ = (char)((text[1] - '0') << 6 | (text[2] - '0') << 3 | (text[3] - '0'));
            text += 3;
        } else {
            *out++ = *text;
        }
    }
    *out = '\0';
}

int read_mounts(const char *process, struct cfs_buf *table, char **rest)
{
    cfs_autofree char *path = cfs_format("/proc/%s/mountinfo", process);
    CFS_TRY(cfs_read_file(AT_FDCWD, path, MOUNT_TABLE_MAX, table));
    *rest = (char *)table->data;
    return 0;
}

bool next_mount(char **rest, struct mount_line *out)
{
    char *line = strsep(rest, "\n");
    char *tail = line ? strstr(line, " - ") : NULL;
    if (!tail)
        return false;
    tail += strlen(" - ");
    out->type = strsep(&tail, " ");
    strsep(&line, " ");
    strsep(&line, " ");
    out->device = strsep(&line, " ");
    out->root = strsep(&line, " ");
    out->point = strsep(&line, " ");
    if (!out->point)
        return false;
    unescape(out->root);
    unescape(out->point);
    return true;
}

int list_mounts(const char *process, const char *type, struct cfs_strings *points)
{
    cfs_autobuf struct cfs_buf table = {0};
    char *rest;
    CFS_TRY(read_mounts(process, &table, &rest));
    for (struct mount_line mount; next_mount(&rest, &mount);)
        if (!type || strcmp(mount.type, type) == 0)
            cfs_strings_add(points, mount.point);
    cfs_strings_sort_unique(points);
    return 0;
}
