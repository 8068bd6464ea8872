/* From a scratch view's changes to the next base. The first pass learns the packages and which of
 * them are unfit, so that the second can leave each of those out as a whole. */
#include "launch/warm/internal.h"

#include "carrelfs/ecosystem/inventory.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define PIECE (8 * CFS_MIB)
/* A credential is found even if it straddles two pieces. */
#define OVERLAP (64 * CFS_KIB)

struct collector {
    const struct cfs_session *session;
    struct cfs_snapshot *view;
    struct cfs_builder *builder;
    struct cfs_reader *reader;
    struct cfs_tree *parent;
    struct cfs_revoked *revoked;
    struct cfs_inventory *packages;
    uint8_t *piece;
    struct cfs_strings revoked_paths, secret_paths;
    struct cfs_strings dropped; /* files and folders; sorted for the second pass */
    struct cfs_strings revoked_purls;
    uint64_t seen, total, changes;
    struct cfs_warm_result *result;
};

static ssize_t read_piece(struct collector *c, const char *path, const struct cfs_view_file *file,
                          uint64_t offset)
{
    size_t size = CFS_MIN(PIECE, (uint64_t)file->attributes.st_size - offset);
    ssize_t count =
        size ? cfs_snapshot_read(c->view, file->attributes.st_ino, offset, size, c->piece) : 0;
    if (count < 0)
        return cfs_fail(count, "cannot read %s from the scratch view: %s", path,
                        strerror((int)-count));
    return count;
}

static int holds_secret(struct collector *c, const char *path, const struct cfs_view_file *file)
{
    const struct cfs_strings *secrets = &c->session->secrets;
    uint64_t size = secrets->count ? (uint64_t)file->attributes.st_size : 0;
    for (uint64_t offset = 0; offset < size; offset += PIECE - OVERLAP) {
        ssize_t count = read_piece(c, path, file, offset);
        CFS_TRY(count);
        if (cfs_secrets_within(secrets, c->piece, (size_t)count))
            return 1;
    }
    return 0;
}

static int copy_bytes(void *bytes, uint64_t offset, size_t size, void *out)
{
    memcpy(out, (const uint8_t *)bytes + offset, size);
    return 0;
}

static int survey_file(struct collector *c, const char *path, const struct cfs_view_file *file)
{
    const struct cfs_profiles *profiles = c->session->profiles;
    c->total++;
    if (file->stored && cfs_revoked_content(c->revoked, &file->content.digest, CFS_ORIGIN_BASE, 0))
        cfs_strings_add(&c->revoked_paths, path);
    int secret = holds_secret(c, path, file);
    CFS_TRY(secret);
    if (secret)
        cfs_strings_add(&c->secret_paths, path);
    struct cfs_inventory_entry entry = {.path = path, .mode = S_IFREG, .context = c->piece};
    if (!cfs_profiles_is_index(profiles, path)) {
        (void)cfs_inventory_add(c->packages, &entry);
        return 0;
    }
    ssize_t size = read_piece(c, path, file, 0);
    CFS_TRY(size);
    entry.size = (uint64_t)size;
    entry.read = copy_bytes;
    CFS_TRY(cfs_inventory_add(c->packages, &entry));
    /* npm also files each tarball under the lockfile's own words for it, and never reads that. */
    if (!cfs_inventory_names_content(c->packages, path))
        cfs_strings_add(&c->dropped, path);
    return 0;
}

static int skip(const struct cfs_view_file *file)
{
    return S_ISDIR(file->attributes.st_mode) ? CFS_WALK_SKIP : 0;
}

/* A project that leads its tool out of the tool's own folder gains nothing by it. */
static bool is_left_out(const struct cfs_session *session, const char *path)
{
    const struct cfs_profile *profile = cfs_profiles_at(session->profiles, path);
    if (json_object_size(session->kept) && cfs_path_within(path, CFS_COPIES))
        return false;
    if (session->scripted.count && !(profile && cfs_strings_has(&session->scripted, profile->name)))
        return true;
    return cfs_profiles_leave_out(session->profiles, path);
}

