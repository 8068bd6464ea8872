/* Making the next base. */
#include "carrelfs/common/paths.h"
#include "carrelfs/common/revoked-purls.h"
#include "carrelfs/ecosystem/inventory.h"
#include "store/bases/draft.h"

#include "carrelfs/store/compact.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#define KEPT_MODE_BITS (S_IFMT | S_ISVTX | ACCESSPERMS)

struct cfs_builder {
    const struct cfs_store *store;
    int lock;
    struct cfs_base *parent;
    struct cfs_revoked *revoked;
    struct cfs_revoked *widened; /* the ranges that a revocation saves last */
    struct cfs_key *key;
    struct cfs_signer signer;
    struct cfs_reader *reader;
    struct cfs_packer *packer;
    struct cfs_draft *root;
    struct cfs_table leaving; /* the parent's packs that the new base must not need */
    struct cfs_table staying; /* after cfs_builder_vacate(), the packs that it may use */

    /* Between cfs_builder_name_packages() and cfs_builder_end_packages(). */
    struct cfs_inventory *inventory;   /* of the additions */
    struct cfs_strings unsigned_paths; /* files whose purl a later addition may yet tell */
    struct cfs_strings *left_out;
};

/* What a new file's entry points into. */
struct provenance {
    struct cfs_signature signature;
    char purl[];
};

static int split_path(const char *path, struct cfs_strings *names)
{
    cfs_autofree char *copy = cfs_strdup(path);
    char *rest = NULL;
    for (char *name = strtok_r(copy, "/", &rest); name; name = strtok_r(NULL, "/", &rest)) {
        if (strcmp(name, ".") == 0)
            continue;
        if (!cfs_entry_name_valid(name, strlen(name)))
            return cfs_fail(-EINVAL, "a path in a base has no '..' and no name over %d bytes",
                            CFS_NAME_MAX);
        if (names->count == CFS_DEPTH_MAX)
            return cfs_fail(-ENAMETOOLONG, "a base is at most %d levels deep", CFS_DEPTH_MAX);
        cfs_strings_add(names, name);
    }
    return 0;
}

/* Goes as far along `names` as the tree does, and gives how many of them that was. */
static int follow(struct cfs_builder *builder, const struct cfs_strings *names,
                  struct cfs_draft **out)
{
    *out = builder->root;
    size_t found = 0;
    for (; *out && found < names->count && S_ISDIR((*out)->entry.mode); found++) {
        struct cfs_draft *child = NULL;
        CFS_TRY(cfs_draft_child(*out, builder->reader, names->items[found], &child));
        if (!child)
            break;
        *out = child;
    }
    return (int)found;
}

/* `*out` is NULL if there is no such entry. */
static int find(struct cfs_builder *builder, const char *path, struct cfs_draft **out)
{
    cfs_autostrings struct cfs_strings names = {0};
    CFS_TRY(split_path(path, &names));
    int found = follow(builder, &names, out);
    if ((size_t)found != names.count)
        *out = NULL;
    return CFS_MIN(found, 0);
}

static void start_empty(struct cfs_builder *builder)
{
    struct cfs_entry root = cfs_empty_root(0);
    cfs_draft_remove(builder->root);
    builder->root = cfs_draft_add(NULL, &root);
}

int cfs_builder_remove(struct cfs_builder *builder, const char *path)
{
    struct cfs_draft *node = NULL;
    CFS_TRY(find(builder, path, &node));
    if (node == builder->root)
        start_empty(builder);
    else if (node)
        cfs_draft_remove(node);
    return 0;
}

int cfs_builder_remove_upwards(struct cfs_builder *builder, const char *path)
{
    struct cfs_draft *node = NULL;
    CFS_TRY(find(builder, path, &node));
    while (node && node != builder->root) {
        struct cfs_draft *parent = node->parent;
        cfs_draft_remove(node);
        node = parent->children ? NULL : parent;
    }
    return 0;
}

