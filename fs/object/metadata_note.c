#include "object/metadata_note.h"

#include "base/cursor.h"

#include <msgpack.h>
#include <stdio.h>

static const char *const resource_keys[RESOURCES] = {
    [RESOURCE_VGPRS] = ".vgpr_count",
    [RESOURCE_AGPRS] = ".agpr_count",
    [RESOURCE_SGPRS] = ".sgpr_count",
    [RESOURCE_LDS] = ".group_segment_fixed_size",
    [RESOURCE_SCRATCH] = ".private_segment_fixed_size",
    [RESOURCE_VGPR_SPILLS] = ".vgpr_spill_count",
    [RESOURCE_SGPR_SPILLS] = ".sgpr_spill_count",
    [RESOURCE_WAVEFRONT] = ".wavefront_size",
    [RESOURCE_WORKGROUP] = ".max_flat_workgroup_size",
    [RESOURCE_KERNARG] = ".kernarg_segment_size",
};

/* The first bytes of MessagePack's containers. The 32-bit forms follow the 16-bit ones. */
enum {
    SHORT_MAP = 0x80,
    SHORT_ARRAY = 0x90,
    ARRAY_16 = 0xdc,
    MAP_16 = 0xde,
};

/* A value, or only the head of a container, whose members come next. */
struct token {
    bool is_map, is_array;
    uint64_t members; /* a map's keys and values both count */
    struct span text; /* no data unless it is a string */
    int64_t number;   /* RESOURCE_UNKNOWN unless it is a count */
};

/* Failures stick in the cursor. */
struct note_reader {
    struct cursor cursor;
    bool out_of_memory;
};

static void read_scalar(struct note_reader *reader, struct token *token)
{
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
        token->text = span_skip(span_head(rest, used), used - object->via.str.size);
    } else if (object->type == MSGPACK_OBJECT_POSITIVE_INTEGER && object->via.u64 <= UINT32_MAX) {
        token->number = (int64_t)object->via.u64;
    }
    cursor_skip(&reader->cursor, used);
    msgpack_unpacked_destroy(&value);
}

/* The library would allocate whatever count a container claims, so it sees only the scalars. */
static struct token next_token(struct note_reader *reader)
{
    struct token token = {.number = RESOURCE_UNKNOWN};
    struct cursor ahead = reader->cursor;
    uint64_t first = cursor_number(&ahead, 1);
    token.is_map = (first & 0xf0) == SHORT_MAP || (first & 0xfe) == MAP_16;
    token.is_array = (first & 0xf0) == SHORT_ARRAY || (first & 0xfe) == ARRAY_16;
    if (!token.is_map && !token.is_array && !ahead.overrun) {
        read_scalar(reader, &token);
        return token;
    }
    uint64_t count = first < ARRAY_16 ? first & 0x0f : cursor_number(&ahead, first & 1 ? 4 : 2);
    token.members = token.is_map ? 2 * count : count;
    reader->cursor = ahead;
    return token;
}

static void skip_members(struct note_reader *reader, struct token token)
{
    for (uint64_t left = token.members; left && !reader->cursor.overrun; left--)
        left += next_token(reader).members;
}

/* A whole value, of which a container shows nothing. */
static struct token next_value(struct note_reader *reader)
{
    struct token token = next_token(reader);
    skip_members(reader, token);
    return token;
}

bool metadata_add(struct metadata *metadata, struct span symbol, const int64_t *resources,
                  struct error *err)
{
    if (span_ends(symbol, DESCRIPTOR_SUFFIX))
        symbol.size -= strlen(DESCRIPTOR_SUFFIX);
    struct entry_point *point = calloc(1, sizeof *point + symbol.size + 1);
    if (!vector_adopt(&metadata->entry_points, point, err))
        return false;
    memcpy(point->name, symbol.data, symbol.size);
    for (size_t i = 0; i < RESOURCES; i++)
        point->resources[i] = resources ? resources[i] : RESOURCE_UNKNOWN;
    return true;
}

static bool read_kernel(struct note_reader *reader, struct metadata *metadata, struct error *err)
{
    int64_t resources[RESOURCES];
    for (size_t i = 0; i < RESOURCES; i++)
        resources[i] = RESOURCE_UNKNOWN;
    struct span symbol = {0};
    struct token map = next_token(reader);
    for (uint64_t left = map.is_map ? map.members : 0; left && !reader->cursor.overrun; left -= 2) {
        struct span key = next_value(reader).text;
        struct token value = next_value(reader);
        if (span_is(key, ".symbol") || (span_is(key, ".name") && !symbol.data))
            symbol = value.text;
        for (size_t i = 0; i < RESOURCES; i++)
            resources[i] = span_is(key, resource_keys[i]) ? value.number : resources[i];
    }
    reader->cursor.overrun |= !symbol.data;
    return !symbol.data || metadata_add(metadata, symbol, resources, err);
}

/* "amdgcn-amd-amdhsa--gfx90a:xnack-": the ID follows the triple. */
static void take_target(struct span text, struct metadata *metadata)
{
    const char *id = span_find(text, "gfx");
    if (id)
        snprintf(metadata->target, sizeof metadata->target, "%.*s",
                 SPAN_BRIEF(span_skip(text, (size_t)(id - text.data))));
}

bool metadata_note_read(struct span document, struct metadata *metadata, struct error *err)
{
    struct note_reader reader = {.cursor = {.rest = document, .big_endian = true}};
    struct token map = next_token(&reader);
    reader.cursor.overrun |= !map.is_map;
    for (uint64_t left = map.members; left && !reader.cursor.overrun; left -= 2) {
        struct span key = next_value(&reader).text;
        struct token value = next_token(&reader);
        if (span_is(key, "amdhsa.target"))
            take_target(value.text, metadata);
        if (!span_is(key, "amdhsa.kernels") || !value.is_array) {
            skip_members(&reader, value);
            continue;
        }
        for (uint64_t i = 0; i < value.members && !reader.cursor.overrun; i++) {
            if (!read_kernel(&reader, metadata, err))
                return false;
        }
    }
    if (reader.out_of_memory)
        return fail_memory(err);
    return !reader.cursor.overrun ||
           fail_because(err, CAUSE_DAMAGED, EIO, "the code object's metadata is malformed");
}
