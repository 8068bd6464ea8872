/* carrelfs revoke */
#include "carrelfs/common/routes.h"
#include "cli/reports.h"
#include "cli/subject.h"

#include <stdio.h>

static int list(struct cli *cli)
{
    if (cli->arg_count || cli_value(cli, "principal") || cli_value(cli, "publisher") ||
        cli_value(cli, "osv") || cli_flag(cli, "undo"))
        return cli_usage("--list takes nothing else");
    json_auto_t *revoked = NULL;
    CFS_TRY(cli_open_store(cli));
    CFS_TRY(cfs_revoke_list(cli->store, &revoked));
    const json_t *rules = json_object_get(revoked, "rules");
    json_int_t records = json_integer_value(json_object_get(revoked, "osv_records"));
    if (cli->json)
        cli_print_json(json_incref(revoked));
    else if (json_array_size(rules))
        cli_print_rows(rules, "lll", (const char *const[]){"kind", "name", "time", NULL});
    else if (!records)
        printf("Nothing is revoked.\n");
    if (records && !cli->json)
        printf("OSV records that revoke something: %lld\n", (long long)records);
    if (json_is_true(json_object_get(revoked, "pending")))
        cli_note("the last revocation or undo has not finished: run it again");
    return CLI_DONE;
}

static int undo_publisher(struct cli *cli, const char *key_id)
{
    if (cli->arg_count || cli_value(cli, "principal") || !cli_flag(cli, "undo"))
        return cli_usage("--publisher goes with --undo, and nothing else");
    CFS_TRY(cli_open_with_profiles(cli));
    CFS_TRY(cfs_revoke_undo_publisher(cli->store, cli->profiles, key_id));
    if (cli->json)
        return cli_print_json(json_pack("{s{ss} sb s[]}", "subject", "publisher", key_id, "revoked",
                                        false, "warnings"));
    printf("Undone, until the next pull of a base that this key signed.\n");
    return CLI_DONE;
}

static void print_files(const json_t *report, bool dry_run)
{
    const json_t *files = json_object_get(report, "files");
    const json_t *packages = json_object_get(report, "packages");
    const char *done = dry_run ? "Would be revoked" : "Revoked";
    bool by_principal = json_object_get(json_object_get(report, "subject"), "principal");
    if (json_array_size(files)) {
        printf("%s, each with the package that holds it:\n", done);
        cli_print_rows(files, "ll", (const char *const[]){"purl", "path", NULL});
    } else if (by_principal) {
        printf("%s. No base holds a file that the operator's log has as promoted from it.\n", done);
    } else {
        printf("No base has a file with this digest, so no package is taken out. The digest %s "
               "barred from new bases.\n",
               dry_run ? "would be" : "is");
    }
    if (by_principal)
        return;
    const char *purl = cfs_json_text(json_array_get(packages, 0), "purl");
    printf("\nArchives were not searched: a package that has this file inside a tarball, wheel or "
           "zip\ncan still be installed, from a base or from its registry. To stop that, revoke it "
           "by name:\n  carrelfs revoke %s\n\n",
           purl ? purl : "pkg:TYPE/NAME@VERSION");
}

static void print_packages(const json_t *report, bool dry_run)
{
    size_t i = 0;
    const json_t *item = NULL;
    json_array_foreach (json_object_get(json_object_get(report, "subject"), "purls"), i, item)
        printf("%s %s\n", dry_run ? "Would revoke" : "Revoked", json_string_value(item));
    printf(dry_run ? "The gateway would refuse it. Nothing has changed.\n\n"
                   : "The gateway refuses it from now on.\n\n");
    if (!cli_print_holders(json_object_get(report, "packages"),
                           dry_run ? "It would be taken out of:" : "Taken out of:", SIZE_MAX))
        printf("No base holds it%s.\n\n", json_array_size(json_object_get(report, "packages"))
                                              ? ""
                                              : ", and none has: check the spelling");
}

static void print_readers(const json_t *report, bool by_purl)
{
    const json_t *readers = json_object_get(report, "readers");
    if (by_purl) {
        cli_print_package_readers(readers);
    } else if (json_array_size(readers)) {
        printf("Read or seen by:\n");
        cli_print_rows(readers, "lll", (const char *const[]){"principal", "how", "time", NULL});
    } else {
        printf("No log says that anyone read it.\n");
    }
}

static long long count_of(const json_t *report, const char *key)
{
    return json_integer_value(json_object_get(json_object_get(report, "subject"), key));
}

