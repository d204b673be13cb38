#include "kdb/code/round_trip.h"

#include "base/log.h"
#include "kdb/code/source.h"
#include "kdb/code/trial.h"

#include <inttypes.h>

#define OLDEST_VERSION 4 /* that LLVM still assembles */

/* The object as it was, and as it has been built again. */
struct pair {
    const struct disassembly *old;
    struct layout new;
};

static const struct section *counterpart(const struct pair *pair, const struct section *section)
{
    for (size_t i = 0; i < pair->new.sections.count; i++) {
        const struct section *other = pair->new.sections.items[i];
        if (span_equal(other->name, section->name))
            return other->part.size == section->part.size ? other : NULL;
    }
    return NULL;
}

/* Another linker may put the sections at other addresses. Each of them has its counterpart. */
static uint64_t moved(const struct pair *pair, uint64_t address)
{
    const struct section *section = layout_section_at(&pair->old->layout, address);
    return section ? address - section->part.address + counterpart(pair, section)->part.address : 0;
}

static void patch(struct buffer *bytes, const struct section *section, uint64_t address,
                  uint64_t value, size_t size)
{
    uint64_t offset = address - section->part.address;
    for (size_t i = 0; offset < bytes->size && i < size && offset + i < bytes->size; i++)
        bytes->data[offset + i] = (char)(value >> 8 * i);
}

/* The old bytes, with each distance to another section as it must be now. */
static void expect(const struct pair *pair, const struct section *section, struct buffer *bytes)
{
    const struct disassembly *old = pair->old;
    buffer_add(bytes, section->part.bytes);
    for (const struct instruction *at = old->instructions; at < old->instructions + old->count;
         at++)
        if (at->reference == REFERS_LOW || at->reference == REFERS_HIGH)
            patch(bytes, section, at->address + 4,
                  (moved(pair, at->target) - moved(pair, at->origin)) >>
                      (at->reference == REFERS_HIGH ? 32 : 0),
                  4);
    for (size_t i = 0; i < old->layout.anchors.count; i++) {
        const struct anchor *anchor = old->layout.anchors.items[i];
        if (anchor->symbol)
            patch(bytes, section, anchor->address + DESCRIPTOR_ENTRY,
                  moved(pair, anchor->target) - moved(pair, anchor->address), 8);
        else
            patch(bytes, section, anchor->address, 0, 8);
    }
}

static bool compare_section(const struct pair *pair, const struct section *section,
                            struct error *err)
{
    AUTO_BUFFER struct buffer expected = {0};
    expect(pair, section, &expected);
    struct span found = counterpart(pair, section)->part.bytes;
    size_t same = 0;
    while (same < expected.size && same < found.size && expected.data[same] == found.data[same])
        same++;
    return buffer_ok(&expected, err) &&
           ((same == expected.size && same == found.size) ||
            fail(err, ENOTSUP, "the bytes at 0x%" PRIx64 " in %.*s would change",
                 section->part.address + same, SPAN_BRIEF(section->name)));
}

static bool compare_sections(const struct pair *pair, struct error *err)
{
    const struct vector *sections = &pair->old->layout.sections;
    for (size_t i = 0; i < sections->count; i++) {
        const struct section *section = sections->items[i];
        if (!counterpart(pair, section))
            return fail(err, ENOTSUP, "the size of %.*s would change", SPAN_BRIEF(section->name));
    }
    uint64_t getpc = pair->old->unexplained;
    for (size_t i = 0; i < sections->count; i++) {
        const struct section *section = sections->items[i];
        uint64_t start = section->part.address;
        if (getpc && moved(pair, start) - start != moved(pair, getpc) - getpc)
            return fail(err, ENOTSUP,
                        "the s_getpc_b64 at 0x%" PRIx64 " may lead into %.*s, which would move",
                        getpc, SPAN_BRIEF(section->name));
        if (!compare_section(pair, section, err))
            return false;
    }
    return true;
}

static bool compare(const struct pair *pair, struct error *err)
{
    const struct layout *old = &pair->old->layout, *new = &pair->new;
    if (old->elf.flags != new->elf.flags)
        return fail(err, ENOTSUP, "its ELF flags would change");
    if (!compare_sections(pair, err))
        return false;
    bool same = old->anchors.count == new->anchors.count;
    for (size_t i = 0; same && i < old->anchors.count; i++) {
        const struct anchor *a = old->anchors.items[i], *b = new->anchors.items[i];
        same = moved(pair, a->address) == b->address && moved(pair, a->target) == b->target;
    }
    if (!same)
        return fail(err, ENOTSUP, "its descriptors or pointers would move");
    same = old->notes.count == new->notes.count;
    for (size_t i = 0; same && i < old->notes.count; i++)
        same = span_equal(*(struct span *)old->notes.items[i], *(struct span *)new->notes.items[i]);
    return same || fail(err, ENOTSUP, "its metadata would change");
}

static bool attempt(const struct disassembly *code, const struct assembler *assembler,
                    bool as_bytes, struct buffer *source, struct error *err)
{
    AUTO_BUFFER struct buffer object = {0};
    AUTO_LLVM_RUN(run);
    buffer_free(source);
    source_print(code, as_bytes, source);
    if (!buffer_ok(source, err) ||
        !assembler_build(assembler, NULL, buffer_span(source), &object, &run, err)) {
        if (as_bytes)
            llvm_log(&run);
        return false;
    }
    struct pair pair = {.old = code};
    bool same = layout_read(&pair.new, buffer_span(&object), err) && compare(&pair, err);
    layout_free(&pair.new);
    return same;
}

static bool check_kind(const struct disassembly *code, struct error *err)
{
    if (code->header.version < OLDEST_VERSION)
        return fail(err, ENOTSUP,
                    "it is a code object of version %u, and LLVM assembles only %d and later",
                    code->header.version, OLDEST_VERSION);
    if (!code->header.target[0])
        return fail(err, ENOTSUP, "its processor is newer than this kdbfs");
    *err = code->layout.obstacle;
    return !error_has_reason(err);
}

bool round_trip_source(struct span object, const char *arch, struct buffer *source,
                       struct error *err)
{
    AUTO_DISASSEMBLY struct disassembly code = {0};
    AUTO_ASSEMBLER struct assembler assembler = {0};
    bool ready =
        disassembly_read(&code, object, arch, LLVM_ASSEMBLES, err) && check_kind(&code, err);
    if (ready)
        source_print_header(&code, source);
    if (!ready || !assembler_open(&assembler, buffer_span(source), err) ||
        !disassembly_read_descriptors(&code, err) || !trial_run(&code, &assembler, err) ||
        !(attempt(&code, &assembler, false, source, err) ||
          attempt(&code, &assembler, true, source, err))) {
        error_prefix(err, "cannot be assembled again");
        return false;
    }
    if (code.unexplained)
        log_warning("what is added to the s_getpc_b64 at 0x%" PRIx64
                    " stays a number, so correct it "
                    "if you move what it leads to",
                    code.unexplained);
    return true;
}
