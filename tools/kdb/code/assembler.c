#include "kdb/code/assembler.h"

#include "base/log.h"
#include "base/text.h"
#include "kdb/cli/subject.h"
#include "object/metadata.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>

#define SOURCE_MAX ((size_t)1 << 30)

void assembler_free(struct assembler *assembler)
{
    llvm_free(&assembler->llvm);
}

static struct span skip_blanks(struct span text)
{
    while (text.size && isblank((unsigned char)text.data[0]))
        text = span_skip(text, 1);
    return text;
}

/* What follows the first line that starts with `directive`. */
static struct span find_directive(struct span source, const char *directive)
{
    while (source.data) {
        struct span line = skip_blanks(span_split(&source, '\n'));
        if (span_starts(line, directive))
            return skip_blanks(span_skip(line, strlen(directive)));
    }
    return span_of("");
}

bool assembler_open(struct assembler *assembler, struct span source, struct error *err)
{
    struct span id = find_directive(source, ".amdgcn_target");
    if (!span_starts(id, "\"" LLVM_TRIPLE "--gfx"))
        return fail(err, EINVAL,
                    "it does not name its target" REMEDY
                    "start it with a line such as .amdgcn_target \"" LLVM_TRIPLE "--gfx942\"");
    id = span_skip(id, strlen("\"" LLVM_TRIPLE "--"));
    id = span_split(&id, '"');
    snprintf(assembler->target, sizeof assembler->target, "%.*s", SPAN_BRIEF(span_head(id, 63)));
    assembler->wave64 = span_starts(find_directive(source, ".amdhsa_wavefront_size32"), "0") ||
                        span_find(source, ASSEMBLER_WAVE64);
    char gpu[sizeof assembler->target];
    snprintf(gpu, sizeof gpu, "%.*s", (int)strcspn(assembler->target, ":"), assembler->target);
    return llvm_find(&assembler->llvm, gpu, LLVM_ASSEMBLES, err);
}

/* "gfx90a:xnack-" is "--mcpu=gfx90a" and "--mattr=-xnack". */
static void spell_for_mc(const struct assembler *assembler, struct buffer *cpu,
                         struct buffer *features)
{
    struct span id = span_of(assembler->target), gpu = span_split(&id, ':');
    buffer_printf(cpu, "--mcpu=%.*s", SPAN_BRIEF(gpu));
    buffer_printf(features, "--mattr=%s", assembler->wave64 ? "+wavefrontsize64" : "");
    while (id.data) {
        struct span feature = span_split(&id, ':');
        if (feature.size > 1)
            buffer_printf(features, ",%c%.*s", feature.data[feature.size - 1],
                          (int)feature.size - 1, feature.data);
    }
}

bool assembler_assemble(const struct assembler *assembler, const char *path, struct span source,
                        struct buffer *object, struct llvm_run *run, struct error *err)
{
    bool is_clang = assembler->llvm.is_clang;
    AUTO_BUFFER struct buffer cpu = {0}, features = {0}, input = {0};
    /* A name that starts with "-" or "@" would be taken for options. */
    buffer_printf(&input, "%s%s", path && strchr("-@", path[0]) ? "./" : "", path ? path : "-");
    if (is_clang)
        buffer_printf(&cpu, "-mcpu=%s", assembler->target);
    else
        spell_for_mc(assembler, &cpu, &features);
    const char *const mc[] = {assembler->llvm.assembler,
                              MC_TARGET_OPTION,
                              cpu.data,
                              features.data,
                              "--filetype=obj",
                              "-o",
                              "-",
                              input.data,
                              NULL};
    const char *const clang[] = {assembler->llvm.assembler,
                                 CLANG_TARGET_OPTION,
                                 cpu.data,
                                 "-nogpulib",
                                 "-Qunused-arguments",
                                 "-xassembler",
                                 "-c",
                                 "-o",
                                 "-",
                                 input.data,
                                 assembler->wave64 ? "-mwavefrontsize64" : NULL,
                                 NULL};
    return buffer_ok(&cpu, err) && buffer_ok(&features, err) && buffer_ok(&input, err) &&
           llvm_call(run, is_clang ? clang : mc, path ? span_of("") : source, object, err);
}

bool assembler_build(const struct assembler *assembler, const char *path, struct span source,
                     struct buffer *object, struct llvm_run *run, struct error *err)
{
    AUTO_BUFFER struct buffer unlinked = {0};
    if (!assembler_assemble(assembler, path, source, &unlinked, run, err))
        return false;
    if (path)
        llvm_log(run);
    const char *const words[] = {assembler->llvm.linker, "-shared", "--no-undefined", "-o", "-",
                                 "/proc/self/fd/0",      NULL};
    return llvm_call(run, words, buffer_span(&unlinked), object, err);
}

/* The highest N of the line's operands "vN" and "v[M:N]", or -1. */
static int64_t highest_vgpr(struct span line)
{
    int64_t highest = -1;
    for (size_t at = 1; at < line.size && !strchr("/;#", line.data[at - 1]); at++) {
        if (line.data[at] != 'v' || !strchr(" \t,(|-[", line.data[at - 1]))
            continue;
        const char *digits = line.data + at + 1;
        if (*digits == '[')
            digits += 2 + strspn(digits + 1, "0123456789");
        size_t count = digits < line.data + line.size ? strspn(digits, "0123456789") : 0;
        uint64_t number;
        if (count && !isalpha((unsigned char)digits[count]) && digits[count] != '_' &&
            text_number((struct span){digits, count}, 10, UINT16_MAX, &number) &&
            (int64_t)number > highest)
            highest = (int64_t)number;
    }
    return highest;
}

/* The assembler checks no instruction against the descriptors. */
static void check_registers(const char *path, struct span source, struct span object)
{
    struct error ignored;
    AUTO_METADATA struct metadata metadata = {0};
    int64_t most = metadata_read(object, "", &metadata, &ignored)
                       ? metadata_most(&metadata, RESOURCE_ALLOCATED_VGPRS)
                       : RESOURCE_UNKNOWN;
    bool in_comment = false;
    for (size_t number = 1; most != RESOURCE_UNKNOWN && source.data; number++) {
        struct span line = span_split(&source, '\n');
        /* The metadata's names are no operands. */
        int64_t used = in_comment || span_find(line, "name:") ? -1 : highest_vgpr(line);
        in_comment = (in_comment || span_find(line, "/*")) && !span_find(line, "*/");
        if (used >= most) {
            log_warning("%s:%zu: it uses v%" PRId64 ", and its descriptors allocate only %" PRId64
                        " VGPRs",
                        path, number, used, most);
            return;
        }
    }
}

bool assembler_build_file(const char *path, struct buffer *object, struct error *err)
{
    AUTO_BUFFER struct buffer source = {0};
    AUTO_ASSEMBLER struct assembler assembler = {0};
    AUTO_LLVM_RUN(run);
    struct stat status;
    /* A pipe can be read only once. */
    bool is_file = strcmp(path, "-") != 0 && stat(path, &status) == 0 && S_ISREG(status.st_mode);
    if (!subject_read_file(path, SOURCE_MAX, &source, err))
        return false;
    bool built =
        assembler_open(&assembler, buffer_span(&source), err) &&
        assembler_build(&assembler, is_file ? path : NULL, buffer_span(&source), object, &run, err);
    llvm_log(&run);
    if (built)
        check_registers(path, buffer_span(&source), buffer_span(object));
    else
        error_at(err, path);
    return built;
}