static int load_feed(struct cli *cli, const char *path, bool undo, bool dry_run)
{
    if (cli->arg_count || cli_value(cli, "principal") || cli_value(cli, "publisher"))
        return cli_usage("--osv takes one file or folder, and no other subject");
    json_auto_t *report = NULL;
    CFS_TRY(cli_open_with_profiles(cli));
    CFS_TRY(cfs_revoke_feed(cli->store, cli->profiles, path, undo, dry_run, &report));
    if (cli->json) {
        cli_print_json(json_incref(report));
    } else {
        printf("Records: %lld %s something new, %lld %s lifted, and %lld change nothing.\n",
               count_of(report, "revoking"), dry_run ? "would revoke" : "revoke",
               count_of(report, "lifted"), dry_run ? "would be" : "are",
               count_of(report, "unchanged"));
        cli_print_holders(json_object_get(report, "packages"),
                          dry_run ? "Would be taken out of:" : "Taken out of:", SIZE_MAX);
        if (count_of(report, "revoking"))
            cli_print_package_readers(json_object_get(report, "readers"));
    }
    cli_note_warnings(report);
    return CLI_DONE;
}

/* A mistake must not look like a revocation. A package that nobody has had yet is no mistake. */
static int check_spelling(const struct cli *cli, const struct cfs_strings *selectors)
{
    json_auto_t *kinds = json_object(), *types = json_object();
    CFS_TRY(cfs_routes_read(&cli->config, kinds));
    const char *name = NULL;
    const json_t *kind = NULL;
    json_object_foreach (kinds, name, kind) {
        const char *type = cfs_json_text(kind, "purl_type");
        json_object_set_new(types, type ? type : name, json_true());
    }
    for (size_t i = 0; i < cli->profiles->count; i++)
        if (cli->profiles->items[i].purl_type)
            json_object_set_new(types, cli->profiles->items[i].purl_type, json_true());
    for (size_t i = 0; i < selectors->count; i++) {
        const char *selector = selectors->items[i], *type = selector + strlen("pkg:");
        if (!json_object_getn(types, type, strcspn(type, "/")))
            return cfs_fail(-EINVAL, "%s can match nothing: no route or profile is of its type",
                            selector);
        CFS_TRY(cfs_purl_selector_check(selector));
    }
    return 0;
}

static int run(struct cli *cli)
{
    bool undo = cli_flag(cli, "undo"), dry_run = cli_flag(cli, "dry-run");
    if (dry_run && (undo || cli_flag(cli, "list")))
        return cli_usage("--dry-run does not go with --undo or --list");
    if (cli_flag(cli, "list"))
        return list(cli);
    if (cli_value(cli, "osv"))
        return load_feed(cli, cli_value(cli, "osv"), undo, dry_run);
    if (cli_value(cli, "publisher"))
        return undo_publisher(cli, cli_value(cli, "publisher"));
    struct cfs_subject subject;
    cfs_autostrings struct cfs_strings purls = {0};
    CFS_TRY(cli_subject(cli, &subject, &purls));
    json_auto_t *report = NULL;
    CFS_TRY(cli_open_with_profiles(cli));
    if (!undo)
        CFS_TRY(cli_argument(check_spelling(cli, &purls)));
    CFS_TRY((undo      ? cfs_revoke_undo
             : dry_run ? cfs_revoke_dry_run
                       : cfs_revoke)(cli->store, cli->profiles, &subject, &report));

    if (cli->json) {
        bool by_digest = !undo && !subject.purls && !subject.principal;
        if (by_digest && !json_array_size(json_object_get(report, "files")))
            json_array_append_new(json_object_get(report, "warnings"),
                                  json_string("no base has this file, but archives were not "
                                              "searched: revoke its package by purl"));
        cli_print_json(json_incref(report));
    } else if (undo) {
        printf("Undone. It is back in the bases that were made before it was revoked.\n");
    } else {
        (subject.purls ? print_packages : print_files)(report, dry_run);
        print_readers(report, subject.purls != NULL);
    }
    cli_note_warnings(report);
    return CLI_DONE;
}

static const struct cli_option options[] = {
    {"principal", 0, "P", "revoke the files that were promoted from P"},
    {"osv", 0, "FILE|DIR", "revoke what these OSV records name; a zip of them will do"},
    {"dry-run", 'n', NULL, "say what would go and who got it, and change nothing"},
    {"undo", 0, NULL, "lift that revocation"},
    {"publisher", 0, "ID", "with --undo: lift all that was pulled under this key"},
    {"list", 0, NULL, "show what is revoked"},
    {0},
};

CLI_COMMAND(revoke, .name = "revoke", .usage = "PURL... | SHA256 | --principal P | --osv FILE|DIR",
            .summary = "Take a package or a file out of every base, and list who got it",
            .details = "A PURL is one version, as in pkg:npm/ms@2.1.3, a range, as in "
                       "'pkg:npm/ms@>=2 <3', or all, as in pkg:npm/ms. "
                       "The package disappears in every tool's form, from mounted views too, and "
                       "the gateway refuses it. A SHA256 takes out each file that has it, with its "
                       "package; it is not looked for inside archives. Neither can be promoted or "
                       "imported again. Copies that agents made are their own, and stay.",
            .group = CLI_GROUP_PROVENANCE, .options = options, .max_args = -1, .run = run)
