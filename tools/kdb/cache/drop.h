/* Carries out what `kdb prune` has chosen for one cache. For one thread. */
#pragma once

#include "kdb/cache/inventory.h"

/* The kernels to drop are marked in the inventory. */
struct trim_order {
    struct inventory inventory;
    bool abandoned;     /* all goes, with its records, but for what is never dropped */
    bool is_consulted;  /* its record of use names the stores that another cache's rows override */
    bool clears_copies; /* what is `disposable` goes */
    size_t count;       /* of the kernels */
    uint64_t size;      /* about how much all that frees */
};

/* Goes on past a file that cannot be changed, which is in the log then, and returns false. */
bool drop_from_cache(const struct trim_order *order);
