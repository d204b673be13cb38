/* What is wrong with one row, and what MIOpen would make of it. Callable from any thread. */
#pragma once

#include "kdb/verify/report.h"
#include "store/store.h"

/* A row's fault, if `effect` is not EFFECT_NONE. */
struct fault {
    enum effect effect;
    bool lacks_hash; /* it is in a kern_db table from before MIOpen kept checksums */
    struct error why;
};

/* `arch` is empty if unknown. */
bool verify_row(struct store *store, const struct store_key *key, const char *arch,
                struct fault *fault, struct error *err);
