/* Keeping OSV records, and taking in what their confined reader makes of a feed. */
#include "catalog/revoke/advisories.h"

#include "carrelfs/advisories/advisories.h"
#include "carrelfs/common/confined.h"
#include "carrelfs/common/paths.h"
#include "carrelfs/common/purl.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>

#define TABLE CFS_DIR_REVOKED "/osv"
#define TABLE_MAX (512 * CFS_MIB)
#define FEED_WITHIN (3600 * CFS_SECOND)

int cfs_advisories_load(const struct cfs_store *store, json_t **out)
{
    cfs_autobuf struct cfs_buf file = {0};
    int rc = cfs_read_file(store->fd, TABLE, TABLE_MAX, &file);
    if (rc < 0 && rc != -ENOENT)
        return rc;
    size_t size = file.size - CFS_MIN(file.size, CFS_DIGEST_SIZE);
    struct cfs_digest sum = cfs_sha256(file.data, size);
    if (rc != -ENOENT &&
        (file.size < sizeof sum || memcmp(&sum, file.data + size, sizeof sum) != 0))
        return cfs_fail(-EBADMSG, "%s/" TABLE " is damaged: remove it, and load the records again",
                        store->path);
    *out = json_object();
    char *rest = size ? (char *)file.data : NULL;
    if (rest)
        rest[size - 1] = '\0';
    for (char *line; (line = strsep(&rest, "\n"));) {
        const char *id = strsep(&line, "\t");
        json_object_set_new_nocheck(*out, id, json_string_nocheck(line ? line : ""));
    }
    return 0;
}

int cfs_advisories_save(const struct cfs_store *store, json_t *records)
{
    cfs_autobuf struct cfs_buf file = {0};
    const char *id = NULL;
    const json_t *record = NULL;
    json_object_foreach (records, id, record)
        cfs_buf_printf(&file, "%s\t%s\n", id, json_string_value(record));
    struct cfs_digest sum = cfs_sha256(file.data, file.size);
    cfs_buf_add(&file, &sum, sizeof sum);
    if (file.size > TABLE_MAX)
        return cfs_fail(-EFBIG, "the records would take more than %s",
                        cfs_size_text(TABLE_MAX).text);
    return cfs_replace_file(store->fd, TABLE, file.data, file.size);
}

enum { MODIFIED = 1, SELECTORS };

/* A record from that field on, or "". */
static const char *from_field(const char *record, int field)
{
    for (; record && field > 0; field--)
        if ((record = strchr(record, '\t')))
            record++;
    return record ? record : "";
}

void cfs_advisory_selectors(const json_t *record, struct cfs_strings *out)
{
    cfs_autofree char *all = cfs_strdup(from_field(json_string_value(record), SELECTORS));
    for (char *rest = *all ? all : NULL; rest;)
        cfs_strings_add(out, strsep(&rest, "\t"));
}

int cfs_advisories_selectors(const struct cfs_store *store, struct cfs_strings *out)
{
    json_auto_t *records = NULL;
    CFS_TRY(cfs_advisories_load(store, &records));
    const char *id = NULL;
    const json_t *record = NULL;
    int revoking = 0;
    json_object_foreach (records, id, record) {
        size_t before = out->count;
        cfs_advisory_selectors(record, out);
        revoking += out->count > before;
    }
    cfs_strings_sort_unique(out);
    return revoking;
}

/* ---- Loading a feed ---- */

static int write_stamps(json_t *records)
{
    cfs_autobuf struct cfs_buf stamps = {0};
    const char *id = NULL;
    const json_t *record = NULL;
    json_object_foreach (records, id, record) {
        cfs_buf_add(&stamps, json_string_value(record), strcspn(json_string_value(record), "\t"));
        cfs_buf_add(&stamps, "\n", 1);
    }
    cfs_autoclose int fd = memfd_create("stamps", MFD_CLOEXEC);
    if (fd < 0 || cfs_write_all(fd, stamps.data, stamps.size) < 0)
        return cfs_fail_errno("cannot start " CFS_ADVISORIES_PROGRAM);
    return cfs_steal_fd(&fd);
}

