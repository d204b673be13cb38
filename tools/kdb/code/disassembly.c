#include "kdb/code/disassembly.h"

#include "base/bounds.h"
#include "base/text.h"

#include <ctype.h>

#define INSTRUCTION_MAX 24
/* gfx12 extends the address's sign, and may wait, before it adds to it. */
#define GETPC_REACH 4

void disassembly_free(struct disassembly *code)
{
    objdump_free(&code->objdump);
    layout_free(&code->layout);
    buffer_free(&code->text);
    buffer_free(&code->descriptors);
    free(code->instructions);
}

struct span disassembly_bytes(const struct disassembly *code, uint64_t address, size_t size)
{
    const struct section *section = layout_section_at(&code->layout, address);
    return section
               ? span_head(span_skip(section->part.bytes, address - section->part.address), size)
               : span_of("");
}

static struct span trim(struct span text)
{
    while (text.size && isblank((unsigned char)text.data[0]))
        text = span_skip(text, 1);
    while (text.size && isblank((unsigned char)text.data[text.size - 1]))
        text.size--;
    return text;
}

struct span disassembly_lead(struct span text)
{
    const char *space = memrchr(text.data, ' ', text.size);
    return span_head(text, space ? (size_t)(space + 1 - text.data) : 0);
}

/* "\ts_branch 3    // 0000000023C0: BF820003 <name+0x94>". Words that are no instruction are left
 * out. */
static bool parse_line(struct span line, struct instruction *instruction)
{
    const char *comment = span_starts(line, "\t") ? span_find(line, "// ") : NULL;
    if (!comment)
        return false;
    struct span rest = span_skip(line, (size_t)(comment - line.data) + strlen("// "));
    *instruction =
        (struct instruction){.text = trim(span_head(line, (size_t)(comment - line.data)))};
    if (!text_number(span_split(&rest, ':'), 16, UINT64_MAX, &instruction->address))
        return false;
    rest = span_skip(rest, 1);
    uint64_t word;
    for (struct span digits; rest.data && instruction->size < INSTRUCTION_MAX &&
                             (digits = span_split(&rest, ' ')).size == 8 &&
                             text_number(digits, 16, UINT32_MAX, &word);)
        instruction->size += 4;
    return instruction->size && instruction->text.size &&
           islower((unsigned char)instruction->text.data[0]);
}

static bool parse_instructions(struct disassembly *code, struct error *err)
{
    size_t room = code->objdump.elf.size / 4;
    code->instructions = allocated(calloc(room + 1, sizeof *code->instructions), err);
    uint64_t end = 0;
    for (struct span rest = buffer_span(&code->text);
         code->instructions && rest.data && code->count < room;) {
        struct instruction *next = &code->instructions[code->count];
        if (!parse_line(span_split(&rest, '\n'), next) || next->address < end ||
            disassembly_bytes(code, next->address, next->size).size != next->size)
            continue;
        end = next->address + next->size;
        code->count++;
    }
    return code->instructions != NULL;
}

/* The word at `offset` in it, with its sign. */
static int32_t word_of(const struct disassembly *code, const struct instruction *instruction,
                       size_t offset)
{
    struct cursor cursor =
        cursor_at(disassembly_bytes(code, instruction->address, instruction->size), offset);
    return (int32_t)cursor_number(&cursor, 4);
}

