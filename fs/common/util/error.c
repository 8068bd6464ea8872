/* The thread's last message, the log, and progress. */
#include "carrelfs/util.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define MESSAGE_MAX 2048

static _Thread_local char message[MESSAGE_MAX];
static int log_fd = STDERR_FILENO;
static int log_copy_fd = -1;

const char *cfs_error(void)
{
    return message;
}

/* Formats apart from `message`, which may be one of the arguments. Keeps errno. */
static void set_message(const char *tail, const char *format, va_list arguments)
{
    int saved = errno;
    char text[MESSAGE_MAX];
    (void)vsnprintf(text, sizeof text, format, arguments);
    if (tail) {
        /* The tail is the cause, so a long path gives way to it. */
        size_t tail_size = CFS_MIN(strlen(tail), sizeof text / 2);
        size_t used = CFS_MIN(strlen(text), sizeof text - tail_size - sizeof ": ");
        (void)snprintf(text + used, sizeof text - used, ": %.*s", (int)tail_size, tail);
    }
    memcpy(message, text, strlen(text) + 1);
    errno = saved;
}

void cfs_error_set(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    set_message(NULL, format, arguments);
    va_end(arguments);
}

void cfs_error_set_errno(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    set_message(strerror(errno), format, arguments);
    va_end(arguments);
}

void cfs_error_prefix(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    set_message(message, format, arguments);
    va_end(arguments);
}

void cfs_log_to(int fd)
{
    log_fd = fd;
}

void cfs_log_also_to(int fd)
{
    log_copy_fd = fd;
}

void cfs_blank_controls(char *text)
{
    for (unsigned char *at = (unsigned char *)text; *at; at++) {
        /* U+0080 to U+009F, as UTF-8 spells them. */
        if (*at == 0xc2 && at[1] >= 0x80 && at[1] <= 0x9f)
            at[0] = at[1] = '?';
        else if (*at < ' ' || *at == 0x7f)
            *at = '?';
    }
}

void cfs_log(const char *format, ...)
{
    int saved = errno;
    char text[MESSAGE_MAX];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    cfs_blank_controls(text);

    struct stat file;
    bool ours = log_fd != STDERR_FILENO && fstat(log_fd, &file) == 0 && S_ISREG(file.st_mode);
    if (ours && (uint64_t)file.st_size > CFS_LOG_MAX && ftruncate(log_fd, 0) == 0)
        (void)lseek(log_fd, 0, SEEK_SET);
    cfs_autofree char *line = cfs_format("%s %s\n", cfs_time_text(cfs_now()).text, text);
    (void)cfs_write_all(log_fd, line, strlen(line));
    if (log_copy_fd >= 0)
        (void)cfs_write_all(log_copy_fd, line, strlen(line));
    errno = saved;
}

void cfs_progress_report(const struct cfs_progress *progress, const char *phase, uint64_t done,
                         uint64_t total)
{
    if (progress && progress->report)
        progress->report(progress->context, phase, done, total);
}
