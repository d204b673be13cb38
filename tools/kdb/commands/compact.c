/* kdb compact: folds each identity's packs in a shared directory into one for each arch. */
#include "share/compact.h"

#include "base/text.h"
#include "kdb/cli/command.h"
#include "kdb/cli/files.h"
#include "kdb/cli/output.h"
#include "share/records.h"

static char *find_path(const struct source_spec *packs, const char *directory, const char *typed,
                       struct error *err)
{
    AUTO_FILES struct files files = {.source = directory};
    if (packs->count && !files_open_spec(&files, packs, directory, QUERY_FILES, err))
        return NULL;
    const struct tree_file *file = files_find(&files, typed, err);
    return file ? allocated(strdup(file->path), err) : NULL;
}

static bool print_fold(const char *directory, bool of_records, const struct fold_result *done,
                       struct error *err)
{
    AUTO_BUFFER struct buffer line = {0};
    output_add(&line, COLOUR_NONE, span_of(directory));
    buffer_add_text(&line, of_records ? "/" SHARE_RECORDS_DIRECTORY : "");
    if (done->inputs)
        buffer_printf(&line, ": folded %zu %s%s into %zu, with %zu %s%s", done->inputs,
                      of_records ? "file" : "pack", plural(done->inputs), done->outputs, done->kept,
                      of_records ? "record" : "kernel", plural(done->kept));
    else
        buffer_add_text(&line, ": nothing to fold");
    if (done->dropped)
        buffer_printf(&line, "; dropped %zu", done->dropped);
    return output_line(&line, err);
}

static int compact(const struct call *call, struct error *err)
{
    const struct compaction compaction = {call_option(call, "drop"), find_path, print_fold};
    if (compaction.drop && !compaction.drop[0]) {
        error_set(err, EINVAL, NULL, "option '--drop' needs a kernel's path");
        return EXIT_WRONG_CALL;
    }
    return share_compact(call->operands[0], &compaction, err) ? EXIT_SUCCESS : EXIT_FAILURE;
}

const struct command compact_command = {
    .name = "compact",
    .summary = "Fold the packs of a shared directory into one for each arch",
    .usage = "DIR [OPTIONS]",
    .details = "DIR is what 'kdb run --shared' was given, or one identity's directory in it.\n"
               "Jobs and other compactions may be running.\n"
               "Find and tuning records are folded too, and --drop also takes a record's key.\n",
    .example = "  kdb compact /shared/kernels\n"
               "  kdb compact /shared/kernels --drop 'naive_conv.cpp.1f0c9a7be2d4.co'\n",
    .options = {{"drop", "PATH", "withdraw this kernel, and keep nodes from publishing it", 0}},
    .min_operands = 1,
    .max_operands = 1,
    .function = compact,
};
