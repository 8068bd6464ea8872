/* Holds what a rehearsal was given to what the lockfile and the registry say of it. A tool goes on
 * without an optional package whose digest is wrong, and a registry may ignore part of an address,
 * which would let a project spell its own text in the base. */
#include "carrelfs/common/facts.h"
#include "carrelfs/lockfiles/lockfiles.h"
#include "launch/prefetch/internal.h"
#include "launch/warm/rehearsal.h"

#include <fcntl.h>
#include <openssl/evp.h>
#include <sodium.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct file {
    char *copy;
    struct cfs_match match;
    bool recorded;   /* it came from the registry, and not from the base */
    bool needs_list; /* it is kept only if the registry lists its address */
};

struct check {
    struct cfs_choice *choice;
    struct cfs_session *session;
    struct file *files;
    size_t count;
    json_t *digests; /* by a copy's path: the digests that are claimed for it */
    json_t *listed;  /* its keys are the addresses that a registry's list has */
    json_t *lists;   /* by address: the path of the list's copy */
};

static void check_clear(struct check *check)
{
    for (size_t i = 0; i < check->count; i++) {
        free(check->files[i].copy);
        cfs_match_clear(&check->files[i].match);
    }
    free(check->files);
    json_decref(check->digests);
    json_decref(check->listed);
    json_decref(check->lists);
}

static bool route(const struct cfs_session *session, const char *url, struct cfs_match *out)
{
    return url && cfs_routes_match(session->routes, session->upstreams, url, NULL, out) == 0;
}

/* NULL unless a lockfile spells its kind's addresses. Other tools take theirs from the registry. */
static const struct cfs_ecosystem *kind_of(const struct cfs_match *match)
{
    return match->kind && cfs_ecosystem(match->kind)->plain_paths ? cfs_ecosystem(match->kind)
                                                                  : NULL;
}

static char *path_of(const struct cfs_session *session, const char *copy, bool recorded)
{
    return cfs_format("%s/%s", recorded ? session->record : cfs_sandbox_dir(session->sandbox),
                      copy);
}

static bool is_recorded(const struct cfs_session *session, const char *copy)
{
    cfs_autofree char *path = path_of(session, copy, true);
    return access(path, F_OK) == 0;
}

static void take_files(struct check *check)
{
    check->files = cfs_alloc((json_object_size(check->choice->served) + 1) * sizeof *check->files);
    const char *copy;
    json_t *item;
    json_object_foreach (check->choice->served, copy, item) {
        struct file *file = &check->files[check->count++];
        *file = (struct file){cfs_strdup(copy), .recorded = is_recorded(check->session, copy)};
        (void)route(check->session, cfs_json_text(item, "url"), &file->match);
        const struct cfs_ecosystem *kind = kind_of(&file->match);
        cfs_auto(cfs_pattern) plain = NULL;
        if (!kind || !file->recorded ||
            cfs_pattern_new(kind->plain_paths, CFS_PATTERN_WHOLE, &plain) < 0)
            continue;
        /* The fetcher gives a `listed` file only if the registry names it. */
        file->needs_list = !file->match.listed &&
                           !cfs_pattern_matches(plain, file->match.url + file->match.folder_size);
        if (file->match.class == CFS_ROUTE_METADATA)
            json_object_set_new(check->lists, file->match.url, json_string(copy));
    }
}

/* ---- What is claimed ---- */

static void take_claims(struct check *check, const json_t *entries, bool from_registry)
{
    for (size_t i = 0; i < json_array_size(entries); i++) {
        const json_t *entry = json_array_get(entries, i);
        cfs_autofree char *url = prefetch_entry_url(check->session->upstreams, entry);
        cfs_automatch struct cfs_match match = {0};
        if (!url ||
            (!route(check->session, url, &match) && cfs_routes_match_source(url, &match) < 0))
            continue;
        if (from_registry)
            json_object_set_new(check->listed, match.url, json_true());
        json_t *digest = json_object_get(entry, "digest");
        if (!json_is_string(digest) || !json_object_get(check->choice->served, match.copy))
            continue;
        if (!json_object_get(check->digests, match.copy))
            json_object_set_new(check->digests, match.copy, json_array());
        json_array_append(json_object_get(check->digests, match.copy), digest);
    }
}

