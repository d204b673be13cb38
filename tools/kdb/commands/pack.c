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

static bool write_pack(const struct haul *haul, const char *typed, int level, struct error *err)
{
    struct packing packing = {.level = level, .salvage = haul->salvage, .show_progress = true};
    AUTO_FREE char *path = haul_output(haul, typed, &packing.rights, err);
    if (!path)
        return false;
    AUTO(vector_free) struct vector rows = {0};
    for (size_t arch = 0; arch < haul->count; arch++)
        for (size_t i = 0; i < haul->archs[arch].rows.count; i++)
            if (!vector_add(&rows, haul->archs[arch].rows.items[i], err))
                return false;
    struct packing_result result;
    if (!packing_write(haul->catalog, &rows, path, &packing, &result, err))
        return false;
    haul_note_losses(haul, result.damaged);
    return haul_print(typed, result.kernels, err);
}

static int pack(const struct call *call, struct error *err)
{
    const char *typed = call_option(call, "output");
    unsigned level;
    if (!check_name(typed, err) || !haul_number(call, "level", PACK_LEVEL_MAX, &level, err))
        return EXIT_WRONG_CALL;
    AUTO(haul_close) struct haul haul = {0};
    return haul_open(&haul, call, err) && write_pack(&haul, typed, (int)level, err)
               ? EXIT_SUCCESS
               : haul_fail(&haul, err);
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
