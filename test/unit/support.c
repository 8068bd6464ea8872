#include "support.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/statvfs.h>
#include <sys/xattr.h>

#define TEST_TIMEOUT_SECONDS 500
#define FOLDERS_IN_USE 64

static char root[PATH_MAX / 2];
static char memory_root[] = "/dev/shm/carrelfs-unit.XXXXXX";
static bool memory_will_do;

static const char *folder_in(const char *parent)
{
    static char folders[FOLDERS_IN_USE][PATH_MAX];
    static size_t next;
    char *folder = folders[next++ % FOLDERS_IN_USE];
    (void)snprintf(folder, PATH_MAX, "%s/XXXXXX", parent);
    ck_assert_ptr_nonnull(mkdtemp(folder));
    return folder;
}

const char *test_folder(void)
{
    return folder_in(root);
}

const char *test_quick_folder(void)
{
    return folder_in(memory_will_do ? memory_root : root);
}

void test_cannot(const char *test, const char *reason)
{
    ck_assert_msg(!getenv("CI"), "cannot run in CI: %s", reason);
    (void)fprintf(stderr, "not run %s: %s\n", test, reason);
}

/* A tmpfs takes direct reads and user xattrs from Linux 6.6. */
static bool make_memory_root(void)
{
    struct statvfs room;
    if (!mkdtemp(memory_root) || statvfs(memory_root, &room) < 0)
        return false;
    cfs_autoclose int fd = open(memory_root, O_TMPFILE | O_RDWR | O_DIRECT | O_CLOEXEC, 0600);
    return fd >= 0 && fsetxattr(fd, "user.test", "", 0, 0) == 0 &&
           room.f_bavail * room.f_frsize > CFS_GIB;
}

int test_run_suite(Suite *suite)
{
    /* Not /tmp, which is often a tmpfs: a store needs direct reads. */
    const char *parent = getenv("CARRELFS_TEST_TMP");
    (void)snprintf(root, sizeof root, "%s/carrelfs-unit.XXXXXX", parent ? parent : "/var/tmp");
    if (!mkdtemp(root)) {
        perror(root);
        return EXIT_FAILURE;
    }
    memory_will_do = make_memory_root();
    SRunner *runner = srunner_create(suite);
    srunner_run_all(runner, CK_ENV);
    int failed = srunner_ntests_failed(runner);
    srunner_free(runner);
    (void)cfs_remove_tree(AT_FDCWD, root);
    (void)cfs_remove_tree(AT_FDCWD, memory_root);
    return failed ? EXIT_FAILURE : EXIT_SUCCESS;
}

int test_main(const char *name, const TTest *const *tests, size_t count)
{
    Suite *suite = suite_create(name);
    TCase *all = tcase_create(name);
    tcase_set_timeout(all, TEST_TIMEOUT_SECONDS);
    for (size_t i = 0; i < count; i++)
        tcase_add_test(all, tests[i]);
    suite_add_tcase(suite, all);
    return test_run_suite(suite);
}
