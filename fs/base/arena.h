/* Many small allocations that all end together. The caller locks. Zeroed is empty. */
#pragma once

#include "base/error.h"

struct arena {
    struct arena_block *last;
    size_t used, size; /* of the last block */
};

/* Aligned for pointers and 64-bit numbers, and not zeroed. */
void *arena_take(struct arena *arena, size_t size, struct error *err);

/* Moves all of `from` into `arena`. */
void arena_adopt(struct arena *arena, struct arena *from);
void arena_free(struct arena *arena);
