#include "cli.h"

#include "carrelfs/common/audit.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static int run_export(struct cli *cli)
{
    cfs_autokeyring struct cfs_keyring ring = {0};
    CFS_TRY(cli_open_store(cli));
    CFS_TRY(cfs_store_own_keys(cli->store, &ring));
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
    return cli->json ? cli_print_json(cfs_steal(keys)) : CLI_DONE;
}

static int run_trust(struct cli *cli)
{
    cfs_autokeyring struct cfs_keyring ring = {0};
    CFS_TRY(cfs_keyring_load(&ring, AT_FDCWD, cli->args[0]));
    CFS_TRY(cli_open_store(cli));
    json_auto_t *ids = json_array();
    for (size_t i = 0; i < ring.count; i++) {
        struct cfs_text id = cfs_pubkey_id(&ring.keys[i]);
        CFS_TRY(cfs_store_trust(cli->store, &ring.keys[i]));
        CFS_TRY(cfs_audit_operator(cli->store, "key trust", json_pack("{s:s}", "key_id", id.text)));
        json_array_append_new(ids, json_string(id.text));
        if (!cli->json)
            printf("Key %s is trusted.\n", id.text);
    }
    return cli->json ? cli_print_json(json_pack("{s:O}", "key_ids", ids)) : CLI_DONE;
}

/* Counts the bases that each key of `ring` signed. The caller frees the array. */
static int count_bases(const struct cfs_store *store, const struct cfs_keyring *ring, size_t **out)
{
    cfs_autofree struct cfs_digest *ids = NULL;
    size_t count = 0;
    CFS_TRY(cfs_base_list(store, &ids, &count));
    *out = cfs_alloc(ring->count * sizeof **out);
    for (size_t i = 0; i < count; i++) {
        cfs_auto(cfs_base) base = NULL;
        if (cfs_base_open(store, &ids[i], &base) < 0)
            continue;
        for (size_t j = 0; j < ring->count; j++)
            (*out)[j] += memcmp(&ring->keys[j], &base->signed_by, sizeof base->signed_by) == 0;
    }
    return 0;
}

static int run_list(struct cli *cli)
{
    cfs_autokeyring struct cfs_keyring own = {0}, ring = {0};
    cfs_autofree size_t *bases = NULL;
    CFS_TRY(cli_open_store(cli));
    CFS_TRY(cfs_store_own_keys(cli->store, &own));
    CFS_TRY(cfs_store_keyring(cli->store, &ring));
    CFS_TRY(count_bases(cli->store, &ring, &bases));
    static const char *const HEADINGS[] = {"KEY", "BASES", "STATE"};
    cfs_autostrings struct cfs_strings cells = {0};
    json_auto_t *keys = json_array();
    for (size_t i = 0; i < ring.count; i++) {
        struct cfs_text id = cfs_pubkey_id(&ring.keys[i]);
        const char *state = i == 0 ? "current" : i < own.count ? "retired" : "trusted";
        json_array_append_new(keys, json_pack("{s:s, s:I, s:s}", "key_id", id.text, "bases",
                                              (json_int_t)bases[i], "state", state));
        cfs_strings_add(&cells, id.text);
        cfs_strings_addf(&cells, "%zu", bases[i]);
        cfs_strings_add(&cells, state);
    }
    if (cli->json)
        return cli_print_json(cfs_steal(keys));
    cli_print_table("lrl", HEADINGS, &cells);
    return CLI_DONE;
}

/* The keys of the store's ring that `text` names, as an id or as a PEM file. */
static int find_keys(const struct cfs_store *store, const char *text, struct cfs_keyring *out)
{
    cfs_autokeyring struct cfs_keyring ring = {0}, file = {0};
    CFS_TRY(cfs_store_keyring(store, &ring));
    for (size_t i = 0; i < ring.count; i++)
        if (strcasecmp(cfs_pubkey_id(&ring.keys[i]).text, text) == 0)
            cfs_keyring_add(out, &ring.keys[i]);
    if (out->count)
        return 0;
    if (access(text, F_OK) < 0)
        return cfs_fail(
            -ENOENT, "'%s' is neither a trusted key's id nor a file; see carrelfs key list", text);
    CFS_TRY(cfs_keyring_load(&file, AT_FDCWD, text));
    for (size_t i = 0; i < file.count; i++)
        if (cfs_keyring_has(&ring, &file.keys[i]))
            cfs_keyring_add(out, &file.keys[i]);
    return out->count ? 0
                      : cfs_fail(-ENOENT, "no key in %s is trusted; see carrelfs key list", text);
}

