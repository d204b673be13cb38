/*
 * Reads kernels in order to copy them into a new store: checked, and past the cache. Callable from
 * any thread that holds no lock.
 */
#pragma once

#include "catalog/catalog.h"

/* Zeroed is empty. */
struct sound {
    struct blob blob; /* as it is stored, and with an md5 even where its store keeps none */
    struct buffer object;
    bool found;
    struct buffer losses; /* for each damaged row that was passed over, a message and a NUL */
};

/*
 * Reads a live row, to which the caller has a reference. Damage is a failure unless `salvage`: then
 * the first sound row beneath it stands in, if there is one.
 */
bool sound_read(struct catalog *catalog, struct row *row, bool salvage, struct sound *sound,
                struct error *err);

/* Logs the losses, and returns how many there are. */
size_t sound_report(const struct sound *sound);

void sound_free(struct sound *sound);
