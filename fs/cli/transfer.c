/* carrelfs base push, and carrelfs base pull. */
#include "carrelfs/remote/remote.h"
#include "cli/cli.h"

#include <inttypes.h>
#include <stdio.h>

static int begin(struct cli *cli, struct cfs_reference *reference,
                 struct cfs_remote_options *options)
{
    CFS_TRY(cli_argument(cfs_reference_parse(cli->args[0], reference)));
    uint64_t jobs = CFS_REMOTE_JOBS;
    const char *text = cli_value(cli, "jobs");
    if (text && (cfs_parse_count(text, &jobs) < 0 || jobs < 1 || jobs > CFS_REMOTE_JOBS_MAX))
        return cli_usage("--jobs takes a number from 1 to %d", CFS_REMOTE_JOBS_MAX);
    *options = (struct cfs_remote_options){.plain_http = cli_flag(cli, "plain-http"),
                                           .ca_file = cli_value(cli, "ca-file"),
                                           .auth_file = cli_value(cli, "auth-file"),
                                           .jobs = (unsigned)jobs,
                                           .progress = cli_progress()};
    return cli_open_with_profiles(cli);
}

static int report(const struct cli *cli, const char *verb, const struct cfs_reference *reference,
                  const struct cfs_transfer *transfer)
{
    cfs_autofree char *name = cfs_reference_text(reference);
    if (cli->json)
        return cli_print_json(
            json_pack("{ss ss ss+ ss sI sI sI}", "base", cfs_hex(&transfer->base).text, "reference",
                      name, "digest", "sha256:", cfs_hex(&transfer->manifest).text,
                      "revocations_time", cfs_time_text(transfer->published).text, "packs",
                      (json_int_t)transfer->packs, "moved_packs", (json_int_t)transfer->moved_packs,
                      "moved_bytes", (json_int_t)transfer->moved_bytes));
    cli_note("%s %s: %" PRIu64 " of %" PRIu64 " packs, %s; digest sha256:%s", verb, name,
             transfer->moved_packs, transfer->packs, cfs_size_text(transfer->moved_bytes).text,
             cfs_hex(&transfer->manifest).text);
    puts(cfs_hex(&transfer->base).text);
    return CLI_DONE;
}

// clang-format off
#define TRANSFER_OPTIONS                                                                           \
    {"plain-http", 0, NULL, "use HTTP without TLS"},                                               \
    {"ca-file", 0, "PEM", "trust this certificate authority"},                                     \
    {"auth-file", 0, "FILE", "take the login from here, not from Podman's or Docker's files"},     \
    {"jobs", 0, "N", "move this many packs at once (default 4)"}
// clang-format on

static int run_push(struct cli *cli)
{
    struct cfs_reference reference;
    struct cfs_remote_options options;
    CFS_TRY(begin(cli, &reference, &options));
    if (!reference.tag[0])
        return cli_usage("a push needs a tag, not a digest");
    options.as_image = cli_flag(cli, "as-image");
    const char *which = cli_value(cli, "base");
    struct cfs_digest base;
    struct cfs_transfer transfer;
    CFS_TRY(cfs_base_resolve(cli->store, which ? which : "current", &base));
    CFS_TRY(cfs_remote_push(cli->store, cli->profiles, &base, &reference, &options, &transfer));
    if (transfer.withheld > 0)
        cli_note("revocations that concern only other base names, and were not sent: %ju",
                 (uintmax_t)transfer.withheld);
    return report(cli, "pushed", &reference, &transfer);
}

static const struct cli_option PUSH_OPTIONS[] = {
    {"base", 0, "NAME|ID", "push this base, not the current one"},
    {"as-image", 0, NULL,
     "use only a container image's media types, for a registry such as GitLab's"},
    TRANSFER_OPTIONS,
    {0},
};

CLI_COMMAND(base_push, .name = "base push", .usage = "REF",
            .summary = "Send the current base to an OCI registry",
            .details = "REF is HOST[:PORT]/REPOSITORY[:TAG]. Only packs that the registry lacks "
                       "are sent. What is revoked goes with the base, so push again after "
                       "`revoke`. Views are never sent.",
            .group = CLI_GROUP_BASES, .options = PUSH_OPTIONS, .base_may_be_id = true,
            .min_args = 1, .max_args = 1, .run = run_push)

static int run_pull(struct cli *cli)
{
    struct cfs_reference reference;
    struct cfs_remote_options options;
    CFS_TRY(begin(cli, &reference, &options));
    options.allow_rollback = cli_flag(cli, "allow-rollback");
    options.from = cli_value(cli, "from");
    struct cfs_transfer transfer;
    CFS_TRY(cfs_remote_pull(cli->store, cli->profiles, &reference, &options, &transfer));
    if (transfer.untrusted_files > 0)
        cli_note("%" PRIu64 " files entered this base under a key that is not trusted here, and "
                 "will fail `verify`: trust the publisher's earlier keys too",
                 transfer.untrusted_files);
    return report(cli, "pulled", &reference, &transfer);
}

static const struct cli_option PULL_OPTIONS[] = {
    {"allow-rollback", 0, NULL, "accept a tag that has gone back to an older base"},
    CLI_BASE_NAME_OPTION,
    {"from", 0, "NAME", "take a base that was pushed from this base name, and not from its own"},
    TRANSFER_OPTIONS,
    {0},
};

CLI_COMMAND(base_pull, .name = "base pull", .usage = "REF",
            .summary = "Fetch a base from an OCI registry and make it current",
            .details =
                "REF is HOST[:PORT]/REPOSITORY[:TAG] or HOST[:PORT]/REPOSITORY@sha256:DIGEST. "
                "The base must be signed by a key that was added with `key trust`. New views "
                "take it; its revocations apply to every view at once.",
            .group = CLI_GROUP_BASES, .options = PULL_OPTIONS, .min_args = 1, .max_args = 1,
            .run = run_pull)