/* Stores one of the parent's entries again, if it still lies in a pack that is being left. */
static int move_out(void *context, const char *path, const struct cfs_entry *entry)
{
    struct cfs_builder *builder = context;
    if (!cfs_table_find(&builder->leaving, &entry->content.pack))
        return 0;
    struct cfs_draft *node = NULL;
    CFS_TRY(find(builder, path, &node));
    if (!node || !cfs_digest_equal(&node->entry.content.pack, &entry->content.pack))
        return 0;
    cfs_draft_touch(node);
    if (!S_ISDIR(entry->mode))
        return cfs_packer_move(builder->packer, &node->entry.content);
    node->changed = true;
    return cfs_draft_load(node, builder->reader);
}

static int carry_over(void *context, const char *path, const struct cfs_entry *entry)
{
    struct cfs_builder *builder = context;
    /* Without the file, the next base would not tell what package was to go with it. */
    if (S_ISREG(entry->mode) && !cfs_revoked_number(builder->widened, entry->number) &&
        cfs_revoked_content(builder->revoked, &entry->content.digest, entry->origin, entry->time))
        return cfs_fail(-EAGAIN, "a revocation has not finished: run carrelfs revoke again");
    if (entry->number && cfs_revoked_entry(builder->revoked, entry)) {
        CFS_TRY(cfs_builder_remove(builder, path));
        return CFS_WALK_SKIP;
    }
    return move_out(builder, path, entry);
}

/* Leaves out what is hidden, and moves the rest out of damaged packs, so that they can go. */
static int inherit(struct cfs_builder *builder)
{
    const struct cfs_base *parent = builder->parent;
    const struct cfs_revoked *revoked = builder->revoked;
    builder->root = cfs_draft_add(NULL, &parent->root);
    if (cfs_revoked_all(revoked, parent)) {
        start_empty(builder);
        return 0;
    }
    for (size_t i = 0; i < parent->pack_count; i++)
        if (cfs_pack_is_set_aside(builder->store, &parent->packs[i].id))
            cfs_table_add(&builder->leaving, &parent->packs[i].id);
    if (!revoked->digest_count && !revoked->range_count && !builder->leaving.rows)
        return 0;
    CFS_TRY(carry_over(builder, "", &parent->root));
    return cfs_base_walk(builder->store, parent, carry_over, builder);
}

int cfs_builder_vacate(struct cfs_builder *builder, const struct cfs_table *packs)
{
    /* An older base's pack may have the same content. Using that copy would keep the pack alive. */
    CFS_TRY(cfs_packs_of_other_names(builder->store, &builder->staying));
    cfs_packs_add_base(&builder->staying, builder->parent);
    cfs_table_clear(&builder->leaving);
    for (const struct cfs_digest *id = NULL; (id = cfs_table_next(packs, id));) {
        cfs_table_remove(&builder->staying, id);
        cfs_table_add(&builder->leaving, id);
    }
    cfs_packer_share_only(builder->packer, &builder->staying);
    CFS_TRY(move_out(builder, "", &builder->parent->root));
    return cfs_base_walk(builder->store, builder->parent, move_out, builder);
}

int cfs_builder_new(const struct cfs_store *store, struct cfs_builder **out)
{
    cfs_auto(cfs_builder) builder = cfs_alloc(sizeof *builder);
    builder->store = store;
    builder->leaving = builder->staying = CFS_SET_OF(struct cfs_digest);
    builder->lock = cfs_store_lock(store, CFS_LOCK_BUILD, true);
    CFS_TRY(builder->lock);
    struct cfs_digest current;
    CFS_TRY(cfs_base_current(store, &current));
    CFS_TRY(cfs_base_open(store, &current, &builder->parent));
    CFS_TRY(cfs_revoked_load(store, &current, &builder->revoked));
    CFS_TRY(cfs_revoked_load_ranges(store, &current, CFS_HIDE_EMPTIED, &builder->widened));
    CFS_TRY(cfs_store_operator(store, &builder->key, &builder->signer));
    CFS_TRY(cfs_reader_new(store, -1, &builder->reader));
    CFS_TRY(cfs_packer_new(store, builder->reader, &builder->packer));
    CFS_TRY(inherit(builder));
    *out = cfs_steal(builder);
    return 0;
}

