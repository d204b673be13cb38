/*
 * The kernels that the job would have had bare: MIOpen's own cache, which `kdb run` takes the place
 * of. It is only ever read.
 */
#pragma once

#include "base/digest_set.h"
#include "kdb/run/config.h"

/*
 * Appends the user databases in `config->caches` that can be served, the GPU's own first, and warns
 * of the others. `*locked` tells whether one of those appended cannot be read just now.
 * `keys`, which may be NULL, gets their census_key.
 */
bool own_cache_add(const struct run_config *config, struct source_spec *source,
                   struct digest_set *keys, bool *locked, struct error *err);

/* For a build that keeps each kernel in a file: links those into the userdb, as far as it can. */
void own_cache_link_files(const struct run_config *config);
