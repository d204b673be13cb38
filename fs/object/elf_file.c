#include "object/elf_file.h"

#include "base/cursor.h"
#include "object/gpu.h"
#include "object/magic.h"

#include <elf.h>

struct table {
    uint64_t offset;
    uint64_t entry_size;
    uint64_t count;
};

struct header {
    struct span file;
    size_t word; /* bytes in an address or an offset */
    bool big_endian;
    uint64_t machine;
    uint32_t flags;
    struct table segments, sections;
    uint64_t names; /* the section that holds the sections' names */
};

struct section {
    uint64_t type, offset, size, link, info;
};

static struct cursor read_from(const struct header *header, uint64_t offset)
{
    struct cursor cursor = cursor_at(header->file, offset);
    cursor.big_endian = header->big_endian;
    return cursor;
}

/* OBJECT_ELF here means only that a whole header was read, for any machine. */
static enum object_shape read_header(struct span file, struct header *header)
{
    if (!magic_begins(file, ELFMAG))
        return OBJECT_FOREIGN;
    struct cursor cursor = cursor_at(file, EI_CLASS);
    uint64_t class = cursor_number(&cursor, 1);
    uint64_t order = cursor_number(&cursor, 1);
    if (class > ELFCLASS64 || order > ELFDATA2MSB)
        return OBJECT_FOREIGN;
    if (class == ELFCLASSNONE || order == ELFDATANONE)
        return OBJECT_CUT;
    *header = (struct header){
        .file = file, .word = class == ELFCLASS64 ? 8 : 4, .big_endian = order == ELFDATA2MSB};
    cursor = read_from(header, offsetof(Elf64_Ehdr, e_machine));
    header->machine = cursor_number(&cursor, 2);
    cursor_skip(&cursor, 4 + header->word); /* version, entry point */
    header->segments.offset = cursor_number(&cursor, header->word);
    header->sections.offset = cursor_number(&cursor, header->word);
    header->flags = (uint32_t)cursor_number(&cursor, 4);
    cursor_skip(&cursor, 2); /* the header's own size */
    header->segments.entry_size = cursor_number(&cursor, 2);
    header->segments.count = cursor_number(&cursor, 2);
    header->sections.entry_size = cursor_number(&cursor, 2);
    header->sections.count = cursor_number(&cursor, 2);
    header->names = cursor_number(&cursor, 2);
    return cursor.overrun ? OBJECT_CUT : OBJECT_ELF;
}

static bool has_range(const struct header *header, uint64_t offset, uint64_t size)
{
    struct span range;
    return size == 0 || cursor_slice(header->file, offset, size, &range);
}

/* Also bounds the count by the file's size, and with it every loop over the table. */
static bool has_table(const struct header *header, const struct table *table, size_t entry_size)
{
    return table->entry_size >= entry_size &&
           table->count <= header->file.size / table->entry_size &&
           has_range(header, table->offset, table->count * table->entry_size);
}

static struct section read_section(const struct header *header, uint64_t index)
{
    struct cursor cursor =
        read_from(header, header->sections.offset + index * header->sections.entry_size);
    struct section section;
    cursor_skip(&cursor, 4); /* name */
    section.type = cursor_number(&cursor, 4);
    cursor_skip(&cursor, 2 * header->word); /* flags, address */
    section.offset = cursor_number(&cursor, header->word);
    section.size = cursor_number(&cursor, header->word);
    section.link = cursor_number(&cursor, 4);
    section.info = cursor_number(&cursor, 4);
    return section;
}

/* Numbers too large for the header are kept in section 0. */
static void read_large_counts(struct header *header)
{
    struct section first = read_section(header, 0);
    if (header->sections.count == 0)
        header->sections.count = first.size;
    if (header->names == SHN_XINDEX)
        header->names = first.link;
    if (header->segments.count == PN_XNUM)
        header->segments.count = first.info;
}

/* A linker may write the table first, and then the names are among the last bytes it fills in. */
static bool has_names(const struct header *header)
{
    if (header->names == SHN_UNDEF || header->names >= header->sections.count)
        return true;
    struct section section = read_section(header, header->names);
    struct span names;
    return cursor_slice(header->file, section.offset, section.size, &names) &&
           !magic_is_blank(names);
}

static bool has_sections(const struct header *header)
{
    const struct table *table = &header->sections;
    size_t entry_size = header->word == 8 ? sizeof(Elf64_Shdr) : sizeof(Elf32_Shdr);
    if (table->count == 0 || !has_table(header, table, entry_size))
        return false;
    for (uint64_t i = 1; i < table->count; i++) {
        struct section section = read_section(header, i);
        bool takes_room = section.type != SHT_NOBITS && section.type != SHT_NULL;
        if (takes_room && !has_range(header, section.offset, section.size))
            return false;
    }
    /* No section's bytes start at 0, where the header is: such an entry is still to be written. */
    struct section last = read_section(header, table->count - 1);
    bool unwritten = last.type == SHT_NULL || (last.type != SHT_NOBITS && last.offset == 0);
    return (table->count == 1 || !unwritten) && has_names(header);
}

static bool has_segments(const struct header *header)
{
    const struct table *table = &header->segments;
    if (!has_table(header, table, header->word == 8 ? sizeof(Elf64_Phdr) : sizeof(Elf32_Phdr)))
        return false;
    for (uint64_t i = 0; i < table->count; i++) {
        /* In both classes the offset is the second word, and the size in the file the fifth. */
        struct cursor cursor = read_from(header, table->offset + i * table->entry_size);
        cursor_skip(&cursor, header->word);
        uint64_t offset = cursor_number(&cursor, header->word);
        cursor_skip(&cursor, 2 * header->word);
        if (!has_range(header, offset, cursor_number(&cursor, header->word)))
            return false;
    }
    return true;
}

enum object_shape elf_file_shape(struct span bytes)
{
    struct header header;
    enum object_shape shape = read_header(bytes, &header);
    if (shape != OBJECT_ELF)
        return shape;
    if (header.sections.offset) {
        read_large_counts(&header);
        if (!has_sections(&header))
            return OBJECT_CUT;
    }
    if (header.segments.count ? !has_segments(&header) : !header.sections.offset)
        return OBJECT_CUT;
    return header.machine == EM_AMDGPU ? OBJECT_ELF : OBJECT_FOREIGN;
}

struct gpu_name elf_file_gpu(struct span bytes)
{
    struct header header;
    bool amdgpu = read_header(bytes, &header) == OBJECT_ELF && header.machine == EM_AMDGPU;
    return amdgpu ? gpu_of_flags(header.flags) : (struct gpu_name){0};
}
