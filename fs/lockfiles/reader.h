/* What the readers of each format share. None of them trusts its text. */
#ifndef CARRELFS_LOCKFILES_READER_H
#define CARRELFS_LOCKFILES_READER_H

#include "carrelfs/common/formats.h"
#include "carrelfs/lockfiles/lockfiles.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Where the packages will be installed. */
struct platform {
    const char *cpu;   /* "x86_64" */
    bool musl;         /* else glibc */
    long glibc_minor;  /* 36 for 2.36 */
    long python_minor; /* 11 for 3.11; 0 if it is not known */
    long pnpm_major;   /* that the project pins, or 0 */
    /* The lists "os", "cpu" and "libc" that a Node project installs for instead, or NULL. */
    const json_t *architectures;
};

struct listing {
    struct platform platform;
    json_t *entries;
    json_t *elsewhere; /* the packages that come from git or the like */
    size_t packages;   /* that the file names, for any platform */
    size_t installed, unresolved;
};

/* The text ends with a NUL, and has no BOM. */
int read_npm(const char *text, struct listing *listing);
int read_pnpm(const char *text, struct listing *listing);
int read_yarn(const char *text, struct listing *listing);
int read_bun(const char *text, struct listing *listing);
int read_uv(const char *text, struct listing *listing);
int read_cargo(const char *text, struct listing *listing);
int read_go(const char *text, struct listing *listing);

/* ---- listing.c ---- */

/* Takes out a BOM, and puts LF for each CR that ends a line alone. */
void listing_tidy(struct cfs_buf *file);
int listing_json(const char *text, json_t **out);
/* Reads the tidied lockfile that is called `name`, and gives the program's answer. */
int listing_read(const char *name, const struct cfs_buf *file, const struct platform *platform,
                 json_t **answer);
/* Counts a package that the file names, and fails past the limit. */
int listing_count(struct listing *listing, size_t packages);
/* Adds an entry, and takes over the reference. One that is NULL, as when its text is not UTF-8, is
 * left out. */
void listing_add(struct listing *listing, json_t *entry);
/* Notes a package that cannot be prefetched. */
void listing_leave_out(struct listing *listing, const char *source);
/* An entry's digest, from base64. */
json_t *digest_from_base64(const char *algorithm, const char *base64, size_t size);

/* ---- node.c: what npm, pnpm, yarn and Bun have in common ---- */

struct node_package {
    const char *name, *version;
    const char *url;       /* or NULL, for the usual place in the registry */
    const char *integrity; /* or NULL */
    const char *sha1;      /* in hex, or NULL */
};
/* Takes what the project asks for from its package.json and its tool's settings, which may be NULL
 * and which `platform` then borrows. */
void node_read_settings(const json_t *manifest, const json_t *settings, struct platform *platform);
void node_add(struct listing *listing, const struct node_package *package);
void node_add_metadata(struct listing *listing, const char *name);
/* Whether the "os", "cpu" and "libc" of a package's description admit the platform. */
bool node_fits(const struct platform *platform, const json_t *description);
/* Splits "name@rest" in place, minding a scope's '@'. Gives the rest, or NULL. */
char *node_split(char *text);

/* ---- python.c ---- */

/* How well a wheel's file name suits the platform: 0 for not at all, and more for better. */
long python_wheel_rank(const struct platform *platform, const char *file);
/* False only if an environment marker is sure not to hold. */
bool python_marker_may_hold(const struct platform *platform, const char *marker);

/* ---- releases.c ---- */

int releases_read(const char *page, const char *text, json_t **answer);

/* ---- claims.c, and the readers of tools' indexes ---- A malformed file names nothing. */

/* Answers requests, and returns only when it can answer no more. */
int claims_serve(int socket, int request);
void claims_add(FILE *out, enum cfs_claim_field field, const char *text);
void claims_package(FILE *out, const char *name, const char *version);
void claims_of_npm_index(FILE *out, const uint8_t *data, size_t size);
void claims_of_pnpm_json(FILE *out, const uint8_t *data, size_t size);
void claims_of_pnpm_database(FILE *out, uint8_t *data, size_t size);

/* ---- go.c ---- */

/* It takes over the descriptor. */
int go_zip_digest(int fd, json_t **answer);

#endif
