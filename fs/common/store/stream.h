/* The reader's half for content over CFS_CHUNK: checked chunks, read ahead by worker threads. */
#ifndef CARRELFS_STORE_STREAM_H
#define CARRELFS_STORE_STREAM_H

#include "common/store/internal.h"

struct cfs_streams;
struct cfs_stream;

struct cfs_streams *cfs_streams_new(void);
void cfs_streams_free(struct cfs_streams *streams);

/* None of these sets a message. */
struct cfs_stream *cfs_stream_find(struct cfs_streams *streams, const struct cfs_content *content);
/* Takes over `fd`, in which the content starts at `start`, and checks the chunk list. */
int cfs_stream_open(struct cfs_streams *streams, const struct cfs_content *content, int fd,
                    uint64_t start, struct cfs_stream **out);
/* Gives how many of the `size` bytes at `offset` are at `*out`: at least one. */
ssize_t cfs_stream_peek(struct cfs_streams *streams, struct cfs_stream *stream, uint64_t offset,
                        size_t size, const uint8_t **out);

#endif
