/* What the parts of carrelfs-runtime share.
 *
 * At `create`, the wrapper starts a supervisor, asks it for a view, edits the bundle's config.json,
 * and becomes the real runtime. That runs the wrapper again as a hook, which tells the supervisor
 * the container's process. The supervisor owns the view and the gateway. It takes them away when
 * that process ends, or when the wrapper ends without the hook having run, so clean-up does not
 * depend on the engine calling `delete`. Only the view of a container that may start again is kept.
 * In a Kubernetes pod, only the sandbox container has a supervisor, and the others ask that one. */
#ifndef CARRELFS_RUNTIME_INTERNAL_H
#define CARRELFS_RUNTIME_INTERNAL_H

#include "carrelfs/launch/prefetch.h"
#include "carrelfs/launch/runtime.h"
#include "carrelfs/launch/trust.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* The first argument of the wrapper when it is run as a hook. The second is the folder. */
#define HOOK_ARGUMENT "carrelfs-hook"
/* Where the view goes in a container that has something of its own at CFS_SANDBOX_CACHE. */
#define OTHER_CACHE "/var/cache/carrelfs"

static inline json_int_t number_at(const json_t *object, const char *key)
{
    return json_integer_value(json_object_get(object, key));
}

/* ---- arguments.c: the real runtime's command line ---- */

/* The strings are borrowed from the arguments, and each may be NULL. */
struct invocation {
    const char *command, *id;
    const char *root, *log, *log_format, *bundle, *process;
};
void invocation_parse(const struct cfs_strings *arguments, struct invocation *out);

/* ---- main.c ---- */

/* These say something where the engine shows it: on standard error, and in the runtime's log. */
void runtime_note(const struct invocation *call, const char *message);
void runtime_warn(const struct invocation *call, const char *message);

/* ---- oci-file.c: JSON that may hold unsigned 64-bit numbers, which jansson refuses ---- */

struct oci_file {
    json_t *json;
    struct cfs_text mark; /* such a number is a string of this and its digits */
};
int oci_file_load(int dirfd, const char *name, struct oci_file *out);
/* In place, so that the file keeps the owner and mode that the engine gave it. */
int oci_file_save(int dirfd, const char *name, const struct oci_file *file);
void oci_file_clear(struct oci_file *file);
#define oci_autofile __attribute__((cleanup(oci_file_clear)))

/* ---- spec.c: reading a container's config.json ---- */

bool has_text(const json_t *array, const char *text);
json_t *spec_namespace(const json_t *spec, const char *type); /* or NULL */
/* The container's user, as the host sees it. */
int spec_owner(const json_t *spec, uid_t *uid, gid_t *gid);
/* The path of the network namespace that the container joins, or NULL if it joins none. */
const char *spec_joined_network(const json_t *spec);
bool spec_has_host_network(const json_t *spec);
/* Before anything is added to the spec. `bundle` is absolute. */
void spec_read_image(const json_t *spec, const char *bundle, struct cfs_image *out);
/* The id of the pod's sandbox container that the annotations claim, or NULL. */
const char *spec_sandbox_id(const json_t *spec);
/* The container's id and the names that the engine gave it, for the package log. Outside a pod,
 * a pod's names could only be an image's word. `folders` are the engine's for the container. */
json_t *spec_labels(const json_t *spec, const char *id, bool in_pod, const json_t *folders);
/* The value of a variable that the container's first process is given, or NULL. */
const char *spec_variable(const json_t *spec, const char *name);
json_int_t process_user(const json_t *process);

/* ---- image.c: the container's root ---- */

/* The source of the volume at just `path`, or NULL. */
const char *image_volume(const struct cfs_image *image, const char *path);
/* Gives a descriptor, or -1 and errno. */
int image_open(int root, const char *path, int flags, mode_t mode);
bool image_has_files(int root, const char *folder);

/* ---- mounts.c, kernel.c, placed.c, caches.c: editing a container's config.json ---- */

