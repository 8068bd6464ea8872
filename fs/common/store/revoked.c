/* The lists in revoked/. Each ends with its own SHA-256: a damaged one is an error, where it might
 * otherwise bring revoked content back. */
#include "common/store/internal.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define LIST_MAX CFS_GIB
#define DIGEST_ROW (CFS_DIGEST_SIZE + sizeof(int64_t))
#define RANGE_ROW (2 * sizeof(uint64_t))

typedef int list_parser(const void *data, size_t size, struct cfs_revoked *out);

struct cfs_name cfs_revoked_ranges_name(const struct cfs_digest *base, enum cfs_hide_reason reason)
{
    static const char *const PREFIXES[] = {CFS_DIR_REVOKED "/revoked-", CFS_DIR_REVOKED "/damaged-",
                                           CFS_DIR_REVOKED "/emptied-"};
    return cfs_name_of(PREFIXES[reason], base);
}

static int compare_ranges(const void *a, const void *b)
{
    const struct cfs_range *left = a, *right = b;
    return (left->first > right->first) - (left->first < right->first);
}

size_t cfs_ranges_join(struct cfs_range *ranges, size_t count)
{
    if (count)
        qsort(ranges, count, sizeof *ranges, compare_ranges);
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        struct cfs_range next = ranges[i], *last = kept ? &ranges[kept - 1] : NULL;
        if (last && next.first <= last->first + last->count)
            last->count = CFS_MAX(last->count, next.first + next.count - last->first);
        else if (next.count)
            ranges[kept++] = next;
    }
    return kept;
}

static int compare_digests(const void *a, const void *b)
{
    const struct cfs_revoked_digest *left = a, *right = b;
    int order = cfs_compare_digests(&left->digest, &right->digest);
    return order ? order
                 : (left->promoted_at > right->promoted_at) -
                       (left->promoted_at < right->promoted_at);
}

size_t cfs_revoked_digests_sort(struct cfs_revoked_digest *digests, size_t count)
{
    if (count)
        qsort(digests, count, sizeof *digests, compare_digests);
    size_t kept = 0;
    for (size_t i = 0; i < count; i++)
        if (!kept || compare_digests(&digests[kept - 1], &digests[i]) != 0)
            digests[kept++] = digests[i];
    return kept;
}

bool cfs_revoked_digests_cover(const struct cfs_revoked_digest *digests, size_t count,
                               const struct cfs_digest *digest, enum cfs_origin origin,
                               int64_t time)
{
    struct cfs_revoked_digest everywhere = {*digest, 0}, promoted = {*digest, time};
    return count && (bsearch(&everywhere, digests, count, sizeof *digests, compare_digests) ||
                     (origin == CFS_ORIGIN_PROMOTED &&
                      bsearch(&promoted, digests, count, sizeof *digests, compare_digests)));
}

int cfs_revoked_parse_digests(const void *data, size_t size, struct cfs_revoked *out)
{
    if (size % DIGEST_ROW)
        return -EBADMSG;
    size_t count = out->digest_count + size / DIGEST_ROW;
    struct cfs_revoked_digest *all = out->digests = cfs_resize(out->digests, count, sizeof *all);
    struct cfs_cursor cursor = {.data = data, .left = size};
    for (size_t i = out->digest_count; i < count; i++) {
        cfs_take_into(&cursor, &all[i].digest, sizeof all[i].digest);
        all[i].promoted_at = (int64_t)cfs_take_u64(&cursor);
    }
    out->digest_count = cfs_revoked_digests_sort(all, count);
    return 0;
}

int cfs_revoked_parse_ranges(const void *data, size_t size, struct cfs_revoked *out)
{
    if (size % RANGE_ROW)
        return -EBADMSG;
    size_t count = out->range_count + size / RANGE_ROW;
    struct cfs_range *all = out->ranges = cfs_resize(out->ranges, count, sizeof *all);
    struct cfs_cursor cursor = {.data = data, .left = size};
    for (size_t i = out->range_count; i < count; i++) {
        all[i].first = cfs_take_u64(&cursor);
        all[i].count = cfs_take_u64(&cursor);
        if (all[i].first > CFS_BASE_ENTRIES_MAX || all[i].count > CFS_BASE_ENTRIES_MAX)
            return -EBADMSG;
    }
    out->range_count = cfs_ranges_join(all, count);
    return 0;
}

