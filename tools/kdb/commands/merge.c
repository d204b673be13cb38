/* kdb merge: SOURCE as stores that stock MIOpen loads, one for each arch. */
#include "base/directory.h"
#include "base/log.h"
#include "base/path.h"
#include "base/text.h"
#include "export/miopen.h"
#include "kdb/cli/export_input.h"
#include "kdb/cli/record_output.h"
#include "kdb/cli/record_source.h"
#include "source/folder.h"

#include <stdio.h>
#include <sys/stat.h>

struct output_store {
    char *shown; /* as the user would spell it */
    struct miopen_writer *writer;
    size_t kernels;
};

struct merge {
    const char *typed;
    bool to_directory, made_directory;
    unsigned cu;
    struct miopen_export miopen;
    struct export_input input;
    struct output_store *outputs; /* one for each of the input's archs */
    size_t kernels;               /* in all of them */
    struct record_source records;
    char *suffix; /* --carry-to */
};

static void merge_close(struct merge *merge)
{
    for (size_t i = 0; merge->outputs && i < merge->input.archs.count; i++) {
        miopen_writer_close(merge->outputs[i].writer);
        free(merge->outputs[i].shown);
    }
    free(merge->outputs);
    /* It goes only if nothing was put there. */
    if (merge->made_directory)
        rmdir(merge->typed);
    export_input_close(&merge->input);
    record_source_close(&merge->records);
    free(merge->suffix);
}

static bool read_options(struct merge *merge, const struct call *call, struct error *err)
{
    merge->typed = call_option(call, "output");
    if (!merge->typed)
        return fail(err, EINVAL, "missing -o OUT.kdb or -o DIR/");
    struct stat status;
    merge->to_directory = span_ends(span_of(merge->typed), "/") ||
                          (stat(merge->typed, &status) == 0 && S_ISDIR(status.st_mode));
    merge->miopen.encoding = call_option(call, "raw") ? MIOPEN_RAW : MIOPEN_BZIP2;
    merge->miopen.bare_mcpu = call_option(call, "bare-mcpu") != NULL;
    if (!merge->to_directory && path_has_extension(merge->typed, ".kdbz"))
        return fail_at(err, EINVAL, merge->typed,
                       "that is a pack's name" REMEDY "end it in .kdb, or use 'kdb pack'");
    const char *carry = call_option(call, "carry-to");
    if (!merge->to_directory && (carry || call_option(call, "cu")))
        return fail(err, EINVAL,
                    "option '--%s' names the files in a directory" REMEDY "use -o DIR/",
                    carry ? "carry-to" : "cu");
    if (carry && !(merge->suffix = record_output_suffix(carry, err)))
        return false;
    return export_option_number(call, "cu", CU_MAX, &merge->cu, err);
}

/* A kern_db table does not say which arch a row is for: only the file's name does. */
static bool check_one_arch(const struct merge *merge, const char *source, struct error *err)
{
    AUTO_BUFFER struct buffer archs = {0};
    const struct vector *names = &merge->input.archs;
    for (size_t i = 0; i < names->count; i++)
        buffer_printf(&archs, "%s%s", i ? ", " : "", (const char *)names->items[i]);
    if (!buffer_ok(&archs, err))
        return false;
    if (names->count > 1)
        return fail_at(err, EINVAL, source,
                       "it has several archs (%s), and a .kdb holds one" REMEDY
                       "pick one with --arch, or write a file for each with -o DIR/",
                       archs.data);
    struct target named;
    const char *arch = names->items[0];
    if (target_from_file_name(merge->typed, &named) && strcmp(named.arch, arch) != 0)
        log_warning("%s: its name says %s, but the kernels are for %s", merge->typed, named.arch,
                    arch);
    return true;
}

static bool make_directory(struct merge *merge, struct error *err)
{
    if (access(merge->typed, F_OK) == 0)
        return true;
    AUTO_FREE char *path = path_absolute(merge->typed);
    merge->made_directory = path ? directory_make(path, err) : fail_on_path(err, merge->typed);
    return merge->made_directory;
}