struct creation {
    const struct invocation *call;
    struct cfs_config *settings;
    struct cfs_store *store;
    json_t *spec, *added;
    const char *name, *bundle;
    struct cfs_image image;
    int root;           /* the image's */
    const char *covers; /* see folder_covers() */
};
/* The value of `key`, which is made if it is missing. */
json_t *spec_member(json_t *object, const char *key, json_t *(*make)(void));
/* Takes over `item`, and notes it as ours. */
void creation_add(struct creation *creation, json_t *list, bool first, json_t *item);
/* `access` is "ro" or "rw". */
void mounts_bind(struct creation *creation, const char *source, const char *at, const char *access,
                 bool first);
/* False if the image has something of its own at `at`. An empty file is only a mount point that an
 * earlier container left. */
bool mounts_make_point(const struct creation *creation, const char *at);
/* Makes what is missing of the path, for the owner of the root. */
void mounts_make_path(int root, const char *at, bool folder);
int kernel_close(struct creation *creation);
int mounts_apply(struct creation *creation, const json_t *answer, const char *cache_at);

int placed_apply(struct creation *creation, const json_t *answer);
/* Writes into the container's root what its task changed in the settings files and trust stores. */
int placed_save(const char *folder, const char *name);

/* The folders of the view whose tools are to keep their usual caches. `uid` is the container's user
 * as the host sees it. */
json_t *caches_of_its_own(const struct creation *creation, const json_t *answer, uid_t uid);
/* Takes what leads to those folders out of a supervisor's answer. Only the view's owner keeps the
 * rest, since a cache is trusted by whoever reads it. */
void caches_choose(json_t *answer, const char *cache_at, const json_t *own, const json_t *spec,
                   uid_t uid);

/* ---- lifetime.c, detach.c ---- */

/* The folders that the engine keeps for the container, some of them until it is removed. */
json_t *lifetime_folders(const json_t *spec, const char *bundle, const char *id);
/* At `start`: from now on, those folders hold the view. */
int lifetime_begin(const struct cfs_config *config, const char *name);
/* At a stop: leaves a process that removes the views of removed containers, and waits a
 * while for this container's removal. */
void lifetime_follow(const struct cfs_store *store, const char *name);
/* Like fork(), but the new process is no child, and has only the descriptors in `keep`. */
int detach(const int *keep, size_t count);

/* ---- variables.c ---- */

/* Adds the variables that a supervisor's answer has for its user to an OCI process, and keeps those
 * that it sets itself. What was added is appended to `added`, which may be NULL. */
void variables_apply(const json_t *answer, json_t *process, json_t *added);

/* ---- folder.c: STORE/tmp/container-ID, which is locked while its supervisor lives ---- */

#define NAME_PREFIX "container-"
#define FOLDER_VIEW "view"
#define FOLDER_FILES "files" /* a tmpfs */
#define FOLDER_SOCKET "socket"

/* Engines use random ids of 64 hex digits. Any other is unique only within the runtime's root. */
bool is_engine_id(const char *id);
/* The name of the container's folder, which is also its principal. The caller frees it. */
char *container_name(const char *root, const char *id);
/* The caller frees it. */
char *folder_path(const char *store, const char *name);
/* Where a container's trust stores are copied to, in its own or its pod's folder. */
char *folder_covers(const char *folder, const char *name);
/* Makes and locks the folder, after clearing what an earlier container of that name left. */
int folder_claim(const struct cfs_store *store, const char *name);
/* Unmounts the view, and removes the folder and a view that nothing holds. The caller has the
 * folder's lock. */
int folder_release(const struct cfs_store *store, const char *name);
/* After a container was deleted: waits for its supervisor, and clears up if that was killed. */
int folder_forget(const struct cfs_config *config, const char *name);
/* Keeps the supervisor's answer for `exec`. A pod's containers keep theirs in the pod's folder. */
int folder_save_answer(const char *folder, const char *name, const json_t *answer);
/* -ENOENT if the container has no view. Only with `in_pods` does it look beyond its own folder. */
int folder_load_answer(const char *store, const char *name, bool in_pods, json_t **out);

/* ---- channel.c: one JSON request and one answer on the supervisor's socket ---- */

