/* libcurl's handles, and what every request has in common. */
#include "build-info.h"
#include "gateway/fetcher/fetcher.h"

#include <fcntl.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/ssl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#define AUTHORITIES_MAX (16 * CFS_MIB)
#define CONNECT_SECONDS_MAX 15
#define IDLE_CLIENTS_MAX 64
#define CONNECTIONS_PER_CLIENT 3L

/* ---- Trust ----
 * OpenSSL takes tens of milliseconds to parse a system's certificates, and libcurl would do it for
 * each connection. So all share one store, which is filled when the first needs it. */

static struct cfs_buf authorities;
static X509_STORE *store;

static void fill_store(void)
{
    store = X509_STORE_new();
    BIO *text = BIO_new_mem_buf(authorities.data, (int)authorities.size);
    if (!store || !text)
        abort();
    X509_STORE_set_flags(store, X509_V_FLAG_PARTIAL_CHAIN);
    /* One that cannot be parsed is passed over. */
    for (size_t left = SIZE_MAX; BIO_ctrl_pending(text) > 0 && BIO_ctrl_pending(text) < left;) {
        left = BIO_ctrl_pending(text);
        X509 *certificate = PEM_read_bio_X509_AUX(text, NULL, NULL, NULL);
        if (certificate)
            X509_STORE_add_cert(store, certificate);
        X509_free(certificate);
    }
    ERR_clear_error();
    BIO_free(text);
    cfs_buf_clear(&authorities);
}

static CURLcode use_store(CURL *client, void *context, void *unused)
{
    (void)client, (void)unused;
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, fill_store);
    SSL_CTX_set1_cert_store(context, store);
    return CURLE_OK;
}

int fetcher_clients_begin(int authorities_fd)
{
    if (curl_global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK)
        return cfs_fail(-EIO, "libcurl cannot start");
    const curl_version_info_data *about = curl_version_info(CURLVERSION_NOW);
    if (!about->ssl_version || !cfs_has_prefix(about->ssl_version, "OpenSSL/"))
        return cfs_fail(-ENOTSUP, "it needs a libcurl that is built with OpenSSL");
    /* A system without certificates can still use the operator's, or plain HTTP. */
    if (about->cainfo)
        (void)cfs_read_file(AT_FDCWD, about->cainfo, AUTHORITIES_MAX, &authorities);
    cfs_buf_printf(&authorities, "\n");

    cfs_autoclose int fd = authorities_fd;
    struct stat file;
    if (fstat(fd, &file) < 0 || cfs_pread_all(fd, cfs_buf_grow(&authorities, (size_t)file.st_size),
                                              (size_t)file.st_size, 0) < 0)
        return cfs_fail_errno("cannot read the operator's certificates");
    return 0;
}

/* ---- Handles ---- The last one to be returned is taken first: its connections are the freshest.
 */

static pthread_mutex_t idle_lock = PTHREAD_MUTEX_INITIALIZER;
static CURL *idle[IDLE_CLIENTS_MAX];
static size_t idle_count;

CURL *fetcher_client_take(void)
{
    pthread_mutex_lock(&idle_lock);
    CURL *client = idle_count ? idle[--idle_count] : NULL;
    pthread_mutex_unlock(&idle_lock);
    if (!client && !(client = curl_easy_init()))
        abort();
    return client;
}

void fetcher_client_return(CURL *client)
{
    curl_easy_reset(client);
    pthread_mutex_lock(&idle_lock);
    if (idle_count < IDLE_CLIENTS_MAX)
        idle[idle_count++] = cfs_steal(client);
    pthread_mutex_unlock(&idle_lock);
    curl_easy_cleanup(client);
}

static bool is_on_this_host(const char *proxy)
{
    CURLU *parts = curl_url();
    char *host = NULL;
    struct cfs_url plain;
    bool here =
        parts &&
        !curl_url_set(parts, CURLUPART_URL, proxy, CURLU_GUESS_SCHEME | CURLU_NON_SUPPORT_SCHEME) &&
        !curl_url_get(parts, CURLUPART_HOST, &host, 0) &&
        cfs_url_parse_authority(host, &plain) == 0 && gateway_is_loopback(plain.host);
    curl_free(host);
    curl_url_cleanup(parts);
    return here;
}

const char *fetcher_client_prepare(CURL *client, const struct gateway_settings *settings,
                                   const char *url, const struct fetcher_place *place)
{
    const struct cfs_upstreams *upstreams = &settings->upstreams;
    const char *proxy = place->tls ? upstreams->https_proxy : upstreams->http_proxy;
    /* A proxy on another host would look on its own loopback. */
    if (proxy && gateway_is_loopback(place->host) && !is_on_this_host(proxy))
        proxy = NULL;
    curl_easy_reset(client);
    curl_easy_setopt(client, CURLOPT_URL, url);
    curl_easy_setopt(client, CURLOPT_PROXY, proxy ? proxy : "");
    curl_easy_setopt(client, CURLOPT_NOPROXY, upstreams->no_proxy ? upstreams->no_proxy : "");
    curl_easy_setopt(client, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(client, CURLOPT_USERAGENT, "carrelfs/" CFS_VERSION);
    /* With HTTP/2, libcurl would buffer what a slow agent has not yet taken. */
    curl_easy_setopt(client, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
    curl_easy_setopt(client, CURLOPT_MAXCONNECTS, CONNECTIONS_PER_CLIENT);
    curl_easy_setopt(client, CURLOPT_CONNECTTIMEOUT,
                     (long)CFS_MIN(settings->idle_seconds, CONNECT_SECONDS_MAX));
    curl_easy_setopt(client, CURLOPT_CAINFO, NULL);
    curl_easy_setopt(client, CURLOPT_CAPATH, NULL);
    curl_easy_setopt(client, CURLOPT_PROXY_CAINFO, NULL);
    curl_easy_setopt(client, CURLOPT_PROXY_CAPATH, NULL);
    curl_easy_setopt(client, CURLOPT_SSL_CTX_FUNCTION, use_store);
    return proxy;
}
