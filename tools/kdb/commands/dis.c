/* kdb dis: hands one file's ELF code to an llvm-objdump that knows its target. */
#include "kdb/cli/command.h"
#include "kdb/cli/files.h"
#include "kdb/cli/objdump.h"

static int dis(const struct call *call, struct error *err)
{
    AUTO_FILES struct files files = {0};
    AUTO(loaded_kernel_free) struct loaded_kernel loaded = {0};
    if (!files_open(&files, call->operands[0], err))
        return EXIT_FAILURE;
    const struct tree_file *file = files_find(&files, call->operands[1], err);
    if (!file || !kernel_load(files.catalog, file->kernel, &loaded, err))
        return EXIT_FAILURE;
    if (objdump_disassemble(buffer_span(&loaded.object), file->arch, err))
        return EXIT_SUCCESS;
    error_prefix(err, "%s", file->path);
    return EXIT_FAILURE;
}

const struct command dis_command = {
    .name = "dis",
    .summary = "Disassemble a kernel",
    .usage = "SOURCE PATH",
    .details = "PATH is as for 'kdb info'. Offload bundles are unwrapped. It uses the first\n"
               "llvm-objdump that knows the target: that of ROCM_PATH, those of /opt/rocm*, then\n"
               "llvm-objdump and llvm-objdump-N in each directory of the search path.\n",
    .example = "  kdb dis gfx942.kdb 'naive_conv.cpp.1f0c*' | less\n",
    .min_operands = 2,
    .max_operands = 2,
    .function = dis,
};
