/* The operator's tools, and their registry, proxy and certificate settings. */
#include "launch/warm/rehearsal.h"

#include <fcntl.h>
#include <libgen.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define SETTINGS_FILE_MAX (16 * CFS_MIB)
#define SETTINGS_DEPTH 2

static const char *const COMMON_VARIABLES[] = {
    "http_proxy",         "https_proxy",    "no_proxy",       "all_proxy",
    "HTTP_PROXY",         "HTTPS_PROXY",    "NO_PROXY",       "ALL_PROXY",
    "SSL_CERT_FILE",      "SSL_CERT_DIR",   "LANG",           "NODE_EXTRA_CA_CERTS",
    "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO",
};
static const char NAMED_FILE[] = "(?i)(?:ca_?file(?:path)?|cainfo|cert|certfile|keyfile|ssl_verify)"
                                 "[\"']?[ \\t=:]+[\"']?(?<path>/[^\\s\"';]+)";
static const char NAMED_VARIABLE[] = "\\$\\{(?:env\\.)?(?<name>\\w+)";

static bool is_in_a_project(const char *entry, const struct cfs_projects *projects)
{
    cfs_autofree char *real = realpath(entry, NULL);
    for (size_t i = 0; projects && i < projects->count; i++) {
        cfs_autofree char *root = cfs_project_root(projects->items[i].real_dir);
        const char *dir = root ? root : projects->items[i].real_dir;
        if (cfs_path_within(entry, dir) || (real && cfs_path_within(real, dir)))
            return true;
    }
    return false;
}

void cfs_search_path(const struct cfs_projects *projects, struct cfs_strings *out)
{
    static const char *const STANDARD[] = {"/usr/local/bin", "/usr/bin", "/bin"};
    const char *path = getenv("PATH");
    cfs_autofree char *copy = cfs_strdup(path ? path : "");
    for (char *rest = copy, *entry; (entry = strsep(&rest, ":"));)
        if (entry[0] == '/' && !is_in_a_project(entry, projects))
            cfs_strings_add(out, entry);
    for (size_t i = 0; i < CFS_COUNT(STANDARD); i++)
        cfs_strings_add(out, STANDARD[i]);
}

static char *find_program(const struct cfs_strings *folders, const char *name)
{
    for (size_t i = 0; i < folders->count; i++) {
        cfs_autofree char *path = cfs_format("%s/%s", folders->items[i], name);
        struct stat info;
        if (stat(path, &info) == 0 && S_ISREG(info.st_mode) && access(path, X_OK) == 0)
            return cfs_steal(path);
    }
    return NULL;
}

/* `names` is a program's, or several with " or " between them. */
static char *find_tool(const struct cfs_strings *folders, const char *names)
{
    const char *rest = strstr(names, " or ");
    cfs_autofree char *first = cfs_memdup(names, rest ? (size_t)(rest - names) : strlen(names));
    char *found = find_program(folders, first);
    return found || !rest ? found : find_tool(folders, rest + strlen(" or "));
}

const char *cfs_missing_tool(const struct cfs_strings *search_path,
                             const struct cfs_profile *profile)
{
    const struct cfs_strings *tools = &profile->recipe->tools;
    for (size_t i = 0; i < tools->count; i++) {
        cfs_autofree char *path = find_tool(search_path, tools->items[i]);
        if (!path)
            return tools->items[i];
    }
    return NULL;
}

static void show(struct cfs_toolset *tools, const char *path)
{
    static const char *const ALREADY[] = {"/usr", "/bin", "/sbin", "/etc/ssl/certs", "/dev"};
    for (size_t i = 0; i < CFS_COUNT(ALREADY); i++)
        if (cfs_path_within(path, ALREADY[i]))
            return;
    if (access(path, R_OK) == 0 && !cfs_strings_has(&tools->read_only, path))
        cfs_strings_add(&tools->read_only, path);
}

static bool holds_secret(const char *path)
{
    cfs_autobuf struct cfs_buf text = {0};
    cfs_autostrings struct cfs_strings secrets = {0};
    /* What cannot be searched is taken to hold one, unless it is a program or a folder. */
    if (cfs_read_file(AT_FDCWD, path, SETTINGS_FILE_MAX, &text) < 0)
        return access(path, X_OK) < 0;
    if (text.size)
        cfs_secrets_find((char *)text.data, &secrets);
    return secrets.count > 0;
}

/* A prefix also keeps settings: at its top, as ~/.cargo does, or in etc, conf or a hidden name. One
 * that is itself hidden, such as ~/.local, keeps other programs' data in share. */
