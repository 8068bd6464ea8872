/* revoked/purls. A bucket is a selector on each line, and then the SHA-256 of those lines. A short
 * list is one bucket. A long one has many, which a hash of the package's key chooses among, and
 * starts with a table: four zero bytes, their count, and where each starts and the last ends. */
#include "carrelfs/common/revoked-purls.h"

#include "carrelfs/common/layout.h"
#include "carrelfs/common/paths.h"
#include "carrelfs/common/purl.h"
#include "carrelfs/common/versions.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

#define LIST "purls"
#define LIST_PATH CFS_DIR_REVOKED "/" LIST
#define LIST_MAX CFS_GIB
#define SHORT_MAX 64
#define PER_BUCKET 4
#define WORD sizeof(uint32_t)
#define TABLE_AT (2 * WORD)

/* ---- Sets ---- */

/* A long list has a line such as "pkg:npm/" for each type that it holds. */
static void add_line(json_t *ranges, const char *line)
{
    struct cfs_purl purl;
    if (cfs_has_suffix(line, "/") && cfs_has_prefix(line, "pkg:"))
        json_object_set_new(ranges, line + strlen("pkg:"), json_array());
    if (!cfs_purl_split(line, &purl))
        return;
    cfs_autofree char *key = cfs_package_key(purl.type, purl.name);
    cfs_autofree char *type_key = cfs_package_key(purl.type, "");
    if (!json_object_get(ranges, type_key))
        json_object_set_new(ranges, type_key, json_array());
    if (!json_object_get(ranges, key))
        json_object_set_new(ranges, key, json_array());
    json_array_append_new(json_object_get(ranges, key), json_string(purl.version));
}

void cfs_purl_set_add(struct cfs_purl_set *set, const struct cfs_strings *selectors)
{
    if (!set->ranges && selectors->count)
        set->ranges = json_object();
    for (size_t i = 0; i < selectors->count; i++)
        add_line(set->ranges, selectors->items[i]);
}

void cfs_purl_set_clear(struct cfs_purl_set *set)
{
    json_decref(set->ranges);
    if (set->buckets)
        close(set->fd);
    *set = (struct cfs_purl_set){0};
}

static int damaged(void)
{
    return cfs_fail(-EBADMSG, LIST_PATH " is damaged; 'carrelfs fsck --repair' mends it");
}

static int read_bucket(int fd, uint64_t start, uint64_t end, struct cfs_strings *lines)
{
    if (end < start + CFS_DIGEST_SIZE || end > LIST_MAX)
        return damaged();
    size_t size = (size_t)(end - start) - CFS_DIGEST_SIZE;
    cfs_autofree char *text = cfs_resize(NULL, size + CFS_DIGEST_SIZE, 1);
    if (cfs_pread_all(fd, text, size + CFS_DIGEST_SIZE, start) != (ssize_t)(end - start))
        return damaged();
    struct cfs_digest sum = cfs_sha256(text, size);
    if (memcmp(&sum, text + size, sizeof sum) != 0)
        return damaged();
    text[size] = '\0';
    char *rest = NULL;
    for (char *line = strtok_r(text, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest))
        cfs_strings_add(lines, line);
    return 0;
}

static int read_numbered(const struct cfs_purl_set *set, uint32_t bucket, struct cfs_strings *lines)
{
    uint8_t bounds[2 * WORD] = {0};
    (void)cfs_pread_all(set->fd, bounds, sizeof bounds, TABLE_AT + (uint64_t)bucket * WORD);
    struct cfs_cursor cursor = {bounds, sizeof bounds};
    uint32_t start = cfs_take_u32(&cursor);
    return read_bucket(set->fd, start, cfs_take_u32(&cursor), lines);
}

static uint32_t bucket_of(const char *key, uint32_t buckets)
{
    return (uint32_t)(XXH3_64bits(key, strlen(key)) % buckets);
}

/* Whether the set has the key, and unless `purl` is NULL a range there that has its version. The
 * text itself counts too, since a registry may hold a version that its ecosystem does not allow. */
