/* Sending a job's answers. */
#include "jobs.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define SEND_AT (128 * CFS_KIB)

static struct cfs_buf unsent;

static void send_all(void)
{
    if (cfs_write_all(CFS_FD_LAUNCHER, unsent.data, unsent.size) < 0)
        _exit(EXIT_FAILURE);
    unsent.size = 0;
}

static void begin(enum cfs_answer kind, size_t size)
{
    cfs_buf_u32(&unsent, (uint32_t)(size + 1));
    cfs_buf_u8(&unsent, kind);
}

void job_item(const void *data, size_t size)
{
    begin(CFS_ANSWER_ITEM, size);
    cfs_buf_add(&unsent, data, size);
    if (unsent.size >= SEND_AT)
        send_all();
}

void job_end(int rc)
{
    const char *text = rc < 0 ? cfs_error() : "";
    begin(CFS_ANSWER_END, sizeof(uint32_t) + strlen(text));
    cfs_buf_u32(&unsent, rc < 0 ? (uint32_t)-rc : 0);
    cfs_buf_add(&unsent, text, strlen(text));
    send_all();
}
