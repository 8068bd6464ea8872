/* Walking one base, and comparing two. A walk is a comparison with nothing. */
#include "common/store/internal.h"

#include <string.h>
#include <sys/stat.h>

struct walk {
    struct cfs_reader *reader;
    struct cfs_buf path;
    cfs_diff_visitor *visit;
    void *context;
};

static bool same_text(const char *a, const char *b)
{
    return strcmp(a ? a : "", b ? b : "") == 0;
}

/* A directory's time changes with all that is put into it, so times are no difference. */
static bool differs(const struct cfs_entry *a, const struct cfs_entry *b)
{
    if (!a || !b || a->mode != b->mode || a->origin != b->origin)
        return true;
    return !S_ISDIR(a->mode) && !(cfs_digest_equal(&a->content.digest, &b->content.digest) &&
                                  same_text(a->target, b->target) && same_text(a->purl, b->purl));
}

static int load_side(struct walk *walk, const struct cfs_entry *entry, struct cfs_directory *dir,
                     void **data)
{
    *dir = (struct cfs_directory){0};
    if (!entry || !entry->children)
        return 0;
    return cfs_directory_load(walk->reader, entry, dir, data);
}

static int compare_below(struct walk *walk, const struct cfs_entry *before,
                         const struct cfs_entry *after, unsigned depth);

static int compare(struct walk *walk, const char *name, const struct cfs_entry *before,
                   const struct cfs_entry *after, unsigned depth)
{
    size_t parent = walk->path.size;
    if (parent)
        cfs_buf_u8(&walk->path, '/');
    cfs_buf_add(&walk->path, name, strlen(name));
    int rc = 0;
    if (differs(before, after))
        rc = walk->visit(walk->context, (const char *)walk->path.data, before, after);
    if (rc == 0)
        rc = compare_below(walk, before, after, depth);
    walk->path.size = parent;
    return CFS_MIN(rc, 0);
}

static int compare_below(struct walk *walk, const struct cfs_entry *before,
                         const struct cfs_entry *after, unsigned depth)
{
    if (before && after && memcmp(&before->content, &after->content, sizeof after->content) == 0 &&
        before->children == after->children)
        return 0;
    struct cfs_directory left, right;
    cfs_autofree void *left_data = NULL;
    cfs_autofree void *right_data = NULL;
    CFS_TRY(load_side(walk, before, &left, &left_data));
    CFS_TRY(load_side(walk, after, &right, &right_data));
    if (depth >= CFS_DEPTH_MAX && (left.count || right.count))
        return cfs_fail(-EIO, "the base is more than %d levels deep", CFS_DEPTH_MAX);
    for (uint32_t i = 0, j = 0; i < left.count || j < right.count;) {
        struct cfs_entry old = {.name = ""}, new = {.name = ""};
        if (i < left.count)
            cfs_directory_entry(&left, i, &old);
        if (j < right.count)
            cfs_directory_entry(&right, j, &new);
        int order = i == left.count ? 1 : j == right.count ? -1 : strcmp(old.name, new.name);
        CFS_TRY(compare(walk, order <= 0 ? old.name : new.name, order <= 0 ? &old : NULL,
                        order >= 0 ? &new : NULL, depth + 1));
        i += order <= 0;
        j += order >= 0;
    }
    return 0;
}

int cfs_base_diff(const struct cfs_store *store, const struct cfs_base *from,
                  const struct cfs_base *to, cfs_diff_visitor *visit, void *context)
{
    cfs_auto(cfs_reader) reader = NULL;
    CFS_TRY(cfs_reader_new(store, -1, &reader));
    struct walk walk = {.reader = reader, .visit = visit, .context = context};
    int rc = compare_below(&walk, from ? &from->root : NULL, &to->root, 0);
    cfs_buf_clear(&walk.path);
    return rc;
}

struct entry_visit {
    cfs_entry_visitor *visit;
    void *context;
};

static int visit_after(void *context, const char *path, const struct cfs_entry *before,
                       const struct cfs_entry *after)
{
    (void)before;
    const struct entry_visit *inner = context;
    return inner->visit(inner->context, path, after);
}

int cfs_base_walk(const struct cfs_store *store, const struct cfs_base *base,
                  cfs_entry_visitor *visit, void *context)
{
    return cfs_base_diff(store, NULL, base, visit_after, &(struct entry_visit){visit, context});
}
