/* kdb dis: hands one file's ELF code to an llvm-objdump that knows its target. */
#include "kdb/cli/command.h"
#include "kdb/cli/files.h"
#include "kdb/cli/objdump.h"
#include "object/metadata.h"

#include <stdio.h>
#include <sys/mman.h>

/* The ELF flags say it best, but a processor newer than our table is only in the metadata. */
static bool choose_gpu(struct span elf, const char *arch, struct gpu_name *gpu, struct error *err)
{
    AUTO_METADATA struct metadata metadata = {0};
    if (!metadata_read(elf, arch, &metadata, err) && object_shape(elf) != OBJECT_ELF)
        return false;
    *gpu = object_gpu(elf);
    const char *id = metadata.target[0] ? metadata.target : arch;
    if (!gpu->text[0])
        snprintf(gpu->text, sizeof gpu->text, "%.*s", (int)strcspn(id, ":_"), id);
    return true;
}

static bool disassemble(struct span bytes, const char *arch, struct error *err)
{
    AUTO_BUFFER struct buffer unwrapped = {0};
    if (object_is_bundle(bytes) && !object_unwrap(bytes, arch, &unwrapped, err))
        return false;
    struct span elf = unwrapped.data ? buffer_span(&unwrapped) : bytes;
    struct gpu_name gpu;
    if (!choose_gpu(elf, arch, &gpu, err))
        return false;
    /* A file with no name, so nothing is left behind however this ends. */
    AUTO_CLOSE int fd = memfd_create("code object", MFD_CLOEXEC);
    if (fd < 0 || write(fd, elf.data, elf.size) != (ssize_t)elf.size)
        return fail_errno(err, "cannot pass it to llvm-objdump");
    AUTO_FREE char *program = objdump_find(gpu.text, fd, err);
    return program && objdump_run(program, gpu.text, fd, err);
}

static int dis(const struct call *call, struct error *err)
{
    AUTO_FILES struct files files = {0};
    AUTO_LOADED struct loaded loaded = {0};
    if (!files_open(&files, call->operands[0], err))
        return EXIT_FAILURE;
    const struct tree_file *file = files_find(&files, call->operands[1], err);
    if (!file || !files_load(&files, file, &loaded, err))
        return EXIT_FAILURE;
    if (disassemble(loaded.bytes, file->arch, err))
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
