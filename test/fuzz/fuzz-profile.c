/* Profiles, and what they are applied to: agents' paths. */
#include "carrelfs/ecosystem/inventory.h"
#include "fuzz.h"

#include "carrelfs/catalog/suggest.h"
#include "ecosystem/profiles/rules.h"
#include "launch/warm/internal.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>

#define INDEX_PATH                                                                                 \
    "npm/_cacache/index-v5/aa/bb/000000000000000000000000000000000000000000000000000000000000"

static struct cfs_profiles *shipped;

static void profile_start(void)
{
    FUZZ_OK(cfs_profiles_load(NULL, &shipped));
    for (size_t i = 0; i < shipped->count; i++) {
        cfs_autobuf struct cfs_buf file = {0};
        FUZZ_OK(cfs_read_file(AT_FDCWD, shipped->items[i].file, CFS_MIB, &file));
        fuzz_seed(file.data, file.size);
    }
}

FUZZ_RUN(profile)
{
    struct cfs_profile profile = {0};
    bool good = cfs_profile_read(fuzz_file(data, size), "name", &profile) == 0;
    FUZZ_CHECK(!good || (!strchr(profile.folder, '/') && strcmp(profile.folder, "..") != 0));
    cfs_profile_clear(&profile);
    return good;
}
FUZZ_TARGET(profile, 2000)

/* A purl's fields become a package manager's arguments. */
static bool check_purl(const char *text)
{
    struct cfs_purl purl, again;
    if (cfs_purl_parse(text, &purl) < 0)
        return false;
    FUZZ_CHECK(!strchr("-./", *purl.name) && !strchr("-./", *purl.version));
    FUZZ_CHECK(!strstr(purl.name, "/../") && !strpbrk(purl.name, " \n;$`'\"\\"));
    FUZZ_CHECK(!strpbrk(purl.version, " \n;$`'\"\\/"));
    cfs_autofree char *canonical = cfs_purl_format(purl.type, purl.name, purl.version);
    FUZZ_CHECK(!canonical || cfs_purl_parse(canonical, &again) == 0);
    return true;
}

static void purl_start(void)
{
    fuzz_seed_text("pkg:npm/%40types/node@20.1.0");
    fuzz_seed_text("pkg:golang/golang.org/x/text@v0.14.0");
}

FUZZ_RUN(purl)
{
    (void)cfs_suggest_is_release(text);
    return check_purl(text);
}
FUZZ_TARGET(purl, 20000)

static void allow_list_start(void)
{
    fuzz_seed_text("# a remark\r\npkg:npm/ms@2.1.3\r\npkg:npm/@types/*\npkg:npm/debug\n");
}

FUZZ_RUN(allow_list)
{
    cfs_auto(cfs_allow_list) list = NULL;
    if (cfs_allow_list_parse(text, size, &list) < 0)
        return false;
    const struct cfs_strings *pinned = cfs_allow_list_pinned(list);
    for (size_t i = 0; pinned && i < pinned->count; i++)
        FUZZ_CHECK(cfs_allow_list_admits(list, pinned->items[i]));
    return true;
}
FUZZ_TARGET(allow_list, 10000)

static void cache_path_start(void)
{
    FUZZ_OK(cfs_profiles_load(NULL, &shipped));
    fuzz_seed_text(INDEX_PATH);
    fuzz_seed_text("go/cache/download/golang.org/x/!text/@v/v0.14.0.zip");
    fuzz_seed_text("cargo/registry/cache/index-0123456789abcdef/itoa-1.0.9.crate");
    fuzz_seed_text("maven/org/slf4j/slf4j-api/2.0.9/slf4j-api-2.0.9.jar");
}

FUZZ_RUN(cache_path)
{
    cfs_autofree char *purl = cfs_profiles_purl(shipped, text);
    FUZZ_CHECK(!purl || check_purl(purl));
    bool fits = cfs_profiles_check_path(shipped, text) == 0;
    FUZZ_CHECK(!fits || !cfs_profiles_leave_out(shipped, text));
    cfs_auto(cfs_inventory) packages = cfs_inventory_new(shipped);
    (void)cfs_inventory_add(packages, &(struct cfs_inventory_entry){.path = text});
    return cfs_inventory_group(packages, text) || fits || purl;
}
FUZZ_TARGET(cache_path, 10000)

static void secrets_start(void)
{
    fuzz_seed_text("//r.test/:_authToken=s3cret-word # password = \"in-a-remark\"\n");
    fuzz_seed_text("index-url = https://me:s3cret-word@r.test/simple\n");
}

FUZZ_RUN(secrets)
{
    cfs_autostrings struct cfs_strings secrets = {0};
    cfs_secrets_find(text, &secrets);
    for (size_t i = 0; i < secrets.count; i++)
        FUZZ_CHECK(*secrets.items[i]);
    return secrets.count > 0;
}
FUZZ_TARGET(secrets, 3000)
