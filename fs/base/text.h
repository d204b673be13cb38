/* Escaping and number parsing for text that comes from users and stores. */
#pragma once

#include "base/buffer.h"

#include <stdint.h>

static inline bool text_is_control(char byte)
{
    return (unsigned char)byte < 0x20 || byte == 0x7f;
}

/* Appends `text` with "%", control bytes, bytes past ASCII and those in `also` written as %XX. */
void text_encode(struct buffer *out, struct span text, const char *also);

/* Undoes any percent-encoding. False if a "%" lacks its two upper-case hex digits. */
bool text_decode(struct buffer *out, struct span text);

/* The length of the valid UTF-8 character that `text` starts with, or 0. */
size_t text_character(struct span text);

/* U+FFFD, which stands for each stray byte in JSON. */
#define TEXT_REPLACEMENT "\xef\xbf\xbd"

/*
 * Copies `text` for a terminal or a log, with control characters, bidirectional ones too, and
 * invalid UTF-8 as \xNN. Writes whole characters and a NUL within `room`; four bytes for each, and
 * one, always suffice.
 */
void text_printable(char *out, size_t room, struct span text);

/* Digits alone, in base 10 or 16, up to `max`. */
bool text_number(struct span text, unsigned base, uint64_t max, uint64_t *number);

/* A byte count, perhaps with K, M or G (powers of 1024), and then perhaps "B" or "iB". */
bool text_size(struct span text, size_t *size);

static inline const char *plural(size_t count)
{
    return count == 1 ? "" : "s";
}

/* A new string, or NULL if memory ran out. */
__attribute__((format(printf, 1, 2))) char *text_format(const char *format, ...);