static char *name_output(const struct merge *merge, const char *arch)
{
    if (!merge->to_directory)
        return strdup(merge->typed);
    struct target target = {.cu = merge->cu};
    snprintf(target.arch, sizeof target.arch, "%s", arch);
    return text_format("%s%s%s.kdb", merge->typed, span_ends(span_of(merge->typed), "/") ? "" : "/",
                       target_format(&target).text);
}

static bool begin_outputs(struct merge *merge, struct error *err)
{
    const struct vector *archs = &merge->input.archs;
    merge->outputs = allocated(calloc(archs->count, sizeof *merge->outputs), err);
    for (size_t i = 0; merge->outputs && i < archs->count; i++) {
        struct output_store *output = &merge->outputs[i];
        struct newfile_place place;
        output->shown = allocated(name_output(merge, archs->items[i]), err);
        AUTO_FREE char *path =
            output->shown ? export_input_place(&merge->input, output->shown, &place, err) : NULL;
        output->writer = path ? miopen_writer_begin(place, err) : NULL;
        if (!output->writer)
            return false;
    }
    return merge->outputs != NULL;
}

static bool fill_output(struct merge *merge, const char *arch, struct output_store *output,
                        struct error *err)
{
    const struct vector *all = &merge->input.kernels.list;
    AUTO(vector_free) struct vector kernels = {0};
    for (size_t i = 0; i < all->count; i++)
        if (strcmp(kernel_arch(all->items[i]), arch) == 0 &&
            !vector_add(&kernels, all->items[i], err))
            return false;
    merge->miopen.writer = output->writer;
    if (!export_miopen(&merge->input.exporter, &kernels, &merge->miopen, err))
        return export_input_fail(&merge->input, err);
    return miopen_writer_count(output->writer, &output->kernels, err) &&
           miopen_writer_seal(output->writer, err);
}

static bool fill_outputs(struct merge *merge, struct error *err)
{
    struct export_input *input = &merge->input;
    progress_begin(&input->exporter.progress, "merging", input->kernels.list.count);
    bool filled = true;
    for (size_t i = 0; filled && i < input->archs.count; i++) {
        filled = fill_output(merge, input->archs.items[i], &merge->outputs[i], err);
        merge->kernels += merge->outputs[i].kernels;
    }
    progress_end(&input->exporter.progress);
    return filled && (merge->kernels ||
                      fail_at(err, ENODATA, merge->typed, "not written, since no row is intact"));
}

/* All files are synced before any is named, and named before printing, which may raise SIGPIPE. */
static bool finish_outputs(const struct merge *merge, struct error *err)
{
    const struct output_store *end = merge->outputs + merge->input.archs.count;
    for (const struct output_store *output = merge->outputs; output < end; output++)
        if (output->kernels && !miopen_writer_finish(output->writer, err))
            return false;
    export_input_log_losses(&merge->input);
    if (merge->miopen.bare_mcpu)
        log_info("keys rewritten to a bare -mcpu: %zu", merge->miopen.rewritten);
    size_t displaced = merge->input.exporter.written - merge->kernels;
    if (displaced)
        log_info("rows left out for another with the same key: %zu", displaced);
    for (const struct output_store *output = merge->outputs; output < end; output++)
        if (output->kernels && !export_print(output->shown, output->kernels, err))
            return false;
    return true;
}

static bool merge_kernels(struct merge *merge, const struct call *call, struct error *err)
{
    const char *source = merge->records.kernels;
    return export_input_open(&merge->input, source, call, err) &&
           (merge->to_directory ? make_directory(merge, err)
                                : check_one_arch(merge, source, err)) &&
           begin_outputs(merge, err) && fill_outputs(merge, err) && finish_outputs(merge, err);
}

