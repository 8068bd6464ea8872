/* One reader for the ranges of every ecosystem, whose spellings seldom clash. */
#include "common/versions/order.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define OPERATORS "<>=!^~"
#define PARTS_MAX 8

/* One alternative: the keys from `low` up to, but not including, `high`. */
struct interval {
    const char *type;
    const char *candidate; /* a key, or NULL */
    struct cfs_version_key low, high;
    bool excluded; /* "!=" names the candidate */
};

/* What a version in a range stands for: itself, or with a wildcard all that start so. */
struct operand {
    struct cfs_version_key low, high;
    unsigned long long parts[PARTS_MAX]; /* its first numbers */
    size_t count;
    bool plain; /* it has only numbers */
};

static const struct cfs_version_key LEAST = {""}, GREATEST = {"\xff"};

static void narrow(struct interval *interval, const struct cfs_version_key *low,
                   const struct cfs_version_key *high)
{
    if (strcmp(low->text, interval->low.text) > 0)
        interval->low = *low;
    if (strcmp(high->text, interval->high.text) < 0)
        interval->high = *high;
}

static bool lies_in(const char *key, const struct cfs_version_key *low,
                    const struct cfs_version_key *high)
{
    return key && strcmp(key, low->text) >= 0 && strcmp(key, high->text) < 0;
}

/* The floor of the operand's first `count` numbers, with `step` added to the last. */
static struct cfs_version_key floor_of(const char *type, const struct operand *operand,
                                       size_t count, unsigned step)
{
    if (count == 0)
        return step ? GREATEST : LEAST;
    char text[PARTS_MAX * sizeof "18446744073709551615."];
    for (size_t i = 0, size = 0; i < count; i++)
        size += (size_t)snprintf(text + size, sizeof text - size, "%s%llu", i ? "." : "",
                                 operand->parts[i] + (i + 1 == count ? step : 0));
    return version_floor(type, text);
}

static bool is_wildcard(const char *at, size_t numbers)
{
    return *at && (strcmp(at, "+") == 0 || strcmp(at, ".+") == 0 ||
                   (!at[strspn(at, ".xX*")] && strpbrk(at, "xX*") &&
                    (!numbers || *at == '.' || *at == '*')));
}

static int read_operand(const char *type, const char *text, bool as_prefix, struct operand *out)
{
    const char *at = text + (*text == 'v' && isdigit((uint8_t)text[1]));
    while (isdigit((uint8_t)*at) && out->count < PARTS_MAX) {
        char *end = NULL;
        out->parts[out->count++] = strtoull(at, &end, 10);
        at = end + (*end == '.' && isdigit((uint8_t)end[1]));
    }
    out->plain = out->count && !*at;
    bool partial = cfs_ecosystem(type)->versions == CFS_VERSIONS_SEMVER && out->count < 3;
    if (is_wildcard(at, out->count) || (out->plain && (partial || as_prefix))) {
        out->low = floor_of(type, out, out->count, 0);
        out->high = floor_of(type, out, out->count, 1);
        return 0;
    }
    out->low = out->high = cfs_version_key(type, text);
    if (!out->low.valid)
        return cfs_fail(-EINVAL, "\"%.100s\" is no version that %s can have", text, type);
    /* A version stands for all its builds, unless it names one. */
    size_t size = strlen(out->high.text);
    out->high.text[size] = out->high.text[size - 1] == VERSION_END ? '\xff' : '\x01';
    out->high.text[size + 1] = '\0';
    return 0;
}

/* How many of the operand's numbers must stay the same under '^', '~', "~>" or "~=". */
static size_t fixed_parts(const char *sign, const struct operand *operand)
{
    size_t count = operand->count, zeros = 0;
    if (*sign == '~')
        return sign[1] ? count - (count > 1) : CFS_MIN(count, 2);
    while (zeros + 1 < count && operand->parts[zeros] == 0)
        zeros++;
    return CFS_MIN(zeros + 1, count);
}

static bool is_one_of(const char *sign, const char *spaced)
{
    char wanted[sizeof " === "];
    snprintf(wanted, sizeof wanted, " %s ", sign);
    return strlen(sign) < sizeof "===" && strstr(spaced, wanted);
}

