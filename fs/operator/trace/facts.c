/* Reading every log once, and keeping only what bears on a trace. */
#include "operator/trace/facts.h"

#include <stdlib.h>
#include <string.h>
#include <utlist.h>

struct reading {
    struct cfs_facts *facts;
    struct cfs_actor *actor;
};

bool cfs_facts_is_subject(const struct cfs_facts *facts, const struct cfs_digest *digest)
{
    return !facts->subject->principal && !cfs_digest_is_zero(digest) &&
           cfs_digest_equal(digest, &facts->subject->digest);
}

struct cfs_actor *cfs_facts_actor(struct cfs_facts *facts, const char *name)
{
    struct cfs_actor *actor = NULL;
    HASH_FIND_STR(facts->actors, name, actor);
    if (!actor) {
        actor = cfs_alloc(sizeof *actor);
        actor->name = cfs_strdup(name);
        actor->since = actor->source_time = CFS_NEVER;
        HASH_ADD_STR(facts->actors, name, actor);
    }
    return actor;
}

static char *key_of(const struct cfs_digest *digest, const char *path)
{
    return cfs_format("%s %s", cfs_hex(digest).text, path);
}

static struct cfs_promoted_entry *find_carried(const struct cfs_facts *facts, const char *key)
{
    struct cfs_promoted_entry *first = NULL;
    HASH_FIND_STR(facts->index, key, first);
    return first;
}

static void add_carried(struct cfs_facts *facts, struct cfs_crossing *crossing, const json_t *item)
{
    struct cfs_promoted_entry *entry = &crossing->entries[crossing->count++];
    entry->path = cfs_member(item, "path");
    entry->time = crossing->time;
    entry->changed = json_integer_value(json_object_get(item, "changed"));
    if (json_object_get(item, "sha256"))
        (void)cfs_digest_parse(cfs_member(item, "sha256"), &entry->digest);
    entry->key = key_of(&entry->digest, entry->path);
    struct cfs_promoted_entry *first = find_carried(facts, entry->key);
    if (first)
        LL_APPEND2(first, entry, later);
    else
        HASH_ADD_STR(facts->index, key, entry);
}

static void add_crossing(struct cfs_facts *facts, const json_t *record)
{
    const json_t *files = json_object_get(record, "files"), *item = NULL;
    const json_t *folders = json_object_get(record, "folders");
    struct cfs_crossing *crossing = &facts->crossings[facts->crossing_count++];
    *crossing = (struct cfs_crossing){
        .record = record,
        .from = cfs_facts_actor(facts, cfs_member(record, "principal")),
        .time = json_integer_value(json_object_get(record, "time")),
        .entries = cfs_alloc((json_array_size(files) + json_array_size(folders) + 1) *
                             sizeof *crossing->entries),
        .file_count = json_array_size(files),
    };
    size_t i = 0;
    json_array_foreach (files, i, item)
        add_carried(facts, crossing, item);
    json_array_foreach (folders, i, item)
        add_carried(facts, crossing, item);
}

static void add_contact(struct cfs_contact **list, struct cfs_actor *actor,
                        const struct cfs_audit_event *event)
{
    struct cfs_contact *contact = cfs_alloc(sizeof *contact);
    *contact =
        (struct cfs_contact){actor, event->kind, event->time, cfs_escape(event->path), *list};
    *list = contact;
}

/* A file that a view kept through a rebase has no path in a base, so its digest must do. */
static bool add_by_digest(const struct reading *reading, const struct cfs_audit_event *event)
{
    bool found = false;
    for (size_t i = 0; i < reading->facts->crossing_count; i++) {
        struct cfs_crossing *crossing = &reading->facts->crossings[i];
        for (size_t j = 0; j < crossing->file_count && crossing->time <= event->time; j++) {
            struct cfs_promoted_entry *entry = &crossing->entries[j];
            if (!cfs_digest_equal(&entry->digest, &event->digest))
                continue;
            add_contact(&entry->contacts, reading->actor, event);
            free(entry->contacts->path);
            entry->contacts->path = cfs_strdup(entry->path);
            found = true;
        }
    }
    return found;
}

static int take_event(void *context, const struct cfs_audit_event *event)
{
    struct reading *reading = context;
    bool is_subject = cfs_facts_is_subject(reading->facts, &event->digest);
    if (event->kind == CFS_AUDIT_PRODUCED) {
        if (is_subject)
            reading->actor->source_time = CFS_MIN(reading->actor->source_time, event->time);
        return 0;
    }
    if (event->origin == CFS_ORIGIN_PROMOTED && !*event->path && add_by_digest(reading, event))
        return 0;
    struct cfs_promoted_entry *first = NULL;
    if (event->origin == CFS_ORIGIN_PROMOTED) {
        cfs_autofree char *path = cfs_escape(event->path);
        cfs_autofree char *key = key_of(&event->digest, path);
        first = find_carried(reading->facts, key);
    }
    /* If an entry was promoted twice, the log does not say which of them was met. The first counts
     * even if the clock says that it came later. */
    for (struct cfs_promoted_entry *entry = first; entry; entry = entry->later)
        if (entry == first || entry->time <= event->time)
            add_contact(&entry->contacts, reading->actor, event);
    if (!first && is_subject)
        add_contact(&reading->facts->base_contacts, reading->actor, event);
    return 0;
}

