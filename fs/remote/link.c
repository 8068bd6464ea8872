/* Starting carrelfs-remote, and checking what it answers. */
#include "remote/link.h"

#include "common/attest/dsse.h"
#include "remote/protocol.h"

#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

struct cfs_link {
    struct cfs_remote *remote;
    pid_t pid;
    int socket, file;
    struct cfs_buf answer; /* the bytes that came with the last call's end */
};

void cfs_remote_clear(struct cfs_remote *remote)
{
    if (remote->login)
        explicit_bzero(remote->login, strlen(remote->login));
    free(remote->login);
}

struct cfs_link *cfs_link_new(struct cfs_remote *remote)
{
    return cfs_memdup(&(struct cfs_link){remote, .socket = -1, .file = -1},
                      sizeof(struct cfs_link));
}

void cfs_link_free(struct cfs_link *link)
{
    if (link->pid > 0 && kill(link->pid, SIGKILL) == 0)
        (void)TEMP_FAILURE_RETRY(waitpid(link->pid, NULL, 0));
    cfs_closep(&link->socket);
    cfs_closep(&link->file);
    cfs_buf_clear(&link->answer);
    free(link);
}

/* Auth files are read only now, so a registry that does not ask never sees a login. */
static int load_login(struct cfs_remote *remote)
{
    __attribute__((cleanup(cfs_login_clear))) struct cfs_login login = {0};
    cfs_autofree char *source = NULL;
    int rc = cfs_login_load(remote->options->auth_file, remote->reference, &login, &source);
    if (rc != -ENOKEY)
        CFS_TRY(rc);
    json_auto_t *json =
        json_pack("{ss* ss* so* so*}", "basic", login.basic, "identity_token", login.identity_token,
                  "source", source ? cfs_json_bytes(source) : NULL, "failure",
                  rc < 0 ? cfs_json_bytes(cfs_error()) : NULL);
    remote->login = json_dumps(json, JSON_COMPACT);
    return remote->login
               ? 0
               : cfs_fail(-EBADMSG, "the login for %s is not text", remote->reference->host);
}

static int send_login(struct cfs_link *link)
{
    struct cfs_remote *remote = link->remote;
    pthread_mutex_lock(&remote->lock);
    int rc = remote->login ? 0 : load_login(remote);
    pthread_mutex_unlock(&remote->lock);
    CFS_TRY(rc);
    return remote_send(link->socket, (struct remote_header){REMOTE_WANT_LOGIN}, remote->login,
                       strlen(remote->login));
}

/* Gives the `value` of REMOTE_DONE. `sink` is NULL but for a pack. */
static int exchange(struct cfs_link *link, struct remote_header header, const void *data,
                    size_t size, const struct cfs_sink *sink)
{
    CFS_TRY(remote_send(link->socket, header, data, size));
    for (struct cfs_buf *answer = &link->answer;;) {
        CFS_TRY(remote_receive(link->socket, &header, answer));
        if (header.kind == REMOTE_DONE && header.value >= 0)
            return header.value;
        if (header.kind == REMOTE_FAILED && header.value < 0) {
            cfs_blank_controls((char *)answer->data);
            return cfs_fail(CFS_MAX(header.value, -EHWPOISON), "%s", (char *)answer->data);
        }
        if (header.kind == REMOTE_WANT_LOGIN)
            CFS_TRY(send_login(link));
        else if (header.kind == REMOTE_START && sink)
            CFS_TRY(sink->start(sink->context));
        else if (header.kind == REMOTE_DATA && sink)
            CFS_TRY(sink->write(sink->context, answer->data, answer->size));
        else
            return cfs_fail(-EPROTO, REMOTE_PROGRAM " gave an answer that makes no sense");
    }
}

static char *describe(const struct cfs_remote *remote)
{
    static const char *const PROXIES[] = {"http_proxy", "https_proxy", "HTTPS_PROXY", "all_proxy",
                                          "ALL_PROXY",  "no_proxy",    "NO_PROXY"};
    json_t *variables = json_object();
    for (size_t i = 0; i < CFS_COUNT(PROXIES); i++)
        (void)json_object_set_new(variables, PROXIES[i], json_string(getenv(PROXIES[i])));
    cfs_autofree char *reference = cfs_reference_text(remote->reference);
    json_auto_t *json = json_pack("{ss sb sb ss* so}", "reference", reference, "pushing",
                                  remote->blobs != NULL, "plain_http", remote->options->plain_http,
                                  "ca_file", remote->options->ca_file, "variables", variables);
    return json ? json_dumps(json, JSON_COMPACT) : cfs_strdup("");
}

