/* Reading and checking content as it is stored: its bytes, then its chunk list. */
#include "common/store/internal.h"

#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define CHECK_STEP CFS_MEASURE_STEP

int cfs_object_open(const struct cfs_store *store, int dirfd, const char *name)
{
    int flags = O_RDONLY | O_NOFOLLOW | O_CLOEXEC | (store->cached_reads ? 0 : O_DIRECT);
    /* An access time would let one view change an inode that others share. */
    int fd = openat(dirfd, name, flags | O_NOATIME);
    if (fd < 0 && errno == EPERM)
        fd = openat(dirfd, name, flags);
    return fd < 0 ? cfs_errno() : fd;
}

int cfs_read_aligned(int fd, void *data, size_t size, uint64_t offset)
{
    /* btrfs goes through the page cache when a direct read meets memory that would fault. */
    for (size_t at = 0; at < size; at += CFS_ALIGN)
        ((volatile uint8_t *)data)[at] = 0;
    for (size_t done = 0; done < size;) {
        ssize_t count =
            pread(fd, (uint8_t *)data + done, cfs_align_up(size) - done, (off_t)(offset + done));
        if (count < 0 && errno == EINTR)
            continue;
        if (count < 0)
            return cfs_errno();
        done += (size_t)count;
        if (done < size && (count == 0 || done % CFS_ALIGN))
            return -EIO;
    }
    return 0;
}

void *cfs_map(size_t size)
{
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return memory == MAP_FAILED ? NULL : memory;
}

void cfs_unmap(void *memory, size_t size)
{
    if (memory)
        (void)munmap(memory, size);
}

bool cfs_start_worker(pthread_t *thread, void *(*work)(void *), void *argument)
{
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    bool started = pthread_create(thread, NULL, work, argument) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return started;
}

bool cfs_is_damage(int rc)
{
    return rc == -EIO || rc == -ENOENT || rc == -EBADMSG || rc == -EUCLEAN || rc == -ELOOP ||
           rc == -EISDIR || rc == -ENODATA;
}

struct check {
    int fd;
    uint8_t *buffer;
    struct cfs_measure measure;
    struct cfs_buf list;
};

static int check_bytes(struct check *check, struct cfs_content *content)
{
    uint64_t list_start = content->offset + content->size;
    uint64_t end = list_start + cfs_list_size(content->size);
    for (uint64_t at = cfs_align_down(content->offset); at < end; at += CHECK_STEP) {
        uint64_t stop = CFS_MIN(end, at + CHECK_STEP);
        CFS_TRY(cfs_read_aligned(check->fd, check->buffer, stop - at, at));
        uint64_t from = CFS_MAX(at, content->offset);
        uint64_t split = CFS_MAX(from, CFS_MIN(stop, list_start));
        cfs_measure_add(&check->measure, check->buffer + (from - at), split - from);
        if (stop > split)
            cfs_buf_add(&check->list, check->buffer + (split - at), stop - split);
    }
    struct cfs_content found;
    cfs_measure_end(&check->measure, &found);
    if (!cfs_digest_equal(&found.digest, &content->digest) ||
        (check->list.size &&
         memcmp(check->list.data, check->measure.list.data, check->list.size) != 0))
        return -EIO;
    content->chunks = found.chunks;
    return 0;
}

int cfs_object_check(int fd, struct cfs_content *content)
{
    size_t room = CFS_MIN(CHECK_STEP, cfs_align_up(content->size) + 2 * CFS_ALIGN);
    /* For a small object, mapping memory would cost more than checking it does. */
    cfs_autofree uint8_t *small = room <= CFS_CHUNK ? aligned_alloc(CFS_ALIGN, room) : NULL;
    struct check check = {.fd = fd, .buffer = small ? small : cfs_map(room)};
    if (!check.buffer)
        return -ENOMEM;
    cfs_measure_init(&check.measure);
    int rc = check_bytes(&check, content);
    cfs_measure_clear(&check.measure);
    cfs_buf_clear(&check.list);
    if (!small)
        cfs_unmap(check.buffer, room);
    return cfs_is_damage(rc) ? -EIO : rc;
}

int cfs_blob_check(const struct cfs_store *store, int dirfd, const char *name,
                   struct cfs_content *content)
{
    cfs_autoclose int fd = cfs_object_open(store, dirfd, name);
    CFS_TRY(fd);
    struct stat file;
    if (fstat(fd, &file) < 0)
        return cfs_errno();
    uint64_t stored = (uint64_t)file.st_size;
    content->size = cfs_blob_size(stored);
    content->offset = 0;
    return content->size + cfs_list_size(content->size) == stored ? cfs_object_check(fd, content)
                                                                  : -EIO;
}

int cfs_packed_check(const struct cfs_store *store, struct cfs_content *content)
{
    cfs_autoclose int fd =
        cfs_object_open(store, store->fd, cfs_name_of(CFS_DIR_PACKS "/", &content->pack).text);
    return fd < 0 ? fd : cfs_object_check(fd, content);
}

int cfs_pack_check(const struct cfs_store *store, int dirfd, const char *name,
                   const struct cfs_digest *id)
{
    cfs_autoclose int fd = cfs_object_open(store, dirfd, name);
    CFS_TRY(fd);
    struct stat file;
    if (fstat(fd, &file) < 0)
        return cfs_errno();
    uint8_t *buffer = cfs_map(CHECK_STEP);
    int rc = buffer ? 0 : -ENOMEM;
    struct cfs_hasher hasher;
    cfs_hasher_init(&hasher);
    for (uint64_t at = 0; rc == 0 && at < (uint64_t)file.st_size; at += CHECK_STEP) {
        size_t step = CFS_MIN(CHECK_STEP, (uint64_t)file.st_size - at);
        rc = cfs_read_aligned(fd, buffer, step, at);
        cfs_hasher_add(&hasher, buffer, step);
    }
    cfs_unmap(buffer, CHECK_STEP);
    struct cfs_digest found = cfs_hasher_end(&hasher);
    return rc < 0 ? rc : cfs_digest_equal(&found, id) ? 0 : -EIO;
}

int cfs_write_sparse_with(cfs_piece_writer *write_piece, const void *context, int fd,
                          const void *data, size_t size, uint64_t offset)
{
    const uint8_t *bytes = data;
    size_t pending = 0;
    for (size_t at = 0; at < size;) {
        size_t step = CFS_MIN(size - at, CFS_ALIGN - (offset + at) % CFS_ALIGN);
        if (cfs_all_zero(bytes + at, step)) {
            CFS_TRY(write_piece(context, fd, bytes + pending, at - pending, offset + pending));
            pending = at + step;
        }
        at += step;
    }
    return size ? write_piece(context, fd, bytes + pending, size - pending, offset + pending) : 0;
}

static int write_plainly(const void *context, int fd, const void *data, size_t size,
                         uint64_t offset)
{
    (void)context;
    return cfs_pwrite_all(fd, data, size, offset);
}

int cfs_write_sparse(int fd, const void *data, size_t size, uint64_t offset)
{
    return cfs_write_sparse_with(write_plainly, NULL, fd, data, size, offset);
}
