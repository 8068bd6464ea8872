/* Looking into a container's working directory, which is not mounted yet and so must be found on
 * the host. The image and the agent chose the symlinks on the way, so none may lead outside. */
#include "internal.h"

/* cfs_prefetch_options has no context for its notes. */
static json_t *collected_notes;

static void collect_note(const char *line)
{
    json_array_append_new(collected_notes, cfs_json_bytes(line));
}

json_t *project_locate(const struct cfs_image *image, const char *directory)
{
    if (!directory)
        return NULL;
    int volume = cfs_image_volume_of(image, directory);
    const char *top = volume < 0 ? image->root : image->sources.items[volume];
    const char *inside = directory + (volume < 0 ? 0 : strlen(image->volumes.items[volume]));
    return *top ? json_pack("{s:s, s:s, s:s+}", "root", image->root, "top", top, "inside", "./",
                            inside)
                : NULL;
}

static int open_project(const json_t *project)
{
    cfs_autoclose int top = cfs_open_dir(AT_FDCWD, cfs_json_text(project, "top"));
    CFS_TRY(top);
    int fd = image_open(top, cfs_json_text(project, "inside"), O_RDONLY | O_DIRECTORY, 0);
    return fd < 0 ? cfs_fail_errno("cannot open the working directory") : fd;
}

struct cfs_prefetch *project_gather(const struct cfs_store *store, const json_t *project,
                                    struct cfs_prefetch_options options, json_t *notes)
{
    collected_notes = notes;
    if (!project)
        return NULL;
    cfs_autoclose int root = cfs_open_dir(AT_FDCWD, cfs_json_text(project, "root"));
    cfs_autoclose int directory = root < 0 ? root : open_project(project);
    if (directory < 0) {
        cfs_error_prefix("nothing is prefetched");
        collect_note(cfs_error());
        return NULL;
    }
    options.dir_fd = directory;
    options.root_fd = root;
    options.note = collect_note;
    return cfs_prefetch_gather(store, &options);
}
