/* `create` and `run`: getting a view for the container, and putting it into the bundle. */
#include "internal.h"

#define SPEC_FILE "config.json"
/* What was added to a bundle, so that one that is used again starts from its own text. */
#define ADDED_FILE "carrelfs-added.json"

static json_t *hooks_of(json_t *spec)
{
    return spec_member(spec_member(spec, "hooks", json_object), "createRuntime", json_array);
}

static void remove_earlier_additions(int bundle, json_t *spec)
{
    json_auto_t *added = NULL;
    if (cfs_json_load(bundle, ADDED_FILE, &added) < 0)
        return;
    json_t *lists[] = {json_object_get(spec, "mounts"), hooks_of(spec),
                       json_object_get(json_object_get(spec, "linux"), "maskedPaths"),
                       json_object_get(json_object_get(spec, "linux"), "readonlyPaths"),
                       json_object_get(json_object_get(spec, "process"), "env")};
    for (size_t i = 0; i < CFS_COUNT(lists); i++)
        for (size_t j = 0; j < json_array_size(added); j++)
            for (size_t at = json_array_size(lists[i]); at-- > 0;)
                if (json_equal(json_array_get(lists[i], at), json_array_get(added, j)))
                    json_array_remove(lists[i], at);
}

/* Neither a volume nor the image's files may be hidden, and a symlink may lead to either. */
static bool is_taken(const struct creation *creation, const char *path)
{
    cfs_autoclose int fd = image_open(creation->root, path, O_PATH | O_NOFOLLOW, 0);
    struct stat file;
    return cfs_image_has_volume_within(&creation->image, path) ||
           image_has_files(creation->root, path) ||
           (fd >= 0 && fstat(fd, &file) == 0 && !S_ISDIR(file.st_mode));
}

/* Asks the supervisor of the container or pod `holder` for its view. */
static int join(struct creation *creation, const char *holder)
{
    json_t *spec = creation->spec;
    uid_t uid = 0;
    gid_t gid = 0;
    CFS_TRY(spec_owner(spec, &uid, &gid));
    const char *cache_at = is_taken(creation, CFS_SANDBOX_CACHE) ? OTHER_CACHE : CFS_SANDBOX_CACHE;
    if (is_taken(creation, cache_at))
        return cfs_fail(-EEXIST, "the container has something of its own at both " CFS_SANDBOX_CACHE
                                 " and " OTHER_CACHE ", so there is no place for its view");
    cfs_autofree char *folder = folder_path(creation->store->path, holder);
    bool in_pod = holder != creation->name;
    json_auto_t *folders = lifetime_folders(spec, creation->bundle, creation->call->id);
    json_t *process = json_object_get(spec, "process");
    json_auto_t *answer = NULL;
    CFS_TRY(channel_ask(folder,
                        json_pack("{s:b, s:I, s:I, s:s, s:s*, s:o*, s:o, s:o}", "in_pod", in_pod,
                                  "uid", (json_int_t)uid, "gid", (json_int_t)gid, "cache_at",
                                  cache_at, "network", spec_joined_network(spec), "project",
                                  project_locate(&creation->image, cfs_json_text(process, "cwd")),
                                  "resolver", network_describe(&creation->image), "labels",
                                  spec_labels(spec, creation->call->id, in_pod, folders)),
                        &answer));
    if (json_is_true(json_object_get(answer, "outside_pod")))
        return -ESRCH;
    const json_t *notes = json_object_get(answer, "notes");
    for (size_t i = 0; i < json_array_size(notes); i++)
        runtime_note(creation->call, json_string_value(json_array_get(notes, i)));
    const json_t *warnings = json_object_get(answer, "warnings");
    for (size_t i = 0; i < json_array_size(warnings); i++)
        runtime_warn(creation->call, json_string_value(json_array_get(warnings, i)));

    cfs_autofree char *covers = folder_covers(folder, creation->name);
    CFS_TRY(cfs_make_path(covers, 0700));
    creation->covers = covers;
    CFS_TRY(network_apply(creation, answer));
    /* A container that starts again keeps its choice, whatever it has since put in its home. */
    json_auto_t *record = in_pod ? NULL : cfs_views_holder(creation->store, creation->name);
    if (!record)
        record = json_pack("{s:O, s:o}", "folders", folders, "own_caches",
                           caches_of_its_own(creation, answer, uid));
    if (!in_pod)
        json_object_set(answer, "holder", record);
    caches_choose(answer, cache_at, json_object_get(record, "own_caches"), spec, uid);
    variables_apply(answer, process, creation->added);
    CFS_TRY(sessions_leave_view(creation, answer));
    CFS_TRY(placed_apply(creation, answer));
    CFS_TRY(mounts_apply(creation, answer, cache_at));
    return folder_save_answer(folder, creation->name, answer);
}

