/* What a supervisor holds for its container or pod. The gateway starts when there are both a view
 * and a network namespace. A single container asks for its view before its namespace is made; a pod
 * has its namespace first, and its view takes its owner from the first container to ask. */
#include "internal.h"

#include "carrelfs/catalog/package-index.h"
#include "carrelfs/common/base-names.h"
#include "carrelfs/common/package-log.h"
#include "carrelfs/gateway/gateway.h"

#include <pwd.h>

struct provision provision_begin(const struct tenant *tenant)
{
    /* An engine that systemd starts has no HOME, and the operator's registries are named there. */
    const struct passwd *user = getenv("HOME") ? NULL : getpwuid(geteuid());
    if (user)
        (void)setenv("HOME", user->pw_dir, 1);
    char *folder = folder_path(tenant->store->path, tenant->name);
    return (struct provision){*tenant, folder, cfs_format("%s/" FOLDER_VIEW, folder),
                              .network_fd = -1};
}

/* Chooses the base and the registries, and fills in how the view is to be mounted. */
static int plan_view(struct provision *provision, const json_t *request)
{
    const struct tenant *tenant = &provision->tenant;
    const struct cfs_config *settings = tenant->settings;
    bool named = cfs_base_name_is_meant(tenant->store, settings->base);
    CFS_TRY(named ? cfs_base_name_select(tenant->store, settings->base)
                  : cfs_base_resolve(tenant->store, settings->base, &provision->base));
    struct cfs_view_options view = cfs_view_options(settings);
    view.uid = (uid_t)number_at(request, "uid");
    view.gid = (gid_t)number_at(request, "gid");
    view.any_user = settings->any_user;
    view.throwaway = true;
    provision->mount = (struct cfs_mount_options){.name = tenant->name,
                                                  .dir = provision->view,
                                                  .base = named ? NULL : &provision->base,
                                                  .view = view,
                                                  .attached = true};
    return provision->upstreams
               ? 0
               : cfs_upstreams_load(settings, tenant->store->base_name, &provision->upstreams);
}

static int make_gateway(struct provision *provision)
{
    const struct tenant *tenant = &provision->tenant;
    return cfs_launch_gateway((struct cfs_gateway_options){.store = tenant->store,
                                                           .config = tenant->settings,
                                                           .upstreams = provision->upstreams,
                                                           .view_dir = provision->view,
                                                           .log = provision->log},
                              &provision->gateway);
}

/* A pod's next container tries again after a failure, so each step is done only once. */
static int make_view(struct provision *provision)
{
    const struct tenant *tenant = &provision->tenant;
    if (!provision->log)
        CFS_TRY(cfs_package_log_open(tenant->store, tenant->name, tenant->store->base_name,
                                     &provision->log));
    if (!provision->has_files)
        CFS_TRY(files_mount(provision->folder));
    provision->has_files = true;
    CFS_TRY(cfs_make_path(provision->view, 0700));
    pid_t keeper = 0;
    int rc = cfs_mount(tenant->store, &provision->mount, &keeper);
    /* The operator gave the container another base while it was stopped. */
    if (rc == -EEXIST && cfs_views_remove(tenant->store, tenant->name) == 0)
        rc = cfs_mount(tenant->store, &provision->mount, &keeper);
    CFS_TRY(rc);
    provision->keeper = keeper;
    return 0;
}

/* Each container of a pod has its own lockfiles: an earlier one may have fetched the project. */
static int provide_view(struct provision *provision, int asker, const json_t *request,
                        json_t *notes)
{
    const struct tenant *tenant = &provision->tenant;
    if (!provision->keeper)
        CFS_TRY(plan_view(provision, request));
    const struct cfs_prefetch_options options = {.config = tenant->settings,
                                                 .upstreams = provision->upstreams,
                                                 .mount = &provision->mount,
                                                 .cancel = &asker,
                                                 .offline =
                                                     tenant->settings->network == CFS_NETWORK_NONE};
    struct cfs_prefetch *prefetch = NULL;
    if (tenant->settings->prefetch && tenant->settings->network != CFS_NETWORK_HOST)
        prefetch =
            project_gather(tenant->store, json_object_get(request, "project"), options, notes);
    /* The time to free one depends on the pool, so that waits for the container's end. */
    cfs_buf_add(&provision->prefetches, (const void *)&prefetch, sizeof(void *));
    if (!provision->keeper)
        CFS_TRY(make_view(provision));
    if (prefetch)
        cfs_prefetch_give(prefetch);
    if (!provision->gateway)
        CFS_TRY(make_gateway(provision));
    json_t *given = json_object_get(request, "resolver");
    if (provision->gateway && !provision->resolver) {
        CFS_TRY(resolver_begin(provision, given));
        provision->resolver = json_incref(given);
    }
    return 0;
}

