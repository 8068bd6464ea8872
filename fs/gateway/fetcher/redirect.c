/* Which redirects are followed. Anyone who can publish to a registry may be able to choose where it
 * redirects, and the fetcher stands inside the operator's network. */
#include "gateway/fetcher/fetcher.h"

#include <arpa/inet.h>
#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void free_part(char **part)
{
    curl_free(*part);
}
#define autopart __attribute__((cleanup(free_part)))

/* With libcurl's own parser, so that this is the host that it would connect to. */
int fetcher_place_of(const char *url, struct fetcher_place *out)
{
    autopart char *scheme = NULL;
    autopart char *host = NULL;
    autopart char *port = NULL;
    autopart char *path = NULL;
    CURLU *parts = curl_url();
    bool parsed = parts && !curl_url_set(parts, CURLUPART_URL, url, 0) &&
                  !curl_url_get(parts, CURLUPART_SCHEME, &scheme, 0) &&
                  !curl_url_get(parts, CURLUPART_HOST, &host, 0) &&
                  !curl_url_get(parts, CURLUPART_PORT, &port, CURLU_DEFAULT_PORT) &&
                  !curl_url_get(parts, CURLUPART_PATH, &path, 0);
    curl_url_cleanup(parts);
    if (!parsed || (strcmp(scheme, "http") != 0 && strcmp(scheme, "https") != 0))
        return -EINVAL;
    cfs_autofree char *authority = cfs_format("%s:%s", host, port);
    struct cfs_url plain;
    CFS_TRY(cfs_url_parse_authority(authority, &plain));
    *out = (struct fetcher_place){.tls = strcmp(scheme, "https") == 0,
                                  .port = plain.port,
                                  .folder = cfs_has_suffix(path, "/")};
    snprintf(out->host, sizeof out->host, "%s", plain.host);
    return 0;
}

bool fetcher_same_origin(const struct fetcher_place *a, const struct fetcher_place *b)
{
    return a->tls == b->tls && a->port == b->port && strcmp(a->host, b->host) == 0;
}

static bool leads_to(const char *url, const struct fetcher_place *place)
{
    struct fetcher_place named;
    return url && fetcher_place_of(url, &named) == 0 && fetcher_same_origin(&named, place);
}

bool fetcher_is_named(const struct gateway_settings *settings, const struct fetcher_place *place)
{
    for (size_t i = 0; i < settings->upstreams.count; i++)
        if (leads_to(settings->upstreams.items[i].fetch_url, place))
            return true;
    for (size_t i = 0; i < settings->sources.count; i++)
        if (leads_to(settings->sources.items[i], place))
            return true;
    return false;
}

/* A file server redirects "name" to "name/" when it is a folder, and then lists it. */
bool fetcher_may_redirect(const struct gateway_settings *settings, const struct fetcher_place *from,
                          const struct fetcher_place *to)
{
    return fetcher_is_named(settings, from) && (to->tls || !from->tls) &&
           (from->folder || !to->folder);
}

/* ---- Addresses ---- */

struct range {
    const char *start;
    unsigned bits;
};

static bool in_any(int family, const uint8_t *address, const struct range *ranges)
{
    for (; ranges->start; ranges++) {
        uint8_t start[sizeof(struct in6_addr)];
        inet_pton(family, ranges->start, start);
        unsigned bytes = ranges->bits / 8;
        unsigned rest = ranges->bits % 8;
        if (memcmp(address, start, bytes) == 0 &&
            (!rest || !((address[bytes] ^ start[bytes]) >> (8 - rest))))
            return true;
    }
    return false;
}

static bool is_public_v4(const uint8_t *address)
{
    static const struct range SPECIAL[] = {{"0.0.0.0", 8},
                                           {"10.0.0.0", 8},
                                           {"100.64.0.0", 10},
                                           {"127.0.0.0", 8},
                                           {"169.254.0.0", 16},
                                           {"172.16.0.0", 12},
                                           {"192.0.0.0", 24},
                                           {"192.168.0.0", 16},
                                           {"198.18.0.0", 15},
                                           {"224.0.0.0", 3},
                                           {0}};
    return !in_any(AF_INET, address, SPECIAL);
}

bool fetcher_is_public(const struct sockaddr *address)
{
    static const struct range HOLDING_V4[] = {{"::ffff:0:0", 96}, {"64:ff9b::", 96}, {0}};
    static const struct range GLOBAL[] = {{"2000::", 3}, {0}};
    static const struct range TUNNELS_TO_V4[] = {{"2001::", 32}, {"2002::", 16}, {0}};
    if (address->sa_family == AF_INET)
        return is_public_v4((const uint8_t *)&((const struct sockaddr_in *)address)->sin_addr);
    if (address->sa_family != AF_INET6)
        return false;
    const uint8_t *v6 = ((const struct sockaddr_in6 *)address)->sin6_addr.s6_addr;
    if (in_any(AF_INET6, v6, HOLDING_V4))
        return is_public_v4(v6 + sizeof(struct in6_addr) - sizeof(struct in_addr));
    return in_any(AF_INET6, v6, GLOBAL) && !in_any(AF_INET6, v6, TUNNELS_TO_V4);
}

int fetcher_pin_public(const struct fetcher_place *place, char **out)
{
    /* libcurl takes these names for loopback without asking the resolver. */
    cfs_autofree char *dotted = cfs_format(".%s", place->host);
    if (cfs_has_suffix(dotted, ".localhost") || cfs_has_suffix(dotted, ".localhost."))
        return -EPERM;
    struct addrinfo *found = NULL;
    if (getaddrinfo(place->host, NULL, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &found) != 0)
        return -ENOENT;
    cfs_autobuf struct cfs_buf line = {0};
    cfs_buf_printf(&line, "%s:%u:", place->host, place->port);
    bool public = true;
    for (const struct addrinfo *each = found; each && public; each = each->ai_next) {
        char text[NI_MAXHOST];
        public = fetcher_is_public(each->ai_addr) &&
                 getnameinfo(each->ai_addr, each->ai_addrlen, text, sizeof text, NULL, 0,
                             NI_NUMERICHOST) == 0;
        if (public)
            cfs_buf_printf(&line, each->ai_family == AF_INET6 ? "%s[%s]" : "%s%s",
                           each == found ? "" : ",", text);
    }
    freeaddrinfo(found);
    if (!public)
        return -EPERM;
    /* An IPv6 address is not looked up, and has no such line. */
    *out = strchr(place->host, ':') ? NULL : (char *)cfs_steal(line.data);
    return 0;
}
