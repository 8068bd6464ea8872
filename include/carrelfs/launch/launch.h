/* A launch: all that one sandbox gets besides its view. It is a plain value, built once here. The
 * back ends only translate it: to bubblewrap's arguments for `run` and `warm`, to an OCI
 * config.json for the runtime, and to a folder and variables for `env` and `gateway`. */
#ifndef CARRELFS_LAUNCH_LAUNCH_H
#define CARRELFS_LAUNCH_LAUNCH_H

#include "carrelfs/gateway/gateway.h"
#include "carrelfs/launch/gate.h"

#define CFS_SANDBOX_CACHE "/cache"
#define CFS_SANDBOX_FILES "/etc/carrelfs"
/* Where in a view `env` puts those files. */
#define CFS_ENV_FILES ".carrelfs"
/* The store's public keys, among those files. */
#define CFS_SANDBOX_KEYS "store.pem"
/* The system calls that no sandbox has. Keyrings are not namespaced, and a key outlasts its maker.
 */
#define CFS_DENIED_CALLS "add_key", "keyctl", "request_key"

/* Whose programs the sandbox has. */
enum cfs_system {
    CFS_SYSTEM_HOST,     /* the host's /usr, with the operator's tools and none of their logins */
    CFS_SYSTEM_OPERATOR, /* the same, for the operator's own command, which has their settings */
    CFS_SYSTEM_IMAGE,    /* a container's image */
    /* We do not make the sandbox, so files can go only into the launch's folder. */
    CFS_SYSTEM_HERE,     /* on this host */
    CFS_SYSTEM_ELSEWHERE /* where a path of this host means nothing */
};

/* All that it points to is borrowed. */
struct cfs_launch_options {
    enum cfs_system system;
    const struct cfs_config *config;
    const struct cfs_store *store;         /* NULL gives the sandbox no keys */
    const struct cfs_upstreams *upstreams; /* NULL leaves the tools' own choice of registries */
    const struct cfs_profiles *profiles;   /* NULL: they are loaded from the config */
    struct cfs_gateway *gateway;           /* NULL: the sandbox has its host's network */
    const char *proxy;                     /* the gateway's URL, if the sandbox is not ours */
    const char *cache_at;                  /* NULL is CFS_SANDBOX_CACHE; "" if there is no view */
    const char *files_at;                  /* NULL is CFS_SANDBOX_FILES */
    int files_fd;                          /* the launch's folder, or -1 to write no file */
    uid_t uid;                             /* of the command, under CFS_SYSTEM_HOST or _OPERATOR */
    gid_t gid;
    bool linked; /* as in struct cfs_tool_setup */
    /* Under CFS_SYSTEM_OPERATOR, the variables to start from. */
    const struct cfs_strings *inherited;
};

/* It is valid when zeroed. */
struct cfs_launch {
    /* Host files or folders, each shown at its own path. */
    struct cfs_strings read_only, writable;
    /* Files of /proc that list what every process on the host holds. They read as empty. */
    struct cfs_strings masked;
    /* The folder of the view that is shown as the cache, or NULL for all of it. */
    char *cache_folder;

    /* A borrowed folder, which the sandbox has at `files_at`. What is under its CFS_FILES_ROOT goes
     * to that path of the sandbox's root, over what is there, and what is under its CFS_FILES_HOME
     * into the home. */
    int files_fd;
    struct cfs_strings variables; /* "NAME=value", with each name once */
    /* The names of the operator's variables that were left out for the sake of a credential. */
    struct cfs_strings withheld;

    struct cfs_gateway *gateway; /* borrowed; NULL is the host's network */
};

/* Makes the gateway that the config asks for, or leaves NULL if the network is the host's. Where
 * `options` has no network or no list, the config's counts. */
int cfs_launch_gateway(struct cfs_gateway_options options, struct cfs_gateway **out);
/* Adds to `launch`, which may already have paths. */
int cfs_launch_build(const struct cfs_launch_options *options, struct cfs_launch *launch);
void cfs_launch_clear(struct cfs_launch *launch);
#define cfs_autolaunch __attribute__((cleanup(cfs_launch_clear)))

/* For a sandbox of the host's system whose home is kept: global installs go there, and are on PATH.
 */
int cfs_launch_install_into_home(struct cfs_launch *launch);
/* Sets "NAME=value", in place of an earlier value. */
void cfs_launch_set(struct cfs_launch *launch, const char *setting);
void cfs_launch_set_all(struct cfs_launch *launch, const struct cfs_strings *settings);
/* Puts a file of mode 0644 into a launch's folder. */
int cfs_launch_write(int files_fd, const char *name, const void *data, size_t size);
/* Appends the path, from the launch's folder, of each file and symlink under its subfolder `under`,
 * such as "root/etc/hosts" for CFS_FILES_ROOT. "." lists all. */
int cfs_launch_list_files(const struct cfs_launch *launch, const char *under,
                          struct cfs_strings *out);

#define CFS_STANDARD_PATH "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
/* Whether every sandbox of the host's system has `path`, as part of /usr. */
bool cfs_path_is_system(const char *path);

#endif
