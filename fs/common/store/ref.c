/* The text of a reference into a pack: a symlink in a view's refs/. */
#include "common/store/internal.h"

#include <inttypes.h>
#include <sodium.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define BASE64 sodium_base64_VARIANT_URLSAFE_NO_PADDING
#define PACK_DIGITS 43
#define TEXT_MAX 59 /* ext4 keeps this much of a symlink in its inode */

int cfs_ref_parse(const char *text, struct cfs_content *content)
{
    size_t length = strlen(text);
    if (length < PACK_DIGITS + 2 || length > TEXT_MAX || text[PACK_DIGITS] != ':')
        return -EIO;
    const char *digits = text + PACK_DIGITS + 1;
    struct cfs_digest pack;
    uint64_t offset = strtoull(digits, NULL, 16);
    if (digits[strspn(digits, "0123456789abcdef")] || offset > CFS_OFFSET_MAX ||
        sodium_base642bin(pack.bytes, sizeof pack.bytes, text, PACK_DIGITS, NULL, NULL, NULL,
                          BASE64) < 0 ||
        cfs_digest_is_zero(&pack))
        return -EIO;
    content->pack = pack;
    content->offset = offset;
    return 0;
}

int cfs_ref_read(int refs_fd, struct cfs_content *content)
{
    char text[TEXT_MAX + 2] = "";
    if (readlinkat(refs_fd, cfs_hex(&content->digest).text, text, sizeof text - 1) < 0)
        return cfs_errno();
    return cfs_ref_parse(text, content);
}

struct cfs_name cfs_ref_text(const struct cfs_content *content)
{
    struct cfs_name name;
    sodium_bin2base64(name.text, TEXT_MAX + 1, content->pack.bytes, sizeof content->pack.bytes,
                      BASE64);
    (void)snprintf(name.text + PACK_DIGITS, TEXT_MAX + 1 - PACK_DIGITS, ":%" PRIx64,
                   content->offset % (2 * CFS_OFFSET_MAX));
    return name;
}
