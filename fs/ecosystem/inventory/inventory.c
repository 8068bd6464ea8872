/* Tying entries to packages. An entry's path may name its package, or its bytes may, or an index
 * file or a symlink may name it as a part of one. */
#include "ecosystem/inventory/inventory.h"

#include "carrelfs/common/routes.h"
#include "ecosystem/inventory/claims.h"
#include "ecosystem/profiles/rules.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <uthash.h>

/* A zip file ends with the list of its members. */
#define ARCHIVE_TAIL (4 * CFS_MIB)
#define PNPM_INDEX_MAX CFS_GIB

struct package;

struct node {
    char *path;
    enum cfs_part_kind kind;
    /* Some package has it as a pooled file. It then has `kind` only for `main_owner`, if any: one
     * package's package.json may be bundled in another. */
    bool pooled;
    const struct package *main_owner;
    bool present;
    uint64_t size;
    struct cfs_buf owners;  /* of struct package * */
    const char *archive_of; /* the purl type, if its bytes were read for a name */
    bool is_part;           /* a "packages" pattern matched it */
    bool names_content;     /* it is an index file, and has an entry */
    struct cfs_buf joined;  /* of struct node *: those in the same group */
    struct cfs_group *group, own_group;
    UT_hash_handle hh;
};

struct package {
    char *purl;
    struct cfs_buf nodes; /* of struct node * */
    bool held, chosen;
    UT_hash_handle hh;
};

struct cfs_inventory {
    const struct cfs_profiles *profiles;
    struct cfs_claims_reader reader;
    struct node *nodes;
    struct package *packages;
    struct cfs_inventory_package *list; /* once nothing more may be added */
    size_t count;
};

static size_t pointer_count(const struct cfs_buf *pointers)
{
    return pointers->size / sizeof(void *);
}

static void *pointer_at(const struct cfs_buf *pointers, size_t index)
{
    return ((void **)pointers->data)[index];
}

struct cfs_inventory *cfs_inventory_new(const struct cfs_profiles *profiles)
{
    struct cfs_inventory *inventory = cfs_alloc(sizeof *inventory);
    inventory->profiles = profiles;
    return inventory;
}

static struct node *node_for(struct cfs_inventory *inventory, const char *path, size_t length)
{
    struct node *node = NULL;
    HASH_FIND(hh, inventory->nodes, path, length, node);
    if (!node) {
        node = cfs_alloc(sizeof *node);
        node->path = cfs_memdup(path, length);
        HASH_ADD_KEYPTR(hh, inventory->nodes, node->path, length, node);
    }
    return node;
}

static void claim(struct cfs_inventory *inventory, const char *purl, struct node *node,
                  enum cfs_part_kind kind)
{
    if (!purl || strlen(purl) > CFS_PURL_MAX)
        return;
    struct package *package = NULL;
    HASH_FIND_STR(inventory->packages, purl, package);
    if (!package) {
        package = cfs_alloc(sizeof *package);
        package->purl = cfs_strdup(purl);
        HASH_ADD_KEYPTR(hh, inventory->packages, package->purl, strlen(purl), package);
    }
    bool known = false;
    for (size_t i = pointer_count(&node->owners); i-- > 0 && !known;)
        known = pointer_at(&node->owners, i) == package;
    if (kind == CFS_PART_POOLED) {
        node->pooled = true;
    } else if (!known || !node->main_owner) {
        node->kind = kind;
        node->main_owner = package;
    }
    if (known)
        return;
    cfs_buf_add(&node->owners, (const void *)&package, sizeof(void *));
    cfs_buf_add(&package->nodes, (const void *)&node, sizeof(void *));
}

/* `key` is a path, or a label that parts share, which has a ':' after the folder's name. */
static void join(struct cfs_inventory *inventory, struct node *node, const char *key)
{
    struct node *other = node_for(inventory, key, strlen(key));
    cfs_buf_add(&node->joined, (const void *)&other, sizeof(void *));
    cfs_buf_add(&other->joined, (const void *)&node, sizeof(void *));
}

/* The node of the entry, or of the folder above it whose path has that length. */
static struct node *note_entry(struct cfs_inventory *inventory,
                               const struct cfs_inventory_entry *entry, size_t length)
{
    struct node *node = node_for(inventory, entry->path, length);
    node->present |= !entry->is_old;
    if (!entry->path[length] && S_ISREG(entry->mode))
        node->size = entry->size;
    return node;
}

