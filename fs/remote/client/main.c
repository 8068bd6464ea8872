/* carrelfs-remote: carries out the calls of protocol.h against one registry. Whoever takes it over
 * has the network, that registry's login and, in a pull, the store's packs to read. */
#include "carrelfs/common/confine.h"
#include "common/attest/dsse.h"
#include "remote/client/registry.h"
#include "remote/protocol.h"
#include "remote/transfer.h"

#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

/* A patch's window and its prefix take 192 MiB, and a signed list of 64 MiB is held four times. */
#define MEMORY_MAX (768 * CFS_MIB)

struct client {
    struct cfs_registry registry;
    struct remote_header call;
    struct cfs_buf authorities, given, answer;
};

static int confine(bool pushing)
{
    static const char *const SYSTEM[] = {"/etc/gai.conf",
                                         "/etc/host.conf",
                                         "/etc/hosts",
                                         "/etc/nsswitch.conf",
                                         "/etc/resolv.conf",
                                         "/etc/ssl/certs",
                                         "/etc/pki/tls/certs",
                                         "/etc/pki/ca-trust",
                                         "/usr/share/ca-certificates",
                                         "/usr/local/share/ca-certificates"};
    struct cfs_allowed_path paths[CFS_COUNT(SYSTEM) + 1];
    size_t count = 0;
    for (; count < CFS_COUNT(SYSTEM); count++)
        paths[count] = (struct cfs_allowed_path){AT_FDCWD, SYSTEM[count], CFS_ACCESS_READ, true};
    if (!pushing)
        paths[count++] = (struct cfs_allowed_path){REMOTE_FD_STORE, CFS_DIR_PACKS, CFS_ACCESS_READ};
    return cfs_confine_process(
        &(struct cfs_confinement){paths, count, .network = true, .memory_max = MEMORY_MAX});
}

static int begin(struct client *client)
{
    json_auto_t *settings = json_loads((char *)client->given.data, 0, NULL);
    json_t *variables = NULL, *value = NULL;
    const char *reference = NULL, *ca_file = NULL, *name = NULL;
    int pushing = 0, plain_http = 0;
    if (json_unpack(settings, "{ss sb sb s?s so}", "reference", &reference, "pushing", &pushing,
                    "plain_http", &plain_http, "ca_file", &ca_file, "variables", &variables) < 0)
        return cfs_fail(-EINVAL, "the path of the CA file is not UTF-8");
    struct cfs_registry *registry = &client->registry;
    CFS_TRY(cfs_reference_parse(reference, &registry->reference));
    json_object_foreach (variables, name, value)
        (void)setenv(name, json_string_value(value), 1);
    if (ca_file && cfs_read_file(AT_FDCWD, ca_file, CFS_SIGNED_MAX, &client->authorities) < 0)
        return cfs_context(-ENOENT, "cannot read the CA file");
    if (curl_global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK)
        return cfs_fail(-ELIBBAD, "cannot start libcurl");
    registry->http =
        (struct cfs_http){curl_easy_init(), plain_http, ca_file ? &client->authorities : NULL};
    if (!registry->http.curl)
        abort();
    registry->url = cfs_format("%s://%s/v2/%s/", plain_http ? "http" : "https",
                               registry->reference.host, registry->reference.repository);
    registry->scope = cfs_format("repository:%s:%s", registry->reference.repository,
                                 pushing ? "pull,push" : "pull");
    return confine(pushing);
}

static int get_artifact(struct client *client)
{
    cfs_autobuf struct cfs_buf text = {0};
    cfs_autobuf struct cfs_buf index = {0};
    __attribute__((cleanup(cfs_artifact_clear))) struct cfs_artifact artifact = {0};
    CFS_TRY(cfs_registry_get_manifest(&client->registry, &text));
    CFS_TRY(cfs_artifact_parse(text.data, text.size, &artifact));
    if (artifact.index.size) {
        CFS_TRY(cfs_registry_get_blob(&client->registry, &artifact.index, &index));
        CFS_TRY(cfs_artifact_parse_index(&artifact, index.data, index.size));
    }
    const struct remote_artifact head = {{cfs_sha256(text.data, text.size), text.size},
                                         artifact.base,
                                         artifact.revocations,
                                         artifact.index};
    cfs_buf_add(&client->answer, &head, sizeof head);
    cfs_buf_add(&client->answer, artifact.packs, artifact.pack_count * sizeof *artifact.packs);
    return 0;
}

