/* The config, the store and the mount options that a command works with. */
#include "framework.h"

#include <grp.h>
#include <pwd.h>
#include <string.h>

int cli_load_config(struct cli *cli)
{
    if (cli->config.store)
        return 0;
    return cfs_config_load(cli_value(cli, "config"), cli_value(cli, "store"), &cli->config);
}

int cli_open_store(struct cli *cli)
{
    if (cli->store)
        return 0;
    CFS_TRY(cli_load_config(cli));
    return cfs_store_open(cli->config.store, cli->config.leaky_cached_reads, &cli->store);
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

static int parse_limit(const char *text, int (*parse)(const char *, uint64_t *), uint64_t *out)
{
    if (!text)
        return 0;
    CFS_TRY(parse(text, out));
    return *out ? 0 : cfs_fail(-EINVAL, "it must be more than 0");
}

int cli_mount_options(struct cli *cli, struct cfs_mount_options *out, struct cfs_digest *base)
{
    if (cfs_principal_check(cli->args[0]) < 0)
        return cli_usage(cli, "%s", cfs_error());
    if (cli_load_config(cli) < 0)
        return cli_failed();
    *out = (struct cfs_mount_options){.name = cli->args[0], .view = cfs_view_options(&cli->config)};

    const char *owner = cli_value(cli, "owner");
    if (owner && parse_owner(owner, &out->view.uid, &out->view.gid) < 0)
        return cli_usage(cli, "--owner: %s", cfs_error());
    if (parse_limit(cli_value(cli, "quota"), cfs_parse_size, &out->view.limits.quota) < 0)
        return cli_usage(cli, "--quota: %s", cfs_error());
    if (parse_limit(cli_value(cli, "max-files"), cfs_parse_count, &out->view.limits.max_files) < 0)
        return cli_usage(cli, "--max-files: %s", cfs_error());

    if (cli_open_store(cli) < 0)
        return cli_failed();
    const char *base_name = cli_value(cli, "base");
    if (base_name && cfs_base_resolve(cli->store, base_name, base) < 0)
        return cli_failed();
    out->base = base_name ? base : NULL;
    return CLI_DONE;
}
