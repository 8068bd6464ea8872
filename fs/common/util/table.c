#include "carrelfs/common/table.h"

#include <stdlib.h>

#define uthash_fatal(message) abort()
#include <uthash.h>

struct cfs_table_row {
    UT_hash_handle hh;
    uint64_t item[];
};

void *cfs_table_find(const struct cfs_table *table, const void *key)
{
    struct cfs_table_row *row = NULL;
    HASH_FIND(hh, table->rows, key, table->key_size, row);
    return row ? row->item : NULL;
}

void *cfs_table_add(struct cfs_table *table, const void *key)
{
    void *item = cfs_table_find(table, key);
    if (item)
        return item;
    struct cfs_table_row *row = cfs_alloc(sizeof *row + table->item_size);
    memcpy(row->item, key, table->key_size);
    HASH_ADD_KEYPTR(hh, table->rows, row->item, table->key_size, row);
    return row->item;
}

void cfs_table_remove(struct cfs_table *table, const void *key)
{
    struct cfs_table_row *row = NULL;
    HASH_FIND(hh, table->rows, key, table->key_size, row);
    if (row)
        HASH_DELETE(hh, table->rows, row);
    free(row);
}

size_t cfs_table_count(const struct cfs_table *table)
{
    return HASH_COUNT(table->rows);
}

void *cfs_table_next(const struct cfs_table *table, const void *item)
{
    struct cfs_table_row *row =
        item ? ((const struct cfs_table_row *)item - 1)->hh.next : table->rows;
    return row ? row->item : NULL;
}

void cfs_table_clear(struct cfs_table *table)
{
    struct cfs_table_row *row = table->rows;
    HASH_CLEAR(hh, table->rows);
    while (row) {
        struct cfs_table_row *next = row->hh.next;
        free(row);
        row = next;
    }
}
