/* Closing the places in the kernel where one container could leave something for the next. */
#include "internal.h"

#include <ctype.h>

/* Kubernetes gives a container no seccomp profile unless its pod asks, and Podman's allows keyctl.
 */
static void deny_calls(json_t *spec)
{
    json_t *profile = spec_member(spec_member(spec, "linux", json_object), "seccomp", json_object);
    if (!cfs_json_text(profile, "defaultAction"))
        json_object_update_new(
            profile, json_pack("{s:s, s:[s, s, s, s, s]}", "defaultAction", "SCMP_ACT_ALLOW",
                               "architectures", "SCMP_ARCH_X86_64", "SCMP_ARCH_X86",
                               "SCMP_ARCH_X32", "SCMP_ARCH_AARCH64", "SCMP_ARCH_ARM"));
    json_t *rules = spec_member(profile, "syscalls", json_array);
    json_t *denied = json_array();
    for (const char *const *call = (const char *const[]){CFS_DENIED_CALLS, NULL}; *call; call++)
        json_array_append_new(denied, json_string(*call));
    for (size_t i = json_array_size(rules); i-- > 0;) {
        json_t *names = json_object_get(json_array_get(rules, i), "names");
        for (size_t j = json_array_size(names); j-- > 0;)
            if (has_text(denied, json_string_value(json_array_get(names, j))))
                json_array_remove(names, j);
        if (!json_array_size(names))
            json_array_remove(rules, i);
    }
    json_array_append_new(rules, json_pack("{s:o, s:s, s:i}", "names", denied, "action",
                                           "SCMP_ACT_ERRNO", "errnoRet", ENOSYS));
}

/* /proc lists its processes last. They are not read, since that would take a time that counts those
 * of other sandboxes. */
static int list_proc_files(struct cfs_strings *out)
{
    cfs_autoclose int proc = cfs_open_dir(AT_FDCWD, "/proc");
    CFS_TRY(proc);
    _Alignas(struct dirent64) char few[sizeof(struct dirent64)];
    ssize_t size = 0;
    while ((size = getdents64(proc, few, sizeof few)) > 0)
        for (const char *at = few; at < few + size; at += ((struct dirent64 *)at)->d_reclen) {
            const char *name = ((struct dirent64 *)at)->d_name;
            if (isdigit((unsigned char)name[0]))
                return 0;
            if (name[0] != '.')
                cfs_strings_add(out, name);
        }
    return size < 0 ? cfs_fail_errno("cannot list /proc") : 0;
}

/* The kernel keeps one mode and owner for a file such as /proc/cpuinfo, whichever /proc it is
 * changed in. It lets nobody change those of /proc/sys, or of a process's own files. */
static int fix_proc_modes(struct creation *creation)
{
    json_t *linux_part = spec_member(creation->spec, "linux", json_object);
    json_t *fixed = spec_member(linux_part, "readonlyPaths", json_array);
    cfs_autostrings struct cfs_strings names = {0};
    CFS_TRY(list_proc_files(&names));
    for (size_t i = 0; i < names.count; i++) {
        cfs_autofree char *path = cfs_format("/proc/%s", names.items[i]);
        struct stat file;
        if (strcmp(names.items[i], "sys") != 0 && lstat(path, &file) == 0 &&
            !S_ISLNK(file.st_mode) && !has_text(fixed, path) &&
            !has_text(json_object_get(linux_part, "maskedPaths"), path))
            creation_add(creation, fixed, false, json_string(path));
    }
    return 0;
}

int kernel_close(struct creation *creation)
{
    deny_calls(creation->spec);
    /* Root in a user namespace does not own those files. */
    return spec_namespace(creation->spec, "user") ? 0 : fix_proc_modes(creation);
}
