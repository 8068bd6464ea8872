/* Choosing operations, and writing down what they gave. */
#include "actor.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sodium.h>
#include <stdio.h>
#include <string.h>
#include <sys/xattr.h>
#include <xxhash.h>

#define CONTENTS 4
#define FIXED_TIMES_BEFORE 1000000 /* a time that an operation set, not the clock */

unsigned roll(struct dice *dice, unsigned sides)
{
    if (dice->bytes.data)
        return cfs_take_u8(&dice->bytes) % sides;
    dice->state++;
    return (unsigned)(XXH3_64bits(&dice->state, sizeof dice->state) % sides);
}

#define PICK(dice, array) ((array)[roll(dice, CFS_COUNT(array))])

static void roll_path(struct dice *dice, char *out)
{
    static const unsigned DEPTHS[] = {1, 1, 1, 2, 2, 2, 2, 3};
    for (unsigned left = PICK(dice, DEPTHS); left; left--) {
        *out++ = (char)('a' + roll(dice, left > 1 ? 2 : 5));
        *out++ = left > 1 ? '/' : '\0';
    }
}

struct op op_roll(struct dice *dice)
{
    static const enum op_kind KINDS[] = {
        OP_CREATE, OP_CREATE, OP_CREATE,   OP_MKDIR,    OP_MKDIR,       OP_SYMLINK,   OP_FIFO,
        OP_UNLINK, OP_UNLINK, OP_UNLINK,   OP_RMDIR,    OP_RENAME,      OP_RENAME,    OP_RENAME,
        OP_LINK,   OP_LOOK,   OP_LOOK,     OP_LIST,     OP_CHMOD,       OP_UTIME,     OP_SETXATTR,
        OP_OPEN,   OP_OPEN,   OP_WRITE,    OP_WRITE,    OP_WRITE,       OP_WRITE,     OP_WRITE,
        OP_READ,   OP_READ,   OP_TRUNCATE, OP_TRUNCATE, OP_REMOVEXATTR, OP_FALLOCATE, OP_FSYNC};
    static const uint64_t OFFSETS[] = {0, 0, 0, 0, 0, 1, 4096, 5000, 70000, CFS_CHUNK, 400000};
    static const uint64_t SIZES[] = {1, 100, 100, 4096, 9000, 9000, CFS_CHUNK, OP_DATA_MAX};
    struct op op = {.kind = PICK(dice, KINDS)};
    roll_path(dice, op.path);
    roll_path(dice, op.other);
    op.offset = PICK(dice, OFFSETS);
    op.size = PICK(dice, SIZES);
    op.variant = roll(dice, 60);
    op.handle = roll(dice, HANDLES);
    op.by_handle = op.kind > OP_OPEN && roll(dice, 2);
    return op;
}

const uint8_t *op_data(unsigned variant)
{
    static uint8_t data[CONTENTS][OP_DATA_MAX];
    static bool made;
    /* The last one stays zeros. */
    for (uint8_t i = 0; !made && i < CONTENTS - 1; i++)
        randombytes_buf_deterministic(data[i], OP_DATA_MAX, (uint8_t[randombytes_SEEDBYTES]){i});
    made = true;
    return data[variant % CONTENTS];
}

unsigned op_rename_flags(const struct op *op)
{
    static const unsigned FLAGS[] = {0, 0, RENAME_NOREPLACE, RENAME_EXCHANGE};
    return FLAGS[op->variant % CFS_COUNT(FLAGS)];
}

int op_fallocate_mode(const struct op *op)
{
    static const int MODES[] = {0, FALLOC_FL_KEEP_SIZE, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE};
    return MODES[op->variant % CFS_COUNT(MODES)];
}

const char *op_xattr_name(const struct op *op)
{
    return op->variant % 2 ? "user.one" : "user.two";
}

int op_xattr_flags(const struct op *op)
{
    static const int FLAGS[] = {0, XATTR_CREATE, XATTR_REPLACE};
    return FLAGS[op->variant % CFS_COUNT(FLAGS)];
}

mode_t op_mode(const struct op *op)
{
    static const mode_t MODES[] = {0700, 0711, 0744, 0755};
    return MODES[op->variant % CFS_COUNT(MODES)];
}