static int supervise(struct creation *creation, bool is_pod)
{
    cfs_autostrings struct cfs_strings warnings = {0};
    json_auto_t *chosen = json_object();
    /* Not every engine or harness can set an annotation. A date only ever hides more. */
    const char *date = spec_variable(creation->spec, "CARRELFS_AS_OF");
    if (date && *date)
        json_object_set_new(chosen, "carrelfs.as_of", json_string(date));
    json_object_update(chosen, json_object_get(creation->spec, "annotations"));
    CFS_TRY(cfs_runtime_settings_annotate(creation->settings, chosen, &warnings));
    for (size_t i = 0; i < warnings.count; i++)
        runtime_warn(creation->call, warnings.items[i]);
    struct tenant tenant = {.settings = creation->settings,
                            .store = creation->store,
                            .name = creation->name,
                            .is_pod = is_pod,
                            .is_run = strcmp(creation->call->command, "run") == 0};
    CFS_TRY(network_prepare(creation->spec, &tenant));
    CFS_TRY(supervisor_start(&tenant));
    cfs_autofree char *program = cfs_sibling_path(CFS_RUNTIME_PROGRAM);
    cfs_autofree char *folder = folder_path(creation->store->path, creation->name);
    creation_add(creation, hooks_of(creation->spec), false,
                 json_pack("{s:s, s:[s, s, s]}", "path", program, "args", CFS_RUNTIME_PROGRAM,
                           HOOK_ARGUMENT, folder));
    return 0;
}

static int edit_spec(struct creation *creation)
{
    /* An image can set annotations in some engines. It cannot know its container's id, so it cannot
     * pass for a sandbox; and the pod's supervisor takes only those in the pod's own network. */
    const char *sandbox = spec_sandbox_id(creation->spec);
    if (sandbox && strcmp(sandbox, creation->call->id) == 0)
        return supervise(creation, true);
    if (sandbox) {
        cfs_autofree char *pod = container_name(creation->call->root, sandbox);
        int rc = join(creation, pod);
        if (rc != -ESRCH)
            return rc;
        runtime_warn(creation->call, "this container names a pod that has no view, or whose "
                                     "network it does not share, so it gets a view of its own");
    }
    CFS_TRY(supervise(creation, false));
    return join(creation, creation->name);
}

int runtime_create(const struct invocation *call, struct cfs_config *settings)
{
    const char *given = call->bundle ? call->bundle : ".";
    cfs_autofree char *path = realpath(given, NULL);
    if (!path)
        return cfs_fail_errno("cannot find the bundle %s", given);
    cfs_autoclose int bundle = cfs_open_dir(AT_FDCWD, path);
    CFS_TRY(bundle);
    oci_autofile struct oci_file spec = {0};
    CFS_TRY(oci_file_load(bundle, SPEC_FILE, &spec));
    if (!json_is_object(json_object_get(spec.json, "process")))
        return cfs_fail(-EINVAL, "the bundle's " SPEC_FILE " has no \"process\"");
    remove_earlier_additions(bundle, spec.json);

    cfs_auto(cfs_store) store = NULL;
    CFS_TRY(cfs_store_open(settings->store, settings->leaky_cached_reads, &store));
    cfs_autofree char *name = container_name(call->root, call->id);
    json_auto_t *added = json_array();
    cfs_autoimage struct cfs_image image = {0};
    spec_read_image(spec.json, path, &image);
    cfs_autoclose int root = cfs_open_dir(AT_FDCWD, image.root);
    struct creation creation = {call, settings, store, spec.json, added, name, path, image, root};
    CFS_TRY(kernel_close(&creation));
    CFS_TRY(edit_spec(&creation));

    cfs_autofree char *record = cfs_format("%s/" ADDED_FILE, path);
    if (json_dump_file(added, record, JSON_COMPACT) < 0)
        return cfs_fail_errno("cannot write %s", record);
    return oci_file_save(bundle, SPEC_FILE, &spec);
}
