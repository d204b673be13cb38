/* kdb cat: one file's bytes, as a read through the mount gives them. */
#include "kdb/cli/command.h"
#include "kdb/cli/files.h"
#include "kdb/cli/output.h"
#include "object/object.h"

static bool write_file(const struct files *files, const struct tree_file *file, bool unwrap,
                       struct error *err)
{
    AUTO(loaded_kernel_free) struct loaded_kernel loaded = {0};
    AUTO_BUFFER struct buffer elf = {0};
    if (isatty(STDOUT_FILENO))
        return fail_at(err, EINVAL, file->path,
                       "not written to a terminal, because it is binary" REMEDY
                       "add '> FILE', or try 'kdb info' or 'kdb dis'");
    if (!kernel_load(files->catalog, file->kernel, &loaded, err))
        return false;
    struct span bytes = buffer_span(&loaded.object);
    unwrap = unwrap && object_is_bundle(bytes);
    if (unwrap && !object_unwrap(bytes, file->arch, &elf, err)) {
        error_prefix(err, "%s", file->path);
        return false;
    }
    return output_write(unwrap ? buffer_span(&elf) : bytes, err) && output_flush(err);
}

static int cat(const struct call *call, struct error *err)
{
    AUTO_FILES struct files files = {0};
    if (!files_open(&files, call->operands[0], err))
        return EXIT_FAILURE;
    const struct tree_file *file = files_find(&files, call->operands[1], err);
    return file && write_file(&files, file, call_option(call, "elf") != NULL, err) ? EXIT_SUCCESS
                                                                                   : EXIT_FAILURE;
}

const struct command cat_command = {
    .name = "cat",
    .summary = "Write a kernel's code object to standard output",
    .usage = "SOURCE PATH [--elf]",
    .details = "PATH is as for 'kdb info'. Nothing is written unless the whole object is intact.\n",
    .example = "  kdb cat gfx942.kdb 'naive_conv.cpp.cef1*' > naive_conv.co\n",
    .options = {{"elf", NULL, "take the arch's ELF file out of an offload bundle", 0}},
    .min_operands = 2,
    .max_operands = 2,
    .function = cat,
};
