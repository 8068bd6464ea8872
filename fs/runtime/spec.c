/* What a container's config.json says. Its variables and annotations may come from the image. */
#include "internal.h"

#define CRI_PREFIX "io.kubernetes.cri."
#define LIST_MAX (64 * CFS_MIB)

bool has_text(const json_t *array, const char *text)
{
    size_t i;
    const json_t *item;
    json_array_foreach (array, i, item)
        if (text && json_is_string(item) && strcmp(json_string_value(item), text) == 0)
            return true;
    return false;
}

static const json_t *linux_key(const json_t *spec, const char *key)
{
    return json_object_get(json_object_get(spec, "linux"), key);
}

json_t *spec_namespace(const json_t *spec, const char *type)
{
    const json_t *namespaces = linux_key(spec, "namespaces");
    for (size_t i = 0; i < json_array_size(namespaces); i++) {
        const char *found = cfs_json_text(json_array_get(namespaces, i), "type");
        if (found && strcmp(found, type) == 0)
            return json_array_get(namespaces, i);
    }
    return NULL;
}

/* `kind` is "uid" or "gid". */
static int host_id(const json_t *spec, const char *kind, uint32_t *out)
{
    json_int_t id = number_at(json_object_get(json_object_get(spec, "process"), "user"), kind);
    *out = (uint32_t)id;
    if (!spec_namespace(spec, "user"))
        return 0;
    cfs_autofree char *key = cfs_format("%sMappings", kind);
    const json_t *mappings = linux_key(spec, key);
    for (size_t i = 0; i < json_array_size(mappings); i++) {
        const json_t *range = json_array_get(mappings, i);
        json_int_t offset = id - number_at(range, "containerID");
        if (offset >= 0 && offset < number_at(range, "size")) {
            *out = (uint32_t)(number_at(range, "hostID") + offset);
            return 0;
        }
    }
    return cfs_fail(-EINVAL, "the container's %s %u is in none of its %s", kind, *out, key);
}

int spec_owner(const json_t *spec, uid_t *uid, gid_t *gid)
{
    CFS_TRY(host_id(spec, "uid", uid));
    return host_id(spec, "gid", gid);
}

const char *spec_joined_network(const json_t *spec)
{
    const char *path = cfs_json_text(spec_namespace(spec, "network"), "path");
    return path && *path ? path : NULL;
}

bool spec_has_host_network(const json_t *spec)
{
    if (!spec_namespace(spec, "network"))
        return true;
    const char *path = spec_joined_network(spec);
    struct stat theirs, ours;
    return path && stat(path, &theirs) == 0 && stat("/proc/self/ns/net", &ours) == 0 &&
           theirs.st_dev == ours.st_dev && theirs.st_ino == ours.st_ino;
}

static char *from_bundle(const char *bundle, const char *path)
{
    return path && path[0] == '/' ? cfs_strdup(path)
                                  : cfs_format("%s/%s", bundle, path ? path : "");
}

void spec_read_image(const json_t *spec, const char *bundle, struct cfs_image *out)
{
    const json_t *root = json_object_get(spec, "root");
    out->root = from_bundle(bundle, cfs_json_text(root, "path"));
    out->read_only = json_is_true(json_object_get(root, "readonly"));
    size_t i;
    const json_t *item;
    json_array_foreach (json_object_get(spec, "mounts"), i, item) {
        const char *at = cfs_json_text(item, "destination"), *type = cfs_json_text(item, "type");
        const json_t *options = json_object_get(item, "options");
        cfs_autobuf struct cfs_buf plain = {0};
        if (!at || cfs_path_normalise(at, &plain) < 0 || !plain.size)
            continue;
        bool bound = (type && strcmp(type, "bind") == 0) || has_text(options, "bind") ||
                     has_text(options, "rbind");
        cfs_autofree char *source = from_bundle(bundle, cfs_json_text(item, "source"));
        cfs_strings_addf(&out->volumes, "/%s", (char *)plain.data);
        cfs_strings_add(&out->sources, bound ? source : "");
    }
    json_array_foreach (json_object_get(json_object_get(spec, "process"), "env"), i, item)
        if (json_is_string(item))
            cfs_strings_add(&out->variables, json_string_value(item));
}

const char *spec_sandbox_id(const json_t *spec)
{
    return cfs_json_text(json_object_get(spec, "annotations"), CRI_PREFIX "sandbox-id");
}

const char *spec_variable(const json_t *spec, const char *name)
{
    const json_t *variables = json_object_get(json_object_get(spec, "process"), "env");
    for (size_t i = json_array_size(variables); i-- > 0;) {
        const char *setting = json_string_value(json_array_get(variables, i));
        if (setting && cfs_has_prefix(setting, name) && setting[strlen(name)] == '=')
            return setting + strlen(name) + 1;
    }
    return NULL;
}

json_int_t process_user(const json_t *process)
{
    return number_at(json_object_get(process, "user"), "uid");
}

/* These engines tell a runtime no name. Docker keeps it in its folder for the container, and Podman
 * in a list beside that. */
static void add_engines_name(json_t *labels, const char *folder, const char *id)
{
    cfs_autoclose int fd = cfs_open_dir(AT_FDCWD, folder);
    oci_autofile struct oci_file docker = {0};
    const char *name = oci_file_load(fd, "config.v2.json", &docker) < 0
                           ? NULL
                           : cfs_json_text(docker.json, "Name");
    if (name)
        json_object_set_new(labels, "name", json_string(name + strspn(name, "/")));
    static const char *const LISTS[] = {"../containers.json", "../volatile-containers.json"};
    for (size_t i = 0; i < CFS_COUNT(LISTS); i++) {
        cfs_autobuf struct cfs_buf text = {0};
        json_auto_t *list = NULL;
        if (cfs_read_file(fd, LISTS[i], LIST_MAX, &text) == 0)
            list = json_loadb((char *)text.data, text.size, 0, NULL);
        for (size_t j = 0; j < json_array_size(list); j++) {
            const json_t *entry = json_array_get(list, j);
            if (cfs_json_text(entry, "id") && strcmp(cfs_json_text(entry, "id"), id) == 0)
                json_object_set(labels, "name", json_array_get(json_object_get(entry, "names"), 0));
        }
    }
}

json_t *spec_labels(const json_t *spec, const char *id, bool in_pod, const json_t *folders)
{
    static const char *const FROM_ANNOTATIONS[][2] = {
        {"pod_id", CRI_PREFIX "sandbox-id"},   {"pod", CRI_PREFIX "sandbox-name"},
        {"pod_uid", CRI_PREFIX "sandbox-uid"}, {"namespace", CRI_PREFIX "sandbox-namespace"},
        {"name", CRI_PREFIX "container-name"}, {"image", CRI_PREFIX "image-name"},
    };
    json_t *labels =
        json_pack("{s:s*, s:s*}", "container", id, "hostname", cfs_json_text(spec, "hostname"));
    for (size_t i = 0; i < json_array_size(folders); i++)
        add_engines_name(labels, json_string_value(json_array_get(folders, i)), id);
    for (size_t i = 0; in_pod && i < CFS_COUNT(FROM_ANNOTATIONS); i++) {
        const char *value =
            cfs_json_text(json_object_get(spec, "annotations"), FROM_ANNOTATIONS[i][1]);
        if (value)
            json_object_set_new(labels, FROM_ANNOTATIONS[i][0], json_string(value));
    }
    return labels;
}
