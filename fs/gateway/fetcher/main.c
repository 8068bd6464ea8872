/* carrelfs-fetcher: asks the operator's registries. */
#include "gateway/fetcher/fetcher.h"

#include <stdlib.h>
#include <unistd.h>

static int set_up(struct fetcher *fetcher)
{
    CFS_TRY(gateway_process_begin(GATEWAY_FETCHER, &fetcher->settings));
    fetcher->record_dir = fetcher->settings.recording ? FETCHER_RECORD_FD : -1;
    CFS_TRY(fetcher_clients_begin(FETCHER_AUTHORITIES_FD));
    return fetcher_confine(fetcher->record_dir);
}

int main(void)
{
    static struct fetcher fetcher;
    gateway_process_ready(set_up(&fetcher));
    fetcher_serve(&fetcher, GATEWAY_PEER_FD);
    _exit(EXIT_SUCCESS);
}
