/* What `trace` and `revoke` share: both take a digest or a principal. */
#ifndef CARRELFS_CLI_SUBJECT_H
#define CARRELFS_CLI_SUBJECT_H

#include "carrelfs/trace.h"
#include "cli/cli.h"

/* Gives an exit status, and has printed the reason if that is not CLI_DONE. */
static inline int cli_subject(const struct cli *cli, struct cfs_subject *out)
{
    *out = (struct cfs_subject){.principal = cli_value(cli, "principal")};
    if ((out->principal != NULL) == (cli->arg_count > 0))
        return cli_usage(cli, "give either a SHA-256 or --principal");
    int rc = out->principal ? cfs_principal_check(out->principal)
                            : cfs_digest_parse(cli->args[0], &out->digest);
    return rc < 0 ? cli_usage(cli, "%s", cfs_error()) : CLI_DONE;
}

#endif
