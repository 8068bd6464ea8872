/* What `base suggest` and `warm --suggested` share. */
#ifndef CARRELFS_CLI_SUGGESTIONS_H
#define CARRELFS_CLI_SUGGESTIONS_H

#include "carrelfs/catalog/suggest.h"
#include "cli.h"

// clang-format off
#define CLI_SUGGEST_OPTIONS                                                                        \
    {"min-principals", 0, "K", "suggest what at least K principals downloaded (default 3)"},       \
    {"allow", 0, "FILE", "suggest only packages that this list allows"}
// clang-format on

/* Opens the store and works out the list, by the options above. */
int cli_suggest(struct cli *cli, struct cfs_suggestions **out);
/* The bound in bits, as a sentence. The caller frees it. */
char *cli_suggest_bound(const struct cfs_suggestions *suggestions);

#endif
