/*
 * The bytes of a file that is being written: in memory while it is small, then in an unnamed file
 * beside the user database, which a crash cannot leave behind. One thread at a time for each spool.
 */
#pragma once

#include "base/buffer.h"

#include <stdint.h>

struct catalog;

/* Start with the catalog, and -1 for `fd`. */
struct spool {
    struct catalog *catalog;
    struct buffer memory;
    int fd; /* -1 while in memory */
    size_t size;
};

/* Leaves it empty, and usable. */
void spool_clear(struct spool *spool);

/* Sizes stay within OBJECT_MAX. A gap reads as zeros. */
bool spool_resize(struct spool *spool, size_t size, struct error *err);
bool spool_write(struct spool *spool, size_t offset, struct span bytes, struct error *err);

/* Appends up to `size` bytes to `out`. */
bool spool_read(const struct spool *spool, uint64_t offset, size_t size, struct buffer *out,
                struct error *err);
