/* Finds the notes and symbols of a code object. metadata_note.c reads what the notes hold. */
#include "object/metadata.h"

#include "object/elf_file.h"
#include "object/metadata_note.h"

#include <stdio.h>

/* From AMD's ABI. */
#define OSABI_HSA 64
#define NOTE_OWNER "AMDGPU"
#define NOTE_METADATA 32
#define SYMBOL_V2_KERNEL 10

struct elf_reading {
    struct elf_file elf;
    struct metadata *metadata;
    size_t budget; /* sections and names may overlap, but together cannot pass the file's size */
    bool has_note;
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
    for (struct span note; elf_next_note(&notes, NOTE_OWNER, NOTE_METADATA, &note);) {
        reading->has_note = true;
        if (!metadata_note_read(note, reading->metadata, err))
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
    for (uint64_t i = 0; !reading->has_note && i < elf->segments.count; i++) {
        struct elf_part segment = elf_segment(elf, i);
        if (segment.type == PT_NOTE && segment.size)
            return read_notes(reading, segment.bytes, err);
    }
    return true;
}

/* Zeroed if it has none. */
static struct elf_part find_section(const struct elf_file *elf, uint32_t type)
{
    uint64_t i = 1;
    while (i < elf->sections.count && elf_section(elf, i).type != type)
        i++;
    return elf_section(elf, i);
}

static bool read_symbols(struct elf_reading *reading, struct error *err)
{
    const struct elf_file *elf = &reading->elf;
    struct elf_part section = find_section(elf, SHT_DYNSYM);
    section = section.type ? section : find_section(elf, SHT_SYMTAB);
    struct span names = elf_section(elf, section.link).bytes;
    if (section.type && !names.size)
        return fail_elf(err);
    struct cursor table = elf_cursor(elf, section.bytes);
    for (struct elf_symbol symbol; elf_next_symbol(elf, &table, &symbol);) {
        uint64_t type = ELF64_ST_TYPE(symbol.info);
        if (type != SYMBOL_V2_KERNEL && type != STT_OBJECT)
            continue;
        struct span rest = span_skip(names, symbol.name);
        struct span name = span_split(&rest, '\0');
        if (!spend(reading, name.size, err))
            return false;
        if ((type == SYMBOL_V2_KERNEL || span_ends(name, DESCRIPTOR_SUFFIX)) &&
            !metadata_add(reading->metadata, name, NULL, err))
            return false;
    }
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
    return find_notes(&reading, err) && (reading.has_note || read_symbols(&reading, err));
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

void metadata_free(struct metadata *metadata)
{
    vector_free_items(&metadata->entry_points);
}

int64_t metadata_most(const struct metadata *metadata, enum resource resource)
{
    int64_t most = RESOURCE_UNKNOWN;
    for (size_t i = 0; i < metadata->entry_points.count; i++) {
        const struct entry_point *point = metadata->entry_points.items[i];
        most = point->resources[resource] > most ? point->resources[resource] : most;
    }
    return most;
}
