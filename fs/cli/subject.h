/* What `trace` and `revoke` share: both take purls, a digest or a principal. */
#ifndef CARRELFS_CLI_SUBJECT_H
#define CARRELFS_CLI_SUBJECT_H

#include "carrelfs/catalog/trace.h"
#include "cli/cli.h"

#include <string.h>
#include <strings.h>

static inline bool cli_is_purl(const char *text)
{
    return strncasecmp(text + cfs_bom_size(text), "pkg:", strlen("pkg:")) == 0;
}

/* `purls` is empty, and is what out->purls points to if any were given. */
static inline int cli_subject(const struct cli *cli, struct cfs_subject *out,
                              struct cfs_strings *purls)
{
    *out = (struct cfs_subject){.principal = cli_value(cli, "principal")};
    if ((out->principal != NULL) == (cli->arg_count > 0))
        return cli_usage("give either a purl, a SHA-256 or --principal");
    if (out->principal)
        return cli_argument(cfs_principal_check(out->principal));
    if (cli->arg_count == 1 && !cli_is_purl(cli->args[0]))
        return cfs_digest_parse(cli->args[0], &out->digest) < 0
                   ? cli_usage("%s; a package is named by a purl such as pkg:npm/ms@2.1.3",
                               cfs_error())
                   : CLI_DONE;
    for (int i = 0; i < cli->arg_count; i++) {
        cfs_autofree char *selector = NULL;
        CFS_TRY(cli_argument(cfs_purl_selector(cli->args[i], &selector)));
        cfs_strings_add(purls, selector);
    }
    cfs_strings_sort_unique(purls);
    out->purls = purls;
    return CLI_DONE;
}

#endif