static void note_stat(struct actor *actor, const struct stat *file)
{
    struct cfs_buf *seen = &actor->seen;
    cfs_buf_printf(seen, " mode=%o", file->st_mode);
    if (!S_ISDIR(file->st_mode))
        cfs_buf_printf(seen, " size=%jd links=%ju", (intmax_t)file->st_size,
                       (uintmax_t)file->st_nlink);
    if (file->st_atim.tv_sec < FIXED_TIMES_BEFORE && actor->detail > DETAIL_POSIX)
        cfs_buf_printf(seen, " atime=%jd", (intmax_t)file->st_atim.tv_sec);
    if (actor->detail >= DETAIL_BUT_CLOCK)
        cfs_buf_printf(seen, " ino=%ju links=%ju size=%jd blocks=%jd blksize=%jd owner=%u:%u",
                       (uintmax_t)file->st_ino, (uintmax_t)file->st_nlink, (intmax_t)file->st_size,
                       (intmax_t)file->st_blocks, (intmax_t)file->st_blksize, file->st_uid,
                       file->st_gid);
    const struct timespec times[] = {file->st_atim, file->st_mtim, file->st_ctim};
    for (size_t i = 0; i < CFS_COUNT(times) && actor->detail == DETAIL_EVERYTHING; i++)
        cfs_buf_printf(seen, " %jd.%ld", (intmax_t)times[i].tv_sec, times[i].tv_nsec);
}

static void note_xattr(struct actor *actor, int64_t file, const char *name)
{
    cfs_autobuf struct cfs_buf value = {0};
    int rc = actor->backend->xattr(actor, file, name, &value);
    size_t compared = value.size;
    /* The signatures, and the signer's payload, are of the view's own key. */
    if (rc == 0 && strcmp(name, CFS_XATTR_PROVENANCE) == 0 && actor->detail == DETAIL_EVERYTHING)
        compared = (size_t)(strstr((char *)value.data, "\"signatures\"") - (char *)value.data);
    else if (strcmp(name, CFS_XATTR_PROVENANCE) == 0 || strcmp(name, CFS_XATTR_SIGNER) == 0)
        compared = 0;
    cfs_buf_printf(&actor->seen, " %s=%d:%zu:%" PRIx64, name, rc, value.size,
                   (uint64_t)XXH3_64bits(value.data, compared));
}

static void note_xattrs(struct actor *actor, int64_t file)
{
    cfs_autobuf struct cfs_buf list = {0};
    cfs_autostrings struct cfs_strings names = {0};
    cfs_buf_printf(&actor->seen, " xattrs=%d", actor->backend->xattr(actor, file, NULL, &list));
    for (size_t at = 0; at < list.size; at += strlen((char *)list.data + at) + 1) {
        const char *name = (char *)list.data + at;
        if (actor->detail > DETAIL_POSIX ||
            (cfs_has_prefix(name, "user.") && !cfs_has_prefix(name, CFS_XATTR_PREFIX)))
            cfs_strings_add(&names, name);
    }
    if (actor->detail == DETAIL_POSIX)
        cfs_strings_sort(&names);
    for (size_t i = 0; i < names.count; i++)
        note_xattr(actor, file, names.items[i]);
}

static void note_bytes(struct actor *actor, int64_t file, uint64_t offset, size_t size)
{
    cfs_autofree void *data = cfs_resize(NULL, size + 1, 1);
    ssize_t count = actor->backend->read(actor, file, offset, size + 1, data);
    cfs_buf_printf(&actor->seen, " read=%zd:%" PRIx64, count,
                   (uint64_t)XXH3_64bits(data, count > 0 ? (size_t)count : 0));
}

static void note_file(struct actor *actor, int64_t file, const struct stat *attributes)
{
    note_stat(actor, attributes);
    if (S_ISREG(attributes->st_mode) || S_ISDIR(attributes->st_mode))
        note_xattrs(actor, file);
    if (S_ISREG(attributes->st_mode) || S_ISLNK(attributes->st_mode))
        note_bytes(actor, file, 0, (size_t)attributes->st_size);
}

static int note_list(struct actor *actor, int64_t file, struct cfs_strings *names)
{
    int rc = actor->backend->list(actor, file, names);
    if (actor->detail == DETAIL_POSIX)
        cfs_strings_sort(names);
    for (size_t i = 0; i < names->count; i++)
        cfs_buf_printf(&actor->seen, " %s", names->items[i]);
    return rc;
}

static int do_on_file(struct actor *actor, int64_t file, const struct op *op)
{
    struct stat attributes;
    CFS_TRY(actor->backend->stat(actor, file, &attributes));
    cfs_autostrings struct cfs_strings names = {0};
    if (op->kind == OP_LOOK) {
        note_file(actor, file, &attributes);
        return 0;
    }
    if (op->kind == OP_LIST)
        return S_ISDIR(attributes.st_mode) ? note_list(actor, file, &names) : -ENOTDIR;
    if (!S_ISREG(attributes.st_mode) && (op->kind >= OP_OPEN || !S_ISDIR(attributes.st_mode)))
        return -EBADF;
    if (op->kind == OP_READ)
        note_bytes(actor, file, op->offset, op->size);
    else if (op->kind != OP_OPEN)
        CFS_TRY(actor->backend->change_file(actor, file, op));
    CFS_TRY(actor->backend->stat(actor, file, &attributes));
    if (op->kind == OP_UTIME)
        cfs_buf_printf(&actor->seen, " mtime=%jd.%ld", (intmax_t)attributes.st_mtim.tv_sec,
                       attributes.st_mtim.tv_nsec);
    note_stat(actor, &attributes);
    return 0;
}