/* Adds to `wanted` the lists that say something of the file: those that the install read, and if
 * its address is in doubt the others too. */
static void want_lists(const struct check *check, const struct file *file, json_t *wanted)
{
    const struct cfs_upstreams *upstreams = check->session->upstreams;
    const struct cfs_ecosystem *kind = kind_of(&file->match);
    if (!kind || !file->match.purl || !file->match.index ||
        (!file->needs_list && json_object_get(check->digests, file->copy)))
        return;
    for (const struct cfs_upstream *at = upstreams->items; at < upstreams->items + upstreams->count;
         at++) {
        if (kind->every_index ? at->role || strcmp(at->kind, kind->kind) != 0
                              : at != file->match.upstream)
            continue;
        cfs_autofree char *url = cfs_format("%s%s", at->url, file->match.index);
        cfs_automatch struct cfs_match list = {0};
        if (!route(check->session, url, &list))
            continue;
        json_t *read = json_object_get(check->lists, list.url);
        if (read || file->needs_list)
            json_object_set_new(wanted, list.url,
                                read ? json_incref(read) : json_string(list.copy));
    }
}

static int read_lists(struct check *check)
{
    json_auto_t *wanted = json_object();
    for (size_t i = 0; i < check->count; i++)
        want_lists(check, &check->files[i], wanted);
    cfs_autostrings struct cfs_strings urls = {0};
    const char *url;
    json_t *copy;
    json_object_foreach (wanted, url, copy)
        if (!is_recorded(check->session, json_string_value(copy)))
            cfs_strings_add(&urls, url);
    CFS_TRY(cfs_choice_fetch(check->session, &urls, NULL));
    json_object_foreach (wanted, url, copy) {
        cfs_autofree char *path = path_of(check->session, json_string_value(copy), true);
        cfs_autoclose int fd = open(path, O_RDONLY | O_CLOEXEC);
        json_auto_t *answer = NULL;
        if (fd >= 0 &&
            cfs_lockfiles_ask((const char *[]){"releases", url, NULL}, &fd, 1, &answer) < 0)
            cfs_session_note(check->session, "cannot read %s: %s", url, cfs_error());
        json_t *entries = json_object_get(answer, "entries");
        take_claims(check, entries, true);
        /* A list that names files under its own spelling of the package has that spelling right. */
        const char *first = cfs_json_text(json_array_get(entries, 0), "url");
        cfs_autofree char *folder = cfs_format("%s/", strrchr(url, '/'));
        cfs_percent_decode(folder);
        if (first && strlen(folder) > 2 && strstr(first, folder))
            json_object_set_new(check->listed, url, json_true());
    }
    return 0;
}

/* ---- Judging ---- */

/* Gives the digest's size in bytes, or 0 if the algorithm is not known. */
static int hash_file(const char *path, const char *algorithm, char *hex)
{
    const EVP_MD *method = EVP_get_digestbyname(algorithm);
    if (!method)
        return 0;
    cfs_autoclose int fd = open(path, O_RDONLY | O_CLOEXEC);
    EVP_MD_CTX *context = EVP_MD_CTX_new();
    uint8_t block[64 * CFS_KIB], digest[EVP_MAX_MD_SIZE];
    unsigned size = 0;
    ssize_t count = fd >= 0 && context && EVP_DigestInit(context, method) ? 1 : -1;
    while (count > 0 && (count = cfs_read_all(fd, block, sizeof block)) > 0)
        EVP_DigestUpdate(context, block, (size_t)count);
    int rc = count < 0 || !EVP_DigestFinal(context, digest, &size)
                 ? cfs_fail_errno("cannot read %s", path)
                 : (int)size;
    EVP_MD_CTX_free(context);
    sodium_bin2hex(hex, 2 * EVP_MAX_MD_SIZE + 1, digest, size);
    return rc;
}

