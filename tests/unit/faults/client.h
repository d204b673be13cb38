/*
 * Uses the tree by path, with the calls that the kernel would make for a program. It allocates
 * nothing, so every injected failure lands in the product.
 */
#pragma once

#include "tree/tree.h"

struct client {
    struct catalog *catalog;
    struct tree *tree; /* NULL unless mounted */
};

/* SOURCE is the directory "system", and userdb is "user". */
bool client_mount(struct client *client, struct error *err);
void client_unmount(struct client *client);

/* Fails with EBADMSG unless the size and the bytes are `expected`. */
bool client_reads(struct client *client, const char *path, struct span expected, struct error *err);

/* Counts the names in a directory, without "." and "..". */
bool client_list(struct client *client, const char *path, size_t *count, struct error *err);

enum manner {
    PLAINLY,    /* truncate, write, close */
    WITH_FSYNC, /* and fsync before the close */
    IN_PLACE,   /* over the old bytes, which are no longer */
    BY_DISK,    /* grow past what is kept in memory, then shrink */
};

/* Creates the file if need be. Like any program, it closes the file after a failure too. */
bool client_write(struct client *client, const char *path, struct span bytes, enum manner manner,
                  struct error *err);
bool client_fsync(struct client *client, const char *path, struct error *err);
bool client_rename(struct client *client, const char *from, const char *to, struct error *err);
bool client_unlink(struct client *client, const char *path, struct error *err);
bool client_set_args(struct client *client, const char *path, const char *args, struct error *err);

/* Lists the attributes and reads each. Fails with EBADMSG unless it finds these args. */
bool client_has_args(struct client *client, const char *path, const char *args, struct error *err);
