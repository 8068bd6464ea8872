/* The set of events that a log has already, as eight bytes of keyed hash each. The key is random,
 * so that no choice of names or contents makes one event pass for another. */
#ifndef CARRELFS_AUDIT_SEEN_H
#define CARRELFS_AUDIT_SEEN_H

#include "common/audit/format.h"

struct cfs_seen {
    uint8_t key[16];
    uint64_t *slots; /* NULL until loaded */
    size_t count, capacity;
};

void cfs_seen_init(struct cfs_seen *seen);
/* Fills the set from the log's kept stream, unless that has been done. */
int cfs_seen_load(struct cfs_seen *seen, int dirfd);
uint64_t cfs_seen_hash(const struct cfs_seen *seen, const struct cfs_audit_record *record);
bool cfs_seen_has(const struct cfs_seen *seen, uint64_t hash);
void cfs_seen_add(struct cfs_seen *seen, uint64_t hash);
void cfs_seen_unload(struct cfs_seen *seen);

#endif
