#include "carrelfs/catalog/sbom.h"

#include "build-info.h"
#include "carrelfs/catalog/package-index.h"
#include "carrelfs/common/facts.h"

#include <sodium.h>
#include <string.h>

/* A random UUID, as RFC 4122 lays it out. */
static json_t *serial_number(void)
{
    uint8_t bytes[16];
    char hex[2 * sizeof bytes + 1];
    randombytes_buf(bytes, sizeof bytes);
    bytes[6] = (bytes[6] & 0x0f) | 0x40;
    bytes[8] = (bytes[8] & 0x3f) | 0x80;
    sodium_bin2hex(hex, sizeof hex, bytes, sizeof bytes);
    return json_sprintf("urn:uuid:%.8s-%.4s-%.4s-%.4s-%s", hex, hex + 8, hex + 12, hex + 16,
                        hex + 20);
}

/* Takes over the reference to `subject`. The values of `components` are listed. */
static json_t *document(json_t *subject, json_t *components)
{
    json_t *list = json_array(), *component = NULL;
    const char *purl = NULL;
    json_object_foreach (components, purl, component)
        json_array_append(list, component);
    return json_pack("{ss ss ss so si s{so s{s[{ss ss ss}]} so} so}", "$schema",
                     "http://cyclonedx.org/schema/bom-1.6.schema.json", "bomFormat", "CycloneDX",
                     "specVersion", "1.6", "serialNumber", serial_number(), "version", 1,
                     "metadata", "timestamp", json_sprintf("%.19sZ", cfs_time_text(cfs_now()).text),
                     "tools", "components", "type", "application", "name", "carrelfs", "version",
                     CFS_VERSION, "component", subject, "components", list);
}

/* Lends the component, which is made if it is missing. */
static json_t *component_for(json_t *components, const char *purl)
{
    struct cfs_purl parts;
    if (json_object_get(components, purl) || cfs_purl_parse(purl, &parts) < 0)
        return json_object_get(components, purl);
    const struct cfs_ecosystem *facts = cfs_ecosystem(parts.type);
    char *slash = facts->whole_name ? NULL : strrchr(parts.name, '/');
    if (slash)
        *slash = '\0';
    json_t *component = json_pack("{ss ss ss* ss ss ss s[]}", "type", "library", "bom-ref", purl,
                                  "group", slash && !facts->vendor ? parts.name : NULL, "name",
                                  slash ? slash + 1 : parts.name, "version", parts.version, "purl",
                                  purl, "properties");
    json_object_set_new(components, purl, component);
    return component;
}

/* Takes over the reference to `item`. */
static void add_once(json_t *list, json_t *item)
{
    json_auto_t *owned = item;
    size_t i = 0;
    const json_t *other = NULL;
    json_array_foreach (list, i, other)
        if (json_equal(other, item))
            return;
    json_array_append(list, owned);
}

static void add_property(json_t *component, const char *name, const char *value)
{
    add_once(json_object_get(component, "properties"),
             json_pack("{ss ss}", "name", name, "value", value));
}

/* A hash is the component's only if it has one archive, and not, say, a wheel for each platform. */
static int add_package(struct cfs_tree *tree, const struct cfs_inventory_package *package,
                       json_t *components)
{
    json_t *component = component_for(components, package->purl);
    json_auto_t *hashes = json_array();
    for (size_t i = 0; i < package->part_count; i++) {
        const struct cfs_part *part = &package->parts[i];
        cfs_autofree char *folder = cfs_memdup(part->path, strcspn(part->path, "/"));
        cfs_autofree char *form = cfs_escape(folder);
        add_property(component, "carrelfs:form", form);
        struct cfs_entry entry;
        if (part->kind != CFS_PART_ARCHIVE)
            continue;
        CFS_TRY(cfs_tree_resolve(tree, part->path, &entry));
        add_once(hashes, json_pack("{ss ss}", "alg", "SHA-256", "content",
                                   cfs_hex(&entry.content.digest).text));
    }
    if (json_array_size(hashes) == 1)
        json_object_set(component, "hashes", hashes);
    return 0;
}

int cfs_sbom_of_base(const struct cfs_store *store, const struct cfs_profiles *profiles,
                     const struct cfs_digest *id, const char *name, json_t **out)
{
    cfs_auto(cfs_base) base = NULL;
    cfs_auto(cfs_inventory) inventory = NULL;
    cfs_auto(cfs_reader) reader = NULL;
    CFS_TRY(cfs_base_open(store, id, &base));
    CFS_TRY(cfs_inventory_of_base(profiles, store, base, &inventory));
    CFS_TRY(cfs_reader_new(store, -1, &reader));
    cfs_auto(cfs_tree) tree = cfs_tree_new(base, reader);
    json_auto_t *components = json_object();
    size_t count = 0;
    const struct cfs_inventory_package *packages = cfs_inventory_list(inventory, &count);
    for (size_t i = 0; i < count; i++)
        CFS_TRY(add_package(tree, &packages[i], components));
    *out = document(json_pack("{ss ss ss ss}", "type", "container", "name", name, "version",
                              cfs_hex(id).text, "description", "A carrelfs base"),
                    components);
    return 0;
}

int cfs_sbom_of_principal(const struct cfs_store *store, const struct cfs_profiles *profiles,
                          const char *principal, json_t *warnings, json_t **out)
{
    json_auto_t *log = NULL, *components = json_object();
    CFS_TRY(cfs_packages_of_principal(store, profiles, principal, &log));
    json_array_extend(warnings, json_object_get(log, "warnings"));
    size_t i = 0;
    const json_t *use = NULL;
    json_array_foreach (json_object_get(log, "packages"), i, use)
        add_property(component_for(components, cfs_json_text(use, "purl")), "carrelfs:from",
                     cfs_json_text(use, "from"));
    *out = document(json_pack("{ss ss ss}", "type", "application", "name", principal, "description",
                              "The packages that one carrelfs principal got"),
                    components);
    return 0;
}
