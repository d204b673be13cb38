#include "kdb/code/source.h"

#include "kdb/code/assembler.h"
#include "kdb/code/yaml.h"
#include "object/occupancy.h"

#include <ctype.h>
#include <inttypes.h>

#define ENTRY_ALIGNMENT 256
#define S_NOP 0xbf800000U /* what the assembler aligns code with */
#define REPEATS_MIN 8
#define SGPRS_MAX 102

struct printer {
    const struct disassembly *code;
    struct buffer *out;
    bool code_only;
    const struct section *section;
    uint64_t at;
    size_t label, anchor, instruction; /* the next of each */
};

static void print_name(struct span name, struct buffer *out)
{
    bool plain = name.size && !isdigit((unsigned char)name.data[0]);
    for (size_t i = 0; i < name.size; i++)
        plain &= isalnum((unsigned char)name.data[i]) || name.data[i] == '_' || name.data[i] == '.';
    buffer_add_text(out, plain ? "" : "\"");
    buffer_add(out, name);
    buffer_add_text(out, plain ? "" : "\"");
}

static void print_label(const struct label *label, struct buffer *out)
{
    if (label->name.data)
        print_name(label->name, out);
    else if (section_is_code(label->section))
        buffer_printf(out, ".L%zu", label->number);
    else
        buffer_printf(out, ".Ldata_%" PRIx64 "_%" PRIx64, label->section->part.name,
                      label->address - label->section->part.address);
}

static void print_address(const struct printer *printer, uint64_t address)
{
    const struct layout *layout = &printer->code->layout;
    bool is_own =
        address >= printer->section->part.address && address <= section_end(printer->section);
    const struct label *label = is_own ? layout_label_at(layout, printer->section, address) : NULL;
    print_label(label ? label
                      : layout_label_at(layout, layout_section_at(layout, address), address),
                printer->out);
}

static void print_directive(const char *directive, const struct label *label, const char *rest,
                            struct buffer *out)
{
    buffer_printf(out, "\t%s ", directive);
    print_label(label, out);
    buffer_add_text(out, rest);
}

static void declare(const struct printer *printer, const struct label *label)
{
    const struct elf_symbol *symbol = &label->symbol;
    uint64_t type = ELF64_ST_TYPE(symbol->info), binding = ELF64_ST_BIND(symbol->info);
    struct buffer *out = printer->out;
    buffer_add_text(out, type == STT_FUNC || label->is_entry ? "\n" : "");
    if (label->is_entry && label->address % ENTRY_ALIGNMENT == 0)
        buffer_add_text(out, "\t.p2align 8\n");
    if (binding != STB_LOCAL)
        print_directive(binding == STB_WEAK ? ".weak" : ".globl", label, "\n", out);
    if (ELF64_ST_VISIBILITY(symbol->other) == STV_PROTECTED)
        print_directive(".protected", label, "\n", out);
    if (type == STT_FUNC || type == STT_OBJECT)
        print_directive(".type", label, type == STT_FUNC ? ",@function\n" : ",@object\n", out);
    if (!symbol->size || symbol->size > section_end(label->section) - label->address)
        return;
    print_directive(".size", label, ", ", out);
    if (type == STT_FUNC) {
        print_address(printer, label->address + symbol->size);
        buffer_add_text(out, " - ");
        print_label(label, out);
    } else {
        buffer_printf(out, "%" PRIu64, symbol->size);
    }
    buffer_add_text(out, "\n");
}

static uint32_t word_at(struct span bytes, size_t offset)
{
    struct cursor cursor = cursor_at(bytes, offset);
    return (uint32_t)cursor_number(&cursor, 4);
}

/* How many times its first word comes in a row. */
static size_t count_repeats(struct span bytes)
{
    size_t count = bytes.size >= 4;
    while (4 * count + 4 <= bytes.size && word_at(bytes, 4 * count) == word_at(bytes, 0))
        count++;
    return count;
}

/* With no line end after the last. */
static void print_words(struct span bytes, struct buffer *out)
{
    for (size_t i = 0; i < bytes.size; i += 4)
        buffer_printf(out, "%s0x%08" PRIx32, i ? ", " : "\t.long ", word_at(bytes, i));
}