static int start_gateway(struct provision *provision)
{
    if (!provision->resolver || !provision->started || provision->listening)
        return 0;
    int rc = resolver_connect(provision);
    if (rc < 0)
        return cfs_context(rc, "cannot start the container's gateway");
    provision->listening = true;
    return 0;
}

/* Naming a pod is not enough to get its view: the engine must have put the container into the pod's
 * network namespace, which nothing in an image can ask for. */
static bool may_join(const struct provision *provision, const json_t *request)
{
    if (!json_is_true(json_object_get(request, "in_pod")))
        return true;
    const char *network = cfs_json_text(request, "network");
    struct stat theirs, ours;
    return provision->tenant.is_pod && network && stat(network, &theirs) == 0 &&
           fstat(provision->network_fd, &ours) == 0 && theirs.st_dev == ours.st_dev &&
           theirs.st_ino == ours.st_ino;
}

static json_t *warnings_for(const struct provision *provision, const char *cache_at)
{
    json_t *warnings = json_array();
    const struct cfs_store *store = provision->tenant.store;
    if (strcmp(store->base_name, CFS_DEFAULT_BASE_NAME) != 0 &&
        !cfs_base_name_exists(store, store->base_name))
        json_array_append_new(
            warnings, json_sprintf("the base name '%s' has no base yet, so the view starts empty",
                                   store->base_name));
    if (strcmp(cache_at, CFS_SANDBOX_CACHE) != 0)
        json_array_append_new(
            warnings, json_sprintf("this container has something of its own at " CFS_SANDBOX_CACHE
                                   ", so its view is at %s",
                                   cache_at));
    return warnings;
}

int provision_join(struct provision *provision, int asker, const json_t *request, json_t *answer)
{
    if (!may_join(provision, request))
        return json_object_set_new(answer, "outside_pod", json_true());
    json_object_set_new(answer, "notes", json_array());
    int rc = provide_view(provision, asker, request, json_object_get(answer, "notes"));
    if (rc < 0)
        return cfs_context(rc, "cannot make the container's view");
    CFS_TRY(start_gateway(provision));
    const char *label = NULL;
    json_t *value = NULL;
    json_object_foreach (json_object_get(request, "labels"), label, value)
        CFS_TRY(cfs_package_log_label(provision->log, label, json_string_value(value)));

    const struct cfs_launch_options options = {.system = CFS_SYSTEM_IMAGE,
                                               .store = provision->tenant.store,
                                               .config = provision->tenant.settings,
                                               .upstreams = provision->upstreams,
                                               .gateway = provision->gateway,
                                               .cache_at = cfs_json_text(request, "cache_at"),
                                               .linked = provision->tenant.settings->linked};
    json_object_set_new(answer, "view", json_string(provision->view));
    json_object_set_new(answer, "warnings", warnings_for(provision, options.cache_at));
    if (provision->gateway)
        json_object_update_new(answer, json_pack("{s:s, s:O}", "ca",
                                                 cfs_gateway_ca(provision->gateway), "resolver",
                                                 json_object_get(provision->resolver, "mounts")));
    return files_write(provision->folder, options, answer);
}

int provision_connect(struct provision *provision, pid_t container)
{
    cfs_autofree char *path = cfs_format("/proc/%d/ns/net", (int)container);
    cfs_closep(&provision->network_fd);
    provision->network_fd = open(path, O_RDONLY | O_CLOEXEC);
    if (provision->network_fd < 0)
        return cfs_fail_errno("cannot open the container's network namespace, %s", path);
    return provision->tenant.is_run ? provision_start(provision) : 0;
}

int provision_start(struct provision *provision)
{
    provision->started = true;
    return start_gateway(provision);
}

void provision_end(struct provision *provision)
{
    for (size_t at = 0; at < provision->prefetches.size; at += sizeof(void *))
        cfs_prefetch_free(*(struct cfs_prefetch **)(provision->prefetches.data + at));
    cfs_gateway_autop(&provision->gateway);
    /* What the keeper could not save is still in the view's journal. */
    if (provision->keeper)
        (void)cfs_mount_wait(provision->keeper, true);
    cfs_package_log_autop(&provision->log);
    const struct tenant *ended = &provision->tenant;
    /* An engine may give a container a network beside its gateway, at any time. */
    cfs_packages_view_ending(ended->store, ended->settings, ended->name, false);
    cfs_closep(&provision->network_fd);
}
