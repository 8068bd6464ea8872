/* carrelfs-advisories. include/carrelfs/advisories/advisories.h says what it takes and gives. */
#include "advisories/record.h"
#include "carrelfs/advisories/advisories.h"
#include "carrelfs/common/confine.h"
#include "carrelfs/common/program.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>
#include <zip.h>

#define MEMORY_MAX CFS_GIB
#define FILE_MAX (32 * CFS_MIB)
#define DEPTH_MAX 16

enum { ANSWER_FD = CFS_FIRST_PASSED_FD, SOURCE_FD, STAMPS_FD };

struct reader {
    json_t *known;  /* its keys are stamps */
    json_t *others; /* its keys are the ecosystems that were passed over */
    size_t skipped;
    struct cfs_buf text, answer;
};

static void flush(struct reader *reader)
{
    if (cfs_write_all(ANSWER_FD, reader->answer.data, reader->answer.size) < 0)
        _exit(EXIT_FAILURE);
    reader->answer.size = 0;
}

static void note(struct reader *reader, const char *name, int rc)
{
    cfs_autofree char *line = rc < 0 ? cfs_format("%.300s: %s", name, cfs_error()) : NULL;
    cfs_autofree char *shown = line ? cfs_escape(line) : NULL;
    if (shown)
        cfs_buf_printf(&reader->answer, "!\t%s\n", shown);
    if (reader->answer.size > CFS_MIB)
        flush(reader);
}

/* Gives false if a file in this state has been read before. */
static bool stamp(struct reader *reader, const char *name, const uint64_t *state, size_t size,
                  struct cfs_text *out)
{
    uint64_t hash = XXH3_64bits_withSeed(name, strlen(name), XXH3_64bits(state, size));
    snprintf(out->text, sizeof out->text, "%jx", (uintmax_t)hash);
    bool known = json_object_get(reader->known, out->text);
    reader->skipped += known;
    return !known;
}

/* Only a file of one good record has a stamp, so that a problem is named each time. */
static int read_text(struct reader *reader, const char *name, const char *stamped)
{
    const char *text = (const char *)reader->text.data;
    size_t bom = cfs_bom_size(text), i = 0;
    json_error_t error;
    json_auto_t *json = json_loadb(text + bom, reader->text.size - bom, JSON_ALLOW_NUL, &error);
    if (!json)
        return cfs_fail(-EBADMSG, "line %d: %s", error.line, error.text);
    const json_t *list = json_is_array(json) ? json : json_object_get(json, "vulns"),
                 *record = NULL;
    json_array_foreach (list, i, record)
        note(reader, name, advisory_read(record, "-", reader->others, &reader->answer));
    return list ? 0 : advisory_read(json, stamped, reader->others, &reader->answer);
}

static int make_room(struct reader *reader, uint64_t size)
{
    if (size > FILE_MAX)
        return cfs_fail(-EFBIG, "it is larger than %s", cfs_size_text(FILE_MAX).text);
    reader->text.size = 0;
    cfs_buf_grow(&reader->text, size);
    return 0;
}

static int read_member(struct reader *reader, zip_t *zip, const zip_stat_t *member)
{
    struct cfs_text stamped;
    const uint64_t state[] = {member->crc, member->size, member->comp_size};
    if (!stamp(reader, member->name, state, sizeof state, &stamped))
        return 0;
    CFS_TRY(make_room(reader, member->size));
    zip_file_t *file = zip_fopen_index(zip, member->index, 0);
    /* The byte more has libzip check the sum. */
    zip_int64_t size = file ? zip_fread(file, reader->text.data, member->size + 1) : -1;
    if (!file || zip_fclose(file) != 0 || size != (zip_int64_t)member->size)
        return cfs_fail(-EBADMSG, "it cannot be unpacked");
    return read_text(reader, member->name, stamped.text);
}

static bool is_wanted(const char *name)
{
    return cfs_has_suffix(name, ".json") && *basename(name) != '.';
}

static int read_zip(struct reader *reader, int fd)
{
    zip_t *zip = zip_fdopen(dup(fd), 0, NULL);
    if (!zip)
        return cfs_fail(-EBADMSG, "it is no whole zip file");
    zip_stat_t member;
    for (zip_uint64_t i = 0; zip_stat_index(zip, i, 0, &member) == 0; i++)
        if (is_wanted(member.name))
            note(reader, member.name, read_member(reader, zip, &member));
    zip_discard(zip);
    return 0;
}

