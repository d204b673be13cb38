#include "object/message.h"

#include <msgpack.h>

/* The first bytes of MessagePack's containers. The 32-bit forms follow the 16-bit ones. */
enum {
    SHORT_MAP = 0x80,
    SHORT_ARRAY = 0x90,
    ARRAY_16 = 0xdc,
    MAP_16 = 0xde,
};

static struct token read_scalar(struct message_reader *reader)
{
    struct token token = {0};
    struct span rest = reader->cursor.rest;
    msgpack_unpacked value;
    msgpack_unpacked_init(&value);
    size_t used = 0;
    msgpack_unpack_return result = msgpack_unpack_next(&value, rest.data, rest.size, &used);
    const msgpack_object *object = &value.data;
    if (result != MSGPACK_UNPACK_SUCCESS) {
        reader->cursor.overrun = true;
        reader->out_of_memory = result == MSGPACK_UNPACK_NOMEM_ERROR;
    } else if (object->type == MSGPACK_OBJECT_STR) {
        token.kind = TOKEN_TEXT;
        token.text = span_skip(span_head(rest, used), used - object->via.str.size);
    } else if (object->type == MSGPACK_OBJECT_POSITIVE_INTEGER) {
        token = (struct token){TOKEN_NUMBER, .number = object->via.u64};
    } else if (object->type == MSGPACK_OBJECT_BOOLEAN) {
        token = (struct token){TOKEN_BOOLEAN, .number = object->via.boolean};
    }
    cursor_skip(&reader->cursor, used);
    msgpack_unpacked_destroy(&value);
    return token;
}

/* The library would allocate whatever count a container claims, so it sees only the scalars. */
struct token message_next(struct message_reader *reader)
{
    struct cursor ahead = reader->cursor;
    uint64_t first = cursor_number(&ahead, 1);
    bool is_map = (first & 0xf0) == SHORT_MAP || (first & 0xfe) == MAP_16;
    bool is_array = (first & 0xf0) == SHORT_ARRAY || (first & 0xfe) == ARRAY_16;
    if (!is_map && !is_array && !ahead.overrun)
        return read_scalar(reader);
    uint64_t count = first < ARRAY_16 ? first & 0x0f : cursor_number(&ahead, first & 1 ? 4 : 2);
    reader->cursor = ahead;
    return (struct token){is_map     ? TOKEN_MAP
                          : is_array ? TOKEN_ARRAY
                                     : TOKEN_OTHER,
                          .members = is_map ? 2 * count : count};
}

void message_skip_members(struct message_reader *reader, struct token token)
{
    for (uint64_t left = token.members; left && !reader->cursor.overrun; left--)
        left += message_next(reader).members;
}

struct token message_value(struct message_reader *reader)
{
    struct token token = message_next(reader);
    message_skip_members(reader, token);
    return token;
}

struct token message_enter(struct message_reader *reader, enum token_kind kind)
{
    struct token token = message_next(reader);
    reader->cursor.overrun |= token.kind != kind;
    return token;
}

bool message_has_more(const struct message_reader *reader, struct token *container)
{
    if (!container->members || reader->cursor.overrun)
        return false;
    container->members -= container->kind == TOKEN_MAP ? 2 : 1;
    return true;
}