void cfs_builder_free(struct cfs_builder *builder)
{
    if (!builder)
        return;
    if (builder->root)
        cfs_draft_remove(builder->root);
    cfs_packer_free(builder->packer);
    cfs_reader_free(builder->reader);
    cfs_key_free(builder->key);
    cfs_revoked_free(builder->revoked);
    cfs_revoked_free(builder->widened);
    cfs_base_free(builder->parent);
    cfs_table_clear(&builder->leaving);
    cfs_table_clear(&builder->staying);
    cfs_inventory_free(builder->inventory);
    cfs_strings_clear(&builder->unsigned_paths);
    cfs_closep(&builder->lock);
    free(builder);
}

const struct cfs_base *cfs_builder_parent(const struct cfs_builder *builder)
{
    return builder->parent;
}

const struct cfs_store *cfs_builder_store(const struct cfs_builder *builder)
{
    return builder->store;
}

static int check_addition(const struct cfs_addition *addition)
{
    uint32_t mode = addition->mode;
    const char *target = addition->target, *purl = addition->purl;
    if (!S_ISREG(mode) && !S_ISDIR(mode) && !S_ISLNK(mode))
        return cfs_fail(-EINVAL, "a base holds only files, folders and symlinks");
    if (addition->origin != CFS_ORIGIN_BASE && addition->origin != CFS_ORIGIN_PROMOTED)
        return cfs_fail(-EINVAL, "an entry of a base has the origin base or promoted");
    if (S_ISLNK(mode) && (!target || !*target || strlen(target) > CFS_TARGET_MAX))
        return cfs_fail(-EINVAL, "a symlink's target has 1 to %d bytes", CFS_TARGET_MAX);
    if (purl && !cfs_purl_valid(purl, strlen(purl)))
        return cfs_fail(-EINVAL, "a purl is at most %d printable characters", CFS_PURL_MAX);
    return 0;
}

/* `old` is the entry that the file would replace, or NULL. */
static int store_file(struct cfs_builder *builder, const struct cfs_addition *addition,
                      const struct cfs_entry *old, struct cfs_content *content)
{
    CFS_TRY(cfs_packer_stage(builder->packer, &addition->source, content));
    int rc = 0;
    if (addition->expected && !cfs_digest_equal(addition->expected, &content->digest))
        rc = cfs_fail(-EBADMSG, "its content is not %s", cfs_hex(addition->expected).text);
    else if (cfs_revoked_content(builder->revoked, &content->digest, addition->origin,
                                 addition->mtime))
        rc = cfs_fail(-EKEYREVOKED, "its content, %s, is revoked", cfs_hex(&content->digest).text);
    if (rc < 0) {
        cfs_packer_drop(builder->packer);
        return rc;
    }
    bool same =
        old && S_ISREG(old->mode) && cfs_digest_equal(&old->content.digest, &content->digest);
    return cfs_packer_keep(builder->packer, content, same ? &old->content : NULL);
}

static void sign(const struct cfs_builder *builder, struct cfs_draft *node, const char *purl)
{
    size_t length = purl ? strlen(purl) : 0;
    struct provenance *provenance = node->data = cfs_alloc(sizeof *provenance + length + 1);
    struct cfs_entry *entry = &node->entry;
    entry->purl = length ? memcpy(provenance->purl, purl, length + 1) : NULL;
    entry->time = entry->mtime;
    entry->signature = &provenance->signature;
    entry->signer = &builder->signer;
    struct cfs_statement statement = cfs_entry_statement(entry);
    cfs_statement_sign(&statement, builder->key, &provenance->signature);
}

/* If `node` is what `entry` would be, gives it the little that may differ. What the operator put
 * there takes nothing from a promotion. */
static bool merge(struct cfs_draft *node, const struct cfs_entry *entry)
{
    struct cfs_entry *old = &node->entry, merged = *old;
    if (S_ISDIR(old->mode) && S_ISDIR(entry->mode)) {
        if (entry->origin == CFS_ORIGIN_BASE) {
            merged.origin = entry->origin;
            merged.mode = entry->mode;
            merged.mtime = entry->mtime;
        }
    } else if (S_ISREG(old->mode) && old->mode == entry->mode &&
               cfs_digest_equal(&old->content.digest, &entry->content.digest)) {
        merged.content = entry->content;
        if (entry->origin == old->origin)
            merged.mtime = entry->mtime;
    } else if (old->target && entry->target && old->origin == entry->origin &&
               strcmp(old->target, entry->target) == 0) {
        merged.mtime = entry->mtime;
    } else {
        return false;
    }
    if (merged.origin != old->origin || merged.mode != old->mode || merged.mtime != old->mtime ||
        memcmp(&merged.content, &old->content, sizeof merged.content) != 0)
        cfs_draft_touch(node);
    *old = merged;
    return true;
}

