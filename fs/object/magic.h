/* How a file looks while its writer has not finished. */
#pragma once

#include "base/span.h"

/* Whether `bytes` start with `magic`, or end before they could differ from it. */
static inline bool magic_begins(struct span bytes, const char *magic)
{
    struct span whole = span_of(magic);
    return span_equal(span_head(bytes, whole.size), span_head(whole, bytes.size));
}

/* Nothing but zeros, as in the part of a mapped file that is still to be written. */
static inline bool magic_is_blank(struct span bytes)
{
    for (size_t i = 0; i < bytes.size; i++) {
        if (bytes.data[i])
            return false;
    }
    return true;
}
