/*
 * Reads untrusted MessagePack token by token, in no more memory than one token takes. A failure
 * sticks in `cursor.overrun`. It borrows the bytes.
 */
#pragma once

#include "base/cursor.h"

enum token_kind {
    TOKEN_OTHER,
    TOKEN_MAP,
    TOKEN_ARRAY,
    TOKEN_TEXT,
    TOKEN_NUMBER, /* an integer that is not negative */
    TOKEN_BOOLEAN,
};

/* A value, or only the head of a container, whose members come next. */
struct token {
    enum token_kind kind;
    uint64_t members; /* a map's keys and values both count */
    struct span text; /* no data unless it is text */
    uint64_t number;  /* also of a boolean */
};

struct message_reader {
    struct cursor cursor;
    bool out_of_memory;
};

static inline struct message_reader message_open(struct span bytes)
{
    return (struct message_reader){.cursor = {.rest = bytes, .big_endian = true}};
}

struct token message_next(struct message_reader *reader);
void message_skip_members(struct message_reader *reader, struct token token);

/* A whole value, of which a container shows only its head. */
struct token message_value(struct message_reader *reader);

/* The head of a container, which is a failure if it is anything else. */
struct token message_enter(struct message_reader *reader, enum token_kind kind);

/* Counts off the next member of a container, or the next key and value of a map. */
bool message_has_more(const struct message_reader *reader, struct token *container);
