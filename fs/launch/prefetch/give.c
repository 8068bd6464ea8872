/* Sending the gathered files to a view's server. It writes them as any file of the view's own, so
 * the view shares no inode or page with the pool, and their times are those of now. */
#include "launch/prefetch/internal.h"

#include "carrelfs/ecosystem/profile.h"
#include "carrelfs/server/server.h"
#include "common/attest/encoding.h"

/* A file gives back its room in steps of this, so that a large one is not on the disk twice. */
#define STEP (16 * CFS_MIB)

/* The bytes to give: those of a file, or else `text`. */
struct source {
    int fd;
    uint64_t at, freed;
    const char *text;
    uint8_t piece[CFS_PREFETCHED_PACKET_MAX];
};

static ssize_t read_file(void *context, const void **data)
{
    struct source *source = context;
    ssize_t size = cfs_pread_all(source->fd, source->piece, sizeof source->piece, source->at);
    if (size <= 0)
        return cfs_fail(-EIO, "cannot read a download");
    source->at += (uint64_t)size;
    if (source->at >= source->freed + STEP &&
        fallocate(source->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)source->freed,
                  STEP) == 0)
        source->freed += STEP;
    *data = source->piece;
    return size;
}

static ssize_t read_text(void *context, const void **data)
{
    const struct source *source = context;
    *data = source->text;
    return (ssize_t)strlen(source->text);
}

/* The digest by which the lockfile's tool will look for the archive, as an integrity string. */
static char *integrity_of(const struct wanted *item)
{
    const char *digest = json_string_value(json_object_get(item->entry, "digest"));
    struct cfs_buf text = {0};
    if (digest && cfs_has_prefix(digest, "sha1:")) {
        cfs_text_add(&text, "sha1-");
        cfs_base64_add(&text, item->measured.sha1, sizeof item->measured.sha1);
    } else {
        cfs_text_add(&text, "sha512-");
        cfs_base64_add(&text, item->measured.sha512, sizeof item->measured.sha512);
    }
    return (char *)text.data;
}

/* npm keeps an archive as it came, so a second name for the copy saves it the download from the
 * gateway and the write into its cache. */
static int give_item(const struct cfs_prefetch *prefetch, const struct cfs_profiles *profiles,
                     int server, const struct wanted *item, struct source *source)
{
    bool archive = item->match.class == CFS_ROUTE_ARCHIVE;
    cfs_autoclose int fd = prefetch_open(prefetch, item, O_RDWR);
    CFS_TRY(fd);
    const char *lockfile = json_string_value(json_object_get(item->entry, "lockfile"));
    cfs_autofree char *integrity = integrity_of(item);
    cfs_autocached struct cfs_cached cached = {0};
    if (archive && lockfile)
        cfs_profiles_cache(profiles, lockfile, item->match.url, integrity, item->measured.size,
                           &cached);
    source->fd = fd;
    source->at = source->freed = 0;
    struct cfs_prefetched_file prefetched = {.path = item->match.copy,
                                             .link = cached.content ? cached.content : "",
                                             .purl = archive ? item->match.purl : "",
                                             .size = item->measured.size,
                                             .replace = item->replaces,
                                             .read = read_file,
                                             .context = source};
    CFS_TRY(cfs_mount_give_file(server, &prefetched));
    if (!cached.content)
        return 0;
    source->text = cached.index_text;
    return cfs_mount_give_file(server,
                               &(struct cfs_prefetched_file){.path = cached.index,
                                                             .link = "",
                                                             .purl = prefetched.purl,
                                                             .size = strlen(cached.index_text),
                                                             .read = read_text,
                                                             .context = source});
}

/* A large file can be given only once. */
static int give_all(const struct cfs_prefetch *prefetch)
{
    cfs_auto(cfs_profiles) profiles = NULL;
    CFS_TRY(cfs_profiles_load(prefetch->options.config, &profiles));
    cfs_autoclose int server = cfs_mount_give_begin(prefetch->store, prefetch->options.mount->name);
    CFS_TRY(server);
    cfs_autofree struct source *source = cfs_alloc(sizeof *source);
    for (struct wanted *item = prefetch->items; item < prefetch->items + prefetch->count; item++) {
        if (!item->ready)
            continue;
        item->ready = item->measured.size < STEP;
        CFS_TRY(give_item(prefetch, profiles, server, item, source));
    }
    return cfs_mount_give_end(server);
}

static int log_packages(const struct cfs_prefetch *prefetch)
{
    for (const struct wanted *item = prefetch->items; item < prefetch->items + prefetch->count;
         item++)
        if (item->ready && item->match.class == CFS_ROUTE_ARCHIVE)
            CFS_TRY(cfs_package_log_add(prefetch->log, item->match.purl, item->measured.size,
                                        CFS_FROM_PREFETCH));
    return 0;
}

static size_t count_ready(const struct cfs_prefetch *prefetch)
{
    size_t ready = 0;
    for (size_t i = 0; i < prefetch->count; i++)
        ready += prefetch->items[i].ready;
    return ready;
}

void cfs_prefetch_give(struct cfs_prefetch *prefetch)
{
    size_t ready = count_ready(prefetch);
    if (!ready)
        return;
    /* The log comes first, so that a revocation can list everyone who may have got a package. */
    if (log_packages(prefetch) < 0) {
        prefetch_note(&prefetch->options, "nothing is prefetched: %s", cfs_error());
        return;
    }
    int rc = give_all(prefetch);
    if (rc == -EAGAIN) {
        bool whole = count_ready(prefetch) == ready;
        rc = give_all(prefetch);
        if (rc == 0 && !whole)
            rc = cfs_fail(-EIO, "its server stopped, and a large file may have been lost");
    }
    if (rc < 0)
        prefetch_note(&prefetch->options, "not all is prefetched into the view: %s", cfs_error());
    cfs_tmpdir_free(cfs_steal(prefetch->tmpdir));
}
