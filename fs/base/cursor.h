/*
 * The one reader of untrusted bytes. A read past the end sticks in `overrun` and gives zero or
 * nothing from then on, so a caller reads a whole record and checks once. It borrows the bytes.
 */
#pragma once

#include "base/span.h"

#include <stdint.h>

struct cursor {
    struct span rest;
    bool big_endian;
    bool overrun;
};

static inline struct span cursor_take(struct cursor *cursor, uint64_t size)
{
    if (cursor->overrun || size > cursor->rest.size) {
        cursor->overrun = true;
        return (struct span){"", 0};
    }
    struct span taken = span_head(cursor->rest, (size_t)size);
    cursor->rest = span_skip(cursor->rest, (size_t)size);
    return taken;
}

static inline void cursor_skip(struct cursor *cursor, uint64_t size)
{
    (void)cursor_take(cursor, size);
}

/* A little-endian cursor, `offset` bytes in. */
static inline struct cursor cursor_at(struct span bytes, uint64_t offset)
{
    struct cursor cursor = {.rest = bytes};
    cursor_skip(&cursor, offset);
    return cursor;
}

/* An unsigned number of `width` bytes, eight at most. */
static inline uint64_t cursor_number(struct cursor *cursor, size_t width)
{
    struct span bytes = cursor_take(cursor, width);
    uint64_t value = 0;
    for (size_t i = 0; i < bytes.size; i++)
        value = value << 8 | (unsigned char)bytes.data[cursor->big_endian ? i : bytes.size - 1 - i];
    return value;
}

/* Finds the `size` bytes at `offset`. False unless all of them are there. */
static inline bool cursor_slice(struct span bytes, uint64_t offset, uint64_t size, struct span *out)
{
    struct cursor cursor = cursor_at(bytes, offset);
    *out = cursor_take(&cursor, size);
    return !cursor.overrun;
}