static int survey(void *context, const char *path, const struct cfs_view_file *file)
{
    struct collector *c = context;
    mode_t mode = file->attributes.st_mode;
    if (is_left_out(c->session, path))
        return skip(file);
    if (file->origin != CFS_ORIGIN_SELF)
        return 0;
    char target[CFS_TARGET_MAX + 1] = "";
    if (S_ISLNK(mode))
        CFS_TRY(cfs_snapshot_readlink(c->view, file->attributes.st_ino, target));
    if (cfs_secrets_within(&c->session->secrets, path, strlen(path)) ||
        cfs_secrets_within(&c->session->secrets, target, strlen(target))) {
        cfs_strings_add(&c->dropped, path);
        cfs_strings_add(&c->result->left_out, "a name that holds a credential");
        return skip(file);
    }
    if (S_ISREG(mode))
        return survey_file(c, path, file);
    (void)cfs_inventory_add(
        c->packages, &(struct cfs_inventory_entry){path, mode, S_ISLNK(mode) ? target : NULL});
    return 0;
}

/* The caller frees it. */
static char *purl_of(struct collector *c, const char *path)
{
    const struct cfs_group *package = cfs_inventory_group(c->packages, path);
    return package && package->purl ? cfs_strdup(package->purl)
                                    : cfs_routes_copy_purl(c->session->routes, path, NULL);
}

/* npm needs no index file to use a tarball, so with `spare_content` that file goes alone. */
static void drop_packages(struct collector *c, const struct cfs_strings *paths, bool spare_content,
                          const char *why)
{
    for (size_t i = 0; i < paths->count; i++) {
        const char *path = paths->items[i];
        bool alone = spare_content && cfs_profiles_is_index(c->session->profiles, path);
        const struct cfs_group *package = alone ? NULL : cfs_inventory_group(c->packages, path);
        cfs_autofree char *purl = alone ? NULL : purl_of(c, path);
        cfs_autofree char *shown = cfs_escape(purl ? purl : path);
        if (purl && paths == &c->revoked_paths)
            cfs_strings_add(&c->revoked_purls, purl);
        cfs_autofree char *line = cfs_format("%s: %s", shown, why);
        if (!cfs_strings_has(&c->result->left_out, line))
            cfs_strings_add(&c->result->left_out, line);
        cfs_strings_add(&c->dropped, path);
        for (size_t j = 0; package && j < package->paths.count; j++)
            cfs_strings_add(&c->dropped, package->paths.items[j]);
    }
}

static int by_text(const void *key, const void *item)
{
    return strcmp(key, *(char *const *)item);
}

/* A view may be mounted anywhere, so a link to /cache/... is made relative. */
static char *portable_target(const char *path, const char *target)
{
    if (!cfs_has_prefix(target, CFS_SANDBOX_CACHE "/"))
        return cfs_strdup(target);
    struct cfs_buf out = {0};
    for (const char *slash = path; (slash = strchr(slash, '/')); slash++)
        cfs_buf_printf(&out, "../");
    cfs_buf_printf(&out, "%s",
                   target[strlen(CFS_SANDBOX_CACHE "/")] ? target + strlen(CFS_SANDBOX_CACHE "/")
                                                         : ".");
    return (char *)out.data;
}

/* npm writes an index file again each time that it reads one. */
static bool parent_has(struct collector *c, const char *path, const struct cfs_view_file *file)
{
    struct cfs_entry entry;
    cfs_tree_trim(c->parent, PIECE);
    return file->stored && cfs_tree_resolve(c->parent, path, &entry) == 0 &&
           entry.origin == CFS_ORIGIN_BASE && entry.mode == file->attributes.st_mode &&
           cfs_digest_equal(&entry.content.digest, &file->content.digest) &&
           !cfs_revoked_entry(c->revoked, &entry);
}

/* A tool that finds every package in its cache may still write new times into its index. That
 * alone is not worth a base. */
static void count_change(struct collector *c, const char *path)
{
    struct cfs_entry entry;
    const struct cfs_profile *profile = cfs_profiles_at(c->session->profiles, path);
    c->changes += !profile || !cfs_strings_has(&c->session->filled, profile->name) ||
                  cfs_tree_resolve(c->parent, path, &entry) < 0 ||
                  entry.origin != CFS_ORIGIN_BASE || cfs_revoked_entry(c->revoked, &entry);
}

static int add_file(struct collector *c, const struct cfs_view_file *file,
                    struct cfs_addition *addition)
{
    uint64_t size = (uint64_t)file->attributes.st_size;
    cfs_autoclose int fd = -1;
    if (size <= PIECE) {
        CFS_TRY(read_piece(c, addition->path, file, 0));
    } else {
        fd = cfs_snapshot_export(c->view, file->attributes.st_ino);
        CFS_TRY(fd);
    }
    addition->source =
        (struct cfs_source){.data = fd < 0 ? c->piece : NULL, .fd = fd, .size = size};
    CFS_TRY(cfs_builder_add(c->builder, addition));
    c->result->files++;
    c->result->bytes += size;
    cfs_progress_report(c->session->options->progress, "storing", ++c->seen, c->total);
    return 0;
}