/* The program gets a descriptor of its own for the file, through which it cannot write. */
static int open_blob_file(struct cfs_link *link)
{
    const struct cfs_tmpdir *folder = link->remote->blobs;
    struct cfs_text name = cfs_random_name("blob-");
    link->file = openat(folder->fd, name.text, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    cfs_autoclose int reading =
        link->file < 0 ? -1 : openat(folder->fd, name.text, O_RDONLY | O_CLOEXEC);
    if (reading < 0 || unlinkat(folder->fd, name.text, 0) < 0)
        return cfs_fail_errno("cannot write in %s", folder->path);
    return cfs_steal_fd(&reading);
}

static int start(struct cfs_link *link)
{
    if (link->pid)
        return 0;
    const struct cfs_remote *remote = link->remote;
    cfs_autoclose int program = cfs_program_open(REMOTE_PROGRAM);
    CFS_TRY(program);
    cfs_autoclose int blob = remote->blobs ? open_blob_file(link) : -1;
    if (remote->blobs)
        CFS_TRY(blob);
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return cfs_fail_errno("cannot start " REMOTE_PROGRAM);
    link->socket = ends[0];
    const int fds[] = {ends[1], remote->blobs ? -1 : remote->store->fd, blob};
    link->pid =
        cfs_program_start(program, (const char *[]){REMOTE_PROGRAM, NULL}, fds, CFS_COUNT(fds));
    cfs_closep(&ends[1]);
    CFS_TRY(link->pid);
    cfs_autofree char *text = describe(remote);
    return exchange(link, (struct remote_header){REMOTE_BEGIN}, text, strlen(text), NULL);
}

static int call(struct cfs_link *link, struct remote_header header, const void *data, size_t size)
{
    CFS_TRY(start(link));
    return exchange(link, header, data, size, NULL);
}

static int malformed(void)
{
    return cfs_fail(-EPROTO, REMOTE_PROGRAM " gave a malformed answer");
}

int cfs_link_get_artifact(struct cfs_link *link, struct cfs_layer *manifest,
                          struct cfs_artifact *out)
{
    CFS_TRY(call(link, (struct remote_header){REMOTE_GET_ARTIFACT}, NULL, 0));
    struct cfs_cursor cursor = {.data = link->answer.data, .left = link->answer.size};
    struct remote_artifact head;
    cfs_take_into(&cursor, &head, sizeof head);
    if (cursor.bad)
        return malformed();
    *manifest = head.manifest;
    *out = (struct cfs_artifact){.base = head.base,
                                 .revocations = head.revocations,
                                 .index = head.index,
                                 .packs = cfs_memdup(cursor.data, cursor.left),
                                 .pack_count = cursor.left / sizeof *out->packs};
    for (struct cfs_layer *layer = out->packs; layer < out->packs + out->pack_count; layer++)
        if (layer->position >= out->pack_count || layer->size > INT64_MAX ||
            *(uint8_t *)&layer->patch > 1)
            return malformed();
    return 0;
}

/* The envelope is written anew, so that no byte is parsed here that a trusted key has not signed.
 */
int cfs_link_get_signed(struct cfs_link *link, const struct cfs_layer *layer, const char *type,
                        const struct cfs_keyring *ring, struct cfs_buf *envelope)
{
    int count =
        call(link, (struct remote_header){REMOTE_GET_SIGNED, .layer = *layer}, type, strlen(type));
    CFS_TRY(count);
    struct cfs_cursor rest = {.data = link->answer.data, .left = link->answer.size};
    const struct cfs_signature *signatures =
        (const void *)cfs_take(&rest, (size_t)count * sizeof *signatures);
    if (rest.bad || count > CFS_DSSE_SIGNATURES_MAX)
        return malformed();
    for (const struct cfs_pubkey *key = ring->keys; key < ring->keys + ring->count; key++) {
        for (int i = 0; i < count; i++) {
            if (cfs_dsse_check(key, type, rest.data, rest.left, &signatures[i])) {
                cfs_dsse_envelope(key, type, rest.data, rest.left, &signatures[i], envelope);
                return 0;
            }
        }
    }
    return cfs_fail(-EKEYREJECTED, "its signature is not that of a trusted key");
}

int cfs_link_get_pack(struct cfs_link *link, const struct cfs_base *base,
                      const struct cfs_pack_info *pack, const struct cfs_layer *layer,
                      const struct cfs_sink *sink, struct cfs_buf *needs)
{
    CFS_TRY(start(link));
    CFS_TRY(exchange(link, (struct remote_header){REMOTE_GET_PACK, .layer = *layer, .pack = *pack},
                     base->packs, layer->patch ? base->pack_count * sizeof *pack : 0, sink));
    if (link->answer.size % CFS_DIGEST_SIZE)
        return malformed();
    cfs_buf_add(needs, link->answer.data, link->answer.size);
    return 0;
}

int cfs_link_has_blob(struct cfs_link *link, const struct cfs_digest *digest)
{
    return call(link, (struct remote_header){REMOTE_HAS_BLOB, .layer.digest = *digest}, NULL, 0);
}

int cfs_link_blob_file(struct cfs_link *link)
{
    CFS_TRY(start(link));
    if (ftruncate(link->file, 0) < 0 || lseek(link->file, 0, SEEK_SET) < 0)
        return cfs_fail_errno("cannot write in %s", link->remote->blobs->path);
    return link->file;
}

int cfs_link_put_blob(struct cfs_link *link, const struct cfs_layer *blob, const void *data)
{
    return call(link, (struct remote_header){REMOTE_PUT_BLOB, .layer = *blob}, data,
                data ? blob->size : 0);
}

int cfs_link_put_manifest(struct cfs_link *link, const char *text)
{
    return call(link, (struct remote_header){REMOTE_PUT_MANIFEST}, text, strlen(text));
}
