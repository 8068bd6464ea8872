/* Opening a gateway's sockets. A child does it, since a process that is not root must enter the
 * sandbox's user namespace to do so, and cannot leave it again. */
#include "launch/network/internal.h"

#include "gateway/protocol.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <linux/nsfs.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum { DNS_PORT = 53, HTTP_PORT = 80, HTTPS_PORT = 443 };

static int open_socket(enum cfs_socket_role role, const struct cfs_address *address, uint16_t port)
{
    union {
        struct sockaddr any;
        struct sockaddr_in v4;
        struct sockaddr_in6 v6;
    } at = {.v6 = {.sin6_family = (sa_family_t)address->family, .sin6_port = htons(port)}};
    bool v6 = address->family == AF_INET6;
    memcpy(v6 ? (void *)&at.v6.sin6_addr : &at.v4.sin_addr, address->bytes, address->size);
    bool stream = role != CFS_LISTEN_NAMES && role != CFS_ASK_NAMES;
    cfs_autoclose int fd = socket(
        address->family, (stream ? SOCK_STREAM : SOCK_DGRAM) | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    /* IP_FREEBIND, because the loopback may not be up yet. */
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){stream}, sizeof(int)) < 0 ||
        setsockopt(fd, IPPROTO_IP, IP_FREEBIND, &(int){1}, sizeof(int)) < 0 ||
        (role == CFS_ASK_NAMES ? connect(fd, &at.any, sizeof at) : bind(fd, &at.any, sizeof at)) <
            0 ||
        (stream && listen(fd, SOMAXCONN) < 0))
        return cfs_errno();
    return cfs_steal_fd(&fd);
}

/* ---- In the child ---- */

/* Places may share a socket, so one that is taken is no failure. */
static int offer(struct cfs_gateway_sockets *out, enum cfs_socket_role role,
                 struct cfs_address address, uint16_t port, bool needed)
{
    int fd = open_socket(role, &address, port);
    int rc = fd < 0 ? cfs_fail_errno("the gateway cannot listen on port %u", port)
                    : cfs_gateway_sockets_add(out, role, fd);
    return needed && rc != -EADDRINUSE ? rc : 0;
}

/* No route leads out of a loopback, so a place on the host's is served on the sandbox's own. */
static int offer_places(struct cfs_gateway_sockets *out, const struct cfs_places *places,
                        size_t from, size_t to, bool loopback)
{
    for (size_t i = from; i < to; i++) {
        const struct cfs_place *place = &places->items[i];
        struct cfs_address address = cfs_address_parse(place->host);
        if (!loopback && address.family != AF_INET6)
            address = cfs_address_parse("0.0.0.0");
        if (gateway_is_loopback(place->host) == loopback)
            CFS_TRY(offer(out, CFS_LISTEN_DIRECT, address, place->port, i < places->own));
    }
    return 0;
}

/* A user other than root has the right to do so only from the user namespace that owns it. */
static int enter(int netns_fd)
{
    if (setns(netns_fd, CLONE_NEWNET) == 0)
        return 0;
    cfs_autoclose int users = errno == EPERM ? ioctl(netns_fd, NS_GET_USERNS) : -1;
    if (users < 0 || setns(users, CLONE_NEWUSER) < 0 || setns(netns_fd, CLONE_NEWNET) < 0)
        return cfs_fail_errno("cannot enter the sandbox's network namespace");
    return 0;
}

/* A sandbox with no capability can then serve on ports 80 and 443, as it can under Docker. The
 * setting is the namespace's own. */
static void open_low_ports(void)
{
    cfs_autoclose int fd =
        open("/proc/sys/net/ipv4/ip_unprivileged_port_start", O_WRONLY | O_CLOEXEC);
    (void)cfs_write_all(fd, "0", 1);
}

/* The view's places come last, so that they cannot use up the room for the operator's. Gives the
 * slot. */
