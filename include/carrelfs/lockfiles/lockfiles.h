/* What carrelfs-lockfiles and its caller agree on. That program reads files that an agent or a
 * registry wrote, so it is confined, and it can open nothing. It is given a task and a file, and
 * its answer is a JSON object: {"error"}, or as follows.
 *
 *     list NAME CPU LIBC PYTHON   {"entries", "elsewhere", "installed", "unresolved"}
 *     releases URL                {"entries"}: the files in a registry's list, which is at URL
 *     search PATTERN              {"found"}: whether the file has a match
 *     json                        {}, if the file is JSON
 *     member KEY                  {"text"}: that member of a JSON object, if it is a string
 *     yaml                        {}, once it has written the file as JSON to a second one
 *     go-zip                      {"digest"}: the "h1" digest of a Go module's zip
 *
 * `list` reads the lockfile that is called NAME. The project's package.json and its tool's settings
 * may follow it. CPU is as uname() gives it. LIBC is "musl", or "glibc" and its version. PYTHON is
 * "3.N", or is empty. `elsewhere` names the packages that come from no registry. The last two count
 * the packages in a lockfile of npm's, and those that it gives no address for. An entry has `kind`,
 * one of the next three, and perhaps the last two:
 *
 *     url       the file's address
 *     path      its address under `index`, or else under the operator's registry for `scope`
 *     crate     with `version`: a file whose address is in the config.json of that registry
 *     digest    the lockfile's: "sha1:", "sha256:", "sha512:" or "h1:", and hex digits
 *     metadata  true if it is not a package, but something that the tool looks up about one
 */
#ifndef CARRELFS_LOCKFILES_LOCKFILES_H
#define CARRELFS_LOCKFILES_LOCKFILES_H

#include "carrelfs/common/util.h"

#define CFS_LOCKFILES_PROGRAM "carrelfs-lockfiles"

#define CFS_LOCKFILE_SIZE_MAX (32 * CFS_MIB)
#define CFS_LOCKFILE_MEMORY_MAX (384 * CFS_MIB)
#define CFS_PROJECT_FILE_MAX CFS_MIB
#define CFS_LOCKFILE_PACKAGES_MAX 20000

/* Each file's name, and the function in that program that reads it. */
#define CFS_LOCKFILES(X)                                                                           \
    X("package-lock.json", read_npm)                                                               \
    X("npm-shrinkwrap.json", read_npm)                                                             \
    X("pnpm-lock.yaml", read_pnpm)                                                                 \
    X("yarn.lock", read_yarn)                                                                      \
    X("bun.lock", read_bun)                                                                        \
    X("uv.lock", read_uv)                                                                          \
    X("Cargo.lock", read_cargo)                                                                    \
    X("go.sum", read_go)                                                                           \
    X("go.work.sum", read_go)

/* Opens a regular file under a folder that an agent may write. It follows no symlink, which could
 * name another's file, and does not wait at a FIFO. A message calls the file "it". */
int cfs_lockfiles_open(int dirfd, const char *path, uint64_t size_max);
/* `task` is its words, with NULL after the last. A negative one of `fds` is a file that is missing.
 * Only the first CFS_LOCKFILE_SIZE_MAX bytes of a file are read. `out` may be NULL. */
int cfs_lockfiles_ask(const char *const *task, const int *fds, size_t count, json_t **out);
/* The task `search`: 1 or 0. */
int cfs_lockfiles_search(int fd, const char *pattern);

/* ---- The task `claims` ----
 * It tells which packages the files in a tool's cache name. A tree has thousands, so one process
 * answers for all. For each, the caller fills the task's file with a byte for the format, the words
 * with a NUL after each, and the bytes to read. Then it sends any byte. */

enum cfs_claims_format {
    CFS_CLAIMS_NPM_INDEX,
    CFS_CLAIMS_PNPM_JSON,
    CFS_CLAIMS_PNPM_DATABASE,
    CFS_CLAIMS_ARCHIVE,
};
/* For an archive: the profile's search, and what stands for a group that this lacks. */
enum { CFS_WORD_SEARCH, CFS_WORD_NAME, CFS_WORD_VERSION, CFS_WORDS };

/* The answer is fields, each of which is one of these bytes, a text and a NUL; and then a NUL. A
 * name and a version start a package, and the other fields are its parts. A part's path starts at
 * the folder that has the index, and is empty for the file that was read. */
enum cfs_claim_field {
    CFS_CLAIM_NAME = 'n',
    CFS_CLAIM_VERSION = 'v',
    CFS_CLAIM_OWN = 'o',
    CFS_CLAIM_ARCHIVE = 'a',
    CFS_CLAIM_POOLED = 'p',
};

#endif