/* The file whose bytes are being read. `node` is the part that it is, or is in. */
struct reading {
    struct cfs_inventory *inventory;
    struct node *node;
};

static void claim_named(void *context, const char *purl, const struct cfs_part *part)
{
    const struct reading *reading = context;
    struct cfs_inventory *inventory = reading->inventory;
    claim(inventory, purl, node_for(inventory, part->path, strlen(part->path)), part->kind);
}

static void claim_content(void *context, const char *purl, const struct cfs_part *part)
{
    const struct reading *reading = context;
    reading->node->names_content = true;
    join(reading->inventory, reading->node, part->path);
    claim(reading->inventory, purl, reading->node, CFS_PART_PLAIN);
    claim_named(context, purl, part);
}

static void claim_archive(void *context, const char *purl, const struct cfs_part *part)
{
    const struct reading *reading = context;
    claim(reading->inventory, purl, reading->node, part->kind);
}

static struct node *note_archive(struct cfs_inventory *inventory, const struct cfs_profile *profile,
                                 const struct cfs_inventory_entry *entry)
{
    const char *inside = cfs_profile_inside(profile, entry->path);
    const struct cfs_pattern *part = cfs_patterns_match(&profile->packages, inside);
    size_t length =
        (size_t)(inside - entry->path) + (part ? cfs_pattern_end(part) : strlen(inside));
    struct node *node = note_entry(inventory, entry, length);
    node->archive_of = profile->purl_type;
    return node;
}

bool cfs_inventory_is_archive(const struct cfs_profile *profile, const char *path)
{
    return profile->archive.path && profile->purl_type &&
           cfs_pattern_matches(profile->archive.path, cfs_profile_inside(profile, path));
}

/* Claims what a file's bytes tell. */
static int read_file(struct cfs_inventory *inventory, const struct cfs_profile *profile,
                     const struct cfs_inventory_entry *entry)
{
    struct cfs_pattern *pnpm_index = profile->pnpm_index;
    struct cfs_claims_file file = {profile, entry->path};
    struct reading reading = {inventory};
    cfs_claim_visitor *visit = claim_named;
    size_t size = entry->size;
    if (entry->size <= CFS_INDEX_FILE_MAX &&
        cfs_profiles_is_index(inventory->profiles, file.path)) {
        file.format = CFS_CLAIMS_NPM_INDEX;
        reading.node = node_for(inventory, file.path, strlen(file.path));
        visit = claim_content;
    } else if (pnpm_index && entry->size <= PNPM_INDEX_MAX &&
               cfs_pattern_matches(pnpm_index, cfs_profile_inside(profile, file.path))) {
        file.format =
            cfs_has_suffix(file.path, ".json") ? CFS_CLAIMS_PNPM_JSON : CFS_CLAIMS_PNPM_DATABASE;
    } else if (cfs_inventory_is_archive(profile, file.path)) {
        file.format = CFS_CLAIMS_ARCHIVE;
        reading.node = note_archive(inventory, profile, entry);
        visit = claim_archive;
        size = CFS_MIN(entry->size, ARCHIVE_TAIL);
    } else {
        return 0;
    }
    cfs_autobuf struct cfs_buf bytes = {0};
    CFS_TRY(entry->read(entry->context, entry->size - size, size, cfs_buf_grow(&bytes, size)));
    file.bytes = bytes;
    return cfs_claims_read(&inventory->reader, &file, visit, &reading);
}

/* The canonical form of the purl in a file's provenance, or NULL. */
static char *signed_purl(const struct cfs_inventory_entry *entry)
{
    struct cfs_purl purl;
    return entry->purl && cfs_purl_parse(entry->purl, &purl) == 0
               ? cfs_purl_format(purl.type, purl.name, purl.version)
               : NULL;
}

/* Claims what the path and a symlink's target tell. Gives the part that the entry is in, or NULL.
 */
