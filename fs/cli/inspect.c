#include "cli.h"

#include "carrelfs/common/verify.h"

#include <stdio.h>

static const char *const ORIGIN_MEANINGS[] = {
    [CFS_ORIGIN_SELF] = "written in this principal's own view",
    [CFS_ORIGIN_BASE] = "put in a base by the operator",
    [CFS_ORIGIN_PROMOTED] = "written by an agent, then promoted to a base by the operator",
};

static json_t *to_json(const char *path, const struct cfs_provenance *provenance)
{
    return json_pack("{s:o, s:s, s:s, s:o, s:o, s:o?, s:o, s:s}", "path", cfs_json_bytes(path),
                     "sha256", cfs_hex(&provenance->digest).text, "origin",
                     cfs_origin_name(provenance->origin), "principal",
                     cfs_json_bytes(provenance->principal), "time",
                     cfs_json_bytes(provenance->time.text), "purl",
                     *provenance->purl ? cfs_json_bytes(provenance->purl) : NULL, "signer",
                     cfs_json_bytes(provenance->signer), "signer_key_id",
                     cfs_pubkey_id(&provenance->signer_key).text);
}

/* From the JSON, whose strings are escaped already. */
static void print_text(const json_t *file, enum cfs_origin origin)
{
    printf("%s\n", cfs_json_text(file, "path"));
    printf("  sha256     %s\n", cfs_json_text(file, "sha256"));
    printf("  origin     %s: %s\n", cfs_json_text(file, "origin"), ORIGIN_MEANINGS[origin]);
    printf("  principal  %s\n", cfs_json_text(file, "principal"));
    printf("  written    %s\n", cfs_json_text(file, "time"));
    if (cfs_json_text(file, "purl"))
        printf("  package    %s\n", cfs_json_text(file, "purl"));
    printf("  signer     %s, with key %s\n", cfs_json_text(file, "signer"),
           cfs_json_text(file, "signer_key_id"));
}

static int run(struct cli *cli)
{
    json_auto_t *files = json_array();
    int status = CLI_DONE;
    for (int i = 0; i < cli->arg_count; i++) {
        struct cfs_provenance provenance;
        if (cfs_provenance_read(cli->args[i], &provenance) < 0) {
            status = cli_failed();
            continue;
        }
        json_t *file = to_json(cli->args[i], &provenance);
        if (!cli->json)
            print_text(file, provenance.origin);
        json_array_append_new(files, file);
    }
    if (cli->json)
        cli_print_json(cfs_steal(files));
    return status;
}

CLI_COMMAND(
    inspect, .name = "inspect", .usage = "PATH...", .summary = "Show the provenance of files",
    .details = "It decodes what the xattrs claim and checks nothing: 'carrelfs verify' does "
               "that. It needs no store.",
    .group = CLI_GROUP_PROVENANCE, .min_args = 1, .max_args = -1, .defers_config = true, .run = run)
