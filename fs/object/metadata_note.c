#include "object/metadata_note.h"

#include "base/digest.h"
#include "base/text.h"
#include "object/message.h"

#include <stdio.h>

static const char *const resource_keys[] = {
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

struct entry_point *metadata_add(struct metadata *metadata, struct span symbol, struct error *err)
{
    if (span_ends(symbol, DESCRIPTOR_SUFFIX))
        symbol.size -= strlen(DESCRIPTOR_SUFFIX);
    struct entry_point *point = calloc(1, sizeof *point + symbol.size + 1);
    if (!vector_adopt(&metadata->entry_points, point, err))
        return NULL;
    memcpy(point->name, symbol.data, symbol.size);
    for (size_t i = 0; i < RESOURCES; i++)
        point->resources[i] = RESOURCE_UNKNOWN;
    return point;
}

static int64_t count_of(struct token token)
{
    return token.kind == TOKEN_NUMBER && token.number <= UINT32_MAX ? (int64_t)token.number
                                                                    : RESOURCE_UNKNOWN;
}

/* The runtime fills in the hidden ones, and each compiler has its own set of those. */
static void add_argument(struct message_reader *reader, struct token map, struct signature *to)
{
    uint64_t place[2] = {0};
    struct span kind = span_of("");
    while (message_has_more(reader, &map)) {
        struct span key = message_value(reader).text;
        struct token value = message_value(reader);
        if (span_is(key, ".offset") || span_is(key, ".size"))
            place[span_is(key, ".size")] = value.number;
        else if (span_is(key, ".value_kind") && value.text.data)
            kind = value.text;
    }
    if (!span_starts(kind, "hidden_")) {
        to->digest = DIGEST_OF_VALUE(place, digest_of(kind, to->digest));
        to->count++;
    }
}

static struct signature read_arguments(struct message_reader *reader, struct token array)
{
    struct signature signature = {.known = true};
    while (message_has_more(reader, &array)) {
        struct token argument = message_next(reader);
        if (argument.kind == TOKEN_MAP)
            add_argument(reader, argument, &signature);
        else
            message_skip_members(reader, argument);
    }
    return signature;
}

static bool read_kernel(struct message_reader *reader, struct metadata *metadata, struct error *err)
{
    int64_t resources[RESOURCES];
    for (size_t i = 0; i < RESOURCES; i++)
        resources[i] = RESOURCE_UNKNOWN;
    struct span symbol = {0}, name = {0};
    struct signature signature = {.known = true};
    for (struct token map = message_enter(reader, TOKEN_MAP); message_has_more(reader, &map);) {
        struct span key = message_value(reader).text;
        struct token value = message_next(reader);
        if (span_is(key, ".args") && value.kind == TOKEN_ARRAY)
            signature = read_arguments(reader, value);
        else
            message_skip_members(reader, value);
        if (span_is(key, ".name"))
            name = value.text;
        if (span_is(key, ".symbol") || (span_is(key, ".name") && !symbol.data))
            symbol = value.text;
        for (size_t i = 0; i < COUNT_OF(resource_keys); i++)
            resources[i] = span_is(key, resource_keys[i]) ? count_of(value) : resources[i];
    }
    reader->cursor.overrun |= !symbol.data;
    struct entry_point *point = symbol.data ? metadata_add(metadata, symbol, err) : NULL;
    if (point) {
        memcpy(point->resources, resources, sizeof resources);
        point->signature = signature;
        point->conflicts[CONFLICT_NAME] =
            !span_is(name, point->name) || !span_ends(symbol, DESCRIPTOR_SUFFIX);
    }
    return point || !symbol.data;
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
    struct message_reader reader = message_open(document);
    for (struct token map = message_enter(&reader, TOKEN_MAP); message_has_more(&reader, &map);) {
        struct span key = message_value(&reader).text;
        struct token value = message_next(&reader);
        if (span_is(key, "amdhsa.target"))
            take_target(value.text, metadata);
        if (!span_is(key, "amdhsa.kernels") || value.kind != TOKEN_ARRAY) {
            message_skip_members(&reader, value);
            continue;
        }
        while (message_has_more(&reader, &value))
            if (!read_kernel(&reader, metadata, err))
                return false;
    }
    if (reader.out_of_memory)
        return fail_memory(err);
    return !reader.cursor.overrun ||
           fail_because(err, CAUSE_DAMAGED, EIO, "the code object's metadata is malformed");
}

/* A line's value, if it has this key. */
static bool has_key(struct span line, const char *key, struct span *value)
{
    while (span_starts(line, " ") || span_starts(line, "-"))
        line = span_skip(line, 1);
    if (!span_is(span_split(&line, ':'), key))
        return false;
    while (span_starts(line, " ") || span_starts(line, "'"))
        line = span_skip(line, 1);
    *value = span_split(&line, '\'');
    return true;
}

/* LLVM writes one key to a line, and a kernel's name at the second column. */
bool metadata_yaml_read(struct span document, struct metadata *metadata, struct error *err)
{
    static const char *const keys[] = {[RESOURCE_VGPR_SPILLS] = "NumSpilledVGPRs",
                                       [RESOURCE_SGPR_SPILLS] = "NumSpilledSGPRs",
                                       [RESOURCE_WORKGROUP] = "MaxFlatWorkGroupSize"};
    struct entry_point *point = NULL;
    while (document.data) {
        struct span line = span_split(&document, '\n'), value;
        uint64_t number;
        if (span_starts(line, "  - ") && has_key(line, "Name", &value) && value.size &&
            !(point = metadata_add(metadata, value, err)))
            return false;
        for (size_t i = 0; point && i < COUNT_OF(keys); i++)
            if (keys[i] && has_key(line, keys[i], &value) &&
                text_number(value, 10, UINT32_MAX, &number))
                point->resources[i] = (int64_t)number;
    }
    return true;
}
