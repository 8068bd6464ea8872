/* A version's key is a row of marks: one for each number or word, and then VERSION_END. A word that
 * makes a pre-release has a mark below that, and any other word has one between it and a number's.
 */
#include "common/versions/order.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

#define DIGITS "0123456789"
#define LETTERS "abcdefghijklmnopqrstuvwxyz"
#define NUMBER 'Z'

/* Each word is between spaces, and its mark follows it. '=' makes no difference to the version. */
static const struct {
    const char *words;
    char other; /* the mark of any other word; 0 if there can be none */
} WORDS[] = {
    [CFS_VERSIONS_PYTHON] =
        {" dev B a C alpha C b D beta D c F rc F pre F preview F post P rev P r P", 0},
    [CFS_VERSIONS_CONDA] = {" dev B post P", 'G'},
    [CFS_VERSIONS_GEM] = {"", 'G'},
    [CFS_VERSIONS_MAVEN] =
        {" dev B a C alpha C b D beta D m E milestone E rc F cr F snapshot H ga = "
         "final = release = sp P",
         'Q'},
};

struct writer {
    struct cfs_version_key key;
    size_t size;
    size_t significant; /* the size without the zeros at the end */
};

static void put(struct writer *out, char mark, const char *text, size_t size)
{
    out->key.text[out->size++] = mark;
    memcpy(out->key.text + out->size, text, size);
    out->significant = out->size += size;
}

/* A longer number is a greater one. No digits are a zero. */
static const char *put_number(struct writer *out, char mark, const char *at)
{
    at += strspn(at, "0");
    size_t digits = strspn(at, DIGITS), before = out->significant;
    put(out, mark, "", 0);
    put(out, (char)('0' + digits), at, digits);
    if (!digits)
        out->significant = before;
    return at + digits;
}

static void put_after_zeros(struct writer *out, char mark, const char *text, size_t size)
{
    out->size = out->significant;
    put(out, mark, text, size);
}

static void read_semver(struct writer *out, const char *at)
{
    for (int i = 0; i < 3; i++) {
        out->key.valid &= i == 0 || (*at == '.' && isdigit((uint8_t)at[1]));
        at = put_number(out, NUMBER, at + (i && *at == '.'));
    }
    /* npm once took "1.0.0beta" for "1.0.0-beta". */
    out->key.valid &= *at != '.';
    out->key.prerelease = *at && *at != '+';
    for (at += *at == '-'; *at && *at != '+'; at += *at == '.') {
        size_t size = strcspn(at, ".+");
        if (strspn(at, DIGITS) == size)
            put_number(out, 'B', at);
        else
            put(out, 'C', at, size);
        put(out, '!', "", 0);
        at += size;
    }
    if (out->key.prerelease)
        put(out, '!', "", 0);
    put(out, VERSION_END, "", 0);
}

/* In dpkg's order '~' is least, and then come the end, letters and other signs. */
static void read_debian_part(struct writer *out, const char *at)
{
    do {
        for (; *at && !isdigit((uint8_t)*at); at++) {
            out->key.prerelease |= *at == '~';
            put(out, *at == '~' ? 'B' : isalpha((uint8_t)*at) ? 'P' : 'Q', at, 1);
        }
        at = put_number(out, 'N', at);
    } while (*at);
}

/* The files of a repository have no epoch in their names. */
static void read_debian(struct writer *out, char *text)
{
    char *epoch = strchr(text, ':'), *revision = strrchr(text, '-');
    if (revision)
        *revision++ = '\0';
    read_debian_part(out, epoch ? epoch + 1 : text);
    put(out, VERSION_END, "", 0);
    if (revision) {
        read_debian_part(out, revision);
        put(out, VERSION_END, "", 0);
    }
}

static void put_word(struct writer *out, enum cfs_version_order scheme, const char *at, size_t size)
{
    char spaced[CFS_VERSION_MAX + 2];
    snprintf(spaced, sizeof spaced, " %.*s ", (int)size, at);
    const char *known = strstr(WORDS[scheme].words, spaced);
    const char *mark = known ? known + size + 2 : &WORDS[scheme].other;
    out->key.valid &= *mark != 0;
    if (*mark == '=')
        return;
    out->key.prerelease |= *mark < VERSION_END;
    put_after_zeros(out, *(*mark ? mark : "G"), at, known ? 0 : size);
    put(out, '!', "", 0);
}

static void read_words(struct writer *out, enum cfs_version_order scheme, const char *at)
{
    bool python = scheme == CFS_VERSIONS_PYTHON, local = python || scheme == CFS_VERSIONS_CONDA;
    const char *epoch = strchr(at, '!');
    put_number(out, NUMBER, epoch ? at : "");
    out->significant = out->size;
    const char *start = at = epoch ? epoch + 1 : at;
    while (*at && !(local && *at == '+')) {
        size_t letters = strspn(at, LETTERS);
        if (isdigit((uint8_t)*at)) {
            at = put_number(out, NUMBER, at);
            continue;
        }
        if (letters)
            put_word(out, scheme, at, letters);
        else if (*at == '-' && (scheme == CFS_VERSIONS_GEM || scheme == CFS_VERSIONS_CONDA))
            out->key.valid = false; /* it starts a platform or a build, which no purl has */
        else if (*at == '-' && python && at > start && isdigit((uint8_t)at[-1]) &&
                 isdigit((uint8_t)at[1]))
            put_word(out, scheme, "post", strlen("post"));
        at += CFS_MAX(letters, 1);
    }
    put_after_zeros(out, VERSION_END, at, strlen(at));
    for (char *sign = strchr(out->key.text, '+'); sign && (sign = strpbrk(sign, "-_"));)
        *sign = '.';
}

struct cfs_version_key cfs_version_key(const char *type, const char *version)
{
    enum cfs_version_order scheme = cfs_ecosystem(type)->versions;
    bool any_case = scheme != CFS_VERSIONS_SEMVER && scheme != CFS_VERSIONS_DEBIAN;
    version += tolower((uint8_t)version[0]) == 'v' && isdigit((uint8_t)version[1]);
    char text[CFS_VERSION_MAX] = "";
    struct writer out = {.key.valid = strlen(version) < sizeof text};
    for (size_t i = 0; version[i] && i + 1 < sizeof text; i++) {
        out.key.valid &= isalnum((uint8_t)version[i]) || strchr("._+~:!-", version[i]);
        text[i] = (char)(any_case ? tolower((uint8_t)version[i]) : version[i]);
    }
    /* Maven and conda have versions such as "r09". Only a plain file can be had as "latest". */
    bool lettered = scheme == CFS_VERSIONS_MAVEN || scheme == CFS_VERSIONS_CONDA;
    out.key.valid &= lettered ? isalnum((uint8_t)*text) &&
                                    (strcmp(text, "latest") != 0 || strcmp(type, "generic") == 0)
                              : isdigit((uint8_t)*text) != 0;
    if (scheme == CFS_VERSIONS_SEMVER)
        read_semver(&out, text);
    else if (scheme == CFS_VERSIONS_DEBIAN)
        read_debian(&out, text);
    else
        read_words(&out, scheme, text);
    out.key.text[out.size] = '\0';
    return out.key;
}

struct cfs_version_key version_floor(const char *type, const char *numbers)
{
    struct cfs_version_key key = cfs_version_key(type, numbers);
    key.text[strlen(key.text) - 1] = '\0';
    return key;
}
