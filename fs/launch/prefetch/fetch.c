/* Downloading what a view is to get. Prefetch is a client of a fetcher, as a front is, and so knows
 * no more of the pool than an agent does. */
#include "launch/prefetch/internal.h"

#include <sys/statvfs.h>

#define ANSWERS "answers"
/* Each file is in the pool and in the view, and the keeper then writes it once more. */
#define DISK_SHARE 4

/* A power of two, so that a lockfile cannot measure the disk. */
static uint64_t room_on_disk(const struct cfs_store *store)
{
    struct statvfs disk = {0};
    (void)fstatvfs(store->fd, &disk);
    uint64_t room = 1;
    while (room <= (uint64_t)disk.f_bavail * disk.f_frsize / DISK_SHARE / 2)
        room *= 2;
    return room;
}

static int start(struct cfs_prefetch *prefetch)
{
    const struct cfs_prefetch_options *options = &prefetch->options;
    const struct cfs_store *store = prefetch->store;
    CFS_TRY(cfs_tmpdir_new(store, &prefetch->tmpdir));
    cfs_autoclose int answers = cfs_make_dir(prefetch->tmpdir->fd, ANSWERS);
    CFS_TRY(answers);
    CFS_TRY(cfs_package_log_open(store, options->mount->name, store->base_name, &prefetch->log));
    cfs_autofree char *folder = cfs_format("%s/" ANSWERS, prefetch->tmpdir->path);
    prefetch->bytes_max = CFS_MIN(options->mount->view.limits.quota / 2 + 1, room_on_disk(store));
    return cfs_downloader_start(&(struct cfs_gateway_options){.store = store,
                                                              .config = options->config,
                                                              .upstreams = options->upstreams,
                                                              .record_dir = folder,
                                                              .record_limit = prefetch->bytes_max,
                                                              .log = prefetch->log},
                                false, &prefetch->downloader);
}

int prefetch_open(const struct cfs_prefetch *prefetch, const struct wanted *item, int mode)
{
    cfs_autofree char *path = cfs_format(ANSWERS "/%s", item->match.copy);
    int fd = openat(prefetch->tmpdir->fd, path, mode | O_NOFOLLOW | O_CLOEXEC);
    return fd < 0 ? cfs_fail_errno("the fetcher left no file") : fd;
}

static int take(const struct cfs_prefetch *prefetch, struct wanted *item, enum cfs_outcome outcome)
{
    item->ready = cfs_outcome_served(outcome);
    item->why = item->ready ? NULL : cfs_outcome_text(outcome);
    if (outcome == CFS_REFUSED_RECORD)
        return cfs_fail(-EFBIG, "the lockfiles name more than %s, %s",
                        cfs_size_text(prefetch->bytes_max).text,
                        prefetch->bytes_max > prefetch->options.mount->view.limits.quota / 2
                            ? "half of the view's quota"
                            : "which is all that the store's disk can spare");
    if (!item->ready)
        return 0;
    cfs_autoclose int fd = prefetch_open(prefetch, item, O_RDONLY);
    return fd < 0 ? fd : prefetch_measure(item, fd);
}

int prefetch_download(struct cfs_prefetch *prefetch, struct wanted **items, size_t count,
                      bool fresh)
{
    if (!count)
        return 0;
    if (!prefetch->downloader)
        CFS_TRY(start(prefetch));
    cfs_autofree struct cfs_fetch *fetches = cfs_alloc(count * sizeof *fetches);
    for (size_t i = 0; i < count; i++)
        fetches[i] = (struct cfs_fetch){
            .url = items[i]->match.url, .accept = items[i]->match.form->accept, .fresh = fresh};
    const struct cfs_prefetch_options *options = &prefetch->options;
    CFS_TRY(cfs_downloader_fetch(prefetch->downloader, fetches, count, prefetch->deadline,
                                 options->cancel ? *options->cancel : -1, options->progress));
    for (size_t i = 0; i < count; i++)
        CFS_TRY(take(prefetch, items[i], fetches[i].outcome));
    return 0;
}
