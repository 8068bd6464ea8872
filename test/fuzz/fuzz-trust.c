/* What a server that an agent took over could send to its keeper, or leave in its index. */
#include "fuzz.h"

#include "../unit/local-view.h"
#include "carrelfs/common/layout.h"
#include "keeper/shared/shared.h"

#include <sys/mman.h>

#define NAME "agent"
#define TEXT "bytes that the server offers"

static struct cfs_store *store;
static struct cfs_keyring ring;

static void make_store(void)
{
    FUZZ_OK(cfs_remove_tree(AT_FDCWD, "store"));
    FUZZ_OK(cfs_store_open("store", false, &store));
    FUZZ_OK(cfs_store_keyring(store, &ring));
    FUZZ_OK(cfs_views_ensure(store, NAME, NULL));
}

/* ---- The keeper's socket ---- */

static int refs_fd;
/* What comes with each message: a file, and descriptors that are no file to read from. */
static int passed[4];

static void seed_message(enum cfs_keeper_rpc_kind kind, uint32_t count)
{
    cfs_autofree struct cfs_keeper_rpc_message *message = cfs_alloc(sizeof *message);
    message->kind = kind;
    message->count = count;
    for (uint32_t i = 0; i < count; i++) {
        size_t size = strlen(TEXT) - i;
        message->items[i] =
            (struct cfs_keeper_rpc_item){cfs_sha256(&TEXT[i], size), .size = size, .offset = i};
    }
    fuzz_seed(message,
              offsetof(struct cfs_keeper_rpc_message, items) + count * sizeof *message->items);
}

static void keeper_start(void)
{
    make_store();
    FUZZ_OK(refs_fd = cfs_open_dir(store->fd, cfs_view_path(NAME, CFS_VIEW_REFS).text));
    FUZZ_OK(passed[0] = memfd_create("offers", MFD_CLOEXEC));
    FUZZ_OK(cfs_write_all(passed[0], TEXT, strlen(TEXT)));
    passed[1] = store->fd;
    FUZZ_OK(pipe2(&passed[2], O_CLOEXEC));
    seed_message(CFS_KEEPER_RPC_ADOPT, 3);
    seed_message(CFS_KEEPER_RPC_RELEASE, 2);
    seed_message(CFS_KEEPER_RPC_READY, 0);
}

static ssize_t send_with_descriptors(int socket, const uint8_t *data, size_t size)
{
    union {
        struct cmsghdr header;
        char room[CMSG_SPACE(sizeof passed)];
    } control = {.header = {.cmsg_len = CMSG_LEN(sizeof passed),
                            .cmsg_level = SOL_SOCKET,
                            .cmsg_type = SCM_RIGHTS}};
    memcpy(control.room + CMSG_LEN(0), passed, sizeof passed);
    struct iovec body = {(void *)data, size};
    struct msghdr header = {.msg_iov = &body,
                            .msg_iovlen = 1,
                            .msg_control = &control,
                            .msg_controllen = sizeof control};
    return sendmsg(socket, &header, MSG_DONTWAIT);
}

static size_t count_descriptors(void)
{
    cfs_autostrings struct cfs_strings names = {0};
    FUZZ_OK(cfs_list_dir(AT_FDCWD, "/proc/self/fd", &names));
    return names.count;
}

/* Whatever it is sent, the keeper keeps no descriptor, and stores only bytes under their digest. */
FUZZ_RUN(keeper)
{
    int pair[2];
    FUZZ_OK(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair));
    cfs_autoclose int server = pair[0];
    cfs_autoclose int keeper = pair[1];
    size_t before = count_descriptors();
    if (send_with_descriptors(server, data, size) < 0)
        return false;
    int kind = keeper_answer(store, refs_fd, keeper, false);
    FUZZ_CHECK(count_descriptors() == before);

    cfs_autofree struct cfs_digest *held = NULL;
    size_t count = 0;
    FUZZ_OK(cfs_list_digests(refs_fd, ".", &held, &count));
    for (size_t i = 0; i < count; i++)
        FUZZ_OK(
            cfs_blob_check(store, refs_fd, cfs_hex(&held[i]).text, &(struct cfs_content){held[i]}));
    return kind != 0;
}
FUZZ_TARGET(keeper, 600)

/* ---- index.db ---- */

static int open_view(enum cfs_view_mode mode, struct cfs_view **out)
{
    struct cfs_view_options options = cfs_view_options(NULL);
    options.mode = mode;
    options.dedup = &local_dedup;
    return local_view_open(store, NAME, &options, out);
}

static struct cfs_path index_path(void)
{
    return cfs_view_path(NAME, CFS_VIEW_STATE "/" CFS_STATE_INDEX);
}

static void index_start(void)
{
    make_store();
    /* The rows' checksums have a fixed salt, so that an input that was saved fails again. */
    json_auto_t *identity = json_pack(
        "{s:s, s:i, s:i}", "base", cfs_hex(&(struct cfs_digest){0}).text, "created", 1, "salt", 1);
    FUZZ_OK(cfs_json_save(store->fd, cfs_view_path(NAME, CFS_VIEW_IDENTITY).text, identity));
    cfs_auto(cfs_view) view = NULL;
    FUZZ_OK(open_view(CFS_VIEW_WRITE, &view));
    struct stat dir;
    struct stat file;
    FUZZ_OK(cfs_view_make(view, NULL, CFS_ROOT, "dir", S_IFDIR | 0755, NULL, &dir));
    FUZZ_OK(cfs_view_make(view, NULL, dir.st_ino, "link", S_IFLNK | 0777, "file", &file));
    FUZZ_OK(cfs_view_make(view, NULL, dir.st_ino, "file", S_IFREG | 0644, NULL, &file));
    FUZZ_OK(cfs_view_write(view, NULL, file.st_ino, 0, TEXT, strlen(TEXT)));
    FUZZ_OK(cfs_view_setxattr(view, NULL, file.st_ino, "user.note", "x", 1, 0));
    FUZZ_OK(cfs_view_link(view, NULL, file.st_ino, CFS_ROOT, "second", &file));
    FUZZ_OK(cfs_view_flush(view));
    cfs_autobuf struct cfs_buf seed = {0};
    FUZZ_OK(cfs_read_file(store->fd, index_path().text, CFS_MIB, &seed));
    fuzz_seed(seed.data, seed.size);
}

static void ignore_problem(void *context, const char *message)
{
    (void)context, (void)message;
}

static int read_entry(void *view, const char *name, const struct cfs_view_file *file)
{
    (void)name;
    char bytes[sizeof TEXT];
    if (S_ISDIR(file->attributes.st_mode))
        (void)cfs_view_list(view, file->attributes.st_ino, false, read_entry, view);
    else
        (void)local_view_read(view, file->attributes.st_ino, 0, sizeof bytes, bytes);
    return 0;
}

FUZZ_RUN(index)
{
    {
        cfs_autoclose int fd = openat(store->fd, index_path().text, O_WRONLY | O_TRUNC | O_CLOEXEC);
        FUZZ_OK(cfs_write_all(fd, data, size));
    }
    cfs_auto(cfs_view) view = NULL;
    if (open_view(CFS_VIEW_SNAPSHOT, &view) < 0)
        return false;
    (void)cfs_view_check(view, &ring, ignore_problem, NULL);
    (void)cfs_view_list(view, CFS_ROOT, false, read_entry, view);
    return true;
}
FUZZ_TARGET(index, 1500)