static int open_inside(struct cfs_gateway_sockets *out, const struct cfs_places *places,
                       const struct cfs_network_options *options, const struct cfs_strings *servers)
{
    CFS_TRY(enter(options->netns_fd));
    if (options->low_ports)
        open_low_ports();
    for (size_t i = 0; i < servers->count; i++)
        CFS_TRY(offer(out, CFS_ASK_NAMES, cfs_address_parse(servers->items[i]), DNS_PORT, false));
    CFS_TRY(offer_places(out, places, 0, places->own, true));

    int slot = network_link(places, options);
    CFS_TRY(slot);
    CFS_TRY(offer(out, CFS_LISTEN_NAMES,
                  network_end_address(AF_INET, (unsigned)slot, NETWORK_GATEWAY), DNS_PORT, true));
    CFS_TRY(offer(out, CFS_LISTEN_DIRECT, cfs_address_parse("0.0.0.0"), HTTP_PORT, true));
    CFS_TRY(offer(out, CFS_LISTEN_DIRECT, cfs_address_parse("0.0.0.0"), HTTPS_PORT, true));
    CFS_TRY(offer_places(out, places, 0, places->count, false));

    CFS_TRY(enter(options->netns_fd));
    CFS_TRY(offer_places(out, places, places->own, places->count, true));
    return slot;
}

/* ---- In the parent ---- */

/* The child has this process's own table of descriptors, so what it opens stays open here. */
static int open_by_child(const struct cfs_places *places, const struct cfs_network_options *options,
                         const struct cfs_strings *servers, struct cfs_gateway_sockets *out)
{
    struct outcome {
        struct cfs_gateway_sockets sockets;
        int slot;
        char why[CFS_KIB];
    } *shared =
        mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (shared == MAP_FAILED)
        return cfs_fail_errno("cannot start a process");
    *shared = (struct outcome){*out, -EIO, "the process that makes the sandbox's network has died"};
    pid_t child = (pid_t)syscall(SYS_clone, CLONE_FILES | SIGCHLD, NULL, NULL, NULL, NULL);
    if (child == 0) {
        shared->slot = open_inside(&shared->sockets, places, options, servers);
        (void)snprintf(shared->why, sizeof shared->why, "%s", cfs_error());
        _exit(EXIT_SUCCESS);
    }
    int rc = child < 0 || TEMP_FAILURE_RETRY(waitpid(child, NULL, 0)) < 0
                 ? cfs_fail_errno("cannot start a process")
             : shared->slot < 0 ? cfs_fail(shared->slot, "%s", shared->why)
                                : shared->slot;
    *out = shared->sockets;
    (void)munmap(shared, sizeof *shared);
    return rc;
}

/* The links that are removed must never be the host's. */
static int check_is_another(int netns_fd)
{
    struct stat theirs, ours;
    if (fstat(netns_fd, &theirs) < 0 || stat("/proc/self/ns/net", &ours) < 0)
        return cfs_fail_errno("cannot tell the sandbox's network from the host's");
    return theirs.st_dev == ours.st_dev && theirs.st_ino == ours.st_ino
               ? cfs_fail(-EINVAL, "the sandbox is on the host's network")
               : 0;
}

int cfs_network_connect(struct cfs_gateway *gateway, const struct cfs_network_options *options,
                        struct cfs_buf *resolv_conf)
{
    CFS_TRY(check_is_another(options->netns_fd));
    cfs_autosockets struct cfs_gateway_sockets sockets = {0};
    cfs_autostrings struct cfs_strings servers = {0};
    cfs_autobuf struct cfs_buf rest = {0};
    if (options->keep)
        network_read_resolv_conf(options->engine_resolv_conf, &servers, &sockets.domains, &rest);
    /* A server on the sandbox's loopback is the engine itself, and knows names of any form. Any
     * other may be outside the host. */
    sockets.forward_all = servers.count == 1 && gateway_is_loopback(servers.items[0]);

    struct cfs_places places = cfs_gateway_places(gateway);
    int slot = open_by_child(&places, options, &servers, &sockets);
    CFS_TRY(slot);
    sockets.first_address = network_names_address((unsigned)slot) + 1;
    struct cfs_address server = network_end_address(AF_INET, (unsigned)slot, NETWORK_GATEWAY);
    char text[INET_ADDRSTRLEN];
    if (resolv_conf)
        cfs_buf_printf(resolv_conf, "nameserver %s\n%s",
                       inet_ntop(AF_INET, server.bytes, text, sizeof text),
                       rest.size ? (char *)rest.data : "");
    return cfs_gateway_serve(gateway, &sockets);
}
