#include "operator/suggest/census.h"

#include "carrelfs/snapshot.h"

#include <stdlib.h>
#include <string.h>

/* What one view may make this process remember and read. */
#define VIEW_PACKAGES_MAX 100000
#define VIEW_INDEX_BYTES_MAX (512 * CFS_MIB)

struct cfs_tally *cfs_census_find(const struct cfs_census *census, const char *purl)
{
    struct cfs_tally *tally = NULL;
    HASH_FIND_STR(census->tallies, purl, tally);
    return tally;
}

static struct cfs_tally *find_or_add(struct cfs_census *census, const char *purl)
{
    struct cfs_tally *tally = cfs_census_find(census, purl);
    if (!tally) {
        tally = cfs_alloc(sizeof *tally);
        tally->purl = cfs_strdup(purl);
        HASH_ADD_KEYPTR(hh, census->tallies, tally->purl, strlen(purl), tally);
    }
    return tally;
}

void cfs_census_clear(struct cfs_census *census)
{
    struct cfs_tally *tally = census->tallies;
    HASH_CLEAR(hh, census->tallies);
    while (tally) {
        cfs_autofree struct cfs_tally *done = tally;
        tally = done->hh.next;
        free(done->purl);
        free(done->sizes);
    }
}

static bool is_readable_index(const struct cfs_census *census, const char *path, uint64_t size)
{
    return size > 0 && size <= CFS_INDEX_FILE_MAX && cfs_profiles_is_index(census->profiles, path);
}

/* ---- The base ---- */

struct base_walk {
    struct cfs_census *census;
    struct cfs_reader *reader;
};

static void base_has(struct cfs_census *census, const char *purl)
{
    if (purl)
        find_or_add(census, purl)->in_base = true;
}

static void on_base_index(void *census, const struct cfs_index_entry *entry)
{
    base_has(census, entry->purl);
}

static int on_base_entry(void *context, const char *path, const struct cfs_entry *entry)
{
    const struct base_walk *walk = context;
    struct cfs_census *census = walk->census;
    if (!cfs_profiles_at(census->profiles, path))
        return S_ISDIR(entry->mode) ? CFS_WALK_SKIP : 0;
    if (!S_ISREG(entry->mode))
        return 0;
    /* An imported cache may have no purls of its own. */
    cfs_autofree char *purl = entry->purl ? NULL : cfs_profiles_purl(census->profiles, path);
    base_has(census, entry->purl ? entry->purl : purl);
    const void *data = NULL;
    uint64_t size = entry->content.size;
    if (is_readable_index(census, path, size)) {
        CFS_TRY(cfs_reader_peek(walk->reader, &entry->content, 0, size, &data));
        cfs_profiles_read_index(census->profiles, path, data, size, on_base_index, census);
    }
    return 0;
}

int cfs_census_add_base(struct cfs_census *census)
{
    struct cfs_digest id;
    cfs_auto(cfs_base) base = NULL;
    cfs_auto(cfs_reader) reader = NULL;
    CFS_TRY(cfs_base_current(census->store, &id));
    CFS_TRY(cfs_base_open(census->store, &id, &base));
    CFS_TRY(cfs_reader_new(census->store, -1, &reader));
    return cfs_base_walk(census->store, base, on_base_entry, &(struct base_walk){census, reader});
}

/* ---- A view ---- */

struct view_walk {
    struct cfs_census *census;
    struct cfs_snapshot *view;
    uint64_t packages, index_bytes;
};

static bool is_own_file(const struct cfs_view_file *file)
{
    return S_ISREG(file->attributes.st_mode) && file->origin == CFS_ORIGIN_SELF;
}

/* The bytes that this view holds of a package, or NULL if that is not to be counted. */
static uint64_t *bytes_held(struct view_walk *walk, const char *purl)
{
    struct cfs_tally *tally = cfs_census_find(walk->census, purl);
    if (!tally && !cfs_suggest_is_release(purl))
        return NULL;
    if (!tally)
        tally = find_or_add(walk->census, purl);
    if (tally->in_base)
        return NULL;
    if (tally->last_view != walk->census->views) {
        tally->last_view = walk->census->views;
        tally->sizes = cfs_resize(tally->sizes, tally->views + 1, sizeof *tally->sizes);
        tally->sizes[tally->views++] = 0;
        walk->packages++;
    }
    return &tally->sizes[tally->views - 1];
}

/* An entry counts only if the view holds its content, and at the size that that really has. */
static void on_view_index(void *context, const struct cfs_index_entry *entry)
{
    struct view_walk *walk = context;
    struct cfs_view_file content;
    if (!entry->purl || cfs_snapshot_resolve(walk->view, entry->path, &content) < 0 ||
        !is_own_file(&content))
        return;
    uint64_t *bytes = bytes_held(walk, entry->purl);
    if (bytes)
        *bytes = CFS_MAX(*bytes, (uint64_t)content.attributes.st_size);
}

static int on_view_file(void *context, const char *path, const struct cfs_view_file *file)
{
    struct view_walk *walk = context;
    const struct cfs_profiles *profiles = walk->census->profiles;
    if (walk->packages > VIEW_PACKAGES_MAX || walk->index_bytes > VIEW_INDEX_BYTES_MAX)
        return cfs_fail(-E2BIG, "it names more packages than are read from one view");
    if (!cfs_profiles_at(profiles, path))
        return S_ISDIR(file->attributes.st_mode) ? CFS_WALK_SKIP : 0;
    if (!is_own_file(file))
        return 0;
    uint64_t size = (uint64_t)file->attributes.st_size;
    if (is_readable_index(walk->census, path, size)) {
        cfs_autofree char *data = cfs_alloc(size);
        walk->index_bytes += size;
        /* In a mounted view the file may have changed since the snapshot. */
        ssize_t count = cfs_snapshot_read(walk->view, file->attributes.st_ino, 0, size, data);
        if (count > 0)
            cfs_profiles_read_index(profiles, path, data, (size_t)count, on_view_index, walk);
        return 0;
    }
    cfs_autofree char *purl = cfs_profiles_purl(profiles, path);
    uint64_t *bytes = purl ? bytes_held(walk, purl) : NULL;
    if (bytes)
        *bytes += size;
    return 0;
}

int cfs_census_add_view(struct cfs_census *census, const char *name)
{
    cfs_auto(cfs_snapshot) view = NULL;
    CFS_TRY(cfs_snapshot_open(census->store, name, &view));
    census->views++;
    return cfs_snapshot_walk(view, "", true, on_view_file, &(struct view_walk){census, view});
}
