#include "cli/cli.h"

#include "carrelfs/common/audit.h"

static int run(struct cli *cli)
{
    CFS_TRY(cli_open_store(cli));
    cfs_autoclose int lock = cfs_store_lock(cli->store, CFS_LOCK_BUILD, true);
    CFS_TRY(lock);
    struct cfs_digest id;
    CFS_TRY(cfs_base_resolve(cli->store, cli->args[0], &id));
    CFS_TRY(cfs_base_use(cli->store, &id));
    CFS_TRY(
        cfs_audit_operator(cli->store, "base use", json_pack("{s:o}", "base", cfs_base_json(&id))));
    return cli->json ? cli_print_json(json_pack("{s:o}", "id", cfs_base_json(&id))) : CLI_DONE;
}

static const struct cli_option OPTIONS[] = {CLI_BASE_NAME_OPTION, {0}};

CLI_COMMAND(base_use, .name = "base use", .usage = "ID", .summary = "Make a base the current one",
            .details = "New views start from the current base, and new bases add to it. ID may be "
                       "the start of an id, a base name, or 'none' for the empty tree.",
            .group = CLI_GROUP_BASES, .options = OPTIONS, .min_args = 1, .max_args = 1, .run = run)
