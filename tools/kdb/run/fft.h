/* rocFFT's user cache, which lives in memory unless a variable names a file. */
#pragma once

#include "kdb/run/census.h"

/* Chooses `config->rocfft`, once there is a userdb, and sets a damaged file of ours aside. */
bool fft_place(struct run_config *config, struct error *err);

/*
 * Fills the zeroed `census` with its keys. Those that `earlier` lacks are new, unless they are
 * copies from the shared cache. With no `earlier`, none is.
 */
void fft_census(const struct run_config *config, struct digest_set *earlier, struct census *census);
