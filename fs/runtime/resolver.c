/* The supervisor's part of a container's network: its /etc/hosts and /etc/resolv.conf, which a
 * pod's containers share, and the link to its gateway. */
#include "internal.h"

#include "carrelfs/launch/network.h"

/* `mounts` is NULL once the file has its mount. */
static int write_file(const char *folder, const char *name, const struct cfs_buf *text,
                      const json_t *given, json_t *mounts)
{
    cfs_autofree char *path = cfs_format("%s/" FOLDER_FILES "/%s", folder, name);
    json_array_append_new(mounts, json_pack("{s:s, s:o, s:b}", "source", path, "at",
                                            json_sprintf("/etc/%s", name), "writable", true));
    return files_put(path, text,
                     &(struct stat){.st_uid = (uid_t)number_at(given, "uid"),
                                    .st_gid = (gid_t)number_at(given, "gid"),
                                    .st_mode = 0644});
}

int resolver_begin(const struct provision *provision, json_t *given)
{
    const struct tenant *tenant = &provision->tenant;
    json_auto_t *mounts = json_array();
    bool keep = tenant->settings->keep_engine_network;
    cfs_autobuf struct cfs_buf text = {0};
    CFS_TRY(write_file(provision->folder, "resolv.conf", &text, given, mounts));
    /* An engine may add to its own file later, so that is kept where it can be. */
    if (cfs_network_hosts(provision->gateway, cfs_json_text(given, "hosts"),
                          keep ? NULL : tenant->hostname, &text) ||
        !keep)
        CFS_TRY(write_file(provision->folder, "hosts", &text, given, mounts));
    return json_object_set(given, "mounts", mounts);
}

int resolver_connect(const struct provision *provision)
{
    const struct tenant *tenant = &provision->tenant;
    const json_t *given = provision->resolver;
    bool keep = tenant->settings->keep_engine_network;
    const char *path = cfs_json_text(given, "resolv_conf");
    cfs_autobuf struct cfs_buf engines = {0}, ours = {0};
    struct stat status;
    if (keep && path && stat(path, &status) == 0 && S_ISREG(status.st_mode))
        CFS_TRY(cfs_read_file(AT_FDCWD, path, CFS_MIB, &engines));
    CFS_TRY(cfs_network_connect(
        provision->gateway,
        &(struct cfs_network_options){.netns_fd = provision->network_fd,
                                      .keep = keep,
                                      .engine_resolv_conf = (char *)engines.data,
                                      .administers = tenant->administers},
        &ours));
    return write_file(provision->folder, "resolv.conf", &ours, given, NULL);
}