static int ask_reader(json_t *known, const char *path, struct cfs_buf *answer)
{
    cfs_autoclose int source = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (source < 0)
        return cfs_fail_errno("cannot open %s", path);
    cfs_autoclose int stamps = write_stamps(known);
    CFS_TRY(stamps);
    cfs_autoconfined struct cfs_confined reader = {0};
    CFS_TRY(cfs_confined_start(CFS_ADVISORIES_PROGRAM, (const char *[]){path, NULL},
                               (const int[]){source, stamps}, 2, &reader));
    int rc = cfs_confined_read(&reader, FEED_WITHIN, TABLE_MAX, NULL, answer);
    return rc < 0 ? cfs_context(rc, "%s", path) : 0;
}

static bool is_well_formed(const json_t *record)
{
    cfs_autostrings struct cfs_strings selectors = {0};
    cfs_advisory_selectors(record, &selectors);
    for (size_t i = 0; i < selectors.count; i++)
        if (!cfs_purl_split(selectors.items[i], &(struct cfs_purl){""}))
            return false;
    return true;
}

static void take_record(json_t *records, const char *id, json_t *record, struct cfs_feed *feed)
{
    const char *old = cfs_json_text(records, id);
    const char *new = json_string_value(record), *time = from_field(new, MODIFIED);
    bool older = new &&strncmp(time, from_field(old, MODIFIED), strcspn(time, "\t")) < 0;
    if (older || strcmp(from_field(old, SELECTORS), from_field(new, SELECTORS)) == 0) {
        feed->unchanged++;
    } else if (*from_field(new, SELECTORS)) {
        feed->revoking++;
        cfs_advisory_selectors(record, &feed->added);
    } else {
        feed->lifted++;
    }
    if (older || strcmp(old ? old : "", new ? new : "") == 0)
        return;
    feed->differs = true;
    (void)(new ? json_object_set_nocheck(records, id, record) : json_object_del(records, id));
}

/* What an earlier form of the record revoked stays, with what this one adds after it. */
static void take_part(json_t *records, const char *id, json_t *record, struct cfs_feed *feed)
{
    cfs_autostrings struct cfs_strings kept = {0}, given = {0};
    cfs_advisory_selectors(json_object_get(records, id), &kept);
    cfs_advisory_selectors(record, &given);
    for (size_t i = 0; i < given.count; i++)
        if (!cfs_strings_has(&kept, given.items[i]))
            cfs_strings_add(&kept, given.items[i]);
    const char *text = json_string_value(record), *time = from_field(text, MODIFIED);
    cfs_autobuf struct cfs_buf line = {0};
    cfs_buf_add(&line, text, strcspn(text, "\t"));
    cfs_buf_printf(&line, "\t%.*s", (int)strcspn(time, "\t"), time);
    for (size_t i = 0; i < kept.count; i++)
        cfs_buf_printf(&line, "\t%s", kept.items[i]);
    json_auto_t *joined = json_string_nocheck((char *)line.data);
    take_record(records, id, joined, feed);
}

static bool is_printable(const char *line)
{
    while ((*line >= ' ' && *line <= '~') || *line == '\t')
        line++;
    return !*line;
}

int cfs_advisories_merge(json_t *records, const char *path, bool undo, struct cfs_feed *out)
{
    cfs_autobuf struct cfs_buf answer = {0};
    CFS_TRY(ask_reader(undo ? NULL : records, path, &answer));
    uint64_t skipped = 0;
    for (char *rest = (char *)answer.data;;) {
        char *line = strsep(&rest, "\n");
        const char *id = rest && is_printable(line) ? strsep(&line, "\t") : NULL;
        json_auto_t *record = id && line ? json_string_nocheck(line) : NULL;
        if (!record || (*id != '!' && !is_well_formed(record)))
            return cfs_fail(-EBADMSG, "%s: its reader failed, as it does past 1 GiB of memory",
                            path);
        if (*id == '=' && cfs_parse_count(line, &skipped) == 0)
            break;
        if (*id == '!')
            cfs_strings_add(&out->problems, line);
        else if (*id == '+' && !undo)
            take_part(records, id + 1, record, out);
        else
            take_record(records, id + (*id == '+'), undo ? NULL : record, out);
    }
    out->unchanged += skipped;
    cfs_strings_sort_unique(&out->added);
    if (out->revoking + out->lifted + out->unchanged)
        return 0;
    return out->problems.count
               ? cfs_fail(-EBADMSG, "no record could be read: %s", out->problems.items[0])
               : cfs_fail(-ENOENT, "%s has no OSV record", path);
}

void cfs_feed_clear(struct cfs_feed *feed)
{
    cfs_strings_clear(&feed->added);
    cfs_strings_clear(&feed->problems);
}