static void show_without_secrets(struct cfs_toolset *tools, const char *prefix, bool is_settings)
{
    cfs_autostrings struct cfs_strings names = {0};
    if (cfs_path_is_system(prefix) || cfs_list_dir(AT_FDCWD, prefix, &names) < 0)
        return;
    bool is_hidden = strrchr(prefix, '/')[1] == '.';
    for (size_t i = 0; i < names.count; i++) {
        const char *name = names.items[i];
        cfs_autofree char *path = cfs_format("%s/%s", prefix, name);
        struct stat info;
        if (name[0] == '.' || lstat(path, &info) < 0 ||
            (is_hidden && (strcmp(name, "share") == 0 || strcmp(name, "state") == 0)))
            continue;
        if (S_ISDIR(info.st_mode) && (is_settings || !strcmp(name, "etc") || !strcmp(name, "conf")))
            show_without_secrets(tools, path, true);
        else if (S_ISDIR(info.st_mode) || !holds_secret(path))
            show(tools, path);
    }
}

/* Shows the installation that holds a program: PREFIX for PREFIX/bin/tool, or the outermost
 * node_modules. Where that is as wide as a home folder or holds the store, it shows less. */
static void show_installation(struct cfs_toolset *tools, const char *path)
{
    cfs_autofree char *home = cfs_home_path("~/");
    cfs_autofree char *copy = cfs_strdup(path);
    char *modules = strstr(copy, "/node_modules/");
    if (modules)
        modules[strlen("/node_modules")] = '\0';
    cfs_autofree char *folder = cfs_strdup(modules ? copy : dirname(copy));
    bool in_prefix = cfs_has_suffix(folder, "bin") || cfs_has_suffix(folder, "/shims");
    const char *choices[] = {in_prefix ? dirname(copy) : folder, folder, path};
    for (size_t i = 0; i < CFS_COUNT(choices); i++) {
        if (!cfs_path_within(home, choices[i]) &&
            !cfs_path_within(tools->session->store->path, choices[i]) &&
            !cfs_path_within(CFS_SANDBOX_HOME, choices[i]) && strcmp(choices[i], "/tmp") != 0) {
            if (tools->without_secrets && in_prefix && i == 0)
                show_without_secrets(tools, choices[i], false);
            else
                show(tools, choices[i]);
            return;
        }
    }
}

void cfs_toolset_add_tool(struct cfs_toolset *tools, const char *name)
{
    cfs_autofree char *found =
        name[0] == '/' ? cfs_strdup(name) : find_tool(&tools->session->search_path, name);
    cfs_autofree char *real = found ? realpath(found, NULL) : NULL;
    if (real) {
        show_installation(tools, found);
        show_installation(tools, real);
    }
}

static void pass_variable(struct cfs_toolset *tools, const char *name)
{
    const char *value = getenv(name);
    if (!value)
        return;
    cfs_autofree char *line = cfs_format("%s=%s", name, value);
    cfs_strings_add(&tools->variables, line);
    if (!tools->without_secrets)
        cfs_secrets_find(line, &tools->session->secrets);
    if (value[0] == '/' && value[1])
        show(tools, value);
}

/* Looks through settings for credentials, and for the files and variables that they name. */
static void read_settings(struct cfs_toolset *tools, const char *path, int depth)
{
    struct stat info;
    if (stat(path, &info) < 0)
        return;
    cfs_autostrings struct cfs_strings names = {0};
    if (S_ISDIR(info.st_mode) && depth > 0 && cfs_list_dir(AT_FDCWD, path, &names) >= 0) {
        for (size_t i = 0; i < names.count; i++) {
            cfs_autofree char *inner = cfs_format("%s/%s", path, names.items[i]);
            read_settings(tools, inner, depth - 1);
        }
    }
    cfs_autobuf struct cfs_buf file = {0};
    if (!S_ISREG(info.st_mode) || cfs_read_file(AT_FDCWD, path, SETTINGS_FILE_MAX, &file) < 0 ||
        !file.size)
        return;
    cfs_autofree char *text = cfs_strdup((char *)file.data);
    cfs_find_all(NAMED_VARIABLE, "name", text, &names);
    for (size_t i = 0; i < names.count; i++) {
        const char *name = names.items[i], *value = getenv(name);
        if (!value || strcmp(name, "HOME") == 0 || strcmp(name, "PATH") == 0)
            continue;
        cfs_strings_addf(&tools->variables, "%s=%s", name, value);
        cfs_autofree char *env_name = cfs_format("env.%s", name);
        char *filled =
            cfs_template_fill(text, (const char *[]){name, value, env_name, value, NULL});
        free(text);
        text = filled;
    }
    /* What is left of each "${NAME}" is a '$' before its value. */
    char *end = text;
    for (const char *at = text; *at; at++)
        if (*at != '$' || !names.count)
            *end++ = *at;
    *end = '\0';
    cfs_secrets_find(text, &tools->session->secrets);
    cfs_secrets_find((char *)file.data, &tools->session->secrets);
    cfs_autostrings struct cfs_strings files = {0};
    cfs_find_all(NAMED_FILE, "path", text, &files);
    for (size_t i = 0; i < files.count; i++)
        show(tools, files.items[i]);
}

