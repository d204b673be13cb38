#include "kdb/code/trial.h"

#include "base/text.h"
#include "kdb/code/source.h"

#include <stdio.h>

/* Each instruction or descriptor has a slot of its own, so one of another size moves no other. */
#define SLOT 32
#define FILLER 0xcc

/* Its source, and for each of its lines the `as_data` of what is on it, or NULL. */
struct trial {
    struct buffer source;
    struct vector lines;
    size_t counted; /* bytes of the source whose lines are listed */
};

static void trial_free(struct trial *trial)
{
    buffer_free(&trial->source);
    vector_free(&trial->lines);
}

static void own_lines(struct trial *trial, bool *as_data)
{
    struct error ignored;
    for (; trial->counted < trial->source.size; trial->counted++)
        if (trial->source.data[trial->counted] == '\n')
            trial->source.failed |= !vector_add(&trial->lines, as_data, &ignored);
}

/* One with a label in it is checked with the whole file. */
static bool is_tried(const struct instruction *instruction)
{
    return !instruction->as_data && !instruction->reference;
}

static void write_trial(struct disassembly *code, struct trial *trial)
{
    struct buffer *out = &trial->source;
    source_print_header(code, out);
    own_lines(trial, NULL);
    for (size_t i = 0; i < code->count; i++) {
        struct instruction *instruction = &code->instructions[i];
        buffer_add(out, is_tried(instruction) ? instruction->text : span_of(""));
        buffer_printf(out, "\n.org %zu, %d\n", (i + 1) * SLOT, FILLER);
        own_lines(trial, &instruction->as_data);
    }
    buffer_add_text(out, ".rodata\n");
    for (size_t i = 0; i < code->layout.anchors.count; i++) {
        struct anchor *anchor = code->layout.anchors.items[i];
        char name[32];
        snprintf(name, sizeof name, "kernel%zu", i);
        anchor->as_data |= !anchor->directives.size;
        if (!anchor->as_data)
            source_print_descriptor(code, anchor, span_of(name), out);
        buffer_printf(out, ".org %zu\n", (i + 1) * DESCRIPTOR_SIZE);
        own_lines(trial, &anchor->as_data);
    }
}

/* From "<stdin>:LINE:COLUMN: error: ...". False if that leaves out nothing more. */
static bool leave_out_errors(const struct trial *trial, struct span messages)
{
    bool left_out = false;
    while (messages.data) {
        struct span message = span_split(&messages, '\n');
        uint64_t line;
        if (!span_find(message, ": error: ") || !span_is(span_split(&message, ':'), "<stdin>") ||
            !text_number(span_split(&message, ':'), 10, trial->lines.count, &line) || !line)
            continue;
        bool *as_data = trial->lines.items[line - 1];
        if (as_data && !*as_data)
            left_out = *as_data = true;
    }
    return left_out;
}

static struct span find_section(const struct elf_file *elf, const char *name)
{
    struct span names = elf_section(elf, elf->names).bytes;
    for (uint64_t i = 1; i < elf->sections.count; i++)
        if (span_is(elf_string(names, elf_section(elf, i).name), name))
            return elf_section(elf, i).bytes;
    return span_of("");
}

static void compare(struct disassembly *code, struct span object)
{
    struct elf_file elf = {0};
    (void)elf_file_open(object, &elf);
    struct span slots = find_section(&elf, ".text");
    for (size_t i = 0; i < code->count; i++, slots = span_skip(slots, SLOT)) {
        struct instruction *instruction = &code->instructions[i];
        char slot[SLOT];
        memcpy(memset(slot, FILLER, SLOT),
               disassembly_bytes(code, instruction->address, instruction->size).data,
               instruction->size);
        if (is_tried(instruction))
            instruction->as_data = !span_equal(span_head(slots, SLOT), (struct span){slot, SLOT});
    }
    slots = find_section(&elf, ".rodata");
    for (size_t i = 0; i < code->layout.anchors.count;
         i++, slots = span_skip(slots, DESCRIPTOR_SIZE)) {
        struct anchor *anchor = code->layout.anchors.items[i];
        if (anchor->as_data)
            continue;
        char slot[DESCRIPTOR_SIZE];
        memcpy(slot, disassembly_bytes(code, anchor->address, sizeof slot).data, sizeof slot);
        memset(slot + DESCRIPTOR_ENTRY, 0, sizeof(uint64_t)); /* The linker fills it in. */
        anchor->as_data =
            !span_equal(span_head(slots, sizeof slot), (struct span){slot, sizeof slot});
    }
}

bool trial_run(struct disassembly *code, const struct assembler *assembler, struct error *err)
{
    while (true) {
        AUTO(trial_free) struct trial trial = {0};
        AUTO_BUFFER struct buffer object = {0};
        AUTO_LLVM_RUN(run);
        write_trial(code, &trial);
        if (!buffer_ok(&trial.source, err))
            return false;
        if (assembler_assemble(assembler, NULL, buffer_span(&trial.source), &object, &run, err)) {
            compare(code, buffer_span(&object));
            return true;
        }
        if (err->code != ENOEXEC || !leave_out_errors(&trial, buffer_span(&run.complaints))) {
            llvm_log(&run);
            return false;
        }
    }
}
