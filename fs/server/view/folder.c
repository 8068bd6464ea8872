/* The files that a view's folder starts with. */
#include "internal.h"

#include <sodium.h>

#define IDENTITY_FILE "view.json"
#define SIGNER_FILE "signer"

void view_signer_put(struct cfs_buf *out, const struct cfs_signer *signer)
{
    cfs_buf_add(out, &signer->key, sizeof signer->key);
    cfs_buf_add(out, &signer->issuer, sizeof signer->issuer);
    cfs_buf_add(out, &signer->signature, sizeof signer->signature);
}

void view_signer_take(struct cfs_cursor *cursor, struct cfs_signer *out)
{
    cfs_take_into(cursor, &out->key, sizeof out->key);
    cfs_take_into(cursor, &out->issuer, sizeof out->issuer);
    cfs_take_into(cursor, &out->signature, sizeof out->signature);
}

int view_signer_load(int folder_fd, struct cfs_signer *out)
{
    cfs_autobuf struct cfs_buf file = {0};
    CFS_TRY(cfs_read_file(folder_fd, SIGNER_FILE, CFS_KIB, &file));
    struct cfs_cursor cursor = {file.data, file.size, false};
    view_signer_take(&cursor, out);
    return cursor.bad || cursor.left ? cfs_fail(-EBADMSG, "its signer file is damaged") : 0;
}

int view_identity_load(int state_fd, struct identity *out)
{
    json_auto_t *json = NULL;
    CFS_TRY(cfs_json_load(state_fd, IDENTITY_FILE, &json));
    const char *base = NULL;
    json_int_t created = 0;
    json_int_t salt = 0;
    if (json_unpack(json, "{s:s, s:I, s:I}", "base", &base, "created", &created, "salt", &salt) <
            0 ||
        cfs_digest_parse(base, &out->base) < 0)
        return cfs_fail(-EBADMSG, IDENTITY_FILE " is damaged");
    out->created = created;
    out->salt = (uint64_t)salt;
    return 0;
}

static int create_empty(int dirfd, const char *name)
{
    cfs_autoclose int fd = openat(dirfd, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    return fd < 0 || fsync(fd) < 0 ? cfs_fail_errno("cannot make %s", name) : 0;
}

static int create_dir(int dirfd, const char *name)
{
    cfs_autoclose int fd = cfs_make_dir(dirfd, name);
    if (fd < 0)
        return fd;
    return fsync(fd) < 0 ? cfs_fail_errno("cannot make %s", name) : 0;
}

int view_state_create(int folder_fd, const char *state, const struct cfs_digest *base)
{
    cfs_autoclose int fd = cfs_make_dir(folder_fd, state);
    if (fd < 0)
        return fd;
    CFS_TRY(create_dir(fd, "work"));
    CFS_TRY(create_empty(fd, "journal.0"));
    CFS_TRY(create_empty(fd, "journal.1"));
    CFS_TRY(create_empty(fd, "index.db"));
    uint64_t salt = 0;
    randombytes_buf(&salt, sizeof salt);
    json_auto_t *json = json_pack("{s:s, s:I, s:I}", "base", cfs_hex(base).text, "created",
                                  (json_int_t)cfs_now(), "salt", (json_int_t)(salt >> 1));
    return cfs_json_save(fd, IDENTITY_FILE, json);
}

int view_folder_fill(const struct cfs_store *store, int folder_fd, const char *name,
                     const struct cfs_digest *base)
{
    CFS_TRY(view_state_create(folder_fd, STATE_DIR, base));
    CFS_TRY(create_dir(folder_fd, "refs"));
    CFS_TRY(create_empty(folder_fd, LOCK_FILE));

    cfs_auto(cfs_key) key = NULL;
    cfs_auto(cfs_key) store_key = NULL;
    CFS_TRY(cfs_key_new(&key));
    CFS_TRY(cfs_store_key(store, &store_key));
    struct cfs_signer signer;
    cfs_signer_issue(store_key, name, cfs_key_public(key), &signer);
    cfs_autobuf struct cfs_buf bytes = {0};
    view_signer_put(&bytes, &signer);
    CFS_TRY(cfs_key_save(key, folder_fd, "key"));
    return cfs_replace_file(folder_fd, SIGNER_FILE, bytes.data, bytes.size);
}
