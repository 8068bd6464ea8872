/* Finding a view's folder, and reading the files in it that the operator's commands wrote. */
#include "carrelfs/common/view-folder.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#define SCRATCH_PREFIX "+"

struct cfs_text cfs_views_scratch_name(void)
{
    return cfs_random_name(SCRATCH_PREFIX);
}

bool cfs_views_is_scratch(const char *name)
{
    return cfs_has_prefix(name, SCRATCH_PREFIX) && name[1] && strlen(name) <= CFS_PRINCIPAL_MAX &&
           !name[1 + strspn(name + 1, "0123456789abcdef")];
}

int cfs_views_check_name(const char *name)
{
    return cfs_views_is_scratch(name) ? 0 : cfs_principal_check(name);
}

int cfs_views_folder(const struct cfs_store *store, const char *name)
{
    CFS_TRY(cfs_views_check_name(name));
    int fd = cfs_open_dir(store->fd, cfs_view_path(name, NULL).text);
    if (fd == -ENOENT)
        return cfs_fail(fd,
                        "there is no view of %s in %s; 'carrelfs view list' shows those there are",
                        name, store->path);
    return fd;
}

bool cfs_view_rebase_is_pending(int folder_fd)
{
    return faccessat(folder_fd, CFS_VIEW_NEXT_IDENTITY, F_OK, 0) == 0;
}

int cfs_view_identity_load(int folder_fd, struct cfs_view_identity *out)
{
    json_auto_t *json = NULL;
    int rc = cfs_json_load(folder_fd, CFS_VIEW_NEXT_IDENTITY, &json);
    if (rc == -ENOENT)
        rc = cfs_json_load(folder_fd, CFS_VIEW_IDENTITY, &json);
    /* A store of format 1 that is read-only or full has not been migrated, and has it here. */
    if (rc == -ENOENT)
        rc = cfs_json_load(folder_fd, CFS_VIEW_STATE "/" CFS_VIEW_IDENTITY, &json);
    CFS_TRY(rc);
    const char *base = NULL;
    json_int_t created = 0;
    json_int_t salt = 0;
    if (json_unpack(json, "{s:s, s:I, s:I}", "base", &base, "created", &created, "salt", &salt) <
            0 ||
        cfs_digest_parse(base, &out->base) < 0)
        return cfs_fail(-EBADMSG, CFS_VIEW_IDENTITY " is damaged");
    out->created = created;
    out->salt = (uint64_t)salt;
    return 0;
}
