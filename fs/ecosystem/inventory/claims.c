/* Asking carrelfs-lockfiles which packages a file names. lockfiles.h has the protocol. */
#include "ecosystem/inventory/claims.h"

#include "ecosystem/profiles/rules.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#define ANSWER_WITHIN (120 * CFS_SECOND)
/* With no '.', a part cannot lie outside the folder of its index. */
#define PART_BYTES "abcdefghijklmnopqrstuvwxyz0123456789-/"

void cfs_claims_reader_clear(struct cfs_claims_reader *reader)
{
    if (reader->program.pid)
        cfs_closep(&reader->request);
    cfs_confined_stop(&reader->program);
}

static int start(struct cfs_claims_reader *reader)
{
    cfs_autoclose int request = memfd_create("request", MFD_CLOEXEC);
    if (request < 0)
        return cfs_fail_errno("cannot start " CFS_LOCKFILES_PROGRAM);
    CFS_TRY(cfs_confined_start(CFS_LOCKFILES_PROGRAM, (const char *[]){"claims", NULL}, &request, 1,
                               &reader->program));
    reader->request = cfs_steal_fd(&request);
    return 0;
}

static void add_words(const struct cfs_claims_file *file, struct cfs_buf *out)
{
    const struct cfs_archive_rule *rule = &file->profile->archive;
    bool archive =
        file->format == CFS_CLAIMS_ARCHIVE && cfs_inventory_is_archive(file->profile, file->path);
    cfs_autofree char *name = archive ? cfs_pattern_group(rule->path, "name") : NULL;
    cfs_autofree char *version = archive ? cfs_pattern_group(rule->path, "version") : NULL;
    const char *words[CFS_WORDS] = {archive ? cfs_pattern_text(rule->match) : NULL, name, version};
    for (size_t i = 0; i < CFS_WORDS; i++) {
        cfs_buf_printf(out, "%s", words[i] ? words[i] : "");
        cfs_buf_u8(out, '\0');
    }
}

static bool is_whole(const struct cfs_buf *answer)
{
    size_t size = answer->size;
    return size && !answer->data[size - 1] && (size == 1 || !answer->data[size - 2]);
}

static int ask(struct cfs_claims_reader *reader, const struct cfs_claims_file *file,
               struct cfs_buf *answer)
{
    if (!reader->program.pid)
        CFS_TRY(start(reader));
    cfs_autobuf struct cfs_buf head = {0};
    cfs_buf_u8(&head, file->format);
    add_words(file, &head);
    size_t size = head.size + file->bytes.size;
    if (ftruncate(reader->request, (off_t)size) < 0 ||
        cfs_pwrite_all(reader->request, head.data, head.size, 0) < 0 ||
        cfs_pwrite_all(reader->request, file->bytes.data, file->bytes.size, head.size) < 0 ||
        send(reader->program.socket, "?", 1, MSG_NOSIGNAL | MSG_DONTWAIT) < 0)
        return cfs_fail_errno("its reader cannot be asked");
    /* No answer needs more than twice the bytes that it is about. */
    CFS_TRY(
        cfs_confined_read(&reader->program, ANSWER_WITHIN, 2 * size + CFS_KIB, is_whole, answer));
    return is_whole(answer) ? 0 : cfs_fail(-EPIPE, "its reader died");
}

/* The caller frees it. NULL if the file lies in no index's folder. */
static char *part_of(const struct cfs_claims_file *file, const char *field,
                     enum cfs_part_kind *kind)
{
    const char *text = field + 1;
    const char *index = strstr(cfs_profile_inside(file->profile, file->path) - 1,
                               file->format == CFS_CLAIMS_NPM_INDEX ? "/index-v5/" : "/index");
    *kind = *field == CFS_CLAIM_ARCHIVE  ? CFS_PART_ARCHIVE
            : *field == CFS_CLAIM_POOLED ? CFS_PART_POOLED
                                         : CFS_PART_PLAIN;
    if (!*text)
        return cfs_strdup(file->path);
    return index ? cfs_format("%.*s/%s", (int)(index - file->path), file->path, text) : NULL;
}

static int visit_fields(const struct cfs_claims_file *file, const char *field,
                        cfs_claim_visitor *visit, void *context)
{
    const char *type = file->profile->purl_type, *name = "";
    cfs_autofree char *purl = NULL;
    for (; *field; field += strlen(field) + 1) {
        const char *text = field + 1;
        if (*field == CFS_CLAIM_NAME) {
            name = text;
        } else if (*field == CFS_CLAIM_VERSION) {
            free(purl);
            purl = type ? cfs_purl_format(type, name, text) : NULL;
        } else if (text[strspn(text, PART_BYTES)]) {
            return cfs_fail(-EPROTO, "its reader's answer is malformed");
        } else {
            enum cfs_part_kind kind;
            cfs_autofree char *path = part_of(file, field, &kind);
            if (path)
                visit(context, purl, &(struct cfs_part){path, kind});
        }
    }
    return 0;
}

int cfs_claims_read(struct cfs_claims_reader *reader, const struct cfs_claims_file *file,
                    cfs_claim_visitor *visit, void *context)
{
    cfs_autobuf struct cfs_buf answer = {0};
    int rc = ask(reader, file, &answer);
    if (rc == 0)
        rc = visit_fields(file, (const char *)answer.data, visit, context);
    if (rc == 0)
        return 0;
    cfs_claims_reader_clear(reader);
    cfs_autofree char *shown = cfs_escape(file->path);
    return cfs_context(rc, "cannot tell which packages %.300s names", shown);
}