static void print_data(struct span bytes, struct buffer *out)
{
    for (size_t size; bytes.size; bytes = span_skip(bytes, size)) {
        size_t repeats = count_repeats(bytes);
        size = repeats >= REPEATS_MIN ? 4 * repeats
               : bytes.size >= 4      ? span_head(bytes, 16).size & ~3U
                                      : 1;
        if (repeats >= REPEATS_MIN)
            buffer_printf(out, "\t.fill %zu, 4, 0x%08" PRIx32, repeats, word_at(bytes, 0));
        else if (size == 1)
            buffer_printf(out, "\t.byte 0x%02x", (unsigned char)bytes.data[0]);
        else
            print_words(span_head(bytes, size), out);
        buffer_add_text(out, "\n");
    }
}

static void print_operand(const struct printer *printer, const struct instruction *instruction)
{
    struct buffer *out = printer->out;
    print_address(printer, instruction->target);
    if (instruction->reference == REFERS_LOW || instruction->reference == REFERS_HIGH) {
        buffer_printf(out, "@rel32@%s+%" PRIu64, instruction->reference == REFERS_LOW ? "lo" : "hi",
                      instruction->address + 4 - instruction->origin);
    } else if (instruction->reference != REFERS_BRANCH) {
        buffer_add_text(out, "-");
        print_address(printer, instruction->origin);
        buffer_add_text(out, instruction->reference == REFERS_TENSILE ? "-4, 4" : "");
    }
}

static void print_instruction(const struct printer *printer, const struct instruction *instruction)
{
    struct buffer *out = printer->out;
    struct span lead =
        instruction->reference ? disassembly_lead(instruction->text) : instruction->text;
    if (instruction->reference == REFERS_TENSILE)
        lead = disassembly_lead(span_head(lead, lead.size - 1));
    if (instruction->as_data)
        print_words(disassembly_bytes(printer->code, instruction->address, instruction->size), out);
    buffer_add_text(out, instruction->as_data ? " // " : "\t");
    buffer_add(out, lead);
    if (instruction->reference)
        print_operand(printer, instruction);
    buffer_add_text(out, "\n");
}

/*
 * The descriptor has only a rounded sum of the kernel's SGPRs and those that are reserved. objdump
 * reserves none, which the assembler refuses on some targets, so this leaves it its defaults.
 */
static unsigned count_free_sgprs(const struct disassembly *code, const struct anchor *descriptor)
{
    const struct gpu_shape *shape = gpu_shape(code->objdump.gpu);
    unsigned generation = shape ? shape->generation : 12;
    unsigned count = 8 * descriptor->fields.sgpr_blocks - (generation >= 8   ? 6
                                                           : generation == 7 ? 4
                                                                             : 2);
    return generation >= 10 ? 0 : count < SGPRS_MAX ? count : SGPRS_MAX;
}

void source_print_descriptor(const struct disassembly *code, const struct anchor *descriptor,
                             struct span name, struct buffer *out)
{
    const char *lead = descriptor->as_data ? "\t// " : "\t";
    buffer_printf(out, "%s.amdhsa_kernel ", lead);
    print_name(name, out);
    buffer_add_text(out, "\n");
    for (struct span rest = descriptor->directives; rest.size;) {
        struct span line = span_skip(span_split(&rest, '\n'), 1);
        if (span_starts(line, ".amdhsa_next_free_sgpr "))
            buffer_printf(out, "%s\t.amdhsa_next_free_sgpr %u\n", lead,
                          count_free_sgprs(code, descriptor));
        else if (span_starts(line, ".amdhsa_") && !span_starts(line, ".amdhsa_reserve_") &&
                 !span_starts(line, ".amdhsa_user_sgpr_count "))
            buffer_printf(out, "%s\t%.*s\n", lead, SPAN_BRIEF(line));
    }
    buffer_printf(out, "%s\t.amdhsa_user_sgpr_count %u\n%s.end_amdhsa_kernel\n", lead,
                  descriptor->fields.user_sgprs, lead);
}

