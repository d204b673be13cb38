/*
 * Writes rows into a new pack, on all cores. The pack is synced, and appears whole or not at all,
 * in the place of any file at its path (store/sqlite/newfile.h). The caller holds no lock.
 */
#pragma once

#include "catalog/catalog.h"
#include "store/formats/pack_writer.h"

/* Zeroed gives the defaults. */
struct packing {
    int level;    /* zstd's, up to PACK_LEVEL_MAX; 0 chooses by the size of the input */
    bool salvage; /* log each damaged row and go on, rather than fail */
    bool show_progress;
    struct newfile_rights rights;
};

struct packing_result {
    size_t kernels; /* written */
    size_t damaged; /* rows that were passed over */
};

/*
 * `rows` are live rows of any archs, in any order, one for each key at most (catalog/live.h). If
 * no kernel comes of them, that is ENODATA, and no file is made.
 */
bool packing_write(struct catalog *catalog, const struct vector *rows, const char *path,
                   const struct packing *packing, struct packing_result *result, struct error *err);
