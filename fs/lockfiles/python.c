/* Which wheels and which environment markers suit a platform. Python is taken to be CPython 3. */
#include "lockfiles/reader.h"

#include <stdio.h>

/* ---- Wheels: NAME-VERSION[-BUILD]-PYTHON-ABI-SYSTEM.whl, where each tag may be several ---- */

#define RANK_STEP 1000

/* The minor version that follows `prefix`; 0 if none does; -1 without the prefix. */
static long minor_after(const char *tag, const char *prefix)
{
    if (!cfs_has_prefix(tag, prefix))
        return -1;
    long minor = strtol(tag + strlen(prefix), NULL, 10);
    return minor >= 0 && minor < RANK_STEP / 4 ? minor : -1;
}

static long rank_python(const struct platform *platform, const char *tag, const char *abi)
{
    long have = platform->python_minor ? platform->python_minor : RANK_STEP;
    long cpython = minor_after(tag, "cp3");
    long any = minor_after(tag, "py3");
    if (cpython == have && strcmp(abi, tag) == 0)
        return RANK_STEP - 1;
    if (cpython >= 0 && cpython <= have && strcmp(abi, "abi3") == 0)
        return RANK_STEP / 2 + cpython;
    if (strcmp(abi, "none") == 0 && (cpython == have || (any >= 0 && any <= have)))
        return 1 + (cpython == have);
    return 0;
}

static long rank_system(const struct platform *platform, const char *tag, const char *abi)
{
    (void)abi;
    if (strcmp(tag, "any") == 0)
        return 1;
    if (!cfs_has_suffix(tag, platform->cpu))
        return 0;
    if (cfs_has_prefix(tag, "linux_"))
        return 2;
    long minor = platform->musl                          ? minor_after(tag, "musllinux_1_")
                 : cfs_has_prefix(tag, "manylinux1_")    ? 5
                 : cfs_has_prefix(tag, "manylinux2010_") ? 12
                 : cfs_has_prefix(tag, "manylinux2014_") ? 17
                                                         : minor_after(tag, "manylinux_2_");
    return minor >= 0 && (platform->musl || minor <= platform->glibc_minor) ? 3 + minor : 0;
}

static long best_rank(const struct platform *platform, char *tags, const char *abi,
                      long (*rank)(const struct platform *, const char *, const char *))
{
    long best = 0;
    for (const char *tag = NULL; (tag = strsep(&tags, "."));)
        best = CFS_MAX(best, rank(platform, tag, abi));
    return best;
}

long python_wheel_rank(const struct platform *platform, const char *file)
{
    if (!cfs_has_suffix(file, ".whl"))
        return 0;
    cfs_autofree char *name = cfs_memdup(file, strlen(file) - strlen(".whl"));
    enum { SYSTEM, ABI, PYTHON, TAGS };
    char *tags[TAGS];
    for (size_t i = 0; i < TAGS; i++) {
        if (!(tags[i] = strrchr(name, '-')))
            return 0;
        *tags[i]++ = '\0';
    }
    long python = best_rank(platform, tags[PYTHON], tags[ABI], rank_python);
    long system = best_rank(platform, tags[SYSTEM], tags[ABI], rank_system);
    return python && system ? python * RANK_STEP + system : 0;
}

/* ---- Markers, as uv writes them: NAME OPERATOR 'VALUE', joined by "and", "or" and brackets ----
 * Nothing negates a whole comparison, so one that is not understood can safely count as true. */

static bool compare(const struct platform *platform, const char *name, const char *relation,
                    const char *value)
{
    const char *const KNOWN[][2] = {
        {"sys_platform", "linux"},          {"os_name", "posix"},
        {"platform_system", "Linux"},       {"platform_machine", platform->cpu},
        {"implementation_name", "cpython"}, {"platform_python_implementation", "CPython"}};
    bool equal = strcmp(relation, "==") == 0;
    bool unequal = strcmp(relation, "!=") == 0;
    for (size_t i = 0; i < CFS_COUNT(KNOWN) && (equal || unequal); i++)
        if (strcmp(name, KNOWN[i][0]) == 0)
            return (strcmp(value, KNOWN[i][1]) == 0) == equal;

    long minor = minor_after(value, "3.");
    long have = platform->python_minor;
    if (!have || minor < 0 ||
        (strcmp(name, "python_full_version") != 0 && strcmp(name, "python_version") != 0))
        return true;
    if (have != minor)
        return unequal || *relation == (have < minor ? '<' : '>');
    /* The patch level is not known, so only a comparison with the whole of 3.N is sure. */
    const char *patch = strchr(value + strlen("3."), '.');
    return (patch && strcmp(patch, ".*") != 0) || !(unequal || strcmp(relation, "<") == 0);
}

static bool take(const char **at, const char *word)
{
    *at += strspn(*at, " ");
    bool found = cfs_has_prefix(*at, word);
    *at += found ? strlen(word) : 0;
    return found;
}

/* Leaves `*at` where it stopped understanding. */
static bool evaluate(const struct platform *platform, const char **at, unsigned depth)
{
    bool any = false;
    do {
        bool all = true;
        do {
            char name[64], relation[8], value[128];
            int size = 0;
            if (depth < CFS_FORMAT_DEPTH_MAX && take(at, "(")) {
                all = evaluate(platform, at, depth + 1) && all;
                (void)take(at, ")");
            } else if (sscanf(*at, " %63[a-z_] %7[<=>!] '%127[^']'%n", name, relation, value,
                              &size) == 3 &&
                       size) {
                *at += size;
                all = compare(platform, name, relation, value) && all;
            }
        } while (take(at, "and "));
        any = any || all;
    } while (take(at, "or "));
    return any;
}

bool python_marker_may_hold(const struct platform *platform, const char *marker)
{
    return evaluate(platform, &marker, 0) || *marker;
}
