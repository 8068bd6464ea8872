#include "encoding.h"

#include <sodium.h>
#include <string.h>

void cfs_text_add(struct cfs_buf *out, const char *text)
{
    cfs_buf_add(out, text, strlen(text));
}

void cfs_quoted_add(struct cfs_buf *out, const char *text)
{
    cfs_buf_u8(out, '"');
    for (const unsigned char *at = (const unsigned char *)text; *at; at++) {
        if (*at < ' ' || *at > '~' || *at == '"' || *at == '\\')
            cfs_buf_printf(out, "\\u%04x", *at);
        else
            cfs_buf_u8(out, *at);
    }
    cfs_buf_u8(out, '"');
}

void cfs_base64_add(struct cfs_buf *out, const void *data, size_t size)
{
    size_t with_nul = sodium_base64_encoded_len(size, sodium_base64_VARIANT_ORIGINAL);
    (void)sodium_bin2base64(cfs_buf_grow(out, with_nul - 1), with_nul, data, size,
                            sodium_base64_VARIANT_ORIGINAL);
}

bool cfs_base64_decode(const char *text, struct cfs_buf *out)
{
    if (!text)
        return false;
    size_t length = strlen(text);
    int variant =
        strpbrk(text, "-_") ? sodium_base64_VARIANT_URLSAFE : sodium_base64_VARIANT_ORIGINAL;
    size_t before = out->size;
    size_t size = 0;
    bool good = sodium_base642bin(cfs_buf_grow(out, length), length, text, length, NULL, &size,
                                  NULL, variant) == 0;
    out->size = before + (good ? size : 0);
    out->data[out->size] = '\0';
    return good;
}

bool cfs_base64_decode_exact(const char *text, void *out, size_t size)
{
    cfs_autobuf struct cfs_buf bytes = {0};
    if (!cfs_base64_decode(text, &bytes) || bytes.size != size)
        return false;
    memcpy(out, bytes.data, size);
    return true;
}
