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

/*
 * Folds those that pack_dir_choose chose, if any. `level` is as for export_pack. ESTALE means that
 * another fold came first.
 */
bool fold_packs(const struct pack_dir *listing, int level, struct fold_result *result,
                struct error *err);

/* Some packs that follow each other. The last two are as in `struct pack_dir`. */
struct pack_run {
    struct vector names;
    int level;
    struct digest_set *unwanted;
    const char *mirror;
};

/* Those steps for a run. It is no failure if another fold comes first; `result` is then untouched.
 */
bool fold_run(const struct share_dir *dir, struct pack_run run, struct fold_result *result,
              struct error *err);