static int add(void *context, const char *path, const struct cfs_view_file *file)
{
    struct collector *c = context;
    const struct stat *attributes = &file->attributes;
    if (is_left_out(c->session, path) ||
        (c->dropped.count &&
         bsearch(path, c->dropped.items, c->dropped.count, sizeof(char *), by_text)))
        return skip(file);
    /* What the tool only touched stays as it is: a promoted file must not pass as the operator's.
     */
    if (file->origin != CFS_ORIGIN_SELF)
        return 0;
    const struct cfs_group *package = cfs_inventory_group(c->packages, path);
    struct cfs_addition addition = {
        .path = path,
        .mode = attributes->st_mode & (S_IFMT | ACCESSPERMS),
        .origin = CFS_ORIGIN_BASE,
        .mtime = attributes->st_mtim.tv_sec * CFS_SECOND + attributes->st_mtim.tv_nsec,
    };
    if (S_ISDIR(attributes->st_mode)) {
        /* A cache's own folders come into being with their files. */
        if (!package &&
            (cfs_profiles_at(c->session->profiles, path) || cfs_path_within(path, CFS_COPIES)))
            return 0;
        count_change(c, path);
        return cfs_builder_add(c->builder, &addition);
    }
    if (S_ISREG(attributes->st_mode) && !parent_has(c, path, file)) {
        cfs_autofree char *purl = purl_of(c, path);
        /* The archive holds the revoked file too. */
        if (purl && cfs_strings_has(&c->revoked_purls, purl))
            return 0;
        count_change(c, path);
        addition.purl = purl;
        return add_file(c, file, &addition);
    }
    if (!S_ISLNK(attributes->st_mode))
        return 0;
    char target[CFS_TARGET_MAX + 1];
    CFS_TRY(cfs_snapshot_readlink(c->view, attributes->st_ino, target));
    cfs_autofree char *portable = portable_target(path, target);
    addition.target = portable;
    count_change(c, path);
    return cfs_builder_add(c->builder, &addition);
}

static int collect(struct collector *c)
{
    const struct cfs_store *store = c->session->store;
    /* So that gc does not take the view for abandoned. */
    cfs_autoclose int lock = cfs_views_lock(store, c->session->view.text, false);
    CFS_TRY(lock);
    CFS_TRY(cfs_snapshot_open(store, c->session->view.text, &c->view));
    CFS_TRY(cfs_builder_new(store, &c->builder));
    CFS_TRY(cfs_check_not_overtaken(c->session, c->view, cfs_builder_parent(c->builder)));
    cfs_builder_name_packages(c->builder, c->session->profiles, &c->result->left_out);
    CFS_TRY(cfs_reader_new(store, -1, &c->reader));
    c->parent = cfs_tree_new(cfs_builder_parent(c->builder), c->reader);
    CFS_TRY(cfs_base_current(store, &c->result->base));
    CFS_TRY(cfs_revoked_load(store, &c->result->base, &c->revoked));
    CFS_TRY(cfs_snapshot_walk(c->view, "", true, survey, c));
    drop_packages(c, &c->revoked_paths, false, "revoked");
    drop_packages(c, &c->secret_paths, true, "holds a credential");
    cfs_strings_sort(&c->dropped);
    CFS_TRY(cfs_snapshot_walk(c->view, "", true, add, c));
    c->result->changed = c->changes > 0;
    if (c->changes)
        return cfs_builder_commit(c->builder, &c->result->base);
    c->result->files = c->result->bytes = 0;
    return 0;
}

int cfs_collect(const struct cfs_session *session, struct cfs_warm_result *out)
{
    struct collector c = {
        .session = session,
        .packages = cfs_inventory_new(session->profiles),
        .piece = cfs_alloc(PIECE),
        .result = out,
    };
    int rc = collect(&c);
    cfs_revoked_autop(&c.revoked);
    cfs_tree_autop(&c.parent);
    cfs_reader_autop(&c.reader);
    cfs_builder_autop(&c.builder);
    cfs_snapshot_autop(&c.view);
    cfs_inventory_free(c.packages);
    cfs_strings_clear(&c.revoked_paths);
    cfs_strings_clear(&c.secret_paths);
    cfs_strings_clear(&c.dropped);
    cfs_strings_clear(&c.revoked_purls);
    free(c.piece);
    return rc;
}
