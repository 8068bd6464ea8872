/* An empty file, kept away from a log, which says that the log has begun. Without it, a log whose
 * files were all removed would look like one that never had a record. */
#include "carrelfs/common/paths.h"
#include "common/audit/writer.h"

#include <fcntl.h>
#include <sys/stat.h>

void cfs_audit_set_anchor(struct cfs_audit *audit)
{
    if (audit->anchor_fd < 0)
        return;
    cfs_autoclose int fd = openat(audit->anchor_fd, CFS_AUDIT_ANCHOR,
                                  O_WRONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    if (fd >= 0)
        audit->anchor_fd = -1;
}

void cfs_audit_anchor(struct cfs_audit *audit, int dirfd)
{
    audit->anchor_fd = dirfd;
    struct stat file;
    if (audit->found_head.size) {
        cfs_audit_set_anchor(audit);
    } else if (audit->unborn && fstatat(dirfd, CFS_AUDIT_ANCHOR, &file, 0) == 0) {
        /* On a full disk this is left to the next record. */
        audit->handover_due = true;
        if (cfs_audit_hand_over(audit) == 0)
            (void)cfs_audit_commit(audit, true);
    }
}

bool cfs_audit_has_files(const struct cfs_store *store, const char *principal)
{
    cfs_autostrings struct cfs_strings names = {0};
    return cfs_list_dir(store->fd, cfs_audit_path(principal).text, &names) == 0 && names.count > 0;
}