static bool merge_records(struct merge *merge, const struct call *call, struct error *err)
{
    struct tuning_set *set = &merge->records.set;
    AUTO_FREE char *parent = allocated(path_directory(merge->typed), err);
    const struct record_output output = {merge->to_directory ? merge->typed : parent,
                                         merge->to_directory ? NULL : path_base(merge->typed),
                                         call_option(call, "arch"), merge->suffix};
    if (output.only_name && (set->files.count > 1 || folder_is_store(output.only_name)))
        return fail_at(err, EINVAL, merge->typed,
                       "the source has find or tuning files, which merge only with those of the "
                       "same name" REMEDY "use -o DIR/");
    size_t written = 0;
    return parent && (!merge->to_directory || make_directory(merge, err)) &&
           record_output_write(&output, set, &written, err) &&
           (written || merge->kernels ||
            fail_at(err, ENOENT, call->operands[0], "no record to merge, so nothing was written"));
}

static bool on_unusable(void *salvage, const struct error *why)
{
    if (*(const bool *)salvage)
        log_warning("%s; left out", error_message(why).text);
    return *(const bool *)salvage;
}

static int merge_stores(const struct call *call, struct error *err)
{
    AUTO(merge_close) struct merge merge = {0};
    if (!read_options(&merge, call, err))
        return EXIT_WRONG_CALL;
    /* A kernel store has no room for records, so it loses nothing by them. */
    bool may_skip = call_option(call, "salvage") ||
                    (!merge.to_directory && folder_is_store(path_base(merge.typed)));
    merge.records =
        (struct record_source){.listener.context = &may_skip, .on_unusable = on_unusable};
    if (!record_source_open(&merge.records, call->operands[0], err))
        return EXIT_FAILURE;
    /* Another version's kernels are of no use. */
    bool has_kernels = merge.records.kernels && !merge.suffix;
    if (merge.suffix && !merge.records.files) {
        error_set(err, ENOENT, call->operands[0], "no find file there to carry");
        return EXIT_FAILURE;
    }
    if (has_kernels && !merge_kernels(&merge, call, err))
        return EXIT_FAILURE;
    if (has_kernels && !merge.to_directory && merge.records.files)
        log_info("left out the find and tuning records, which need -o DIR/");
    else if (merge.records.files && !merge_records(&merge, call, err))
        return EXIT_FAILURE;
    return EXIT_SUCCESS;
}

const struct command merge_command = {
    .name = "merge",
    .summary = "Write SOURCE as a store that stock MIOpen loads",
    .usage = "SOURCE -o OUT.kdb|DIR/ [OPTIONS]",
    .details = "It holds, for each key, the kernel that MIOpen would load through a mount: a user\n"
               "database wins, then SOURCE from left to right. Every row is checked.\n"
               "Find and tuning files merge with those of the same name, in DIR too, and in any\n"
               "order: the faster find record wins, and brings its tuned parameters.\n",
    .example = "  kdb merge node1/gfx942130.ukdb:node2/gfx942130.ukdb -o gfx942.kdb\n"
               "  kdb merge kernels.kdbz -o db/ --cu 304\n"
               "  kdb merge ~/.config/miopen --carry-to auto -o ~/.config/miopen/\n",
    .options =
        {
            {"output", "FILE|DIR/", "the store to write, or a directory for one of each arch", 'o'},
            {"arch", "ARCH", "take only this arch", 0},
            {"cu", "N", "put this CU count in the names of the files in DIR", 0},
            {"raw", NULL, "store kernels uncompressed: larger, and faster to load", 0},
            SALVAGE_OPTION,
            {"bare-mcpu", NULL, "rewrite keys that end as in -mcpu=gfx942:xnack-", 0},
            {"carry-to", "MIOPEN", "write only find records, for this library, suffix or 'auto'",
             0},
        },
    .min_operands = 1,
    .max_operands = 1,
    .function = merge_stores,
};
