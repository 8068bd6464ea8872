/* What the store's unit tests share. */
#ifndef CARRELFS_TEST_STORE_SUPPORT_H
#define CARRELFS_TEST_STORE_SUPPORT_H

#include "common/store/internal.h"
#include "support.h"

#include <fcntl.h>
#include <sodium.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static inline struct cfs_store *new_store(void)
{
    struct cfs_store *store = NULL;
    ck_ok(cfs_store_open(test_folder(), false, &store));
    return store;
}

/* The same bytes for the same seed. The caller frees them. */
static inline uint8_t *seeded_bytes(size_t size, uint32_t seed)
{
    uint8_t key[randombytes_SEEDBYTES] = {0};
    memcpy(key, &seed, sizeof seed);
    uint8_t *bytes = cfs_alloc(size);
    randombytes_buf_deterministic(bytes, size, key);
    return bytes;
}

static inline int add_bytes(struct cfs_builder *builder, const char *path, const void *data,
                            size_t size)
{
    return cfs_builder_add(builder, &(struct cfs_addition){.path = path,
                                                           .mode = S_IFREG | 0644,
                                                           .origin = CFS_ORIGIN_BASE,
                                                           .mtime = CFS_SECOND,
                                                           .source = {.data = data, .size = size}});
}

static inline struct cfs_builder *new_builder(const struct cfs_store *store)
{
    struct cfs_builder *builder = NULL;
    ck_ok(cfs_builder_new(store, &builder));
    return builder;
}

/* Frees the builder. */
static inline struct cfs_base *commit_base(struct cfs_builder *builder)
{
    struct cfs_digest id;
    struct cfs_base *base = NULL;
    ck_ok(cfs_builder_commit(builder, &id));
    ck_ok(cfs_base_open(cfs_builder_store(builder), &id, &base));
    cfs_builder_free(builder);
    return base;
}

static inline void flip_byte(int dirfd, const char *name, uint64_t offset)
{
    cfs_autoclose int fd = openat(dirfd, name, O_RDWR | O_CLOEXEC);
    uint8_t byte = 0;
    ck_assert_int_eq(cfs_pread_all(fd, &byte, 1, offset), 1);
    byte ^= 1;
    ck_ok(cfs_pwrite_all(fd, &byte, 1, offset));
}

static inline size_t count_names(int dirfd, const char *folder)
{
    cfs_autostrings struct cfs_strings names = {0};
    ck_ok(cfs_list_dir(dirfd, folder, &names));
    return names.count;
}

#endif
