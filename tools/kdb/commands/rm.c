/* kdb rm: removes the user's own rows, as an unlink in the mount would. */
#include "base/log.h"
#include "kdb/cli/override.h"

static bool remove_file(const struct files *files, const struct tree_file *file, struct error *err)
{
    AUTO_KERNELS struct kernels kernels = {0};
    if (!catalog_remove(files->catalog, file->kernel, err))
        return err->code == EROFS && !error_has_reason(err)
                   ? fail_at(err, EROFS, file->path,
                             "not in your user database, but in %s, which is never changed" REMEDY
                             "'kdb ls SOURCE --overrides' lists what you have replaced",
                             kernel_origin(file->kernel).path)
                   : false;
    const struct kernel *beneath = query_path(files->catalog, file->path, &kernels, err);
    log_info("removed %s%s%s", file->path, beneath ? ", which is now that of " : "",
             beneath ? kernel_origin(beneath).path : "");
    return true;
}

static int rm(const struct call *call, struct error *err)
{
    unsigned cu;
    if (!override_read_cu(call, &cu, err))
        return EXIT_WRONG_CALL;
    AUTO_FILES struct files files = {0};
    if (!override_open(&files, call, cu, err))
        return EXIT_FAILURE;
    int status = EXIT_SUCCESS;
    for (size_t i = 1; i < call->count; i++) {
        const struct tree_file *file = override_find(&files, call->operands[i], err);
        if (!file || !remove_file(&files, file, err)) {
            log_error(err);
            status = EXIT_FAILURE;
        }
    }
    refuse(err, 0);
    return status;
}

const struct command rm_command = {
    .name = "rm",
    .summary = "Remove overrides and other kernels from a user database",
    .usage = "SOURCE PATH... [OPTIONS]",
    .details = "Each PATH is as for 'kdb info'. Where a system store has the kernel, MIOpen loads\n"
               "that again. The user database is as for 'kdb edit'.\n",
    .example = "  kdb rm auto 'naive_conv.cpp.cef1*'\n",
    .options = {OVERRIDE_OPTIONS},
    .min_operands = 2,
    .max_operands = SIZE_MAX,
    .function = rm,
};
