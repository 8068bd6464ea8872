/* carrelfs-lockfiles. include/carrelfs/lockfiles/lockfiles.h says what it takes and gives. */
#include "carrelfs/common/confine.h"
#include "carrelfs/common/pattern.h"
#include "carrelfs/common/program.h"
#include "lockfiles/reader.h"

#include <unistd.h>

enum { ANSWER_FD = CFS_FIRST_PASSED_FD, FILE_FD, SECOND_FD, THIRD_FD };

/* The caller has checked the size, but an agent may be writing the file still. */
static int read_file(int fd, size_t size_max, struct cfs_buf *out)
{
    ssize_t size = cfs_pread_all(fd, cfs_buf_grow(out, size_max), size_max, 0);
    out->data[out->size = (size_t)CFS_MAX(size, 0)] = '\0';
    if (size < 0)
        return cfs_fail((int)size, "it cannot be read: %s", strerror((int)-size));
    listing_tidy(out);
    return 0;
}

static long minor_version(const char *text)
{
    const char *dot = strchr(text, '.');
    return dot ? strtol(dot + 1, NULL, 10) : 0;
}

static int list(char **words, const struct cfs_buf *file, json_t **answer)
{
    enum { NAME, CPU, LIBC, PYTHON };
    struct platform platform = {words[CPU], strcmp(words[LIBC], "musl") == 0,
                                minor_version(words[LIBC]), minor_version(words[PYTHON])};
    /* A project without these, or with broken ones, asks for nothing special. */
    cfs_autobuf struct cfs_buf text = {0};
    json_auto_t *manifest = NULL;
    json_auto_t *settings = NULL;
    if (read_file(SECOND_FD, CFS_PROJECT_FILE_MAX, &text) == 0)
        (void)listing_json((char *)text.data, &manifest);
    cfs_buf_clear(&text);
    if (read_file(THIRD_FD, CFS_PROJECT_FILE_MAX, &text) == 0)
        (void)cfs_yaml_parse(text.data, text.size, &settings);
    node_read_settings(manifest, settings, &platform);
    return listing_read(words[NAME], file, &platform, answer);
}

static int releases(char **words, const struct cfs_buf *file, json_t **answer)
{
    return releases_read(words[0], (char *)file->data, answer);
}

static int search(char **words, const struct cfs_buf *file, json_t **answer)
{
    cfs_auto(cfs_pattern) pattern = NULL;
    CFS_TRY(cfs_pattern_new(words[0], CFS_PATTERN_SEARCH, &pattern));
    int found = cfs_pattern_find(pattern, (char *)file->data, file->size, 0);
    CFS_TRY(found);
    *answer = json_pack("{s:b}", "found", found);
    return 0;
}

/* With no key, it only checks that the file is JSON. */
static int member(char **words, const struct cfs_buf *file, json_t **answer)
{
    json_auto_t *value = NULL;
    CFS_TRY(listing_json((char *)file->data, &value));
    *answer = json_pack("{s:s*}", "text", cfs_json_text(value, words[0]));
    return 0;
}

static int add_text(const char *text, size_t size, void *out)
{
    cfs_buf_add(out, text, size);
    return 0;
}

/* Aliases can make a small file into a huge value, which the limit on memory stops. */
static int yaml_to_json(char **words, const struct cfs_buf *file, json_t **answer)
{
    (void)words;
    json_auto_t *value = NULL;
    CFS_TRY(cfs_yaml_parse(file->data, file->size, &value));
    cfs_autobuf struct cfs_buf text = {0};
    if (json_dump_callback(value, add_text, &text, JSON_COMPACT) < 0)
        return cfs_fail(-EBADMSG, "it cannot be written as JSON");
    if (cfs_write_all(SECOND_FD, text.data, text.size) < 0)
        return cfs_fail_errno("its JSON cannot be written");
    *answer = json_object();
    return 0;
}

static int run(int argc, char **argv, json_t **answer)
{
    static const struct {
        const char *name;
        int words;
        int (*run)(char **words, const struct cfs_buf *file, json_t **answer);
    } TASKS[] = {
        {"list", 4, list},   {"releases", 1, releases}, {"search", 1, search},
        {"json", 0, member}, {"member", 1, member},     {"yaml", 0, yaml_to_json},
    };
    /* libzip reads its descriptor through a copy of it. */
    CFS_TRY(cfs_confine_process(&(struct cfs_confinement){.calls = (const char *[]){"dup", NULL},
                                                          .memory_max = CFS_LOCKFILE_MEMORY_MAX}));
    if (argc == 2 && strcmp(argv[1], "go-zip") == 0)
        return go_zip_digest(FILE_FD, answer);
    if (argc == 2 && strcmp(argv[1], "claims") == 0)
        return claims_serve(ANSWER_FD, FILE_FD);
    for (size_t i = 0; i < CFS_COUNT(TASKS); i++) {
        if (argc != 2 + TASKS[i].words || strcmp(argv[1], TASKS[i].name) != 0)
            continue;
        cfs_autobuf struct cfs_buf file = {0};
        CFS_TRY(read_file(FILE_FD, CFS_LOCKFILE_SIZE_MAX, &file));
        return TASKS[i].run(argv + 2, &file, answer);
    }
    return cfs_fail(-EINVAL, CFS_LOCKFILES_PROGRAM " is for carrelfs to run");
}

int main(int argc, char **argv)
{
    cfs_program_begin(CFS_LOCKFILES_PROGRAM);
    /* Out of memory, jansson would leave values out and go on. */
    json_set_alloc_funcs(cfs_alloc, free);
    json_t *answer = NULL;
    if (run(argc, argv, &answer) < 0)
        answer = json_pack("{s:o}", "error", cfs_json_bytes(cfs_error()));
    char *text = json_dumps(answer, JSON_COMPACT);
    _exit(text && cfs_write_all(ANSWER_FD, text, strlen(text)) == 0 ? EXIT_SUCCESS : EXIT_FAILURE);
}
