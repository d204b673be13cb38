/* Reads a row as MIOpen does. Callable from any thread. */
#pragma once

#include "store/types.h"

#define check_integrity store_check_integrity

/* What MIOpen does when it asks for a row. */
enum verdict {
    VERDICT_THROWS,
    VERDICT_LOADS,
    VERDICT_MISSES
};

/*
 * For a loadable store. MIOpen forgives some of what store_fetch and store_decode refuse. Fails
 * only if memory ran out.
 */
bool check_as_miopen(struct store *store, int64_t id, enum verdict *verdict, struct error *err);
