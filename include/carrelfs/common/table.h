/* A hash table of items of one size, each found by its first `key_size` bytes. An item stays where
 * it is until it is removed. */
#ifndef CARRELFS_COMMON_TABLE_H
#define CARRELFS_COMMON_TABLE_H

#include "carrelfs/common/util.h"

struct cfs_table {
    size_t key_size, item_size;
    struct cfs_table_row *rows; /* NULL if it is empty */
};
#define CFS_TABLE(key_type, item_type) ((struct cfs_table){sizeof(key_type), sizeof(item_type)})
#define CFS_SET_OF(type) CFS_TABLE(type, type)

void *cfs_table_find(const struct cfs_table *table, const void *key);
/* Finds the item, or adds one that is zero but for its key. */
void *cfs_table_add(struct cfs_table *table, const void *key);
/* A missing key is no error. */
void cfs_table_remove(struct cfs_table *table, const void *key);
/* The items in the order added: `item` is NULL for the first. */
void *cfs_table_next(const struct cfs_table *table, const void *item);
size_t cfs_table_count(const struct cfs_table *table);
void cfs_table_clear(struct cfs_table *table); /* it can be used again */
#define cfs_autotable __attribute__((cleanup(cfs_table_clear)))

#endif