static bool starts_instruction(const struct disassembly *code, uint64_t address)
{
    size_t low = 0;
    for (size_t high = code->count; low < high;) {
        size_t middle = (low + high) / 2;
        if (code->instructions[middle].address + code->instructions[middle].size <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low == code->count || code->instructions[low].address >= address;
}

static bool is_branch(struct span text)
{
    static const char *const starts[] = {"s_branch ", "s_cbranch_", "s_call_", "s_subvector_loop_"};
    for (size_t i = 0; i < COUNT_OF(starts); i++)
        if (span_starts(text, starts[i]))
            return !span_starts(text, "s_cbranch_g_fork") && !span_starts(text, "s_cbranch_join");
    return false;
}

static bool refer(struct disassembly *code, struct instruction *instruction,
                  enum reference reference, uint64_t origin, uint64_t target, struct error *err)
{
    const struct section *own = layout_section_at(&code->layout, instruction->address);
    const struct section *section = layout_section_at(&code->layout, target);
    bool is_far = reference == REFERS_LOW || reference == REFERS_HIGH;
    if (!section || (!is_far && section != own) || !starts_instruction(code, target))
        return true;
    instruction->reference = reference;
    instruction->origin = origin;
    instruction->target = target;
    return layout_want_label(&code->layout, section, target, err) &&
           (is_far || reference == REFERS_BRANCH ||
            layout_want_label(&code->layout, own, origin, err));
}

/* Whether it adds something to the scalar register of this number, which both fields then hold. */
static bool adds_to(const struct disassembly *code, const struct instruction *instruction,
                    const char *name, const char *gfx12_name, int32_t number)
{
    int32_t word = word_of(code, instruction, 0);
    return (span_starts(instruction->text, name) || span_starts(instruction->text, gfx12_name)) &&
           (word >> 16 & 0x7f) == number && (word & 0xff) == number;
}

/* Finds the constant that is added to the program counter, which an edit would make wrong. */
static bool follow_getpc(struct disassembly *code, size_t index, struct error *err)
{
    struct instruction *getpc = &code->instructions[index], *found = NULL;
    uint64_t origin = getpc->address + getpc->size;
    int32_t pair = word_of(code, getpc, 0) >> 16 & 0x7f;
    bool done = true;
    for (size_t i = index + 1; !found && i <= index + GETPC_REACH && i + 1 < code->count; i++) {
        struct instruction *low = &code->instructions[i], *high = low + 1;
        uint64_t target = origin + (uint64_t)(int64_t)word_of(code, low, 4);
        high += span_starts(high->text, "s_delay_alu") && i + 2 < code->count;
        if (low->size == 8 && span_starts(low->text, "s_add_i32 ") && span_ends(low->text, ", 4")) {
            done = refer(code, found = low, REFERS_TENSILE, origin, target + 4, err);
        } else if (low->size == 8 && adds_to(code, low, "s_add_u32 ", "s_add_co_u32 ", pair)) {
            bool is_wide =
                high->size == 8 && adds_to(code, high, "s_addc_u32 ", "s_add_co_ci_u32 ", pair + 1);
            done = refer(code, found = low, is_wide ? REFERS_LOW : REFERS_DISTANCE, origin, target,
                         err) &&
                   (!is_wide || refer(code, high, REFERS_HIGH, origin, target, err));
        }
    }
    if ((!found || !found->reference) && !code->unexplained)
        code->unexplained = getpc->address;
    return done;
}

static bool find_targets(struct disassembly *code, struct error *err)
{
    struct layout *layout = &code->layout;
    bool found = true;
    for (size_t i = 0, count = layout->labels.count; found && i < count; i++) {
        const struct label *label = layout->labels.items[i];
        uint64_t size = ELF64_ST_TYPE(label->symbol.info) == STT_FUNC ? label->symbol.size : 0;
        if (size && size <= section_end(label->section) - label->address)
            found = layout_want_label(layout, label->section, label->address + size, err);
    }
    for (size_t i = 0; found && i < code->count; i++) {
        struct instruction *at = &code->instructions[i];
        uint64_t next = at->address + at->size;
        if (at->size == 4 && is_branch(at->text))
            found = refer(code, at, REFERS_BRANCH, next,
                          next + (uint64_t)(4 * (int64_t)(int16_t)word_of(code, at, 0)), err);
        else if (span_starts(at->text, "s_getpc_b64 ") || span_starts(at->text, "s_get_pc_i64 "))
            found = follow_getpc(code, i, err);
    }
    layout_sort_labels(layout);
    return found;
}

static bool is_rdna(const struct disassembly *code)
{
    return span_starts(span_of(code->objdump.gpu.text), "gfx1");
}

static bool capture(struct disassembly *code, struct span elf, const char *mode, const char *more,
                    struct buffer *text, struct error *err)
{
    const char *wave = code->wave64 ? "--mattr=+wavefrontsize64" : NULL;
    return objdump_capture(&code->objdump, elf,
                           (const char *[]){mode, more ? more : wave, more ? wave : NULL}, text,
                           err);
}

bool disassembly_read(struct disassembly *code, struct span object, const char *arch,
                      enum llvm_use use, struct error *err)
{
    if (!objdump_open(&code->objdump, object, arch, use, err))
        return false;
    if (code->objdump.elf.size > DISASSEMBLY_MAX)
        return fail(err, EFBIG, "it is larger than %zu MiB", DISASSEMBLY_MAX / MIB);
    (void)metadata_read_header(code->objdump.elf, &code->header);
    const struct vector *points = &code->objdump.metadata.entry_points;
    const struct entry_point *first = points->count ? points->items[0] : NULL;
    code->wave64 = first && first->resources[RESOURCE_WAVEFRONT] == 64 && is_rdna(code);
    return layout_read(&code->layout, code->objdump.elf, err) &&
           capture(code, code->objdump.elf, "--disassemble", NULL, &code->text, err) &&
           parse_instructions(code, err) && find_targets(code, err);
}

static int by_address(const void *item, const void *key)
{
    uint64_t address = ((const struct anchor *)item)->address, wanted = *(const uint64_t *)key;
    return (address > wanted) - (address < wanted);
}

/* objdump takes the other data for instructions, and LLVM 19 crashes on some. */
static void keep_only_descriptors(const struct disassembly *code, char *copy)
{
    const char *original = code->objdump.elf.data;
    for (size_t i = 0; i < code->layout.sections.count; i++) {
        const struct section *section = code->layout.sections.items[i];
        if (span_is(section->name, ".rodata") && section->part.bytes.size)
            memset(copy + (section->part.bytes.data - original), 0, section->part.bytes.size);
    }
    for (size_t i = 0; i < code->layout.anchors.count; i++) {
        const struct anchor *anchor = code->layout.anchors.items[i];
        struct span bytes = disassembly_bytes(code, anchor->address, DESCRIPTOR_SIZE);
        if (!anchor->symbol || bytes.size != DESCRIPTOR_SIZE)
            continue;
        char *descriptor = memcpy(copy + (bytes.data - original), bytes.data, bytes.size);
        /* clang 19 fills in the count of SGPRs from gfx10 on too, where objdump takes only 0. */
        if (is_rdna(code))
            descriptor_clear_sgprs(descriptor);
    }
}

/* Each is "ADDRESS <name.kd>:", and then its block, if objdump knows all of its bits. */
bool disassembly_read_descriptors(struct disassembly *code, struct error *err)
{
    AUTO_BUFFER struct buffer elf = {0};
    buffer_add(&elf, code->objdump.elf);
    if (!elf.failed)
        keep_only_descriptors(code, elf.data);
    if (!buffer_ok(&elf, err) || !capture(code, buffer_span(&elf), "--disassemble-all",
                                          "--section=.rodata", &code->descriptors, err))
        return false;
    const struct vector *anchors = &code->layout.anchors;
    const char *start = NULL;
    uint64_t address = 0;
    for (struct span rest = buffer_span(&code->descriptors); rest.data;) {
        struct span line = span_split(&rest, '\n');
        if (span_ends(line, ">:")) {
            start = NULL;
            (void)text_number(span_head(line, 16), 16, UINT64_MAX, &address);
        } else if (span_starts(line, ".amdhsa_kernel ")) {
            start = rest.data;
        } else if (start && span_is(line, ".end_amdhsa_kernel")) {
            size_t index = vector_lower_bound(anchors, &address, by_address);
            struct anchor *anchor = index < anchors->count ? anchors->items[index] : NULL;
            if (anchor && anchor->address == address)
                anchor->directives = (struct span){start, (size_t)(line.data - start)};
        }
    }
    return true;
}