static int do_op(struct actor *actor, const struct op *op)
{
    if (op->kind < OP_LOOK)
        return actor->backend->change_name(actor, op);
    int64_t *handle = &actor->handles[op->handle];
    if (op->by_handle)
        return *handle ? do_on_file(actor, *handle, op) : -EBADF;
    int64_t file = actor->backend->find(actor, op->path);
    if (file < 0)
        return (int)file;
    int rc = do_on_file(actor, file, op);
    if (rc == 0 && op->kind == OP_OPEN) {
        int64_t closed = *handle;
        *handle = file;
        file = closed;
    }
    if (file)
        actor->backend->release(actor, file);
    return rc;
}

int actor_do(struct actor *actor, const struct op *op)
{
    actor->caller.request++;
    cfs_buf_printf(&actor->seen,
                   "op %d %s %s at=%" PRIu64 " size=%" PRIu64 " variant=%u handle=%d:", op->kind,
                   op->path, op->other, op->offset, op->size, op->variant,
                   op->by_handle ? (int)op->handle : -1);
    int rc = do_op(actor, op);
    cfs_buf_printf(&actor->seen, " -> %d", rc);
    struct statvfs figures;
    if (actor->detail > DETAIL_POSIX && actor->backend->statfs(actor, &figures) == 0)
        cfs_buf_printf(&actor->seen, " statfs=%ju/%ju/%ju,%ju/%ju", (uintmax_t)figures.f_bavail,
                       (uintmax_t)figures.f_bfree, (uintmax_t)figures.f_blocks,
                       (uintmax_t)figures.f_ffree, (uintmax_t)figures.f_files);
    cfs_buf_u8(&actor->seen, '\n');
    return rc;
}

static void survey_file(struct actor *actor, int64_t file, const char *path)
{
    struct stat attributes;
    int rc = file < 0 ? (int)file : actor->backend->stat(actor, file, &attributes);
    cfs_buf_printf(&actor->seen, "%s: %d", path, rc);
    if (rc == 0 && *path)
        note_file(actor, file, &attributes);
    cfs_autostrings struct cfs_strings names = {0};
    if (rc == 0 && S_ISDIR(attributes.st_mode))
        (void)note_list(actor, file, &names);
    cfs_buf_u8(&actor->seen, '\n');
    for (size_t i = 0; i < names.count; i++) {
        if (names.items[i][0] == '.')
            continue;
        cfs_autofree char *below = cfs_format("%s/%s", path, names.items[i]);
        int64_t child = actor->backend->find(actor, below);
        survey_file(actor, child, below);
        if (child > 0)
            actor->backend->release(actor, child);
    }
}

void actor_survey(struct actor *actor)
{
    int64_t root = actor->backend->find(actor, "");
    survey_file(actor, root, "");
    if (root > 0)
        actor->backend->release(actor, root);
    for (size_t i = 0; i < HANDLES; i++)
        if (actor->handles[i])
            survey_file(actor, actor->handles[i], "handle");
}

void actor_close_handles(struct actor *actor)
{
    for (size_t i = 0; i < HANDLES; i++) {
        int64_t file = actor->handles[i];
        actor->handles[i] = 0;
        if (file)
            actor->backend->release(actor, file);
    }
}

void actor_clear(struct actor *actor)
{
    actor_close_handles(actor);
    cfs_closep(&actor->root);
    cfs_buf_clear(&actor->seen);
}

const char *actors_differ(struct actor *a, struct actor *b)
{
    static char report[2048];
    const char *one = a->seen.size ? (char *)a->seen.data : "";
    const char *two = b->seen.size ? (char *)b->seen.data : "";
    size_t line = 0;
    for (size_t at = 0; one[at] == two[at]; at++) {
        if (!one[at]) {
            a->seen.size = b->seen.size = 0;
            return NULL;
        }
        if (one[at] == '\n')
            line = at + 1;
    }
    (void)snprintf(report, sizeof report, "\n  %.*s\n  %.*s", (int)strcspn(one + line, "\n"),
                   one + line, (int)strcspn(two + line, "\n"), two + line);
    return report;
}
