/* Checks of a harness's Compose file, as `docker compose config` prints it, and of a RuntimeClass.
 */
#include "doctor/recipes.h"

#include "carrelfs/lockfiles/lockfiles.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>

#define CHECK "harness"
#define RECIPE_MAX CFS_MIB
#define NO_ADDRESS "com.docker.network.bridge.inhibit_ipv4"

static bool says(const json_t *object, const char *key, const char *value)
{
    return cfs_json_text(object, key) && strcmp(cfs_json_text(object, key), value) == 0;
}

static int check_network(const json_t *file, const char *name)
{
    const json_t *network = json_object_get(json_object_get(file, "networks"), name);
    if (says(network, "external", "true"))
        return cfs_fail(-EINVAL, "its network \"%s\" is external, so tasks share it", name);
    if (!says(network, "internal", "true"))
        return cfs_fail(-EINVAL, "its network \"%s\" leads outside: add internal: true", name);
    if (!says(json_object_get(network, "driver_opts"), NO_ADDRESS, "true"))
        return cfs_fail(-EINVAL,
                        "its network \"%s\" leads to the host's ports: add " NO_ADDRESS
                        ": \"true\" to its driver_opts",
                        name);
    return 0;
}

/* `runtime` is its entry among Docker's runtimes that are ours, or NULL. */
static int check_service(const json_t *file, const json_t *service, const json_t *runtime)
{
    if (says(service, "network_mode", "host"))
        return cfs_fail(-EINVAL, "it is on the host's network");
    if (says(service, "network_mode", "bridge") && !json_is_false(runtime))
        return cfs_fail(-EINVAL, "it is on the network that all of Docker's containers share");
    if (cfs_json_text(service, "network_mode"))
        return 0;
    if (json_is_false(runtime))
        return json_object_size(json_object_get(file, "services")) == 1
                   ? 0
                   : cfs_fail(-EINVAL, "it cannot reach the other services, since its runtime "
                                       "lacks --carrelfs-keep-engine-network");
    json_t *networks = json_object_get(service, "networks"), *options = NULL;
    const char *name = NULL;
    json_object_foreach (networks, name, options)
        CFS_TRY(check_network(file, name));
    for (size_t i = 0; json_is_string(json_array_get(networks, i)); i++)
        CFS_TRY(check_network(file, json_string_value(json_array_get(networks, i))));
    return networks ? 0 : check_network(file, "default");
}

static int check_compose(const json_t *file, const json_t *docker)
{
    size_t ours = 0;
    const char *name = NULL;
    json_t *service = NULL;
    json_object_foreach (json_object_get(file, "services"), name, service) {
        const char *wanted = cfs_json_text(service, "runtime");
        const json_t *runtime = json_object_get(docker, wanted ? wanted : "");
        if (!runtime && wanted && strstr(wanted, "carrelfs"))
            return cfs_fail(-ENOENT, "Docker's daemon.json has no working runtime \"%s\"", wanted);
        ours += runtime != NULL;
        if (check_service(file, service, runtime) < 0)
            return cfs_context(-EINVAL, "the service \"%s\"", name);
    }
    return ours ? 0 : cfs_fail(-EINVAL, "none of its services has carrelfs as its runtime");
}

/* A Compose file may be a project's, so the confined reader parses it. */
static int read_recipe(const char *path, json_t **out)
{
    cfs_autobuf struct cfs_buf text = {0};
    CFS_TRY(cfs_read_file(AT_FDCWD, path, RECIPE_MAX, &text));
    cfs_autoclose int yaml = memfd_create("yaml", MFD_CLOEXEC);
    cfs_autoclose int json = memfd_create("json", MFD_CLOEXEC);
    if (yaml < 0 || json < 0 || cfs_write_all(yaml, text.data, text.size) < 0)
        return cfs_fail_errno("it cannot be copied");
    CFS_TRY(cfs_lockfiles_ask((const char *[]){"yaml", NULL}, (const int[]){yaml, json}, 2, NULL));
    cfs_autofree char *answer = cfs_alloc(2 * RECIPE_MAX + 1);
    (void)cfs_pread_all(json, answer, 2 * RECIPE_MAX, 0);
    *out = json_loads(answer, 0, NULL);
    return *out ? 0 : cfs_fail(-EFBIG, "its aliases make it too large");
}

static int check_recipe(const char *path, const json_t *runtimes)
{
    json_auto_t *file = NULL;
    CFS_TRY(read_recipe(path, &file));
    if (json_object_get(file, "services"))
        return check_compose(file, json_object_get(runtimes, "Docker"));
    const char *handler = cfs_json_text(file, "handler");
    if (!handler || !says(file, "kind", "RuntimeClass"))
        return cfs_fail(-EINVAL, "it is neither a Compose file nor a RuntimeClass");
    return json_object_get(json_object_get(runtimes, "containerd"), handler)
               ? 0
               : cfs_fail(-ENOENT, "containerd's config.toml has no working runtime \"%s\"",
                          handler);
}

void doctor_recipe(const char *path, const json_t *runtimes, struct cfs_findings *findings)
{
    if (check_recipe(path, runtimes) < 0)
        cfs_findings_add(findings, CHECK, CFS_HEALTH_FAILED, "%s: %s", path, cfs_error());
    else
        cfs_findings_add(findings, CHECK, CFS_HEALTH_OK, "%s puts its tasks under carrelfs", path);
}