static int get_signed(struct client *client)
{
    cfs_autobuf struct cfs_buf text = {0};
    __attribute__((cleanup(cfs_envelope_clear))) struct cfs_envelope envelope = {0};
    CFS_TRY(cfs_registry_get_blob(&client->registry, &client->call.layer, &text));
    CFS_TRY(cfs_envelope_parse(text.data, text.size, (char *)client->given.data, &envelope));
    cfs_buf_add(&client->answer, envelope.signatures,
                envelope.signature_count * sizeof *envelope.signatures);
    cfs_buf_add(&client->answer, envelope.payload.data, envelope.payload.size);
    return (int)envelope.signature_count;
}

static int send_start(void *context)
{
    (void)context;
    return remote_send(REMOTE_FD_SOCKET, (struct remote_header){REMOTE_START}, NULL, 0);
}

static int send_data(void *context, const void *data, size_t size)
{
    (void)context;
    return remote_send(REMOTE_FD_SOCKET, (struct remote_header){REMOTE_DATA}, data, size);
}

static int get_pack(struct client *client)
{
    const struct cfs_store store = {.fd = REMOTE_FD_STORE};
    const struct cfs_base base = {.packs = (struct cfs_pack_info *)client->given.data,
                                  .pack_count = client->given.size / sizeof *base.packs};
    cfs_auto(cfs_unpacker) unpacker = NULL;
    CFS_TRY(cfs_unpacker_new(&store, &base, &client->call.pack, &client->call.layer,
                             (struct cfs_sink){send_start, send_data}, &unpacker));
    struct cfs_sink sink = cfs_unpacker_sink(unpacker);
    CFS_TRY(cfs_registry_stream_blob(&client->registry, &client->call.layer, &sink));
    CFS_TRY(cfs_unpacker_finish(unpacker));
    const struct cfs_buf *needs = cfs_unpacker_needs(unpacker);
    cfs_buf_add(&client->answer, needs->data, needs->size);
    return 0;
}

static int has_blob(struct client *client)
{
    return cfs_registry_has_blob(&client->registry, &client->call.layer.digest);
}

static int put_blob(struct client *client)
{
    const struct cfs_source source = {.data = client->given.size ? client->given.data : NULL,
                                      .fd = REMOTE_FD_BLOB,
                                      .size = client->call.layer.size};
    return cfs_registry_put_blob(&client->registry, &client->call.layer.digest, &source);
}

static int put_manifest(struct client *client)
{
    return cfs_registry_put_manifest(&client->registry, (char *)client->given.data);
}

int main(void)
{
    static int (*const CALLS[])(struct client *) = {
        [REMOTE_BEGIN] = begin,
        [REMOTE_GET_ARTIFACT] = get_artifact,
        [REMOTE_GET_SIGNED] = get_signed,
        [REMOTE_GET_PACK] = get_pack,
        [REMOTE_HAS_BLOB] = has_blob,
        [REMOTE_PUT_BLOB] = put_blob,
        [REMOTE_PUT_MANIFEST] = put_manifest,
    };
    cfs_program_begin(REMOTE_PROGRAM);
    (void)prctl(PR_SET_PDEATHSIG, SIGKILL);
    (void)signal(SIGPIPE, SIG_IGN);
    struct client client = {0};
    int sent = 0;
    while (sent == 0 && remote_receive(REMOTE_FD_SOCKET, &client.call, &client.given) == 0 &&
           (size_t)client.call.kind < CFS_COUNT(CALLS)) {
        client.answer.size = 0;
        int rc = CALLS[client.call.kind](&client);
        sent = rc < 0 ? remote_send(REMOTE_FD_SOCKET, (struct remote_header){REMOTE_FAILED, rc},
                                    cfs_error(), strlen(cfs_error()))
                      : remote_send(REMOTE_FD_SOCKET, (struct remote_header){REMOTE_DONE, rc},
                                    client.answer.data, client.answer.size);
        if (rc < 0 && client.call.kind == REMOTE_BEGIN)
            break;
    }
    _exit(EXIT_SUCCESS);
}
