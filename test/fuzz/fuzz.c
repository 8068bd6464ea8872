/* libFuzzer's entry points. Seeds are written to ./seeds, and stores are made beside it. */
#include "fuzz.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

int LLVMFuzzerInitialize(const int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static struct fuzz_target *targets, *chosen;

void fuzz_register(struct fuzz_target *target)
{
    target->next = targets;
    targets = target;
}

void fuzz_fail(const char *what, const char *detail)
{
    fprintf(stderr, "fuzz check failed: %s\n%s\n", what, detail);
    abort();
}

static bool run(const void *data, size_t size)
{
    cfs_autofree char *text = cfs_memdup(data, size);
    return chosen->run(data, size, text);
}

void fuzz_seed(const void *data, size_t size)
{
    if (!run(data, size))
        fuzz_fail("a seed was refused", cfs_error());
    struct cfs_digest digest = cfs_sha256(data, size);
    cfs_autoclose int seeds = cfs_make_dir(AT_FDCWD, "seeds");
    FUZZ_OK(cfs_replace_file(seeds, cfs_hex(&digest).text, data, size));
}

void fuzz_seed_text(const char *text)
{
    fuzz_seed(text, strlen(text));
}

const char *fuzz_file(const void *data, size_t size)
{
    static int fd = -1;
    static char *path;
    if (!path) {
        fd = memfd_create("input", MFD_CLOEXEC);
        path = cfs_format("/proc/self/fd/%d", fd);
    }
    FUZZ_OK(ftruncate(fd, 0));
    FUZZ_OK(cfs_pwrite_all(fd, data, size, 0));
    return path;
}

const struct cfs_key *fuzz_key(void)
{
    static struct cfs_key *key;
    if (!key) {
        /* PKCS #8 for a seed of 32 zeros. */
        cfs_autofree char *pem = cfs_format("-----BEGIN PRIVATE KEY-----\nMC4CAQAwBQYDK2VwBCIEI%s\n"
                                            "-----END PRIVATE KEY-----\n",
                                            "AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA");
        FUZZ_OK(cfs_key_load(AT_FDCWD, fuzz_file(pem, strlen(pem)), &key));
    }
    return key;
}

const struct cfs_keyring *fuzz_keyring(void)
{
    static struct cfs_keyring ring;
    cfs_keyring_add(&ring, cfs_key_public(fuzz_key()));
    return &ring;
}

/* With no target named, lists them. */
int LLVMFuzzerInitialize(const int *argc, char ***argv)
{
    (void)argc;
    (void)argv;
    const char *name = getenv("CARRELFS_FUZZ_TARGET");
    for (chosen = targets; chosen; chosen = chosen->next) {
        if (!name)
            printf("%s %u\n", chosen->name, chosen->runs);
        else if (strcmp(name, chosen->name) == 0)
            break;
    }
    if (!name)
        exit(EXIT_SUCCESS);
    if (!chosen)
        fuzz_fail("there is no such target", name);
    cfs_log_to(open("/dev/null", O_WRONLY | O_CLOEXEC));
    (void)fuzz_key();
    chosen->start();
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    (void)run(data, size);
    return 0;
}