/* Returns its size. */
static size_t print_anchor(const struct printer *printer, const struct anchor *anchor)
{
    struct buffer *out = printer->out;
    if (!anchor->symbol) {
        buffer_add_text(out, "\t.quad ");
        print_address(printer, anchor->target);
        buffer_add_text(out, "\n");
        return sizeof(uint64_t);
    }
    struct span name = anchor->symbol->name;
    name.size -= strlen(DESCRIPTOR_SUFFIX);
    if (anchor->directives.size && anchor->as_data)
        buffer_add_text(out, "\t// No directives give these very bytes. To edit the descriptor, "
                             "uncomment this\n\t// block, and delete the label above and the 64 "
                             "bytes below.\n");
    if (anchor->directives.size)
        source_print_descriptor(printer->code, anchor, name, out);
    if (anchor->as_data) {
        struct span bytes = disassembly_bytes(printer->code, anchor->address, DESCRIPTOR_SIZE);
        print_data(span_head(bytes, DESCRIPTOR_ENTRY), out);
        buffer_add_text(out, "\t.quad ");
        print_name(name, out);
        buffer_printf(out, "@rel64+%d\n", DESCRIPTOR_ENTRY);
        print_data(span_skip(bytes, DESCRIPTOR_ENTRY + sizeof(uint64_t)), out);
    }
    return DESCRIPTOR_SIZE;
}

static const struct anchor *next_anchor(struct printer *printer)
{
    const struct vector *anchors = &printer->code->layout.anchors;
    for (; printer->anchor < anchors->count; printer->anchor++)
        if (((struct anchor *)anchors->items[printer->anchor])->address >= printer->at)
            return anchors->items[printer->anchor];
    return NULL;
}

static const struct instruction *next_instruction(struct printer *printer)
{
    for (; printer->instruction < printer->code->count; printer->instruction++)
        if (printer->code->instructions[printer->instruction].address >= printer->at)
            return &printer->code->instructions[printer->instruction];
    return NULL;
}

/* Prints those that are here, and returns the address of the next or the section's end. */
static uint64_t print_labels(struct printer *printer, const struct anchor *anchor,
                             bool *ends_at_entry)
{
    const struct vector *labels = &printer->code->layout.labels;
    if (anchor && anchor->symbol && anchor->address % DESCRIPTOR_SIZE == 0)
        buffer_add_text(printer->out, "\n\t.p2align 6\n");
    for (const struct label *label;
         printer->label < labels->count &&
         (label = labels->items[printer->label])->section == printer->section;
         printer->label++) {
        if (label->address > printer->at) {
            *ends_at_entry = label->is_entry && label->address % ENTRY_ALIGNMENT == 0;
            return label->address;
        }
        if (anchor && anchor->symbol == label && !anchor->as_data)
            continue; /* The block defines it. */
        if (label->name.data && !printer->code_only)
            declare(printer, label);
        print_label(label, printer->out);
        buffer_add_text(printer->out, ":\n");
    }
    *ends_at_entry = false;
    return section_end(printer->section);
}

/* Prints the next thing before `limit`, and returns its size. */
static size_t print_next(struct printer *printer, uint64_t limit, bool ends_at_entry)
{
    const struct instruction *instruction = next_instruction(printer);
    size_t room = (size_t)(limit - printer->at);
    struct span bytes = disassembly_bytes(printer->code, printer->at, room);
    if (!bytes.size) {
        buffer_printf(printer->out, "\t.zero %zu\n", room);
        return room;
    }
    if (!instruction || instruction->address != printer->at || instruction->size > room) {
        if (instruction && instruction->address > printer->at)
            bytes = span_head(bytes, (size_t)(instruction->address - printer->at));
        print_data(bytes, printer->out);
        return bytes.size;
    }
    /* Padding is left to .p2align where that makes the same, so that it shrinks as the code grows.
     */
    size_t repeats = span_is(instruction->text, "s_nop 0") ||
                             span_is(instruction->text, "s_code_end") || !word_at(bytes, 0)
                         ? count_repeats(bytes)
                         : 0;
    bool is_padding =
        4 * repeats == room && (ends_at_entry || limit == section_end(printer->section));
    if (is_padding && (printer->code_only ||
                       (ends_at_entry && room < ENTRY_ALIGNMENT && word_at(bytes, 0) == S_NOP)))
        return room;
    if (is_padding && repeats >= REPEATS_MIN) {
        buffer_printf(printer->out, "\t.fill %zu, 4, 0x%08" PRIx32 " // %.*s\n", repeats,
                      word_at(bytes, 0), SPAN_BRIEF(instruction->text));
        return room;
    }
    print_instruction(printer, instruction);
    return instruction->size;
}

