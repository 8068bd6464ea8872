/* Behind a gateway, the operator's logins are the fetcher's alone. A folder that holds one is
 * refused and not shown with the file hidden: an agent could rename a folder on the way to it, and
 * find the file in the open at its next launch. The files are only searched, never parsed. */
#include "common/attest/encoding.h"
#include "launch/sandbox/internal.h"

#include <fcntl.h>
#include <glob.h>
#include <stdlib.h>
#include <string.h>

/* A shorter word turns up by chance. */
#define SECRET_MIN 8

/* Where a project, a home or an installation keeps logins. */
static const char FILES[] =
    "{.npmrc,.yarnrc*,.bunfig.toml,bunfig.toml,.netrc,.pypirc,pip.conf,uv.toml,pyproject.toml,"
    "Pipfile,requirements*.txt,.condarc,.mambarc,environment.y*ml,settings.xml,auth.json,.env,"
    ".env.*,.git-credentials,.git/config,.bundle/config,.gem/credentials,.pip/pip.conf,"
    ".cargo/{config,credentials}*,.{m2,mvn}/settings.xml,{,.gradle/}gradle.properties,"
    ".config/{pip/pip.conf,uv/uv.toml,pnpm/rc,go/env,composer/auth.json},"
    "{,versions/node/*/}etc/npmrc}";

static void add_secret(const char *text, size_t size, struct cfs_strings *secrets)
{
    if (size >= SECRET_MIN)
        cfs_strings_addf(secrets, "%.*s", (int)size, text);
}

/* A header's value is "SCHEME SECRET", or a bare token. */
static void add_secrets(const struct cfs_upstream *upstream, struct cfs_strings *secrets)
{
    const char *in_path = upstream->fetch_url ? strstr(upstream->fetch_url, "/t/") : NULL;
    if (in_path && !strstr(upstream->url, "/t/"))
        add_secret(in_path + strlen("/t/"), strcspn(in_path + strlen("/t/"), "/"), secrets);
    const char *header = upstream->authorization;
    if (!header)
        return;
    const char *secret = strchr(header, ' ') ? strchr(header, ' ') + 1 : header;
    add_secret(secret, strlen(secret), secrets);
    cfs_autobuf struct cfs_buf login = {0};
    if (!cfs_has_prefix(header, "Basic ") || !cfs_base64_decode(secret, &login) || !login.size)
        return;
    const char *colon = strchr((char *)login.data, ':');
    const char *password = colon && colon[1] ? colon + 1 : (char *)login.data;
    add_secret(password, strlen(password), secrets);
    /* npm's _password is written so. */
    cfs_autobuf struct cfs_buf encoded = {0};
    cfs_base64_add(&encoded, password, strlen(password));
    if (strlen(password) >= SECRET_MIN)
        add_secret((char *)encoded.data, encoded.size, secrets);
}

void sandbox_add_real(const char *path, struct cfs_strings *out)
{
    cfs_autofree char *real = path ? realpath(path, NULL) : NULL;
    if (real)
        cfs_strings_add(out, real);
}

static void add_usual_files(const char *folder, struct cfs_strings *files)
{
    cfs_autobuf struct cfs_buf pattern = {0};
    for (; *folder; folder++)
        cfs_buf_printf(&pattern, "%s%c", strchr("*?[]{},\\", *folder) ? "\\" : "", *folder);
    cfs_buf_printf(&pattern, "/%s", FILES);
    glob_t found = {0};
    (void)glob((char *)pattern.data, GLOB_BRACE, NULL, &found);
    for (size_t i = 0; i < found.gl_pathc; i++)
        sandbox_add_real(found.gl_pathv[i], files);
    globfree(&found);
}

static bool holds_any(const char *path, const struct cfs_strings *secrets)
{
    struct stat status;
    cfs_autobuf struct cfs_buf text = {0};
    if (stat(path, &status) < 0 || !S_ISREG(status.st_mode) ||
        cfs_read_file(AT_FDCWD, path, CFS_MIB, &text) < 0)
        return false;
    for (size_t i = 0; text.size && i < secrets->count; i++)
        if (memmem(text.data, text.size, secrets->items[i], strlen(secrets->items[i])))
            return true;
    return false;
}

int cfs_sandbox_check_logins(const struct cfs_config *config, const struct cfs_upstreams *upstreams,
                             const struct cfs_sandbox_command *command)
{
    cfs_autostrings struct cfs_strings secrets = {0}, shown = {0}, files = {0};
    for (size_t i = 0; i < upstreams->count; i++) {
        add_secrets(&upstreams->items[i], &secrets);
        sandbox_add_real(upstreams->items[i].token_file, &files);
    }
    if (!secrets.count)
        return 0;
    sandbox_add_real(command->directory, &shown);
    for (size_t i = 0; i < command->launch->read_only.count; i++)
        sandbox_add_real(command->launch->read_only.items[i], &shown);
    for (size_t i = 0; i < command->launch->writable.count; i++)
        sandbox_add_real(command->launch->writable.items[i], &shown);
    for (size_t i = 0; i < shown.count; i++)
        add_usual_files(shown.items[i], &files);
    const char *home = getenv("HOME");
    if (home)
        add_usual_files(home, &files);
    sandbox_add_real(config->path, &files);

    for (char **file = files.items; file && *file; file++)
        if (sandbox_within_any(*file, &shown) && !cfs_strings_has(&shown, *file) &&
            holds_any(*file, &secrets))
            return cfs_fail(-EPERM,
                            "%s holds your login to a registry, which the gateway is to use in the "
                            "agent's place: move the login out, or show it with --ro %s",
                            *file, *file);
    return 0;
}
