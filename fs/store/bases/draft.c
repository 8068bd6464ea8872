#include "store/bases/draft.h"

#include <stdlib.h>
#include <string.h>

struct cfs_draft *cfs_draft_add(struct cfs_draft *parent, const struct cfs_entry *entry)
{
    size_t length = strlen(entry->name);
    struct cfs_draft *node = cfs_alloc(sizeof *node + length + 1);
    memcpy(node->name, entry->name, length + 1);
    node->entry = *entry;
    node->entry.name = node->name;
    node->parent = parent;
    if (parent)
        HASH_ADD_KEYPTR(hh, parent->children, node->name, length, node);
    return node;
}

static void free_tree(struct cfs_draft *node)
{
    struct cfs_draft *child = node->children;
    HASH_CLEAR(hh, node->children);
    while (child) {
        struct cfs_draft *next = child->hh.next;
        free_tree(child);
        child = next;
    }
    free(node->data);
    free(node);
}

void cfs_draft_touch(struct cfs_draft *node)
{
    for (node = node->parent; node; node = node->parent)
        node->changed = true;
}

void cfs_draft_remove(struct cfs_draft *node)
{
    cfs_draft_touch(node);
    if (node->parent)
        HASH_DEL(node->parent->children, node);
    free_tree(node);
}

int cfs_draft_load(struct cfs_draft *dir, struct cfs_reader *reader)
{
    if (dir->loaded || !dir->entry.children)
        return 0;
    struct cfs_directory object;
    CFS_TRY(cfs_directory_load(reader, &dir->entry, &object, &dir->data));
    for (uint32_t i = 0; i < object.count; i++) {
        struct cfs_entry entry;
        cfs_directory_entry(&object, i, &entry);
        (void)cfs_draft_add(dir, &entry);
    }
    dir->loaded = true;
    return 0;
}

int cfs_draft_child(struct cfs_draft *dir, struct cfs_reader *reader, const char *name,
                    struct cfs_draft **out)
{
    CFS_TRY(cfs_draft_load(dir, reader));
    HASH_FIND(hh, dir->children, name, strlen(name), *out);
    return 0;
}

static int compare_names(const struct cfs_draft *a, const struct cfs_draft *b)
{
    return strcmp(a->name, b->name);
}

int cfs_draft_write(struct cfs_draft *dir, struct cfs_packer *packer)
{
    if (!dir->changed)
        return 0;
    HASH_SORT(dir->children, compare_names);
    for (struct cfs_draft *child = dir->children; child; child = child->hh.next)
        CFS_TRY(cfs_draft_write(child, packer));

    CFS_TRY(cfs_packer_prepare(packer));
    struct cfs_directory_writer writer = {0};
    for (const struct cfs_draft *child = dir->children; child; child = child->hh.next) {
        struct cfs_entry entry = child->entry;
        cfs_packer_locate(packer, &entry.content);
        cfs_directory_add(&writer, &entry);
    }
    cfs_autobuf struct cfs_buf object = {0};
    CFS_TRY(cfs_directory_end(&writer, &object, &dir->entry));
    struct cfs_content earlier = dir->entry.content;
    dir->entry.content = (struct cfs_content){0};
    return object.size ? cfs_packer_add_directory(packer, &object, &earlier, &dir->entry.content)
                       : 0;
}
