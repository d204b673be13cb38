#include "object/elf_file.h"

struct cursor elf_cursor(const struct elf_file *elf, struct span bytes)
{
    return (struct cursor){bytes, .big_endian = elf->big_endian};
}

static struct cursor read_entry(const struct elf_file *elf, const struct elf_table *table,
                                uint64_t index)
{
    struct cursor cursor = elf_cursor(elf, elf->bytes);
    cursor.overrun = index >= table->count;
    cursor_skip(&cursor, table->offset);
    cursor_skip(&cursor, index * table->entry_size);
    return cursor;
}

static struct elf_part with_bytes(const struct elf_file *elf, struct elf_part part)
{
    if (part.size == 0)
        part.bytes = span_of("");
    else if (!cursor_slice(elf->bytes, part.offset, part.size, &part.bytes))
        part.bytes = (struct span){NULL, 0};
    return part;
}

struct elf_part elf_section(const struct elf_file *elf, uint64_t index)
{
    struct cursor cursor = read_entry(elf, &elf->sections, index);
    struct elf_part section = {.name = cursor_number(&cursor, 4)};
    section.type = cursor_number(&cursor, 4);
    section.flags = cursor_number(&cursor, elf->word);
    section.address = cursor_number(&cursor, elf->word);
    section.offset = cursor_number(&cursor, elf->word);
    section.size = cursor_number(&cursor, elf->word);
    section.link = cursor_number(&cursor, 4);
    section.info = cursor_number(&cursor, 4);
    section.alignment = cursor_number(&cursor, elf->word);
    return section.type == SHT_NOBITS || section.type == SHT_NULL ? section
                                                                  : with_bytes(elf, section);
}

/* In both classes the offset is the second word, and the size in the file the fifth. */
struct elf_part elf_segment(const struct elf_file *elf, uint64_t index)
{
    struct cursor cursor = read_entry(elf, &elf->segments, index);
    struct elf_part segment = {.type = cursor_number(&cursor, 4)};
    cursor_skip(&cursor, elf->word - 4);
    segment.offset = cursor_number(&cursor, elf->word);
    cursor_skip(&cursor, 2 * elf->word);
    segment.size = cursor_number(&cursor, elf->word);
    return with_bytes(elf, segment);
}

struct elf_part elf_find_section(const struct elf_file *elf, uint32_t type)
{
    uint64_t i = 1;
    while (i < elf->sections.count && elf_section(elf, i).type != type)
        i++;
    return elf_section(elf, i);
}

struct span elf_string(struct span strings, uint64_t offset)
{
    struct span rest = span_head(span_skip(strings, (size_t)offset), ELF_NAME_MAX);
    return rest.size ? span_split(&rest, '\0') : span_of("");
}

struct span elf_symbol_bytes(const struct elf_file *elf, const struct elf_symbol *symbol)
{
    struct elf_part section = elf_section(elf, symbol->section);
    return span_skip(section.bytes, (size_t)(symbol->value - section.address));
}

static void read_value(const struct elf_file *elf, struct cursor *table, struct elf_symbol *symbol)
{
    symbol->value = cursor_number(table, elf->word);
    symbol->size = cursor_number(table, elf->word);
}

bool elf_next_symbol(const struct elf_file *elf, struct cursor *table, struct elf_symbol *symbol)
{
    /* The value and the size come second in 32 bits, and last in 64. */
    symbol->name = cursor_number(table, 4);
    if (elf->word == 4)
        read_value(elf, table, symbol);
    symbol->info = cursor_number(table, 1);
    symbol->other = cursor_number(table, 1);
    symbol->section = cursor_number(table, 2);
    if (elf->word == 8)
        read_value(elf, table, symbol);
    return !table->overrun;
}

bool elf_next_note(struct cursor *notes, const char *owner, uint32_t type, struct span *value)
{
    while (!notes->overrun) {
        uint64_t name_size = cursor_number(notes, 4), size = cursor_number(notes, 4);
        bool same_type = cursor_number(notes, 4) == type;
        struct span name = cursor_take(notes, name_size);
        cursor_skip(notes, -name_size % 4);
        *value = cursor_take(notes, size);
        cursor_skip(notes, -size % 4);
        if (same_type && span_equal(name, (struct span){owner, strlen(owner) + 1}))
            return !notes->overrun;
    }
    return false;
}

/* Numbers too large for the header are kept in section 0. */
static void read_large_counts(struct elf_file *elf)
{
    uint64_t count = elf->sections.count;
    elf->sections.count = 1;
    struct elf_part first = elf_section(elf, 0);
    elf->sections.count = count ? count : first.size;
    if (elf->names == SHN_XINDEX)
        elf->names = first.link;
    if (elf->segments.count == PN_XNUM)
        elf->segments.count = first.info;
}

