/*
 * Kernels as a read-only SQLite file in MIOpen's schema, with raw blobs. The file exists nowhere:
 * each page is computed as it is read, and only then is its kernel decoded.
 *
 * An image is a snapshot of the keys. A kernel that cannot be had reads as an empty blob with the
 * md5 of nothing, which MIOpen takes as a miss. image/snapshot.h makes one of a catalog's arch, and
 * image/offer.h one for a job.
 */
#pragma once

#include "base/buffer.h"

struct image;

/* Under the catalog's lock. NULL is allowed. */
void image_free(struct image *image);

uint64_t image_size(const struct image *image);

/*
 * Appends up to `size` bytes to `out`. Where it starts at a sparse row's first page, more of that
 * row may follow, which SQLite reads next. Without the catalog's lock; on many threads at once.
 */
bool image_read(struct image *image, uint64_t offset, size_t size, struct buffer *out,
                struct error *err);
