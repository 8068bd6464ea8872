/* The timed loops of the speed section. They are in C because an interpreter's own cost would be
 * added to both sides of a ratio, and pull it towards 1.
 *
 *     probe make|create|read|shuffled|together DIR COUNT SIZE SEED
 *
 * Prints the seconds that the loop took. */
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { FILES_PER_FOLDER = 100, BLOCK = 128 * 1024, NAME_SIZE = 64 };

struct job {
    uint64_t count, size, seed;
};

static uint64_t block[BLOCK / sizeof(uint64_t)];

/* SplitMix64. */
static uint64_t next_random(uint64_t *state)
{
    uint64_t z = *state += 0x9e3779b97f4a7c15;
    z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9;
    z = (z ^ (z >> 27)) * 0x94d049bb133111eb;
    return z ^ (z >> 31);
}

static void name_file(char name[NAME_SIZE], uint64_t index)
{
    (void)snprintf(name, NAME_SIZE, "%05llu/%02u", (unsigned long long)(index / FILES_PER_FOLDER),
                   (unsigned)(index % FILES_PER_FOLDER));
}

/* Letters with four random bits each: no two files are equal, and they compress about 2 to 1. */
static void write_file(const char *name, uint64_t size, uint64_t *state)
{
    int fd = open(name, O_WRONLY | O_CREAT, 0644);
    if (fd < 0)
        err(1, "create %s", name);
    while (size > 0) {
        size_t length = size < BLOCK ? size : BLOCK;
        for (size_t i = 0; i * sizeof block[0] < length; i++)
            block[i] = (next_random(state) & 0x0f0f0f0f0f0f0f0f) | 0x4040404040404040;
        if (write(fd, block, length) != (ssize_t)length)
            err(1, "write %s", name);
        size -= length;
    }
    if (close(fd) < 0)
        err(1, "close %s", name);
}

static void write_files(const struct job *job, bool by_rename)
{
    uint64_t state = job->seed;
    state = next_random(&state);
    for (uint64_t i = 0; i < job->count; i++) {
        char name[NAME_SIZE], other[NAME_SIZE + sizeof ".tmp"];
        name_file(name, i);
        if (i % FILES_PER_FOLDER == 0) {
            (void)snprintf(other, sizeof other, "%.*s", (int)strcspn(name, "/"), name);
            if (mkdir(other, 0755) < 0 && errno != EEXIST)
                err(1, "mkdir %s", other);
        }
        (void)snprintf(other, sizeof other, "%s.tmp", name);
        write_file(by_rename ? other : name, job->size, &state);
        if (by_rename && rename(other, name) < 0)
            err(1, "rename %s", other);
    }
}

static void read_file(uint64_t index, uint64_t size)
{
    char name[NAME_SIZE];
    name_file(name, index);
    int fd = open(name, O_RDONLY);
    if (fd < 0)
        err(1, "open %s", name);
    uint64_t total = 0;
    ssize_t length;
    while ((length = read(fd, block, BLOCK)) > 0)
        total += (uint64_t)length;
    if (length < 0)
        err(1, "read %s", name);
    if (total != size)
        errx(1, "%s has the wrong size", name);
    close(fd);
}

static void read_files(const struct job *job, bool shuffled)
{
    uint64_t state = job->seed;
    uint64_t *order = calloc(job->count, sizeof *order);
    if (!order)
        err(1, "calloc");
    for (uint64_t i = 0; i < job->count; i++) {
        uint64_t place = shuffled ? next_random(&state) % (i + 1) : i;
        order[i] = order[place];
        order[place] = i;
    }
    for (uint64_t i = 0; i < job->count; i++)
        read_file(order[i], job->size);
    free(order);
}

/* A process for each file. */
static void read_together(const struct job *job)
{
    for (uint64_t i = 0; i < job->count; i++) {
        pid_t reader = fork();
        if (reader < 0)
            err(1, "fork");
        if (reader == 0) {
            read_file(i, job->size);
            _exit(0);
        }
    }
    for (int status = 0; wait(&status) > 0;)
        if (status != 0)
            errx(1, "a reader failed");
}

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

int main(int argc, char **argv)
{
    if (argc != 6)
        errx(2, "usage: probe make|create|read|shuffled|together DIR COUNT SIZE SEED");
    const char *work = argv[1];
    struct job job = {
        .count = strtoull(argv[3], NULL, 10),
        .size = strtoull(argv[4], NULL, 10),
        .seed = strtoull(argv[5], NULL, 10),
    };
    if (chdir(argv[2]) < 0)
        err(1, "%s", argv[2]);

    double start = now();
    if (strcmp(work, "make") == 0 || strcmp(work, "create") == 0)
        write_files(&job, strcmp(work, "create") == 0);
    else if (strcmp(work, "read") == 0 || strcmp(work, "shuffled") == 0)
        read_files(&job, strcmp(work, "shuffled") == 0);
    else if (strcmp(work, "together") == 0)
        read_together(&job);
    else
        errx(2, "unknown work: %s", work);
    printf("%.9f\n", now() - start);
    return 0;
}
