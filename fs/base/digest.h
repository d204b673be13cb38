/* A fast 64-bit hash, to tell whether something has changed. It is no defence against forgery. */
#pragma once

#include "base/span.h"

#include <stdint.h>

/* Pass one result as the next `seed` to cover several values. */
uint64_t digest_of(struct span bytes, uint64_t seed);

#define DIGEST_OF_VALUE(value, seed)                                                               \
    digest_of((struct span){(const char *)&(value), sizeof(value)}, seed)