int channel_listen(int folder_fd);
int channel_receive(int fd, json_t **out);
int channel_send(int fd, const json_t *message);
/* Takes over `request`. An answer with "error" becomes a failure. -ESRCH if none listens. */
int channel_ask(const char *folder, json_t *request, json_t **answer);

/* ---- files.c: the tmpfs with the tools' settings, the store's keys and carrelfs-verify ---- */

int files_copy_program(const char *source, const char *target);
/* Writes a file with the owner and mode in `like`: in place, since it may be mounted already. */
int files_put(const char *path, const struct cfs_buf *text, const struct stat *like);
/* Mounts it in the container's folder, and copies carrelfs-verify into it. */
int files_mount(const char *folder);
/* Builds a container's launch in the part of it that is for a view at `options.cache_at`, and puts
 * the launch into `answer`. */
int files_write(const char *folder, struct cfs_launch_options options, json_t *answer);

/* ---- project.c: the container's working directory ---- */

/* Where it is on the host, or NULL if it is in a mount that starts empty. */
json_t *project_locate(const struct cfs_image *image, const char *directory);
/* cfs_prefetch_gather() for such a place, or NULL. Its notes, and later those of giving, are
 * appended to `notes`. */
struct cfs_prefetch *project_gather(const struct cfs_store *store, const json_t *project,
                                    struct cfs_prefetch_options options, json_t *notes);

/* ---- provision.c: the view, the files and the gateway that a supervisor holds ---- */

/* The container or pod that is provided for. All of it is borrowed. */
struct tenant {
    const struct cfs_config *settings;
    struct cfs_store *store;
    const char *name;
    bool is_pod;
    bool is_run;      /* the real runtime starts it at once, with no `start` */
    bool administers; /* it has NET_ADMIN */
    char hostname[256];
};
/* It lasts as long as the supervisor's process. */
struct provision {
    struct tenant tenant;
    char *folder, *view;
    struct cfs_digest base;
    struct cfs_mount_options mount;
    struct cfs_upstreams *upstreams;
    struct cfs_package_log *log;
    struct cfs_gateway *gateway; /* NULL if there is to be none */
    bool has_files, started, listening;
    json_t *resolver;          /* what the first container told of its names */
    struct cfs_buf prefetches; /* pointers, of which some are NULL */
    pid_t keeper;
    int network_fd;
};
struct provision provision_begin(const struct tenant *tenant);
/* Serves a container's request for the view, which the first one makes. It fills `answer`. A
 * prefetch ends when the socket `asker` hangs up. */
int provision_join(struct provision *provision, int asker, const json_t *request, json_t *answer);
/* Gives it the network namespace, once the real runtime has made it. */
int provision_connect(struct provision *provision, pid_t container);
/* Says that the engine has made all of the network that it will, and is about to start it. */
int provision_start(struct provision *provision);
/* Stops the gateway and unmounts the view. */
void provision_end(struct provision *provision);

/* ---- network.c, in the wrapper ---- */

/* Refuses the host's network, leaves the engine's, and fills in what `tenant` has about it. */
int network_prepare(json_t *spec, struct tenant *tenant);
/* What the supervisor needs of the image, as `given` below. */
json_t *network_describe(const struct cfs_image *image);
/* Fits the variables of a supervisor's answer to the image, and adds the mounts. */
int network_apply(struct creation *creation, json_t *answer);

/* ---- sessions.c: what a process takes along when it changes its user ---- */

int sessions_keep_trust(struct creation *creation, const json_t *variables);
int sessions_leave_view(struct creation *creation, const json_t *answer);

/* ---- resolver.c, in the supervisor ---- */

/* Makes the files, and sets "mounts" in `given`. */
int resolver_begin(const struct provision *provision, json_t *given);
int resolver_connect(const struct provision *provision);

/* ---- supervisor.c, create.c ---- */

/* Claims the container's folder and leaves a supervisor listening there. */
int supervisor_start(const struct tenant *tenant);
/* Prepares the bundle for the real runtime's `create` or `run`. */
int runtime_create(const struct invocation *call, struct cfs_config *settings);

#endif
