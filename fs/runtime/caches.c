/* Which tools of a container keep their caches in the view. Any other keeps its cache where it does
 * under runc, and gets the base's packages from the gateway. */
#include "internal.h"

#define WORD_ENDS " \"'\n;,:"
#define SETTINGS_FILE_MAX CFS_MIB

static bool names_path(const char *text, const char *path)
{
    for (const char *at = text; (at = strstr(at, path)); at++) {
        char next = at[strlen(path)];
        if ((at == text || strchr(WORD_ENDS "=", at[-1])) && strchr(WORD_ENDS "/", next))
            return true;
    }
    return false;
}

/* A variable may name the folder itself, or one of our settings files that does. */
static bool leads_to(const json_t *answer, const char *word, const char *path)
{
    if (!cfs_has_prefix(word, CFS_SANDBOX_FILES "/"))
        return names_path(word, path);
    cfs_autofree char *file =
        cfs_format("%s%s", cfs_json_text(answer, "files"), word + strlen(CFS_SANDBOX_FILES));
    cfs_autobuf struct cfs_buf text = {0};
    return cfs_read_file(AT_FDCWD, file, SETTINGS_FILE_MAX, &text) == 0 && text.size &&
           names_path((char *)text.data, path);
}

/* The answer's variables, less each word that leads to `path`. */
static json_t *variables_without(const json_t *answer, const char *path)
{
    json_t *kept = json_object(), *value = NULL;
    const char *name = NULL;
    json_object_foreach (json_object_get(answer, "variables"), name, value) {
        cfs_autofree char *words = cfs_strdup(json_string_value(value));
        cfs_autobuf struct cfs_buf others = {0};
        for (char *rest = words, *word; (word = strsep(&rest, " "));)
            if (strcmp(name, "CARRELFS_CACHE") == 0 || !leads_to(answer, word, path))
                cfs_buf_printf(&others, " %s", word);
        if (others.size)
            json_object_set_new(kept, name, json_string((char *)others.data + 1));
    }
    return kept;
}

/* The real runtime takes the home from the image's /etc/passwd, which is not ours to parse. */
static char *find_home(const struct creation *creation, uid_t uid)
{
    const char *given = spec_variable(creation->spec, "HOME");
    if (given && *given)
        return strcmp(given, "/") == 0 ? NULL : cfs_strdup(given);
    if (process_user(json_object_get(creation->spec, "process")) == 0)
        return cfs_strdup("/root");
    cfs_autoclose int homes = image_open(creation->root, "/home", O_RDONLY | O_DIRECTORY, 0);
    cfs_autostrings struct cfs_strings names = {0};
    (void)cfs_list_dir(homes, ".", &names);
    struct stat home;
    for (size_t i = 0; i < names.count; i++)
        if (fstatat(homes, names.items[i], &home, AT_SYMLINK_NOFOLLOW) == 0 && home.st_uid == uid)
            return cfs_format("/home/%s", names.items[i]);
    return NULL;
}

static bool has_cache_at(const struct creation *creation, const char *home, const char *usual)
{
    if (usual[0] == '~' && !home)
        return false;
    cfs_autofree char *path = usual[0] == '~' ? cfs_format("%s%s", home, usual + 1) : NULL;
    return image_has_files(creation->root, path ? path : usual);
}

json_t *caches_of_its_own(const struct creation *creation, const json_t *answer, uid_t uid)
{
    cfs_autofree char *home = find_home(creation, uid);
    bool can_install = home && !creation->image.read_only;
    json_t *own = json_array();
    const json_t *caches = json_object_get(answer, "caches");
    for (size_t i = 0; i < json_array_size(caches); i++) {
        const json_t *cache = json_array_get(caches, i), *usual = json_object_get(cache, "usual");
        /* An image that is committed from the container must have all that was installed. */
        bool is_own = can_install && json_is_true(json_object_get(cache, "stays"));
        for (size_t j = 0; !is_own && j < json_array_size(usual); j++)
            is_own = has_cache_at(creation, home, json_string_value(json_array_get(usual, j)));
        if (is_own)
            json_array_append(own, json_object_get(cache, "folder"));
    }
    return own;
}

void caches_choose(json_t *answer, const char *cache_at, const json_t *own, const json_t *spec,
                   uid_t uid)
{
    /* git also stops at a file that it may not look for, as after `su`. Few bases have this one. */
    cfs_autofree char *git = cfs_format("%s/git", cache_at);
    cfs_autofree char *in_view = cfs_format("%s/git", cfs_json_text(answer, "view"));
    if (faccessat(AT_FDCWD, in_view, F_OK, AT_SYMLINK_NOFOLLOW) < 0)
        json_object_set_new(answer, "variables", variables_without(answer, git));
    for (size_t i = 0; i < json_array_size(own); i++) {
        cfs_autofree char *path =
            cfs_format("%s/%s", cache_at, json_string_value(json_array_get(own, i)));
        json_object_set_new(answer, "variables", variables_without(answer, path));
    }
    /* A pod's view is its first container's. */
    struct stat view;
    bool owns = stat(cfs_json_text(answer, "view"), &view) == 0 && view.st_uid == uid;
    json_object_set_new(answer, "owner",
                        json_integer(owns ? process_user(json_object_get(spec, "process")) : -1));
    if (!json_is_true(json_object_get(answer, "any_user")))
        json_object_set_new(answer, "for_others", variables_without(answer, cache_at));
}
