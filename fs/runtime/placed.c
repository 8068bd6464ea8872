/* The tools' system-wide settings files in a container. Each is a mount, so that no image keeps our
 * lines. The lines that the task adds are saved in its root, as they would be under runc. */
#include "internal.h"

#define RECORD_FILE "placed.json"
#define PLACED_MAX CFS_MIB

/* In npm's files a later line wins, so the image's can follow ours. Other formats refuse a repeated
 * key, and are not ours to parse. */
static bool can_precede(const char *at)
{
    return cfs_has_suffix(at, "/npmrc");
}

static int place_copy(struct creation *creation, const char *copy, const char *at, const char *ours)
{
    cfs_autobuf struct cfs_buf text = {0};
    cfs_buf_printf(&text, "%s", ours);
    bool joined = can_precede(at) && cfs_image_read(&creation->image, at, &text) >= 0;
    if (!joined && !mounts_make_point(creation, at))
        return 0;
    struct stat like = {.st_mode = 0644};
    cfs_autoclose int theirs = image_open(creation->root, at, O_PATH, 0);
    if (!joined || fstat(theirs, &like) < 0) {
        (void)fstat(creation->root, &like);
        like.st_mode = 0644;
    }
    CFS_TRY(files_put(copy, &text, &like));
    if (utimensat(AT_FDCWD, copy, (struct timespec[]){{0}, {0}}, 0) < 0)
        return cfs_fail_errno("cannot write %s", copy);
    /* First, so that a volume hides it. */
    mounts_bind(creation, copy, at, creation->image.read_only ? "ro" : "rw", true);
    return 0;
}

int placed_apply(struct creation *creation, const json_t *answer)
{
    json_auto_t *files = json_array();
    const json_t *placed = json_object_get(answer, "placed");
    for (size_t i = 0; i < json_array_size(placed); i++) {
        const char *path = json_string_value(json_array_get(placed, i));
        const char *at = path + strlen(CFS_FILES_ROOT);
        cfs_autofree char *source = cfs_format("%s/%s", cfs_json_text(answer, "files"), path);
        cfs_autofree char *copy = cfs_format("%s/placed-%zu", creation->covers, i);
        cfs_autobuf struct cfs_buf ours = {0};
        cfs_buf_printf(&ours, "%s", "");
        CFS_TRY(cfs_read_file(AT_FDCWD, source, PLACED_MAX, &ours));
        CFS_TRY(place_copy(creation, copy, at, (char *)ours.data));
        json_array_append_new(
            files, json_pack("{s:s, s:s, s:s}", "copy", copy, "at", at, "ours", ours.data));
    }
    cfs_autofree char *path = cfs_format("%s/" RECORD_FILE, creation->covers);
    json_auto_t *record = json_pack("{s:s, s:O}", "root", creation->image.root, "files", files);
    return cfs_json_save(AT_FDCWD, path, record);
}

static void save_file(int root, const json_t *file)
{
    struct stat status;
    cfs_autobuf struct cfs_buf text = {0}, kept = {0};
    if (stat(cfs_json_text(file, "copy"), &status) < 0 || status.st_mtime == 0 ||
        cfs_read_file(AT_FDCWD, cfs_json_text(file, "copy"), PLACED_MAX, &text) < 0)
        return;
    cfs_autofree char *ours = cfs_format("\n%s\n", cfs_json_text(file, "ours"));
    char *rest = (char *)text.data;
    for (const char *line; rest && *rest && (line = strsep(&rest, "\n"));) {
        cfs_autofree char *whole = cfs_format("\n%s\n", line);
        /* The task's lines may lie in a section that ours opened. */
        if (line[0] == '[' || !strstr(ours, whole))
            cfs_buf_printf(&kept, "%s\n", line);
    }
    cfs_autoclose int found = image_open(root, cfs_json_text(file, "at"), O_PATH, 0);
    if (found < 0 || fstat(found, &status) < 0 || !S_ISREG(status.st_mode))
        return;
    cfs_autofree char *path = cfs_format("/proc/self/fd/%d", found);
    cfs_autoclose int fd = open(path, O_WRONLY | O_TRUNC | O_CLOEXEC);
    (void)cfs_write_all(fd, kept.data, kept.size);
}

int placed_save(const char *folder, const char *name)
{
    cfs_autofree char *covers = folder_covers(folder, name);
    cfs_autofree char *path = cfs_format("%s/" RECORD_FILE, covers);
    json_auto_t *record = NULL;
    if (cfs_json_load(AT_FDCWD, path, &record) == 0) {
        cfs_autoclose int root = cfs_open_dir(AT_FDCWD, cfs_json_text(record, "root"));
        const json_t *files = json_object_get(record, "files");
        for (size_t i = 0; root >= 0 && i < json_array_size(files); i++)
            save_file(root, json_array_get(files, i));
    }
    return cfs_trust_sync(covers, true);
}
