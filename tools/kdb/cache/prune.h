/* Chooses what `kdb prune` drops, says so, and has it done. For one thread. */
#pragma once

#include "base/error.h"

#include <stdint.h>

struct prune_call {
    const char *directory; /* or NULL, as for caches_find */
    int64_t age;           /* in seconds; INT64_MAX for no limit */
    uint64_t size;         /* of all the caches together; UINT64_MAX for no limit */
    bool dry_run, verbose;
};

/* An error with no reason is in the log already. */
bool prune(const struct prune_call *call, struct error *err);
