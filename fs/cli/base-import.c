#include "cli/cli.h"

#include "carrelfs/common/audit.h"
#include "carrelfs/ecosystem/profile.h"

#include <stdio.h>
#include <stdlib.h>

static int import_base(const struct cli *cli, struct cfs_import *import, struct cfs_digest *id)
{
    const struct cfs_store *store = cli->store;
    cfs_auto(cfs_builder) builder = NULL;
    CFS_TRY(cfs_builder_new(store, &builder));
    cfs_builder_name_packages(builder, cli->profiles, NULL);
    CFS_TRY(cfs_builder_import(builder, import));
    CFS_TRY(cfs_builder_commit(builder, id));
    cfs_autofree char *full = realpath(import->dir, NULL);
    int rc = cfs_audit_operator(store, "base import",
                                json_pack("{s:s, s:o, s:o}", "base", cfs_hex(id).text, "dir",
                                          cfs_json_bytes(full ? full : import->dir), "at",
                                          cfs_json_bytes(import->at ? import->at : "")));
    return rc < 0 ? cfs_context(rc, "base %s was made, but not logged", cfs_hex(id).text) : 0;
}

static int run(struct cli *cli)
{
    CFS_TRY(cli_open_with_profiles(cli));
    struct cfs_import import = {
        .dir = cli->args[0], .at = cli_value(cli, "at"), .progress = cli_progress()};
    struct cfs_digest id;
    CFS_TRY(import_base(cli, &import, &id));
    cli_progress_end();
    if (cli->json)
        return cli_print_json(json_pack("{s:s, s:I, s:I}", "id", cfs_hex(&id).text,
                                        "imported_files", (json_int_t)import.files,
                                        "imported_bytes", (json_int_t)import.bytes));
    puts(cfs_hex(&id).text);
    return CLI_DONE;
}

static const struct cli_option options[] = {
    {"at", 0, "PATH", "put the tree at PATH in the base, not at its root"},
    CLI_BASE_NAME_OPTION,
    {0},
};

CLI_COMMAND(base_import, .name = "base import", .usage = "DIR [--at PATH]",
            .summary = "Make a new base: the current one plus a folder's tree",
            .details = "Prints the new base's id and makes it current. Views that exist keep their "
                       "base. Modes (less setuid and setgid), mtimes and symlinks are kept; no "
                       "symlink under DIR is followed. It refuses a carrelfs mount, the store, "
                       "revoked content, and any FIFO, socket or device, and then changes nothing.",
            .group = CLI_GROUP_BASES, .options = options, .min_args = 1, .max_args = 1, .run = run)
