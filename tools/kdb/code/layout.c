#include "kdb/code/layout.h"

#include "base/text.h"

#include <inttypes.h>

#define SECTIONS_MAX 64
#define ADDRESS_MAX (UINT64_C(1) << 40)
#define ALIGNMENT_MAX 65536

/* From AMD's ABI. */
#define RELOCATION_ABSOLUTE 3
#define RELOCATION_RELATIVE 13

#define obstruct(layout, ...)                                                                      \
    (error_has_reason(&(layout)->obstacle)                                                         \
         ? (void)0                                                                                 \
         : error_set(&(layout)->obstacle, ENOTSUP, NULL, __VA_ARGS__))

void layout_free(struct layout *layout)
{
    vector_free(&layout->sections);
    vector_free(&layout->labels);
    vector_free(&layout->anchors);
    vector_free(&layout->notes);
    arena_free(&layout->arena);
}

static bool add(struct layout *layout, struct vector *list, const void *item, size_t size,
                struct error *err)
{
    void *copy = arena_take(&layout->arena, size, err);
    return copy && vector_add(list, memcpy(copy, item, size), err);
}

/* A store's names go between quotes, and must not be able to leave them. */
static bool is_quotable(struct span name)
{
    for (size_t i = 0; i < name.size; i++)
        if (text_is_control(name.data[i]) || name.data[i] < 0 || strchr("\"\\", name.data[i]))
            return false;
    return name.size < ELF_NAME_MAX;
}

static bool is_made_by_linker(const struct section *section)
{
    uint64_t type = section->part.type;
    return type == SHT_DYNSYM || type == SHT_STRTAB || type == SHT_HASH || type == SHT_GNU_HASH ||
           type == SHT_DYNAMIC || type == SHT_RELA || span_is(section->name, ".relro_padding") ||
           span_starts(section->name, ".eh_frame"); /* for debuggers */
}

static bool read_notes(struct layout *layout, struct span bytes, struct error *err)
{
    struct cursor notes = elf_cursor(&layout->elf, bytes);
    for (struct span note; elf_next_note(&notes, METADATA_OWNER, METADATA_NOTE, &note);)
        if (!add(layout, &layout->notes, &note, sizeof note, err))
            return false;
    return true;
}

static bool take_section(struct layout *layout, struct section section, struct error *err)
{
    const struct elf_part *part = &section.part;
    size_t count = layout->sections.count;
    if (part->type == SHT_NOTE)
        return read_notes(layout, part->bytes, err);
    if (!(part->flags & SHF_ALLOC) || !part->size || is_made_by_linker(&section))
        return true;
    if ((part->type != SHT_PROGBITS && part->type != SHT_NOBITS) || !is_quotable(section.name) ||
        span_starts(section.name, ".got") || part->address > ADDRESS_MAX ||
        part->size > ADDRESS_MAX || part->alignment > ALIGNMENT_MAX ||
        (section_is_code(&section) && !part->bytes.data) ||
        (count && part->address < section_end(layout->sections.items[count - 1]))) {
        obstruct(layout, "it has the section %.*s", SPAN_BRIEF(section.name));
        return true;
    }
    return add(layout, &layout->sections, &section, sizeof section, err);
}

const struct section *layout_section_at(const struct layout *layout, uint64_t address)
{
    for (size_t i = layout->sections.count; i-- > 0;) {
        const struct section *section = layout->sections.items[i];
        if (address >= section->part.address)
            return address <= section_end(section) ? section : NULL;
    }
    return NULL;
}

/* At one address, ours come first: they end what lies before. */
static int by_place(const void *left, const void *right)
{
    const struct label *a = left, *b = right;
    if (a->section != b->section)
        return a->section->part.address < b->section->part.address ? -1 : 1;
    return a->address != b->address ? (a->address < b->address ? -1 : 1)
                                    : span_compare(a->name, b->name);
}