static void take_problem(void *context, const char *message)
{
    cfs_history_warn(((struct reading *)context)->facts->warnings, message);
}

int cfs_facts_load(const struct cfs_store *store, const struct cfs_subject *subject,
                   struct cfs_facts **out)
{
    cfs_auto(cfs_facts) facts = cfs_alloc(sizeof *facts);
    *facts = (struct cfs_facts){.store = store, .subject = subject, .warnings = json_array()};
    CFS_TRY(cfs_history_load(store, facts->warnings, &facts->history));
    facts->crossings = cfs_alloc((json_array_size(facts->history) + 1) * sizeof *facts->crossings);
    size_t i = 0;
    const json_t *record = NULL;
    json_array_foreach (facts->history, i, record)
        add_crossing(facts, record);

    cfs_autostrings struct cfs_strings names = {0};
    CFS_TRY(cfs_audit_list(store, &names));
    for (i = 0; i < names.count; i++) {
        if (strcmp(names.items[i], CFS_OPERATOR) == 0)
            continue;
        struct reading context = {facts, cfs_facts_actor(facts, names.items[i])};
        struct cfs_audit_reading reading = {take_event, take_problem, &context};
        if (cfs_audit_read(store, names.items[i], &reading, &context.actor->log) < 0) {
            cfs_history_warn(facts->warnings, cfs_error());
            context.actor->loaded = true;
        }
    }
    *out = cfs_steal(facts);
    return 0;
}

static int take_write(void *context, const struct cfs_audit_event *event)
{
    struct cfs_actor *actor = context;
    if (event->kind != CFS_AUDIT_PRODUCED)
        return 0;
    if ((actor->write_count & (actor->write_count - 1)) == 0)
        actor->writes =
            cfs_resize(actor->writes, 2 * actor->write_count + 1, sizeof *actor->writes);
    actor->writes[actor->write_count++] =
        (struct cfs_write){event->digest, event->time, event->size, cfs_escape(event->path)};
    return 0;
}

static int by_digest(const void *a, const void *b)
{
    const struct cfs_write *left = a, *right = b;
    return memcmp(&left->digest, &right->digest, sizeof left->digest);
}

int cfs_facts_load_writes(const struct cfs_facts *facts, struct cfs_actor *actor)
{
    if (actor->loaded)
        return 0;
    actor->loaded = true;
    struct cfs_audit_reading reading = {.visit = take_write, .context = actor};
    CFS_TRY(cfs_audit_read(facts->store, actor->name, &reading, &actor->log));
    if (actor->write_count)
        qsort(actor->writes, actor->write_count, sizeof *actor->writes, by_digest);
    return 0;
}

const struct cfs_write *cfs_facts_writes_of(const struct cfs_actor *actor,
                                            const struct cfs_digest *digest, size_t *count)
{
    struct cfs_write key = {.digest = *digest};
    *count = 0;
    const struct cfs_write *first =
        actor->write_count ? bsearch(&key, actor->writes, actor->write_count, sizeof key, by_digest)
                           : NULL;
    if (!first)
        return NULL;
    while (first > actor->writes && by_digest(first - 1, &key) == 0)
        first--;
    while (first + *count < actor->writes + actor->write_count &&
           by_digest(first + *count, &key) == 0)
        ++*count;
    return first;
}

static void free_contacts(struct cfs_contact *contact)
{
    while (contact) {
        struct cfs_contact *next = contact->next;
        free(contact->path);
        free(contact);
        contact = next;
    }
}

void cfs_facts_free(struct cfs_facts *facts)
{
    if (!facts)
        return;
    HASH_CLEAR(hh, facts->index);
    for (size_t i = 0; i < facts->crossing_count; i++) {
        struct cfs_crossing *crossing = &facts->crossings[i];
        for (size_t j = 0; j < crossing->count; j++) {
            free_contacts(crossing->entries[j].contacts);
            free(crossing->entries[j].key);
        }
        free(crossing->entries);
    }
    struct cfs_actor *actor = facts->actors;
    HASH_CLEAR(hh, facts->actors);
    while (actor) {
        struct cfs_actor *next = actor->hh.next;
        for (size_t i = 0; i < actor->write_count; i++)
            free(actor->writes[i].path);
        free(actor->writes);
        free(actor->name);
        free(actor);
        actor = next;
    }
    free(facts->crossings);
    free_contacts(facts->base_contacts);
    json_decref(facts->history);
    json_decref(facts->warnings);
    free(facts);
}
