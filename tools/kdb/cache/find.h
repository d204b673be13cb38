/* Finds caches. Only files with the names that MIOpen or kdbfs give belong to one. For one thread.
 */
#pragma once

#include "kdb/cache/cache.h"

/* Zeroed is empty. */
struct caches {
    struct vector list; /* `struct kernel_cache`, the one that was used last first */
    struct model model; /* of the MIOpen that this environment has */
    bool left_out;      /* a directory could not be read, as the log says */
};

/* Those at or directly in `directory`, or if that is NULL this user's. */
bool caches_find(struct caches *caches, const char *directory, struct error *err);
void caches_free(struct caches *caches);
