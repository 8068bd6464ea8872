/* The files that a view's folder starts with. */
#include "internal.h"

#include <sodium.h>

static int create_empty(int dirfd, const char *name)
{
    cfs_autoclose int fd = openat(dirfd, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    return fd < 0 || fsync(fd) < 0 ? cfs_fail_errno("cannot make %s", name) : 0;
}

static int create_dir(int dirfd, const char *name)
{
    cfs_autoclose int fd = cfs_make_dir(dirfd, name);
    CFS_TRY(fd);
    return fsync(fd) < 0 ? cfs_fail_errno("cannot make %s", name) : 0;
}

int views_state_create(int folder_fd, const char *state)
{
    cfs_autoclose int fd = cfs_make_dir(folder_fd, state);
    CFS_TRY(fd);
    CFS_TRY(create_dir(fd, CFS_STATE_WORK));
    CFS_TRY(create_empty(fd, CFS_STATE_JOURNAL_0));
    CFS_TRY(create_empty(fd, CFS_STATE_JOURNAL_1));
    CFS_TRY(create_empty(fd, CFS_STATE_INDEX));
    return fsync(fd) < 0 ? cfs_fail_errno("cannot make %s", state) : 0;
}

struct cfs_view_identity views_identity_new(const struct cfs_digest *base)
{
    uint64_t salt = 0;
    randombytes_buf(&salt, sizeof salt);
    /* JSON's integers are signed. */
    return (struct cfs_view_identity){*base, cfs_now(), salt >> 1};
}

int views_identity_save(int folder_fd, const char *file, const struct cfs_view_identity *identity)
{
    json_auto_t *json =
        json_pack("{s:s, s:I, s:I}", "base", cfs_hex(&identity->base).text, "created",
                  (json_int_t)identity->created, "salt", (json_int_t)identity->salt);
    return cfs_json_save(folder_fd, file, json);
}

int views_folder_fill(const struct cfs_store *store, int folder_fd, const char *name,
                      const struct cfs_digest *base)
{
    struct cfs_view_identity identity = views_identity_new(base);
    CFS_TRY(views_state_create(folder_fd, CFS_VIEW_STATE));
    CFS_TRY(create_dir(folder_fd, CFS_VIEW_REFS));
    CFS_TRY(create_empty(folder_fd, CFS_VIEW_LOCK));
    CFS_TRY(views_identity_save(folder_fd, CFS_VIEW_IDENTITY, &identity));

    cfs_auto(cfs_key) key = NULL;
    cfs_auto(cfs_key) store_key = NULL;
    CFS_TRY(cfs_key_new(&key));
    CFS_TRY(cfs_store_key(store, &store_key));
    struct cfs_signer signer;
    cfs_signer_issue(store_key, name, cfs_key_public(key), &signer);
    CFS_TRY(cfs_key_save(key, folder_fd, CFS_VIEW_KEY));
    return cfs_replace_file(folder_fd, CFS_VIEW_SIGNER, &signer, sizeof signer);
}