static void add_settings(struct cfs_toolset *tools, const char *name)
{
    cfs_autofree char *path = cfs_home_path(name);
    if (access(path, R_OK) < 0)
        return;
    show(tools, path);
    read_settings(tools, path, SETTINGS_DEPTH);
    if (!cfs_has_prefix(name, "~/"))
        return;
    /* By way of variables, so that no path has to be quoted for the shell. */
    size_t number = tools->variables.count;
    cfs_strings_addf(&tools->variables, "CARRELFS_SETTINGS_%zu=%s", number, name + strlen("~/"));
    cfs_buf_printf(&tools->prelude, "link_settings \"$CARRELFS_SETTINGS_%zu\"\n", number);
}

static void add_recipe(struct cfs_toolset *tools, const struct cfs_recipe *recipe)
{
    for (size_t i = 0; i < recipe->tools.count; i++)
        cfs_toolset_add_tool(tools, recipe->tools.items[i]);
    for (size_t i = 0; i < recipe->operator_files.count; i++)
        add_settings(tools, recipe->operator_files.items[i]);
    for (char **entry = environ; *entry; entry++) {
        cfs_autofree char *name = cfs_memdup(*entry, strcspn(*entry, "="));
        const char *value = getenv(name);
        if (!value || !cfs_patterns_match(&recipe->operator_variables, name))
            continue;
        pass_variable(tools, name);
        if (value[0] == '/')
            read_settings(tools, value, 0);
    }
    for (size_t i = 0; i < recipe->env.count; i++)
        cfs_strings_add(&tools->variables, recipe->env.items[i]);
}

static void add_search_path(struct cfs_toolset *tools)
{
    cfs_autobuf struct cfs_buf path = {0};
    for (size_t i = 0; i < tools->session->search_path.count; i++)
        cfs_buf_printf(&path, "%s%s", i ? ":" : "PATH=", tools->session->search_path.items[i]);
    cfs_strings_add(&tools->variables, (char *)path.data);
}

void cfs_toolset_fill_public(struct cfs_toolset *tools, const struct cfs_profile *profile)
{
    const struct cfs_recipe *recipe = profile->recipe;
    tools->without_secrets = true;
    add_search_path(tools);
    cfs_toolset_add_tool(tools, "git");
    for (size_t i = 0; i < recipe->tools.count; i++)
        cfs_toolset_add_tool(tools, recipe->tools.items[i]);
    for (size_t i = 0; i < recipe->public_variables.count; i++)
        pass_variable(tools, recipe->public_variables.items[i]);
    for (size_t i = 0; i < recipe->env.count; i++)
        cfs_strings_add(&tools->variables, recipe->env.items[i]);
}

void cfs_toolset_fill(struct cfs_toolset *tools, const struct cfs_profile *profiles, size_t count)
{
    add_search_path(tools);
    cfs_autofree char *home = cfs_home_path("~/");
    cfs_strings_addf(&tools->variables, "CARRELFS_OPERATOR_HOME=%s", home);
    cfs_buf_printf(&tools->prelude, "link_settings() {\n"
                                    "    [[ $1 != */* ]] || mkdir -p \"$HOME/${1%%/*}\"\n"
                                    "    [ -e \"$HOME/$1\" ] || "
                                    "ln -s \"$CARRELFS_OPERATOR_HOME$1\" \"$HOME/$1\"\n"
                                    "}\n");
    for (size_t i = 0; i < CFS_COUNT(COMMON_VARIABLES); i++)
        pass_variable(tools, COMMON_VARIABLES[i]);
    for (size_t i = 0; i < count; i++)
        if (profiles[i].recipe)
            add_recipe(tools, profiles[i].recipe);
}

void cfs_toolset_clear(struct cfs_toolset *tools)
{
    cfs_strings_clear(&tools->variables);
    cfs_strings_clear(&tools->read_only);
    cfs_buf_clear(&tools->prelude);
}
