/* The packages among a view's own files, which its tools fetched or its agent made up. */
#include "carrelfs/catalog/suggest.h"
#include "carrelfs/store/snapshot.h"
#include "catalog/index/index.h"
#include "ecosystem/inventory/claims.h"

#include <stdlib.h>
#include <string.h>

/* What one view may make this process remember and read. */
#define VIEW_PACKAGES_MAX 100000
#define VIEW_INDEX_BYTES_MAX (512 * CFS_MIB)

struct survey {
    const struct cfs_profiles *profiles;
    struct cfs_snapshot *view;
    struct cfs_claims_reader *reader;
    json_t *sizes;
    json_t *contents; /* the size of each of its own files that an index file could name */
    uint64_t index_bytes;
};

/* The bytes that this view holds of a package, or NULL if that is not to be counted. */
static json_t *bytes_held(struct survey *survey, const char *purl)
{
    if (!json_object_get(survey->sizes, purl) && cfs_suggest_is_release(purl))
        json_object_set_new(survey->sizes, purl, json_integer(0));
    return json_object_get(survey->sizes, purl);
}

/* An entry counts only if the view holds its content, and at the size that that really has. */
static void take_index_entry(void *context, const char *purl, const struct cfs_part *part)
{
    struct survey *survey = context;
    const json_t *size = purl ? json_object_get(survey->contents, part->path) : NULL;
    json_t *bytes = size ? bytes_held(survey, purl) : NULL;
    if (bytes)
        json_integer_set(bytes, CFS_MAX(json_integer_value(bytes), json_integer_value(size)));
}

static int read_index_file(struct survey *survey, const char *path,
                           const struct cfs_view_file *file)
{
    uint64_t size = (uint64_t)file->attributes.st_size;
    /* npm writes again each index file that it reads. A walk meets the content first, so with none
     * of the view's own, there is no need to read those. */
    if (size == 0 || size > CFS_INDEX_FILE_MAX || json_object_size(survey->contents) == 0)
        return 0;
    cfs_autofree uint8_t *data = cfs_alloc(size);
    survey->index_bytes += size;
    /* In a mounted view the file may have changed since the snapshot. */
    ssize_t count = cfs_snapshot_read(survey->view, file->attributes.st_ino, 0, size, data);
    if (count <= 0)
        return 0;
    struct cfs_claims_file index = {
        cfs_profiles_at(survey->profiles, path), path, CFS_CLAIMS_NPM_INDEX, {data, (size_t)count}};
    return cfs_claims_read(survey->reader, &index, take_index_entry, survey);
}

static int take_file(void *context, const char *path, const struct cfs_view_file *file)
{
    struct survey *survey = context;
    const struct cfs_profiles *profiles = survey->profiles;
    json_int_t size = file->attributes.st_size;
    if (CFS_MAX(json_object_size(survey->sizes), json_object_size(survey->contents)) >
            VIEW_PACKAGES_MAX ||
        survey->index_bytes > VIEW_INDEX_BYTES_MAX)
        return cfs_fail(-E2BIG, "it names more packages than are read from one view");
    if (!cfs_profiles_at(profiles, path))
        return S_ISDIR(file->attributes.st_mode) ? CFS_WALK_SKIP : 0;
    if (!S_ISREG(file->attributes.st_mode) || file->origin != CFS_ORIGIN_SELF ||
        cfs_profiles_only_describes(profiles, path))
        return 0;
    if (cfs_profiles_is_index(profiles, path))
        return read_index_file(survey, path, file);
    if (strstr(path, "/content-v2/")) {
        json_object_set_new_nocheck(survey->contents, path, json_integer(size));
    } else {
        cfs_autofree char *purl = cfs_profiles_purl(profiles, path);
        json_t *bytes = purl ? bytes_held(survey, purl) : NULL;
        if (bytes)
            json_integer_set(bytes, json_integer_value(bytes) +
                                        CFS_MIN(size, INT64_MAX - json_integer_value(bytes)));
    }
    return 0;
}

int survey_view(const struct cfs_store *store, const struct cfs_profiles *profiles,
                const char *name, json_t *sizes)
{
    cfs_auto(cfs_snapshot) view = NULL;
    CFS_TRY(cfs_snapshot_open(store, name, &view));
    json_auto_t *contents = json_object();
    cfs_autoclaims struct cfs_claims_reader reader = {0};
    return cfs_snapshot_walk(view, "", true, take_file,
                             &(struct survey){profiles, view, &reader, sizes, contents});
}
