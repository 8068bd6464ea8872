#include "cli/cli.h"

#include "carrelfs/common/base-names.h"

#include <stdlib.h>

#define SHORT_ID 12
#define DATE_AND_TIME 19 /* "2025-01-31T12:00:00" */

struct row {
    struct cfs_digest id;
    struct cfs_base *base; /* NULL if it is refused */
    char *error;
    struct cfs_strings names; /* those that point to it */
};

static int newest_first(const void *a, const void *b)
{
    const struct cfs_base *left = ((const struct row *)a)->base;
    const struct cfs_base *right = ((const struct row *)b)->base;
    if (!left || !right)
        return !left - !right;
    return (left->time < right->time) - (left->time > right->time);
}

static json_t *to_json(const struct row *row)
{
    json_t *names = cfs_strings_json(&row->names);
    const struct cfs_base *base = row->base;
    json_t *json = json_pack("{s:s, s:b, s:o, s:b, s:s?}", "id", cfs_hex(&row->id).text, "current",
                             cfs_strings_has(&row->names, CFS_DEFAULT_BASE_NAME), "names", names,
                             "valid", base != NULL, "error", row->error);
    if (base)
        json_object_update_new(
            json,
            json_pack("{s:o, s:I, s:s, s:I, s:I, s:s}", "parent", cfs_base_json(&base->parent),
                      "sequence", (json_int_t)base->sequence, "time",
                      cfs_time_text(base->time).text, "files", (json_int_t)base->files, "bytes",
                      (json_int_t)base->bytes, "signed_by", cfs_pubkey_id(&base->signed_by).text));
    return json;
}

static void add_cells(struct cfs_strings *cells, const struct row *row)
{
    cfs_autobuf struct cfs_buf state = {0};
    cfs_buf_add(&state, "", 0);
    for (size_t i = 0; i < row->names.count; i++)
        cfs_buf_printf(&state, "%s%s", i ? ", " : "", row->names.items[i]);
    const struct cfs_base *base = row->base;
    cfs_strings_addf(cells, "%.*s", SHORT_ID, cfs_hex(&row->id).text);
    if (!base) {
        for (int i = 0; i < 4; i++)
            cfs_strings_add(cells, "-");
        cfs_strings_addf(cells, "%s%srefused: its signature fails", (char *)state.data,
                         state.size ? ", " : "");
        return;
    }
    cfs_strings_addf(cells, "%llu", (unsigned long long)base->sequence);
    cfs_strings_addf(cells, "%.*sZ", DATE_AND_TIME, cfs_time_text(base->time).text);
    cfs_strings_addf(cells, "%llu", (unsigned long long)base->files);
    cfs_strings_add(cells, cfs_size_text(base->bytes).text);
    cfs_strings_add(cells, (char *)state.data);
}

static void print_rows(const struct cli *cli, const struct row *rows, size_t count)
{
    static const char *const heading[] = {"ID", "SEQUENCE", "MADE", "FILES", "SIZE", "STATE"};
    if (cli->json) {
        json_t *list = json_array();
        for (size_t i = 0; i < count; i++)
            json_array_append_new(list, to_json(&rows[i]));
        cli_print_json(list);
        return;
    }
    if (count == 0) {
        cli_note("there are no bases; make one with carrelfs warm or carrelfs base import");
        return;
    }
    cfs_autostrings struct cfs_strings cells = {0};
    for (size_t i = 0; i < count; i++)
        add_cells(&cells, &rows[i]);
    cli_print_table("lrlrrl", heading, &cells);
}

/* Gives an exit status. It goes on past a damaged name, since a person needs the list to mend it.
 */
static int add_names(const struct cfs_store *store, struct row *rows, size_t count)
{
    cfs_autostrings struct cfs_strings names = {0};
    int status = cfs_base_names_list(store, &names) < 0 ? cli_failed() : CLI_DONE;
    for (size_t i = 0; i < names.count; i++) {
        struct cfs_digest id;
        if (cfs_base_name_read(store, names.items[i], &id) < 0)
            status = cli_failed();
        for (size_t j = 0; j < count; j++)
            if (cfs_digest_equal(&rows[j].id, &id))
                cfs_strings_add(&rows[j].names, names.items[i]);
    }
    return status;
}

static int run(struct cli *cli)
{
    cfs_autofree struct cfs_digest *ids = NULL;
    size_t count = 0;
    CFS_TRY(cli_open_store(cli));
    CFS_TRY(cfs_base_list(cli->store, &ids, &count));
    cfs_autofree struct row *rows = cfs_resize(NULL, count, sizeof *rows);
    for (size_t i = 0; i < count; i++) {
        rows[i] = (struct row){.id = ids[i]};
        if (cfs_base_open(cli->store, &ids[i], &rows[i].base) < 0)
            rows[i].error = cfs_escape(cfs_error());
    }
    int status = add_names(cli->store, rows, count);
    qsort(rows, count, sizeof *rows, newest_first);
    print_rows(cli, rows, count);
    for (size_t i = 0; i < count; i++) {
        cfs_base_free(rows[i].base);
        free(rows[i].error);
        cfs_strings_clear(&rows[i].names);
    }
    return status;
}

CLI_COMMAND(base_list, .name = "base list", .summary = "List the bases, newest first",
            .group = CLI_GROUP_BASES, .run = run)