static int read_source(void *context, uint64_t offset, size_t size, void *out)
{
    const struct cfs_source *source = context;
    if (source->data)
        memcpy(out, (const uint8_t *)source->data + offset, size);
    else if (cfs_pread_all(source->fd, out, size, source->offset + offset) != (ssize_t)size)
        return cfs_fail(-EIO, "cannot read it a second time");
    return 0;
}

/* Gives the path as the base will spell it. */
static int note_addition(struct cfs_builder *builder, const struct cfs_addition *addition,
                         const struct cfs_strings *names, struct cfs_buf *path)
{
    for (size_t i = 0; i < names->count; i++)
        cfs_buf_printf(path, "%s%s", i ? "/" : "", names->items[i]);
    struct cfs_source source = addition->source;
    return cfs_inventory_add(
        builder->inventory,
        &(struct cfs_inventory_entry){.path = (const char *)path->data,
                                      .mode = addition->mode,
                                      .target = S_ISLNK(addition->mode) ? addition->target : NULL,
                                      .purl = addition->purl,
                                      .size = source.size,
                                      .read = read_source,
                                      .context = &source});
}

int cfs_builder_add(struct cfs_builder *builder, const struct cfs_addition *addition)
{
    CFS_TRY(check_addition(addition));
    cfs_autostrings struct cfs_strings names = {0};
    CFS_TRY(split_path(addition->path, &names));
    if (names.count == 0)
        return S_ISDIR(addition->mode) ? 0 : cfs_fail(-EISDIR, "the root of a base is a folder");
    struct cfs_draft *at = NULL;
    int found = follow(builder, &names, &at);
    CFS_TRY(found);
    bool exists = (size_t)found == names.count;
    if (!exists && !S_ISDIR(at->entry.mode))
        return cfs_fail(-ENOTDIR, "the base has something other than a folder on the way to it");

    struct cfs_entry entry = {.span = 1,
                              .name = names.items[names.count - 1],
                              .mode = addition->mode & KEPT_MODE_BITS,
                              .origin = addition->origin,
                              .mtime = addition->mtime,
                              .target = S_ISLNK(addition->mode) ? addition->target : NULL};
    if (S_ISREG(entry.mode))
        CFS_TRY(store_file(builder, addition, exists ? &at->entry : NULL, &entry.content));
    cfs_autobuf struct cfs_buf path = {0};
    if (builder->inventory)
        CFS_TRY(note_addition(builder, addition, &names, &path));
    if (exists) {
        if (merge(at, &entry))
            return 0;
        struct cfs_draft *replaced = at;
        at = at->parent;
        cfs_draft_remove(replaced);
    }
    for (size_t i = (size_t)found; i + 1 < names.count; i++)
        at = cfs_draft_add(at, &(struct cfs_entry){.span = 1,
                                                   .name = names.items[i],
                                                   .mode = S_IFDIR | 0755,
                                                   .origin = entry.origin,
                                                   .mtime = entry.mtime});
    struct cfs_draft *node = cfs_draft_add(at, &entry);
    cfs_draft_touch(node);
    if (entry.target)
        node->entry.target = node->data = cfs_strdup(entry.target);
    if (S_ISREG(entry.mode) && builder->inventory && !addition->purl)
        cfs_strings_add(&builder->unsigned_paths, (const char *)path.data);
    else if (S_ISREG(entry.mode))
        sign(builder, node, addition->purl);
    return 0;
}

void cfs_builder_name_packages(struct cfs_builder *builder, const struct cfs_profiles *profiles,
                               struct cfs_strings *left_out)
{
    builder->inventory = cfs_inventory_new(profiles);
    builder->left_out = left_out;
}

static bool is_in_set(void *set, const char *purl)
{
    return cfs_purl_set_covers(set, purl);
}