static const struct node *read_path(struct cfs_inventory *inventory,
                                    const struct cfs_profile *profile,
                                    const struct cfs_inventory_entry *entry)
{
    const char *inside = cfs_profile_inside(profile, entry->path);
    const struct cfs_pattern *pattern = cfs_patterns_match(&profile->packages, inside);
    if (!pattern)
        return NULL;
    struct node *node =
        note_entry(inventory, entry, (size_t)(inside - entry->path) + cfs_pattern_end(pattern));
    cfs_autofree char *purl = node->is_part ? NULL : cfs_profile_matched_purl(profile, pattern);
    cfs_autofree char *id = node->is_part ? NULL : cfs_pattern_group(pattern, "id");
    node->is_part = true;
    if (id || purl) {
        cfs_autofree char *label = cfs_format("%s:%s", profile->folder, id ? id : purl);
        join(inventory, node, label);
    }
    if (node->owners.size)
        return node;
    /* A tarball that has lost its index file is still one that npm installs. */
    if (!purl)
        purl = signed_purl(entry);
    claim(inventory, purl, node,
          cfs_profiles_only_describes(inventory->profiles, node->path) ? CFS_PART_DESCRIPTION
          : profile->cacache && strstr(node->path, "/content-v2/")     ? CFS_PART_ARCHIVE
                                                                       : CFS_PART_PLAIN);
    if (entry->target && profile->link_target &&
        cfs_pattern_matches(profile->link_target, entry->target)) {
        cfs_autofree char *part = cfs_pattern_group(profile->link_target, "path");
        cfs_autofree char *path = cfs_format("%s/%s", profile->folder, part ? part : entry->target);
        join(inventory, node, path);
        claim(inventory, purl, node_for(inventory, path, strlen(path)), CFS_PART_PLAIN);
    }
    return node;
}

static void add_other(struct cfs_inventory *inventory, const struct cfs_inventory_entry *entry)
{
    enum cfs_route_class class = CFS_ROUTE_ARCHIVE;
    enum cfs_part_kind kind = CFS_PART_PLAIN;
    cfs_autofree char *purl =
        cfs_routes_copy_purl(inventory->profiles->routes, entry->path, &class);
    if (purl)
        kind = class == CFS_ROUTE_ARCHIVE ? CFS_PART_ARCHIVE : CFS_PART_DESCRIPTION;
    else
        purl = signed_purl(entry);
    if (purl)
        claim(inventory, purl, note_entry(inventory, entry, strlen(entry->path)), kind);
}

int cfs_inventory_add(struct cfs_inventory *inventory, const struct cfs_inventory_entry *entry)
{
    const struct cfs_profile *profile = cfs_profiles_at(inventory->profiles, entry->path);
    bool is_file = S_ISREG(entry->mode);
    if (profile && is_file && entry->size && entry->read)
        CFS_TRY(read_file(inventory, profile, entry));
    const struct node *part = profile ? read_path(inventory, profile, entry) : NULL;
    if (part)
        return part->owners.size ? CFS_WALK_SKIP : 0;
    if (is_file && profile && profile->pnpm_index)
        (void)note_entry(inventory, entry, strlen(entry->path));
    else if (is_file)
        add_other(inventory, entry);
    return 0;
}

/* ---- Answers ---- */

bool cfs_inventory_names_content(struct cfs_inventory *inventory, const char *path)
{
    return node_for(inventory, path, strlen(path))->names_content;
}

/* The caller frees `parts`. */
static struct cfs_inventory_package describe(struct package *package, bool absent_too)
{
    size_t count = pointer_count(&package->nodes);
    struct cfs_inventory_package out = {.purl = package->purl,
                                        .parts = cfs_alloc((count + 1) * sizeof *out.parts)};
    for (size_t i = 0; i < count; i++) {
        const struct node *node = pointer_at(&package->nodes, i);
        enum cfs_part_kind kind =
            node->pooled && node->main_owner != package ? CFS_PART_POOLED : node->kind;
        package->held |= node->present && cfs_part_is_proof(kind);
        if (kind == CFS_PART_ARCHIVE)
            out.size = CFS_MAX(out.size, node->size);
        if (node->present || absent_too)
            out.parts[out.part_count++] = (struct cfs_part){node->path, kind};
    }
    return out;
}

void inventory_visit_claims(struct cfs_inventory *inventory, inventory_claim_visitor *visit,
                            void *context)
{
    for (struct package *package = inventory->packages; package; package = package->hh.next) {
        struct cfs_inventory_package all = describe(package, true);
        visit(context, all.purl, all.size, package->held, all.parts, all.part_count);
        free(all.parts);
    }
}

static int by_purl(const void *a, const void *b)
{
    return strcmp(((const struct cfs_inventory_package *)a)->purl,
                  ((const struct cfs_inventory_package *)b)->purl);
}

