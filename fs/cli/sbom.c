/* carrelfs sbom */
#include "carrelfs/catalog/sbom.h"

#include "cli/reports.h"

static int of_base(const struct cli *cli, json_t **out)
{
    const char *given = cli_value(cli, "base"), *name = given ? given : CFS_DEFAULT_BASE_NAME;
    struct cfs_digest id;
    CFS_TRY(cfs_base_resolve(cli->store, name, &id));
    return cfs_sbom_of_base(cli->store, cli->profiles, &id, name, out);
}

static int run(struct cli *cli)
{
    const char *principal = cli_value(cli, "principal");
    if (principal && cli_value(cli, "base"))
        return cli_usage("give --base or --principal, not both");
    if (principal)
        CFS_TRY(cli_argument(cfs_principal_check(principal)));
    json_auto_t *notes = json_pack("{s[]}", "warnings");
    json_t *document = NULL;
    CFS_TRY(cli_open_with_profiles(cli));
    CFS_TRY(principal ? cfs_sbom_of_principal(cli->store, cli->profiles, principal,
                                              json_object_get(notes, "warnings"), &document)
                      : of_base(cli, &document));
    cli_print_json(document);
    cli_note_warnings(notes);
    return CLI_DONE;
}

static const struct cli_option options[] = {
    {"base", 0, "BASE", "list this base, by its name or its id, and not the current one"},
    {"principal", 0, "P", "list what P got, from a base or from upstream"},
    {0},
};

CLI_COMMAND(sbom, .name = "sbom", .usage = "[--base BASE | --principal P]",
            .summary = "Write a base's or a principal's packages as CycloneDX JSON",
            .details = "A base's list leaves out what is revoked. A principal's comes from its "
                       "package log, so it outlives the view.",
            .group = CLI_GROUP_PROVENANCE, .options = options, .base_may_be_id = true, .run = run)
