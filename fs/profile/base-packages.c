/* The packages in a base. */
#include "carrelfs/profile.h"

#include <sys/stat.h>

struct survey {
    const struct cfs_profiles *profiles;
    const char *near;
    struct cfs_reader *reader;
    struct cfs_packages *packages;
};

static int add_entry(void *context, const char *path, const struct cfs_entry *entry)
{
    struct survey *survey = context;
    const struct cfs_profiles *profiles = survey->profiles;
    if (survey->near && cfs_profiles_at(profiles, path) != cfs_profiles_at(profiles, survey->near))
        return S_ISDIR(entry->mode) ? CFS_WALK_SKIP : 0;
    const void *data = NULL;
    uint64_t size = entry->content.size;
    if (S_ISREG(entry->mode) && size && size <= CFS_INDEX_FILE_MAX &&
        cfs_profiles_is_index(profiles, path) &&
        cfs_reader_peek(survey->reader, &entry->content, 0, size, &data) < 0)
        data = NULL;
    const char *target = S_ISLNK(entry->mode) ? entry->target : NULL;
    int verdict = cfs_packages_add(survey->packages, path, target, data, size);
    return S_ISDIR(entry->mode) ? verdict : 0;
}

int cfs_packages_of_base(const struct cfs_profiles *profiles, const struct cfs_store *store,
                         const struct cfs_base *base, const char *near, struct cfs_packages **out)
{
    cfs_auto(cfs_reader) reader = NULL;
    CFS_TRY(cfs_reader_new(store, -1, &reader));
    cfs_auto(cfs_packages) packages = cfs_packages_new(profiles);
    CFS_TRY(
        cfs_base_walk(store, base, add_entry, &(struct survey){profiles, near, reader, packages}));
    *out = cfs_steal(packages);
    return 0;
}
