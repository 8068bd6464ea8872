/* What push and pull say to carrelfs-remote, which alone reads a registry's bytes. That program is
 * confined and has no key, and nothing that it says is trusted.
 *
 * A message is a header and `size` bytes, on a stream socket. Each call ends in REMOTE_DONE or
 * REMOTE_FAILED. */
#ifndef CARRELFS_REMOTE_PROTOCOL_H
#define CARRELFS_REMOTE_PROTOCOL_H

#include "carrelfs/common/program.h"
#include "carrelfs/remote/remote.h"

#define REMOTE_PROGRAM "carrelfs-remote"
#define REMOTE_MESSAGE_MAX (2 * CFS_SIGNED_MAX)

/* A pull passes the store, of which the program can read only packs/. A push passes the file that
 * it makes blobs in. */
enum { REMOTE_FD_SOCKET = CFS_FIRST_PASSED_FD, REMOTE_FD_STORE, REMOTE_FD_BLOB };

enum remote_kind {
    /* Calls. */
    REMOTE_BEGIN,        /* JSON: the reference, the options and the proxy variables */
    REMOTE_GET_ARTIFACT, /* gives a struct remote_artifact, and then each pack's layer */
    REMOTE_GET_SIGNED,   /* `layer`, and a payload type; gives `value` signatures and the payload */
    /* `layer` and `pack`, and for a patch the base's struct cfs_pack_info; gives the ids of the
     * packs that it needed */
    REMOTE_GET_PACK,
    REMOTE_HAS_BLOB,     /* `layer`; `value` is 1 or 0 */
    REMOTE_PUT_BLOB,     /* `layer`, and its bytes unless they are in the file; `value` if sent */
    REMOTE_PUT_MANIFEST, /* its text */
    /* From the program, during a call. */
    REMOTE_START,      /* a pack begins, or begins again */
    REMOTE_DATA,       /* its next bytes */
    REMOTE_WANT_LOGIN, /* answered with JSON under the same kind */
    REMOTE_DONE,
    REMOTE_FAILED, /* `value` is a negative errno, and the bytes are the message */
};

struct remote_header {
    int32_t kind, value;
    uint64_t size;
    struct cfs_layer layer;
    struct cfs_pack_info pack;
};

struct remote_artifact {
    struct cfs_layer manifest, base, revocations, index;
};

int remote_send(int socket, struct remote_header header, const void *data, size_t size);
/* Replaces what `data` held. */
int remote_receive(int socket, struct remote_header *header, struct cfs_buf *data);

#endif
