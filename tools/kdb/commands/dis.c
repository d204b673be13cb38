/* kdb dis: one kernel's instructions, to read or to assemble again. */
#include "kdb/cli/output.h"
#include "kdb/cli/subject.h"
#include "kdb/cli/symbol.h"
#include "kdb/code/objdump.h"
#include "kdb/code/round_trip.h"

static bool print_source(struct span object, const char *arch, struct error *err)
{
    AUTO_BUFFER struct buffer source = {0};
    return round_trip_source(object, arch, &source, err) &&
           output_write(buffer_span(&source), err) && output_flush(err);
}

static bool print_matches(const struct objdump *objdump, const struct symbol *symbol, size_t *count,
                          struct error *err)
{
    for (size_t i = 0; i < objdump->metadata.entry_points.count; i++) {
        const struct entry_point *point = objdump->metadata.entry_points.items[i];
        if (symbol_matches(symbol, point->name) && ++*count && !objdump_print(objdump, point, err))
            return false;
    }
    return true;
}

static bool print_listing(struct span object, const char *arch, const char *name, struct error *err)
{
    AUTO_OBJDUMP struct objdump objdump = {0};
    if (!objdump_open(&objdump, object, arch, LLVM_READS, err))
        return false;
    if (!name)
        return objdump_print(&objdump, NULL, err);
    struct symbol symbol = symbol_parse(span_of(name));
    size_t count = 0;
    return print_matches(&objdump, &symbol, &count, err) &&
           (count || !symbol_loosen(&symbol) || print_matches(&objdump, &symbol, &count, err)) &&
           (count || fail(err, ENOENT,
                          "it has no entry point '%.200s'" REMEDY "'kdb info' lists them", name));
}

static int dis(const struct call *call, struct error *err)
{
    const char *symbol = call_option(call, "symbol");
    if (symbol && call_option(call, "asm")) {
        error_set(err, EINVAL, NULL, "--asm prints the whole object, so it takes no --symbol");
        return EXIT_WRONG_CALL;
    }
    AUTO_SUBJECT struct subject subject = {0};
    int status = subject_open(&subject, call, err);
    if (status || !subject_load(&subject, err))
        return status ? status : EXIT_FAILURE;
    struct span object = buffer_span(&subject.loaded.object);
    if (call_option(call, "asm") ? print_source(object, subject.file->arch, err)
                                 : print_listing(object, subject.file->arch, symbol, err))
        return EXIT_SUCCESS;
    error_prefix(err, "%s", subject.file->path);
    return EXIT_FAILURE;
}

const struct command dis_command = {
    .name = "dis",
    .summary = "Disassemble a kernel",
    .usage = "SOURCE PATH",
    .details = "PATH is as for 'kdb info'. Offload bundles are unwrapped. It uses the first\n"
               "llvm-objdump that knows the target: that of ROCM_PATH, those of /opt/rocm*, then\n"
               "llvm-objdump and llvm-objdump-N in each directory of the search path.\n"
               "A code object's file may stand alone, in the place of SOURCE and PATH.\n",
    .example = "  kdb dis gfx942.kdb 'naive_conv.cpp.cef1*' | less\n"
               "  kdb dis kernel.co --asm > kernel.s\n",
    .options = {{"asm", NULL, "print a file that 'kdb asm' turns back into the same code", 0},
                {"symbol", "NAME", "only this entry point, named as for 'kdb find'", 0}},
    .min_operands = 1,
    .max_operands = 2,
    .function = dis,
};
