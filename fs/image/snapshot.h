/*
 * An arch's live kernels as an image. One that turns out to be damaged, gone or in a locked
 * database, or built for the other XNACK mode, reads as a miss. The arch's `generation` grows once
 * a locked database can be read. Call these without the catalog's lock.
 */
#pragma once

#include "base/vector.h"
#include "image/image.h"

struct arch;
struct catalog;

/* Reads every row's size, which fixes the layout. */
struct image *snapshot_take(struct catalog *catalog, const struct arch *arch, struct error *err);

/*
 * The same from `base`, the arch's last image, and all entries that have `changed` since. Where
 * they only add keys, as MIOpen's saves do, it costs nothing for the other rows.
 */
struct image *snapshot_update(struct catalog *catalog, const struct arch *arch,
                              const struct image *base, const struct vector *changed,
                              struct error *err);
