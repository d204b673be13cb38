/* The caches that a cluster job's ranks leave in temporary directories, to be wiped unmerged. */
#pragma once

#include "kdb/doctor/probe.h"
#include "miopen/target.h"

/* The temporary directory that holds `path`, or NULL. */
const char *ranks_root(const struct exam *exam, const char *path);

/* Adds the paths of this user's databases in temporary directories, but for MIOpen's own cache. */
void ranks_list(struct exam *exam, const char *cache, struct vector *paths);

/*
 * Reports the target's kernels that only `ranks` hold, and returns whether any are known to be this
 * MIOpen's. `keys` are those of the system store at `place`, which may be missing.
 */
bool ranks_examine(struct exam *exam, const struct vector *ranks, const struct target *target,
                   const char *place, struct digest_set *keys);
