/* carrelfs revoke */
#include "cli/subject.h"

#include <stdio.h>

static const char *text_of(const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "-";
}

static void add_cells(struct cli_table *table, const json_t *row, const char *const *keys)
{
    for (; *keys; keys++)
        cfs_strings_add(&table->cells, row ? text_of(row, *keys) : *keys);
}

/* Columns are headed by their JSON keys. */
static void print_table(const json_t *rows, const char *align, const char *const *keys)
{
    struct cli_table table = {.align = align};
    add_cells(&table, NULL, keys);
    for (size_t i = 0; i < table.cells.count; i++)
        for (char *at = table.cells.items[i]; *at; at++)
            *at = (char)(*at >= 'a' && *at <= 'z' ? *at - 'a' + 'A' : *at);
    size_t i = 0;
    const json_t *row = NULL;
    json_array_foreach (rows, i, row)
        add_cells(&table, row, keys);
    cli_table_print(&table);
}

static int list(struct cli *cli)
{
    if (cli->arg_count || cli_value(cli, "principal") || cli_value(cli, "publisher") ||
        cli_flag(cli, "undo"))
        return cli_usage(cli, "--list takes nothing else");
    json_auto_t *revoked = NULL;
    if (cli_open_store(cli) < 0 || cfs_revoke_list(cli->store, &revoked) < 0)
        return cli_failed();
    const json_t *rules = json_object_get(revoked, "rules");
    if (cli->json)
        cli_print_json(json_incref(revoked));
    else if (json_array_size(rules))
        print_table(rules, "lll", (const char *const[]){"kind", "name", "time", NULL});
    else
        printf("Nothing is revoked.\n");
    if (json_is_true(json_object_get(revoked, "pending")))
        cli_note("the last revocation or undo has not finished: run it again");
    return CLI_DONE;
}

static int undo_publisher(struct cli *cli, const char *key_id)
{
    if (cli->arg_count || cli_value(cli, "principal") || !cli_flag(cli, "undo"))
        return cli_usage(cli, "--publisher goes with --undo, and nothing else");
    cfs_auto(cfs_profiles) profiles = NULL;
    if (cli_open_store(cli) < 0 || cfs_profiles_load(&cli->config, &profiles) < 0 ||
        cfs_revoke_undo_publisher(cli->store, profiles, key_id) < 0)
        return cli_failed();
    if (cli->json)
        cli_print_json(json_pack("{s{ss} sb s[]}", "subject", "publisher", key_id, "revoked", false,
                                 "warnings"));
    else
        printf("Undone, until the next pull of a base that this key signed.\n");
    return CLI_DONE;
}

static void print_revoked(const json_t *report)
{
    const json_t *files = json_object_get(report, "files");
    const json_t *readers = json_object_get(report, "readers");
    if (json_array_size(files)) {
        printf("Revoked, each with the package that holds it:\n");
        print_table(files, "ll", (const char *const[]){"purl", "path", NULL});
    } else if (json_object_get(json_object_get(report, "subject"), "principal")) {
        printf("Revoked. No base holds a file that the operator's log has as promoted from it.\n");
    } else {
        printf("Revoked. No base holds any of it.\n");
    }
    if (json_array_size(readers)) {
        printf("\nRead or seen by:\n");
        print_table(readers, "lll", (const char *const[]){"principal", "how", "time", NULL});
    } else {
        printf("No log says that anyone read it.\n");
    }
}

static int run(struct cli *cli)
{
    if (cli_flag(cli, "list"))
        return list(cli);
    if (cli_value(cli, "publisher"))
        return undo_publisher(cli, cli_value(cli, "publisher"));
    struct cfs_subject subject;
    int status = cli_subject(cli, &subject);
    if (status != CLI_DONE)
        return status;
    bool undo = cli_flag(cli, "undo");
    cfs_auto(cfs_profiles) profiles = NULL;
    json_auto_t *report = NULL;
    if (cli_open_store(cli) < 0 || cfs_profiles_load(&cli->config, &profiles) < 0 ||
        (undo ? cfs_revoke_undo : cfs_revoke)(cli->store, profiles, &subject, &report) < 0)
        return cli_failed();

    if (cli->json)
        cli_print_json(json_incref(report));
    else if (undo)
        printf("Undone. It is back in the bases that were made before it was revoked.\n");
    else
        print_revoked(report);
    size_t i = 0;
    const json_t *warning = NULL;
    json_array_foreach (json_object_get(report, "warnings"), i, warning)
        cli_note("warning: %s", json_string_value(warning));
    return CLI_DONE;
}

static const struct cli_option options[] = {
    {"principal", 0, "P", "revoke the files that were promoted from P"},
    {"undo", 0, NULL, "lift that revocation"},
    {"publisher", 0, "ID", "with --undo: lift all that was pulled under this key"},
    {"list", 0, NULL, "show what is revoked"},
    {0},
};

CLI_COMMAND(revoke, .name = "revoke", .usage = "SHA256 | --principal P",
            .summary = "Take content out of every base, and list who read it",
            .details = "The package that holds it disappears, from mounted views too, and open "
                       "descriptors get EIO. It cannot be promoted or imported again. Copies that "
                       "agents made are their own, and stay.",
            .group = CLI_GROUP_PROVENANCE, .options = options, .max_args = 1, .run = run)
