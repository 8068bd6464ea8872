#include "cli/cli.h"

#include <stdlib.h>

#define SHORT_ID 12
#define DATE_AND_TIME 19 /* "2025-01-31T12:00:00" */

struct row {
    struct cfs_digest id;
    struct cfs_base *base; /* NULL if it is refused */
    char *error;
};

static int newest_first(const void *a, const void *b)
{
    const struct cfs_base *left = ((const struct row *)a)->base;
    const struct cfs_base *right = ((const struct row *)b)->base;
    if (!left || !right)
        return !left - !right;
    return (left->time < right->time) - (left->time > right->time);
}

static json_t *to_json(const struct row *row, bool current)
{
    const struct cfs_base *base = row->base;
    json_t *json = json_pack("{s:s, s:b, s:b, s:s?}", "id", cfs_hex(&row->id).text, "current",
                             current, "valid", base != NULL, "error", row->error);
    if (base)
        json_object_update_new(
            json,
            json_pack("{s:o, s:I, s:s, s:I, s:I, s:s}", "parent", cfs_base_json(&base->parent),
                      "sequence", (json_int_t)base->sequence, "time",
                      cfs_time_text(base->time).text, "files", (json_int_t)base->files, "bytes",
                      (json_int_t)base->bytes, "signed_by", cfs_pubkey_id(&base->signed_by).text));
    return json;
}

static void add_cells(struct cfs_strings *cells, const struct row *row, bool current)
{
    const struct cfs_base *base = row->base;
    cfs_strings_addf(cells, "%.*s", SHORT_ID, cfs_hex(&row->id).text);
    if (!base) {
        for (int i = 0; i < 4; i++)
            cfs_strings_add(cells, "-");
        cfs_strings_addf(cells, "%srefused: its signature fails", current ? "current, " : "");
        return;
    }
    cfs_strings_addf(cells, "%llu", (unsigned long long)base->sequence);
    cfs_strings_addf(cells, "%.*sZ", DATE_AND_TIME, cfs_time_text(base->time).text);
    cfs_strings_addf(cells, "%llu", (unsigned long long)base->files);
    cfs_strings_add(cells, cfs_size_text(base->bytes).text);
    cfs_strings_add(cells, current ? "current" : "");
}

static void print_rows(const struct cli *cli, const struct row *rows, size_t count,
                       const struct cfs_digest *current)
{
    static const char *const heading[] = {"ID", "SEQUENCE", "MADE", "FILES", "SIZE", "STATE"};
    if (cli->json) {
        json_t *list = json_array();
        for (size_t i = 0; i < count; i++)
            json_array_append_new(list, to_json(&rows[i], cfs_digest_equal(&rows[i].id, current)));
        cli_print_json(list);
        return;
    }
    if (count == 0) {
        cli_note("there are no bases; make one with carrelfs warm or carrelfs base import");
        return;
    }
    struct cli_table table = {.align = "lrlrrl"};
    for (size_t i = 0; i < CFS_COUNT(heading); i++)
        cfs_strings_add(&table.cells, heading[i]);
    for (size_t i = 0; i < count; i++)
        add_cells(&table.cells, &rows[i], cfs_digest_equal(&rows[i].id, current));
    cli_table_print(&table);
}

static int run(struct cli *cli)
{
    cfs_autofree struct cfs_digest *ids = NULL;
    size_t count = 0;
    if (cli_open_store(cli) < 0 || cfs_base_list(cli->store, &ids, &count) < 0)
        return cli_failed();
    /* The list is what a person needs in order to mend a damaged `current`. */
    struct cfs_digest current = {0};
    int status = cfs_base_current(cli->store, &current) < 0 ? cli_failed() : CLI_DONE;
    cfs_autofree struct row *rows = cfs_resize(NULL, count, sizeof *rows);
    for (size_t i = 0; i < count; i++) {
        rows[i] = (struct row){.id = ids[i]};
        if (cfs_base_open(cli->store, &ids[i], &rows[i].base) < 0)
            rows[i].error = cfs_escape(cfs_error());
    }
    qsort(rows, count, sizeof *rows, newest_first);
    print_rows(cli, rows, count, &current);
    for (size_t i = 0; i < count; i++) {
        cfs_base_free(rows[i].base);
        free(rows[i].error);
    }
    return status;
}

CLI_COMMAND(base_list, .name = "base list", .usage = "", .summary = "list the bases, newest first",
            .group = CLI_GROUP_BASES, .run = run)