static int load_list(const struct cfs_store *store, const char *name, list_parser *parse,
                     struct cfs_revoked *out)
{
    cfs_autobuf struct cfs_buf file = {0};
    int rc = cfs_read_file(store->fd, name, LIST_MAX, &file);
    if (rc < 0)
        return rc == -ENOENT ? 0 : rc;
    if (file.size >= CFS_DIGEST_SIZE) {
        size_t size = file.size - CFS_DIGEST_SIZE;
        struct cfs_digest sum = cfs_sha256(file.data, size);
        if (memcmp(&sum, file.data + size, sizeof sum) == 0 && parse(file.data, size, out) == 0)
            return 0;
    }
    return cfs_fail(-EBADMSG, "%s/%s is damaged; restore it, or remove it and revoke again",
                    store->path, name);
}

int cfs_revoked_load(const struct cfs_store *store, const struct cfs_digest *base,
                     struct cfs_revoked **out)
{
    cfs_auto(cfs_revoked) revoked = cfs_alloc(sizeof *revoked);
    CFS_TRY(load_list(store, CFS_FILE_REVOKED_DIGESTS, cfs_revoked_parse_digests, revoked));
    revoked->strict = cfs_alloc(sizeof *revoked->strict);
    for (enum cfs_hide_reason reason = CFS_HIDE_REVOKED; reason <= CFS_HIDE_EMPTIED; reason++) {
        struct cfs_name list = cfs_revoked_ranges_name(base, reason);
        CFS_TRY(load_list(store, list.text, cfs_revoked_parse_ranges, revoked));
        if (reason != CFS_HIDE_EMPTIED)
            CFS_TRY(load_list(store, list.text, cfs_revoked_parse_ranges, revoked->strict));
    }
    *out = cfs_steal(revoked);
    return 0;
}

int cfs_revoked_load_ranges(const struct cfs_store *store, const struct cfs_digest *base,
                            enum cfs_hide_reason reason, struct cfs_revoked **out)
{
    cfs_auto(cfs_revoked) revoked = cfs_alloc(sizeof *revoked);
    CFS_TRY(load_list(store, cfs_revoked_ranges_name(base, reason).text, cfs_revoked_parse_ranges,
                      revoked));
    *out = cfs_steal(revoked);
    return 0;
}

static int compare_number(const void *key, const void *item)
{
    uint64_t number = *(const uint64_t *)key;
    const struct cfs_range *range = item;
    return number < range->first ? -1 : number - range->first >= range->count;
}

bool cfs_revoked_number(const struct cfs_revoked *revoked, uint64_t number)
{
    return revoked->range_count && bsearch(&number, revoked->ranges, revoked->range_count,
                                           sizeof *revoked->ranges, compare_number);
}

bool cfs_revoked_content(const struct cfs_revoked *revoked, const struct cfs_digest *digest,
                         enum cfs_origin origin, int64_t time)
{
    return cfs_revoked_digests_cover(revoked->digests, revoked->digest_count, digest, origin, time);
}

bool cfs_revoked_entry(const struct cfs_revoked *revoked, const struct cfs_entry *entry)
{
    return cfs_revoked_number(revoked, entry->number) ||
           (S_ISREG(entry->mode) &&
            cfs_revoked_content(revoked, &entry->content.digest, entry->origin, entry->time));
}

void cfs_revoked_free(struct cfs_revoked *revoked)
{
    if (!revoked)
        return;
    cfs_revoked_free(revoked->strict);
    free(revoked->digests);
    free(revoked->ranges);
    free(revoked);
}

bool cfs_revoked_all(const struct cfs_revoked *revoked, const struct cfs_base *base)
{
    const struct cfs_range *range = revoked->ranges;
    return revoked->range_count && range->first <= 1 &&
           range->first + range->count >= base->root.span;
}
