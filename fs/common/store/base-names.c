/* The files that say which base each name points to, and which name each view belongs to. */
#include "carrelfs/common/base-names.h"

#include "common/store/internal.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define ALPHANUMERIC "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"
#define LINE_SIZE_MAX 128
/* This many hex digits are surely the start of an id, such as `base list` prints. */
#define ID_DIGITS 8
/* Fewer than this would too often be the start of one by chance. */
#define LIKELY_ID_DIGITS 4

static bool is_hex(const char *text)
{
    return !text[strspn(text, "0123456789abcdefABCDEF")];
}

static bool is_default(const char *name)
{
    return strcmp(name, CFS_DEFAULT_BASE_NAME) == 0;
}

static char *file_of(const char *name)
{
    return is_default(name) ? cfs_strdup(name) : cfs_format(CFS_DIR_NAMES "/%s", name);
}

int cfs_base_name_check(const char *name)
{
    size_t size = strlen(name);
    if (strspn(name, ALPHANUMERIC) == 0 || strspn(name, ALPHANUMERIC "._-") != size ||
        size > CFS_BASE_NAME_MAX)
        return cfs_fail(-EINVAL,
                        "'%.200s' is not a valid base name: use up to %d letters, digits and "
                        "'._-', starting with a letter or digit",
                        name, CFS_BASE_NAME_MAX);
    if (strcmp(name, "none") == 0 || (size >= ID_DIGITS && is_hex(name)))
        return cfs_fail(-EINVAL,
                        "'%s' stands for one base, and a base name is needed here, such "
                        "as team-a",
                        name);
    return 0;
}

int cfs_base_name_select(struct cfs_store *store, const char *name)
{
    CFS_TRY(cfs_base_name_check(name));
    memmove(store->base_name, name, strlen(name) + 1);
    return 0;
}

bool cfs_base_name_exists(const struct cfs_store *store, const char *name)
{
    cfs_autofree char *file = file_of(name);
    return is_default(name) ||
           (cfs_base_name_check(name) == 0 && faccessat(store->fd, file, F_OK, 0) == 0);
}

/* So short an id is taken only where it cannot be that of another name's base. */
static bool is_short_id(const struct cfs_store *store, const char *text)
{
    struct cfs_digest id;
    return faccessat(store->fd, CFS_DIR_NAMES, F_OK, 0) < 0 &&
           cfs_base_resolve(store, text, &id) == 0;
}

bool cfs_base_name_is_meant(const struct cfs_store *store, const char *text)
{
    if (strcmp(text, "none") == 0 || cfs_has_prefix(text, "sha256:"))
        return false;
    return !is_hex(text) || cfs_base_name_exists(store, text) ||
           (*text && strlen(text) < LIKELY_ID_DIGITS && !is_short_id(store, text));
}

int cfs_base_names_list(const struct cfs_store *store, struct cfs_strings *out)
{
    cfs_autostrings struct cfs_strings files = {0};
    int rc = cfs_list_dir(store->fd, CFS_DIR_NAMES, &files);
    CFS_TRY(rc == -ENOENT ? 0 : rc);
    cfs_strings_add(out, CFS_DEFAULT_BASE_NAME);
    for (size_t i = 0; i < files.count; i++)
        if (cfs_base_name_check(files.items[i]) == 0 && !is_default(files.items[i]))
            cfs_strings_add(out, files.items[i]);
    return 0;
}

int cfs_read_line(int dirfd, const char *file, struct cfs_buf *line)
{
    CFS_TRY(cfs_read_file(dirfd, file, LINE_SIZE_MAX, line));
    line->data[strcspn((const char *)line->data, "\n")] = '\0';
    return 0;
}

int cfs_base_name_read(const struct cfs_store *store, const char *name, struct cfs_digest *out)
{
    cfs_autofree char *file = file_of(name);
    cfs_autobuf struct cfs_buf line = {0};
    *out = (struct cfs_digest){0};
    int rc = cfs_read_line(store->fd, file, &line);
    /* From format 2 on, the default name has its file from the start, so its loss can be seen. */
    if (rc == -ENOENT && (!is_default(name) || store->format < 2))
        return 0;
    if (rc == -ENOENT || (rc == 0 && !cfs_name_parse((const char *)line.data, "", out)))
        return cfs_fail(-EBADMSG,
                        "%s/%s is %s; run carrelfs base use%s%s with an id from "
                        "'carrelfs base list', or with none",
                        store->path, file, rc ? "missing" : "damaged",
                        is_default(name) ? "" : " --base ", is_default(name) ? "" : name);
    return rc;
}

int cfs_base_name_write(const struct cfs_store *store, const struct cfs_digest *id)
{
    cfs_autofree char *file = file_of(store->base_name);
    cfs_autofree char *line = cfs_format("%s\n", cfs_hex(id).text);
    if (!is_default(store->base_name)) {
        /* A program that knows only format 1 would expire this name's base. */
        if (store->format < 2)
            return cfs_fail(
                -ENOSPC,
                "base names need store format 2, and the disk had no room to migrate to it");
        cfs_autoclose int folder = cfs_make_dir(store->fd, CFS_DIR_NAMES);
        CFS_TRY(folder);
        CFS_TRY(cfs_sync_dir(store->fd, "."));
    }
    return cfs_replace_file(store->fd, file, line, strlen(line));
}

int cfs_base_names_newest(const struct cfs_store *store, struct cfs_buf *out)
{
    cfs_autostrings struct cfs_strings names = {0};
    CFS_TRY(cfs_base_names_list(store, &names));
    for (size_t i = 0; i < names.count; i++)
        CFS_TRY(cfs_base_name_read(store, names.items[i], cfs_buf_grow(out, CFS_DIGEST_SIZE)));
    return 0;
}

int cfs_base_names_of(const struct cfs_store *store, const struct cfs_digest *id,
                      struct cfs_strings *out)
{
    cfs_autostrings struct cfs_strings names = {0};
    CFS_TRY(cfs_base_names_list(store, &names));
    for (size_t i = 0; i < names.count; i++) {
        struct cfs_digest newest;
        CFS_TRY(cfs_base_name_read(store, names.items[i], &newest));
        if (cfs_digest_equal(&newest, id))
            cfs_strings_add(out, names.items[i]);
    }
    return 0;
}

int cfs_view_base_name(const struct cfs_store *store, const char *view, struct cfs_base_name *out)
{
    struct cfs_path path = cfs_view_path(view, CFS_VIEW_BASE_NAME);
    const char *file = path.text;
    cfs_autobuf struct cfs_buf line = {0};
    int rc = cfs_read_line(store->fd, file, &line);
    CFS_TRY(rc == -ENOENT ? 0 : rc);
    const char *name = rc ? CFS_DEFAULT_BASE_NAME : (const char *)line.data;
    if (cfs_base_name_check(name) < 0)
        return cfs_fail(
            -EBADMSG, "%s/%s is damaged; 'carrelfs view reset %s --base NAME' makes the view again",
            store->path, file, view);
    (void)snprintf(out->text, sizeof out->text, "%s", name);
    return 0;
}

int cfs_view_base_name_save(int folder_fd, const char *name)
{
    cfs_autofree char *line = cfs_format("%s\n", name);
    return is_default(name) ? cfs_remove_tree(folder_fd, CFS_VIEW_BASE_NAME)
                            : cfs_replace_file(folder_fd, CFS_VIEW_BASE_NAME, line, strlen(line));
}
