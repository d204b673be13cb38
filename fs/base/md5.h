/* MD5, which MIOpen uses both as a checksum and to name keys. */
#pragma once

#include "base/span.h"

#include <stdint.h>

#define MD5_DIGITS 32

struct md5 {
    uint8_t bytes[MD5_DIGITS / 2];
};

struct md5_text {
    char text[MD5_DIGITS + 1];
};

struct md5 md5_of(struct span bytes);

/* The md5 of "<arch>:<args>", by which MIOpen's file cache names a set of options. */
struct md5 md5_of_args(const char *arch, struct span args);

/* Lower-case hex. */
struct md5_text md5_format(struct md5 md5);

/* Reads an even number of lower-case hex digits, MD5_DIGITS at most. The other bytes become 0. */
bool md5_parse(struct span digits, struct md5 *md5);

static inline bool md5_equal(struct md5 a, struct md5 b)
{
    return memcmp(a.bytes, b.bytes, sizeof a.bytes) == 0;
}
