/* The config, the store and the mount options that a command works with. */
#include "framework.h"

#include "carrelfs/catalog/package-index.h"
#include "carrelfs/common/base-names.h"
#include "carrelfs/common/direct-reads.h"

#include <grp.h>
#include <pwd.h>
#include <string.h>
#include <unistd.h>

#define UNMOUNT_WITHIN (10 * CFS_SECOND)
#define RETRY_US 20000

int cli_load_config(struct cli *cli)
{
    if (cli->config.store)
        return 0;
    return cfs_config_load(cli_value(cli, "config"), cli_value(cli, "store"), &cli->config);
}

/* What --base gives, unless that is one base and not a name. The store is open. */
static const char *given_base_name(const struct cli *cli)
{
    const char *given = cli_value(cli, "base");
    bool may_be_id = cli->spec->mount_options || cli->spec->base_may_be_id;
    return given && (!may_be_id || cfs_base_name_is_meant(cli->store, given)) ? given : NULL;
}

int cli_open_store(struct cli *cli)
{
    if (cli->store)
        return 0;
    CFS_TRY(cli_load_config(cli));
    CFS_TRY(cfs_store_open(cli->config.store, cli->config.leaky_cached_reads, &cli->store));
    const char *name = given_base_name(cli);
    return name ? cfs_base_name_select(cli->store, name) : 0;
}

int cli_open_with_profiles(struct cli *cli)
{
    CFS_TRY(cli_open_store(cli));
    return cli->profiles ? 0 : cfs_profiles_load(&cli->config, &cli->profiles);
}

int cli_open_store_for_view(struct cli *cli, const char *principal)
{
    CFS_TRY(cli_open_store(cli));
    if (given_base_name(cli))
        return 0;
    struct cfs_base_name own;
    int rc = cfs_view_base_name(cli->store, principal, &own);
    return rc < 0 ? rc : cfs_base_name_select(cli->store, own.text);
}

/* The largest id is the kernel's "no id". */
static bool parse_id(const char *text, uint32_t *out)
{
    uint64_t id = 0;
    if (cfs_parse_count(text, &id) < 0 || id >= UINT32_MAX)
        return false;
    *out = (uint32_t)id;
    return true;
}

/* Without a group: the user's own, or for a uid with no account, the same number. */
static int parse_owner(const char *text, uid_t *uid, gid_t *gid)
{
    cfs_autofree char *user_name = cfs_memdup(text, strcspn(text, ":"));
    const char *colon = strchr(text, ':');
    const char *group_name = colon && colon[1] ? colon + 1 : NULL;

    if (parse_id(user_name, uid)) {
        const struct passwd *user = group_name ? NULL : getpwuid(*uid);
        *gid = user ? user->pw_gid : *uid;
    } else {
        const struct passwd *user = getpwnam(user_name);
        if (!user)
            return cfs_fail(-EINVAL, "there is no user '%s'", user_name);
        *uid = user->pw_uid;
        *gid = user->pw_gid;
    }
    if (group_name && !parse_id(group_name, gid)) {
        const struct group *group = getgrnam(group_name);
        if (!group)
            return cfs_fail(-EINVAL, "there is no group '%s'", group_name);
        *gid = group->gr_gid;
    }
    return 0;
}

int cli_apply_settings(struct cli *cli)
{
    CFS_TRY(cfs_config_use_base(&cli->config, cli->store->base_name));
    for (const struct cfs_setting *row = CFS_SETTINGS; row->key; row++) {
        if (!cli_takes_setting(cli->spec, row) || !cli_flag(cli, row->flag))
            continue;
        const struct cfs_strings *values = cli_values(cli, row->flag);
        int rc = row->value ? 0 : cfs_setting_add(&cli->config, row, "true");
        for (size_t i = 0; rc == 0 && i < values->count; i++)
            rc = cfs_setting_add(&cli->config, row, values->items[i]);
        if (rc < 0)
            return cli_usage("--%s: %s", row->flag, cfs_error());
    }
    return CLI_DONE;
}

/* The view of a `run --rm` that was killed is no one's, and its keeper may still be unmounting. */
static int drop_abandoned_view(struct cli *cli, const char *name)
{
    CFS_TRY(cli_open_store(cli));
    struct cfs_view_info info;
    for (int64_t deadline = cfs_monotonic() + UNMOUNT_WITHIN;; (void)usleep(RETRY_US)) {
        if (cfs_views_info(cli->store, name, &info) < 0 || !info.temporary)
            return 0;
        if (!info.mounted || cfs_monotonic() > deadline)
            break;
    }
    cfs_packages_view_ending(cli->store, &cli->config, name, false);
    int rc = cfs_views_remove(cli->store, name);
    return rc == -ENOENT ? 0 : rc; /* gc came first */
}

int cli_mount_options(struct cli *cli, struct cfs_mount_options *out, struct cfs_digest *base)
{
    CFS_TRY(cli_argument(cfs_principal_check(cli->args[0])));
    CFS_TRY(drop_abandoned_view(cli, cli->args[0]));
    CFS_TRY(cli_open_store_for_view(cli, cli->args[0]));
    CFS_TRY(cli_apply_settings(cli));
    *out = (struct cfs_mount_options){.name = cli->args[0], .view = cfs_view_options(&cli->config)};

    const char *owner = cli_value(cli, "owner");
    if (owner && parse_owner(owner, &out->view.uid, &out->view.gid) < 0)
        return cli_usage("--owner: %s", cfs_error());

    if (cfs_direct_reads_check(cli->store, true) == CFS_READS_LEAK)
        cli_note("warning: the store %s is not private: %s. " CFS_READS_LEAK_ADVICE,
                 cli->store->path, cfs_error());
    const char *given = cli_value(cli, "base");
    const char *name = given_base_name(cli);
    if (name && !cfs_base_name_exists(cli->store, name))
        cli_note("the base name '%s' has no base yet, so a new view of it starts empty", name);
    /* "current" asks for that very base, as an id does. Another name takes any of its bases. */
    if (given && (!name || strcmp(name, CFS_DEFAULT_BASE_NAME) == 0)) {
        CFS_TRY(cfs_base_resolve(cli->store, given, base));
        out->base = base;
    }
    return CLI_DONE;
}
