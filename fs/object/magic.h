/* How a file looks while its writer has not finished. */
#pragma once

#include "base/span.h"

/* Nothing but zeros, as in the part of a mapped file that is still to be written. */
static inline bool magic_is_blank(struct span bytes)
{
    for (size_t i = 0; i < bytes.size; i++) {
        if (bytes.data[i])
            return false;
    }
    return true;
}

/* Whether `bytes` are empty, start with `magic`, or hold a part of it and then zeros at most. */
static inline bool magic_begins(struct span bytes, const char *magic)
{
    size_t same = 0;
    while (same < bytes.size && magic[same] && bytes.data[same] == magic[same])
        same++;
    return same ? !magic[same] || magic_is_blank(span_skip(bytes, same)) : bytes.size == 0;
}
