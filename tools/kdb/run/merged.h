/* Without FUSE, MIOpen opens one real system store: an existing one, or a merged one that is kept.
 */
#pragma once

#include "catalog/query.h"
#include "kdb/run/config.h"

/* The path of a store with these kernels, which are in their stores' order. The caller frees it. */
char *merged_find(const struct run_config *config, struct catalog *catalog, const char *arch,
                  const struct vector *kernels, struct error *err);