enum object_shape elf_file_open(struct span bytes, struct elf_file *elf)
{
    if (!magic_begins(bytes, ELFMAG))
        return OBJECT_FOREIGN;
    struct cursor cursor = cursor_at(bytes, EI_CLASS);
    uint64_t class = cursor_number(&cursor, 1);
    uint64_t order = cursor_number(&cursor, 1);
    if (class > ELFCLASS64 || order > ELFDATA2MSB)
        return OBJECT_FOREIGN;
    if (class == ELFCLASSNONE || order == ELFDATANONE)
        return OBJECT_CUT;
    *elf = (struct elf_file){
        .bytes = bytes, .word = class == ELFCLASS64 ? 8 : 4, .big_endian = order == ELFDATA2MSB};
    cursor = elf_cursor(elf, span_skip(bytes, offsetof(Elf64_Ehdr, e_type)));
    elf->type = cursor_number(&cursor, 2);
    elf->machine = cursor_number(&cursor, 2);
    cursor_skip(&cursor, 4 + elf->word); /* version, entry point */
    elf->segments.offset = cursor_number(&cursor, elf->word);
    elf->sections.offset = cursor_number(&cursor, elf->word);
    elf->flags = (uint32_t)cursor_number(&cursor, 4);
    cursor_skip(&cursor, 2); /* the header's own size */
    elf->segments.entry_size = cursor_number(&cursor, 2);
    elf->segments.count = cursor_number(&cursor, 2);
    elf->sections.entry_size = cursor_number(&cursor, 2);
    elf->sections.count = cursor_number(&cursor, 2);
    elf->names = cursor_number(&cursor, 2);
    if (elf->sections.offset)
        read_large_counts(elf);
    else
        elf->sections.count = 0;
    return cursor.overrun ? OBJECT_CUT : OBJECT_ELF;
}

static bool has_table(const struct elf_file *elf, const struct elf_table *table, size_t entry_size)
{
    struct span bytes;
    return table->count && table->entry_size >= entry_size &&
           table->count <= elf->bytes.size / table->entry_size &&
           cursor_slice(elf->bytes, table->offset, table->count * table->entry_size, &bytes);
}

bool elf_has_section_table(const struct elf_file *elf)
{
    return has_table(elf, &elf->sections, elf->word == 8 ? sizeof(Elf64_Shdr) : sizeof(Elf32_Shdr));
}

static bool has_sections(const struct elf_file *elf)
{
    if (!elf_has_section_table(elf))
        return false;
    uint64_t count = elf->sections.count;
    for (uint64_t i = 1; i < count; i++) {
        struct elf_part section = elf_section(elf, i);
        if (section.type != SHT_NOBITS && section.type != SHT_NULL && !section.bytes.data)
            return false;
    }
    /* No section's bytes start at 0, where the header is: such an entry is still to be written. */
    struct elf_part last = elf_section(elf, count - 1);
    if (count > 1 && (last.type == SHT_NULL || (last.type != SHT_NOBITS && last.offset == 0)))
        return false;
    /* A linker may write the table first, and then the names are among the last bytes it fills in.
     */
    return elf->names == SHN_UNDEF || elf->names >= count ||
           !magic_is_blank(elf_section(elf, elf->names).bytes);
}

static bool has_segments(const struct elf_file *elf)
{
    bool whole =
        has_table(elf, &elf->segments, elf->word == 8 ? sizeof(Elf64_Phdr) : sizeof(Elf32_Phdr));
    for (uint64_t i = 0; whole && i < elf->segments.count; i++)
        whole = elf_segment(elf, i).bytes.data;
    return whole;
}

enum object_shape elf_file_shape(struct span bytes)
{
    struct elf_file elf;
    enum object_shape shape = elf_file_open(bytes, &elf);
    if (shape != OBJECT_ELF)
        return shape;
    if ((elf.sections.offset && !has_sections(&elf)) ||
        (elf.segments.count ? !has_segments(&elf) : !elf.sections.offset))
        return OBJECT_CUT;
    return elf.machine == EM_AMDGPU ? OBJECT_ELF : OBJECT_FOREIGN;
}

struct gpu_name elf_file_gpu(struct span bytes)
{
    struct elf_file elf;
    bool amdgpu = elf_file_open(bytes, &elf) == OBJECT_ELF && elf.machine == EM_AMDGPU;
    return amdgpu ? gpu_of_flags(elf.flags) : (struct gpu_name){0};
}