static int bar_revoked_packages(struct cfs_builder *builder, struct cfs_inventory *inventory)
{
    cfs_autostrings struct cfs_strings paths = {0};
    cfs_autopurls struct cfs_purl_set revoked = {0};
    CFS_TRY(cfs_revoked_purls_read(builder->store, &revoked));
    size_t count = 0;
    const struct cfs_inventory_package *packages = cfs_inventory_list(inventory, &count);
    for (size_t i = 0; i < count; i++) {
        if (!cfs_purl_set_covers(&revoked, packages[i].purl))
            continue;
        if (!builder->left_out)
            return cfs_fail(-EKEYREVOKED,
                            "%s is among the files, and is revoked: see `revoke --list`",
                            packages[i].purl);
        cfs_strings_addf(builder->left_out, "%s: revoked", packages[i].purl);
    }
    cfs_inventory_paths(inventory, is_in_set, &revoked, &paths);
    cfs_inventory_unnamed(inventory, &revoked, &paths);
    for (size_t i = 0; i < paths.count; i++)
        CFS_TRY(cfs_builder_remove(builder, paths.items[i]));
    return 0;
}

int cfs_builder_end_packages(struct cfs_builder *builder)
{
    cfs_auto(cfs_inventory) inventory = cfs_steal(builder->inventory);
    if (!inventory)
        return 0;
    for (size_t i = 0; i < builder->unsigned_paths.count; i++) {
        const char *path = builder->unsigned_paths.items[i];
        struct cfs_draft *node = NULL;
        CFS_TRY(find(builder, path, &node));
        if (node && S_ISREG(node->entry.mode) && !node->entry.signature)
            sign(builder, node, cfs_inventory_purl(inventory, path));
    }
    return bar_revoked_packages(builder, inventory);
}

/* Counts an entry towards the manifest, whose packs stay sorted. */
static int tally(void *context, const char *path, const struct cfs_entry *entry)
{
    (void)path;
    struct cfs_base *base = context;
    if (S_ISREG(entry->mode)) {
        base->files++;
        base->bytes += entry->content.size;
    }
    if (entry->content.size == 0)
        return 0;
    size_t low = 0;
    for (size_t high = base->pack_count; low < high;) {
        size_t middle = low + (high - low) / 2;
        int order = memcmp(&entry->content.pack, &base->packs[middle].id, CFS_DIGEST_SIZE);
        if (order == 0)
            return 0;
        if (order < 0)
            high = middle;
        else
            low = middle + 1;
    }
    base->packs = cfs_resize(base->packs, base->pack_count + 1, sizeof *base->packs);
    memmove(base->packs + low + 1, base->packs + low,
            (base->pack_count++ - low) * sizeof *base->packs);
    base->packs[low] = (struct cfs_pack_info){.id = entry->content.pack};
    return 0;
}

int cfs_builder_commit(struct cfs_builder *builder, struct cfs_digest *id)
{
    const struct cfs_store *store = builder->store;
    CFS_TRY(cfs_builder_end_packages(builder));
    CFS_TRY(cfs_draft_write(builder->root, builder->packer));
    CFS_TRY(cfs_packer_install(builder->packer));
    cfs_auto(cfs_base) base = cfs_alloc(sizeof *base);
    base->root = builder->root->entry;
    cfs_packer_locate(builder->packer, &base->root.content);
    start_empty(builder);

    /* Walking it from the disk also shows that what is about to be signed can be read. */
    CFS_TRY(tally(base, "", &base->root));
    CFS_TRY(cfs_base_walk(store, base, tally, base));
    for (size_t i = 0; i < base->pack_count; i++) {
        struct cfs_name pack = cfs_name_of(CFS_DIR_PACKS "/", &base->packs[i].id);
        struct stat file;
        if (fstatat(store->fd, pack.text, &file, 0) < 0)
            return cfs_fail_errno("run carrelfs fsck --repair: the base needs %s", pack.text);
        base->packs[i].size = (uint64_t)file.st_size;
    }
    CFS_TRY(cfs_base_last_sequence(store, &base->sequence));
    base->sequence = CFS_MAX(base->sequence, builder->parent->sequence) + 1;
    base->parent = builder->parent->id;
    base->time = cfs_now();
    cfs_auto(cfs_key) key = NULL;
    CFS_TRY(cfs_store_key(store, &key));
    cfs_manifest_sign(base, key);
    CFS_TRY(cfs_base_install(store, base));
    *id = base->id;
    return cfs_base_use(store, id);
}
