/* Writing content as it is stored: its bytes, then its chunk list. */
#include "common/store/internal.h"

static int copy_bytes(const struct cfs_source *source, struct cfs_measure *measure,
                      cfs_object_sink *sink, void *context)
{
    cfs_autofree uint8_t *buffer =
        source->data ? NULL : cfs_resize(NULL, CFS_MIN(source->size, CFS_MEASURE_STEP), 1);
    for (uint64_t done = 0; done < source->size; done += CFS_MEASURE_STEP) {
        size_t step = CFS_MIN(source->size - done, CFS_MEASURE_STEP);
        if (buffer) {
            ssize_t count = cfs_pread_all(source->fd, buffer, step, source->offset + done);
            if (count < 0)
                return cfs_fail_errno("cannot read it");
            if ((size_t)count < step)
                return cfs_fail(-EBADMSG, "it became shorter while it was read");
        }
        const uint8_t *piece = buffer ? buffer : (const uint8_t *)source->data + done;
        cfs_measure_add(measure, piece, step);
        CFS_TRY(sink(context, piece, step));
    }
    return 0;
}

int cfs_object_copy(const struct cfs_source *source, cfs_object_sink *sink, void *context,
                    struct cfs_content *out)
{
    struct cfs_measure measure;
    cfs_measure_init(&measure);
    int rc = copy_bytes(source, &measure, sink, context);
    cfs_measure_end(&measure, out);
    if (rc == 0 && measure.list.size)
        rc = sink(context, measure.list.data, measure.list.size);
    cfs_measure_clear(&measure);
    return rc;
}

struct file_sink {
    int fd;
    uint64_t offset;
};

static int write_on(void *context, const void *data, size_t size)
{
    struct file_sink *sink = context;
    if (cfs_write_sparse(sink->fd, data, size, sink->offset) < 0)
        return cfs_fail_errno("cannot store content");
    sink->offset += size;
    return 0;
}

int cfs_object_write(const struct cfs_source *source, int fd, uint64_t offset,
                     struct cfs_content *out)
{
    return cfs_object_copy(source, write_on, &(struct file_sink){fd, offset}, out);
}
