/* Printing the JSON reports of `trace`, `revoke` and `log` for people. Their strings are printable
 * ASCII already. */
#ifndef CARRELFS_CLI_REPORTS_H
#define CARRELFS_CLI_REPORTS_H

#include "carrelfs/catalog/package-index.h"
#include "cli/cli.h"

/* A member as text, or "-". */
const char *cli_text_of(const json_t *object, const char *key);
/* A table of some members of each row, headed by their keys. `keys` ends with NULL. */
void cli_print_rows(const json_t *rows, const char *align, const char *const *keys);
/* Prints the heading and the bases that hold each package, and gives true; or false if none does.
 * Of the bases that no name points to, it prints at most `limit` for each package. */
bool cli_print_holders(const json_t *packages, const char *heading, size_t limit);
void cli_print_package_readers(const json_t *readers);
/* To standard error. */
void cli_note_warnings(const json_t *report);

/* Opens the store, and visits as cfs_package_index_principals() does. */
int cli_visit_principals(struct cli *cli, const char *wanted, cfs_principal_visitor *visit,
                         void *context);
/* The best name that a principal's labels give its container, or "-". */
const char *cli_container_name(const json_t *labels);

/* `log --refused` (refusals.c). `principal` may be NULL. */
int cli_print_refusals(struct cli *cli, const char *principal, bool follow);

#endif
