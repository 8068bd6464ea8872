/* Messages, JSON, progress and tables. */
#include "framework.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define MESSAGE_MAX 4096
#define REDRAW_EVERY (100 * CFS_MILLISECOND)
#define LOG_EVERY (3 * CFS_SECOND)

/* How many bytes at `at` are a control character: C0, DEL, or C1 in UTF-8. */
static size_t control_size(const unsigned char *at)
{
    if (*at < ' ' || *at == 0x7f)
        return 1;
    return at[0] == 0xc2 && at[1] >= 0x80 && at[1] <= 0x9f ? 2 : 0;
}

void cli_note(const char *format, ...)
{
    char text[MESSAGE_MAX];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);

    cfs_autobuf struct cfs_buf line = {0};
    cfs_buf_printf(&line, "%s: ", CLI_PROGRAM.name);
    for (const unsigned char *at = (const unsigned char *)text; *at;) {
        size_t size = control_size(at);
        if (size == 0)
            cfs_buf_u8(&line, *at++);
        for (; size > 0; size--)
            cfs_buf_printf(&line, "\\x%02x", *at++);
    }
    cli_progress_end();
    (void)fflush(stdout);
    fprintf(stderr, "%s\n", (const char *)line.data);
}

int cli_failed(void)
{
    cli_note("%s", *cfs_error() ? cfs_error() : "failed");
    return CLI_FAILED;
}

void cli_note_line(const char *line)
{
    cli_note("%s", line);
}

void cli_note_each(const char *prefix, const struct cfs_strings *lines)
{
    for (size_t i = 0; i < lines->count; i++)
        cli_note("%s%s", prefix, lines->items[i]);
}

int cli_print_json(json_t *value)
{
    cli_progress_end();
    /* main() notices a failed write. */
    (void)json_dumpf(value, stdout, JSON_INDENT(2) | JSON_ENCODE_ANY | JSON_REAL_PRECISION(15));
    putchar('\n');
    json_decref(value);
    return CLI_DONE;
}

/* ---- Progress ---- */

static struct meter {
    bool terminal, drawn;
    int64_t last;
} meter;

static void report(void *context, const char *phase, uint64_t done, uint64_t total)
{
    (void)context;
    int64_t now = cfs_monotonic();
    if (now - meter.last < (meter.terminal ? REDRAW_EVERY : LOG_EVERY))
        return;
    meter.last = now;
    meter.drawn = meter.terminal;
    cfs_autofree char *share =
        total ? cfs_format(" of %" PRIu64 " (%.0f%%)", total, 100.0 * (double)done / (double)total)
              : cfs_strdup("");
    fprintf(stderr, meter.terminal ? "\r%s: %" PRIu64 "%s\033[K" : "%s: %" PRIu64 "%s\n", phase,
            done, share);
}

const struct cfs_progress *cli_progress(void)
{
    static const struct cfs_progress PROGRESS = {report, NULL};
    meter.terminal = isatty(STDERR_FILENO);
    meter.last = cfs_monotonic();
    return &PROGRESS;
}

const struct cfs_progress *cli_progress_at_once(void)
{
    const struct cfs_progress *progress = cli_progress();
    meter.last -= LOG_EVERY;
    return progress;
}

void cli_progress_end(void)
{
    if (meter.drawn)
        fputs("\r\033[K", stderr);
    meter.drawn = false;
}

/* ---- Tables ---- */

static void print_row(const char *align, const size_t *widths, const char *const *cells)
{
    /* Spaces wait for the next text, so that no line ends in them. */
    size_t spaces = 0;
    for (size_t i = 0; align[i]; i++) {
        size_t slack = widths[i] - strlen(cells[i]);
        spaces += align[i] == 'r' ? slack : 0;
        if (*cells[i]) {
            printf("%*s%s", (int)spaces, "", cells[i]);
            spaces = 0;
        }
        spaces += (align[i] == 'r' ? 0 : slack) + 2;
    }
    putchar('\n');
}

void cli_print_table(const char *align, const char *const *headings,
                     const struct cfs_strings *cells)
{
    size_t columns = strlen(align);
    cfs_autofree size_t *widths = cfs_alloc(columns * sizeof *widths);
    for (size_t column = 0; column < columns; column++) {
        widths[column] = strlen(headings[column]);
        for (size_t i = column; i < cells->count; i += columns)
            widths[column] = CFS_MAX(widths[column], strlen(cells->items[i]));
    }
    print_row(align, widths, headings);
    for (size_t i = 0; i < cells->count; i += columns)
        print_row(align, widths, (const char *const *)cells->items + i);
}
