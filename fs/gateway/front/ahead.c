/* Fetching ahead for a tool that walks a graph of packages one request at a time, as npm does on a
 * machine with few cores. The guesses come only from documents as this agent was given them, and
 * are asked of the fetcher like its own requests. So they tell it nothing that it could not ask. */
#include "gateway/front/front.h"
#include "gateway/metadata/filter.h"

#include "carrelfs/common/versions.h"

#include <stdlib.h>
#include <string.h>

#define GUESSES_MAX 2048
#define LASTS (30 * CFS_SECOND)
/* A tool with more requests than this under way needs no help. */
#define EXCHANGES_MAX 8

/* A document that the agent has asked for lately, or is expected to. */
struct front_guess {
    struct cfs_match match;
    char *range; /* of the versions that it will choose among, or NULL */
    int64_t at;
    bool asked;  /* of the fetcher */
    int channel; /* the answer that waits, or -1 */
    struct front_guess *next;
};

static void drop_first(struct front_ahead *ahead)
{
    struct front_guess *guess = ahead->first;
    ahead->first = guess->next;
    ahead->count--;
    ahead->waiting -= guess->channel >= 0;
    cfs_closep(&guess->channel);
    cfs_match_clear(&guess->match);
    free(guess->range);
    free(guess);
}

/* Gives the time that the oldest of the rest has left. */
static int64_t drop_old(struct front_ahead *ahead)
{
    int64_t oldest = cfs_monotonic() - LASTS;
    while (ahead->first && (ahead->first->at < oldest || ahead->count >= GUESSES_MAX))
        drop_first(ahead);
    return ahead->first ? ahead->first->at - oldest : LASTS;
}

/* A large answer that waits holds a thread and its document in the fetcher. */
int front_ahead_expire(struct front *front)
{
    pthread_mutex_lock(&front->ahead.lock);
    int64_t left = drop_old(&front->ahead);
    pthread_mutex_unlock(&front->ahead.lock);
    return (int)(left / CFS_MILLISECOND) + 1;
}

/* Gives the match's place in the list, which is the end if it has none. */
static struct front_guess **find(struct front_ahead *ahead, const struct cfs_match *match)
{
    drop_old(ahead);
    struct front_guess **link = &ahead->first;
    while (*link && strcmp((*link)->match.copy, match->copy) != 0)
        link = &(*link)->next;
    return link;
}

/* One request, such as that of `npm view`, is no walk. So nothing starts until a guess was right.
 */
static void start_guesses(struct front *front)
{
    struct front_ahead *ahead = &front->ahead;
    const struct gateway_settings *settings = &front->settings;
    for (struct front_guess *guess = ahead->first;
         guess && cfs_monotonic() < ahead->walks_until && ahead->started < settings->max_requests &&
         ahead->waiting < settings->max_connections / GATEWAY_AHEAD_SHARE;
         guess = guess->next) {
        if (guess->asked)
            continue;
        guess->asked = true;
        int channel = gateway_ask_fetch(front->fetcher, &guess->match, GATEWAY_WANT_BODY);
        guess->channel = CFS_MAX(channel, -1);
        ahead->waiting += channel >= 0;
        ahead->started++;
    }
}

static const json_t *needs_of(const struct front *front, const struct cfs_match *match)
{
    const struct gateway_settings *settings = &front->settings;
    /* A warm must record only what its tool asked for. */
    if (!settings->online || settings->recording || !match->upstream || match->purl || !match->name)
        return NULL;
    return json_object_get(metadata_rule(cfs_routes_json(settings->routes), match), "needs");
}

int front_ahead_take(struct front *front, const struct cfs_match *match)
{
    if (!needs_of(front, match))
        return -1;
    struct front_ahead *ahead = &front->ahead;
    pthread_mutex_lock(&ahead->lock);
    struct front_guess **link = find(ahead, match);
    if (!*link) {
        *link = cfs_alloc(sizeof **link);
        **link = (struct front_guess){
            {.copy = cfs_strdup(match->copy)}, .at = cfs_monotonic(), .channel = -1};
        ahead->count++;
    }
    struct front_guess *guess = *link;
    int channel = cfs_steal_fd(&guess->channel);
    ahead->waiting -= channel >= 0;
    guess->asked = true;
    if (guess->range) {
        ahead->walks_until = cfs_monotonic() + LASTS;
        start_guesses(front);
    }
    pthread_mutex_unlock(&ahead->lock);
    return channel;
}

/* A name is asked only of the registry whose own document has it. */
static void expect(struct front *front, const struct cfs_match *by, const char *name,
                   const char *range)
{
    cfs_autofree char *url = cfs_format("%s%s", by->upstream->url, name);
    cfs_automatch struct cfs_match match = {0};
    if (cfs_version_range_check(by->purl_type, range) < 0 ||
        gateway_settings_match(&front->settings, url, by->form->when, &match) !=
            CFS_SERVED_UPSTREAM ||
        !needs_of(front, &match))
        return;
    struct front_guess **link = find(&front->ahead, &match);
    if (*link)
        return;
    *link = cfs_alloc(sizeof **link);
    **link = (struct front_guess){match, cfs_strdup(range), cfs_monotonic(), .channel = -1};
    match = (struct cfs_match){0};
    front->ahead.count++;
}

void front_ahead_begin(struct front_request *request)
{
    struct front *front = request->front;
    if (!request->from_asked || front->exchanges > EXCHANGES_MAX)
        return;
    const json_t *lists = needs_of(front, &request->match);
    if (!lists)
        return;
    pthread_mutex_lock(&front->ahead.lock);
    const struct front_guess *guess = *find(&front->ahead, &request->match);
    request->needs = front_needs_new(lists, request->match.purl_type, guess ? guess->range : NULL);
    pthread_mutex_unlock(&front->ahead.lock);
}

void front_ahead_read(struct front_request *request, const void *data, size_t size)
{
    const struct cfs_strings *needs = front_needs_add(request->needs, data, size);
    if (!needs)
        return;
    struct front *front = request->front;
    pthread_mutex_lock(&front->ahead.lock);
    for (size_t i = 0; i + 1 < needs->count; i += 2)
        expect(front, &request->match, needs->items[i], needs->items[i + 1]);
    start_guesses(front);
    pthread_mutex_unlock(&front->ahead.lock);
}