static bool is_contradicted(const struct check *check, const struct file *file)
{
    cfs_autofree char *path = path_of(check->session, file->copy, file->recorded);
    const json_t *digests = json_object_get(check->digests, file->copy);
    for (size_t i = 0; i < json_array_size(digests); i++) {
        cfs_autofree char *algorithm = cfs_strdup(json_string_value(json_array_get(digests, i)));
        char *claimed = algorithm, found[2 * EVP_MAX_MD_SIZE + 1];
        strsep(&claimed, ":");
        int size = claimed ? hash_file(path, algorithm, found) : 0;
        if (size < 0 ||
            (size && strlen(claimed) == strlen(found) && strcasecmp(claimed, found) != 0))
            return true;
    }
    return false;
}

static bool differs_from_base(const struct cfs_session *session, const char *copy)
{
    char hex[2][2 * EVP_MAX_MD_SIZE + 1];
    cfs_autofree char *old = path_of(session, copy, false);
    cfs_autofree char *fresh = path_of(session, copy, true);
    return hash_file(old, "sha256", hex[0]) < 0 || hash_file(fresh, "sha256", hex[1]) < 0 ||
           strcmp(hex[0], hex[1]) != 0;
}

/* Asks the registry for the base's copies that are in doubt. Gives how many it has other bytes for.
 * A gateway answers from the record first, so the next install gets those. */
static int renew(struct check *check, bool failed)
{
    cfs_autostrings struct cfs_strings urls = {0};
    for (const struct file *file = check->files; file < check->files + check->count; file++)
        if (!file->recorded && file->match.url && file->match.class != CFS_ROUTE_METADATA &&
            (failed || is_contradicted(check, file)))
            cfs_strings_add(&urls, file->match.url);
    CFS_TRY(cfs_choice_fetch(check->session, &urls, NULL));
    int renewed = 0;
    for (const struct file *file = check->files; file < check->files + check->count; file++) {
        if (file->recorded || !is_recorded(check->session, file->copy) ||
            !differs_from_base(check->session, file->copy))
            continue;
        cfs_session_note(check->session, "the registry has other bytes than the base for %s",
                         file->match.url);
        json_object_del(check->session->kept, file->copy);
        renewed++;
    }
    return renewed;
}

static bool is_listed(const struct check *check, const struct cfs_match *match)
{
    static const char BESIDE[] = ".metadata"; /* Python's index lists this with its wheel */
    size_t size = strlen(match->url) - (cfs_has_suffix(match->url, BESIDE) ? strlen(BESIDE) : 0);
    return json_object_getn(check->listed, match->url, size);
}

static void judge(struct check *check, const struct file *file, struct cfs_strings *refused)
{
    const char *name = file->match.url ? file->match.url : file->copy;
    if (file->match.url && file->needs_list && !is_listed(check, &file->match)) {
        if (file->match.class == CFS_ROUTE_ARCHIVE)
            cfs_strings_addf(refused,
                             "%.200s: its registry lists no such address for the package; "
                             "lock the project again",
                             name);
    } else if (is_contradicted(check, file)) {
        cfs_strings_addf(refused,
                         "%.200s: the registry's file does not have the digest that the "
                         "lockfile or the registry's metadata gives",
                         name);
    } else {
        return;
    }
    cfs_autofree char *path = path_of(check->session, file->copy, true);
    (void)unlink(path);
    json_object_del(check->choice->served, file->copy);
}

int cfs_choice_check(struct cfs_choice *choice, const json_t *entries, bool failed,
                     struct cfs_strings *refused)
{
    __attribute__((cleanup(check_clear))) struct check check = {
        choice, choice->session, .digests = json_object(), .listed = json_object(),
        .lists = json_object()};
    take_files(&check);
    take_claims(&check, entries, false);
    CFS_TRY(read_lists(&check));
    int renewed = renew(&check, failed);
    for (size_t i = 0; renewed == 0 && i < check.count; i++)
        judge(&check, &check.files[i], refused);
    return renewed;
}
