/* mount.fuse.carrelfs: what mount(8) and fstab run. */
#include "cli/cli.h"

#include <fnmatch.h>
#include <string.h>
#include <unistd.h>

static const char *const PASSED_ON[] = {"store=*", "config=*",    "owner=*", "base=*",
                                        "quota=*", "max-files=*", NULL};
/* For mount(8) and systemd, or with no effect: a view is always nosuid, nodev and noatime. */
static const char *const IGNORED[] = {"",       "defaults",  "rw",          "auto",
                                      "noauto", "nofail",    "_netdev",     "exec",
                                      "async",  "nouser",    "*atime",      "suid",
                                      "nosuid", "dev",       "nodev",       "x-*",
                                      "X-*",    "comment=*", "allow_other", "default_permissions",
                                      NULL};

static bool matches(const char *option, const char *const *patterns)
{
    while (*patterns && fnmatch(*patterns, option, 0) != 0)
        patterns++;
    return *patterns;
}

/* Debian 13's mount(8) takes owner= for its own option `owner`, and drops it. So there are uid= and
 * gid= too. */
static int add_options(char *options, bool sloppy, struct cfs_strings *words)
{
    const char *uid = NULL, *gid = NULL;
    while (options) {
        const char *option = strsep(&options, ",");
        if (matches(option, PASSED_ON))
            cfs_strings_addf(words, "--%s", option);
        else if (fnmatch("uid=*", option, 0) == 0)
            uid = option + strlen("uid=");
        else if (fnmatch("gid=*", option, 0) == 0)
            gid = option + strlen("gid=");
        /* Sloppiness must not turn a read-only mount into a writable one. */
        else if (!matches(option, IGNORED) && (!sloppy || strcmp(option, "ro") == 0))
            return cfs_fail(-EINVAL,
                            "cannot mount with the option '%s': a view takes store=, config=, "
                            "uid=, gid=, base=, quota= and max-files=",
                            option);
    }
    if (gid && !uid)
        return cfs_fail(-EINVAL, "cannot mount with gid= alone: give uid= too");
    if (uid)
        cfs_strings_addf(words, "--owner=%s%s%s", uid, gid ? ":" : "", gid ? gid : "");
    return 0;
}

bool cli_is_mount_helper(int argc, char **argv)
{
    const char *name = basename(argv[0]);
    /* Where /sbin has no helper, mount.fuse runs `carrelfs PRINCIPAL DIR -o OPTIONS`. */
    return strcmp(name, "mount.fuse.carrelfs") == 0 || strcmp(name, "mount.carrelfs") == 0 ||
           (argc == 5 && argv[2][0] == '/' && strcmp(argv[3], "-o") == 0);
}

/* The exit status is mount(8)'s. */
int cli_mount_helper(int argc, char **argv)
{
    enum { WRONG_USAGE = 1, MOUNT_FAILED = 32 };
    cfs_autobuf struct cfs_buf options = {0};
    bool fake = false, sloppy = false, unknown = false;
    opterr = 0;
    for (int letter; (letter = getopt(argc, argv, "sfnvo:t:")) != -1;) {
        fake |= letter == 'f';
        sloppy |= letter == 's';
        unknown |= letter == '?';
        if (letter == 'o')
            cfs_buf_printf(&options, ",%s", optarg);
    }
    if (unknown || argc - optind != 2) {
        cli_note("usage: mount.fuse.carrelfs PRINCIPAL DIR [-sfnv] [-o OPTIONS]");
        return WRONG_USAGE;
    }

    cfs_autostrings struct cfs_strings words = {0};
    cfs_strings_add(&words, "carrelfs");
    cfs_strings_add(&words, "mount");
    if (add_options((char *)options.data, sloppy, &words) < 0) {
        cli_failed();
        return WRONG_USAGE;
    }
    cfs_strings_add(&words, "--");
    cfs_strings_add(&words, argv[optind]);
    cfs_strings_add(&words, argv[optind + 1]);
    int status = fake ? CLI_DONE : cli_main((int)words.count, words.items);
    if (status == CLI_USAGE)
        return WRONG_USAGE;
    return status == CLI_DONE ? 0 : MOUNT_FAILED;
}
