/* Adding the variables to a process, at `create` and at `exec`. The runtime cannot tell an image's
 * variable from the user's, so it keeps both. */
#include "internal.h"

#include <fnmatch.h>
#include <strings.h>

static bool sets_name(const json_t *settings, size_t count, const char *setting)
{
    size_t size = strcspn(setting, "=") + 1;
    /* npm and pnpm read their names in either case. */
    bool any_case = fnmatch("?(p)npm_config_*", setting, FNM_CASEFOLD | FNM_EXTMATCH) == 0;
    for (size_t i = 0; i < count; i++) {
        const char *other = json_string_value(json_array_get(settings, i));
        if (other && (strncmp(other, setting, size) == 0 ||
                      (any_case && strncasecmp(other, setting, size) == 0 && other[size])))
            return true;
    }
    return false;
}

void variables_apply(const json_t *answer, json_t *process, json_t *added)
{
    /* An image may have built in what `carrelfs env` prints. That is no choice of the user's, and
     * it would lead some tools around the gateway. */
    json_t *settings = json_array();
    const json_t *given = json_object_get(process, "env");
    for (size_t i = 0; i < json_array_size(given); i++)
        if (!has_text(json_object_get(answer, "replaces"),
                      json_string_value(json_array_get(given, i))))
            json_array_append(settings, json_array_get(given, i));

    size_t kept = json_array_size(settings);
    json_t *ours = json_object_get(answer, "for_others"), *value = NULL;
    if (!ours || process_user(process) == number_at(answer, "owner"))
        ours = json_object_get(answer, "variables");
    const char *name = NULL;
    json_object_foreach (ours, name, value) {
        json_auto_t *setting = json_sprintf("%s=%s", name, json_string_value(value));
        if (sets_name(settings, kept, json_string_value(setting)))
            continue;
        json_array_append(settings, setting);
        json_array_append(added, setting);
    }
    json_object_set_new(process, "env", settings);
}
