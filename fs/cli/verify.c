#include "cli.h"

#include "carrelfs/common/verify.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>

struct report {
    json_t *failures; /* NULL unless --json */
    bool verbose;
};

static void report_file(void *context, const char *path, const struct cfs_provenance *provenance)
{
    const struct report *report = context;
    if (provenance && (!report->verbose || report->failures))
        return;
    cfs_autofree char *shown = cfs_escape(path);
    cfs_autofree char *detail = cfs_escape(provenance ? provenance->principal : cfs_error());
    if (provenance)
        printf("ok %s: %s, by %s\n", shown, cfs_origin_name(provenance->origin), detail);
    else if (report->failures)
        json_array_append_new(report->failures,
                              json_pack("{s:s, s:s}", "path", shown, "reason", detail));
    else
        cli_note("%s: %s", shown, detail);
}

static int load_keys(struct cli *cli, struct cfs_keyring *ring)
{
    const struct cfs_strings *files = cli_values(cli, "key");
    for (size_t i = 0; i < files->count; i++)
        CFS_TRY(cfs_keyring_load(ring, AT_FDCWD, files->items[i]));
    return files->count ? 0 : cli_default_keys(cli, ring);
}

static int run(struct cli *cli)
{
    cfs_autokeyring struct cfs_keyring ring = {0};
    CFS_TRY(load_keys(cli, &ring));
    struct report report = {cli->json ? json_array() : NULL, cli_flag(cli, "verbose")};
    struct cfs_verifier verifier = {.ring = &ring, .report = report_file, .context = &report};
    for (int i = 0; i < cli->arg_count; i++)
        cfs_verify_tree(&verifier, cli->args[i]);

    if (cli->json) {
        cli_print_json(json_pack("{s:I, s:I, s:I, s:o}", "verified", (json_int_t)verifier.verified,
                                 "failed", (json_int_t)verifier.failed, "skipped",
                                 (json_int_t)verifier.skipped, "failures", report.failures));
    } else {
        printf("%" PRIu64 " verified, %" PRIu64 " failed", verifier.verified, verifier.failed);
        if (verifier.skipped)
            printf(", %" PRIu64 " skipped (not regular files)", verifier.skipped);
        putchar('\n');
    }
    return verifier.failed ? CLI_FAILED : CLI_DONE;
}

static const struct cli_option OPTIONS[] = {
    {"key", 0, "PUB.pem", "trust the keys in this file, and open no store; may be repeated"},
    {"verbose", 'v', NULL, "also list each file that passes"},
    {0},
};

CLI_COMMAND(verify, .name = "verify", .usage = "[--key PUB.pem]... PATH...",
            .summary = "Check files against their signed provenance",
            .details = "It checks each regular file's content, signature and signer, goes into "
                       "directories, and follows no symlink. A file with no provenance fails. "
                       "Without --key it trusts the store's own keys and those from 'key trust'; "
                       "in a container, those that carrelfs-runtime put there.",
            .group = CLI_GROUP_PROVENANCE, .options = OPTIONS, .min_args = 1, .max_args = -1,
            .defers_config = true, .run = run)
