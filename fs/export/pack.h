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
