/* carrelfs promote */
#include "carrelfs/catalog/trace.h"
#include "cli/cli.h"

#include <inttypes.h>
#include <stdio.h>

static const char *const EFFECTS[] = {"adds", "replaces", "unchanged"};

static json_t *promotion_json(const struct cfs_promotion *promotion, const struct cfs_digest *base)
{
    json_t *files = json_array();
    for (size_t i = 0; i < promotion->count; i++) {
        const struct cfs_promote_file *file = &promotion->files[i];
        json_array_append_new(
            files, json_pack("{so ss sb sI ss}", "path", cfs_json_bytes(file->path), "sha256",
                             cfs_hex(&file->digest).text, "executable", file->executable, "size",
                             (json_int_t)file->size, "effect", EFFECTS[file->effect]));
    }
    return json_pack("{ss so sI ss ss so}", "principal", promotion->principal, "files", files,
                     "left_out", (json_int_t)promotion->left_out, "manifest",
                     (const char *)promotion->manifest.data, "approval",
                     cfs_hex(&promotion->approval).text, "base",
                     base ? json_string(cfs_hex(base).text) : json_null());
}

static void print_review(const struct cfs_promotion *promotion)
{
    printf("%s\n", (const char *)promotion->manifest.data);
    size_t counts[CFS_COUNT(EFFECTS)] = {0};
    for (size_t i = 0; i < promotion->count; i++) {
        const struct cfs_promote_file *file = &promotion->files[i];
        counts[file->effect]++;
        if (file->effect == CFS_PROMOTE_REPLACES) {
            cfs_autofree char *shown = cfs_escape(file->path);
            printf("Replaces the current base's %s\n", shown);
        }
    }
    printf("Files: %zu new, %zu replacing, %zu in the base already", counts[CFS_PROMOTE_ADDS],
           counts[CFS_PROMOTE_REPLACES], counts[CFS_PROMOTE_UNCHANGED]);
    if (promotion->left_out)
        printf(", %" PRIu64 " left out by a profile", promotion->left_out);
    printf(".\nNothing has changed. To publish these names and bytes, run this again with\n"
           "  --approve %s\n",
           cfs_hex(&promotion->approval).text);
}

static int run(struct cli *cli)
{
    const char *approve = cli_value(cli, "approve");
    struct cfs_digest approval, base;
    CFS_TRY(cli_argument(cfs_principal_check(cli->args[0])));
    if (approve)
        CFS_TRY(cli_argument(cfs_digest_parse(approve, &approval)));
    cfs_auto(cfs_promotion) promotion = NULL;
    CFS_TRY(cli_open_store_for_view(cli, cli->args[0]));
    CFS_TRY(cli_open_with_profiles(cli));
    CFS_TRY(cfs_promotion_review(cli->store, cli->profiles, cli->args[0], cli->args + 1,
                                 (size_t)cli->arg_count - 1, &promotion));
    int made = approve ? cfs_promotion_publish(promotion, &approval, &base) : 0;
    CFS_TRY(made);

    if (cli->json)
        cli_print_json(promotion_json(promotion, approve ? &base : NULL));
    else if (approve)
        printf("%s\n", cfs_hex(&base).text);
    else
        print_review(promotion);
    if (approve && !made)
        cli_note("the current base has these files already, so no base was made");
    return CLI_DONE;
}

static const struct cli_option options[] = {
    {"approve", 0, "SHA256", "publish the files, if this is the digest of their manifest"},
    {"base", 0, "NAME", "publish under this base name (default: that of the view)"},
    {0},
};

CLI_COMMAND(promote, .name = "promote", .usage = "P PATH...",
            .summary = "Review an agent's files, then publish them in a new base",
            .details = "PATHs are relative to the view; a folder stands for the files in it that "
                       "the agent wrote. Without --approve, it prints their manifest and changes "
                       "nothing. With it, it prints the id of the new base and makes it current.",
            .group = CLI_GROUP_PROVENANCE, .options = options, .min_args = 2, .max_args = -1,
            .run = run)
