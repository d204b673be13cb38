/* kdb asm: assembles and links a file into a code object. */
#include "base/io.h"
#include "base/log.h"
#include "base/path.h"
#include "base/stamp.h"
#include "base/tmpfile.h"
#include "kdb/cli/command.h"
#include "kdb/code/assembler.h"
#include "object/replacement.h"

#include <fcntl.h>
#include <sys/stat.h>

static bool is_same_file(const char *a, const char *b)
{
    struct stat x, y;
    return stat(a, &x) == 0 && stat(b, &y) == 0 && stat_same_file(&x, &y);
}

static bool write_whole(const char *path, struct span bytes, struct error *err)
{
    struct stat status;
    AUTO_FREE char *real = realpath(path, NULL);
    bool exists = stat(path, &status) == 0;
    if (exists && !S_ISREG(status.st_mode)) {
        AUTO_CLOSE int fd = open(path, O_WRONLY | O_CLOEXEC);
        return (fd >= 0 && io_write(fd, bytes)) || fail_on_path(err, path);
    }
    AUTO_FREE char *directory = allocated(path_directory(real ? real : path), err);
    AUTO_TMPFILE(file);
    return directory &&
           ((tmpfile_open(&file, AT_FDCWD, directory,
                          exists ? file_rights_of(&status) : (struct file_rights){0}) &&
             io_write(file.fd, bytes) && fsync(file.fd) == 0 &&
             tmpfile_commit(&file, path_base(real ? real : path))) ||
            fail_errno_at(err, path, "cannot write it"));
}

static int assemble(const struct call *call, struct error *err)
{
    const char *input = call->operands[0], *output = call_option(call, "output");
    if (!output || is_same_file(input, output)) {
        error_set(err, EINVAL, NULL, output ? "the output is the input" : "missing -o FILE.co");
        return EXIT_WRONG_CALL;
    }
    AUTO_BUFFER struct buffer object = {0};
    if (!assembler_build_file(input, &object, err) ||
        !write_whole(output, buffer_span(&object), err))
        return EXIT_FAILURE;
    struct span bytes = buffer_span(&object);
    if (!replacement_check(bytes, (struct span){0}, NULL, err))
        log_warning("%s: %s", output, error_message(err).text);
    return EXIT_SUCCESS;
}

const struct command asm_command = {
    .name = "asm",
    .summary = "Assemble and link a kernel",
    .usage = "FILE.s -o FILE.co",
    .details =
        "FILE.s names its target with .amdgcn_target, as what 'kdb dis --asm' prints does.\n"
        "It looks for LLVM as 'kdb dis' does, and takes the first that is 18 or later and has\n"
        "ld.lld, and llvm-mc or clang.\n",
    .example = "  kdb asm kernel.s -o kernel.co\n",
    .options = {{"output", "FILE", "the code object to write", 'o'}},
    .min_operands = 1,
    .max_operands = 1,
    .function = assemble,
};
