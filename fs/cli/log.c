/* carrelfs log */
#include "carrelfs/catalog/package-index.h"
#include "carrelfs/common/audit.h"
#include "cli/reports.h"

#include <stdio.h>
#include <string.h>

#define ITEMS_SHOWN 3

/* A long list, such as the packages of a warm, is shown by its length. */
static json_t *shortened(json_t *value)
{
    if (json_array_size(value) > ITEMS_SHOWN)
        return json_sprintf("(%zu items)", json_array_size(value));
    json_t *copy = json_copy(value), *item = NULL;
    const char *key = NULL;
    size_t i = 0;
    json_array_foreach (value, i, item)
        json_array_set_new(copy, i, shortened(item));
    json_object_foreach (value, key, item)
        json_object_set_new(copy, key, shortened(item));
    return copy;
}

static void print_record(json_t *record)
{
    printf("%s uid=%" JSON_INTEGER_FORMAT " %s", cli_text_of(record, "time"),
           json_integer_value(json_object_get(record, "uid")), cli_text_of(record, "action"));
    json_auto_t *details = shortened(json_object_get(record, "details"));
    const char *key = NULL;
    const json_t *value = NULL;
    json_object_foreach (details, key, value) {
        cfs_autofree char *text =
            json_dumps(value, JSON_COMPACT | JSON_ENCODE_ANY | JSON_ENSURE_ASCII);
        printf(" %s=%s", key, text);
    }
    putchar('\n');
}

/* `records` is NULL to print each as it comes. */
static int take_record(void *records, const struct cfs_audit_event *event)
{
    json_auto_t *entry =
        event->kind == CFS_AUDIT_OPERATOR ? json_loads(event->path, 0, NULL) : NULL;
    json_auto_t *record = json_pack("{ss}", "time", cfs_time_text(event->time).text);
    if (json_object_update(record, entry) < 0)
        return 0;
    if (records)
        json_array_append(records, record);
    else
        print_record(record);
    return 0;
}

static void note_problem(void *context, const char *message)
{
    (void)context;
    cli_note("warning: %s", message);
}

static int print_operators_log(const struct cli *cli)
{
    json_auto_t *records = cli->json ? json_array() : NULL;
    struct cfs_audit_reading reading = {take_record, note_problem, records};
    struct cfs_audit_summary summary;
    CFS_TRY(cfs_audit_read(cli->store, CFS_OPERATOR, &reading, &summary));
    if (records)
        cli_print_json(cfs_steal(records));
    return summary.problems ? CLI_FAILED : CLI_DONE;
}

static int print_package_log(struct cli *cli, const char *principal)
{
    json_auto_t *log = NULL;
    CFS_TRY(cli_open_with_profiles(cli));
    CFS_TRY(cfs_packages_of_principal(cli->store, cli->profiles, principal, &log));
    cli_note_warnings(log);
    if (cli->json)
        return cli_print_json(cfs_steal(log));
    const json_t *packages = json_object_get(log, "packages");
    size_t i = 0;
    json_t *item = NULL;
    json_array_foreach (json_object_get(log, "labels"), i, item)
        printf("%s %s: %s\n", cli_text_of(item, "time"), cli_text_of(item, "name"),
               cli_text_of(item, "value"));
    json_array_foreach (packages, i, item) {
        uint64_t size = (uint64_t)json_integer_value(json_object_get(item, "size"));
        json_object_set_new(item, "size", json_string(cfs_size_text(size).text));
    }
    if (json_array_size(packages))
        cli_print_rows(packages, "lrlll",
                       (const char *const[]){"purl", "size", "from", "base_name", "time", NULL});
    else
        printf("No log says that %s got a package.\n", principal);
    return CLI_DONE;
}

static int add_name(void *names, const struct cfs_principal_summary *principal)
{
    if (!cfs_strings_has(names, principal->name))
        cfs_strings_add(names, principal->name);
    return 0;
}

/* A principal's own name outranks a container's. Of containers with one name, the latest counts. */
static int find_principal(struct cli *cli, const char *given, char **out)
{
    cfs_autostrings struct cfs_strings names = {0};
    CFS_TRY(cli_visit_principals(cli, given, add_name, &names));
    bool own = !names.count || cfs_strings_has(&names, given);
    *out = cfs_strdup(own ? given : names.items[names.count - 1]);
    if (!own && names.count > 1)
        cli_note("%zu containers fit '%s', and this is the latest: see 'carrelfs principals'",
                 names.count, given);
    return names.count || cli_flag(cli, "follow") || !cli_flag(cli, "refused")
               ? 0
               : cfs_fail(-ENOENT, "the store has no log of %s", given);
}

static int run(struct cli *cli)
{
    const char *given = cli_value(cli, "principal");
    bool refused = cli_flag(cli, "refused"), follow = cli_flag(cli, "follow");
    if (given)
        CFS_TRY(cli_argument(cfs_principal_check(given)));
    if (follow && !refused)
        return cli_usage("--follow needs --refused");
    cfs_autofree char *principal = NULL;
    CFS_TRY(cli_open_store(cli));
    if (given)
        CFS_TRY(find_principal(cli, given, &principal));
    if (refused)
        return cli_print_refusals(cli, principal, follow);
    return principal ? print_package_log(cli, principal) : print_operators_log(cli);
}

static const struct cli_option options[] = {
    {"principal", 0, "P", "print the packages that P got; a container's id or name will do"},
    {"refused", 0, NULL, "print what gateways refused, to all principals or to P"},
    {"follow", 0, NULL, "with --refused, go on printing refusals as they come"},
    {0},
};

CLI_COMMAND(log, .name = "log", .usage = "[--refused [--follow]] [--principal P]",
            .summary = "Print the operator's log, a principal's packages, or refusals",
            .details = "The operator's log has a line for each command that changed the store, "
                       "oldest first. Long lists are shortened; --json has them whole. The exit "
                       "status is 1 if the log is damaged.",
            .group = CLI_GROUP_PROVENANCE, .options = options, .run = run)