static void print_section(struct printer printer, const struct section *section)
{
    const struct elf_part *part = &section->part;
    if (!printer.code_only) {
        buffer_add_text(printer.out, "\n\t.section ");
        print_name(section->name, printer.out);
        buffer_printf(printer.out, ",\"a%s%s\",@%s\n\t.balign %" PRIu64 "\n",
                      part->flags & SHF_WRITE ? "w" : "", section_is_code(section) ? "x" : "",
                      part->type == SHT_NOBITS ? "nobits" : "progbits",
                      part->alignment ? part->alignment : 1);
    }
    printer.section = section;
    printer.at = part->address;
    printer.label = layout_first_label(&printer.code->layout, section, printer.at);
    while (!printer.out->failed) {
        const struct anchor *anchor = next_anchor(&printer);
        bool is_here = anchor && anchor->address == printer.at && printer.at < section_end(section);
        bool ends_at_entry;
        uint64_t limit = print_labels(&printer, is_here ? anchor : NULL, &ends_at_entry);
        if (printer.at >= section_end(section))
            return;
        printer.at +=
            is_here
                ? print_anchor(&printer, anchor)
                : print_next(&printer, anchor && anchor->address < limit ? anchor->address : limit,
                             ends_at_entry);
    }
}

void source_print_header(const struct disassembly *code, struct buffer *out)
{
    buffer_printf(out,
                  "\t.amdgcn_target \"amdgcn-amd-amdhsa--%s\"\n\t.amdhsa_code_object_version %u\n",
                  code->header.target, code->header.version);
    if (code->wave64)
        buffer_add_text(out, "\t" ASSEMBLER_WAVE64 "\n");
}

static void print_metadata(const struct vector *notes, bool as_bytes, struct buffer *out)
{
    AUTO_BUFFER struct buffer yaml = {0};
    if (!as_bytes && notes->count == 1 && yaml_print(*(struct span *)notes->items[0], &yaml)) {
        buffer_printf(out, "\n\t.amdgpu_metadata\n%s\t.end_amdgpu_metadata\n",
                      buffer_span(&yaml).data);
        out->failed |= yaml.failed;
        return;
    }
    for (size_t i = 0; i < notes->count; i++) {
        const struct span *note = notes->items[i];
        buffer_printf(
            out,
            "\n\t// The metadata, as MessagePack: from YAML it would not come back the same.\n"
            "\t.section .note,\"a\",@note\n\t.long %zu, %zu, %d\n\t.asciz \"" METADATA_OWNER
            "\"\n\t.balign 4\n",
            sizeof METADATA_OWNER, note->size, METADATA_NOTE);
        print_data(*note, out);
        buffer_add_text(out, "\t.balign 4\n");
    }
}

static void print_sections(struct printer printer, bool code)
{
    const struct vector *sections = &printer.code->layout.sections;
    for (size_t i = 0; i < sections->count; i++)
        if (section_is_code(sections->items[i]) == code)
            print_section(printer, sections->items[i]);
}

void source_print(const struct disassembly *code, bool as_bytes, struct buffer *out)
{
    source_print_header(code, out);
    /* A descriptor takes its binding from its function, which must come first. */
    print_sections((struct printer){code, .out = out}, true);
    print_sections((struct printer){code, .out = out}, false);
    print_metadata(&code->layout.notes, as_bytes, out);
}

void source_print_code(const struct disassembly *code, struct buffer *out)
{
    print_sections((struct printer){code, out, .code_only = true}, true);
}