size_t layout_first_label(const struct layout *layout, const struct section *section,
                          uint64_t address)
{
    return vector_lower_bound(&layout->labels, &(struct label){section, .address = address},
                              by_place);
}

/* The assembler resolves a local one itself, and no other can take its place. */
static bool is_local(const struct label *label)
{
    return ELF64_ST_BIND(label->symbol.info) == STB_LOCAL;
}

const struct label *layout_label_at(const struct layout *layout, const struct section *section,
                                    uint64_t address)
{
    for (size_t i = layout_first_label(layout, section, address); i < layout->labels.count; i++) {
        const struct label *label = layout->labels.items[i];
        if (label->section != section || label->address != address)
            break;
        if (is_local(label))
            return label;
    }
    return NULL;
}

bool layout_want_label(struct layout *layout, const struct section *section, uint64_t address,
                       struct error *err)
{
    struct label label = {section, .address = address};
    return add(layout, &layout->labels, &label, sizeof label, err);
}

void layout_sort_labels(struct layout *layout)
{
    struct vector *labels = &layout->labels;
    vector_sort(labels, by_place);
    size_t kept = 0, number = 0;
    for (size_t i = 0; i < labels->count; i++) {
        struct label *label = labels->items[i];
        const struct label *next = i + 1 < labels->count ? labels->items[i + 1] : NULL;
        if (!label->name.data && next && next->section == label->section &&
            next->address == label->address && is_local(next))
            continue;
        label->number = label->name.data ? 0 : ++number;
        labels->items[kept++] = label;
    }
    labels->count = kept;
}

static int by_name(const void *left, const void *right)
{
    const struct label *a = left, *b = right;
    int order = span_compare(a->name, b->name);
    return order ? order : is_local(a) - is_local(b);
}

/* Each object that was linked may have had its own local symbol of one name. */
static void drop_repeated_names(struct vector *labels)
{
    vector_sort(labels, by_name);
    for (size_t i = labels->count; i-- > 1;) {
        struct label *label = labels->items[i];
        if (span_equal(label->name, ((struct label *)labels->items[i - 1])->name))
            *label = (struct label){label->section, .address = label->address};
    }
}

static bool read_symbols(struct layout *layout, struct error *err)
{
    const struct elf_file *elf = &layout->elf;
    struct elf_part table = elf_find_section(elf, SHT_SYMTAB);
    table = table.type ? table : elf_find_section(elf, SHT_DYNSYM);
    struct span names = elf_section(elf, table.link).bytes;
    struct cursor cursor = elf_cursor(elf, table.bytes);
    size_t budget = 4 * elf->bytes.size; /* Names may overlap, and are each written out. */
    for (struct elf_symbol symbol; elf_next_symbol(elf, &cursor, &symbol);) {
        struct label label = {layout_section_at(layout, elf_section(elf, symbol.section).address),
                              symbol.value, elf_string(names, symbol.name), .symbol = symbol};
        if (label.name.size > budget)
            return fail_because(err, CAUSE_DAMAGED, EIO, "the code object's symbols are damaged");
        budget -= label.name.size;
        if (!is_quotable(label.name))
            obstruct(layout, "it has the symbol '%.*s'", SPAN_BRIEF(label.name));
        else if (label.section && label.name.size && !span_starts(label.name, ".L") &&
                 label.section->part.offset == elf_section(elf, symbol.section).offset &&
                 symbol.value >= label.section->part.address &&
                 symbol.value <= section_end(label.section) &&
                 !add(layout, &layout->labels, &label, sizeof label, err))
            return false;
    }
    drop_repeated_names(&layout->labels);
    layout_sort_labels(layout);
    return true;
}

