/* A base's tree, read on demand and cached by directory. */
#include "common/store/internal.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <uthash.h>
#include <utlist.h>

struct cached {
    struct cfs_directory dir; /* the key is its number */
    uint64_t span;
    unsigned depth;
    void *data;
    size_t cost;
    struct cached *prev, *next;
    UT_hash_handle hh;
};

struct cfs_tree {
    const struct cfs_base *base;
    struct cfs_reader *reader;
    struct cached *by_number;
    struct cached *by_use; /* the least recent first */
    struct cached *largest;
    size_t bytes;
};

int cfs_directory_load(struct cfs_reader *reader, const struct cfs_entry *self,
                       struct cfs_directory *out, void **data)
{
    const struct cfs_content *content = &self->content;
    cfs_autofree void *bytes = NULL;
    if (content->size <= CFS_DIRECTORY_MAX) {
        bytes = cfs_resize(NULL, content->size, 1);
        CFS_TRY(cfs_reader_read(reader, content, 0, content->size, bytes));
    }
    if (!bytes || cfs_directory_parse(bytes, content->size, self, out) < 0)
        return cfs_fail(-EIO, "directory object %s in packs/%s is malformed",
                        cfs_hex(&content->digest).text, cfs_hex(&content->pack).text);
    *data = cfs_steal(bytes);
    return 0;
}

struct cfs_tree *cfs_tree_new(const struct cfs_base *base, struct cfs_reader *reader)
{
    struct cfs_tree *tree = cfs_alloc(sizeof *tree);
    *tree = (struct cfs_tree){.base = base, .reader = reader};
    return tree;
}

static void forget(struct cfs_tree *tree, struct cached *cached)
{
    if (tree->largest == cached)
        tree->largest = NULL;
    tree->bytes -= cached->cost;
    HASH_DEL(tree->by_number, cached);
    DL_DELETE(tree->by_use, cached);
    free(cached->data);
    free(cached);
}

void cfs_tree_trim(struct cfs_tree *tree, size_t bytes)
{
    struct cached *spared = bytes ? tree->largest : NULL;
    if (spared && spared->cost <= bytes / 2)
        spared = NULL;
    size_t extra = spared ? spared->cost : 0;
    struct cached *cached = NULL, *next = NULL;
    DL_FOREACH_SAFE (tree->by_use, cached, next) {
        if (!tree->by_number || tree->bytes - extra <= bytes)
            break;
        if (cached != spared)
            forget(tree, cached);
    }
}

void cfs_tree_free(struct cfs_tree *tree)
{
    if (tree)
        cfs_tree_trim(tree, 0);
    free(tree);
}

static struct cached *find(struct cfs_tree *tree, uint64_t number)
{
    struct cached *cached = NULL;
    HASH_FIND(hh, tree->by_number, &number, sizeof number, cached);
    if (cached && cached->next) {
        DL_DELETE(tree->by_use, cached);
        DL_APPEND(tree->by_use, cached);
    }
    return cached;
}

static int enter(struct cfs_tree *tree, const struct cfs_entry *self, unsigned depth,
                 struct cached **out)
{
    *out = find(tree, self->number);
    if (*out)
        return 0;
    if (depth >= CFS_DEPTH_MAX && self->children)
        return cfs_fail(-EIO, "the base is more than %d levels deep", CFS_DEPTH_MAX);
    cfs_autofree struct cached *cached = cfs_alloc(sizeof *cached);
    CFS_TRY(cfs_directory_load(tree->reader, self, &cached->dir, &cached->data));
    cached->span = self->span;
    cached->depth = depth;
    cached->cost = sizeof *cached + self->content.size;
    tree->bytes += cached->cost;
    if (!tree->largest || cached->cost > tree->largest->cost)
        tree->largest = cached;
    HASH_ADD(hh, tree->by_number, dir.number, sizeof cached->dir.number, cached);
    DL_APPEND(tree->by_use, cached);
    *out = cfs_steal(cached);
    return 0;
}

static int descend(struct cfs_tree *tree, uint64_t number, struct cfs_entry *out, unsigned *depth)
{
    *out = tree->base->root;
    *depth = 0;
    if (number >= out->span)
        return -ENOENT;
    if (number == 0)
        return 0;
    /* Requests come in runs within one directory, so start from the last if it is on the way. */
    struct cached *at = tree->by_use ? tree->by_use->prev : NULL;
    if (!at || number <= at->dir.number || number >= at->dir.number + at->span)
        CFS_TRY(enter(tree, out, 0, &at));
    for (;;) {
        cfs_directory_entry(&at->dir, cfs_directory_holder(&at->dir, number), out);
        *depth = at->depth + 1;
        if (out->number == number)
            return 0;
        CFS_TRY(enter(tree, out, *depth, &at));
    }
}

int cfs_tree_get(struct cfs_tree *tree, uint64_t number, struct cfs_entry *out)
{
    unsigned depth = 0;
    return descend(tree, number, out, &depth);
}

static int get_directory(struct cfs_tree *tree, uint64_t number, struct cached **out)
{
    *out = find(tree, number);
    if (*out)
        return 0;
    struct cfs_entry self;
    unsigned depth = 0;
    CFS_TRY(descend(tree, number, &self, &depth));
    return S_ISDIR(self.mode) ? enter(tree, &self, depth, out) : -ENOENT;
}

int cfs_tree_lookup(struct cfs_tree *tree, uint64_t dir, const char *name, struct cfs_entry *out)
{
    struct cached *cached = NULL;
    CFS_TRY(get_directory(tree, dir, &cached));
    uint32_t index = 0;
    if (!cfs_directory_find(&cached->dir, name, &index))
        return -ENOENT;
    cfs_directory_entry(&cached->dir, index, out);
    return 0;
}

int cfs_tree_child(struct cfs_tree *tree, uint64_t dir, uint32_t index, struct cfs_entry *out)
{
    struct cached *cached = NULL;
    CFS_TRY(get_directory(tree, dir, &cached));
    if (index >= cached->dir.count)
        return -ENOENT;
    cfs_directory_entry(&cached->dir, index, out);
    return 0;
}

int cfs_tree_resolve(struct cfs_tree *tree, const char *path, struct cfs_entry *out)
{
    cfs_autofree char *names = cfs_strdup(path);
    char *rest = NULL;
    *out = tree->base->root;
    for (char *name = strtok_r(names, "/", &rest); name; name = strtok_r(NULL, "/", &rest))
        if (strcmp(name, ".") != 0)
            CFS_TRY(cfs_tree_lookup(tree, out->number, name, out));
    return 0;
}

int cfs_tree_path(struct cfs_tree *tree, uint64_t number, struct cfs_buf *out)
{
    struct cfs_entry entry;
    CFS_TRY(cfs_tree_get(tree, number, &entry));
    if (entry.parent) {
        CFS_TRY(cfs_tree_path(tree, entry.parent, out));
        cfs_buf_u8(out, '/');
    }
    cfs_buf_printf(out, "%s", entry.name);
    return 0;
}
