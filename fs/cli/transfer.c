#include "transfer.h"

#include <inttypes.h>
#include <stdio.h>

int cli_transfer_begin(struct cli *cli, struct cfs_reference *reference,
                       struct cfs_remote_options *options)
{
    if (cfs_reference_parse(cli->args[0], reference) < 0)
        return cli_usage(cli, "%s", cfs_error());
    uint64_t jobs = CFS_REMOTE_JOBS;
    const char *text = cli_value(cli, "jobs");
    if (text && (cfs_parse_count(text, &jobs) < 0 || jobs < 1 || jobs > CFS_REMOTE_JOBS_MAX))
        return cli_usage(cli, "--jobs takes a number from 1 to %d", CFS_REMOTE_JOBS_MAX);
    *options = (struct cfs_remote_options){.plain_http = cli_flag(cli, "plain-http"),
                                           .ca_file = cli_value(cli, "ca-file"),
                                           .auth_file = cli_value(cli, "auth-file"),
                                           .jobs = (unsigned)jobs,
                                           .progress = cli_progress()};
    return cli_open_store(cli) < 0 ? cli_failed() : CLI_DONE;
}

void cli_transfer_print(const struct cli *cli, const char *verb,
                        const struct cfs_reference *reference, const struct cfs_transfer *transfer)
{
    cli_progress_end();
    cfs_autofree char *name = cfs_reference_text(reference);
    if (cli->json) {
        cli_print_json(
            json_pack("{ss ss ss+ ss sI sI sI}", "base", cfs_hex(&transfer->base).text, "reference",
                      name, "digest", "sha256:", cfs_hex(&transfer->manifest).text,
                      "revocations_time", cfs_time_text(transfer->published).text, "packs",
                      (json_int_t)transfer->packs, "moved_packs", (json_int_t)transfer->moved_packs,
                      "moved_bytes", (json_int_t)transfer->moved_bytes));
        return;
    }
    cli_note("%s %s: %" PRIu64 " of %" PRIu64 " packs, %s; digest sha256:%s", verb, name,
             transfer->moved_packs, transfer->packs, cfs_size_text(transfer->moved_bytes).text,
             cfs_hex(&transfer->manifest).text);
    puts(cfs_hex(&transfer->base).text);
}