/* Marks the function that the descriptor is named for, which must be where it leads. */
static bool mark_entry(const struct layout *layout, const struct anchor *descriptor)
{
    const struct section *section = layout_section_at(layout, descriptor->target);
    struct span name = descriptor->symbol->name;
    name.size -= strlen(DESCRIPTOR_SUFFIX);
    const struct label wanted = {section, descriptor->target, .name = name};
    size_t index = section ? vector_lower_bound(&layout->labels, &wanted, by_place) : SIZE_MAX;
    struct label *found = index < layout->labels.count ? layout->labels.items[index] : NULL;
    return found && by_place(found, &wanted) == 0 && (found->is_entry = true);
}

static bool read_descriptors(struct layout *layout, struct error *err)
{
    for (size_t i = 0; i < layout->labels.count; i++) {
        const struct label *label = layout->labels.items[i];
        struct anchor anchor = {label->address, .symbol = label};
        if (ELF64_ST_TYPE(label->symbol.info) != STT_OBJECT ||
            !span_ends(label->name, DESCRIPTOR_SUFFIX))
            continue;
        bool whole = descriptor_decode(elf_symbol_bytes(&layout->elf, &label->symbol), false,
                                       &anchor.fields);
        anchor.target = anchor.address + (uint64_t)anchor.fields.entry;
        if (!whole || !mark_entry(layout, &anchor))
            obstruct(layout, "its descriptor %.*s does not lead to its code",
                     SPAN_BRIEF(label->name));
        else if (!add(layout, &layout->anchors, &anchor, sizeof anchor, err))
            return false;
    }
    return true;
}

static bool read_pointers(struct layout *layout, struct error *err)
{
    const struct elf_file *elf = &layout->elf;
    struct elf_part table = elf_find_section(elf, SHT_RELA);
    struct span symbols = elf_section(elf, table.link).bytes;
    for (struct cursor rest = elf_cursor(elf, table.bytes); rest.rest.size && !rest.overrun;) {
        struct anchor anchor = {.address = cursor_number(&rest, 8)};
        uint64_t info = cursor_number(&rest, 8), type = ELF64_R_TYPE(info);
        struct cursor at =
            elf_cursor(elf, span_skip(symbols, ELF64_R_SYM(info) * sizeof(Elf64_Sym)));
        struct elf_symbol symbol;
        bool is_known =
            elf_next_symbol(elf, &at, &symbol) &&
            (type == RELOCATION_RELATIVE || (type == RELOCATION_ABSOLUTE && symbol.section));
        anchor.target = symbol.value + cursor_number(&rest, 8);
        const struct section *section = layout_section_at(layout, anchor.target);
        if (!is_known || !section)
            obstruct(layout, "it has a relocation of type %" PRIu64 " at 0x%" PRIx64, type,
                     anchor.address);
        else if (!add(layout, &layout->anchors, &anchor, sizeof anchor, err) ||
                 !layout_want_label(layout, section, anchor.target, err))
            return false;
    }
    return true;
}

static int by_address(const void *left, const void *right)
{
    const struct anchor *a = left, *b = right;
    return (a->address > b->address) - (a->address < b->address);
}

bool layout_read(struct layout *layout, struct span elf, struct error *err)
{
    const struct elf_file *file = &layout->elf;
    if (elf_file_open(elf, &layout->elf) != OBJECT_ELF || file->word != 8 || file->big_endian ||
        !elf_has_section_table(file) || file->sections.count > SECTIONS_MAX)
        return fail(err, ENOTSUP, "it has no table of sections, or more than %d", SECTIONS_MAX);
    if (file->type != ET_DYN)
        obstruct(layout, "it is not linked");
    struct span names = elf_section(file, file->names).bytes;
    for (uint64_t i = 1; i < file->sections.count; i++) {
        struct elf_part part = elf_section(file, i);
        if (!take_section(layout, (struct section){elf_string(names, part.name), part}, err))
            return false;
    }
    if (!read_symbols(layout, err) || !read_descriptors(layout, err) || !read_pointers(layout, err))
        return false;
    vector_sort(&layout->anchors, by_address);
    layout_sort_labels(layout);
    return true;
}
