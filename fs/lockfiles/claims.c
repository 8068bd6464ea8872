/* The task `claims`: which packages the files in a tool's cache name. */
#include "lockfiles/reader.h"

#include "carrelfs/common/pattern.h"

#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

void claims_add(FILE *out, enum cfs_claim_field field, const char *text)
{
    (void)fprintf(out, "%c%s%c", field, text, '\0');
}

void claims_package(FILE *out, const char *name, const char *version)
{
    claims_add(out, CFS_CLAIM_NAME, name);
    claims_add(out, CFS_CLAIM_VERSION, version);
}

static void claims_of_archive(FILE *out, const char *const *words, const uint8_t *data, size_t size)
{
    cfs_auto(cfs_pattern) pattern = NULL;
    if (cfs_pattern_new(words[CFS_WORD_SEARCH], CFS_PATTERN_SEARCH, &pattern) < 0 ||
        cfs_pattern_find(pattern, (const char *)data, size, 0) <= 0)
        return;
    cfs_autofree char *name = cfs_pattern_group(pattern, "name");
    cfs_autofree char *version = cfs_pattern_group(pattern, "version");
    claims_package(out, name ? name : words[CFS_WORD_NAME],
                   version ? version : words[CFS_WORD_VERSION]);
    claims_add(out, CFS_CLAIM_OWN, "");
}

static void answer(FILE *out, uint8_t *data, const uint8_t *end)
{
    enum cfs_claims_format format = *data++;
    const char *words[CFS_WORDS];
    for (size_t i = 0; i < CFS_WORDS; data += strlen(words[i++]) + 1)
        words[i] = (const char *)data;
    size_t size = (size_t)(end - data);
    if (format == CFS_CLAIMS_NPM_INDEX)
        claims_of_npm_index(out, data, size);
    else if (format == CFS_CLAIMS_PNPM_JSON)
        claims_of_pnpm_json(out, data, size);
    else if (format == CFS_CLAIMS_PNPM_DATABASE)
        claims_of_pnpm_database(out, data, size);
    else
        claims_of_archive(out, words, data, size);
}

/* A request is mapped, so that a large database does not count against the limit on memory. */
int claims_serve(int socket, int request)
{
    /* A JSON file that needs more memory than there is counts as malformed, and ends nothing. */
    json_set_alloc_funcs(malloc, free);
    FILE *out = fdopen(socket, "w");
    struct stat file;
    for (char asked; out && read(socket, &asked, 1) == 1 && fstat(request, &file) == 0;) {
        size_t size = (size_t)file.st_size;
        uint8_t *data = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, request, 0);
        if (data == MAP_FAILED)
            break;
        answer(out, data, data + size);
        (void)munmap(data, size);
        if (fputc('\0', out) == EOF || fflush(out) == EOF)
            break;
    }
    return cfs_fail(-EPIPE, "no more files can be read");
}
