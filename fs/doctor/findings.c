/* The list that the checks fill. */
#include "carrelfs/doctor/doctor.h"

#include <stdlib.h>

const char *cfs_health_name(enum cfs_health health)
{
    static const char *const names[] = {"ok", "note", "warning", "failed"};
    return names[health];
}

void cfs_findings_add(struct cfs_findings *findings, const char *check, enum cfs_health health,
                      const char *format, ...)
{
    struct cfs_finding finding = {.check = cfs_strdup(check), .health = health};
    va_list arguments;
    va_start(arguments, format);
    finding.message = cfs_vformat(format, arguments);
    va_end(arguments);
    findings->items = cfs_resize(findings->items, findings->count + 1, sizeof(finding));
    findings->items[findings->count++] = finding;
}

void cfs_findings_clear(struct cfs_findings *findings)
{
    for (size_t i = 0; i < findings->count; i++) {
        free(findings->items[i].check);
        free(findings->items[i].message);
    }
    free(findings->items);
    *findings = (struct cfs_findings){0};
}