static int find(const struct cfs_purl_set *set, const char *key, const struct cfs_purl *purl)
{
    const json_t *ranges = json_object_get(set->ranges, key);
    for (size_t i = 0; purl && i < json_array_size(ranges); i++) {
        const char *range = json_string_value(json_array_get(ranges, i));
        if (!*range || strcmp(range, purl->version) == 0 ||
            (*purl->version && cfs_version_in_range(purl->type, range, purl->version)))
            return 1;
    }
    if ((ranges && !purl) || !set->buckets)
        return ranges && !purl;
    cfs_autostrings struct cfs_strings lines = {0};
    cfs_autopurls struct cfs_purl_set bucket = {0};
    CFS_TRY(read_numbered(set, bucket_of(key, set->buckets), &lines));
    cfs_purl_set_add(&bucket, &lines);
    return find(&bucket, key, purl);
}

static int covers(const struct cfs_purl_set *set, const char *text)
{
    struct cfs_purl purl;
    if (cfs_purl_set_is_empty(set) || !cfs_purl_split(text, &purl))
        return 0;
    cfs_autofree char *key = cfs_package_key(purl.type, purl.name);
    return find(set, key, &purl);
}

bool cfs_purl_set_covers(const struct cfs_purl_set *set, const char *purl)
{
    return covers(set, purl) != 0;
}

bool cfs_purl_set_has_type(const struct cfs_purl_set *set, const char *type)
{
    cfs_autofree char *key = cfs_package_key(type, "");
    return find(set, key, NULL) != 0;
}

/* ---- The file ---- */

/* A short list goes into `lines`, and a long one into `set`. */
static int open_list(int taken, struct cfs_purl_set *set, struct cfs_strings *lines)
{
    cfs_autoclose int fd = taken;
    struct stat file;
    uint8_t head[3 * WORD];
    if (fd < 0 && errno == ENOENT)
        return 0;
    if (fd < 0 || fstat(fd, &file) < 0)
        return cfs_fail_errno("cannot read " LIST_PATH);
    if (cfs_pread_all(fd, head, sizeof head, 0) != sizeof head)
        return damaged();
    struct cfs_cursor cursor = {head, sizeof head};
    if (cfs_take_u32(&cursor) != 0)
        return read_bucket(fd, 0, (uint64_t)file.st_size, lines);
    uint32_t buckets = cfs_take_u32(&cursor);
    if (!buckets || cfs_take_u32(&cursor) != TABLE_AT + ((uint64_t)buckets + 1) * WORD)
        return damaged();
    set->buckets = buckets;
    set->fd = cfs_steal_fd(&fd);
    return 0;
}

int cfs_revoked_purls_read_fd(int fd, struct cfs_purl_set *out)
{
    cfs_autostrings struct cfs_strings lines = {0};
    CFS_TRY(open_list(fd, out, &lines));
    cfs_purl_set_add(out, &lines);
    return 0;
}

int cfs_revoked_purls_read(const struct cfs_store *store, struct cfs_purl_set *out)
{
    return cfs_revoked_purls_read_fd(openat(store->fd, LIST_PATH, O_RDONLY | O_CLOEXEC), out);
}

int cfs_revoked_purls_load(const struct cfs_store *store, struct cfs_strings *selectors)
{
    cfs_autopurls struct cfs_purl_set set = {0};
    cfs_autostrings struct cfs_strings lines = {0};
    CFS_TRY(open_list(openat(store->fd, LIST_PATH, O_RDONLY | O_CLOEXEC), &set, &lines));
    for (uint32_t i = 0; i < set.buckets; i++)
        CFS_TRY(read_numbered(&set, i, &lines));
    for (size_t i = 0; i < lines.count; i++)
        if (!cfs_has_suffix(lines.items[i], "/"))
            cfs_strings_add(selectors, lines.items[i]);
    cfs_strings_sort(selectors);
    return 0;
}

static void fill_buckets(const struct cfs_strings *selectors, struct cfs_buf *buckets,
                         uint32_t count)
{
    struct cfs_purl purl, last = {""};
    for (size_t i = 0; i < selectors->count; i++) {
        if (!cfs_purl_split(selectors->items[i], &purl))
            continue;
        cfs_autofree char *key = cfs_package_key(purl.type, purl.name);
        cfs_buf_printf(&buckets[bucket_of(key, count)], "%s\n", selectors->items[i]);
        if (count == 1 || strcmp(purl.type, last.type) == 0)
            continue;
        cfs_autofree char *type_key = cfs_package_key(purl.type, "");
        cfs_buf_printf(&buckets[bucket_of(type_key, count)], "pkg:%s\n", type_key);
        last = purl;
    }
}

