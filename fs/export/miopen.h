/* What the files of `kdb merge` share. For one thread, which starts others as it needs them. */
#pragma once

#include "base/progress.h"
#include "catalog/live.h"
#include "store/formats/miopen_writer.h"

struct merging {
    bool raw, salvage, bare_mcpu;
    struct progress progress;
    size_t damaged;   /* rows that were passed over */
    size_t rewritten; /* keys that lost their target ID */
    size_t displaced; /* rows that gave way to another with the same key then */
};

/* Adds one arch's rows to `export`, and counts the kernels that it then has. */
bool merge_rows(struct merging *merging, const struct live_rows *rows, struct export *export,
                size_t *kernels, struct error *err);

/* `args` without the features of a final "-mcpu=gfx942:xnack-"; all of them if there are none. */
struct span merge_bare_args(struct span args);

/*
 * Fills `order` with the rows, such that of those which have the same bare key, the one to keep
 * comes last.
 */
bool merge_order(const struct live_rows *rows, struct vector *order, struct error *err);
