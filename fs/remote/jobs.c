/* Moves a base's packs, several at a time. */
#include "remote/transfer.h"

struct pool {
    const struct cfs_pack_info *packs;
    size_t count;
    struct cfs_remote *remote;
    const char *phase;
    cfs_pack_job *job;
    void *context;

    pthread_mutex_t lock; /* over the rest */
    struct cfs_transfer *transfer;
    size_t next, done;
    int failure;
    char *message; /* of the first failure: each thread has its own cfs_error() */
};

static void work(struct pool *pool, struct cfs_link *link)
{
    pthread_mutex_lock(&pool->lock);
    while (!pool->failure && pool->next < pool->count) {
        size_t index = pool->next++;
        pthread_mutex_unlock(&pool->lock);
        int64_t moved = pool->job(pool->context, link, &pool->packs[index]);
        pthread_mutex_lock(&pool->lock);
        if (moved >= 0) {
            pool->transfer->moved_packs += moved > 0;
            pool->transfer->moved_bytes += (uint64_t)moved;
            cfs_progress_report(pool->remote->options->progress, pool->phase, ++pool->done,
                                pool->count);
        } else if (!pool->failure) {
            pool->failure = (int)moved;
            pool->message =
                cfs_format("pack %.12s: %s", cfs_hex(&pool->packs[index].id).text, cfs_error());
        }
    }
    pthread_mutex_unlock(&pool->lock);
}

static void *work_apart(void *context)
{
    struct pool *pool = context;
    cfs_auto(cfs_link) link = cfs_link_new(pool->remote);
    work(pool, link);
    return NULL;
}

int cfs_for_each_pack(const struct cfs_pack_info *packs, size_t count, struct cfs_remote *remote,
                      unsigned jobs, struct cfs_link *link, const char *phase, cfs_pack_job *job,
                      void *context, struct cfs_transfer *out)
{
    struct pool pool = {packs, count, remote, phase, job, context, PTHREAD_MUTEX_INITIALIZER, out};
    jobs = jobs ? CFS_MIN(jobs, CFS_REMOTE_JOBS_MAX) : CFS_REMOTE_JOBS;
    cfs_progress_report(remote->options->progress, phase, 0, count);

    pthread_t threads[CFS_REMOTE_JOBS_MAX];
    size_t started = 0;
    while (started + 1 < CFS_MIN(jobs, count) &&
           pthread_create(&threads[started], NULL, work_apart, &pool) == 0)
        started++;
    work(&pool, link);
    while (started > 0)
        pthread_join(threads[--started], NULL);
    cfs_autofree char *message = pool.message;
    return pool.failure ? cfs_fail(pool.failure, "%s", message) : 0;
}
