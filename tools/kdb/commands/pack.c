/* kdb pack: SOURCE as one .kdbz file. */
#include "export/pack.h"
#include "base/path.h"
#include "kdb/cli/export_input.h"

static bool check_name(const char *typed, struct error *err)
{
    if (!typed)
        return fail(err, EINVAL, "missing -o OUT.kdbz");
    if (path_has_extension(typed, ".kdb") || path_has_extension(typed, ".ukdb"))
        return fail_at(err, EINVAL, typed,
                       "MIOpen would open a file of this name, and throw on a pack" REMEDY
                       "end the name in .kdbz, or use 'kdb merge'");
    return true;
}

static bool write_pack(struct export_input *input, const char *typed, int level, struct error *err)
{
    struct exporter *exporter = &input->exporter;
    struct newfile_place place;
    AUTO_FREE char *path = export_input_place(input, typed, &place, err);
    if (!path)
        return false;
    progress_begin(&exporter->progress, "packing", input->kernels.list.count);
    bool written = export_pack(exporter, &input->kernels.list, place, level, err);
    progress_end(&exporter->progress);
    if (!written)
        return export_input_fail(input, err);
    export_input_log_losses(input);
    return export_print(typed, exporter->written, err);
}

static int pack(const struct call *call, struct error *err)
{
    const char *typed = call_option(call, "output");
    unsigned level;
    if (!check_name(typed, err) ||
        !export_option_number(call, "level", PACK_LEVEL_MAX, &level, err))
        return EXIT_WRONG_CALL;
    AUTO(export_input_close) struct export_input input = {0};
    bool packed = export_input_open(&input, call->operands[0], call, err) &&
                  write_pack(&input, typed, (int)level, err);
    return packed ? EXIT_SUCCESS : EXIT_FAILURE;
}

const struct command pack_command = {
    .name = "pack",
    .summary = "Write SOURCE as one small .kdbz file that mounts like any store",
    .usage = "SOURCE -o OUT.kdbz [OPTIONS]",
    .details = "It holds, for each key, the kernel that MIOpen would load. MIOpen reads a pack\n"
               "through a mount or 'kdb run'; 'kdb merge' turns it back into a .kdb.\n",
    .example = "  kdb pack /opt/rocm/share/miopen/db/gfx942.kdb -o gfx942.kdbz\n",
    .options =
        {
            {"output", "FILE", "the pack to write", 'o'},
            {"arch", "ARCH", "take only this arch", 0},
            {"level", "N", "zstd's level, 1 to 19; default: by the size of SOURCE", 0},
            SALVAGE_OPTION,
        },
    .min_operands = 1,
    .max_operands = 1,
    .function = pack,
};
