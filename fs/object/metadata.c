/* Finds the notes and symbols of a code object. metadata_note.c reads what the notes hold. */
#include "object/metadata.h"

#include "object/descriptor.h"
#include "object/elf_file.h"
#include "object/metadata_note.h"

#include <stdio.h>

/* From AMD's ABI. */
#define OSABI_HSA 64
#define NOTE_V2_OWNER "AMD"
#define NOTE_V2_METADATA 10
#define NOTE_V2_TARGET 11
#define SYMBOL_V2_KERNEL 10

struct elf_reading {
    struct elf_file elf;
    struct metadata *metadata;
    size_t budget; /* sections and names may overlap, but together cannot pass the file's size */
};

static bool fail_elf(struct error *err)
{
    return fail_because(err, CAUSE_DAMAGED, EIO, "the code object's ELF tables are damaged");
}

static bool spend(struct elf_reading *reading, uint64_t size, struct error *err)
{
    if (size > reading->budget)
        return fail_elf(err);
    reading->budget -= (size_t)size;
    return true;
}

/* From version 4 on, a feature has two bits: unsupported, any, off, on. Before, it had one. */
static void read_header(const struct elf_file *elf, struct metadata *metadata)
{
    static const char *const sramecc[] = {"", "", ":sramecc-", ":sramecc+"};
    static const char *const xnack[] = {"", "", ":xnack-", ":xnack+"};
    if (elf->bytes.data[EI_OSABI] == OSABI_HSA)
        metadata->version = (uint8_t)elf->bytes.data[EI_ABIVERSION] + 2U;
    struct gpu_name gpu = gpu_of_flags(elf->flags);
    unsigned features = elf->flags >> 8;
    bool wide = metadata->version >= 4;
    if (gpu.text[0])
        snprintf(metadata->target, sizeof metadata->target, "%s%s%s", gpu.text,
                 sramecc[wide ? features >> 2 & 3 : (features >> 1 & 1) * 3],
                 xnack[wide ? features & 3 : (features & 1) * 3]);
}

/* A linker keeps one note for each object that it was given. */
static bool read_notes(struct elf_reading *reading, struct span bytes, struct error *err)
{
    struct cursor notes = elf_cursor(&reading->elf, bytes);
    for (struct span note; elf_next_note(&notes, METADATA_OWNER, METADATA_NOTE, &note);) {
        reading->metadata->has_note = true;
        if (!metadata_note_read(note, reading->metadata, err))
            return false;
    }
    struct metadata *metadata = reading->metadata;
    struct span note;
    notes = elf_cursor(&reading->elf, bytes);
    if (!metadata->target[0] && elf_next_note(&notes, NOTE_V2_OWNER, NOTE_V2_TARGET, &note))
        snprintf(metadata->target, sizeof metadata->target, "%s", gpu_of_id(note).text);
    notes = elf_cursor(&reading->elf, bytes);
    while (elf_next_note(&notes, NOTE_V2_OWNER, NOTE_V2_METADATA, &note)) {
        metadata->has_note = true;
        if (!metadata_yaml_read(note, metadata, err))
            return false;
    }
    return true;
}

static bool find_notes(struct elf_reading *reading, struct error *err)
{
    const struct elf_file *elf = &reading->elf;
    for (uint64_t i = 1; i < elf->sections.count; i++) {
        struct elf_part section = elf_section(elf, i);
        if (section.type == SHT_NOTE &&
            !(spend(reading, section.size, err) && read_notes(reading, section.bytes, err)))
            return false;
    }
    /* For an object that was stripped of its section table. */
    for (uint64_t i = 0; !reading->metadata->has_note && i < elf->segments.count; i++) {
        struct elf_part segment = elf_segment(elf, i);
        if (segment.type == PT_NOTE && segment.size)
            return read_notes(reading, segment.bytes, err);
    }
    return true;
}

/* An entry point's descriptor or code, by its name without DESCRIPTOR_SUFFIX. */
struct named_symbol {
    struct span name;
    struct elf_symbol symbol;
};

static bool is_descriptor(const struct named_symbol *named)
{
    return ELF64_ST_TYPE(named->symbol.info) != STT_FUNC;
}

static int by_name(const void *left, const void *right)
{
    const struct named_symbol *a = left, *b = right;
    int order = span_compare(a->name, b->name);
    return order ? order : is_descriptor(a) - is_descriptor(b);
}

