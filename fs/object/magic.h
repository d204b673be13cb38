/* How a file looks while its writer has not finished. */
#pragma once

#include "base/span.h"

enum object_shape {
    OBJECT_CUT, /* empty, or the start of an ELF file or a bundle whose rest is missing */
    OBJECT_ELF, /* for AMDGPU */
    OBJECT_BUNDLE,
    OBJECT_FOREIGN, /* anything else, a whole ELF file for another machine too */
};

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
