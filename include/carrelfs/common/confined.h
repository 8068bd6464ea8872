/* Asking a program in libexec/ that reads untrusted bytes, and so is not trusted itself. */
#ifndef CARRELFS_COMMON_CONFINED_H
#define CARRELFS_COMMON_CONFINED_H

#include "carrelfs/common/util.h"

/* Valid when zeroed, and then nothing is running. */
struct cfs_confined {
    pid_t pid;
    int socket; /* the program has the other end as its first descriptor, and `fds` after it */
};

/* `words` are its arguments, with NULL after the last. A negative one of `fds` stays closed. */
int cfs_confined_start(const char *program, const char *const *words, const int *fds, size_t count,
                       struct cfs_confined *out);
/* Appends what it writes, until it ends or `is_whole`, which may be NULL, says that this is all.
 * A message calls what the program reads "it". */
int cfs_confined_read(const struct cfs_confined *confined, int64_t nanoseconds, size_t limit,
                      bool (*is_whole)(const struct cfs_buf *answer), struct cfs_buf *out);
void cfs_confined_stop(struct cfs_confined *confined);
#define cfs_autoconfined __attribute__((cleanup(cfs_confined_stop)))

#endif
