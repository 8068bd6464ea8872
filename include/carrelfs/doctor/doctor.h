/* Checks of the host, the store and a project, each with advice for a person. */
#ifndef CARRELFS_DOCTOR_DOCTOR_H
#define CARRELFS_DOCTOR_DOCTOR_H

#include "carrelfs/common/config.h"

enum cfs_health { CFS_HEALTH_OK, CFS_HEALTH_NOTE, CFS_HEALTH_WARNING, CFS_HEALTH_FAILED };
const char *cfs_health_name(enum cfs_health health);

struct cfs_finding {
    char *check; /* such as "fuse"; never changes between versions */
    enum cfs_health health;
    char *message;
};

/* Valid when zeroed. */
struct cfs_findings {
    struct cfs_finding *items;
    size_t count;
};
void cfs_findings_add(struct cfs_findings *findings, const char *check, enum cfs_health health,
                      const char *format, ...) CFS_PRINTF(4);
void cfs_findings_clear(struct cfs_findings *findings);

/* FUSE, bubblewrap, the profiles, and the store, which it makes if this is its first use. */
void cfs_doctor_host(const struct cfs_config *config, struct cfs_findings *findings);
/* Warns of each setting in the config that opens a channel between principals. */
void cfs_doctor_channels(const struct cfs_config *config, struct cfs_findings *findings);
/* Fails on each such setting that `where`, an engine's entry, has in its `settings` and that the
 * config does not name. */
void cfs_doctor_argument_channels(const struct cfs_config *settings, const char *where,
                                  struct cfs_findings *findings);
/* How the container engines whose config files these are use carrelfs-runtime. With no file, it
 * reads those in the usual places. */
void cfs_doctor_runtime(const struct cfs_config *config, const struct cfs_strings *files,
                        struct cfs_findings *findings);
/* What in the folder `project`, which an agent may have written, would miss a warm cache. */
int cfs_doctor_project(const struct cfs_config *config, const char *project,
                       struct cfs_findings *findings);

#endif
