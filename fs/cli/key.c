#include "cli.h"

#include "carrelfs/audit.h"

#include <fcntl.h>
#include <stdio.h>

static int run_export(struct cli *cli)
{
    cfs_autokeyring struct cfs_keyring ring = {0};
    if (cli_open_store(cli) < 0 || cfs_store_own_keys(cli->store, &ring) < 0)
        return cli_failed();
    json_auto_t *keys = json_array();
    size_t count = cli_flag(cli, "current") ? 1 : ring.count;
    for (size_t i = 0; i < count; i++) {
        cfs_autofree char *pem = cfs_pubkey_pem(&ring.keys[i]);
        json_array_append_new(keys, json_pack("{s:s, s:b, s:s}", "key_id",
                                              cfs_pubkey_id(&ring.keys[i]).text, "current", i == 0,
                                              "pem", pem));
        if (!cli->json)
            fputs(pem, stdout);
    }
    if (cli->json)
        cli_print_json(cfs_steal(keys));
    return CLI_DONE;
}

static int run_trust(struct cli *cli)
{
    cfs_autokeyring struct cfs_keyring ring = {0};
    if (cfs_keyring_load(&ring, AT_FDCWD, cli->args[0]) < 0 || cli_open_store(cli) < 0)
        return cli_failed();
    json_auto_t *ids = json_array();
    for (size_t i = 0; i < ring.count; i++) {
        struct cfs_text id = cfs_pubkey_id(&ring.keys[i]);
        if (cfs_store_trust(cli->store, &ring.keys[i]) < 0 ||
            cfs_audit_operator(cli->store, "key trust", json_pack("{s:s}", "key_id", id.text)) < 0)
            return cli_failed();
        json_array_append_new(ids, json_string(id.text));
        if (!cli->json)
            printf("Key %s is trusted.\n", id.text);
    }
    if (cli->json)
        cli_print_json(json_pack("{s:O}", "key_ids", ids));
    return CLI_DONE;
}

static int run_rotate(struct cli *cli)
{
    cfs_autokeyring struct cfs_keyring ring = {0};
    if (cli_open_store(cli) < 0 || cfs_store_rotate(cli->store) < 0 ||
        cfs_store_own_keys(cli->store, &ring) < 0)
        return cli_failed();
    struct cfs_text id = cfs_pubkey_id(&ring.keys[0]);
    json_auto_t *result = json_pack("{s:s}", "key_id", id.text);
    if (cfs_audit_operator(cli->store, "key rotate", json_copy(result)) < 0)
        return cli_failed();
    if (cli->json)
        cli_print_json(cfs_steal(result));
    else
        printf("The store's key is now %s. Give 'carrelfs key export' again to all who verify.\n",
               id.text);
    return CLI_DONE;
}

static const struct cli_option EXPORT_OPTIONS[] = {
    {"current", 0, NULL, "leave out the keys that rotation retired"},
    {0},
};

CLI_COMMAND(key_export, .name = "key export", .usage = "[--current]",
            .summary = "Print the store's public key as PEM",
            .details = "After 'key rotate' the retired keys follow the present one, so that one "
                       "file verifies all that the store ever signed.",
            .group = CLI_GROUP_PROVENANCE, .options = EXPORT_OPTIONS, .run = run_export)

CLI_COMMAND(key_trust, .name = "key trust", .usage = "PUB.pem",
            .summary = "Accept bases and provenance that another store signed",
            .details = "PUB.pem is what 'carrelfs key export' printed there.",
            .group = CLI_GROUP_PROVENANCE, .min_args = 1, .max_args = 1, .run = run_trust)

CLI_COMMAND(key_rotate, .name = "key rotate", .usage = "", .summary = "Replace the store's key",
            .details = "The old public key is kept, so what it signed still verifies.",
            .group = CLI_GROUP_PROVENANCE, .run = run_rotate)
