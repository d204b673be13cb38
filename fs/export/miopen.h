/* One arch's live kernels as a system store that stock MIOpen loads. */
#pragma once

#include "export/export.h"
#include "store/formats/miopen_writer.h"

enum miopen_encoding {
    MIOPEN_BZIP2,     /* where that makes an object smaller */
    MIOPEN_RAW,       /* larger, and faster to load */
    MIOPEN_AS_STORED, /* where MIOpen can read that, else as MIOPEN_BZIP2 */
};

struct miopen_export {
    struct miopen_writer *writer; /* the caller begins and finishes it */
    enum miopen_encoding encoding;
    bool bare_mcpu;   /* drops the features from keys that end as in "-mcpu=gfx942:xnack-" */
    size_t rewritten; /* counts those keys */
};

/* Leaves out code for the other XNACK mode. Of several kernels that `bare_mcpu` gives one key, the
 * fittest stays. */
bool export_miopen(struct exporter *exporter, const struct vector *kernels,
                   struct miopen_export *miopen, struct error *err);

/*
 * Whether one arch's kernels fit its XNACK mode, so that MIOpen may be given their store itself.
 * Under an _xnack name, which none of AMD's stores has, it decodes them all; else 256 at most.
 */
bool export_may_link(struct catalog *catalog, const struct vector *kernels);
