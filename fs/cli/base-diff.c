#include "cli/cli.h"

#include <stdio.h>
#include <sys/stat.h>

static json_t *describe(const struct cfs_entry *entry)
{
    if (!entry)
        return json_null();
    const char *type = S_ISDIR(entry->mode) ? "directory" : entry->target ? "symlink" : "file";
    cfs_autofree char *mode = cfs_format("%04o", entry->mode & ALLPERMS);
    json_t *json = json_pack("{s:s, s:s, s:s}", "type", type, "mode", mode, "origin",
                             cfs_origin_name(entry->origin));
    if (entry->target)
        json_object_set_new(json, "target", cfs_json_bytes(entry->target));
    if (S_ISREG(entry->mode))
        json_object_update_new(
            json, json_pack("{s:s, s:I, s:s?}", "sha256", cfs_hex(&entry->content.digest).text,
                            "size", (json_int_t)entry->content.size, "purl", entry->purl));
    return json;
}

/* `context` is the JSON array, or NULL to print. */
static int report(void *context, const char *path, const struct cfs_entry *before,
                  const struct cfs_entry *after)
{
    const char *change = !before ? "added" : !after ? "removed" : "changed";
    if (context) {
        json_array_append_new(context, json_pack("{s:o, s:s, s:o, s:o}", "path",
                                                 cfs_json_bytes(path), "change", change, "before",
                                                 describe(before), "after", describe(after)));
        return 0;
    }
    const struct cfs_entry *entry = after ? after : before;
    cfs_autofree char *shown = cfs_escape(path);
    printf("%-7s  %s%s\n", change, shown, entry && S_ISDIR(entry->mode) ? "/" : "");
    return 0;
}

static int open_named(const struct cfs_store *store, const char *text, struct cfs_base **out)
{
    struct cfs_digest id;
    CFS_TRY(cfs_base_resolve(store, text, &id));
    return cfs_base_open(store, &id, out);
}

static int run(struct cli *cli)
{
    cfs_auto(cfs_base) from = NULL;
    cfs_auto(cfs_base) to = NULL;
    json_auto_t *changes = cli->json ? json_array() : NULL;
    CFS_TRY(cli_open_store(cli));
    CFS_TRY(open_named(cli->store, cli->args[0], &from));
    CFS_TRY(open_named(cli->store, cli->args[1], &to));
    CFS_TRY(cfs_base_diff(cli->store, from, to, report, changes));
    return changes ? cli_print_json(cfs_steal(changes)) : CLI_DONE;
}

CLI_COMMAND(base_diff, .name = "base diff", .usage = "ID ID",
            .summary = "List what was added, removed and changed between two bases",
            .details = "An ID may be the start of an id, 'current' or 'none'; 'base diff none ID' "
                       "lists a whole base. A change of mtime alone is not listed.",
            .group = CLI_GROUP_BASES, .min_args = 2, .max_args = 2, .run = run)