int cfs_revoked_purls_save(const struct cfs_store *store, const struct cfs_strings *selectors)
{
    if (selectors->count == 0) {
        if (unlinkat(store->fd, LIST_PATH, 0) == 0)
            return cfs_sync_dir(store->fd, CFS_DIR_REVOKED);
        return errno == ENOENT ? 0 : cfs_fail_errno("cannot remove " LIST_PATH);
    }
    uint32_t count = selectors->count > SHORT_MAX ? (uint32_t)(selectors->count / PER_BUCKET) : 1;
    cfs_autofree struct cfs_buf *buckets = cfs_alloc(count * sizeof *buckets);
    fill_buckets(selectors, buckets, count);
    cfs_autobuf struct cfs_buf file = {0};
    size_t at = TABLE_AT + ((size_t)count + 1) * WORD;
    if (count > 1)
        cfs_buf_u64(&file, (uint64_t)count << 32);
    for (uint32_t i = 0; count > 1 && i <= count; i++) {
        cfs_buf_u32(&file, (uint32_t)at);
        at += i < count ? buckets[i].size + CFS_DIGEST_SIZE : 0;
    }
    for (uint32_t i = 0; i < count; i++) {
        struct cfs_digest sum = cfs_sha256(buckets[i].data, buckets[i].size);
        cfs_buf_add(&file, buckets[i].data, buckets[i].size);
        cfs_buf_add(&file, &sum, sizeof sum);
        cfs_buf_clear(&buckets[i]);
    }
    if (file.size > LIST_MAX)
        return cfs_fail(-EFBIG, "the list of revoked packages would pass 1 GiB");
    return cfs_replace_file(store->fd, LIST_PATH, file.data, file.size);
}

/* ---- Following it ---- */

struct cfs_revoked_purls {
    int fd;
    struct cfs_purl_set set;
    struct stat loaded; /* of the file that `set` came from; zeroed for none */
};

int cfs_revoked_purls_open(const struct cfs_store *store, struct cfs_revoked_purls **out)
{
    int fd = cfs_open_dir(store->fd, CFS_DIR_REVOKED);
    CFS_TRY(fd);
    *out = cfs_alloc(sizeof **out);
    (*out)->fd = fd;
    return 0;
}

/* An inode's number may be given out again, so it does not tell a new file by itself. */
static bool is_same_file(const struct stat *a, const struct stat *b)
{
    return a->st_ino == b->st_ino && a->st_size == b->st_size &&
           a->st_ctim.tv_sec == b->st_ctim.tv_sec && a->st_ctim.tv_nsec == b->st_ctim.tv_nsec;
}

static int follow(struct cfs_revoked_purls *list)
{
    struct stat file = {0};
    if (fstatat(list->fd, LIST, &file, 0) < 0 && errno != ENOENT)
        return cfs_fail_errno("cannot read " LIST_PATH);
    if (is_same_file(&file, &list->loaded))
        return 0;
    struct cfs_purl_set fresh = {0};
    CFS_TRY(cfs_revoked_purls_read_fd(openat(list->fd, LIST, O_RDONLY | O_CLOEXEC), &fresh));
    cfs_purl_set_clear(&list->set);
    list->set = fresh;
    list->loaded = file;
    return 0;
}

int cfs_revoked_purls_has(struct cfs_revoked_purls *list, const char *purl)
{
    CFS_TRY(follow(list));
    return covers(&list->set, purl);
}

int cfs_revoked_purls_about(struct cfs_revoked_purls *list, const char *type, const char *name)
{
    CFS_TRY(follow(list));
    cfs_autofree char *key = cfs_package_key(type, name ? name : "");
    return find(&list->set, key, NULL) > 0 ? openat(list->fd, LIST, O_RDONLY | O_CLOEXEC) : -ENOENT;
}

void cfs_revoked_purls_free(struct cfs_revoked_purls *list)
{
    if (!list)
        return;
    cfs_closep(&list->fd);
    cfs_purl_set_clear(&list->set);
    free(list);
}
