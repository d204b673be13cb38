/* Kernels as a new pack, which is synced, and appears whole or not at all. */
#pragma once

#include "export/export.h"
#include "store/formats/pack_writer.h"

/*
 * `kernels` are live ones of any archs, in any order, one for each key at most. `level` is zstd's,
 * up to PACK_LEVEL_MAX; 0 chooses by their size. If all are left out, that is ENODATA.
 */
bool export_pack(struct exporter *exporter, const struct vector *kernels,
                 struct newfile_place place, int level, struct error *err);

/* The former interface, until its users have moved. */
struct packing {
    int level;
    bool salvage, show_progress;
    struct file_rights rights;
};

struct packing_result {
    size_t kernels, damaged;
};

static inline bool packing_write(struct catalog *catalog, const struct vector *rows,
                                 const char *path, const struct packing *packing,
                                 struct packing_result *result, struct error *err)
{
    struct exporter exporter = {.catalog = catalog,
                                .policy = packing->salvage ? EXPORT_SALVAGE : EXPORT_ALL};
    if (packing->show_progress)
        progress_begin(&exporter.progress, "packing", rows->count);
    const struct newfile_place place = {AT_FDCWD, path, packing->rights};
    bool written = export_pack(&exporter, rows, place, packing->level, err);
    progress_end(&exporter.progress);
    *result = (struct packing_result){exporter.written, exporter.left_out};
    return written;
}
