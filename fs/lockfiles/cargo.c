/* Cargo.lock. It does not say which platform needs a crate, so all are listed, as `cargo fetch`
 * takes all. */
#include "lockfiles/reader.h"

#include "carrelfs/common/routes.h"

#define SPARSE "sparse+"

int read_cargo(const char *text, struct listing *listing)
{
    json_auto_t *root = NULL;
    CFS_TRY(cfs_toml_parse(text, strlen(text), &root));
    const json_t *packages = json_object_get(root, "package");
    CFS_TRY(listing_count(listing, json_array_size(packages)));
    for (size_t i = 0; i < json_array_size(packages); i++) {
        const json_t *item = json_array_get(packages, i);
        const char *name = cfs_json_text(item, "name");
        const char *source = cfs_json_text(item, "source");
        const char *checksum = cfs_json_text(item, "checksum");
        if (!name || !source)
            continue;
        /* The default registry is written as a git index, however cargo reaches it. */
        const char *index = cfs_has_prefix(source, SPARSE) ? source + strlen(SPARSE) : NULL;
        if (!index && !cfs_has_prefix(source, "registry+")) {
            listing_leave_out(listing, source);
            continue;
        }
        listing_add(listing,
                    json_pack("{s:s, s:s*, s:s, s:s, s:o*}", "kind", "cargo", "index", index,
                              "crate", name, "version", cfs_json_text(item, "version"), "digest",
                              checksum ? json_sprintf("sha256:%s", checksum) : NULL));
        /* Cargo looks each crate up in the index, even when the lockfile is complete. */
        cfs_autofree char *path = cfs_crate_index_path(name);
        listing_add(listing, json_pack("{s:s, s:s*, s:s, s:b}", "kind", "cargo", "index", index,
                                       "path", path, "metadata", true));
    }
    return 0;
}