static int read_any(struct reader *reader, int fd, const char *name, unsigned depth);

static int read_folder(struct reader *reader, int fd, const char *name, unsigned depth)
{
    cfs_autostrings struct cfs_strings names = {0};
    CFS_TRY(depth < DEPTH_MAX ? cfs_list_dir(fd, ".", &names)
                              : cfs_fail(-ELOOP, "it lies too deep"));
    for (size_t i = 0; i < names.count; i++) {
        const char *each = names.items[i];
        bool file = is_wanted(each) || cfs_has_suffix(each, ".zip");
        if (*each == '.')
            continue;
        cfs_autofree char *path = cfs_format("%s/%s", name, each);
        cfs_autoclose int inner = openat(
            fd, each, O_RDONLY | O_NONBLOCK | O_CLOEXEC | (file ? 0 : O_DIRECTORY | O_NOFOLLOW));
        if (inner >= 0)
            note(reader, path, read_any(reader, inner, path, depth + 1));
        else if (errno != ENOTDIR && errno != ELOOP)
            note(reader, path, cfs_fail_errno("it cannot be opened"));
    }
    return 0;
}

static int read_any(struct reader *reader, int fd, const char *name, unsigned depth)
{
    struct stat file;
    if (fstat(fd, &file) < 0 || !(S_ISREG(file.st_mode) || S_ISDIR(file.st_mode)))
        return cfs_fail(-EINVAL, "it is no file or folder");
    if (S_ISDIR(file.st_mode))
        return read_folder(reader, fd, name, depth);
    char start[2] = "";
    if (pread(fd, start, sizeof start, 0) > 0 && memcmp(start, "PK", sizeof start) == 0)
        return read_zip(reader, fd);
    struct cfs_text stamped;
    const uint64_t state[] = {file.st_ino, (uint64_t)file.st_size, (uint64_t)file.st_ctim.tv_sec,
                              (uint64_t)file.st_ctim.tv_nsec};
    /* A file that is changed twice in one tick of the clock keeps its time. */
    if (file.st_ctim.tv_sec >= cfs_now() / CFS_SECOND - 1)
        stamped = (struct cfs_text){"-"};
    else if (!stamp(reader, basename(name), state, sizeof state, &stamped))
        return 0;
    CFS_TRY(make_room(reader, (uint64_t)file.st_size));
    if (cfs_pread_all(fd, reader->text.data, reader->text.size, 0) != file.st_size)
        return cfs_fail(-EIO, "it cannot be read");
    return read_text(reader, name, stamped.text);
}

static int run(struct reader *reader, const char *name)
{
    struct stat source, stamps;
    if (fstat(SOURCE_FD, &source) < 0 || fstat(STAMPS_FD, &stamps) < 0)
        return cfs_fail(-EINVAL, CFS_ADVISORIES_PROGRAM " is for carrelfs to run");
    /* libzip reads its descriptor through a copy of it. */
    CFS_TRY(cfs_confine_process(
        &(struct cfs_confinement){.paths = &(struct cfs_allowed_path){SOURCE_FD, "."},
                                  .path_count = S_ISDIR(source.st_mode),
                                  .calls = (const char *[]){"dup", NULL},
                                  .memory_max = MEMORY_MAX}));
    char *rest = cfs_buf_grow(&reader->text, (size_t)stamps.st_size);
    CFS_TRY(cfs_pread_all(STAMPS_FD, rest, reader->text.size, 0));
    for (char *line; (line = strsep(&rest, "\n"));)
        json_object_set_new_nocheck(reader->known, line, json_true());
    return read_any(reader, SOURCE_FD, name, 0);
}

int main(int argc, char **argv)
{
    cfs_program_begin(CFS_ADVISORIES_PROGRAM);
    struct reader reader = {json_object(), json_object()};
    const char *name = argc > 1 ? argv[1] : "";
    note(&reader, name, run(&reader, name));
    const char *other = NULL;
    const json_t *unused = NULL;
    json_object_foreach (reader.others, other, unused)
        note(&reader, name,
             cfs_fail(-ENOTSUP, "nothing is revoked in the ecosystem \"%.100s\"", other));
    cfs_buf_printf(&reader.answer, "=\t%zu\n", reader.skipped);
    flush(&reader);
    _exit(EXIT_SUCCESS);
}
