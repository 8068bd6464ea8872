/* carrelfs trace */
#include "cli/reports.h"
#include "cli/subject.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/xattr.h>
#include <unistd.h>

#define FILES_SHOWN 5
#define SHORT_DIGEST_MIN 8

static size_t limit_of(const struct cli *cli)
{
    return cli_flag(cli, "all") ? SIZE_MAX : FILES_SHOWN;
}

static void print_arrival(const char *purl, const json_t *arrival)
{
    const char *base = cli_text_of(arrival, "base");
    if (!json_is_true(json_object_get(arrival, "certain")))
        printf("%s was in base %.12s, and the bases before that are gone\n", purl, base);
    else if (json_is_null(json_object_get(arrival, "command")))
        printf("%s came with base %.12s, of which the operator's log has no record\n", purl, base);
    else
        printf("%s came with base %.12s of %s, by `%s` at %s\n", purl, base,
               cli_text_of(arrival, "base_name"), cli_text_of(arrival, "command"),
               cli_text_of(arrival, "time"));
    if (!json_is_true(json_object_get(arrival, "certain")))
        return;
    if (json_is_string(json_object_get(arrival, "from")))
        printf("  from %s\n", cli_text_of(arrival, "from"));
    size_t i = 0;
    const json_t *lockfile = NULL;
    json_array_foreach (json_object_get(arrival, "lockfiles"), i, lockfile)
        printf("  from %s, sha256 %s\n", cli_text_of(lockfile, "path"),
               cli_text_of(lockfile, "sha256"));
}

static void print_packages(const struct cli *cli, const json_t *packages, const json_t *readers)
{
    size_t i = 0, j = 0, lines = 0;
    const json_t *package = NULL, *arrival = NULL;
    json_array_foreach (packages, i, package) {
        const json_t *arrivals = json_object_get(package, "brought_by");
        bool revoked = json_is_true(json_object_get(package, "revoked"));
        json_array_foreach (arrivals, j, arrival)
            print_arrival(cli_text_of(package, "purl"), arrival);
        if (revoked)
            printf("%s is revoked\n", cli_text_of(package, "purl"));
        lines += json_array_size(arrivals) + revoked;
    }
    if (lines)
        putchar('\n');
    if (!cli_print_holders(packages, "Held by:", limit_of(cli)))
        printf("No base holds it.\n\n");
    cli_print_package_readers(readers);
}

static int trace_packages(struct cli *cli, const struct cfs_strings *purls)
{
    if (cli_flag(cli, "dot"))
        return cli_usage("--dot draws how files went between principals, so it takes no package");
    json_auto_t *report = NULL;
    CFS_TRY(cfs_trace_packages(cli->store, cli->profiles, purls, &report));
    if (cli->json)
        return cli_print_json(cfs_steal(report));
    print_packages(cli, json_object_get(report, "packages"), json_object_get(report, "readers"));
    cli_note_warnings(report);
    return CLI_DONE;
}

/* Others may have got the same file in another form of its package, such as its archive. */
static int add_owners(const struct cli *cli, const struct cfs_subject *subject, json_t *graph)
{
    cfs_autostrings struct cfs_strings purls = {0};
    json_auto_t *report = json_pack("{s[] s[]}", "packages", "readers");
    if (!subject->principal)
        CFS_TRY(cfs_trace_find_owners(cli->store, cli->profiles, &subject->digest, &purls));
    if (purls.count) {
        json_decref(cfs_steal(report));
        CFS_TRY(cfs_trace_packages(cli->store, cli->profiles, &purls, &report));
    }
    json_object_set(graph, "packages", json_object_get(report, "packages"));
    json_object_set(graph, "package_readers", json_object_get(report, "readers"));
    return 0;
}

