/* Following a subject forward, hop by hop, until nothing more is reached.
 *
 * The only edge is a promotion whose entry a principal met. A principal stays reached through
 * `view reset`: an agent remembers what it read. */
#include "operator/trace/facts.h"

#include <string.h>

static void expose(struct cfs_actor *actor, int64_t time)
{
    if (time < actor->since) {
        actor->since = time;
        actor->due = true;
    }
}

static void expose_all(const struct cfs_contact *contacts)
{
    for (const struct cfs_contact *contact = contacts; contact; contact = contact->next)
        expose(contact->actor, contact->time);
}

static void reach(struct cfs_promoted_entry *entry)
{
    entry->reached = true;
    expose_all(entry->contacts);
}

/* A name or an executable bit carries as well as bytes do, and neither a rename nor a chmod leaves
 * a record. So a file is cleared only if the log shows those bytes at that path before the actor
 * was reached, and they were neither written nor touched since. */
static bool predates(const struct cfs_actor *actor, const struct cfs_promoted_entry *entry)
{
    if (entry->changed >= actor->since)
        return false;
    size_t count = 0;
    const struct cfs_write *writes = cfs_facts_writes_of(actor, &entry->digest, &count);
    bool before = false;
    for (size_t i = 0; i < count; i++) {
        if (writes[i].time >= actor->since)
            return false;
        before |= strcmp(writes[i].path, entry->path) == 0;
    }
    return before;
}

static void cross(struct cfs_crossing *crossing)
{
    json_auto_t *folders = json_object();
    for (size_t i = 0; i < crossing->file_count; i++) {
        struct cfs_promoted_entry *file = &crossing->entries[i];
        if (predates(crossing->from, file))
            continue;
        reach(file);
        for (const char *at = strchr(file->path, '/'); at; at = strchr(at + 1, '/'))
            json_object_setn_new(folders, file->path, (size_t)(at - file->path), json_true());
    }
    for (size_t i = crossing->file_count; i < crossing->count; i++)
        if (json_object_get(folders, crossing->entries[i].path))
            reach(&crossing->entries[i]);
}

static int seed(struct cfs_facts *facts)
{
    const char *principal = facts->subject->principal;
    if (principal) {
        struct cfs_actor *actor = NULL;
        HASH_FIND_STR(facts->actors, principal, actor);
        if (!actor)
            CFS_TRY(cfs_history_knows(facts->store, principal));
        actor = cfs_facts_actor(facts, principal);
        actor->source_time = INT64_MIN;
        expose(actor, INT64_MIN);
        return 0;
    }
    expose_all(facts->base_contacts);
    for (size_t i = 0; i < facts->crossing_count; i++) {
        struct cfs_crossing *crossing = &facts->crossings[i];
        for (size_t j = 0; j < crossing->file_count; j++) {
            if (!cfs_facts_is_subject(facts, &crossing->entries[j].digest))
                continue;
            crossing->from->source_time = CFS_MIN(crossing->from->source_time, crossing->time);
            reach(&crossing->entries[j]);
        }
    }
    return 0;
}

static struct cfs_actor *earliest_due(const struct cfs_facts *facts)
{
    struct cfs_actor *earliest = NULL;
    for (struct cfs_actor *actor = facts->actors; actor; actor = actor->hh.next)
        if (actor->due && (!earliest || actor->since < earliest->since))
            earliest = actor;
    return earliest;
}

int cfs_trace_graph(const struct cfs_store *store, const struct cfs_subject *subject, json_t **out)
{
    cfs_auto(cfs_facts) facts = NULL;
    CFS_TRY(cfs_facts_load(store, subject, &facts));
    CFS_TRY(seed(facts));
    for (struct cfs_actor *actor = NULL; (actor = earliest_due(facts));) {
        actor->due = false;
        CFS_TRY(cfs_facts_load_writes(facts, actor));
        for (size_t i = 0; i < facts->crossing_count; i++)
            if (facts->crossings[i].from == actor && facts->crossings[i].time >= actor->since)
                cross(&facts->crossings[i]);
    }
    for (struct cfs_actor *actor = facts->actors; actor; actor = actor->hh.next)
        if (actor->source_time != CFS_NEVER)
            CFS_TRY(cfs_facts_load_writes(facts, actor));
    *out = cfs_facts_json(facts);
    return 0;
}
