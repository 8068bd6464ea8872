#include "cli/cli.h"

#include "carrelfs/catalog/package-index.h"
#include "carrelfs/upkeep/upkeep.h"

/* Only the base tells which packages the reads in an audit log were of. If the index cannot take
 * that in, as when the disk is full, the base goes all the same. */
static int run(struct cli *cli)
{
    struct cfs_digest id;
    CFS_TRY(cli_open_store(cli));
    CFS_TRY(cfs_base_resolve(cli->store, cli->args[0], &id));
    struct cfs_package_index *index = NULL;
    if (cli_open_with_profiles(cli) == 0 &&
        cfs_package_index_open_updated(cli->store, cli->profiles, &index) == 0)
        cfs_package_index_free(index);
    CFS_TRY(cfs_upkeep_remove_base(cli->store, &id));
    return cli->json ? cli_print_json(json_pack("{s:o}", "id", cfs_base_json(&id))) : CLI_DONE;
}

CLI_COMMAND(base_rm, .name = "base rm", .usage = "ID", .summary = "Remove a base",
            .details = "It refuses the current base, and one that a view is on. The next "
                       "'carrelfs gc' frees the packs that no other base needs.",
            .group = CLI_GROUP_BASES, .min_args = 1, .max_args = 1, .run = run)
