#include "cli/reports.h"

#include <ctype.h>
#include <stdio.h>

const char *cli_text_of(const json_t *object, const char *key)
{
    const char *text = cfs_json_text(object, key);
    return text ? text : "-";
}

void cli_print_rows(const json_t *rows, const char *align, const char *const *keys)
{
    cfs_autostrings struct cfs_strings headings = {0}, cells = {0};
    for (size_t i = 0; keys[i]; i++) {
        cfs_strings_add(&headings, keys[i]);
        for (char *at = headings.items[i]; *at; at++)
            *at = (char)(*at == '_' ? ' ' : toupper((unsigned char)*at));
    }
    size_t i = 0;
    const json_t *row = NULL;
    json_array_foreach (rows, i, row)
        for (const char *const *key = keys; *key; key++)
            cfs_strings_add(&cells, cli_text_of(row, *key));
    cli_print_table(align, (const char *const *)headings.items, &cells);
}

static json_t *joined(const json_t *texts)
{
    cfs_autobuf struct cfs_buf out = {0};
    size_t i = 0;
    const json_t *text = NULL;
    json_array_foreach (texts, i, text)
        cfs_buf_printf(&out, "%s%s", i ? "," : "", json_string_value(text));
    return out.size ? json_string((const char *)out.data) : json_null();
}

bool cli_print_holders(const json_t *packages, const char *heading, size_t limit)
{
    json_auto_t *rows = json_array();
    size_t i = 0, j = 0, left_out = 0;
    const json_t *package = NULL, *base = NULL;
    json_array_foreach (packages, i, package) {
        size_t unnamed = 0;
        json_array_foreach (json_object_get(package, "bases"), j, base) {
            const json_t *names = json_object_get(base, "names");
            if (json_array_size(names) == 0 && ++unnamed > limit) {
                left_out++;
                continue;
            }
            json_array_append_new(
                rows,
                json_pack("{ss so so so ss}", "purl", cli_text_of(package, "purl"), "base",
                          json_sprintf("%.12s", cli_text_of(base, "id")), "newest_of",
                          joined(names), "forms", joined(json_object_get(base, "forms")), "state",
                          json_is_true(json_object_get(base, "hidden")) ? "hidden" : "visible"));
        }
    }
    if (json_array_size(rows) == 0)
        return false;
    printf("%s\n", heading);
    cli_print_rows(rows, "lllll",
                   (const char *const[]){"purl", "base", "newest_of", "forms", "state", NULL});
    if (left_out)
        printf("and %zu more in older bases, which --all lists\n", left_out);
    putchar('\n');
    return true;
}

void cli_print_package_readers(const json_t *readers)
{
    if (json_array_size(readers) == 0) {
        printf("No log says that anyone got it.\n");
        return;
    }
    printf("Got by:\n");
    cli_print_rows(readers, "lllll",
                   (const char *const[]){"principal", "purl", "from", "base_name", "time", NULL});
}

void cli_note_warnings(const json_t *report)
{
    size_t i = 0;
    const json_t *warning = NULL;
    json_array_foreach (json_object_get(report, "warnings"), i, warning)
        cli_note("warning: %s", json_string_value(warning));
}

int cli_visit_principals(struct cli *cli, const char *wanted, cfs_principal_visitor *visit,
                         void *context)
{
    cfs_auto(cfs_package_index) index = NULL;
    CFS_TRY(cli_open_with_profiles(cli));
    CFS_TRY(cfs_package_index_open_updated(cli->store, cli->profiles, &index));
    return cfs_package_index_principals(index, wanted, visit, context);
}

const char *cli_container_name(const json_t *labels)
{
    static const char *const BEST_FIRST[] = {"name", "pod", "hostname", "container"};
    for (size_t i = 0; i < CFS_COUNT(BEST_FIRST); i++)
        if (json_object_get(labels, BEST_FIRST[i]))
            return cli_text_of(labels, BEST_FIRST[i]);
    return "-";
}
