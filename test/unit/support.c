#include "support.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

#define TEST_TIMEOUT_SECONDS 500
#define FOLDERS_IN_USE 64

static char root[PATH_MAX / 2];

const char *test_folder(void)
{
    static char folders[FOLDERS_IN_USE][PATH_MAX];
    static size_t next;
    char *folder = folders[next++ % FOLDERS_IN_USE];
    (void)snprintf(folder, PATH_MAX, "%s/XXXXXX", root);
    ck_assert_ptr_nonnull(mkdtemp(folder));
    return folder;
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
    SRunner *runner = srunner_create(suite);
    srunner_run_all(runner, CK_ENV);
    int failed = srunner_ntests_failed(runner);
    srunner_free(runner);
    (void)cfs_remove_tree(AT_FDCWD, root);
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
