/* What the wrapper does to a bundle so that the container's network leads to its gateway, and its
 * trust stores accept that gateway. */
#include "internal.h"

#include <fnmatch.h>

/* Docker before 28 moves its link into the container's namespace with this hook. */
#define DOCKER_HOOK "libnetwork-setkey"
#define RESOLV_CONF "/etc/resolv.conf"

/* To remove the engine's link would not do. Its namespace knows the host's by a number, through
 * which NET_ADMIN can make another link. */
static void leave_engine_network(json_t *spec)
{
    json_object_del(spec_namespace(spec, "network"), "path");
    json_t *hooks = json_object_get(json_object_get(spec, "hooks"), "prestart");
    for (size_t i = json_array_size(hooks); i-- > 0;)
        if (has_text(json_object_get(json_array_get(hooks, i), "args"), DOCKER_HOOK))
            json_array_remove(hooks, i);
}

int network_prepare(json_t *spec, struct tenant *tenant)
{
    if (tenant->settings->network == CFS_NETWORK_HOST)
        return 0;
    if (spec_has_host_network(spec))
        return cfs_fail(-EPERM,
                        "this container is on the host's network, where nothing limits what "
                        "it can reach: give it a network of its own, or set the runtime's "
                        "network to host");
    if (!tenant->settings->keep_engine_network)
        leave_engine_network(spec);
    const json_t *capabilities = json_object_get(json_object_get(spec, "process"), "capabilities");
    tenant->administers = has_text(json_object_get(capabilities, "bounding"), "CAP_NET_ADMIN");
    if (cfs_json_text(spec, "hostname"))
        (void)snprintf(tenant->hostname, sizeof tenant->hostname, "%s",
                       cfs_json_text(spec, "hostname"));
    else
        (void)gethostname(tenant->hostname, sizeof tenant->hostname);
    return 0;
}

json_t *network_describe(const struct cfs_image *image)
{
    cfs_autobuf struct cfs_buf hosts = {0};
    (void)cfs_image_read(image, "/etc/hosts", &hosts);
    struct stat root = {0};
    (void)stat(image->root, &root);
    return json_pack("{s:o*, s:s*, s:I, s:I}", "hosts", json_string((char *)hosts.data),
                     "resolv_conf", image_volume(image, RESOLV_CONF), "uid",
                     (json_int_t)root.st_uid, "gid", (json_int_t)root.st_gid);
}

/* With the image's own bundle, a CA that the task installs counts too. curl and git find that by
 * themselves, and a variable would outrank the task's own settings for them. */
static void prefer_bundle(const struct cfs_image *image, json_t *variables)
{
    cfs_autofree char *bundle = cfs_trust_bundle(image);
    if (!bundle)
        return;
    json_object_del(variables, "CURL_CA_BUNDLE");
    json_object_del(variables, "GIT_SSL_CAINFO");
    json_object_set_new(variables, "SSL_CERT_FILE", json_string(bundle));
    json_object_set_new(variables, "REQUESTS_CA_BUNDLE", json_string(bundle));
}

static bool can_reach(const struct cfs_config *settings, const char *proxy)
{
    for (size_t i = 0; i < settings->allow_hosts.count; i++)
        if (strstr(proxy, settings->allow_hosts.items[i]))
            return true;
    return settings->keep_engine_network || strstr(proxy, "localhost") || strstr(proxy, "//127.");
}

/* Engines hand the host's proxy to each container. It is the fetcher that uses it here. */
static void drop_proxies(const struct cfs_image *image, const struct cfs_config *settings,
                         json_t *replaced)
{
    for (size_t i = 0; i < image->variables.count; i++) {
        const char *setting = image->variables.items[i];
        cfs_autofree char *name = cfs_memdup(setting, strcspn(setting, "="));
        if (fnmatch("@(http|https|all)_proxy", name, FNM_CASEFOLD | FNM_EXTMATCH) == 0 &&
            !can_reach(settings, setting))
            json_array_append_new(replaced, json_string(setting));
    }
}

int network_apply(struct creation *creation, json_t *answer)
{
    const struct cfs_image *image = &creation->image;
    if (!cfs_json_text(answer, "ca"))
        return 0;
    prefer_bundle(image, json_object_get(answer, "variables"));
    drop_proxies(image, creation->settings, json_object_get(answer, "replaces"));
    json_t *mounts = json_object_get(answer, "resolver");
    CFS_TRY(cfs_trust_cover(image, cfs_json_text(answer, "ca"), creation->covers, mounts));
    size_t i;
    const json_t *each;
    json_array_foreach (mounts, i, each)
        mounts_bind(creation, cfs_json_text(each, "source"), cfs_json_text(each, "at"),
                    json_is_true(json_object_get(each, "writable")) ? "rw" : "ro",
                    json_is_true(json_object_get(each, "folder")));
    return sessions_keep_trust(creation, json_object_get(answer, "variables"));
}
