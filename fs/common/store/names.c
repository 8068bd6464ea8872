/* The names of files that are called after a digest. */
#include "common/store/internal.h"

#include <stdio.h>
#include <string.h>

struct cfs_name cfs_name_of(const char *prefix, const struct cfs_digest *digest)
{
    struct cfs_name name;
    (void)snprintf(name.text, sizeof name.text, "%s%s", prefix, cfs_hex(digest).text);
    return name;
}

struct cfs_text cfs_blob_folder(const struct cfs_digest *digest)
{
    struct cfs_text folder;
    (void)snprintf(folder.text, sizeof folder.text, CFS_DIR_BLOBS "/%02x/", digest->bytes[0]);
    return folder;
}

struct cfs_name cfs_blob_name(const struct cfs_digest *digest)
{
    return cfs_name_of(cfs_blob_folder(digest).text, digest);
}

bool cfs_name_parse(const char *name, const char *prefix, struct cfs_digest *out)
{
    if (!cfs_has_prefix(name, prefix))
        return false;
    const char *hex = name + strlen(prefix);
    size_t digits = strspn(hex, "0123456789abcdef");
    return digits == 2 * sizeof out->bytes && !hex[digits] && cfs_digest_parse(hex, out) == 0;
}

int cfs_list_digests(int dirfd, const char *folder, struct cfs_digest **out, size_t *count)
{
    cfs_autostrings struct cfs_strings names = {0};
    CFS_TRY(cfs_list_dir(dirfd, folder, &names));
    *out = cfs_resize(NULL, names.count, sizeof **out);
    *count = 0;
    for (size_t i = 0; i < names.count; i++)
        *count += cfs_name_parse(names.items[i], "", &(*out)[*count]);
    return 0;
}

int cfs_compare_digests(const void *a, const void *b)
{
    return memcmp(a, b, CFS_DIGEST_SIZE);
}
