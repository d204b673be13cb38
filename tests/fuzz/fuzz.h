/* What the fuzz targets share. A broken invariant aborts, so libFuzzer keeps the input. */
#pragma once

#include "base/buffer.h"

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static inline void require(bool holds, const char *text, const char *file, int line)
{
    if (holds)
        return;
    fprintf(stderr, "%s:%d: broken invariant: %s\n", file, line, text);
    abort();
}

#define REQUIRE(condition) require(condition, #condition, __FILE__, __LINE__)

static inline struct span input_span(const uint8_t *data, size_t size)
{
    return (struct span){(const char *)data, size};
}

/* A copy that ends in a NUL, for free. */
static inline char *input_string(struct span text)
{
    char *copy = strndup(text.data ? text.data : "", text.size);
    REQUIRE(copy != NULL);
    return copy;
}

static inline bool span_within(struct span part, struct span whole)
{
    return part.data >= whole.data && part.size <= whole.size &&
           (size_t)(part.data - whole.data) <= whole.size - part.size;
}
