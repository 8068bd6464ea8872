/* carrelfs-advisories reads OSV records, confined, for `revoke --osv`.
 *
 * Its argument is a name for its source, for messages. It is given three descriptors: a socket for
 * its answer; the source, which is a record, a list of them, a zip or a folder; and a file with a
 * stamp on each line. A stamp stands for one file's state, and a file that has a known one is not
 * read. The answer has a line for each record that was read, each problem, and then the end:
 *
 *   ID <tab> STAMP <tab> MODIFIED [<tab> SELECTOR]...   no selector if it is withdrawn
 *   +ID <tab> ...                                       it is not whole, and lifts nothing
 *   ! <tab> MESSAGE
 *   = <tab> how many files were not read again
 */
#ifndef CARRELFS_ADVISORIES_ADVISORIES_H
#define CARRELFS_ADVISORIES_ADVISORIES_H

#define CFS_ADVISORIES_PROGRAM "carrelfs-advisories"

#endif
