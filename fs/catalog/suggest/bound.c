/* What limits the message that an agent can send by having packages warmed into the next base. */
#include "carrelfs/catalog/suggest.h"

#include "carrelfs/common/facts.h"

#include <ctype.h>
#include <math.h>
#include <string.h>

/* Moves past a number that has no leading zero. */
static bool skip_number(const char **at)
{
    size_t digits = strspn(*at, "0123456789");
    bool sound = digits == 1 || (digits > 1 && **at != '0');
    *at += digits;
    return sound;
}

/* npm reads anything else as a range or a tag, and ignores what follows a '+': each would
 * let many spellings fetch one package. */
static bool is_exact_semver(const char *version)
{
    const char *at = version;
    if (!skip_number(&at) || *at++ != '.' || !skip_number(&at) || *at++ != '.' || !skip_number(&at))
        return false;
    return !*at || (*at == '-' && at[1] && !strpbrk(at, "+_~:!"));
}

bool cfs_suggest_is_release(const char *purl)
{
    struct cfs_purl parts;
    if (cfs_purl_parse(purl, &parts) < 0)
        return false;
    cfs_autofree char *canonical = cfs_purl_format(parts.type, parts.name, parts.version);
    if (!canonical || strcmp(canonical, purl) != 0)
        return false;
    if (cfs_ecosystem(parts.type)->version_specs)
        return is_exact_semver(parts.version);
    return isdigit((unsigned char)parts.version[parts.version[0] == 'v']);
}

double cfs_suggest_bound(uint64_t candidates, uint64_t chosen)
{
    if (chosen >= candidates)
        return (double)candidates;
    double term = 0; /* log2 of C(candidates, i) */
    double sum = 0;  /* log2 of the sum so far */
    for (uint64_t i = 1; i <= chosen; i++) {
        term += log2((double)(candidates - i + 1) / (double)i);
        sum = fmax(sum, term) + log2(1 + exp2(-fabs(sum - term)));
    }
    return fmin(sum, (double)candidates);
}
