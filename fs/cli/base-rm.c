#include "cli/cli.h"

#include "carrelfs/upkeep.h"

static int run(struct cli *cli)
{
    struct cfs_digest id;
    if (cli_open_store(cli) < 0 || cfs_base_resolve(cli->store, cli->args[0], &id) < 0 ||
        cfs_upkeep_remove_base(cli->store, &id) < 0)
        return cli_failed();
    if (cli->json)
        cli_print_json(json_pack("{s:o}", "id", cfs_base_json(&id)));
    return CLI_DONE;
}

CLI_COMMAND(base_rm, .name = "base rm", .usage = "ID", .summary = "remove a base",
            .details = "It refuses the current base, and one that a view is on. The next "
                       "'carrelfs gc' frees the packs that no other base needs.",
            .group = CLI_GROUP_BASES, .min_args = 1, .max_args = 1, .run = run)
