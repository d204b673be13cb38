/*
 * An object's frame in a pack is followed by a skippable zstd frame with a fast checksum. It covers
 * the object and its md5, so it also shows a key that leads to another object.
 */
#pragma once

#include "base/digest.h"
#include "base/md5.h"

struct pack_checksum {
    char bytes[16];
};

static inline struct pack_checksum pack_checksum_of(struct span object, struct md5 md5)
{
    struct pack_checksum frame = {{0x5b, 0x2a, 0x4d, 0x18, 8}};
    uint64_t sum = digest_of(object, DIGEST_OF_VALUE(md5, 0));
    for (size_t i = 8; i < sizeof frame.bytes; i++, sum >>= 8)
        frame.bytes[i] = (char)sum;
    return frame;
}
