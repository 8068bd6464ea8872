/* What the bytes of a file in a tool's cache say of packages. An agent or a registry wrote them, so
 * carrelfs-lockfiles reads them, and only the form of its answer is checked here. */
#ifndef CARRELFS_ECOSYSTEM_CLAIMS_H
#define CARRELFS_ECOSYSTEM_CLAIMS_H

#include "carrelfs/common/confined.h"
#include "carrelfs/ecosystem/inventory.h"
#include "carrelfs/lockfiles/lockfiles.h"

/* Valid when zeroed: the process starts at the first file. Use one for no more than one tree, since
 * a file that took it over could speak for those that follow. */
struct cfs_claims_reader {
    struct cfs_confined program;
    int request; /* open while the program runs */
};
void cfs_claims_reader_clear(struct cfs_claims_reader *reader);
#define cfs_autoclaims __attribute__((cleanup(cfs_claims_reader_clear)))

/* A file in the profile's folder, which that profile says has this format. */
struct cfs_claims_file {
    const struct cfs_profile *profile;
    const char *path;
    enum cfs_claims_format format;
    struct cfs_buf bytes; /* borrowed */
};

/* `purl` is canonical, or NULL for what is no package, such as a registry's listing. The tree need
 * not have the part. */
typedef void cfs_claim_visitor(void *context, const char *purl, const struct cfs_part *part);
/* A malformed file names nothing. It fails only if the reader does. */
int cfs_claims_read(struct cfs_claims_reader *reader, const struct cfs_claims_file *file,
                    cfs_claim_visitor *visit, void *context);

#endif