static int trace_files(struct cli *cli, const struct cfs_subject *subject)
{
    json_auto_t *graph = NULL;
    CFS_TRY(cfs_trace(cli->store, subject, &graph));
    if (add_owners(cli, subject, graph) < 0)
        cli_note("warning: its packages are left out: %s", cfs_error());
    if (cli->json)
        return cli_print_json(cfs_steal(graph));
    cfs_autobuf struct cfs_buf text = {0};
    (cli_flag(cli, "dot") ? cfs_trace_dot : cfs_trace_text)(graph, limit_of(cli), &text);
    (void)fwrite(text.data, 1, text.size, stdout);
    const json_t *packages = json_object_get(graph, "packages");
    if (json_array_size(packages) && !cli_flag(cli, "dot")) {
        printf("\nIt is a file of %s.\n\n",
               json_array_size(packages) > 1 ? "several packages" : "a package");
        print_packages(cli, packages, json_object_get(graph, "package_readers"));
    } else if (!subject->principal && !cli_flag(cli, "dot") &&
               !json_array_size(json_object_get(graph, "promotions"))) {
        printf("\nArchives were not searched. If it is a file of a package, trace that by name:\n"
               "  carrelfs trace pkg:TYPE/NAME@VERSION\n");
    }
    return CLI_DONE;
}

/* To read a file in a view would be logged as a read by its principal, so there the view is asked.
 */
static int hash_file(const char *path, struct cfs_digest *out)
{
    cfs_autoclose int fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    struct stat file;
    if (fd < 0 || fstat(fd, &file) < 0)
        return cfs_fail_errno("cannot read %s", path);
    if (!S_ISREG(file.st_mode))
        return cfs_fail(-EINVAL, "%s is not a file", path);
    struct statfs filesystem;
    struct cfs_hex hex = {""};
    if (fstatfs(fd, &filesystem) == 0 && filesystem.f_type == FUSE_SUPER_MAGIC &&
        fgetxattr(fd, CFS_XATTR_SHA256, hex.text, sizeof hex.text - 1) > 0)
        return cfs_digest_parse(hex.text, out);
    return cfs_sha256_file(fd, UINT64_MAX, out) < 0 ? cfs_fail_errno("cannot read %s", path) : 0;
}

static bool is_short_digest(const char *text)
{
    size_t digits = strspn(text, "0123456789abcdefABCDEF");
    return !text[digits] && digits >= SHORT_DIGEST_MIN && digits < (size_t)2 * CFS_DIGEST_SIZE;
}

/* The one argument, if it is none of those that `revoke` takes too. */
static const char *other_argument(const struct cli *cli)
{
    struct cfs_digest digest;
    return cli->arg_count == 1 && !cli_value(cli, "principal") && !cli_is_purl(cli->args[0]) &&
                   cfs_digest_parse(cli->args[0], &digest) < 0
               ? cli->args[0]
               : NULL;
}

static int run(struct cli *cli)
{
    struct cfs_subject subject = {0};
    cfs_autostrings struct cfs_strings purls = {0};
    const char *other = other_argument(cli);
    bool is_file = other && access(other, F_OK) == 0;
    bool is_integrity = other && !is_file && cfs_has_prefix(other, "sha512-");
    if (other && !is_file && !is_integrity && !is_short_digest(other))
        return cli_usage("'%s' is no file, and not a purl, a sha512-... integrity, or a SHA-256 "
                         "or %d of its first digits",
                         other, SHORT_DIGEST_MIN);
    if (!other)
        CFS_TRY(cli_subject(cli, &subject, &purls));
    if (cli->json && cli_flag(cli, "dot"))
        return cli_usage("give --json or --dot, not both");
    CFS_TRY(cli_open_with_profiles(cli));
    if (other)
        CFS_TRY(is_file        ? hash_file(other, &subject.digest)
                : is_integrity ? cfs_trace_find_integrity(cli->store, cli->profiles, other, &purls)
                               : cfs_trace_find_digest(cli->store, other, &subject.digest));
    return purls.count ? trace_packages(cli, &purls) : trace_files(cli, &subject);
}

static const struct cli_option options[] = {
    {"principal", 0, "P", "trace all that P wrote"},
    {"dot", 0, NULL, "print the graph for Graphviz"},
    {"all", 0, NULL, "list every file and base, not only the first of each list"},
    {0},
};

CLI_COMMAND(trace, .name = "trace", .usage = "PURL... | FILE | SHA256 | sha512-... | --principal P",
            .summary = "Show where a package, some content or a principal's files went",
            .details = "For a package, or a lockfile's integrity, it shows what brought it into "
                       "which bases, and who got it. For content it shows who produced it, the "
                       "promotion that carried it, who read it, and what they wrote afterwards, "
                       "over any number of hops. A SHA256 may be as short as the tree prints it.",
            .group = CLI_GROUP_PROVENANCE, .options = options, .max_args = -1, .run = run)
