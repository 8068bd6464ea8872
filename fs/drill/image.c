/* A filesystem image that the drill can mount afresh. */
#include "drill/rig.h"

#include <fcntl.h>
#include <linux/loop.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/wait.h>
#include <unistd.h>

#define IMAGE_SIZE (256 * CFS_MIB) /* sparse */
#define LOOP_TRIES 16
#define UNMOUNT_TRIES 100
#define UNMOUNT_PAUSE_US 20000

struct drill_image {
    char *device, *dir;
    int loop; /* the kernel frees the device once this is closed and it is unmounted */
    bool mounted;
};

/* One inode to a block, and below no read-ahead of inodes: packs that are made a moment apart then
 * warm each other no more than those of a real store, which are made days apart. */
static int format(const char *file)
{
    const char *const arguments[] = {"mkfs.ext4", "-qF", "-b4096", "-I4096", "-N2048", file, NULL};
    posix_spawn_file_actions_t quiet;
    posix_spawn_file_actions_init(&quiet);
    posix_spawn_file_actions_addopen(&quiet, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
    posix_spawn_file_actions_adddup2(&quiet, STDOUT_FILENO, STDERR_FILENO);
    const char *program = access("/sbin/mkfs.ext4", X_OK) == 0 ? "/sbin/mkfs.ext4" : arguments[0];
    pid_t child = 0;
    int error = posix_spawnp(&child, program, &quiet, NULL, (char *const *)arguments, environ);
    posix_spawn_file_actions_destroy(&quiet);
    if (error)
        return cfs_fail(-error, "cannot run mkfs.ext4: %s", strerror(error));
    int status = 0;
    if (TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) < 0 || status != 0)
        return cfs_fail(-EIO, "mkfs.ext4 failed on %s", file);
    return 0;
}

static int attach(struct drill_image *image, int control, int backing)
{
    struct loop_config config = {.fd = (uint32_t)backing,
                                 .block_size = DRILL_PAGE,
                                 .info.lo_flags = LO_FLAGS_AUTOCLEAR | LO_FLAGS_DIRECT_IO};
    /* Another program may take the free device first. */
    for (int i = 0; i < LOOP_TRIES; i++) {
        int number = ioctl(control, LOOP_CTL_GET_FREE);
        if (number < 0)
            break;
        cfs_autofree char *device = cfs_format("/dev/loop%d", number);
        cfs_autoclose int loop = drill_open(AT_FDCWD, device, O_RDWR);
        CFS_TRY(loop);
        if (ioctl(loop, LOOP_CONFIGURE, &config) == 0) {
            image->device = cfs_steal(device);
            image->loop = cfs_steal_fd(&loop);
            return 0;
        }
        if (errno != EBUSY)
            break;
    }
    return cfs_fail_errno("cannot set up a loop device");
}

static int mount_image(struct drill_image *image)
{
    if (mount(image->device, image->dir, "ext4", MS_NOSUID | MS_NODEV,
              "inode_readahead_blks=0,nobarrier,noinit_itable") < 0)
        return cfs_fail_errno("cannot mount the store image");
    image->mounted = true;
    return 0;
}

static int set_up(struct drill_image *image, const char *file)
{
    cfs_autoclose int control = drill_open(AT_FDCWD, "/dev/loop-control", O_RDWR);
    if (control < 0)
        return cfs_context(control, "a store image needs root and a loop device");
    cfs_autoclose int backing = drill_open(AT_FDCWD, file, O_RDWR | O_CREAT | O_EXCL);
    CFS_TRY(backing);
    if (ftruncate(backing, IMAGE_SIZE) < 0)
        return cfs_fail_errno("cannot make %s", file);
    CFS_TRY(format(file));
    CFS_TRY(attach(image, control, backing));
    return mount_image(image);
}

int drill_image_new(const char *file, const char *dir, struct drill_image **out)
{
    struct drill_image *image = cfs_alloc(sizeof *image);
    image->dir = cfs_strdup(dir);
    image->loop = -1;
    int rc = set_up(image, file);
    if (rc < 0)
        (void)drill_image_free(image);
    else
        *out = image;
    return rc;
}

int drill_image_remount(struct drill_image *image)
{
    /* The kernel closes the files of a process that has just ended a moment later. */
    for (int i = 0; umount(image->dir) < 0; i++) {
        if (errno != EBUSY || i == UNMOUNT_TRIES)
            return cfs_fail_errno("cannot unmount the store image");
        (void)usleep(UNMOUNT_PAUSE_US);
    }
    image->mounted = false;
    return mount_image(image);
}

int drill_image_free(struct drill_image *image)
{
    int rc = 0;
    if (image->mounted && umount2(image->dir, MNT_DETACH) < 0)
        rc = cfs_fail_errno("cannot unmount %s", image->dir);
    cfs_closep(&image->loop);
    free(image->device);
    free(image->dir);
    free(image);
    return rc;
}
