/*
 * One arch's live kernels as a read-only SQLite file in MIOpen's schema, with raw blobs. The file
 * exists nowhere: each page is computed as it is read, and only then is its kernel decoded.
 *
 * An image is a snapshot of the keys. A kernel that turns out to be damaged, gone or in a locked
 * database, or built for the other XNACK mode, reads as an empty blob with the md5 of nothing,
 * which MIOpen takes as a miss. The arch's `generation` grows once a locked database can be read.
 */
#pragma once

#include "base/buffer.h"

struct arch;
struct catalog;
struct image;

/* Reads every row's size, which fixes the layout. Call it without the catalog's lock. */
struct image *image_new(struct catalog *catalog, const struct arch *arch, struct error *err);

/* Under the catalog's lock. */
void image_free(struct image *image);

uint64_t image_size(const struct image *image);

/* Appends up to `size` bytes to `out`. Without the catalog's lock; on many threads at once. */
bool image_read(struct image *image, uint64_t offset, size_t size, struct buffer *out,
                struct error *err);
