/*
 * Replaces packs with one for each arch. A pack is deleted only after a newer one with its keys was
 * read back, so however folds interleave, the newest copy of a key is never deleted.
 */
#pragma once

#include "share/pack_dir.h"

struct fold_result {
    size_t inputs, outputs; /* files */
    size_t kept, dropped;   /* kernels or records */
};

/* Folds those that pack_dir_choose chose, if any. ESTALE means that another fold came first. */
bool fold_packs(const struct pack_dir *listing, struct fold_result *result, struct error *err);