static int stop_at_key(void *ring, const char *path, const struct cfs_entry *entry)
{
    (void)path;
    return S_ISREG(entry->mode) && cfs_keyring_has(ring, &entry->signer->issuer) ? -EKEYREJECTED
                                                                                 : 0;
}

/* Adds the id of each base that is still accepted, and has a file that a key of `ring` certified.
 */
static int find_derived(const struct cfs_store *store, struct cfs_keyring *ring, json_t *derived)
{
    cfs_autofree struct cfs_digest *ids = NULL;
    size_t count = 0;
    CFS_TRY(cfs_base_list(store, &ids, &count));
    for (size_t i = 0; i < count; i++) {
        cfs_auto(cfs_base) base = NULL;
        if (cfs_base_open(store, &ids[i], &base) == 0 &&
            cfs_base_walk(store, base, stop_at_key, ring) == -EKEYREJECTED)
            json_array_append_new(derived, json_string(cfs_hex(&ids[i]).text));
    }
    return 0;
}

static int run_untrust(struct cli *cli)
{
    cfs_autokeyring struct cfs_keyring ring = {0};
    cfs_autofree size_t *bases = NULL;
    CFS_TRY(cli_open_store(cli));
    CFS_TRY(find_keys(cli->store, cli->args[0], &ring));
    CFS_TRY(count_bases(cli->store, &ring, &bases));
    json_auto_t *ids = json_array();
    size_t refused = 0;
    for (size_t i = 0; i < ring.count; i++) {
        struct cfs_text id = cfs_pubkey_id(&ring.keys[i]);
        CFS_TRY(cfs_store_untrust(cli->store, &ring.keys[i]));
        CFS_TRY(
            cfs_audit_operator(cli->store, "key untrust", json_pack("{s:s}", "key_id", id.text)));
        refused += bases[i];
        json_array_append_new(ids, json_string(id.text));
        if (!cli->json)
            printf("Key %s is no longer trusted.\n", id.text);
    }
    json_auto_t *derived = json_array();
    CFS_TRY(find_derived(cli->store, &ring, derived));
    if (cli->json)
        cli_print_json(json_pack("{s:O, s:I, s:O}", "key_ids", ids, "refused_bases",
                                 (json_int_t)refused, "derived_bases", derived));
    for (size_t i = 0; i < json_array_size(derived); i++)
        cli_note("base %.12s is still served, and has that publisher's files: stop using it too",
                 json_string_value(json_array_get(derived, i)));
    if (refused)
        cli_note("%zu %s now refused (see `base list`): make another current, unmount and reset "
                 "their views, and `base rm` them",
                 refused, refused == 1 ? "base is" : "bases are");
    return CLI_DONE;
}

static int run_rotate(struct cli *cli)
{
    cfs_autokeyring struct cfs_keyring ring = {0};
    CFS_TRY(cli_open_store(cli));
    CFS_TRY(cfs_store_rotate(cli->store));
    CFS_TRY(cfs_store_own_keys(cli->store, &ring));
    struct cfs_text id = cfs_pubkey_id(&ring.keys[0]);
    json_auto_t *result = json_pack("{s:s}", "key_id", id.text);
    CFS_TRY(cfs_audit_operator(cli->store, "key rotate", json_copy(result)));
    if (cli->json)
        return cli_print_json(cfs_steal(result));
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

CLI_COMMAND(key_untrust, .name = "key untrust", .usage = "ID|PUB.pem",
            .summary = "Stop trusting a key that 'key trust' added",
            .details =
                "ID is as 'carrelfs key list' shows it. Bases that the key signed are "
                "refused from now on, and files that it certified fail 'verify'. A view "
                "that is mounted on such a base is still served: unmount it. So is a base that "
                "was built on one, which is named. What the key revoked stays revoked, "
                "until 'revoke --undo --publisher ID'.",
            .group = CLI_GROUP_PROVENANCE, .min_args = 1, .max_args = 1, .run = run_untrust)

CLI_COMMAND(key_list, .name = "key list", .summary = "List the keys that the store accepts",
            .details = "STATE is current or retired for the store's own keys, and trusted for "
                       "those from 'key trust'. BASES counts the bases here that the key signed.",
            .group = CLI_GROUP_PROVENANCE, .run = run_list)

CLI_COMMAND(key_rotate, .name = "key rotate", .summary = "Replace the store's key",
            .details = "The old public key is kept, so what it signed still verifies.",
            .group = CLI_GROUP_PROVENANCE, .run = run_rotate)
