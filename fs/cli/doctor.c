/* carrelfs doctor */
#include "carrelfs/doctor/doctor.h"
#include "cli/cli.h"

#include <stdio.h>

static int run(struct cli *cli)
{
    __attribute__((cleanup(cfs_findings_clear))) struct cfs_findings findings = {0};
    cfs_doctor_host(&cli->config, &findings);
    cfs_doctor_runtime(&cli->config, cli_values(cli, "engine-config"), &findings);
    if (cli->arg_count > 0)
        CFS_TRY(cfs_doctor_project(&cli->config, cli->args[0], &findings));

    bool ok = true;
    json_auto_t *checks = json_array();
    for (size_t i = 0; i < findings.count; i++) {
        const struct cfs_finding *finding = &findings.items[i];
        const char *status = cfs_health_name(finding->health);
        cfs_autofree char *message = cfs_escape(finding->message);
        ok = ok && finding->health != CFS_HEALTH_FAILED;
        if (cli->json)
            json_array_append_new(checks, json_pack("{ss ss ss}", "name", finding->check, "status",
                                                    status, "message", message));
        else
            printf("%-8s %-11s %s\n", status, finding->check, message);
    }
    if (cli->json)
        cli_print_json(json_pack("{sb sO}", "ok", ok, "checks", checks));
    return ok ? CLI_DONE : CLI_FAILED;
}

static const struct cli_option OPTIONS[] = {
    {"engine-config", 0, "FILE",
     "check this engine's config, Compose file or RuntimeClass; may be repeated"},
    {0},
};

CLI_COMMAND(doctor, .name = "doctor", .usage = "[PROJECT]",
            .summary = "Check this host and the store, and why a project would miss the cache",
            .details = "It checks FUSE, bubblewrap, the profiles, the store's permissions, "
                       "free space and quotas, and how container engines use carrelfs-runtime. The "
                       "exit status is 1 if a check failed; a warning "
                       "leaves it 0.",
            .group = CLI_GROUP_UPKEEP, .options = OPTIONS, .max_args = 1, .run = run)