static bool list_symbols(struct elf_reading *reading, struct vector *symbols, struct error *err)
{
    const struct elf_file *elf = &reading->elf;
    struct elf_part section = elf_find_section(elf, SHT_DYNSYM);
    section = section.type ? section : elf_find_section(elf, SHT_SYMTAB);
    struct span names = elf_section(elf, section.link).bytes;
    if (section.type && !names.size)
        return fail_elf(err);
    struct cursor table = elf_cursor(elf, section.bytes);
    /* A linker may let two names share their bytes. */
    reading->budget += reading->budget;
    for (struct named_symbol next; elf_next_symbol(elf, &table, &next.symbol);) {
        uint64_t type = ELF64_ST_TYPE(next.symbol.info);
        if (type != SYMBOL_V2_KERNEL && type != STT_OBJECT && type != STT_FUNC)
            continue;
        next.name = elf_string(names, next.symbol.name);
        if (!spend(reading, next.name.size, err))
            return false;
        if (type == STT_OBJECT && !span_ends(next.name, DESCRIPTOR_SUFFIX))
            continue;
        next.name.size -= type == STT_OBJECT ? strlen(DESCRIPTOR_SUFFIX) : 0;
        struct named_symbol *copy = malloc(sizeof *copy);
        if (!vector_adopt(symbols, copy, err))
            return false;
        *copy = next;
        if (!reading->metadata->has_note && is_descriptor(copy) &&
            !metadata_add(reading->metadata, next.name, err))
            return false;
    }
    vector_sort(symbols, by_name);
    return true;
}

static const struct elf_symbol *find_symbol(const struct vector *symbols, const char *name,
                                            uint8_t type)
{
    const struct named_symbol wanted = {span_of(name), {.info = type}};
    size_t index = vector_lower_bound(symbols, &wanted, by_name);
    const struct named_symbol *found = index < symbols->count ? symbols->items[index] : NULL;
    return found && by_name(found, &wanted) == 0 ? &found->symbol : NULL;
}

static void describe(const struct elf_reading *reading, const struct vector *symbols,
                     struct entry_point *point)
{
    const struct elf_symbol *symbol = find_symbol(symbols, point->name, STT_OBJECT);
    const struct elf_symbol *code = find_symbol(symbols, point->name, STT_FUNC);
    struct descriptor_fields fields;
    bool is_v2 = symbol && ELF64_ST_TYPE(symbol->info) == SYMBOL_V2_KERNEL;
    point->has_descriptor =
        symbol && descriptor_decode(elf_symbol_bytes(&reading->elf, symbol), is_v2, &fields);
    code = is_v2 ? symbol : code;
    point->address = code                    ? code->value
                     : point->has_descriptor ? symbol->value + (uint64_t)fields.entry
                                             : 0;
    point->size = code ? code->size : 0;
    struct gpu_name gpu;
    const char *target = reading->metadata->target;
    snprintf(gpu.text, sizeof gpu.text, "%.*s", (int)strcspn(target, ":"), target);
    descriptor_complete(point->has_descriptor ? &fields : NULL, gpu, point);
}

static bool read_symbols(struct elf_reading *reading, struct error *err)
{
    AUTO(vector_free_items) struct vector symbols = {0};
    if (!list_symbols(reading, &symbols, err))
        return false;
    for (size_t i = 0; i < reading->metadata->entry_points.count; i++)
        describe(reading, &symbols, reading->metadata->entry_points.items[i]);
    return true;
}

static bool read_elf(struct span bytes, struct metadata *metadata, struct error *err)
{
    enum object_shape shape = elf_file_shape(bytes);
    if (shape == OBJECT_FOREIGN)
        return fail(err, ENOEXEC, "not a code object for an AMD GPU");
    if (shape == OBJECT_CUT)
        return fail_because(err, CAUSE_TRUNCATED, EIO, "the code object is %s",
                            bytes.size ? "cut off" : "empty");
    struct elf_reading reading = {.metadata = metadata, .budget = bytes.size};
    elf_file_open(bytes, &reading.elf);
    read_header(&reading.elf, metadata);
    metadata->linked = reading.elf.type != ET_REL;
    metadata->has_sections = reading.elf.sections.count > 0;
    return find_notes(&reading, err) && read_symbols(&reading, err);
}

bool metadata_read(struct span object, const char *arch, struct metadata *metadata,
                   struct error *err)
{
    metadata->bundled = object_is_bundle(object);
    if (!metadata->bundled)
        return read_elf(object, metadata, err);
    AUTO_BUFFER struct buffer elf = {0};
    return object_unwrap(object, arch, &elf, err) && read_elf(buffer_span(&elf), metadata, err);
}

bool metadata_read_header(struct span head, struct metadata *metadata)
{
    struct elf_file elf;
    if (elf_file_open(head, &elf) == OBJECT_ELF && elf.machine == EM_AMDGPU)
        read_header(&elf, metadata);
    return metadata->target[0];
}

void metadata_free(struct metadata *metadata)
{
    vector_free_items(&metadata->entry_points);
}

int64_t metadata_most(const struct metadata *metadata, enum resource resource)
{
    int64_t most = RESOURCE_UNKNOWN;
    for (size_t i = 0; i < metadata->entry_points.count; i++) {
        const struct entry_point *point = metadata->entry_points.items[i];
        int64_t figure = point->resources[resource];
        if (figure != RESOURCE_UNKNOWN &&
            (most == RESOURCE_UNKNOWN || (resource == RESOURCE_OCCUPANCY) == (figure < most)))
            most = figure;
    }
    return most;
}

int entry_point_order(const void *left, const void *right)
{
    const struct entry_point *a = left, *b = right;
    return strcmp(a->name, b->name);
}