const struct cfs_inventory_package *cfs_inventory_list(struct cfs_inventory *inventory,
                                                       size_t *count)
{
    if (!inventory->list) {
        inventory->list =
            cfs_alloc((HASH_COUNT(inventory->packages) + 1) * sizeof *inventory->list);
        for (struct package *package = inventory->packages; package; package = package->hh.next) {
            struct cfs_inventory_package item = describe(package, false);
            if (package->held)
                inventory->list[inventory->count++] = item;
            else
                free(item.parts);
        }
        qsort(inventory->list, inventory->count, sizeof *inventory->list, by_purl);
    }
    *count = inventory->count;
    return inventory->list;
}

const char *cfs_inventory_purl(struct cfs_inventory *inventory, const char *path)
{
    for (const char *end = path; *end;) {
        end = strchrnul(end + 1, '/');
        struct node *node = NULL;
        HASH_FIND(hh, inventory->nodes, path, (size_t)(end - path), node);
        if (node && node->owners.size)
            return pointer_count(&node->owners) == 1
                       ? ((const struct package *)pointer_at(&node->owners, 0))->purl
                       : NULL;
    }
    return NULL;
}

static void gather(struct node *first)
{
    cfs_autobuf struct cfs_buf waiting = {0};
    cfs_buf_add(&waiting, (const void *)&first, sizeof(void *));
    struct cfs_group *group = &first->own_group;
    for (size_t i = 0; i < pointer_count(&waiting); i++) {
        struct node *node = pointer_at(&waiting, i);
        if (node->group)
            continue;
        node->group = group;
        if (node->joined.size)
            cfs_buf_add(&waiting, node->joined.data, node->joined.size);
        if (node->is_part)
            cfs_strings_add(&group->paths, node->path);
        if (node->is_part && node->main_owner && !group->purl)
            group->purl = node->main_owner->purl;
    }
}

const struct cfs_group *cfs_inventory_group(struct cfs_inventory *inventory, const char *path)
{
    for (const char *end = path; *end;) {
        end = strchrnul(end + 1, '/');
        struct node *node = NULL;
        HASH_FIND(hh, inventory->nodes, path, (size_t)(end - path), node);
        if (node && node->is_part) {
            gather(node);
            return node->group;
        }
    }
    return NULL;
}

static bool goes(const struct node *node)
{
    bool wanted_gone = false;
    for (size_t i = 0; i < pointer_count(&node->owners); i++) {
        const struct package *owner = pointer_at(&node->owners, i);
        if (owner->held && !owner->chosen)
            return false;
        wanted_gone |= owner->chosen;
    }
    /* Go needs the go.mod of versions that it does not use, and Maven such POMs. */
    return wanted_gone && node->present && node->kind != CFS_PART_DESCRIPTION;
}

void cfs_inventory_paths(struct cfs_inventory *inventory,
                         bool (*chosen)(void *context, const char *purl), void *context,
                         struct cfs_strings *out)
{
    size_t count = 0;
    (void)cfs_inventory_list(inventory, &count);
    for (struct package *package = inventory->packages; package; package = package->hh.next)
        package->chosen = package->held && chosen(context, package->purl);
    for (const struct node *node = inventory->nodes; node; node = node->hh.next)
        if (goes(node))
            cfs_strings_add(out, node->path);
}

void cfs_inventory_unnamed(const struct cfs_inventory *inventory, const struct cfs_purl_set *types,
                           struct cfs_strings *out)
{
    for (const struct node *node = inventory->nodes; node; node = node->hh.next)
        if (node->present && node->archive_of && !node->owners.size &&
            cfs_purl_set_has_type(types, node->archive_of))
            cfs_strings_add(out, node->path);
}

void cfs_inventory_free(struct cfs_inventory *inventory)
{
    if (!inventory)
        return;
    cfs_claims_reader_clear(&inventory->reader);
    struct node *node = inventory->nodes;
    HASH_CLEAR(hh, inventory->nodes);
    while (node) {
        cfs_autofree struct node *done = node;
        node = done->hh.next;
        cfs_buf_clear(&done->owners);
        cfs_buf_clear(&done->joined);
        cfs_strings_clear(&done->own_group.paths);
        free(done->path);
    }
    struct package *package = inventory->packages;
    HASH_CLEAR(hh, inventory->packages);
    while (package) {
        cfs_autofree struct package *done = package;
        package = done->hh.next;
        cfs_buf_clear(&done->nodes);
        free(done->purl);
    }
    for (size_t i = 0; i < inventory->count; i++)
        free(inventory->list[i].parts);
    free(inventory->list);
    free(inventory);
}
