/* kdb extract: the tree as ordinary files, with the attributes and times that a mount shows. */
#include "export/plain.h"
#include "kdb/cli/command.h"
#include "kdb/cli/files.h"

static bool extract_files(const char *source, const char *directory, const char *glob,
                          struct error *err)
{
    AUTO_FILES struct files files = {0};
    AUTO(vector_free) struct vector chosen = {0};
    if (!files_open(&files, source, err) || !files_select(&files, glob, &chosen, err))
        return false;
    for (size_t i = 0; i < chosen.count; i++)
        chosen.items[i] = ((struct tree_file *)chosen.items[i])->kernel;
    struct exporter exporter = {.catalog = files.catalog, .policy = EXPORT_READABLE};
    progress_begin(&exporter.progress, "extracting", chosen.count);
    bool done = export_tree(&exporter, &chosen, directory, err);
    progress_end(&exporter.progress);
    return done &&
           (!exporter.left_out || fail_at(err, EIO, directory, "%zu of %zu files were left out",
                                          exporter.left_out, chosen.count));
}

static int extract(const struct call *call, struct error *err)
{
    char *const *operands = call->operands;
    if (!operands[1][0]) {
        error_set(err, EINVAL, NULL, "DIR is empty");
        return EXIT_WRONG_CALL;
    }
    return extract_files(operands[0], operands[1], operands[2], err) ? EXIT_SUCCESS : EXIT_FAILURE;
}

const struct command extract_command = {
    .name = "extract",
    .summary = "Copy the tree into a directory, with each file's key in its attributes",
    .usage = "SOURCE DIR [GLOB]",
    .details = "DIR is made if absent. Files of the same name are replaced, and links below DIR\n"
               "are never followed. A damaged kernel is reported and left out. GLOB is as for\n"
               "'kdb ls'.\n",
    .example = "  kdb extract gfx942.kdb kernels && getfattr -dR kernels\n",
    .min_operands = 2,
    .max_operands = 3,
    .function = extract,
};