static int compare(struct interval *interval, const char *sign, const char *text)
{
    enum cfs_version_order scheme = cfs_ecosystem(interval->type)->versions;
    struct operand operand = {0};
    CFS_TRY(read_operand(interval->type, text,
                         scheme == CFS_VERSIONS_CONDA && is_one_of(sign, " = "), &operand));
    if (!*sign || is_one_of(sign, " = == === ")) {
        narrow(interval, &operand.low, &operand.high);
    } else if (is_one_of(sign, " != ")) {
        interval->excluded |= lies_in(interval->candidate, &operand.low, &operand.high);
    } else if (is_one_of(sign, " > >> >= ")) {
        narrow(interval, sign[1] == '=' ? &operand.low : &operand.high, &GREATEST);
    } else if (is_one_of(sign, " < ") && scheme == CFS_VERSIONS_PYTHON && operand.plain) {
        struct cfs_version_key floor = floor_of(interval->type, &operand, operand.count, 0);
        narrow(interval, &LEAST, &floor);
    } else if (is_one_of(sign, " < << <= ")) {
        narrow(interval, &LEAST, sign[1] == '=' ? &operand.high : &operand.low);
    } else if (is_one_of(sign, " ^ ~ ~> ~= ")) {
        struct cfs_version_key next =
            floor_of(interval->type, &operand, fixed_parts(sign, &operand), 1);
        narrow(interval, &operand.low, &next);
    } else {
        return cfs_fail(-EINVAL, "\"%.10s\" is no way to compare versions", sign);
    }
    return 0;
}

/* Takes the next run of `bytes`, or with `others` of any other bytes, and the blanks before it. */
static char *take(const char **at, const char *bytes, bool others)
{
    *at += strspn(*at, " ");
    size_t size = others ? strcspn(*at, bytes) : strspn(*at, bytes);
    *at += size;
    return cfs_memdup(*at - size, size);
}

/* Maven's "[1,2)", "(,2]" and "[1]". */
static int read_brackets(struct interval *interval, const char **at)
{
    bool from = *(*at)++ == '[';
    cfs_autofree char *low = take(at, " ,)]", true), *comma = take(at, ",", false);
    cfs_autofree char *high = take(at, " ,)]", true), *end = take(at, ")]", false);
    if (strlen(end) != 1 || strlen(comma) > 1 || (!*comma && (*high || !from || *end != ']')))
        return cfs_fail(-EINVAL, "a range in brackets is written as [1.0,2.0)");
    free(take(at, ", ", false));
    if (!*comma)
        return compare(interval, "==", low);
    if (*low)
        CFS_TRY(compare(interval, from ? ">=" : ">", low));
    return *high ? compare(interval, *end == ']' ? "<=" : "<<", high) : 0;
}

static int read_alternative(struct interval *interval, const char **at)
{
    *at += strspn(*at, " ");
    if (**at == '[' || **at == '(')
        return read_brackets(interval, at);
    do {
        cfs_autofree char *sign = take(at, OPERATORS, false), *text = take(at, " ,|<>=", true);
        cfs_autofree char *upto = NULL;
        if (!*sign && cfs_has_prefix(*at, " - ")) {
            *at += strlen(" - ");
            upto = take(at, " ,|", true);
            CFS_TRY(compare(interval, "<=", upto));
        }
        CFS_TRY(compare(interval, upto ? ">=" : sign, text));
        *at += strspn(*at, " ,");
    } while (**at && **at != '|');
    return 0;
}

/* 1 if an alternative has the candidate. Without one, an empty alternative is an error. */
static int read_range(const char *type, const char *at, const char *candidate)
{
    for (;; at += strspn(at, "|")) {
        struct interval interval = {type, candidate, LEAST, GREATEST};
        CFS_TRY(read_alternative(&interval, &at));
        if (!interval.excluded && lies_in(candidate, &interval.low, &interval.high))
            return 1;
        if (!candidate && strcmp(interval.low.text, interval.high.text) >= 0)
            return cfs_fail(-EINVAL, "no version can fit all of it; || separates alternatives");
        if (!*at)
            return 0;
    }
}

bool cfs_version_in_range(const char *type, const char *range, const char *version)
{
    return read_range(type, range, cfs_version_key(type, version).text) > 0;
}

int cfs_version_range_check(const char *type, const char *range)
{
    return read_range(type, range, NULL);
}
