/* A registry on the host's loopback, and two sides that reach it: each from a network namespace and
 * through a gateway of its own, or both over the host's network. */
#ifndef CARRELFS_DRILL_NETWORK_H
#define CARRELFS_DRILL_NETWORK_H

#include "drill/rig.h"

/* The registry takes this long over a package that no one has asked it for yet. */
#define DRILL_MISS_MS 1
#define DRILL_COUNTER_HEADER "X-Requests: "

/* It is as careless as a shared proxy can be. It keeps what is PUT, makes a folder for MKCOL, lists
 * a path that ends in '/', counts its requests in a header and in its errors, and has every package
 * whose name starts with "package", which it sends in chunks only the first time. */
_Noreturn void drill_registry_serve(int listener);

struct drill_network;
/* `config` is NULL for the host's network. Otherwise `views` are the folders that the gateways find
 * registry copies in. It forks, so the process must have one thread. */
int drill_network_new(const struct cfs_config *config, const char *const views[DRILL_SIDES],
                      struct drill_network **out);
/* The registry's port, on 127.0.0.1. */
uint16_t drill_network_port(const struct drill_network *network);
/* A TCP socket in one side's namespace. */
int drill_network_socket(struct drill_network *network, int side);
/* Sends one request for the registry from there. Gives the status, and appends the whole answer. */
int drill_network_ask(struct drill_network *network, int side, const char *method, const char *path,
                      struct cfs_buf *answer);
void drill_network_free(struct drill_network *network);
CFS_DEFINE_AUTO(drill_network, drill_network_free)

/* Both are for 127.0.0.1. The first gives the port that the kernel chose. */
int drill_listen(int socket);
int drill_connect(int socket, uint16_t port);

#endif
