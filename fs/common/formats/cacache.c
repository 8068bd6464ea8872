/* Where npm's cache keeps content. */
#include "carrelfs/common/formats.h"

#include <sodium.h>
#include <string.h>

char *cfs_cacache_content(const char *integrity)
{
    static const char *const ALGORITHMS[] = {"sha512-", "sha384-", "sha256-", "sha1-"};
    for (size_t i = 0; i < CFS_COUNT(ALGORITHMS); i++) {
        const char *text = strstr(integrity, ALGORITHMS[i]);
        if (!text)
            continue;
        text += strlen(ALGORITHMS[i]);
        uint8_t digest[SHA512_DIGEST_LENGTH];
        char hex[2 * sizeof digest + 1];
        size_t size;
        if (sodium_base642bin(digest, sizeof digest, text, strcspn(text, " ?"), NULL, &size, NULL,
                              sodium_base64_VARIANT_ORIGINAL) < 0 ||
            size < 3)
            return NULL;
        sodium_bin2hex(hex, sizeof hex, digest, size);
        return cfs_format("content-v2/%.*s/%.2s/%.2s/%s", (int)strlen(ALGORITHMS[i]) - 1,
                          ALGORITHMS[i], hex, hex + 2, hex + 4);
    }
    return NULL;
}
